//! Candidates for rows, and the edits that they add up to.

use indexmap::IndexMap;
use indexmap::map::Entry;

use super::Row;
use crate::id::Id;

/// Something by row id, in the order in which the rows first came.
pub type ById<T> = IndexMap<Id, T, foldhash::fast::RandomState>;

/// Candidates for the rows of one table, each with its id. A row is large, and boxed it is never copied again.
pub struct Candidates<R>(Vec<(Id, Box<R>)>);

impl<R> Default for Candidates<R> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<R: Row> FromIterator<Box<R>> for Candidates<R> {
    fn from_iter<I: IntoIterator<Item = Box<R>>>(rows: I) -> Self {
        Self(rows.into_iter().map(|row| (row.id(), row)).collect())
    }
}

impl<R: Row> Candidates<R> {
    /// Repeats mostly come together, so one is merged at once if it follows its like.
    #[inline]
    pub fn add(&mut self, row: R) {
        let id = row.id();
        match self.0.last_mut() {
            Some((last, earlier)) if *last == id => earlier.merge(row),
            _ => self.0.push((id, row.into())),
        }
    }

    /// [`Self::add`] for a row that is too large to be moved about.
    pub(crate) fn add_boxed(&mut self, row: Box<R>) {
        let id = row.id();
        match self.0.last_mut() {
            Some((last, earlier)) if *last == id => earlier.merge(*row),
            _ => self.0.push((id, row)),
        }
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Id, &R)> {
        self.0.iter().map(|(id, row)| (*id, &**row))
    }

    /// What is done to a row must leave its id as it is.
    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut R> {
        self.0.iter_mut().map(|(_, row)| &mut **row)
    }

    /// The same for the last one.
    pub(crate) fn last_mut(&mut self) -> Option<&mut R> {
        self.0.last_mut().map(|(_, row)| &mut **row)
    }

    pub(crate) fn drain(&mut self) -> impl Iterator<Item = Box<R>> {
        self.0.drain(..).map(|(_, row)| row)
    }

    /// Moves the rows of `other` here.
    pub(crate) fn append(&mut self, other: &mut Self) {
        let mut rows = other.0.drain(..).peekable();
        if let Some((last, earlier)) = self.0.last_mut()
            && let Some((_, same)) = rows.next_if(|(id, _)| id == last)
        {
            earlier.merge(*same);
        }
        self.0.extend(rows);
    }

    pub(crate) fn bytes(&self) -> usize {
        // Its id as text, its place in a map, and its index entries.
        const OVERHEAD: usize = 128;
        self.0
            .iter()
            .map(|(_, row)| size_of::<R>() + OVERHEAD + row.text_bytes())
            .sum()
    }
}

#[derive(Clone, Default)]
pub enum Edit<R> {
    /// Whatever is stored stays.
    #[default]
    Keep,
    /// One more candidate for the stored row.
    Merge(Box<R>),
    /// The row, whatever is stored.
    Replace(Box<R>),
    Remove,
}

impl<R: Row> Edit<R> {
    /// The row afterwards, if there is to be one.
    pub fn applied_to(self, old: Option<&R>) -> Option<Box<R>> {
        match (self, old) {
            (Self::Keep, old) => old.cloned().map(Box::new),
            (Self::Remove, _) => None,
            (Self::Replace(new), _) | (Self::Merge(new), None) => Some(new),
            (Self::Merge(new), Some(old)) => {
                let mut row = Box::new(old.clone());
                row.merge(*new);
                Some(row)
            }
        }
    }

    /// The row that it brings.
    pub fn row(&self) -> Option<&R> {
        match self {
            Self::Merge(row) | Self::Replace(row) => Some(row),
            Self::Keep | Self::Remove => None,
        }
    }
}

/// At most one edit for each row.
#[derive(Default)]
pub struct Edits<R>(pub ById<Edit<R>>);

impl<R: Row> Edits<R> {
    pub fn merging(rows: impl IntoIterator<Item = R>) -> Self {
        let rows = rows.into_iter();
        let mut edits = Self::default();
        edits.reserve(rows.size_hint().0);
        for row in rows {
            edits.merge(row.id(), row.into());
        }
        edits
    }

    pub fn reserve(&mut self, rows: usize) {
        self.0.reserve(rows);
    }

    pub(crate) fn merge_all(&mut self, candidates: Candidates<R>) {
        for (id, row) in candidates.0 {
            self.merge(id, row);
        }
    }

    /// One more candidate for its row.
    pub(crate) fn add(&mut self, row: impl Into<Box<R>>) {
        let row = row.into();
        self.merge(row.id(), row);
    }

    fn merge(&mut self, id: Id, row: Box<R>) {
        match self.0.entry(id) {
            Entry::Vacant(slot) => {
                slot.insert(Edit::Merge(row));
            }
            Entry::Occupied(mut slot) => match slot.get_mut() {
                Edit::Merge(earlier) | Edit::Replace(earlier) => earlier.merge(*row),
                edit @ Edit::Keep => *edit = Edit::Merge(row),
                edit @ Edit::Remove => *edit = Edit::Replace(row),
            },
        }
    }

    pub fn replace(&mut self, row: impl Into<Box<R>>) {
        let row = row.into();
        self.0.insert(row.id(), Edit::Replace(row));
    }

    pub fn remove(&mut self, id: Id) {
        self.0.insert(id, Edit::Remove);
    }

    /// Has the store look at a row, even if there is no edit for it.
    pub fn touch(&mut self, id: Id) {
        self.0.entry(id).or_default();
    }

    /// The rows that a table without any would have.
    pub fn into_rows(self) -> impl Iterator<Item = Box<R>> {
        self.0
            .into_values()
            .filter_map(|edit| edit.applied_to(None))
    }
}
