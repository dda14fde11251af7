//! The store: immutable files, and a numbered [`log`] that says which of them are live.
//!
//! Readers take a [`View`] of one commit. Writers change a [`Draft`] inside [`Store::transact`],
//! which commits all of it or none, and starts again if another writer came first.
//!
//! Programs use the `runlake` crate; the items here are public only so that it can, and may change in any release.

#![warn(unreachable_pub)]
#![cfg_attr(
    not(test),
    warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)
)]
#![forbid(unsafe_code)]

mod check;
mod compact;
mod draft;
pub mod error;
mod filter;
mod finder;
pub mod index;
mod join;
pub mod leb128;
mod log;
mod lookup;
pub mod months;
pub mod parquet;
pub mod portable;
mod remove;
mod row;
pub mod schema;
pub mod sealed;
pub mod settings;
mod sizes;
mod splice;
pub mod storage;
pub mod sync;
pub mod texts;
mod update;
mod vacuum;

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use rayon::prelude::*;
use runlake_formats::id::Id;
use runlake_formats::rows::PriceFile;
use runlake_json::redact::RULES_VERSION;
use tokio_util::sync::CancellationToken;

pub use self::error::{Error, ErrorKind, Result};
pub use self::row::{StoredRow, index_entries};
pub use crate::compact::CompactSummary;
pub use crate::draft::{Draft, Encoded};
pub use crate::finder::Finder;
pub use crate::log::{DataFile, FORMAT_VERSION, State};
use crate::parquet::Source;
use crate::schema::{Stored, Table};
use crate::sealed::Files;
use crate::settings::Settings;
pub use crate::sizes::Sizes;
use crate::storage::{Guard, Lock, MARKER, MARKER_TEXT, Overlay, Storage, Temporary};
use crate::sync::lock;
use crate::texts::{Assembler, Fetcher, Layout};
pub use crate::vacuum::Sweep;

/// The SQL prompt's history, in the store's folder.
pub const HISTORY: &str = "history";
/// How many races in a row a writer may lose before it gives up.
const ATTEMPTS: u32 = 200;

#[derive(Debug, Clone)]
pub struct Store {
    pub files: Arc<Files>,
    /// The state that was last read, from which the next read goes on.
    known: Arc<Mutex<State>>,
    /// Held by the one of this handle's clones that is writing.
    turn: Arc<Mutex<()>>,
    /// There in a handle [for one operation](Self::for_one_operation) on a bucket.
    operation: Option<SettingsFile>,
}

/// The settings file, once it has been read.
type SettingsFile = Arc<OnceLock<Settings>>;

/// The store as of one commit. On a local disk, its files stay for as long as it does.
#[derive(Debug, Clone)]
pub struct View {
    pub files: Arc<Files>,
    pub state: State,
    settings_file: SettingsFile,
    _pin: Option<Arc<Guard>>,
}

impl View {
    /// A file's rows as users see them.
    pub fn source(&self, file: &DataFile) -> Result<Source> {
        Ok(self.stored(file)?.assembled_by(self.assembler(file.table)))
    }

    /// A file's rows as they are stored, with [`texts`] apart.
    pub fn stored(&self, file: &DataFile) -> Result<Source> {
        Source::sealed(self.files.open(&file.name)?)?.with_layout(self.layout(file.table))
    }

    pub fn layout(&self, table: Table) -> Layout {
        Layout::new(table, self.state.format_version)
    }

    /// `None` for a table that is stored as users see it.
    pub fn assembler(&self, table: Table) -> Option<Assembler> {
        let fetcher = match table.stored_in() {
            Table::Documents => None,
            Table::Messages | Table::ToolCalls => Some(Fetcher::from_view(self)),
            _ => return None,
        };
        let layout = self.layout(table);
        Some(Assembler { layout, fetcher })
    }

    /// As they are stored.
    pub fn rows<R: StoredRow>(&self, file: &DataFile) -> Result<Vec<R>> {
        let mut rows = Vec::with_capacity(file.rows as usize);
        for batch in self.stored(file)?.scan(None) {
            rows.extend(R::decode(&batch?)?);
        }
        Ok(rows)
    }

    pub fn count(&self, table: Table) -> u64 {
        self.state
            .files_of(table)
            .iter()
            .map(|file| file.rows)
            .sum()
    }

