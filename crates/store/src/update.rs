//! Changing the rows of one table: find the files that hold them, rewrite those that change, and
//! put the rest in new ones.

use rayon::prelude::*;
use runlake_formats::rows::{ById, Edit, Edits};

use crate::months::row_groups;
use crate::row::index_entries;
use crate::{DataFile, Draft, Encoded, Result, StoredRow, index};

/// The most text in one file. With [`Sizes::part_rows`](super::Sizes), it bounds what changing one row costs.
const PART_BYTES: usize = 4 << 20;

/// The outcome for one file.
struct Written<S> {
    state: S,
    old: Option<DataFile>,
    new: Option<DataFile>,
    entries: Vec<u128>,
}

impl Draft {
    pub fn apply<R: StoredRow>(&mut self, edits: Edits<R>) -> Result<()> {
        self.apply_with(edits, |_| ())
    }

    /// `amend` has the last word on each row that is edited.
    pub fn apply_with<R: StoredRow>(
        &mut self,
        edits: Edits<R>,
        amend: impl Fn(&mut R) + Sync,
    ) -> Result<()> {
        let settle = |(): &mut (), _: Option<&R>, new: Option<&mut R>| {
            if let Some(row) = new {
                amend(row);
            }
        };
        self.update(edits.0, || (), settle).map(drop)
    }

    /// Applies `changes`. `settle` sees each row before and after its change, and has the last word.
    /// The calls for one file share a state made by `state`, and all of those are returned.
    pub fn update<R: StoredRow, S: Send>(
        &mut self,
        mut changes: ById<Edit<R>>,
        state: impl Fn() -> S + Sync,
        settle: impl Fn(&mut S, Option<&R>, Option<&mut R>) + Sync,
    ) -> Result<Vec<S>> {
        let holders = self.files_with(R::TABLE, changes.keys().copied())?;
        let rewrite = |file| self.rewrite(file, &changes, state(), &settle);
        let rewritten: Vec<_> = holders
            .into_par_iter()
            .map(rewrite)
            .collect::<Result<_>>()?;
        let mut outcomes = Vec::new();
        for (outcome, applied) in rewritten {
            for place in applied {
                changes[place] = Edit::Keep;
            }
            outcomes.push(outcome);
        }

        let mut changes = Vec::from_iter(changes.into_values());
        order_as_documents(&mut changes, |change| change.row()?.quoted_row());
        let parts = into_parts(changes.into_iter(), self.files.sizes.rows_of(R::TABLE));
        let first = self.new_parts(parts.len());
        let add = |(offset, changes): (usize, Vec<Edit<R>>)| {
            let part = first + offset as u32;
            let mut state = state();
            let mut rows: Vec<Box<R>> = changes
                .into_iter()
                .filter_map(|change| change.applied_to(None))
                .collect();
            for row in &mut rows {
                settle(&mut state, None, Some(row));
            }
            let (new, entries) = self.write_part(part, &mut rows)?;
            Ok(Written {
                state,
                old: None,
                new,
                entries,
            })
        };
        outcomes.extend(
            parts
                .into_par_iter()
                .enumerate()
                .map(add)
                .collect::<Result<Vec<_>>>()?,
        );

        let mut states = Vec::new();
        let mut dead = Vec::new();
        let mut live = Vec::new();
        for Written {
            state,
            old,
            new,
            entries,
        } in outcomes
        {
            states.push(state);
            dead.extend(old);
            live.extend(new);
            self.add_to_index(entries);
        }
        self.replace(&dead, live);
        Ok(states)
    }

