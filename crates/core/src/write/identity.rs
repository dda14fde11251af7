//! The id of a document. It goes by the record's shape and by what came before it in its log, and
//! never by a file's name or by which reader takes it. All of this is part of the stored format.

use std::borrow::Cow;

use foldhash::HashMap;
use runlake_formats::id::{Id, is_strong};
use runlake_formats::text::{Text, clip};
use runlake_json::json::{Json, minify};
use smallvec::SmallVec;

const WRAPPER_DEPTH: usize = 2;

/// The envelopes of korchestrator, which hold a state and no event.
const CHECKPOINTS: [&str; 4] = ["AgentState", "RunResult", "ExecutionPlan", "ModelCard"];
/// How many earlier records `follows` names.
pub(super) const HISTORY: usize = 8;

/// What a record has to tell it from an equal one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    /// It has a strong id, or a weak one and a time. Equal content is the same record, wherever it is.
    Named,
    /// An envelope without an id. It is known by its content too, but equal ones of one log are counted.
    Envelope,
    /// It has only a time. Equal records of one log are counted, so other lines can be left out of a copy.
    Timed,
    /// It has neither, and is known by all that came before it.
    Bare,
}

/// What identity needs of a record, taken before any field is dropped.
#[derive(Clone)]
pub(crate) struct Marks {
    /// A hash of the record, without the white space between its tokens.
    pub(crate) content: Id,
    pub(crate) shape: Shape,
    /// Its strong id, which names the log if the record is the first.
    name: Option<Text>,
}

/// What a field can say of the identity of its record.
enum Role {
    /// It holds the record's own id.
    Id,
    Time,
    /// It may wrap what the record is about.
    Wrapper,
    Other,
}

#[inline(always)]
fn role(key: &[u8]) -> Role {
    match key {
        b"id" | b"doc_id" | b"responseId" | b"span_id" | b"RequestId" | b"requestId" => Role::Id,
        b"timestamp" | b"time" | b"ts" | b"created" | b"created_at" | b"createdAt"
        | b"createTime" => Role::Time,
        b"message" | b"response" | b"body" | b"result" | b"data" | b"context" | b"modelOutput"
        | b"$metadata" => Role::Wrapper,
        _ => Role::Other,
    }
}

/// What the fields of a record say of its identity.
#[derive(Default)]
struct Fields<'a> {
    /// Its first strong id.
    strong_id: Option<Cow<'a, str>>,
    /// It has an id of any kind.
    has_id: bool,
    has_time: bool,
}

impl<'a> Fields<'a> {
    /// Takes those of `object`, and then those of its wrappers.
    fn add(&mut self, object: Json<'a>, depth: usize) {
        let mut wrappers = SmallVec::<[Json; 2]>::new();
        for (key, value) in object.raw_entries() {
            let is_wrapper = match role(key) {
                Role::Id if !value.is_object() => {
                    self.add_id(value);
                    false
                }
                Role::Time => {
                    self.has_time |= value.is_some() && value.raw() != "0";
                    false
                }
                Role::Wrapper => true,
                // Rust's enums are written under the name of their variant.
                Role::Id | Role::Other => key.first().is_some_and(u8::is_ascii_uppercase),
            };
            if is_wrapper && depth < WRAPPER_DEPTH {
                wrappers.push(value);
            }
            if self.is_complete() {
                return;
            }
        }
        for wrapper in &wrappers {
            if !self.is_complete() {
                self.add(*wrapper, depth + 1);
            }
        }
    }

    fn add_id(&mut self, id: Json<'a>) {
        self.has_id |= id.is_some();
        if self.strong_id.is_none() {
            self.strong_id = id.name().filter(|id| is_strong(id));
        }
    }

    fn is_complete(&self) -> bool {
        self.has_time && self.strong_id.is_some()
    }
}

impl Marks {
    /// `is_spaced` if there may be white space between the tokens.
    pub(crate) fn of(record: Json, is_spaced: bool, wants_name: bool) -> Self {
        Self::with_content(record, content(record, is_spaced), wants_name)
    }

    pub(crate) fn with_content(record: Json, content: Id, wants_name: bool) -> Self {
        let uuid = record.first_of(&["uuid", "spanId"]);
        let mut fields = Fields::default();
        if !uuid.is_string() {
            fields.add(record, 0);
        } else if wants_name {
            fields.add_id(uuid);
        }
        // The chunks of a stream share its id, and two may well hold the same word.
        let is_chunk = || {
            record.get("choices").first().get("delta").exists() && !record.get("usage").is_some()
        };
        // A session's file may repeat the messages of another, which do not say whose they are.
        let is_of_session = || {
            (record.get("type").is("gemini") || record.get("type").is("user"))
                && record.get("content").exists()
                && record.get("timestamp").exists()
        };
        let has_id = (fields.has_id && fields.has_time) || fields.strong_id.is_some();
        let shape = if uuid.is_string()
            || (has_id && !is_chunk() && !is_of_session())
            || is_sent_again(record)
        {
            Shape::Named
        } else if is_envelope(record) {
            Shape::Envelope
        } else if fields.has_time {
            Shape::Timed
        } else {
            Shape::Bare
        };
        let name = match fields.strong_id {
            Some(id) if wants_name => Some(clip(&id, 200).into()),
            _ => None,
        };
        Self {
            content,
            shape,
            name,
        }
    }

