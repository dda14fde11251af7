//! The token and cost table: sums over `usage`, grouped by periods, columns and labels.
//!
//! It reads the files directly. The sums are simple, and starting an SQL engine would take longer than they do.

mod compare;
mod dimension;
mod notes;
mod present;
mod workbook;

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{Decimal128Type, Int64Type, TimestampMicrosecondType};
use chrono_tz::Tz;
use compare::{Basis, Comparison};
pub(crate) use dimension::Cell;
pub(crate) use dimension::Dimension;
use dimension::coded;
pub(crate) use notes::unread;
pub(crate) use present::Line;
pub(crate) use present::dollars;
use rayon::prelude::*;

use crate::query::Session;
use crate::{Error, Result};
use runlake_core::price::Prices;
use runlake_core::schema::{Flags, Table};
use runlake_core::store::View;
use runlake_core::text::suggest;
use runlake_core::time::{Time, TimeRange};

/// The columns that are summed, in the order of [`Sums::tokens`].
const TOKENS: [&str; 6] = [
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
    "total_tokens",
];

/// Which calls to add up, and how to group them.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct UsageOptions {
    /// Any mix of `hour`, `day`, `week`, `month`, `model`, `provider`, `key`, `run`, `format` and label
    /// names. Write `label:day` for a label that is named like one of the others.
    pub by: Vec<String>,
    /// Only calls in this range.
    pub range: TimeRange,
    /// Only calls of this key.
    pub key: Option<String>,
    /// The IANA time zone of the periods; UTC if none.
    pub time_zone: Option<String>,
    /// Set each row beside the period before. That is the row's own if `by` has a period, and else the range's.
    pub compare: bool,
}

