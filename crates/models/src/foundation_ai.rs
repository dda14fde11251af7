//! foundation_ai's session records, spelled as in its published docs.
//!
//! ```
//! use runlake_models::foundation_ai::{Messages, ModelId, SessionRecord};
//!
//! let text = r#"{"Conversation":{"message":{"role":"assistant","content":{"type":"text","content":"Hi"},"model":"gpt-4o"}}}"#;
//! let record: SessionRecord = serde_json::from_str(text)?;
//! let SessionRecord::Conversation { message } = &record else { unreachable!() };
//! assert_eq!(message.model, Some(ModelId::OpenAi("gpt-4o".into())));
//! assert_eq!(message.signature, None);
//! assert_eq!(serde_json::to_string(&record)?, text);
//! # Ok::<(), serde_json::Error>(())
//! ```

use chrono::{DateTime, Utc};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::envelope::Versioned;
use crate::shapes::foundation_ai::{self as format, Record};
use runlake_json::json::Json;

/// One record of a session.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "most records are messages")]
pub enum SessionRecord {
    /// A message. It is appended to the conversation.
    Conversation {
        /// The message.
        message: Messages,
    },
    /// What the agent holds true now. It overwrites the last.
    WorkingMemory {
        /// The facts; none is a valid state.
        facts: Vec<String>,
    },
    /// What the agent noticed. It is appended to the observations.
    Observation {
        /// The things noticed.
        observations: Vec<String>,
    },
    /// What the agent concluded. It overwrites the last.
    Reflection {
        /// The conclusions.
        reflections: Vec<String>,
    },
    /// Something that went wrong. It is appended to the errors.
    FailedAction {
        /// What it was.
        error: String,
    },
}

impl Versioned for SessionRecord {
    const TYPE: &'static str = format::ENVELOPE.0;
    const VERSION: u32 = format::ENVELOPE.1;
}

/// One message of a conversation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Messages {
    /// `user`, `assistant`, `tool`, `system` or any other.
    pub role: String,
    /// What it says.
    pub content: ModelOutput,
    /// The model that wrote it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<ModelId>,
    /// The usage of the whole call. Assistant messages in a row are one call, and the last one's usage counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// The provider's signature. Old data has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
    /// When it was written. The docs have no such field; without it the message has no time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timestamp: Option<DateTime<Utc>>,
}

impl Messages {
    /// A message of plain text.
    pub fn text(role: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            role: role.into(),
            content: ModelOutput::Text {
                content: text.into(),
            },
            model: None,
            usage: None,
            signature: None,
            timestamp: None,
        }
    }
}

impl From<Messages> for SessionRecord {
    fn from(message: Messages) -> Self {
        Self::Conversation { message }
    }
}

/// The tokens of one call. As in foundation_ai, `input` leaves the cache out.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Input that was neither read from nor written to a cache.
    pub input: u64,
    /// Output.
    pub output: u64,
    /// Input read from a cache.
    #[serde(default)]
    pub cache_read: u64,
    /// Input written to a cache.
    #[serde(default)]
    pub cache_write: u64,
}

/// The content of a message.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ModelOutput {
    /// `{"type":"text","content":...}`
    Text {
        /// The text.
        content: String,
    },
    /// `{"type":"tool_call","name":...,"arguments":{...}}`
    ToolCall {
        /// The tool.
        name: String,
        /// Its arguments.
        arguments: IndexMap<String, ArgType>,
    },
}

/// An argument of a tool call, written as plain JSON.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum ArgType {
    /// `null`.
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// A whole number.
    I64(i64),
    /// A whole number too large for `I64`.
    U64(u64),
    /// Any other number.
    Float64(f64),
    /// A string.
    Text(String),
    /// An array.
    List(Vec<ArgType>),
    /// An object.
    Map(IndexMap<String, ArgType>),
}

/// A model, written as its name alone. Reading finds the provider from the name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
#[non_exhaustive]
pub enum ModelId {
    /// One of Anthropic's.
    Anthropic(String),
    /// One of OpenAI's.
    OpenAi(String),
    /// One of Google's.
    Google(String),
    /// Any other name, kept as it is.
    Other(String),
}

impl From<String> for ModelId {
    fn from(name: String) -> Self {
        let lower = name.to_lowercase();
        let starts = |starts: &[&str]| starts.iter().any(|start| lower.starts_with(start));
        match lower.as_bytes() {
            _ if starts(&["claude"]) => Self::Anthropic(name),
            _ if starts(&["gemini", "gemma"]) => Self::Google(name),
            _ if starts(&["gpt-", "chatgpt-"]) => Self::OpenAi(name),
            [b'o', b'1'..=b'9'] | [b'o', b'1'..=b'9', b'-', ..] => Self::OpenAi(name),
            _ => Self::Other(name),
        }
    }
}

impl From<&str> for ModelId {
    fn from(name: &str) -> Self {
        name.to_owned().into()
    }
}

impl From<ModelId> for String {
    fn from(model: ModelId) -> Self {
        let (ModelId::Anthropic(name)
        | ModelId::OpenAi(name)
        | ModelId::Google(name)
        | ModelId::Other(name)) = model;
        name
    }
}

impl SessionRecord {
    /// A stored record in either spelling, as the reader understands it. `None` for a type that the docs do not have.
    #[doc(hidden)]
    pub fn of(json: Json) -> Option<Self> {
        let record = Record::of(json)?;
        let text = |json: Json| json.text().unwrap_or_default().into_owned();
        let entries = || record.entries().map(text).collect();
        Some(match record.kind {
            format::WORKING_MEMORY => Self::WorkingMemory { facts: entries() },
            format::OBSERVATION => Self::Observation {
                observations: entries(),
            },
            format::REFLECTION => Self::Reflection {
                reflections: entries(),
            },
            format::FAILED_ACTION => Self::FailedAction {
                error: text(record.error()),
            },
            format::CONVERSATION => {
                let content = match record.content() {
                    ("toolcall", call) => ModelOutput::ToolCall {
                        name: text(call.get("name")),
                        arguments: serde_json::from_str(call.get("arguments").raw())
                            .unwrap_or_default(),
                    },
                    (_, content) => ModelOutput::Text {
                        content: text(content.first_of(&["content", "thinking"]).or(content)),
                    },
                };
                let usage = record.fields.get("usage");
                let written = record.fields.get("timestamp");
                let count = |part| usage.get(part).count().unwrap_or(0) as u64;
                Self::from(Messages {
                    role: record.role().into(),
                    content,
                    model: record.model().str().map(|name| ModelId::from(&*name)),
                    usage: usage.is_object().then(|| Usage {
                        input: count("input"),
                        output: count("output"),
                        cache_read: count("cache_read"),
                        cache_write: count("cache_write"),
                    }),
                    signature: record.fields.get("signature").str().map(String::from),
                    timestamp: written
                        .str()
                        .and_then(|text| text.parse().ok())
                        .or_else(|| Some(record.time()?.utc())),
                })
            }
            _ => return None,
        })
    }
}
