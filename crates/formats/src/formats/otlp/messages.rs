//! The messages of a span or of a call's log event, tool requests and results among them.
//!
//! Producers write them as JSON, as numbered attributes or as events of the span. The last two are first written as the
//! JSON that they stand for, so that one reader serves all.

use std::borrow::Cow;
use std::collections::BTreeMap;

use runlake_json::json::{Json, Parsed};

use super::attributes::Attributes;
use super::dialects::Field;
use super::fields::Fields;
use crate::common::chat::Turns;
use crate::common::embedded::opened;
use crate::common::exchange::Exchange;
use crate::text::TITLE_BYTES;

/// The event that holds a reply.
pub(super) const CHOICE: &str = "gen_ai.choice";

/// What the numbered attributes of a reply begin with.
pub(super) const NUMBERED_REPLIES: [&str; 2] = ["llm.output_messages.", "gen_ai.completion."];

/// The role of the message in an event that is called `name`, if it is one of the input.
pub(super) fn role_of_event(name: &str) -> Option<&str> {
    name.strip_prefix("gen_ai.")?.strip_suffix(".message")
}

/// What the user asked, unless the agent withheld it.
pub(super) fn prompt<'a>(fields: &Fields<'a>) -> Option<Cow<'a, str>> {
    fields
        .get(Field::Prompt)
        .text_prefix(TITLE_BYTES)
        .filter(|text| text.trim_matches(['<', '>', '[', ']']) != "REDACTED")
}

/// Unless it `wants_input`, that is left out where there is a reply.
pub(super) fn exchange(record: Json, fields: &Fields, wants_input: bool) -> Exchange {
    let reply = reply(record, fields);
    let is_enough = !wants_input && !reply.said.is_empty();
    let mut input = if is_enough {
        Turns::default()
    } else {
        input(record, fields)
    };
    // Some agents give their instructions even where they withhold the conversation.
    if !input.said.is_empty() {
        input.add_instructions(opened(fields.get(Field::Instructions)).json());
    }
    Exchange { input, reply }
}

/// What a DSPy program was asked and what it answered. Its model's spans may have nothing but Python's `repr`.
pub(super) fn of_program(record: Json) -> Exchange {
    let said = |attribute: &str, role: &str| {
        let value = opened(Attributes::new(record).get(attribute));
        let fields = value.json().get("input_args").or(value.json());
        let is_text = |(name, value): &(Json, Json)| {
            value.is_string() && !name.is("reasoning") && !name.is("termination_reason")
        };
        let mut turns = Turns::default();
        for (_, text) in fields.entries().filter(is_text) {
            turns.add(text, role);
        }
        turns
    };
    Exchange {
        input: said("input.value", "user"),
        reply: said("output.value", "assistant"),
    }
}

pub(super) fn input(record: Json, fields: &Fields) -> Turns {
    let stated = opened(
        fields
            .get(Field::InputMessages)
            .or(in_events(record, "gen_ai.input.messages")),
    );
    if stated.json().is_some() {
        return Turns::from_request(stated.json());
    }
    let mut messages = numbered(
        Attributes::new(record),
        ["llm.input_messages.", "gen_ai.prompt."],
    );
    if messages.is_empty() {
        for event in record.get("events").items() {
            let name = event.get("name").str().unwrap_or_default();
            messages.extend(role_of_event(&name).map(|role| event_message(event, role)));
        }
    }
    Turns::from_request(Parsed::new(&as_list(&messages)).root())
}

fn reply(record: Json, fields: &Fields) -> Turns {
    let stated = fields
        .get(Field::OutputMessages)
        .or(fields.get(Field::ReplyBelow));
    let stated = opened(stated.or(in_events(record, "gen_ai.output.messages")));
    if stated.json().is_some() {
        let mut turns = Turns::from_reply(stated.json());
        // LiteLLM has the tool beside the reply, without its id. The next call's history has that, and gives the row.
        if !turns.has_requests() && fields.get(Field::AskedTool).is_some() {
            turns.mention_tool(
                fields.get(Field::AskedTool),
                fields.get(Field::AskedArguments),
            );
        }
        return turns;
    }
    let mut messages = numbered(Attributes::new(record), NUMBERED_REPLIES);
    if messages.is_empty() {
        let choices = record
            .get("events")
            .items()
            .filter(|event| event.get("name").is(CHOICE));
        messages.extend(choices.map(|event| event_message(event, "assistant")));
    }
    let mut turns = Turns::from_reply(Parsed::new(&as_list(&messages)).root());
    if turns.said.is_empty() {
        turns.add(fields.get(Field::OutputText), "assistant");
        // CrewAI has a reply that only asks for tools nowhere but in the response.
        let calls = opened(
            fields
                .get(Field::OutputToolCalls)
                .or(fields.get(Field::Response)),
        );
        let is_call = |call: &Json| {
            call.first_of(&["toolName", "function"]).is_some() || call.get("type").is("tool_use")
        };
        for call in calls.json().items().filter(is_call) {
            turns.request(call, Json::default());
        }
    }
    turns
}

