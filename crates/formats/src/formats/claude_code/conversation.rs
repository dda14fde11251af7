//! The messages, tool calls and runs in Claude Code's lines.

use std::borrow::Cow;

use runlake_json::json::Json;

use super::{Context, line, line_id};
use crate::common::messages::{Parts, describe_chat, remembered_prompt, with_outcome};
use crate::common::turns::{Returned, add_request};
use crate::formats::anthropic::content_parts;
use crate::reader::Output;
use crate::reader::excerpt::CHAT_SUMMARY_BYTES;
use crate::rows::{Claim, Kind, Outcome};
use crate::text::{PRUNED, TITLE_BYTES, clip};

const INTERRUPTION: &str = "[Request interrupted";
/// How the texts begin that Claude Code puts in the user's mouth.
const NO_PROMPTS: [&str; 10] = [
    "<command-",
    "<local-command-",
    "<bash-",
    "<ide_",
    "<system-reminder>",
    "<task-notification>",
    "<user-memory-input>",
    INTERRUPTION,
    "Caveat: The messages below",
    "This session is being continued from",
];

/// A line that holds no message of the API's.
pub(super) fn read_note(record: Json, context: &Context, output: &mut Output) {
    let kind = record.get("type");
    let text = record
        .first_of(&["summary", "customTitle", "aiTitle", "content", "result"])
        .text_prefix(TITLE_BYTES);
    describe_chat(
        &clip(&kind.str().unwrap_or_default(), CHAT_SUMMARY_BYTES),
        text.as_deref(),
        output,
    );
    // What the user types while Claude is at work reaches it as an attachment, and so does news of a background task.
    let attachment = record.get("attachment");
    if attachment.get("type").is("queued_command") {
        let is_injected = !attachment.get("commandMode").is("prompt");
        let parts = user_parts(attachment.get("prompt"), is_injected, output);
        emit_messages(record, "user", parts, Claim::Own, context, output);
    }
    let Some(mut run) = output.stamp.run(None) else {
        return;
    };
    // The user's title beats a generated one, either beats any prompt, and of two alike the later wins.
    for (name, rank) in [("custom-title", i64::MIN / 2), ("ai-title", i64::MIN / 4)] {
        if kind.is(name)
            && let Some(title) = text.clone().or_else(|| record.get("title").text())
        {
            run.title = Some(clip(&title, TITLE_BYTES).into());
            run.title_rank = rank - output.stamp.position;
        }
    }
    if kind.is("result") {
        run = if record.get("is_error").bool() == Some(true) {
            let error = text.or(record.get("subtype").str());
            with_outcome(run, Some(Outcome::Failed), error.as_deref(), output)
        } else {
            with_outcome(run, Some(Outcome::Completed), None, output)
        };
        // The line has no time, and ends a turn of the output.
        run.status_rank = i64::MIN / 2 - output.stamp.position;
    }
    output.add_run(run);
}

pub(super) fn read_message(line: Json, claim: Claim, context: &Context, output: &mut Output) {
    let message = line.get("message");
    let content = message.get("content");
    let is_assistant = line.get("type").is("assistant");
    let mut role = message
        .get("role")
        .or(line.get("type"))
        .name()
        .unwrap_or_default();
    if !is_assistant
        && content
            .items()
            .any(|block| block.get("tool_use_id").name().is_some())
    {
        role = "tool".into();
    }
    // Errors and fillers are shown as replies, although no model wrote them.
    let is_made_up = message.get("model").is("<synthetic>") || line::is_error_message(line);
    let parts = if is_assistant {
        content_parts(content, |_| {
            if is_made_up {
                Kind::Harness
            } else {
                Kind::Reply
            }
        })
    } else {
        let is_marked = |mark| line.get(mark).bool() == Some(true);
        user_parts(
            content,
            ["isMeta", "isCompactSummary", "isSynthetic"]
                .into_iter()
                .any(is_marked),
            output,
        )
    };
    describe_chat(&role, parts.gist().as_deref(), output);
    if !output.wants_rows() {
        return;
    }
    for block in content.items() {
        read_tool(block, line, claim, context, output);
    }

    let typed = parts.0.iter().find(|(kind, _)| *kind == Kind::Prompt);
    let typed = typed.and_then(|(_, text)| text.as_deref()).map(Cow::from);
    let title = if role == "user" {
        remembered_prompt(typed, output)
    } else {
        None
    };
    if let Some(mut run) = output.stamp.run(title.as_deref()) {
        if is_assistant && (line::is_error_message(line) || line.get("error").is_string()) {
            let error = parts.gist().unwrap_or("API error".into());
            run = with_outcome(run, Some(Outcome::Failed), Some(&error), output);
        } else if is_assistant && !is_made_up {
            run = with_outcome(
                run,
                ends_turn(message, &parts).then_some(Outcome::Completed),
                None,
                output,
            );
        } else if output.measure_text("is_interruption", || is_interruption(&parts)) {
            run = with_outcome(run, Some(Outcome::Interrupted), None, output);
        } else if title.is_some() {
            run = with_outcome(run, None, None, output);
        }
        if context.placed_at.is_some() && run.status_rank == output.stamp.latest_first() {
            run.status_rank = output.stamp.position_at(context.placed_at).saturating_neg();
        }
        output.add_run(run);
    }
    emit_messages(line, &role, parts, claim, context, output);
}

