//! Small helpers for threads.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::{Error, Result};

/// How many threads can run at once.
pub fn cores() -> usize {
    rayon::current_num_threads()
}

/// Locks `mutex`. A panic in another thread is reported where that thread is joined.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` with a thread pool of its own for what it does in parallel. The global pool has no threads after a fork.
pub fn with_own_threads<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let pool = rayon::ThreadPoolBuilder::new().build();
    pool.map_err(|error| Error::unavailable(format!("cannot start threads: {error}")))?
        .install(work)
}

/// A value that holds threads or connections, and so is made anew in the child of a fork.
pub struct PerProcess<T>(Mutex<Option<(u32, Arc<T>)>>);

impl<T> PerProcess<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub fn get<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<Arc<T>, E> {
        let mut slot = lock(&self.0);
        leave_to_parent(&mut slot);
        let (_, value) = match &mut *slot {
            Some(made) => made,
            empty => empty.insert((std::process::id(), Arc::new(make()?))),
        };
        Ok(value.clone())
    }
}

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        leave_to_parent(&mut lock(&self.0));
    }
}

/// Empties `slot` without dropping its value, if that was made by another process than this one.
pub fn leave_to_parent<T>(slot: &mut Option<(u32, T)>) {
    std::mem::forget(slot.take_if(|(maker, _)| *maker != std::process::id()));
}
