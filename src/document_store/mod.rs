//! The library's front door. Each method hands over to the module that does the work.

pub(crate) mod annotated;
mod choose;
#[cfg(feature = "cluster")]
mod cluster;
mod costs;
mod dataset;
mod erase;
mod from_paths;
mod label;
mod prices;
mod settings;
mod sql;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use runlake_core::batches::texts;
use runlake_core::manifest::Exported;
use runlake_core::ops::export;
use runlake_core::ops::ingest::ingest;
use runlake_core::ops::migrate::migrate;
use runlake_core::ops::restore::restore;
use runlake_core::ops::verify::verify;
use runlake_core::source::{Found, Input, discover};
use runlake_core::write::check_types;
use runlake_formats::id::Id;
use runlake_sql::query::Engine;
use runlake_store::{HISTORY, Sizes, Store, View, storage};

pub use self::erase::{Erase, Prune};
pub use self::from_paths::{FromPathsOptions, Purpose};
pub use self::label::MapSummary;
pub use self::prices::PriceData;
pub use self::sql::Query;
use crate::{
    CancellationToken, CompactSummary, ExportOptions, ExportedTable, IngestOptions, IngestSummary,
    Progress, RebuildOptions, RebuildSummary, RestoreSummary, Result, Transcript, VerifySummary,
};

/// A store of agent records, in a folder or under an `s3://` URL.
///
/// A handle is cheap to clone, and every call sees the latest commit. Methods that run SQL are
/// `async` and need a Tokio runtime. Those that say "Blocks" work on all cores until they are done:
/// from async code, call them through `tokio::task::spawn_blocking`.
#[derive(Debug, Clone)]
pub struct DocumentStore {
    pub(crate) store: Store,
    pub(crate) engine: Engine,
    /// For a store that was made from files, what was read of them.
    from_files: Option<Arc<export::FromFiles>>,
}

impl DocumentStore {
    /// Opens the store at `location`, making one if there is none. Blocks.
    pub fn open(location: impl AsRef<Path>) -> Result<Self> {
        let store = Self::at(location.as_ref())?;
        store.store.create()?;
        Ok(store)
    }

    /// Opens the store at `location` without writing anything. Blocks.
    pub fn open_existing(location: impl AsRef<Path>) -> Result<Self> {
        let store = Self::at(location.as_ref())?;
        store.store.view()?;
        Ok(store)
    }

    /// An empty store that goes when its last handle and stream are dropped, or the process ends in any way. It lies
    /// in memory and in temporary files that have no name. Blocks.
    pub fn temporary() -> Result<Self> {
        Ok(Self::from_store(Store::temporary(Sizes::default())?))
    }

    fn from_store(store: Store) -> Self {
        Self {
            store,
            engine: Engine::new(crate::queries::VIEWS),
            from_files: None,
        }
    }

    /// A handle that has not looked at `location` yet.
    pub(crate) fn at(location: &Path) -> Result<Self> {
        Ok(Self::from_store(Store::at(storage::open(location)?)))
    }

    /// Sets the memory that the queries of this handle and its clones may use together, before they spill to disk.
    /// The default is 2 GiB.
    #[must_use]
    pub fn with_memory_limit(mut self, bytes: usize) -> Self {
        self.engine.set_memory_limit(bytes);
        self
    }

    /// Makes this handle's work fail with [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled) soon after
    /// `token` is cancelled. What was committed by then stays, and other handles are not affected.
    #[must_use]
    pub fn with_cancellation(mut self, token: CancellationToken) -> Self {
        self.store = self.store.with_cancellation(token);
        self
    }

    /// The store's folder or URL. A temporary store has neither, and gives `(temporary)`.
    pub fn location(&self) -> PathBuf {
        self.store.storage().locate("").into()
    }

    /// Where a prompt keeps the queries typed at it, so that [`Self::erase`] removes them. `None` on S3, and for a
    /// temporary store.
    pub fn history_file(&self) -> Option<PathBuf> {
        let storage = self.store.storage();
        let is_folder = storage.is_local() && !storage.is_temporary();
        is_folder.then(|| self.location().join(HISTORY))
    }

    /// [`Self::open`] and [`Self::ingest`], except that a mistyped path leaves no empty store behind. Blocks.
    pub fn open_and_ingest(
        location: impl AsRef<Path>,
        paths: &[impl AsRef<Path>],
        options: &IngestOptions,
    ) -> Result<(Self, IngestSummary)> {
        let (mut store, summary) = Self::open_for_one_ingest(location.as_ref(), paths, options)?;
        store.store = store.store.for_any_time();
        Ok((store, summary))
    }

    /// The same, with a handle that in a bucket sees no later commit of another writer.
    pub(crate) fn open_for_one_ingest(
        location: &Path,
        paths: &[impl AsRef<Path>],
        options: &IngestOptions,
    ) -> Result<(Self, IngestSummary)> {
        let found = discover(paths)?;
        let store = Self::at(location)?.store.for_one_operation()?;
        store.create()?;
        let summary = ingest(&store, found, options, None)?;
        Ok((Self::from_store(store), summary))
    }

