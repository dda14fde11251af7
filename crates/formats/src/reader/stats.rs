//! What the readers noticed in some records, for the summary of an ingest.

use std::collections::{BTreeMap, BTreeSet};

use runlake_json::json::Json;

use crate::text::Text;

/// A record that holds what look like token counts, from which no reader took a call.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Unread {
    /// The file or stream.
    pub source: String,
    /// The record's place in it, from 1.
    pub position: i64,
    /// A JSON pointer to the first such count.
    pub field: String,
}

#[derive(Default)]
pub struct ReadStats {
    /// The new records of each format.
    pub records: BTreeMap<Text, u64>,
    pub unread: u64,
    pub first_unread: Option<Unread>,
    /// The records that have not passed today's credential rules.
    pub unscanned: u64,
    pub has_pruned: bool,
    /// The user's types that some record was of.
    pub used_types: BTreeSet<String>,
    /// The pointers of the settings that led to a value.
    pub used_pointers: BTreeSet<String>,
    /// For the agents whose metrics came, how to turn their log events on.
    pub metrics_advice: BTreeSet<&'static str>,
    pub has_events_or_spans: bool,
}

impl ReadStats {
    /// Notes that one of the settings' pointers is of use, if it led to a `value`.
    pub(crate) fn note_pointer(&mut self, pointer: &str, value: Json) {
        if value.exists() {
            note(&mut self.used_pointers, pointer);
        }
    }

    pub fn add(&mut self, other: Self) {
        for (format, records) in other.records {
            *self.records.entry(format).or_default() += records;
        }
        self.unread += other.unread;
        self.unscanned += other.unscanned;
        self.has_pruned |= other.has_pruned;
        self.first_unread = self.first_unread.take().or(other.first_unread);
        self.used_types.extend(other.used_types);
        self.used_pointers.extend(other.used_pointers);
        self.metrics_advice.extend(other.metrics_advice);
        self.has_events_or_spans |= other.has_events_or_spans;
    }
}

/// Adds `name` to `used`, with no allocation if it is there.
pub(crate) fn note(used: &mut BTreeSet<String>, name: &str) {
    if !used.contains(name) {
        used.insert(name.into());
    }
}
