//! Answers that were made elsewhere, such as by a person or a provider's batch job.

use std::path::Path;

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use foldhash::HashMap;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use runlake_core::ops::annotations;
use runlake_core::ops::migrate::migrate;
use runlake_core::ops::usage::Dimension;
use runlake_core::sheet::{Sheet, read_text};
use runlake_core::wording::printable;
use runlake_formats::rows::{Annotation, Run};
use runlake_formats::text::{Text, clip};
use runlake_json::time::Time;
use serde_json::Value;

use super::question::{choice_in, reply_in, text_in};
use crate::{DocumentStore, Error, Progress, Result};

/// What [`add_annotations`](DocumentStore::add_annotations) did.
#[derive(Debug, Clone, Default, serde::Serialize)]
#[non_exhaustive]
pub struct LoadSummary {
    /// The answers that were stored.
    pub added: u64,
    /// The rows that have no value.
    pub empty: u64,
    /// The ids that match no run.
    pub unknown_runs: Vec<String>,
}

pub(super) fn check_name(name: &str) -> Result<()> {
    if name.trim().is_empty()
        || name.contains(',')
        || !matches!(Dimension::named(name), Dimension::Label(own) if own == name)
    {
        return Err(Error::invalid(format!(
            "an annotation cannot be called `{}`, since `usage --by` could not name it",
            printable(name)
        )));
    }
    Ok(())
}

impl DocumentStore {
    /// Stores `answers`, each the id of a run and its value, as the annotation `name`. Other runs keep theirs. If there
    /// are `choices`, every value must be one of them, and is not pruned. Blocks.
    pub fn add_annotations(
        &self,
        name: &str,
        answers: impl IntoIterator<Item = (String, String)>,
        choices: &[String],
    ) -> Result<LoadSummary> {
        check_name(name)?;
        let mut summary = LoadSummary::default();
        let mut values = HashMap::<String, String>::default();
        for (run_id, value) in answers {
            let value = match value.trim() {
                "" => {
                    summary.empty += 1;
                    continue;
                }
                text if choices.is_empty() => text,
                text => choice_in(text, choices).ok_or_else(|| {
                    Error::invalid(
                        printable(&format!(
                            "the value `{}` of the run {run_id} is none of the choices",
                            clip(text, 60)
                        ))
                        .into_owned(),
                    )
                })?,
            };
            if values
                .insert(run_id.clone(), value.into())
                .is_some_and(|earlier| earlier != value)
            {
                return Err(Error::invalid(format!(
                    "the run {} has two values",
                    printable(&run_id)
                )));
            }
        }
        migrate(&self.store, &Progress::default())?;
        let (name, now) = (Text::from(name), Time::now());
        let rows = self.store.view()?.pick(|run: Run| {
            Some(Annotation {
                value: values.get(&*run.run_id)?.clone(),
                run_id: run.run_id,
                format: run.format,
                name: name.clone(),
                created_at: Some(now),
                key: run.key,
                is_choice: Some(!choices.is_empty()),
                ..Annotation::default()
            })
        })?;
        for row in &rows {
            values.remove(&*row.run_id);
        }
        summary.unknown_runs = values.into_keys().collect();
        summary.unknown_runs.sort();
        summary.added = annotations::add(&self.store, rows)? as u64;
        Ok(summary)
    }

    /// The same for a CSV, JSON lines or Parquet file with the columns `run_id` and `value`. Blocks.
    pub fn load_annotations(
        &self,
        name: &str,
        file: impl AsRef<Path>,
        choices: &[String],
    ) -> Result<LoadSummary> {
        let path = file.as_ref();
        let in_file = |error: Error| Error::invalid(format!("{}: {error}", path.display()));
        let answers = if path
            .extension()
            .is_some_and(|ending| ending.eq_ignore_ascii_case("parquet"))
        {
            from_parquet(
                std::fs::File::open(path)
                    .map_err(|error| Error::io("read", path.display(), error))?,
            )
        } else {
            let text = read_text(path)?;
            if text.trim_start().starts_with(['{', '[']) {
                from_json(&text)
            } else {
                from_csv(&text)
            }
        };
        self.add_annotations(name, answers.map_err(in_file)?, choices)
    }
}

fn lacks_columns() -> Error {
    Error::invalid("it needs the columns `run_id` and `value`")
}

fn from_csv(text: &str) -> Result<Vec<(String, String)>> {
    let (sheet, is_known) = (Sheet::parse(text), |name: &str| name == "run_id");
    sheet.check_widths(sheet.header_place(is_known), "good, but slow")?;
    let columns = sheet.columns(is_known)?;
    let place = |wanted: &str| {
        columns
            .names
            .iter()
            .position(|name| name.replace(' ', "_") == wanted)
    };
    let (run, value) = place("run_id")
        .zip(place("value"))
        .ok_or_else(lacks_columns)?;
    Ok(columns
        .rows
        .iter()
        .map(|(_, row)| (row[run].clone(), row[value].clone()))
        .collect())
}

fn from_json(text: &str) -> Result<Vec<(String, String)>> {
    let as_text = |value: &Value| match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    };
    let mut answers = Vec::new();
    for value in serde_json::Deserializer::from_str(text).into_iter::<Value>() {
        let value =
            value.map_err(|error| Error::invalid(format!("it is not valid JSON: {error}")))?;
        for row in value
            .as_array()
            .map_or(std::slice::from_ref(&value), Vec::as_slice)
        {
            if let Some(run) = row.get("custom_id") {
                answers.push((as_text(run), batch_answer(row)));
                continue;
            }
            let (run, value) = row
                .get("run_id")
                .zip(row.get("value"))
                .ok_or_else(lacks_columns)?;
            answers.push((as_text(run), as_text(value)));
        }
    }
    Ok(answers)
}

/// The answer in a line of the results of OpenAI's or Anthropic's batch API. A request that failed has an empty one.
fn batch_answer(line: &Value) -> String {
    let message = &line["result"]["message"];
    match message["stop_reason"].as_str() {
        Some("max_tokens" | "refusal") => String::new(),
        Some(_) => text_in(&message["content"]),
        None => reply_in(&line["response"]["body"]["choices"][0]).unwrap_or_default(),
    }
}

fn from_parquet(file: std::fs::File) -> Result<Vec<(String, String)>> {
    let mut answers = Vec::new();
    for batch in ParquetRecordBatchReaderBuilder::try_new(file)?.build()? {
        let batch = batch?;
        let as_text = |name| -> Result<_> {
            Ok(arrow::compute::cast(
                batch.column_by_name(name).ok_or_else(lacks_columns)?,
                &DataType::Utf8,
            )?)
        };
        let (runs, values) = (as_text("run_id")?, as_text("value")?);
        for (run, value) in runs
            .as_string::<i32>()
            .iter()
            .zip(values.as_string::<i32>())
        {
            answers.push((
                run.unwrap_or_default().into(),
                value.unwrap_or_default().into(),
            ));
        }
    }
    Ok(answers)
}
