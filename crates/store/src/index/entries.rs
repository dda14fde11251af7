//! Holding the index to the rows: what it must have for a file, and what no row needs any more.

use foldhash::HashSet;
use rayon::prelude::*;
use runlake_formats::id::Id;
use runlake_formats::rows::{
    Bookmark, Call, Embedding, Fact, FailedCall, Memory, Message, PriceFile, Reject, Run, Sighting,
    Ties, Tombstone, ToolCall,
};
use runlake_formats::text::Text;

use super::{ALIASED, alias, entry, key};
use crate::schema::{Table, column};
use crate::{DataFile, Draft, FORMAT_VERSION, Result, StoredRow, View, index_entries};

impl View {
    /// Whether the index leads to every row of `file`: by its id, its keys, and its `key` and `run_id`.
    pub fn is_indexed(&self, file: &DataFile) -> Result<bool> {
        // Earlier format versions gave other ids and keys to derived rows, and the migration makes them anew.
        if self.state.format_version < FORMAT_VERSION && file.table != Table::Documents {
            return Ok(true);
        }
        let wanted = self.entries_of(file)?;
        let keys = wanted.iter().map(|entry| Id::from_bits(*entry));
        let mut found = HashSet::default();
        for (key, value) in self.lookup_keys(keys.map(|key| (key, key)).collect())? {
            found.insert(key.bits() | u128::from(value));
            // Any of the parts of a merged file will do for its first.
            if (file.parts.0..=file.parts.1).contains(&value) {
                found.insert(key.bits() | u128::from(file.parts.0));
            }
        }
        Ok(wanted.iter().all(|entry| found.contains(entry)))
    }

    /// All that the index must have for `file`.
    fn entries_of(&self, file: &DataFile) -> Result<Vec<u128>> {
        let mut entries = match file.table {
            Table::Index | Table::Ties | Table::ToolIo => return Ok(Vec::new()),
            Table::Documents => {
                self.entries_of_column(file, "doc_id", |id| Id::parse(id).unwrap_or_default())?
            }
            Table::Usage => self.entries_of_rows::<Call>(file)?,
            Table::FailedCalls => self.entries_of_rows::<FailedCall>(file)?,
            Table::Messages => self.entries_of_rows::<Message>(file)?,
            Table::ToolCalls => self.entries_of_rows::<ToolCall>(file)?,
            Table::Runs => self.entries_of_rows::<Run>(file)?,
            Table::Memory => self.entries_of_rows::<Memory>(file)?,
            Table::Rejects => self.entries_of_rows::<Reject>(file)?,
            Table::Embeddings => self.entries_of_rows::<Embedding>(file)?,
            Table::Facts => self.entries_of_rows::<Fact>(file)?,
            Table::Tombstones => self.entries_of_rows::<Tombstone>(file)?,
            Table::Prices => self.entries_of_rows::<PriceFile>(file)?,
            Table::Bookmarks => self.entries_of_rows::<Bookmark>(file)?,
            Table::Sightings => self.entries_of_rows::<Sighting>(file)?,
        };
        let schema = file.table.schema();
        for name in ALIASED {
            if schema.index_of(name).is_ok() {
                entries.extend(self.entries_of_column(file, name, |value| alias(name, value))?);
            }
        }
        Ok(entries)
    }

    fn entries_of_rows<R: StoredRow>(&self, file: &DataFile) -> Result<Vec<u128>> {
        let mut entries = Vec::new();
        for row in &self.rows::<R>(file)? {
            entries.extend(index_entries(row, file.parts.0));
        }
        Ok(entries)
    }

    fn entries_of_column(
        &self,
        file: &DataFile,
        name: &str,
        id: impl Fn(&str) -> Id,
    ) -> Result<Vec<u128>> {
        let mut entries = Vec::new();
        for batch in self.source(file)?.scan(Some(&[name])) {
            let mut values = column::<Option<Text>>(&batch?, name)?;
            values.dedup();
            for value in values.iter().flatten() {
                entries.push(entry(file.table, id(value), file.parts.0));
            }
        }
        Ok(entries)
    }

    /// The keys of the entries of `files`.
    fn keys_of(&self, files: &[DataFile]) -> Result<HashSet<Id>> {
        let entries = files.par_iter().map(|file| self.entries_of(file));
        let entries: Vec<_> = entries.collect::<Result<_>>()?;
        Ok(entries.into_iter().flatten().map(Id::from_bits).collect())
    }

    /// Those of `keys` that are the scope of a sighting's tie. Their entries lead to no file, so all files are read.
    fn tie_scopes_among(&self, keys: &HashSet<Id>) -> Result<HashSet<Id>> {
        let in_file = |file| {
            let mut found = HashSet::default();
            for batch in self.stored(file)?.scan(Some(&["ties"])) {
                let ties = column::<Ties>(&batch?, "ties")?;
                let scopes = ties.iter().flat_map(|ties| &ties.0);
                let scopes = scopes.map(|tie| key(Table::Ties, tie.scope));
                found.extend(scopes.filter(|scope| keys.contains(scope)));
            }
            Ok(found)
        };
        let files = self.state.files_of(Table::Sightings).par_iter();
        let found: Vec<_> = files.map(in_file).collect::<Result<_>>()?;
        Ok(found.into_iter().flatten().collect())
    }
}

impl Draft {
    /// Takes the keys out of the index that rows of `earlier` had, and that no row has now.
    pub fn remove_unused_keys(&mut self, earlier: &View) -> Result<()> {
        // A preview has not written its documents, and nobody will read its index.
        if self.is_preview {
            return Ok(());
        }
        self.write_index_run()?;
        let replaced = earlier.files_beyond(self, None);
        let written = self.files_beyond(earlier, None);
        let mut unused = &earlier.keys_of(&replaced)? - &self.keys_of(&written)?;

        // A row in any other file may be filed under the same key.
        let mut holders = Vec::new();
        for files in replaced.chunk_by(|a, b| a.table == b.table) {
            let table = files[0].table;
            let own = unused.iter().copied().filter(|id| key(table, *id) == *id);
            holders.extend(self.files_with(table, own)?);
        }
        holders.retain(|file| !written.contains(file));
        unused = &unused - &self.keys_of(&holders)?;
        if unused.iter().any(|id| key(Table::Ties, *id) == *id) {
            unused = &unused - &self.tie_scopes_among(&unused)?;
        }
        self.remove_from_index(unused)
    }
}
