//! The functions on dates and times.

use chrono::{
    DateTime, Datelike, Days, NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeDelta, Timelike,
};
use runlake_json::time::{MICROS_PER_DAY, MICROS_PER_HOUR};
use runlake_store::Result;

use super::arithmetic::{micros, shifted};
use super::cast::cast;
use super::interval::{MICROS_PER_MINUTE, MICROS_PER_SECOND, unit_name};
use super::invocation::Call;
use super::zone::{self, at_local};
use super::{Datum, Interval, Numeric, fault, out_of_range, unsupported};

fn no_unit(unit: &str) -> runlake_store::Error {
    unsupported(format_args!("the unit \"{unit}\" for this type"))
}

/// The length of a unit that is less than a day.
fn clock_unit(unit: &str) -> Option<i64> {
    match unit {
        "microsecond" => Some(1),
        "millisecond" => Some(1_000),
        "second" => Some(MICROS_PER_SECOND),
        "minute" => Some(MICROS_PER_MINUTE),
        "hour" => Some(MICROS_PER_HOUR),
        _ => None,
    }
}

fn since_midnight(time: NaiveDateTime) -> i64 {
    i64::from(time.num_seconds_from_midnight()) * MICROS_PER_SECOND
        + i64::from(time.nanosecond() / 1_000)
}

/// The places that `extract` gives a field.
pub(super) fn places_of(field: &str) -> i8 {
    match &*unit_name(field) {
        "epoch" | "second" => 6,
        "millisecond" => 3,
        _ => 0,
    }
}

pub(super) fn extract<'a>(arguments: &[Datum<'a>], _: &Call) -> Result<Datum<'a>> {
    let [Datum::Text(field), value] = arguments else {
        return Ok(Datum::Null);
    };
    let field = unit_name(field);
    let (clock, length) = match value {
        Datum::Interval(length) => (length.micros, *length),
        Datum::Time(micros) => (*micros, Interval::micros(*micros)),
        moment => (
            moment.to_local().map_or(0, since_midnight),
            Interval::default(),
        ),
    };
    let whole: i64 = match (&*field, value.to_local()) {
        ("second", _) => return Ok(Datum::Numeric(Numeric::new(clock % MICROS_PER_MINUTE, 6))),
        ("millisecond", _) => {
            return Ok(Datum::Numeric(Numeric::new(clock % MICROS_PER_MINUTE, 3)));
        }
        ("epoch", Some(_)) => return Ok(Datum::Numeric(Numeric::new(micros(value, None)?, 6))),
        ("epoch", None) => {
            // A year has 365.25 days, and so 5.25 more than its months.
            let more = i128::from(length.months / 12) * i128::from(MICROS_PER_DAY / 4 * 21);
            return Ok(Datum::Numeric(Numeric::new(length.length() + more, 6)));
        }
        ("microsecond", _) => clock % MICROS_PER_MINUTE,
        ("minute", _) => clock / MICROS_PER_MINUTE % 60,
        ("hour", _) => clock / MICROS_PER_HOUR,
        ("day", None) => length.days.into(),
        ("month", None) => (length.months % 12).into(),
        ("year", None) => (length.months / 12).into(),
        ("timezone", _) if let Datum::Instant(time) = value => {
            time.offset().fix().local_minus_utc().into()
        }
        (field, local) => local
            .and_then(|local| of_date(field, local.date()))
            .ok_or_else(|| no_unit(field))?
            .into(),
    };
    Ok(Datum::Int(whole))
}

fn of_date(field: &str, date: NaiveDate) -> Option<i32> {
    Some(match field {
        "day" => date.day() as i32,
        "dow" => date.weekday().num_days_from_sunday() as i32,
        "isodow" => date.weekday().number_from_monday() as i32,
        "doy" => date.ordinal() as i32,
        "week" => date.iso_week().week() as i32,
        "month" => date.month() as i32,
        "quarter" => date.quarter() as i32,
        "year" => date.year(),
        "isoyear" => date.iso_week().year(),
        "decade" => date.year() / 10,
        "century" => (date.year() + 99) / 100,
        _ => return None,
    })
}

