//! Instants, as microseconds since 1970 in UTC, and the ways people write them.

use std::ops::{Bound, RangeBounds};

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

pub(crate) const MICROS_PER_DAY: i64 = 86_400_000_000;

/// An instant in the years 1 to 9999, which every Parquet reader can hold.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Time(pub(crate) i64);

impl Time {
    pub(crate) fn from_micros(micros: i128) -> Option<Self> {
        (-62_135_596_800_000_000..253_402_300_800_000_000).contains(&micros).then_some(Self(micros as i64))
    }

    pub(crate) fn now() -> Self {
        Utc::now().into()
    }

    pub(crate) fn utc(self) -> DateTime<Utc> {
        DateTime::from_timestamp_micros(self.0).unwrap_or_default()
    }

    /// Reads a date and time with any offset or none (UTC), a bare date, or an epoch number.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let zoned = DateTime::parse_from_rfc3339(text).ok().map(|t| t.to_utc());
        match zoned {
            Some(time) => Self::from_micros(time.timestamp_micros().into()),
            None => Self::from_epoch(text).or_else(|| Self::from_micros(written(text)?.timestamp_micros().into())),
        }
    }

    /// Reads epoch seconds, milliseconds, microseconds or nanoseconds, told apart by size.
    /// The digits never pass through a float, which would move times near midnight.
    pub(crate) fn from_epoch(number: &str) -> Option<Self> {
        if number.contains(['e', 'E']) {
            let plain = number.parse::<f64>().ok().filter(|n| n.abs() < 1e20)?;
            return Self::from_epoch(&format!("{plain:.7}"));
        }
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let units: i64 = whole.parse().ok()?;
        let billionths = fraction.bytes().chain(std::iter::repeat(b'0')).take(9);
        let billionths =
            billionths.map(|b| char::from(b).to_digit(10)).try_fold(0, |n, d| Some(n * 10 + i128::from(d?)))?;
        let value = i128::from(units) * 1_000_000_000 + if whole.starts_with('-') { -billionths } else { billionths };
        Self::from_micros(match units.unsigned_abs() {
            // Float seconds carry noise below a microsecond, so they round; the rest are exact.
            0..100_000_000_000 => (value + 500).div_euclid(1_000),
            100_000_000_000..100_000_000_000_000 => value.div_euclid(1_000_000),
            100_000_000_000_000..100_000_000_000_000_000 => value.div_euclid(1_000_000_000),
            _ => value.div_euclid(1_000_000_000_000),
        })
    }
}

impl From<DateTime<Utc>> for Time {
    fn from(time: DateTime<Utc>) -> Self {
        Self(time.timestamp_micros())
    }
}

/// The earlier of two times that may be unknown.
pub(crate) fn earliest(a: Option<Time>, b: Option<Time>) -> Option<Time> {
    a.into_iter().chain(b).min()
}

/// A date, perhaps with a time of day and an offset, in the layouts that RFC 3339 leaves out.
fn written(text: &str) -> Option<DateTime<Utc>> {
    let spaced = text.replacen(['T', 't'], " ", usize::from(matches!(text.as_bytes().get(10), Some(b'T' | b't'))));
    let text = spaced.strip_suffix(" UTC").map_or_else(|| spaced.clone(), |rest| format!("{rest}Z"));
    let layouts = ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M:%S,%3f", "%Y-%m-%d %H:%M"];
    if let Some(time) = layouts.iter().find_map(|l| DateTime::parse_from_str(&text, &format!("{l} %#z")).ok()) {
        return Some(time.to_utc());
    }
    let local = layouts.iter().find_map(|layout| NaiveDateTime::parse_from_str(&text, layout).ok());
    Some(local.or_else(|| Some(NaiveDate::parse_from_str(&text, "%Y-%m-%d").ok()?.and_time(NaiveTime::MIN)))?.and_utc())
}

/// Reads a time that a person typed. A short number is more likely a year than an epoch time, and is refused.
pub(crate) fn parse_argument(text: &str) -> Result<DateTime<Utc>> {
    let time = Time::parse(text).filter(|_| text.len() >= 9).or_else(|| Time::parse(&format!("{text}-01")));
    time.map(Time::utc)
        .ok_or_else(|| Error::invalid("not a time; write 2026-07, 2026-07-20 or 2026-07-20T08:00:00+02:00"))
}

/// A half-open range of time. A row without a time is only in the range that has no bounds.
///
/// Any Rust range of `DateTime<Utc>` converts to it, `..` included.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimeRange {
    /// The first instant inside the range.
    pub since: Option<DateTime<Utc>>,
    /// The first instant after the range.
    pub until: Option<DateTime<Utc>>,
}

impl TimeRange {
    pub(crate) fn contains(&self, time: Option<Time>) -> bool {
        self.overlaps(time.map(|time| (time, time)))
    }

    /// Whether any time from the first to the last of `span` is in the range.
    pub(crate) fn overlaps(&self, span: Option<(Time, Time)>) -> bool {
        span.map_or(*self == Self::default(), |(first, last)| {
            self.since.is_none_or(|since| last >= since.into()) && self.until.is_none_or(|until| first < until.into())
        })
    }
}

impl<R: RangeBounds<DateTime<Utc>>> From<R> for TimeRange {
    fn from(range: R) -> Self {
        let next = |time: &DateTime<Utc>| time.checked_add_signed(TimeDelta::microseconds(1));
        let since = match range.start_bound() {
            Bound::Included(time) => Some(*time),
            Bound::Excluded(time) => next(time),
            Bound::Unbounded => None,
        };
        let until = match range.end_bound() {
            Bound::Included(time) => next(time),
            Bound::Excluded(time) => Some(*time),
            Bound::Unbounded => None,
        };
        Self { since, until }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_one_instant_agrees() {
        let spellings = [
            "2026-07-20T08:00:00.12Z",
            "2026-07-20 08:00:00.120",
            "2026-07-20 08:00:00,120",
            "2026-07-20 08:00:00.12 UTC",
            "2026-07-20T13:30:00.120000+05:30",
            "2026-07-20T01:00:00.12-0700",
            "2026-07-20 10:00:00.12+02",
            "1784534400.12",
            "1784534400.1199999",
            "1.78453440012e9",
            "1784534400120",
            "1784534400120000",
            "1784534400120000999",
        ];
        for text in spellings {
            assert_eq!(Time::parse(text), Some(Time(1_784_534_400_120_000)), "{text}");
        }
        for text in ["", "yesterday", "01/02/2026", "1e400", "99999999999999999999999", "1.x"] {
            assert_eq!(Time::parse(text), None, "{text}");
        }
    }
}
