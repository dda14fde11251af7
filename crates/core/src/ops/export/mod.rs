//! Keeping a folder of Parquet equal to the tables.
//!
//! 1. [`plan`] settles which tables and columns are exported, and [`outdated`] adds those that must be.
//! 2. Each partition's content is summed up, reading only the store's files that are new since the
//!    last export. Late, corrected and erased rows all change a sum; compaction changes none.
//! 3. The partitions that differ are entered in a journal, and [`mod@write`] writes those of their files that
//!    [`renewal`] cannot keep.
//! 4. The [`manifest`] is written, and the journal removed.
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
mod renewal;
mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use rayon::prelude::*;
use runlake_formats::id::Id;
use runlake_store::schema::Table;
use runlake_store::storage::{MANIFEST, Storage};
use runlake_store::sync::{lock, with_own_threads};
use runlake_store::{Error, Result, View};
use serde::Serialize;

use self::backup::Costs;
use self::destination::Destination;
pub use self::direct::{DirectExport, WrittenDocuments};
pub use self::inputs::Reading;
use self::partition::{Layout, folder};
pub use self::plan::check_name;
use self::plan::{Planned, Unit};
use self::renewal::Stale;
use self::write::{TableWriter, is_our_file};
use crate::batches::BatchStream;
use crate::manifest::{
    self, COSTS, ColumnEntry, Contents, JOURNAL, Journal, Manifest, Partitioning, Selection,
    TableManifest,
};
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
pub async fn export(
    view: View,
    queries: Option<&dyn Queries>,
    reading: Option<Arc<Reading>>,
    out: &Path,
    options: &ExportOptions,
) -> Result<Vec<ExportedTable>> {
    let mut planned = plan::plan(&view, queries, options).await?;
    let documents = reading
        .as_ref()
        .and_then(|reading| lock(&reading.documents).take());
    let mut destination = match &documents {
        Some(documents) => documents.destination.clone(),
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
        let reading = reading.as_deref();
        destination.lock()?;
        let mut tables = with_own_threads(|| {
            update(
                &view, &*storage, &planned, documents, &to_remove, reading, &options,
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

/// Whether a table that was exported with `earlier` is the one that `now` asks for.
fn is_same(earlier: &Selection, now: &Selection) -> bool {
    /// A list of columns from an earlier format version can neither have these nor have left them out.
    #[rustfmt::skip]
    const SINCE_3: [&str; 9] = [
        "stop_reason", "kind", "call_id", "arguments_bytes", "result_bytes", "exit_code", "root_run_id", "total_cost_usd",
        "outcome",
    ];
    #[rustfmt::skip]
    const SINCE_2: [&str; 9] = [
        "follows", "pruned_at", "residue", "credential_rules", "inference_geo", "other_counts", "logged_at",
        "duration_ms", "parent_run_id",
    ];
    let mut as_before = now.clone();
    for added in [&[][..], &SINCE_3, &SINCE_2] {
        if let Some(columns) = &mut as_before.columns {
            // Two tables have had `call_id` from the start, as their first column.
            let mut is_leading = true;
            columns.retain(|column| {
                std::mem::take(&mut is_leading) || !added.contains(&column.as_str())
            });
        }
        if *earlier == as_before {
            return true;
        }
    }
    false
}

/// Why `planned` cannot go into a folder that holds one of them with other options.
fn other_options(manifest: &Manifest, journal: &Journal, planned: &[Planned]) -> Option<String> {
    let differs = |Planned { layout, .. }: &&Planned| {
        let earlier = [
            manifest
                .tables
                .get(&layout.name)
                .map(|table| &table.options),
            journal.tables.get(&layout.name).map(|table| &table.0),
        ];
        earlier
            .into_iter()
            .flatten()
            .any(|earlier| !is_same(earlier, &layout.selection))
    };
    Some(format!(
        "holds `{}` with other options (partition, key, time range or columns); choose another folder, or pass --replace",
        planned.iter().find(differs)?.layout.name
    ))
}

/// What is to be done for one table.
struct Work {
    old: TableManifest,
    /// The name of each source of its rows, and what that brings.
    names: Vec<String>,
    contents: Vec<Contents>,
    stale: Stale,
    /// Its files, if they are written already.
    ready: Option<WrittenDocuments>,
}

fn update(
    view: &View,
    storage: &dyn Storage,
    planned: &[Planned],
    mut documents: Option<WrittenDocuments>,
    to_remove: &BTreeSet<String>,
    reading: Option<&Reading>,
    &ExportOptions {
        replace, verify, ..
    }: &ExportOptions,
) -> Result<Vec<ExportedTable>> {
    let origin = view.state.meta.store_id;
    let before: Option<Manifest> = manifest::read(storage, MANIFEST)?;
    let unfinished: Option<Journal> = manifest::read(storage, JOURNAL)?;
    let foreign = before
        .iter()
        .map(|manifest| manifest.origin)
        .chain(unfinished.iter().map(|journal| journal.origin))
        .any(|other| other != origin);
    let mut manifest = before.clone().unwrap_or_default();
    manifest
        .tables
        .extend(manifest.costs.take().map(|costs| (COSTS.into(), costs)));
    let mut journal = unfinished.unwrap_or_default();
    if !replace {
        let mut refusal = if foreign {
            Some("was exported from another store or other files; choose another folder, or pass --replace".into())
        } else {
            other_options(&manifest, &journal, planned)
        };
        if let (None, Some(reading)) = (&refusal, reading) {
            let written = documents.as_ref().map_or(0, WrittenDocuments::rows);
            let count = view.count(Table::Documents) + written;
            refusal = inputs::loss(storage, &manifest, planned, reading, view, count)?.map(|loss| {
                format!(
                    "is left as it is, since {loss}; put them back, or pass --replace to drop their rows. To keep the rows of files that get deleted, ingest them and export the store"
                )
            });
        }
        if let Some(refusal) = refusal {
            return Err(Error::invalid(format!("{} {refusal}", storage.locate(""))));
        }
    }
    // What cannot be kept is treated as an interrupted export's work: rewritten if wanted, else removed.
    manifest.tables.retain(|name, table| {
        let layout = planned
            .iter()
            .map(|table| &table.layout)
            .find(|layout| layout.name == *name);
        let keep = !foreign
            && !to_remove.contains(name)
            && layout.is_none_or(|layout| {
                layout.selection == table.options && columns(layout) == table.schema
            });
        if !keep {
            journal
                .tables
                .entry(name.clone())
                .or_default()
                .1
                .extend(table.files.iter().map(|file| file.partition.clone()));
        }
        keep
    });

    let mut work = Vec::new();
    for Planned { layout, units, .. } in planned {
        let old = manifest.tables.remove(&layout.name).unwrap_or_default();
        let mut names = Vec::from_iter(
            units
                .iter()
                .map(|unit| unit.name.clone().unwrap_or_default()),
        );
        let mut contents = units
            .par_iter()
            .map(|unit| contents_of(unit, layout, &old))
            .collect::<Result<Vec<_>>>()?;
        let ready = documents.take_if(|_| layout.name == Table::Documents.name());
        if let Some(ready) = &ready {
            (names, contents) = ready.sources().into_iter().unzip();
        }
        let (selection, unfinished) = journal.tables.entry(layout.name.clone()).or_default();
        *selection = layout.selection.clone();
        let mut stale = Stale {
            changed: changed_partitions(layout, &old, &contents),
            spoiled: unfinished.clone(),
        };
        stale.spoiled.extend(outdated::damaged(
            storage,
            &layout.name,
            &old.files,
            verify,
        )?);
        *unfinished = stale.all();
        work.push(Work {
            old,
            names,
            contents,
            stale,
            ready,
        });
    }
    journal.tables.retain(|_, (_, stale)| !stale.is_empty());
    journal.origin = origin;
    if !journal.tables.is_empty() {
        storage.replace(
            JOURNAL,
            serde_json::to_vec(&journal)
                .map_err(Error::internal)?
                .into(),
            true,
        )?;
    }

    let mut summary = Vec::new();
    for (
        Planned {
            layout,
            units,
            query,
        },
        Work {
            old,
            names,
            mut contents,
            stale,
            ready,
        },
    ) in planned.iter().zip(work)
    {
        journal.tables.remove(&layout.name);
        let is_first = is_first(&old);
        let (mut files, mut tranches) = renewal::plan(old.files, &stale, units, &contents);
        let mut writer = TableWriter::new(layout, storage, units, &files);
        for (unit, sums) in units.iter().zip(&mut writer.contents) {
            *sums = (is_first && unit.is_compared).then(Mutex::default);
        }
        let mut new = ready.map_or(Ok(Vec::new()), |ready| ready.install(&writer))?;
        if files.is_empty() && new.is_empty() && tranches.is_empty() {
            tranches.push([(layout.partition_of(None), Vec::new())].into());
        }
        new.extend(writer.write(&tranches)?);
        for (own, sums) in contents.iter_mut().zip(&writer.contents) {
            if let Some(sums) = sums {
                *own = lock(sums).clone();
            }
        }
        let written = new.len() as u64;
        files.extend(new);
        sweep(storage, &layout.name, &stale.all(), |path| {
            files.iter().any(|file| file.path == path)
        })?;
        files.sort_by(|a, b| a.path.cmp(&b.path));
        let rows = files.iter().map(|file| file.rows).sum();
        tracing::info!(table = layout.name, rows, written, "exported");
        summary.push(ExportedTable {
            table: layout.name.clone(),
            rows,
            files: files.len() as u64,
            written,
        });
        let sources = names.into_iter().zip(contents).collect();
        let table = TableManifest {
            commit: view.state.version,
            query: query.clone(),
            options: layout.selection.clone(),
            schema: columns(layout),
            rows,
            files,
            sources,
        };
        manifest.tables.insert(layout.name.clone(), table);
    }
    // A table that an earlier export left half written stays in the journal until it is exported again.
    for (name, (_, stale)) in journal
        .tables
        .extract_if(.., |name, _| foreign || to_remove.contains(name))
    {
        sweep(storage, &name, &stale, |_| false)?;
    }
    summary.extend(to_remove.iter().map(|name| ExportedTable {
        table: name.clone(),
        ..ExportedTable::default()
    }));

    manifest.format_version = manifest::FORMAT_VERSION;
    manifest.origin = origin;
    manifest.commit = view.state.version;
    manifest.restore = manifest
        .tables
        .get("documents")
        .filter(|table| table.options.columns.is_none())
        .map(|table| backup::for_restore(view, table.options.key.as_deref()))
        .transpose()?;
    inputs::record(&mut manifest, planned, reading);
    manifest.costs = manifest.tables.remove(COSTS);
    if before.as_ref() != Some(&manifest) {
        storage.replace(
            MANIFEST,
            serde_json::to_vec_pretty(&manifest)
                .map_err(Error::internal)?
                .into(),
            true,
        )?;
    }
    if journal.tables.is_empty() {
        storage.delete(JOURNAL)?;
    } else {
        storage.replace(
            JOURNAL,
            serde_json::to_vec(&journal)
                .map_err(Error::internal)?
                .into(),
            true,
        )?;
    }
    Ok(summary)
}

fn columns(layout: &Layout) -> Vec<ColumnEntry> {
    layout
        .schema
        .fields()
        .iter()
        .map(|field| ColumnEntry {
            name: field.name().clone(),
            data_type: field.data_type().to_string(),
        })
        .collect()
}

fn contents_of(unit: &Unit, layout: &Layout, old: &TableManifest) -> Result<Contents> {
    let name = unit.name.as_deref().unwrap_or_default();
    match unit.name.as_ref().and_then(|name| old.sources.get(name)) {
        Some(known) => Ok(known.clone()),
        None if !unit.is_compared || is_first(old) => {
            layout.contents_by_name(&(unit.open)()?, name)
        }
        None => layout.contents(&(unit.open)()?),
    }
}

/// The first export of a table has nothing to compare its rows with. It sums them up as it writes them, and so reads
/// them only once.
fn is_first(old: &TableManifest) -> bool {
    old.files.is_empty() && old.sources.is_empty()
}

/// Those whose rows are not the ones that were exported, or that have no file yet.
fn changed_partitions(
    layout: &Layout,
    old: &TableManifest,
    contents: &[Contents],
) -> BTreeSet<String> {
    let mut was = sums(layout, old.sources.values());
    was.retain(|partition, _| old.files.iter().any(|file| file.partition == *partition));
    let now = sums(layout, contents.iter());
    let all = was.keys().chain(now.keys());
    all.filter(|partition| was.get(*partition) != now.get(*partition))
        .cloned()
        .collect()
}

/// The content of each partition. A table without rows has one, for its schema.
fn sums<'c>(layout: &Layout, sources: impl Iterator<Item = &'c Contents>) -> Contents {
    let mut sums = Contents::new();
    for (partition, sum) in sources.flatten() {
        sums.entry(partition.clone())
            .and_modify(|total| *total = total.plus(*sum))
            .or_insert(*sum);
    }
    if sums.is_empty() {
        sums.insert(layout.partition_of(None), Id::default());
    }
    sums
}

/// Deletes the files that runlake wrote in `partitions`, except those that are `current`.
fn sweep(
    storage: &dyn Storage,
    table: &str,
    partitions: &BTreeSet<String>,
    current: impl Fn(&str) -> bool,
) -> Result<()> {
    // The names come from files in the folder, which anyone may have edited.
    for partition in partitions.iter().filter(|partition| {
        ![table, partition]
            .iter()
            .any(|name| name.contains(['/', '\\', '.']))
    }) {
        let folder = folder(table, partition);
        let ours = storage
            .list(&folder)?
            .into_iter()
            .filter(|(name, _)| is_our_file(table, name))
            .map(|(name, _)| format!("{folder}/{name}"));
        ours.filter(|path| !current(path))
            .try_for_each(|path| storage.delete(&path))?;
        storage.settle(&folder)?;
    }
    if partitions.is_empty() {
        return Ok(());
    }
    storage.settle(table)?;
    storage.settle("")
}
