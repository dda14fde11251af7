//! Runs as whole conversations, in the shape that a model's API takes.
//!
//! 1. [`gather`] reads the tables once, and sets each run's rows aside in a temporary file.
//! 2. [`branch`] keeps those of the branch that the run ended on, and parts sub-agents from it.
//! 3. [`turns`] puts them in order, with each tool call and its result in the turn that asked for it.
//! 4. [`shapes`] writes the turns as OpenAI or Anthropic wants them.

mod branch;
mod gather;
mod options;
mod shapes;
mod turns;

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::JoinHandle;

use rayon::prelude::*;
use runlake_formats::text::Text;
use runlake_store::sync::with_own_threads;
use runlake_store::{Error, Result, View};
use serde::Serialize;

use self::gather::Gathered;
pub use self::options::{Api, DatasetOptions};
pub use self::shapes::Conversation;
use crate::Progress;

/// About so many bytes of runs are worked on at once.
const BATCH_BYTES: usize = 16 << 20;

/// What became of the chosen runs.
#[derive(Debug, Clone, Copy, Default, Serialize)]
#[non_exhaustive]
pub struct DatasetSummary {
    /// The conversations given.
    pub conversations: u64,
    /// The runs that were skipped because some of their text is pruned.
    pub pruned: u64,
    /// The runs that were skipped because no model answers in them.
    pub without_reply: u64,
}

/// The conversations of some runs, in the order in which those began. It holds a few at a time.
pub struct Conversations {
    batches: Receiver<Vec<OfRun>>,
    /// It makes the next batch while the caller writes this one.
    maker: Option<JoinHandle<Result<()>>>,
    ready: VecDeque<Conversation>,
    summary: DatasetSummary,
}

/// The conversations of one run, or `None` if it is pruned.
type OfRun = Option<Vec<Conversation>>;

/// `runs` has the format and the id of each, in the order that is wanted.
pub fn conversations(
    view: &View,
    runs: Vec<(Text, Text)>,
    options: &DatasetOptions,
) -> Result<Conversations> {
    if view.state.format_version < runlake_store::FORMAT_VERSION {
        return Err(Error::invalid(
            "an earlier runlake wrote this store, without whole tool calls; `runlake compact` migrates it",
        ));
    }
    let gathered = Gathered::read(view, runs, &options.progress)?;
    // The caller's progress line ends when its last copy is dropped.
    let options = options.clone().with_progress(Progress::default());
    let (sender, batches) = sync_channel(0);
    let make = move || with_own_threads(|| make_batches(&gathered, &options, &sender));
    let maker = std::thread::Builder::new().spawn(make);
    Ok(Conversations {
        batches,
        maker: Some(
            maker.map_err(|error| Error::unavailable(format!("cannot start a thread: {error}")))?,
        ),
        ready: VecDeque::new(),
        summary: DatasetSummary::default(),
    })
}

fn make_batches(
    gathered: &Gathered,
    options: &DatasetOptions,
    sender: &SyncSender<Vec<OfRun>>,
) -> Result<()> {
    let mut next = 0;
    while next < gathered.runs.len() {
        let first = next;
        let mut bytes = 0;
        while next < gathered.runs.len() && bytes < BATCH_BYTES {
            bytes += gathered.bytes(next);
            next += 1;
        }
        let runs = (first..next)
            .into_par_iter()
            .map(|number| of_run(gathered, number, options));
        if sender.send(runs.collect::<Result<_>>()?).is_err() {
            // The caller wants no more.
            break;
        }
    }
    Ok(())
}

fn of_run(gathered: &Gathered, number: usize, options: &DatasetOptions) -> Result<OfRun> {
    let rows = gathered.rows(number)?;
    if rows.is_pruned() {
        return Ok(None);
    }
    let (format, run_id) = &gathered.runs[number];
    if !rows.has_reply_of(run_id) {
        return Ok(Some(Vec::new()));
    }
    let dialogues = branch::split(rows)
        .into_iter()
        .filter_map(|branch| turns::arrange(branch, options));
    let conversations =
        dialogues.map(|dialogue| shapes::conversation(dialogue, options.api, format, run_id));
    Ok(Some(conversations.collect()))
}

impl Conversations {
    /// It is whole once the last conversation has been taken.
    pub fn summary(&self) -> DatasetSummary {
        self.summary
    }

    fn take_in(&mut self, run: OfRun) {
        match run {
            None => self.summary.pruned += 1,
            Some(none) if none.is_empty() => self.summary.without_reply += 1,
            Some(conversations) => {
                self.summary.conversations += conversations.len() as u64;
                self.ready.extend(conversations);
            }
        }
    }
}

impl Iterator for Conversations {
    type Item = Result<Conversation>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() {
            let Ok(batch) = self.batches.recv() else {
                let ended = self
                    .maker
                    .take()?
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                return ended.err().map(Err);
            };
            batch.into_iter().for_each(|run| self.take_in(run));
        }
        self.ready.pop_front().map(Ok)
    }
}

impl std::fmt::Debug for Conversations {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Conversations")
            .field("summary", &self.summary)
            .finish_non_exhaustive()
    }
}
