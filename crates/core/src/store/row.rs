//! What the store needs to know of a row in order to find it again.

use crate::id::Id;
use crate::schema::Stored;
use crate::time::Time;

/// A row of a table other than `documents`.
pub trait Row: for<'a> Stored<'a> + Clone + PartialEq + Send + Sync {
    /// Unique in its table.
    fn id(&self) -> Id;

    /// Further ids by which it can be found, besides its `key` and `run_id`.
    fn keys(&self) -> Vec<Id> {
        Vec::new()
    }

    /// Index entries of its own making, which lead to no row.
    fn marks(&self) -> Vec<u128> {
        Vec::new()
    }

    /// The length of its unbounded parts.
    fn text_bytes(&self) -> usize {
        0
    }

    /// What its partition goes by, if it has much text to export.
    fn time(&self) -> Option<Time> {
        None
    }
}

/// Everything that the index must have for a row in `part`.
pub fn index_entries<R: Row>(row: &R, part: u32) -> impl Iterator<Item = u128> + use<R> {
    let ids = row.keys().into_iter().chain([row.id()]);
    ids.map(move |id| super::index::entry(R::TABLE, id, part))
        .chain(row.marks())
}
