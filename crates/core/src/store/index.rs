//! The index: from the hash of an id, key or scope to the part of a table that holds it.
//!
//! ```text
//! entry    16 bytes, big-endian: table (4 bits), hash (92 bits), value (32 bits)
//! body     entries in order
//! footer   the first entry of each 4 KiB of the body
//! ```
//!
//! Each commit adds one sorted run, and runs are merged as they pile up. A lookup reads only the
//! blocks that its keys fall in. Entries are never removed: one that is out of date leads to a part
//! where the row is then not found. Only those of documents and tombstones are taken on trust.

use rayon::prelude::*;
use std::collections::BTreeMap;
use std::ops::Range;

use super::sealed::{BLOCK, Sealed};
use super::{DataFile, Draft, View};
use crate::Result;
use crate::id::Id;
use crate::schema::Table;
use crate::storage::read_each;

const ENTRY: usize = 16;
/// The columns by whose values rows can be found.
pub(crate) const ALIASED: [&str; 2] = ["key", "run_id"];
/// The most blocks fetched at once.
const SPAN: usize = 64;
/// An index with more entries gets no filters, which would take over 128 MB.
const FILTERED_ENTRIES: u64 = 96 << 20;

/// What `id` is filed under. Each table's keys lie together, so a lookup reads only its share.
pub fn key(table: Table, id: Id) -> Id {
    Id::from_bits((table as u128) << 124 | id.bits() & (u128::MAX >> 4))
}

/// The id under which the rows with `value` in `column` are filed.
pub fn alias(column: &str, value: &str) -> Id {
    Id::of(column).and(value)
}

pub fn entry(table: Table, id: Id, value: u32) -> u128 {
    key(table, id).bits() | u128::from(value)
}

fn entries(bytes: &[u8]) -> impl DoubleEndedIterator<Item = u128> + ExactSizeIterator {
    bytes
        .as_chunks::<ENTRY>()
        .0
        .iter()
        .map(|entry| u128::from_be_bytes(*entry))
}

/// The blocks of `file` that may hold keys from `first` to `last`.
fn blocks(file: &Sealed, first: Id, last: Id) -> Range<usize> {
    let fences = file.footer.as_chunks::<ENTRY>().0;
    let key = |fence: &[u8; ENTRY]| Id::from_bits(u128::from_be_bytes(*fence));
    fences
        .partition_point(|fence| key(fence) < first)
        .saturating_sub(1)..fences.partition_point(|fence| key(fence) <= last)
}

fn read_blocks(file: &Sealed, rows: u64, blocks: Range<usize>) -> Result<bytes::Bytes> {
    let end = ((blocks.end * BLOCK) as u64).min(rows * ENTRY as u64);
    file.read(((blocks.start * BLOCK) as u64).min(end)..end)
}

/// `entries` from the first that is not below `key`. That is mostly near the start, so the search widens from there.
fn from_key(entries: &[[u8; ENTRY]], key: Id) -> &[[u8; ENTRY]] {
    let is_below = |entry: &[u8; ENTRY]| u128::from_be_bytes(*entry) < key.bits();
    let mut reach = 8;
    while entries.get(reach).is_some_and(is_below) {
        reach *= 2;
    }
    &entries[entries[..reach.min(entries.len())].partition_point(is_below)..]
}

impl View {
    /// Every entry for any of `ids`, as the id and its value.
    pub(crate) fn lookup(
        &self,
        table: Table,
        ids: impl IntoIterator<Item = Id>,
    ) -> Result<Vec<(Id, u32)>> {
        if self.state.files_of(Table::Index).is_empty() {
            return Ok(Vec::new());
        }
        self.lookup_keys(ids.into_iter().map(|id| (key(table, id), id)).collect())
    }

