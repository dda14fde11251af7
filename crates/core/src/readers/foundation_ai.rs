//! foundation_ai session records, as the crate writes them (`{"message_type": "conversation", ...}`)
//! and as its published docs do (`{"Conversation": {...}}`).
//!
//! One model call is written as an unbroken series of assistant messages that each repeat its usage.
//! The context of such a message is its place in the series and the id of the first, which names
//! the call; that of a tool result is the document of the call it answers.

use std::borrow::Cow;
use std::collections::VecDeque;

use super::output::{CHAT_SUMMARY_BYTES, invocation, preview};
use super::tokens::Counts;
use super::{Format, Head, Output, Trail};
use crate::id::Id;
use crate::schema::{Call, Money, ToolCall};
use crate::text::{Text, clip, counted};
use runlake_models::json::Json;
use runlake_models::shapes::foundation_ai::{
    CONVERSATION, ENVELOPE, FAILED_ACTION, OBSERVATION, REFLECTION, Record, TYPES, WORKING_MEMORY,
    is_envelope,
};

pub const FORMAT: &str = "foundation_ai";
/// How many unanswered tool calls are remembered.
const OPEN_CALLS: usize = 256;

pub(super) struct FoundationAi;

/// Takes up a log after `record`, which was stored with `context`.
pub fn resume(trail: &mut Trail, record: Json, doc_id: Id, context: Option<&str>) {
    FoundationAi.follow(record, doc_id, trail);
    let series = context.and_then(|context| context.split_once(' '));
    trail.with(|log: &mut Log| {
        log.series = series.and_then(|(length, first)| Some((first.into(), length.parse().ok()?)))
    });
}

#[derive(Default)]
struct Log {
    /// The id of the first assistant message in the series that is open, and that series' length.
    series: Option<(String, u32)>,
    /// Tool calls without a result yet: the hash of each one's id, if it has one, and its document.
    open_calls: VecDeque<(Option<Id>, Id)>,
}

impl Format for FoundationAi {
    fn name(&self) -> &'static str {
        FORMAT
    }

    fn types(&self) -> (&'static str, &'static [&'static str]) {
        ("message_type", &TYPES)
    }

    fn recognises(&self, record: Json) -> bool {
        Record::of(record).is_some() || is_envelope(record)
    }

    fn refusal(&self, record: Json) -> Option<String> {
        let version = record
            .get("schema_version")
            .count()
            .filter(|&version| version > ENVELOPE.1.into() && is_envelope(record))?;
        Some(format!(
            "schema_version {version} is newer than {}, the newest that this runlake reads",
            ENVELOPE.1
        ))
    }

    fn id<'a>(&self, record: Json<'a>) -> Option<Cow<'a, str>> {
        Record::of(record)?.fields.get("id").name()
    }

    fn concerns_calls(&self, record: Json) -> bool {
        Record::of(record).is_some_and(Record::is_assistant)
    }

    fn follow(&self, record: Json, doc_id: Id, trail: &mut Trail) -> Option<Text> {
        let record = Record::of(record)?;
        trail.with(|log: &mut Log| {
            let call_id = |id: Json| id.name().map(|id| Id::of(&*id));
            if record.is_assistant() {
                if let ("toolcall", call) = record.content() {
                    log.open_calls.push_back((call_id(call.get("id")), doc_id));
                    log.open_calls
                        .drain(..log.open_calls.len().saturating_sub(OPEN_CALLS));
                }
                let id = || {
                    record
                        .fields
                        .get("id")
                        .name()
                        .map_or_else(|| doc_id.to_string(), Cow::into_owned)
                };
                let (first, length) = log.series.get_or_insert_with(|| (id(), 0));
                *length += 1;
                return Some(format!("{length} {first}").into());
            }
            log.series = None;
            if record.kind != CONVERSATION || record.role() != "tool" {
                return None;
            }
            // The latest call with the result's id, or else the oldest that has none.
            let answered = call_id(record.fields.get("tool_call_id"));
            let by_id = log
                .open_calls
                .iter()
                .rposition(|call| answered.is_some() && call.0 == answered);
            let index = by_id.or_else(|| {
                log.open_calls
                    .iter()
                    .position(|call| call.0.is_none() || answered.is_none())
            })?;
            Some(log.open_calls.remove(index)?.1.to_string().into())
        })
    }

    fn read<'a>(&self, json: Json<'a>, output: &mut Output<'a, '_>) {
        let record = Record::of(json).unwrap_or(Record {
            kind: ENVELOPE.0,
            fields: json,
            variant: None,
        });
        let key = output.log_key();
        let key = Some(Cow::Borrowed(&*key));
        let record_type = Some(record.kind.into());
        output.head(Head {
            key: key.clone(),
            run_id: key,
            record_type,
            created_at: record.time(),
            ..Head::default()
        });
        if record.is_assistant() {
            read_call(record, output);
        }
        if !output.wants_text() {
            return;
        }
        if record.kind == CONVERSATION {
            return read_message(record, output);
        }
        output.run(None);
        let listing = |noun| {
            (
                counted(record.entries().count(), noun),
                record.entries().next().unwrap_or_default(),
            )
        };
        let (title, summary) = match record.kind {
            WORKING_MEMORY => listing("fact"),
            OBSERVATION => listing("observation"),
            REFLECTION => listing("reflection"),
            FAILED_ACTION => ("failed action".into(), record.error()),
            "summary" => (
                format!(
                    "summary of {}",
                    counted(
                        record.fields.get("message_count").count().unwrap_or(0),
                        "message"
                    )
                ),
                Json::default(),
            ),
            other => (other.into(), record.fields.get("reason")),
        };
        let summary = summary
            .text_prefix(CHAT_SUMMARY_BYTES)
            .map(|text| clip(&text, CHAT_SUMMARY_BYTES).into_owned().into());
        output.describe(Some(title.into()), summary);
        if matches!(record.kind, WORKING_MEMORY | REFLECTION) {
            output.memory(record.kind);
        }
    }
}

