//! The messages, tool calls and runs in a rollout.

use std::borrow::Cow;

use runlake_json::json::{Json, Parsed};

use super::{Context, SPAWNER};
use crate::common::messages::{add_chat_message, describe_chat, remembered_prompt};
use crate::common::weak_calls::WeakCalls;
use crate::id::is_strong;
use crate::reader::Output;
use crate::reader::excerpt::{invocation, joined, preview};
use crate::rows::Message;
use crate::text::{SUMMARY_BYTES, clip};

/// The role and text of a line that is a message.
pub(super) fn message(payload: Json<'_>) -> Option<(Cow<'_, str>, String)> {
    match payload.get("type").raw().trim_matches('"') {
        "user_message" => Some(("user".into(), payload.get("message").text()?.into())),
        "agent_message" => Some(("assistant".into(), payload.get("message").text()?.into())),
        "message" => {
            let texts = payload
                .get("content")
                .items()
                .filter_map(|part| part.get("text").text());
            Some((payload.get("role").name()?, joined(texts)?))
        }
        _ => None,
    }
}

fn read_run(payload: Json, said: Option<&(Cow<str>, String)>, output: &mut Output) {
    // Codex puts instructions and the environment into the history as if the user had typed them.
    let asked = said
        .filter(|(role, _)| role == "user")
        .and_then(|(_, text)| {
            let is_typed = !text.starts_with('<') && !text.starts_with("# AGENTS.md");
            remembered_prompt(is_typed.then(|| text.into()), output)
        });
    let Some(mut run) = output.stamp.run(asked.as_deref()) else {
        return;
    };
    if payload.get("id").is(&run.run_id) {
        run.parent_run_id = output.name(payload.pointer(SPAWNER));
    }
    let error = match payload.get("type").raw().trim_matches('"') {
        "error" => payload.get("message").text(),
        "task_complete" => payload
            .get("error")
            .get("message")
            .or(payload.get("error"))
            .text(),
        _ => None,
    };
    if error.is_some() || said.is_some_and(|(role, _)| role == "assistant") {
        run.status = error.as_ref().map(|_| output.intern("failed"));
        run.error = error.map(|error| clip(&error, SUMMARY_BYTES).into());
        run.status_rank = output.stamp.latest_first();
    }
    output.add_run(run);
}

pub(super) fn read_history(record: Json, context: &Context, output: &mut Output) {
    let payload = record.get("payload");
    let said = message(payload);
    read_run(payload, said.as_ref(), output);
    let call_id = if record.get("type").is("response_item") {
        payload.get("call_id").name()
    } else {
        None
    };
    let answered = context.answers.as_ref().and_then(|(_, identity)| *identity);
    match (said, call_id) {
        (Some((role, text)), _) if context.restates => describe_chat(&role, Some(&text), output),
        (Some((role, text)), _) => add_chat_message(None, &role, Some(text), output),
        (None, Some(id)) if payload.get("output").exists() => {
            if answered.is_some() || is_strong(&id) {
                let code =
                    output.derive_from_text("exit_code", || exit_code(payload.get("output")));
                let is_error = code.map(|code| code != 0.0);
                output.add_tool_call(
                    output.stamp.tool_result(&*id, answered, is_error),
                    Json::default(),
                    payload.get("output"),
                );
            }
            let text = preview(payload.get("output"));
            describe_chat("tool", text.as_deref(), output);
            let role = Some(output.intern("tool"));
            let identity = WeakCalls::identity(&id, output.stamp.doc_id);
            output.add_message(Message {
                identity,
                ..output
                    .stamp
                    .message(Some(format!("{id}:result").into()), role, text)
            });
        }
        (None, Some(id)) => {
            let tool = payload.first_of(&["name", "type"]);
            let name = output.name(tool);
            let identity = WeakCalls::identity(&id, output.stamp.doc_id);
            let arguments = payload.first_of(&["arguments", "input", "action"]);
            output.add_tool_call(
                output.stamp.tool_call(&*id, identity, name),
                arguments,
                Json::default(),
            );
            add_chat_message(
                Some(id),
                "assistant",
                Some(invocation(tool, arguments)),
                output,
            );
        }
        (None, None) => {
            // Newer models call one tool, which runs commands. Only these lines say how those ended.
            if let Some(((id, _), code)) = context
                .answers
                .as_ref()
                .zip(payload.get("item").get("exit_code").number())
            {
                let result = output.stamp.tool_result(&**id, answered, Some(code != 0.0));
                output.add_tool_call(result, Json::default(), Json::default());
            }
            output.describe(payload.get("type").name(), preview(payload).map(Cow::from));
        }
    }
}

/// The exit code that a tool's output states.
fn exit_code(output: Json) -> Option<f64> {
    let text = output.text()?;
    let stated = |label| {
        text.split_once(label)?
            .1
            .split_whitespace()
            .next()?
            .parse()
            .ok()
    };
    let code = Parsed::new(&text)
        .root()
        .pointer("/metadata/exit_code")
        .number();
    code.or_else(|| stated("Exit code: "))
        .or_else(|| stated("Process exited with code "))
}
