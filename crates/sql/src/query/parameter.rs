//! Values that are bound to a query.

use chrono::{DateTime, Utc};
use datafusion::common::ScalarValue;
use runlake_core::time::TimeRange;

/// The value of `$1`, `$2` and so on. Text, numbers, booleans, times, and `Option`s of them convert to it.
#[derive(Debug, Clone, PartialEq)]
pub struct Parameter(ScalarValue);

impl Parameter {
    pub fn into_value(self) -> ScalarValue {
        self.0
    }
}

macro_rules! from_plain {
    ($($type:ty),*) => {$(
        impl From<$type> for Parameter {
            fn from(value: $type) -> Self {
                Self(value.into())
            }
        }
    )*};
}
from_plain!(&str, String, bool, i32, i64, f64);

impl From<DateTime<Utc>> for Parameter {
    fn from(time: DateTime<Utc>) -> Self {
        Self(ScalarValue::TimestampMicrosecond(
            Some(time.timestamp_micros()),
            Some("UTC".into()),
        ))
    }
}

impl<T: Into<Parameter>> From<Option<T>> for Parameter {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self(ScalarValue::Null), Into::into)
    }
}

/// An SQL condition for a key and a range of `time_column`, and its parameters.
pub fn filter(
    key: Option<&str>,
    range: TimeRange,
    time_column: &str,
) -> (String, Vec<ScalarValue>) {
    let tests = [
        ("key", "=", key.map(Parameter::from)),
        (time_column, ">=", range.since.map(Parameter::from)),
        (time_column, "<", range.until.map(Parameter::from)),
    ];
    let mut condition = String::from("true");
    let mut parameters = Vec::new();
    for (column, operator, value) in tests {
        if let Some(value) = value {
            parameters.push(value.0);
            condition += &format!(" AND {column} {operator} ${}", parameters.len());
        }
    }
    (condition, parameters)
}
