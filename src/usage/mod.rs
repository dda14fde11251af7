//! The token and cost table: sums over `usage`, grouped by periods, columns and labels.
//!
//! It reads the files directly. The sums are simple, and starting an SQL engine would take longer than they do.

mod adder;
mod compare;
mod dimension;
mod notes;
mod present;
mod workbook;

use std::collections::{BTreeMap, BTreeSet};

use runlake_core::ops::ingest;
use runlake_core::price::Prices;
use runlake_core::source::Found;
use runlake_core::time::TimeRange;
use runlake_formats::rows::Flags;
use runlake_store::{Store, View};

use self::adder::Adder;
use self::compare::Basis;
pub(crate) use self::dimension::{Cell, Dimension};
pub(crate) use self::notes::unread;
pub(crate) use self::present::{Line, dollars};
use crate::query::Session;
use crate::{IngestOptions, IngestSummary, Result};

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

pub(crate) fn usage(view: &View, options: &UsageOptions) -> Result<UsageTable> {
    with_adder(view, options, |adder| adder.with_stored(Vec::new(), view))
}

/// The table of what was `found`, for which `store` is empty and temporary.
pub(crate) fn usage_of(
    store: &Store,
    found: Found,
    reading: &IngestOptions,
    options: &UsageOptions,
) -> Result<(UsageTable, IngestSummary)> {
    with_adder(&store.view()?, options, |mut adder| {
        adder.is_unsearched = true;
        let (summary, parts) = ingest::sum(store, found, reading, |calls| adder.sum(calls))?;
        Ok((adder.with_stored(parts, &store.view()?)?, summary))
    })
}

fn with_adder<T>(
    view: &View,
    options: &UsageOptions,
    work: impl FnOnce(Adder) -> Result<T>,
) -> Result<T> {
    let rates = if options.compare {
        view.settings()?.prices
    } else {
        Vec::new()
    };
    let prices = options
        .compare
        .then(|| Prices::new(view, &rates))
        .transpose()?;
    work(Adder::new(options, prices.as_ref())?)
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
