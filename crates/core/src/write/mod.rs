//! The write path, which ingest, rebuild, restore and erase share:
//!
//! 1. [`pieces`] reads inputs into jobs, which [`pipeline`] spreads over the cores.
//! 2. [`record`] checks, cleans and recognises each record, and [`log`] gives it its [`identity`].
//! 3. [`chunk`] has the readers emit their findings, and compresses the documents.
//! 4. [`commit`] adds a batch of chunks to the store.

pub(crate) mod age;
pub(crate) mod bookmark;
pub(crate) mod chunk;
pub(crate) mod commit;
pub(crate) mod cut;
pub(crate) mod erased;
pub(crate) mod identity;
mod judge;
pub(crate) mod known;
pub(crate) mod latest;
mod log;
mod options;
pub(crate) mod pieces;
pub(crate) mod pipeline;
pub(crate) mod record;
mod rest;
mod salvage;
mod summary;
mod types;
mod unapplied;

use runlake_formats::rows::Reject;
use runlake_store::{Result, Store};

use self::chunk::{Chunk, Deriver};
pub use self::log::{APPENDED, Log};
pub use self::options::IngestOptions;
pub(crate) use self::summary::{Account, unmatched_pointers};
pub use self::summary::{FormatSummary, IngestSummary, MergedExport, Rejected};
pub use self::types::check_types;
pub(crate) use self::unapplied::Checker;
pub use self::unapplied::{RecordOption, Unapplied};

pub(crate) fn commit_batch(
    store: &Store,
    mut chunks: Vec<Chunk>,
    deriver: &Deriver,
    account: &mut Account,
) -> Result<()> {
    if chunks.is_empty() {
        return Ok(());
    }
    let rules = deriver.derivation();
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
