//! Splitting a table's rows into partitions: to see what each holds, and to write those that changed.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Seek;
use std::sync::Mutex;

use arrow::array::{Array, AsArray, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::{SchemaRef, TimestampMicrosecondType};
use arrow::row::{RowConverter, SortField};
use rayon::prelude::*;
use tempfile::NamedTempFile;

use super::Partitioning;
use crate::{Error, Result};
use runlake_core::id::Id;
use runlake_core::manifest::{Contents, FileEntry, Selection, sha256};
use runlake_core::storage::Storage;
use runlake_core::store::join::Joiner;
use runlake_core::store::parquet::Source;
use runlake_core::store::portable::{self, Rows};
use runlake_core::sync::lock;
use runlake_core::time::{MICROS_PER_DAY, Time};

/// A file is closed once it has this size.
const FILE_BYTES: usize = 128 << 20;
/// The rows that one thread holds, over all partitions, before it writes the largest as a row group.
const BUFFER_BYTES: usize = 32 << 20;
/// How many partitions, and so files, are open at once.
const OPEN_PARTITIONS: usize = 128;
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

pub(super) fn is_our_file(name: &str) -> bool {
    name.strip_prefix("runlake-")
        .and_then(|name| name.strip_suffix(".parquet"))
        .is_some_and(|number| number.parse::<u32>().is_ok())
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

    /// Which rows of a row group each partition gets, and how many rows it has.
    fn places(&self, source: &Source, group: usize) -> Result<(BTreeMap<String, Vec<u32>>, usize)> {
        let filters = self
            .time_column
            .into_iter()
            .chain(self.selection.key.as_ref().map(|_| "key"));
        let batch = source.row_group(group, Some(&Vec::from_iter(filters)))?;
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
        Ok((rows, batch.num_rows()))
    }

    /// The rows of one row group that belong in those partitions that are `wanted`.
    fn rows(
        &self,
        source: &Source,
        group: usize,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<(String, Rows)>> {
        let (mut places, count) = self.places(source, group)?;
        places.retain(|partition, _| wanted(partition));
        if let Some((partition, _)) = places.iter().find(|(_, rows)| rows.len() == count)
            && let Some(rows) = Rows::copied(source, group, count, &self.schema)?
        {
            return Ok(vec![(partition.clone(), rows)]);
        }
        let with_types = |batch: RecordBatch| {
            RecordBatch::try_new(self.schema.clone(), batch.columns().to_vec())
        };
        Self::split(source, group, &self.columns(), places)?
            .into_iter()
            .map(|(partition, batch)| Ok((partition, Rows::of(&with_types(batch)?)?)))
            .collect()
    }

    /// The `rows` of one row group, by partition, with `columns` in that order.
    fn split(
        source: &Source,
        group: usize,
        columns: &[&str],
        rows: BTreeMap<String, Vec<u32>>,
    ) -> Result<Vec<(String, RecordBatch)>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let batch = source.row_group(group, Some(columns))?;
        let batch = batch.project(
            &columns
                .iter()
                .map(|name| batch.schema().index_of(name))
                .collect::<Result<Vec<_>, _>>()?,
        )?;
        let taken = |rows: Vec<u32>| {
            if rows.len() == batch.num_rows() {
                Ok(batch.clone())
            } else {
                take_record_batch(&batch, &UInt32Array::from(rows))
            }
        };
        rows.into_iter()
            .map(|(name, rows)| Ok((name, taken(rows)?)))
            .collect()
    }

    /// What `source` brings to each partition.
    pub(super) fn contents(&self, source: &Source) -> Result<Contents> {
        let mut columns = self.columns();
        if self.name == "documents" {
            columns.retain(|column| !IMPLIED_BY_DOC_ID.contains(column));
            columns.push("doc_id");
        }
        let mut contents = Contents::new();
        for group in source.row_groups() {
            for (partition, batch) in
                Self::split(source, group, &columns, self.places(source, group)?.0)?
            {
                let converter = RowConverter::new(
                    batch
                        .columns()
                        .iter()
                        .map(|column| SortField::new(column.data_type().clone()))
                        .collect(),
                )?;
                let sum = contents.entry(partition).or_default();
                converter
                    .convert_columns(batch.columns())?
                    .iter()
                    .for_each(|row| *sum = sum.plus(Id::of(row)));
            }
        }
        Ok(contents)
    }

    /// Writes `partitions` from those of `sources` that have rows for them, each file replacing its namesake at once.
    pub(super) fn write(
        &self,
        storage: &dyn Storage,
        partitions: &BTreeSet<String>,
        sources: &[(&Contents, &(dyn Fn() -> Result<Source> + Sync))],
    ) -> Result<Vec<FileEntry>> {
        let mut files = Vec::new();
        for open in partitions
            .iter()
            .collect::<Vec<_>>()
            .chunks(OPEN_PARTITIONS)
        {
            let writers: BTreeMap<&str, Mutex<Writer>> = open
                .iter()
                .map(|partition| {
                    (
                        partition.as_str(),
                        Mutex::new(Writer::new(self, storage, partition)),
                    )
                })
                .collect();
            let mut groups = Vec::new();
            for (_, open_source) in sources.iter().filter(|(contents, _)| {
                open.iter()
                    .any(|partition| contents.contains_key(*partition))
            }) {
                groups.extend(
                    open_source()?
                        .row_groups()
                        .map(|group| (open_source, group)),
                );
            }
            // Each thread takes a stretch of the table, so that rows stay near their neighbours.
            groups
                .par_chunks(groups.len().div_ceil(runlake_core::sync::cores()).max(1))
                .map(|groups| {
                    let mut buffers = BTreeMap::<String, (usize, Vec<Rows>)>::new();
                    let flush = |partition: &str, all: &[Rows]| {
                        let encoded = portable::encode(&self.schema, all)?;
                        lock(&writers[partition])
                            .append(&encoded, all.iter().map(Rows::count).sum())
                    };
                    let mut opened = None;
                    for (open_source, group) in groups {
                        // A file's groups come in a row, and its footer is parsed once for them.
                        let source = match opened.take().filter(|_| *group > 0) {
                            Some(source) => source,
                            None => open_source()?,
                        };
                        let source = opened.insert(source);
                        let is_open = |partition: &str| writers.contains_key(partition);
                        for (partition, rows) in self.rows(source, *group, is_open)? {
                            let (bytes, all) = buffers.entry(partition).or_default();
                            *bytes += rows.decoded_bytes();
                            all.push(rows);
                        }
                        while buffers.values().map(|(bytes, _)| bytes).sum::<usize>() > BUFFER_BYTES
                        {
                            let Some((partition, buffer)) =
                                buffers.iter_mut().max_by_key(|(_, (bytes, _))| *bytes)
                            else {
                                break;
                            };
                            flush(partition, &std::mem::take(buffer).1)?;
                        }
                    }
                    buffers
                        .iter()
                        .filter(|(_, (_, batches))| !batches.is_empty())
                        .try_for_each(|(partition, (_, batches))| flush(partition, batches))
                })
                .collect::<Result<Vec<_>>>()?;
            files.extend(
                writers
                    .par_iter()
                    .map(|(_, writer)| lock(writer).finish())
                    .collect::<Result<Vec<_>>>()?
                    .concat(),
            );
        }
        Ok(files)
    }
}

/// The files of one partition.
struct Writer<'a> {
    layout: &'a Layout,
    storage: &'a dyn Storage,
    partition: &'a str,
    open: Option<(Joiner<NamedTempFile>, usize)>,
    done: Vec<FileEntry>,
}

