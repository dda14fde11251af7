//! Taking out the entries that no row needs any more, so that the index keeps no hash of what was erased.
//!
//! A commit that changes or removes a row leaves its former entries behind, since rewriting the index would cost more
//! than the commit does. It only adds a [`marker`] for the row's part. An erasure then holds the index to the files of
//! all marked parts, whenever they were marked.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use runlake_formats::id::Id;
use runlake_formats::rows::Ties;

use super::{entry, key, table_number};
use crate::schema::{Table, column};
use crate::{DataFile, Draft, Result, View};

/// The keys of so many files are held at a time.
const FILES_AT_ONCE: usize = 64;

fn marker_id() -> Id {
    Id::of("has stale entries")
}

/// The entry that says of a `part` of `table` that some of its entries may lead to no row.
pub(crate) fn marker(table: Table, part: u32) -> u128 {
    entry(table, marker_id(), part)
}

impl View {
    fn marked_files(&self) -> Result<Vec<DataFile>> {
        let tables = BTreeSet::from_iter(self.state.files.iter().map(|file| file.table));
        let mut marked = Vec::new();
        for table in tables {
            marked.extend(self.files_with(table, [marker_id()])?);
        }
        Ok(marked)
    }

    /// The keys of the scopes of all ties. Their entries lead to no file, so every file of sightings is read.
    fn tie_keys(&self) -> Result<HashSet<Id>> {
        let in_file = |file| {
            let mut keys = HashSet::default();
            for batch in self.stored(file)?.scan(Some(&["ties"])) {
                for ties in column::<Ties>(&batch?, "ties")? {
                    keys.extend(ties.0.iter().map(|tie| key(Table::Ties, tie.scope)));
                }
            }
            Ok(keys)
        };
        let files = self.state.files_of(Table::Sightings).par_iter();
        let keys: Vec<_> = files.map(in_file).collect::<Result<_>>()?;
        Ok(keys.into_iter().flatten().collect())
    }
}

impl Draft {
    /// Leaves the index with only the entries that its rows need. It also forgets which inputs were read, and how far.
    pub fn remove_stale_entries(&mut self) -> Result<()> {
        // The state of a log can have a session's name and folder.
        let bookmarks = self.state.files_of(Table::Bookmarks).to_vec();
        self.replace(&bookmarks, Vec::new());
        // A preview has not written its documents, and nobody will read its index.
        if self.is_preview {
            return Ok(());
        }
        self.write_index_run()?;
        let tie_keys = self.tie_keys()?;
        let marked = self.marked_files()?;
        let mut rounds = marked.chunks(FILES_AT_ONCE);
        // Even with no marked file, a whole file may be gone.
        let first = rounds.next().unwrap_or_default();
        for files in std::iter::once(first).chain(rounds) {
            let needed = Needed::new(self, files, &tie_keys)?;
            self.retain_entries(|entry| needed.has(entry))?;
        }
        Ok(())
    }

    fn retain_entries(&mut self, is_kept: impl Fn(u128) -> bool + Sync) -> Result<()> {
        let rewrite = |file: &DataFile| -> Result<Option<(DataFile, Option<DataFile>)>> {
            let mut entries = self.run(file)?.entries()?;
            entries.retain(|entry| is_kept(*entry));
            if entries.len() as u64 == file.rows {
                return Ok(None);
            }
            let new = (!entries.is_empty()).then(|| self.write_index(&entries, file.parts));
            Ok(Some((file.clone(), new.transpose()?)))
        };
        let files = self.state.files_of(Table::Index).par_iter();
        let rewritten: Vec<_> = files.map(rewrite).collect::<Result<_>>()?;
        let (old, new): (Vec<_>, Vec<_>) = rewritten.into_iter().flatten().unzip();
        self.replace(&old, new.into_iter().flatten().collect());
        Ok(())
    }
}

/// What the rows of a store need of its index.
struct Needed<'t> {
    /// The files of each table in the order of their parts, by the table's number.
    tables: HashMap<u8, Vec<LiveFile>>,
    tie_keys: &'t HashSet<Id>,
}

struct LiveFile {
    parts: (u32, u32),
    /// The keys of its rows, if it was read. Otherwise all entries that lead to it stay.
    keys: Option<HashSet<Id>>,
}

impl<'t> Needed<'t> {
    /// Reads the files `to_read` of `view`.
    fn new(view: &View, to_read: &[DataFile], tie_keys: &'t HashSet<Id>) -> Result<Self> {
        let describe = |file: &DataFile| {
            let mut keys = None;
            if to_read.contains(file) {
                let entries = view.entries_of(file)?;
                keys = Some(entries.into_iter().map(Id::from_bits).collect());
            }
            let parts = file.parts;
            Ok((file.table, LiveFile { parts, keys }))
        };
        let files = view.state.files.par_iter().with_max_len(1);
        let mut tables = HashMap::<u8, Vec<LiveFile>>::default();
        for (table, file) in files.map(describe).collect::<Result<Vec<_>>>()? {
            // The entries under the index's own number are those of inputs, and lead to no file.
            if table != Table::Index {
                tables.entry(table.index_number()).or_default().push(file);
            }
        }
        Ok(Self { tables, tie_keys })
    }

    fn has(&self, entry: u128) -> bool {
        let (key, part) = (Id::from_bits(entry), entry as u32);
        if table_number(entry) == Table::Ties.index_number() {
            return self.tie_keys.contains(&key);
        }
        let Some(files) = self.tables.get(&table_number(entry)) else {
            return false;
        };
        match files.get(files.partition_point(|file| file.parts.1 < part)) {
            Some(file) if file.parts.0 <= part => {
                file.keys.as_ref().is_none_or(|keys| keys.contains(&key))
            }
            _ => false,
        }
    }
}
