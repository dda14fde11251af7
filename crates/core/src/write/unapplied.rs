//! Noticing that an option of an ingest did nothing. A record keeps what it first arrived with, so `--no-text` or
//! `--label` passes by those that the store already has.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use foldhash::{HashMap, HashSet};
use runlake_models::json::Parsed;

use super::latest::Latest;
use crate::Result;
use crate::id::Id;
use crate::ingest::IngestOptions;
use crate::readers::Given;
use crate::schema::{Table, column};
use crate::store::View;
use crate::sync::lock;
use crate::text::Text;
use crate::time::Time;

/// An option that adds something to the records of an ingest, or leaves something out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RecordOption {
    /// `--no-text`.
    NoText,
    /// `--drop-field`.
    DropField,
    /// `--label`.
    Label,
    /// `--key`.
    Key,
    /// `--model`.
    Model,
    /// `--time`.
    Time,
}

/// Records that were already stored, and are not as an option of the ingest asked.
#[derive(Debug, Clone, serde::Serialize)]
#[non_exhaustive]
pub struct Unapplied {
    /// The option.
    pub option: RecordOption,
    /// How many they are.
    pub records: u64,
    /// An SQL condition on `documents` for the files that they first arrived in.
    pub condition: String,
}

/// The stored documents that one option did not reach.
#[derive(Default)]
struct Missed {
    ids: HashSet<Id>,
    sources: BTreeSet<Text>,
    logs: BTreeSet<Text>,
}

pub(crate) struct Checker<'a> {
    options: &'a IngestOptions,
    missed: Mutex<BTreeMap<RecordOption, Missed>>,
}

impl<'a> Checker<'a> {
    pub(crate) fn new(options: &'a IngestOptions) -> Self {
        Self {
            options,
            missed: Mutex::default(),
        }
    }

    /// Looks at the stored copies of `known`, each with the input that has it now. Returns the inputs of those that an
    /// option did not reach.
    pub(super) fn check(
        &self,
        latest: &Latest,
        known: &HashMap<Id, Text>,
    ) -> Result<HashSet<Text>> {
        if known.is_empty() {
            return Ok(HashSet::default());
        }
        let missed = latest.ask(|view| self.check_in(view, known))?;
        Ok(missed.iter().map(|id| known[id].clone()).collect())
    }

    fn check_in(&self, view: &View, known: &HashMap<Id, Text>) -> Result<Vec<Id>> {
        let mut columns = vec!["source", "log", "key", "labels", "given", "pruned_at"];
        let drops_fields = self.options.fields.rules().any(|(_, is_kept)| !is_kept);
        if drops_fields {
            columns.push("body");
        }
        let mut all = Vec::new();
        for file in view.files_with(Table::Documents, known.keys().copied())? {
            let source = view.source(&file)?;
            for group in source.row_groups() {
                let ids = column::<Id>(&source.row_group(group, Some(&["doc_id"]))?, "doc_id")?;
                if !ids.iter().any(|id| known.contains_key(id)) {
                    continue;
                }
                let batch = source.row_group(group, Some(&columns))?;
                let sources = column::<Text>(&batch, "source")?;
                let logs = column::<Text>(&batch, "log")?;
                let keys = column::<Option<Text>>(&batch, "key")?;
                let labels = column::<Text>(&batch, "labels")?;
                let given = column::<Option<Text>>(&batch, "given")?;
                let pruned_at = column::<Option<Time>>(&batch, "pruned_at")?;
                let bodies = column::<Option<std::borrow::Cow<str>>>(&batch, "body")?;
                for (row, id) in ids
                    .iter()
                    .enumerate()
                    .filter(|(_, id)| known.contains_key(id))
                {
                    let document = StoredCopy {
                        key: keys[row].as_deref(),
                        labels: &labels[row],
                        given: Given::parse(given[row].as_deref()),
                        is_pruned: pruned_at[row].is_some(),
                        body: bodies.get(row).and_then(Option::as_deref),
                    };
                    for option in document.lacks(self.options) {
                        let mut missed = lock(&self.missed);
                        let missed = missed.entry(option).or_default();
                        missed.ids.insert(*id);
                        missed.sources.insert(sources[row].clone());
                        missed.logs.insert(logs[row].clone());
                        all.push(*id);
                    }
                }
            }
        }
        Ok(all)
    }

