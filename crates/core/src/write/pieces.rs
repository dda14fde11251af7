//! Reading inputs into jobs of about equal size: many small files make one, a large file makes many.

use std::collections::VecDeque;
use std::io::{self, Cursor};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use runlake_models::json::{Json, Parsed};
use tokio_util::sync::CancellationToken;

use super::bookmark;
use super::log::Log;
use crate::Error;
use crate::id::Id;
use crate::readers::{Generic, Reader as _, holds_counts, recognise};
use crate::source::place::{self, Place};
use crate::source::{
    Block, Condition, Content, Failure, Input, MAX_RECORD_BYTES, Pipe, Reader, Receipt, Splitter,
    file_stem, not_json, records, records_of_file,
};
use crate::store::Sizes;
use crate::text::Text;
use crate::time::Time;

/// How many objects are fetched ahead of the one that is read.
const AHEAD: usize = 16;
/// How many records a file is judged by, if its name does not say what it holds.
const SAMPLE_RECORDS: usize = 1_000;

/// Consecutive records of one input.
pub(super) struct Piece {
    pub(super) source: Text,
    pub(super) is_rereadable: bool,
    /// When it came, if its input has paused since the ingest began.
    pub(super) read_at: Option<Time>,
    pub(super) block: Block,
    /// Why the whole input is refused, or all that comes before `block`.
    pub(super) not_json: Option<String>,
    /// The state of the log, as soon as the piece before this one is done with it.
    pub(super) log: Receiver<Log>,
    pub(super) after: After,
}

impl Piece {
    /// Whether its input holds no JSON at all.
    pub(super) fn is_refused(&self) -> bool {
        self.not_json.is_some() && self.block.spans.is_empty()
    }
}

/// What follows a piece.
pub(super) enum After {
    More(SyncSender<Log>),
    End(Box<End>),
}

pub(super) struct End {
    pub(super) fingerprint: Option<Id>,
    pub(super) place: Option<Place>,
    pub(super) receipt: Option<Arc<OnceLock<Receipt>>>,
    /// The records before the bookmark that the input was taken up at.
    pub(super) known: u64,
}

#[derive(Default)]
pub(crate) struct Job {
    pub(super) pieces: Vec<Piece>,
    /// Inputs that could not be read, or not to their end.
    pub(super) failures: Vec<Failure>,
    /// Inputs that did not meet their condition.
    pub(super) passed_over: u64,
    /// Its last input has nothing more for now.
    pub(super) is_urgent: bool,
    /// How far it takes the progress, in bytes on disk.
    pub progress: u64,
}

struct Open<'a> {
    source: Text,
    is_rereadable: bool,
    /// The bytes on disk that progress has not counted yet.
    remaining: Option<u64>,
    splitter: Splitter<Reader<'a>>,

    log: Receiver<Log>,
    end: End,
    /// No record of it has been seen yet.
    is_new: bool,
    condition: Condition,
}

pub(crate) struct Jobs<'a> {
    inputs: VecDeque<Input<'a>>,
    open: Option<Open<'a>>,
    pub sizes: Sizes,
    has_paused: bool,
    /// The state to start the first input's log in.
    pub resumed: Option<Log>,
    pub bookmarks: HashMap<Id, bookmark::State>,
    /// Whether large files get bookmarks.
    pub keeps_places: bool,
    /// Ends the jobs, except for what a pipe has at hand.
    pub stop: CancellationToken,
}

impl<'a> Jobs<'a> {
    pub(crate) fn new(inputs: Vec<Input<'a>>, sizes: Sizes) -> Self {
        Self {
            inputs: inputs.into(),
            open: None,
            sizes,
            has_paused: false,
            resumed: None,
            bookmarks: HashMap::default(),
            keeps_places: true,
            stop: CancellationToken::new(),
        }
    }

