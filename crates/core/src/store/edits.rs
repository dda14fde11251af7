//! Changing the rows of one table: find the files that hold them, rewrite those that change, and
//! put the rest in new ones.

use foldhash::HashMap;
use rayon::prelude::*;

use super::{DataFile, Draft, Encoded, PART_ROWS, index};
use crate::Result;
use crate::id::Id;
use crate::schema::{Candidates, Row};

/// The most text in one file. With [`PART_ROWS`], it bounds what changing one row costs.
const PART_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub enum Edit<R> {
    /// One more candidate for the stored row.
    Merge(Box<R>),
    /// The row, whatever is stored.
    Replace(Box<R>),
    Remove,
}

impl<R: Row> Edit<R> {
    fn applied_to(self, old: Option<&R>) -> Option<Box<R>> {
        match (self, old) {
            (Self::Remove, _) => None,
            (Self::Merge(new) | Self::Replace(new), None) => Some(new),
            (Self::Merge(new), Some(old)) => {
                let mut row = Box::new(old.clone());
                row.merge(*new);
                Some(row)
            }
            (Self::Replace(mut new), Some(old)) => {
                new.inherit(old);
                Some(new)
            }
        }
    }
}

/// At most one edit for each row, in the order in which the rows first came.
pub struct Edits<R> {
    edits: Vec<(Id, Edit<R>)>,
    places: HashMap<Id, u32>,
}

impl<R> Default for Edits<R> {
    fn default() -> Self {
        Self {
            edits: Vec::new(),
            places: HashMap::default(),
        }
    }
}

impl<R: Row> Edits<R> {
    pub fn reserve(&mut self, rows: usize) {
        self.edits.reserve_exact(rows);
        self.places.reserve(rows);
    }

    /// Candidates combine. Only a replacement brings back a row that is to be removed.
    pub fn add(&mut self, id: Id, edit: Edit<R>) {
        let next = self.edits.len() as u32;
        let place = *self.places.entry(id).or_insert(next);
        let Some((_, slot)) = self.edits.get_mut(place as usize) else {
            return self.edits.push((id, edit));
        };
        match (&mut *slot, edit) {
            (Edit::Merge(row) | Edit::Replace(row), Edit::Merge(other))
            | (Edit::Replace(row), Edit::Replace(other)) => row.merge(*other),
            (Edit::Remove, Edit::Merge(_)) => {}
            (_, edit) => *slot = edit,
        }
    }

    pub fn extend(&mut self, candidates: Candidates<R>, edit: impl Fn(Box<R>) -> Edit<R>) {
        candidates
            .0
            .into_iter()
            .for_each(|(id, row)| self.add(id, edit(row)));
    }

    pub fn merging(rows: impl IntoIterator<Item = R>) -> Self {
        let mut edits = Self::default();
        rows.into_iter()
            .for_each(|row| edits.add(row.id(), Edit::Merge(row.into())));
        edits
    }

    pub fn ids(&self) -> impl Iterator<Item = Id> {
        self.edits.iter().map(|(id, _)| *id)
    }

    pub fn contains(&self, id: Id) -> bool {
        self.places.contains_key(&id)
    }

    /// Applies the edits to `draft`, and adds what the index must learn to `entries`.
    pub fn apply(self, draft: &mut Draft, entries: &mut Vec<u128>) -> Result<()> {
        self.apply_with(draft, entries, || (), |(), _, _| ())
            .map(drop)
    }

