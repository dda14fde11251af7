//! What the erased documents were, and which rejects can only be theirs.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use arrow::compute::partition;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use runlake_formats::id::Id;
use runlake_formats::label_map::LabelMap;
use runlake_formats::reader::{Arrival, Given};
use runlake_formats::rows::{Document, Reject};
use runlake_formats::text::Text;
use runlake_store::schema::{Stored, Table, column};
use runlake_store::settings::Settings;
use runlake_store::{DataFile, Error, Result, View};

use crate::ops::prune::SAMPLE;
use crate::write::chunk::{Chunk, Deriver};
use crate::write::erased;
use crate::write::known::Standing;
use crate::write::record::Parser;

/// How many quotation marks before a label's value its name may stand. An OTLP attribute takes the most.
const NAME_DISTANCE: usize = 6;

/// What some documents have that says whose they are.
#[derive(Default)]
struct Owners {
    /// Each key, with the number of its documents.
    keys: HashMap<Text, u64>,
    runs: HashSet<Text>,
    logs: HashSet<Text>,
    /// Each source, with what was given at its ingest.
    sources: HashSet<(Text, Option<Text>)>,
    /// The values of the `labels` column.
    labels: HashSet<Text>,
}

/// The columns that [`Owners`] are made of.
const OWNER_COLUMNS: [&str; 6] = ["key", "run_id", "log", "labels", "source", "given"];

impl Owners {
    /// Adds those of the documents in `batch` that are `wanted`.
    fn add(&mut self, batch: &RecordBatch, wanted: impl Fn(usize) -> bool) -> Result<()> {
        let columns = Vec::from_iter(
            OWNER_COLUMNS
                .iter()
                .filter_map(|name| batch.column_by_name(name).cloned()),
        );
        // Neighbours mostly have the same values.
        for same in partition(&columns)?.ranges() {
            let count = same.clone().filter(|row| wanted(*row)).count() as u64;
            if count == 0 {
                continue;
            }
            let first = batch.slice(same.start, 1);
            let value = |name| Ok::<_, Error>(column::<Option<Text>>(&first, name)?.remove(0));
            if let Some(key) = value("key")? {
                *self.keys.entry(key).or_default() += count;
            }
            self.runs.extend(value("run_id")?);
            self.logs.extend(value("log")?);
            self.labels.extend(value("labels")?);
            self.sources
                .insert((value("source")?.unwrap_or_default(), value("given")?));
        }
        Ok(())
    }

    fn united(mut self, other: Self) -> Self {
        for (key, count) in other.keys {
            *self.keys.entry(key).or_default() += count;
        }
        self.runs.extend(other.runs);
        self.logs.extend(other.logs);
        self.labels.extend(other.labels);
        self.sources.extend(other.sources);
        self
    }

    fn label_pairs(&self) -> HashSet<(String, String)> {
        let parsed =
            |labels: &Text| serde_json::from_str::<BTreeMap<_, _>>(labels).unwrap_or_default();
        self.labels.iter().flat_map(parsed).collect()
    }

    /// Their labels and keys, as a label map spells what it goes by and the value of a row.
    fn map_values(&self) -> HashSet<(String, String)> {
        let keys = self.keys.keys().map(|key| ("key".into(), key.to_string()));
        let pairs = self.label_pairs().into_iter().chain(keys);
        pairs
            .map(|(name, value)| (name.to_lowercase(), LabelMap::key(&value)))
            .collect()
    }
}

#[derive(Default)]
pub(super) struct Gone {
    /// The keys, runs and sources of which no document stays.
    owners: Owners,
    /// The same for labels: for each value, the fields that it may stand under in a record.
    label_fields: HashMap<String, Vec<String>>,
    /// The logs that have their name from an erased record, and are no remaining document's key.
    pub(super) logs: HashSet<Text>,
    /// Some of those have documents that stay.
    has_logs_in_use: bool,
    /// The messages and sightings that they gave.
    pub(super) findings: HashSet<Id>,
    /// The tombstones of their later versions, and of the entries of their histories.
    pub(super) entries: HashSet<Id>,
    /// The values that a label map may go by, of which no document stays.
    pub(super) map_values: HashSet<(String, String)>,
    /// How many documents stay under the keys of erased ones.
    pub(super) staying: u64,
    pub(super) sample: Vec<(String, String)>,
}