    /// `folders` are those that the ingest was given, each with its final separator.
    pub(crate) fn finish(&self, folders: &[String]) -> Vec<Unapplied> {
        let describe = |(option, missed): (&RecordOption, &Missed)| Unapplied {
            option: *option,
            records: missed.ids.len() as u64,
            condition: missed.condition(folders),
        };
        lock(&self.missed).iter().map(describe).collect()
    }
}

struct StoredCopy<'a> {
    key: Option<&'a str>,
    labels: &'a str,
    given: Given,
    is_pruned: bool,
    /// There if fields are to be dropped.
    body: Option<&'a str>,
}

impl StoredCopy<'_> {
    fn lacks(&self, options: &IngestOptions) -> Vec<RecordOption> {
        let mut lacking = Vec::new();
        if options.no_text && !self.is_pruned {
            lacking.push(RecordOption::NoText);
        }
        if self.has_dropped_field(options) {
            lacking.push(RecordOption::DropField);
        }
        if !options
            .labels
            .iter()
            .all(|(name, value)| self.has_label(name, value))
        {
            lacking.push(RecordOption::Label);
        }
        if options.key.is_some() && options.key.as_deref() != self.key {
            lacking.push(RecordOption::Key);
        }
        if options.model.is_some() && options.model.as_deref() != self.given.model.as_deref() {
            lacking.push(RecordOption::Model);
        }
        if options.time.is_some() && options.time.map(Time::from) != self.given.time {
            lacking.push(RecordOption::Time);
        }
        lacking
    }

    /// A label that was set or erased since is as its user wants it, whatever a nightly ingest goes on saying.
    fn has_label(&self, name: &str, value: &str) -> bool {
        self.given
            .labels
            .get(name)
            .is_some_and(|given| given == value)
            || self.given.set.contains_key(name)
            || self.given.unlabelled
            || Parsed::new(self.labels)
                .root()
                .get(name)
                .str()
                .is_some_and(|own| own == value)
    }

    fn has_dropped_field(&self, options: &IngestOptions) -> bool {
        let Some(body) = self.body.filter(|_| !self.is_pruned) else {
            return false;
        };
        let mut matched = BTreeSet::new();
        options.fields.apply(Parsed::new(body).root(), &mut matched);
        let mut rules = options.fields.rules();
        rules.any(|(field, is_kept)| !is_kept && matched.contains(field))
    }
}

impl Missed {
    fn condition(&self, folders: &[String]) -> String {
        /// So many logs are named. A path alone may also have had other logs, as `stdin` and a rotated file do.
        const FEW: usize = 3;
        let quoted = |text: &str| format!("'{}'", text.replace('\'', "''"));
        let list = |texts: &mut dyn Iterator<Item = &Text>| {
            Vec::from_iter(texts.map(|text| quoted(text))).join(", ")
        };
        if self.logs.len() <= FEW && self.sources.len() <= FEW {
            let [sources, logs] = [&self.sources, &self.logs].map(|texts| list(&mut texts.iter()));
            return format!("source IN ({sources}) AND log IN ({logs})");
        }
        let mut terms = Vec::new();
        let mut others = self.sources.clone();
        for folder in folders {
            let before = others.len();
            others.retain(|source| !source.starts_with(folder));
            if others.len() < before {
                terms.push(format!("starts_with(source, {})", quoted(folder)));
            }
        }
        if !others.is_empty() {
            terms.push(format!("source IN ({})", list(&mut others.iter())));
        }
        terms.join(" OR ")
    }
}
