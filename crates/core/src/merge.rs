//! Ingesting an export. Its records are added like any others, under this store's settings and prices.
//!
//! Nothing else of the other store is taken. Its retention would prune this store's text, its discounts would change
//! this store's costs, and its tombstones would delete this store's records. The summary says what was left behind.

use foldhash::HashSet;

use crate::id::Id;
use crate::ingest::IngestOptions;
use crate::manifest::{Exported, InputLog};
use crate::prune::{Cutter, Labels};
use crate::rederive::{Plan, rederive};
use crate::resolve::{CallsByFormat, Edits};
use crate::schema::{Call, Embedding, Reject, Stored, Table, Tombstone};
use crate::store::{Draft, Store, View};
use crate::write::chunk::{Chunk, Deriver};
use crate::write::{Account, add_embeddings, add_rejects, commit_batch, pipeline};
use crate::{Progress, Result};

/// What a merge left behind in one export.
#[derive(Debug, Clone, Default, serde::Serialize)]
#[non_exhaustive]
pub struct MergedExport {
    /// Its folder or URL.
    pub location: String,
    /// Those of its settings and price data that this store does not have.
    pub settings_left: Vec<String>,
    /// The records that this store has, and that the export's store had erased.
    pub erased_there: u64,
}

/// `deriver` is for this export alone.
pub(crate) fn merge(
    store: &Store,
    export: &Exported,
    options: &IngestOptions,
    mut deriver: Deriver,
    account: &mut Account,
) -> Result<()> {
    store.transact(|draft| {
        export.carried.note_ids(draft);
        if export.carried.has_v1_ids {
            keep_gaps(draft, export)?;
        }
        Ok(())
    })?;
    deriver.added_labels = options.labels.clone();
    deriver.known.ask_again();
    let derive = |number, documents: Result<_>| {
        let mut chunk = Chunk::default();
        deriver.stored(&mut chunk, &documents?, |ids| {
            deriver.known.standings(&deriver.latest, number, ids)
        })?;
        Ok(vec![chunk])
    };
    let documents = export.rows(Table::Documents, &options.progress);
    pipeline::run(store.files.sizes.batch_bytes, documents, derive, |chunks| {
        commit_batch(store, chunks, &deriver, account)
    })?;
    let files = export.files(Table::Documents);
    account.summary.files += files.len() as u64;
    let records = files.iter().map(|file| file.rows).sum();
    account
        .summary
        .logs
        .push(InputLog::at(&export.location(), records));

    let cutter = Cutter::new(deriver.settings, Labels::Kept);
    for batch in export.rows(Table::Rejects, &Progress::default()) {
        let mut rejects = Reject::decode(&batch?)?;
        for reject in &mut rejects {
            deriver.add_labels(&mut reject.given);
            if options.no_text {
                cutter.cut_reject(reject);
            }
        }
        add_rejects(store, rejects)?;
    }
    for batch in export.rows(Table::Embeddings, &Progress::default()) {
        add_embeddings(store, Embedding::decode(&batch?)?)?;
    }
    if export.carried.has_v1_ids {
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

/// Format version 1 knows the lines of a log only up to the first that it has never seen. Without the tombstones of
/// erased lines, those after them would count twice if the log were ingested here.
fn keep_gaps(draft: &mut Draft, export: &Exported) -> Result<()> {
    let here = erased_there(draft, export)?;
    let gaps = export.carried.tombstones.iter();
    let gaps = gaps.filter(|id| !here.contains(*id));
    Edits::merging(gaps.map(|id| Tombstone { id: *id })).apply(draft)
}

fn calls_by_format(view: &View) -> Result<CallsByFormat> {
    let mut calls = CallsByFormat::default();
    calls.add(view.pick(|call: Call| Some((call.format, 1)))?);
    Ok(calls)
}

pub(crate) fn left_behind(view: &View, export: &Exported) -> Result<MergedExport> {
    let carried = &export.carried;
    let mut settings_left = carried.settings.names_not_in(&view.settings()?);
    if let Some(prices) = &carried.prices
        && view.price_file()?.as_ref() != Some(prices)
    {
        settings_left.push(prices.name());
    }
    Ok(MergedExport {
        location: export.location(),
        settings_left,
        erased_there: erased_rows(view, export, &[Table::Documents, Table::Rejects])?.len() as u64,
    })
}

/// The documents, rejects and calls of `view` that the export's store had erased.
pub fn erased_there(view: &View, export: &Exported) -> Result<HashSet<Id>> {
    erased_rows(
        view,
        export,
        &[Table::Documents, Table::Rejects, Table::Usage],
    )
}

fn erased_rows(view: &View, export: &Exported, tables: &[Table]) -> Result<HashSet<Id>> {
    let mut ids = HashSet::default();
    for table in tables {
        ids.extend(view.present(*table, export.carried.tombstones.iter().copied())?);
    }
    Ok(ids)
}