    fn open_next(&mut self) -> Option<Result<Open<'a>, Failure>> {
        if self.stop.is_cancelled() {
            self.open.take_if(|open| open.is_rereadable);
            self.inputs.retain(|input| !input.is_rereadable());
        }
        if let Some(open) = self.open.take() {
            return Some(Ok(open));
        }
        for input in self.inputs.iter_mut().take(AHEAD) {
            if let Content::Object(download) = &mut input.content {
                download.start();
            }
        }
        let input = self.inputs.pop_front()?;
        let source = input.source.clone();
        Some(self.open(input).map_err(|error| Failure {
            error: Error::io("read", &source, error),
            source,
        }))
    }

    fn open(&mut self, input: Input<'a>) -> io::Result<Open<'a>> {
        let is_rereadable = input.is_rereadable();
        let mut log = self
            .resumed
            .take()
            .unwrap_or_else(|| Log::new(file_stem(&input.source)));
        let mut end = End {
            fingerprint: input.fingerprint,
            place: None,
            receipt: input.receipt,
            known: 0,
        };
        let mut remaining = input.size;

        let split = |reader: Reader<'a>| Splitter::new(reader, MAX_RECORD_BYTES);
        let splitter = match input.content {
            Content::Object(download) => split(records(download)?),
            Content::Rows(open) => split(open()?),
            Content::Database(_) => return Err(io::Error::other("its sessions were not listed")),
            Content::Pipe(open) => split(Box::new(Pipe::new(open, self.stop.clone())?)),
            Content::Stream(reader) => split(records(reader)?),
            Content::Text(text) => split(Box::new(Cursor::new(text))),
            Content::File(path, stamp) if stamp.size < self.sizes.bookmark_bytes => {
                split(records_of_file(std::fs::File::open(path)?)?)
            }
            Content::File(path, stamp) => {
                let bookmark = self.bookmarks.remove(&stamp.identity);
                let opened = place::open(
                    &path,
                    stamp,
                    bookmark.as_ref().map(|bookmark| &bookmark.place),
                    self.keeps_places.then_some(self.sizes.stretch_bytes),
                )?;
                if let Some(bookmark) = bookmark.filter(|_| opened.is_resumed) {
                    remaining = Some(stamp.size.saturating_sub(bookmark.place.mark.offset));
                    log = bookmark.log;
                    log.is_resumed = true;
                    end.known = log.receipt().accepted;
                }

                opened.splitter
            }
        };
        let is_new = !log.is_resumed;
        let (first, receiver) = sync_channel(1);
        first.send(log).ok();
        Ok(Open {
            source: input.source.into(),
            is_rereadable,
            remaining,
            splitter,
            log: receiver,
            end,
            is_new,
            condition: input.condition,
        })
    }

    fn read(&mut self, mut open: Open<'a>, job: &mut Job) {
        let job_bytes = self.sizes.job_bytes;
        // A small file gets a small buffer; one byte more than it holds finds its end.
        let size = open
            .remaining
            .filter(|_| open.is_new || open.splitter.is_plain())
            .map_or(job_bytes, |size| {
                (size as usize).saturating_add(1).clamp(512, job_bytes)
            });
        let mut block = open.splitter.next_block(size);
        if open.is_new && !meets(&block, open.condition) {
            job.passed_over += 1;
            job.progress += open.remaining.unwrap_or(0);
            return;
        }
        let mut not_json = None;

        let is_first = open.is_new && !(open.splitter.is_paused && block.spans.is_empty());
        if let Some(cause) = is_first.then(|| self::not_json(&block.bytes)).flatten() {
            block = skip_text(&mut open.splitter, &block, job_bytes).unwrap_or_default();
            not_json = Some(match block.spans.first() {
                Some(span) => format!("the text before line {} is not JSON", span.line),
                None => format!("the file is not JSON: {cause}"),
            });
        }
        open.is_new &= !is_first;
        let (more, next_log) = sync_channel(1);
        let mut piece = Piece {
            source: open.source.clone(),
            is_rereadable: open.is_rereadable,
            read_at: self.has_paused.then(Time::now),
            block,
            not_json,
            log: std::mem::replace(&mut open.log, next_log),
            after: After::More(more),
        };
        job.is_urgent = open.splitter.is_paused;
        self.has_paused |= job.is_urgent;
        let length = piece.block.bytes.len() as u64;
        if open.splitter.is_done() || piece.is_refused() {
            job.progress += open.remaining.unwrap_or(length);
            let is_whole = open.splitter.failure.is_none() && !piece.is_refused();
            open.end.place = open.splitter.place().filter(|_| is_whole);
            // A file with stretches still to check is opened again, even if it does not change.
            let is_checked = open.end.place.as_ref().is_none_or(Place::is_checked);
            open.end.fingerprint.take_if(|_| !is_whole || !is_checked);
            piece.after = After::End(Box::new(open.end));
            job.failures
                .extend(open.splitter.failure.map(|error| Failure {
                    source: open.source.to_string(),
                    error: Error::io("read", format!("{} to its end", open.source), error),
                }));
        } else {
            let counted = open.remaining.map_or(length, |left| left.min(length));
            job.progress += counted;
            open.remaining = open.remaining.map(|left| left - counted);
            self.open = Some(open);
        }
        job.pieces.push(piece);
    }
}

/// Whether the file that starts with `block` is worth reading.
fn meets(block: &Block, condition: Condition) -> bool {
    let texts = block
        .spans
        .iter()
        .take(SAMPLE_RECORDS)
        .map(|span| String::from_utf8_lossy(&block.bytes[span.range.clone()]));
    let is_known = |record: Json| recognise(record).name() != Generic.name();
    match condition {
        Condition::None => true,
        Condition::Json => {
            let mut objects = 0;
            for text in texts {
                let parsed = Parsed::new(&text);
                if is_known(parsed.root()) || holds_counts(parsed.root()) {
                    return true;
                }
                objects += usize::from(parsed.root().is_object());
            }
            2 * objects > block.spans.len().min(SAMPLE_RECORDS)
        }
        Condition::KnownFormat => texts
            .into_iter()
            .any(|text| is_known(Parsed::new(&text).root())),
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
        while bytes < self.sizes.job_bytes * 3 / 4 && !job.is_urgent {
            let Some(open) = self.open_next() else {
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
