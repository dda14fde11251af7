//! Conditions on `usage` and `runs`, in which `labels` also has the annotations of the row's run.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use runlake_core::ops::annotations::AsLabels;
use runlake_sql::query::Session;
use runlake_store::schema::Table;

use crate::Result;

const FUNCTION: &str = "runlake_with_annotations";

/// A query of some `columns` of the runs for which any `condition` holds, in the order in which those began.
pub(crate) fn runs_in_order(
    session: &Session,
    columns: &str,
    condition: Option<&str>,
) -> Result<String> {
    let runs = rows_where(session, Table::Runs, condition.unwrap_or("true"))?;
    Ok(format!(
        "SELECT {columns} FROM {runs} ORDER BY started_at, run_id, format"
    ))
}

/// What follows `FROM` in a query of the rows of `table` for which `condition` holds.
pub(super) fn rows_where(session: &Session, table: Table, condition: &str) -> Result<String> {
    let (name, condition) = (table.name(), session.condition(condition)?);
    if session.view.count(Table::Annotations) == 0 || !condition.to_lowercase().contains("labels") {
        return Ok(format!("{name} WHERE {condition}"));
    }
    let annotations = AsLabels::load(&session.view)?;
    let add = move |arguments: &[ColumnarValue]| {
        let arrays = ColumnarValue::values_to_arrays(arguments)?;
        Ok(ColumnarValue::Array(
            annotations.added_to(arrays[0].as_string(), arrays[1].as_string()),
        ))
    };
    let function = create_udf(
        FUNCTION,
        vec![DataType::Utf8; 2],
        DataType::Utf8,
        Volatility::Immutable,
        Arc::new(add),
    );
    session.context.register_udf(function);
    let schema = table.schema();
    let columns = schema
        .fields()
        .iter()
        .map(|field| match field.name().as_str() {
            "labels" => format!("{FUNCTION}(run_id, labels) AS labels"),
            other => format!("\"{other}\""),
        });
    let columns = Vec::from_iter(columns).join(", ");
    Ok(format!(
        "(SELECT {columns} FROM {name}) AS {name} WHERE {condition}"
    ))
}
