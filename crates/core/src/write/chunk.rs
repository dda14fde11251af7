//! A worker's part: from a job's records, or from stored documents, to compressed documents and candidate rows.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet};
use runlake_formats::facts::Findings;
use runlake_formats::id::Id;
use runlake_formats::reader::{Arrival, Collector, Given, ReadStats, Wanted};
use runlake_formats::rows::{Bookmark, Document, Reject};
use runlake_formats::text::Text;
use runlake_json::json::Node;
use runlake_json::redact::FieldOverrides;
use runlake_store::months::row_groups;
use runlake_store::schema::Table;
use runlake_store::sealed::Files;
use runlake_store::settings::Settings;
use runlake_store::sync::lock;
use runlake_store::texts::Separator;
use runlake_store::{Encoded, Error, Result, Store, View, index};

use super::age::date_rejects;
use super::cut::{Cutter, Labels};
use super::known::{Known, Standing, Turn};
use super::latest::Latest;
use super::log::Placed;
use super::pieces::{After, End, Job, Piece};
use super::record::{Parser, Record};
use super::rest::{Rest, Taken};
use super::{Checker, IngestSummary, Log, bookmark};
use crate::legacy::old_identity::OldIds;
use crate::manifest::InputLog;
use crate::resolve::Derivation;
use crate::resolve::held::Held;

#[derive(Default)]
pub(crate) struct Chunk {
    /// The ids of `documents`, in order.
    pub ids: Vec<Id>,
    pub documents: Vec<Encoded>,
    /// Taken by the first attempt to commit.
    pub found: Option<Findings>,
    /// In place of what `found` would have, if only calls are wanted.
    pub held: Held,
    pub stats: ReadStats,
    pub rejects: Vec<Reject>,
    /// The inputs that end here.
    pub finished: Vec<Finished>,
    /// The inputs that have to be read again from their start.
    pub in_doubt: Vec<Text>,
    /// Its input has nothing more for now, so it is to be committed at once.
    pub is_urgent: bool,
    /// The inputs that turned out to be no logs.
    pub passed_over: Vec<String>,
    /// The rules of the field overrides that named a field.
    pub matched_fields: Vec<String>,
    pub summary: IngestSummary,
    /// About how much memory it holds.
    pub bytes: usize,
}

/// What spares the next ingest the reading of an input.
pub(crate) struct Finished {
    pub source: Text,
    /// The index entry of its fingerprint, if it was taken whole.
    pub entry: Option<u128>,
    pub bookmark: Option<Bookmark>,
}

/// What all the workers of one ingest share.
pub(crate) struct Deriver<'a> {
    pub settings: &'a Settings,
    pub fields: &'a FieldOverrides,
    pub wanted: Wanted,
    /// The time of the ingest and what was given with it.
    pub common: Arrival,
    pub known: Known,
    pub latest: Latest,
    /// New records are pruned before they are stored.
    pub without_text: bool,
    /// Labels for documents that come from another store, besides those that they were given there.
    pub added_labels: BTreeMap<String, String>,
    /// There if the ingest has options that known records may lack.
    pub checker: Option<&'a Checker<'a>>,
    /// Stands for those options in bookmarks.
    pub options_digest: Id,
    /// The inputs are followed, so what is said of one need not be said again.
    pub is_watching: bool,
    /// The inputs that hold erased records, or known ones that an option did not reach. They are read every time, so
    /// that this is reported every time.
    pub read_again: Mutex<HashSet<Text>>,
}

impl<'a> Deriver<'a> {
    /// For documents that have already arrived.
    pub(crate) fn of_stored(files: &Arc<Files>, settings: &'a Settings) -> Self {
        static DEFAULT: FieldOverrides = FieldOverrides::new();
        Self {
            settings,
            fields: &DEFAULT,
            wanted: Wanted::Everything,
            common: Arrival::default(),
            known: Known::default(),
            latest: Latest::new(&Store::from_files(files.clone())),
            without_text: false,
            added_labels: BTreeMap::new(),
            checker: None,
            options_digest: Id::default(),
            is_watching: false,
            read_again: Mutex::default(),
        }
    }

