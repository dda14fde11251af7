//! Periods: their lengths, and whether the range and the data cover all of one.

use chrono::{
    DateTime, Datelike, Months, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, TimeZone, Utc,
};
use chrono_tz::Tz;
use runlake_json::time::{MICROS_PER_DAY, Time};

use super::{Cell, Dimension};
use crate::time::TimeRange;

/// The length of a period. Months and days are those of the zone's calendar.
#[derive(Clone, Copy)]
pub(super) enum Length {
    Months(u32),
    Days(i64),
    Exactly(TimeDelta),
}

impl Length {
    /// That of a range. One without an end is taken to last until the end of the month or day.
    pub(super) fn from_range(since: DateTime<Utc>, until: Option<DateTime<Utc>>, zone: Tz) -> Self {
        let [start, end] = [since, until.unwrap_or_else(Utc::now).max(since)]
            .map(|time| time.with_timezone(&zone).naive_local());
        let is_day = |time: NaiveDateTime| time.time() == NaiveTime::MIN;
        let is_month = |time: NaiveDateTime| is_day(time) && time.day() == 1;
        let month = |time: NaiveDateTime| 12 * time.year() + time.month() as i32;
        let is_open = until.is_none();
        if is_month(start) && (is_open || is_month(end)) {
            Self::Months((month(end) - month(start)) as u32 + u32::from(is_open))
        } else if is_day(start) && (is_open || is_day(end)) {
            Self::Days((end - start).num_days() + i64::from(is_open))
        } else {
            Self::Exactly(until.unwrap_or_else(Utc::now) - since)
        }
    }

    pub(super) fn after(self, time: Time, zone: Tz) -> Option<Time> {
        self.moved(time, 1, zone)
    }

    pub(super) fn before(self, time: Time, zone: Tz) -> Option<Time> {
        self.moved(time, -1, zone)
    }

    fn moved(self, time: Time, sign: i32, zone: Tz) -> Option<Time> {
        let local = time.utc().with_timezone(&zone).naive_local();
        let moved = match self {
            Self::Months(months) if sign > 0 => local.checked_add_months(Months::new(months))?,
            Self::Months(months) => local.checked_sub_months(Months::new(months))?,
            Self::Days(days) => local.checked_add_signed(TimeDelta::try_days(days)? * sign)?,
            Self::Exactly(length) => {
                return Some(time.utc().checked_add_signed(length * sign)?.into());
            }
        };
        on_clocks(moved, zone)
    }
}

impl std::fmt::Display for Length {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (count, unit) = match *self {
            Self::Months(months) => (months.into(), "month"),
            Self::Days(days) => (days, "day"),
            Self::Exactly(length) => (length.num_hours(), "hour"),
        };
        f.write_str(&runlake_formats::text::counted(count, unit))
    }
}

/// The clocks may skip that time.
fn on_clocks(local: NaiveDateTime, zone: Tz) -> Option<Time> {
    let exactly = |time: NaiveDateTime| zone.from_local_datetime(&time).earliest();
    let time = exactly(local).or_else(|| exactly(local + TimeDelta::hours(1)))?;
    Some(time.to_utc().into())
}

impl Dimension {
    pub(super) fn length(&self) -> Option<Length> {
        match self {
            Self::Hour => Some(Length::Exactly(TimeDelta::hours(1))),
            Self::Day => Some(Length::Days(1)),
            Self::Week => Some(Length::Days(7)),
            Self::Month => Some(Length::Months(1)),
            Self::Column(_) | Self::RootRun | Self::Session | Self::Label(_) => None,
        }
    }

    /// The start and the end of the period that `cell` names.
    pub fn bounds(&self, cell: &Cell, zone: Tz) -> Option<(Time, Time)> {
        let name = cell.text()?;
        let start = match self {
            Self::Hour => Time::parse(name)?,
            Self::Month => on_clocks(format!("{name}-01").parse::<NaiveDate>().ok()?.into(), zone)?,
            _ => on_clocks(name.parse::<NaiveDate>().ok()?.into(), zone)?,
        };
        Some((start, self.length()?.after(start, zone)?))
    }
}

/// The time of which the calls are known.
#[derive(Clone, Copy)]
pub struct Coverage {
    pub range: TimeRange,
    /// The times of the first call and of the last, whatever the range.
    pub calls: Option<(Time, Time)>,
    pub zone: Tz,
}

impl Coverage {
    /// If the range has a start: the range, and what `--compare` sets it beside.
    pub fn range_and_before(&self) -> Option<[(Time, Time); 2]> {
        let since = self.range.since?;
        let length = Length::from_range(since, self.range.until, self.zone);
        let (start, end) = (
            since.into(),
            self.range.until.map_or_else(Time::now, Time::from),
        );
        let before = |time| length.before(time, self.zone);
        Some([(start, end), (before(start)?, before(end)?.min(start))])
    }

    /// Whether some of a period lies outside it.
    pub fn is_partial(&self, period: (Time, Time)) -> bool {
        self.cuts(period) || self.lacks_calls_of(period)
    }

    /// Whether the range leaves out some of a period, or that is not over yet.
    pub(super) fn cuts(&self, (start, end): (Time, Time)) -> bool {
        self.range.since.is_some_and(|since| start < since.into())
            || self.range.until.is_some_and(|until| end > until.into())
            || end > Time::now()
    }

    /// Whether the calls begin or end inside a period. Less than a day without calls shows nothing.
    pub fn lacks_calls_of(&self, (start, end): (Time, Time)) -> bool {
        self.calls.is_none_or(|(first, last)| {
            let slack = (end.0 - start.0).min(MICROS_PER_DAY);
            first.0 - start.0 >= slack || end.0 - last.0 > slack
        })
    }
}

/// The span of time that has both.
pub(super) fn spanning(a: Option<(Time, Time)>, b: Option<(Time, Time)>) -> Option<(Time, Time)> {
    a.into_iter()
        .chain(b)
        .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}
