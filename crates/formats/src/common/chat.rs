//! The messages of a request or a reply, in the shapes of OpenAI, Anthropic, Bedrock, Gemini, LangChain, Haystack, the
//! Vercel AI SDK and OpenTelemetry.

use std::borrow::Cow;

use runlake_json::json::Json;
use serde::{Deserialize, Serialize};

use super::embedded::Embedded;
use crate::id::{Id, is_strong};
use crate::reader::excerpt::{PREVIEW_BYTES, invocation, joined, result_text};
use crate::rows::{Kind, is_default};
use crate::text::{PRUNED, clip};

/// Where a request or a reply has its messages.
const LISTS: [&str; 9] = [
    "/messages",
    "/contents",
    "/choices/0/message",
    "/candidates/0/content",
    "/generations/0/0/message",
    "/output/message",
    "/output",
    "/input",
    "/replies",
];
/// Where a request has instructions that are no message.
const INSTRUCTIONS: [&str; 5] = [
    "/system",
    "/instructions",
    "/systemInstruction",
    "/system_instruction",
    "/config/system_instruction",
];
const REQUEST_FIELDS: [&str; 4] = ["toolUse", "functionCall", "function_call", "tool_call"];
const REQUEST_TYPES: [&str; 6] = [
    "tool_call",
    "tool-call",
    "tool_use",
    "function_call",
    "function",
    "custom_tool_call",
];
const RESULT_FIELDS: [&str; 4] = [
    "toolResult",
    "functionResponse",
    "function_response",
    "tool_call_result",
];
const RESULT_TYPES: [&str; 5] = [
    "tool_call_response",
    "tool-result",
    "tool_result",
    "function_call_output",
    "custom_tool_call_output",
];

/// A row of `messages`. Once it is pruned, its text is not known.
#[derive(Serialize, Deserialize)]
pub(crate) struct Said {
    pub(crate) role: String,
    /// `None` if an earlier runlake pruned it.
    #[serde(default)]
    kind: Option<Kind>,
    #[serde(skip, default = "pruned")]
    pub(crate) text: String,
}

fn pruned() -> String {
    PRUNED.into()
}

impl Said {
    pub(crate) fn kind(&self) -> Kind {
        self.kind.unwrap_or_else(|| Kind::from_role(&self.role))
    }
}

/// A tool that the model asks for, or the answer to that.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct ToolUse {
    pub(super) id: Option<String>,
    pub(super) name: Option<String>,
    pub(super) is_error: Option<bool>,
    /// Of the arguments of the request.
    pub(super) checksum: Option<u8>,
    /// The arguments or the result.
    #[serde(skip)]
    pub(super) json: String,
    /// For an answer, the arguments as the history before it repeats them. The reply that asked may not be recorded.
    #[serde(skip)]
    pub(super) repeated_arguments: String,
}

/// How far a conversation had come when a message was added to it. Two messages with one text differ by this.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct History {
    /// How many messages the model had written.
    pub(crate) replies: usize,
    /// Stands for the text of the last of them, or for the response that the request continues.
    #[serde(skip)]
    pub(crate) last_reply: Id,
}

/// Some messages, with their tool requests and results.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Turns {
    pub(crate) said: Vec<Said>,
    pub(super) requests: Vec<ToolUse>,
    pub(super) results: Vec<ToolUse>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) history: History,
}

