//! The messages, tool calls and runs in `ui_messages.json`. It shows what a tool was asked, and only a command's output.

use std::borrow::Cow;

use runlake_json::json::{Json, Parsed};

use crate::common::embedded::Embedded;
use crate::common::messages::Parts;
use crate::common::turns::{Ending, Turn};
use crate::id::Id;
use crate::reader::Output;
use crate::reader::excerpt::preview;
use crate::rows::{Claim, Kind};

pub(super) fn read(entry: Json, output: &mut Output) {
    let kind = entry.first_of(&["say", "ask"]).name().unwrap_or_default();
    let text = entry.get("text");
    let said = |kind| {
        Parts(Vec::from_iter(
            text.name().map(|text| (kind, Some(text.into_owned()))),
        ))
    };
    let is_partial = entry.get("partial").bool() == Some(true);
    let versions = super::tasks::versions(entry).and(entry.get("type").raw());
    let mut turn = Turn {
        identity: Some(versions),
        role: "assistant",
        claim: if is_partial {
            Claim::Branch
        } else {
            Claim::Own
        },
        ..Turn::default()
    };
    // Older versions show the task as any other text, before the first request.
    let is_task = kind == "text" && output.stamp.position == 1;
    match &*kind {
        _ if is_task => (turn.role, turn.parts) = ("user", said(Kind::Prompt)),
        "task" | "user_feedback" => (turn.role, turn.parts) = ("user", said(Kind::Prompt)),
        "text" => turn.parts = said(Kind::Reply),
        "reasoning" => turn.parts = said(Kind::Thinking),
        "completion_result" => {
            (turn.parts, turn.ending) = (said(Kind::Reply), Some(Ending::Completed))
        }
        "followup" | "plan_mode_respond" => {
            let fields = Embedded::new(text);
            let words = fields
                .json()
                .first_of(&["question", "response"])
                .or(text)
                .text();
            turn.parts = Parts::one(Kind::Reply, words.map(Cow::into_owned));
        }
        "tool" | "command" | "use_mcp_server" if !is_partial => {
            turn.parts = read_tool(entry, versions, output);
            turn.ending = Some(Ending::GoesOn);
        }
        "command_output" => {
            // It comes in pieces, many of which have the same time.
            (turn.role, turn.identity) = ("tool", None);
            let piece = text.name().and_then(|_| preview(text));
            turn.parts.push_text(Kind::ToolResult, piece.map(Cow::from));
        }
        "api_req_failed" => turn.ending = Some(Ending::Failed(text.text().unwrap_or_default())),
        other => turn.role = other,
    }
    turn.add_to(output);
}

fn read_tool(entry: Json, identity: Id, output: &mut Output) -> Parts {
    let text = entry.get("text");
    let is_command = entry.first_of(&["say", "ask"]).is("command");
    let (fields, command) = (
        Embedded::new(text),
        format!(r#"{{"command":{}}}"#, text.raw()),
    );
    let command = Parsed::new(&command);
    let arguments = if is_command {
        command.root()
    } else {
        fields.json()
    };
    let name = output.derive_from_text("tool", || {
        match arguments.first_of(&["tool", "toolName"]).name() {
            Some(name) => name.into_owned(),
            None if is_command => "execute_command".into(),
            None => "tool".into(),
        }
    });
    let tool = Some(output.intern(&name));
    let call = output
        .stamp
        .tool_call(entry.get("ts").raw(), Some(identity), tool);
    output.add_tool_call(call, arguments, Json::default());
    Parts::one(
        Kind::ToolCall,
        Some(format!(
            "{name}({})",
            preview(arguments).unwrap_or_default()
        )),
    )
}