    /// Makes a new store at `location` from an export of `documents`: its records, settings, tombstones and price
    /// data, and each call's cost as it was. `progress` is told the bytes read. Blocks.
    pub fn restore(
        location: impl AsRef<Path>,
        export: impl AsRef<Path>,
        progress: &Progress,
    ) -> Result<(Self, RestoreSummary)> {
        let export = Exported::open(export.as_ref())?;
        let store = Self::at(location.as_ref())?;
        let summary = restore(&store.store, &export, progress)?;
        Ok((store, summary))
    }

    /// Ingests files, folders and `s3://` URLs. `-` is standard input. Of an export it takes the records, and neither
    /// settings nor erasures. Blocks.
    pub fn ingest(
        &self,
        paths: &[impl AsRef<Path>],
        options: &IngestOptions,
    ) -> Result<IngestSummary> {
        ingest(&self.store, discover(paths)?, options, None)
    }

    /// Ingests all that `reader` yields, as if it were a file called `name`. Blocks.
    pub fn ingest_reader(
        &self,
        name: &str,
        reader: impl Read + Send,
        options: &IngestOptions,
    ) -> Result<IngestSummary> {
        let found = Found {
            inputs: vec![Input::stream(name, reader)],
            ..Found::default()
        };
        ingest(&self.store, found, options, None)
    }

    /// Ingests what lies under `paths` into the store at `location`, and then whatever is added to them, until
    /// the options' `stop` is cancelled. `report` is told the outcome of each round; one that fails is tried again. Blocks.
    pub fn watch(
        location: impl AsRef<Path>,
        paths: &[impl AsRef<Path>],
        options: &IngestOptions,
        report: impl FnMut(Result<IngestSummary>),
    ) -> Result<()> {
        runlake_core::live::watch(|| Ok(Self::open(location)?.store), paths, options, report)
    }

    /// The record as it arrived, less credentials and dropped fields. Blocks.
    pub fn get(&self, doc_id: &str) -> Result<Option<String>> {
        let Some(id) = Id::parse(doc_id) else {
            return Ok(None);
        };
        let view = self.store.view()?;
        let mut record = None;
        for file in view.files_with(runlake_store::schema::Table::Documents, [id])? {
            let is_it = |other: &Id| *other == id;
            view.source(&file)?
                .rows_where("doc_id", is_it, Some(&["body", "raw"]), |row| {
                    record = texts(&row, 1)
                        .chain(texts(&row, 0))
                        .flatten()
                        .next()
                        .map(String::from);
                    Ok(())
                })?;
        }
        Ok(record)
    }

    /// One run as it happened. Any unique start of its id will do. Blocks.
    pub fn transcript(&self, run_id: &str) -> Result<Transcript> {
        runlake_core::ops::transcript::transcript(&self.store.view()?, run_id)
    }

    /// Lets this handle's queries read a CSV or Parquet file as the table `name`. The file is read now, into memory. Blocks.
    pub fn with_table(mut self, name: &str, file: impl AsRef<Path>) -> Result<Self> {
        self.engine.add_table(name, file.as_ref())?;
        Ok(self)
    }

    /// What [`Self::with_table`] left out of its files, such as rows of totals, or left as text, such as dates whose day
    /// and month could be swapped. A sentence each.
    pub fn table_notes(&self) -> &[String] {
        &self.engine.table_notes
    }

    /// Makes the folder or `s3://` prefix `out` equal to the tables, rewriting only what changed. For a store
    /// [from paths](Self::from_paths) it fails if a log that fed the folder is gone, unless the options say to replace it.
    pub async fn export(
        &self,
        out: impl AsRef<Path>,
        options: &ExportOptions,
    ) -> Result<Vec<ExportedTable>> {
        let mut export = export::Export::new(out.as_ref(), options, self.from_files.clone())?;
        loop {
            let view = self.view().await?;
            let queries = self.sql_store().export_queries(view.clone());
            if let Some(tables) = export.attempt(view, Some(&queries)).await? {
                return Ok(tables);
            }
        }
    }

    /// Derives every table again from `documents` with today's readers, settings and prices, and retries `rejects`. Blocks.
    pub fn rebuild(&self, options: &RebuildOptions) -> Result<RebuildSummary> {
        runlake_core::ops::rebuild::rebuild(&self.store, options)
    }

    /// Whether some rows were derived with other readers or settings than today's. Blocks.
    pub fn rebuild_is_due(&self) -> Result<bool> {
        needs_rebuild(&self.store.view()?)
    }

    /// Prunes what `[retention]` makes due, merges small files and removes dead ones. An ingest does this by itself when it is due. Blocks.
    pub fn compact(&self) -> Result<CompactSummary> {
        migrate(&self.store, &Progress::default())?;
        runlake_core::ops::prune::by_retention(&self.store)?;
        self.store.compact(true)
    }

    /// Checks the log, and every file's checksums and row count. Blocks.
    pub fn verify(&self) -> Result<VerifySummary> {
        verify(&self.store)
    }
}

pub(crate) fn needs_rebuild(view: &View) -> Result<bool> {
    let settings = view.settings()?;
    check_types(&settings.types)?;
    Ok(!view.is_derived_with(&settings))
}
