//! Ingesting an export: backup and restore, and the way to merge stores.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::erase::{Target, erase};
use crate::id::Id;
use crate::manifest::Exported;
use crate::schema::{Embedding, Reject, Row, Table, Tombstone};
use crate::store::Store;
use crate::write::chunk::{Chunk, Deriver};
use crate::write::{IngestSummary, add_rows, commit_batch, pipeline};
use crate::{Progress, Result};

pub fn restore(
    store: &Store,
    location: &Path,
    progress: &Progress,
    summary: &mut IngestSummary,
) -> Result<()> {
    let export = Exported::open(location)?;
    let (carried, files) = export.documents()?;
    carried.settings.check()?;
    let tombstones = || carried.tombstones.iter().copied();

    // What the other store erased goes from this one too, before anything can bring it back.
    let view = store.view()?;
    let erased = view.present(Table::Tombstones, tombstones())?;
    let mut doomed = view.present(
        Table::Documents,
        tombstones().filter(|id| !erased.contains(id)),
    )?;
    doomed.extend(view.present(
        Table::Rejects,
        tombstones().filter(|id| !erased.contains(id)),
    )?);
    drop(view);
    if !doomed.is_empty() {
        erase(
            store,
            &Target {
                ids: doomed,
                whole_keys: false,
            },
            false,
        )?;
    }
    store.transact(|draft| {
        draft.meta().settings.fill_from(&carried.settings);
        Ok(())
    })?;
    add_rows(
        store,
        tombstones().map(|id| Tombstone { id }).collect(),
        |_| None,
    )?;

    let view = store.view()?;
    let settings = view.settings()?;
    let deriver = Deriver::of_stored(&settings);
    deriver.known.ask(view);
    let done = AtomicU64::new(0);
    let total = files.iter().map(|file| file.bytes).sum();
    let jobs = files.iter().flat_map(|file| {
        progress.report(done.fetch_add(file.bytes, Ordering::Relaxed), Some(total));
        export.batches(file)
    });
    let work = |number, documents: Result<_>| {
        let mut chunk = Chunk::default();
        deriver.stored(&mut chunk, &documents?, |ids| {
            deriver.known.standings(number, ids)
        })?;
        Ok(chunk)
    };
    pipeline::run(jobs, work, |chunks| {
        commit_batch(store, chunks, &deriver, summary)
    })?;
    summary.files += files.len() as u64;
    copy_table::<Reject>(store, &export, |reject| Some(reject.reject_id))?;
    copy_table::<Embedding>(store, &export, |embedding| Some(embedding.doc_id))
}

/// Copies a table that cannot be derived, if the export has it whole.
fn copy_table<R: Row>(store: &Store, export: &Exported, owner: fn(&R) -> Option<Id>) -> Result<()> {
    let files = export.whole_table(R::TABLE).unwrap_or_default();
    files
        .iter()
        .flat_map(|file| export.batches(file))
        .try_for_each(|batch| add_rows(store, R::decode(&batch?)?, owner))
}