    /// `keys` each come with the id that they stand for.
    fn lookup_keys(&self, mut keys: Vec<(Id, Id)>) -> Result<Vec<(Id, u32)>> {
        keys.sort_unstable();
        keys.dedup();
        let storage = &*self.files.storage;
        let within = |file: &DataFile| {
            let (first, last) = file.keys?;
            keys.get(
                keys.partition_point(|(key, _)| *key < first)
                    ..keys.partition_point(|(key, _)| *key <= last),
            )
        };
        let files = self
            .state
            .files_of(Table::Index)
            .iter()
            .filter_map(|file| Some((file, within(file)?)));
        let files = files.filter(|(_, keys)| !keys.is_empty()).collect();
        Ok(read_each(storage, files, |(file, keys)| self.search(file, keys))?.concat())
    }

    /// What one file has for `keys`, which are in order, each with the id that it stands for.
    fn search(&self, file: &DataFile, keys: &[(Id, Id)]) -> Result<Vec<(Id, u32)>> {
        let storage = &*self.files.storage;
        let sealed = self.files.open(&file.name)?;
        if self.count(Table::Index) <= FILTERED_ENTRIES {
            let all = || Ok(entries(&sealed.read_body()?).map(Id::from_bits).collect());
            sealed.filter.build_if_due(sealed.size, all)?;
        }
        let likely: Vec<_> = keys
            .iter()
            .copied()
            .filter(|(key, _)| sealed.filter.may_hold(*key))
            .collect();
        // In a bucket a request costs more than its bytes do, so keys that lie far apart still share one.
        let stride = if storage.is_local() { 2 } else { SPAN };
        let mut reads = Vec::new();
        let mut keys = &likely[..];
        while let Some(&(start, _)) = keys.first() {
            let keys_before = |block: usize| match sealed.footer.as_chunks::<ENTRY>().0.get(block) {
                Some(fence) => keys
                    .partition_point(|(key, _)| *key < Id::from_bits(u128::from_be_bytes(*fence))),
                None => keys.len(),
            };
            let mut span = blocks(&sealed, start, start);
            while span.len() < SPAN && keys_before(span.end + stride) > keys_before(span.end) {
                span.end += stride;
            }
            let (these, later) = keys.split_at(keys_before(span.end).max(1));
            reads.push((span, these));
            keys = later;
        }
        let found = read_each(storage, reads, |(span, keys)| {
            let bytes = read_blocks(&sealed, file.rows, span)?;
            sealed.filter.note_read(bytes.len());
            let mut rest = bytes.as_chunks::<ENTRY>().0;
            let mut found = Vec::new();
            for &(key, id) in keys {
                rest = from_key(rest, key);
                let same =
                    entries(rest.as_flattened()).take_while(|entry| Id::from_bits(*entry) == key);
                found.extend(same.map(|entry| (id, entry as u32)));
            }
            Ok(found)
        });
        Ok(found?.concat())
    }

    /// Those of `ids` that `table` has, or once had, a row for.
    pub fn present(
        &self,
        table: Table,
        ids: impl IntoIterator<Item = Id>,
    ) -> Result<foldhash::HashSet<Id>> {
        let found = if self.count(table) == 0 {
            Vec::new()
        } else {
            self.lookup(table, ids)?
        };
        Ok(found.into_iter().map(|(id, _)| id).collect())
    }

    /// The files of `table` that may hold any of `ids`.
    pub fn files_with(
        &self,
        table: Table,
        ids: impl IntoIterator<Item = Id>,
    ) -> Result<Vec<DataFile>> {
        Ok(self
            .holders(table, ids)?
            .into_iter()
            .map(|(file, _)| file)
            .collect())
    }

    /// The same files, each with those of `ids` that it may hold.
    pub(super) fn holders(
        &self,
        table: Table,
        ids: impl IntoIterator<Item = Id>,
    ) -> Result<Vec<(DataFile, Vec<Id>)>> {
        let files = self.state.files_of(table);
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let mut held = BTreeMap::<usize, Vec<Id>>::new();
        for (id, part) in self.lookup(table, ids)? {
            let place = files.partition_point(|file| file.parts.1 < part);
            if files.get(place).is_some_and(|file| file.parts.0 <= part) {
                held.entry(place).or_default().push(id);
            }
        }
        Ok(held
            .into_iter()
            .map(|(place, ids)| (files[place].clone(), ids))
            .collect())
    }

