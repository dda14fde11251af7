//! Reading inputs into jobs of about equal size: many small files make one, a large file makes many.

use std::collections::VecDeque;
use std::io::{self, Cursor};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::Scope;

use foldhash::HashMap;
use runlake_formats::id::Id;
use runlake_formats::reader::{MAX_RECORD_BYTES, Needs};
use runlake_formats::text::Text;
use runlake_json::time::Time;
use runlake_store::sync::{cores, lock};
use runlake_store::{Error, Sizes};
use tokio_util::sync::CancellationToken;

use super::log::Log;
use super::pipeline::flat_map_in_order;
use super::{bookmark, judge};
use crate::source::place::Place;
use crate::source::{
    Block, ByteStream, Content, Failure, Input, Pipe, Receipt, Splitter, file_stem, not_json,
    records, records_of_file, resume,
};

/// How many objects are fetched ahead of the one that is read.
const AHEAD: usize = 16;
/// What a piece and a record count for in a job, however short they are.
const PIECE_BYTES: usize = 1024;
const RECORD_BYTES: usize = 256;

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
    /// How many JSON values were read of it. A bundle of records is one.
    pub(super) values: usize,
    /// Its records are rows of a database or a table, which change in place.
    pub(super) is_of_rows: bool,
}

#[derive(Default)]
pub(crate) struct Job {
    pub(super) pieces: Vec<Piece>,
    /// Inputs that could not be read, or not to their end.
    pub(super) failures: Vec<Failure>,
    /// Inputs that did not meet their condition.
    pub(super) passed_over: Vec<String>,
    /// Its last input has nothing more for now.
    pub(super) is_urgent: bool,
    /// The length of its pieces, with an allowance for each piece and record.
    pub(super) bytes: usize,
    /// Its worker gets no other job of these inputs.
    pub(super) is_last: bool,
    /// How far it takes the progress, in bytes on disk.
    pub progress: u64,
}

struct Open<'a> {
    source: Text,
    is_rereadable: bool,
    /// The bytes on disk that progress has not counted yet.
    remaining: Option<u64>,
    splitter: Splitter<ByteStream<'a>>,
    log: Receiver<Log>,
    end: End,
    /// No record of it has been seen yet.
    is_new: bool,
}

/// How many bytes of input the workers take at a time.
pub(crate) struct Shares {
    /// A longer input is shared among them.
    longest_own_input: usize,
    /// About how much makes a job, where a worker reads its own inputs and where it shares one.
    own_job: usize,
    shared_job: usize,
}

impl Shares {
    pub(crate) fn new(sizes: &Sizes, needs: Needs) -> Self {
        if needs.text() {
            // A job becomes a row group, so a worker's own inputs are best all one job.
            Self {
                longest_own_input: sizes.job_bytes,
                own_job: 3 * sizes.job_bytes,
                shared_job: sizes.job_bytes,
            }
        } else {
            // A short job stays in the core's cache, but makes those who share an input wait for each other.
            Self {
                longest_own_input: 6 * sizes.job_bytes,
                own_job: sizes.head_bytes,
                shared_job: sizes.job_bytes / 4,
            }
        }
    }
}

/// How the inputs of one ingest are read.
pub(crate) struct Reading {
    pub sizes: Sizes,
    pub shares: Shares,
    /// The state to start the first input's log in.
    pub resumed: Mutex<Option<Log>>,
    pub bookmarks: Mutex<HashMap<Id, bookmark::State>>,
    /// Whether large files get bookmarks.
    pub keeps_places: bool,
    /// Ends the jobs, except for what a pipe has at hand.
    pub stop: CancellationToken,
}

/// The jobs that one worker takes at a time.
pub(crate) type Task<'t> = Box<dyn Iterator<Item = Job> + Send + 't>;

/// Neighbouring inputs.
struct Group<'a> {
    inputs: VecDeque<Input<'a>>,
    /// It is one input that is too long for one worker, or may be.
    is_shared: bool,
}

