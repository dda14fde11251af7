//! The token and cost table as Arrow and as text.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use runlake_formats::text::{counted, grouped};
use runlake_store::Result;

use super::compare::causes;
use super::{COST_PARTS, Cell, Sums, TOKENS, UsageTable};
use crate::money::{dollars, money_column, signed_dollars};
use crate::text_table::with_total;
use crate::wording::printable;

impl Sums {
    /// A sum of counts, which is unknown if no call has any.
    fn count(&self, column: usize) -> Option<i64> {
        self.is_counted[column].then_some(self.tokens[column])
    }

    fn cost_part(&self, place: usize) -> Option<i128> {
        self.known_cost().map(|_| self.cost_parts[place])
    }

    pub fn known_cost(&self) -> Option<i128> {
        (self.unpriced < self.calls).then_some(self.cost)
    }
}

/// The columns that say where a change came from, and their headings.
const CAUSES: [(&str, &str); 4] = [
    ("from_calls_usd", "more calls"),
    ("from_size_usd", "larger calls"),
    ("from_caching_usd", "less caching"),
    ("from_rates_usd", "other rates"),
];

/// A row of the table.
#[derive(Default)]
pub struct Line {
    pub cells: Vec<Cell>,
    pub now: Sums,
    pub before: Sums,
    /// See [`causes`].
    pub causes: [i128; 4],
    /// Which of its two periods the range or the data covers only in part.
    pub partial: Option<&'static str>,
}

impl Line {
    pub fn change(&self) -> i128 {
        self.now.cost - self.before.cost
    }

    fn percent(&self) -> Option<f64> {
        (self.before.cost > 0).then(|| 100.0 * self.change() as f64 / self.before.cost as f64)
    }
}

/// A period without calls has cost nothing, and one with only unpriced calls is unknown.
fn compared_cost(sums: &Sums) -> Option<i128> {
    sums.known_cost().or((sums.calls == 0).then_some(0))
}

impl UsageTable {
    /// In the order of the groups or, in a comparison, with the largest change first.
    #[doc(hidden)]
    pub fn lines(&self) -> Vec<Line> {
        let mut lines = BTreeMap::<&Vec<Cell>, Line>::new();
        for (cells, sums) in &self.groups {
            lines.entry(cells).or_default().now = *sums;
        }
        for (cells, sums) in self.before.iter().flatten() {
            lines.entry(cells).or_default().before = *sums;
        }
        let whole = |(cells, line): (&Vec<Cell>, Line)| Line {
            cells: cells.clone(),
            causes: causes(&line.before, &line.now),
            partial: self.partial.get(cells).copied(),
            ..line
        };
        let mut lines: Vec<Line> = lines.into_iter().map(whole).collect();
        if self.before.is_some() {
            lines.sort_by_key(|line| Reverse(line.change().abs()));
        }
        lines
    }

    #[doc(hidden)]
    pub fn total_line(&self, lines: &[Line]) -> Line {
        let mut total = Line {
            cells: vec![Cell::Unknown; self.names.len()],
            ..Line::default()
        };
        for line in lines {
            total.now.add(&line.now);
            total.before.add(&line.before);
        }
        // Sums of the rows' causes would depend on how the calls are grouped.
        total.causes = causes(&total.before, &total.now);
        let marks = lines.iter().filter_map(|line| line.partial);
        total.partial = marks.reduce(|one, other| if one == other { one } else { "both" });
        total
    }

    /// The rows that cost more than `usd`, each as its values and its cost.
    pub fn over_budget(&self, usd: f64) -> Vec<String> {
        let limit = (usd * 1e9).round() as i128;
        let describe = |(cells, sums): (&Vec<Cell>, &Sums)| {
            let names: Vec<_> = cells
                .iter()
                .map(|cell| cell.text().unwrap_or("(none)"))
                .collect();
            let name = if names.is_empty() {
                "the total".into()
            } else {
                names.join(", ")
            };
            format!("{}: {}", printable(&name), dollars(sums.cost, 4))
        };
        self.groups
            .iter()
            .filter(|(_, sums)| sums.cost > limit)
            .map(describe)
            .collect()
    }

