//! What `codex exec --json` prints. It has no times, no model and no prompt.
//!
//! A turn ends with the total of its thread so far. That adds nothing if the thread's rollout is there too.

#[cfg(feature = "scenes")]
pub mod scene;

use std::borrow::Cow;

use runlake_json::json::{Json, Parsed};
use serde::{Deserialize, Serialize};

use super::codex::tokens;
use crate::common::calls::{mark_failed, tie_to_other_logs};
use crate::common::messages::Parts;
use crate::common::turns::{Ending, Turn};
use crate::id::Id;
use crate::reader::excerpt::{invocation, result_preview};
use crate::reader::{Format, Head, LogState, Output, RecordContext};
use crate::rows::{Flags, Kind, TieKind, ToolCall, Traits, Trust};
use crate::text::Text;

pub(super) struct CodexExec;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Context {
    thread: Option<Text>,
}

impl Format for CodexExec {
    fn name(&self) -> &'static str {
        "codex_exec"
    }

    fn has_fixed_fields(&self) -> bool {
        true
    }

    fn recognises(&self, record: Json) -> bool {
        let has = |field| record.get(field).exists();
        match record.get("type").raw().trim_matches('"') {
            "thread.started" => has("thread_id"),
            "turn.started" => record.entries().count() == 1,
            "turn.completed" => has("usage"),
            "turn.failed" => has("error"),
            "item.started" | "item.updated" | "item.completed" => {
                record.get("item").get("id").exists()
            }
            _ => false,
        }
    }

    fn follow(&self, record: Json, _doc_id: Id, log: &mut LogState) -> Option<RecordContext> {
        log.with("codex_exec", |context: &mut Context| {
            if let Some(thread) = record.get("thread_id").name() {
                context.thread = Some(thread.into());
            }
            RecordContext::own(context.clone())
        })
    }

    fn read(&self, record: Json, output: &mut Output) {
        let Context { thread } = output.arrival.context();
        let run = thread.clone().unwrap_or_else(|| output.arrival.log.clone());
        let kind = record.get("type");
        output.head(Head {
            key: Some(Cow::from(&*run)),
            run_id: Some(Cow::from(&*run)),
            record_type: kind.str(),
            ..Head::default()
        });
        let mut ending = None;
        if kind.is("turn.completed") {
            read_total(record.get("usage"), thread.as_deref(), output);
            ending = Some(Ending::Completed);
        } else if kind.is("turn.failed") {
            let error = record
                .get("error")
                .get("message")
                .text()
                .unwrap_or_default();
            let mut failure = output.stamp.sighting(output.stamp.doc_id, None);
            mark_failed(
                &mut failure,
                Json::default(),
                Json::default(),
                &error,
                output,
            );
            output.add_sighting(failure);
            ending = Some(Ending::Failed(error));
        } else {
            output.pass_over(record.get("item"));
        }
        if !output.wants_text() {
            return;
        }
        let mut turn = Turn {
            role: "assistant",
            ending,
            ..Turn::default()
        };
        if kind.is("item.completed") {
            turn.parts = read_item(record.get("item"), output);
        }
        turn.add_to(output);
    }
}

fn read_total(usage: Json, thread: Option<&str>, output: &mut Output) {
    let used = tokens(usage);
    if used.is_zero() {
        return;
    }
    let mut sighting = output.stamp.sighting(output.stamp.doc_id, None);
    used.write_to(&mut sighting);
    sighting.flags.add(Flags::AGGREGATE);
    output.account_for_usage(usage, &mut sighting);
    if let Some(thread) = thread {
        sighting
            .ties
            .add(TieKind::Session, Id::of(thread), Id::default());
        let mut total = sighting.clone();
        total.id = Id::of("codex total")
            .and(thread)
            .and_numbers([used.input, used.output]);
        total.traits = Traits::RUNNING_TOTAL.and(Traits::ENDS_SITTING);
        output.add_sighting(total);
        // In a file that has lost its first line, the same turn is a call of no thread. This gives it to the thread.
        sighting.trust = Trust::Hearsay;
    }
    tie_to_other_logs(&mut sighting, output);
    output.add_sighting(sighting);
}

/// Adds the item's tool call, if it is one, and returns what it says.
fn read_item(item: Json, output: &mut Output) -> Parts {
    let text = || item.get("text").text().map(Cow::into_owned);
    let kind = item.get("type");
    // A tool of Codex's own has its one argument in the item itself.
    let (field, result) = match kind.raw().trim_matches('"') {
        "agent_message" => return Parts::one(Kind::Reply, text()),
        "reasoning" => return Parts::one(Kind::Thinking, text()),
        "command_execution" => ("command", item.get("aggregated_output")),
        "file_change" => ("changes", Json::default()),
        "web_search" => ("query", Json::default()),
        "mcp_tool_call" => (
            "arguments",
            item.pointer("/error/message")
                .or(item.pointer("/result/content")),
        ),
        _ => return Parts::default(),
    };
    let own = format!("{{\"{field}\":{}}}", item.get(field).raw());
    let own = Parsed::new(&own);
    let arguments = item.get("arguments").or(own.root());
    let name = item.get("tool").or(kind);
    let id = item.get("id").name().unwrap_or_default();
    let tool = output.name(name);
    let call = ToolCall {
        is_error: Some(!item.get("status").is("completed") && item.get("status").exists()),
        exit_code: item.get("exit_code").number().map(|code| code as i64),
        result_doc_id: Some(output.stamp.doc_id),
        ..output.stamp.tool_call(id, Some(output.stamp.doc_id), tool)
    };
    output.add_tool_call(call, arguments, result);
    let mut parts = Parts::one(Kind::ToolCall, Some(invocation(name, arguments)));
    if output.derive_from_text("has_result", || result.is_some()) {
        parts.push(Kind::ToolResult, result_preview(result));
    }
    parts
}
