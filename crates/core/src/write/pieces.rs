//! Reading inputs into jobs of about equal size: many small files make one, a large file makes many.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use super::log::Log;
use crate::Error;
use crate::id::Id;
use crate::source::{
    Block, Failure, Input, MAX_RECORD_BYTES, Reader, Splitter, decode, file_stem, not_json,
};
use crate::text::Text;

/// Consecutive records of one input.
pub(super) struct Piece {
    pub(super) source: Text,
    pub(super) rereadable: bool,
    pub(super) block: Block,
    /// Why the whole input is refused, or all that comes before `block`.
    pub(super) not_json: Option<String>,
    /// The state of the log, as soon as the piece before this one is done with it.
    pub(super) log: Receiver<Log>,
    pub(super) after: After,
}

/// What follows a piece.
pub(super) enum After {
    More(SyncSender<Log>),
    End { fingerprint: Option<Id> },
}

#[derive(Default)]
pub(crate) struct Job {
    pub(super) pieces: Vec<Piece>,
    /// Inputs that could not be read, or not to their end.
    pub(super) failures: Vec<Failure>,
    /// How far it takes the progress, in bytes on disk.
    pub progress: u64,
}

struct Open<'a> {
    source: Text,
    rereadable: bool,
    fingerprint: Option<Id>,
    /// The bytes on disk that progress has not counted yet.
    remaining: Option<u64>,
    splitter: Splitter<Reader<'a>>,
    log: Receiver<Log>,
    is_new: bool,
}

pub(crate) struct Jobs<'a> {
    inputs: std::vec::IntoIter<Input<'a>>,
    open: Option<Open<'a>>,
    /// The state to start the first input's log in.
    resumed: Option<Log>,
    bytes: usize,
}

impl<'a> Jobs<'a> {
    /// `bytes` is the size of a job.
    pub(crate) fn new(inputs: Vec<Input<'a>>, resumed: Option<Log>, bytes: usize) -> Self {
        Self {
            inputs: inputs.into_iter(),
            open: None,
            resumed,
            bytes,
        }
    }

    fn open(&mut self, input: Input<'a>) -> Result<Open<'a>, Failure> {
        let (first, log) = sync_channel(1);
        first
            .send(
                self.resumed
                    .take()
                    .unwrap_or_else(|| Log::new(file_stem(&input.source))),
            )
            .ok();
        let Input {
            source,
            size,
            fingerprint,
            rereadable,
            open,
        } = input;
        let reader = open().and_then(decode).map_err(|error| Failure {
            source: source.clone(),
            error: Error::io("read", &source, error),
        })?;
        let splitter = Splitter::new(reader, MAX_RECORD_BYTES);
        Ok(Open {
            source: source.into(),
            rereadable,
            fingerprint,
            remaining: size,
            splitter,
            log,
            is_new: true,
        })
    }

    fn read(&mut self, mut open: Open<'a>, job: &mut Job) {
        // A small file gets a small buffer; one byte more than it holds finds its end.
        let size = open
            .remaining
            .filter(|_| open.is_new)
            .map_or(self.bytes, |size| {
                (size as usize).saturating_add(1).clamp(512, self.bytes)
            });
        let mut block = open.splitter.next_block(size);
        let mut is_refused = false;
        let mut not_json = None;
        if let Some(cause) = open.is_new.then(|| self::not_json(&block.bytes)).flatten() {
            let json = skip_text(&mut open.splitter, &block, self.bytes);
            is_refused = json.is_none();
            block = json.unwrap_or_default();
            not_json = Some(match block.spans.first() {
                Some(span) => format!("the text before line {} is not JSON", span.line),
                None => format!("the file is not JSON: {cause}"),
            });
        }
        let is_last = open.splitter.is_done() || is_refused;
        let counted = open.remaining.map_or(block.bytes.len() as u64, |left| {
            if is_last {
                left
            } else {
                left.min(block.bytes.len() as u64)
            }
        });
        job.progress += counted;
        let (more, next_log) = sync_channel(1);
        let log = std::mem::replace(&mut open.log, next_log);
        let mut piece = Piece {
            source: open.source.clone(),
            rereadable: open.rereadable,
            block,
            not_json,
            log,
            after: After::More(more),
        };
        if is_last {
            let failure = open.splitter.failure.map(|error| Failure {
                source: open.source.to_string(),
                error: Error::io("read", format!("{} to its end", open.source), error),
            });
            piece.after = After::End {
                fingerprint: open.fingerprint.filter(|_| failure.is_none()),
            };
            job.failures.extend(failure);
        } else {
            self.open = Some(Open {
                remaining: open.remaining.map(|left| left - counted),
                is_new: false,
                ..open
            });
        }
        job.pieces.push(piece);
    }
}

/// The records from the first object on, after a `first` without any. Binary data is not searched.
fn skip_text(splitter: &mut Splitter<Reader>, first: &Block, size: usize) -> Option<Block> {
    let mut is_text = !first.bytes.contains(&0);
    while is_text && !splitter.is_done() {
        let mut block = splitter.next_block(size);
        if !block.spans.is_empty() && not_json(&block.bytes).is_none() {
            let first = block
                .spans
                .iter()
                .position(|span| block.bytes[span.range.start] == b'{');
            block.spans.drain(..first.unwrap_or(0));
            return Some(block);
        }
        is_text = !block.bytes.contains(&0);
    }
    None
}

impl Iterator for Jobs<'_> {
    type Item = Job;

    fn next(&mut self) -> Option<Job> {
        let mut job = Job::default();
        let mut bytes = 0;
        while bytes < self.bytes * 3 / 4 {
            let Some(open) = self
                .open
                .take()
                .map(Ok)
                .or_else(|| self.inputs.next().map(|input| self.open(input)))
            else {
                break;
            };
            match open {
                Ok(open) => self.read(open, &mut job),
                Err(failure) => job.failures.push(failure),
            }
            bytes += 1024
                + job.pieces.last().map_or(0, |piece| {
                    piece.block.bytes.len().max(256 * piece.block.spans.len())
                });
        }
        (bytes > 0).then_some(job)
    }
}