impl Reading {
    /// The work on `inputs`, in order.
    ///
    /// Short inputs make a task together, and its worker opens, unpacks and splits them itself. A long one makes a
    /// task of each job, so that all cores share it. Only its splitting is serial: it is opened ahead of its turn, and
    /// opening is what unpacks it.
    pub(crate) fn tasks<'scope, 'a: 'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        inputs: Vec<Input<'a>>,
    ) -> impl Iterator<Item = Task<'scope>> + Send + 'scope {
        let mut resumed = lock(&self.resumed).take();
        // In order, with `None` for each long input.
        let mut short = VecDeque::new();
        let mut long = Vec::new();
        for group in self.groups(inputs) {
            if group.is_shared {
                long.push(Jobs::new(
                    self,
                    self.shares.shared_job,
                    group,
                    resumed.take(),
                ));
                short.push_back(None);
            } else {
                short.push_back(Some(Jobs::new(
                    self,
                    self.shares.own_job,
                    group,
                    resumed.take(),
                )));
            }
        }
        let open = |_, mut jobs: Jobs<'scope, 'a>| {
            jobs.begin();
            [jobs]
        };
        let mut opened = flat_map_in_order(scope, long.into_iter(), cores(), open);
        let tasks_of_next_group = move || -> Option<Box<dyn Iterator<Item = Task> + Send>> {
            start_downloads(short.iter_mut().flatten().flat_map(|jobs| &mut jobs.inputs));
            Some(match short.pop_front()? {
                Some(jobs) => Box::new(std::iter::once(Box::new(jobs) as Task)),
                None => Box::new(opened.next()?.map(task_of_one_job)),
            })
        };
        std::iter::from_fn(tasks_of_next_group).flatten()
    }

    fn groups<'a>(&self, inputs: Vec<Input<'a>>) -> Vec<Group<'a>> {
        let most = self.sizes.job_bytes;
        let mut groups: Vec<Group> = Vec::new();
        let mut bytes = 0;
        for input in inputs {
            let expected = input.expected_bytes();
            let is_shared = expected.is_none_or(|bytes| bytes > self.shares.longest_own_input);
            match groups.last_mut() {
                Some(last) if !is_shared && !last.is_shared && bytes < most * 3 / 4 => {
                    last.inputs.push_back(input)
                }
                _ => {
                    bytes = 0;
                    let inputs = [input].into();
                    groups.push(Group { inputs, is_shared });
                }
            }
            bytes += PIECE_BYTES + expected.unwrap_or(0);
        }
        groups
    }
}

fn task_of_one_job<'t>(mut job: Job) -> Task<'t> {
    job.is_last = true;
    Box::new(std::iter::once(job))
}

fn start_downloads<'i, 'a: 'i>(inputs: impl Iterator<Item = &'i mut Input<'a>>) {
    for input in inputs.take(AHEAD) {
        if let Content::Object(download) = &mut input.content {
            download.start();
        }
    }
}

/// The jobs of one group of inputs.
struct Jobs<'r, 'a> {
    reading: &'r Reading,
    job_bytes: usize,
    inputs: VecDeque<Input<'a>>,
    open: Option<Open<'a>>,
    /// The next job, with its first piece.
    begun: Option<Job>,
    has_paused: bool,
    resumed: Option<Log>,
}

impl<'r, 'a> Jobs<'r, 'a> {
    fn new(reading: &'r Reading, job_bytes: usize, group: Group<'a>, resumed: Option<Log>) -> Self {
        Self {
            reading,
            job_bytes,
            inputs: group.inputs,
            open: None,
            begun: None,
            has_paused: false,
            resumed,
        }
    }

    /// Opens its first input, and reads the head of that.
    fn begin(&mut self) {
        let mut job = Job::default();
        self.add_piece(&mut job);
        self.begun = Some(job);
    }

    /// [`Self::read_next`], and counts the piece.
    fn add_piece(&mut self, job: &mut Job) -> bool {
        let known = job.pieces.len();
        if !self.read_next(job) {
            return false;
        }
        job.bytes += PIECE_BYTES;
        if let Some(Piece { block, .. }) = job.pieces.get(known) {
            job.bytes += block.bytes.len().max(RECORD_BYTES * block.spans.len());
        }
        true
    }

