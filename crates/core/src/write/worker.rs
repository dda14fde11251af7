//! What a worker does with a job: it parses the records, places them in their logs, and leaves out the known ones.
//! The rest become a [`Chunk`].

use std::cell::Cell;

use foldhash::HashSet;
use runlake_formats::id::Id;
use runlake_formats::reader::Arrival;
use runlake_formats::rows::Reject;
use runlake_json::json::Node;
use runlake_store::schema::Table;
use runlake_store::{Error, Result, View, index};

use super::chunk::{Chunk, Deriver, Finished};
use super::jobs::{After, End, Job, Piece};
use super::known::{Standing, Turn};
use super::log::{Log, Placed};
use super::record::Parser;
use super::unparsed::{Stretch, Unparsed};
use super::{IngestSummary, bookmark};
use crate::legacy::old_identity::OldIds;
use crate::manifest::InputLog;
use crate::resolve::held::ParcelBuilder;

/// More nodes than these are those of a huge record.
const MOST_SPARE_NODES: usize = 2 << 20;

thread_local! {
    /// The memory of a parser's nodes serves all the tasks of a thread. The allocator would hold on to what each freed.
    static SPARE_NODES: Cell<Vec<Node>> = const { Cell::new(Vec::new()) };
}

struct Worker<'w> {
    deriver: &'w Deriver<'w>,
    /// The state of the log, if the last chunk ended inside a piece.
    log: Option<Log>,
    /// Documents and rows are costly to make and to take back, so their tasks wait to learn which records are repeats.
    /// Where only calls are needed, all records are read, and the sink leaves the repeats out.
    turn: Option<Turn<'w>>,
    parcel_builder: Option<ParcelBuilder>,
}

/// The chunks of one task, a few at a time. Each job makes one, or more if its bundles hold far more than their own
/// length.
pub(crate) fn work(
    deriver: &Deriver,
    number: u32,
    mut jobs: impl Iterator<Item = Job>,
) -> impl Iterator<Item = Result<Vec<Chunk>>> {
    let mut worker = Worker {
        deriver,
        log: None,
        turn: deriver.needs.text().then(|| deriver.known.turn(number)),
        parcel_builder: None,
    };
    std::iter::from_fn(move || worker.next_chunks(&mut jobs).transpose())
}

impl<'w> Worker<'w> {
    /// Those of the next jobs. That is all of them, unless an input unpacks to far more than was expected.
    fn next_chunks(&mut self, jobs: &mut impl Iterator<Item = Job>) -> Result<Option<Vec<Chunk>>> {
        let needs = self.deriver.needs;
        let most = 2 * self.deriver.latest.view()?.files.sizes.job_bytes;
        self.parcel_builder = (!needs.rows).then(|| ParcelBuilder::new(!needs.text()));
        let mut chunks = Vec::new();
        let mut bytes = 0;
        while bytes < most
            && let Some(job) = jobs.next()
        {
            bytes += job.bytes;
            let mut unparsed = Unparsed::new(&job.pieces);
            let mut last = self.next_chunk(&mut unparsed, job.is_last)?;
            while !unparsed.is_empty() {
                let next = self.next_chunk(&mut unparsed, job.is_last)?;
                chunks.push(std::mem::replace(&mut last, next));
            }
            last.is_urgent = job.is_urgent;
            last.summary.failures = job.failures;
            last.passed_over = job.passed_over;
            chunks.push(last);
        }
        let Some(last) = chunks.last_mut() else {
            return Ok(None);
        };
        if let Some(parcel_builder) = self.parcel_builder.take() {
            let parcel = parcel_builder.finish();
            last.bytes += parcel.size();
            last.parcel = Some(parcel);
        }
        Ok(Some(chunks))
    }

    fn next_chunk(&mut self, unparsed: &mut Unparsed, is_last_job: bool) -> Result<Chunk> {
        let deriver = self.deriver;
        let view = deriver.latest.view()?;
        view.files.check_cancellation()?;

        // All parsing comes first, since the next steps may have to wait for another worker.
        let mut parser = self.parser(&view);
        parser.nodes = SPARE_NODES.take();
        let stretches = unparsed.parse(&mut parser, 4 * view.files.sizes.job_bytes);
        if view.count(Table::Tombstones) > 0 {
            deriver.latest.ask(|view| parser.leave_out_erased(view))?;
        }

        let mut chunk = Chunk::default();
        let arrivals = self.place(&stretches, &mut parser, &view, &mut chunk)?;
        chunk.matched_fields =
            Vec::from_iter(parser.matched_fields.iter().map(|field| field.to_string()));
        chunk.summary.credentials_replaced = parser.credentials;

        let standings = match &self.turn {
            Some(turn) => {
                let mut ids = Vec::from_iter(arrivals.iter().map(|arrival| arrival.doc_id));
                if view.count(Table::Tombstones) > 0 {
                    deriver
                        .latest
                        .ask(|view| parser.mark_erased_versions(&mut ids, view))?;
                }
                turn.standings(&deriver.latest, &ids)?
            }
            None => vec![Standing::New; arrivals.len()],
        };
        if is_last_job && unparsed.is_empty() {
            self.turn = None;
        }

        let records = parser.accepted();
        chunk.parcel_builder = self.parcel_builder.take();
        deriver.fill(&mut chunk, records, arrivals, &standings, &parser.nodes)?;
        self.parcel_builder = chunk.parcel_builder.take();
        if parser.nodes.capacity() <= MOST_SPARE_NODES {
            parser.nodes.clear();
            SPARE_NODES.set(parser.nodes);
        }
        for Stretch { irrelevant, .. } in &stretches {
            if let Some((format, lines)) = irrelevant {
                *chunk.stats.records.entry((*format).into()).or_default() += lines;
            }
        }
        Ok(chunk)
    }

