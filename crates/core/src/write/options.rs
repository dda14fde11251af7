//! The options of one ingest.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use runlake_formats::id::Id;
use runlake_formats::reader::Given;
use runlake_formats::text::Text;
use runlake_json::time::Time;
use runlake_models::FieldOverrides;
use tokio_util::sync::CancellationToken;

use crate::Progress;

/// What to add to, and leave out of, the records of one ingest. A record keeps what it first arrived with.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct IngestOptions {
    /// The key of every record, in place of its own.
    pub key: Option<String>,
    /// Labels for every record.
    pub labels: BTreeMap<String, String>,
    /// The model of calls that name none.
    pub model: Option<String>,
    /// The time of records that have none.
    pub time: Option<DateTime<Utc>>,
    /// Fields to keep or drop.
    pub fields: FieldOverrides,
    /// Store ids, times, counts and names, and no prompt, reply or tool text.
    pub no_text: bool,
    /// A watch also follows the paths of this user's coding agents, those that appear later among them.
    pub watches_agents: bool,
    /// Is told the bytes read.
    pub progress: Progress,
    /// Ends the ingest early, without an error. All that was read is committed, with what a pipe has at hand.
    pub stop: CancellationToken,
}

impl IngestOptions {
    crate::builders! {
        with_key: key = Some(impl Into<String>),
        with_model: model = Some(impl Into<String>),
        with_time: time = Some(DateTime<Utc>),
        with_fields: fields = FieldOverrides,
        with_no_text: no_text = bool,
        with_watches_agents: watches_agents = bool,
        with_progress: progress = Progress,
        with_stop: stop = CancellationToken,
    }

    /// Adds one of [`labels`](Self::labels).
    #[must_use]
    pub fn with_label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(name.into(), value.into());
        self
    }

    /// Whether it gives the records what only their first ingest can: a key, model, time or other fields.
    pub(crate) fn changes_more_than_labels(&self) -> bool {
        self.key.is_some()
            || self.model.is_some()
            || self.time.is_some()
            || self.fields != FieldOverrides::new()
    }

    pub(crate) fn given(&self) -> Given {
        Given {
            key: self.key.as_deref().map(Text::from),
            labels: self.labels.clone(),
            model: self.model.as_deref().map(Text::from),
            time: self.time.map(Time::from),
            ..Given::default()
        }
    }

    /// Stands for all that it adds to the records or leaves out of them. `None` if there is nothing.
    pub(crate) fn digest(&self) -> Option<Id> {
        let dropped = Vec::from_iter(self.fields.rules().filter(|(_, is_kept)| !is_kept));
        let given = self.given().text();
        if given.is_none() && dropped.is_empty() && !self.no_text {
            return None;
        }
        serde_json::to_vec(&(given, dropped, self.no_text))
            .ok()
            .map(Id::of)
    }
}