    /// Reads a piece of the next input into `job`. Returns false if there is none.
    fn read_next(&mut self, job: &mut Job) -> bool {
        if self.reading.stop.is_cancelled() {
            self.open.take_if(|open| open.is_rereadable);
            self.inputs.retain(|input| !input.is_rereadable());
        }
        if let Some(open) = self.open.take() {
            self.read(open, job);
            return true;
        }
        start_downloads(self.inputs.iter_mut());
        let Some(input) = self.inputs.pop_front() else {
            return false;
        };
        let source = input.source.clone();
        let size = input.size;
        match self.open(input) {
            Ok(Some(open)) => self.read(open, job),
            Ok(None) => {
                job.passed_over.push(source);
                job.progress += size.unwrap_or(0);
            }
            Err(error) => job.failures.push(Failure {
                error: Error::io("read", &source, error),
                source,
            }),
        }
        true
    }

    /// `None` if it does not meet its condition.
    fn open(&mut self, input: Input<'a>) -> io::Result<Option<Open<'a>>> {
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
            values: 0,
            is_of_rows: matches!(input.content, Content::Rows(_)),
        };
        let mut remaining = input.size;

        let split = |reader: ByteStream<'a>| Splitter::new(reader, MAX_RECORD_BYTES);
        let splitter = match input.content {
            Content::Object(download) => {
                match judge::stream_if_it_meets(download, input.condition)? {
                    Some(stream) => split(records(stream)?),
                    None => return Ok(None),
                }
            }
            Content::Rows(open) => split(open()?),
            Content::Database(_) => return Err(io::Error::other("its sessions were not listed")),
            Content::Pipe(open) => split(Box::new(Pipe::new(open, self.reading.stop.clone())?)),
            Content::Stream(reader) => split(records(reader)?),
            Content::Text(text) => split(Box::new(Cursor::new(text))),
            Content::File(path, _) if !judge::file_meets(&path, input.condition)? => {
                return Ok(None);
            }
            Content::File(path, stamp) if stamp.size < self.reading.sizes.bookmark_bytes => {
                split(records_of_file(std::fs::File::open(path)?)?)
            }
            Content::File(path, stamp) => {
                let bookmark = lock(&self.reading.bookmarks).remove(&stamp.identity);
                let opened = resume::open(
                    &path,
                    stamp,
                    bookmark.as_ref().map(|bookmark| &bookmark.place),
                    self.reading
                        .keeps_places
                        .then_some(self.reading.sizes.stretch_bytes),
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
        Ok(Some(Open {
            source: input.source.into(),
            is_rereadable,
            remaining,
            splitter,
            log: receiver,
            end,
            is_new,
        }))
    }

    fn read(&mut self, mut open: Open<'a>, job: &mut Job) {
        // The first block decides whether the text before the first record is one reject, so it has one size for all.
        let head_bytes = self.reading.sizes.head_bytes;
        let most = if open.is_new {
            head_bytes
        } else {
            self.job_bytes
        };
        // A small file gets a small buffer; one byte more than it holds finds its end.
        let size = open
            .remaining
            .filter(|_| open.is_new || open.splitter.is_plain)
            .map_or(most, |size| {
                (size as usize).saturating_add(1).clamp(512, most)
            });
        let mut block = open.splitter.next_block(size);
        let mut not_json = None;

        let is_first = open.is_new && !(open.splitter.is_paused && block.spans.is_empty());
        if let Some(cause) = is_first.then(|| self::not_json(&block.bytes)).flatten() {
            block = skip_text(&mut open.splitter, &block, head_bytes).unwrap_or_default();
            not_json = Some(match block.spans.first() {
                Some(span) => format!("the text before line {} is not JSON", span.line),
                None => format!("the file is not JSON: {cause}"),
            });
        }
        open.is_new &= !is_first;
        open.end.values += block.spans.len();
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

/// The records from the first object on, after a `first` without any. Binary data is not searched.
fn skip_text(splitter: &mut Splitter<ByteStream>, first: &Block, size: usize) -> Option<Block> {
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

impl Iterator for Jobs<'_, '_> {
    type Item = Job;

    fn next(&mut self) -> Option<Job> {
        let mut job = self.begun.take().unwrap_or_default();
        while job.bytes < self.job_bytes * 3 / 4 && !job.is_urgent {
            if !self.add_piece(&mut job) {
                break;
            }
        }
        job.is_last = self.open.is_none() && self.inputs.is_empty();
        (job.bytes > 0).then_some(job)
    }
}
