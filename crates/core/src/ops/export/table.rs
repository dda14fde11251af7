//! Bringing one table of an export up to date: [`Work::new`] finds what differs, [`Work::write`] writes the files, and
//! [`Written::publish`] makes them the table's.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use rayon::prelude::*;
use runlake_formats::id::Id;
use runlake_store::Result;
use runlake_store::storage::Storage;

use super::delta::Log;
use super::partition::{self, Layout, folder};
use super::plan::{Planned, Unit, UnitRows};
use super::renewal::{self, Stale};
use super::sweep::{all_partitions, sweep};
use super::write::{Naming, TableWriter};
use super::{ExportedTable, verify};
use crate::manifest::{ColumnEntry, Contents, FileEntry, TableManifest};

/// What a Delta table has beyond its files.
pub(super) struct Delta<'a> {
    pub(super) log: Log<'a>,
    /// How long the files that it removes stay.
    pub(super) grace: Duration,
}

/// What is to be done for one table.
pub(super) struct Work<'a> {
    storage: &'a dyn Storage,
    planned: &'a Planned,
    old: TableManifest,
    /// What each of its units brings.
    contents: Vec<Contents>,
    pub(super) stale: Stale,
    delta: Option<Delta<'a>>,
    verifies: bool,
}

/// A table whose new files are there, beside the old ones.
pub(super) struct Written<'a> {
    storage: &'a dyn Storage,
    layout: &'a Layout,
    manifest: TableManifest,
    new_files: Vec<FileEntry>,
    /// The partitions that may have files that are no longer the table's.
    to_sweep: BTreeSet<String>,
    delta: Option<Delta<'a>>,
}

impl<'a> Work<'a> {
    /// `unfinished` are the partitions that an interrupted export was writing. If it `verifies`, it takes nothing in `old`
    /// on trust.
    pub(super) fn new(
        storage: &'a Arc<dyn Storage>,
        planned: &'a Planned,
        old: TableManifest,
        unfinished: &BTreeSet<String>,
        delta: Option<Delta<'a>>,
        verifies: bool,
    ) -> Result<Self> {
        let layout = &planned.layout;
        let mut spoiled = unfinished | &verify::by_listing(&**storage, &layout.name, &old.files)?;
        if let Some(Delta { log, .. }) = &delta {
            let unknown = old.files.iter().filter(|file| !log.describes(file));
            spoiled.extend(unknown.map(|file| file.partition.clone()));
            if verifies {
                log.verify_hint()?;
            }
        }
        let known = |unit: &Unit| old.sources.get(unit.name.as_ref()?);
        let contents = planned.units.par_iter().map(|unit| match known(unit) {
            Some(contents) if !verifies => Ok(contents.clone()),
            _ => contents_of(unit, layout, is_first(&old)),
        });
        let contents: Vec<_> = contents.collect::<Result<_>>()?;
        if verifies {
            for (unit, contents) in planned.units.iter().zip(&contents) {
                spoiled.extend(verify::differences(
                    known(unit).unwrap_or(contents),
                    contents,
                ));
            }
            spoiled = verify::by_reading(storage, layout, &old, spoiled)?;
        }
        let changed = changed_partitions(layout, &old, &contents);
        Ok(Self {
            storage: &**storage,
            planned,
            old,
            contents,
            stale: Stale { changed, spoiled },
            delta,
            verifies,
        })
    }

    /// Writes the table's files as of `commit`.
    pub(super) fn write(mut self, commit: u64) -> Result<Written<'a>> {
        let Planned {
            layout,
            units,
            query,
        } = self.planned;
        let is_first = is_first(&self.old);
        let (mut files, mut tranches) =
            renewal::plan(self.old.files, &self.stale, units, &self.contents);
        if files.is_empty() && tranches.is_empty() {
            tranches.push([(layout.partition_of(None), Vec::new())].into());
        }
        let naming = match self.delta {
            Some(_) => Naming::Random,
            None => Naming::first_free(&files),
        };
        let writer = TableWriter::new(layout, self.storage, units, naming, is_first);
        let new_files = writer.write(&tranches)?;
        for (place, sums) in writer.into_contents() {
            self.contents[place] = sums;
        }
        files.extend(new_files.iter().cloned());
        files.sort_by(|a, b| a.path.cmp(&b.path));

        let mut to_sweep = self.stale.all();
        if self.verifies {
            to_sweep.extend(all_partitions(self.storage, &layout.name)?);
        }
        let names = units
            .iter()
            .map(|unit| unit.name.clone().unwrap_or_default());
        let manifest = TableManifest {
            commit,
            query: query.clone(),
            options: layout.selection.clone(),
            schema: columns(layout),
            rows: files.iter().map(|file| file.rows).sum(),
            files,
            sources: names.zip(self.contents).collect(),
        };
        Ok(Written {
            storage: self.storage,
            layout,
            manifest,
            new_files,
            to_sweep,
            delta: self.delta,
        })
    }
}

impl Written<'_> {
    pub(super) fn is_delta(&self) -> bool {
        self.delta.is_some()
    }

    /// Removes the files that the new ones replace.
    pub(super) fn publish(self) -> Result<(TableManifest, ExportedTable)> {
        let (storage, table, files) = (self.storage, &self.layout.name, &self.manifest.files);
        match self.delta {
            Some(delta) => {
                // No commit may name a file that a power cut could take.
                let mut folders = BTreeSet::from_iter(
                    self.new_files
                        .iter()
                        .map(|file| folder(table, &file.partition)),
                );
                if !folders.is_empty() {
                    folders.extend([table.clone(), String::new()]);
                }
                folders
                    .iter()
                    .try_for_each(|folder| storage.settle(folder))?;
                delta.publish(storage, table, Some(self.layout), files, self.to_sweep)?;
            }
            None => sweep(storage, table, &self.to_sweep, |path| {
                files.iter().any(|file| file.path == path)
            })?,
        }
        let (rows, written) = (self.manifest.rows, self.new_files.len() as u64);
        tracing::info!(table, rows, written, "exported");
        let exported = ExportedTable {
            table: table.clone(),
            rows,
            files: files.len() as u64,
            written,
        };
        Ok((self.manifest, exported))
    }
}

impl Delta<'_> {
    /// Commits `files`, and then deletes what no reader needs any more. An interrupted export may have left files that no
    /// commit has in the partitions `to_sweep`.
    pub(super) fn publish(
        self,
        storage: &dyn Storage,
        table: &str,
        layout: Option<&Layout>,
        files: &[FileEntry],
        mut to_sweep: BTreeSet<String>,
    ) -> Result<()> {
        let Self { mut log, grace } = self;
        let has_changed = log.commit(layout, files)?;
        if grace.is_zero() {
            to_sweep.extend(all_partitions(storage, table)?);
        }
        to_sweep.extend(log.expire(grace));
        sweep(storage, table, &to_sweep, |path| log.needs(path))?;
        if has_changed {
            log.tidy()?;
        }
        Ok(())
    }
}

pub(super) fn columns(layout: &Layout) -> Vec<ColumnEntry> {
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

fn contents_of(unit: &Unit, layout: &Layout, is_first: bool) -> Result<Contents> {
    let name = unit.name.as_deref().unwrap_or_default();
    match &unit.rows {
        UnitRows::Written { entry, .. } => Ok([(entry.partition.clone(), Id::of(name))].into()),
        UnitRows::ToRead(open) if !unit.is_compared || is_first => {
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
    verify::differences(&was, &sums(layout, contents.iter()))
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
