//! The messages of a model call's span, tool requests and results among them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use runlake_models::json::{Json, Parsed};
use serde::{Deserialize, Serialize};

use super::attributes::Attributes;
use super::dialects::{Field, Fields};
use crate::readers::excerpt::{PREVIEW_BYTES, invocation, joined, preview};
use crate::text::{PRUNED, clip};

/// A pruned span keeps the role alone.
#[derive(Serialize, Deserialize)]
pub(super) struct Said {
    pub(super) role: String,
    #[serde(skip, default = "pruned")]
    pub(super) text: String,
}

fn pruned() -> String {
    PRUNED.into()
}

/// The messages that a model call adds to its conversation: the input since the model last spoke, and the output.
pub(super) fn added(attributes: Attributes, fields: &Fields) -> (Vec<Said>, Vec<Said>) {
    let mut input = listed(fields.get(Field::InputMessages), "user");
    input.extend(numbered(
        attributes,
        ["llm.input_messages.", "gen_ai.prompt."],
        "user",
    ));
    let known = input
        .iter()
        .rposition(|said| said.role == "assistant")
        .map_or(0, |last| last + 1);
    input.drain(..known);

    let mut output = listed(fields.get(Field::OutputMessages), "assistant");
    output.extend(numbered(
        attributes,
        ["llm.output_messages.", "gen_ai.completion."],
        "assistant",
    ));
    if output.is_empty() {
        let calls = fields
            .get(Field::OutputToolCalls)
            .text()
            .unwrap_or_default();
        let calls = Parsed::new(&calls);
        let text = fields.get(Field::OutputText).text().map(Cow::into_owned);
        output.extend(
            joined(text.into_iter().chain(calls.root().items().map(request)))
                .map(|text| said("assistant", text)),
        );
    }
    input.retain(|said| !said.text.is_empty());
    output.retain(|said| !said.text.is_empty());
    (input, output)
}

fn said(role: &str, text: String) -> Said {
    let role = match role {
        "model" | "ai" => "assistant",
        "human" => "user",
        "function" => "tool",
        other => other,
    };
    let text = if role == "tool" {
        clip(&text, PREVIEW_BYTES).into()
    } else {
        text
    };
    Said {
        role: role.into(),
        text,
    }
}

fn request(call: Json) -> String {
    let call = call.get("function").or(call);
    invocation(
        call.first_of(&["name", "toolName"]),
        call.first_of(&["arguments", "input", "args"]),
    )
}

/// Messages written as one JSON attribute. A tool's result is a message of its own, whichever it is part of.
fn listed(attribute: Json, default_role: &str) -> Vec<Said> {
    let text = attribute.text().unwrap_or_default();
    let parsed = Parsed::new(&text);
    let list = parsed.root().get("messages").or(parsed.root());
    let mut messages = Vec::new();
    for message in list.items().chain(list.is_object().then_some(list)) {
        let content = message.first_of(&["parts", "content"]);
        let mut pieces = Vec::from_iter(content.str().map(Cow::into_owned));
        for part in content.items() {
            match part.get("type").raw().trim_matches('"') {
                "tool_call" | "tool-call" | "tool_use" => pieces.push(request(part)),
                "tool_call_response" | "tool-result" | "tool_result" => {
                    let result = part.first_of(&["response", "result", "output", "content"]);
                    messages.push(said(
                        "tool",
                        preview(result.get("value").or(result)).unwrap_or_default(),
                    ));
                }
                _ => pieces.extend(
                    part.first_of(&["content", "text"])
                        .text()
                        .map(Cow::into_owned),
                ),
            }
        }
        pieces.extend(message.get("tool_calls").items().map(request));
        let role = message.get("role").name().unwrap_or(default_role.into());
        messages.push(said(&role, joined(pieces.into_iter()).unwrap_or_default()));
    }
    messages
}

/// One message that is written as numbered attributes.
#[derive(Default)]
struct Numbered<'a> {
    role: Json<'a>,
    content: Json<'a>,
    parts: BTreeMap<usize, Json<'a>>,
    /// The name and arguments of each tool that it asks for.
    requests: BTreeMap<usize, (Json<'a>, Json<'a>)>,
    answers_tool: bool,
}

/// `field` as a number and what follows it, if it begins with `prefix`.
fn indexed<'a>(field: &'a str, prefix: &str) -> Option<(usize, &'a str)> {
    let (index, rest) = field.strip_prefix(prefix)?.split_once('.')?;
    Some((index.parse().ok()?, rest))
}

fn numbered(attributes: Attributes, prefixes: [&str; 2], default_role: &str) -> Vec<Said> {
    let mut messages = BTreeMap::<usize, Numbered>::new();
    for (key, value) in attributes.pairs() {
        let key = key.str().unwrap_or_default();
        let Some((index, field)) = prefixes.iter().find_map(|prefix| indexed(&key, prefix)) else {
            continue;
        };
        let message = messages.entry(index).or_default();
        match field.strip_prefix("message.").unwrap_or(field) {
            "role" => message.role = value,
            "content" => message.content = value,
            "tool_call_id" => message.answers_tool = true,
            field => {
                if let Some((index, "message_content.text")) = indexed(field, "contents.") {
                    message.parts.insert(index, value);
                }
                match indexed(field, "tool_calls.")
                    .map(|(index, rest)| (index, rest.rsplit('.').next()))
                {
                    Some((index, Some("name"))) => {
                        message.requests.entry(index).or_default().0 = value
                    }
                    Some((index, Some("arguments"))) => {
                        message.requests.entry(index).or_default().1 = value
                    }
                    _ => {}
                }
            }
        }
    }
    let whole = |message: Numbered| {
        // The content, where there is any, repeats the parts.
        let parts = message
            .parts
            .into_values()
            .filter(|_| !message.content.is_some());
        let texts = parts
            .chain([message.content])
            .filter_map(|text| text.text().map(Cow::into_owned));
        let requests = message
            .requests
            .into_values()
            .map(|(name, arguments)| invocation(name, arguments));
        let role = if message.answers_tool {
            "tool".into()
        } else {
            message.role.name().unwrap_or(default_role.into())
        };
        said(&role, joined(texts.chain(requests)).unwrap_or_default())
    };
    messages.into_values().map(whole).collect()
}
