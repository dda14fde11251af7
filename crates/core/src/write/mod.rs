//! The write path, which ingest, rebuild, restore and erase share:
//!
//! 1. [`pieces`] reads inputs into jobs, which [`pipeline`] spreads over the cores.
//! 2. [`record`] checks, cleans and recognises each record, and [`log`] gives it its identity.
//! 3. [`chunk`] has the readers emit rows, and compresses the documents.
//! 4. [`commit`] adds a batch of chunks to the store.

pub mod chunk;
pub mod commit;
pub mod known;
mod log;
pub mod pieces;
pub mod pipeline;
mod record;
mod summary;

use chunk::{Chunk, Deriver};
pub use log::Log;
pub use summary::{IngestSummary, Rejected};

use crate::Result;
use crate::id::Id;
use crate::resolve::Rules;
use crate::schema::{Row, Table};
use crate::store::{Edits, Store};

pub fn commit_batch(
    store: &Store,
    mut chunks: Vec<Chunk>,
    deriver: &Deriver,
    summary: &mut IngestSummary,
) -> Result<()> {
    let rules = Rules {
        wanted: deriver.wanted,
        ..Rules::new(deriver.settings)
    };
    if !chunks.is_empty()
        && store.transact(|draft| commit::add(draft, &mut chunks, deriver, rules))?
    {
        deriver.known.ask(store.view()?);
    }
    chunks.into_iter().for_each(|chunk| summary.absorb(chunk));
    Ok(())
}

/// Commits rows of a table that is not derived, except those whose `owner` was erased.
pub fn add_rows<R: Row>(store: &Store, rows: Vec<R>, owner: fn(&R) -> Option<Id>) -> Result<()> {
    store.transact(|draft| {
        let erased = draft.present(Table::Tombstones, rows.iter().filter_map(owner))?;
        let mut entries = Vec::new();
        Edits::merging(
            rows.iter()
                .filter(|row| owner(row).is_none_or(|id| !erased.contains(&id)))
                .cloned(),
        )
        .apply(draft, &mut entries)?;
        draft.add_index_run(entries)
    })
}
