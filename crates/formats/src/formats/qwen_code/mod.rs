//! The sessions of Qwen Code. Its lines have the keys of Claude Code's, and Gemini's contents as their messages.
//!
//! [`calls`] has their usage, and [`conversation`] what was said and done.

mod calls;
mod conversation;
#[cfg(feature = "scenes")]
pub mod scene;

use std::borrow::Cow;

use runlake_json::json::Json;
use serde::{Deserialize, Serialize};

use crate::common::project::project;
use crate::common::weak_calls::{Answers, WeakCalls};
use crate::id::Id;
use crate::reader::{After, Agent, Format, Head, LogState, Outline, Output, RecordContext, Step};
use crate::rows::{Claim, is_default};
use crate::text::Text;

pub(super) struct QwenCode;

const AGENT: Agent = Agent {
    name: "Qwen Code",
    folders: |environment| {
        let is_moved = (environment.variable)("QWEN_RUNTIME_DIR").is_some();
        let variable = if is_moved {
            "QWEN_RUNTIME_DIR"
        } else {
            "QWEN_HOME"
        };
        environment.paths(variable, ".qwen", &["projects", "tmp/*/chats"])
    },
    is_beside_sessions: |steps| match steps {
        // A project's own files are its settings and notes.
        [.., ".qwen", "projects", _, _] => true,
        // These have the calls of its sessions once more, under other ids.
        [.., "chats", name] => name.contains(".ledger.jsonl"),
        [.., ".qwen", "usage", _] | [.., ".qwen", "usage_record.jsonl"] => true,
        [.., "subagents", _, name] => name.ends_with(".stream"),
        _ => false,
    },
    ..Agent::USUAL
};

/// What a line needs from those before it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Context {
    /// For a reply: its log has a line of telemetry for each call.
    #[serde(skip_serializing_if = "is_default")]
    has_telemetry: bool,
    #[serde(skip_serializing_if = "is_default")]
    answers: Answers,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    /// The last session that had telemetry.
    with_telemetry: Option<Text>,
    weak_calls: WeakCalls,
}

/// The same for all copies of a line.
fn line_id(line: Json) -> Id {
    Id::of(line.get("uuid").raw())
}

/// A fork copies lines under its own session.
fn claim(line: Json) -> Claim {
    if line.get("forkedFrom").is_some() {
        Claim::Copy
    } else {
        Claim::Own
    }
}

impl Format for QwenCode {
    fn name(&self) -> &'static str {
        "qwen_code"
    }

    fn has_fixed_fields(&self) -> bool {
        true
    }

    fn text_pointers(&self) -> &'static [&'static str] {
        &[
            "/systemPayload/outputHistoryItems",
            "/systemPayload/compressedHistory",
            "/systemPayload/snapshots",
        ]
    }

    /// Each line of Claude Code's is asked too, so this takes one pass over the keys.
    fn recognises(&self, record: Json) -> bool {
        let is_own = |(key, value): (&[u8], Json)| match key {
            b"systemPayload" | b"toolCallResult" => true,
            b"message" => value.get("parts").is_array(),
            b"provenance" | b"usageMetadata" => !record.get("message").get("content").exists(),
            b"type" => value.is("tool_result"),
            _ => false,
        };
        record.raw_entries().any(is_own)
            && record.get("uuid").is_string()
            && record.get("sessionId").is_string()
    }

    fn follow(&self, record: Json, _doc_id: Id, log: &mut LogState) -> Option<RecordContext> {
        let session = record.get("sessionId").name().map(Text::from);
        log.with("qwen_code", |state: &mut State| {
            if calls::is_response(record) {
                state.with_telemetry = session.clone();
            }
            let ids =
                |field| conversation::parts_of(record).map(move |part| part.get(field).get("id"));
            RecordContext::own(Context {
                has_telemetry: record.get("usageMetadata").exists()
                    && state.with_telemetry == session,
                answers: state.weak_calls.follow(
                    line_id(record),
                    ids("functionCall"),
                    ids("functionResponse"),
                ),
            })
        })
    }

    fn read(&self, record: Json, output: &mut Output) {
        let context: Context = output.arrival.context();
        let session = record.get("sessionId").name().unwrap_or_default();
        let agent = record.get("agentId").name();
        let cwd = record.get("cwd").str();
        output.head(Head {
            key: Some(Cow::from(&*session)),
            run_id: Some(Cow::from(agent.as_deref().unwrap_or(&session))),
            record_type: record.get("type").str(),
            created_at: record.get("timestamp").time(),
            labels: &[("project", cwd.as_deref().and_then(project))],
            ..Head::default()
        });
        calls::read(record, &session, &context, output);
        if output.wants_text() {
            conversation::read(
                record,
                agent.is_some().then_some(&*session),
                &context,
                output,
            );
        }
    }

    fn outline(&self, record: Json) -> Outline {
        let parent = record.get("parentUuid").name();
        Outline::from(Step::Line {
            id: Id::of(&*record.get("uuid").name().unwrap_or_default()),
            after: parent.map_or(After::Nothing, |parent| After::Line(Id::of(&*parent))),
            is_aside: false,
        })
    }

    fn agents(&self) -> &'static [Agent] {
        &[AGENT]
    }
}
