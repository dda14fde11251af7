//! Having the readers follow the logs of stored documents again, for new contexts.
//!
//! A log can have gaps: records that were erased, pruned, refused, or known from another log. What those
//! said is lost, so after a gap a document keeps its context, unless the log is now read differently.

use std::sync::Mutex;

use foldhash::HashSet;
use runlake_formats::id::Id;
use runlake_formats::reader::{Arrival, LogState, RecordContext};
use runlake_formats::rows::{Document, Edits, Tombstone};
use runlake_json::json::Node;
use runlake_store::schema::{Stored, Table};
use runlake_store::sync::lock;
use runlake_store::{Draft, Error, Result, index};

use super::Amend;
use super::job::{Following, Job};
use crate::legacy::{v1_context, v1_ids};
use crate::source::file_stem;
use crate::write::APPENDED;
use crate::write::chunk::{Chunk, Deriver};
use crate::write::known::Standing;
use crate::write::record::{Parser, Record};

pub(super) struct Follower<'a> {
    pub(super) deriver: &'a Deriver<'a>,
    pub(super) erased: &'a HashSet<Id>,
    pub(super) amend: Option<&'a dyn Amend>,
    pub(super) has_v1_ids: bool,
    pub(super) v1_ids: Mutex<V1Ids>,
}

/// What lets a store know the source files of documents that have the ids of format version 1.
#[derive(Default)]
pub(super) struct V1Ids {
    /// The ids that the documents would get today.
    aliases: Vec<Id>,
    erased_aliases: Vec<Id>,
    log_names: Vec<u128>,
}

impl Follower<'_> {
    pub(super) fn job(&self, job: Job) -> Result<Chunk> {
        let mut documents = Document::decode(&job.documents)?;
        if let Some(amend) = self.amend {
            documents
                .iter_mut()
                .try_for_each(|document| amend.document(document))?;
        }
        let mut parser = Parser::new(self.deriver.settings, None);
        let records = parser.stored(&documents)?;
        let mut chunk = Chunk::default();
        let mut arrivals = Vec::with_capacity(documents.len());
        for piece in job.pieces {
            let start = arrivals.len();
            let first = &documents[start];
            let mut log = match piece.before {
                Some(before) => before
                    .recv()
                    .map_err(|_| Error::internal("a worker thread stopped"))?,
                None => Following {
                    readers: LogState::new(file_stem(&first.source)),
                    ..Following::default()
                },
            };
            if self.has_v1_ids && log.position == 0 && !self.erased.contains(&first.doc_id) {
                lock(&self.v1_ids)
                    .log_names
                    .push(v1_ids::name_entry(first.doc_id, &first.log));
            }
            for (document, record) in documents.iter().zip(&records).skip(start).take(piece.rows) {
                arrivals.push(self.arrival(&mut log, document, record, &parser.nodes));
            }
            if let Some(after) = piece.after {
                _ = after.send(log);
            }
        }
        let standing = |document: &Document| {
            if self.erased.contains(&document.doc_id) {
                Standing::Erased
            } else {
                Standing::New
            }
        };
        let standings: Vec<Standing> = documents.iter().map(standing).collect();
        self.deriver.fill(
            &mut chunk,
            records.iter(),
            arrivals,
            &standings,
            &parser.nodes,
        )?;
        Ok(chunk)
    }

    fn arrival(
        &self,
        log: &mut Following,
        document: &Document,
        record: &Record,
        nodes: &[Node],
    ) -> Arrival {
        let mut arrival = Arrival::from_document(document);
        let is_erased = self.erased.contains(&document.doc_id);
        log.has_gap |= document.position.checked_sub(1) != Some(log.position);
        log.has_gap |= document.pruned_at.is_some();
        let (id, follows) = log.chain.next(&record.marks);
        // Files that begin alike share a name, and the next position may be that of another.
        log.has_gap |= log.position > 0 && log.source != document.source;
        log.has_gap |=
            follows.is_some() && document.follows.is_some() && follows != document.follows;
        log.position = document.position;
        log.source = document.source.clone();
        if !log.has_gap && &*document.source != APPENDED {
            arrival.follows = arrival.follows.or(follows);
            if self.has_v1_ids && id != document.doc_id {
                let ids = &mut *lock(&self.v1_ids);
                let aliases = if is_erased {
                    &mut ids.erased_aliases
                } else {
                    &mut ids.aliases
                };
                aliases.push(id);
            }
        }
        if is_erased {
            log.has_gap = true;
            return arrival;
        }
        let context = record
            .format
            .follow(record.json(nodes), document.doc_id, &mut log.readers);
        log.has_changed |= !record.format.has_name(&document.format);
        if !log.has_gap || log.has_changed {
            arrival.context = context;
        } else if self.has_v1_ids {
            let stored = document.context.as_deref();
            arrival.context = stored
                .and_then(|stored| v1_context::convert(&document.format, stored))
                .map(RecordContext::Stored)
                .or(context);
        }
        arrival
    }

    /// Makes the store know its documents by their aliases too. This comes last, since a document that is known is not added.
    pub(super) fn file_aliases(self, draft: &mut Draft) -> Result<()> {
        /// A part that no file has.
        const NOWHERE: u32 = u32::MAX;
        let V1Ids {
            aliases,
            mut erased_aliases,
            log_names,
        } = std::mem::take(&mut *lock(&self.v1_ids));
        let others = draft.present(Table::Documents, erased_aliases.iter().copied())?;
        erased_aliases.retain(|id| !others.contains(id));
        draft.apply(Edits::merging(
            erased_aliases.into_iter().map(|id| Tombstone { id }),
        ))?;
        draft.add_to_index(
            aliases
                .into_iter()
                .map(|id| index::entry(Table::Documents, id, NOWHERE)),
        );
        draft.add_to_index(log_names);
        draft.write_index_run()
    }
}
