//! The columns of a table in Delta's own terms.

use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use runlake_store::{Error, Result};
use serde_json::{Value, json};

use crate::ops::export::partition::Layout;

/// Spark and Databricks take no name with one of these, unless the table maps its names, which other engines cannot read.
const NOT_IN_NAMES: [char; 10] = [' ', ',', ';', '{', '}', '(', ')', '\n', '\t', '='];

/// The `schemaString` of a table. The partition's column is in it, although no file has that.
pub(super) fn describe(layout: &Layout) -> Result<String> {
    let mut fields = layout.schema.fields().to_vec();
    let partition = layout.partition.column();
    fields.extend(partition.map(|name| Field::new(name, DataType::Utf8, true).into()));
    match struct_type(&fields.into()) {
        Ok(schema) => Ok(schema.to_string()),
        Err(problem) => Err(Error::invalid(format!(
            "`{}` cannot be a Delta table: {problem}",
            layout.name
        ))),
    }
}

fn struct_type(fields: &Fields) -> Result<Value, String> {
    let mut described = Vec::new();
    for (place, field) in fields.iter().enumerate() {
        let name = field.name();
        if name.is_empty() || name.contains(NOT_IN_NAMES) {
            return Err(format!(
                "the name `{name}` is empty, or has a space or one of `,;{{}}()=`; give the column another with AS"
            ));
        }
        let is_namesake = |other: &FieldRef| other.name().to_lowercase() == name.to_lowercase();
        if fields[..place].iter().any(is_namesake) {
            return Err(format!(
                "two columns are called `{name}`, apart from case; give one another name with AS"
            ));
        }
        described.push(json!({
            "name": name,
            "type": delta_type(field.data_type())?,
            "nullable": field.is_nullable(),
            "metadata": {},
        }));
    }
    Ok(json!({"type": "struct", "fields": described}))
}

/// `data_type` is one of those that an export has.
fn delta_type(data_type: &DataType) -> Result<Value, String> {
    let name = match data_type {
        DataType::Utf8 => "string",
        DataType::Binary => "binary",
        DataType::Boolean => "boolean",
        DataType::Int8 => "byte",
        DataType::Int16 => "short",
        DataType::Int32 => "integer",
        DataType::Int64 => "long",
        DataType::Float32 => "float",
        DataType::Float64 => "double",
        DataType::Date32 => "date",
        DataType::Timestamp(_, Some(_)) => "timestamp",
        DataType::Decimal128(precision, scale) => &format!("decimal({precision},{scale})"),
        DataType::Struct(fields) => return struct_type(fields),
        DataType::List(item) => {
            return Ok(json!({
                "type": "array",
                "elementType": delta_type(item.data_type())?,
                "containsNull": item.is_nullable(),
            }));
        }
        DataType::Map(entries, _)
            if let DataType::Struct(fields) = entries.data_type()
                && let [key, value] = &fields[..] =>
        {
            return Ok(json!({
                "type": "map",
                "keyType": delta_type(key.data_type())?,
                "valueType": delta_type(value.data_type())?,
                "valueContainsNull": value.is_nullable(),
            }));
        }
        other => {
            return Err(format!(
                "Delta has no type for {other}; cast the column to text"
            ));
        }
    };
    Ok(name.into())
}
