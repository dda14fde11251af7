//! A statement's work, on threads of its own.
//!
//! The system shares the cores among them, so neither planning nor a long computation holds up another
//! client. The work ends when its [`Task`] is dropped or its deadline passes, whether or not anyone is reading.

use std::sync::Arc;
use std::time::Duration;

use pgwire::error::{PgWireError, PgWireResult};
use runlake_store::{Error, Result};
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{refusal, reported};
use crate::query::STACK_BYTES;

/// How many statements and open cursors a server may have at once.
pub(super) const MOST_TASKS: usize = 200;

pub(super) struct Task<T> {
    results: mpsc::Receiver<Result<T>>,
    deadline: watch::Sender<Option<Instant>>,
}

async fn reached(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}

/// Resolves when the latest deadline has passed, or its task is dropped.
async fn expired(mut deadline: watch::Receiver<Option<Instant>>) {
    loop {
        let current = *deadline.borrow_and_update();
        tokio::select! {
            biased;
            changed = deadline.changed() => if changed.is_err() { return },
            () = reached(current) => return,
        }
    }
}

fn timed_out() -> PgWireError {
    refusal("57014", "canceling statement due to statement timeout")
}

impl<T: Send + 'static> Task<T> {
    /// `work` sends its results one by one. Its error comes after them. Its token is cancelled when it has to end.
    pub(super) fn start(
        room: &Arc<Semaphore>,
        timeout: Option<Duration>,
        work: impl AsyncFnOnce(&mpsc::Sender<Result<T>>, CancellationToken) -> Result<()>
        + Send
        + 'static,
    ) -> PgWireResult<Self> {
        let full = |_| {
            refusal(
                "53300",
                format!("the limit of {MOST_TASKS} statements and open cursors is reached"),
            )
        };
        let place = room.clone().try_acquire_owned().map_err(full)?;
        let (sender, results) = mpsc::channel(1);
        let (deadline, watched) = watch::channel(timeout.map(|timeout| Instant::now() + timeout));
        // The task's own threads may all be busy, so the server's watch the deadline.
        let stop = CancellationToken::new();
        let guard = stop.clone().drop_guard();
        tokio::spawn(async move {
            expired(watched).await;
            drop(guard);
        });
        let failed = |error| reported(Error::io("start", "a thread", error));
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        runtime.enable_time().thread_stack_size(STACK_BYTES);
        let run = move || {
            let runtime = match runtime.build() {
                Ok(runtime) => runtime,
                Err(error) => {
                    return drop(sender.try_send(Err(Error::io("start", "a thread", error))));
                }
            };
            let finish = async {
                // A reader takes the end of the results for the timeout that it is.
                if let Err(error) = work(&sender, stop.clone()).await
                    && !stop.is_cancelled()
                {
                    sender.send(Err(error)).await.ok();
                }
            };
            runtime.block_on(stop.run_until_cancelled(finish));
            drop(sender);
            drop(runtime);
            drop(place);
        };
        std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn(run)
            .map_err(failed)?;
        Ok(Self { results, deadline })
    }

    /// Lets the work go on for `timeout` from now.
    pub(super) fn renew(&self, timeout: Option<Duration>) {
        self.deadline
            .send_replace(timeout.map(|timeout| Instant::now() + timeout));
    }

    pub(super) async fn next(&mut self, cancelled: &CancellationToken) -> PgWireResult<T> {
        let deadline = *self.deadline.borrow();
        tokio::select! {
            biased;
            () = cancelled.cancelled() => Err(refusal("57014", "canceling statement due to user request")),
            () = reached(deadline) => Err(timed_out()),
            result = self.results.recv() => result.ok_or_else(timed_out)?.map_err(reported),
        }
    }
}
