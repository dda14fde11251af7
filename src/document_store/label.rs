//! Labels that are given after the ingest.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use runlake_core::ops::label::{self, LabelMap};
use runlake_core::ops::usage::usage;
use runlake_core::sheet::{Columns, Sheet};
use runlake_core::wording::suggest;
use runlake_formats::text::Text;
use runlake_store::View;
use runlake_store::schema::{Table, column};
use serde::Serialize;

use super::DocumentStore;
use crate::{Error, Progress, Result, UsageOptions};

/// A map is kept in the store's log, which every command reads.
const MAX_ROWS: usize = 100_000;
/// What a map can go by before any record has it: the two columns, and the labels that most formats offer.
const USUAL_NAMES: [&str; 8] = [
    "key",
    "model",
    "user",
    "project",
    "session",
    "service",
    "organization",
    "team",
];

/// What a map of labels covers.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct MapSummary {
    /// The label that it goes by, or `key` or `model`.
    pub by: String,
    /// The labels that it gives.
    pub labels: Vec<String>,
    /// Its rows.
    pub values: u64,
    /// The calls that it gives labels to.
    pub covered_calls: i64,
    /// The values that calls have and it lacks, each with the number of those calls.
    pub uncovered: BTreeMap<String, i64>,
    /// The calls that have no value to go by.
    pub calls_without_value: i64,
    /// The values that the map which it replaces had, and it has not.
    pub dropped_values: Vec<String>,
    /// The labels that that map gave, and it does not.
    pub dropped_labels: Vec<String>,
}

impl DocumentStore {
    /// Keeps the map of labels in a CSV file with the store, for old and future rows. Its first column names
    /// a label, `key` or `model`, and the others become labels. It replaces any map by the same name. Blocks.
    pub fn map_labels(&self, csv: impl AsRef<Path>, progress: &Progress) -> Result<MapSummary> {
        let view = self.store.view()?;
        let known = label_names(&view)?;
        let in_file = |error: Error| Error::invalid(format!("{}: {error}", csv.as_ref().display()));
        let columns = Sheet::read(csv.as_ref())?
            .columns(|name| known.contains_key(name))
            .map_err(in_file)?;
        let map = label_map(&columns).map_err(in_file)?;
        let spelled = known.get(&map.by);
        if spelled.is_none() && view.count(Table::Documents) > 0 {
            let advice = suggest(&map.by, known.keys());
            return Err(in_file(Error::invalid(format!(
                "its first column, `{}`, names no label{advice}",
                map.by
            ))));
        }
        drop(view);
        let earlier = label::keep_map(&self.store, &map, progress)?.unwrap_or_default();
        let mut dropped_values = Vec::from_iter(earlier.rows.keys().cloned());
        dropped_values.retain(|value| !map.rows.contains_key(value));
        let names = |map: &LabelMap| {
            BTreeSet::from_iter(map.rows.values().flat_map(BTreeMap::keys).cloned())
        };

        let mut summary = MapSummary {
            by: map.by.clone(),
            labels: columns.names[1..].into(),
            values: map.rows.len() as u64,
            dropped_values,
            dropped_labels: Vec::from_iter(&names(&earlier) - &names(&map)),
            ..MapSummary::default()
        };
        let dimension = match &*map.by {
            column @ ("key" | "model") => column.into(),
            name => format!("label:{}", spelled.map_or(name, String::as_str)),
        };
        for (cells, sums) in usage(
            &self.store.view()?,
            &UsageOptions::default().with_by([dimension]),
        )?
        .groups
        {
            match cells[0].text() {
                None => summary.calls_without_value += sums.calls,
                Some(value) if map.get(value).is_some() => summary.covered_calls += sums.calls,
                Some(value) => _ = summary.uncovered.insert(value.into(), sums.calls),
            }
        }
        Ok(summary)
    }

    /// Removes the map that goes by `name`, with the labels that it gave. Blocks.
    pub fn unmap_labels(&self, name: &str, progress: &Progress) -> Result<()> {
        label::keep_map(
            &self.store,
            &LabelMap {
                by: name.to_lowercase(),
                ..LabelMap::default()
            },
            progress,
        )
        .map(drop)
    }

    /// Sets `labels` on the documents for which an SQL condition holds, as in [`Erase::Where`](crate::Erase::Where),
    /// and on their rows. An empty value removes a label. Returns the number of documents.
    pub async fn set_labels(
        &self,
        labels: BTreeMap<String, String>,
        condition: &str,
        progress: &Progress,
    ) -> Result<u64> {
        let documents = self.condition(condition).await?.documents().await?;
        let count = documents.len() as u64;
        if count > 0 {
            let (store, progress) = (self.store.clone(), progress.clone());
            tokio::task::spawn_blocking(move || label::set(&store, &documents, &labels, &progress))
                .await??;
        }
        Ok(count)
    }
}

/// What a map can go by, in lower case and as it is spelled.
pub(super) fn label_names(view: &View) -> Result<BTreeMap<String, String>> {
    let mut distinct = BTreeSet::new();
    for file in view.state.files_of(Table::Documents) {
        for batch in view.source(file)?.scan(Some(&["labels"])) {
            let mut sets = column::<Text>(&batch?, "labels")?;
            sets.dedup();
            let names = |set: &Text| {
                serde_json::from_str::<BTreeMap<String, String>>(set)
                    .unwrap_or_default()
                    .into_keys()
            };
            distinct.extend(sets.iter().flat_map(names));
        }
    }
    let names = USUAL_NAMES
        .map(String::from)
        .into_iter()
        .chain(view.settings()?.labels.into_keys())
        .chain(distinct);
    Ok(names.map(|name| (name.to_lowercase(), name)).collect())
}

fn label_map(Columns { names, rows, .. }: &Columns) -> Result<LabelMap> {
    if names.len() < 2 || rows.is_empty() {
        return Err(Error::invalid(
            "it needs a header of two or more columns, such as `user,team`, and rows below that",
        ));
    }
    if rows.len() > MAX_ROWS {
        return Err(Error::invalid(format!(
            "it has more than the limit of {MAX_ROWS} rows"
        )));
    }
    let mut map = BTreeMap::<String, BTreeMap<String, String>>::new();
    for (line, row) in rows.iter().filter(|(_, row)| !row[0].is_empty()) {
        for (name, value) in names
            .iter()
            .zip(row)
            .skip(1)
            .filter(|(_, value)| !value.is_empty())
        {
            let labels = map.entry(LabelMap::key(&row[0])).or_default();
            let value = &value.replace(['\u{a0}', '\u{202f}'], " ");
            if let Some(earlier) = labels
                .insert(name.clone(), value.clone())
                .filter(|earlier| earlier != value)
            {
                return Err(Error::invalid(format!(
                    "line {line} gives `{}` the {name} `{value}`, and an earlier line `{earlier}`",
                    row[0]
                )));
            }
        }
    }
    if map.is_empty() {
        return Err(Error::invalid("no row of it gives a label"));
    }
    Ok(LabelMap {
        by: names[0].clone(),
        rows: map.into(),
    })
}