    /// Whether the index has each of `wanted`. Any of the parts of `file` will do for its first.
    pub(crate) fn has_entries(&self, file: &DataFile, wanted: &[u128]) -> Result<bool> {
        let mut found = foldhash::HashSet::default();
        for (key, value) in self.lookup_keys(
            wanted
                .iter()
                .map(|entry| (Id::from_bits(*entry), Id::from_bits(*entry)))
                .collect(),
        )? {
            found.insert(key.bits() | u128::from(value));
            if (file.parts.0..=file.parts.1).contains(&value) {
                found.insert(key.bits() | u128::from(file.parts.0));
            }
        }
        Ok(wanted.iter().all(|entry| found.contains(entry)))
    }
}

impl Draft {
    pub(crate) fn add_to_index(&mut self, entries: impl IntoIterator<Item = u128>) {
        self.unwritten.extend(entries);
    }

    /// Writes the entries that were added as a new run, so that lookups see them. A commit does this too.
    pub(crate) fn write_index_run(&mut self) -> Result<()> {
        let mut entries = std::mem::take(&mut self.unwritten);
        if entries.is_empty() {
            return Ok(());
        }
        entries.par_sort_unstable();
        entries.dedup();
        let part = self.new_parts(1);
        let files = entries
            .chunks(self.files.sizes.index_entries)
            .map(|entries| self.write_index(entries, (part, part)))
            .collect::<Result<_>>()?;
        self.replace(&[], files);
        Ok(())
    }

    fn write_index(&self, entries: &[u128], parts: (u32, u32)) -> Result<DataFile> {
        let bytes = |step| {
            entries
                .iter()
                .step_by(step)
                .map(|entry| entry.to_be_bytes())
                .collect::<Vec<_>>()
                .into_flattened()
        };
        let name = self.files.write(
            self.state.version,
            Table::Index,
            vec![bytes(1).into()],
            &bytes(BLOCK / ENTRY),
        )?;
        let keys = entries
            .first()
            .zip(entries.last())
            .map(|(first, last)| (Id::from_bits(*first), Id::from_bits(*last)));
        Ok(DataFile {
            name,
            table: Table::Index,
            rows: entries.len() as u64,
            parts,
            times: None,
            keys,
            text_since: None,
            text_bytes: 0,
        })
    }

    /// Merges whole runs into one, a slice of the key space at a time so that memory stays bounded.
    pub(super) fn merge_index(&self, files: &[DataFile]) -> Result<Vec<DataFile>> {
        let parts = files.iter().fold((u32::MAX, 0), |(first, last), file| {
            (first.min(file.parts.0), last.max(file.parts.1))
        });
        let sealed = files
            .iter()
            .map(|file| self.files.open(&file.name))
            .collect::<Result<Vec<_>>>()?;
        let mut fences: Vec<Id> = sealed
            .iter()
            .flat_map(|file| entries(&file.footer).map(Id::from_bits))
            .collect();
        fences.sort_unstable();
        let mut starts: Vec<Id> = fences
            .into_iter()
            .step_by((self.files.sizes.index_entries * ENTRY).div_ceil(BLOCK))
            .collect();
        starts.dedup();
        let slices = starts
            .iter()
            .enumerate()
            .map(|(index, start)| (*start, starts.get(index + 1).copied()));
        slices
            .collect::<Vec<_>>()
            .into_par_iter()
            .map(|(start, end)| {
                let mut merged = Vec::new();
                for (file, sealed) in files.iter().zip(&sealed) {
                    let bytes = read_blocks(
                        sealed,
                        file.rows,
                        blocks(sealed, start, end.unwrap_or(Id::from_bits(u128::MAX))),
                    )?;
                    merged.extend(entries(&bytes).filter(|&entry| {
                        entry >= start.bits() && end.is_none_or(|end| entry < end.bits())
                    }));
                }
                // The stable sort merges runs that are already in order.
                merged.sort();
                merged.dedup();
                self.write_index(&merged, parts)
            })
            .collect::<Result<Vec<_>>>()
    }
}
