//! A worker's part: from a job's records, or from stored documents, to compressed documents and candidate rows.

use arrow::array::RecordBatch;

use super::IngestSummary;
use super::known::{Known, Standing};
use super::log::Log;
use super::pieces::{After, Job};
use super::record::{Parser, Record, Refusal};
use crate::id::Id;
use crate::readers::{Arrival, Output, Wanted};
use crate::schema::{Document, Reject, Rows, Stored};
use crate::settings::Settings;
use crate::source::{Cut, MAX_RECORD_BYTES};
use crate::store::Encoded;
use crate::{Error, Result};
use runlake_models::json::Node;
use runlake_models::redact::FieldOverrides;

#[derive(Default)]
pub struct Chunk {
    /// The ids of `documents`, in order.
    pub ids: Vec<Id>,
    pub documents: Option<Encoded>,
    /// Taken by the first attempt to commit.
    pub rows: Option<Rows>,
    pub rejects: Vec<Reject>,
    /// The fingerprint and the number of records of each input that ends here and was taken whole.
    pub finished: Vec<(Id, u32)>,
    pub summary: IngestSummary,
    /// About how much memory it holds.
    pub bytes: usize,
}

/// What all the workers of one ingest share.
pub struct Deriver<'a> {
    pub settings: &'a Settings,
    pub fields: &'a FieldOverrides,
    pub wanted: Wanted,
    /// The time of the ingest and what was given with it.
    pub common: Arrival,
    pub known: Known,
}

impl<'a> Deriver<'a> {
    /// For documents that have already arrived.
    pub fn of_stored(settings: &'a Settings) -> Self {
        static DEFAULT: FieldOverrides = FieldOverrides::new();
        Self {
            settings,
            fields: &DEFAULT,
            wanted: Wanted::Everything,
            common: Arrival::default(),
            known: Known::default(),
        }
    }

    pub fn job(&self, number: u32, job: Job) -> Result<Chunk> {
        let mut chunk = Chunk::default();
        chunk.summary.failures = job.failures;
        let shows_text = self.wanted == Wanted::Everything
            || !self.settings.labels.is_empty()
            || !self.settings.types.is_empty();
        let bytes = job.pieces.iter().map(|piece| piece.block.bytes.len()).sum();
        let mut parser = Parser::new(self.settings, shows_text.then_some(self.fields), bytes);
        parser.wanted = self.wanted;

        // All parsing comes first, since the next step may have to wait for another worker.
        let mut parsed =
            Vec::with_capacity(job.pieces.iter().map(|piece| piece.block.spans.len()).sum());
        let mut ends = Vec::new();
        for piece in &job.pieces {
            parser.wants_id = true;
            parsed.extend(piece.not_json.map(|cause| {
                (
                    1,
                    Err(Refusal {
                        reason: format!("the file is not JSON: {cause}"),
                        bytes: Vec::new(),
                    }),
                )
            }));
            let mut pending = false;
            for span in &piece.block.spans {
                let bytes = &piece.block.bytes[span.range.clone()];
                match span.cut {
                    Cut::Unfinished if piece.rereadable => pending = true,
                    Cut::Oversized => {
                        let reason = format!(
                            "larger than the limit of {} MiB for a record",
                            MAX_RECORD_BYTES >> 20
                        );
                        parsed.push((span.line, Err(parser.refuse(reason, bytes))));
                    }
                    _ => parser.parse(bytes, &mut |record| parsed.push((span.line, record))),
                }
            }
            ends.push((parsed.len(), pending));
        }

        let mut arrivals = Vec::with_capacity(parsed.len());
        let mut start = 0;
        for (piece, (end, pending)) in job.pieces.iter().zip(ends) {
            let mut log = piece
                .log
                .recv()
                .map_err(|_| Error::internal("a worker thread stopped"))?;
            let common = Arrival {
                source: piece.source.clone(),
                ..self.common.clone()
            };
            for (line, record) in &mut parsed[start..end] {
                match record {
                    Ok(record) if record.is_unwanted => log.pass(record, &parser.nodes),
                    Ok(record) => arrivals.push(log.accept(record, &parser.nodes, &common)),
                    Err(refusal) => {
                        chunk
                            .rejects
                            .push(log.reject(std::mem::take(refusal), *line, &common))
                    }
                }
            }
            start = end;
            chunk
                .summary
                .pending
                .extend(pending.then(|| piece.source.to_string()));
            match &piece.after {
                After::More(next) => _ = next.send(log),
                After::End { fingerprint } => {
                    let records = u32::try_from(log.records())
                        .ok()
                        .filter(|_| !log.incomplete && !pending);
                    chunk.finished.extend(fingerprint.zip(records));
                }
            }
        }
        chunk.summary.credentials_replaced = parser.credentials;
        chunk.summary.note_rejects(&chunk.rejects);
        let ids: Vec<Id> = arrivals.iter().map(|arrival| arrival.doc_id).collect();
        let standings = self.known.standings(number, &ids)?;
        let records = parsed
            .iter()
            .filter_map(|(_, record)| record.as_ref().ok().filter(|record| !record.is_unwanted));
        self.fill(&mut chunk, records.zip(arrivals), &standings, &parser.nodes)?;
        Ok(chunk)
    }

