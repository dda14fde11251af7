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
use super::sweep::{all_partitions, is_safe, sweep};
use super::table::{self, Delta, Work, Written};
use super::{ExportOptions, ExportedTable, backup, refusal, statements};
use crate::manifest::{self, COSTS, Journal, Manifest, TableManifest};

/// As long as a store's own dead files stay in a bucket.
const DEFAULT_GRACE: Duration = Duration::from_secs(3600);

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
        let is_replacing = self.check(&manifest, &journal)?;
        manifest.grace = self.options.grace.or(manifest.grace);

        // What cannot be kept is treated as an interrupted export's work: rewritten if wanted, else removed.
        let cannot_stay = |name: &String, table: &mut TableManifest| {
            self.is_unwanted(name) || has_other_layout(name, table, self.planned)
        };
        for (name, table) in manifest.tables.extract_if(.., cannot_stay) {
            let (_, unfinished) = journal.tables.entry(name).or_default();
            unfinished.extend(table.files.into_iter().map(|file| file.partition));
        }
        manifest.forgotten = self.earlier.forgotten.clone();
        manifest.forgotten.retain(|name| !self.is_planned(name));
        for name in manifest
            .forgotten
            .extract_if(.., |name| self.is_unwanted(name))
        {
            let partitions = all_partitions(storage, &name)?;
            journal.tables.entry(name).or_default().1.extend(partitions);
        }
        // Every log is read before anything is written, since any of them may be refused.
        let mut unwanted = Vec::new();
        for name in journal
            .tables
            .keys()
            .filter(|name| self.is_unwanted(name) && !self.is_planned(name))
        {
            unwanted.push((name.clone(), self.delta(name, Duration::ZERO)?));
        }
        let mut all_work = Vec::new();
        for table in self.planned {
            let name = &table.layout.name;
            let old = manifest.tables.remove(name).unwrap_or_default();
            let (selection, unfinished) = journal.tables.entry(name.clone()).or_default();
            let grace = if is_replacing || self.may_withdraw(table) {
                Duration::ZERO
            } else {
                manifest.grace.unwrap_or(DEFAULT_GRACE)
            };
            let delta = self.delta(name, grace)?;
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
        // Any other table that an earlier export left half written stays in the journal until it is exported again.
        for (name, delta) in unwanted {
            let (_, stale) = journal.tables.remove(&name).unwrap_or_default();
            match delta {
                // Its log stays, so that no engine ever meets a version number for the second time.
                Some(delta) => delta.publish(storage, &name, None, &[], stale)?,
                None => sweep(storage, &name, &stale, |_| false)?,
            }
            summary.push(ExportedTable {
                table: name,
                ..ExportedTable::default()
            });
        }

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

    fn is_planned(&self, table: &str) -> bool {
        self.planned
            .iter()
            .any(|planned| planned.layout.name == table)
    }

    fn is_unwanted(&self, table: &str) -> bool {
        self.is_foreign() || self.to_remove.contains(table)
    }

    /// Whether this export replaces what another must not. Fails if it would, and was not told to.
    fn check(&self, manifest: &Manifest, journal: &Journal) -> Result<bool> {
        let storage = &**self.storage;
        let refuse = |reason| Err(Error::invalid(format!("{} {reason}", storage.locate(""))));
        if let Some(reason) =
            refusal::other_kind(storage, self.earlier, self.planned, self.options.delta)?
        {
            return refuse(reason);
        }
        let reason = if self.is_foreign() {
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
        match reason {
            Some(reason) if !self.options.replace => refuse(reason),
            _ => Ok(reason.is_some()),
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

    /// Whether the old files of a table may hold what was erased, pruned or chosen away since.
    fn may_withdraw(&self, Planned { layout, query, .. }: &Planned) -> bool {
        let last_removal = self.view.state.meta.last_removal;
        // The commits of two temporary stores cannot be compared.
        let Some(old) = self
            .earlier
            .table(&layout.name)
            .filter(|_| self.files.is_none() || last_removal == 0)
        else {
            return last_removal > 0;
        };
        let loses_column = old
            .schema
            .iter()
            .any(|column| layout.schema.index_of(&column.name).is_err());
        old.commit < last_removal || loses_column || (self.options.replace && old.query != *query)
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
