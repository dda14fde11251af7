//! The messages, tool calls and runs in pi's entries.

use std::borrow::Cow;

use runlake_json::json::Json;

use super::{Context, calls};
use crate::common::messages::Parts;
use crate::common::turns::{Ending, Returned, Turn, add_request, add_title, exit_code_after};
use crate::id::Id;
use crate::reader::Output;
use crate::reader::excerpt::{invocation, joined, result_preview};
use crate::rows::{Claim, Kind};

pub(super) fn requests(message: Json<'_>) -> impl Iterator<Item = Json<'_>> {
    message
        .get("content")
        .items()
        .filter(|block| block.get("type").is("toolCall"))
}

pub(super) fn read(entry: Json, context: &Context, output: &mut Output) {
    if entry.get("type").is("session_info") {
        return add_title(entry.get("name"), output);
    }
    let message = entry.get("message");
    let role = message
        .get("role")
        .or(entry.get("type"))
        .name()
        .unwrap_or_default();
    let content = message.or(entry).get("content");
    let own_words = |text: Json| Parts::one(Kind::Harness, text.text().map(Cow::into_owned));
    let mut turn = Turn {
        id: entry.get("id").name(),
        // An id alone is too short.
        identity: entry
            .get("id")
            .name()
            .map(|id| Id::of("pi").and(&*id).and(entry.get("timestamp").raw())),
        role: "user",
        ..Turn::default()
    };
    match &*role {
        "user" => turn.parts = parts(content, Kind::Prompt),
        "assistant" if calls::is_bookkeeping(message) => {
            (turn.role, turn.parts) = ("assistant", parts(content, Kind::Harness))
        }
        "assistant" => {
            for block in requests(message) {
                let line = output.stamp.doc_id;
                add_request(
                    block.get("id"),
                    block.get("name"),
                    block.get("arguments"),
                    line,
                    Claim::Own,
                    output,
                );
            }
            (turn.role, turn.parts, turn.ending) = (
                "assistant",
                parts(content, Kind::Reply),
                Some(ending(message)),
            );
        }
        "toolResult" => {
            read_result(message, context, output);
            (turn.role, turn.parts) = (
                "tool",
                Parts::one(Kind::ToolResult, result_preview(content)),
            );
        }
        "system" => {
            let sections = message.get("sections").entries().map(|(_, text)| text);
            let texts = [content]
                .into_iter()
                .chain(content.items().map(|block| block.get("text")))
                .chain(sections);
            let prompt = joined(texts.filter_map(Json::str).filter(|text| !text.is_empty()));
            (turn.role, turn.parts) = ("system", Parts::one(Kind::System, prompt));
        }
        "custom" | "hookMessage" | "custom_message" => turn.parts = parts(content, Kind::Harness),
        "bashExecution" => turn.parts = own_words(message.get("command")),
        "compaction" | "branch_summary" => turn.parts = own_words(entry.get("summary")),
        other => turn.role = other,
    }
    turn.add_to(output);
}

/// `content` is a string or a list of blocks, whose plain text is of `kind`.
fn parts(content: Json, kind: Kind) -> Parts {
    let mut parts = Parts::default();
    parts.push_text(kind, content.str());
    for block in content.items() {
        match block.get("type").raw().trim_matches('"') {
            "text" => parts.push(kind, block.get("text").str()),
            "thinking" => parts.push(Kind::Thinking, block.get("thinking").name()),
            "toolCall" => parts.push(
                Kind::ToolCall,
                Some(invocation(block.get("name"), block.get("arguments"))),
            ),
            other => parts.push(kind, Some(format!("[{other}]"))),
        }
    }
    parts
}

fn ending(reply: Json<'_>) -> Ending<'_> {
    match reply.get("stopReason").raw().trim_matches('"') {
        "error" => Ending::Failed(reply.get("errorMessage").text().unwrap_or_default()),
        "aborted" => Ending::Interrupted,
        _ if requests(reply).next().is_some() => Ending::GoesOn,
        _ => Ending::Completed,
    }
}

fn read_result(message: Json, context: &Context, output: &mut Output) {
    let (result, is_error) = (message.get("content"), message.get("isError").bool());
    let exit_code = output.measure_text("exit_code", || match is_error {
        _ if let Some(code) = message.get("details").get("exitCode").number() => Some(code as i64),
        Some(true) => exit_code_after("Command exited with code ", result),
        _ => message.get("toolName").is("bash").then_some(0),
    });
    let id = message.get("toolCallId").name().unwrap_or_default();
    Returned {
        id: &id,
        result,
        is_error,
        exit_code,
    }
    .add_to(&context.answers, output);
}
