//! The arithmetic operators, and the functions on numbers. Overflow and division by zero are errors.

use Operator::*;
use arrow::array::timezone::Tz;
use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use chrono::{Months, NaiveDateTime, TimeDelta};
use runlake_store::Result;

use super::cast::cast;
use super::datum::{DURATION, INTERVAL, TIMESTAMP};
use super::invocation::Call;
use super::numeric::{MOST_PLACES, OPEN_PLACES, Rounding};
use super::zone::at_local;
use super::{Datum, Interval, fault, out_of_range, unsupported};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
}

pub(super) fn is_moment(data_type: &DataType) -> bool {
    matches!(data_type, Date32 | Timestamp(..))
}

pub(super) fn is_length(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Interval(_) | Duration(_))
}

pub(super) fn places(data_type: &DataType) -> i8 {
    if let Decimal128(_, places) = data_type {
        *places
    } else {
        0
    }
}

impl Operator {
    /// The type of an operand. Text and null take theirs from the other one.
    fn operand(self, own: &DataType, other: &DataType) -> DataType {
        match (own, other) {
            (Null | Utf8View, Decimal128(..)) => Decimal128(38, OPEN_PLACES),
            (Null | Utf8View, _) if is_moment(other) && self == Add => INTERVAL,
            (Null | Utf8View, _) if is_length(other) && !matches!(self, Add | Subtract) => Float64,
            (Null | Utf8View, _) => other.clone(),
            _ => own.clone(),
        }
    }

    pub(super) fn returns(self, types: &[DataType]) -> Option<DataType> {
        let [a, b] = types else { return None };
        let a = &self.operand(a, b);
        let b = &self.operand(b, a);
        Some(match (self, a, b) {
            (_, Null, Null) => Null,
            (_, Float32, Float32) => Float32,
            _ if a.is_numeric() && b.is_numeric() => match self {
                _ if a.is_floating() || b.is_floating() => Float64,
                _ if a.is_integer() && b.is_integer() => {
                    std::cmp::max_by_key(a, b, |whole| whole.primitive_width()).clone()
                }
                Multiply => Decimal128(38, (places(a) + places(b)).min(MOST_PLACES)),
                Divide => Decimal128(38, MOST_PLACES),
                _ => Decimal128(38, places(a).max(places(b))),
            },
            (Add | Subtract, Date32, days) | (Add, days, Date32) if days.is_integer() => Date32,
            (Subtract, Date32, Date32) => Int32,
            (Add, Date32, Time64(_)) => TIMESTAMP,
            (Add | Subtract, Date32, length) | (Add, length, Date32) if is_length(length) => {
                TIMESTAMP
            }
            (Add | Subtract, time @ (Timestamp(..) | Time64(_)), length)
            | (Add, length, time @ Timestamp(..))
                if is_length(length) =>
            {
                time.clone()
            }
            (Subtract, _, _) if is_moment(a) && is_moment(b) => DURATION,
            (Subtract, Time64(_), Time64(_)) | (Add | Subtract, Duration(_), Duration(_)) => {
                DURATION
            }
            (Add | Subtract, _, _) if is_length(a) && is_length(b) => INTERVAL,
            (Multiply | Divide, length, number) | (Multiply, number, length)
                if is_length(length) && number.is_numeric() =>
            {
                length.clone()
            }
            _ => return None,
        })
    }

