//! Adding files, streams and exports to a store.

use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::RecordBatch;
use runlake_formats::reader::{Arrival, Wanted};
use runlake_formats::rows::Call;
use runlake_formats::text::Text;
use runlake_json::redact::RULES_VERSION;
use runlake_json::time::Time;
use runlake_store::schema::{Stored, Table};
use runlake_store::{Error, Result, Store};

use super::upkeep::Upkeep;
use super::{merge, migrate, prune};
use crate::manifest::Exported;
use crate::resolve::held::Settled;
use crate::resolve::{CallsByFormat, Derivation};
use crate::source::{Content, Failure, Found, Input, database};
pub use crate::write::IngestOptions;
use crate::write::chunk::Deriver;
use crate::write::latest::Latest;
use crate::write::pieces::{Job, Jobs};
use crate::write::{Account, Checker, IngestSummary, Log, bookmark, commit_batch, pipeline};

/// Ingests what was found, and does the upkeep that is due. `resumed` is the state that the first input's log starts in.
pub fn ingest(
    store: &Store,
    found: Found,
    options: &IngestOptions,
    wanted: Wanted,
    resumed: Option<Log>,
) -> Result<IngestSummary> {
    let summary = add(store, found, options, wanted, resumed)?;
    if wanted == Wanted::Everything && !options.stop.is_cancelled() {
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

/// [`ingest`] without the upkeep.
pub fn add(
    store: &Store,
    found: Found,
    options: &IngestOptions,
    wanted: Wanted,
    resumed: Option<Log>,
) -> Result<IngestSummary> {
    let write = |settled: Settled, derivation: Derivation| match wanted {
        Wanted::Everything => Ok(CallsByFormat::default()),
        _ => store.transact(|draft| settled.write(draft, derivation)),
    };
    read(store, found, options, wanted, resumed, write)
}

/// Reads what was found for its calls alone, and returns what `sum` makes of each batch of them. They have the columns
/// of `usage`. Only those that do not fit in memory go to `store`, which is temporary, and are not given to `sum`.
/// Their names may hold credentials, and their ids may be hashes of some.
pub fn sum<S: Send>(
    store: &Store,
    found: Found,
    options: &IngestOptions,
    sum: impl Fn(&RecordBatch) -> Result<S> + Sync,
) -> Result<(IngestSummary, Vec<S>)> {
    let mut sums = Vec::new();
    let add_up = |settled: Settled, derivation: Derivation| {
        let of_calls = |_, calls: Vec<Box<Call>>| {
            sum(&Call::batch(&Vec::from_iter(
                calls.iter().map(Box::as_ref),
            ))?)
        };
        let calls;
        (sums, calls) = settled.for_each_priced_batch(
            &store.view()?,
            derivation,
            store.files.sizes.shard_rows(),
            of_calls,
        )?;
        Ok(calls)
    };
    let summary = read(store, found, options, Wanted::Sums, None, add_up)?;
    Ok((summary, sums))
}

/// Commits what was found, except for the calls that were held in memory, which go to `sink`.
fn read(
    store: &Store,
    found: Found,
    options: &IngestOptions,
    wanted: Wanted,
    resumed: Option<Log>,
    sink: impl FnOnce(Settled, Derivation) -> Result<CallsByFormat>,
) -> Result<IngestSummary> {
    let Found {
        inputs,
        exports,
        folders,
        passed_over,
        failures,
        is_watched,
    } = found;
    if let Some(export) = exports.first()
        && options.changes_more_than_labels()
    {
        return Err(Error::invalid(format!(
            "{} is an export, whose records keep the key, model, time and fields that they were first given",
            export.display()
        )));
    }
    let exports: Vec<Exported> = exports
        .iter()
        .map(|export| Exported::open(export))
        .collect::<Result<_>>()?;
    migrate::migrate(store, &options.progress)?;
    let mut account = Account::default();
    account.summary = IngestSummary {
        files: inputs.len() as u64,
        failures,
        ..IngestSummary::default()
    };
    let latest = Latest::new(store);
    let settings = latest.view()?.settings()?;
    crate::write::check_types(&settings.types)?;
    let digest = options.digest();
    let checker = Checker::new(options);
    let of_stored = || Deriver {
        without_text: options.no_text,
        checker: digest.map(|_| &checker),
        ..Deriver::of_stored(&store.files, &settings)
    };
    let mut unlabelled = Vec::new();
    for export in &exports {
        latest.forget();
        unlabelled.push(merge::merge(
            store,
            export,
            options,
            of_stored(),
            &mut account,
        )?);
    }

    let mut inputs = with_sessions(inputs, &mut account.summary.failures);
    // A file that was read under other options is read again, to see whether its records are as these ask.
    if let Some(digest) = digest {
        for input in &mut inputs {
            input.fingerprint = input.fingerprint.map(|file| file.and_id(digest));
        }
    }
    let fingerprints = || inputs.iter().filter_map(|input| input.fingerprint);
    let unchanged: foldhash::HashMap<_, _> = latest
        .ask(|view| view.lookup(Table::Index, fingerprints()))?
        .into_iter()
        .collect();
    inputs.retain(|input: &Input| {
        let records = input
            .fingerprint
            .and_then(|fingerprint| unchanged.get(&fingerprint));
        account.summary.known += records.map_or(0, |records| u64::from(*records));
        records.is_none()
    });
    let common = Arrival {
        ingested_at: Time::now(),
        given: options.given().text(),
        credential_rules: Some(RULES_VERSION),
        ..Arrival::default()
    };
    let options_digest = digest.unwrap_or_default();
    let bookmarks = latest.ask(|view| bookmark::find(view, &settings, options_digest, &inputs))?;
    let deriver = Deriver {
        fields: &options.fields,
        wanted,
        common,
        latest,
        options_digest,
        is_watching: is_watched,
        ..of_stored()
    };
    deriver.known.ask_again();

    let mut resumable: foldhash::HashMap<Text, Input> = inputs
        .iter()
        .filter(|_| !bookmarks.is_empty())
        .filter_map(|input| Some((input.source.as_str().into(), input.again()?)))
        .collect();
    let total = inputs.iter().map(|input| input.size).sum();
    let mut sizes = store.files.sizes;
    if wanted != Wanted::Everything {
        // The findings that are held need the room.
        sizes.batch_bytes /= 2;
    }
    if !wanted.has_documents() {
        // Without documents to fill a row group, jobs are best kept near the cores' caches.
        sizes.job_bytes /= 4;
    }
    let mut jobs = Jobs::new(inputs, sizes);
    jobs.resumed = resumed;
    jobs.bookmarks = bookmarks;
    jobs.keeps_places = wanted == Wanted::Everything;
    let in_doubt = run(store, jobs, total, options, &deriver, &mut account)?;
    if !in_doubt.is_empty() {
        deriver.known.start_over();
        let inputs = in_doubt
            .iter()
            .filter_map(|source| resumable.remove(source))
            .collect();
        run(
            store,
            Jobs::new(inputs, sizes),
            None,
            options,
            &deriver,
            &mut account,
        )?;
    }
    let settled = account
        .held
        .settle(store, deriver.derivation(), &mut account.calls)?;
    account.calls.add(sink(settled, deriver.derivation())?);
    account.summary.note_passed_over(passed_over);
    account.summary.unapplied = checker.finish(&Latest::new(store), &folders)?;
    // Only now, since a later export or file may have brought what an earlier export's store had erased.
    for (export, unlabelled) in exports.iter().zip(&unlabelled) {
        account
            .summary
            .exports
            .push(merge::left_behind(&store.view()?, export, unlabelled)?);
    }
    Ok(account.close(&settings, &options.fields))
}

/// `inputs`, with the sessions of each database in its place.
fn with_sessions<'a>(inputs: Vec<Input<'a>>, failures: &mut Vec<Failure>) -> Vec<Input<'a>> {
    let mut all = Vec::with_capacity(inputs.len());
    for input in inputs {
        let Content::Database(path) = &input.content else {
            all.push(input);
            continue;
        };
        match database::sessions(path, &input.source) {
            Ok(sessions) => all.extend(sessions),
            Err(error) => failures.push(Failure {
                error: Error::io("read", &input.source, error),
                source: input.source,
            }),
        }
    }
    all
}