/// The attribute `name` of any of a span's events.
pub(super) fn in_events<'a>(span: Json<'a>, name: &str) -> Json<'a> {
    let mut values = span
        .get("events")
        .items()
        .map(|event| Attributes::new(event).get(name));
    values.find(|value| value.is_some()).unwrap_or_default()
}

fn as_list(messages: &[String]) -> String {
    format!("[{}]", messages.join(","))
}

/// A JSON object of those `fields` that have a text.
fn object(fields: &[(&str, &str)]) -> String {
    let present = fields.iter().filter(|(_, text)| !text.is_empty());
    let members = Vec::from_iter(present.map(|(name, text)| format!(r#""{name}":{text}"#)));
    format!("{{{}}}", members.join(","))
}

/// The message in an event of a span.
fn event_message(event: Json, role: &str) -> String {
    let attributes = Attributes::new(event);
    let content = attributes.get("content").or(attributes.get("message"));
    let blocks = opened(content);
    // A text may be JSON by chance, but then it is hardly a list of objects.
    let content = if blocks.json().first().is_object() {
        blocks.json()
    } else {
        content
    };
    let role = serde_json::Value::from(role).to_string();
    object(&[("role", &role), ("content", content.raw())])
}

/// One message that is written as numbered attributes.
#[derive(Default)]
struct Numbered<'a> {
    role: Json<'a>,
    content: Json<'a>,
    tool_call_id: Json<'a>,
    /// The type and text of each part.
    parts: BTreeMap<usize, [Json<'a>; 2]>,
    /// The id, name and arguments of each tool that it asks for.
    requests: BTreeMap<usize, [Json<'a>; 3]>,
}

impl<'a> Numbered<'a> {
    fn set(&mut self, field: &str, value: Json<'a>) {
        let last_word = field.rsplit('.').next().unwrap_or_default();
        let place_among = |names: &[&str]| names.iter().position(|name| *name == last_word);
        if let Some(((index, _), place)) =
            indexed(field, "contents.").zip(place_among(&["type", "text"]))
        {
            self.parts.entry(index).or_default()[place] = value;
        } else if let Some(((index, _), place)) =
            indexed(field, "tool_calls.").zip(place_among(&["id", "name", "arguments"]))
        {
            self.requests.entry(index).or_default()[place] = value;
        } else if field == "role" {
            self.role = value;
        } else if field == "content" {
            self.content = value;
        } else if field == "tool_call_id" {
            self.tool_call_id = value;
        }
    }

    fn to_json(&self) -> String {
        let part = |[kind, text]: &[Json; 2]| object(&[("type", kind.raw()), ("text", text.raw())]);
        let request = |[id, name, arguments]: &[Json; 3]| {
            object(&[
                ("id", id.raw()),
                ("name", name.raw()),
                ("arguments", arguments.raw()),
            ])
        };
        // The content, where there is any, repeats the parts.
        let content = if self.content.is_some() {
            self.content.raw().into()
        } else {
            // A part for a tool has only its type, and repeats one of the requests.
            let texts = self.parts.values().filter(|[kind, _]| !kind.is("tool_use"));
            as_list(&Vec::from_iter(texts.map(part)))
        };
        object(&[
            ("role", self.role.raw()),
            ("tool_call_id", self.tool_call_id.raw()),
            ("content", &content),
            (
                "tool_calls",
                &as_list(&Vec::from_iter(self.requests.values().map(request))),
            ),
        ])
    }
}

/// `field` as a number and what follows it, if it begins with `prefix`.
fn indexed<'a>(field: &'a str, prefix: &str) -> Option<(usize, &'a str)> {
    let (index, rest) = field.strip_prefix(prefix)?.split_once('.')?;
    Some((index.parse().ok()?, rest))
}

/// The JSON of each message whose attributes begin with one of `prefixes`.
fn numbered(attributes: Attributes, prefixes: [&str; 2]) -> Vec<String> {
    let mut messages = BTreeMap::<usize, Numbered>::new();
    for (key, value) in attributes.pairs() {
        let key = key.str().unwrap_or_default();
        if let Some((index, field)) = prefixes.iter().find_map(|prefix| indexed(&key, prefix)) {
            messages
                .entry(index)
                .or_default()
                .set(field.strip_prefix("message.").unwrap_or(field), value);
        }
    }
    messages.values().map(Numbered::to_json).collect()
}
