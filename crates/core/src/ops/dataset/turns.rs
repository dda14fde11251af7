//! The rows of one conversation as turns that both APIs accept.

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use runlake_formats::reader::ToolDefinition;
use runlake_formats::rows::{Kind, ToolCall};

use super::gather::Rows;
use super::options::DatasetOptions;
use crate::ops::thread::Thread;

/// What stands where an API needs a text that the source lacks.
const NO_PROMPT: &str = "[no prompt was recorded]";
const NO_RESULT: &str = "[no result was recorded]";
/// OpenAI's limits.
const LONGEST_ID: usize = 40;
const LONGEST_NAME: usize = 64;

pub(super) struct Dialogue {
    pub(super) turns: Vec<Turn>,
    pub(super) tools: Vec<ToolDefinition>,
}

pub(super) enum Turn {
    System(String),
    User(String),
    /// What one call of the model wrote.
    Assistant(Vec<Block>),
}

pub(super) enum Block {
    Thinking(String),
    Text(String),
    Tool(ToolUse),
}

pub(super) struct ToolUse {
    pub(super) id: String,
    pub(super) name: String,
    /// A JSON object.
    pub(super) arguments: String,
    pub(super) result: String,
    pub(super) is_error: bool,
}

#[derive(Default)]
struct Builder {
    turns: Vec<Turn>,
    /// The model call of the last turn, if that is known.
    call_id: Option<String>,
    /// A tool has answered since the model last wrote.
    has_result: bool,
    ids: HashSet<String>,
    /// The user's last command. It is a turn only if the model answers it, since the tooling handles many itself.
    command: Option<String>,
}

/// `None` if no model answers in it. Its tool calls must be in order of time.
pub(super) fn arrange(rows: Rows, options: &DatasetOptions) -> Option<Dialogue> {
    let mut thread = Thread::new(rows.messages);
    let mut placed = Vec::from_iter(
        rows.tool_calls
            .into_iter()
            .map(|call| (thread.take_in(&call), call)),
    );
    placed.sort_by_key(|(place, _)| *place);
    let mut tool_calls = placed.into_iter().peekable();

    let mut builder = Builder::default();
    let mut tools = IndexMap::<String, ToolDefinition>::new();
    let mut instructions = None;
    let mut commands = HashMap::default();
    for record in rows.records {
        if !options.harness {
            commands.extend(
                record
                    .outline
                    .command
                    .map(|command| (record.doc_id, command)),
            );
        }
        instructions = instructions.or(record.outline.instructions);
        for tool in record.tools {
            // A tool's own span may say less of it than the request did.
            let known = tools.entry(tool_name(&tool.name)).or_default();
            known.description = tool.description.or(known.description.take());
            known.schema = tool.schema.or(known.schema.take());
        }
    }
    if !thread
        .messages
        .iter()
        .any(|message| message.kind == Some(Kind::System))
    {
        builder.turns.extend(instructions.map(Turn::System));
    }
    for (place, message) in thread.messages.into_iter().enumerate() {
        while let Some((_, call)) = tool_calls.next_if(|(own, _)| *own <= place) {
            builder.add_tool(call);
        }
        if let Some(command) = commands.get(&message.doc_id) {
            builder.command = Some(command.clone());
            continue;
        }
        let text = message.content.filter(|text| !text.trim().is_empty());
        match (message.kind, text) {
            (Some(Kind::ToolResult), _) => builder.has_result = true,
            (Some(Kind::System), Some(text)) => builder.turns.push(Turn::System(text)),
            (Some(Kind::Prompt), Some(text)) => {
                builder.command = None;
                builder.turns.push(Turn::User(text));
            }
            // What the tooling wrote as the assistant, such as an error, is never the model's.
            (Some(Kind::Harness), Some(text))
                if options.harness && message.role.as_deref() != Some("assistant") =>
            {
                builder.turns.push(Turn::User(text));
            }
            (Some(Kind::Reply), Some(text)) => {
                builder.add_block(Block::Text(text), message.call_id)
            }
            (Some(Kind::Thinking), Some(text)) if options.thinking => {
                builder.add_block(Block::Thinking(text), message.call_id)
            }
            _ => {}
        }
    }
    for (_, call) in tool_calls {
        builder.add_tool(call);
    }
    let tools = tools
        .into_iter()
        .map(|(name, tool)| ToolDefinition { name, ..tool });
    Some(Dialogue {
        turns: builder.finish()?,
        tools: tools.collect(),
    })
}

impl Builder {
    fn add_block(&mut self, block: Block, call_id: Option<String>) {
        self.turns.extend(self.command.take().map(Turn::User));
        let is_same_call = match (&self.call_id, &call_id) {
            (Some(last), Some(own)) => last == own,
            _ => !self.has_result,
        };
        match self.turns.last_mut() {
            Some(Turn::Assistant(blocks)) if is_same_call => {
                blocks.push(block);
                self.call_id = call_id.or(self.call_id.take());
            }
            _ => {
                self.turns.push(Turn::Assistant(vec![block]));
                self.call_id = call_id;
            }
        }
        self.has_result = false;
    }

    fn add_tool(&mut self, call: ToolCall) {
        let mut id = call.tool_call_id;
        let mut number = self.ids.len();
        while id.is_empty()
            || id.len() > LONGEST_ID
            || !id.chars().all(is_of_name)
            || self.ids.contains(&id)
        {
            number += 1;
            id = format!("call_{number}");
        }
        self.ids.insert(id.clone());
        // Both APIs want an object, and some tools take one text, such as a patch.
        let arguments = match call.arguments {
            Some(object) if object.starts_with('{') => object,
            Some(other) => format!("{{\"input\":{other}}}"),
            None => "{}".into(),
        };
        let tool = ToolUse {
            id,
            name: tool_name(call.name.as_deref().unwrap_or_default()),
            arguments,
            is_error: call.is_error == Some(true),
            result: call.result.unwrap_or(NO_RESULT.into()),
        };
        self.add_block(Block::Tool(tool), call.call_id);
    }

    fn finish(mut self) -> Option<Vec<Turn>> {
        // A call that broke off while it thought has said nothing.
        self.turns.retain(|turn| match turn {
            Turn::Assistant(blocks) => blocks
                .iter()
                .any(|block| !matches!(block, Block::Thinking(_))),
            Turn::System(_) | Turn::User(_) => true,
        });
        let first_reply = self
            .turns
            .iter()
            .position(|turn| matches!(turn, Turn::Assistant(_)))?;
        if !self.turns[..first_reply]
            .iter()
            .any(|turn| matches!(turn, Turn::User(_)))
        {
            self.turns.insert(first_reply, Turn::User(NO_PROMPT.into()));
        }
        Some(self.turns)
    }
}

fn is_of_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_' || character == '-'
}

fn tool_name(name: &str) -> String {
    if name.is_empty() {
        return "unknown_tool".into();
    }
    let allowed = name.chars().map(|character| {
        if is_of_name(character) {
            character
        } else {
            '_'
        }
    });
    allowed.take(LONGEST_NAME).collect()
}
