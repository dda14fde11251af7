//! The cost of each period by model and by label, with its runs and its causes. The page can make no request, so it
//! has all that a reader can pick.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use runlake_core::ops::explain::{Cause, LoadedRun, ModelCall, Shares};
use runlake_core::ops::usage::{Cell, Coverage, Dimension};
use runlake_formats::text::Text;
use runlake_json::time::{MICROS_PER_HOUR, Time};
use serde_json::{Value, json};

use super::rankings::{OWNERS, Ranking, VALUES, parse_labels};
use super::runs::ShownRuns;

/// How many labels can be picked.
const LABELS: usize = 8;
/// What stands for the place of a value that the page does not name, and of none.
const OTHERS: usize = VALUES;
const NO_VALUE: usize = VALUES + 1;
/// How many rises of a period are told with their causes, and how many runs each names.
const RISES: usize = 3;
const RUNS: usize = 3;
/// The length of the whole range, and of the one before it.
const RANGE: &str = "range";

/// The model, or a label.
struct Grouping<'a> {
    name: &'a str,
    values: IndexSet<&'a str>,
}

impl Grouping<'_> {
    fn place(&self, value: Option<&str>) -> usize {
        value.map_or(NO_VALUE, |value| {
            self.values.get_index_of(value).unwrap_or(OTHERS)
        })
    }
}

#[derive(PartialEq, Eq, Hash)]
struct Period {
    length: &'static str,
    name: Cell,
    bounds: (Time, Time),
}

/// Each is a place in its list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Key {
    grouping: usize,
    period: usize,
    value: usize,
}

/// Costs are in billionths of a dollar.
#[derive(Default)]
struct Figures<'a> {
    cost: f64,
    calls: u64,
    runs: u64,
    cost_of_runs: f64,
    causes: Shares,
    /// The cost by model or, for a model, by the first label.
    beside: BTreeMap<usize, f64>,
    /// The dearest runs, each with its cost and calls.
    dearest: Vec<(&'a str, f64, u64)>,
    /// The same for the run whose calls are being added.
    open: Option<(&'a str, f64, u64)>,
}

impl<'a> Figures<'a> {
    fn add(&mut self, run: Option<&'a str>, call: &ModelCall, causes: &Shares, beside: usize) {
        let cost = call.cost.unwrap_or_default().0 as f64;
        self.cost += cost;
        self.calls += 1;
        self.causes.add(causes);
        *self.beside.entry(beside).or_default() += cost;
        if self.open.map(|(id, ..)| id) != run {
            self.close_run();
        }
        if let Some(id) = run {
            let (_, run_cost, calls) = self.open.get_or_insert((id, 0.0, 0));
            *run_cost += cost;
            *calls += 1;
        }
    }

    fn close_run(&mut self) {
        if let Some(run) = self.open.take() {
            self.runs += 1;
            self.cost_of_runs += run.1;
            let place = self.dearest.partition_point(|other| other.1 >= run.1);
            self.dearest.insert(place, run);
            self.dearest.truncate(RUNS);
        }
    }
}

pub(super) struct Periods<'a> {
    /// The lengths of period that can be picked, by their names.
    lengths: Vec<&'static str>,
    coverage: Coverage,
    /// The model comes first.
    groupings: Vec<Grouping<'a>>,
    periods: IndexSet<Period>,
    figures: HashMap<Key, Figures<'a>>,
}

