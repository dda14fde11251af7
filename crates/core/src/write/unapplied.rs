//! Noticing that an option of an ingest did nothing. A record keeps what it first arrived with, so `--no-text` or
//! `--label` passes by those that the store already has.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Mutex;

use arrow::array::RecordBatch;
use chrono::{DateTime, SecondsFormat};
use foldhash::{HashMap, HashSet};
use runlake_formats::id::Id;
use runlake_formats::reader::Given;
use runlake_formats::text::Text;
use runlake_json::json::Parsed;
use runlake_json::time::Time;
use runlake_store::schema::{Table, column};
use runlake_store::sync::lock;
use runlake_store::{Result, View};

use super::latest::Latest;
use super::options::IngestOptions;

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
    /// An SQL condition on `documents` for where and when they first arrived.
    pub condition: String,
    /// How many other records the condition holds for, since they arrived among these.
    pub others: u64,
}

/// The stored documents that one option did not reach.
struct Missed {
    ids: HashSet<Id>,
    sources: BTreeSet<Text>,
    positions: RangeInclusive<i64>,
    arrivals: RangeInclusive<Time>,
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
        let mut columns = vec!["doc_id", "key", "labels", "given", "pruned_at"];
        columns.extend(FIRST_ARRIVAL);
        let drops_fields = self.options.fields.rules().any(|(_, is_kept)| !is_kept);
        if drops_fields {
            columns.push("body");
        }
        let mut all = Vec::new();
        for file in view.files_with(Table::Documents, known.keys().copied())? {
            let is_known = |id: &Id| known.contains_key(id);
            view.source(&file)?
                .rows_where("doc_id", is_known, Some(&columns), |batch| {
                    let ids = column::<Id>(&batch, "doc_id")?;
                    let arrivals = FirstArrival::all_of(&batch)?;
                    let keys = column::<Option<Text>>(&batch, "key")?;
                    let labels = column::<Text>(&batch, "labels")?;
                    let given = column::<Option<Text>>(&batch, "given")?;
                    let pruned_at = column::<Option<Time>>(&batch, "pruned_at")?;
                    let bodies = column::<Option<std::borrow::Cow<str>>>(&batch, "body")?;
                    for (row, id) in ids.iter().enumerate() {
                        let document = StoredCopy {
                            key: keys[row].as_deref(),
                            labels: &labels[row],
                            given: Given::parse(given[row].as_deref()),
                            is_pruned: pruned_at[row].is_some(),
                            body: bodies.get(row).and_then(Option::as_deref),
                        };
                        for option in document.lacks(self.options) {
                            let mut missed = lock(&self.missed);
                            let first = || Missed::at(&arrivals[row]);
                            missed
                                .entry(option)
                                .or_insert_with(first)
                                .add(*id, &arrivals[row]);
                            all.push(*id);
                        }
                    }
                    Ok(())
                })?;
        }
        Ok(all)
    }

    /// `folders` are those that the ingest was given, each with its final separator.
    pub(crate) fn finish(&self, latest: &Latest, folders: &[String]) -> Result<Vec<Unapplied>> {
        let mut all = Vec::new();
        for (option, missed) in lock(&self.missed).iter() {
            all.push(latest.ask(|view| missed.describe(*option, folders, view))?);
        }
        Ok(all)
    }
}

const FIRST_ARRIVAL: [&str; 3] = ["source", "position", "ingested_at"];

struct FirstArrival {
    source: Text,
    position: i64,
    time: Time,
}

impl FirstArrival {
    fn all_of(documents: &RecordBatch) -> Result<Vec<Self>> {
        let sources = column::<Text>(documents, "source")?;
        let positions = column::<i64>(documents, "position")?;
        let times = column::<Time>(documents, "ingested_at")?;
        let rows = sources.into_iter().zip(positions).zip(times);
        Ok(Vec::from_iter(rows.map(|((source, position), time)| {
            Self {
                source,
                position,
                time,
            }
        })))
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
    fn at(arrival: &FirstArrival) -> Self {
        Self {
            ids: HashSet::default(),
            sources: BTreeSet::new(),
            positions: arrival.position..=arrival.position,
            arrivals: arrival.time..=arrival.time,
        }
    }

    fn add(&mut self, id: Id, arrival: &FirstArrival) {
        self.ids.insert(id);
        self.sources.insert(arrival.source.clone());
        widen(&mut self.positions, arrival.position);
        widen(&mut self.arrivals, arrival.time);
    }

    /// A command line has no room for every id, so the condition draws a box around the records.
    fn describe(&self, option: RecordOption, folders: &[String], view: &View) -> Result<Unapplied> {
        /// With more files than this, a folder stands for those in it.
        const FEW: usize = 3;
        let mut files = self.sources.clone();
        let mut folders = Vec::from_iter(folders.iter().filter(|_| files.len() > FEW));
        folders.retain(|folder| {
            let before = files.len();
            files.retain(|file| !file.starts_with(*folder));
            files.len() < before
        });
        let holds = |arrival: &&FirstArrival| {
            let is_in_folder = |folder: &&String| arrival.source.starts_with(*folder);
            self.positions.contains(&arrival.position)
                && self.arrivals.contains(&arrival.time)
                && (files.contains(&arrival.source) || folders.iter().any(is_in_folder))
        };
        let mut taken = 0;
        for file in view.state.files_of(Table::Documents) {
            for batch in view.source(file)?.scan(Some(&FIRST_ARRIVAL)) {
                taken += FirstArrival::all_of(&batch?)?.iter().filter(holds).count();
            }
        }

        let mut places = Vec::from_iter(
            folders
                .iter()
                .map(|folder| format!("starts_with(source, {})", quoted(folder))),
        );
        if !files.is_empty() {
            let files = Vec::from_iter(files.iter().map(|file| quoted(file)));
            places.push(format!("source IN ({})", files.join(", ")));
        }
        let (first, last) = self.positions.clone().into_inner();
        let [since, until] = [self.arrivals.start(), self.arrivals.end()].map(|time| {
            let time = DateTime::from_timestamp_micros(time.0).unwrap_or_default();
            quoted(&time.to_rfc3339_opts(SecondsFormat::Micros, true))
        });
        Ok(Unapplied {
            option,
            records: self.ids.len() as u64,
            condition: format!(
                "({}) AND position BETWEEN {first} AND {last} AND ingested_at BETWEEN {since} AND {until}",
                places.join(" OR ")
            ),
            others: taken.saturating_sub(self.ids.len()) as u64,
        })
    }
}

fn widen<T: Copy + Ord>(range: &mut RangeInclusive<T>, to: T) {
    *range = to.min(*range.start())..=to.max(*range.end());
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