pub(super) fn date_trunc<'a>(arguments: &[Datum<'a>], call: &Call) -> Result<Datum<'a>> {
    let [Datum::Text(unit), value, in_zone @ ..] = arguments else {
        return Ok(Datum::Null);
    };
    let unit = unit_name(unit);
    let value = match (cast(value.clone(), call.returns, call.zone)?, in_zone) {
        (Datum::Instant(time), [Datum::Text(name)]) => {
            Datum::Instant(time.with_timezone(&zone::named(name)?))
        }
        (value, _) => value,
    };
    let Some(local) = value.to_local() else {
        let Datum::Interval(length) = value else {
            return Err(no_unit(&unit));
        };
        let step = clock_unit(&unit)
            .or((unit == "day").then_some(i64::MAX))
            .ok_or_else(|| no_unit(&unit))?;
        return Ok(Datum::Interval(Interval {
            micros: length.micros / step * step,
            ..length
        }));
    };
    if let Some(step) = clock_unit(&unit) {
        return shifted(&value, Interval::micros(-(since_midnight(local) % step)));
    }
    let date = local.date();
    let first = match &*unit {
        "day" => Some(date),
        "week" => date.checked_sub_days(Days::new(date.weekday().num_days_from_monday().into())),
        "month" => date.with_day(1),
        "quarter" => NaiveDate::from_ymd_opt(date.year(), date.quarter() * 3 - 2, 1),
        "year" => date.with_ordinal(1),
        "decade" => NaiveDate::from_ymd_opt(date.year() / 10 * 10, 1, 1),
        _ => None,
    };
    let start = first
        .ok_or_else(|| no_unit(&unit))?
        .and_time(NaiveTime::MIN);
    match value {
        Datum::Instant(time) => Ok(Datum::Instant(at_local(start, time.timezone())?)),
        _ => Ok(Datum::Timestamp(start)),
    }
}

pub(super) fn date_bin<'a>(arguments: &[Datum<'a>], call: &Call) -> Result<Datum<'a>> {
    let stride = match cast(arguments[0].clone(), &super::datum::INTERVAL, call.zone)? {
        Datum::Interval(stride) if stride.months == 0 && stride.length() > 0 => stride.length(),
        _ => {
            return Err(unsupported(
                "a stride of date_bin that has months, or is not above zero,",
            ));
        }
    };
    let moment = |value: &Datum<'a>| cast(value.clone(), call.returns, call.zone);
    let origin = arguments
        .get(2)
        .map_or(Ok(0), |origin| micros(&moment(origin)?, None))?;
    let value = moment(&arguments[1])?;
    let past = i128::from(micros(&value, None)? - origin).rem_euclid(stride);
    shifted(
        &value,
        Interval::micros(-i64::try_from(past).map_err(|_| out_of_range("interval"))?),
    )
}

/// `AT TIME ZONE`: what clocks there show at a moment, or the moment at which they show a time.
pub(super) fn timezone<'a>(arguments: &[Datum<'a>], call: &Call) -> Result<Datum<'a>> {
    let zone = match &arguments[0] {
        Datum::Interval(east) => zone::fixed((east.micros / MICROS_PER_SECOND) as i32)
            .ok_or_else(|| out_of_range("time zone"))?,
        name => zone::named(&name.to_string())?,
    };
    match cast(
        arguments[1].clone(),
        &call.instant_unless_timestamp(1),
        call.zone,
    )? {
        Datum::Instant(time) => Ok(Datum::Timestamp(time.with_timezone(&zone).naive_local())),
        local => Ok(Datum::Instant(at_local(
            local.to_local().unwrap_or_default(),
            zone,
        )?)),
    }
}

/// The years, months, days and time from the second argument to the first.
pub(super) fn age<'a>(arguments: &[Datum<'a>], _: &Call) -> Result<Datum<'a>> {
    let Some((to, from)) = arguments[0].to_local().zip(arguments[1].to_local()) else {
        return Ok(Datum::Null);
    };
    let later = to.max(from);
    let earlier = to.min(from);
    let mut micros = since_midnight(later) - since_midnight(earlier);
    let mut days = later.day() as i32 - earlier.day() as i32;
    let mut months =
        (later.year() - earlier.year()) * 12 + later.month() as i32 - earlier.month() as i32;
    if micros < 0 {
        micros += MICROS_PER_DAY;
        days -= 1;
    }
    if days < 0 {
        days += i32::from(earlier.num_days_in_month());
        months -= 1;
    }
    let age = Interval {
        months,
        days,
        micros,
    };
    Ok(Datum::Interval(if to < from { age.negated() } else { age }))
}

/// `to_timestamp` of seconds since 1970, or of a text and its template.
pub(super) fn to_timestamp<'a>(arguments: &[Datum<'a>], call: &Call) -> Result<Datum<'a>> {
    match arguments {
        [Datum::Text(text), Datum::Text(template)] => {
            let unfit = || {
                fault(
                    "22007",
                    format!("\"{text}\" does not fit the template \"{template}\""),
                )
            };
            let (local, zone) = super::time_template::parse(text, template)?.ok_or_else(unfit)?;
            Ok(Datum::Instant(
                at_local(local, zone.unwrap_or(call.zone))?.with_timezone(&call.zone),
            ))
        }
        [number] if let Some(seconds) = number.to_float() => {
            let since = if seconds.is_finite() {
                Some(TimeDelta::microseconds((seconds * 1e6).round() as i64))
            } else {
                None
            };
            let time = since.and_then(|since| DateTime::UNIX_EPOCH.checked_add_signed(since));
            Ok(Datum::Instant(
                time.ok_or_else(|| out_of_range("timestamp"))?
                    .with_timezone(&call.zone),
            ))
        }
        _ => Ok(arguments[0].clone()),
    }
}
