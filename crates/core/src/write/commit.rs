//! Adding a batch of chunks to a draft.

use foldhash::HashSet;
use rayon::prelude::*;
use runlake_formats::id::Id;
use runlake_formats::rows::{Document, Edits, Reject};
use runlake_store::schema::{Stored, Table};
use runlake_store::sync::lock;
use runlake_store::{Draft, Result, Sizes, index};

use super::chunk::{Chunk, Deriver};
use super::known::{Standing, standings};
use crate::resolve::{self, CallsByFormat, Derivation};

/// Adds the documents that `draft` does not have, and all that follows from them. Can be run again on a later draft.
pub(crate) fn add(
    draft: &mut Draft,
    chunks: &mut [Chunk],
    deriver: &Deriver,
    derivation: Derivation,
) -> Result<CallsByFormat> {
    drop_known(draft, chunks, deriver)?;
    add_all(draft, chunks, deriver, derivation)
}

/// The same for documents that `draft` does not have, whatever its index says.
pub(crate) fn add_all(
    draft: &mut Draft,
    chunks: &mut [Chunk],
    deriver: &Deriver,
    derivation: Derivation,
) -> Result<CallsByFormat> {
    let mut first_row = draft
        .state
        .meta
        .numbering
        .number_of(draft.count(Table::Documents));
    for Chunk { ids, found, .. } in chunks.iter_mut() {
        if let Some(found) = found {
            found.shift_quotes(first_row);
        }
        first_row += ids.len() as u64;
    }
    if chunks.iter().any(|chunk| !chunk.ids.is_empty()) {
        draft
            .meta()
            .derived_with
            .insert(derivation.settings.digest());
        draft
            .meta()
            .read_with
            .insert(derivation.settings.reading_digest());
        let mut read_under = derivation.settings.for_readers();
        read_under.fill_from(&draft.meta().read_under);
        draft.meta().read_under = read_under;
    }
    for Chunk { stats, .. } in chunks.iter() {
        draft.meta().unread += stats.unread;
        draft.meta().unscanned += stats.unscanned;
        draft.meta().has_pruned |= stats.has_pruned;
    }
    let findings = chunks
        .iter_mut()
        .filter_map(|chunk| chunk.found.take())
        .collect();
    let calls = draft.beside(
        &[Table::Documents],
        |draft| add_documents(draft, chunks),
        |draft| resolve::apply(draft, findings, derivation),
    )?;

    add_rejects(draft, chunks.iter().flat_map(|chunk| &chunk.rejects))?;
    let read_again = lock(&deriver.read_again);
    let finished = chunks
        .iter()
        .flat_map(|chunk| &chunk.finished)
        .filter(|input| !read_again.contains(&input.source));
    draft.add_to_index(finished.clone().filter_map(|input| input.entry));
    draft.apply(Edits::merging(
        finished.filter_map(|input| input.bookmark.clone()),
    ))?;
    draft.write_index_run()?;
    Ok(calls)
}

/// Adds those that were not erased.
pub(super) fn add_rejects<'r>(
    draft: &mut Draft,
    rejects: impl Iterator<Item = &'r Reject> + Clone,
) -> Result<()> {
    let erased = draft.present(
        Table::Tombstones,
        rejects.clone().map(|reject| reject.reject_id),
    )?;
    let kept = rejects.filter(|reject| !erased.contains(&reject.reject_id));
    draft.apply(Edits::merging(kept.cloned()))
}

fn add_documents(draft: &mut Draft, chunks: &[Chunk]) -> Result<()> {
    let documents = Vec::from_iter(chunks.iter().flat_map(|chunk| chunk.documents.clone()));
    if chunks.iter().all(|chunk| chunk.ids.is_empty()) {
        return Ok(());
    }
    let part = draft.new_parts(1);
    let aliases = documents.iter().flat_map(|documents| &documents.aliases);
    let ids = chunks.iter().flat_map(|chunk| &chunk.ids).chain(aliases);
    draft.add_to_index(ids.map(|id| index::entry(Table::Documents, *id, part)));
    if !documents.is_empty() {
        let file = draft.write(Table::Documents, (part, part), &documents)?;
        draft.replace(&[], vec![file]);
    }
    Ok(())
}

/// Derives again, from its own Parquet, each chunk whose findings a lost race used up, or that holds known documents.
/// In an ingest, only another writer can have brought those.
fn drop_known(draft: &Draft, chunks: &mut [Chunk], deriver: &Deriver) -> Result<()> {
    let ids: Vec<Id> = chunks
        .iter()
        .flat_map(|chunk| chunk.ids.iter().copied())
        .collect();
    let mut all = standings(draft, &ids)?;
    let mut seen = HashSet::with_capacity_and_hasher(ids.len(), Default::default());
    for (_, standing) in ids
        .iter()
        .zip(&mut all)
        .filter(|(id, standing)| !seen.insert(id.bits()) && **standing == Standing::New)
    {
        *standing = Standing::Known;
    }
    let mut rest = &all[..];
    let stale = chunks.iter_mut().filter_map(|chunk| {
        let own = rest.split_off(..chunk.ids.len())?;
        (chunk.found.is_none() || own.iter().any(|standing| *standing != Standing::New))
            .then_some((chunk, own))
    });
    stale
        .collect::<Vec<_>>()
        .into_par_iter()
        .map(|(chunk, own)| derive_again(chunk, own, deriver, &draft.files.sizes))
        .collect()
}

/// `standings` are those of its documents, which are taken a few at a time, since they may be far larger once whole.
fn derive_again(
    chunk: &mut Chunk,
    mut standings: &[Standing],
    deriver: &Deriver,
    sizes: &Sizes,
) -> Result<()> {
    let mut again = Chunk::default();
    for group in std::mem::take(&mut chunk.documents) {
        for batch in group.documents()?.scan(None) {
            let batch = batch?;
            let own = standings.split_off(..batch.num_rows()).unwrap_or_default();
            deriver.stored(chunk, Document::decode(&batch)?, |_| Ok(own.to_vec()))?;
            again.take_documents(chunk, sizes)?;
        }
    }
    chunk.take_documents(&mut again, sizes)?;
    chunk.close()
}
