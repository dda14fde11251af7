//! What the erased documents were, and which rejects can only be theirs.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use foldhash::{HashMap, HashSet};
use runlake_formats::id::Id;
use runlake_formats::reader::{Arrival, Given};
use runlake_formats::rows::{Document, Reject};
use runlake_formats::text::Text;
use runlake_store::schema::{Stored, Table, column};
use runlake_store::settings::Settings;
use runlake_store::{Result, View};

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
    keys: HashSet<Text>,
    logs: HashSet<Text>,
    /// Each source, with what was given at its ingest.
    sources: HashSet<(Text, Option<Text>)>,
    /// The values of the `labels` column.
    labels: HashSet<Text>,
}

impl Owners {
    fn label_pairs(&self) -> HashSet<(String, String)> {
        let parsed =
            |labels: &Text| serde_json::from_str::<BTreeMap<_, _>>(labels).unwrap_or_default();
        self.labels.iter().flat_map(parsed).collect()
    }

    /// Their labels and keys, as a label map spells what it goes by and the value of a row.
    fn map_values(&self) -> HashSet<(String, String)> {
        let keys = self.keys.iter().map(|key| ("key".into(), key.to_string()));
        let pairs = self.label_pairs().into_iter().chain(keys);
        pairs
            .map(|(name, value)| (name.to_lowercase(), value.trim().to_lowercase()))
            .collect()
    }
}

#[derive(Default)]
pub(super) struct Gone {
    /// The keys and sources of which no document stays.
    owners: Owners,
    /// The same for labels: for each value, the fields that it may stand under in a record.
    label_fields: HashMap<String, Vec<String>>,
    /// The logs that have their name from an erased record, and are no remaining document's key.
    pub(super) logs: HashSet<Text>,
    /// The messages and sightings that they gave.
    pub(super) findings: HashSet<Id>,
    /// The tombstones of the entries of their histories.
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
        let mut kept = Owners::default();
        let mut kept_by_key = HashMap::<Text, u64>::default();
        for file in view.state.files_of(Table::Documents) {
            let source = view.source(file)?;
            for group in source.row_groups() {
                let places = source.row_group(
                    group,
                    Some(&["doc_id", "key", "labels", "source", "given", "log"]),
                )?;
                let is_erased: Vec<bool> = column::<Id>(&places, "doc_id")?
                    .iter()
                    .map(|id| ids.contains(id))
                    .collect();
                let keys = column::<Option<Text>>(&places, "key")?;
                let labels = column::<Text>(&places, "labels")?;
                let sources = column::<Text>(&places, "source")?;
                let given = column::<Option<Text>>(&places, "given")?;
                let logs = column::<Text>(&places, "log")?;
                for (row, is_erased) in is_erased.iter().enumerate() {
                    let owners = if *is_erased {
                        &mut gone.owners
                    } else {
                        &mut kept
                    };
                    if let Some(key) = &keys[row] {
                        owners.keys.insert(key.clone());
                        *kept_by_key.entry(key.clone()).or_default() += u64::from(!is_erased);
                    }
                    owners.logs.insert(logs[row].clone());
                    owners.labels.insert(labels[row].clone());
                    owners
                        .sources
                        .insert((sources[row].clone(), given[row].clone()));
                }
                let erased = Vec::from_iter((0..is_erased.len()).filter(|row| is_erased[*row]));
                if !erased.is_empty() {
                    for batch in source.take(group, None, &erased)? {
                        gone.add(view, &batch?, &settings)?;
                    }
                }
            }
        }
        gone.staying = gone.owners.keys.iter().map(|key| kept_by_key[key]).sum();
        gone.map_values = &gone.owners.map_values() - &kept.map_values();
        gone.logs.retain(|log| {
            !kept.keys.contains(log) && (kept.logs.contains(log) || !gone.owners.keys.contains(log))
        });
        gone.owners.keys.retain(|key| !kept.keys.contains(key));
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
            let history = record.format.history(record.body(&parser.nodes));
            self.entries
                .extend(history.items().filter_map(erased::of_entry));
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

    /// Whether a reject has a source, key or label of which no document stays.
    pub(super) fn owns(&self, reject: &Reject) -> bool {
        let Owners { keys, sources, .. } = &self.owners;
        if let Some(key) = Given::parse(reject.given.as_deref()).key {
            return keys.contains(&key);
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
            || reject.log.as_ref().is_some_and(|log| keys.contains(log))
            || pieces.iter().skip(1).any(|piece| keys.contains(*piece))
            || pieces.iter().enumerate().any(is_label)
    }
}
