//! Streams of Arrow batches, such as the result of a query.

pub mod portable;
pub mod workbook;

use std::io::Write;
use std::pin::Pin;
use std::task::{Context, Poll};

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use parquet::arrow::ArrowWriter;
use runlake_store::{Result, parquet as files};

/// The memory that one row group of a written file may take.
const ROW_GROUP_BYTES: usize = 32 << 20;

/// A query's result, a batch at a time. It reads one commit, however long it is kept.
pub struct BatchStream {
    schema: SchemaRef,
    batches: BoxStream<'static, Result<RecordBatch>>,
}

impl BatchStream {
    #[doc(hidden)]
    pub fn new(
        schema: SchemaRef,
        batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
    ) -> Self {
        Self {
            schema,
            batches: batches.fuse().boxed(),
        }
    }

    #[doc(hidden)]
    pub fn from_batch(batch: RecordBatch) -> Self {
        Self::new(batch.schema(), futures::stream::iter([Ok(batch)]))
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The next batch. [`Stream`] is implemented too.
    pub async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        self.batches.try_next().await
    }

    /// All the rows as one batch.
    pub async fn into_batch(self) -> Result<RecordBatch> {
        Ok(arrow::compute::concat_batches(
            &self.schema,
            &self.batches.try_collect::<Vec<_>>().await?,
        )?)
    }

    /// The same rows, in types that every Parquet reader takes.
    #[doc(hidden)]
    pub fn portable(self) -> Self {
        let schema = portable::schema(&self.schema);
        self.with_schema(schema)
    }

    /// The same rows, in types that CSV and JSON can show.
    #[doc(hidden)]
    pub fn printable(self) -> Self {
        let schema = portable::text_schema(&self.schema);
        self.with_schema(schema)
    }

    /// The same rows, with the names and types of `schema`.
    pub(crate) fn with_schema(self, schema: SchemaRef) -> Self {
        Self::new(
            schema.clone(),
            self.batches
                .map(move |batch| portable::batch(&batch?, &schema)),
        )
    }
}

impl Stream for BatchStream {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.batches.poll_next_unpin(context)
    }
}

/// The values of a column of plain strings.
pub fn texts(batch: &RecordBatch, column: usize) -> impl Iterator<Item = Option<&str>> {
    batch
        .columns()
        .get(column)
        .and_then(|column| column.as_string_opt::<i32>())
        .into_iter()
        .flatten()
}

/// Writes `batches` as one Parquet file, and returns the number of rows.
pub async fn write_parquet(batches: BatchStream, sink: &mut (dyn Write + Send)) -> Result<usize> {
    let mut batches = batches.portable();
    let properties =
        files::properties(&batches.schema()).set_max_row_group_bytes(Some(ROW_GROUP_BYTES));
    let mut writer = ArrowWriter::try_new(sink, batches.schema(), Some(properties.build()))?;
    while let Some(batch) = batches.next_batch().await? {
        writer.write(&batch)?;
    }
    Ok(writer.close()?.file_metadata().num_rows() as usize)
}