    /// The name of a log that begins with the record.
    pub(crate) fn log_name(&self) -> Text {
        self.name
            .clone()
            .unwrap_or_else(|| self.content.to_string().into())
    }
}

pub(crate) fn content(record: Json, is_spaced: bool) -> Id {
    if is_spaced {
        Id::of(minify(record.raw(), usize::MAX))
    } else {
        Id::of(record.raw())
    }
}

/// The id of a reject that is no object, which follows the record or reject `before`.
pub(crate) fn damage_id(before: Id, bytes: &[u8]) -> Id {
    before.and(bytes).and("reject")
}

/// Such records are sent again whole when their sender is in doubt.
fn is_sent_again(record: Json) -> bool {
    let is_checkpoint = || CHECKPOINTS.iter().any(|kind| record.get("type").is(kind));
    (record.get("scope").is_object() && record.get("resource").is_object())
        || record
            .first_of(&["resourceSpans", "resourceLogs", "resourceMetrics"])
            .is_array()
        || record.get("attributes").get("event.timestamp").exists()
        || (is_envelope(record) && is_checkpoint())
}

fn is_envelope(record: Json) -> bool {
    record.get("schema_version").exists() && record.get("data").is_object()
}

/// What a log's records so far decide of the next one's id.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Chain {
    last: Id,
    /// The id of the log's first record that is not bare.
    origin: Option<Id>,
    /// The content of that record.
    origin_content: Id,
    /// How often each timed record and envelope has come. It grows with the log, so a bookmark leaves it out.
    #[serde(skip)]
    repeats: HashMap<u64, u32>,
    /// Short hashes of the latest distinct records, the last one first.
    history: Vec<u16>,
}

fn timed_id(origin: Id, marks: &Marks, count: u32) -> Id {
    origin.and_id(marks.content).and(count.to_le_bytes())
}

impl Chain {
    /// The id of the next record and, unless it is named, its value of `follows`.
    pub(crate) fn next(&mut self, marks: &Marks) -> (Id, Option<Text>) {
        self.last = match marks.shape {
            Shape::Named => marks.content,
            Shape::Envelope => match self.count(marks) {
                1 => marks.content,
                count => marks.content.and(count.to_le_bytes()),
            },
            Shape::Timed => timed_id(self.origin.unwrap_or(self.last), marks, self.count(marks)),
            Shape::Bare => self.last.and_id(marks.content),
        };
        if marks.shape != Shape::Bare && self.origin.is_none() {
            (self.origin, self.origin_content) = (Some(self.last), marks.content);
        }
        let follows = matches!(marks.shape, Shape::Timed | Shape::Bare).then(|| self.follows());
        let short = marks.content.prefix() as u16;
        self.history.retain(|earlier| *earlier != short);
        self.history.truncate(HISTORY - 1);
        self.history.insert(0, short);
        (self.last, follows)
    }

    /// How often the record has come, with this time.
    fn count(&mut self, marks: &Marks) -> u32 {
        let count = self.repeats.entry(marks.content.prefix()).or_default();
        *count += 1;
        *count
    }

    /// The id of a counted record's first copy in the log, unless that is among the records counted here.
    pub(crate) fn uncounted(&self, marks: &Marks) -> Option<Id> {
        if matches!(marks.shape, Shape::Named | Shape::Bare)
            || self.repeats.contains_key(&marks.content.prefix())
        {
            return None;
        }
        if marks.shape == Shape::Envelope {
            return Some(marks.content);
        }
        let origin = self.origin?;
        Some(if marks.content == self.origin_content {
            origin
        } else {
            timed_id(origin, marks, 1)
        })
    }

    fn follows(&self) -> Text {
        let mut digits = [0; 4 * HISTORY];
        let nibbles = self
            .history
            .iter()
            .flat_map(|short| [12, 8, 4, 0].map(|shift| short >> shift & 15));
        for (digit, nibble) in digits.iter_mut().zip(nibbles) {
            *digit = b"0123456789abcdef"[usize::from(nibble)];
        }
        let digits = &digits[..4 * self.history.len().min(HISTORY)];
        str::from_utf8(digits).unwrap_or_default().into()
    }
}
