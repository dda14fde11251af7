//! Bringing a locked folder up to date.
//!
//! 1. Each partition's content is summed up, reading only the store's files that are new since the last export. Late,
//!    corrected and erased rows all change a sum; compaction changes none.
//! 2. The partitions that differ are entered in a journal, and each [`table`] writes and publishes its files.
//! 3. The [`manifest`] is written, and the journal removed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use rayon::prelude::*;
use runlake_store::storage::{JOURNAL, MANIFEST, Storage};
use runlake_store::{Error, Result, View};

use super::delta::Log;
use super::earlier::Earlier;
use super::inputs::{self, FromFiles};
use super::plan::Planned;
use super::sweep::{is_safe, sweep};
use super::table::{self, Delta, Work, Written};
use super::{ExportOptions, ExportedTable, backup, refusal, statements};
use crate::manifest::{self, COSTS, Journal, Manifest, TableManifest};

pub(super) struct Update<'a> {
    pub(super) view: &'a View,
    pub(super) storage: &'a Arc<dyn Storage>,
    pub(super) earlier: &'a Earlier,
    pub(super) planned: &'a [Planned],
    pub(super) to_remove: &'a BTreeSet<String>,
    pub(super) files: Option<&'a FromFiles>,
    pub(super) options: &'a ExportOptions,
}

impl<'a> Update<'a> {
    pub(super) fn run(&self) -> Result<Vec<ExportedTable>> {
        let storage = &**self.storage;
        let mut manifest = self.earlier.manifest.clone().unwrap_or_default();
        manifest
            .tables
            .extend(manifest.costs.take().map(|costs| (COSTS.into(), costs)));
        let mut journal = self.earlier.journal.clone().unwrap_or_default();
        self.check(&manifest, &journal)?;

        // What cannot be kept is treated as an interrupted export's work: rewritten if wanted, else removed.
        let cannot_stay = |name: &String, table: &mut TableManifest| {
            self.is_unwanted(name) || has_other_layout(name, table, self.planned)
        };
        for (name, table) in manifest.tables.extract_if(.., cannot_stay) {
            let (_, unfinished) = journal.tables.entry(name).or_default();
            unfinished.extend(table.files.into_iter().map(|file| file.partition));
        }
        let mut all_work = Vec::new();
        for table in self.planned {
            let name = &table.layout.name;
            let old = manifest.tables.remove(name).unwrap_or_default();
            let (selection, unfinished) = journal.tables.entry(name.clone()).or_default();
            let delta = self.delta(name, self.grace(table))?;
            let work = Work::new(
                self.storage,
                table,
                old,
                unfinished,
                delta,
                self.options.verify,
            )?;
            *selection = table.layout.selection.clone();
            *unfinished = work.stale.all();
            all_work.push(work);
        }
        journal.tables.retain(|_, (_, stale)| !stale.is_empty());
        journal.origin = self.view.state.meta.store_id;
        journal.delta = self.options.delta;
        if !journal.tables.is_empty() {
            write_journal(storage, &journal)?;
        }

        let mut summary = Vec::new();
        for (table, exported) in self.write_and_publish(all_work)? {
            journal.tables.remove(&exported.table);
            manifest.tables.insert(exported.table.clone(), table);
            summary.push(exported);
        }
        // A table that an earlier export left half written stays in the journal until it is exported again.
        for (name, (_, stale)) in journal
            .tables
            .extract_if(.., |name, _| self.is_unwanted(name))
        {
            match self.delta(&name, Duration::ZERO)? {
                // Its log stays, so that no engine ever meets a version number for the second time.
                Some(delta) => delta.publish(storage, &name, None, &[], stale)?,
                None => sweep(storage, &name, &stale, |_| false)?,
            }
        }
        summary.extend(self.to_remove.iter().map(|name| ExportedTable {
            table: name.clone(),
            ..ExportedTable::default()
        }));

        self.write_manifest(manifest)?;
        if journal.tables.is_empty() {
            storage.delete(JOURNAL)?;
        } else {
            write_journal(storage, &journal)?;
        }
        Ok(summary)
    }

