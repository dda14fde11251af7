//! Turns as the `messages` and `tools` of a request.

use std::borrow::Cow;
use std::io::Write;

use runlake_formats::reader::ToolDefinition;
use serde_json::{Map, Value, json};

use super::options::Api;
use super::turns::{Block, Dialogue, Turn};

/// One conversation of a run.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Conversation {
    /// As in `runs`. The sub-agents of a trace have the id of that trace.
    pub run_id: String,
    /// As in `runs`.
    pub format: String,
    /// The system prompt, if the API takes it apart from the messages.
    pub system: Option<String>,
    /// The request's `messages`, as JSON.
    pub messages: String,
    /// The request's `tools`, as JSON, if the source defines any.
    pub tools: Option<String>,
}

impl Conversation {
    /// The request as one line of JSON, without a model. `with_id` adds the field `run_id`, which no API takes.
    pub fn to_json(&self, with_id: bool) -> String {
        self.pieces(with_id).concat()
    }

    /// Writes [`to_json`](Self::to_json) and a line break, without a copy of the messages.
    pub fn write_line(
        &self,
        with_id: bool,
        sink: &mut (impl Write + ?Sized),
    ) -> std::io::Result<()> {
        for piece in self.pieces(with_id) {
            sink.write_all(piece.as_bytes())?;
        }
        sink.write_all(b"\n")
    }

    fn pieces(&self, with_id: bool) -> Vec<Cow<'_, str>> {
        let member = |name: &str, text: &str| format!("\"{name}\":{},", Value::from(text)).into();
        let mut pieces = vec![Cow::from("{")];
        pieces.extend(with_id.then(|| member("run_id", &self.run_id)));
        pieces.extend(self.system.as_ref().map(|system| member("system", system)));
        pieces.extend(["\"messages\":", &self.messages].map(Cow::from));
        if let Some(tools) = &self.tools {
            pieces.extend([",\"tools\":", tools].map(Cow::from));
        }
        pieces.push("}".into());
        pieces
    }
}

pub(super) fn conversation(
    dialogue: Dialogue,
    api: Api,
    format: &str,
    run_id: &str,
) -> Conversation {
    let (system, messages) = match api {
        Api::OpenAi => (None, for_openai(dialogue.turns)),
        Api::Anthropic => for_anthropic(dialogue.turns),
    };
    let tools = Vec::from_iter(dialogue.tools.into_iter().map(|tool| definition(tool, api)));
    Conversation {
        run_id: run_id.into(),
        format: format.into(),
        system,
        messages: text(messages),
        tools: (!tools.is_empty()).then(|| text(tools)),
    }
}

fn text(list: Vec<Value>) -> String {
    // A buffer that grew would copy megabytes again and again.
    let mut bytes = Vec::with_capacity(list.iter().map(likely_bytes).sum());
    serde_json::to_writer(&mut bytes, &list).ok();
    String::from_utf8(bytes).unwrap_or_default()
}

/// About how long `value` is as JSON.
fn likely_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + text.len() / 8 + 16,
        Value::Array(items) => items.iter().map(likely_bytes).sum(),
        Value::Object(fields) => fields.values().map(likely_bytes).sum(),
        _ => 24,
    }
}

/// Unlike `json!`, it takes the texts over without a copy.
fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Map::from_iter(fields.map(|(name, value)| (name.into(), value))).into()
}

fn message(role: &str, content: impl Into<Value>) -> Value {
    object([("role", role.into()), ("content", content.into())])
}

fn definition(tool: ToolDefinition, api: Api) -> Value {
    let mut schema: Map<String, Value> = tool
        .schema
        .and_then(|text| serde_json::from_str(&text).ok())
        .unwrap_or_default();
    schema.entry("type").or_insert("object".into());
    let mut fields = json!({"name": tool.name});
    if let Some(description) = tool.description {
        fields["description"] = description.into();
    }
    match api {
        Api::OpenAi => {
            fields["parameters"] = schema.into();
            json!({"type": "function", "function": fields})
        }
        Api::Anthropic => {
            fields["input_schema"] = schema.into();
            fields
        }
    }
}

