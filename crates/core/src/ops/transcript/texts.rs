//! The arguments and results of tool calls. No table holds them whole, so their documents are read again.

use foldhash::{HashMap, HashSet};
use runlake_formats::id::Id;
use runlake_formats::reader::{Arrival, Collector, Needs};
use runlake_formats::rows::Document;
use runlake_store::schema::{Stored, Table, column};
use runlake_store::{Result, View};

use crate::write::record::Parser;

/// The arguments and the result, by the id of the row in `tool_calls`.
pub(super) type ToolTexts = HashMap<Id, (Option<String>, Option<String>)>;

pub(super) fn read_tool_texts(view: &View, documents: &HashSet<Id>) -> Result<ToolTexts> {
    let settings = view.settings_as_read()?;
    let mut texts = ToolTexts::default();
    for file in view.files_with(Table::Documents, documents.iter().copied())? {
        let source = view.source(&file)?;
        for group in source.row_groups() {
            let ids = column::<Id>(&source.row_group(group, Some(&["doc_id"]))?, "doc_id")?;
            let is_wanted: Vec<bool> = ids.iter().map(|id| documents.contains(id)).collect();
            if !is_wanted.contains(&true) {
                continue;
            }
            let batch = arrow::compute::filter_record_batch(
                &source.row_group(group, None)?,
                &is_wanted.into(),
            )?;
            let documents = Document::decode(&batch)?;
            let mut parser = Parser::new(&settings, None);
            let records = parser.stored(&documents)?;
            let mut collector = Collector::new(settings.reader_settings(), Needs::ALL);
            collector.output.tool_texts = Some(Vec::new());
            for (record, document) in records.iter().zip(&documents) {
                collector.read(
                    &record.recognised(&parser.nodes),
                    Arrival::from_document(document),
                );
            }
            for found in collector.output.tool_texts.into_iter().flatten() {
                let (arguments, result) = texts.entry(found.call).or_default();
                *arguments = arguments.take().or(found.arguments);
                *result = result.take().or(found.result);
            }
        }
    }
    Ok(texts)
}
