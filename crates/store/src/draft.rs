//! The next state of a store, while a writer builds it.

use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::compute::{max, min};
use arrow::datatypes::{SchemaRef, TimestampMicrosecondType};
use bytes::Bytes;
use runlake_formats::id::Id;
use runlake_formats::rows::Quotes;
use runlake_json::time::Time;

use crate::parquet::Source;
use crate::schema::{Stored, Table, Value, Values};
use crate::sealed::{self, Files, Name};
use crate::texts::{Assembler, Layout};
use crate::{DataFile, FORMAT_VERSION, Result, State, View, index, parquet};

/// Rows of one table as Parquet, not yet in a file.
#[derive(Clone)]
pub struct Encoded {
    pub parquet: Bytes,
    rows: u64,
    times: Option<(Time, Time)>,
    text_since: Option<Time>,
    text_bytes: u64,
    pub(super) expects_repeats: bool,
    /// What the index files them under besides their ids: each `key` and `run_id`.
    pub aliases: Vec<Id>,
}

impl Encoded {
    pub fn from_rows<'a, 'r, R: Stored<'a> + 'r>(
        rows: impl IntoIterator<Item = &'r R>,
    ) -> Result<Self> {
        let rows: Vec<&R> = rows.into_iter().collect();
        Self::new(
            R::TABLE,
            R::TABLE.stored_schema(),
            &R::encode(&rows),
            rows.len(),
        )
    }

    pub(super) fn new(
        table: Table,
        schema: SchemaRef,
        columns: &[Values],
        rows: usize,
    ) -> Result<Self> {
        let column = |name: &str| columns.get(schema.index_of(name).ok()?);
        let times_in = |name: &str| match column(name) {
            Some(Values::Array(times)) => times.as_primitive_opt::<TimestampMicrosecondType>(),
            _ => None,
        };
        let times = table.time_column().and_then(times_in);
        let times = times.and_then(|times| Some((Time(min(times)?), Time(max(times)?))));
        let text_since = times_in("pruned_at").map(|pruned_at| {
            let ages = ["created_at", "ingested_at", "logged_at"].map(times_in);
            let age = |row| {
                let known = ages.iter().flatten().filter(|times| times.is_valid(row));
                known
                    .map(|times| times.value(row))
                    .min()
                    .unwrap_or(i64::MIN)
            };
            let whole = (0..rows).filter(|row| pruned_at.is_null(*row));
            Time(whole.map(age).min().unwrap_or(i64::MAX))
        });
        let aliases = index::aliases(table, |name| column(name)?.texts());
        let mut quoted = 0;
        for (field, values) in schema.fields().iter().zip(columns) {
            if let Values::Array(array) = values
                && field.name().ends_with("_quotes")
                && table != Table::Documents
            {
                let quotes = Quotes::read(array).into_iter().flatten().flatten();
                quoted += quotes.map(|quotes| quotes.bytes()).sum::<usize>();
            }
        }
        let own: usize = columns.iter().map(Values::text_bytes).sum();
        Ok(Self {
            parquet: parquet::encode(schema, columns)?,
            rows: rows as u64,
            times,
            text_since,
            text_bytes: (own + quoted) as u64,
            expects_repeats: false,
            aliases,
        })
    }

    /// The row group `group` of `file`, which is not decoded for this. What the log says of the file bounds its rows,
    /// and the index has their keys and runs already.
    pub(super) fn copied(file: &DataFile, source: &Source, group: usize) -> Result<Self> {
        let rows = source.rows(group) as u64;
        Ok(Self {
            parquet: source.copy_of(group)?,
            rows,
            times: file.times,
            text_since: file.text_since,
            text_bytes: file.text_bytes / file.rows.max(1) * rows,
            expects_repeats: file.expects_repeats,
            aliases: Vec::new(),
        })
    }

    /// The documents that it holds, as users see them.
    pub fn documents(&self) -> Result<Source> {
        let layout = Layout::new(Table::Documents, FORMAT_VERSION);
        let source = Source::in_memory(self.parquet.clone())?.with_layout(layout)?;
        Ok(source.assembled_by(Some(Assembler {
            layout,
            fetcher: None,
        })))
    }
}

/// Reads like a [`View`] that already shows the changes made to it.
pub struct Draft {
    view: View,
    /// The entry is to list every file, so that all entries before it can be emptied.
    pub stands_alone: bool,
    /// The changes will not be committed.
    pub(super) is_preview: bool,
    /// Index entries that are not in a file yet, and that lookups do not see.
    pub(super) unwritten: Vec<u128>,
}

impl std::ops::Deref for Draft {
    type Target = View;

    fn deref(&self) -> &View {
        &self.view
    }
}

impl Draft {
    pub(super) fn after(state: &State, files: Arc<Files>) -> Self {
        let state = State {
            version: state.version + 1,
            ..state.clone()
        };
        Self {
            view: View {
                files,
                state,
                settings_file: Arc::default(),
                _pin: None,
            },
            stands_alone: false,
            is_preview: false,
            unwritten: Vec::new(),
        }
    }