    /// The same, where `settle` sees each row before and after its edit and has the last word.
    /// Each thread's calls share a state made by `state`, and all of those are returned.
    pub fn apply_with<S: Send>(
        self,
        draft: &mut Draft,
        entries: &mut Vec<u128>,
        state: impl Fn() -> S + Sync,
        settle: impl Fn(&mut S, Option<&R>, &mut Option<Box<R>>) + Sync,
    ) -> Result<Vec<S>> {
        let Self { mut edits, places } = self;
        let holders = draft.files_with(R::TABLE, places.keys().copied())?;
        let rewritten = holders
            .into_par_iter()
            .map(|file| {
                let mut state = state();
                let mut found = Vec::new();
                let mut rows = Vec::new();
                let mut changed = false;
                for old in draft.rows::<R>(&file)? {
                    let Some(&place) = places.get(&old.id()) else {
                        rows.push(Box::new(old));
                        continue;
                    };
                    let mut new = edits[place as usize].1.clone().applied_to(Some(&old));
                    settle(&mut state, Some(&old), &mut new);
                    changed |= new.as_deref() != Some(&old);
                    rows.extend(new);
                    found.push(place);
                }
                let written = changed
                    .then(|| write(draft, file.parts, &rows))
                    .transpose()?;
                Ok((state, found, written.map(|written| (file, written))))
            })
            .collect::<Result<Vec<_>>>()?;
        drop(places);

        let mut states = Vec::new();
        let mut dead = Vec::new();
        let mut live = Vec::new();
        for (state, found, written) in rewritten {
            states.push(state);
            found
                .into_iter()
                .for_each(|place| edits[place as usize].1 = Edit::Remove);
            if let Some((old, (new, aliases))) = written {
                dead.push(old);
                live.extend(new);
                entries.extend(aliases);
            }
        }

        let parts = into_parts(&mut edits);
        let first = draft.new_parts(parts.len());
        let added = parts
            .into_par_iter()
            .zip(first..u32::MAX)
            .map(|(edits, part)| {
                let mut state = state();
                let mut rows = Vec::with_capacity(edits.len());
                let mut learned = Vec::with_capacity(edits.len());
                for (id, edit) in edits {
                    let mut new = std::mem::replace(edit, Edit::Remove).applied_to(None);
                    if new.is_some() {
                        settle(&mut state, None, &mut new);
                    }
                    let ids = new
                        .iter()
                        .flat_map(|row| row.aliases().into_iter().flatten().chain([*id]));
                    learned.extend(ids.map(|id| index::entry(R::TABLE, id, part)));
                    rows.extend(new);
                }
                let (file, aliases) = write(draft, (part, part), &rows)?;
                learned.extend(aliases);
                Ok((state, file, learned))
            })
            .collect::<Result<Vec<_>>>()?;
        for (state, file, learned) in added {
            states.push(state);
            live.extend(file);
            entries.extend(learned);
        }
        draft.replace(&dead, live);
        Ok(states)
    }
}

/// Cuts `edits` into stretches that each fill one file, and at least two if there is enough for both cores.
fn into_parts<R: Row>(mut edits: &mut [(Id, Edit<R>)]) -> Vec<&mut [(Id, Edit<R>)]> {
    let files = edits
        .len()
        .div_ceil(PART_ROWS)
        .next_multiple_of(if edits.len() > PART_ROWS / 2 { 2 } else { 1 });
    let most = edits.len().div_ceil(files.max(1));
    let mut parts = Vec::new();
    while !edits.is_empty() {
        let mut bytes = 0;
        let full = edits.iter().take(most).position(|(_, edit)| {
            if let Edit::Merge(row) | Edit::Replace(row) = edit {
                bytes += row.text_bytes();
            }
            bytes >= PART_BYTES
        });
        let (part, rest) = edits.split_at_mut(full.map_or(most.min(edits.len()), |last| last + 1));
        parts.push(part);
        edits = rest;
    }
    parts
}

/// Writes `rows`, if there are any, and returns the index entries of their keys and runs.
fn write<R: Row>(
    draft: &Draft,
    parts: (u32, u32),
    rows: &[Box<R>],
) -> Result<(Option<DataFile>, Vec<u128>)> {
    if rows.is_empty() {
        return Ok(Default::default());
    }
    let encoded = Encoded::of(rows.iter().map(Box::as_ref))?;
    let aliases = encoded
        .aliases
        .iter()
        .map(|alias| index::entry(R::TABLE, *alias, parts.0))
        .collect();
    Ok((Some(draft.write(R::TABLE, parts, &[encoded])?), aliases))
}
