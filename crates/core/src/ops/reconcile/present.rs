//! A reconciliation as Arrow and as text.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use chrono::NaiveDate;
use runlake_formats::text::{Text, counted};
use runlake_store::Result;

use super::factor::{Evidence, Factor, Factors};
use super::line::HALF_A_CENT;
use super::sides::{Item, Sides};
use super::split::{REASONS, split};
use crate::money::{dollars, money_column, signed_dollars};
use crate::text_table::{Layout, with_total};
use crate::wording::{printable, some_of};

/// The answer to `DocumentStore::reconcile`. It prints as the command shows it.
#[derive(Debug, Clone)]
pub struct Reconciliation {
    /// In order of their days.
    rows: Vec<Row>,
    /// What to say of other rates, and the settings that would give them.
    rates: Vec<String>,
    settings: String,
    notes: Vec<String>,
}

#[derive(Debug, Clone, Default)]
struct Row {
    day: NaiveDate,
    model: Option<String>,
    /// For a row without a model, what it is for.
    charge: Option<String>,
    billed: i128,
    cost: i128,
    calls: i64,
    reasons: [i128; REASONS.len()],
}

impl Row {
    fn name(&self) -> &str {
        self.model
            .as_deref()
            .or(self.charge.as_deref())
            .unwrap_or("all models")
    }

    fn difference(&self) -> i128 {
        self.billed - self.cost
    }
}

impl Reconciliation {
    pub(super) fn new(sides: &Sides, factors: &Factors) -> Self {
        let mut rows = Vec::new();
        for (key @ (day, item), pair) in &sides.pairs {
            let (model, charge) = match item {
                Item::Model(model) => (Some(model.name.clone()), None),
                Item::AllModels(_) => (None, None),
                Item::Charge(words) => (None, Some(words.clone())),
            };
            rows.push(Row {
                day: *day,
                model,
                charge,
                billed: pair.billed.for_tokens + pair.billed.for_other,
                cost: pair.ours.cost,
                calls: pair.ours.calls,
                reasons: split(pair, factors.get(key), sides.has_charges),
            });
        }
        let (rates, settings) = other_rates(sides, factors);
        Self {
            rows,
            rates,
            settings,
            notes: sides.notes.clone(),
        }
    }

    /// What was left out, and what is amiss with the files, a sentence each.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// One row for each UTC day and model: `day`, `model`, `billed_usd`, `cost_usd` and `difference_usd`. The columns from
    /// `unseen_usd` to `unexplained_usd` add up to that. `calls` counts ours, and `charge` says what a row without a model
    /// is for.
    pub fn to_batch(&self) -> Result<RecordBatch> {
        let rows = || self.rows.iter();
        let texts = |text: fn(&Row) -> Option<String>| {
            Arc::new(StringArray::from_iter(rows().map(text))) as ArrayRef
        };
        let money = |sum: &dyn Fn(&Row) -> i128| money_column(rows().map(|row| Some(sum(row))));
        let mut columns = vec![
            ("day", texts(|row| Some(row.day.to_string()))),
            ("model", texts(|row| row.model.clone())),
            ("billed_usd", money(&|row| row.billed)),
            ("cost_usd", money(&|row| row.cost)),
            ("difference_usd", money(&Row::difference)),
        ];
        for (place, (name, _)) in REASONS.into_iter().enumerate() {
            columns.push((name, money(&|row| row.reasons[place])));
        }
        columns.push((
            "calls",
            Arc::new(Int64Array::from_iter_values(rows().map(|row| row.calls))),
        ));
        columns.push(("charge", texts(|row| row.charge.clone())));
        Ok(RecordBatch::try_from_iter_with_nullable(
            columns
                .into_iter()
                .map(|(name, column)| (name, column, true)),
        )?)
    }

