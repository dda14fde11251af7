//! Other tools' Parquet: each row becomes a line of JSON, without its nulls.

mod encode;

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::error::ArrowError;
use arrow::json::writer::{LineDelimited, WriterBuilder};
use parquet::arrow::arrow_reader::{
    ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};

use self::encode::Columns;
use super::ByteStream;

pub(super) const MAGIC: &[u8] = b"PAR1";
/// About how much is decoded at a time, and in how many rows at most.
const BATCH_BYTES: i64 = 4 << 20;
const BATCH_ROWS: i64 = 128;

pub(super) fn rows(file: File) -> io::Result<ByteStream<'static>> {
    let builder = open(file)?;
    let has = |column| builder.schema().column_with_name(column).is_some();
    if ["doc_id", "key", "format", "labels"].into_iter().all(has) {
        return Err(io::Error::other(
            "it is one file of runlake's own tables; ingest the folder of the whole export",
        ));
    }
    let groups = builder.metadata().row_groups().iter();
    let row_bytes = groups
        .map(|group| group.total_byte_size() / group.num_rows().max(1))
        .max()
        .unwrap_or(0);
    let batch_rows = (BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS);
    let mut columns = Columns::default();
    columns.add(builder.parquet_schema().root_schema());
    let batches = builder
        .with_batch_size(batch_rows as usize)
        .build()
        .map_err(io::Error::other)?;
    Ok(Box::new(Rows {
        batches,
        columns: Arc::new(columns),
        lines: Cursor::default(),
    }))
}

/// A writer may add Arrow's schema to Parquet's own. JSON has no use for it, and Arrow panics on a type in it that it
/// lacks, such as the 128-bit integers of Polars.
fn open(file: File) -> io::Result<ParquetRecordBatchReaderBuilder<File>> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    ParquetRecordBatchReaderBuilder::try_new_with_options(file, options).map_err(io::Error::other)
}

struct Rows {
    batches: ParquetRecordBatchReader,
    columns: Arc<Columns>,
    lines: Cursor<Vec<u8>>,
}

impl Rows {
    /// `None` at the end.
    fn next_lines(&mut self) -> Result<Option<Vec<u8>>, ArrowError> {
        let Some(batch) = self.batches.next().transpose()? else {
            return Ok(None);
        };
        let mut writer = WriterBuilder::new()
            .with_encoder_factory(self.columns.clone())
            .build::<_, LineDelimited>(Vec::new());
        writer.write(&batch)?;
        Ok(Some(writer.into_inner()))
    }
}

impl Read for Rows {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.lines.position() == self.lines.get_ref().len() as u64 {
            // The decoder trusts some of the lengths in a page.
            let lines = catch_unwind(AssertUnwindSafe(|| self.next_lines()));
            let lines = lines.map_err(|_| io::Error::other("a page of it is damaged"))?;
            self.lines = Cursor::new(lines.map_err(io::Error::other)?.unwrap_or_default());
        }
        self.lines.read(buffer)
    }
}