/// Commits `jobs`, which have `total` bytes. Returns the inputs that have to be read again from their start.
fn run(
    store: &Store,
    mut jobs: Jobs,
    total: Option<u64>,
    options: &IngestOptions,
    deriver: &Deriver,
    account: &mut Account,
) -> Result<Vec<Text>> {
    let stop = options.stop.child_token();
    jobs.stop = stop.clone();
    let done = AtomicU64::new(0);
    let work = |number, job: Job| {
        options.progress.report(
            done.fetch_add(job.progress, Ordering::Relaxed) + job.progress,
            total,
        );
        // An open pipe would keep a failed ingest from ending.
        deriver.job(number, job).inspect_err(|_| stop.cancel())
    };
    let mut in_doubt = Vec::new();
    let mut upkeep = None;
    pipeline::run(jobs.sizes.batch_bytes, jobs, work, |mut chunks| {
        in_doubt.extend(chunks.iter_mut().flat_map(|chunk| chunk.in_doubt.drain(..)));
        let is_paused = chunks.last().is_some_and(|chunk| chunk.is_urgent);
        commit_batch(store, chunks, deriver, account).inspect_err(|_| stop.cancel())?;
        if is_paused && deriver.wanted == Wanted::Everything {
            upkeep.get_or_insert_with(|| Upkeep::start(store)).ask();
        }
        Ok(())
    })?;
    Ok(in_doubt)
}
