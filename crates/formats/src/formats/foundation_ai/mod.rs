//! foundation_ai session records, as the crate writes them (`{"message_type": "conversation", ...}`)
//! and as its published docs do (`{"Conversation": {...}}`).
//!
//! One model call is written as an unbroken series of assistant messages that each repeat its usage.
//! The first of them names the call. A series at the start of a log may be the rest of one that
//! another file ends in, so each says whether it has its start and its end.

#[cfg(feature = "scenes")]
pub mod scene;

use std::borrow::Cow;
use std::collections::VecDeque;

use runlake_json::json::Json;
use runlake_json::time::{MICROS_PER_HOUR, Time};
use runlake_models::shapes::foundation_ai::{
    CONVERSATION, ENVELOPE, FAILED_ACTION, OBSERVATION, REFLECTION, Record, TYPES, WORKING_MEMORY,
    is_envelope,
};
use serde::{Deserialize, Serialize};

use crate::common::calls::{stop_reason, tie_to_other_logs};
use crate::common::clock::Clock;
use crate::common::messages::{Parts, add_chat_parts, add_run_activity};
use crate::common::tokens::Counts;
use crate::id::{Id, is_strong};
use crate::reader::excerpt::{CHAT_SUMMARY_BYTES, invocation, preview};
use crate::reader::{Arrival, Format, Head, LogState, Output, RecordContext};
use crate::rows::{
    Claim, Kind, Memory, Money, SEQUEL_MICROS, TieKind, ToolCall, Traits, Trust, is_default,
};
use crate::text::{Text, clip, counted};

pub const FORMAT: &str = "foundation_ai";
/// How many unanswered tool calls are remembered.
const OPEN_CALLS: usize = 256;

pub(super) struct FoundationAi;

/// Takes up a log after `record`, which was stored with `context`.
pub fn resume(log: &mut LogState, record: Json, doc_id: Id, context: Option<&str>) {
    FoundationAi.follow(record, doc_id, log);
    let context: Context = context
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default();
    log.with("foundation_ai", |state: &mut State| {
        state.series = context.series
    });
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Series {
    /// The id of its first message.
    first: Text,
    /// How many messages it has had.
    length: i64,
    #[serde(default, skip_serializing_if = "is_default")]
    opens_log: bool,
}

/// What a record needs from those before it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Context {
    /// For an assistant message, the series that it is in.
    #[serde(skip_serializing_if = "is_default")]
    series: Option<Series>,
    /// For the record after a series, the id of the series' first message.
    #[serde(skip_serializing_if = "is_default")]
    ends: Option<Text>,
    /// For a tool's result, the document of the call that it answers.
    #[serde(skip_serializing_if = "is_default")]
    answers: Option<Id>,
    /// The time to place its message by, if its own is missing or would put it before an earlier one.
    #[serde(skip_serializing_if = "is_default")]
    placed_at: Option<Time>,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    has_begun: bool,
    series: Option<Series>,
    /// Tool calls without a result yet: the hash of each one's id, if it has one, and its document.
    open_calls: VecDeque<(Option<Id>, Id)>,
    clock: Clock,
}

impl State {
    /// The latest call with the result's id, or else the oldest that has none.
    fn answer(&mut self, id: Option<Id>) -> Option<Id> {
        let by_id = self
            .open_calls
            .iter()
            .rposition(|call| id.is_some() && call.0 == id);
        let index = by_id.or_else(|| {
            self.open_calls
                .iter()
                .position(|call| call.0.is_none() || id.is_none())
        })?;
        Some(self.open_calls.remove(index)?.1)
    }
}

