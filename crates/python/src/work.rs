//! Doing work on the module's own threads, while the caller waits without the GIL and listens for Ctrl-C.

use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pyo3::prelude::*;
use runlake::{CancellationToken, Error, ErrorKind, Progress, Result};
use runlake_store::sync::{PerProcess, lock, with_own_threads};
use tokio::runtime::{Builder, Runtime};
use tokio::task::AbortHandle;

const TICK: Duration = Duration::from_millis(100);

pub(crate) fn runtime() -> Result<Arc<Runtime>> {
    static RUNTIME: PerProcess<Runtime> = PerProcess::new();
    RUNTIME
        .get(|| {
            Builder::new_multi_thread()
                .enable_all()
                .thread_stack_size(runlake::cli::STACK_BYTES)
                .build()
        })
        .map_err(|error| Error::unavailable(format!("cannot start threads: {error}")))
}

/// The exception of `runlake.errors` for an error's kind.
pub(crate) fn exception(error: Error) -> PyErr {
    let class = match error.kind() {
        ErrorKind::Invalid => "InvalidError",
        ErrorKind::NotFound => "NotFoundError",
        ErrorKind::Damaged => "DamagedError",
        ErrorKind::Unavailable => "UnavailableError",
        _ => "Error",
    };
    Python::attach(|py| {
        let made = py
            .import("runlake.errors")
            .and_then(|errors| errors.call_method1(class, (error.to_string(),)));
        made.map_or_else(|failure| failure, PyErr::from_value)
    })
}

/// What ties a piece of work to the caller who waits for it.
#[derive(Clone, Default)]
pub(crate) struct Control {
    pub(crate) cancellation: CancellationToken,
    /// The bytes read so far, and of how many.
    reached: Arc<Mutex<(u64, Option<u64>)>>,
}

impl Control {
    pub(crate) fn progress(&self) -> Progress {
        let reached = self.reached.clone();
        Progress::new(move |done, total| *lock(&reached) = (done, total))
    }

    /// Starts work that blocks. It ends early only through the token.
    pub(crate) fn block<T: Send + 'static>(
        self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<Work<T>> {
        let (sender, outcome) = channel();
        let task = runtime()?.spawn_blocking(move || sender.send(with_own_threads(work)).ok());
        Ok(Work {
            control: self,
            task: task.abort_handle(),
            outcome,
        })
    }

    pub(crate) fn spawn<T: Send + 'static>(
        self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<Work<T>> {
        // Spawning moves the future many times, which a thread with a small stack has no room for.
        let work = Box::pin(work);
        let (sender, outcome) = channel();
        let task = runtime()?.spawn(async move { sender.send(work.await).ok() });
        Ok(Work {
            control: self,
            task: task.abort_handle(),
            outcome,
        })
    }
}

pub(crate) struct Work<T> {
    control: Control,
    task: AbortHandle,
    outcome: Receiver<Result<T>>,
}

fn panicked() -> Error {
    Error::internal("a worker thread panicked")
}

impl<T: Send> Work<T> {
    /// Waits on a thread that may not take the GIL.
    pub(crate) fn join(self) -> Result<T> {
        self.outcome.recv().unwrap_or_else(|_| Err(panicked()))
    }

    /// Runs Python's signal handlers, and tells `progress` how far the work is.
    pub(crate) fn tick(&self, py: Python, progress: Option<&Bound<PyAny>>) -> PyResult<()> {
        py.check_signals()?;
        let reached = *lock(&self.control.reached);
        progress.map_or(Ok(()), |progress| progress.call1(reached).map(drop))
    }

    /// Ends the work, and waits until it has let go of the store.
    pub(crate) fn cancel(self, py: Python) {
        self.control.cancellation.cancel();
        self.task.abort();
        let mut outcome = self.outcome;
        // A second Ctrl-C does not wait.
        while matches!(receive(py, &mut outcome), Err(RecvTimeoutError::Timeout))
            && py.check_signals().is_ok()
        {}
    }

    pub(crate) fn wait(mut self, py: Python, progress: Option<&Bound<PyAny>>) -> PyResult<T> {
        loop {
            match receive(py, &mut self.outcome) {
                Ok(outcome) => return outcome.map_err(exception),
                Err(RecvTimeoutError::Disconnected) => return Err(exception(panicked())),
                Err(RecvTimeoutError::Timeout) => {}
            }
            if let Err(interruption) = self.tick(py, progress) {
                self.cancel(py);
                return Err(interruption);
            }
        }
    }
}

fn receive<T: Send>(py: Python, outcome: &mut Receiver<T>) -> Result<T, RecvTimeoutError> {
    py.detach(move || outcome.recv_timeout(TICK))
}
