//! What the store needs to know of a row in order to find it again.

use runlake_formats::rows::Row;

use crate::index::entry;
use crate::schema::{Stored, Table};

/// A row that can be written, read back and found by its id.
pub trait StoredRow: Row + for<'a> Stored<'a> {}

impl<R: Row + for<'a> Stored<'a>> StoredRow for R {}

/// Everything that the index must have for a row in `part`.
pub fn index_entries<R: StoredRow>(row: &R, part: u32) -> impl Iterator<Item = u128> + use<R> {
    let ids = row.keys().into_iter().chain([row.id()]);
    let sides = row.tie_sides().into_iter();
    ids.map(move |id| entry(R::TABLE, id, part))
        .chain(sides.map(|(scope, side)| entry(Table::Ties, scope, side)))
}
