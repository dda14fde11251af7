//! The library's options, from the dicts and values that the Python half passes.

use std::collections::BTreeMap;

use pyo3::prelude::*;
use runlake::chrono::{DateTime, Utc};
use runlake::{Error, ExportOptions, IngestOptions, Parameter, Result, TimeRange, UsageOptions};
use runlake_core::time::parse_argument;

/// A time as the command takes it.
fn time(text: Option<&str>, zone: Option<&str>) -> Result<Option<DateTime<Utc>>> {
    let zone = runlake::cli::time_zone(zone)?;
    text.map(|text| parse_argument(text, &zone, Utc::now()))
        .transpose()
}

/// `since` and `until`.
#[derive(FromPyObject)]
pub(crate) struct Range(Option<String>, Option<String>);

impl Range {
    pub(crate) fn in_zone(&self, zone: Option<&str>) -> Result<TimeRange> {
        let range = TimeRange {
            since: time(self.0.as_deref(), zone)?,
            until: time(self.1.as_deref(), zone)?,
        };
        range.check().map(|()| range)
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Ingest {
    key: Option<String>,
    labels: BTreeMap<String, String>,
    model: Option<String>,
    time: Option<String>,
    no_text: bool,
}

impl Ingest {
    pub(crate) fn options(self) -> Result<IngestOptions> {
        let mut options = IngestOptions::default().with_no_text(self.no_text);
        options.time = time(self.time.as_deref(), None)?;
        options.key = self.key;
        options.labels = self.labels;
        options.model = self.model;
        Ok(options)
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Usage {
    by: Vec<String>,
    range: Range,
    key: Option<String>,
    time_zone: String,
    compare: bool,
    split: bool,
    as_model: Option<String>,
}

impl Usage {
    pub(crate) fn options(self) -> Result<UsageOptions> {
        let mut options = UsageOptions::default()
            .with_by(self.by)
            .with_range(self.range.in_zone(Some(&self.time_zone))?)
            .with_time_zone(self.time_zone)
            .with_compare(self.compare)
            .with_split(self.split);
        options.as_model = self.as_model;
        options.key = self.key;
        Ok(options)
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Export {
    tables: Vec<String>,
    queries: BTreeMap<String, String>,
    partition: String,
    range: Range,
    key: Option<String>,
    replace: bool,
    delta: bool,
    mode: Option<u32>,
}

impl Export {
    pub(crate) fn options(self) -> Result<ExportOptions> {
        let partition = serde_json::from_value(self.partition.into())
            .map_err(|_| Error::invalid("partition must be \"month\", \"day\" or \"none\""))?;
        let mut options = ExportOptions::default()
            .with_tables(self.tables)
            .with_partition(partition)
            .with_range(self.range.in_zone(None)?)
            .with_replace(self.replace)
            .with_delta(self.delta);
        options.queries = self.queries;
        options.key = self.key;
        options.mode = self.mode;
        Ok(options)
    }
}

/// A query's parameter. A time is a tuple of its microseconds since 1970.
#[derive(FromPyObject)]
pub(crate) enum Value {
    Flag(bool),
    Whole(i64),
    Number(f64),
    Text(String),
    Time((i64,)),
}

impl From<Value> for Parameter {
    fn from(value: Value) -> Self {
        match value {
            Value::Flag(flag) => flag.into(),
            Value::Whole(number) => number.into(),
            Value::Number(number) => number.into(),
            Value::Text(text) => text.into(),
            Value::Time((micros,)) => DateTime::from_timestamp_micros(micros).into(),
        }
    }
}
