//! Query results in types that every Parquet reader takes.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};
use runlake_store::schema::timestamp_type;
use runlake_store::{Error, Result};

/// The one type of computed decimals: that of money, with more room before the point.
const COMPUTED: DataType = DataType::Decimal128(38, 9);

fn portable_type(data_type: &DataType) -> DataType {
    use DataType::*;
    let inner = |field: &FieldRef| {
        Arc::new(Field::new(
            field.name(),
            portable_type(field.data_type()),
            field.is_nullable(),
        ))
    };
    match data_type {
        Null | Utf8View | LargeUtf8 | Interval(_) | Time32(_) | Time64(_) => Utf8,
        BinaryView | LargeBinary | FixedSizeBinary(_) => Binary,
        UInt8 | UInt16 | UInt32 | UInt64 | Duration(_) => Int64,
        Float16 => Float32,
        Timestamp(..) => timestamp_type(),
        Date64 => Date32,
        // A sum of counts.
        Decimal128(38, 0) => Int64,
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision @ ..=18, scale @ 0..) => Decimal128(*precision, *scale),
        Decimal128(..) | Decimal256(..) => COMPUTED,
        Dictionary(_, values) => portable_type(values),
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _) => List(Arc::new(Field::new_list_field(
            portable_type(item.data_type()),
            true,
        ))),
        Struct(fields) => Struct(fields.iter().map(inner).collect()),
        Map(entries, sorted) => Map(inner(entries), *sorted),
        other => other.clone(),
    }
}

pub(crate) fn schema(schema: &Schema) -> SchemaRef {
    let field = |field: &FieldRef| {
        Field::new(
            field.name(),
            portable_type(field.data_type()),
            field.is_nullable() || field.data_type().is_null(),
        )
    };
    Arc::new(Schema::new(
        schema.fields().iter().map(field).collect::<Vec<_>>(),
    ))
}

/// The same for text, in which a decimal keeps the places that it has.
pub(crate) fn text_schema(own: &Schema) -> SchemaRef {
    let portable = schema(own);
    let field = |(own, portable): (&FieldRef, &FieldRef)| match own.data_type() {
        DataType::Decimal128(_, 0..) => own.clone(),
        _ => portable.clone(),
    };
    Arc::new(Schema::new(
        own.fields()
            .iter()
            .zip(portable.fields())
            .map(field)
            .collect::<Vec<_>>(),
    ))
}

/// `batch` with the types of `schema`. A duration becomes microseconds. A value that does not fit is an error.
pub(crate) fn batch(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let cast = |array: &ArrayRef, to: &DataType| {
        cast_with_options(
            array,
            to,
            &CastOptions {
                safe: false,
                ..CastOptions::default()
            },
        )
    };
    let columns = batch
        .columns()
        .iter()
        .zip(schema.fields())
        .map(|(column, field)| {
            let cast = match column.data_type() {
                DataType::Duration(_) => cast(column, &DataType::Duration(TimeUnit::Microsecond))
                    .and_then(|micros| cast(&micros, field.data_type())),
                _ => cast(column, field.data_type()),
            };
            cast.map_err(|error| {
                Error::invalid(format!(
                    "cannot write the column `{}` as {}: {error}",
                    field.name(),
                    field.data_type()
                ))
            })
        });
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns.collect::<Result<_>>()?,
        &options,
    )?)
}
