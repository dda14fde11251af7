//! Merging small files, so that a store fed a record at a time stays as quick as one fed at once.

use std::sync::atomic::Ordering::Relaxed;

use arrow::compute::concat_batches;
use rayon::prelude::*;

use crate::parquet::Source;
use crate::schema::{Table, Values};
use crate::texts::{Group, PIECES};
use crate::{DataFile, Draft, Encoded, Result, Store, Sweep, View};

/// The most that the merged files of another table than `documents` may have together.
const SMALL_BYTES: u64 = 1 << 20;
/// The same for `documents`.
const DOCUMENTS_BYTES: u64 = 24 << 20;
/// The most bytes, once decoded, that are merged into one file of another table.
const DECODED_BYTES: usize = 16 << 20;
/// How many files wait before a merge is due.
const DUE: usize = 4;
/// How many runs of the index wait before a commit merges them itself.
const PILE: usize = 32;

/// What `compact` did.
#[derive(Debug, Clone, Default, serde::Serialize)]
#[non_exhaustive]
pub struct CompactSummary {
    /// Live files before.
    pub files_before: u64,
    /// Live files after.
    pub files_after: u64,
    /// Dead files removed from the disk or bucket.
    pub files_removed: u64,
}

/// Files that were merged outside of a transaction.
struct Merged {
    old: Vec<DataFile>,
    new: Vec<DataFile>,
}

impl Store {
    /// Merges what is due, or with `thorough` all that can be, and removes dead files.
    pub fn compact(&self, thorough: bool) -> Result<CompactSummary> {
        let (files_before, mut files_after) = self.merge_once(thorough)?;
        // Documents that now share their pieces take less room, so more of them may fit in a file.
        while thorough && self.view()?.has_documents_to_merge() {
            let before = files_after;
            (_, files_after) = self.merge_once(thorough)?;
            if files_after >= before {
                break;
            }
        }
        let files_removed = if thorough {
            self.vacuum(Sweep::Unneeded)?
        } else if self.storage().is_local()
            || files_after != files_before
            || self.has_retention()?
        {
            self.vacuum(Sweep::IfDue)?
        } else {
            0
        };
        Ok(CompactSummary {
            files_before,
            files_after,
            files_removed,
        })
    }

    /// Pruned text must not wait in dead files until the next merge.
    fn has_retention(&self) -> Result<bool> {
        Ok(self.view()?.settings()?.retention.text_days.is_some())
    }

    /// Returns the number of live files before and after.
    fn merge_once(&self, thorough: bool) -> Result<(u64, u64)> {
        let counts = self
            .merge_aside(thorough)
            .and_then(|aside| self.commit_merges(&aside, thorough));
        self.files.merging_up_to.store(0, Relaxed);
        counts
    }

    /// Takes the files that were merged `aside`, and merges those that could not be.
    fn commit_merges(&self, aside: &[Merged], thorough: bool) -> Result<(u64, u64)> {
        self.transact(|draft| {
            let before = draft.state.files.len() as u64;
            // Commits may keep changing the files of such a table, so those are merged while none can.
            let mut overtaken = Vec::new();
            for Merged { old, new } in aside {
                if !draft.take(old, new)?
                    && !matches!(old[0].table, Table::Documents | Table::Index)
                {
                    overtaken.push(old[0].table);
                }
            }
            let mut groups = groups(&draft.state.files, self.files.sizes, thorough);
            if self.storage().is_local() {
                groups.retain(|group| overtaken.contains(&group[0].table));
            } else if !thorough && groups.iter().all(|group| group[0].table != Table::Index) {
                // In a bucket a commit costs requests. Every commit adds to the index, so the other tables wait for that.
                groups.clear();
            }
            let merged = groups
                .par_iter()
                .map(|group| draft.merge(group, thorough))
                .collect::<Result<Vec<_>>>()?;
            draft.replace(&groups.concat(), merged.concat());
            Ok((before, draft.state.files.len() as u64))
        })
    }

    /// Writes merged files without holding up other writers. In a bucket it writes none, since they could not be renamed
    /// for the commit that takes them.
    fn merge_aside(&self, thorough: bool) -> Result<Vec<Merged>> {
        if !self.storage().is_local() {
            return Ok(Vec::new());
        }
        let view = self.view()?;
        let draft = Draft::after(&view.state, self.files.clone());
        let groups = groups(&view.state.files, self.files.sizes, thorough);
        let runs = groups
            .iter()
            .flatten()
            .filter(|file| file.table == Table::Index);
        let last_part = runs.map(|file| file.parts.1).max().unwrap_or(0);
        self.files.merging_up_to.store(last_part, Relaxed);
        let merge = |old: Vec<DataFile>| match draft.merge(&old, thorough) {
            Ok(new) => Some(Ok(Merged { old, new })),
            // Files that a rival's `erase` took away need no merging.
            Err(_) if self.view().is_ok_and(|now| !now.holds(&old)) => None,
            Err(error) => Some(Err(error)),
        };
        groups.into_par_iter().filter_map(merge).collect()
    }
}

impl View {
    fn has_documents_to_merge(&self) -> bool {
        !groups(
            self.state.files_of(Table::Documents),
            self.files.sizes,
            true,
        )
        .is_empty()
    }

    fn holds(&self, files: &[DataFile]) -> bool {
        files
            .iter()
            .all(|file| self.state.files_of(file.table).contains(file))
    }
}

