//! Spreading work over every core, while its results keep their order.
//!
//! ```text
//! tasks -> workers (open, split, parse, read, compress) -> collector (order, share, batch) -> caller (commit)
//! ```
//!
//! While the caller commits one batch the next fills, and then the workers wait.

use std::iter;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::sync_channel;
use std::sync::{Arc, Mutex};
use std::thread::Scope;

use runlake_store::sync::{cores, lock};
use runlake_store::{Error, Result, Sizes};

use super::chunk::Chunk;

/// How many results of one item may wait to be taken.
const WAITING_RESULTS: usize = 2;

/// Like `flat_map`, on a thread for each core. `work` also gets the number of its item, and stays at most `ahead`
/// items ahead of the results that are taken. The threads end once those are dropped.
pub(crate) fn flat_map_in_order<'scope, Item, Results>(
    scope: &'scope Scope<'scope, '_>,
    items: impl Iterator<Item = Item> + Send + 'scope,
    ahead: usize,
    work: impl Fn(u32, Item) -> Results + Send + Sync + 'scope,
) -> impl Iterator<Item = Results::Item> + Send + 'scope
where
    Results: IntoIterator<Item: Send + 'scope>,
{
    let threads = items.size_hint().1.unwrap_or(usize::MAX).min(cores());
    let (order, in_order) = sync_channel(ahead);
    let shared = Arc::new((Mutex::new((items.fuse().zip(0..), order)), work));
    for _ in 0..threads {
        let shared = shared.clone();
        scope.spawn(move || {
            let (queue, work) = &*shared;
            // An item's place in the order is taken along with the item, under one lock.
            let take = || {
                let (items, order) = &mut *lock(queue);
                let (item, number) = items.next()?;
                let (results, receiver) = sync_channel(WAITING_RESULTS);
                order.send(receiver).ok()?;
                Some((number, item, results))
            };
            while let Some((number, item, results)) = take() {
                for result in work(number, item) {
                    if results.send(result).is_err() {
                        return;
                    }
                }
            }
        });
    }
    in_order.into_iter().flatten()
}

/// Gives `commit` the chunks that `work` makes of the tasks, a batch at a time.
pub(crate) fn run<Task, Results: IntoIterator<Item = Result<Vec<Chunk>>>>(
    sizes: Sizes,
    tasks: impl Iterator<Item = Task> + Send,
    work: impl Fn(u32, Task) -> Results + Send + Sync,
    mut commit: impl FnMut(Vec<Chunk>) -> Result<()>,
) -> Result<()> {
    // A panic becomes an error in its place, so that no later chunk is committed without the missing one.
    let work = &work;
    let guarded = move |number, task| {
        let mut results = iter::once_with(move || work(number, task)).flatten();
        iter::from_fn(move || {
            catch_unwind(AssertUnwindSafe(|| results.next()))
                .unwrap_or_else(|_| Some(Err(Error::internal("a worker thread panicked"))))
        })
    };
    std::thread::scope(|scope| {
        let outcomes = flat_map_in_order(scope, tasks, 2 * cores(), guarded);
        let (full, batches) = sync_channel(0);
        scope.spawn(move || {
            if let Err(error) = collect(outcomes, &sizes, |batch| full.send(Ok(batch)).is_ok()) {
                _ = full.send(Err(error));
            }
        });
        batches.into_iter().try_for_each(|batch| commit(batch?))
    })
}

/// Gives the chunks to `send` in batches, for as long as that takes them. A chunk whose documents are open takes those
/// of the chunks after it, so that a row group can share its texts over many jobs.
fn collect(
    outcomes: impl Iterator<Item = Result<Vec<Chunk>>>,
    sizes: &Sizes,
    send: impl Fn(Vec<Chunk>) -> bool,
) -> Result<()> {
    let mut batch = Vec::<Chunk>::new();
    let mut bytes = 0;
    // The place of the chunk whose documents are open.
    let mut open = None::<usize>;
    let close = |batch: &mut Vec<Chunk>, open: Option<usize>| {
        open.map_or(Ok(()), |place| batch[place].close())
    };
    for chunks in outcomes {
        for mut chunk in chunks? {
            match open {
                Some(place) if chunk.open.is_some() => {
                    bytes -= batch[place].bytes;
                    batch[place].take_documents(&mut chunk, sizes)?;
                    bytes += batch[place].bytes;
                }
                _ if chunk.ids.is_empty() => {}
                _ => {
                    close(&mut batch, open)?;
                    open = chunk.open.is_some().then_some(batch.len());
                }
            }
            bytes += chunk.bytes;
            let is_urgent = chunk.is_urgent;
            batch.push(chunk);
            if is_urgent || bytes >= sizes.batch_bytes {
                close(&mut batch, open.take())?;
                bytes = 0;
                if !send(std::mem::take(&mut batch)) {
                    return Ok(());
                }
            }
        }
    }
    close(&mut batch, open)?;
    send(batch);
    Ok(())
}
