//! A CSV or Parquet file of the user's, as a table in memory.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchReader, StringArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::DataType;
use datafusion::datasource::MemTable;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use runlake_core::ops::export::check_name;
use runlake_core::sheet::Sheet;
use runlake_store::schema::timestamp_type;
use runlake_store::{Error, Result};

use super::Engine;
use crate::error::OrError;

impl Engine {
    pub fn add_table(&mut self, name: &str, path: &Path) -> Result<()> {
        check_name(name)?;
        let unreadable = |error| Error::io("read", path.display(), error);
        let in_file = |error: Error| Error::invalid(format!("{}: {error}", path.display()));
        let mut magic = Vec::new();
        if path.is_file() {
            File::open(path)
                .and_then(|file| file.take(4).read_to_end(&mut magic))
                .map_err(unreadable)?;
        }
        let table = if magic == b"PAR1" {
            parquet_table(File::open(path).map_err(unreadable)?, self.memory.limit)
        } else {
            sheet_table(Sheet::read(path)?)
        };
        self.tables
            .insert(name.into(), Arc::new(table.map_err(in_file)?));
        Ok(())
    }
}

fn parquet_table(file: File, limit: usize) -> Result<MemTable> {
    let reader = ParquetRecordBatchReaderBuilder::try_new(file)?.build()?;
    let schema = reader.schema();
    let mut batches = Vec::new();
    let mut bytes = 0;
    for batch in reader {
        let batch = batch?;
        bytes += batch.get_array_memory_size();
        if bytes > limit {
            return Err(Error::invalid("its rows take more than the memory limit"));
        }
        batches.push(batch);
    }
    MemTable::try_new(schema, vec![batches]).or_error()
}

fn sheet_table(sheet: Sheet) -> Result<MemTable> {
    let columns = sheet.columns(|_| false)?;
    let column = |(place, name): (usize, &String)| {
        let cells = columns
            .rows
            .iter()
            .map(|(_, row)| Some(&*row[place]).filter(|cell| !cell.is_empty()));
        (name.clone(), typed(cells.collect()), true)
    };
    let batch =
        RecordBatch::try_from_iter_with_nullable(columns.names.iter().enumerate().map(column))?;
    MemTable::try_new(batch.schema(), vec![vec![batch]]).or_error()
}

/// The cells as the first type that all of them are. Digits that start with a zero are a name, such as an account's.
fn typed(cells: StringArray) -> ArrayRef {
    let all = |test: &dyn Fn(&str) -> bool| cells.iter().flatten().all(test);
    let is_figure = |cell: &str| {
        let digits = cell.trim_start_matches('-');
        let is_name = matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..]);
        !is_name && digits.starts_with(|first: char| first.is_ascii_digit() || first == '.')
    };
    let types: &[DataType] = if cells.iter().all(|cell| cell.is_none()) {
        &[]
    } else if all(&|cell| cell.get(4..5) == Some("-") && cell.len() == "2026-07-20".len()) {
        &[DataType::Date32]
    } else if all(&|cell| cell.get(4..5) == Some("-") && cell.contains(':')) {
        &[timestamp_type()]
    } else if all(&|cell| is_figure(cell) && !cell.contains(['e', 'E'])) {
        &[DataType::Int64, DataType::Decimal128(38, 12)]
    } else if all(&is_figure) {
        &[DataType::Float64]
    } else {
        &[]
    };
    let strict = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    let cast = types
        .iter()
        .find_map(|to| cast_with_options(&cells, to, &strict).ok());
    cast.unwrap_or_else(|| Arc::new(cells))
}
