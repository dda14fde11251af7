//! The request and the reply of a model call, in the shapes of OpenAI, Anthropic, Bedrock, Gemini,
//! LangChain, the Vercel AI SDK and OpenTelemetry.

use std::borrow::Cow;

use runlake_json::json::{Json, Parsed};
use serde::{Deserialize, Serialize};

use crate::id::{Id, is_strong};
use crate::reader::Output;
use crate::reader::excerpt::{PREVIEW_BYTES, invocation, joined, result_text};
use crate::rows::{Claim, Message, ToolCall};
use crate::text::{PRUNED, SUMMARY_BYTES, TITLE_BYTES, clip};

/// Where a request or a reply has its messages.
const LISTS: [&str; 8] = [
    "/messages",
    "/contents",
    "/choices/0/message",
    "/candidates/0/content",
    "/generations/0/0/message",
    "/output/message",
    "/output",
    "/input",
];

/// A message. Once it is pruned, only its role is known.
#[derive(Serialize, Deserialize)]
pub(crate) struct Said {
    pub(crate) role: String,
    #[serde(skip, default = "pruned")]
    pub(crate) text: String,
}

fn pruned() -> String {
    PRUNED.into()
}

impl Said {
    pub(crate) fn new(role: &str, text: String) -> Self {
        let role = match role {
            "model" | "ai" | "AIMessageChunk" => "assistant",
            "human" => "user",
            "function" => "tool",
            other => other,
        };
        let text = if role == "tool" {
            clip(&text, PREVIEW_BYTES).into()
        } else {
            text
        };
        Self {
            role: role.into(),
            text,
        }
    }
}

/// A tool that the model asks for, or the answer to that.
#[derive(Serialize, Deserialize)]
struct ToolUse {
    id: Option<String>,
    name: Option<String>,
    is_error: Option<bool>,
    /// The arguments or the result.
    #[serde(skip)]
    json: String,
}

/// Some messages, with their tool requests and results.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Turns {
    pub(crate) said: Vec<Said>,
    requests: Vec<ToolUse>,
    results: Vec<ToolUse>,
}

/// What a call adds to its conversation.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Exchange {
    /// The input since the model last spoke.
    pub(crate) input: Turns,
    pub(crate) reply: Turns,
}