impl Gone {
    pub(super) fn find(view: &View, ids: &HashSet<Id>) -> Result<Self> {
        let settings = view.settings_as_read()?;
        let mut gone = Self::default();
        let holders = view.files_with(Table::Documents, ids.iter().copied())?;
        let owners_in = |file: &DataFile| {
            let mut owners = Owners::default();
            for batch in view.source(file)?.scan(Some(&OWNER_COLUMNS)) {
                owners.add(&batch?, |_| true)?;
            }
            Ok::<_, Error>(owners)
        };
        let others = view
            .state
            .files_of(Table::Documents)
            .par_iter()
            .filter(|file| !holders.contains(file));
        let mut kept = others
            .map(owners_in)
            .try_reduce(Owners::default, |a, b| Ok(a.united(b)))?;
        for file in &holders {
            let source = view.source(file)?;
            for group in source.row_groups() {
                let own = column::<Id>(&source.row_group(group, Some(&["doc_id"]))?, "doc_id")?;
                let is_erased = |row: usize| ids.contains(&own[row]);
                let owners = source.row_group(group, Some(&OWNER_COLUMNS))?;
                kept.add(&owners, |row| !is_erased(row))?;
                let erased = Vec::from_iter((0..own.len()).filter(|row| is_erased(*row)));
                if !erased.is_empty() {
                    gone.owners.add(&owners, is_erased)?;
                    for batch in source.take(group, None, &erased)? {
                        gone.add(view, &batch?, &settings)?;
                    }
                }
            }
        }
        gone.staying = gone
            .owners
            .keys
            .keys()
            .filter_map(|key| kept.keys.get(key))
            .sum();
        gone.map_values = &gone.owners.map_values() - &kept.map_values();
        gone.logs.retain(|log| {
            !kept.keys.contains_key(log)
                && (kept.logs.contains(log) || !gone.owners.keys.contains_key(log))
        });
        gone.has_logs_in_use = !gone.logs.is_disjoint(&kept.logs);
        gone.owners
            .keys
            .retain(|key, _| !kept.keys.contains_key(key));
        gone.owners.runs.retain(|run| !kept.runs.contains(run));
        gone.owners
            .sources
            .retain(|source| !kept.sources.contains(source));
        for (name, value) in &gone.owners.label_pairs() - &kept.label_pairs() {
            let pointer = settings.labels.get(&name).unwrap_or(&name);
            let field = pointer.rsplit('/').next().unwrap_or_default();
            gone.label_fields
                .entry(value)
                .or_default()
                .push(field.into());
        }
        Ok(gone)
    }

    fn add(&mut self, view: &View, batch: &RecordBatch, settings: &Settings) -> Result<()> {
        let documents = Document::decode(batch)?;
        let mut parser = Parser::new(settings, None);
        let records = parser.stored(&documents)?;
        let mut chunk = Chunk::default();
        Deriver::of_stored(&view.files, settings).fill(
            &mut chunk,
            records.iter(),
            documents.iter().map(Arrival::from_document).collect(),
            &vec![Standing::New; records.len()],
            &parser.nodes,
        )?;
        let found = chunk.found.unwrap_or_default();
        self.findings
            .extend(found.messages.iter().map(|(id, _)| id));
        self.findings
            .extend(found.sightings.iter().map(|(id, _)| id));
        for (document, record) in documents.iter().zip(&records) {
            let body = record.body(&parser.nodes);
            let history = record.format.history(body);
            self.entries
                .extend(history.items().filter_map(erased::of_entry));
            self.entries
                .extend(erased::of_versions(record.format, body));
            if document.position == 1 || document.body.contains(&*document.log) {
                self.logs.insert(document.log.clone());
            }
            if self.sample.len() < SAMPLE {
                let key = document.key.as_deref().unwrap_or_default();
                self.sample.push((key.into(), document.title.to_string()));
            }
        }
        Ok(())
    }

    /// The documents of [`Self::logs`], unless all of them are erased.
    pub(super) fn in_renamed_logs(&self, view: &View) -> Result<HashSet<Id>> {
        let mut ids = HashSet::default();
        if !self.has_logs_in_use {
            return Ok(ids);
        }
        for file in view.state.files_of(Table::Documents) {
            let is_renamed = |log: &Text| self.logs.contains(log);
            view.source(file)?
                .rows_where("log", is_renamed, Some(&["doc_id"]), |batch| {
                    ids.extend(column::<Id>(&batch, "doc_id")?);
                    Ok(())
                })?;
        }
        Ok(ids)
    }

    /// Whether a reject has a source, key or label of which no document stays.
    pub(super) fn owns(&self, reject: &Reject) -> bool {
        let Owners { keys, sources, .. } = &self.owners;
        if let Some(key) = Given::parse(reject.given.as_deref()).key {
            return keys.contains_key(&key);
        }
        // A torn record may end before a closing quote.
        let text = String::from_utf8_lossy(&reject.bytes);
        let pieces: Vec<&str> = text.split('"').collect();
        let is_label = |(place, value): (usize, &&str)| {
            let before = &pieces[place.saturating_sub(NAME_DISTANCE)..place];
            let mut fields = self.label_fields.get(*value).into_iter().flatten();
            fields.any(|field| before.iter().any(|piece| piece.contains(field)))
        };
        sources.contains(&(reject.source.clone(), reject.given.clone()))
            || reject
                .log
                .as_ref()
                .is_some_and(|log| keys.contains_key(log))
            || pieces.iter().skip(1).any(|piece| keys.contains_key(*piece))
            || pieces.iter().enumerate().any(is_label)
    }
}
