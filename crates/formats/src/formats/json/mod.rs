//! Any other JSON object, and the record types that users describe themselves.

mod responses;
#[cfg(feature = "scenes")]
pub mod scene;

use std::borrow::Cow;

use runlake_json::json::Json;
use runlake_json::time::Time;
use runlake_models::TypeOverride;

use super::{anthropic, openai};
use crate::common::calls::{mark_failed, tie_to_other_logs};
use crate::common::messages::add_run_activity;
use crate::common::tokens::Counts;
use crate::id::{Id, is_strong};
use crate::reader::{Format, Head, Output, Relations};
use crate::rows::{Document, Money, Outcome, TieKind, ToolCall, Trust};
use crate::text::{SUMMARY_BYTES, TITLE_BYTES, clip};

pub struct Generic;

impl Format for Generic {
    fn name(&self) -> &'static str {
        "json"
    }

    fn recognises(&self, _record: Json) -> bool {
        true
    }

    fn read(&self, record: Json, output: &mut Output) {
        match output.record.custom_type {
            Some(custom) => read_by_pointers(record, custom, output),
            None => {
                read_by_pointers(record, &TypeOverride::default(), output);
                responses::read(record, output);
            }
        }
    }

    fn relations(&self, record: Json, _document: &Document) -> Relations {
        // The events of a stream that hold no counts are not recognised by their own formats.
        let sequence = openai::place_in_stream(record).or(anthropic::place_in_stream(record));
        // Nor are some summaries of Claude Code, or the scores and feedback of a trace.
        let about = record
            .first_of(&["leafUuid", "messageId", "traceId", "trace_id"])
            .name();
        Relations::in_sequence(sequence).about(about.as_deref())
    }
}

/// A field at the top level, or else in an envelope's `data`.
fn promoted<'a>(record: Json<'a>, names: &[&str]) -> Json<'a> {
    record
        .first_of(names)
        .or(record.get("data").first_of(names))
}

/// The user's type that the record is of.
pub fn find_override<'s>(record: Json, types: &'s [TypeOverride]) -> Option<&'s TypeOverride> {
    types.iter().find(|custom| {
        let holds = |(pointer, text): (&String, &String)| {
            record
                .pointer(pointer)
                .text()
                .is_some_and(|found| text == "*" || found == *text)
        };
        let named = || {
            ["type", "record_type", "message_type", "object"]
                .iter()
                .any(|tag| record.get(tag).is(&custom.name))
        };
        if custom.when.is_empty() {
            named()
        } else {
            custom.when.iter().all(holds)
        }
    })
}

/// Reads a record by the pointers of `custom`, and by the usual names where it has none.
fn read_by_pointers(record: Json, custom: &TypeOverride, output: &mut Output) {
    for pointer in custom.pointers() {
        output.stats.note_pointer(pointer, record.pointer(pointer));
    }
    let typed = Typed { record, custom };
    let at = |pointer| typed.at(pointer);
    let times = [
        at(&custom.time),
        promoted(record, &["created_at"]),
        promoted(record, &["timestamp"]),
    ];
    let log_key = output.log_key();
    output.head(Head {
        // Another format may have handed the record on.
        format: Some(Generic.name()),
        key: at(&custom.key)
            .or(promoted(record, &["key"]))
            .name()
            .or(Some(Cow::Borrowed(&log_key))),
        run_id: at(&custom.run_id).name(),
        record_type: promoted(record, &["record_type"])
            .or(promoted(record, &["type"]))
            .name(),
        created_at: times.into_iter().find_map(Json::time),
        ..Head::default()
    });
    let title = at(&custom.title)
        .or(promoted(record, &["title"]))
        .text_prefix(TITLE_BYTES);

    let stand_in = || {
        record
            .first_of(&["name", "message", "msg", "event"])
            .str_prefix(TITLE_BYTES)
            .filter(|text| !text.is_empty())
    };
    let summary = at(&custom.summary)
        .or(promoted(record, &["summary"]))
        .text_prefix(SUMMARY_BYTES);
    let said = |limit| at(&custom.text).text_prefix(limit);
    output.describe(
        title
            .clone()
            .or_else(|| said(TITLE_BYTES))
            .or_else(stand_in),
        summary.or_else(|| said(SUMMARY_BYTES)),
    );

    let outcome = output.derive_from_text("outcome", || typed.outcome());
    if !typed.read_tool_call(outcome, output) {
        typed.read_call(outcome, output);
        typed.read_status(outcome, output);
    }
    let role = at(&custom.role).name();
    let text = at(&custom.text).text();
    let prompt = if role.as_deref() == Some("user") {
        text.as_deref()
    } else {
        None
    };
    add_run_activity(title.as_deref().or(prompt), output);
    if let Some(text) = text
        && output.wants_text()
    {
        let role = role.map(|role| output.intern(&role));
        let message = output.stamp.message(None, role, Some(text.into()));
        output.add_message(message);
    }
}

/// A record with its type.
struct Typed<'a> {
    record: Json<'a>,
    custom: &'a TypeOverride,
}

