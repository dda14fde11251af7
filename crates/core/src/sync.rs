//! Small helpers for threads.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// How many threads can run at once.
pub fn cores() -> usize {
    rayon::current_num_threads()
}

/// Locks `mutex`. A panic in another thread is reported where that thread is joined.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
