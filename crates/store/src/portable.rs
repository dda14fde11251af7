//! Parquet in the encodings that every reader takes, for exports.
//!
//! Nearly all of a table's bytes are plain pages of text, which the store already has in that form. So text is held
//! as compressed pages, and a row group's are laid end to end. Only the other columns are encoded again.

use std::collections::VecDeque;
use std::io::{self, Read, Write};

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::{FieldRef, SchemaRef};
use bytes::{Buf, Bytes};
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, compute_leaves};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::writer::SerializedFileWriter;

use crate::parquet::{Pages, Source, StringWriter, closed, is_plain_text, properties, writer};
use crate::schema::{Stored, Values};
use crate::{Error, Result};

enum Column {
    Pages(Pages),
    Array(ArrayRef),
}

/// Some rows on their way into a row group.
pub struct Rows {
    count: usize,
    columns: Vec<Column>,
}

impl Rows {
    pub fn from_batch(batch: &RecordBatch) -> Result<Self> {
        let columns = batch.columns().iter().cloned().map(Values::Array);
        Self::from_values(batch.schema_ref(), columns, batch.num_rows())
    }

    /// The columns of `rows` that `schema` has.
    pub fn from_rows<'a, R: Stored<'a>>(rows: &[&R], schema: &SchemaRef) -> Result<Self> {
        let fields = schema.fields().iter();
        let columns = fields.filter_map(|field| R::encode_column(rows, field.name()));
        Self::from_values(schema, columns, rows.len())
    }

    fn from_values<'r>(
        schema: &SchemaRef,
        all: impl Iterator<Item = Values<'r>>,
        count: usize,
    ) -> Result<Self> {
        let leaves = ArrowSchemaConverter::new().convert(schema)?;
        let mut columns = Vec::new();
        for (field, values) in schema.fields().iter().zip(all) {
            let leaf = leaves
                .columns()
                .iter()
                .find(|leaf| leaf.path().parts() == [field.name().as_str()]);
            if is_plain_text(field)
                && let Some((leaf, texts)) = leaf.zip(values.texts())
            {
                let (bytes, closed) = StringWriter::write(leaf.clone(), &texts, true)?;
                columns.push(Column::Pages(Pages {
                    bytes,
                    decoded_bytes: closed.metadata.uncompressed_size() as usize,
                }));
            } else {
                columns.extend(values.into_array().map(Column::Array));
            }
        }
        Ok(Self { count, columns })
    }

    /// All rows of a row group, with its text as it is. `None` if that is in another form.
    pub fn copied(source: &Source, group: usize, schema: &SchemaRef) -> Result<Option<Self>> {
        let (texts, others): (Vec<_>, Vec<_>) = schema
            .fields()
            .iter()
            .partition(|field| is_plain_text(field));
        let mut copied = Vec::new();
        for field in texts {
            let Some(pages) = source.pages(group, field)? else {
                return Ok(None);
            };
            copied.push(Column::Pages(pages));
        }
        let others = Vec::from_iter(others.iter().map(|field| field.name().as_str()));
        let others = source.row_group(group, Some(&others))?;
        let mut copied = copied.into_iter();
        let column = |field: &FieldRef| match others.column_by_name(field.name()) {
            Some(array) => Some(Column::Array(array.clone())),
            None => copied.next(),
        };
        let columns: Option<_> = schema.fields().iter().map(column).collect();
        Ok(columns.map(|columns| Self {
            count: source.rows(group),
            columns,
        }))
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// The memory that they take now.
    pub fn bytes(&self) -> usize {
        let bytes = |column: &Column| match column {
            Column::Pages(pages) => pages.bytes.len(),
            Column::Array(array) => array.get_array_memory_size(),
        };
        self.columns.iter().map(bytes).sum()
    }

    /// The memory that they take once a reader has decoded them.
    pub fn decoded_bytes(&self) -> usize {
        let bytes = |column: &Column| match column {
            Column::Pages(pages) => pages.decoded_bytes,
            Column::Array(array) => array.get_array_memory_size(),
        };
        self.columns.iter().map(bytes).sum()
    }
}

/// A row group that is encoded, and not yet in a file.
pub struct RowGroup {
    count: usize,
    /// One for each leaf of the schema.
    chunks: Vec<Chunk>,
}

enum Chunk {
    Pages(EndToEnd, ColumnCloseResult),
    Arrow(ArrowColumnChunk),
}

