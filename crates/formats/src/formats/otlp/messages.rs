//! The messages of a model call's span, tool requests and results among them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use runlake_json::json::{Json, Parsed};

use super::attributes::Attributes;
use super::dialects::{Field, Fields};
use crate::common::chat::{Exchange, Said, Turns};
use crate::reader::excerpt::{invocation, joined};
use crate::text::TITLE_BYTES;

/// What the user asked, unless the agent withheld it.
pub(super) fn prompt<'a>(fields: &Fields<'a>) -> Option<Cow<'a, str>> {
    fields
        .get(Field::Prompt)
        .text_prefix(TITLE_BYTES)
        .filter(|text| text.trim_matches(['<', '>', '[', ']']) != "REDACTED")
}

/// Unless it `wants_input`, that is left out where there is a reply.
pub(super) fn exchange(attributes: Attributes, fields: &Fields, wants_input: bool) -> Exchange {
    let reply = reply(attributes, fields);
    let is_enough = !wants_input && !reply.said.is_empty();
    let input = if is_enough {
        Turns::default()
    } else {
        input(attributes, fields)
    };
    Exchange { input, reply }
}

fn input(attributes: Attributes, fields: &Fields) -> Turns {
    let request = fields.get(Field::InputMessages).text().unwrap_or_default();
    let mut turns = Turns::from_request(Parsed::new(&request).root());
    let said = &mut turns.said;
    said.extend(numbered(
        attributes,
        ["llm.input_messages.", "gen_ai.prompt."],
        "user",
    ));
    let known = said
        .iter()
        .rposition(|said| said.role == "assistant")
        .map_or(0, |last| last + 1);
    said.drain(..known);
    said.retain(|said| !said.text.is_empty());
    turns
}

fn reply(attributes: Attributes, fields: &Fields) -> Turns {
    let reply = fields.get(Field::OutputMessages).text().unwrap_or_default();
    let mut turns = Turns::from_reply(Parsed::new(&reply).root());
    let said = &mut turns.said;
    said.extend(numbered(
        attributes,
        ["llm.output_messages.", "gen_ai.completion."],
        "assistant",
    ));
    if said.is_empty() {
        let calls = fields
            .get(Field::OutputToolCalls)
            .text()
            .unwrap_or_default();
        let calls = Parsed::new(&calls);
        let requests = calls
            .root()
            .items()
            .map(|call| invocation(call.get("toolName"), call.first_of(&["input", "args"])));
        let text = fields.get(Field::OutputText).text().map(Cow::into_owned);
        said.extend(
            joined(text.into_iter().chain(requests)).map(|text| Said::new("assistant", text)),
        );
    }
    said.retain(|said| !said.text.is_empty());
    turns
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
        let parts = if message.content.is_some() {
            BTreeMap::new()
        } else {
            message.parts
        };
        let texts = parts
            .into_values()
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
        Said::new(&role, joined(texts.chain(requests)).unwrap_or_default())
    };
    messages.into_values().map(whole).collect()
}
