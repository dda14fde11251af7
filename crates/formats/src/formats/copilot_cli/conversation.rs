//! The messages, tool calls and runs in Copilot CLI's events.

use std::borrow::Cow;

use runlake_json::json::Json;

use super::{Context, calls};
use crate::common::messages::Parts;
use crate::common::turns::{Ending, Returned, Turn, add_request, add_title, exit_code_after};
use crate::reader::excerpt::{invocation, result_preview};
use crate::reader::{CallLink, Output};
use crate::rows::{Claim, Kind};

/// `parent` is the session, if the event is a sub-agent's.
pub(super) fn read(event: Json, parent: Option<&str>, context: &Context, output: &mut Output) {
    let (kind, data) = (
        event.get("type").name().unwrap_or_default(),
        event.get("data"),
    );
    let said = |kind, field| Parts::one(kind, data.get(field).text().map(Cow::into_owned));
    let mut turn = Turn {
        id: event.get("id").name(),
        role: &kind,
        parent,
        ..Turn::default()
    };
    match &*kind {
        "user.message" => {
            // A sub-agent's task comes from its parent. Any other source is Copilot itself.
            let is_added = output.derive_from_text("is_added", || {
                let has_source = data.get("source").is_some() && !data.get("source").is("user");
                data.get("content").is("") || (parent.is_none() && has_source)
            });
            // Its own reminders have text only as the model got it.
            let field = if data.get("content").is("") {
                "transformedContent"
            } else {
                "content"
            };
            (turn.role, turn.parts) = (
                "user",
                said(
                    if is_added {
                        Kind::Harness
                    } else {
                        Kind::Prompt
                    },
                    field,
                ),
            );
        }
        "system.message" => (turn.role, turn.parts) = ("system", said(Kind::System, "content")),
        "system.notification" => (turn.role, turn.parts) = ("user", said(Kind::Harness, "content")),
        "assistant.message" => {
            (turn.role, turn.parts) = ("assistant", reply(data, output));
            let asks = data.get("toolRequests").first().exists();
            turn.ending = Some(if asks {
                Ending::GoesOn
            } else {
                Ending::Completed
            });
        }
        "tool.user_requested" => {
            let line = output.stamp.doc_id;
            add_request(
                data.get("toolCallId"),
                data.get("toolName"),
                data.get("arguments"),
                line,
                Claim::Own,
                output,
            );
        }
        "tool.execution_complete" => {
            (turn.role, turn.parts) = ("tool", result(data, context, output))
        }
        "session.title_changed" => return add_title(data.get("title"), output),
        "session.task_complete" => turn.ending = Some(Ending::Completed),
        "session.error" | "subagent.failed" => {
            turn.ending = Some(Ending::Failed(
                data.first_of(&["message", "error"])
                    .text()
                    .unwrap_or_default(),
            ));
        }
        "abort" => turn.ending = Some(Ending::Interrupted),
        _ => {}
    }
    turn.add_to(output);
}

fn reply(data: Json, output: &mut Output) -> Parts {
    output.record.call = calls::alias(data, output).map_or(CallLink::Unknown, CallLink::Through);
    let mut parts = Parts::default();
    parts.push_text(Kind::Thinking, data.get("reasoningText").name());
    parts.push_text(Kind::Reply, data.get("content").name());
    for request in data.get("toolRequests").items() {
        let (name, arguments, line) = (
            request.get("name"),
            request.get("arguments"),
            output.stamp.doc_id,
        );
        add_request(
            request.get("toolCallId"),
            name,
            arguments,
            line,
            Claim::Own,
            output,
        );
        parts.push(Kind::ToolCall, Some(invocation(name, arguments)));
    }
    parts
}

fn result(data: Json, context: &Context, output: &mut Output) -> Parts {
    let result = data
        .get("result")
        .get("content")
        .or(data.get("error").get("message"));
    // A shell's output ends as in `<shellId: 0 completed with exit code 1>`.
    let exit_code = output.measure_text("exit_code", || {
        exit_code_after(" with exit code ", result)
            .filter(|code| result.raw().ends_with(&format!("{code}>\"")))
    });
    let id = data.get("toolCallId").name().unwrap_or_default();
    let is_error = data.get("success").bool().map(|success| !success);
    Returned {
        id: &id,
        result,
        is_error,
        exit_code,
    }
    .add_to(&context.answers, output);
    Parts::one(Kind::ToolResult, result_preview(result))
}