fn for_openai(turns: Vec<Turn>) -> Vec<Value> {
    let mut messages = Vec::new();
    for turn in turns {
        match turn {
            Turn::System(text) => messages.push(message("system", text)),
            Turn::User(text) => messages.push(message("user", text)),
            Turn::Assistant(blocks) => messages.extend(reply_for_openai(blocks)),
        }
    }
    messages
}

/// The reply, and then the result of each of its tools.
fn reply_for_openai(blocks: Vec<Block>) -> Vec<Value> {
    let (mut thoughts, mut texts, mut calls, mut messages) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for block in blocks {
        match block {
            Block::Thinking(text) => thoughts.push(text),
            Block::Text(text) => texts.push(text),
            Block::Tool(tool) => {
                let function = object([
                    ("name", tool.name.into()),
                    ("arguments", tool.arguments.into()),
                ]);
                calls.push(object([
                    ("id", tool.id.clone().into()),
                    ("type", "function".into()),
                    ("function", function),
                ]));
                messages.push(object([
                    ("role", "tool".into()),
                    ("tool_call_id", tool.id.into()),
                    ("content", tool.result.into()),
                ]));
            }
        }
    }
    let mut reply = message("assistant", (!texts.is_empty()).then(|| texts.join("\n")));
    if !thoughts.is_empty() {
        reply["reasoning_content"] = thoughts.join("\n").into();
    }
    if !calls.is_empty() {
        reply["tool_calls"] = calls.into();
    }
    messages.insert(0, reply);
    messages
}

/// The system prompt and the messages, whose roles must alternate.
fn for_anthropic(turns: Vec<Turn>) -> (Option<String>, Vec<Value>) {
    let mut system = Vec::new();
    let mut messages: Vec<(&str, Vec<Value>)> = Vec::new();
    let mut add = |role: &'static str, block: Value| match messages.last_mut() {
        Some((last, blocks)) if *last == role => blocks.push(block),
        _ => messages.push((role, vec![block])),
    };
    let text_block = |text: String| object([("type", "text".into()), ("text", text.into())]);
    for turn in turns {
        let blocks = match turn {
            Turn::System(text) => {
                system.push(text);
                continue;
            }
            Turn::User(text) => {
                add("user", text_block(text));
                continue;
            }
            Turn::Assistant(blocks) => blocks,
        };
        let mut results = Vec::new();
        for block in blocks {
            match block {
                // No table has the signature, and the field must be there.
                Block::Thinking(text) => add(
                    "assistant",
                    object([
                        ("type", "thinking".into()),
                        ("thinking", text.into()),
                        ("signature", "".into()),
                    ]),
                ),
                Block::Text(text) => add("assistant", text_block(text)),
                Block::Tool(tool) => {
                    let input = serde_json::from_str(&tool.arguments)
                        .unwrap_or_else(|_| json!({"input": tool.arguments}));
                    add(
                        "assistant",
                        object([
                            ("type", "tool_use".into()),
                            ("id", tool.id.clone().into()),
                            ("name", tool.name.into()),
                            ("input", input),
                        ]),
                    );
                    let mut result = object([
                        ("type", "tool_result".into()),
                        ("tool_use_id", tool.id.into()),
                        ("content", tool.result.into()),
                    ]);
                    if tool.is_error {
                        result["is_error"] = true.into();
                    }
                    results.push(result);
                }
            }
        }
        results.into_iter().for_each(|result| add("user", result));
    }
    let messages = messages
        .into_iter()
        .map(|(role, blocks)| message(role, blocks));
    (
        (!system.is_empty()).then(|| system.join("\n\n")),
        messages.collect(),
    )
}
