//! Reading stored documents in the order of their logs.
//!
//! They are stored in order of arrival, in which a log that grew has several *streaks* of
//! consecutive positions, and a restore may have shuffled those. Each log's streaks are sorted
//! into the places that they hold among all others, so a store that is in order is read straight through.

use std::collections::{BTreeSet, VecDeque};
use std::sync::mpsc::{Receiver, sync_channel};

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;
use foldhash::HashMap;
use rayon::prelude::*;
use runlake_formats::id::Id;
use runlake_formats::rows::Document;
use runlake_formats::text::Text;
use runlake_store::parquet::Source;
use runlake_store::schema::column;
use runlake_store::{DataFile, Encoded, Error, Result, View};

use super::job::{Following, Job, Piece};

/// Documents that lie together in one row group, and follow each other in one log.
#[derive(Clone, Copy)]
struct Streak {
    log: Id,
    group: usize,
    row: usize,
    rows: usize,
    first_position: i64,
    last_position: i64,
    /// The place, among all streaks, of the one that goes on from this.
    sequel: Option<usize>,
}

/// A row group of documents.
struct Group {
    /// `None` for the loose documents.
    file: Option<DataFile>,
    number: usize,
    row_bytes: usize,
}

pub(super) struct Jobs<'a> {
    view: &'a View,
    loose: Option<Encoded>,
    groups: Vec<Group>,
    streaks: Vec<Streak>,
    /// The place of the first streak that is in no job yet.
    next: usize,
    /// For streaks that go on from one which is in a job already, where their log will stand.
    waiting: HashMap<usize, Receiver<Following>>,
    ready: VecDeque<Job>,
}

impl<'a> Jobs<'a> {
    /// For the documents in `files`, and `loose` ones that are in none of those.
    pub(super) fn new(view: &'a View, files: &[DataFile], loose: Vec<Document>) -> Result<Self> {
        let loose = (!loose.is_empty())
            .then(|| Encoded::from_rows(&loose))
            .transpose()?;
        let mut jobs = Self {
            view,
            loose,
            groups: Vec::new(),
            streaks: Vec::new(),
            next: 0,
            waiting: HashMap::default(),
            ready: VecDeque::new(),
        };
        let files = files.iter().cloned().map(Some);
        for file in files.chain(jobs.loose.is_some().then_some(None)) {
            let source = source(view, file.as_ref(), &jobs.loose)?;
            for number in source.row_groups() {
                let places = source.row_group(number, Some(&["position", "log"]))?;
                // A row group does not say how much its shared texts add.
                let usual = file
                    .as_ref()
                    .map_or(0, |file| file.text_bytes / file.rows.max(1));
                let stored = source.decoded_bytes(number) / places.num_rows().max(1);
                let row_bytes = 256 + stored.max(usual as usize);
                jobs.add_streaks(&places, view.files.sizes.job_bytes / row_bytes)?;
                jobs.groups.push(Group {
                    file: file.clone(),
                    number,
                    row_bytes,
                });
            }
        }
        jobs.sort();
        Ok(jobs)
    }

    fn add_streaks(&mut self, places: &RecordBatch, most_rows: usize) -> Result<()> {
        let group = self.groups.len();
        let logs = column::<Text>(places, "log")?;
        for (row, (log, position)) in logs
            .iter()
            .zip(column::<i64>(places, "position")?)
            .enumerate()
        {
            let log = Id::of(&**log);
            match self.streaks.last_mut() {
                Some(last)
                    if (last.group, last.log) == (group, log)
                        && position.checked_sub(1) == Some(last.last_position)
                        && last.rows < most_rows =>
                {
                    last.rows += 1;
                    last.last_position = position;
                }
                _ => self.streaks.push(Streak {
                    log,
                    group,
                    row,
                    rows: 1,
                    first_position: position,
                    last_position: position,
                    sequel: None,
                }),
            }
        }
        Ok(())
    }