    /// Whether some documents or tombstones have the ids that format version 1 gave.
    pub fn has_v1_ids(&self) -> bool {
        self.state.format_version == 1 || self.state.meta.has_v1_ids
    }

    /// Whether some may have the ids that the second credential rules gave.
    pub fn has_second_rules_ids(&self) -> bool {
        !self.state.meta.lacks_second_rules_ids
    }

    /// Whether some documents have not passed today's credential rules.
    pub fn has_unscanned(&self) -> bool {
        let meta = &self.state.meta;
        meta.unscanned > 0
            || (meta.unscanned_by < RULES_VERSION && self.count(Table::Documents) > 0)
    }

    /// Whether all its rows are as today's readers and `settings` give them. Otherwise a rebuild is due.
    pub fn is_derived_with(&self, settings: &Settings) -> bool {
        let today = settings.digest();
        let digests = &self.state.meta.derived_with;
        digests.iter().all(|digest| *digest == today)
    }

    /// The rows that have any of `ids` as their id or as a key.
    pub fn rows_with<R: StoredRow>(&self, ids: impl IntoIterator<Item = Id>) -> Result<Vec<R>> {
        Finder::new(self).find(ids)
    }

    /// What `pick` makes of the rows of a whole table.
    pub fn pick<R: StoredRow, T: Send>(
        &self,
        pick: impl Fn(R) -> Option<T> + Sync,
    ) -> Result<Vec<T>> {
        self.pick_from(self.state.files_of(R::TABLE), pick)
    }

    /// The same for some of its files.
    pub fn pick_from<R: StoredRow, T: Send>(
        &self,
        files: &[DataFile],
        pick: impl Fn(R) -> Option<T> + Sync,
    ) -> Result<Vec<T>> {
        let of_file = |file| Ok(self.rows(file)?.into_iter().filter_map(&pick).collect());
        let picked: Result<Vec<Vec<T>>> = files.par_iter().map(of_file).collect();
        Ok(picked?.into_iter().flatten().collect())
    }

