//! The messages, tool calls and runs in Qwen Code's lines.

use runlake_json::json::Json;

use super::{Context, claim, line_id};
use crate::common::messages::Parts;
use crate::common::turns::{Ending, Returned, Turn, add_request, add_title, exit_code_after};
use crate::reader::Output;
use crate::reader::excerpt::{invocation, result_preview};
use crate::rows::Kind;

/// How the texts begin that Qwen Code adds to a prompt.
const NO_PROMPTS: [&str; 2] = ["<qwen:", "<system-reminder>"];

pub(super) fn parts_of(line: Json<'_>) -> impl Iterator<Item = Json<'_>> {
    line.get("message").get("parts").items()
}

/// `parent` is the session, if the line is a sub-agent's.
pub(super) fn read(line: Json, parent: Option<&str>, context: &Context, output: &mut Output) {
    if line.get("subtype").is("custom_title") {
        return add_title(line.get("systemPayload").get("customTitle"), output);
    }
    let kind = line.get("type").name().unwrap_or_default();
    let mut turn = Turn {
        id: line.get("uuid").name(),
        // One reply may be two lines with one id, of which the last has the counts.
        identity: Some(line_id(line).and([u8::from(line.get("usageMetadata").exists())])),
        role: &kind,
        claim: claim(line),
        parent,
        ..Turn::default()
    };
    match &*kind {
        "user" => turn.parts = prompt(line, output),
        "assistant" => {
            turn.parts = reply(line, output);
            let asks = turn.parts.0.iter().any(|(kind, _)| *kind == Kind::ToolCall);
            turn.ending = Some(if asks {
                Ending::GoesOn
            } else {
                Ending::Completed
            });
        }
        "tool_result" => (turn.role, turn.parts) = ("tool", results(line, context, output)),
        _ => {}
    }
    turn.add_to(output);
}

fn prompt(line: Json, output: &mut Output) -> Parts {
    // Other kinds are news of background work, and the like.
    let is_from_user =
        !line.get("subtype").is_some() || line.get("subtype").is("mid_turn_user_message");
    let mut parts = Parts::default();
    for part in parts_of(line) {
        let text = part.get("text").str().unwrap_or("[attachment]".into());
        let is_added = output.derive_from_text("is_added", || {
            NO_PROMPTS
                .iter()
                .any(|start| text.trim_start().starts_with(start))
        });
        parts.push(
            if is_from_user && !is_added {
                Kind::Prompt
            } else {
                Kind::Harness
            },
            Some(text),
        );
    }
    parts
}

fn reply(line: Json, output: &mut Output) -> Parts {
    let mut parts = Parts::default();
    for part in parts_of(line) {
        let request = part.get("functionCall");
        if request.is_object() {
            let (name, arguments) = (request.get("name"), request.get("args"));
            add_request(
                request.get("id"),
                name,
                arguments,
                line_id(line),
                claim(line),
                output,
            );
            parts.push(Kind::ToolCall, Some(invocation(name, arguments)));
        } else if part.get("thought").bool() == Some(true) {
            parts.push_text(Kind::Thinking, part.get("text").str());
        } else {
            parts.push_text(Kind::Reply, part.get("text").str());
        }
    }
    parts
}

fn result(response: Json<'_>) -> Json<'_> {
    let whole = response.get("response");
    whole.first_of(&["error", "output"]).or(whole)
}

fn results(line: Json, context: &Context, output: &mut Output) -> Parts {
    let responses = Vec::from_iter(
        parts_of(line)
            .map(|part| part.get("functionResponse"))
            .filter(|response| response.is_object()),
    );
    // Pruning takes the whole message, with the ids in it.
    let outcomes = output.derive_from_text("results", || {
        let has_failed = line.get("toolCallResult").get("status").is("error");
        Vec::from_iter(responses.iter().map(|response| {
            let id = response.get("id").name().unwrap_or_default().into_owned();
            let is_error = has_failed || response.get("response").get("error").is_some();
            let is_shell = response.get("name").is("run_shell_command");
            (
                id,
                is_error,
                exit_code_after("Exit Code: ", result(*response)).filter(|_| is_shell),
            )
        }))
    });
    let mut parts = Parts::default();
    for (place, (id, is_error, exit_code)) in outcomes.into_iter().enumerate() {
        let result = responses
            .get(place)
            .copied()
            .map(result)
            .unwrap_or_default();
        Returned {
            id: &id,
            result,
            is_error: Some(is_error),
            exit_code,
        }
        .add_to(&context.answers, output);
        parts.push(Kind::ToolResult, result_preview(result));
    }
    parts
}
