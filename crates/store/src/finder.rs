//! Fetching rows by id, round after round, as a writer follows the links between them.

use std::collections::VecDeque;

use foldhash::HashSet;
use rayon::prelude::*;
use runlake_formats::id::Id;

use crate::{DataFile, Result, StoredRow, View};

/// How many decoded files are kept for the next round.
const KEPT_FILES: usize = 8;

/// Returns each row of one table at most once. No row's key may be the id of a row.
pub struct Finder<R> {
    view: View,
    asked: HashSet<Id>,
    /// The most recently decoded files, oldest first.
    kept: VecDeque<Decoded<R>>,
    returned: HashSet<Id>,
}

struct Decoded<R> {
    name: String,
    rows: Vec<R>,
    /// Each id and key with the place of its row, in order.
    places: Vec<(Id, u32)>,
}

impl<R: StoredRow> Decoded<R> {
    fn new(view: &View, file: &DataFile) -> Result<Self> {
        let rows: Vec<R> = view.rows(file)?;
        let mut places = Vec::new();
        for (row, place) in rows.iter().zip(0..) {
            places.push((row.id(), place));
            places.extend(row.keys().into_iter().map(|key| (key, place)));
        }
        places.sort_unstable();
        Ok(Self {
            name: file.name.clone(),
            rows,
            places,
        })
    }

    fn under(&self, key: Id) -> impl Iterator<Item = &R> {
        let start = self.places.partition_point(|(other, _)| *other < key);
        let same = self.places[start..]
            .iter()
            .take_while(move |(other, _)| *other == key);
        same.map(|(_, place)| &self.rows[*place as usize])
    }
}

impl<R: StoredRow> Finder<R> {
    pub fn new(view: &View) -> Self {
        Self {
            view: view.clone(),
            asked: HashSet::default(),
            kept: VecDeque::new(),
            returned: HashSet::default(),
        }
    }

    /// Lets the rows with `ids` be returned once more.
    pub fn forget(&mut self, ids: impl IntoIterator<Item = Id>) {
        for id in ids {
            self.returned.remove(&id);
        }
    }

    /// The rows that have any of `keys` as their id or as a key, unless they were returned before.
    pub fn find(&mut self, keys: impl IntoIterator<Item = Id>) -> Result<Vec<R>> {
        let mut found = Vec::new();
        if self.view.count(R::TABLE) == 0 {
            return Ok(found);
        }
        let mut keys = Vec::from_iter(keys);
        self.asked.reserve(keys.len());
        keys.retain(|key| self.asked.insert(*key));
        let mut wanted = Vec::with_capacity(keys.len());
        for key in keys {
            // An id has one row, so a walk from row to row need not ask the index at each step.
            match self.kept.iter().flat_map(|file| file.under(key)).next() {
                Some(row) if row.id() == key => found.push(row.clone()),
                _ => wanted.push(key),
            }
        }

        let holders = if wanted.is_empty() {
            Vec::new()
        } else {
            self.view.holders(R::TABLE, wanted)?
        };
        let mut to_decode = Vec::new();
        for (file, keys) in holders {
            match self.kept.iter().find(|kept| kept.name == file.name) {
                Some(kept) => found.extend(keys.iter().flat_map(|key| kept.under(*key)).cloned()),
                None => to_decode.push((file, keys)),
            }
        }
        for files in to_decode.chunks(KEPT_FILES) {
            let decoded: Result<Vec<_>> = files
                .par_iter()
                .map(|(file, _)| Decoded::<R>::new(&self.view, file))
                .collect();
            for (decoded, (_, keys)) in decoded?.into_iter().zip(files) {
                found.extend(keys.iter().flat_map(|key| decoded.under(*key)).cloned());
                self.kept.push_back(decoded);
            }
            self.kept
                .drain(..self.kept.len().saturating_sub(KEPT_FILES));
        }
        found.retain(|row| self.returned.insert(row.id()));
        Ok(found)
    }
}