    pub(super) fn apply<'a>(self, operands: &[Datum<'a>], call: &Call) -> Result<Datum<'a>> {
        let ([a, b], [left, right]) = (operands, call.types) else {
            return Ok(Datum::Null);
        };
        let signed = |interval: Interval| {
            if self == Subtract {
                interval.negated()
            } else {
                interval
            }
        };
        Ok(match (a, b) {
            (Datum::Text(_), _) | (_, Datum::Text(_)) => {
                let a = cast(a.clone(), &self.operand(left, right), call.zone)?;
                return self.apply(
                    &[a, cast(b.clone(), &self.operand(right, left), call.zone)?],
                    call,
                );
            }
            (Datum::Int(a), Datum::Int(b)) => Datum::Int(self.on_integers(*a, *b)?),
            _ if let Some((a, b)) = a.to_exact().zip(b.to_exact()) => Datum::Numeric(match self {
                Add => a.plus(b)?,
                Subtract => a.plus(b.negated())?,
                Multiply => a.times(b)?,
                Divide => a.over(b)?,
                Modulo => a.modulo(b)?,
            }),
            _ if let Some((a, b)) = a.to_float().zip(b.to_float()) => {
                Datum::Float(self.on_floats(a, b)?)
            }
            (Datum::Interval(a), Datum::Interval(b)) => Datum::Interval(a.plus(signed(*b))?),
            (Datum::Interval(length), other) | (other, Datum::Interval(length)) => {
                match other.to_float() {
                    Some(0.0) if self == Divide => return Err(by_zero()),
                    Some(number) if *call.returns == DURATION => {
                        let micros = self.on_floats(length.length() as f64, number)?;
                        Datum::Interval(Interval::micros(1).scaled(|part| part * micros)?)
                    }
                    Some(number) if self == Divide => {
                        Datum::Interval(length.scaled(|part| part / number)?)
                    }
                    Some(number) => Datum::Interval(length.scaled(|part| part * number)?),
                    None => shifted(other, signed(*length))?,
                }
            }
            (date, Datum::Int(days)) | (Datum::Int(days), date) => shifted(
                date,
                signed(Interval::days(
                    (*days).try_into().map_err(|_| out_of_range("date"))?,
                )),
            )?,
            (Datum::Date(a), Datum::Date(b)) => Datum::Int((*a - *b).num_days()),
            (Datum::Time(a), Datum::Time(b)) => Datum::Interval(Interval::micros(a - b)),
            (date, Datum::Time(micros)) => shifted(date, Interval::micros(*micros))?,
            _ => {
                let has_zone = matches!(a, Datum::Instant(_)) || matches!(b, Datum::Instant(_));
                let zone = has_zone.then_some(call.zone);
                Datum::Interval(Interval::between(micros(a, zone)? - micros(b, zone)?))
            }
        })
    }

    fn on_integers(self, a: i64, b: i64) -> Result<i64> {
        let result = match self {
            Divide | Modulo if b == 0 => return Err(by_zero()),
            Add => a.checked_add(b),
            Subtract => a.checked_sub(b),
            Multiply => a.checked_mul(b),
            Divide => a.checked_div(b),
            Modulo => Some(a.wrapping_rem(b)),
        };
        result.ok_or_else(|| out_of_range("bigint"))
    }

    fn on_floats(self, a: f64, b: f64) -> Result<f64> {
        let result = match self {
            Divide | Modulo if b == 0.0 => return Err(by_zero()),
            Add => a + b,
            Subtract => a - b,
            Multiply => a * b,
            Divide => a / b,
            Modulo => a % b,
        };
        if result.is_infinite() && a.is_finite() && b.is_finite() {
            return Err(out_of_range("value"));
        }
        Ok(result)
    }
}

fn by_zero() -> runlake_store::Error {
    fault("22012", "division by zero")
}

/// The microseconds since 1970 of a date or time. One without a zone is in `zone`, if there is any.
pub(super) fn micros(moment: &Datum, zone: Option<Tz>) -> Result<i64> {
    let local = moment.to_local().unwrap_or_default();
    Ok(match (moment, zone) {
        (Datum::Instant(time), _) => time.timestamp_micros(),
        (_, Some(zone)) => at_local(local, zone)?.timestamp_micros(),
        (_, None) => local.and_utc().timestamp_micros(),
    })
}

/// Months and days go by the calendar, and the rest by the clock.
pub(super) fn shifted<'a>(moment: &Datum, by: Interval) -> Result<Datum<'a>> {
    let by_calendar = |local: NaiveDateTime| {
        let months = Months::new(by.months.unsigned_abs());
        let local = if by.months < 0 {
            local.checked_sub_months(months)
        } else {
            local.checked_add_months(months)
        };
        local?.checked_add_signed(TimeDelta::days(by.days.into()))
    };
    let rest = TimeDelta::microseconds(by.micros);
    let local = moment.to_local().and_then(by_calendar);
    let result = match (moment, local) {
        (Datum::Time(micros), _) => Some(Datum::Time(
            (micros + by.micros % 86_400_000_000).rem_euclid(86_400_000_000),
        )),
        (Datum::Instant(time), _) if (by.months, by.days) == (0, 0) => {
            time.checked_add_signed(rest).map(Datum::Instant)
        }
        (Datum::Instant(time), Some(local)) => at_local(local, time.timezone())?
            .checked_add_signed(rest)
            .map(Datum::Instant),
        (_, local) => local
            .and_then(|local| local.checked_add_signed(rest))
            .map(Datum::Timestamp),
    };
    result.ok_or_else(|| out_of_range("timestamp"))
}