    fn parser(&self, view: &View) -> Parser<'w> {
        let Deriver {
            settings,
            fields,
            needs,
            without_text,
            ..
        } = *self.deriver;
        // A pointer may lead into any record, and may give a credential another field's name.
        let has_pointers = !settings.labels.is_empty() || !settings.types.is_empty();
        let mut parser = Parser::new(
            settings,
            (needs.usage_rows || has_pointers).then_some(fields),
        );
        parser.old_ids = OldIds::in_store(view);
        parser.wants_all_nodes = has_pointers || without_text;
        parser.wants_all_lines = has_pointers || needs.every_id;
        parser.wants_member_texts = has_pointers || needs.text();
        parser
    }

    /// Gives the records their places in their logs, and returns the arrivals of those that are accepted.
    fn place(
        &mut self,
        stretches: &[Stretch],
        parser: &mut Parser,
        view: &View,
        chunk: &mut Chunk,
    ) -> Result<Vec<Arrival>> {
        let deriver = self.deriver;
        let mut placed = Placed::default();
        placed.arrivals.reserve(parser.found.len());
        let mut start = 0;
        for stretch in stretches {
            let piece = stretch.piece;
            let log = self.log.take().or_else(|| piece.log.recv().ok());
            let mut log = log.ok_or_else(|| Error::internal("a worker thread stopped"))?;
            let own = start..start + stretch.found;
            log.look_for_repeats(&parser.found[own.clone()], &deriver.latest)?;
            if log.is_in_doubt {
                parser.found.drain(own);
            } else {
                start = own.end;
                let common = Arrival {
                    source: piece.source.clone(),
                    ingested_at: piece.read_at.unwrap_or(deriver.common.ingested_at),
                    ..deriver.common.clone()
                };
                let first_reject = placed.rejects.len();
                let first_arrival = placed.arrivals.len();
                log.place(
                    &mut parser.found[own],
                    &parser.nodes,
                    !deriver.needs.text(),
                    &common,
                    &deriver.latest,
                    &mut placed,
                )?;
                self.report(piece, &placed.rejects[first_reject..], &mut chunk.summary)?;
                if deriver.needs.every_id && view.files.storage.is_temporary() {
                    let digests = log.digests(&placed.arrivals[first_arrival..]);
                    chunk.digests.extend(digests.map(u64::to_le_bytes));
                }
                if stretch.is_pending {
                    chunk.summary.pending.push(piece.source.to_string());
                }
            }
            match &piece.after {
                _ if !stretch.ends_piece => self.log = Some(log),
                After::More(next) => _ = next.send(log),
                After::End(_) if log.is_in_doubt => chunk.in_doubt.push(piece.source.clone()),
                After::End(end) => {
                    chunk.summary.known += end.known;
                    chunk.logs.extend(input_log(piece, end, &log));
                    chunk.finished.push(self.finish(view, stretch, end, log));
                }
            }
        }
        chunk.rejects = placed.rejects;
        Ok(placed.arrivals)
    }

    /// A bad line of a file is reported once. A file that is not JSON at all is reported every time.
    fn report(&self, piece: &Piece, rejects: &[Reject], summary: &mut IngestSummary) -> Result<()> {
        let mut seen = HashSet::default();
        if piece.is_rereadable && !piece.is_refused() && !rejects.is_empty() {
            let ids = Vec::from_iter(rejects.iter().map(|reject| reject.reject_id));
            seen = self.deriver.latest.seen(&ids)?;
        }
        for reject in rejects {
            if !seen.contains(&reject.reject_id) {
                summary.note_reject(reject);
            }
        }
        Ok(())
    }

    fn finish(&self, view: &View, last: &Stretch, end: &End, log: Log) -> Finished {
        let receipt = log.receipt();
        let records = u32::try_from(receipt.accepted)
            .ok()
            .filter(|_| !last.is_pending);
        if let Some(slot) = &end.receipt {
            slot.set(receipt).ok();
        }
        let terms = bookmark::terms(view, self.deriver.settings, self.deriver.options_digest);
        let place = end.place.clone().filter(|_| log.can_resume());
        Finished {
            source: last.piece.source.clone(),
            entry: end
                .fingerprint
                .zip(records)
                .map(|(input, records)| index::entry(Table::Index, input, records)),
            bookmark: place.and_then(|place| bookmark::State { terms, place, log }.to_row()),
        }
    }
}

/// What an export remembers of a `log` that has been read to its `end`. `None` if it had no record.
fn input_log(piece: &Piece, end: &End, log: &Log) -> Option<InputLog> {
    let name = log.name()?;
    // A header without an id, such as that of a Gemini CLI session, changes whenever its file is written.
    let lasting = if log.begins_bare {
        &piece.source
    } else {
        &name
    };
    Some(InputLog {
        digest: Some(log.digest),
        rewritten_as: (end.values == 1 || end.is_of_rows).then(|| Id::of(&**lasting)),
        ..InputLog::at(&piece.source, log.receipt().accepted)
    })
}
