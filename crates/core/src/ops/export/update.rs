//! Bringing a locked folder up to date.
//!
//! 1. Each partition's content is summed up, reading only the store's files that are new since the last export. Late,
//!    corrected and erased rows all change a sum; compaction changes none.
//! 2. The partitions that differ are entered in a journal, and a [`TableWriter`] writes those of their files that
//!    [`renewal`] cannot keep.
//! 3. The [`manifest`] is written, and the journal removed.

use std::collections::BTreeSet;

use rayon::prelude::*;
use runlake_formats::id::Id;
use runlake_store::storage::{JOURNAL, MANIFEST, Storage};
use runlake_store::{Error, Result, View};

use super::inputs::{self, FromFiles};
use super::partition::{self, Layout, folder};
use super::plan::{Planned, Unit, UnitRows};
use super::renewal::{self, Stale};
use super::write::{TableWriter, is_our_file};
use super::{ExportOptions, ExportedTable, backup, outdated, refusal};
use crate::manifest::{self, COSTS, ColumnEntry, Contents, Journal, Manifest, TableManifest};

/// What is to be done for one table.
struct Work<'p> {
    planned: &'p Planned,
    old: TableManifest,
    /// What each of its units brings.
    contents: Vec<Contents>,
    stale: Stale,
}

pub(super) fn update(
    view: &View,
    storage: &dyn Storage,
    planned: &[Planned],
    to_remove: &BTreeSet<String>,
    files: Option<&FromFiles>,
    options: &ExportOptions,
) -> Result<Vec<ExportedTable>> {
    let origin = view.state.meta.store_id;
    let before: Option<Manifest> = manifest::read(storage, MANIFEST)?;
    let unfinished: Option<Journal> = manifest::read(storage, JOURNAL)?;
    let is_foreign = before
        .as_ref()
        .is_some_and(|manifest| manifest.origin != origin)
        || unfinished
            .as_ref()
            .is_some_and(|journal| journal.origin != origin);
    let mut manifest = before.clone().unwrap_or_default();
    manifest
        .tables
        .extend(manifest.costs.take().map(|costs| (COSTS.into(), costs)));
    let mut journal = unfinished.unwrap_or_default();
    if !options.replace {
        let refusal = if is_foreign {
            Some(refusal::FOREIGN.into())
        } else {
            refusal::find(storage, &manifest, &journal, planned, files, view)?
        };
        if let Some(refusal) = refusal {
            return Err(Error::invalid(format!("{} {refusal}", storage.locate(""))));
        }
    }

    // What cannot be kept is treated as an interrupted export's work: rewritten if wanted, else removed.
    let is_unwanted = |name: &String| is_foreign || to_remove.contains(name);
    let cannot_stay = |name: &String, table: &mut TableManifest| {
        is_unwanted(name) || has_other_layout(name, table, planned)
    };
    for (name, table) in manifest.tables.extract_if(.., cannot_stay) {
        let (_, unfinished) = journal.tables.entry(name).or_default();
        unfinished.extend(table.files.into_iter().map(|file| file.partition));
    }
    let mut all_work = Vec::new();
    for table in planned {
        let name = &table.layout.name;
        let old = manifest.tables.remove(name).unwrap_or_default();
        let (selection, unfinished) = journal.tables.entry(name.clone()).or_default();
        let mut spoiled = unfinished.clone();
        spoiled.extend(outdated::damaged(
            storage,
            name,
            &old.files,
            options.verify,
        )?);
        let work = Work::new(table, old, spoiled)?;
        *selection = table.layout.selection.clone();
        *unfinished = work.stale.all();
        all_work.push(work);
    }
    journal.tables.retain(|_, (_, stale)| !stale.is_empty());
    journal.origin = origin;
    if !journal.tables.is_empty() {
        write_journal(storage, &journal)?;
    }

    let mut summary = Vec::new();
    for work in all_work {
        let (table, exported) = work.run(storage, view.state.version)?;
        journal.tables.remove(&exported.table);
        manifest.tables.insert(exported.table.clone(), table);
        summary.push(exported);
    }
    // A table that an earlier export left half written stays in the journal until it is exported again.
    for (name, (_, stale)) in journal.tables.extract_if(.., |name, _| is_unwanted(name)) {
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
    inputs::record(&mut manifest, planned, files);
    manifest.costs = manifest.tables.remove(COSTS);
    if before.as_ref() != Some(&manifest) {
        let json = serde_json::to_vec_pretty(&manifest).map_err(Error::internal)?;
        storage.replace(MANIFEST, json.into(), true)?;
    }
    if journal.tables.is_empty() {
        storage.delete(JOURNAL)?;
    } else {
        write_journal(storage, &journal)?;
    }
    Ok(summary)
}

impl<'p> Work<'p> {
    fn new(planned: &'p Planned, old: TableManifest, spoiled: BTreeSet<String>) -> Result<Self> {
        let layout = &planned.layout;
        let units = planned.units.par_iter();
        let contents: Vec<_> = units
            .map(|unit| contents_of(unit, layout, &old))
            .collect::<Result<_>>()?;
        let changed = changed_partitions(layout, &old, &contents);
        Ok(Self {
            planned,
            old,
            contents,
            stale: Stale { changed, spoiled },
        })
    }

    /// Writes the table's files as of `commit`, and removes those that they replace.
    fn run(self, storage: &dyn Storage, commit: u64) -> Result<(TableManifest, ExportedTable)> {
        let Self {
            planned,
            old,
            mut contents,
            stale,
        } = self;
        let Planned {
            layout,
            units,
            query,
        } = planned;
        let is_first = is_first(&old);
        let (mut files, mut tranches) = renewal::plan(old.files, &stale, units, &contents);
        if files.is_empty() && tranches.is_empty() {
            tranches.push([(layout.partition_of(None), Vec::new())].into());
        }
        let writer = TableWriter::new(layout, storage, units, &files, is_first);
        let new = writer.write(&tranches)?;
        for (place, sums) in writer.into_contents() {
            contents[place] = sums;
        }
        let written = new.len() as u64;
        files.extend(new);
        sweep(storage, &layout.name, &stale.all(), |path| {
            files.iter().any(|file| file.path == path)
        })?;
        files.sort_by(|a, b| a.path.cmp(&b.path));
        let rows = files.iter().map(|file| file.rows).sum();
        tracing::info!(table = layout.name, rows, written, "exported");
        let exported = ExportedTable {
            table: layout.name.clone(),
            rows,
            files: files.len() as u64,
            written,
        };
        let names = units
            .iter()
            .map(|unit| unit.name.clone().unwrap_or_default());
        let table = TableManifest {
            commit,
            query: query.clone(),
            options: layout.selection.clone(),
            schema: columns(layout),
            rows,
            files,
            sources: names.zip(contents).collect(),
        };
        Ok((table, exported))
    }
}

fn write_journal(storage: &dyn Storage, journal: &Journal) -> Result<()> {
    let json = serde_json::to_vec(journal).map_err(Error::internal)?;
    storage.replace(JOURNAL, json.into(), true)
}

/// Whether the exported `table` is planned with other options or columns.
fn has_other_layout(name: &str, table: &TableManifest, planned: &[Planned]) -> bool {
    let mut layouts = planned.iter().map(|table| &table.layout);
    layouts.any(|layout| {
        layout.name == name
            && (layout.selection != table.options || columns(layout) != table.schema)
    })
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
    if let Some(known) = unit.name.as_ref().and_then(|name| old.sources.get(name)) {
        return Ok(known.clone());
    }
    match &unit.rows {
        UnitRows::Written { entry, .. } => Ok([(entry.partition.clone(), Id::of(name))].into()),
        UnitRows::ToRead(open) if !unit.is_compared || is_first(old) => {
            layout.contents_by_name(&open()?, name)
        }
        UnitRows::ToRead(open) => layout.contents(&open()?),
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
        partition::add(&mut sums, partition, *sum);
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