impl UsageOptions {
    runlake_core::builders! {
        with_by: by = [impl Into<String>],
        with_range: range = impl Into<TimeRange>,
        with_key: key = Some(impl Into<String>),
        with_time_zone: time_zone = Some(impl Into<String>),
        with_compare: compare = bool,
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Sums {
    pub(crate) calls: i64,
    pub(crate) tokens: [i64; 6],
    pub(crate) cost: i128,
    pub(crate) unpriced: i64,
    pub(crate) uncounted: i64,
    pub(crate) timeless: i64,
    /// For each of `tokens`, whether any call has that count.
    pub(crate) is_counted: [bool; 6],
    /// Only when periods are compared.
    basis: Basis,
}

impl Sums {
    pub(crate) fn add(&mut self, other: &Self) {
        self.calls += other.calls;
        self.tokens
            .iter_mut()
            .zip(other.tokens)
            .for_each(|(sum, count)| *sum = sum.saturating_add(count));
        self.cost += other.cost;
        self.unpriced += other.unpriced;
        self.uncounted += other.uncounted;
        self.timeless += other.timeless;
        self.basis.add(&other.basis);
        self.is_counted =
            std::array::from_fn(|column| self.is_counted[column] || other.is_counted[column]);
    }
}

/// The answer to [`usage`](crate::DocumentStore::usage). It prints as an aligned table with a total row.
#[derive(Debug, Clone, Default)]
pub struct UsageTable {
    names: Vec<String>,
    pub(crate) groups: BTreeMap<Vec<Cell>, Sums>,
    /// Calls that the range left out because they have no time.
    pub(crate) left_out: i64,
    /// The same calls as in `groups`, by their flags.
    by_flags: BTreeMap<Flags, Sums>,
    /// The store's documents that hold token counts which no reader took.
    unread: u64,
    /// The models of the calls that have counts and a standard tier, and no price.
    unpriced_models: BTreeSet<String>,
    /// The groups of the period before, if that was asked for.
    before: Option<BTreeMap<Vec<Cell>, Sums>>,
    /// The names of the labels that its calls have.
    labels: BTreeSet<String>,
    /// Which calls it has, in words.
    pub(crate) scope: Vec<String>,
}

impl UsageTable {
    pub(crate) fn total(&self) -> Sums {
        let mut total = Sums::default();
        self.groups.values().for_each(|sums| total.add(sums));
        total
    }

    fn merge(&mut self, other: Self) {
        other
            .groups
            .into_iter()
            .for_each(|(cells, sums)| self.groups.entry(cells).or_default().add(&sums));
        for (flags, sums) in other.by_flags {
            self.by_flags.entry(flags).or_default().add(&sums);
        }
        self.unpriced_models.extend(other.unpriced_models);
        self.left_out += other.left_out;
        self.labels.extend(other.labels);
        for (cells, sums) in other.before.into_iter().flatten() {
            self.before
                .get_or_insert_default()
                .entry(cells)
                .or_default()
                .add(&sums);
        }
    }
}

/// The IANA time zone of that name; UTC if none.
pub fn time_zone(name: Option<&str>) -> Result<Tz> {
    let Some(name) = name else { return Ok(Tz::UTC) };
    let names = || chrono_tz::TZ_VARIANTS.iter().map(|zone| zone.name());
    chrono_tz::TZ_VARIANTS
        .into_iter()
        .find(|zone| zone.name().eq_ignore_ascii_case(name))
        .ok_or_else(|| {
            let nearest = names().min_by_key(|known| {
                strsim::levenshtein(name, known.rsplit('/').next().unwrap_or(known))
                    .min(strsim::levenshtein(name, known))
            });
            Error::invalid(format!(
                "`{name}` is not a time zone; did you mean `{}`?",
                nearest.unwrap_or("UTC")
            ))
        })
}

pub(crate) fn usage(view: &View, options: &UsageOptions) -> Result<UsageTable> {
    let rates = if options.compare {
        view.settings()?.prices
    } else {
        Vec::new()
    };
    let prices = options
        .compare
        .then(|| Prices::new(view, &rates))
        .transpose()?;
    let adder = Adder::new(options, prices.as_ref())?;
    let columns = adder.columns();
    // Even a file outside the range is read, for its calls without a time.
    let of_file = |file| {
        let mut table = UsageTable::default();
        for batch in view.source(file)?.scan(columns.as_deref()) {
            table.merge(adder.sum(&batch?)?);
        }
        Ok(table)
    };
    let parts = view
        .state
        .files_of(Table::Usage)
        .par_iter()
        .map(of_file)
        .collect::<Result<Vec<_>>>()?;
    let mut table = UsageTable::default();
    parts.into_iter().for_each(|part| table.merge(part));
    adder.finish(table, view)
}

pub(crate) async fn usage_where(
    session: &Session,
    condition: &str,
    options: &UsageOptions,
) -> Result<UsageTable> {
    let rates = session.view.settings()?.prices;
    let prices = options
        .compare
        .then(|| Prices::new(&session.view, &rates))
        .transpose()?;
    let adder = Adder::new(options, prices.as_ref())?;
    let columns = adder
        .columns()
        .map_or("*".into(), |columns| columns.join(", "));
    let query = format!(
        "SELECT {columns} FROM usage WHERE {}",
        session.condition(condition)?
    );
    let mut batches = session.run(&query, Vec::new()).await?.portable();
    let mut table = UsageTable::default();
    while let Some(batch) = batches.next_batch().await? {
        table.merge(adder.sum(&batch)?);
    }
    let mut table = adder.finish(table, &session.view)?;
    table.scope.push(format!("where {condition}"));
    Ok(table)
}

/// Sums batches of `usage` as the options say.
struct Adder<'a> {
    options: &'a UsageOptions,
    zone: Tz,
    dimensions: Vec<Dimension>,
    comparison: Option<Comparison<'a>>,
}

impl<'a> Adder<'a> {
    /// With `prices`, it compares.
    fn new(options: &'a UsageOptions, prices: Option<&'a Prices<'a>>) -> Result<Self> {
        options.range.check()?;
        let zone = time_zone(options.time_zone.as_deref())?;
        let dimensions: Vec<Dimension> = options
            .by
            .iter()
            .map(|name| Dimension::named(name))
            .collect();
        let comparison = prices
            .map(|prices| Comparison::new(prices, options.range, &dimensions, zone))
            .transpose()?;
        Ok(Self {
            options,
            zone,
            dimensions,
            comparison,
        })
    }

    /// Those that it needs, unless it needs all.
    fn columns(&self) -> Option<Vec<&'static str>> {
        let mut columns = BTreeSet::from(["created_at", "cost_usd", "flags", "model"]);
        columns.extend(TOKENS);
        columns.extend(self.dimensions.iter().map(Dimension::column));
        columns.extend(self.options.key.as_ref().map(|_| "key"));
        self.comparison
            .is_none()
            .then(|| columns.into_iter().collect())
    }

    fn sum(&self, batch: &RecordBatch) -> Result<UsageTable> {
        let sum = |batch: &RecordBatch, bases: &[Basis]| {
            sum_batch(batch, &self.dimensions, self.options, self.zone, bases)
                .ok_or_else(|| Error::internal("`usage` lacks a column"))
        };
        let Some(comparison) = &self.comparison else {
            return sum(batch, &[]);
        };
        let (calls, bases) = comparison.present(batch)?;
        let mut table = sum(&calls, &bases)?;
        let (calls, bases) = comparison.past(batch)?;
        table.before = Some(sum(&calls, &bases)?.groups);
        Ok(table)
    }