fn read_call(record: Record, output: &mut Output) {
    let usage = record.fields.get("usage");
    if !usage.is_object() && !record.model().is_some() {
        return;
    }
    let [input, tokens_out, cache_read, cache_write] =
        ["input", "output", "cache_read", "cache_write"].map(|part| usage.get(part));
    let tokens = Counts {
        input,
        output: tokens_out,
        cache_read,
        cache_write,
        ..Counts::default()
    }
    .read()
    .with_cache_added();
    let cost = usage.get("cost");
    let in_dollars = !cost.get("status").is("Unknown")
        && (cost.get("currency").is("USD") || !cost.get("currency").is_some());
    let parts = ["input", "output", "cache_read", "cache_write"]
        .iter()
        .filter_map(|part| cost.get(part).number());
    let provider = record.fields.get("provider");
    let provider = provider
        .get("Custom")
        .or(provider)
        .name()
        .map(|name| output.share(&name.to_lowercase()));
    let series = output
        .arrival
        .context
        .as_deref()
        .and_then(|context| context.split_once(' '));
    let (place, id) = series.map_or_else(
        || (1, output.stamp.doc_id.to_string()),
        |(place, id)| (place.parse().unwrap_or(1), id.into()),
    );
    let model = output.name(record.model());
    output.rows.calls.add(Call {
        provider,
        reported_cost_usd: parts
            .reduce(|a, b| a + b)
            .filter(|_| in_dollars)
            .and_then(Money::from_usd),
        // The last message of the series counts, with its own time.
        weight: if tokens.total().is_some() { place } else { 0 },
        ..output.stamp.call(id, model, tokens)
    });
}

fn read_message(record: Record, output: &mut Output) {
    let role = record.role();
    let fields = record.fields;
    let (kind, content) = record.content();
    let text = content.first_of(&["content", "thinking"]).or(content);
    let text = match kind {
        "toolcall" => {
            let id = content
                .get("id")
                .name()
                .map_or_else(|| output.stamp.doc_id.to_string(), Cow::into_owned);
            let name = output.name(content.get("name"));
            let scope = output.stamp.doc_id.to_string();
            output.rows.tool_calls.add(ToolCall {
                scope: Some(scope.into()),
                ..output.stamp.tool_call(id, name)
            });
            Some(invocation(content.get("name"), content.get("arguments")))
        }
        "text" | "other" if role == "tool" => preview(text),
        "text" | "other" => text.text().map(Cow::into_owned),
        placeholder => Some(placeholder.into()),
    };
    if role == "tool" {
        let scope = output
            .arrival
            .context
            .clone()
            .unwrap_or_else(|| output.stamp.doc_id.to_string().into());
        let id = fields
            .get("tool_call_id")
            .name()
            .map_or_else(|| scope.to_string(), Cow::into_owned);
        let name = output.name(fields.get("name"));
        let is_error = record
            .variant
            .is_some()
            .then(|| fields.get("error_detail").is_some());
        output.rows.tool_calls.add(ToolCall {
            scope: Some(scope),
            ..output.stamp.tool_result(id, name, is_error)
        });
    }
    output.run(text.as_deref().filter(|_| role == "user"));
    output.chat(fields.get("id").name(), &role, text, 0);
}