    /// The rows, as they are stored, whose `doc_id` is among `ids`. It reads that column of the whole table.
    pub fn rows_from<R: StoredRow>(&self, ids: &foldhash::HashSet<Id>) -> Result<Vec<R>> {
        let of_file = |file| {
            let mut rows = Vec::new();
            self.stored(file)?.rows_where(
                "doc_id",
                |id| ids.contains(id),
                None,
                |batch| {
                    rows.extend(R::decode(&batch)?);
                    Ok(())
                },
            )?;
            Ok(rows)
        };
        let files = self.state.files_of(R::TABLE).par_iter();
        Ok(files.map(of_file).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Its files that `other` lacks: those of `table`, or else of all tables.
    pub fn files_beyond(&self, other: &Self, table: Option<Table>) -> Vec<DataFile> {
        let shared = foldhash::HashSet::from_iter(other.state.files.iter().map(|file| &file.name));
        let files = table.map_or(&self.state.files[..], |table| self.state.files_of(table));
        files
            .iter()
            .filter(|file| !shared.contains(&file.name))
            .cloned()
            .collect()
    }

    /// The price data that the store keeps, if `prices update` has run.
    pub fn price_file(&self) -> Result<Option<PriceFile>> {
        let Some(file) = self.state.files_of(Table::Prices).last() else {
            return Ok(None);
        };
        Ok(PriceFile::decode(&self.source(file)?.row_group(0, None)?)?.pop())
    }

    fn file_settings(&self) -> Result<Settings> {
        if let Some(settings) = self.settings_file.get() {
            return Ok(settings.clone());
        }
        let settings = file_settings(&*self.files.storage)?;
        Ok(self.settings_file.get_or_init(|| settings).clone())
    }

    /// The settings file, filled up with what the log holds.
    pub fn settings(&self) -> Result<Settings> {
        let mut settings = self.file_settings()?;
        settings.fill_from(&self.state.meta.settings);
        Ok(settings)
    }

    /// The settings to read stored documents again with. They also have the types and labels that have left the file
    /// since the last rebuild, or else an erasure or a restore would drop the calls and labels that those gave.
    pub fn settings_as_read(&self) -> Result<Settings> {
        let mut settings = self.settings()?;
        settings.fill_from(&self.state.meta.read_under);
        Ok(settings)
    }

    /// Names the settings that hold although no file shows them and no command looks after them. runlake 0.2 took
    /// such from the exports that it ingested.
    pub fn hidden_settings(&self) -> Result<Vec<String>> {
        let mut hidden = self.state.meta.settings.clone();
        hidden.take_managed();
        // A program may have registered these.
        hidden.types.clear();
        // Every command asks, and in a bucket the file costs a request.
        if hidden == Settings::default() {
            return Ok(Vec::new());
        }
        let in_file = self.file_settings()?;
        let mut all = in_file.clone();
        all.fill_from(&hidden);
        Ok(all.names_not_in(&in_file))
    }
}

pub fn file_settings(storage: &dyn Storage) -> Result<Settings> {
    let bytes = storage.read(settings::FILE, None)?.unwrap_or_default();
    Settings::parse(&bytes, &storage.locate(settings::FILE))
}

impl Store {
    /// A handle that has not looked at the storage yet.
    pub fn at(storage: Arc<dyn Storage>) -> Self {
        Self::with_sizes(storage, Sizes::default())
    }

    /// An empty store that nothing is left of once its last handle and view are dropped, or the process ends.
    pub fn temporary(sizes: Sizes) -> Result<Self> {
        let store = Self::with_sizes(Arc::new(Temporary::default()), sizes);
        store.create()?;
        Ok(store)
    }

    pub fn with_sizes(storage: Arc<dyn Storage>, sizes: Sizes) -> Self {
        Self::from_files(Arc::new(Files::new(
            storage,
            sizes,
            CancellationToken::new(),
        )))
    }

    pub fn from_files(files: Arc<Files>) -> Self {
        Self {
            files,
            known: Arc::default(),
            turn: Arc::default(),
            operation: None,
        }
    }

    /// A handle on the same store whose reads and writes fail once `token` is cancelled.
    pub fn with_cancellation(&self, token: CancellationToken) -> Self {
        Self {
            files: Arc::new(self.files.with_cancellation(token)),
            ..self.clone()
        }
    }

    /// A handle on the same store that divides its work otherwise.
    pub fn with_other_sizes(&self, sizes: Sizes) -> Self {
        let mut files = self
            .files
            .with_cancellation(self.files.cancellation.clone());
        files.sizes = sizes;
        Self {
            files: Arc::new(files),
            ..self.clone()
        }
    }

    pub fn storage(&self) -> &dyn Storage {
        &*self.files.storage
    }

    /// A handle for one operation, such as an ingest. In a bucket, each look at the log or the settings costs requests.
    /// So there its views show the store as of its first look, with its own commits, until it loses a race or is told
    /// to [`catch_up`](Self::catch_up).
    pub fn for_one_operation(&self) -> Result<Self> {
        if self.storage().is_local() || self.operation.is_some() {
            return Ok(self.clone());
        }
        self.catch_up()?;
        Ok(Self {
            operation: Some(SettingsFile::default()),
            ..self.clone()
        })
    }

    /// A handle whose every view shows the latest commit, whoever made it.
    pub fn for_any_time(&self) -> Self {
        Self {
            operation: None,
            ..self.clone()
        }
    }

    /// Reads on to the latest commit.
    pub fn catch_up(&self) -> Result<State> {
        let known = lock(&self.known).clone();
        let began_at = known.commit;
        let state = State::load(self.storage(), known)?;
        let mut known = lock(&self.known);
        // Another thread may have come further meanwhile.
        if known.commit == began_at || known.version < state.version {
            *known = state.clone();
        }
        Ok(state)
    }

    fn latest(&self) -> Result<State> {
        let known = self.operation.as_ref().map(|_| lock(&self.known).clone());
        match known {
            Some(known) if known.version > 0 => Ok(known),
            _ => self.catch_up(),
        }
    }

    /// Readies the storage for writing, and makes a store there if it has none.
    pub fn create(&self) -> Result<()> {
        let storage = self.storage();
        let state = self.latest()?;
        let mark = || {
            let text = bytes::Bytes::from(format!("{MARKER_TEXT} {}\n", Id::random()));
            // A refusal needs no further request. After a failure, `create` tries again and finds out what became of it.
            storage
                .try_create(MARKER, text.clone())
                .or_else(|_| storage.create(MARKER, text))
        };
        if state.version == 0 || !storage.is_local() {
            // The second attempt is the test: a server that lets it through would let two writers both commit.
            if mark()? && !storage.is_local() && mark()? {
                if state.version == 0 {
                    storage.delete(MARKER)?;
                }
                return Err(Error::invalid(format!(
                    "the server of {} ignores conditional puts (If-None-Match), so writers could overwrite each other's commits",
                    storage.locate("")
                )));
            }
        }
        if state.version == 0 {
            let mut first = State {
                version: 1,
                ..State::default()
            };
            first.format_version = FORMAT_VERSION;
            first.meta.store_id = Id::random();
            first.meta.unscanned_by = RULES_VERSION;
            first.meta.lacks_second_rules_ids = true;
            // Losing this race means that the store exists. Holding the lock keeps `vacuum` off our scratch file.
            let _writing = storage.lock(MARKER, Lock::Exclusive);
            state.commit(&mut first, storage, true)?;
        }
        Ok(())
    }

    /// The latest commit.
    pub fn view(&self) -> Result<View> {
        let storage = self.storage();
        self.files.check_cancellation()?;
        let mut state = self.latest()?;
        if state.version == 0 {
            let place = storage.locate("");
            return Err(Error::not_found(format!(
                "there is no store at {place}; make one with `runlake ingest PATH --store {place}`, or read files directly with `--from PATH`"
            )));
        }
        // A shared lock on the entry pins its files, provided that it was still the latest once locked.
        loop {
            let pin = storage
                .lock(&log::entry_name(state.version), Lock::Shared)
                .map(Arc::new);
            if pin.is_none() || !state.catch_up(storage)? {
                return Ok(View {
                    files: self.files.clone(),
                    state,
                    settings_file: self.operation.clone().unwrap_or_default(),
                    _pin: pin,
                });
            }
        }
    }

    /// The settings and price data of a place that may have only a settings file, or nothing at all.
    pub fn terms_if_any(&self) -> Result<(Settings, Option<PriceFile>)> {
        if self.latest()?.version == 0 {
            return Ok((file_settings(self.storage())?, None));
        }
        let view = self.view()?;
        Ok((view.settings()?, view.price_file()?))
    }

    /// Runs `change` on the latest state for its result alone. Nothing is written to the store, and no writer waits.
    pub fn preview<T>(&self, change: impl FnOnce(&mut Draft) -> Result<T>) -> Result<T> {
        let view = self.view()?;
        let files = Files::new(
            Arc::new(Overlay::on(self.files.storage.clone())),
            self.files.sizes,
            self.files.cancellation.clone(),
        );
        let mut draft = Draft::after(&view.state, Arc::new(files));
        draft.is_preview = true;
        change(&mut draft)
    }

    /// Runs `change` on the latest state and commits the result; again from the start if another writer came first.
    pub fn transact<T>(&self, mut change: impl FnMut(&mut Draft) -> Result<T>) -> Result<T> {
        let storage = self.storage();
        // The log alone keeps writers apart. Taking turns on one machine only spares them the retries.
        let _turn = lock(&self.turn);
        let _writing = storage.lock(MARKER, Lock::Exclusive);
        for attempt in 0..ATTEMPTS {
            let before = self.view()?.state;
            let mut draft = Draft::after(&before, self.files.clone());
            let outcome =
                change(&mut draft).and_then(|value| draft.write_index_run().map(|()| value));
            if outcome.is_ok() && draft.commit(&before)? {
                if draft.state.commit != before.commit {
                    *lock(&self.known) = draft.state.clone();
                }
                self.files.forget_all_but(&draft.state.files);
                tracing::debug!(
                    version = draft.state.version,
                    files = draft.state.files.len(),
                    "transaction done"
                );
                return outcome;
            }
            draft.discard(&before);
            // Files that a rival's `erase` took away are no reason to fail.
            if outcome.is_err()
                && matches!(
                    log::read(storage, before.version + 1),
                    Ok(log::Slot::Free) | Err(_)
                )
            {
                return outcome;
            }
            tracing::debug!(attempt, "another writer committed first");
            std::thread::sleep(Duration::from_millis(rand::random_range(
                0..20 << attempt.min(6),
            )));
            self.catch_up()?;
        }
        Err(Error::unavailable(format!(
            "other writers committed first {ATTEMPTS} times in a row; nothing was lost, try again"
        )))
    }
}
