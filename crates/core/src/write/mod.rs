//! The write path, which ingest, rebuild, restore and erase share:
//!
//! 1. [`pieces`] reads inputs into jobs, which [`pipeline`] spreads over the cores.
//! 2. [`record`] checks, cleans and recognises each record, and [`log`] gives it its [`identity`].
//! 3. [`chunk`] has the readers emit their findings, and compresses the documents.
//! 4. [`commit`] adds a batch of chunks to the store.

pub(crate) mod bookmark;
pub(crate) mod chunk;
pub(crate) mod commit;
pub(crate) mod erased;
pub(crate) mod former;
pub(crate) mod identity;
mod judge;
pub(crate) mod known;
pub(crate) mod latest;
mod log;
pub(crate) mod pieces;
pub(crate) mod pipeline;
pub(crate) mod record;
pub(crate) mod renumber;
mod rest;
mod salvage;
mod second_rules;
mod summary;
mod unapplied;

use chunk::{Chunk, Deriver};
pub use log::{APPENDED, Log};
pub(crate) use summary::{Account, unmatched_pointers};
pub use summary::{FormatSummary, IngestSummary, Rejected};
pub(crate) use unapplied::Checker;
pub use unapplied::{RecordOption, Unapplied};

use crate::Result;
use crate::resolve::Edits;
use crate::schema::{Embedding, Reject, Table};
use crate::store::Store;

pub(crate) fn commit_batch(
    store: &Store,
    mut chunks: Vec<Chunk>,
    deriver: &Deriver,
    account: &mut Account,
) -> Result<()> {
    if chunks.is_empty() {
        return Ok(());
    }
    let rules = deriver.rules();
    let added = store.transact(|draft| commit::add(draft, &mut chunks, deriver, rules))?;
    deriver.latest.forget();
    if added.has_known {
        deriver.known.ask_again();
    }
    account.add(chunks, added.calls);
    account.held.spill_if_due(store, rules, &mut account.calls)
}

/// Commits rejects, except those that were erased.
pub(crate) fn add_rejects(store: &Store, rejects: Vec<Reject>) -> Result<()> {
    store.transact(|draft| commit::add_rejects(draft, rejects.iter()))
}

/// Commits embeddings, except those of documents that were erased or pruned.
pub fn add_embeddings(store: &Store, rows: Vec<Embedding>) -> Result<()> {
    store.transact(|draft| {
        let ids = || rows.iter().map(|row| row.doc_id);
        let mut gone = draft.present(Table::Tombstones, ids())?;
        gone.extend(crate::prune::pruned_among(draft, ids())?);
        Edits::merging(
            rows.iter()
                .filter(|row| !gone.contains(&row.doc_id))
                .cloned(),
        )
        .apply(draft)
    })
}
