//! Lengths of time: months, days and microseconds, each on its own.

use std::fmt;

use runlake_json::time::{MICROS_PER_DAY, MICROS_PER_HOUR};
use runlake_store::Result;

use super::digits::{fraction, split_while};
use super::out_of_range;

pub(super) const MICROS_PER_SECOND: i64 = 1_000_000;
pub(super) const MICROS_PER_MINUTE: i64 = 60 * MICROS_PER_SECOND;

/// The spellings of each unit, and its length.
const UNITS: [(&str, Interval); 12] = [
    (
        "microseconds microsecond us usec usecs",
        Interval::micros(1),
    ),
    (
        "milliseconds millisecond ms msec msecs",
        Interval::micros(1_000),
    ),
    (
        "seconds second s sec secs",
        Interval::micros(MICROS_PER_SECOND),
    ),
    (
        "minutes minute m min mins",
        Interval::micros(MICROS_PER_MINUTE),
    ),
    ("hours hour h hr hrs", Interval::micros(MICROS_PER_HOUR)),
    ("days day d", Interval::days(1)),
    ("weeks week w", Interval::days(7)),
    ("months month mon mons", Interval::months(1)),
    ("quarter qtr", Interval::months(3)),
    ("years year y yr yrs", Interval::months(12)),
    ("decades decade", Interval::months(120)),
    ("centuries century", Interval::months(1200)),
];

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Interval {
    pub(crate) months: i32,
    pub(crate) days: i32,
    pub(crate) micros: i64,
}

/// The full, singular name of a unit or field. One that is no unit of an interval stays as it is.
pub(super) fn unit_name(spelling: &str) -> std::borrow::Cow<'_, str> {
    const COMMON: [&str; 8] = [
        "day", "month", "week", "hour", "year", "epoch", "minute", "dow",
    ];
    if COMMON.contains(&spelling) {
        return spelling.into();
    }
    let lower = spelling.to_ascii_lowercase();
    match UNITS
        .iter()
        .find(|(names, _)| names.split(' ').any(|name| name == lower))
    {
        Some((names, _)) if names.starts_with("quarter") => "quarter".into(),
        Some((names, _)) => names.split(' ').nth(1).unwrap_or_default().into(),
        None => lower.into(),
    }
}

impl Interval {
    pub(super) const fn micros(micros: i64) -> Self {
        Self {
            months: 0,
            days: 0,
            micros,
        }
    }

    pub(super) const fn days(days: i32) -> Self {
        Self {
            months: 0,
            days,
            micros: 0,
        }
    }

    const fn months(months: i32) -> Self {
        Self {
            months,
            days: 0,
            micros: 0,
        }
    }

    /// The time between two moments: whole days of 24 hours, and the rest.
    pub(super) fn between(micros: i64) -> Self {
        Self {
            months: 0,
            days: (micros / MICROS_PER_DAY) as i32,
            micros: micros % MICROS_PER_DAY,
        }
    }

    /// Its length for comparisons, with 30 days to a month.
    pub(crate) fn length(self) -> i128 {
        (i128::from(self.months) * 30 + i128::from(self.days)) * i128::from(MICROS_PER_DAY)
            + i128::from(self.micros)
    }

    pub(super) fn plus(self, other: Self) -> Result<Self> {
        let sum = || {
            Some(Self {
                months: self.months.checked_add(other.months)?,
                days: self.days.checked_add(other.days)?,
                micros: self.micros.checked_add(other.micros)?,
            })
        };
        sum().ok_or_else(|| out_of_range("interval"))
    }

    pub(super) fn negated(self) -> Self {
        Self {
            months: self.months.saturating_neg(),
            days: self.days.saturating_neg(),
            micros: self.micros.saturating_neg(),
        }
    }