    fn finish(&self, mut table: UsageTable, view: &View) -> Result<UsageTable> {
        table.names = self
            .options
            .by
            .iter()
            .map(|name| name.trim_start_matches("label:").into())
            .collect();
        table.unread = view.state.meta.unread;
        table.scope = notes::scope(self.options, self.zone);
        if let Some(comparison) = &self.comparison {
            comparison.finish(&mut table, &self.dimensions);
        }
        for (name, dimension) in self.options.by.iter().zip(&self.dimensions) {
            // A name written as `label:x` is no typo, even if no call has it.
            let is_typo = matches!(dimension, Dimension::Label(label) if label == name && !table.labels.contains(label));
            if is_typo && !table.groups.is_empty() {
                let known = Dimension::NAMES
                    .into_iter()
                    .chain(table.labels.iter().map(String::as_str));
                let advice = suggest(name, known);
                return Err(Error::invalid(format!(
                    "cannot group by `{name}`: no call has such a label{advice}"
                )));
            }
        }
        Ok(table)
    }
}

fn sum_batch(
    batch: &RecordBatch,
    dimensions: &[Dimension],
    options: &UsageOptions,
    zone: Tz,
    bases: &[Basis],
) -> Option<UsageTable> {
    let mut table = UsageTable::default();
    // Each row's group is numbered a dimension at a time, so no key is built for a row.
    let mut group_of = vec![0; batch.num_rows()];
    let mut groups = vec![Vec::new()];
    for dimension in dimensions {
        let (codes, cells) = dimension.codes(batch, zone, &mut table.labels)?;
        let extended = |(group, code): (u32, u32)| {
            groups[group as usize]
                .iter()
                .chain([&cells[code as usize]])
                .cloned()
                .collect()
        };
        (group_of, groups) = coded(group_of.into_iter().zip(codes), extended);
    }
    let times = batch
        .column_by_name("created_at")?
        .as_primitive_opt::<TimestampMicrosecondType>()?;
    let costs = batch
        .column_by_name("cost_usd")?
        .as_primitive_opt::<Decimal128Type>()?;
    let counts = TOKENS
        .iter()
        .map(|name| batch.column_by_name(name)?.as_primitive_opt::<Int64Type>())
        .collect::<Option<Vec<_>>>()?;
    let keys = batch
        .column_by_name("key")
        .and_then(|keys| keys.as_string_opt::<i32>())
        .zip(options.key.as_deref());
    let flags = batch.column_by_name("flags")?.as_string_opt::<i32>()?;
    let (flags_of, flags) = coded(flags.iter(), |names| {
        Flags::parse(names.unwrap_or_default())
    });
    let models = batch.column_by_name("model")?.as_string_opt::<i32>()?;
    let mut by_flags = vec![Sums::default(); flags.len()];
    let mut sums = vec![Sums::default(); groups.len()];
    let whole = options.range == TimeRange::default();
    for ((row, time), cost) in times.iter().enumerate().zip(costs) {
        if keys.is_some_and(|(keys, key)| keys.is_null(row) || keys.value(row) != key) {
            continue;
        }
        if !whole && !options.range.contains(time.map(Time)) {
            table.left_out += i64::from(time.is_none());
            continue;
        }
        let call = Sums {
            calls: 1,
            tokens: std::array::from_fn(|column| {
                if counts[column].is_valid(row) {
                    counts[column].value(row)
                } else {
                    0
                }
            }),
            cost: cost.unwrap_or(0),
            unpriced: cost.is_none().into(),
            uncounted: counts[5].is_null(row).into(),
            timeless: time.is_none().into(),
            is_counted: std::array::from_fn(|column| counts[column].is_valid(row)),
            basis: bases.get(row).copied().unwrap_or_default(),
        };
        sums[group_of[row] as usize].add(&call);
        by_flags[flags_of[row] as usize].add(&call);
        let lacks_rates = call.unpriced > call.uncounted
            && !flags[flags_of[row] as usize].has(Flags::TIER_NOT_PRICED);
        if lacks_rates && models.is_valid(row) && !table.unpriced_models.contains(models.value(row))
        {
            table.unpriced_models.insert(models.value(row).into());
        }
    }
    for (flags, sums) in flags.into_iter().zip(by_flags) {
        table.by_flags.entry(flags).or_default().add(&sums);
    }
    for (cells, sums) in groups
        .into_iter()
        .zip(sums)
        .filter(|(_, sums)| sums.calls > 0)
    {
        table.groups.entry(cells).or_default().add(&sums);
    }
    Some(table)
}
