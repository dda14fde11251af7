//! The documents that have to be derived again if some of them change.
//!
//! A row can stand for candidates from many documents, and cannot give one of them back. So a scope has all documents
//! of its keys and runs, and of the keys that its rows name as their other origins. Its rows are then removed, and
//! derived anew from the documents that stay. Calls need no such care: their sightings are kept, and are folded again.
//!
//! There is no scope if it would be large, or if its facts have to do with any others.

use std::sync::{Arc, Mutex};

use foldhash::HashSet;
use runlake_formats::facts::{self, Changes, Find, Findings, Lookup};
use runlake_formats::id::Id;
use runlake_formats::reader::ReadStats;
use runlake_formats::rows::{
    Call, Document, Edits, Fact, Merged, Message, Row, Sighting, TOO_MANY_ORIGINS, ToolCall, alias,
    origin,
};
use runlake_formats::text::Text;
use runlake_store::schema::{Stored, Table, column};
use runlake_store::settings::Settings;
use runlake_store::sync::lock;
use runlake_store::{FORMAT_VERSION, Result, StoredRow, View};

use crate::write::chunk::{Chunk, Deriver};
use crate::write::known::Standing;

/// Every full entry of the log lists the jumps in the numbers of documents. Deriving all tables again clears them.
const MOST_JUMPS: usize = 10_000;

#[derive(Default)]
pub(crate) struct Scope {
    pub(super) documents: Vec<Document<'static>>,
    pub(super) ids: HashSet<Id>,
    pub(super) stats: ReadStats,
    /// The ids of the rows that they gave.
    rows: RowIds,
    /// The document and the id of each call that they have a sighting of.
    pub(super) calls: Vec<(Id, Id)>,
    bytes: usize,
}

#[derive(Default)]
struct RowIds {
    sightings: Vec<Id>,
    messages: Vec<Id>,
    tool_calls: Vec<Id>,
    runs: Vec<Id>,
    memory: Vec<Id>,
    facts: HashSet<Id>,
}

impl Scope {
    /// That of the documents `ids`. `None` if all tables have to be derived again.
    pub(crate) fn around(view: &View, ids: &HashSet<Id>) -> Result<Option<Self>> {
        let settings = view.settings_as_read()?;
        let meta = &view.state.meta;
        // Other readers or settings gave other rows than those that would be looked for.
        let is_current =
            view.state.format_version == FORMAT_VERSION && view.is_derived_with(&settings);
        if !is_current || view.has_v1_ids() || meta.numbering.jumps() > MOST_JUMPS {
            return Ok(None);
        }
        let mut scope = Self::default();
        let mut asked = HashSet::default();
        let mut wanted = ids.clone();
        let mut sought_facts = Vec::new();
        while !wanted.is_empty() {
            if wanted.contains(&TOO_MANY_ORIGINS) || !scope.load(view, wanted, &mut asked)? {
                return Ok(None);
            }
            let found = scope.read(view, &settings)?;
            if !found.is_separable() {
                return Ok(None);
            }
            sought_facts = scope.note_rows(found)?;
            wanted = &scope.origins(view)? - &asked;
        }
        // An id may also be that of a call, which any documents may have seen.
        let rejects = view.present(Table::Rejects, ids.iter().copied())?;
        if ids
            .iter()
            .any(|id| !scope.ids.contains(id) && !rejects.contains(id))
        {
            return Ok(None);
        }
        let neighbours = view.rows_with::<Fact>(sought_facts)?;
        if neighbours
            .iter()
            .any(|fact| !scope.rows.facts.contains(&fact.id))
        {
            return Ok(None);
        }
        // The id of a message can depend on its text, and so be another once its document is pruned.
        if scope.stats.has_pruned {
            let messages = view.rows_from::<Message>(&scope.ids)?;
            if messages.iter().any(|message| {
                !message
                    .origins
                    .0
                    .iter()
                    .all(|origin| asked.contains(origin))
            }) {
                return Ok(None);
            }
            scope.rows.messages.extend(messages.iter().map(Row::id));
        }
        let sightings = view.rows_with::<Sighting>(scope.rows.sightings.iter().copied())?;
        let calls =
            view.rows_with::<Call>(sightings.iter().filter_map(|sighting| sighting.call))?;
        scope.calls = calls.iter().map(|call| (call.doc_id, call.id())).collect();
        Ok(Some(scope))
    }

    /// Adds the documents that the index has under `wanted`, with all others of their keys and runs. Returns whether
    /// there is room for them.
    fn load(
        &mut self,
        view: &View,
        mut wanted: HashSet<Id>,
        asked: &mut HashSet<Id>,
    ) -> Result<bool> {
        while !wanted.is_empty() {
            asked.extend(&wanted);
            let known = self.documents.len();
            for file in view.files_with(Table::Documents, wanted.iter().copied())? {
                let source = view.source(&file)?;
                for group in source.row_groups() {
                    let rows = self.new_rows(
                        &source.row_group(group, Some(&["doc_id", "key", "run_id"]))?,
                        &wanted,
                    )?;
                    if rows.is_empty() {
                        continue;
                    }
                    for batch in source.take(group, None, &rows)? {
                        Document::decode(&batch?)?
                            .into_iter()
                            .for_each(|document| self.add(document));
                        if self.bytes > view.files.sizes.scope_bytes {
                            return Ok(false);
                        }
                    }
                }
            }
            wanted.clear();
            for Document {
                doc_id,
                key,
                run_id,
                ..
            } in &self.documents[known..]
            {
                wanted.insert(origin(key.as_deref(), *doc_id));
                wanted.extend(run_id.as_deref().map(|run| alias("run_id", run)));
            }
            wanted.retain(|id| !asked.contains(id));
        }
        Ok(true)
    }

