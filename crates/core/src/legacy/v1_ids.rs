//! The ids that format version 1 gave. A store that has them is asked for each record under those
//! too, so that its source files add nothing and what it erased stays out.
//!
//! Version 1 knew a record by its content if its reader found an id in it. Otherwise it went by the
//! log's name, the content and the number of equal records before it. Which of these holds, and
//! which field named the log, is not worked out again: every possibility is looked up. Each is tried
//! with the record's credentials, and without them for the ids that `prune --credentials` gives.

use runlake_formats::id::Id;
use runlake_formats::text::{Text, clip};
use runlake_json::json::Json;
use runlake_store::index;
use runlake_store::schema::Table;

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
