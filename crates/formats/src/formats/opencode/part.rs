//! The messages and the tool call in one part of a message.

use std::borrow::Cow;

use runlake_json::json::Json;

use crate::id::{Id, is_strong};
use crate::reader::Output;
use crate::reader::excerpt::{PREVIEW_BYTES, invocation, result_text};
use crate::rows::{Claim, Kind, Message, ToolCall};
use crate::text::clip;

pub(super) struct Part<'a> {
    pub(super) json: Json<'a>,
    pub(super) name: Cow<'a, str>,
    pub(super) role: &'a str,
    pub(super) claim: Claim,
    pub(super) position: i64,
}

impl Part<'_> {
    pub(super) fn read(&self, output: &mut Output) {
        if self.json.get("type").is("tool") {
            self.read_tool_call(output);
        } else if let Some(text) = self.json.get("text").text() {
            let kind = if self.json.get("type").is("reasoning") {
                Kind::Thinking
            } else if self.json.get("synthetic").bool() == Some(true) {
                Kind::Harness
            } else {
                Kind::from_role(self.role)
            };
            self.say(self.role, kind, text.into(), output);
        }
    }

    fn say(&self, role: &str, kind: Kind, text: String, output: &mut Output) {
        let piece = i64::from(kind == Kind::ToolResult);
        let name = if piece == 0 {
            self.name.clone()
        } else {
            format!("{}:result", self.name).into()
        };
        let identity = Id::of(output.stamp.run_id.as_deref().unwrap_or_default()).and(&*name);
        let role = Some(output.intern(role));
        let message = output.stamp.message(Some(name), role, Some(text));
        output.add_message(Message {
            identity: Some(identity),
            kind: Some(kind),
            claim: self.claim,
            position: self.position + piece,
            ..message
        });
    }

    fn read_tool_call(&self, output: &mut Output) {
        let state = self.json.get("state");
        let tool = self.json.first_of(&["tool", "name"]);
        let id = self
            .json
            .first_of(&["callID", "id"])
            .name()
            .unwrap_or_default();
        let times = state.get("time").or(self.json.get("time"));
        let has_ended = state.get("status").is("completed") || state.get("status").is("error");
        let result = state.first_of(&["error", "output", "content"]);
        let exit_code = state.pointer("/metadata/exit").number();
        let identity = (!is_strong(&id)).then(|| Id::of("opencode").and(&*self.name));
        let name = output.name(tool);
        let call = ToolCall {
            created_at: times
                .first_of(&["start", "ran", "created"])
                .time()
                .or(output.stamp.created_at),
            ended_at: times.first_of(&["end", "completed"]).time(),
            is_error: has_ended.then(|| state.get("status").is("error")),
            exit_code: exit_code.map(|code| code as i64),
            result_doc_id: has_ended.then_some(output.stamp.doc_id),
            claim: self.claim,
            ..output.stamp.tool_call(id, identity, name)
        };
        output.add_tool_call(call, state.get("input"), result);
        self.say(
            "assistant",
            Kind::ToolCall,
            invocation(tool, state.get("input")),
            output,
        );
        if let Some(text) = result_text(result, PREVIEW_BYTES)
            && has_ended
        {
            self.say(
                "tool",
                Kind::ToolResult,
                clip(&text, PREVIEW_BYTES).into(),
                output,
            );
        }
    }
}