    /// Why the costs may be higher than the table shows, so that it cannot vouch for any budget. A sentence each.
    pub fn unknown_costs(&self) -> Vec<String> {
        let total = self.total();
        let mut reasons = Vec::new();
        if total.unpriced > total.uncounted {
            let calls = counted(total.unpriced - total.uncounted, "call");
            reasons.push(format!("{calls} unpriced; give the model a price in the settings, or leave it out with --where"));
        }
        if total.uncounted > 0 {
            let calls = counted(total.uncounted, "call");
            reasons.push(format!("{calls} uncounted, and so unpriced; leave such out with --where 'total_tokens IS NOT NULL'"));
        }
        if self.left_out > 0 {
            let calls = counted(self.left_out, "call");
            reasons.push(format!("{calls} without a time may be in the range; leave such out with --where 'created_at IS NOT NULL'"));
        }
        if self.unread > 0 {
            reasons.push(format!(
                "{}; describe them under [[types]] in the settings",
                super::unread(self.unread)
            ));
        }
        reasons
    }

    /// One row for each group: its values, `calls`, the token sums, `cost_usd`, and `unpriced_calls`,
    /// `uncounted_calls` and `timeless_calls`. A sum is null where no call of the group has a value.
    ///
    /// A split adds `input_usd`, `cache_read_usd`, `cache_write_usd`, `output_usd` and `other_usd`. At the rates of
    /// another model, `actual_cost_usd` is what the calls really cost.
    ///
    /// A comparison adds `calls_before`, `cost_before_usd`, `change_usd` and `change_percent`, and the parts of
    /// that change: `from_calls_usd`, `from_size_usd`, `from_caching_usd` and `from_rates_usd`. Its `partial`
    /// is `this period`, `period before` or `both` where the range or the data covers only part of those.
    pub fn to_batch(&self) -> Result<RecordBatch> {
        self.batch_of(&self.lines())
    }

    pub(super) fn batch_of(&self, lines: &[Line]) -> Result<RecordBatch> {
        let numbers = |value: &dyn Fn(&Line) -> Option<i64>| {
            Arc::new(lines.iter().map(value).collect::<Int64Array>()) as ArrayRef
        };
        let money = |value: &dyn Fn(&Line) -> Option<i128>| money_column(lines.iter().map(value));
        let is_comparison = self.before.is_some();
        let mut columns: Vec<(&str, ArrayRef)> = Vec::new();
        for (place, name) in self.names.iter().enumerate() {
            columns.push((
                name,
                Arc::new(
                    lines
                        .iter()
                        .map(|line| line.cells[place].text())
                        .collect::<StringArray>(),
                ),
            ));
        }
        columns.push(("calls", numbers(&|line| Some(line.now.calls))));
        for (place, name) in TOKENS.into_iter().enumerate() {
            columns.push((name, numbers(&|line| line.now.count(place))));
        }
        columns.push((
            "cost_usd",
            money(&|line| {
                if is_comparison {
                    compared_cost(&line.now)
                } else {
                    line.now.known_cost()
                }
            }),
        ));
        if self.is_split {
            for (place, (name, _)) in COST_PARTS.into_iter().enumerate() {
                columns.push((name, money(&|line| line.now.cost_part(place))));
            }
        }
        if self.as_model.is_some() {
            columns.push(("actual_cost_usd", money(&|line| line.now.actual_cost)));
        }
        if is_comparison {
            columns.push(("calls_before", numbers(&|line| Some(line.before.calls))));
            columns.push((
                "cost_before_usd",
                money(&|line| compared_cost(&line.before)),
            ));
            columns.push(("change_usd", money(&|line| Some(line.change()))));
            columns.push((
                "change_percent",
                Arc::new(lines.iter().map(Line::percent).collect::<Float64Array>()),
            ));
            for (place, (name, _)) in CAUSES.into_iter().enumerate() {
                columns.push((name, money(&|line| Some(line.causes[place]))));
            }
            let partial = StringArray::from_iter(lines.iter().map(|line| line.partial));
            columns.push(("partial", Arc::new(partial)));
        }
        columns.push(("unpriced_calls", numbers(&|line| Some(line.now.unpriced))));
        columns.push(("uncounted_calls", numbers(&|line| Some(line.now.uncounted))));
        columns.push(("timeless_calls", numbers(&|line| Some(line.now.timeless))));
        Ok(RecordBatch::try_from_iter_with_nullable(
            columns
                .into_iter()
                .map(|(name, column)| (name, column, true)),
        )?)
    }

