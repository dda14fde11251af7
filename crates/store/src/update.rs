//! Changing the rows of one table: find the files that hold them, rewrite those that change, and
//! put the rest in new ones.

use arrow::array::RecordBatch;
use rayon::prelude::*;
use runlake_formats::rows::{ById, Edit, Edits};

use crate::months::row_groups;
use crate::row::index_entries;
use crate::schema::{Table, texts_of};
use crate::splice::{self, Replacement, splice};
use crate::{DataFile, Draft, Encoded, Result, Sizes, StoredRow, index};

/// The most text in one file. With [`Sizes::part_rows`], it bounds what changing one row costs.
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
        order_as_documents(&mut changes);
        let parts = into_parts(changes.into_iter(), &self.files.sizes);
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
        let source = self.stored(&file)?;
        let mut applied = Vec::new();
        let mut entries = Vec::new();
        let mut by_group = Vec::new();
        for group in source.row_groups() {
            let ids = splice::ids::<R>(&source, group)?.into_iter().enumerate();
            let (places, own_changes): (Vec<usize>, Vec<usize>) = ids
                .filter_map(|(place, id)| Some((place, changes.get_index_of(&id)?)))
                .unzip();
            if places.is_empty() {
                by_group.push(None);
                continue;
            }
            let stored = source.row_group(group, None)?;
            let olds = splice::rows_at::<R>(&stored, &places)?;
            let mut replacements = Vec::new();
            for ((old, place), &change) in olds.into_iter().zip(places).zip(&own_changes) {
                let mut row = changes[change].clone().applied_to(Some(&old));
                settle(&mut state, Some(&old), row.as_deref_mut());
                if row.as_deref() == Some(&old) {
                    continue;
                }
                entries.extend(changed_entries(&old, row.as_deref(), file.parts.0));
                let goes_last = row
                    .as_ref()
                    .is_some_and(|new| new.quoted_row() != old.quoted_row());
                replacements.push(Replacement {
                    place,
                    row,
                    goes_last,
                });
            }
            applied.extend(own_changes);
            by_group.push((!replacements.is_empty()).then_some((stored, replacements)));
        }

        let mut written = Written {
            state,
            old: None,
            new: None,
            entries,
        };
        if by_group.iter().any(Option::is_some) {
            let mut groups = Vec::new();
            for (group, changed) in by_group.iter().enumerate() {
                match changed {
                    Some((stored, replacements)) => {
                        let spliced = splice(stored, replacements)?;
                        if spliced
                            .as_ref()
                            .is_some_and(|new| loses_alias(R::TABLE, stored, new))
                        {
                            written.entries.push(index::marker(R::TABLE, file.parts.0));
                        }
                        groups.extend(spliced);
                    }
                    None => groups.push(Encoded::copied(&file, &source, group)?),
                }
            }
            written.new = self.write_groups(R::TABLE, file.parts, &groups, &mut written.entries)?;
            written.old = Some(file);
        }
        Ok((written, applied))
    }

    /// Writes `rows`, which are new, as `part`. Returns the file, if there are any, and what the index must have.
    pub fn write_part<R: StoredRow>(
        &self,
        part: u32,
        rows: &mut [Box<R>],
    ) -> Result<(Option<DataFile>, Vec<u128>)> {
        let mut entries = Vec::from_iter(rows.iter().flat_map(|row| index_entries(&**row, part)));
        let groups = row_groups(rows, |row| row.time(), |row| row.text_bytes(), &self.files);
        let groups = groups
            .into_iter()
            .flat_map(|rows| rows.chunks(self.files.sizes.group_rows_of(R::TABLE)));
        let encode = |rows: &[Box<R>]| Encoded::from_rows(rows.iter().map(Box::as_ref));
        let groups = groups.map(encode).collect::<Result<Vec<_>>>()?;
        let file = self.write_groups(R::TABLE, (part, part), &groups, &mut entries)?;
        Ok((file, entries))
    }

    /// Writes `groups`, if there are any, and adds the index entries of their keys and runs.
    fn write_groups(
        &self,
        table: Table,
        parts: (u32, u32),
        groups: &[Encoded],
        entries: &mut Vec<u128>,
    ) -> Result<Option<DataFile>> {
        if groups.is_empty() {
            return Ok(None);
        }
        let aliases = groups.iter().flat_map(|group| &group.aliases);
        entries.extend(aliases.map(|alias| index::entry(table, *alias, parts.0)));
        self.write(table, parts, groups).map(Some)
    }
}

/// What the index gains when the row `old` of `part` becomes `new`. If an entry of `old` is left over, that is a marker.
fn changed_entries<R: StoredRow>(old: &R, new: Option<&R>, part: u32) -> Vec<u128> {
    let before = Vec::from_iter(index_entries(old, part));
    let mut after = Vec::from_iter(new.into_iter().flat_map(|new| index_entries(new, part)));
    if before.iter().any(|entry| !after.contains(entry)) {
        after.push(index::marker(R::TABLE, part));
    }
    after.retain(|entry| !before.contains(entry));
    after
}

/// Whether the row group `old` of `table` has a key or a run that `new` lacks.
fn loses_alias(table: Table, old: &RecordBatch, new: &Encoded) -> bool {
    let before = index::aliases(table, |name| {
        Some(texts_of(old.column_by_name(name)?)?.into())
    });
    before
        .iter()
        .any(|alias| new.aliases.binary_search(alias).is_err())
}

/// In this order a reader needs each row group of `documents` once. A row that quotes none stays after its neighbour.
fn order_as_documents<R: StoredRow>(changes: &mut [Edit<R>]) {
    let quoted_row = |change: &Edit<R>| change.row()?.quoted_row();
    if changes.iter().any(|change| quoted_row(change).is_some()) {
        let mut last = None;
        changes.sort_by_cached_key(|change| {
            last = quoted_row(change).or(last);
            last
        });
    }
}

/// Cuts `changes` into parts that each fill one file, and at least two if there is enough for two cores.
fn into_parts<R: StoredRow>(
    changes: impl ExactSizeIterator<Item = Edit<R>>,
    sizes: &Sizes,
) -> Vec<Vec<Edit<R>>> {
    let mut files = changes.len().div_ceil(sizes.rows_of(R::TABLE)).max(1);
    if changes.len() > sizes.part_rows / 2 {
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