impl<'a> Periods<'a> {
    pub(super) fn new(
        runs: &'a [LoadedRun],
        lengths: Vec<&'static str>,
        models: &'a Ranking,
        labels: &'a [Ranking],
        coverage: Coverage,
    ) -> Self {
        let mut labels = Vec::from_iter(labels.iter().take(LABELS));
        labels.sort_by_key(|label| !OWNERS.contains(&&*label.name));
        let grouping = |ranking: &'a Ranking| Grouping {
            name: &ranking.name,
            values: ranking.names().collect(),
        };
        let mut all = Self {
            lengths,
            coverage,
            groupings: [models].into_iter().chain(labels).map(grouping).collect(),
            periods: Default::default(),
            figures: HashMap::default(),
        };
        for (name, bounds) in ["The whole range", "The range before"]
            .into_iter()
            .zip(coverage.range_and_before().into_iter().flatten())
        {
            all.periods.insert(Period {
                length: RANGE,
                name: Cell::new(Some(name)),
                bounds,
            });
        }
        // Every zone's periods begin on a quarter of an hour.
        let mut periods_by_quarter = HashMap::default();
        for run in runs {
            let mut values_by_names = HashMap::<(&Option<Text>, &Text), Vec<usize>>::default();
            for (call, causes) in run.calls.iter().zip(run.shares()) {
                let Some(time) = call.at.filter(|_| call.is_chosen) else {
                    continue;
                };
                let quarter = time.0.div_euclid(MICROS_PER_HOUR / 4);
                let mut periods = all.ranges_with(time);
                if coverage.range.contains(Some(time)) {
                    periods.extend(
                        &*periods_by_quarter
                            .entry(quarter)
                            .or_insert_with(|| all.periods_of(time)),
                    );
                }
                let values = values_by_names
                    .entry((&call.model, &call.labels))
                    .or_insert_with(|| all.values_of(call));
                for (grouping, &value) in values.iter().enumerate() {
                    let beside = values
                        .get(usize::from(grouping == 0))
                        .copied()
                        .unwrap_or(NO_VALUE);
                    for &period in &periods {
                        let figures = all
                            .figures
                            .entry(Key {
                                grouping,
                                period,
                                value,
                            })
                            .or_default();
                        figures.add(run.id.as_deref(), call, &causes, beside);
                    }
                }
            }
        }
        all.figures.values_mut().for_each(Figures::close_run);
        all
    }

    /// The range or the one before it, which come first among the periods.
    fn ranges_with(&self, time: Time) -> Vec<usize> {
        let ranges = self
            .periods
            .iter()
            .take_while(|period| period.length == RANGE);
        let place = ranges
            .map(|period| period.bounds)
            .position(|(start, end)| (start..end).contains(&time));
        Vec::from_iter(place)
    }

    fn periods_of(&mut self, time: Time) -> Vec<usize> {
        let mut places = Vec::new();
        for &length in &self.lengths {
            let dimension = Dimension::named(length);
            let name = dimension.period_of(time, self.coverage.zone);
            let bounds = dimension
                .bounds(&name, self.coverage.zone)
                .unwrap_or_default();
            places.push(
                self.periods
                    .insert_full(Period {
                        length,
                        name,
                        bounds,
                    })
                    .0,
            );
        }
        places
    }

    /// One for each grouping.
    fn values_of(&self, call: &ModelCall) -> Vec<usize> {
        let labels = parse_labels(&call.labels);
        let of_labels = self.groupings[1..]
            .iter()
            .map(|label| label.place(labels.get(label.name).map(String::as_str)));
        [self.groupings[0].place(call.model.as_deref())]
            .into_iter()
            .chain(of_labels)
            .collect()
    }

    /// For each period the place of the one before it, if that has calls.
    fn periods_before(&self) -> Vec<Option<usize>> {
        let ends = self
            .periods
            .iter()
            .enumerate()
            .map(|(place, period)| ((period.length, period.bounds.1), place));
        let by_end = HashMap::from_iter(ends);
        let before = |(place, period): (usize, &Period)| match period.length {
            RANGE => (place == 0).then_some(1),
            length => by_end.get(&(length, period.bounds.0)).copied(),
        };
        self.periods.iter().enumerate().map(before).collect()
    }

    /// Only the largest rises of each period have their causes and runs on the page, which keeps it small.
    fn largest_rises(&self, before: &[Option<usize>]) -> HashSet<Key> {
        let mut rises = HashMap::<_, Vec<(f64, Key)>>::default();
        for (key, figures) in &self.figures {
            let earlier =
                before[key.period].and_then(|period| self.figures.get(&Key { period, ..*key }));
            let rise = figures.cost - earlier.map_or(0.0, |earlier| earlier.cost);
            rises
                .entry((key.grouping, key.period))
                .or_default()
                .push((rise, *key));
        }
        let mut largest = HashSet::default();
        for mut rises in rises.into_values() {
            rises.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
            largest.extend(
                rises
                    .into_iter()
                    .take(RISES)
                    .filter(|(rise, _)| *rise > 0.0)
                    .map(|(_, key)| key),
            );
        }
        largest
    }

    /// Adds the runs that it names to `shown`.
    pub(super) fn into_json(self, shown: &mut ShownRuns) -> Value {
        // Millionths of a dollar are enough.
        let usd = |nanos: f64| (nanos / 1e3).round() / 1e6;
        let before = self.periods_before();
        let rises = self.largest_rises(&before);
        let nothing = Figures::default();
        let mut rows = Vec::new();
        for (key, now) in BTreeMap::from_iter(&self.figures) {
            let story = rises.contains(key).then(|| {
                let earlier = before[key.period].and_then(|period| self.figures.get(&Key { period, ..*key })).unwrap_or(&nothing);
                now.dearest.iter().for_each(|(id, ..)| shown.add(id));
                json!({
                    "runs": [now.runs, earlier.runs],
                    "costOfRuns": [usd(now.cost_of_runs), usd(earlier.cost_of_runs)],
                    "beside": now.beside.iter().find(|(_, cost)| **cost > now.cost / 2.0).map(|(value, _)| value),
                    "causes": Cause::ALL.map(|cause| usd(now.causes[cause] - earlier.causes[cause])),
                    "dearest": Vec::from_iter(now.dearest.iter().map(|(id, cost, calls)| (id, usd(*cost), calls))),
                })
            });
            rows.push(json!([
                key.grouping,
                key.period,
                key.value,
                usd(now.cost),
                now.calls,
                story
            ]));
        }
        let period_json = |(period, before): (&Period, Option<usize>)| {
            let is_partial = match period.length {
                RANGE => self.coverage.lacks_calls_of(period.bounds),
                _ => self.coverage.is_partial(period.bounds),
            };
            let [start, end] = [period.bounds.0, period.bounds.1].map(|time| time.0 / 1_000);
            json!({"length": period.length, "name": period.name.text(), "start": start, "end": end, "before": before, "isPartial": is_partial})
        };
        let first_call = self.coverage.calls.map(|(first, _)| first);
        json!({
            "firstCall": first_call.map(|time| time.0 / 1_000),
            "since": self.coverage.range.since.map(|time| time.timestamp_millis()),
            "causes": Cause::ALL.map(|cause| cause.names().1),
            "groupings": Vec::from_iter(self.groupings.iter().map(|grouping| json!({"name": grouping.name, "values": Vec::from_iter(&grouping.values)}))),
            "others": OTHERS,
            "list": Vec::from_iter(self.periods.iter().zip(before).map(period_json)),
            "rows": rows,
        })
    }
}
