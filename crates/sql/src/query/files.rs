//! A CSV or Parquet file of the user's, as a table in memory.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, Date32Array, RecordBatch, RecordBatchReader, StringArray, TimestampMicrosecondArray,
};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Date32Type};
use datafusion::datasource::MemTable;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use runlake_core::ops::export::check_name;
use runlake_core::sheet::{Column, Sheet, Values};
use runlake_core::wording::printable;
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
        let mut notes = Vec::new();
        let table = if magic == b"PAR1" {
            parquet_table(File::open(path).map_err(unreadable)?, self.memory.limit)
        } else {
            sheet_table(Sheet::read(path)?, &mut notes)
        };
        self.tables
            .insert(name.into(), Arc::new(table.map_err(in_file)?));
        let of_file = |note| format!("{}: {note}", path.display());
        self.table_notes.extend(notes.into_iter().map(of_file));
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

/// Adds what it leaves out, or leaves as text, to `notes`.
fn sheet_table(sheet: Sheet, notes: &mut Vec<String>) -> Result<MemTable> {
    let table = sheet.table(|_| false)?;
    notes.extend(table.notes);
    let mut columns = Vec::new();
    for column in table.columns {
        let name = printable(&column.name);
        match (&column.values, &column.currencies[..]) {
            (Values::Text { doubt: Some(doubt) }, _) => {
                notes.push(format!("`{name}` is text, since it {doubt}"))
            }
            (Values::Figures(_), [currency]) if *currency != "USD" => notes.push(format!(
                "`{name}` is in {currency}, and runlake's costs are in USD"
            )),
            _ => {}
        }
        let values = typed(&column);
        columns.push((column.name, values, true));
    }
    let batch = RecordBatch::try_from_iter_with_nullable(columns)?;
    MemTable::try_new(batch.schema(), vec![vec![batch]]).or_error()
}

fn typed(column: &Column) -> ArrayRef {
    let as_text = || {
        let cells = column
            .cells
            .iter()
            .map(|cell| (!cell.is_empty()).then_some(cell));
        Arc::new(StringArray::from_iter(cells)) as ArrayRef
    };
    match &column.values {
        Values::Text { .. } => as_text(),
        Values::Dates {
            values,
            has_times: false,
        } => {
            let days = values
                .iter()
                .map(|time| Some(Date32Type::from_naive_date(time.as_ref()?.date())));
            Arc::new(Date32Array::from_iter(days))
        }
        Values::Dates {
            values,
            has_times: true,
        } => {
            let micros = values
                .iter()
                .map(|time| Some(time.as_ref()?.and_utc().timestamp_micros()));
            Arc::new(TimestampMicrosecondArray::from_iter(micros).with_data_type(timestamp_type()))
        }
        Values::Figures(values) => {
            let has_exponent = values
                .iter()
                .flatten()
                .any(|value| value.contains(['e', 'E']));
            let types: &[DataType] = if has_exponent {
                &[DataType::Float64]
            } else {
                &[DataType::Int64, DataType::Decimal128(38, 12)]
            };
            let strict = CastOptions {
                safe: false,
                ..CastOptions::default()
            };
            let figures = StringArray::from_iter(values);
            let cast = types
                .iter()
                .find_map(|to| cast_with_options(&figures, to, &strict).ok());
            cast.unwrap_or_else(as_text)
        }
    }
}
