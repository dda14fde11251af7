//! Splitting a table's rows into partitions, to see what each holds or to write it.

use std::collections::BTreeMap;
use std::sync::Mutex;

use arrow::array::{Array, AsArray, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::{SchemaRef, TimestampMicrosecondType};
use arrow::row::{RowConverter, SortField};
use runlake_formats::id::Id;
use runlake_formats::rows::Document;
use runlake_json::time::{MICROS_PER_DAY, Time};
use runlake_store::parquet::Source;
use runlake_store::portable::Rows;
use runlake_store::schema::Stored;
use runlake_store::sync::lock;
use runlake_store::{Error, Result};

use super::Partitioning;
use crate::manifest::{Contents, Selection};

/// A document's id vouches for these, so they need not be read to see whether it changed.
const IMPLIED_BY_DOC_ID: [&str; 2] = ["body", "raw"];

/// How one table is exported.
pub(super) struct Layout {
    pub(super) name: String,
    pub(super) selection: Selection,
    /// Of the exported files.
    pub(super) schema: SchemaRef,
    pub(super) time_column: Option<&'static str>,
    /// `selection`'s, unless the table cannot be partitioned.
    pub(super) partition: Partitioning,
}

pub(super) fn folder(table: &str, partition: &str) -> String {
    if partition.is_empty() {
        table.into()
    } else {
        format!("{table}/{partition}")
    }
}

impl Layout {
    pub(super) fn partition_of(&self, time: Option<Time>) -> String {
        let (column, layout) = match self.partition {
            Partitioning::Month => ("month", "%Y-%m"),
            Partitioning::Day => ("day", "%Y-%m-%d"),
            Partitioning::None => return String::new(),
        };
        time.map_or_else(
            || format!("{column}=unknown"),
            |time| format!("{column}={}", time.utc().format(layout)),
        )
    }

    fn columns(&self) -> Vec<&str> {
        self.schema
            .fields()
            .iter()
            .map(|field| field.name().as_str())
            .collect()
    }

    /// The columns that decide where a row goes.
    fn filters(&self) -> Vec<&str> {
        let key = self.selection.key.as_ref().map(|_| "key");
        self.time_column.into_iter().chain(key).collect()
    }

    /// Which rows of `batch`, which has the filters, each partition gets.
    fn places(&self, batch: &RecordBatch) -> BTreeMap<String, Vec<u32>> {
        let times = self.time_column.and_then(|name| {
            batch
                .column_by_name(name)?
                .as_primitive_opt::<TimestampMicrosecondType>()
        });
        let keys = batch
            .column_by_name("key")
            .and_then(|keys| keys.as_string_opt::<i32>());
        let mut names = foldhash::HashMap::default();
        let mut rows = BTreeMap::<String, Vec<u32>>::new();
        for row in 0..batch.num_rows() {
            let time = times
                .filter(|times| times.is_valid(row))
                .map(|times| Time(times.value(row)));
            let key = keys
                .filter(|keys| keys.is_valid(row))
                .map(|keys| keys.value(row));
            if self.selection.range.contains(time)
                && self
                    .selection
                    .key
                    .as_deref()
                    .is_none_or(|wanted| key == Some(wanted))
            {
                let name = names
                    .entry(time.map(|time| time.0.div_euclid(MICROS_PER_DAY)))
                    .or_insert_with(|| self.partition_of(time));
                match rows.get_mut(name) {
                    Some(rows) => rows.push(row as u32),
                    None => {
                        rows.insert(name.clone(), vec![row as u32]);
                    }
                }
            }
        }
        rows
    }

    /// Those of `documents` that are selected, by partition.
    pub(super) fn divide(&self, documents: &[Document]) -> Result<Vec<(String, Rows)>> {
        let documents = Vec::from_iter(documents);
        let filters = Document::batch_of_columns(&documents, &self.filters())?;
        let mut divided = Vec::new();
        for (partition, places) in self.places(&filters) {
            let own = Vec::from_iter(places.iter().map(|place| documents[*place as usize]));
            divided.push((partition, Rows::from_rows(&own, &self.schema)?));
        }
        Ok(divided)
    }

    /// Gives `take` the rows of one row group that belong in those partitions that are `wanted`, some at a time. It
    /// adds what they bring to `contents`, if that is given.
    pub(super) fn for_each_rows(
        &self,
        source: &Source,
        group: usize,
        wanted: impl Fn(&str) -> bool,
        contents: Option<&Mutex<Contents>>,
        mut take: impl FnMut(&str, Rows) -> Result<()>,
    ) -> Result<()> {
        // The filters alone show whether the texts have to be decoded, or read at all.
        let mut places = self.places(&source.row_group(group, Some(&self.filters()))?);
        places.retain(|partition, _| wanted(partition));
        let Some((first, rows)) = places.first_key_value() else {
            return Ok(());
        };
        let note = |partition: &str, batch: &RecordBatch, contents: &Mutex<Contents>| {
            let sum = self
                .hashes(batch)?
                .into_iter()
                .fold(Id::default(), Id::plus);
            add(&mut lock(contents), partition, sum);
            Ok::<_, Error>(())
        };
        if rows.len() == source.rows(group)
            && let Some(rows) = Rows::copied(source, group, &self.schema)?
        {
            if let Some(contents) = contents {
                note(
                    first,
                    &source.row_group(group, Some(&self.compared()))?,
                    contents,
                )?;
            }
            return take(first, rows);
        }
        let columns = self.columns();
        let read = [columns.clone(), self.compared()].concat();
        let mut start = 0;
        for batch in source.batches(group, Some(&read), usize::MAX)? {
            let batch = batch?;
            let end = start + batch.num_rows() as u32;
            for (partition, rows) in &places {
                let within = rows.partition_point(|row| *row < start)
                    ..rows.partition_point(|row| *row < end);
                let own = match within.len() {
                    0 => continue,
                    count if count == batch.num_rows() => batch.clone(),
                    _ => {
                        let rows = rows[within].iter().map(|row| row - start);
                        take_record_batch(&batch, &UInt32Array::from_iter_values(rows))?
                    }
                };
                if let Some(contents) = contents {
                    note(partition, &own, contents)?;
                }
                let arrays = project(&own, &columns)?.into_parts().1;
                let exported = RecordBatch::try_new(self.schema.clone(), arrays)?;
                take(partition, Rows::from_batch(&exported)?)?;
            }
            start = end;
        }
        Ok(())
    }

    /// The columns that show whether a row has changed.
    fn compared(&self) -> Vec<&str> {
        let mut columns = self.columns();
        if self.name == "documents" {
            columns.retain(|column| !IMPLIED_BY_DOC_ID.contains(column));
            columns.push("doc_id");
        }
        columns
    }

    /// A hash of those for each row of `batch`.
    fn hashes(&self, batch: &RecordBatch) -> Result<Vec<Id>> {
        let arrays = project(batch, &self.compared())?.into_parts().1;
        let fields = arrays
            .iter()
            .map(|array| SortField::new(array.data_type().clone()));
        let rows = RowConverter::new(fields.collect())?.convert_columns(&arrays)?;
        Ok(rows.iter().map(Id::of).collect())
    }

    /// What `source` brings to each partition.
    pub(super) fn contents(&self, source: &Source) -> Result<Contents> {
        let read = [self.compared(), self.filters()].concat();
        let mut contents = Contents::new();
        for group in source.row_groups() {
            let batch = source.row_group(group, Some(&read))?;
            let hashes = self.hashes(&batch)?;
            for (partition, places) in self.places(&batch) {
                let own = places.iter().map(|place| hashes[*place as usize]);
                add(&mut contents, &partition, own.fold(Id::default(), Id::plus));
            }
        }
        Ok(contents)
    }

    /// The sum of the rows of an exported file. `None` if it lacks a column for that.
    pub(super) fn sum_of_exported(&self, file: &Source) -> Result<Option<Id>> {
        let compared = self.compared();
        if compared
            .iter()
            .any(|name| self.schema.index_of(name).is_err())
        {
            return Ok(None);
        }
        let mut sum = Id::default();
        for group in file.row_groups() {
            let hashes = self.hashes(&file.row_group(group, Some(&compared))?)?;
            sum = hashes.into_iter().fold(sum, Id::plus);
        }
        Ok(Some(sum))
    }

    /// In place of its contents, a sum that only the file `name` has, for each of its partitions.
    pub(super) fn contents_by_name(&self, source: &Source, name: &str) -> Result<Contents> {
        let mut contents = Contents::new();
        for group in source.row_groups() {
            let partitions = self
                .places(&source.row_group(group, Some(&self.filters()))?)
                .into_keys();
            contents.extend(partitions.map(|partition| (partition, Id::of(name))));
        }
        Ok(contents)
    }
}

pub(super) fn add(contents: &mut Contents, partition: &str, sum: Id) {
    let total = contents.entry(partition.into()).or_default();
    *total = total.plus(sum);
}

/// `columns` of `batch`, in that order.
fn project(batch: &RecordBatch, columns: &[&str]) -> Result<RecordBatch> {
    let places = columns.iter().map(|name| batch.schema_ref().index_of(name));
    Ok(batch.project(&places.collect::<Result<Vec<_>, _>>()?)?)
}