/// Runs of neighbouring files to merge. Only neighbours are, so that a file's parts stay one range.
fn groups(files: &[DataFile], sizes: super::Sizes, thorough: bool) -> Vec<Vec<DataFile>> {
    let mut groups = Vec::new();
    for files in files.chunk_by(|a, b| a.table == b.table) {
        let units: Vec<&[DataFile]> = files.chunk_by(|a, b| a.parts == b.parts).collect();
        let mut end = units.len();
        let table = files[0].table;
        while end > 0 {
            let mut start = end;
            let mut bytes = 0;
            let mut rows = 0;
            let mut text_bytes = 0;
            while let Some(unit) = start.checked_sub(1).map(|before| units[before]) {
                let size: u64 = unit.iter().map(DataFile::size).sum();
                let fits = match table {
                    Table::Index => true,
                    Table::Documents => bytes + size <= DOCUMENTS_BYTES,
                    _ => {
                        // Changing one row decodes the whole file, however well it compresses.
                        bytes + size <= SMALL_BYTES
                            && text_bytes + unit[0].text_bytes <= DECODED_BYTES as u64
                            && rows + unit[0].rows <= sizes.rows_of(table) as u64
                    }
                };
                // A file is rewritten only along with as much again, so each row is rewritten a few times at most.
                let worthwhile = thorough || size <= (2 * bytes).max(64 << 10);
                if start < end && !(fits && worthwhile) {
                    break;
                }
                start -= 1;
                bytes += size;
                rows += unit[0].rows;
                text_bytes += unit[0].text_bytes;
            }
            if end - start >= if thorough { 2 } else { DUE } {
                groups.push(units[start..end].concat());
                end = start;
            } else {
                end -= 1;
            }
        }
    }
    groups
}

impl Draft {
    /// Merges the latest runs of the index if they have piled up. Every lookup asks every run, so without this a long
    /// ingest or rebuild would slow down with each batch.
    pub(super) fn merge_pile(&mut self) -> Result<()> {
        // Merging runs that `compact` is at would waste its work.
        let files = self.state.files_of(Table::Index);
        let taken = self.files.merging_up_to.load(Relaxed);
        let free = &files[files.partition_point(|file| file.parts.1 <= taken)..];
        let runs = Vec::from_iter(free.chunk_by(|a, b| a.parts == b.parts));
        let Some(latest) = runs.last_chunk::<PILE>() else {
            return Ok(());
        };
        // A run that is far larger than the others is left to `compact`, since it would hold up a commit for seconds.
        let entries = latest.map(|run| run.iter().map(|file| file.rows).sum::<u64>());
        let total: u64 = entries.iter().sum();
        if entries.iter().all(|own| 4 * own <= total) {
            let pile = latest.concat();
            let merged = self.merge_index(&pile)?;
            self.replace(&pile, merged);
        }
        Ok(())
    }

    /// Puts `new` in the place of `old`, unless a rival has replaced any of those or swept away any of these.
    /// Returns whether it did.
    fn take(&mut self, old: &[DataFile], new: &[DataFile]) -> Result<bool> {
        if !self.holds(old) {
            return Ok(false);
        }
        let mut taken = Vec::new();
        for file in new {
            let Some(name) = self.files.adopt(&file.name, self.state.version)? else {
                return Ok(false);
            };
            taken.push(DataFile {
                name,
                ..file.clone()
            });
        }
        self.replace(old, taken);
        Ok(true)
    }

    fn merge(&self, files: &[DataFile], thorough: bool) -> Result<Vec<DataFile>> {
        let (Some(first), Some(last)) = (files.first(), files.last()) else {
            return Ok(Vec::new());
        };
        if first.table == Table::Index {
            return self.merge_index(files);
        }
        let groups = match first.table {
            Table::Documents => self.merge_documents(files, thorough)?,
            table => vec![self.merge_rows(table, files)?],
        };
        Ok(vec![self.write(
            first.table,
            (first.parts.0, last.parts.1),
            &groups,
        )?])
    }

    /// Neighbouring row groups become one where that lets them share their pieces.
    fn merge_documents(&self, files: &[DataFile], thorough: bool) -> Result<Vec<Encoded>> {
        let mut encoded = Vec::new();
        let mut open = Group::default();
        for file in files {
            let source = self.stored(file)?;
            for group in source.row_groups() {
                let stays = !thorough && !self.may_shrink_much(file, &source, group);
                let next = if stays {
                    None
                } else {
                    Some(Group::from_stored(&source.row_group(group, None)?)?)
                };
                let is_joined = next
                    .as_ref()
                    .is_some_and(|next| open.has_room_for(next, &self.files.sizes));
                if !open.is_empty() && !is_joined {
                    encoded.push(std::mem::take(&mut open).encode()?);
                }
                match next {
                    Some(next) => open.append(next, &self.files.sizes),
                    None => encoded.push(Encoded::copied(file, &source, group)?),
                }
            }
        }
        if !open.is_empty() {
            encoded.push(open.encode()?);
        }
        Ok(encoded)
    }

    /// Whether a row group of `file` has enough to gain from its neighbours' pieces. Compressing it again takes most of
    /// the time of a merge.
    fn may_shrink_much(&self, file: &DataFile, source: &Source, group: usize) -> bool {
        let job_bytes = self.files.sizes.job_bytes;
        let bytes = source.decoded_bytes(group);
        if !file.expects_repeats {
            return bytes < job_bytes / 4;
        }
        bytes < job_bytes || source.decoded_bytes_of(group, PIECES) > bytes / 2
    }

    fn merge_rows(&self, table: Table, files: &[DataFile]) -> Result<Encoded> {
        let mut batches = Vec::new();
        for file in files {
            for batch in self.stored(file)?.scan(None) {
                batches.push(batch?);
            }
        }
        let schema = table.stored_schema();
        let (_, columns, rows) = concat_batches(&schema, &batches)?.into_parts();
        Encoded::new(
            table,
            schema,
            &Vec::from_iter(columns.into_iter().map(Values::Array)),
            rows,
        )
    }
}
