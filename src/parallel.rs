//! Running blocking work on every core.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{Error, Result};

pub(crate) fn cores() -> usize {
    static CORES: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
    *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
}

/// Locks `mutex`. A panic in another thread is reported where that thread is joined.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Maps `items` on every core, keeping their order and stopping at the first error.
pub(crate) fn map<T: Send, U: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let items: Vec<T> = items.into_iter().collect();
    let helpers = cores().min(items.len()).saturating_sub(1);
    let queue = Mutex::new(items.into_iter().enumerate());
    let drain = || {
        let next = || lock(&queue).next();
        let done = std::iter::from_fn(next).map(|(i, item)| Ok((i, work(item)?))).collect::<Result<Vec<_>>>();
        done.inspect_err(|_| lock(&queue).by_ref().for_each(drop))
    };
    let mut done = std::thread::scope(|scope| {
        let helpers: Vec<_> = (0..helpers).map(|_| scope.spawn(drain)).collect();
        let mut done = drain()?;
        for helper in helpers {
            done.extend(helper.join().map_err(|_| Error::internal("a worker thread panicked"))??);
        }
        Ok::<_, Error>(done)
    })?;
    done.sort_by_key(|(i, _)| *i);
    Ok(done.into_iter().map(|(_, result)| result).collect())
}