    /// The text, cut to `width` columns if given.
    #[doc(hidden)]
    pub fn render(&self, width: Option<usize>) -> String {
        if self.rows.is_empty() {
            return "The bill has no amounts, and there are no calls of its days.\n".into();
        }
        let mut total = Row::default();
        for row in &self.rows {
            total.billed += row.billed;
            total.cost += row.cost;
            total.reasons = std::array::from_fn(|place| total.reasons[place] + row.reasons[place]);
        }
        let places = if total.billed.max(total.cost) < 1_000_000_000 {
            4
        } else {
            2
        };
        let is_shown = |sum: i128| dollars(sum, places) != dollars(0, places);
        let cells = |day: String, name: &str, row: &Row| {
            let mut reasons = Vec::from_iter(
                REASONS
                    .iter()
                    .zip(row.reasons)
                    .filter(|(_, sum)| is_shown(*sum)),
            );
            reasons.sort_by_key(|(_, sum)| Reverse(sum.abs()));
            let main = reasons
                .first()
                .filter(|_| !name.is_empty())
                .map_or("", |((_, words), _)| words);
            let [billed, cost] = [row.billed, row.cost].map(|sum| dollars(sum, places));
            vec![
                day,
                printable(name).into(),
                billed,
                cost,
                signed_dollars(row.difference(), places),
                main.into(),
            ]
        };
        let mut table = vec![Vec::from(
            ["day", "model", "billed", "runlake", "difference", "mainly"].map(String::from),
        )];
        table.extend(
            self.rows
                .iter()
                .map(|row| cells(row.day.to_string(), row.name(), row)),
        );
        table.push(cells("total".into(), "", &total));
        let mut text = with_total(&table, vec![false, false, true, true, true, false], width);

        let mut reasons = Vec::new();
        for (place, (_, words)) in REASONS
            .into_iter()
            .enumerate()
            .filter(|(place, _)| is_shown(total.reasons[*place]))
        {
            let mut rows =
                Vec::from_iter(self.rows.iter().filter(|row| is_shown(row.reasons[place])));
            rows.sort_by_key(|row| Reverse(row.reasons[place].abs()));
            let whereabouts = match rows[..] {
                [] => String::new(),
                [row] => format!("{} on {}", row.name(), row.day),
                [row, ..] => format!(
                    "{}; most of all {} on {}",
                    counted(rows.len(), "row"),
                    row.name(),
                    row.day
                ),
            };
            reasons.push(vec![
                String::new(),
                signed_dollars(total.reasons[place], places),
                words.into(),
                printable(&whereabouts).into(),
            ]);
        }
        if reasons.is_empty() {
            return text + "\nThe bill and the calls agree.\n";
        }
        text += &format!(
            "\nThe difference of {} is:\n",
            signed_dollars(total.difference(), places)
        );
        let layout = Layout::new(&reasons, vec![false, true, false, false], None);
        text.extend(reasons.iter().map(|reason| layout.line(reason)));
        let [.., unexplained] = total.reasons;
        if unexplained.abs() > (total.cost / 100).max(20 * HALF_A_CENT) {
            text += "\nThe amounts alone do not show whether that is a discount or other calls. Name the provider's usage report too.\n";
        }
        if !self.rates.is_empty() {
            text += &format!(
                "\n{}\nTo price the calls so, put this in the store's settings.toml and run `runlake rebuild`:\n{}",
                self.rates.join("\n"),
                self.settings
            );
        }
        text
    }
}

/// A sentence for each factor that is not ours, and the settings for them. Of a factor that changes, it is the latest.
fn other_rates(sides: &Sides, factors: &Factors) -> (Vec<String>, String) {
    let mut by_spelling = BTreeMap::<&Text, Vec<(NaiveDate, &Factor)>>::new();
    for (key, factor) in factors {
        let pair = &sides.pairs[key];
        if pair.billed.lines > 0 && pair.ours.cost > 0 {
            for name in &pair.ours.spellings {
                by_spelling.entry(name).or_default().push((key.0, factor));
            }
        }
    }
    let mut groups = BTreeMap::<_, Vec<&Text>>::new();
    let mut settings = String::new();
    for (name, days) in by_spelling {
        let Some((factor, since)) = latest_factor(&days) else {
            continue;
        };
        let figure = format!("{:?}", (factor.of_list * 1e4).round() / 1e4);
        let why = match factor.evidence {
            Evidence::Tokens => "by its counts of tokens",
            Evidence::ListPrices => "by its own list prices",
            Evidence::SteadyRatio => "by the ratio of the two sides",
        };
        groups
            .entry((figure.clone(), since, why))
            .or_default()
            .push(name);
        let quoted = serde_json::Value::from(&**name).to_string();
        settings += &format!(
            "\n  [[prices]]\n  model = {}\n  factor = {figure}\n",
            printable(&quoted)
        );
        settings.extend(since.map(|day| format!("  from = {day}\n")));
    }
    let sentence = |((figure, since, why), names): ((_, Option<NaiveDate>, _), Vec<&Text>)| {
        let since = since
            .map(|day| format!(" from {day} on"))
            .unwrap_or_default();
        format!(
            "The bill has {figure} times the list price for {}{since}, {why}.",
            some_of(&names, names.len())
        )
    };
    (groups.into_iter().map(sentence).collect(), settings)
}

/// The factor of the last of `days`, unless that is ours, and the day on which it began if that is not the first.
fn latest_factor<'f>(days: &[(NaiveDate, &'f Factor)]) -> Option<(&'f Factor, Option<NaiveDate>)> {
    let (_, latest) = days.last()?;
    let first = days
        .iter()
        .position(|(_, factor)| factor.of_list == latest.of_list)?;
    let is_ours = (latest.of_ours - 1.0).abs() <= 0.001;
    (!is_ours).then_some((latest, (first > 0).then_some(days[first].0)))
}

impl fmt::Display for Reconciliation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(None))
    }
}