    /// Also returns the places, in `changes`, of those that found their row.
    fn rewrite<R: StoredRow, S>(
        &self,
        file: DataFile,
        changes: &ById<Edit<R>>,
        mut state: S,
        settle: impl Fn(&mut S, Option<&R>, Option<&mut R>),
    ) -> Result<(Written<S>, Vec<usize>)> {
        let mut applied = Vec::new();
        let mut rows = Vec::new();
        let mut entries = Vec::new();
        let mut is_changed = false;
        for old in self.rows::<R>(&file)? {
            let Some((place, _, change)) = changes.get_full(&old.id()) else {
                rows.push(Box::new(old));
                continue;
            };
            applied.push(place);
            let mut new = change.clone().applied_to(Some(&old));
            settle(&mut state, Some(&old), new.as_deref_mut());
            is_changed |= new.as_deref() != Some(&old);
            if let Some(new) = new {
                if new.keys() != old.keys() || new.tie_sides() != old.tie_sides() {
                    entries.extend(index_entries(&*new, file.parts.0));
                }
                rows.push(new);
            }
        }
        if !is_changed {
            return Ok((
                Written {
                    state,
                    old: None,
                    new: None,
                    entries,
                },
                applied,
            ));
        }
        let new = self.write_rows(file.parts, &mut rows, &mut entries)?;
        Ok((
            Written {
                state,
                old: Some(file),
                new,
                entries,
            },
            applied,
        ))
    }

    /// Writes `rows`, which are new, as `part`. Returns the file, if there are any, and what the index must have.
    pub fn write_part<R: StoredRow>(
        &self,
        part: u32,
        rows: &mut [Box<R>],
    ) -> Result<(Option<DataFile>, Vec<u128>)> {
        let mut entries = Vec::from_iter(rows.iter().flat_map(|row| index_entries(&**row, part)));
        Ok((self.write_rows((part, part), rows, &mut entries)?, entries))
    }

    /// Writes `rows`, if there are any, and adds the index entries of their keys and runs.
    fn write_rows<R: StoredRow>(
        &self,
        parts: (u32, u32),
        rows: &mut [Box<R>],
        entries: &mut Vec<u128>,
    ) -> Result<Option<DataFile>> {
        if rows.is_empty() {
            return Ok(None);
        }
        order_as_documents(rows, |row| row.quoted_row());
        let groups = row_groups(rows, |row| row.time(), |row| row.text_bytes(), &self.files);
        let encode = |rows: &[Box<R>]| Encoded::from_rows(rows.iter().map(Box::as_ref));
        let groups = groups.into_iter().map(encode).collect::<Result<Vec<_>>>()?;
        let aliases = groups.iter().flat_map(|group| &group.aliases);
        entries.extend(aliases.map(|alias| index::entry(R::TABLE, *alias, parts.0)));
        Ok(Some(self.write(R::TABLE, parts, &groups)?))
    }
}

/// In this order a reader needs each row group of `documents` once. A row that quotes none stays after its neighbour.
fn order_as_documents<T>(rows: &mut [T], quoted_row: impl Fn(&T) -> Option<i64>) {
    if rows.iter().any(|row| quoted_row(row).is_some()) {
        let mut last = None;
        rows.sort_by_cached_key(|row| {
            last = quoted_row(row).or(last);
            last
        });
    }
}

/// Cuts `changes` into parts that each fill one file, and at least two if there is enough for two cores.
fn into_parts<R: StoredRow>(
    changes: impl ExactSizeIterator<Item = Edit<R>>,
    part_rows: usize,
) -> Vec<Vec<Edit<R>>> {
    let mut files = changes.len().div_ceil(part_rows).max(1);
    if changes.len() > part_rows / 2 {
        files = files.next_multiple_of(2);
    }
    let most = changes.len().div_ceil(files);
    let mut parts: Vec<Vec<Edit<R>>> = Vec::new();
    let mut bytes = 0;
    for change in changes {
        // What a row only quotes is no work for a writer, and bounds only what a reader assembles at once.
        let size = change
            .row()
            .map_or(0, |row| row.text_bytes() + row.quoted_bytes() / 4);
        match parts.last_mut() {
            Some(part) if part.len() < most && bytes < PART_BYTES => part.push(change),
            _ => {
                parts.push(vec![change]);
                bytes = 0;
            }
        }
        bytes += size;
    }
    parts
}
