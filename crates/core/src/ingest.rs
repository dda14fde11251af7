//! Adding files, streams and exports to a store.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use chrono::{DateTime, Utc};
use runlake_models::FieldOverrides;
use runlake_models::redact::RULES_VERSION;

use crate::readers::{Arrival, Given};
use crate::resolve::Wanted;
use crate::schema::Table;
use crate::source::{Found, Input};
use crate::store::Store;
use crate::text::Text;
use crate::time::Time;
use crate::write::chunk::Deriver;
use crate::write::{Account, IngestSummary, Log, commit_batch, pieces, pipeline};
use crate::{Error, Progress, Result, migrate, prune, restore};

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
    /// Is told the bytes read.
    pub progress: Progress,
}

impl IngestOptions {
    crate::builders! {
        with_key: key = Some(impl Into<String>),
        with_model: model = Some(impl Into<String>),
        with_time: time = Some(DateTime<Utc>),
        with_fields: fields = FieldOverrides,
        with_no_text: no_text = bool,
        with_progress: progress = Progress,
    }

    /// Adds one of [`labels`](Self::labels).
    #[must_use]
    pub fn with_label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(name.into(), value.into());
        self
    }

    /// Whether it adds anything to the records, or leaves anything out.
    fn changes_records(&self) -> bool {
        self.key.is_some()
            || !self.labels.is_empty()
            || self.model.is_some()
            || self.time.is_some()
            || self.fields != FieldOverrides::new()
    }
}

/// Ingests what was found. `resumed` is the state that the first input's log starts in.
pub fn ingest(
    store: &Store,
    found: Found,
    options: &IngestOptions,
    wanted: Wanted,
    resumed: Option<Log>,
) -> Result<IngestSummary> {
    let Found {
        mut inputs,
        exports,
        passed_over,
        failures,
    } = found;
    migrate::migrate(store, &options.progress)?;
    let mut account = Account::default();
    account.summary = IngestSummary {
        files: inputs.len() as u64,
        passed_over,
        failures,
        ..IngestSummary::default()
    };
    for export in exports {
        if options.changes_records() {
            return Err(Error::invalid(format!(
                "{} is an export, whose records keep the key, labels, model, time and fields that they were first given",
                export.display()
            )));
        }
        restore::restore(store, &export, options, &mut account)?;
    }

    let view = store.view()?;
    let settings = view.settings()?;
    crate::readers::check_types(&settings.types)?;
    let unchanged: foldhash::HashMap<_, _> = view
        .lookup(
            Table::Index,
            inputs.iter().filter_map(|input| input.fingerprint),
        )?
        .into_iter()
        .collect();
    inputs.retain(|input: &Input| {
        let records = input
            .fingerprint
            .and_then(|fingerprint| unchanged.get(&fingerprint));
        account.summary.known += records.map_or(0, |records| u64::from(*records));
        records.is_none()
    });
    let given = Given {
        key: options.key.as_deref().map(Text::from),
        labels: options.labels.clone(),
        model: options.model.as_deref().map(Text::from),
        time: options.time.map(Time::from),
        unlabelled: false,
    };
    let common = Arrival {
        ingested_at: Time::now(),
        given: given.text(),
        credential_rules: Some(RULES_VERSION),
        ..Arrival::default()
    };
    let deriver = Deriver {
        fields: &options.fields,
        wanted,
        common,
        past: (view.has_v1_ids() || view.count(Table::Tombstones) > 0).then(|| view.clone()),
        without_text: options.no_text,
        ..Deriver::of_stored(&settings)
    };
    deriver.known.ask(view);

    let done = AtomicU64::new(0);
    let total = inputs.iter().map(|input| input.size).sum();
    let work = |number, job: pieces::Job| {
        options.progress.report(
            done.fetch_add(job.progress, Ordering::Relaxed) + job.progress,
            total,
        );
        store.files.check_cancellation()?;
        deriver.job(number, job)
    };
    let sizes = store.files.sizes;
    // Without documents to fill a row group, a job is best kept inside a core's cache.
    let job_bytes = if wanted == Wanted::Everything {
        sizes.job_bytes
    } else {
        sizes.job_bytes / 4
    };
    pipeline::run(
        sizes.batch_bytes,
        pieces::Jobs::new(inputs, resumed, job_bytes),
        work,
        |chunks| commit_batch(store, chunks, &deriver, &mut account),
    )?;
    drop(deriver);
    let summary = account.close(&settings, &options.fields);
    if wanted == Wanted::Everything {
        prune::by_retention(store)?;
        store.compact(false)?;
    }
    tracing::info!(
        files = summary.files,
        new = summary.new,
        known = summary.known,
        rejected = summary.rejected,
        "ingested"
    );
    Ok(summary)
}
