//! Running jobs on every core, and handing their chunks on in order, in batches of bounded size.
//!
//! ```text
//! jobs -> workers (parse, read, compress) -> collector (order, batch) -> caller (resolve, commit)
//! ```
//!
//! While one batch is committed the next fills, and then the workers wait.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, sync_channel};

use runlake_store::sync::{cores, lock};
use runlake_store::{Error, Result};

use super::chunk::Chunk;

/// `work` also gets the number of its job.
pub(crate) fn run<J>(
    batch_bytes: usize,
    jobs: impl Iterator<Item = J> + Send,
    work: impl Fn(u32, J) -> Result<Vec<Chunk>> + Sync,
    mut commit: impl FnMut(Vec<Chunk>) -> Result<()>,
) -> Result<()> {
    let (promises, promised) = sync_channel::<Receiver<Result<Vec<Chunk>>>>(2 * cores());
    let queue = Mutex::new((jobs.zip(0..), Some(promises)));
    // A job's place in the order is taken along with the job, under one lock.
    let take = || {
        let (jobs, promises) = &mut *lock(&queue);
        let (result, promise) = sync_channel(1);
        let job = promises
            .as_ref()
            .and_then(|promises| jobs.next().filter(|_| promises.send(promise).is_ok()));
        if job.is_none() {
            *promises = None;
        }
        job.zip(Some(result))
    };
    std::thread::scope(|scope| {
        for _ in 0..cores() {
            scope.spawn(|| {
                while let Some(((job, number), result)) = take() {
                    result.send(work(number, job)).ok();
                }
            });
        }
        let (full, batches) = sync_channel(0);
        scope.spawn(move || {
            let mut batch = Vec::new();
            let mut bytes = 0;
            for promise in promised {
                let chunks = match promise
                    .recv()
                    .unwrap_or_else(|_| Err(Error::internal("a worker thread panicked")))
                {
                    Ok(chunks) => chunks,
                    Err(error) => return full.send(Err(error)).ok(),
                };
                for chunk in chunks {
                    bytes += chunk.bytes;
                    let is_urgent = chunk.is_urgent;
                    batch.push(chunk);
                    if is_urgent || bytes >= batch_bytes {
                        full.send(Ok(std::mem::take(&mut batch))).ok()?;
                        bytes = 0;
                    }
                }
            }
            full.send(Ok(batch)).ok()
        });
        batches.into_iter().try_for_each(|batch| commit(batch?))
    })
}