    /// Sorts each log's streaks, and links them.
    fn sort(&mut self) {
        let mut places: Vec<usize> = (0..self.streaks.len()).collect();
        places.sort_by_key(|place| self.streaks[*place].log);
        let mut sorted = self.streaks.clone();
        for places in places.chunk_by(|a, b| self.streaks[*a].log == self.streaks[*b].log) {
            let mut of_log: Vec<Streak> = places.iter().map(|place| self.streaks[*place]).collect();
            of_log.sort_by_key(|streak| streak.first_position);
            // Files that begin alike share a name, so a log can have several loose ends. The nearest one goes on.
            let mut ends = BTreeSet::<(i64, usize)>::new();
            for (&place, streak) in places.iter().zip(of_log) {
                if let Some(&end) = ends.range(..(streak.first_position, 0)).next_back() {
                    ends.remove(&end);
                    sorted[end.1].sequel = Some(place);
                }
                sorted[place] = streak;
                ends.insert((streak.last_position, place));
            }
        }
        self.streaks = sorted;
    }

    /// The places of the next streaks that together take about `bytes`, up to `end`.
    fn span(&self, start: usize, end: usize, bytes: usize) -> std::ops::Range<usize> {
        let mut taken = 0;
        let fits = |streak: &&Streak| {
            let has_room = taken < bytes;
            taken += streak.rows * self.groups[streak.group].row_bytes;
            has_room
        };
        start..start + self.streaks[start..end].iter().take_while(fits).count()
    }

    /// Makes jobs of the next streaks. Enough are taken at once that no row group is read often.
    fn read_ahead(&mut self) -> Result<()> {
        let sizes = self.view.files.sizes;
        let window = self.span(self.next, self.streaks.len(), sizes.batch_bytes / 2);
        let mut needed = HashMap::<usize, Vec<usize>>::default();
        let mut places = Vec::new();
        for streak in &self.streaks[window.clone()] {
            let rows = needed.entry(streak.group).or_default();
            places.push((streak.group, rows.len()));
            rows.extend(streak.row..streak.row + streak.rows);
        }
        let Self {
            view,
            loose,
            groups,
            ..
        } = &*self;
        let read = |(group, rows): (usize, Vec<usize>)| {
            let Group { file, number, .. } = &groups[group];
            let source = source(view, file.as_ref(), loose)?;
            Ok((group, source.concat(source.take(*number, None, &rows)?)?))
        };
        let mut read: Vec<(usize, RecordBatch)> = Vec::from_iter(needed)
            .into_par_iter()
            .map(read)
            .collect::<Result<_>>()?;
        read.sort_by_key(|(group, _)| *group);
        let batches: Vec<&RecordBatch> = read.iter().map(|(_, batch)| batch).collect();

        while self.next < window.end {
            let mut rows = Vec::new();
            let mut pieces = Vec::new();
            let span = self.span(self.next, window.end, sizes.job_bytes * 3 / 4);
            for place in span.clone() {
                let (group, first) = places[place - window.start];
                let batch = read.partition_point(|(other, _)| *other < group);
                let piece = self.piece(place);
                rows.extend((first..first + piece.rows).map(|row| (batch, row)));
                pieces.push(piece);
            }
            self.next = span.end;
            self.ready.push_back(Job {
                documents: interleave_record_batch(&batches, &rows)?,
                pieces,
            });
        }
        Ok(())
    }

    fn piece(&mut self, place: usize) -> Piece {
        let Streak { rows, sequel, .. } = self.streaks[place];
        let after = sequel.map(|sequel| {
            let (sender, receiver) = sync_channel(1);
            self.waiting.insert(sequel, receiver);
            sender
        });
        Piece {
            rows,
            before: self.waiting.remove(&place),
            after,
        }
    }
}

fn source(view: &View, file: Option<&DataFile>, loose: &Option<Encoded>) -> Result<Source> {
    match (file, loose) {
        (Some(file), _) => view.source(file),
        (None, Some(loose)) => loose.documents(),
        (None, None) => Err(Error::internal("a row group without a file")),
    }
}

impl Iterator for Jobs<'_> {
    type Item = Result<Job>;

    fn next(&mut self) -> Option<Result<Job>> {
        if self.ready.is_empty()
            && let Err(error) = self.read_ahead()
        {
            self.next = self.streaks.len();
            self.waiting.clear();
            return Some(Err(error));
        }
        self.ready.pop_front().map(Ok)
    }
}
