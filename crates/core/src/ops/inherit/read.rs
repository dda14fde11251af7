//! What each document is tied to: the rows that it gives, its span, and its run or sequence.

use std::mem::take;

use rayon::prelude::*;
use runlake_json::json::Json;

use super::sets::Labels;
use crate::Result;
use crate::id::{Id, is_strong};
use crate::readers::wrapped_ids::request_of_body;
use crate::readers::{Arrival, Given, InSequence, Output, in_sequence, otlp};
use crate::resolve::Wanted;
use crate::schema::{Document, Stored, Table};
use crate::settings::Settings;
use crate::store::{DataFile, View};
use crate::text::Text;
use crate::time::Time;
use crate::write::record::Parser;

pub(super) struct Ties {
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
pub(super) fn read_ties(view: &View, settings: &Settings) -> Result<Vec<Ties>> {
    let files = view.state.files_of(Table::Documents).par_iter();
    let all: Result<Vec<_>> = files.map(|file| read_file(view, file, settings)).collect();
    Ok(all?.into_iter().flatten().collect())
}

fn read_file(view: &View, file: &DataFile, settings: &Settings) -> Result<Vec<Ties>> {
    /// With their shared resources, all the spans of a row group may be very large.
    const BATCH_ROWS: usize = 1024;
    let source = view.source(file)?;
    let mut all = Vec::with_capacity(file.rows as usize);
    for group in source.row_groups() {
        for batch in source.batches(group, None, BATCH_ROWS)? {
            view.files.check_cancellation()?;
            read_batch(&Document::decode(&batch?)?, settings, &mut all)?;
        }
    }
    Ok(all)
}

fn read_batch(documents: &[Document], settings: &Settings, all: &mut Vec<Ties>) -> Result<()> {
    let mut parser = Parser::new(settings, None, 0);
    let records = parser.stored(documents)?;
    let mut output = Output::new(settings, Wanted::Everything);
    for (document, record) in documents.iter().zip(&records) {
        record.read(&parser.nodes, Arrival::of(document), &mut output);
        let found = take(&mut output.found);
        let json = record.json(&parser.nodes);
        let is_telemetry = record.reader.name() == "otlp";
        let span = found
            .spans
            .iter()
            .find(|span| span.doc_id == document.doc_id);
        let mut rows = Vec::new();
        rows.extend(found.sightings.iter().map(|(id, _)| id));
        rows.extend(
            found
                .spans
                .iter()
                .filter_map(|span| Some(span.sighting.as_ref()?.id)),
        );
        rows.extend(found.messages.iter().map(|(id, _)| id));
        rows.extend(found.tool_calls.iter().map(|(id, _)| id));
        let given = Given::parse(document.given.as_deref());
        all.push(Ties {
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
            in_sequence: in_sequence(json, document),
            is_telemetry,
            is_prompt: found
                .messages
                .iter()
                .any(|(_, message)| message.role.as_deref() == Some("user")),
            name: name(json, document),
            about: about(json, document),
            rows,
            node: match span {
                Some(span) => Some(span.id),
                None if is_telemetry => otlp::node_named_by(json),
                None => None,
            },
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

fn name(record: Json, document: &Document) -> Option<Id> {
    let name = match &*document.format {
        "claude_code" => record.get("uuid").name(),
        "bedrock_logs" => record.get("requestId").name(),
        "langfuse" | "langsmith" => document.run_id.as_deref().map(Into::into),
        _ => None,
    };
    name.map(|name| Id::of(&*name))
}

/// Claude Code's summaries and snapshots name a message, and scores and feedback name a trace. Bedrock keeps a large
/// body in a file that is named after its request.
fn about(record: Json, document: &Document) -> Option<Id> {
    let named = match &*document.format {
        "claude_code" => record.first_of(&["leafUuid", "messageId"]).name(),
        "json" => record
            .first_of(&["leafUuid", "messageId", "traceId", "trace_id"])
            .name(),
        _ => None,
    };
    let request = || request_of_body(&document.source).map(Into::into);
    let named = named.or_else(request).filter(|name| is_strong(name));
    named.map(|name| Id::of(&*name))
}