impl Format for FoundationAi {
    fn name(&self) -> &'static str {
        FORMAT
    }

    fn has_fixed_fields(&self) -> bool {
        true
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

    fn follow(&self, record: Json, doc_id: Id, log: &mut LogState) -> Option<RecordContext> {
        let record = Record::of(record)?;
        let call_id = |id: Json| id.name().map(|id| Id::of(&*id));
        let context = log.with("foundation_ai", |state: &mut State| {
            let opens_log = !std::mem::replace(&mut state.has_begun, true);
            let placed_at = if record.kind == CONVERSATION {
                state.clock.follow(record.time())
            } else {
                None
            };
            if !record.is_assistant() {
                let is_result = record.kind == CONVERSATION && record.role() == "tool";
                let answers = if is_result {
                    state.answer(call_id(record.fields.get("tool_call_id")))
                } else {
                    None
                };
                return Context {
                    series: None,
                    ends: state.series.take().map(|series| series.first),
                    answers,
                    placed_at,
                };
            }
            if let ("toolcall", call) = record.content() {
                state
                    .open_calls
                    .push_back((call_id(call.get("id")), doc_id));
                state
                    .open_calls
                    .drain(..state.open_calls.len().saturating_sub(OPEN_CALLS));
            }
            let first = || strong_id(record).map_or_else(|| doc_id.to_string().into(), Text::from);
            let series = state.series.get_or_insert_with(|| Series {
                first: first(),
                length: 0,
                opens_log,
            });
            series.length += 1;
            Context {
                series: Some(series.clone()),
                placed_at,
                ..Context::default()
            }
        });
        RecordContext::own(context)
    }

    fn read(&self, json: Json, output: &mut Output) {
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
        let context: Context = output.arrival.context();
        match &context.series {
            Some(series) => read_call(record, series, output),
            // A summary's usage is a running total, and the counts of memory are sizes of text.
            None => output.pass_over(json),
        }
        if let Some(first) = &context.ends {
            end_call(first, output);
        }
        if !output.wants_text() {
            return;
        }
        if record.kind == CONVERSATION {
            return read_message(record, &context, output);
        }
        add_run_activity(None, output);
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
            add_memory(record.kind, output);
        }
    }
}

