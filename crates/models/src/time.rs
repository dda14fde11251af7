//! Instants, as microseconds since 1970 in UTC, and the ways people write them.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use serde::{Deserialize, Serialize};

pub const MICROS_PER_DAY: i64 = 86_400_000_000;

/// An instant in the years 1 to 9999, which every Parquet reader can hold.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Time(pub i64);

impl Time {
    pub fn from_micros(micros: i128) -> Option<Self> {
        (-62_135_596_800_000_000..253_402_300_800_000_000)
            .contains(&micros)
            .then_some(Self(micros as i64))
    }

    pub fn now() -> Self {
        Utc::now().into()
    }

    pub fn utc(self) -> DateTime<Utc> {
        DateTime::from_timestamp_micros(self.0).unwrap_or_default()
    }

    /// Reads a date and time with any offset or none (UTC), a bare date, or an epoch number.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let zoned = DateTime::parse_from_rfc3339(text).ok().map(|t| t.to_utc());
        match zoned {
            Some(time) => Self::from_micros(time.timestamp_micros().into()),
            None => Self::from_epoch(text)
                .or_else(|| Self::from_micros(written(text)?.timestamp_micros().into())),
        }
    }

    /// Reads epoch seconds, milliseconds, microseconds or nanoseconds, told apart by size.
    /// The digits never pass through a float, which would move times near midnight.
    pub fn from_epoch(number: &str) -> Option<Self> {
        if number.contains(['e', 'E']) {
            let plain = number.parse::<f64>().ok().filter(|n| n.abs() < 1e20)?;
            return Self::from_epoch(&format!("{plain:.7}"));
        }
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let units: i64 = whole.parse().ok()?;
        let billionths = fraction.bytes().chain(std::iter::repeat(b'0')).take(9);
        let billionths = billionths
            .map(|b| char::from(b).to_digit(10))
            .try_fold(0, |n, d| Some(n * 10 + i128::from(d?)))?;
        let value = i128::from(units) * 1_000_000_000
            + if whole.starts_with('-') {
                -billionths
            } else {
                billionths
            };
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
pub fn earliest(a: Option<Time>, b: Option<Time>) -> Option<Time> {
    a.into_iter().chain(b).min()
}

/// A date, perhaps with a time of day and an offset, in the layouts that RFC 3339 leaves out.
fn written(text: &str) -> Option<DateTime<Utc>> {
    let spaced = text.replacen(
        ['T', 't'],
        " ",
        usize::from(matches!(text.as_bytes().get(10), Some(b'T' | b't'))),
    );
    let text = spaced
        .strip_suffix(" UTC")
        .map_or_else(|| spaced.clone(), |rest| format!("{rest}Z"));
    let layouts = [
        "%Y-%m-%d %H:%M:%S%.f",
        "%Y-%m-%d %H:%M:%S,%3f",
        "%Y-%m-%d %H:%M",
    ];
    if let Some(time) = layouts
        .iter()
        .find_map(|l| DateTime::parse_from_str(&text, &format!("{l} %#z")).ok())
    {
        return Some(time.to_utc());
    }
    let local = layouts
        .iter()
        .find_map(|layout| NaiveDateTime::parse_from_str(&text, layout).ok());
    Some(
        local
            .or_else(|| {
                Some(
                    NaiveDate::parse_from_str(&text, "%Y-%m-%d")
                        .ok()?
                        .and_time(NaiveTime::MIN),
                )
            })?
            .and_utc(),
    )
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
            assert_eq!(
                Time::parse(text),
                Some(Time(1_784_534_400_120_000)),
                "{text}"
            );
        }
        for text in [
            "",
            "yesterday",
            "01/02/2026",
            "1e400",
            "99999999999999999999999",
            "1.x",
        ] {
            assert_eq!(Time::parse(text), None, "{text}");
        }
    }
}
