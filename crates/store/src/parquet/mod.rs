//! Parquet for the store's own files: encoding a batch. A [`Source`] reads it back.

mod source;
mod strings;

use std::io::Write;
use std::ops::Range;

use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use bytes::Bytes;
use parquet::arrow::arrow_writer::{ArrowWriterOptions, compute_leaves};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, ArrowWriter, encode_arrow_schema};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{ColumnChunkMetaData, KeyValue};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::file::reader::ChunkReader;
use parquet::file::writer::SerializedFileWriter;

pub(super) use self::source::Pages;
pub use self::source::{Batches, Source};
pub(super) use self::strings::StringWriter;
use crate::schema::Values;
use crate::{Error, Result};

/// Columns whose values seldom repeat, for which a dictionary and statistics are wasted work.
const UNIQUE: [&str; 29] = [
    "id",
    "call",
    "identity",
    "response_id",
    "request_id",
    "own_id",
    "link",
    "variant",
    "follows",
    "ties",
    "keys",
    "doc_id",
    "result_doc_id",
    "call_id",
    "message_id",
    "tool_call_id",
    "title",
    "summary",
    "content",
    "context",
    "body",
    "raw",
    "arguments",
    "command",
    "result",
    "bytes",
    "payload",
    "text_hash",
    "embedding",
];

/// How any file with this schema is written, in the store or out of it.
pub fn properties(schema: &Schema) -> WriterPropertiesBuilder {
    let builder = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    let unique = schema
        .fields()
        .iter()
        .filter(|field| UNIQUE.contains(&field.name().as_str()));
    unique.fold(builder, |builder, field| {
        let column = || field.name().as_str().into();
        builder
            .set_column_dictionary_enabled(column(), false)
            .set_column_statistics_enabled(column(), EnabledStatistics::None)
    })
}

/// A file of one row group, in the encodings that are quickest for the store.
pub(super) fn encode(schema: SchemaRef, columns: &[Values]) -> Result<Bytes> {
    // Packed numbers gain little from a compressor, and each column would make its own.
    let mut builder = properties(&schema)
        .set_dictionary_enabled(false)
        .set_compression(Compression::UNCOMPRESSED);
    for field in schema.fields() {
        builder = match field.data_type() {
            DataType::Int64 | DataType::Timestamp(..) | DataType::Decimal128(..) => builder
                .set_column_encoding(field.name().as_str().into(), Encoding::DELTA_BINARY_PACKED),
            _ => builder.set_column_statistics_enabled(
                field.name().as_str().into(),
                EnabledStatistics::None,
            ),
        };
    }
    if columns
        .iter()
        .any(|values| matches!(values, Values::Lists(_)))
    {
        // Only this note has every reader take the lists as views. Otherwise it would copy a text for each mention.
        let note = KeyValue::new(ARROW_SCHEMA_META_KEY.into(), encode_arrow_schema(&schema));
        builder = builder.set_key_value_metadata(Some(vec![note]));
    }
    let sink = Vec::with_capacity(2 << 20);
    let (mut file, factory) = writer(sink, schema.clone(), builder)?.into_serialized_writer()?;
    let leaves = file.schema_descr().columns().to_vec();

    let mut group = file.next_row_group()?;
    let writers = factory.create_column_writers(0)?.into_iter().zip(leaves);
    for ((field, values), (mut writer, leaf)) in schema.fields().iter().zip(columns).zip(writers) {
        if let Some(texts) = values.texts() {
            let (chunk, closed) = StringWriter::write(leaf, &texts, is_plain_text(field))?;
            group.append_column(&chunk, closed)?;
        } else if let Some(bytes) = values.bytes() {
            let (chunk, closed) = StringWriter::write(leaf, &bytes, true)?;
            group.append_column(&chunk, closed)?;
        } else if let Values::Lists(lists) = values {
            let (chunk, closed) = StringWriter::write_lists(leaf, lists)?;
            group.append_column(&chunk, closed)?;
        } else if let Values::Array(array) = values {
            compute_leaves(field, array)?
                .iter()
                .try_for_each(|leaf| writer.write(leaf))?;
            writer.close()?.append_to_row_group(&mut group)?;
        }
    }
    group.close()?;
    let mut bytes = file.into_inner()?;
    bytes.shrink_to_fit();
    Ok(bytes.into())
}

/// Whether `field` is text that seldom repeats, and so is written as plain pages.
pub(super) fn is_plain_text(field: &FieldRef) -> bool {
    *field.data_type() == DataType::Utf8 && UNIQUE.contains(&field.name().as_str())
}

pub(super) fn writer<W: Write + Send>(
    sink: W,
    schema: SchemaRef,
    properties: WriterPropertiesBuilder,
) -> Result<ArrowWriter<W>> {
    let options = ArrowWriterOptions::new()
        .with_properties(properties.set_max_row_group_row_count(None).build())
        .with_skip_arrow_metadata(true);
    Ok(ArrowWriter::try_new_with_options(sink, schema, options)?)
}

/// What `append_column` needs to know of a finished column chunk.
pub(super) fn closed(metadata: ColumnChunkMetaData, rows_written: u64) -> ColumnCloseResult {
    let bytes_written = metadata.compressed_size() as u64;
    ColumnCloseResult {
        bytes_written,
        rows_written,
        metadata,
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    }
}

/// A writer for row groups that are copied from files like the one of `metadata`.
pub(super) fn copier<W: Write + Send>(
    sink: W,
    metadata: &ParquetMetaData,
) -> Result<SerializedFileWriter<W>> {
    let metadata = metadata.file_metadata();
    let properties = WriterProperties::builder()
        .set_offset_index_disabled(true)
        .set_key_value_metadata(metadata.key_value_metadata().cloned())
        .build();
    Ok(SerializedFileWriter::new(
        sink,
        metadata.schema_descr().root_schema_ptr(),
        properties.into(),
    )?)
}

pub(super) fn copy_row_group<W: Write + Send>(
    to: &mut SerializedFileWriter<W>,
    from: &impl ChunkReader,
    group: &RowGroupMetaData,
) -> Result<()> {
    let mut copy = to.next_row_group()?;
    for column in group.columns() {
        copy.append_column(from, closed(column.clone(), group.num_rows() as u64))?;
    }
    copy.close()?;
    Ok(())
}

/// Where `columns` lie in their file. Those with at most `gap` bytes between them share a range.
pub(super) fn ranges<'c>(
    columns: impl Iterator<Item = &'c ColumnChunkMetaData>,
    gap: u64,
) -> Vec<Range<u64>> {
    let mut ranges: Vec<Range<u64>> = Vec::new();
    for (start, length) in columns.map(ColumnChunkMetaData::byte_range) {
        match ranges.last_mut() {
            Some(last) if (last.end..=last.end + gap).contains(&start) => last.end = start + length,
            _ => ranges.push(start..start + length),
        }
    }
    ranges
}

pub(super) fn slice(file: &Bytes, range: Range<u64>) -> Result<Bytes> {
    let bytes = file.get(range.start as usize..range.end as usize);
    Ok(file.slice_ref(bytes.ok_or_else(|| Error::invalid("a Parquet file is cut short"))?))
}
