//! A foundation_ai record in place, as the crate writes it or as its published docs do.

use std::borrow::Cow;

use runlake_json::json::Json;
use runlake_json::time::Time;

pub const CONVERSATION: &str = "conversation";
pub const WORKING_MEMORY: &str = "working_memory";
pub const OBSERVATION: &str = "observation";
pub const REFLECTION: &str = "reflection";
pub const FAILED_ACTION: &str = "failed_action";
/// The `type` of an envelope that holds a record, and the newest version of it.
pub const ENVELOPE: (&str, u32) = ("SessionRecord", 1);

pub const TYPES: [&str; 7] = [
    CONVERSATION,
    WORKING_MEMORY,
    OBSERVATION,
    REFLECTION,
    FAILED_ACTION,
    "summary",
    "retracted",
];
/// The docs' names for the first five.
const DOCS_TYPES: [&str; 5] = [
    "Conversation",
    "WorkingMemory",
    "Observation",
    "Reflection",
    "FailedAction",
];

/// A record in either spelling.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub kind: &'static str,
    /// The record's fields; for a conversation, those of its message.
    pub fields: Json<'a>,
    /// The role that the crate's kind of message stands for.
    pub variant: Option<&'static str>,
}

impl<'a> Record<'a> {
    #[inline]
    pub fn of(record: Json<'a>) -> Option<Self> {
        let tag = record.get("message_type");
        if tag.is(CONVERSATION) {
            return Self::conversation(record);
        }
        let (kind, fields) = if tag.exists() {
            let tag = tag.str()?;
            (TYPES.into_iter().find(|kind| *kind == tag)?, record)
        } else {
            let (name, fields) = record.entries().next()?;
            let name = name.str()?;
            match DOCS_TYPES.iter().position(|kind| *kind == name) {
                Some(index) if fields.is_object() => (TYPES[index], fields),
                _ if is_envelope(record) => return Self::of(record.get("data")),
                _ => return None,
            }
        };
        if kind == CONVERSATION {
            return Self::conversation(fields);
        }
        Some(Self {
            kind,
            fields,
            variant: None,
        })
    }

    #[inline]
    fn conversation(record: Json<'a>) -> Option<Self> {
        let message = record.get("message");
        let (name, inner) = message.entries().next()?;
        let (fields, variant) = match &*name.str()? {
            "Assistant" => (inner, Some("assistant")),
            "User" => (inner, Some("user")),
            "ToolResult" => (inner, Some("tool")),
            _ => (message, None),
        };
        Some(Self {
            kind: CONVERSATION,
            fields,
            variant,
        })
    }

    #[inline]
    pub fn role(self) -> Cow<'a, str> {
        match self.variant {
            Some(role @ ("assistant" | "tool")) => role.into(),
            _ => self.fields.get("role").name().unwrap_or("user".into()),
        }
    }

    #[inline]
    pub fn is_assistant(self) -> bool {
        self.variant.map_or_else(
            || self.kind == CONVERSATION && self.role() == "assistant",
            |role| role == "assistant",
        )
    }

    /// The kind of the message's content, in lower case without separators, and its fields.
    pub fn content(self) -> (&'static str, Json<'a>) {
        let content = self.fields.get("content");
        let (name, inner) = content.entries().next().unwrap_or_default();
        let (name, inner) = if content.get("type").exists() {
            (content.get("type"), content)
        } else {
            (name, inner)
        };
        match name.raw().trim_matches('"') {
            "ToolCall" | "tool_call" => ("toolcall", inner),
            "Text" | "text" | "ThinkingContent" => ("text", inner),
            "Image" | "image" => ("[image]", inner),
            "Embedding" => ("[embedding]", inner),
            _ => ("other", content),
        }
    }

    /// The entries of a memory record, as texts.
    pub fn entries(self) -> impl Iterator<Item = Json<'a>> {
        let entries = self
            .fields
            .first_of(&["facts", "observations", "reflections"])
            .items();
        entries.map(|entry| entry.first_of(&["fact", "content", "summary"]).or(entry))
    }

    /// What a failed action says went wrong.
    pub fn error(self) -> Json<'a> {
        let error = self.fields.get("error");
        self.fields
            .get("trace")
            .get("current_context")
            .or(error.get("message"))
            .or(error)
    }

    /// The model's name, from a plain string or a tagged pair.
    #[inline]
    pub fn model(self) -> Json<'a> {
        let model = self.fields.get("model");
        model
            .entries()
            .next()
            .map_or(model, |(_, pair)| pair.first().or(pair))
    }

    pub fn time(self) -> Option<Time> {
        let time = self.fields.first_of(&["timestamp", "generated_at"]);
        match time.get("secs_since_epoch").count() {
            Some(seconds) => Time::from_micros(
                (seconds * 1_000_000 + time.get("nanos_since_epoch").count().unwrap_or(0) / 1_000)
                    .into(),
            ),
            None => time
                .time()
                .or_else(|| scru128_time(&self.fields.get("id").str()?)),
        }
    }
}

#[inline]
pub fn is_envelope(record: Json) -> bool {
    record.get("schema_version").exists() && record.get("type").is(ENVELOPE.0)
}

/// The value of each byte as a digit. Digits and letters come in no order that a branch could foresee.
const BASE_36: [Option<u8>; 256] = {
    let mut values = [None; 256];
    let mut byte = 0;
    while byte < values.len() {
        if let Some(value) = (byte as u8 as char).to_digit(36) {
            values[byte] = Some(value as u8);
        }
        byte += 1;
    }
    values
};

/// The time inside a SCRU128 id. One outside this century is taken for some other kind of id.
fn scru128_time(id: &str) -> Option<Time> {
    // In parts, since arithmetic on 128 bits is slow.
    let digits: &[u8; 25] = id.as_bytes().try_into().ok()?;
    let mut number = 0_u128;
    for part in digits.as_chunks::<5>().0 {
        let mut value = 0;
        for digit in part {
            value = 36 * value + u64::from(BASE_36[usize::from(*digit)]?);
        }
        number = number
            .checked_mul(36_u128.pow(5))?
            .checked_add(value.into())?;
    }
    let millis = number >> 80;
    (946_684_800_000..4_102_444_800_000)
        .contains(&millis)
        .then_some(Time(millis as i64 * 1_000))
}