fn list(value: Json<'_>) -> Vec<Json<'_>> {
    let is_messages = value.get("role").exists() || value.first().get("role").exists();
    let list = if is_messages {
        value
    } else if value.get("content").get("role").exists() {
        value.get("content")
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
    let Some(named) = message.get("role").name() else {
        return Cow::Borrowed(match message.get("type").raw().trim_matches('"') {
            "ai" | "AIMessageChunk" | "function_call" | "custom_tool_call" | "reasoning" => {
                "assistant"
            }
            "tool" => "tool",
            "system" => "system",
            _ => default,
        });
    };
    match &*named {
        "model" | "ai" | "AIMessageChunk" | "tool-call" => "assistant".into(),
        "human" => "user".into(),
        "function" | "tool-response" => "tool".into(),
        _ => named,
    }
}

/// A checksum of a tool's arguments, which is the same however they are spelled and wrapped.
pub(super) fn checksum(arguments: Json) -> Option<u8> {
    let opened = Embedded::new(arguments);
    // A decorator records what the function was called with.
    let own = opened.json().get("kwargs").or(opened.json());
    let letters = own.raw().bytes().filter(u8::is_ascii_alphanumeric);
    own.is_some().then(|| {
        letters.fold(0, |sum: u8, letter| {
            sum.wrapping_add(letter.wrapping_mul(letter | 1))
        })
    })
}

impl Turns {
    /// The instructions of a request, and its messages since the model last spoke.
    pub(crate) fn from_request(request: Json) -> Self {
        let mut turns = Self::default();
        if let Some(instructions) = INSTRUCTIONS
            .iter()
            .map(|pointer| request.pointer(pointer))
            .find(|value| value.is_some())
        {
            turns.add(instructions, "system");
        }
        let input = list(request);
        let is_models = |message: &Json| role(*message, "user") == "assistant";
        let known = input.iter().rposition(is_models).map_or(0, |last| last + 1);
        let (earlier, new) = input.split_at(known);
        for message in earlier {
            let role = role(*message, "user");
            if Kind::from_role(&role) == Kind::System {
                turns.add(*message, &role);
            }
        }
        for message in new {
            turns.add(*message, &role(*message, "user"));
        }

        // The Responses API has an item for each part of a reply.
        let start = earlier
            .iter()
            .rposition(|message| !is_models(message))
            .map_or(0, |other| other + 1);
        let mut last_reply = Self::default();
        for message in &earlier[start..] {
            last_reply.add(*message, "assistant");
        }
        turns.history = History {
            replies: earlier.iter().filter(|message| is_models(message)).count(),
            last_reply: match request.get("previous_response_id").name() {
                Some(previous) => Id::of(&*previous),
                None => last_reply.reply_key(),
            },
        };
        turns.name_results(last_reply.requests);
        turns
    }

    pub(crate) fn from_reply(reply: Json) -> Self {
        let mut turns = Self::default();
        for message in list(reply) {
            turns.add(message, &role(message, "assistant"));
        }
        turns
    }

    /// Stands for what the model says here, without its thinking and its tools, which sources spell differently.
    pub(crate) fn reply_key(&self) -> Id {
        let replies = self.said.iter().filter(|said| said.kind() == Kind::Reply);
        replies.fold(Id::default(), |key, said| key.and(&said.text))
    }

    /// Puts `instructions` first, unless the messages have their own.
    pub(crate) fn add_instructions(&mut self, instructions: Json) {
        if self.said.iter().all(|said| said.kind() != Kind::System) {
            let messages = std::mem::take(&mut self.said);
            self.add(instructions, "system");
            self.said.extend(messages);
        }
    }

    /// Gives each result the name and the arguments of the one of `requests` that it answers.
    fn name_results(&mut self, mut requests: Vec<ToolUse>) {
        for result in &mut self.results {
            let is_answered = |request: &ToolUse| match (&result.id, &result.name) {
                (Some(_), _) if request.id.is_some() => request.id == result.id,
                (_, Some(_)) => request.name == result.name,
                _ => true,
            };
            if let Some(place) = requests.iter().position(is_answered) {
                let request = requests.remove(place);
                result.name = request.name;
                result.checksum = request.checksum;
                result.repeated_arguments = request.json;
            }
        }
    }

    /// Adds one message, or the content of one.
    pub(crate) fn add(&mut self, message: Json, role: &str) {
        let content = message.first_of(&["parts", "content"]).or(message);
        if let Some(id) = message.get("tool_call_id").name() {
            return self.answer(Some(id), message, content);
        }
        let first = self.said.len();
        let plain = Kind::from_role(role);
        self.say(
            first,
            role,
            Kind::Thinking,
            message.get("reasoning_content").str(),
        );
        self.say(first, role, plain, content.str());
        // The Responses API's item of reasoning may have a content of its own.
        let is_reasoning = message.get("type").is("reasoning");
        let content = if is_reasoning { message } else { content };
        for part in content
            .items()
            .chain(content.is_object().then_some(content))
        {
            let request = part.first_of(&REQUEST_FIELDS);
            let result = part.first_of(&RESULT_FIELDS);
            let kind = part.get("type").raw().trim_matches('"');
            if request.is_some() || REQUEST_TYPES.contains(&kind) {
                self.request(request.or(part), Json::default());
            } else if result.is_some() || RESULT_TYPES.contains(&kind) {
                let part = result.or(part);
                let result = part.first_of(&["response", "result", "output", "content"]);
                self.answer(
                    tool_id(part.get("origin").or(part)),
                    part,
                    result.get("value").or(result),
                );
            } else if is_thinking(part) {
                self.say(first, role, Kind::Thinking, thought(part));
            } else {
                let text = part.first_of(&["content", "text"]).text().or(part.str());
                self.say(first, role, plain, text);
            }
        }
        for call in message.first_of(&["tool_calls", "toolCalls"]).items() {
            self.request(call, Json::default());
        }
    }

    /// Text is joined to that before it if that is of its kind, and of its message, whose rows begin at `first`.
    fn say(&mut self, first: usize, role: &str, kind: Kind, text: Option<Cow<str>>) {
        let Some(text) = text.filter(|text| !text.is_empty()) else {
            return;
        };
        match self.said[first..].last_mut() {
            Some(last) if last.kind() == kind && kind != Kind::ToolResult => {
                last.text.extend(["\n", &text])
            }
            _ if kind == Kind::ToolResult => {
                self.push(role, kind, clip(&text, PREVIEW_BYTES).into())
            }
            _ => self.push(role, kind, text.into()),
        }
    }

    fn push(&mut self, role: &str, kind: Kind, text: String) {
        self.said.push(Said {
            role: role.into(),
            kind: Some(kind),
            text,
        });
    }

    pub(crate) fn has_requests(&self) -> bool {
        !self.requests.is_empty()
    }

    /// Adds the request for a tool. `name` is the tool's, if `call` lacks it.
    pub(crate) fn request(&mut self, call: Json, name: Json) {
        let id = tool_id(call).map(Cow::into_owned);
        // LangChain lists one both in the content and beside it.
        if id.as_deref().is_some_and(is_strong) && self.requests.iter().any(|known| known.id == id)
        {
            return;
        }
        let function = call.get("function").or(call);
        let name = function
            .first_of(&["name", "toolName", "tool_name"])
            .or(name);
        let arguments = function.first_of(&["arguments", "input", "args"]);
        self.requests.push(ToolUse {
            id,
            name: name.name().map(Cow::into_owned),
            checksum: checksum(arguments),
            json: arguments.raw().into(),
            ..ToolUse::default()
        });
        self.mention_tool(name, arguments);
    }

    /// Adds the message that asks for a tool, and no report of its call.
    pub(crate) fn mention_tool(&mut self, name: Json, arguments: Json) {
        self.push("assistant", Kind::ToolCall, invocation(name, arguments));
    }

    /// A tool's result is a message of its own, whichever it is part of.
    pub(crate) fn answer(&mut self, id: Option<Cow<str>>, part: Json, result: Json) {
        let status = part.get("status").str();
        let is_error = part.first_of(&["is_error", "error"]).bool();
        self.results.push(ToolUse {
            id: id.map(Cow::into_owned),
            name: part
                .first_of(&["name", "toolName"])
                .name()
                .map(Cow::into_owned),
            is_error: is_error.or(status.map(|status| status == "error")),
            json: result.raw().into(),
            ..ToolUse::default()
        });
        let text = result_text(result, PREVIEW_BYTES).map(Cow::from);
        self.say(self.said.len(), "tool", Kind::ToolResult, text);
    }
}

fn is_thinking(part: Json) -> bool {
    let kind = part.get("type").raw().trim_matches('"');
    ["thinking", "reasoning", "redacted_thinking"].contains(&kind)
        || part.get("thought").bool() == Some(true)
        || part.get("reasoningContent").is_some()
}

/// The text of a part that [is thinking](is_thinking).
pub(crate) fn thought(part: Json<'_>) -> Option<Cow<'_, str>> {
    let lists = ["summary", "content"].map(|name| part.get(name));
    let listed = lists
        .into_iter()
        .flat_map(Json::items)
        .filter_map(|item| item.get("text").text());
    let own = part.first_of(&["thinking", "text", "content", "reasoning"]);
    let own = own.or(part.pointer("/reasoningContent/reasoningText/text"));
    joined(listed)
        .map(Cow::from)
        .or_else(|| own.str().filter(|text| !text.is_empty()))
}

fn tool_id(part: Json<'_>) -> Option<Cow<'_, str>> {
    part.first_of(&["call_id", "tool_use_id", "toolUseId", "toolCallId", "id"])
        .name()
}
