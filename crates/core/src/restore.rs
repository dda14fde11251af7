//! Ingesting an export: backup and restore, and the way to merge stores.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashSet;

use crate::Result;
use crate::erase::{Target, erase};
use crate::ingest::IngestOptions;
use crate::manifest::Exported;
use crate::prune::{Cutter, Labels};
use crate::rederive::{Plan, rederive};
use crate::resolve::{CallsByFormat, Edits, Merge};
use crate::schema::{Call, Reject, Table, Tombstone};
use crate::store::{Store, View};
use crate::write::chunk::{Chunk, Deriver};
use crate::write::{Account, add_embeddings, add_rows, commit_batch, pipeline};

pub(crate) fn restore(
    store: &Store,
    location: &Path,
    options: &IngestOptions,
    account: &mut Account,
) -> Result<()> {
    let export = Exported::open(location)?;
    let (carried, files) = export.documents()?;
    carried.settings.check()?;
    let tombstones = || carried.tombstones.iter().copied();

    // What the other store erased goes from this one too, before anything can bring it back.
    let view = store.view()?;
    let erased = view.present(Table::Tombstones, tombstones())?;
    let mut doomed = HashSet::default();
    for table in [Table::Documents, Table::Rejects, Table::Usage] {
        doomed.extend(view.present(table, tombstones().filter(|id| !erased.contains(id)))?);
    }
    let mut settings = carried.settings.clone();
    if view.count(Table::Documents) > 0 {
        // Another store's policy must not take the text of this one's records.
        settings.retention = Default::default();
    }
    drop(view);
    if !doomed.is_empty() {
        let target = Target {
            ids: doomed,
            keeps_usage: false,
        };
        erase(store, &target, false)?;
    }
    store.transact(|draft| {
        draft.meta().settings.fill_from(&settings);
        draft.meta().has_v1_ids |= carried.has_v1_ids;
        let own_date = draft.price_file()?.map(|file| file.date);
        Edits::merging(
            carried
                .prices
                .clone()
                .filter(|file| Some(file.date) > own_date),
        )
        .apply(draft)
    })?;
    add_rows(
        store,
        tombstones().map(|id| Tombstone { id }).collect(),
        |_| None,
    )?;

    let settings = store.view()?.settings()?;
    let deriver = Deriver {
        without_text: options.no_text,
        ..Deriver::of_stored(&store.files, &settings)
    };
    deriver.known.ask_again();
    let done = AtomicU64::new(0);
    let total = files.iter().map(|file| file.bytes).sum();
    let jobs = files.iter().flat_map(|file| {
        options
            .progress
            .report(done.fetch_add(file.bytes, Ordering::Relaxed), Some(total));
        export.batches(file)
    });
    let work = |number, documents: Result<_>| {
        let mut chunk = Chunk::default();
        deriver.stored(&mut chunk, &documents?, |ids| {
            deriver.known.standings(&deriver.latest, number, ids)
        })?;
        Ok(vec![chunk])
    };
    pipeline::run(store.files.sizes.batch_bytes, jobs, work, |chunks| {
        commit_batch(store, chunks, &deriver, account)
    })?;
    account.summary.files += files.len() as u64;
    let cutter = Cutter::new(&settings, Labels::Kept);
    copy_table(&export, |mut rejects: Vec<Reject>| {
        if options.no_text {
            rejects
                .iter_mut()
                .for_each(|reject| cutter.cut_reject(reject));
        }
        add_rows(store, rejects, |reject| Some(reject.reject_id))
    })?;
    copy_table(&export, |embeddings| add_embeddings(store, embeddings))?;
    if carried.has_v1_ids {
        // Following the logs again gives today's contexts, and the index entries by which source files are known.
        let (before, after) = store.transact(|draft| {
            let old = View::clone(draft);
            rederive(&old, draft, &Plan::default())?;
            Ok((calls_by_format(&old)?, calls_by_format(draft)?))
        })?;
        account.calls.add(after);
        account
            .calls
            .add(before.into_iter().map(|(format, calls)| (format, -calls)));
    }
    Ok(())
}

fn calls_by_format(view: &View) -> Result<CallsByFormat> {
    let mut calls = CallsByFormat::default();
    calls.add(view.pick(|call: Call| Some((call.format, 1)))?);
    Ok(calls)
}

/// Copies a table that cannot be derived, if the export has it whole.
fn copy_table<R: Merge>(export: &Exported, add: impl Fn(Vec<R>) -> Result<()>) -> Result<()> {
    let files = export.whole_table(R::TABLE).unwrap_or_default();
    files
        .iter()
        .flat_map(|file| export.batches(file))
        .try_for_each(|batch| add(R::decode(&batch?)?))
}