    /// Cents, unless that would show a real cost as nothing.
    pub(super) fn places(&self) -> u32 {
        let mut all = self
            .groups
            .values()
            .chain(self.before.iter().flat_map(BTreeMap::values));
        if all.any(|sums| (1..100_000_000).contains(&sums.cost)) {
            4
        } else {
            2
        }
    }

    /// The headings of the figures of `line`, each with its text.
    fn figures(&self, line: &Line, places: u32) -> Vec<(&'static str, String)> {
        let cost =
            |cost: Option<i128>| cost.map_or_else(|| "-".into(), |cost| dollars(cost, places));
        let signed = |cost: i128| signed_dollars(cost, places);
        let mut figures = vec![("calls", grouped(line.now.calls))];
        if self.before.is_some() {
            figures.extend([
                ("cost", cost(compared_cost(&line.now))),
                ("before", cost(compared_cost(&line.before))),
                ("change", signed(line.change())),
                (
                    "%",
                    line.percent()
                        .map_or("-".into(), |percent| format!("{percent:+.0}%")),
                ),
            ]);
            figures.extend(
                CAUSES
                    .iter()
                    .zip(line.causes)
                    .map(|((_, heading), cost)| (*heading, signed(cost))),
            );
            if !self.partial.is_empty() {
                figures.push(("partial", line.partial.unwrap_or_default().into()));
            }
        } else if self.is_split {
            for (place, (_, heading)) in COST_PARTS.into_iter().enumerate() {
                figures.push((heading, cost(line.now.cost_part(place))));
            }
            figures.push(("cost", cost(line.now.known_cost())));
        } else {
            for (place, heading) in [
                "input",
                "output",
                "cache read",
                "cache write",
                "reasoning",
                "total tokens",
            ]
            .into_iter()
            .enumerate()
            {
                figures.push((
                    heading,
                    line.now.count(place).map_or_else(|| "-".into(), grouped),
                ));
            }
            figures.push(("cost", cost(line.now.known_cost())));
        }
        if self.as_model.is_some() {
            figures.push(("actual cost", cost(line.now.actual_cost)));
        }
        figures
    }

    /// The aligned table, cut to `width` columns if given.
    #[doc(hidden)]
    pub fn render(&self, width: Option<usize>) -> String {
        let lines = self.lines();
        let total = self.total_line(&lines);
        let places = self.places();
        let figures = |line: &Line| {
            let unpriced = if line.now.unpriced > 0 {
                grouped(line.now.unpriced)
            } else {
                String::new()
            };
            self.figures(line, places)
                .into_iter()
                .chain((total.now.unpriced > 0).then_some(("unpriced", unpriced)))
        };
        let mut names: Vec<String> = self
            .names
            .iter()
            .map(|name| printable(name).into())
            .collect();
        names.resize(names.len().max(1), String::new());
        let mut rows: Vec<Vec<String>> = vec![
            names
                .iter()
                .cloned()
                .chain(figures(&total).map(|(heading, _)| heading.into()))
                .collect(),
        ];
        for line in lines.iter().filter(|_| !self.names.is_empty()) {
            let cells = line
                .cells
                .iter()
                .map(|cell| printable(cell.text().unwrap_or("(none)")).into());
            rows.push(cells.chain(figures(line).map(|(_, text)| text)).collect());
        }
        let cells = (0..names.len()).map(|place| if place == 0 { "total" } else { "" }.into());
        rows.push(cells.chain(figures(&total).map(|(_, text)| text)).collect());
        let numeric = (0..rows[0].len()).map(|place| place >= names.len());
        with_total(&rows, numeric.collect(), width)
    }
}

impl fmt::Display for UsageTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(None))
    }
}
