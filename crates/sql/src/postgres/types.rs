//! What PostgreSQL calls the type of a column.

use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use datafusion::sql::sqlparser::ast;
use pgwire::api::Type;

use super::plain_type;

/// Each type with its array, and its names in SQL, the standard one first.
#[rustfmt::skip]
pub(crate) static TYPES: [(Type, Type, &[&str]); 16] = [
    (Type::BOOL, Type::BOOL_ARRAY, &["boolean"]),
    (Type::INT2, Type::INT2_ARRAY, &["smallint"]),
    (Type::INT4, Type::INT4_ARRAY, &["integer", "int"]),
    (Type::INT8, Type::INT8_ARRAY, &["bigint"]),
    (Type::NUMERIC, Type::NUMERIC_ARRAY, &["numeric", "decimal"]),
    (Type::FLOAT4, Type::FLOAT4_ARRAY, &["real"]),
    (Type::FLOAT8, Type::FLOAT8_ARRAY, &["double precision", "float", "double"]),
    (Type::TEXT, Type::TEXT_ARRAY, &["text"]),
    (Type::VARCHAR, Type::VARCHAR_ARRAY, &["character varying"]),
    (Type::BYTEA, Type::BYTEA_ARRAY, &["bytea"]),
    (Type::DATE, Type::DATE_ARRAY, &["date"]),
    (Type::TIME, Type::TIME_ARRAY, &["time without time zone"]),
    (Type::TIMESTAMP, Type::TIMESTAMP_ARRAY, &["timestamp without time zone"]),
    (Type::TIMESTAMPTZ, Type::TIMESTAMPTZ_ARRAY, &["timestamp with time zone"]),
    (Type::INTERVAL, Type::INTERVAL_ARRAY, &["interval"]),
    (Type::OID, Type::OID_ARRAY, &["oid"]),
];

pub(crate) fn array_of(item: &Type) -> Option<Type> {
    TYPES
        .iter()
        .find(|known| known.0 == *item)
        .map(|known| known.1.clone())
}

pub(crate) fn of(data_type: &DataType) -> Type {
    match plain_type(data_type) {
        Boolean => Type::BOOL,
        Int16 => Type::INT2,
        Int32 => Type::INT4,
        Int64 => Type::INT8,
        Decimal128(..) => Type::NUMERIC,
        Float32 => Type::FLOAT4,
        Float64 => Type::FLOAT8,
        Binary => Type::BYTEA,
        Date32 => Type::DATE,
        Time64(_) => Type::TIME,
        Timestamp(_, None) => Type::TIMESTAMP,
        Timestamp(..) => Type::TIMESTAMPTZ,
        Interval(_) | Duration(_) => Type::INTERVAL,
        List(item) => array_of(&of(item.data_type())).unwrap_or(Type::TEXT),
        _ => Type::TEXT,
    }
}

/// The type that a statement names.
pub(crate) fn written(data_type: &ast::DataType) -> Option<Type> {
    let text = data_type.to_string().to_lowercase();
    let name = text.split(['(', '[']).next()?;
    let (item, array, _) = TYPES
        .iter()
        .find(|(known, _, names)| known.name() == name || names.contains(&name))?;
    Some(if text.ends_with(']') { array } else { item }.clone())
}

/// As `information_schema` has it.
pub(crate) fn sql_name(data_type: &DataType) -> String {
    let own = of(data_type);
    TYPES
        .iter()
        .find(|known| known.0 == own)
        .map_or("ARRAY", |known| known.2[0])
        .into()
}
