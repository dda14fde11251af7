//! The ids that format version 1 gave. A store that has them is asked for each record under those
//! too, so that its source files add nothing and what it erased stays out.
//!
//! Version 1 knew a record by its content if its reader found an id in it. Otherwise it went by the
//! log's name, the content and the number of equal records before it. Which of these holds, and
//! which field named the log, is not worked out again: every possibility is looked up. Each is tried
//! with the record's credentials, and without them for the ids that `prune --credentials` gives.

use foldhash::HashMap;
use runlake_models::json::Json;

use super::latest::Latest;
use super::record::Parsed;
use super::second_rules;
use crate::Result;
use crate::id::Id;
use crate::schema::Table;
use crate::store::index;
use crate::text::{Text, clip};

/// Fields that the name of a log came from, in its first record or in an object at most three levels inside it.
const NAME_FIELDS: [&str; 8] = [
    "id",
    "uuid",
    "doc_id",
    "traceId",
    "run_id",
    "responseId",
    "RequestId",
    "requestId",
];
/// The most names that a log is tried under, besides the one from its file.
const NAMES: usize = 4;

/// The ids in `record` that may have named a log, the outermost first.
pub(crate) fn possible_names(record: Json) -> Vec<Text> {
    let mut names = Vec::new();
    let mut level = vec![record];
    for _ in 0..4 {
        let ids = level.iter().flat_map(|object| {
            NAME_FIELDS
                .iter()
                .filter_map(|field| object.get(field).name())
        });
        names.extend(ids.map(|id| Text::from(clip(&id, 200))));
        level = level
            .iter()
            .flat_map(|object| object.entries())
            .map(|(_, value)| value)
            .filter(|value| value.is_object())
            .collect();
    }
    names.truncate(NAMES);
    names
}

/// The index entry which says that the log that begins with a document has this name.
pub(crate) fn name_entry(first: Id, name: &str) -> u128 {
    index::entry(Table::Index, first.and(name), 0)
}

/// The id of a record that has none of its own, after `repeat` equal ones in its log.
pub(crate) fn event_id(log: &str, content: Id, repeat: u32) -> Id {
    Id::of(log).and_id(content).and(repeat.to_le_bytes())
}

/// The name of a log whose first record has no id.
pub(crate) fn log_name(file_name: &str, first: Id) -> Text {
    format!("{file_name}-{:012x}", first.prefix() >> 16).into()
}

/// One log, as version 1 saw it.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub(super) struct Former {
    /// What it may have been called. Empty before its first record.
    names: Vec<Text>,
    #[serde(skip)]
    repeats: HashMap<u64, u32>,
    /// A record was not in the store, so those after it were not there either. An equal one is another log's.
    has_ended: bool,
}

impl Former {
    /// Whether the ids of later records do not depend on `repeats`.
    pub(super) fn is_past(&self) -> bool {
        self.has_ended || self.repeats.is_empty()
    }

    /// For each of the log's next records, the id that the store has it under. Also the log's
    /// stored name, if its first record is among them.
    pub(super) fn find(
        &mut self,
        latest: &Latest,
        file_name: &str,
        records: &[Parsed],
    ) -> Result<(Vec<Option<Id>>, Option<Text>)> {
        let first = records
            .iter()
            .position(|parsed| parsed.outcome.is_ok() && !parsed.is_salvaged)
            .filter(|_| self.names.is_empty());
        let possible: Vec<Vec<Id>> = records
            .iter()
            .map(|parsed| self.possible_ids(parsed, file_name))
            .collect();
        let stored = latest.seen(&possible.concat())?;
        let mut found = Vec::new();
        for (ids, parsed) in possible.iter().zip(records) {
            let usable = if self.has_ended {
                &ids[..parsed.bundle.map_or(0, |bundle| bundle.len())]
            } else {
                ids
            };
            let id = usable.iter().copied().find(|id| stored.contains(id));
            self.has_ended |= id.is_none() && parsed.outcome.is_ok() && !parsed.is_salvaged;
            found.push(id);
        }
        let Some(first) = first.and_then(|place| found[place]) else {
            return Ok((found, None));
        };
        let marked = latest.ask(|view| {
            view.lookup(
                Table::Index,
                self.names.iter().map(|name| first.and(&**name)),
            )
        })?;
        let name = self
            .names
            .iter()
            .find(|name| marked.iter().any(|(id, _)| *id == first.and(&***name)));
        Ok((found, name.cloned()))
    }

    /// The ids of its bundle come first, if it has one: version 1 stored some whole.
    fn possible_ids(&mut self, parsed: &Parsed, file_name: &str) -> Vec<Id> {
        let clean = match &parsed.outcome {
            _ if parsed.is_salvaged => return Vec::new(),
            Ok(record) => record.marks.content,
            Err(refusal) => Id::of(&refusal.bytes).and("reject"),
        };
        let mut contents = vec![parsed.as_written, clean];
        // `prune --credentials` may have run under the second rules.
        let then = second_rules::marks(parsed).map(|marks| marks.content);
        contents.extend(then.filter(|then| !contents.contains(then)));
        if self.names.is_empty() && parsed.outcome.is_ok() {
            let wholes = parsed.bundle.unwrap_or([parsed.as_written, clean]);
            self.names.clone_from(&parsed.former_names);
            self.names
                .extend(wholes.map(|whole| log_name(file_name, whole)));
            self.names.dedup();
        }
        contents.dedup();
        let mut ids: Vec<Id> = parsed.bundle.into_iter().flatten().collect();
        for content in contents {
            let repeat = self.repeats.entry(content.prefix());
            let repeat = *repeat.and_modify(|count| *count += 1).or_insert(0);
            if self.names.is_empty() {
                ids.push(event_id(file_name, content, repeat));
            }
            for name in &self.names {
                ids.push(event_id(name, content, repeat));
                ids.extend(parsed.bundle.map(|[bundle, _]| event_id(name, bundle, 0)));
            }
            ids.push(content);
        }
        ids
    }
}
