//! Choosing the documents to erase.

use runlake_core::erase::{Target, erase};
use runlake_core::id::Id;

use super::DocumentStore;
use crate::query::texts;
use crate::{EraseSummary, Result};

/// Griptape's prompt events name no structure, but their context or their calls do.
const OF_KEY: &str = "key = $1 OR (key IS NULL AND format = 'griptape' AND \
    (ends_with(context, ' ' || $1) OR doc_id IN (SELECT doc_id FROM usage WHERE key = $1)))";

/// The documents to erase.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Erase<'a> {
    /// Those of a key.
    Key(&'a str),
    /// Those for which an SQL condition on `documents` holds.
    Where(&'a str),
}

impl DocumentStore {
    /// Removes documents, and all that was derived from them, from every table and file, for good.
    pub async fn erase(&self, which: Erase<'_>) -> Result<EraseSummary> {
        self.erase_or_preview(which, false).await
    }

    /// What [`Self::erase`] would remove.
    pub async fn preview_erase(&self, which: Erase<'_>) -> Result<EraseSummary> {
        self.erase_or_preview(which, true).await
    }

    async fn erase_or_preview(&self, which: Erase<'_>, dry_run: bool) -> Result<EraseSummary> {
        let session = self.session().await?;
        let (condition, parameters) = match which {
            Erase::Key(key) => (OF_KEY.into(), vec![key.into()]),
            Erase::Where(condition) => (session.condition(condition)?, Vec::new()),
        };
        let query = format!("SELECT doc_id FROM documents WHERE {condition}");
        let mut batches = session.run(&query, parameters).await?.portable();
        let mut target = Target {
            ids: Default::default(),
            whole_keys: matches!(which, Erase::Key(_)),
        };
        while let Some(batch) = batches.next_batch().await? {
            target
                .ids
                .extend(texts(&batch, 0).flatten().filter_map(Id::parse));
        }
        let store = self.store.clone();
        tokio::task::spawn_blocking(move || erase(&store, &target, dry_run)).await?
    }
}
