//! Values as PostgreSQL writes and reads them.

use std::fmt::{self, Display, LowerExp};

use arrow::array::timezone::Tz;
use chrono::{NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeDelta, Timelike};

use super::digits::{fraction, split_while};
use super::interval::clock;
use super::{Datum, Interval, zone};

/// `+09`, or `+05:30`.
pub(super) fn offset(seconds_east: i32) -> String {
    let minutes = seconds_east.abs() / 60;
    let sign = if seconds_east < 0 { '-' } else { '+' };
    format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60)
        .trim_end_matches(":00")
        .into()
}

/// The shortest digits that give the number again, with an exponent if it has `most` before the point.
fn float(value: impl Display + LowerExp, most: i32) -> String {
    let scientific = format!("{value:e}");
    match scientific
        .split_once('e')
        .and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)))
    {
        Some((_, exponent)) if (-4..most).contains(&exponent) => value.to_string(),
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => scientific.replace("inf", "Infinity"),
    }
}

fn timestamp(time: NaiveDateTime) -> String {
    let micros = fraction(time.nanosecond() / 1_000);
    format!(
        "{} {:02}:{:02}:{:02}{micros}",
        time.date(),
        time.hour(),
        time.minute(),
        time.second()
    )
}

fn array_item(item: &Datum) -> String {
    let text = item.to_string();
    let is_special = |c: char| c.is_whitespace() || "{},\"\\".contains(c);
    let needs_quotes =
        text.is_empty() || text.eq_ignore_ascii_case("null") || text.contains(is_special);
    match item {
        Datum::Null => "NULL".into(),
        Datum::List(_) => text,
        _ if needs_quotes => format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")),
        _ => text,
    }
}

impl Display for Datum<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => Ok(()),
            Self::Bool(value) => f.write_str(if *value { "t" } else { "f" }),
            Self::Int(value) => Display::fmt(value, f),
            Self::Numeric(value) => value.fmt(f),
            Self::Real(value) => f.write_str(&float(value, 6)),
            Self::Float(value) => f.write_str(&float(value, 15)),
            Self::Text(text) => f.write_str(text),
            Self::Bytes(bytes) => {
                f.write_str("\\x")?;
                bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
            }
            Self::Date(date) => date.fmt(f),
            Self::Time(micros) => Interval::micros(*micros).fmt(f),
            Self::Timestamp(time) => f.write_str(&timestamp(*time)),
            Self::Instant(time) => write!(
                f,
                "{}{}",
                timestamp(time.naive_local()),
                offset(time.offset().fix().local_minus_utc())
            ),
            Self::Interval(interval) => interval.fmt(f),
            Self::List(items) => write!(
                f,
                "{{{}}}",
                items.iter().map(array_item).collect::<Vec<_>>().join(",")
            ),
        }
    }
}

pub(super) fn parse_bool(text: &str) -> Option<bool> {
    match &*text.to_ascii_lowercase() {
        "t" | "true" | "y" | "yes" | "on" | "1" => Some(true),
        "f" | "false" | "n" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// Reads a date, which a time of day and a zone may follow.
pub(super) fn parse_time(text: &str) -> Option<(NaiveDateTime, Option<Tz>)> {
    if text.eq_ignore_ascii_case("epoch") {
        return Some((chrono::DateTime::UNIX_EPOCH.naive_utc(), zone::fixed(0)));
    }
    let formats = ["%Y-%m-%d", "%Y/%m/%d", "%B %d, %Y", "%d %B %Y"];
    let by_format = formats
        .iter()
        .find_map(|format| NaiveDate::parse_and_remainder(text, format).ok());
    let compact = || {
        Some((
            NaiveDate::parse_from_str(text.get(..8)?, "%Y%m%d").ok()?,
            &text[8..],
        ))
    };
    // A year of two digits may as well be a month.
    let (date, rest) = by_format.or_else(compact).filter(|_| {
        text.as_bytes()
            .windows(4)
            .any(|year| year.iter().all(u8::is_ascii_digit))
    })?;
    let (time, rest) = split_while(rest.trim_start_matches([' ', 'T']), |c| {
        c.is_ascii_digit() || ":.".contains(c)
    });
    let micros = if time.is_empty() {
        0
    } else {
        clock(time).filter(|micros| *micros <= 86_400_000_000)?
    };
    let zone = match rest.trim() {
        "" => None,
        offset if offset.starts_with(['+', '-']) => {
            Some(zone::fixed(zone::offset_seconds(offset)?)?)
        }
        name => Some(zone::named(name).ok()?),
    };
    Some((
        date.and_time(NaiveTime::MIN)
            .checked_add_signed(TimeDelta::microseconds(micros))?,
        zone,
    ))
}

/// The items of `{a,"b c",NULL}`.
pub(crate) fn parse_array(text: &str) -> Option<Vec<Option<String>>> {
    let mut rest = text.trim().strip_prefix('{')?.strip_suffix('}')?.trim();
    let mut items = Vec::new();
    while !rest.is_empty() {
        if let Some(quoted) = rest.strip_prefix('"') {
            let mut characters = quoted.chars();
            let mut item = String::new();
            loop {
                match characters.next()? {
                    '"' => break,
                    '\\' => item.push(characters.next()?),
                    other => item.push(other),
                }
            }
            items.push(Some(item));
            rest = characters.as_str().trim_start();
        } else {
            let (item, after) = split_while(rest, |c| !",{}\"".contains(c));
            items.push(
                Some(item.trim().to_string()).filter(|item| !item.eq_ignore_ascii_case("null")),
            );
            rest = after;
        }
        if !rest.is_empty() {
            rest = rest.strip_prefix(',')?.trim_start();
        }
    }
    Some(items)
}
