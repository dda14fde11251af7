//! The messages, tool calls and runs in a rollout.

use std::borrow::Cow;

use runlake_json::json::{Json, Parsed};

use super::{Context, SPAWNER, call_alias};
use crate::common::chat::thought;
use crate::common::messages::{Parts, add_chat_parts, describe_chat, with_outcome};
use crate::common::weak_calls::WeakCalls;
use crate::id::{Id, is_strong};
use crate::reader::excerpt::{invocation, joined, preview, result_preview};
use crate::reader::{CallLink, Output};
use crate::rows::{Kind, Message, Outcome, ToolCall};

/// The role and text of a line that is a message.
pub(super) fn message(payload: Json<'_>) -> Option<(Cow<'_, str>, String)> {
    let content = || {
        joined(
            payload
                .get("content")
                .items()
                .filter_map(|part| part.get("text").text()),
        )
    };
    match payload.get("type").raw().trim_matches('"') {
        "user_message" => Some(("user".into(), payload.get("message").text()?.into())),
        "agent_message" if is_from_other_agent(payload) => Some(("user".into(), content()?)),
        "agent_message" => Some(("assistant".into(), payload.get("message").text()?.into())),
        "message" => Some((payload.get("role").name()?, content()?)),
        _ => None,
    }
}

fn is_from_other_agent(payload: Json) -> bool {
    payload.get("recipient").exists()
}

/// Whether the line is of something that the model wrote.
pub(super) fn is_from_model(payload: Json) -> bool {
    let kind = payload.get("type").raw().trim_matches('"');
    kind == "reasoning"
        || (kind == "agent_message" && !is_from_other_agent(payload))
        || kind.ends_with("_call")
        || payload.get("role").is("assistant")
}

/// Codex puts instructions and the environment into the history as if the user had typed them.
fn is_typed(text: &str) -> bool {
    let text = text.trim();
    let is_tagged = text.starts_with('<') && text.ends_with('>');
    // Of what agents send each other, only a task is a prompt.
    let is_notice =
        text.starts_with("Message Type:") && !text.starts_with("Message Type: NEW_TASK");
    !is_tagged && !is_notice && !text.starts_with("# AGENTS.md")
}

fn kind(role: &str, text: &str, output: &mut Output) -> Kind {
    match role {
        "user" if output.derive_from_text("has_prompt", || is_typed(text)) => Kind::Prompt,
        "user" | "developer" => Kind::Harness,
        other => Kind::from_role(other),
    }
}

fn read_run(payload: Json, said: Option<(Kind, &str)>, output: &mut Output) {
    let asked = said
        .filter(|(kind, _)| *kind == Kind::Prompt)
        .map(|(_, text)| text);
    let Some(mut run) = output.stamp.run(asked) else {
        return;
    };
    if payload.get("id").is(&run.run_id) {
        run.parent_run_id = output.name(payload.pointer(SPAWNER));
    }
    let error = payload.get("error");
    let (outcome, error) = match payload.get("type").raw().trim_matches('"') {
        "error" => (Some(Outcome::Failed), payload.get("message").text()),
        "task_complete" if error.is_some() => {
            (Some(Outcome::Failed), error.get("message").or(error).text())
        }
        // After an `error`, older versions end the turn with no last message.
        "task_complete" if payload.get("last_agent_message").is_some() => {
            (Some(Outcome::Completed), None)
        }
        "turn_aborted" => (Some(Outcome::Interrupted), None),
        // Older rollouts have no line for the end of a turn.
        _ if matches!(said, Some((Kind::Reply, _))) && !payload.get("phase").is("commentary") => {
            (Some(Outcome::Completed), None)
        }
        _ if asked.is_some() || is_from_model(payload) => (None, None),
        _ => return output.add_run(run),
    };
    let run = with_outcome(run, outcome, error.as_deref(), output);
    output.add_run(run);
}

