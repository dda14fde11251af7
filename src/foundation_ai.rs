//! foundation_ai's session records, spelled as in its published docs, and [`MessageApi`] to keep them in a store.

use futures::TryStreamExt;
use runlake_core::batches::texts;
use runlake_core::ops::ingest::ingest;
use runlake_core::source::{Found, Input};
use runlake_core::write::Log;
use runlake_formats::formats::foundation_ai as reader;
use runlake_formats::rows::Document;
use runlake_json::json::Parsed;
pub use runlake_models::foundation_ai::*;
use runlake_models::shapes::foundation_ai as format;
use runlake_store::schema::Stored;

use crate::{DocumentStore, Error, IngestOptions, Result};

/// Persists a session's records by their kind. Conversation, observations and failed actions are
/// logs; working memory and reflection have one current value, and their earlier ones stay in `documents`.
///
/// Each append is one commit, on the disk when it returns.
///
/// ```
/// use runlake::DocumentStore;
/// use runlake::foundation_ai::{MessageApi, Messages, SessionRecord};
///
/// let session = MessageApi::new(DocumentStore::temporary()?, "session-1");
/// tokio::runtime::Runtime::new()?.block_on(async {
///     session.append(Messages::text("user", "When is high tide?")).await?;
///     session.append(SessionRecord::WorkingMemory { facts: vec!["It is at six.".into()] }).await?;
///     session.append(SessionRecord::WorkingMemory { facts: vec!["It is at seven.".into()] }).await?;
///
///     assert_eq!(session.conversation().await?.len(), 1);
///     assert_eq!(session.working_memory().await?, Some(vec!["It is at seven.".into()]));
///     Ok::<_, runlake::Error>(())
/// })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
pub struct MessageApi {
    store: DocumentStore,
    key: String,
}

impl MessageApi {
    /// The session that has, or will have, `key`.
    pub fn new(store: DocumentStore, key: impl Into<String>) -> Self {
        Self {
            store,
            key: key.into(),
        }
    }

    /// Appends one record. The same record appended twice is two events.
    pub async fn append(&self, record: impl Into<SessionRecord>) -> Result<()> {
        self.append_many([record.into()]).await
    }

    /// Appends records in order.
    pub async fn append_many(
        &self,
        records: impl IntoIterator<Item = SessionRecord>,
    ) -> Result<()> {
        let lines = records
            .into_iter()
            .map(|record| serde_json::to_string(&record).map(|line| line + "\n"));
        let lines = lines
            .collect::<Result<String, _>>()
            .map_err(Error::invalid)?;
        // The latest records say where the log stands: in a series of one call, or waiting for a tool.
        let query = "SELECT * FROM documents WHERE key = $1 AND format = $2 ORDER BY ingested_at DESC, source DESC, position DESC LIMIT 64";
        let latest = self
            .store
            .run(query, vec![self.key.as_str().into(), reader::FORMAT.into()])
            .await?
            .into_batch()
            .await?;
        let latest = Document::decode(&latest)?;
        let (position, arrived) = latest
            .first()
            .map(|last| (last.position, last.ingested_at))
            .unwrap_or_default();
        let mut log = Log::appending(&self.key, position, arrived);
        for document in latest.iter().rev() {
            reader::resume(
                &mut log.readers,
                Parsed::new(&document.body).root(),
                document.doc_id,
                document.context.as_deref(),
            );
        }
        let store = self.store.store.clone();
        let options = IngestOptions::default().with_key(&self.key);
        let found = Found {
            inputs: vec![Input::stream(
                runlake_core::write::APPENDED,
                std::io::Cursor::new(lines),
            )],
            ..Found::default()
        };
        let summary =
            tokio::task::spawn_blocking(move || ingest(&store, found, &options, Some(log)))
                .await??;
        summary.rejects.first().map_or(Ok(()), |reject| {
            Err(Error::invalid(format!("a record was refused: {reject}")))
        })
    }

    /// The messages, oldest first.
    pub async fn conversation(&self) -> Result<Vec<Messages>> {
        self.log(format::CONVERSATION, |record| {
            if let SessionRecord::Conversation { message } = record {
                Some(message)
            } else {
                None
            }
        })
        .await
    }

    /// What each observation record holds, oldest first.
    pub async fn observations(&self) -> Result<Vec<Vec<String>>> {
        self.log(format::OBSERVATION, entries).await
    }

    /// The errors, oldest first.
    pub async fn failed_actions(&self) -> Result<Vec<String>> {
        self.log(format::FAILED_ACTION, |record| {
            if let SessionRecord::FailedAction { error } = record {
                Some(error)
            } else {
                None
            }
        })
        .await
    }

    /// The current facts, if any were ever written.
    pub async fn working_memory(&self) -> Result<Option<Vec<String>>> {
        self.current(format::WORKING_MEMORY).await
    }

    /// The current reflections, if any were ever written.
    pub async fn reflection(&self) -> Result<Option<Vec<String>>> {
        self.current(format::REFLECTION).await
    }

    async fn log<T>(&self, kind: &str, pick: fn(SessionRecord) -> Option<T>) -> Result<Vec<T>> {
        self.read(
            "SELECT body FROM documents WHERE key = $1 AND record_type = $2 ORDER BY ingested_at, source, position",
            kind,
            pick,
        )
        .await
    }

    async fn current(&self, kind: &str) -> Result<Option<Vec<String>>> {
        Ok(self
            .read(
                "SELECT body FROM memory WHERE key = $1 AND record_type = $2",
                kind,
                entries,
            )
            .await?
            .pop())
    }

    async fn read<T>(
        &self,
        query: &str,
        kind: &str,
        pick: fn(SessionRecord) -> Option<T>,
    ) -> Result<Vec<T>> {
        let batches: Vec<_> = self
            .store
            .run(query, vec![self.key.as_str().into(), kind.into()])
            .await?
            .try_collect()
            .await?;
        let bodies = batches.iter().flat_map(|batch| texts(batch, 0).flatten());
        Ok(bodies
            .filter_map(|body| SessionRecord::of(Parsed::new(body).root()))
            .filter_map(pick)
            .collect())
    }
}

fn entries(record: SessionRecord) -> Option<Vec<String>> {
    match record {
        SessionRecord::WorkingMemory { facts: entries }
        | SessionRecord::Observation {
            observations: entries,
        }
        | SessionRecord::Reflection {
            reflections: entries,
        } => Some(entries),
        _ => None,
    }
}