    fn is_foreign(&self) -> bool {
        self.earlier.is_foreign(self.view.state.meta.store_id)
    }

    fn is_unwanted(&self, table: &str) -> bool {
        self.is_foreign() || self.to_remove.contains(table)
    }

    /// Fails if the folder holds what this export must not replace.
    fn check(&self, manifest: &Manifest, journal: &Journal) -> Result<()> {
        let storage = &**self.storage;
        let mut refusal =
            refusal::other_kind(storage, self.earlier, self.planned, self.options.delta)?;
        if refusal.is_none() && !self.options.replace {
            refusal = if self.is_foreign() {
                Some(refusal::FOREIGN.into())
            } else {
                refusal::find(
                    storage,
                    manifest,
                    journal,
                    self.planned,
                    self.files,
                    self.view,
                )?
            };
        }
        match refusal {
            Some(refusal) => Err(Error::invalid(format!("{} {refusal}", storage.locate("")))),
            None => Ok(()),
        }
    }

    /// `None` for a plain table, which the hidden one of costs always is.
    fn delta(&self, table: &str, grace: Duration) -> Result<Option<Delta<'a>>> {
        if !self.options.delta || table == COSTS || !is_safe(table) {
            return Ok(None);
        }
        let log = Log::read(&**self.storage, table)?;
        Ok(Some(Delta { log, grace }))
    }

    /// There is none if the old files of a table may hold what was erased, pruned or chosen away since.
    fn grace(&self, Planned { layout, query, .. }: &Planned) -> Duration {
        let old = self.earlier.table(&layout.name);
        let has_removal = old.map_or(0, |old| old.commit) < self.view.state.meta.last_removal;
        let has_other_options =
            old.is_some_and(|old| !refusal::is_same(&old.options, &layout.selection));
        let is_replaced = self.options.replace && old.is_some_and(|old| old.query != *query);
        if has_removal || has_other_options || is_replaced || self.is_foreign() {
            Duration::ZERO
        } else {
            self.options.grace
        }
    }

    fn write_and_publish(
        &self,
        all_work: Vec<Work>,
    ) -> Result<Vec<(TableManifest, ExportedTable)>> {
        let mut published = Vec::new();
        let mut waiting = Vec::new();
        for work in all_work {
            let written = work.write(self.view.state.version)?;
            // Readers of a plain table see some rows twice until it is published. Delta tables wait for each other, so that
            // they are apart for as short a time as can be.
            if written.is_delta() {
                waiting.push(written);
            } else {
                published.push(written.publish()?);
            }
        }
        let commits = waiting.into_par_iter().map(Written::publish);
        published.extend(commits.collect::<Result<Vec<_>>>()?);
        Ok(published)
    }

    /// `manifest` has its tables, with that of costs among them.
    fn write_manifest(&self, mut manifest: Manifest) -> Result<()> {
        manifest.delta = self.options.delta;
        manifest.format_version = if manifest.delta {
            manifest::DELTA_VERSION
        } else {
            manifest::PLAIN_VERSION
        };
        manifest.origin = self.view.state.meta.store_id;
        manifest.commit = self.view.state.version;
        manifest.restore = manifest
            .tables
            .get("documents")
            .filter(|table| table.options.columns.is_none())
            .map(|table| backup::for_restore(self.view, table.options.key.as_deref()))
            .transpose()?;
        inputs::record(&mut manifest, self.planned, self.files);
        manifest.costs = manifest.tables.remove(COSTS);
        statements::write(&**self.storage, &manifest)?;
        if self.earlier.manifest.as_ref() != Some(&manifest) {
            let json = serde_json::to_vec_pretty(&manifest).map_err(Error::internal)?;
            self.storage.replace(MANIFEST, json.into(), true)?;
        }
        Ok(())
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
            && (layout.selection != table.options || table::columns(layout) != table.schema)
    })
}