pub(super) fn read_history(record: Json, context: &Context, output: &mut Output) {
    let payload = record.get("payload");
    // A sub-agent's file begins with a copy of its parent's history. A tool's id shows its copies to be one.
    let ordinals = context.own_from.zip(record.get("ordinal").count());
    let is_inherited = ordinals.is_some_and(|(own_from, ordinal)| ordinal < own_from);
    if is_inherited && !record.get("type").is("session_meta") && !payload.get("call_id").exists() {
        return output.describe(payload.get("type").name(), preview(payload).map(Cow::from));
    }
    if !is_inherited && let Some(alias) = call_alias(context, output) {
        output.record.call = CallLink::Through(alias);
    }
    if let Some((role, text)) = message(payload) {
        let kind = kind(&role, &text, output);
        read_run(payload, Some((kind, &text)), output);
        if context.restates {
            return describe_chat(&role, Some(&text), output);
        }
        return add_chat_parts(None, &role, Parts::one(kind, Some(text)), None, output);
    }
    read_run(payload, None, output);
    let is_item = record.get("type").is("response_item");
    let call_id = if is_item {
        payload.get("call_id").name()
    } else {
        None
    };
    let thinking = if is_item && payload.get("type").is("reasoning") {
        thought(payload)
    } else {
        None
    };
    match call_id {
        Some(id) if payload.get("output").exists() => read_result(&id, payload, context, output),
        Some(id) => read_call(id, payload, output),
        // A search that the provider ran has no id.
        None if is_item && payload.get("type").is("web_search_call") => {
            read_call(output.stamp.doc_id.to_string().into(), payload, output)
        }
        None => match thinking {
            Some(text) => add_chat_parts(
                None,
                "assistant",
                Parts::one(Kind::Thinking, Some(text.into())),
                None,
                output,
            ),
            None => read_event(payload, context, output),
        },
    }
}

fn read_call(id: Cow<str>, payload: Json, output: &mut Output) {
    let tool = payload.first_of(&["name", "type"]);
    let name = output.name(tool);
    let identity = WeakCalls::identity(&id, output.stamp.doc_id);
    let arguments = payload.first_of(&["arguments", "input", "action"]);
    output.add_tool_call(
        output.stamp.tool_call(&*id, identity, name),
        arguments,
        Json::default(),
    );
    let parts = Parts::one(Kind::ToolCall, Some(invocation(tool, arguments)));
    add_chat_parts(Some(id), "assistant", parts, None, output);
}

fn read_result(id: &str, payload: Json, context: &Context, output: &mut Output) {
    let result = payload.get("output");
    let answered = context.answers.as_ref().and_then(|(_, identity)| *identity);
    if answered.is_some() || is_strong(id) {
        let code = output.derive_from_text("exit_code", || exit_code(result));
        output.add_tool_call(ended(id, answered, code, output), Json::default(), result);
    }
    let text = result_preview(result);
    describe_chat("tool", text.as_deref(), output);
    let role = Some(output.intern("tool"));
    output.add_message(Message {
        identity: WeakCalls::identity(id, output.stamp.doc_id),
        ..output
            .stamp
            .message(Some(format!("{id}:result").into()), role, text)
    });
}

/// Only an event says how a command ended that outlasted its tool call, or that a script ran.
fn read_event(payload: Json, context: &Context, output: &mut Output) {
    if let Some((id, answered)) = &context.answers
        && let Some(code) = payload.get("item").or(payload).get("exit_code").number()
        && (answered.is_some() || is_strong(id))
    {
        output.add_tool_call(
            ended(id, *answered, Some(code), output),
            Json::default(),
            Json::default(),
        );
    }
    output.describe(payload.get("type").name(), preview(payload).map(Cow::from));
}

fn ended(id: &str, identity: Option<Id>, exit_code: Option<f64>, output: &Output) -> ToolCall {
    ToolCall {
        exit_code: exit_code.map(|code| code as i64),
        ..output
            .stamp
            .tool_result(id, identity, exit_code.map(|code| code != 0.0))
    }
}

/// The exit code that a tool's output states. What the command itself printed comes after `Output:`.
fn exit_code(output: Json) -> Option<f64> {
    let text = output.text()?;
    let head = text.split("\nOutput:").next()?;
    let stated = |label| {
        head.split_once(label)?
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
