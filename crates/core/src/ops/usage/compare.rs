//! Setting the calls of a period beside those of the period before, and saying where the change in cost came from.
//!
//! The earlier calls are moved forward by one period, and then fall into the same groups as the later ones.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::TimestampMicrosecondType;
use chrono::{DateTime, Datelike, Months, NaiveDateTime, NaiveTime, TimeDelta, TimeZone, Utc};
use chrono_tz::Tz;
use runlake_formats::rows::Call;
use runlake_json::time::Time;
use runlake_store::schema::Stored;
use runlake_store::{Error, Result};

use super::{Dimension, Sums, UsageTable};
use crate::price::Prices;
use crate::time::TimeRange;

/// What the priced calls of a group would have cost without a cache. Each pair is for the input and the output.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Basis {
    tokens: [f64; 2],
    cost: [f64; 2],
}

impl Basis {
    pub(super) fn add(&mut self, other: &Self) {
        for side in 0..2 {
            self.tokens[side] += other.tokens[side];
            self.cost[side] += other.cost[side];
        }
    }
}

/// The length of a period. Months and days are those of the zone's calendar.
#[derive(Clone, Copy)]
enum Length {
    Months(u32),
    Days(i64),
    Exactly(TimeDelta),
}

impl Length {
    /// That of a range. One without an end is taken to last until the end of the month or day.
    fn from_range(since: DateTime<Utc>, until: Option<DateTime<Utc>>, zone: Tz) -> Self {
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

    fn after(self, time: Time, zone: Tz) -> Option<Time> {
        let local = time.utc().with_timezone(&zone).naive_local();
        let later = match self {
            Self::Months(months) => local.checked_add_months(Months::new(months))?,
            Self::Days(days) => local.checked_add_signed(TimeDelta::try_days(days)?)?,
            Self::Exactly(length) => return Some(time.utc().checked_add_signed(length)?.into()),
        };
        // The clocks may skip that time.
        let on_clocks = |time: NaiveDateTime| zone.from_local_datetime(&time).earliest();
        Some(
            on_clocks(later)
                .or_else(|| on_clocks(later + TimeDelta::hours(1)))?
                .to_utc()
                .into(),
        )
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

pub(super) struct Comparison<'a> {
    prices: &'a Prices<'a>,
    range: TimeRange,
    zone: Tz,
    length: Length,
}

impl Dimension {
    fn length(&self) -> Option<Length> {
        match self {
            Self::Hour => Some(Length::Exactly(TimeDelta::hours(1))),
            Self::Day => Some(Length::Days(1)),
            Self::Week => Some(Length::Days(7)),
            Self::Month => Some(Length::Months(1)),
            Self::Column(_) | Self::Label(_) => None,
        }
    }
}

impl<'a> Comparison<'a> {
    pub(super) fn new(
        prices: &'a Prices<'a>,
        range: TimeRange,
        dimensions: &[Dimension],
        zone: Tz,
    ) -> Result<Self> {
        let of_range = || Some(Length::from_range(range.since?, range.until, zone));
        let length = dimensions
            .iter()
            .rev()
            .find_map(Dimension::length)
            .or_else(of_range);
        let length = length.ok_or_else(|| Error::invalid("there is no period to compare: give a start, as in --since last-month, or group by a period"))?;
        Ok(Self {
            prices,
            range,
            zone,
            length,
        })
    }

    /// The calls of `batch` that may be in the range, each with its basis.
    pub(super) fn present(&self, batch: &RecordBatch) -> Result<(RecordBatch, Vec<Basis>)> {
        self.select(batch, batch.clone(), |time| {
            time.is_none() || self.range.contains(time)
        })
    }

    /// The same for the period before, moved forward.
    pub(super) fn past(&self, batch: &RecordBatch) -> Result<(RecordBatch, Vec<Basis>)> {
        let place = batch.schema().index_of("created_at")?;
        let times = batch
            .column(place)
            .as_primitive::<TimestampMicrosecondType>();
        let moved = times.unary_opt::<_, TimestampMicrosecondType>(|time| {
            Some(self.length.after(Time(time), self.zone)?.0)
        });
        let mut columns = batch.columns().to_vec();
        columns[place] = Arc::new(moved.with_data_type(times.data_type().clone()));
        // A period that is under way is compared with as much of the one before.
        let end = self.range.until.is_none().then(Time::now);
        self.select(
            batch,
            RecordBatch::try_new(batch.schema(), columns)?,
            |time| {
                time.is_some()
                    && self.range.contains(time)
                    && end.is_none_or(|end| time <= Some(end))
            },
        )
    }

    /// The rows of `shown` whose time `is_wanted`, each with the basis of its call in `batch`.
    fn select(
        &self,
        batch: &RecordBatch,
        shown: RecordBatch,
        is_wanted: impl Fn(Option<Time>) -> bool,
    ) -> Result<(RecordBatch, Vec<Basis>)> {
        let times = shown
            .column(shown.schema().index_of("created_at")?)
            .as_primitive::<TimestampMicrosecondType>();
        let wanted: BooleanArray = times
            .iter()
            .map(|time| Some(is_wanted(time.map(Time))))
            .collect();
        let mut pricer = self.prices.pricer();
        let basis = |call: &Call| {
            let Some(cost) = call.cost_usd else {
                return Basis::default();
            };
            Basis {
                tokens: [call.input_tokens, call.output_tokens]
                    .map(|count| count.unwrap_or(0) as f64),
                cost: pricer.without_cache(call).unwrap_or([cost.0 as f64, 0.0]),
            }
        };
        let bases = Call::decode(&filter_record_batch(batch, &wanted)?)?
            .iter()
            .map(basis)
            .collect();
        Ok((filter_record_batch(&shown, &wanted)?, bases))
    }

    pub(super) fn finish(&self, table: &mut UsageTable, dimensions: &[Dimension]) {
        let before = table.before.get_or_insert_default();
        // Without an end to the range, the last period that has calls is the last.
        for (place, _) in dimensions
            .iter()
            .enumerate()
            .filter(|(_, dimension)| dimension.length().is_some() && self.range.until.is_none())
        {
            let last = table
                .groups
                .keys()
                .map(|cells| &cells[place])
                .filter(|cell| cell.text().is_some())
                .max();
            before.retain(|cells, _| Some(&cells[place]) <= last);
        }
        table
            .scope
            .push(format!("compared with {} earlier", self.length));
    }
}

/// How much of the change in cost came from more calls, larger calls, less caching and other rates, in
/// billionths of a dollar. Each is changed in that order, with those after it as they were before.
pub(super) fn causes(before: &Sums, now: &Sums) -> [i128; 4] {
    let change = now.cost - before.cost;
    let [calls_before, calls] = [before, now].map(|sums| (sums.calls - sums.unpriced) as f64);
    if calls_before == 0.0 || calls == 0.0 {
        return [change, 0, 0, 0];
    }
    let ratio = |part: f64, whole: f64| (whole > 0.0).then(|| part / whole);
    let rate = |sums: &Sums, side: usize| ratio(sums.basis.cost[side], sums.basis.tokens[side]);
    // The share of the input's full price that was paid.
    let paid = |sums: &Sums| {
        ratio(sums.cost as f64 - sums.basis.cost[1], sums.basis.cost[0]).unwrap_or(1.0)
    };
    let [input, output] = [0, 1]
        .map(|side| now.basis.tokens[side] * rate(before, side).or(rate(now, side)).unwrap_or(0.0));
    let steps = [
        before.cost as f64 * calls / calls_before,
        input * paid(before) + output,
        input * paid(now) + output,
    ];
    let [with_calls, with_sizes, with_cache] = steps.map(|cost| cost.round() as i128);
    [
        with_calls - before.cost,
        with_sizes - with_calls,
        with_cache - with_sizes,
        now.cost - with_cache,
    ]
}
