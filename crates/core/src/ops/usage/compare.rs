//! Setting the calls of a period beside those of the period before, and saying where the change in cost came from.
//!
//! The earlier calls are moved forward by one period, and then fall into the same groups as the later ones.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::TimestampMicrosecondType;
use chrono_tz::Tz;
use runlake_formats::rows::Call;
use runlake_json::time::Time;
use runlake_store::schema::Stored;
use runlake_store::{Error, Result};

use super::period::{Coverage, Length};
use super::{Cell, Dimension, Sums, UsageTable};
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

pub(super) struct Comparison<'a> {
    prices: &'a Prices<'a>,
    range: TimeRange,
    zone: Tz,
    length: Length,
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
        for cells in table.groups.keys().chain(before.keys()) {
            if let Some(partial) = self.partial(cells, dimensions, table.times) {
                table.partial.insert(cells.clone(), partial);
            }
        }
        table
            .scope
            .push(format!("compared with {} earlier", self.length));
    }

    /// Which of the two periods of a row are covered only in part.
    fn partial(
        &self,
        cells: &[Cell],
        dimensions: &[Dimension],
        calls: Option<(Time, Time)>,
    ) -> Option<&'static str> {
        let zone = self.zone;
        let mut columns = dimensions.iter().zip(cells);
        let (start, end) = match columns.rfind(|(dimension, _)| dimension.length().is_some()) {
            Some((period, cell)) => period.bounds(cell, zone)?,
            None => {
                let start = self.range.since?.into();
                (start, self.length.after(start, zone)?)
            }
        };
        let before = (self.length.before(start, zone)?, start);
        let coverage = Coverage {
            range: self.range,
            calls,
            zone,
        };
        // The range cuts the period before as it cuts this one.
        let is_cut = coverage.cuts((start, end));
        match [(start, end), before].map(|period| is_cut || coverage.lacks_calls_of(period)) {
            [true, true] => Some("both"),
            [true, false] => Some("this period"),
            [false, true] => Some("period before"),
            [false, false] => None,
        }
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