impl<'a> Writer<'a> {
    fn new(layout: &'a Layout, storage: &'a dyn Storage, partition: &'a str) -> Self {
        Self {
            layout,
            storage,
            partition,
            open: None,
            done: Vec::new(),
        }
    }

    fn append(&mut self, encoded: &bytes::Bytes, rows: usize) -> Result<()> {
        let (joiner, rows) = match self.open.take() {
            Some((mut joiner, before)) => {
                joiner.append(encoded).map(|()| (joiner, before + rows))?
            }
            None => (Joiner::new(self.storage.scratch()?, encoded)?, rows),
        };
        if joiner.bytes_written() >= FILE_BYTES {
            return self.close(joiner, rows);
        }
        self.open = Some((joiner, rows));
        Ok(())
    }

    fn close(&mut self, joiner: Joiner<NamedTempFile>, rows: usize) -> Result<()> {
        let path = format!(
            "{}/runlake-{:05}.parquet",
            folder(&self.layout.name, self.partition),
            self.done.len()
        );
        let mut file = joiner.finish()?;
        let measured = file
            .stream_position()
            .and_then(|bytes| file.rewind().and_then(|()| Ok((bytes, sha256(&file)?))));
        let (bytes, sha256) =
            measured.map_err(|error| Error::io("write", self.storage.locate(&path), error))?;
        self.storage.install(&path, file)?;
        self.done.push(FileEntry {
            path,
            partition: self.partition.into(),
            rows: rows as u64,
            bytes,
            sha256,
        });
        Ok(())
    }

    fn finish(&mut self) -> Result<Vec<FileEntry>> {
        // An empty table still shows its schema.
        if self.open.is_none() && self.done.is_empty() {
            self.append(&portable::encode(&self.layout.schema, &[])?, 0)?;
        }
        if let Some((joiner, rows)) = self.open.take() {
            self.close(joiner, rows)?;
        }
        Ok(std::mem::take(&mut self.done))
    }
}
