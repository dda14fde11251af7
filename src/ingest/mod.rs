//! The write path. [`ingest`] takes inputs through these steps:
//!
//! 1. [`pieces`] reads them into jobs, which [`pipeline`] spreads over the cores.
//! 2. [`record`] checks, cleans and recognises each record, and [`log`] gives it its identity.
//! 3. [`chunk`] has the readers emit rows, and compresses the documents.
//! 4. [`commit`] adds a batch of chunks to the store; [`resolve`] settles the repeats among its rows.
//!
//! [`rebuild`], [`restore`] and [`erase`] feed stored documents through the same steps.

mod chunk;
mod commit;
mod erase;
mod known;
mod log;
mod pieces;
mod pipeline;
mod rebuild;
mod record;
mod resolve;
mod restore;
mod upsert;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use chrono::{DateTime, Utc};
use chunk::{Chunk, Deriver};
pub use erase::EraseSummary;
pub(crate) use erase::{Target, erase};
pub(crate) use log::Log;
pub(crate) use rebuild::rebuild;
pub use rebuild::{RebuildOptions, RebuildSummary, StoreTotals};
use resolve::Rules;
use upsert::Edits;

use crate::Result;
use crate::formats::{Arrival, Given, Wanted};
use crate::id::Id;
use crate::input::{Found, Input};
use crate::redact::FieldOverrides;
use crate::store::Store;
use crate::tables::{Reject, Row, Table};
use crate::text::Text;
use crate::time::Time;

/// How many rejects a summary describes.
const SHOWN_REJECTS: usize = 10;

/// Is told how much is done and, where known, how much there is in all.
#[derive(Clone)]
pub struct Progress(Arc<dyn Fn(u64, Option<u64>) + Send + Sync>);

impl Progress {
    /// `report` is called from worker threads.
    pub fn new(report: impl Fn(u64, Option<u64>) + Send + Sync + 'static) -> Self {
        Self(Arc::new(report))
    }

    pub(crate) fn report(&self, done: u64, total: Option<u64>) {
        self.0(done, total);
    }
}

impl Default for Progress {
    fn default() -> Self {
        Self::new(|_, _| ())
    }
}

impl std::fmt::Debug for Progress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Progress")
    }
}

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
    /// Is told the bytes read.
    pub progress: Progress,
}

/// What an ingest did.
#[derive(Debug, Clone, Default, serde::Serialize)]
#[non_exhaustive]
pub struct IngestSummary {
    /// Records that the store did not have.
    pub new: u64,
    /// Records that it had.
    pub known: u64,
    /// Records that could not be read, and are in `rejects`.
    pub rejected: u64,
    /// Records that were erased earlier and stay out.
    pub erased: u64,
    /// Files and streams read, or found unchanged.
    pub files: u64,
    /// Files in a folder that are not named like JSON, and stores or exports inside it.
    pub passed_over: u64,
    /// Credentials that were replaced by a marker.
    pub credentials_replaced: u64,
    /// Files whose last record is unfinished, and will be read next time.
    pub pending: Vec<String>,
    /// The first few rejects, as `file:line: reason`.
    pub rejects: Vec<String>,
    /// Files that could not be read. The others were still ingested.
    pub failures: Vec<String>,
}

impl IngestSummary {
    fn note_rejects(&mut self, rejects: &[Reject]) {
        self.rejected += rejects.len() as u64;
        self.rejects.extend(
            rejects
                .iter()
                .take(SHOWN_REJECTS)
                .map(|reject| format!("{}:{}: {}", reject.source, reject.line, reject.reason)),
        );
    }

    /// Adds what a committed chunk brought.
    fn absorb(&mut self, Chunk { ids, summary, .. }: Chunk) {
        self.new += ids.len() as u64;
        self.known += summary.known;
        self.rejected += summary.rejected;
        self.erased += summary.erased;
        self.credentials_replaced += summary.credentials_replaced;
        self.pending.extend(summary.pending);
        self.failures.extend(summary.failures);
        self.rejects.extend(summary.rejects.into_iter().take(SHOWN_REJECTS - self.rejects.len()));
    }
}

/// Ingests what was found. `resumed` is the state that the first input's log starts in.
pub(crate) fn ingest(
    store: &Store,
    found: Found,
    options: &IngestOptions,
    wanted: Wanted,
    resumed: Option<Log>,
) -> Result<IngestSummary> {
    let Found { mut inputs, exports, passed_over, failures } = found;
    let mut summary = IngestSummary { files: inputs.len() as u64, passed_over, failures, ..IngestSummary::default() };
    for export in exports {
        restore::restore(store, &export, options, &mut summary)?;
    }

    let view = store.view()?;
    let settings = view.settings()?;
    let unchanged: foldhash::HashMap<_, _> =
        view.lookup(Table::Index, inputs.iter().filter_map(|input| input.fingerprint))?.into_iter().collect();
    inputs.retain(|input: &Input| {
        let records = input.fingerprint.and_then(|fingerprint| unchanged.get(&fingerprint));
        summary.known += records.map_or(0, |records| u64::from(*records));
        records.is_none()
    });
    let given = Given {
        key: options.key.as_deref().map(Text::from),
        labels: options.labels.clone(),
        model: options.model.as_deref().map(Text::from),
        time: options.time.map(Time::from),
    };
    let common = Arrival { ingested_at: Time::now(), given: given.text(), ..Arrival::default() };
    let deriver = Deriver { fields: &options.fields, wanted, common, ..Deriver::of_stored(&settings) };
    deriver.known.ask(view);

    let (done, total) = (AtomicU64::new(0), inputs.iter().map(|input| input.size).sum());
    let work = |number, job: pieces::Job| {
        options.progress.report(done.fetch_add(job.progress, Ordering::Relaxed) + job.progress, total);
        deriver.job(number, job)
    };
    pipeline::run(pieces::Jobs::new(inputs, resumed, wanted), work, |chunks| {
        commit_batch(store, chunks, &deriver, &mut summary)
    })?;
    drop(deriver);
    if wanted == Wanted::Everything {
        store.compact(false)?;
    }
    Ok(summary)
}

fn commit_batch(store: &Store, mut chunks: Vec<Chunk>, deriver: &Deriver, summary: &mut IngestSummary) -> Result<()> {
    let rules = Rules { wanted: deriver.wanted, ..Rules::new(deriver.settings) };
    if !chunks.is_empty() && store.transact(|draft| commit::add(draft, &mut chunks, deriver, rules))? {
        deriver.known.ask(store.view()?);
    }
    chunks.into_iter().for_each(|chunk| summary.absorb(chunk));
    Ok(())
}

/// Commits rows of a table that is not derived, except those whose `owner` was erased.
pub(crate) fn add_rows<R: Row>(store: &Store, rows: Vec<R>, owner: fn(&R) -> Option<Id>) -> Result<()> {
    store.transact(|draft| {
        let (erased, mut entries) = (draft.present(Table::Tombstones, rows.iter().filter_map(owner))?, Vec::new());
        Edits::merging(rows.iter().filter(|row| owner(row).is_none_or(|id| !erased.contains(&id))).cloned())
            .apply(draft, &mut entries)?;
        draft.add_index_run(entries)
    })
}
