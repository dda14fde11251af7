//! korchestrator envelopes: `{schema_version, korchestrator_version, type, data}`.

#[cfg(feature = "scenes")]
pub mod scene;

use std::borrow::Cow;

use runlake_json::json::Json;
use runlake_json::time::earliest;
use runlake_models::shapes::korchestrator::{
    AGENT_STATE, EXECUTION_PLAN, MODEL_CARD, RUN_RESULT, SCHEMA_VERSION,
};

use crate::id::Id;
use crate::reader::excerpt::preview;
use crate::reader::{Format, Head, Output};
use crate::rows::{Claim, Kind, Message, Run, ToolCall, WORST_RANK};
use crate::text::{SUMMARY_BYTES, TITLE_BYTES, clip};

pub(super) struct Korchestrator;

impl Format for Korchestrator {
    fn name(&self) -> &'static str {
        "korchestrator"
    }

    fn has_fixed_fields(&self) -> bool {
        true
    }

    fn types(&self) -> (&'static str, &'static [&'static str]) {
        (
            "type",
            &[AGENT_STATE, EXECUTION_PLAN, MODEL_CARD, RUN_RESULT],
        )
    }

    fn recognises(&self, record: Json) -> bool {
        record
            .first_of(&["schema_version", "korchestrator_version"])
            .exists()
            && self
                .types()
                .1
                .iter()
                .any(|name| record.get("type").is(name))
    }

    fn refusal(&self, record: Json) -> Option<String> {
        let version = record.get("schema_version");
        if version
            .number()
            .is_some_and(|version| version > f64::from(SCHEMA_VERSION))
        {
            let version = clip(version.raw(), 32);
            return Some(format!(
                "schema_version {version} is newer than {SCHEMA_VERSION}, the newest that this runlake reads"
            ));
        }
        (!record.get("data").is_object()).then(|| "the envelope's `data` is not an object".into())
    }

    fn read(&self, record: Json, output: &mut Output) {
        let kind = record.get("type");
        let data = record.get("data");
        let state = if kind.is(RUN_RESULT) {
            data.get("state")
        } else {
            data
        };
        let run_id = data.get("run_id").str();
        output.head(Head {
            key: run_id.clone().or_else(|| data.get("name").name()),
            run_id,
            record_type: kind.str(),
            created_at: data
                .first_of(&["completed_at", "started_at", "transaction_time"])
                .time(),
            labels: &[("tenant", state.get("tenant_id").name().as_deref())],
            ..Head::default()
        });
        let title = state
            .first_of(&["objective", "name"])
            .text_prefix(TITLE_BYTES);
        let status = data.get("status").str().unwrap_or("started".into());
        let summary = [
            "final_answer",
            "error",
            "rationale",
            "description",
            "intent",
        ]
        .iter()
        .find_map(|field| data.get(field).text_prefix(SUMMARY_BYTES));
        let progress = || {
            format!(
                "{status}, superstep {}",
                state.get("superstep").count().unwrap_or(0)
            )
            .into()
        };
        let run = output.stamp.run(title.as_deref());
        output.describe(title, summary.or_else(|| run.is_some().then(progress)));
        if !output.wants_text() {
            return;
        }
        let Some(run) = run else {
            return;
        };

        output.add_run(Run {
            status: Some(status.into()),
            error: data
                .first_of(&["error", "error_code"])
                .text()
                .map(|error| clip(&error, SUMMARY_BYTES).into()),
            started_at: earliest(data.get("started_at").time(), run.started_at),
            ended_at: data.get("completed_at").time(),
            // At one instant, a result is later than a checkpoint.
            status_rank: run.started_at.map_or(WORST_RANK - 1, |time| {
                -2 * time.0 - i64::from(kind.is(RUN_RESULT))
            }),
            ..run
        });
        let inbox = state
            .get("inbox")
            .entries()
            .map(|(_, messages)| (Claim::Copy, messages));
        for (claim, messages) in [
            (Claim::Own, data.get("messages")),
            (Claim::Own, state.get("messages")),
        ]
        .into_iter()
        .chain(inbox)
        {
            for (message, position) in messages.items().zip(1..) {
                read_message(message, position, claim, output);
            }
        }
    }
}

fn read_message(message: Json, position: i64, claim: Claim, output: &mut Output) {
    let Some(id) = message.get("id").name() else {
        return;
    };
    let mut stamp = output.stamp.clone();
    stamp.created_at = message.get("valid_time").time();
    // Messages are numbered within their run.
    let identity = Some(Id::of(stamp.run_id.as_deref().unwrap_or_default()).and(&*id));
    let is_tool = message.get("kind").is("tool");
    if is_tool {
        let metadata = message.get("metadata");
        let result_doc_id = Some(stamp.doc_id);
        let name = output.name(metadata.get("tool"));
        let is_error = metadata.get("ok").bool().map(|ok| !ok);
        let row = ToolCall {
            is_error,
            result_doc_id,
            ..stamp.tool_call(&*id, identity, name)
        };
        output.add_tool_call(
            row,
            metadata.first_of(&["args", "arguments"]),
            message.get("content"),
        );
    }
    let content = if is_tool {
        preview(message.get("content"))
    } else {
        message.get("content").str().map(Cow::into_owned)
    };
    let role = output
        .name(message.get("role"))
        .or_else(|| Some("assistant".into()));
    let sender = output.name(message.get("sender"));
    let kind = if is_tool {
        Kind::ToolResult
    } else if message.get("kind").is("thought") {
        Kind::Thinking
    } else {
        Kind::from_role(role.as_deref().unwrap_or_default())
    };
    output.add_message(Message {
        kind: Some(kind),
        position,
        sender,
        identity,
        claim,
        ..stamp.message(Some(id), role, content)
    });
}
