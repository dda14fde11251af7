//! How each warehouse spells names and types.

use arrow::datatypes::{DataType, FieldRef};

use crate::wording::printable;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Warehouse {
    Athena,
    BigQuery,
    Snowflake,
    Databricks,
}

impl Warehouse {
    pub(super) const ALL: [Self; 4] = [
        Self::Athena,
        Self::BigQuery,
        Self::Snowflake,
        Self::Databricks,
    ];

    /// How the URLs begin that it takes as runlake writes them.
    pub(super) fn schemes(self) -> &'static [&'static str] {
        match self {
            Self::BigQuery => &["gs://"],
            Self::Databricks => &["s3://", "gs://"],
            Self::Athena | Self::Snowflake => &["s3://"],
        }
    }

    pub(super) fn quoted(self, name: &str) -> String {
        match self {
            Self::Athena | Self::Databricks => format!("`{}`", name.replace('`', "``")),
            Self::BigQuery => format!("`{}`", name.replace('\\', "\\\\").replace('`', "\\`")),
            // In capitals, a query can have it without quotes.
            Self::Snowflake => format!("\"{}\"", name.to_uppercase().replace('"', "\"\"")),
        }
    }

    /// `data_type` is one of those that an export has.
    pub(super) fn type_name(self, data_type: &DataType) -> String {
        let inner = |field: &FieldRef| self.type_name(field.data_type());
        // Athena and Databricks both have the types of Hive.
        let (hive, big_query, snowflake) = match data_type {
            DataType::Boolean => ("boolean", "BOOL", "BOOLEAN"),
            DataType::Int8 => ("tinyint", "INT64", "NUMBER"),
            DataType::Int16 => ("smallint", "INT64", "NUMBER"),
            DataType::Int32 => ("int", "INT64", "NUMBER"),
            DataType::Int64 => ("bigint", "INT64", "NUMBER"),
            DataType::Float32 => ("float", "FLOAT64", "FLOAT"),
            DataType::Float64 => ("double", "FLOAT64", "FLOAT"),
            DataType::Binary => ("binary", "BYTES", "BINARY"),
            DataType::Date32 => ("date", "DATE", "DATE"),
            DataType::Timestamp(..) => ("timestamp", "TIMESTAMP", "TIMESTAMP_LTZ"),
            DataType::Decimal128(precision, scale) => (
                &*format!("decimal({precision}, {scale})"),
                if *scale <= 9 { "NUMERIC" } else { "BIGNUMERIC" },
                &*format!("NUMBER({precision}, {scale})"),
            ),
            DataType::List(item) => (
                &*format!("array<{}>", inner(item)),
                &*format!("ARRAY<{}>", inner(item)),
                "ARRAY",
            ),
            DataType::Struct(fields) => {
                let separator = if self == Self::BigQuery { " " } else { ": " };
                let member = |field: &FieldRef| {
                    format!(
                        "{}{separator}{}",
                        self.quoted(&printable(field.name())),
                        inner(field)
                    )
                };
                let members = Vec::from_iter(fields.iter().map(member)).join(", ");
                (
                    &*format!("struct<{members}>"),
                    &*format!("STRUCT<{members}>"),
                    "OBJECT",
                )
            }
            DataType::Map(entries, _)
                if let DataType::Struct(fields) = entries.data_type()
                    && let [key, value] = &fields[..] =>
            {
                let (key, value) = (inner(key), inner(value));
                (
                    &*format!("map<{key}, {value}>"),
                    &*format!("STRUCT<key_value ARRAY<STRUCT<key {key}, value {value}>>>"),
                    "OBJECT",
                )
            }
            _ => ("string", "STRING", "VARCHAR"),
        };
        match self {
            Self::Athena | Self::Databricks => hive.into(),
            Self::BigQuery => big_query.into(),
            Self::Snowflake => snowflake.into(),
        }
    }
}
