//! From one type to another.

use arrow::array::timezone::Tz;
use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use chrono::{NaiveDateTime, NaiveTime, Timelike};
use runlake_store::Result;

use super::interval::clock;
use super::numeric::Rounding;
use super::text::{parse_array, parse_bool, parse_time};
use super::types::sql_name;
use super::zone::at_local;
use super::{Datum, Interval, Numeric, bad_input, fault, out_of_range};

impl Datum<'_> {
    pub(super) fn to_float(&self) -> Option<f64> {
        match self {
            Self::Int(value) => Some(*value as f64),
            Self::Numeric(value) => Some(value.to_float()),
            Self::Real(value) => Some((*value).into()),
            Self::Float(value) => Some(*value),
            _ => None,
        }
    }

    pub(super) fn to_exact(&self) -> Option<Numeric> {
        match self {
            Self::Int(value) => Some(Numeric::new(*value, 0)),
            Self::Numeric(value) => Some(*value),
            _ => None,
        }
    }

    /// What a clock shows at this date or time.
    pub(super) fn to_local(&self) -> Option<NaiveDateTime> {
        match self {
            Self::Date(date) => Some(date.and_time(NaiveTime::MIN)),
            Self::Timestamp(time) => Some(*time),
            Self::Instant(time) => Some(time.naive_local()),
            _ => None,
        }
    }
}

/// `value` as a value of `to`. `zone` is the session's.
pub(super) fn cast<'a>(value: Datum<'a>, to: &DataType, zone: Tz) -> Result<Datum<'a>> {
    let impossible = || {
        fault(
            "42846",
            format!("this value cannot be cast to {}", sql_name(to)),
        )
    };
    Ok(match (value, to) {
        (Datum::Null, _) => Datum::Null,
        (value @ Datum::Text(_), Utf8 | Utf8View | LargeUtf8) => value,
        (Datum::Bool(value), Utf8 | Utf8View | LargeUtf8) => {
            Datum::Text(if value { "true" } else { "false" }.into())
        }
        (value, Utf8 | Utf8View | LargeUtf8) => Datum::Text(value.to_string().into()),
        (Datum::Text(text), _) => cast(parse(&text, to, zone)?, to, zone)?,
        (Datum::List(items), List(item)) => Datum::List(
            items
                .into_iter()
                .map(|value| cast(value, item.data_type(), zone))
                .collect::<Result<_>>()?,
        ),
        (value @ Datum::Bool(_), Boolean) | (value @ Datum::Bytes(_), Binary) => value,
        (Datum::Int(value), Boolean) => Datum::Bool(value != 0),
        (value, _) if to.is_integer() => {
            let whole = match value {
                Datum::Bool(value) => Some(value.into()),
                Datum::Int(value) => Some(value.into()),
                Datum::Numeric(value) => value.with_places(0, Rounding::Nearest)?.digits.to_i128(),
                other => Some(other.to_float().ok_or_else(impossible)?.round_ties_even())
                    .filter(|float| float.is_finite())
                    .map(|float| float as i128),
            };
            let bound = 1_i128 << (8 * to.primitive_width().unwrap_or(8) - 1);
            let whole = whole.filter(|whole| (-bound..bound).contains(whole));
            Datum::Int(whole.ok_or_else(|| out_of_range(&sql_name(to)))? as i64)
        }
        (value, Decimal128(digits, places) | Decimal256(digits, places)) => {
            let exact = match value.to_exact() {
                Some(exact) => exact,
                None => Numeric::from_float(value.to_float().ok_or_else(impossible)?)?,
            };
            let exact = exact.with_places(*places, Rounding::Nearest)?;
            if !exact.has_at_most(*digits) {
                return Err(fault(
                    "22003",
                    format!(
                        "numeric overflow: {exact} has more than {} digits before the point",
                        *digits as i8 - places
                    ),
                ));
            }
            Datum::Numeric(exact)
        }
        (value, Float32) => Datum::Real(value.to_float().ok_or_else(impossible)? as f32),
        (value, Float64) => Datum::Float(value.to_float().ok_or_else(impossible)?),
        (value, Date32) => Datum::Date(value.to_local().ok_or_else(impossible)?.date()),
        (value @ Datum::Time(_), Time64(_)) => value,
        (Datum::Interval(interval), Time64(_)) => {
            Datum::Time(interval.micros.rem_euclid(86_400_000_000))
        }
        (value, Time64(_)) => {
            let time = value.to_local().ok_or_else(impossible)?;
            Datum::Time(
                i64::from(time.num_seconds_from_midnight()) * 1_000_000
                    + i64::from(time.nanosecond() / 1_000),
            )
        }
        (value, Timestamp(_, None)) => Datum::Timestamp(value.to_local().ok_or_else(impossible)?),
        (value @ Datum::Instant(_), Timestamp(..)) => value,
        (value, Timestamp(..)) => {
            Datum::Instant(at_local(value.to_local().ok_or_else(impossible)?, zone)?)
        }
        (Datum::Time(micros), DataType::Interval(_) | Duration(_)) => {
            Datum::Interval(Interval::micros(micros))
        }
        (Datum::Interval(interval), DataType::Interval(_) | Duration(_)) => {
            // Arrow counts the one in nanoseconds, and the other in microseconds.
            let count = if matches!(to, Duration(_)) {
                interval.length()
            } else {
                i128::from(interval.micros) * 1_000
            };
            i64::try_from(count).map_err(|_| out_of_range("interval"))?;
            Datum::Interval(interval)
        }
        _ => return Err(impossible()),
    })
}

/// Reads `text` as a value of the kind of `to`.
fn parse(text: &str, to: &DataType, zone: Tz) -> Result<Datum<'static>> {
    let bare = text.trim();
    let value = match to {
        Boolean => parse_bool(bare).map(Datum::Bool),
        _ if to.is_integer() => bare
            .parse::<i128>()
            .ok()
            .map(|whole| Datum::Numeric(Numeric::new(whole, 0))),
        Decimal128(..) | Decimal256(..) => Numeric::parse(bare).map(Datum::Numeric),
        Float32 | Float64 => bare.parse().ok().map(Datum::Float),
        Date32 | Timestamp(_, None) => parse_time(bare).map(|(local, _)| Datum::Timestamp(local)),
        Timestamp(..) => match parse_time(bare) {
            Some((local, own)) => Some(Datum::Instant(
                at_local(local, own.unwrap_or(zone))?.with_timezone(&zone),
            )),
            None => None,
        },
        Time64(_) => clock(bare)
            .filter(|micros| (0..=86_400_000_000).contains(micros))
            .map(Datum::Time),
        DataType::Interval(_) | Duration(_) => Interval::parse(bare).map(Datum::Interval),
        Binary => match text.strip_prefix("\\x") {
            Some(hex) => {
                let byte = |start| u8::from_str_radix(hex.get(start..start + 2)?, 16).ok();
                (0..hex.len())
                    .step_by(2)
                    .map(byte)
                    .collect::<Option<Vec<u8>>>()
                    .map(|bytes| Datum::Bytes(bytes.into()))
            }
            None => Some(Datum::Bytes(text.as_bytes().to_vec().into())),
        },
        List(_) => parse_array(bare).map(|items| {
            Datum::List(
                items
                    .into_iter()
                    .map(|item| item.map_or(Datum::Null, |text| Datum::Text(text.into())))
                    .collect(),
            )
        }),
        _ => None,
    };
    value.ok_or_else(|| bad_input(&sql_name(to), text))
}