impl RowGroup {
    pub fn encode(schema: &SchemaRef, all: &[Rows]) -> Result<Self> {
        // The writers of plain text stay unused, and need no compressor.
        let texts = schema.fields().iter().filter(|field| is_plain_text(field));
        let properties = texts.fold(properties(schema), |properties, field| {
            properties
                .set_column_compression(field.name().as_str().into(), Compression::UNCOMPRESSED)
        });
        let (file, factory) =
            writer(io::sink(), schema.clone(), properties)?.into_serialized_writer()?;
        let descriptor = file.schema_descr();
        let mut writers = factory
            .create_column_writers(0)?
            .into_iter()
            .enumerate()
            .peekable();
        let count: usize = all.iter().map(Rows::count).sum();
        let mut chunks = Vec::new();
        for (place, field) in schema.fields().iter().enumerate() {
            // A nested column has a writer for each of its leaves.
            let is_own = |(leaf, _): &(usize, _)| descriptor.get_column_root_idx(*leaf) == place;
            let mut own: Vec<_> = std::iter::from_fn(|| writers.next_if(is_own)).collect();
            let mut pages = Vec::new();
            for column in all.iter().filter_map(|rows| rows.columns.get(place)) {
                match column {
                    Column::Pages(more) => pages.push(more),
                    Column::Array(array) => {
                        for ((_, writer), leaf) in own.iter_mut().zip(compute_leaves(field, array)?)
                        {
                            writer.write(&leaf)?;
                        }
                    }
                }
            }
            if pages.is_empty() {
                for (_, writer) in own {
                    chunks.push(Chunk::Arrow(writer.close()?));
                }
                continue;
            }
            let (leaf, _) = own
                .first()
                .ok_or_else(|| Error::internal("a column without a leaf"))?;
            let bytes = EndToEnd(pages.iter().map(|pages| pages.bytes.clone()).collect());
            let decoded_bytes: usize = pages.iter().map(|pages| pages.decoded_bytes).sum();
            let metadata = ColumnChunkMetaData::builder(descriptor.column(*leaf))
                .set_encodings(vec![Encoding::PLAIN, Encoding::RLE])
                .set_compression(Compression::ZSTD(ZstdLevel::default()))
                .set_num_values(count as i64)
                .set_total_compressed_size(bytes.len() as i64)
                .set_total_uncompressed_size(decoded_bytes as i64);
            chunks.push(Chunk::Pages(bytes, closed(metadata.build()?, count as u64)));
        }
        Ok(Self { count, chunks })
    }

    pub fn count(&self) -> usize {
        self.count
    }
}

/// Writes one file.
pub struct Writer<W: Write + Send>(SerializedFileWriter<W>);

impl<W: Write + Send> Writer<W> {
    pub fn new(sink: W, schema: &SchemaRef) -> Result<Self> {
        let writer = writer(sink, schema.clone(), properties(schema))?;
        Ok(Self(writer.into_serialized_writer()?.0))
    }

    pub fn append(&mut self, rows: RowGroup) -> Result<()> {
        let mut group = self.0.next_row_group()?;
        for chunk in rows.chunks {
            match chunk {
                Chunk::Pages(bytes, closed) => group.append_column(&bytes, closed)?,
                Chunk::Arrow(chunk) => chunk.append_to_row_group(&mut group)?,
            }
        }
        group.close()?;
        Ok(())
    }

    pub fn bytes_written(&self) -> usize {
        self.0.bytes_written()
    }

    pub fn finish(self) -> Result<W> {
        Ok(self.0.into_inner()?)
    }
}

/// Buffers that are read as one, without being joined first.
#[derive(Clone)]
struct EndToEnd(VecDeque<Bytes>);

impl Read for EndToEnd {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.0.front().is_some_and(Bytes::is_empty) {
            self.0.pop_front();
        }
        match self.0.front_mut() {
            Some(first) => first.reader().read(buffer),
            None => Ok(0),
        }
    }
}

impl Length for EndToEnd {
    fn len(&self) -> u64 {
        self.0.iter().map(|bytes| bytes.len() as u64).sum()
    }
}

impl ChunkReader for EndToEnd {
    type T = Self;

    fn get_read(&self, start: u64) -> Result<Self, ParquetError> {
        let mut rest = self.clone();
        io::copy(&mut rest.by_ref().take(start), &mut io::sink())?;
        Ok(rest)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let mut bytes = vec![0; length];
        self.get_read(start)?.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
