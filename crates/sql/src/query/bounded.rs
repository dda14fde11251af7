//! Refusing a function whose result would not fit in memory. The memory pool sees only what operators keep.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{DataFusionError, Result as EngineResult};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use runlake_store::Result;

use crate::error::{OrError, from_engine, to_engine};
use crate::postgres::{CHECK, Column, Datum};

/// The functions that can make far more than they are given.
const GROWING: [&str; 7] = [
    "repeat",
    "lpad",
    "rpad",
    "array_repeat",
    "array_resize",
    "range",
    "generate_series",
];
const JOINING: [&str; 5] = [
    "concat",
    "concat_ws",
    "array_concat",
    "replace",
    "regexp_replace",
];

/// `limit` is the most bytes that one call may give for a batch.
pub(super) fn register(state: &mut SessionState, limit: usize) -> Result<()> {
    for name in GROWING.into_iter().chain(JOINING) {
        let inner = state.udf(name).or_error()?;
        let mut signature = inner.signature().clone();
        if GROWING.contains(&name) {
            // As a constant, its result would be copied to every row unchecked.
            signature.volatility = Volatility::Volatile;
        }
        state
            .register_udf(Arc::new(
                Bounded {
                    inner: Some(inner),
                    signature,
                    limit,
                }
                .into(),
            ))
            .or_error()?;
    }
    let check = Bounded {
        inner: None,
        signature: Signature::any(1, Volatility::Immutable),
        limit,
    };
    state
        .register_udf(Arc::new(check.into()))
        .or_error()
        .map(drop)
}

fn size(value: &Datum) -> f64 {
    match value {
        Datum::Text(text) => text.len() as f64,
        Datum::Bytes(bytes) => bytes.len() as f64,
        Datum::List(items) => items.iter().map(|item| size(item).max(8.0)).sum(),
        _ => 8.0,
    }
}

/// A bound or step of a series, as a number.
fn magnitude(value: &Datum) -> f64 {
    match value {
        Datum::Int(whole) => *whole as f64,
        Datum::Date(date) => f64::from(date.to_epoch_days()) * 86_400e6,
        Datum::Timestamp(time) => time.and_utc().timestamp_micros() as f64,
        Datum::Instant(time) => time.timestamp_micros() as f64,
        Datum::Interval(length) => length.length() as f64,
        _ => 0.0,
    }
}

/// About how many bytes the function gives for one row.
fn estimate(name: &str, values: &[Datum]) -> f64 {
    match (name, values) {
        ("repeat", [text, count]) => size(text) * magnitude(count),
        ("array_repeat", [item, count]) => size(item).max(8.0) * magnitude(count),
        ("lpad" | "rpad", [_, length, ..]) => magnitude(length),
        ("array_resize", [_, length, filler @ ..]) => {
            filler.first().map_or(8.0, size).max(8.0) * magnitude(length)
        }
        ("range" | "generate_series", [end]) => 8.0 * magnitude(end),
        ("range" | "generate_series", [start, end, step @ ..]) => {
            let step = step.first().map(magnitude).filter(|step| *step != 0.0);
            8.0 * (magnitude(end) - magnitude(start)) / step.unwrap_or(1.0)
        }
        ("replace", [Datum::Text(text), Datum::Text(from), to]) => {
            text.len() as f64 + text.matches(&**from).count() as f64 * size(to)
        }
        ("regexp_replace", [text, _, to, Datum::Text(flags)])
            if flags.contains('g') && size(to) > 32.0 =>
        {
            size(text) * size(to)
        }
        _ => values.iter().map(size).sum(),
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Bounded {
    /// `None` for [`CHECK`].
    inner: Option<Arc<ScalarUDF>>,
    signature: Signature,
    limit: usize,
}

impl Bounded {
    fn bytes(&self, arguments: &ScalarFunctionArgs) -> Result<f64> {
        let mut columns = Vec::new();
        for value in &arguments.args {
            let is_constant = matches!(value, ColumnarValue::Scalar(_));
            let array = value
                .to_array(if is_constant {
                    1
                } else {
                    arguments.number_rows
                })
                .map_err(from_engine)?;
            columns.push((Column::new(&array)?, is_constant));
        }
        let mut bytes = 0.0;
        let mut values = Vec::new();
        for row in 0..arguments.number_rows {
            values.clear();
            for (column, is_constant) in &columns {
                values.push(column.at(if *is_constant { 0 } else { row })?);
            }
            bytes += estimate(self.name(), &values).max(0.0);
        }
        Ok(bytes)
    }
}

impl ScalarUDFImpl for Bounded {
    fn name(&self) -> &str {
        self.inner.as_ref().map_or(CHECK, |inner| inner.name())
    }

    fn aliases(&self) -> &[String] {
        self.inner.as_ref().map_or(&[], |inner| inner.aliases())
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> EngineResult<Vec<DataType>> {
        self.inner
            .as_ref()
            .map_or(Ok(types.to_vec()), |inner| inner.coerce_types(types))
    }

    fn return_type(&self, types: &[DataType]) -> EngineResult<DataType> {
        self.inner
            .as_ref()
            .map_or_else(|| Ok(types[0].clone()), |inner| inner.return_type(types))
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> EngineResult<FieldRef> {
        match &self.inner {
            Some(inner) => inner.return_field_from_args(arguments),
            None => Ok(Arc::new(arrow::datatypes::Field::new(
                CHECK,
                arguments.arg_fields[0].data_type().clone(),
                true,
            ))),
        }
    }

    fn invoke_with_args(&self, mut arguments: ScalarFunctionArgs) -> EngineResult<ColumnarValue> {
        let bytes = self.bytes(&arguments).map_err(to_engine)?;
        if bytes > self.limit as f64 {
            let name = self.inner.as_ref().map_or("||", |inner| inner.name());
            let megabytes = (bytes / 1e6).ceil();
            return Err(DataFusionError::ResourcesExhausted(format!(
                "{name} would give {megabytes} MB at once"
            )));
        }
        match &self.inner {
            Some(inner) => inner.invoke_with_args(arguments),
            None => Ok(arguments.args.swap_remove(0)),
        }
    }
}