    pub(crate) fn derivation(&self) -> Derivation<'a> {
        Derivation {
            settings: self.settings,
            wanted: self.wanted,
            earlier_prices: None,
        }
    }

    /// One chunk, or more if the job's bundles hold far more than their own length.
    pub(crate) fn job(&self, number: u32, job: Job) -> Result<Vec<Chunk>> {
        let mut turn = (!self.wanted.has_documents()).then(|| self.known.turn(number));
        self.latest.view()?.files.check_cancellation()?;
        let mut rest = Rest {
            pieces: &job.pieces,
            first_span: 0,
            log: None,
        };
        let mut chunks = Vec::new();
        let mut last = self.next_chunk(number, &mut turn, &mut rest)?;
        while !rest.pieces.is_empty() {
            chunks.push(std::mem::replace(
                &mut last,
                self.next_chunk(number, &mut turn, &mut rest)?,
            ));
        }
        last.is_urgent = job.is_urgent;
        last.summary.failures = job.failures;
        last.passed_over = job.passed_over;
        chunks.push(last);
        Ok(chunks)
    }

    fn next_chunk(&self, number: u32, turn: &mut Option<Turn>, rest: &mut Rest) -> Result<Chunk> {
        let mut chunk = Chunk::default();
        // A pointer may give a credential another field's name.
        let is_searched = self.wanted != Wanted::Sums
            || !self.settings.labels.is_empty()
            || !self.settings.types.is_empty();
        let pieces = rest.pieces;
        let bytes = pieces.iter().map(|piece| piece.block.bytes.len()).sum();
        let mut parser = Parser::new(self.settings, is_searched.then_some(self.fields), bytes);
        let view = self.latest.view()?;
        parser.old_ids = OldIds::in_store(&view);
        parser.wants_all_nodes |= self.without_text;
        parser
            .found
            .reserve(pieces.iter().map(|piece| piece.block.spans.len()).sum());

        // All parsing comes first, since the next step may have to wait for another worker.
        let taken = rest.parse(&mut parser, 4 * view.files.sizes.job_bytes);
        if view.count(Table::Tombstones) > 0 {
            self.latest.ask(|view| parser.leave_out_erased(view))?;
        }
        let mut placed = Placed::default();
        let mut start = 0;
        let mut left_out = 0;
        for Taken {
            piece,
            end,
            is_pending,
            is_whole,
        } in taken
        {
            let log = rest.log.take().or_else(|| piece.log.recv().ok());
            let mut log = log.ok_or_else(|| Error::internal("a worker thread stopped"))?;
            let own = start - left_out..end - left_out;
            start = end;
            log.look_for_repeats(&parser.found[own.clone()], &self.latest)?;
            if log.is_in_doubt {
                left_out += parser.found.drain(own).count();
            } else {
                let common = Arrival {
                    source: piece.source.clone(),
                    ingested_at: piece.read_at.unwrap_or(self.common.ingested_at),
                    ..self.common.clone()
                };
                let earlier = placed.rejects.len();
                let first = placed.arrivals.len();
                log.place(
                    &mut parser.found[own],
                    &parser.nodes,
                    &common,
                    &self.latest,
                    &mut placed,
                )?;
                self.report(piece, &placed.rejects[earlier..], &mut chunk.summary)?;
                if view.files.storage.is_temporary() && self.wanted != Wanted::Sums {
                    let digests = log.digests(&placed.arrivals[first..]);
                    chunk.summary.digests.extend(digests);
                }
                if is_pending {
                    chunk.summary.pending.push(piece.source.to_string());
                }
            }
            match &piece.after {
                _ if !is_whole => rest.log = Some(log),
                After::More(next) => _ = next.send(log),
                After::End(_) if log.is_in_doubt => chunk.in_doubt.push(piece.source.clone()),
                After::End(end) => {
                    chunk.summary.known += end.known;
                    chunk.summary.logs.extend(input_log(piece, end, &log));
                    chunk
                        .finished
                        .push(self.finish(&view, piece, end, log, is_pending));
                }
            }
        }
        chunk.rejects = placed.rejects;
        chunk.matched_fields = parser
            .matched_fields
            .iter()
            .map(|field| field.to_string())
            .collect();
        chunk.summary.credentials_replaced = parser.credentials;

        let ids: Vec<Id> = placed
            .arrivals
            .iter()
            .map(|arrival| arrival.doc_id)
            .collect();
        let standings = match turn {
            Some(turn) => turn.standings(&self.latest, &ids)?,
            None => self.known.standings(&self.latest, number, &ids)?,
        };
        drop(turn.take_if(|_| rest.pieces.is_empty()));
        let records = parser
            .found
            .iter()
            .filter_map(|parsed| parsed.outcome.as_ref().ok());
        self.fill(
            &mut chunk,
            records.zip(placed.arrivals),
            &standings,
            &parser.nodes,
        )?;
        Ok(chunk)
    }

    /// A bad line of a file is reported once. A file that is not JSON at all is reported every time.
    fn report(&self, piece: &Piece, rejects: &[Reject], summary: &mut IngestSummary) -> Result<()> {
        let mut seen = HashSet::default();
        if piece.is_rereadable && !piece.is_refused() && !rejects.is_empty() {
            seen = self.latest.seen(&Vec::from_iter(
                rejects.iter().map(|reject| reject.reject_id),
            ))?;
        }
        rejects
            .iter()
            .filter(|reject| !seen.contains(&reject.reject_id))
            .for_each(|reject| summary.note_reject(reject));
        Ok(())
    }

    fn finish(
        &self,
        view: &View,
        piece: &Piece,
        end: &End,
        log: Log,
        is_pending: bool,
    ) -> Finished {
        let receipt = log.receipt();
        let records = u32::try_from(receipt.accepted).ok().filter(|_| !is_pending);
        if let Some(slot) = &end.receipt {
            slot.set(receipt).ok();
        }
        let terms = bookmark::terms(view, self.settings, self.options_digest);
        let place = end.place.clone().filter(|_| log.can_resume());
        Finished {
            source: piece.source.clone(),
            entry: end
                .fingerprint
                .zip(records)
                .map(|(input, records)| index::entry(Table::Index, input, records)),
            bookmark: place.and_then(|place| bookmark::State { terms, place, log }.to_row()),
        }
    }

    /// Puts [`Self::added_labels`] into a value of the column `given`.
    pub(crate) fn add_labels(&self, text: &mut Option<Text>) {
        if self.added_labels.is_empty() {
            return;
        }
        let mut given = Given::parse(text.as_deref());
        given
            .set
            .retain(|name, _| !self.added_labels.contains_key(name));
        given.labels.extend(self.added_labels.clone());
        *text = given.text();
    }

    /// Derives `chunk` anew from those of the stored `documents` that `standings` calls new.
    pub(crate) fn stored(
        &self,
        chunk: &mut Chunk,
        mut documents: Vec<Document>,
        standings: impl FnOnce(&[Id]) -> Result<Vec<Standing>>,
    ) -> Result<()> {
        for document in &mut documents {
            self.add_labels(&mut document.given);
        }
        let ids: Vec<Id> = documents.iter().map(|document| document.doc_id).collect();
        let mut parser = Parser::new(self.settings, None, 0);
        let records = parser.stored(&documents)?;
        self.fill(
            chunk,
            records
                .iter()
                .zip(documents.iter().map(Arrival::from_document)),
            &standings(&ids)?,
            &parser.nodes,
        )
    }

    /// Has the readers take those of `records` that are new.
    pub(crate) fn fill<'r>(
        &'r self,
        chunk: &mut Chunk,
        records: impl Iterator<Item = (&'r Record<'r>, Arrival)>,
        standings: &[Standing],
        nodes: &'r [Node],
    ) -> Result<()> {
        let mut new = Vec::with_capacity(standings.len());
        let mut known = HashMap::default();
        for ((record, arrival), standing) in records.zip(standings) {
            match standing {
                Standing::New => new.push((record, arrival)),
                Standing::Known => {
                    chunk.summary.known += 1;
                    if self.checker.is_some() {
                        known.insert(arrival.doc_id, arrival.source);
                    }
                }
                Standing::Erased => {
                    chunk.summary.erased += 1;
                    lock(&self.read_again).insert(arrival.source);
                }
            }
        }
        if let Some(checker) = self.checker {
            let missed = checker.check(&self.latest, &known)?;
            if !self.is_watching {
                lock(&self.read_again).extend(missed);
            }
        }
        if !self.without_text {
            return self.read(chunk, new, nodes);
        }
        // The skeletons are read, as they will be at every rebuild.
        let cutter = Cutter::new(self.settings, Labels::Kept);
        chunk
            .rejects
            .iter_mut()
            .for_each(|reject| cutter.cut_reject(reject));
        let cut = |(record, arrival)| cutter.cut(record, nodes, arrival).0;
        let documents: Vec<Document> = new.into_iter().map(cut).collect();
        let mut parser = Parser::new(self.settings, None, 0);
        let records = parser.stored(&documents)?;
        let pruned = records
            .iter()
            .zip(documents.iter().map(Arrival::from_document));
        self.read(chunk, pruned.collect(), &parser.nodes)
    }

    fn read<'r>(
        &'r self,
        chunk: &mut Chunk,
        records: Vec<(&'r Record<'r>, Arrival)>,
        nodes: &'r [Node],
    ) -> Result<()> {
        let mut collector = Collector::new(self.settings.reader_settings(), self.wanted);
        if self.wanted.has_documents() {
            collector.documents.reserve(records.len());
        }
        let files = &self.latest.view()?.files;
        // A temporary store keeps its text in the form of an export, which then need not compress it again.
        let bytes = records.iter().map(|(record, _)| record.texts().0.len());
        let mut separator =
            (!files.storage.is_temporary()).then(|| Separator::new(records.len(), bytes.sum()));
        for (record, arrival) in records {
            // A message may take the place of the one before it.
            let earlier = collector.output.found.messages.len().saturating_sub(1);
            collector.read(&record.recognised(nodes), arrival);
            match (collector.documents.last_mut(), &mut separator) {
                (Some(document), Some(separator)) => {
                    separator.add(document, collector.output.found.messages.rows_from(earlier))
                }
                (Some(document), None) => document.tail = None,
                (None, _) => {}
            }
        }
        date_rejects(&mut chunk.rejects, &collector.documents);
        let mut documents = collector.documents;
        let mut found = collector.output.found;
        if self.wanted != Wanted::Everything {
            chunk.held = Held::of(std::mem::take(&mut found));
        }
        chunk.documents = encode(&mut documents, separator, files)?;
        chunk.ids = documents.iter().map(|document| document.doc_id).collect();
        // Ids and rejects take more at the commit than they do here.
        let rejected: usize = chunk
            .rejects
            .iter()
            .map(|reject| 1024 + 2 * reject.bytes.len())
            .sum();
        let compressed: usize = chunk
            .documents
            .iter()
            .map(|group| group.parquet.len())
            .sum();
        chunk.bytes =
            found.bytes() + chunk.held.bytes + rejected + compressed + 96 * chunk.ids.len();
        chunk.found = Some(found);
        chunk.stats = collector.output.stats;
        Ok(())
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

/// `separator` has the texts of `documents`, unless they keep them.
fn encode(
    documents: &mut [Document],
    separator: Option<Separator>,
    files: &Files,
) -> Result<Vec<Encoded>> {
    if let Some(separator) = separator.filter(|_| !documents.is_empty()) {
        return Ok(vec![separator.encode(documents)?]);
    }
    let groups = row_groups(documents, |row| row.created_at, |row| row.body.len(), files);
    groups.into_iter().map(Encoded::from_rows).collect()
}