    /// The rows of a row group that it lacks, and whose id, key or run is `wanted`.
    fn new_rows(
        &self,
        names: &arrow::array::RecordBatch,
        wanted: &HashSet<Id>,
    ) -> Result<Vec<usize>> {
        let ids = column::<Id>(names, "doc_id")?;
        let mut is_wanted = Vec::from_iter(ids.iter().map(|id| wanted.contains(id)));
        for name in ["key", "run_id"] {
            let mut row = 0;
            for same in column::<Option<Text>>(names, name)?.chunk_by(|a, b| a == b) {
                if same[0]
                    .as_deref()
                    .is_some_and(|value| wanted.contains(&alias(name, value)))
                {
                    is_wanted[row..row + same.len()].fill(true);
                }
                row += same.len();
            }
        }
        Ok(Vec::from_iter((0..ids.len()).filter(|row| {
            is_wanted[*row] && !self.ids.contains(&ids[*row])
        })))
    }

    fn add(&mut self, document: Document) {
        self.bytes += Findings::FACT_BYTES + document.body.len();
        self.ids.insert(document.doc_id);
        self.documents.push(document.into_owned());
    }

    /// What the readers find in its documents.
    fn read(&mut self, view: &View, settings: &Settings) -> Result<Findings> {
        let mut deriver = Deriver::of_stored(&view.files, settings);
        deriver.needs.documents = false;
        let mut chunk = Chunk::default();
        deriver.stored(&mut chunk, self.documents.clone(), |ids| {
            Ok(vec![Standing::New; ids.len()])
        })?;
        self.stats = chunk.stats;
        Ok(chunk.found.unwrap_or_default())
    }

    /// Notes the rows that `found` gives by itself, and returns the keys under which its facts look for others.
    fn note_rows(&mut self, found: Findings) -> Result<Vec<Id>> {
        fn ids<R>(edits: Edits<R>) -> Vec<Id> {
            edits.0.into_keys().collect()
        }
        let empty = EmptyStore::default();
        let changes = Changes::keeping_facts().with(vec![found], &empty)?;
        self.rows = RowIds {
            sightings: ids(changes.sightings),
            messages: ids(changes.messages),
            tool_calls: ids(changes.tool_calls),
            runs: ids(changes.runs),
            memory: ids(changes.memory),
            facts: changes.facts.into_iter().flat_map(ids).collect(),
        };
        Ok(std::mem::take(&mut *lock(&empty.sought)))
    }

    /// All that its stored rows came from.
    fn origins(&self, view: &View) -> Result<HashSet<Id>> {
        fn of<R: StoredRow + Merged>(view: &View, ids: &[Id]) -> Result<Vec<Id>> {
            let mut all = Vec::new();
            for row in view.rows_with::<R>(ids.iter().copied())? {
                let (key, doc_id, others) = row.provenance();
                all.push(origin(key.as_deref(), doc_id));
                all.extend(&others.0);
            }
            Ok(all)
        }
        let (messages, others) = rayon::join(
            || of::<Message>(view, &self.rows.messages),
            || -> Result<_> {
                Ok([
                    of::<ToolCall>(view, &self.rows.tool_calls)?,
                    of::<Sighting>(view, &self.rows.sightings)?,
                ]
                .concat())
            },
        );
        Ok(messages?.into_iter().chain(others?).collect())
    }

    /// The changes that take all its rows out of the store.
    pub(super) fn removals(&self) -> Changes {
        fn removing<'i, R: Row>(ids: impl IntoIterator<Item = &'i Id>) -> Edits<R> {
            let mut edits = Edits::default();
            for id in ids {
                edits.remove(*id);
            }
            edits
        }
        Changes {
            sightings: removing(&self.rows.sightings),
            messages: removing(&self.rows.messages),
            tool_calls: removing(&self.rows.tool_calls),
            runs: removing(&self.rows.runs),
            memory: removing(&self.rows.memory),
            facts: Some(removing(&self.rows.facts)),
            ..Changes::default()
        }
    }
}

/// Has no rows, and notes the keys that it is asked for. A rule gives the same rows in any order, so the stored facts
/// under those keys are all that the new ones could have to do with.
#[derive(Default, Clone)]
struct EmptyStore {
    sought: Arc<Mutex<Vec<Id>>>,
}

impl Lookup for EmptyStore {
    fn facts(&self) -> Box<dyn Find<Fact>> {
        Box::new(self.clone())
    }

    fn sightings(&self) -> Box<dyn Find<Sighting>> {
        Box::new(Self::default())
    }

    fn spans_per_shard(&self) -> usize {
        usize::MAX
    }
}

impl<R> Find<R> for EmptyStore {
    fn find(&mut self, keys: &mut dyn Iterator<Item = Id>) -> facts::Result<Vec<R>> {
        lock(&self.sought).extend(keys);
        Ok(Vec::new())
    }
}
