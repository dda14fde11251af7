//! Merging, pruning and removing files on a thread of its own, so that commits do not wait for it.

use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use runlake_store::{Error, ErrorKind, Result, Store};
use tokio_util::sync::CancellationToken;

use super::prune;

/// The least time between two rounds. Each holds up the commits for as long as it takes to list the store's files.
const REST: Duration = Duration::from_secs(1);
/// About twice the time that merging takes for one file of the index. A merge of a whole large index would otherwise
/// take a core from the commits for seconds.
const INDEX_REST: Duration = Duration::from_millis(20);
/// How often `[retention]` is applied. Each time rewrites the files that hold what has become due.
const RETENTION_EVERY: Duration = Duration::from_secs(3600);

/// Dropping it gives up the round that is under way.
pub(crate) struct Upkeep {
    asks: Option<SyncSender<()>>,
    cancellation: CancellationToken,
    thread: Option<JoinHandle<()>>,
}

impl Upkeep {
    pub(crate) fn start(store: &Store) -> Self {
        let (asks, asked) = sync_channel(1);
        let cancellation = CancellationToken::new();
        let mut sizes = store.files.sizes;
        // In a bucket, commits wait for a merge.
        if store.storage().is_local() {
            sizes.index_rest = INDEX_REST;
        }
        let store = store
            .for_any_time()
            .with_cancellation(cancellation.clone())
            .with_other_sizes(sizes);
        // In the shared pool, a long merge would take every thread from the commits.
        let work = move || match rayon::ThreadPoolBuilder::new().num_threads(1).build() {
            Ok(pool) => keep_up(&store, &asked, &pool),
            Err(error) => warn(Err(Error::unavailable(error))),
        };
        Self {
            asks: Some(asks),
            cancellation,
            thread: Some(std::thread::spawn(work)),
        }
    }

    /// Has a round run soon.
    pub(crate) fn ask(&self) {
        if let Some(asks) = &self.asks {
            asks.try_send(()).ok();
        }
    }
}

impl Drop for Upkeep {
    fn drop(&mut self) {
        self.asks = None;
        self.cancellation.cancel();
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            thread.join().ok();
        }
    }
}

fn keep_up(store: &Store, asked: &Receiver<()>, pool: &rayon::ThreadPool) {
    let mut pruned: Option<Instant> = None;
    while asked.recv_timeout(RETENTION_EVERY) != Err(RecvTimeoutError::Disconnected) {
        if pruned.is_none_or(|pruned| pruned.elapsed() >= RETENTION_EVERY) {
            warn(pool.install(|| prune::by_retention(store)));
            pruned = Some(Instant::now());
        }
        warn(pool.install(|| store.compact(false).map(drop)));
        // Asks that come meanwhile wait, and only a drop cuts the rest short.
        if !store.files.cancellation.is_cancelled() {
            std::thread::park_timeout(REST);
        }
    }
}

/// What failed is tried again in a later round.
fn warn(outcome: Result<()>) {
    match outcome {
        Err(error) if error.kind() != ErrorKind::Cancelled => {
            tracing::error!(%error, "upkeep failed")
        }
        _ => {}
    }
}
