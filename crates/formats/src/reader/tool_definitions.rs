//! The tools that a model was offered, wherever and in whichever API's shape a record has them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use runlake_json::json::Json;
use serde::{Deserialize, Serialize};

use super::Format;
use crate::common::embedded::{Embedded, opened};

/// The name of a list of tools, or of one, ends with one of these.
const LISTS: [&str; 6] = [
    "tools",
    "tool.definitions",
    "tool_definitions",
    "toolDefinitions",
    "functions",
    "tool.json_schema",
];
const SCHEMAS: [&str; 7] = [
    "json_schema",
    "parameters",
    "input_schema",
    "inputSchema",
    "parametersJsonSchema",
    "parameters_json_schema",
    "schema",
];
/// What a user, a model or a tool wrote may describe tools too.
#[rustfmt::skip]
const CONVERSATION: [&str; 12] = [
    "content", "message", "messages", "arguments", "output", "outputs", "output.value", "result", "response",
    "toolUseResult", "tool_use_result", "resource",
];
const DEPTH: usize = 8;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolDefinition {
    pub name: String,
    pub description: Option<String>,
    /// The JSON Schema of its arguments, as text.
    pub schema: Option<String>,
}

pub fn tool_definitions(format: &dyn Format, record: Json) -> Vec<ToolDefinition> {
    let mut search = Search {
        opens_strings: !format.has_fixed_fields(),
        found: Vec::new(),
        spread: BTreeMap::new(),
    };
    search.inside(record, DEPTH);
    let all = search.found.into_iter().chain(search.spread.into_values());
    all.filter(|tool| {
        !tool.name.is_empty() && (tool.schema.is_some() || tool.description.is_some())
    })
    .collect()
}

struct Search {
    /// A request may be JSON in a string.
    opens_strings: bool,
    found: Vec<ToolDefinition>,
    /// Those that have an attribute for each field, by what the names of these begin with.
    spread: BTreeMap<String, ToolDefinition>,
}

impl Search {
    fn inside(&mut self, value: Json, depth: usize) {
        for (name, member) in value.raw_entries() {
            self.member(name, member, depth);
        }
        for item in value.items() {
            // An attribute of OTLP.
            match item.get("key").str() {
                Some(name) => self.member(name.as_bytes(), item.get("value").unwrapped(), depth),
                None => self.member(b"", item, depth),
            }
        }
    }

    fn member(&mut self, name: &[u8], value: Json, depth: usize) {
        self.take_field(name, value);
        let is_embedded =
            value.raw_bytes().starts_with(b"\"{") || value.raw_bytes().starts_with(b"\"[");
        if depth == 0 || !(value.is_object() || value.is_array() || is_embedded) {
            return;
        }
        if CONVERSATION.iter().any(|own| name == own.as_bytes()) {
            return;
        }
        if LISTS.iter().any(|end| name.ends_with(end.as_bytes())) {
            self.take(value, depth);
        } else if !is_embedded {
            self.inside(value, depth - 1);
        } else if self.opens_strings
            && memchr::memmem::find(value.raw_bytes(), br#"ools\":"#).is_some()
        {
            self.inside(Embedded::new(value).json(), depth - 1);
        }
    }

    /// Takes `value` if `name` is such as `llm.request.functions.0.name`, or `tool.parameters` in a tool's own span.
    fn take_field(&mut self, name: &[u8], value: Json) {
        let Some((owner, field)) = str::from_utf8(name)
            .ok()
            .and_then(|name| name.rsplit_once('.'))
        else {
            return;
        };
        if !matches!(owner, "tool" | "gen_ai.tool") && !owner.starts_with("llm.request.functions.")
        {
            return;
        }
        let tool = self.spread.entry(owner.into()).or_default();
        match field {
            "name" => tool.name = value.str().unwrap_or_default().into(),
            "description" => tool.description = value.str().map(Cow::into_owned),
            _ if SCHEMAS.contains(&field) => tool.schema = schema_in(value),
            _ => {}
        }
    }

    /// `value` is a tool, or has some.
    fn take(&mut self, value: Json, depth: usize) {
        let plain = opened(value);
        let value = plain.json();
        let list = value
            .first_of(&["tools", "functionDeclarations", "function_declarations"])
            .or(value);
        if list.is_array() && depth > 0 {
            for item in list.items() {
                self.take(item, depth - 1);
            }
            return;
        }
        let tool = value.first_of(&["function", "toolSpec", "data"]).or(value);
        self.found.push(ToolDefinition {
            name: tool.get("name").str().unwrap_or_default().into(),
            description: tool.get("description").str().map(Cow::into_owned),
            schema: schema_in(tool.first_of(&SCHEMAS)),
        });
    }
}

fn schema_in(value: Json) -> Option<String> {
    let plain = opened(value);
    // Bedrock has it one level down.
    let schema = plain.json().get("json").or(plain.json());
    // Some tracers give a call's arguments, or only the schema's properties, under such a name.
    let is_schema = schema.get("type").is("object") || schema.get("properties").is_object();
    is_schema.then(|| schema.raw().into())
}
