//! The id of a document. It goes by the record's shape and by what came before it in its log, and
//! never by a file's name or by which reader takes it. All of this is part of the stored format.

use std::fmt::Write;

use foldhash::HashMap;
use runlake_formats::id::{Id, is_strong};
use runlake_formats::text::{Text, clip};
use runlake_json::json::{Json, minify};

/// Fields that hold a record's own id.
const ID_FIELDS: [&str; 6] = [
    "id",
    "doc_id",
    "responseId",
    "span_id",
    "RequestId",
    "requestId",
];
const TIME_FIELDS: [&str; 7] = [
    "timestamp",
    "time",
    "ts",
    "created",
    "created_at",
    "createdAt",
    "createTime",
];
/// Fields that wrap what the record is about. So does any whose name is capitalised.
const WRAPPERS: [&str; 8] = [
    "message",
    "response",
    "body",
    "result",
    "data",
    "context",
    "modelOutput",
    "$metadata",
];
const WRAPPER_DEPTH: usize = 2;
/// How many earlier records `follows` names.
const HISTORY: usize = 8;

/// What a record has to tell it from an equal one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    /// It has a strong id, or a weak one and a time. Equal content is the same record, wherever it is.
    Named,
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

#[derive(Default)]
struct Fields<'a> {
    id: Json<'a>,
    has_time: bool,
}

impl<'a> Fields<'a> {
    fn of(object: Json<'a>, depth: usize) -> Self {
        let mut own = Self::default();
        let mut inner = Self::default();
        for (key, value) in object.entries() {
            let key = key.raw();
            let key = &key[1..key.len() - 1];
            if value.is_object() {
                let is_wrapper = WRAPPERS.contains(&key)
                    || key.starts_with(|first: char| first.is_ascii_uppercase());
                if is_wrapper && depth < WRAPPER_DEPTH {
                    inner = inner.or(Self::of(value, depth + 1));
                }
                own.has_time |= TIME_FIELDS.contains(&key);
            } else if ID_FIELDS.contains(&key) {
                own = own.or(Self {
                    id: value,
                    has_time: false,
                });
            } else if TIME_FIELDS.contains(&key) {
                own.has_time |= value.is_some() && value.raw() != "0";
            }
        }
        own.or(inner)
    }

    fn has_strong_id(&self) -> bool {
        self.id.name().is_some_and(|id| is_strong(&id))
    }

    fn or(self, other: Self) -> Self {
        let id = if !other.id.is_some() || self.has_strong_id() {
            self.id
        } else {
            other.id
        };
        Self {
            id,
            has_time: self.has_time || other.has_time,
        }
    }
}

impl Marks {
    /// `is_spaced` if there may be white space between the tokens.
    pub(crate) fn of(record: Json, is_spaced: bool, wants_name: bool) -> Self {
        let uuid = record.first_of(&["uuid", "spanId"]);
        let fields = if uuid.is_string() {
            Fields {
                id: uuid,
                has_time: true,
            }
        } else {
            Fields::of(record, 0)
        };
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
        let has_id = (fields.id.is_some() && fields.has_time) || fields.has_strong_id();
        let shape = if uuid.is_string()
            || (has_id && !is_chunk() && !is_of_session())
            || is_telemetry_or_envelope(record)
        {
            Shape::Named
        } else if fields.has_time {
            Shape::Timed
        } else {
            Shape::Bare
        };
        let name = wants_name
            .then(|| fields.id.name())
            .flatten()
            .filter(|id| is_strong(id))
            .map(|id| clip(&id, 200).into());
        Self {
            content: content(record, is_spaced),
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
fn is_telemetry_or_envelope(record: Json) -> bool {
    (record.get("scope").is_object() && record.get("resource").is_object())
        || record
            .first_of(&["resourceSpans", "resourceLogs", "resourceMetrics"])
            .is_array()
        || record.get("attributes").get("event.timestamp").exists()
        || (record.get("schema_version").exists() && record.get("data").is_object())
}

/// What a log's records so far decide of the next one's id.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Chain {
    last: Id,
    /// The id of the log's first record that is not bare.
    origin: Option<Id>,
    /// The content of that record.
    origin_content: Id,
    /// How often each timed record has come. It grows with the log, so a bookmark leaves it out.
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
            Shape::Timed => {
                let count = self.repeats.entry(marks.content.prefix()).or_default();
                *count += 1;
                timed_id(self.origin.unwrap_or(self.last), marks, *count)
            }
            Shape::Bare => self.last.and_id(marks.content),
        };
        if marks.shape != Shape::Bare && self.origin.is_none() {
            (self.origin, self.origin_content) = (Some(self.last), marks.content);
        }
        let follows = (marks.shape != Shape::Named).then(|| self.follows());
        let short = marks.content.prefix() as u16;
        self.history.retain(|earlier| *earlier != short);
        self.history.insert(0, short);
        self.history.truncate(HISTORY);
        (self.last, follows)
    }

    /// The id of a timed record's first copy in the log, unless that is among the records counted here.
    pub(crate) fn uncounted(&self, marks: &Marks) -> Option<Id> {
        let is_uncounted =
            marks.shape == Shape::Timed && !self.repeats.contains_key(&marks.content.prefix());
        let origin = self.origin.filter(|_| is_uncounted)?;
        Some(if marks.content == self.origin_content {
            origin
        } else {
            timed_id(origin, marks, 1)
        })
    }

    fn follows(&self) -> Text {
        let mut text = String::with_capacity(4 * HISTORY);
        for short in &self.history {
            _ = write!(text, "{short:04x}");
        }
        text.into()
    }
}