/// The type of `round` and its like. With a count of places, the second argument has the type that results.
pub(super) fn rounded_type(types: &[DataType]) -> Option<DataType> {
    match types {
        [Decimal128(..)] => Some(Decimal128(38, 0)),
        [Float32 | Float64, ..] => Some(Float64),
        [number] if number.is_integer() || number.is_null() => Some(Float64),
        [number, _, result @ Decimal128(..)] if number.is_numeric() || number.is_null() => {
            Some(result.clone())
        }
        [number, _, _] if number.is_numeric() => Some(Decimal128(38, places(number))),
        _ => None,
    }
}

pub(super) fn rounded<'a>(arguments: &[Datum], rounding: Rounding) -> Result<Datum<'a>> {
    let places = match arguments.get(1) {
        None => None,
        Some(Datum::Int(places)) => Some((*places).clamp(-38, 38) as i8),
        Some(_) => return Err(unsupported("rounding to places that are no integer")),
    };
    let float = arguments[0].to_float();
    let exact = match (arguments[0].to_exact(), places) {
        (Some(exact), _) => exact,
        (None, Some(_)) => super::Numeric::from_float(float.unwrap_or_default())?,
        (None, None) => {
            return Ok(Datum::Float(float.map_or(
                f64::NAN,
                match rounding {
                    Rounding::Nearest => f64::round_ties_even,
                    Rounding::TowardsZero => f64::trunc,
                    Rounding::Down => f64::floor,
                    Rounding::Up => f64::ceil,
                },
            )));
        }
    };
    Ok(Datum::Numeric(
        exact.with_places(places.unwrap_or(0), rounding)?,
    ))
}

pub(super) fn absolute<'a>(arguments: &[Datum<'a>], _: &Call) -> Result<Datum<'a>> {
    Ok(match arguments[0].clone() {
        Datum::Int(number) => Datum::Int(
            number
                .checked_abs()
                .ok_or_else(|| super::out_of_range("bigint"))?,
        ),
        Datum::Numeric(mut number) => {
            number.digits = number.digits.wrapping_abs();
            Datum::Numeric(number)
        }
        Datum::Real(number) => Datum::Real(number.abs()),
        Datum::Float(number) => Datum::Float(number.abs()),
        other => other,
    })
}

/// A function of floats, whose result must be a number.
pub(super) fn of_floats<'a>(
    name: &str,
    arguments: &[Datum],
    function: fn(&[f64]) -> f64,
) -> Result<Datum<'a>> {
    let floats: Vec<f64> = arguments.iter().filter_map(Datum::to_float).collect();
    let result = function(&floats);
    if !result.is_finite() && floats.iter().all(|float| float.is_finite()) {
        return Err(fault(
            "22003",
            format!("{name} has no result for {floats:?}"),
        ));
    }
    Ok(Datum::Float(result))
}

pub(super) fn width_bucket<'a>(arguments: &[Datum], call: &Call) -> Result<Datum<'a>> {
    let [value, low, high, Datum::Int(count @ 1..)] = arguments else {
        return Err(fault("2201G", "width_bucket needs a count above zero"));
    };
    let step = |operator: Operator, a: &Datum<'_>, b: &Datum<'_>| {
        let exact = |number: &Datum| {
            number.to_exact().map_or(
                Datum::Float(number.to_float().unwrap_or_default()),
                Datum::Numeric,
            )
        };
        operator.apply(
            &[exact(a), exact(b)],
            &Call {
                types: &[Null, Null],
                ..*call
            },
        )
    };
    let offset = step(Multiply, &step(Subtract, value, low)?, &Datum::Int(*count))?;
    let place = step(Divide, &offset, &step(Subtract, high, low)?)?
        .to_float()
        .unwrap_or_default();
    Ok(Datum::Int(
        (place.floor() + 1.0).clamp(0.0, *count as f64 + 1.0) as i64,
    ))
}
