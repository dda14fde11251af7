//! `information_schema`, in PostgreSQL's words.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, RecordBatch, StringArray};
use arrow::datatypes::DataType;
use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::common::Result;
use datafusion::datasource::MemTable;
use datafusion::logical_expr::TableType;
use serde_json::{Value, json};

use crate::CATALOG;
use crate::postgres::types;

pub(crate) const NAME: &str = "information_schema";

/// Each view with its columns. Those that end in `#` are numbers. A store has no constraints or routines.
#[rustfmt::skip]
const VIEWS: [(&str, &str); 10] = [
    ("schemata", "catalog_name schema_name schema_owner"),
    ("tables", "table_catalog table_schema table_name table_type is_insertable_into is_typed"),
    ("views", "table_catalog table_schema table_name view_definition is_updatable"),
    ("columns", "table_catalog table_schema table_name column_name ordinal_position# column_default is_nullable data_type \
        character_maximum_length# character_octet_length# numeric_precision# numeric_precision_radix# numeric_scale# \
        datetime_precision# interval_type collation_name domain_name udt_catalog udt_schema udt_name is_identity \
        identity_generation is_generated generation_expression is_updatable"),
    ("character_sets", "character_set_name"),
    ("table_constraints", "constraint_catalog constraint_schema constraint_name table_catalog table_schema table_name constraint_type"),
    ("key_column_usage", "constraint_catalog constraint_schema constraint_name table_catalog table_schema table_name column_name \
        ordinal_position# position_in_unique_constraint#"),
    ("constraint_column_usage", "table_catalog table_schema table_name column_name constraint_catalog constraint_schema constraint_name"),
    ("referential_constraints", "constraint_catalog constraint_schema constraint_name unique_constraint_catalog \
        unique_constraint_schema unique_constraint_name match_option update_rule delete_rule"),
    ("routines", "routine_catalog routine_schema routine_name routine_type specific_name data_type"),
];

/// Describes the schema `public`.
#[derive(Debug)]
pub(crate) struct Information(pub(crate) Arc<dyn SchemaProvider>);

impl Information {
    /// Each row has the values that are not the same for all.
    async fn rows(&self, view: &str) -> Result<Vec<Value>> {
        let mut rows = match view {
            "schemata" => ["public", "pg_catalog", NAME]
                .map(|name| json!({"schema_name": name}))
                .into(),
            "character_sets" => vec![json!({"character_set_name": "UTF8"})],
            _ => Vec::new(),
        };
        let mut names = self.0.table_names();
        names.sort();
        for name in names {
            let Some(table) = self.0.table(&name).await? else {
                continue;
            };
            let is_view = table.table_type() == TableType::View;
            match view {
                "tables" => rows.push(json!({"table_name": name, "table_type": if is_view { "VIEW" } else { "BASE TABLE" }})),
                "views" if is_view => rows.push(json!({"table_name": name, "view_definition": table.get_table_definition()})),
                "columns" => {
                    for (field, position) in table.schema().fields().iter().zip(1..) {
                        let (precision, radix, scale) = digits(field.data_type());
                        rows.push(json!({
                            "table_name": name,
                            "column_name": field.name(),
                            "ordinal_position": position,
                            "is_nullable": if field.is_nullable() { "YES" } else { "NO" },
                            "data_type": types::sql_name(field.data_type()),
                            "udt_name": types::of(field.data_type()).name(),
                            "numeric_precision": precision,
                            "numeric_precision_radix": radix,
                            "numeric_scale": scale,
                            "datetime_precision": matches!(field.data_type(), DataType::Timestamp(..)).then_some(6),
                        }));
                    }
                }
                _ => {}
            }
        }
        Ok(rows)
    }
}

/// The precision, its radix, and the scale of a number.
fn digits(data_type: &DataType) -> (Option<usize>, Option<u8>, Option<i8>) {
    match data_type {
        DataType::Decimal128(precision, scale) => {
            (Some((*precision).into()), Some(10), Some(*scale))
        }
        DataType::Float32 => (Some(24), Some(2), None),
        DataType::Float64 => (Some(53), Some(2), None),
        whole if whole.is_integer() => (
            whole.primitive_width().map(|bytes| 8 * bytes),
            Some(2),
            Some(0),
        ),
        _ => (None, None, None),
    }
}

/// The value that a column has in every row.
fn constant(column: &str) -> Option<&'static str> {
    match column {
        "catalog_name" | "table_catalog" | "udt_catalog" | "schema_owner" => Some(CATALOG),
        "table_schema" => Some("public"),
        "udt_schema" => Some("pg_catalog"),
        "is_insertable_into" | "is_typed" | "is_updatable" | "is_identity" => Some("NO"),
        "is_generated" => Some("NEVER"),
        _ => None,
    }
}

#[async_trait]
impl SchemaProvider for Information {
    fn table_names(&self) -> Vec<String> {
        VIEWS.iter().map(|(name, _)| name.to_string()).collect()
    }

    fn table_exist(&self, name: &str) -> bool {
        VIEWS.iter().any(|view| view.0 == name)
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let Some((_, columns)) = VIEWS.iter().find(|view| view.0 == name) else {
            return Ok(None);
        };
        let rows = self.rows(name).await?;
        let column = |name: &'static str| -> (&str, ArrayRef, bool) {
            match name.strip_suffix('#') {
                Some(name) => (
                    name,
                    Arc::new(
                        rows.iter()
                            .map(|row| Some(row[name].as_i64()? as i32))
                            .collect::<Int32Array>(),
                    ),
                    true,
                ),
                None => (
                    name,
                    Arc::new(
                        rows.iter()
                            .map(|row| row[name].as_str().or(constant(name)))
                            .collect::<StringArray>(),
                    ),
                    true,
                ),
            }
        };
        let batch =
            RecordBatch::try_from_iter_with_nullable(columns.split_whitespace().map(column))?;
        Ok(Some(Arc::new(MemTable::try_new(
            batch.schema(),
            vec![vec![batch]],
        )?)))
    }
}
