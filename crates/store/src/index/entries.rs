//! What the index must have for a file.

use foldhash::HashSet;
use runlake_formats::id::Id;
use runlake_formats::rows::{
    Annotation, Bookmark, Call, Embedding, Fact, FailedCall, Memory, Message, PriceFile, Reject,
    Run, Sighting, Tombstone, ToolCall,
};
use runlake_formats::text::Text;

use super::{ALIASED, alias, entry};
use crate::schema::{Table, column};
use crate::{DataFile, FORMAT_VERSION, Result, StoredRow, View, index_entries};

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
    pub(super) fn entries_of(&self, file: &DataFile) -> Result<Vec<u128>> {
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
            Table::Annotations => self.entries_of_rows::<Annotation>(file)?,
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
}
