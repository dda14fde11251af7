//! The facade through which the tests drive an ingest. No other test file names the sizes, modes or drafts of the
//! pipeline, so that a change of its design ends here.

use std::path::PathBuf;
use std::sync::Arc;

use runlake_core::ops::ingest::{self, IngestOptions};
use runlake_core::source::{Found, Input, discover};
use runlake_core::write::IngestSummary;
use runlake_formats::rows::Call;
use runlake_store::schema::Table;
use runlake_store::storage::Storage;
use runlake_store::{Result, Sizes, Store};

/// Where the work and the files of a store are divided.
#[derive(Clone, Copy, Default)]
pub struct Limits(Sizes);

/// So small that a few records cross the bounds of a job, a commit, a file of a table and a file of the index.
pub const TINY: Limits = Limits(Sizes {
    job_bytes: 2 << 10,
    head_bytes: 2 << 10,
    batch_bytes: 16 << 10,
    held_bytes: 2 << 10,
    scope_bytes: 64 << 20,
    part_rows: 8,
    index_entries: 32,
    index_rest: std::time::Duration::ZERO,
    filter_bytes: 96 << 20,
    bookmark_bytes: 0,
    stretch_bytes: 4 << 10,
});

/// Like [`TINY`], but an ingest is one commit, and any number of calls may belong together.
pub const ROOMY: Limits = Limits(Sizes {
    batch_bytes: 64 << 20,
    ..TINY.0
});

impl Limits {
    /// A worker takes so much input at a time.
    pub fn with_job_bytes(mut self, bytes: usize) -> Self {
        self.0.job_bytes = bytes;
        self
    }

    /// The sums take an input so much at a time.
    pub fn with_piece_bytes(mut self, bytes: usize) -> Self {
        self.0.head_bytes = bytes;
        self
    }

    /// `erase` and `label` derive every table again.
    pub fn without_scopes(mut self) -> Self {
        self.0.scope_bytes = 0;
        self
    }

    pub fn with_rows_per_file(mut self, rows: usize) -> Self {
        self.0.part_rows = rows;
        self
    }

    /// Even a small file is taken up where it was left.
    pub fn with_bookmarks(mut self) -> Self {
        self.0.bookmark_bytes = 0;
        self
    }

    /// What lies before a bookmark is checked for edits so much at a time.
    pub fn with_stretch_bytes(mut self, bytes: u64) -> Self {
        self.0.stretch_bytes = bytes;
        self
    }
}

pub fn store_on(storage: Arc<dyn Storage>, limits: Limits) -> Store {
    Store::with_sizes(storage, limits.0)
}

pub fn temporary_store(limits: Limits) -> Store {
    Store::temporary(limits.0).unwrap()
}

pub fn ingest_paths(
    store: &Store,
    paths: &[PathBuf],
    options: &IngestOptions,
) -> Result<IngestSummary> {
    ingest::ingest(store, discover(paths)?, options, None)
}

pub fn ingest_input(store: &Store, input: Input, options: &IngestOptions) -> Result<IngestSummary> {
    let found = Found {
        inputs: vec![input],
        ..Found::default()
    };
    ingest::ingest(store, found, options, None)
}

/// Ingests with no upkeep afterwards, and builds at least `tables`. That is how `--from` reads.
pub fn build_tables(store: &Store, paths: &[PathBuf], tables: &[Table]) -> Result<IngestSummary> {
    let needs = ingest::needs_of(tables);
    Ok(ingest::build(store, discover(paths)?, &Default::default(), needs, None)?.0)
}

/// Whether `store` has what lets later records find the earlier ones.
pub fn keeps_links(store: &Store) -> bool {
    let view = store.view().unwrap();
    view.count(Table::Sightings) + view.count(Table::Facts) > 0
}

/// What `usage --from` adds up.
pub struct Summed {
    pub summary: IngestSummary,
    pub calls: Vec<Call>,
    /// Too many calls belonged together, so it wrote files to its store.
    pub has_written: bool,
}

/// `scratch` is an empty store for what does not fit in memory.
pub fn sum_paths(scratch: &Store, paths: &[PathBuf]) -> Summed {
    let found = discover(paths).unwrap();
    let (summary, batches) = ingest::sum(scratch, found, &Default::default(), |calls| {
        Ok(Vec::from_iter(calls.iter().map(|call| Call::clone(call))))
    })
    .unwrap();
    let view = scratch.view().unwrap();
    Summed {
        summary,
        calls: [batches.concat(), view.pick(Some).unwrap()].concat(),
        has_written: !view.state.files.is_empty(),
    }
}

/// Commits `unread` as the store's count of unread records. Each attempt first calls `stall` with the number that its
/// commit is to have.
pub fn commit_after(store: &Store, unread: u64, mut stall: impl FnMut(u64)) {
    let outcome = store.transact(|draft| {
        stall(draft.state.version);
        draft.meta().unread = unread;
        Ok(())
    });
    outcome.unwrap();
}

/// Damages the store: its log no longer lists the last file of `table`.
pub fn lose_last_file(store: &Store, table: Table) {
    let outcome = store.transact(|draft| {
        let last = draft.state.files_of(table).last().cloned();
        draft.replace(last.as_slice(), Vec::new());
        Ok(())
    });
    outcome.unwrap();
}
