//! Ranges of time, and times that a person typed.

use std::ops::{Bound, RangeBounds};

use chrono::{DateTime, TimeDelta, Utc};
pub use runlake_models::time::{MICROS_PER_DAY, MICROS_PER_HOUR, Time, earliest};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Reads a time that a person typed. A short number is more likely a year than an epoch time, and is refused.
pub fn parse_argument(text: &str) -> Result<DateTime<Utc>> {
    let time = Time::parse(text)
        .filter(|_| text.len() >= 9)
        .or_else(|| Time::parse(&format!("{text}-01")));
    time.map(Time::utc).ok_or_else(|| {
        Error::invalid("not a time; write 2026-07, 2026-07-20 or 2026-07-20T08:00:00+02:00")
    })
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
