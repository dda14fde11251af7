//! Keeping a folder of Parquet equal to the tables, as plain files or as [`delta`] tables.
//!
//! 1. [`plan`] settles which tables and columns are exported, and [`outdated`] adds those that must be.
//! 2. [`refusal`] says if the folder holds what this export must not replace.
//! 3. [`update`] writes the files that differ, and then the manifest.
//!
//! An export from files may have written its `documents` [`direct`]ly before all that.

mod backup;
mod delta;
mod destination;
mod direct;
mod earlier;
mod file;
mod inputs;
mod mode;
mod outdated;
mod partition;
mod plan;
mod refusal;
mod renewal;
mod statements;
mod sweep;
mod table;
mod update;
mod verify;
mod write;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use runlake_store::sync::{lock, with_own_threads};
use runlake_store::{Error, Result, View};
use serde::Serialize;

use self::backup::Costs;
use self::destination::Destination;
pub use self::direct::DirectExport;
use self::earlier::Earlier;
pub use self::inputs::{FromFiles, check_apart};
pub use self::plan::check_name;
use self::update::Update;
use crate::batches::BatchStream;
use crate::manifest::{COSTS, Partitioning};
use crate::time::TimeRange;

/// What to export.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ExportOptions {
    /// Tables and views. With none, and no queries, all but `tool_io` that the other options apply to.
    pub tables: Vec<String>,
    /// Queries, by the name of the table that each becomes.
    pub queries: BTreeMap<String, String>,
    /// How each table's folder is divided.
    pub partition: Partitioning,
    /// Only rows of this key.
    pub key: Option<String>,
    /// Only rows in this range.
    pub range: TimeRange,
    /// Only these columns, as `column` or `table.column`.
    pub columns: Vec<String>,
    /// Not these columns, written the same way.
    pub without: Vec<String>,
    /// Replace what was exported with other options, from another store, or from files that are gone.
    pub replace: bool,
    /// Read the files that are there, and write those again that do not hold the store's rows, whatever the manifest says.
    pub verify: bool,
    /// The Unix permissions of the files, such as `0o640`; folders follow. With none, those of the last export, and at first `0o600`.
    pub mode: Option<u32>,
    /// Write each table as a Delta Lake table.
    pub delta: bool,
    /// How long the files that a Delta table no longer has stay for its readers. With none, as in the last export, and at
    /// first an hour. After an erasure or a prune they go at once.
    pub grace: Option<Duration>,
}

impl ExportOptions {
    crate::builders! {
        with_tables: tables = [impl Into<String>],
        with_partition: partition = Partitioning,
        with_key: key = Some(impl Into<String>),
        with_range: range = impl Into<TimeRange>,
        with_columns: columns = [impl Into<String>],
        without_columns: without = [impl Into<String>],
        with_replace: replace = bool,
        with_verify: verify = bool,
        with_mode: mode = Some(u32),
        with_delta: delta = bool,
        with_grace: grace = Some(Duration),
    }

    /// Adds one of [`queries`](Self::queries).
    #[must_use]
    pub fn with_query(mut self, name: impl Into<String>, query: impl Into<String>) -> Self {
        self.queries.insert(name.into(), query.into());
        self
    }
}

/// What an export did to one table.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct ExportedTable {
    /// The table.
    pub table: String,
    /// The rows that its folder now holds.
    pub rows: u64,
    /// The files that its folder now holds.
    pub files: u64,
    /// How many of those were written this time.
    pub written: u64,
}

/// Runs the SQL that an export needs for its views and queries. The store's own tables need none.
#[async_trait]
pub trait Queries: Send + Sync {
    /// Whether the store's own tables should come through [`Self::read`] too, as they do on a cluster.
    fn reads_tables(&self) -> bool;

    async fn run(&self, query: &str) -> Result<BatchStream>;

    /// All the rows of a view or a table.
    async fn read(&self, name: &str) -> Result<BatchStream>;
}

/// One export to a folder, which it keeps locked from its first attempt until it is dropped.
pub struct Export {
    out: PathBuf,
    options: ExportOptions,
    /// Those that the store was made from, if it is a temporary one.
    files: Option<Arc<FromFiles>>,
    destination: Option<Destination>,
}

impl Export {
    pub fn new(out: &Path, options: &ExportOptions, files: Option<Arc<FromFiles>>) -> Result<Self> {
        if let Some(files) = &files {
            check_apart(&files.folders, out)?;
        }
        Ok(Self {
            out: out.into(),
            options: options.clone(),
            files,
            destination: None,
        })
    }

    /// Makes the folder equal to the tables of `view`. Without `queries`, only the store's own can be exported.
    ///
    /// `None` if another export of a later commit came first. This one would bring back what was erased in between, and
    /// must be attempted again with a new view.
    pub async fn attempt(
        &mut self,
        view: View,
        queries: Option<&dyn Queries>,
    ) -> Result<Option<Vec<ExportedTable>>> {
        let mut planned = plan::plan(&view, queries, &self.options).await?;
        let documents = self
            .files
            .as_ref()
            .and_then(|files| lock(&files.documents).take());
        let mut destination = match (self.destination.take(), documents) {
            (Some(locked), _) => locked,
            (None, Some(documents)) => documents.add_to(&mut planned),
            (None, None) => Destination::open(&self.out, self.options.mode)?,
        };
        let may_be_overtaken = !destination.is_locked() && self.files.is_none();
        // Without its manifest, an export from files cannot tell whether it loses rows.
        let may_start_over = self.options.replace || (self.options.verify && self.files.is_none());
        let own_view = view.clone();
        let (destination, earlier) = tokio::task::spawn_blocking(move || {
            destination.lock(&own_view)?;
            let earlier = Earlier::read(&*destination.storage, may_start_over)?;
            Ok::<_, Error>((destination, earlier))
        })
        .await??;
        let exported_commit = earlier
            .manifest
            .as_ref()
            .map_or(0, |manifest| manifest.commit);
        if may_be_overtaken && exported_commit > view.state.version {
            self.destination = Some(destination);
            return Ok(None);
        }

        let mut to_remove = outdated::add(&earlier, &view, queries, &mut planned).await?;
        if self.options.replace {
            // A table that the new options do not apply to, such as `rejects` under a key, must not stay as it was.
            let mut passed_over = plan::names(&view, &self.options)?;
            passed_over.retain(|name| planned.iter().all(|table| table.layout.name != *name));
            to_remove.extend(
                passed_over
                    .into_iter()
                    .filter(|name| earlier.table(name).is_some()),
            );
        }
        let (options, files) = (self.options.clone(), self.files.clone());
        tokio::task::spawn_blocking(move || {
            match backup::plan_costs(&view, &planned)? {
                Costs::Leave => {}
                Costs::Write(costs) => {
                    to_remove.remove(COSTS);
                    planned.push(*costs);
                }
                Costs::Remove => _ = to_remove.insert(COSTS.into()),
            }
            let update = Update {
                view: &view,
                storage: &destination.storage,
                earlier: &earlier,
                planned: &planned,
                to_remove: &to_remove,
                files: files.as_deref(),
                options: &options,
            };
            let mut tables = with_own_threads(|| update.run())?;
            tables.retain(|table| table.table != COSTS);
            if let Some(local) = &destination.with_mode
                && options.mode.is_some()
            {
                mode::apply(local)?;
            }
            // Giving up a lease blocks, and so belongs on this thread.
            drop(destination);
            Ok(Some(tables))
        })
        .await?
    }
}
