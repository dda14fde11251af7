//! Changing some rows of a file, while the others stay columns. Most of a file's rows are neighbours of those that
//! change, and making each of them a struct and back would be most of the work.

use std::borrow::Cow;

use crate::parquet::Source;
use arrow::array::{RecordBatch, UInt64Array};
use arrow::compute::{interleave_record_batch, take_record_batch};
use runlake_formats::id::Id;
use runlake_formats::rows::IdColumns;

use crate::schema::{Values, column};
use crate::{Encoded, Result, StoredRow};

/// What becomes of one row of a row group.
pub(crate) struct Replacement<R> {
    pub(crate) place: usize,
    /// `None` if it goes.
    pub(crate) row: Option<Box<R>>,
    /// It now quotes another document, and so no longer belongs between its neighbours.
    pub(crate) goes_last: bool,
}

/// The id of each row of a row group.
pub(crate) fn ids<R: StoredRow>(source: &Source, group: usize) -> Result<Vec<Id>> {
    let read = |columns: &[&str]| source.row_group(group, Some(columns));
    let hashed = |stored: &RecordBatch, name: &str| -> Result<Vec<Id>> {
        let names = column::<Cow<str>>(stored, name)?;
        Ok(names.iter().map(|name| Id::of(&**name)).collect())
    };
    match R::ID_COLUMNS {
        IdColumns::Itself(name) => column(&read(&[name])?, name),
        IdColumns::HashOf(name) => hashed(&read(&[name])?, name),
        IdColumns::IdentityOrHashOf(name) => {
            let stored = read(&["identity", name])?;
            let given = column::<Option<Id>>(&stored, "identity")?;
            Ok(hashed(&stored, name)?
                .into_iter()
                .zip(given)
                .map(|(id, given)| given.unwrap_or(id))
                .collect())
        }
        IdColumns::Any => Ok(R::decode(&source.row_group(group, None)?)?
            .iter()
            .map(R::id)
            .collect()),
    }
}

pub(crate) fn rows_at<R: StoredRow>(stored: &RecordBatch, places: &[usize]) -> Result<Vec<R>> {
    let places = UInt64Array::from_iter_values(places.iter().map(|place| *place as u64));
    R::decode(&take_record_batch(stored, &places)?)
}

/// The row group `stored` with its `replacements`, which are in its order. `None` if no row is left.
pub(crate) fn splice<R: StoredRow>(
    stored: &RecordBatch,
    replacements: &[Replacement<R>],
) -> Result<Option<Encoded>> {
    const OLD: usize = 0;
    const NEW: usize = 1;
    let mut new_rows = Vec::new();
    let mut order = Vec::with_capacity(stored.num_rows());
    let mut last = Vec::new();
    let mut start = 0;
    for Replacement {
        place,
        row,
        goes_last,
    } in replacements
    {
        order.extend((start..*place).map(|kept| (OLD, kept)));
        start = place + 1;
        if let Some(row) = row {
            let list = if *goes_last { &mut last } else { &mut order };
            list.push((NEW, new_rows.len()));
            new_rows.push(&**row);
        }
    }
    order.extend((start..stored.num_rows()).map(|kept| (OLD, kept)));
    order.append(&mut last);
    if order.is_empty() {
        return Ok(None);
    }
    let (_, columns, rows) =
        interleave_record_batch(&[stored, &R::batch(&new_rows)?], &order)?.into_parts();
    let columns = Vec::from_iter(columns.into_iter().map(Values::Array));
    Encoded::new(R::TABLE, R::TABLE.stored_schema(), &columns, rows).map(Some)
}
