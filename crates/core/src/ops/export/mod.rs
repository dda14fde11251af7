//! Keeping a folder of Parquet equal to the tables.
//!
//! 1. [`plan`] settles which tables and columns are exported, and [`outdated`] adds those that must be.
//! 2. [`refusal`] says if the folder holds what this export must not replace.
//! 3. [`mod@update`] writes the files that differ, and then the manifest.
//!
//! An export from files may have written its `documents` [`direct`]ly before all that.

mod backup;
mod destination;
mod direct;
mod file;
mod inputs;
mod mode;
mod outdated;
mod partition;
mod plan;
mod refusal;
mod renewal;
mod update;
mod write;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use runlake_store::sync::{lock, with_own_threads};
use runlake_store::{Result, View};
use serde::Serialize;

use self::backup::Costs;
use self::destination::Destination;
pub use self::direct::DirectExport;
pub use self::inputs::{FromFiles, check_apart};
pub use self::plan::check_name;
use self::update::update;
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
    /// Read the files that are there to their end, and write those again that fail their checksum.
    pub verify: bool,
    /// The Unix permissions of the files, such as `0o640`; folders follow. With none, those of the last export, and at first `0o600`.
    pub mode: Option<u32>,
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

/// Makes the folder `out` equal to the tables of `view`. Without `queries`, only the store's own can be exported.
/// `files` are those that the store was made from, if it is a temporary one.
pub async fn export(
    view: View,
    queries: Option<&dyn Queries>,
    files: Option<Arc<FromFiles>>,
    out: &Path,
    options: &ExportOptions,
) -> Result<Vec<ExportedTable>> {
    if let Some(files) = &files {
        check_apart(&files.folders, out)?;
    }
    let mut planned = plan::plan(&view, queries, options).await?;
    let mut destination = match files
        .as_ref()
        .and_then(|files| lock(&files.documents).take())
    {
        Some(documents) => documents.add_to(&mut planned),
        None => Destination::open(out, options.mode)?,
    };
    let storage = destination.storage.clone();
    let changes_mode = options.mode.is_some();
    let finding = (view.clone(), storage.clone());
    let outdated = tokio::task::spawn_blocking(move || {
        with_own_threads(|| outdated::find(&finding.0, &*finding.1))
    })
    .await??;
    let mut to_remove = outdated::add(outdated, &view, queries, &mut planned).await?;
    let options = options.clone();
    tokio::task::spawn_blocking(move || {
        match backup::plan_costs(&view, &planned)? {
            Costs::Leave => {}
            Costs::Write(costs) => {
                to_remove.remove(COSTS);
                planned.push(*costs);
            }
            Costs::Remove => _ = to_remove.insert(COSTS.into()),
        }

        destination.lock()?;
        let mut tables = with_own_threads(|| {
            update(
                &view,
                &*storage,
                &planned,
                &to_remove,
                files.as_deref(),
                &options,
            )
        })?;
        tables.retain(|table| table.table != COSTS);
        if let Some(local) = &destination.with_mode
            && changes_mode
        {
            mode::apply(local)?;
        }
        Ok(tables)
    })
    .await?
}
