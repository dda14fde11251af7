//! The index: from the hash of an id, key or scope to the part of a table that holds it.
//!
//! An entry has 128 bits: table (4), hash (92) and value (32). Where an entry only leads to rows that are then
//! compared, 44 bits of the hash are enough, and the others are zero.
//!
//! Each commit adds one sorted run, and runs are merged as they pile up. A lookup reads only the
//! blocks that its keys fall in. Only an erasure removes [`stale`] entries. One that is out of date leads to a part
//! where the row is then not found. Only those of documents and tombstones are taken on trust.

mod entries;
mod run;
mod stale;

use std::borrow::Cow;
use std::collections::BTreeMap;

use rayon::prelude::*;
use runlake_formats::id::Id;

use self::run::BLOCK_ENTRIES;
pub(super) use self::run::Run;
pub(crate) use self::stale::marker;
use crate::schema::Table;
use crate::storage::read_each;
use crate::{DataFile, Draft, Result, View};
pub use runlake_formats::rows::alias;

/// The columns by whose values rows can be found.
pub const ALIASED: [&str; 2] = ["key", "run_id"];
/// The most blocks fetched at once.
const SPAN: usize = 64;

/// What `id` is filed under. Each table's keys lie together, so a lookup reads only its share.
pub fn key(table: Table, id: Id) -> Id {
    Id::from_bits(shortened(
        u128::from(table.index_number()) << 124 | id.bits() & (u128::MAX >> 4),
    ))
}

fn table_number(entry: u128) -> u8 {
    (entry >> 124) as u8
}

/// `entry` with as much of its hash as its table keeps.
fn shortened(entry: u128) -> u128 {
    use Table::{Facts, Messages, Runs, Sightings, Ties, ToolCalls, Usage};
    const DROPPED: u128 = ((1 << 48) - 1) << 32;
    let short = [Usage, Messages, ToolCalls, Runs, Facts, Sightings, Ties];
    if short
        .iter()
        .any(|table| table.index_number() == table_number(entry))
    {
        entry & !DROPPED
    } else {
        entry
    }
}

/// What some rows of `table` are filed under besides their ids, in order. `column` returns their texts by name.
pub(crate) fn aliases<'c>(
    table: Table,
    column: impl Fn(&str) -> Option<Cow<'c, [Option<&'c str>]>>,
) -> Vec<Id> {
    let mut aliases = Vec::new();
    // Only SQL looks rows up by these, and it does not see the sightings.
    if table == Table::Sightings {
        return aliases;
    }
    for name in ALIASED {
        let values = column(name).unwrap_or_default();
        let changes = values
            .chunk_by(|a, b| a.map(std::ptr::from_ref) == b.map(std::ptr::from_ref) || a == b);
        aliases.extend(changes.filter_map(|same| Some(alias(name, same[0]?))));
    }
    aliases.sort_unstable();
    aliases.dedup();
    aliases
}

pub fn entry(table: Table, id: Id, value: u32) -> u128 {
    key(table, id).bits() | u128::from(value)
}

/// Those of the sorted `keys` that lie in the range of an index `file`.
fn within<'k>(keys: &'k [(Id, Id)], file: &DataFile) -> &'k [(Id, Id)] {
    let Some((first, last)) = file.keys else {
        return &[];
    };
    let first = Id::from_bits(shortened(first.bits()));
    &keys[keys.partition_point(|(key, _)| *key < first)
        ..keys.partition_point(|(key, _)| *key <= last)]
}

impl View {
    /// Every entry for any of `ids`, as the id and its value.
    pub fn lookup(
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
        let files = self.state.files_of(Table::Index);
        let filter = &self.files.filter;
        filter.fill(files, self.files.sizes.filter_bytes, |file| {
            self.run(file)?.entries()
        })?;
        let (mut likely, covered) = filter.sift(&keys, files);
        if !covered.contains(&false) {
            keys.clear();
        }
        for keys in [&mut keys, &mut likely] {
            keys.sort_unstable();
            keys.dedup();
        }
        let mut searches = Vec::new();
        for (file, is_covered) in files.iter().zip(covered) {
            let keys = within(if is_covered { &likely } else { &keys }, file);
            if !keys.is_empty() {
                searches.push((file, keys));
            }
        }
        Ok(read_each(&*self.files.storage, searches, |(file, keys)| {
            self.search(file, keys)
        })?
        .concat())
    }

