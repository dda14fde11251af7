//! Choosing the records to erase or prune.

use arrow::datatypes::FieldRef;
use chrono::{DateTime, Utc};
use datafusion::common::ScalarValue;
use foldhash::HashSet;
use runlake_core::erase::{Target, erase};
use runlake_core::id::Id;
use runlake_core::prune::{prune, prune_credentials};
use runlake_core::schema::Table;

use super::DocumentStore;
use crate::query::{Session, texts};
use crate::{EraseSummary, PruneSummary, Result};

/// Griptape's prompt events name no structure, but their context or their calls do.
const OF_KEY: &str = "key = $1 OR (key IS NULL AND format = 'griptape' AND \
    (ends_with(context, ' ' || $1) OR doc_id IN (SELECT doc_id FROM usage WHERE key = $1)))";

/// The columns of `documents` that are known of a reject.
const OF_REJECT: [(&str, &str); 10] = [
    ("doc_id", "reject_id"),
    ("key", "given ->> 'key'"),
    ("labels", "json_get_json(given, 'labels')"),
    ("created_at", "logged_at"),
    ("source", "source"),
    ("position", "position"),
    ("log", "log"),
    ("given", "given"),
    ("body", "TRY_CAST(bytes AS text)"),
    ("pruned_at", "pruned_at"),
];

/// The records to erase.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Erase<'a> {
    /// Those of a key.
    Key(&'a str),
    /// Those for which an SQL condition on `documents` holds.
    Where(&'a str),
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
        let session = self.session().await?;
        let (condition, parameters) = match which {
            Erase::Key(key) => (OF_KEY.into(), vec![key.into()]),
            Erase::Where(condition) => (session.condition(condition)?, Vec::new()),
        };
        let matching = async |rows: &str| {
            ids(
                &session,
                &format!("SELECT doc_id FROM {rows} AS documents WHERE {condition}"),
                parameters.clone(),
            )
            .await
        };
        let mut ids = matching("documents").await?;
        // Little is known of a reject, so a condition that holds where nothing is known says nothing of it.
        let no_id = format!("'{}'", Id::default());
        if matching(&rejects_as_documents(&[("doc_id", &no_id)]))
            .await?
            .is_empty()
        {
            ids.extend(matching(&rejects_as_documents(&OF_REJECT)).await?);
        }
        let store = self.store.clone();
        tokio::task::spawn_blocking(move || erase(&store, &Target { ids, keeps_usage }, dry_run))
            .await?
    }
}

/// A subquery with the columns of `documents` and a row for each reject. All but those that are `known` are null.
fn rejects_as_documents(known: &[(&str, &str)]) -> String {
    let column = |field: &FieldRef| {
        let name = field.name();
        match known.iter().find(|(column, _)| column == name) {
            Some((_, value)) => format!("{value} AS \"{name}\""),
            None => format!("arrow_cast(NULL, '{}') AS \"{name}\"", field.data_type()),
        }
    };
    let columns: Vec<String> = Table::Documents
        .schema()
        .fields()
        .iter()
        .map(column)
        .collect();
    format!("(SELECT {} FROM rejects)", columns.join(", "))
}

pub(super) async fn ids(
    session: &Session,
    query: &str,
    parameters: Vec<ScalarValue>,
) -> Result<HashSet<Id>> {
    let mut batches = session.run(query, parameters).await?.portable();
    let mut ids = HashSet::default();
    while let Some(batch) = batches.next_batch().await? {
        ids.extend(texts(&batch, 0).flatten().filter_map(Id::parse));
    }
    Ok(ids)
}
