//! Group commit: one thread adds all the texts that came while the last commit was made.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;

use runlake_store::{Error, Result, Store};
use tokio_util::sync::CancellationToken;

use crate::ops::ingest::{IngestOptions, add};
use crate::ops::upkeep::Upkeep;
use crate::source::{Content, Found, Input, Receipt};
use crate::write::IngestSummary;

struct Submission {
    source: &'static str,
    text: Vec<u8>,
    answer: Box<dyn FnOnce(Result<Receipt>) + Send>,
}

/// Dropping it waits until all that was submitted is answered.
pub struct Writer {
    queue: Option<Sender<Submission>>,
    thread: Option<JoinHandle<()>>,
}

impl Writer {
    /// `report` is told the outcome of each commit.
    pub fn start(
        store: &Store,
        options: &IngestOptions,
        report: impl FnMut(&Result<IngestSummary>) + Send + 'static,
    ) -> Result<Self> {
        let options = options.clone().with_stop(CancellationToken::new());
        // Finds bad settings, and migrates the store, before anyone waits.
        add(store, Found::default(), &options)?;
        let (queue, queued) = channel();
        // What waits while one commit is slow must not make the next one large.
        let mut sizes = store.files.sizes;
        sizes.job_bytes /= 2;
        sizes.batch_bytes /= 2;
        // Each of its many commits would search the index for the keys that a full filter lets through.
        sizes.filter_bytes *= 2;
        let store = store.with_other_sizes(sizes);
        let thread = std::thread::spawn(move || write(&store, &options, &queued, report));
        Ok(Self {
            queue: Some(queue),
            thread: Some(thread),
        })
    }

    /// Adds `text`, which is UTF-8, as a log of its own. `answer` is called once that is committed and synced, or has failed.
    pub fn submit(
        &self,
        source: &'static str,
        text: Vec<u8>,
        answer: impl FnOnce(Result<Receipt>) + Send + 'static,
    ) {
        if let Some(queue) = &self.queue {
            queue
                .send(Submission {
                    source,
                    text,
                    answer: Box::new(answer),
                })
                .ok();
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.queue = None;
        if let Some(thread) = self.thread.take() {
            thread.join().ok();
        }
    }
}

fn write(
    store: &Store,
    options: &IngestOptions,
    queued: &Receiver<Submission>,
    mut report: impl FnMut(&Result<IngestSummary>),
) {
    let upkeep = Upkeep::start(store);
    while let Ok(first) = queued.recv() {
        let mut found = Found::default();
        let mut waiting = Vec::new();
        for Submission {
            source,
            text,
            answer,
        } in std::iter::once(first).chain(queued.try_iter())
        {
            let receipt = Arc::new(OnceLock::new());
            found.inputs.push(Input {
                size: Some(text.len() as u64),
                receipt: Some(receipt.clone()),
                ..Input::once(source, Content::Text(text))
            });
            waiting.push((receipt, answer));
        }
        let outcome = catch_unwind(AssertUnwindSafe(|| add(store, found, options)))
            .unwrap_or_else(|_| Err(Error::internal("a commit panicked")));
        report(&outcome);
        for (receipt, answer) in waiting {
            answer(match &outcome {
                Ok(_) => receipt
                    .get()
                    .cloned()
                    .ok_or_else(|| Error::internal("a text was not read")),
                Err(error) => Err(error.clone()),
            });
        }
        upkeep.ask();
    }
}