    /// What one file has for `keys`, which are in order, each with the id that it stands for.
    fn search(&self, file: &DataFile, mut keys: &[(Id, Id)]) -> Result<Vec<(Id, u32)>> {
        let storage = &*self.files.storage;
        let run = self.run(file)?;
        // In a bucket a request costs more than its bytes do, so keys that lie far apart still share one.
        let stride = if storage.is_local() { 2 } else { SPAN };
        let mut reads = Vec::new();

        while let Some(&(start, _)) = keys.first() {
            let keys_before = |block: usize| match run.fence(block) {
                Some(fence) => keys.partition_point(|(key, _)| *key < Id::from_bits(fence)),
                None => keys.len(),
            };
            let mut span = run.blocks_with(start, start);
            while span.len() < SPAN && keys_before(span.end + stride) > keys_before(span.end) {
                span.end += stride;
            }
            let (these, later) = keys.split_at(keys_before(span.end).max(1));
            reads.push((span, these));
            keys = later;
        }
        let found = read_each(storage, reads, |(span, keys)| {
            self.files.filter.note_read(span.len() * BLOCK_ENTRIES);
            let blocks = run.read(span)?;
            let mut found = Vec::new();
            for &(key, id) in keys {
                blocks.find(key, |value| found.push((id, value)))?;
            }
            Ok(found)
        });
        Ok(found?.concat())
    }

    fn run(&self, file: &DataFile) -> Result<Run> {
        Ok(Run::new(
            self.files.open(&file.name)?,
            file.rows,
            self.state.format_version,
        ))
    }

    /// Those of `ids` that `table` has, or once had, a row for. It must be one whose hashes are kept whole.
    pub fn present(
        &self,
        table: Table,
        ids: impl IntoIterator<Item = Id>,
    ) -> Result<foldhash::HashSet<Id>> {
        // A temporary store may have the ids of documents that went straight to an export.
        let found = if table != Table::Documents && self.count(table) == 0 {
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
        let table = table.stored_in();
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
}

impl Draft {
    pub fn add_to_index(&mut self, entries: impl IntoIterator<Item = u128>) {
        self.unwritten.extend(entries);
    }

    /// Writes the entries that were added as a new run, so that lookups see them. A commit does this too.
    pub fn write_index_run(&mut self) -> Result<()> {
        let mut entries = std::mem::take(&mut self.unwritten);
        if entries.is_empty() {
            return Ok(());
        }
        entries.par_sort_unstable();
        entries.dedup();
        let part = self.new_parts(1);
        for entries in entries.chunks(self.files.sizes.index_entries) {
            let file = self.write_index(entries, (part, part))?;
            self.files.filter.add(&file, entries);
            self.replace(&[], vec![file]);
        }
        self.merge_pile()
    }

    fn write_index(&self, entries: &[u128], parts: (u32, u32)) -> Result<DataFile> {
        let (body, footer) = run::encode(entries);
        let name =
            self.files
                .write(self.state.version, Table::Index, vec![body.into()], &footer)?;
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
            expects_repeats: false,
        })
    }

    /// Merges whole runs into one, a slice of the key space at a time so that memory stays bounded.
    pub(super) fn merge_index(&self, files: &[DataFile]) -> Result<Vec<DataFile>> {
        let parts = files.iter().fold((u32::MAX, 0), |(first, last), file| {
            (first.min(file.parts.0), last.max(file.parts.1))
        });
        let runs = files
            .iter()
            .map(|file| self.run(file))
            .collect::<Result<Vec<_>>>()?;
        let fences = runs
            .iter()
            .flat_map(|run| (0..).map_while(|block| run.fence(block)));
        let mut fences = Vec::from_iter(fences.map(Id::from_bits));
        fences.sort_unstable();
        let mut starts: Vec<Id> = fences
            .into_iter()
            .step_by(self.files.sizes.index_entries.div_ceil(BLOCK_ENTRIES))
            .collect();
        starts.dedup();
        let slices = starts
            .iter()
            .enumerate()
            .map(|(index, start)| (*start, starts.get(index + 1).copied()));
        let merged = slices
            .collect::<Vec<_>>()
            .into_par_iter()
            .map(|(start, end)| {
                let mut merged =
                    Vec::with_capacity(self.files.sizes.index_entries + runs.len() * BLOCK_ENTRIES);
                for run in &runs {
                    let blocks = run.blocks_with(start, end.unwrap_or(Id::from_bits(u128::MAX)));
                    let entries = run.read(blocks)?.entries()?;
                    merged.extend(entries.into_iter().filter(|&entry| {
                        entry >= start.bits() && end.is_none_or(|end| entry < end.bits())
                    }));
                }
                // The stable sort merges runs that are already in order.
                merged.sort();
                merged.dedup();
                if end.is_some() {
                    std::thread::sleep(self.files.sizes.index_rest);
                }
                self.write_index(&merged, parts)
            })
            .collect::<Result<Vec<_>>>()?;
        self.files.filter.merged(files, &merged);
        Ok(merged)
    }
}