impl<'a> Typed<'a> {
    fn at(&self, pointer: &Option<String>) -> Json<'a> {
        pointer
            .as_deref()
            .map(|pointer| self.record.pointer(pointer))
            .unwrap_or_default()
    }

    fn error(&self) -> Option<Cow<'a, str>> {
        let error = self.at(&self.custom.error);
        error
            .get("message")
            .or(error)
            .text()
            .filter(|text| !["false", "{}"].contains(&&**text))
    }

    /// Whether it failed, if it says.
    fn outcome(&self) -> Option<bool> {
        let status = self.at(&self.custom.status);
        let word = status.text().unwrap_or_default().to_lowercase();
        if self.error().is_some()
            || status.count() >= Some(400)
            || Outcome::from_status(&word) == Some(Outcome::Failed)
        {
            return Some(true);
        }
        let is_under_way = ["pending", "running", "started"].contains(&&*word);
        (!is_under_way && (status.is_some() || self.custom.error.is_some())).then_some(false)
    }

    fn duration_ms(&self) -> Option<i64> {
        self.at(&self.custom.duration_ms).count()
    }

    /// Returns whether the record is one.
    fn read_tool_call(&self, outcome: Option<bool>, output: &mut Output) -> bool {
        let Some(name) = output.name(self.at(&self.custom.tool)) else {
            return false;
        };
        let doc_id = output.stamp.doc_id;
        let id = self
            .at(&self.custom.tool_call_id)
            .name()
            .map_or_else(|| doc_id.to_string(), Cow::into_owned);
        let scope = output
            .stamp
            .run_id
            .clone()
            .unwrap_or_else(|| output.log_key());
        let identity = (!is_strong(&id)).then(|| Id::of(&*scope).and(&id));
        let start = output.stamp.created_at;
        let result = self
            .at(&self.custom.tool_result)
            .or(self.at(&self.custom.error));
        let call = ToolCall {
            is_error: outcome,
            ended_at: start.zip(self.duration_ms()).and_then(|(start, ms)| {
                Time::from_micros(i128::from(start.0) + i128::from(ms) * 1_000)
            }),
            duration_ms: self.duration_ms(),
            result_doc_id: (outcome.is_some() || result.is_some() || self.duration_ms().is_some())
                .then_some(doc_id),
            ..output.stamp.tool_call(id, identity, Some(name))
        };
        output.add_tool_call(call, self.at(&self.custom.tool_arguments), result);
        true
    }

    fn read_status(&self, outcome: Option<bool>, output: &mut Output) {
        let status = self
            .at(&self.custom.status)
            .text()
            .or((outcome == Some(true)).then_some("failed".into()));
        if let Some(mut run) = output.stamp.run(None)
            && (outcome.is_some() || status.is_some())
        {
            run.status = status.map(|status| output.intern(&clip(&status, TITLE_BYTES)));
            if outcome == Some(true) {
                run.error = self.error().map(|error| clip(&error, SUMMARY_BYTES).into());
            }
            run.status_rank = output.stamp.latest_first();
            output.add_run(run);
        }
    }

    fn read_call(&self, outcome: Option<bool>, output: &mut Output) {
        let custom = self.custom;
        let at = |pointer| self.at(pointer);
        let counts = Counts {
            input: at(&custom.input_tokens),
            output: at(&custom.output_tokens),
            cache_read: at(&custom.cache_read_tokens),
            cache_write: at(&custom.cache_write_tokens),
            reasoning: at(&custom.reasoning_tokens),
            ..Counts::default()
        };
        let has_counts = custom.input_tokens.is_some() || custom.output_tokens.is_some();
        if !has_counts
            || !(counts.input.exists() || counts.output.exists() || at(&custom.model).is_some())
        {
            return;
        }
        let mut tokens = counts.read();
        if custom.input_excludes_cache {
            tokens = tokens.with_cache_added();
        }
        if custom.output_excludes_reasoning {
            tokens = tokens.with_reasoning_added();
        }
        let call_id = at(&custom.call_id).name();
        let own_id = call_id.as_ref().map(|id| format!("{}:{id}", custom.name));
        let is_unique = call_id.as_deref().is_some_and(is_strong);
        let model = output.name(at(&custom.model));
        let id = own_id
            .as_ref()
            .filter(|_| is_unique)
            .map_or(output.stamp.doc_id, Id::of);
        let mut sighting = output.stamp.sighting(id, model);
        match &own_id {
            // A counter such as `req-1` comes again whenever its program starts.
            Some(weak) if !is_unique => {
                let run = output.stamp.run_id.as_deref().unwrap_or_default();
                sighting
                    .ties
                    .add(TieKind::Recent, Id::of(weak).and(run), Id::default());
            }
            Some(_) => {}
            None => tie_to_other_logs(&mut sighting, output),
        }
        sighting.source = output.intern(&format!("json/{}", custom.name));
        sighting.trust = Trust::Telemetry;
        // If the id is the provider's, other sources have it too.
        sighting.request_id = call_id.map(Cow::into_owned);
        sighting.own_id = own_id.map(|name| {
            if is_unique {
                name
            } else {
                format!("{name}:{id}")
            }
        });
        sighting.provider = at(&custom.provider)
            .name()
            .map(|name| output.intern(&name.to_lowercase()));
        sighting.reported_cost = at(&custom.cost_usd).number().and_then(Money::from_usd);
        sighting.duration_ms = self.duration_ms();
        if outcome == Some(true) && tokens.is_zero() {
            let kind = at(&custom.error).first_of(&["type", "kind", "code"]);
            mark_failed(
                &mut sighting,
                at(&custom.status),
                kind,
                &self.error().unwrap_or_default(),
                output,
            );
        } else {
            tokens.corrected(Json::default()).write_to(&mut sighting);
            // The user has said what these are, whatever their names suggest.
            for count in [
                &custom.input_tokens,
                &custom.output_tokens,
                &custom.cache_read_tokens,
                &custom.cache_write_tokens,
                &custom.reasoning_tokens,
            ] {
                output.pass_over(at(count));
            }
            output.account_for(self.record, &mut sighting);
        }
        output.add_sighting(sighting);
    }
}
