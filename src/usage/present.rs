//! The token and cost table as Arrow and as text.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, Int64Array, RecordBatch, StringArray};

use super::{Sums, TOKENS, UsageTable};
use crate::Result;
use crate::output::table::Layout;
use runlake_core::text::{grouped, printable};

impl Sums {
    /// A sum of counts, which is unknown if no call has any.
    fn count(&self, column: usize) -> Option<i64> {
        (self.uncounted < self.calls).then_some(self.tokens[column])
    }

    pub(crate) fn known_cost(&self) -> Option<i128> {
        (self.unpriced < self.calls).then_some(self.cost)
    }
}

/// Billionths of a dollar, rounded to `places`.
pub(crate) fn dollars(nanos: i128, places: u32) -> String {
    let unit = 10_i128.pow(9 - places);
    let scale = 10_i128.pow(places);
    let rounded = (nanos.abs() + unit / 2) / unit;
    format!(
        "{}${}.{:0width$}",
        if nanos < 0 { "-" } else { "" },
        grouped(rounded / scale),
        rounded % scale,
        width = places as usize
    )
}

impl UsageTable {
    /// One row for each group: its values, `calls`, the token sums, `cost_usd`, and `unpriced_calls`,
    /// `uncounted_calls` and `timeless_calls`. A sum is null where no call of the group has a value.
    pub fn to_batch(&self) -> Result<RecordBatch> {
        let numbers = |value: &dyn Fn(&Sums) -> Option<i64>| {
            Arc::new(self.groups.values().map(value).collect::<Int64Array>()) as ArrayRef
        };
        let texts = |column: usize| {
            Arc::new(
                self.groups
                    .keys()
                    .map(|cells| cells[column].text())
                    .collect::<StringArray>(),
            ) as ArrayRef
        };
        let costs = self
            .groups
            .values()
            .map(Sums::known_cost)
            .collect::<Decimal128Array>()
            .with_precision_and_scale(28, 9)?;
        let mut columns: Vec<(&str, ArrayRef)> = self
            .names
            .iter()
            .enumerate()
            .map(|(column, name)| (name.as_str(), texts(column)))
            .collect();
        columns.push(("calls", numbers(&|sums| Some(sums.calls))));
        columns.extend(
            TOKENS
                .into_iter()
                .enumerate()
                .map(|(column, name)| (name, numbers(&|sums| sums.count(column)))),
        );
        columns.push(("cost_usd", Arc::new(costs)));
        columns.push(("unpriced_calls", numbers(&|sums| Some(sums.unpriced))));
        columns.push(("uncounted_calls", numbers(&|sums| Some(sums.uncounted))));
        columns.push(("timeless_calls", numbers(&|sums| Some(sums.timeless))));
        Ok(RecordBatch::try_from_iter_with_nullable(
            columns
                .into_iter()
                .map(|(name, column)| (name, column, true)),
        )?)
    }

    /// The aligned table, cut to `width` columns if given.
    pub(crate) fn render(&self, width: Option<usize>) -> String {
        let total = self.total();
        // Cents, unless that would show a real cost as nothing.
        let places = if self
            .groups
            .values()
            .any(|sums| (1..100_000_000).contains(&sums.cost))
        {
            4
        } else {
            2
        };
        let row = |labels: Vec<String>, sums: &Sums| {
            let counts = (0..TOKENS.len()).map(|column| {
                sums.count(column)
                    .filter(|_| sums.is_counted[column])
                    .map_or_else(|| "-".into(), grouped)
            });
            let cost = sums
                .known_cost()
                .map_or_else(|| "-".into(), |cost| dollars(cost, places));
            let unpriced = (total.unpriced > 0).then(|| {
                if sums.unpriced > 0 {
                    grouped(sums.unpriced)
                } else {
                    String::new()
                }
            });
            labels
                .into_iter()
                .chain([grouped(sums.calls)])
                .chain(counts)
                .chain([cost])
                .chain(unpriced)
                .collect::<Vec<String>>()
        };
        let names = if self.names.is_empty() {
            vec![String::new()]
        } else {
            self.names
                .iter()
                .map(|name| printable(name).into())
                .collect()
        };
        let figures = [
            "calls",
            "input",
            "output",
            "cache read",
            "cache write",
            "reasoning",
            "total tokens",
            "cost",
            "unpriced",
        ];
        let figures = &figures[..figures.len() - usize::from(total.unpriced == 0)];
        let mut rows = vec![
            names
                .iter()
                .cloned()
                .chain(figures.iter().map(|name| name.to_string()))
                .collect::<Vec<_>>(),
        ];
        for (cells, sums) in self.groups.iter().filter(|_| !self.names.is_empty()) {
            rows.push(row(
                cells
                    .iter()
                    .map(|cell| printable(cell.text().unwrap_or("(none)")).into())
                    .collect(),
                sums,
            ));
        }
        rows.push(row(
            (0..names.len())
                .map(|column| if column == 0 { "total" } else { "" }.into())
                .collect(),
            &total,
        ));
        let layout = Layout::new(
            &rows,
            (0..rows[0].len())
                .map(|column| column >= names.len())
                .collect(),
            width,
        );
        let mut text = String::new();
        for (index, row) in rows.iter().enumerate() {
            // A rule below the headings, and one above the total.
            if index == 1 || index == rows.len() - 1 {
                text += &layout.rule();
            }
            text += &layout.line(row);
        }
        text
    }
}

impl fmt::Display for UsageTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(None))
    }
}
