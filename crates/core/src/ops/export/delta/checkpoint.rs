//! A checkpoint: the actions that make up one version, as Parquet with a row for each.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use arrow::json::{LineDelimitedWriter, ReaderBuilder};
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use runlake_store::Result;

use super::actions::Action;

fn schema() -> Schema {
    use DataType::{Boolean, Int32, Int64, Utf8};
    let field = |name: &str, data_type| Field::new(name, data_type, true);
    let group = |name: &str, fields: Vec<Field>| Field::new_struct(name, fields, true);
    let map = |name: &str| {
        let key = Field::new("key", Utf8, false);
        Field::new_map(name, "key_value", key, field("value", Utf8), false, true)
    };
    let metadata = vec![
        field("id", Utf8),
        field("name", Utf8),
        field("description", Utf8),
        group("format", vec![field("provider", Utf8), map("options")]),
        field("schemaString", Utf8),
        Field::new_list("partitionColumns", field("element", Utf8), true),
        map("configuration"),
        field("createdTime", Int64),
    ];
    let add = vec![
        field("path", Utf8),
        map("partitionValues"),
        field("size", Int64),
        field("modificationTime", Int64),
        field("dataChange", Boolean),
        field("stats", Utf8),
    ];
    let remove = vec![
        field("path", Utf8),
        field("deletionTimestamp", Int64),
        field("dataChange", Boolean),
        field("extendedFileMetadata", Boolean),
        map("partitionValues"),
        field("size", Int64),
    ];
    Schema::new(vec![
        // No row has one, but readers look for the column.
        group(
            "txn",
            vec![
                field("appId", Utf8),
                field("version", Int64),
                field("lastUpdated", Int64),
            ],
        ),
        group("add", add),
        group("remove", remove),
        group("metaData", metadata),
        group(
            "protocol",
            vec![
                field("minReaderVersion", Int32),
                field("minWriterVersion", Int32),
            ],
        ),
    ])
}

pub(super) fn encode(actions: &[Action]) -> Result<Bytes> {
    let schema = Arc::new(schema());
    let mut rows = ReaderBuilder::new(schema.clone()).build_decoder()?;
    rows.serialize(actions)?;
    // Every engine that reads a log has Snappy.
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
    let mut writer = ArrowWriter::try_new(Vec::new(), schema, Some(properties.build()))?;
    if let Some(batch) = rows.flush()? {
        writer.write(&batch)?;
    }
    Ok(writer.into_inner()?.into())
}

/// Its actions as lines of JSON, as a commit has them.
pub(super) fn decode(file: Bytes) -> Result<Vec<u8>> {
    let mut lines = LineDelimitedWriter::new(Vec::new());
    for batch in ParquetRecordBatchReader::try_new(file, 8192)? {
        lines.write(&batch?)?;
    }
    Ok(lines.into_inner())
}
