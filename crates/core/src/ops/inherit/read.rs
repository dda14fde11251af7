//! What each document is tied to: the rows that it gives, its span, and its run or sequence.

use std::mem::take;

use rayon::prelude::*;
use runlake_formats::formats::relations;
use runlake_formats::id::Id;
use runlake_formats::reader::{Arrival, Collector, Given, InSequence, Needs};
use runlake_formats::rows::Document;
use runlake_formats::text::Text;
use runlake_json::time::Time;
use runlake_store::schema::{Stored, Table};
use runlake_store::settings::Settings;
use runlake_store::{DataFile, Result, View};

use super::sets::Labels;
use crate::write::record::Parser;

pub(super) struct DocumentLinks {
    pub(super) doc_id: Id,
    pub(super) labels: Text,
    /// The labels that `label` set on it. An empty value has removed one.
    pub(super) set: Labels,
    /// Its labels were erased, so it is nobody's any more.
    pub(super) is_unlabelled: bool,
    pub(super) format: Text,
    /// For a record that has a key and names no run, such as the summary of a session, that key.
    pub(super) run_id: Option<Text>,
    pub(super) created_at: Option<Time>,
    pub(super) source: Text,
    pub(super) log: Text,
    pub(super) position: i64,
    pub(super) in_sequence: Option<InSequence>,
    /// It is a span or a log event.
    pub(super) is_telemetry: bool,
    /// It has what a user typed.
    pub(super) is_prompt: bool,
    /// The id by which other records name it, and the one by which it names the record or trace that it is about.
    pub(super) name: Option<Id>,
    pub(super) about: Option<Id>,
    /// The ids of its sightings, messages and tool calls.
    pub(super) rows: Vec<Id>,
    /// The node of the span that it is, or was written in.
    pub(super) node: Option<Id>,
    pub(super) is_span: bool,
    /// Nodes and their parents: its own, and those of the ancestors that it names.
    pub(super) parents: Vec<(Id, Id)>,
}

/// Has the readers take every document of `view` again, since the tables keep only one document for each row.
pub(super) fn read_links(view: &View, settings: &Settings) -> Result<Vec<DocumentLinks>> {
    let files = view.state.files_of(Table::Documents).par_iter();
    let all: Result<Vec<_>> = files.map(|file| read_file(view, file, settings)).collect();
    Ok(all?.into_iter().flatten().collect())
}

fn read_file(view: &View, file: &DataFile, settings: &Settings) -> Result<Vec<DocumentLinks>> {
    let mut all = Vec::with_capacity(file.rows as usize);
    for batch in view.source(file)?.scan(None) {
        view.files.check_cancellation()?;
        read_batch(&Document::decode(&batch?)?, settings, &mut all)?;
    }
    Ok(all)
}

fn read_batch(
    documents: &[Document],
    settings: &Settings,
    all: &mut Vec<DocumentLinks>,
) -> Result<()> {
    let mut parser = Parser::new(settings, None);
    let records = parser.stored(documents)?;
    let mut collector = Collector::new(settings.reader_settings(), Needs::ALL);
    for (document, record) in documents.iter().zip(&records) {
        collector.read(
            &record.recognised(&parser.nodes),
            Arrival::from_document(document),
        );
        let mut found = take(&mut collector.output.found);
        let mut rows = Vec::from_iter(found.conversation_mut().map(|row| row.id()));
        let json = record.json(&parser.nodes);
        let relations = relations(record.format, json, document);
        let span = found
            .spans
            .iter()
            .find(|span| span.doc_id == document.doc_id);
        rows.extend(found.sightings.iter().map(|(id, _)| id));
        rows.extend(
            found
                .spans
                .iter()
                .filter_map(|span| Some(span.sighting.as_ref()?.id)),
        );
        let given = Given::parse(document.given.as_deref());
        all.push(DocumentLinks {
            doc_id: document.doc_id,
            labels: document.labels.clone(),
            set: given.set,
            is_unlabelled: given.unlabelled,
            format: document.format.clone(),
            run_id: document.run_id.clone().or(document.key.clone()),
            created_at: document.created_at,
            source: document.source.clone(),
            log: document.log.clone(),
            position: document.position,
            in_sequence: relations.sequence,
            is_telemetry: relations.is_telemetry,
            is_prompt: found
                .messages
                .iter()
                .any(|(_, message)| message.role.as_deref() == Some("user")),
            name: relations.name,
            about: relations.about,
            rows,
            node: span.map(|span| span.id).or(relations.span),
            is_span: span.is_some(),
            parents: Vec::from_iter(
                found
                    .spans
                    .iter()
                    .filter_map(|span| Some((span.id, span.parent?))),
            ),
        });
    }
    Ok(())
}