    /// Derives `chunk` anew from those of the stored `documents` that `standings` calls new.
    pub fn stored(
        &self,
        chunk: &mut Chunk,
        documents: &RecordBatch,
        standings: impl FnOnce(&[Id]) -> Result<Vec<Standing>>,
    ) -> Result<()> {
        let documents = Document::decode(documents)?;
        let standings = standings(
            &documents
                .iter()
                .map(|document| document.doc_id)
                .collect::<Vec<_>>(),
        )?;
        let mut parser = Parser::new(self.settings, None, 0);
        let records = parse_stored(&mut parser, &documents)?;
        self.fill(
            chunk,
            records.iter().zip(documents.iter().map(arrival)),
            &standings,
            &parser.nodes,
        )
    }

    /// The candidate rows of stored documents.
    pub fn rows(&self, documents: &[Document]) -> Result<Rows> {
        let mut parser = Parser::new(self.settings, None, 0);
        let records = parse_stored(&mut parser, documents)?;
        let mut output = Output::new(self.settings, self.wanted);
        records
            .iter()
            .zip(documents)
            .for_each(|(record, document)| {
                record.read(&parser.nodes, arrival(document), &mut output)
            });
        Ok(output.rows)
    }

    /// Tries `rejects` again. Those that are still refused stay as they are.
    pub fn retried(&self, rejects: Vec<Reject>) -> Result<Chunk> {
        let mut chunk = Chunk::default();
        let mut records = Vec::new();
        let mut parser = Parser::new(self.settings, Some(self.fields), 0);
        let mut arrivals = Vec::new();
        for reject in &rejects {
            let mut found = Vec::new();
            parser.wants_id = true;
            parser.parse(&reject.bytes, &mut |record| found.push(record));
            let Some(found) = found
                .into_iter()
                .collect::<Result<Vec<_>, _>>()
                .ok()
                .filter(|found| !found.is_empty())
            else {
                chunk.rejects.push(reject.clone());
                continue;
            };
            let mut log = Log::at(reject.log.clone(), reject.position - 1);
            let common = Arrival {
                source: reject.source.clone(),
                given: reject.given.clone(),
                ingested_at: crate::time::Time::now(),
                ..Arrival::default()
            };
            arrivals.extend(
                found
                    .iter()
                    .map(|record| log.accept(record, &parser.nodes, &common)),
            );
            records.extend(found);
        }
        self.fill(
            &mut chunk,
            records.iter().zip(arrivals),
            &vec![Standing::New; records.len()],
            &parser.nodes,
        )?;
        Ok(chunk)
    }

    fn fill<'r>(
        &self,
        chunk: &mut Chunk,
        records: impl Iterator<Item = (&'r Record<'r>, Arrival)>,
        standings: &[Standing],
        nodes: &'r [Node],
    ) -> Result<()> {
        let mut output = Output::new(self.settings, self.wanted);
        output
            .documents
            .reserve(if self.wanted == Wanted::Everything {
                standings.len()
            } else {
                0
            });
        for ((record, arrival), standing) in records.zip(standings) {
            match standing {
                Standing::New => record.read(nodes, arrival, &mut output),
                Standing::Known => chunk.summary.known += 1,
                Standing::Erased => chunk.summary.erased += 1,
            }
        }
        let documents = output.documents;
        let rows = output.rows;
        chunk.ids = documents.iter().map(|document| document.doc_id).collect();
        chunk.documents = (!documents.is_empty())
            .then(|| Encoded::of(&documents))
            .transpose()?;
        // Ids and rejects take more at the commit than they do here.
        let rejected: usize = chunk
            .rejects
            .iter()
            .map(|reject| 1024 + 2 * reject.bytes.len())
            .sum();
        let compressed = chunk
            .documents
            .as_ref()
            .map_or(0, |documents| documents.parquet.len());
        chunk.bytes = rows.bytes() + rejected + compressed + 96 * chunk.ids.len();
        chunk.rows = Some(rows);
        Ok(())
    }
}

fn parse_stored<'d>(parser: &mut Parser<'d>, documents: &'d [Document]) -> Result<Vec<Record<'d>>> {
    let invalid = |document: &Document| {
        Error::invalid(format!(
            "the body of document {} is not a JSON object",
            document.doc_id
        ))
    };
    documents
        .iter()
        .map(|document| {
            parser
                .stored(&document.body, document.raw.as_deref())
                .ok_or_else(|| invalid(document))
        })
        .collect()
}

fn arrival(document: &Document) -> Arrival {
    let Document {
        doc_id,
        ingested_at,
        position,
        ..
    } = *document;
    let Document {
        source,
        log,
        context,
        given,
        ..
    } = document;
    Arrival {
        doc_id,
        ingested_at,
        position,
        source: source.clone(),
        log: log.clone(),
        context: context.clone(),
        given: given.clone(),
    }
}
