//! Ranges of time, and times that a person typed.

use std::ops::{Bound, RangeBounds};

use chrono::{
    DateTime, Datelike, Days, Months, NaiveDate, NaiveDateTime, TimeDelta, TimeZone, Utc, Weekday,
};
use runlake_json::time::Time;
use runlake_store::{Error, Result};
use serde::{Deserialize, Serialize};

/// Reads a time that a person typed. Without an offset it is in `zone`, and a period stands for its start.
pub fn parse_argument(
    text: &str,
    zone: &impl TimeZone,
    now: DateTime<Utc>,
) -> Result<DateTime<Utc>> {
    let text = text.trim();
    let today = now.with_timezone(zone).date_naive();
    let this_month = today.with_day(1);
    let in_zone = |local: NaiveDateTime| {
        // Where clocks skip that time, the first one after it.
        let mut later = (0..=96).map(|quarters| local + TimeDelta::minutes(15 * quarters));
        later
            .find_map(|local| zone.from_local_datetime(&local).earliest())
            .map(|time| time.to_utc())
    };
    let start_of = |day: Option<NaiveDate>| in_zone(day?.into());
    let latest =
        |weekday| today.checked_sub_days(Days::new(today.weekday().days_since(weekday).into()));
    let is_number = text.bytes().all(|byte| byte.is_ascii_digit());
    let days_ago = text
        .strip_suffix('d')
        .and_then(|days| days.parse::<u16>().ok());
    let has_offset = text.ends_with(['Z', 'z'])
        || text.ends_with("UTC")
        || text.get(10..).is_some_and(|time| time.contains(['+', '-']));
    let time = match (text, days_ago) {
        ("today", _) => start_of(Some(today)),
        ("yesterday", _) => start_of(today.pred_opt()),
        ("this-week", _) => start_of(latest(Weekday::Mon)),
        ("last-week", _) => {
            start_of(latest(Weekday::Mon).and_then(|day| day.checked_sub_days(Days::new(7))))
        }
        _ if let Ok(weekday) = text.parse() => start_of(latest(weekday)),
        ("this-month", _) => start_of(this_month),
        ("last-month", _) => {
            start_of(this_month.and_then(|day| day.checked_sub_months(Months::new(1))))
        }
        (_, Some(days)) => Some(now - TimeDelta::days(days.into())),
        _ if is_number && text.len() == 4 => start_of(format!("{text}-01-01").parse().ok()),
        // A shorter number is more likely a mistake than an epoch time.
        _ if !text.contains('-') && text.len() < 9 => None,
        _ if !text.contains('-') => Time::parse(text).map(Time::utc),
        _ if has_offset => Time::parse(text).map(Time::utc),
        _ => Time::parse(text)
            .or_else(|| Time::parse(&format!("{text}-01")))
            .and_then(|time| in_zone(time.utc().naive_utc())),
    };
    time.ok_or_else(|| Error::invalid("not a time; write 2026, 2026-07, 2026-07-20, 2026-07-20T08:00:00+02:00, today, monday, this-week, last-week, this-month, last-month or 30d"))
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
    /// Fails if it ends before it starts.
    pub fn check(&self) -> Result<()> {
        match self.since.zip(self.until) {
            Some((since, until)) if until < since => Err(Error::invalid(format!(
                "the range ends at {until}, before it starts at {since}"
            ))),
            _ => Ok(()),
        }
    }

    pub fn contains(&self, time: Option<Time>) -> bool {
        self.overlaps(time.map(|time| (time, time)))
    }

    /// Whether any time from the first to the last of `span` is in the range.
    pub fn overlaps(&self, span: Option<(Time, Time)>) -> bool {
        span.map_or(*self == Self::default(), |(first, last)| {
            self.since.is_none_or(|since| last >= since.into())
                && self.until.is_none_or(|until| first < until.into())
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