fn list(value: Json<'_>) -> Vec<Json<'_>> {
    let is_messages = value.get("role").exists() || value.first().get("role").exists();
    let list = if is_messages {
        value
    } else {
        let mut places = LISTS.iter().map(|pointer| value.pointer(pointer));
        places.find(|list| list.is_some()).unwrap_or(value)
    };
    let list = if list.first().is_array() {
        list.first()
    } else {
        list
    };
    let messages = list.items().chain((!list.is_array()).then_some(list));
    messages
        .map(|message| message.get("kwargs").or(message))
        .collect()
}

fn role<'a>(message: Json<'a>, default: &'a str) -> Cow<'a, str> {
    let by_type = match message.get("type").raw().trim_matches('"') {
        "ai" | "AIMessageChunk" | "function_call" | "reasoning" => "assistant",
        "tool" => "tool",
        "system" => "system",
        _ => default,
    };
    message.get("role").name().unwrap_or(by_type.into())
}

impl Turns {
    /// The messages since the model last spoke.
    pub(crate) fn from_request(request: Json) -> Self {
        let input = list(request);
        let is_models = |message: &Json| ["assistant", "model"].contains(&&*role(*message, "user"));
        let known = input.iter().rposition(is_models).map_or(0, |last| last + 1);
        Self::from_messages(&input[known..], "user")
    }

    pub(crate) fn from_reply(reply: Json) -> Self {
        Self::from_messages(&list(reply), "assistant")
    }

    fn from_messages(messages: &[Json], default_role: &str) -> Self {
        let mut turns = Self::default();
        for message in messages {
            turns.add(*message, &role(*message, default_role));
        }
        turns.said.retain(|said| !said.text.is_empty());
        turns
    }

    /// A tool's result is a message of its own, whichever it is part of.
    fn add(&mut self, message: Json, role: &str) {
        let content = message.first_of(&["parts", "content"]).or(message);
        if let Some(id) = message.get("tool_call_id").name() {
            return self.answer(Some(id), message, content);
        }
        let mut pieces = Vec::from_iter(content.str().map(Cow::into_owned));
        for part in content
            .items()
            .chain(content.is_object().then_some(content))
        {
            let request = part.first_of(&["toolUse", "functionCall"]);
            let result = part.first_of(&["toolResult", "functionResponse"]);
            let kind = part.get("type").raw().trim_matches('"');
            if request.is_some()
                || ["tool_call", "tool-call", "tool_use", "function_call"].contains(&kind)
            {
                pieces.extend(self.request(request.or(part)));
            } else if result.is_some()
                || [
                    "tool_call_response",
                    "tool-result",
                    "tool_result",
                    "function_call_output",
                ]
                .contains(&kind)
            {
                let part = result.or(part);
                let result = part.first_of(&["response", "result", "output", "content"]);
                self.answer(tool_id(part), part, result.get("value").or(result));
            } else {
                pieces.extend(
                    part.first_of(&["content", "text"])
                        .text()
                        .or(part.str())
                        .map(Cow::into_owned),
                );
            }
        }
        for call in message.get("tool_calls").items() {
            pieces.extend(self.request(call));
        }
        self.said.push(Said::new(
            role,
            joined(pieces.into_iter()).unwrap_or_default(),
        ));
    }

    /// The request as a message shows it. LangChain lists one both in the content and beside it.
    fn request(&mut self, call: Json) -> Option<String> {
        self.request_of(call, Json::default())
    }

    pub(crate) fn has_requests(&self) -> bool {
        !self.requests.is_empty()
    }

    /// `name` is the tool's, if `call` lacks it.
    pub(crate) fn request_of(&mut self, call: Json, name: Json) -> Option<String> {
        let id = tool_id(call).map(Cow::into_owned);
        if id.as_deref().is_some_and(is_strong) && self.requests.iter().any(|known| known.id == id)
        {
            return None;
        }
        let function = call.get("function").or(call);
        let name = function.first_of(&["name", "toolName"]).or(name);
        let arguments = function.first_of(&["arguments", "input", "args"]);
        self.requests.push(ToolUse {
            id,
            name: name.name().map(Cow::into_owned),
            is_error: None,
            json: arguments.raw().into(),
        });
        Some(invocation(name, arguments))
    }

    fn answer(&mut self, id: Option<Cow<str>>, part: Json, result: Json) {
        let status = part.get("status").str();
        self.results.push(ToolUse {
            id: id.map(Cow::into_owned),
            name: None,
            is_error: part
                .get("is_error")
                .bool()
                .or(status.map(|status| status == "error")),
            json: result.raw().into(),
        });
        self.said.push(Said::new(
            "tool",
            result_text(result, PREVIEW_BYTES).unwrap_or_default(),
        ));
    }
}

fn tool_id(part: Json<'_>) -> Option<Cow<'_, str>> {
    part.first_of(&["call_id", "tool_use_id", "toolUseId", "toolCallId", "id"])
        .name()
}

impl Exchange {
    pub(crate) fn new(request: Json, reply: Json) -> Self {
        Self {
            input: Turns::from_request(request),
            reply: Turns::from_reply(reply),
        }
    }

    /// What the user asked.
    pub(crate) fn prompt(&self) -> Option<String> {
        let asked = self.input.said.iter().find(|said| said.role == "user")?;
        Some(clip(&asked.text, TITLE_BYTES).into())
    }

    pub(crate) fn last_said(&self) -> Option<String> {
        let last = self.reply.said.last().or(self.input.said.last())?;
        Some(clip(&last.text, SUMMARY_BYTES).into())
    }

    /// Emits the tools that the reply asks for, and the results that the input brings. `call` is the same for all reports of the call.
    pub(crate) fn emit_tool_calls(&self, call: Id, output: &mut Output) -> Vec<Id> {
        let mut ids = Vec::new();
        for (number, request) in self.reply.requests.iter().enumerate() {
            let own = call.and(number.to_le_bytes());
            let id = request.id.clone().unwrap_or_else(|| own.to_string());
            let identity = (!is_strong(&id)).then_some(own);
            let name = request.name.as_deref().map(|name| output.intern(name));
            let row = ToolCall {
                claim: Claim::LoneSpan,
                ..output.stamp.tool_call(id, identity, name)
            };
            ids.push(output.add_tool_call(row, Parsed::new(&request.json).root(), Json::default()));
        }
        for result in &self.input.results {
            if let Some(id) = result.id.as_deref().filter(|id| is_strong(id)) {
                let row = output.stamp.tool_result(id, None, result.is_error);
                output.add_tool_call(row, Json::default(), Parsed::new(&result.json).root());
            }
        }
        ids
    }

    /// Emits the messages, named after `name`, and returns their ids. `call` is the same for all reports of the call.
    pub(crate) fn emit_messages(self, call: Id, name: &str, output: &mut Output) -> Vec<Id> {
        let start = output.stamp.created_at.map_or(0, |time| time.0);
        let mut ids = Vec::new();
        let mut taken = foldhash::HashSet::default();
        for (Said { role, text }, number) in
            self.input.said.into_iter().chain(self.reply.said).zip(0..)
        {
            let content = call.and(&role).and(&text);
            let identity = if taken.insert(content) {
                content
            } else {
                content.and(i64::to_le_bytes(number))
            };
            ids.push(identity);
            let role = Some(output.intern(&role));
            let message =
                output
                    .stamp
                    .message(Some(format!("{name}:{number}").into()), role, Some(text));
            output.add_message(Message {
                identity: Some(identity),
                position: start + number,
                ..message
            });
        }
        ids
    }
}
