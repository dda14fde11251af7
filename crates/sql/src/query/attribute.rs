//! `attribute(body, name)`: an attribute of a span or log event, or else of its resource or scope, as text.

use std::sync::Arc;

use arrow::array::{AsArray, StringViewArray};
use arrow::datatypes::DataType;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use runlake_json::json::Parsed;
use runlake_store::Result;

use crate::error::OrError;

fn attribute(body: &str, name: &str) -> Option<String> {
    let parsed = Parsed::new(body);
    let record = parsed.root();
    let owners = [record, record.get("resource"), record.get("scope")];
    let value = owners
        .into_iter()
        .map(|owner| owner.get("attributes").member(name))
        .find(|value| value.is_some())?;
    Some(value.text().unwrap_or_default().into())
}

pub(super) fn register(state: &mut SessionState) -> Result<()> {
    let run = |arguments: &[ColumnarValue]| {
        let arrays = ColumnarValue::values_to_arrays(arguments)?;
        let pairs = arrays[0]
            .as_string_view()
            .iter()
            .zip(arrays[1].as_string_view());
        let values: StringViewArray = pairs.map(|(body, name)| attribute(body?, name?)).collect();
        Ok(ColumnarValue::Array(Arc::new(values)))
    };
    let function = create_udf(
        "attribute",
        vec![DataType::Utf8View; 2],
        DataType::Utf8View,
        Volatility::Immutable,
        Arc::new(run),
    );
    state.register_udf(function.into()).or_error().map(drop)
}
