//! Telling the caller how far long work has come.

use std::sync::Arc;

/// Is told how much is done and, where known, how much there is in all.
#[derive(Clone)]
pub struct Progress(Arc<dyn Fn(u64, Option<u64>) + Send + Sync>);

impl Progress {
    /// `report` is called from worker threads.
    pub fn new(report: impl Fn(u64, Option<u64>) + Send + Sync + 'static) -> Self {
        Self(Arc::new(report))
    }

    #[doc(hidden)]
    pub fn report(&self, done: u64, total: Option<u64>) {
        self.0(done, total);
    }
}

impl Default for Progress {
    fn default() -> Self {
        Self::new(|_, _| ())
    }
}

impl std::fmt::Debug for Progress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Progress")
    }
}
