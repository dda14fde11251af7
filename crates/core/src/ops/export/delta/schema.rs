//! The columns of a table in Delta's own terms.

use std::collections::BTreeSet;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use runlake_store::{Error, Result};
use serde_json::{Value, json};

use crate::ops::export::partition::Layout;

/// Spark and Databricks take no name with one of these, unless the table maps its names, which other engines cannot read.
const NOT_IN_NAMES: [char; 10] = [' ', ',', ';', '{', '}', '(', ')', '\n', '\t', '='];

/// `schema` with names that every engine takes, such as `sum_cost_usd` for `sum(cost_usd)`. A name that would come twice,
/// in any case, gets a number.
pub(crate) fn with_plain_names(schema: &Schema) -> SchemaRef {
    let mut taken = BTreeSet::new();
    let mut fields = Vec::new();
    for field in schema.fields() {
        let mut plain = field.name().clone();
        if !is_plain(&plain) {
            let words = plain.split(|letter: char| !letter.is_alphanumeric());
            plain = Vec::from_iter(words.filter(|word| !word.is_empty())).join("_");
        }
        if plain.is_empty() {
            plain = "column".into();
        }
        let mut name = plain.clone();
        let mut number = 1;
        while !taken.insert(name.to_lowercase()) {
            number += 1;
            name = format!("{plain}_{number}");
        }
        fields.push(Field::clone(field).with_name(name));
    }
    Schema::new(fields).into()
}

fn is_plain(name: &str) -> bool {
    !name.is_empty() && !name.contains(NOT_IN_NAMES)
}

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
        if !is_plain(name) {
            return Err(format!(
                "the name `{name}` is empty, or has a space or one of `,;{{}}()=`; give the field another"
            ));
        }
        let is_namesake = |other: &FieldRef| other.name().to_lowercase() == name.to_lowercase();
        if fields[..place].iter().any(is_namesake) {
            return Err(format!(
                "two fields are called `{name}`, apart from case; give one another name"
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