fn strong_id(record: Record<'_>) -> Option<Cow<'_, str>> {
    record.fields.get("id").name().filter(|id| is_strong(id))
}

fn series_id(first: &str) -> Id {
    Id::of("series").and(first)
}

/// Says that a series was over before its log was.
fn end_call(first: &str, output: &mut Output) {
    let mut end = Box::new(output.stamp.sighting(series_id(first), None));
    end.link = Some(end.id);
    end.traits = Traits::HAS_END;
    end.trust = Trust::Hearsay;
    end.weight = i64::MIN;
    end.claim = Claim::ResultOnly;
    output.add_sighting(end);
}

fn read_call(record: Record, series: &Series, output: &mut Output) {
    let usage = record.fields.get("usage");
    if !usage.is_object() && !record.model().is_some() {
        return;
    }
    let tokens = Counts {
        input: usage.get("input"),
        output: usage.get("output"),
        cache_read: usage.get("cache_read"),
        cache_write: usage.get("cache_write"),
        ..Counts::default()
    }
    .read()
    .with_cache_added();
    let provider = record.fields.get("provider");
    let provider = provider.get("Custom").or(provider).name();
    let provider = provider.map(|name| output.intern(&name.to_lowercase()));
    let model = output.name(record.model());
    let mut sighting = Box::new(output.stamp.sighting(series_id(&series.first), model));
    sighting.own_id = Some(series.first.to_string());
    sighting.provider = provider;
    if output.wants_usage_rows() {
        sighting.reported_cost = stated_cost(usage.get("cost"));
    }
    sighting.stop_reason = stop_reason(
        || record.fields.get("stop_reason").str().map(String::from),
        output,
    );
    tokens.write_to(&mut sighting);
    output.account_for(record.fields, &mut sighting);
    sighting.link = Some(sighting.id);
    if output.arrival.follows.is_some() {
        // Another log may have only some of the messages, and without ids each must find its copy itself.
        sighting.id = output.stamp.doc_id;
        tie_to_other_logs(&mut sighting, output);
    }
    // The last message counts, with its own time. The rest of a series comes after its start.
    let place = series.length.min(511) + if series.opens_log { 512 } else { 0 };
    let own_time = output
        .stamp
        .created_at
        .filter(|_| !output.stamp.time_is_given);
    let time = own_time.map_or(0, |time| time.0);
    sighting.weight = if tokens.total().is_some() {
        time.saturating_mul(1024).saturating_add(place)
    } else {
        i64::MIN + 1
    };
    if series.opens_log {
        sighting.source = format!("{FORMAT}/{}", output.arrival.log).into();
    } else {
        sighting.traits = Traits::HAS_START;
    }
    // A series that a cut parted has the same model and input on both sides, within the hour or the next.
    let scope = Id::of(FORMAT).and(sighting.model.as_deref().unwrap_or_default());
    let hours = [time, time + SEQUEL_MICROS].map(|micros| micros.div_euclid(MICROS_PER_HOUR));
    for hour in hours[0]..=hours[1] {
        sighting.ties.add(
            TieKind::Sequel,
            scope.and(hour.to_le_bytes()),
            Id::default().and_numbers([tokens.input, tokens.cache_read]),
        );
    }
    output.add_sighting(sighting);
}

fn stated_cost(cost: Json) -> Option<Money> {
    let currency = cost.get("currency");
    if cost.get("status").is("Unknown") || (currency.is_some() && !currency.is("USD")) {
        return None;
    }
    let parts = ["input", "output", "cache_read", "cache_write"].into_iter();
    let parts = parts.filter_map(|part| cost.get(part).number());
    Money::from_usd(parts.reduce(|sum, part| sum + part)?)
}

fn read_message(record: Record, context: &Context, output: &mut Output) {
    let role = record.role();
    let fields = record.fields;
    let (kind, content) = record.content();
    let whole = content.first_of(&["content", "thinking"]).or(content);
    let text = match kind {
        "toolcall" => {
            let id = content
                .get("id")
                .name()
                .map_or_else(|| output.stamp.doc_id.to_string(), Cow::into_owned);
            let name = output.name(content.get("name"));
            let identity = (!is_strong(&id)).then_some(output.stamp.doc_id);
            output.add_tool_call(
                output.stamp.tool_call(id, identity, name),
                content.get("arguments"),
                Json::default(),
            );
            Some(invocation(content.get("name"), content.get("arguments")))
        }
        "text" | "other" if role == "tool" => preview(whole),
        "text" | "other" => whole.text().map(Cow::into_owned),
        placeholder => Some(placeholder.into()),
    };
    if role == "tool" {
        let call = context.answers.unwrap_or(output.stamp.doc_id);
        let id = fields
            .get("tool_call_id")
            .name()
            .map_or_else(|| call.to_string(), Cow::into_owned);
        let identity = (!is_strong(&id)).then_some(call);
        let is_error = record
            .variant
            .is_some()
            .then(|| fields.get("error_detail").is_some());
        let name = output.name(fields.get("name"));
        let row = ToolCall {
            name,
            ..output.stamp.tool_result(id, identity, is_error)
        };
        output.add_tool_call(row, Json::default(), whole);
    }
    let title = if role == "user" {
        text.as_deref()
    } else {
        None
    };
    add_run_activity(title, output);
    let kind = match kind {
        "toolcall" => Kind::ToolCall,
        _ if content.get("thinking").exists() => Kind::Thinking,
        _ => Kind::from_role(&role),
    };
    let parts = Parts::one(kind, text);
    add_chat_parts(
        fields.get("id").name(),
        &role,
        parts,
        context.placed_at,
        output,
    );
}

/// Offers the record as the current one of its key and type.
fn add_memory(record_type: &str, output: &mut Output) {
    let Arrival {
        doc_id,
        ingested_at,
        position,
        ..
    } = output.arrival;
    let memory = Memory {
        key: output.log_key(),
        record_type: output.intern(record_type),
        doc_id,
        created_at: output.stamp.created_at,
        body: output.record.json.raw().into(),
        ingested_at,
        position,
    };
    output.found.memory.add(memory);
}
