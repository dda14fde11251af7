//! The write path, which ingest, rebuild, restore and erase share:
//!
//! 1. [`jobs`] reads inputs into jobs, which [`pipeline`] spreads over the cores.
//! 2. A [`worker`] has [`record`] check, clean and recognise each record, [`log`] give it its [`identity`], and
//!    [`known`] leave out the repeats.
//! 3. [`chunk`] has the readers emit their findings, and compresses the documents.
//! 4. A sink takes the chunks in order. That of a store has [`commit`] add them a batch at a time.

pub(crate) mod age;
pub(crate) mod bookmark;
pub(crate) mod chunk;
pub(crate) mod commit;
pub(crate) mod cut;
pub(crate) mod erased;
pub(crate) mod identity;
pub(crate) mod jobs;
mod judge;
pub(crate) mod known;
pub(crate) mod latest;
mod log;
mod options;
pub(crate) mod pipeline;
mod read_logs;
pub(crate) mod record;
mod salvage;
mod summary;
mod types;
mod unapplied;
mod unparsed;
pub(crate) mod worker;

use runlake_formats::rows::Reject;
use runlake_store::{Result, Store};

use self::chunk::{Chunk, Deriver};
pub use self::log::{APPENDED, Log};
pub use self::options::IngestOptions;
pub(crate) use self::read_logs::ReadLogs;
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
    if let Some(writer) = deriver.writer {
        for (partition, rows) in chunks
            .iter_mut()
            .flat_map(|chunk| chunk.for_writer.drain(..))
        {
            writer.write(partition, rows)?;
        }
    }
    let rules = deriver.derivation();
    let calls = store.transact(|draft| commit::add(draft, &mut chunks, deriver, rules))?;
    deriver.latest.forget();
    for chunk in &chunks {
        deriver.known.forget(&chunk.ids);
    }
    account.calls.add(calls);
    account.add(chunks);
    Ok(())
}

/// Commits rejects, except those that were erased.
pub(crate) fn add_rejects(store: &Store, rejects: Vec<Reject>) -> Result<()> {
    store.transact(|draft| commit::add_rejects(draft, rejects.iter()))
}