    /// Each part times or over a number. What is left of a month becomes days, and of a day, hours.
    pub(super) fn scaled(self, scale: impl Fn(f64) -> f64) -> Result<Self> {
        let tidy = |value: f64| (value * 1e6).round() / 1e6;
        let months = scale(self.months.into());
        let days = scale(self.days.into());
        let of_months = tidy(months.fract() * 30.0);
        let seconds = tidy((days.fract() + of_months.fract()) * 86_400.0);
        let days = days.trunc() + of_months.trunc() + (seconds / 86_400.0).trunc();
        let micros = (scale(self.micros as f64) + seconds % 86_400.0 * 1e6).round_ties_even();
        if !(months.abs() < 2e9 && days.abs() < 2e9 && micros.abs() < 9e18) {
            return Err(out_of_range("interval"));
        }
        Ok(Self {
            months: months as i32,
            days: days as i32,
            micros: micros as i64,
        })
    }

    /// Reads `1 day 02:30:00`, `90min`, `3 weeks ago` or `P1DT2H`. A bare number is seconds.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let text = text.trim().trim_start_matches('@').to_ascii_lowercase();
        let text = match text.strip_prefix('p') {
            Some(iso) => {
                let (date, time) = iso.split_once('t').unwrap_or((iso, ""));
                date.replace('m', "mon") + time
            }
            None => text,
        };
        let (mut rest, is_past) = text
            .strip_suffix("ago")
            .map_or((&*text, false), |rest| (rest, true));
        let mut sum = None::<Self>;
        while !rest.trim().is_empty() {
            let (number, after) = split_while(rest.trim_start(), |c| {
                c.is_ascii_digit() || "+-.:".contains(c)
            });
            let (unit, after) = split_while(after.trim_start(), |c| c.is_ascii_alphabetic());
            rest = after;
            let part = if number.contains(':') && unit.is_empty() {
                Self::micros(clock(number)?)
            } else {
                let unit = if !unit.is_empty() {
                    unit
                } else if rest.contains(':') {
                    "day"
                } else {
                    "second"
                };
                let (_, length) = UNITS
                    .iter()
                    .find(|(names, _)| names.split(' ').any(|name| name == unit))?;
                let count: f64 = number.parse().ok()?;
                match length.months {
                    12.. => Self::months((count * f64::from(length.months)).round() as i32),
                    _ => length.scaled(|part| part * count).ok()?,
                }
            };
            sum = Some(sum.unwrap_or_default().plus(part).ok()?);
        }
        if is_past { sum.map(Self::negated) } else { sum }
    }
}

/// The microseconds of `-2:30` or `02:30:15.5`.
pub(super) fn clock(text: &str) -> Option<i64> {
    let mut parts = text.trim_start_matches(['+', '-']).splitn(3, ':');
    let hours: u32 = parts
        .next()?
        .parse()
        .ok()
        .filter(|hours| *hours < 1 << 30)?;
    let minutes: u32 = parts.next()?.parse().ok().filter(|minutes| *minutes < 60)?;
    let seconds: f64 = parts
        .next()
        .unwrap_or("0")
        .parse()
        .ok()
        .filter(|seconds| (0.0..=60.0).contains(seconds))?;
    let micros = i64::from(hours) * MICROS_PER_HOUR
        + i64::from(minutes) * MICROS_PER_MINUTE
        + (seconds * 1e6).round() as i64;
    Some(if text.starts_with('-') {
        -micros
    } else {
        micros
    })
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::new();
        let mut follows_negative = false;
        for (count, unit) in [
            (self.months / 12, "year"),
            (self.months % 12, "mon"),
            (self.days, "day"),
        ] {
            if count != 0 {
                let sign = if follows_negative && count > 0 {
                    "+"
                } else {
                    ""
                };
                parts.push(format!(
                    "{sign}{count} {unit}{}",
                    if count == 1 { "" } else { "s" }
                ));
                follows_negative = count < 0;
            }
        }
        if self.micros != 0 || parts.is_empty() {
            let sign = if self.micros < 0 {
                "-"
            } else if follows_negative {
                "+"
            } else {
                ""
            };
            let seconds = self.micros.unsigned_abs() / 1_000_000;
            let rest = fraction((self.micros.unsigned_abs() % 1_000_000) as u32);
            parts.push(format!(
                "{sign}{:02}:{:02}:{:02}{rest}",
                seconds / 3_600,
                seconds / 60 % 60,
                seconds % 60
            ));
        }
        f.write_str(&parts.join(" "))
    }
}
