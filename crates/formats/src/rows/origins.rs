//! Which documents the candidates for a row came from.
//!
//! A resumed session repeats the messages of an earlier one, and only one copy is the row. To erase or label either
//! session without reading the whole store, the row has to lead to the other.

use super::Ids;
use crate::id::Id;
use crate::text::Text;

/// A row with more origins than this has only [`TOO_MANY_ORIGINS`].
const MOST_ORIGINS: usize = 64;
pub const TOO_MANY_ORIGINS: Id = Id::from_bits(0);

/// The id under which the index files the rows with `value` in `column`.
pub fn alias(column: &str, value: &str) -> Id {
    Id::of(column).and(value)
}

/// What finds a document together with all others of its key.
pub fn origin(key: Option<&str>, doc_id: Id) -> Id {
    key.map_or(doc_id, |key| alias("key", key))
}

/// A row that remembers the origins of its candidates, if they have more than one.
pub trait Merged {
    /// Its `key`, its `doc_id` and its `origins`.
    fn provenance(&self) -> (&Option<Text>, Id, &Ids);
}

/// The `origins` of the row that the two candidates make.
pub(super) fn united<R: Merged>(first: &R, second: &R) -> Ids {
    let both = [first.provenance(), second.provenance()];
    let [(key, doc_id, ours), (other_key, other_doc_id, theirs)] = both;
    let is_same_origin = key == other_key && (key.is_some() || doc_id == other_doc_id);
    if is_same_origin && ours.0.is_empty() && theirs.0.is_empty() {
        return Ids::default();
    }
    let mut all = Vec::new();
    for (key, doc_id, origins) in both {
        if origins.0.is_empty() {
            all.push(origin(key.as_deref(), doc_id));
        }
        all.extend(&origins.0);
    }
    all.sort_unstable();
    all.dedup();
    if all.len() > MOST_ORIGINS || all.contains(&TOO_MANY_ORIGINS) {
        all = vec![TOO_MANY_ORIGINS];
    }
    Ids(all)
}

macro_rules! merged {
    ($($row:ident),*) => {$(
        impl Merged for super::$row {
            fn provenance(&self) -> (&Option<Text>, Id, &Ids) {
                (&self.key, self.doc_id, &self.origins)
            }
        }
    )*};
}

merged!(Message, ToolCall, Sighting);