    pub fn meta(&mut self) -> &mut super::log::Meta {
        &mut self.view.state.meta
    }

    /// Drops every file, for the store to be written anew in today's format.
    pub fn start_over(&mut self) {
        let files = self.state.files.clone();
        self.replace(&files, Vec::new());
        self.unwritten.clear();
        self.view.state.format_version = FORMAT_VERSION;
        self.meta().numbering = Default::default();
        self.stands_alone = true;
    }

    /// Takes back all changes to files since `earlier`, whose files must all be committed.
    pub fn go_back_to(&mut self, earlier: &View) {
        let own = self.files_beyond(earlier, None);
        self.replace(&own, Vec::new());
        self.unwritten.clear();
        self.view.state.files = earlier.state.files.clone();
        self.meta().numbering = earlier.state.meta.numbering.clone();
    }

    /// Says that this commit erases or prunes something.
    pub fn note_removal(&mut self) {
        self.meta().last_removal = self.state.version;
    }

    /// The first of `count` unused part numbers.
    pub fn new_parts(&mut self, count: usize) -> u32 {
        self.view.state.next_part += count as u32;
        self.state.next_part - count as u32
    }

    /// Runs `aside`, which changes no other tables than `tables`, at the same time as `main`, which leaves those alone.
    pub fn beside<T: Send>(
        &mut self,
        tables: &[Table],
        aside: impl FnOnce(&mut Self) -> Result<()> + Send,
        main: impl FnOnce(&mut Self) -> Result<T> + Send,
    ) -> Result<T> {
        let mut other = Self {
            view: self.view.clone(),
            unwritten: Vec::new(),
            ..*self
        };
        let (outcome, done) = rayon::join(|| main(self), || aside(&mut other));
        // Even after an error, so that its files are discarded. A part need only be unique in its table.
        let state = &mut self.view.state;
        if tables.contains(&Table::Documents) {
            state.meta.numbering = std::mem::take(&mut other.view.state.meta.numbering);
        }
        state.next_part = state.next_part.max(other.state.next_part);
        let files = tables.iter().flat_map(|table| other.state.files_of(*table));
        state.change_files(|file| tables.contains(&file.table), files.cloned());
        self.unwritten.append(&mut other.unwritten);
        done.and(outcome)
    }

    /// Writes one file with a row group for each of `pieces`. It is not live until [`Self::replace`] adds it.
    pub fn write(&self, table: Table, parts: (u32, u32), pieces: &[Encoded]) -> Result<DataFile> {
        let (body, footer) =
            super::join::join(&Vec::from_iter(pieces.iter().map(|piece| &piece.parquet)))?;
        let times = pieces
            .iter()
            .filter_map(|piece| piece.times)
            .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        // Documents are most of a store, and a draft never reads its own.
        let name = if self.is_preview && table == Table::Documents {
            String::new()
        } else {
            self.files.write(self.state.version, table, body, &footer)?
        };
        Ok(DataFile {
            name,
            table,
            rows: pieces.iter().map(|piece| piece.rows).sum(),
            parts,
            times,
            keys: None,
            text_since: pieces.iter().map(|piece| piece.text_since).min().flatten(),
            text_bytes: pieces.iter().map(|piece| piece.text_bytes).sum(),
            expects_repeats: pieces.iter().any(|piece| piece.expects_repeats),
        })
    }

    pub fn replace(&mut self, old: &[DataFile], new: Vec<DataFile>) {
        if old.is_empty() && new.is_empty() {
            return;
        }
        let names: foldhash::HashSet<&str> = old.iter().map(|file| file.name.as_str()).collect();
        self.view
            .state
            .change_files(|file| names.contains(file.name.as_str()), new);
        // What this draft wrote and has replaced again, nobody else has seen.
        self.delete_own(old.iter());
    }

    fn delete_own<'f>(&self, files: impl Iterator<Item = &'f DataFile>) {
        for file in files.filter(|file| {
            Name::parse(&file.name).is_some_and(|name| name.version == self.state.version)
        }) {
            // `vacuum` gets whatever this misses.
            self.files
                .storage
                .delete(&format!("{}/{}", sealed::FOLDER, file.name))
                .ok();
        }
    }

    /// Returns false if another writer came first.
    pub(super) fn commit(&mut self, before: &State) -> Result<bool> {
        let unchanged = self.state.files == before.files
            && self.state.meta == before.meta
            && !self.stands_alone;
        Ok(unchanged
            || before.commit(
                &mut self.view.state,
                &*self.view.files.storage,
                self.stands_alone,
            )?)
    }

    /// Deletes the draft's files, unless its entry may be one that was committed and has been emptied or deleted since.
    pub(super) fn discard(self, before: &State) {
        if matches!(
            super::log::read(&*self.files.storage, before.version + 1),
            Ok(super::log::Slot::Free | super::log::Slot::Filled(_))
        ) && matches!(
            super::log::may_be_deleted(&*self.files.storage, before.version + 1),
            Ok(false)
        ) {
            self.delete_own(self.state.files.iter());
        }
    }
}
