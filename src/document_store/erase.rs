//! Erasing and pruning.

use std::path::Path;

use chrono::{DateTime, Utc};
use runlake_core::manifest::Exported;
use runlake_core::ops::erase::{Target, erase};
use runlake_core::ops::merge::{erased_there, erased_there_keeping_usage};
use runlake_core::ops::prune::{prune, prune_chosen, prune_credentials};

use super::DocumentStore;
use crate::{EraseSummary, Error, PruneSummary, Result};

/// The records to erase.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Erase<'a> {
    /// Those of a key.
    Key(&'a str),
    /// Those for which an SQL condition on `documents` holds. There, `labels` also has those that a document inherits
    /// from its call, the spans above it, its session or its run.
    Where(&'a str),
    /// Those that had been erased from the store that an export was made from. With
    /// [`DocumentStore::erase_keeping_usage`], also those that had been erased in that way.
    ErasedIn(&'a Path),
}

/// What to prune.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Prune {
    /// The prompts, replies and tool text of the records from before this time.
    TextBefore(DateTime<Utc>),
    /// The credentials that today's rules find in any record.
    Credentials,
}

impl DocumentStore {
    /// Removes documents, and all that was derived from them, from every table and file, for good.
    pub async fn erase(&self, which: Erase<'_>) -> Result<EraseSummary> {
        self.erase_or_preview(which, false, false).await
    }

    /// What [`Self::erase`] would remove.
    pub async fn preview_erase(&self, which: Erase<'_>) -> Result<EraseSummary> {
        self.erase_or_preview(which, false, true).await
    }

    /// Removes the text and labels of documents for good. Their calls stay, so that no total changes.
    pub async fn erase_keeping_usage(&self, which: Erase<'_>) -> Result<EraseSummary> {
        self.erase_or_preview(which, true, false).await
    }

    /// Removes text or credentials from every table and file, for good. No total changes. Blocks.
    pub fn prune(&self, what: Prune) -> Result<PruneSummary> {
        self.prune_or_preview(what, false)
    }

    /// What [`Self::prune`] would remove. Blocks.
    pub fn preview_prune(&self, what: Prune) -> Result<PruneSummary> {
        self.prune_or_preview(what, true)
    }

    /// Removes the text of the records for which an SQL condition holds, as in [`Erase::Where`]. Their labels stay, and
    /// no total changes.
    pub async fn prune_where(&self, condition: &str) -> Result<PruneSummary> {
        self.prune_or_preview_where(condition, false).await
    }

    pub(crate) async fn prune_or_preview_where(
        &self,
        condition: &str,
        dry_run: bool,
    ) -> Result<PruneSummary> {
        let ids = self
            .condition(condition)
            .await?
            .documents_and_rejects()
            .await?;
        let store = self.store.clone();
        tokio::task::spawn_blocking(move || prune_chosen(&store, &ids, dry_run)).await?
    }

    /// Whether some records were stored under older credential rules, so that [`Prune::Credentials`] is due. Blocks.
    pub fn credential_prune_is_due(&self) -> Result<bool> {
        Ok(self.store.view()?.has_unscanned())
    }

    pub(crate) fn prune_or_preview(&self, what: Prune, dry_run: bool) -> Result<PruneSummary> {
        match what {
            Prune::TextBefore(until) => prune(&self.store, until, dry_run),
            Prune::Credentials => prune_credentials(&self.store, dry_run),
        }
    }

    pub(crate) async fn erase_or_preview(
        &self,
        which: Erase<'_>,
        keeps_usage: bool,
        dry_run: bool,
    ) -> Result<EraseSummary> {
        let target = self.target(which, keeps_usage).await?;
        let store = self.store.clone();
        tokio::task::spawn_blocking(move || erase(&store, &target, dry_run)).await?
    }

    async fn target(&self, which: Erase<'_>, keeps_usage: bool) -> Result<Target> {
        let condition = match which {
            Erase::Key(key) => self.of_key(key).await?,
            Erase::Where(sql) => self.condition(sql).await?,
            Erase::ErasedIn(export) => {
                let (view, export) = (self.view().await?, export.to_owned());
                let find = move || {
                    let export = Exported::open(&export)?;
                    let mut ids = erased_there(&view, &export)?;
                    if keeps_usage {
                        ids.extend(erased_there_keeping_usage(&view, &export)?);
                    }
                    Ok::<_, Error>(ids)
                };
                return Ok(Target {
                    ids: tokio::task::spawn_blocking(find).await??,
                    keeps_usage,
                    ..Target::default()
                });
            }
        };
        Ok(Target {
            ids: condition.documents_and_rejects().await?,
            map_rows: condition.map_rows().await?,
            keeps_usage,
        })
    }
}
