//! Adding files, streams and exports to a store.

use std::sync::atomic::{AtomicU64, Ordering};

use runlake_formats::id::Id;
use runlake_formats::reader::{Arrival, Needs};
use runlake_formats::rows::Call;
use runlake_formats::text::Text;
use runlake_json::redact::RULES_VERSION;
use runlake_json::time::Time;
use runlake_store::schema::Table;
use runlake_store::{Error, Result, Store};

use super::export::{DirectExport, FromFiles};
use super::sink::{Commits, Sink, Sums, UsageRows};
use super::{merge, migrate, prune};
use crate::manifest::Exported;
use crate::source::{Content, Failure, Found, Input, database};
pub use crate::write::IngestOptions;
use crate::write::chunk::{Chunk, Deriver, DocumentWriter};
use crate::write::jobs::{Job, Reading, Shares};
use crate::write::latest::Latest;
use crate::write::{Account, Checker, IngestSummary, Log, ReadLogs, bookmark, pipeline, worker};

/// Ingests what was found, and does the upkeep that is due. `resumed` is the state that the first input's log starts in.
pub fn ingest(
    store: &Store,
    found: Found,
    options: &IngestOptions,
    resumed: Option<Log>,
) -> Result<IngestSummary> {
    let store = &store.for_one_operation()?;
    let (summary, _) = read(
        store,
        found,
        options,
        resumed,
        &mut Commits::new(store, Needs::ALL),
        None,
    )?;
    if !options.stop.is_cancelled() {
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
pub fn add(store: &Store, found: Found, options: &IngestOptions) -> Result<IngestSummary> {
    let store = &store.for_one_operation()?;
    let sink = &mut Commits::new(store, Needs::ALL);
    Ok(read(store, found, options, None, sink, None)?.0)
}

/// What it takes to build `usage` and `tables`.
pub fn needs_of(tables: &[Table]) -> Needs {
    let has = |table| tables.contains(&table);
    Needs {
        // A reject takes its age from the documents beside it.
        documents: has(Table::Documents) || has(Table::Rejects),
        rows: tables
            .iter()
            .any(|table| ![Table::Usage, Table::Documents].contains(table)),
        messages: has(Table::Messages),
        tool_texts: has(Table::ToolIo),
        ..Needs::ALL
    }
}

/// Fills the empty temporary `store` with `usage`, and with at least what `needs` names. With `direct`, the documents
/// go to that export instead, and what was found must have no exports. An export of the store needs the [`FromFiles`].
pub fn build(
    store: &Store,
    found: Found,
    options: &IngestOptions,
    needs: Needs,
    direct: Option<DirectExport>,
) -> Result<(IngestSummary, FromFiles)> {
    let folders = found.named_folders();
    let writer = direct.as_ref().map(|direct| direct as &dyn DocumentWriter);
    let sink: &mut dyn Sink = if !found.exports.is_empty() {
        // An export is merged like a store, with all its tables.
        &mut Commits::new(store, Needs::ALL)
    } else if needs.rows {
        &mut Commits::new(store, needs)
    } else {
        &mut UsageRows::new(store, needs)
    };
    let (summary, logs) = read(store, found, options, None, sink, writer)?;
    let from_files = FromFiles {
        folders,
        logs,
        records: summary.new,
        has_failures: !summary.failures.is_empty(),
        documents: direct.map(DirectExport::finish).transpose()?.into(),
    };
    Ok((summary, from_files))
}

/// Reads what was found for its calls alone, and returns what `add_up` makes of each batch of them. Their names may
/// hold credentials, and their ids may be hashes of some.
///
/// `store` is empty and temporary. If an export was found, or too many calls belong together, it gets the calls instead.
pub fn sum<S: Send>(
    store: &Store,
    found: Found,
    options: &IngestOptions,
    add_up: impl Fn(&[Box<Call>]) -> Result<S> + Sync,
) -> Result<(IngestSummary, Vec<S>)> {
    if !found.exports.is_empty() {
        return Ok((add(store, found, options)?, Vec::new()));
    }
    let mut sink = Sums::new(store, add_up);
    let (summary, _) = read(store, found, options, None, &mut sink, None)?;
    Ok((summary, sink.sums))
}

fn read(
    store: &Store,
    found: Found,
    options: &IngestOptions,
    resumed: Option<Log>,
    sink: &mut dyn Sink,
    writer: Option<&dyn DocumentWriter>,
) -> Result<(IngestSummary, ReadLogs)> {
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
    account.logs = ReadLogs::new(&store.files.sizes);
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
    // A file that was read under other options is read again, to see whether its records are as these ask. So is one
    // that was read before an erasure, to say how many of its records are erased.
    let last_erasure = latest.view()?.state.meta.last_erasure;
    let erasure = (last_erasure > 0).then(|| Id::of(last_erasure.to_le_bytes()));
    for term in [digest, erasure].into_iter().flatten() {
        for input in &mut inputs {
            input.fingerprint = input.fingerprint.map(|file| file.and_id(term));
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
        needs: sink.needs(),
        writer,
        common,
        latest,
        options_digest,
        is_watching: is_watched,
        ..of_stored()
    };

    let mut resumable: foldhash::HashMap<Text, Input> = inputs
        .iter()
        .filter(|_| !bookmarks.is_empty())
        .filter_map(|input| Some((input.source.as_str().into(), input.again()?)))
        .collect();
    let mut sizes = store.files.sizes;
    if !deriver.needs.usage_rows {
        // The sums commit nothing, so a batch only saves the threads a few handovers.
        sizes.batch_bytes /= 256;
    } else if !deriver.needs.text() {
        // No large files are gained by holding much.
        sizes.batch_bytes /= 16;
    } else if store.storage().is_temporary() {
        // Its commits wait for no disk, so a large one saves little.
        sizes.batch_bytes /= 2;
    }
    let reading = Reading {
        sizes,
        shares: Shares::new(&sizes, deriver.needs),
        resumed: resumed.into(),
        bookmarks: bookmarks.into(),
        keeps_places: deriver.needs.rows,
        stop: options.stop.child_token(),
    };
    let total = inputs.iter().map(|input| input.size).sum();
    let mut read_inputs = |inputs, total| {
        let progress = |done| options.progress.report(done, total);
        run(&reading, inputs, &deriver, progress, |mut chunks| {
            for chunk in &mut chunks {
                account.logs.take_from(chunk)?;
            }
            sink.take(chunks, &deriver, &mut account)
        })
    };
    let in_doubt = read_inputs(inputs, total)?;
    if !in_doubt.is_empty() {
        let again = in_doubt
            .iter()
            .filter_map(|source| resumable.remove(source));
        read_inputs(again.collect(), None)?;
    }
    sink.finish(&deriver, &mut account)?;
    account.summary.note_passed_over(passed_over);
    account.summary.unapplied = checker.finish(&Latest::new(store), &folders)?;
    // Only now, since a later export or file may have brought what an earlier export's store had erased.
    for (export, unlabelled) in exports.iter().zip(&unlabelled) {
        account
            .summary
            .exports
            .push(merge::left_behind(&store.view()?, export, unlabelled)?);
    }
    let logs = std::mem::take(&mut account.logs);
    Ok((account.close(&settings, &options.fields), logs))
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

/// Gives the chunks of `inputs` to `take`, and the bytes read so far to `progress`. Returns the inputs that have to be
/// read again from their start.
fn run(
    reading: &Reading,
    inputs: Vec<Input>,
    deriver: &Deriver,
    progress: impl Fn(u64) + Sync,
    mut take: impl FnMut(Vec<Chunk>) -> Result<()>,
) -> Result<Vec<Text>> {
    // An open pipe would keep a failed ingest from ending.
    let stop_reading = |_: &Error| reading.stop.cancel();
    let done = AtomicU64::new(0);
    let report =
        |job: &Job| progress(done.fetch_add(job.progress, Ordering::Relaxed) + job.progress);
    let mut in_doubt = Vec::new();
    std::thread::scope(|scope| {
        let tasks = reading.tasks(scope, inputs);
        let work = |number, jobs| {
            let outcomes = worker::work(deriver, number, Iterator::inspect(jobs, report));
            outcomes.map(|outcome| outcome.inspect_err(stop_reading))
        };
        pipeline::run(reading.sizes, tasks, work, |mut chunks| {
            in_doubt.extend(chunks.iter_mut().flat_map(|chunk| chunk.in_doubt.drain(..)));
            take(chunks).inspect_err(stop_reading)
        })
    })?;
    deriver.known.start_over();
    Ok(in_doubt)
}