fn emit_messages(
    line: Json,
    role: &str,
    parts: Parts,
    claim: Claim,
    context: &Context,
    output: &mut Output,
) {
    let role = Some(output.intern(role));
    let mut first = output.stamp.message(line.get("uuid").name(), role, None);
    first.claim = claim;
    if context.placed_at.is_some() {
        first.position = output.stamp.position_at(context.placed_at);
    }
    parts.emit(first, output);
}

/// The parts of a user's message. If it `is_injected`, the user typed none of them.
fn user_parts(content: Json, is_injected: bool, output: &mut Output) -> Parts {
    let mut parts = content_parts(content, |text| {
        let is_typed = output.derive_from_text("is_typed", || {
            let text = text.trim();
            !is_injected
                && !text.is_empty()
                && text != "Warmup"
                && !NO_PROMPTS.iter().any(|start| text.starts_with(start))
        });
        if is_typed {
            Kind::Prompt
        } else {
            Kind::Harness
        }
    });
    let request = parts.0.iter().find_map(|(kind, text)| {
        request_in_command(text.as_deref().filter(|_| *kind == Kind::Harness)?).map(String::from)
    });
    if output.measure_text("has_request", || request.is_some()) {
        parts.push(Kind::Prompt, Some(request.unwrap_or(PRUNED.into())));
    }
    parts
}

/// What the user typed after a slash command, unless that is only an option, as in `/model opus`.
fn request_in_command(text: &str) -> Option<&str> {
    command_part(text, "args").filter(|typed| typed.split_whitespace().nth(2).is_some())
}

fn command_part<'t>(text: &'t str, part: &str) -> Option<&'t str> {
    if !text.starts_with("<command-") {
        return None;
    }
    let (_, rest) = text.split_once(&format!("<command-{part}>"))?;
    Some(rest.rsplit_once(&format!("</command-{part}>"))?.0.trim())
}

/// The slash command of `line` as it was typed, if it may be meant for the model.
pub(super) fn command(line: Json) -> Option<String> {
    let content = line.get("message").get("content");
    let text = content.first().get("text").or(content);
    if !line.get("type").is("user") || !text.raw().starts_with("\"<command-") {
        return None;
    }
    let text = text.str()?;
    // One that stands for a prompt has its message first, and one that Claude Code handles itself has its name.
    if !text.starts_with("<command-message>") && request_in_command(&text).is_none() {
        return None;
    }
    let name = command_part(&text, "name")?.trim_start_matches('/');
    let arguments = command_part(&text, "args").unwrap_or_default();
    Some(format!("/{name} {arguments}").trim_end().into())
}

fn is_interruption(parts: &Parts) -> bool {
    let mut added = parts.0.iter().filter(|(kind, _)| *kind == Kind::Harness);
    added.any(|(_, text)| {
        text.as_ref()
            .is_some_and(|text| text.trim_start().starts_with(INTERRUPTION))
    })
}

/// Older versions give no reason. If a tool call follows the text of such a line, its own line has the last word.
fn ends_turn(reply: Json, parts: &Parts) -> bool {
    let reason = reply.get("stop_reason");
    let goes_on = reason.is("tool_use") || reason.is("pause_turn");
    !goes_on && parts.0.last().is_some_and(|(kind, _)| *kind == Kind::Reply)
}

/// Emits `block` if it is the call or the result of a tool.
fn read_tool(block: Json, line: Json, claim: Claim, context: &Context, output: &mut Output) {
    if let Some(id) = block.get("tool_use_id").name() {
        let is_error = block.get("is_error").bool().unwrap_or(false);
        let returned = Returned {
            id: &id,
            result: block.get("content"),
            is_error: Some(is_error),
            exit_code: output.measure_text("exit_code", || exit_code(block, line, is_error)),
        };
        returned.add_to(&context.answers, output);
    } else if block.get("name").exists() {
        let line = line_id(line, output.stamp.doc_id);
        add_request(
            block.get("id"),
            block.get("name"),
            block.get("input"),
            line,
            claim,
            output,
        );
    }
}

/// Only a failed command states its code. One that is no error and has ended in the usual way had 0.
fn exit_code(result: Json, line: Json, is_error: bool) -> Option<i64> {
    if is_error {
        let content = result.get("content");
        let text = content.first().get("text").or(content).str_prefix(32)?;
        return text
            .strip_prefix("Exit code ")?
            .split_whitespace()
            .next()?
            .parse()
            .ok();
    }
    let shell = line.first_of(&["toolUseResult", "tool_use_result"]);
    let is_unusual = shell.get("interrupted").bool() == Some(true)
        || shell
            .first_of(&["backgroundTaskId", "returnCodeInterpretation"])
            .is_some();
    (shell.get("stdout").is_string() && !is_unusual).then_some(0)
}
