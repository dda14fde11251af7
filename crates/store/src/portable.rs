//! Parquet in the encodings that every reader takes, for exports.
//!
//! Nearly all of a table's bytes are plain pages of text, which the store already has in that form. So text is held
//! as compressed pages, and a row group's are laid end to end. Only the other columns are encoded again.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{FieldRef, SchemaRef};
use bytes::Bytes;
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::compute_leaves;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::metadata::ColumnChunkMetaData;

use crate::parquet::{Pages, Source, StringWriter, closed, is_plain_text, properties, writer};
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
        let schema = batch.schema();
        let leaves = ArrowSchemaConverter::new().convert(&schema)?;
        let mut columns = Vec::new();
        for (field, array) in schema.fields().iter().zip(batch.columns()) {
            let texts = array
                .as_string_opt::<i32>()
                .filter(|_| is_plain_text(field));
            let leaf = leaves
                .columns()
                .iter()
                .find(|leaf| leaf.path().parts() == [field.name().as_str()]);
            let Some((texts, leaf)) = texts.zip(leaf) else {
                columns.push(Column::Array(array.clone()));
                continue;
            };
            let (bytes, closed) = StringWriter::write(leaf.clone(), &Vec::from_iter(texts), true)?;
            let decoded_bytes = closed.metadata.uncompressed_size() as usize;
            columns.push(Column::Pages(Pages {
                bytes,
                decoded_bytes,
            }));
        }
        Ok(Self {
            count: batch.num_rows(),
            columns,
        })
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

    /// The memory that they take once a reader has decoded them.
    pub fn decoded_bytes(&self) -> usize {
        let bytes = |column: &Column| match column {
            Column::Pages(pages) => pages.decoded_bytes,
            Column::Array(array) => array.get_array_memory_size(),
        };
        self.columns.iter().map(bytes).sum()
    }
}

/// A file with `all` as its one row group, or with none if there are no rows.
pub fn encode(schema: &SchemaRef, all: &[Rows]) -> Result<Bytes> {
    // The writers of plain text stay unused, and need no compressor.
    let texts = schema.fields().iter().filter(|field| is_plain_text(field));
    let properties = texts.fold(properties(schema), |properties, field| {
        properties.set_column_compression(field.name().as_str().into(), Compression::UNCOMPRESSED)
    });
    let (mut file, factory) = writer(schema.clone(), properties)?.into_serialized_writer()?;
    let count: usize = all.iter().map(Rows::count).sum();
    if count == 0 {
        return Ok(file.into_inner()?.into());
    }
    let descriptor = file.schema_descr().clone();
    let mut writers = factory
        .create_column_writers(0)?
        .into_iter()
        .enumerate()
        .peekable();
    let mut group = file.next_row_group()?;
    for (place, field) in schema.fields().iter().enumerate() {
        // A nested column has a writer for each of its leaves.
        let is_own = |(leaf, _): &(usize, _)| descriptor.get_column_root_idx(*leaf) == place;
        let mut own: Vec<_> = std::iter::from_fn(|| writers.next_if(is_own)).collect();
        let mut pages = Vec::new();
        for column in all.iter().filter_map(|rows| rows.columns.get(place)) {
            match column {
                Column::Pages(more) => pages.push(more),
                Column::Array(array) => {
                    for ((_, writer), leaf) in own.iter_mut().zip(compute_leaves(field, array)?) {
                        writer.write(&leaf)?;
                    }
                }
            }
        }
        if pages.is_empty() {
            for (_, writer) in own {
                writer.close()?.append_to_row_group(&mut group)?;
            }
            continue;
        }
        let (leaf, _) = own
            .first()
            .ok_or_else(|| Error::internal("a column without a leaf"))?;
        let bytes =
            Bytes::from(Vec::from_iter(pages.iter().map(|pages| &pages.bytes[..])).concat());
        let decoded_bytes: usize = pages.iter().map(|pages| pages.decoded_bytes).sum();
        let metadata = ColumnChunkMetaData::builder(descriptor.column(*leaf))
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE])
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_num_values(count as i64)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(decoded_bytes as i64);
        group.append_column(&bytes, closed(metadata.build()?, count as u64))?;
    }
    group.close()?;
    Ok(file.into_inner()?.into())
}
