//! The token and cost table: sums over `usage`, grouped by periods, columns and labels.
//!
//! It reads the files directly. The sums are simple, and starting an SQL engine would take longer than they do.

mod adder;
mod compare;
mod dimension;
mod notes;
mod other_model;
mod period;
mod present;
mod workbook;

use std::collections::{BTreeMap, BTreeSet};

use runlake_formats::rows::{Call, Flags};
use runlake_json::time::Time;
use runlake_store::settings::Rate;
use runlake_store::{Result, Store, View};

use self::adder::Adder;
use self::compare::Basis;
pub use self::dimension::{Cell, Dimension};
pub use self::notes::unread;
pub(crate) use self::notes::{doubts, local, scope};
pub use self::period::Coverage;
pub use self::present::Line;
use super::ingest;
use crate::batches::BatchStream;
use crate::price::Prices;
use crate::source::Found;
use crate::time::TimeRange;
use crate::write::{IngestOptions, IngestSummary};

/// The columns that are summed, in the order of [`Sums::tokens`].
const TOKENS: [&str; 6] = [
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
    "total_tokens",
];

/// The columns that `cost_usd` is divided into, in the order of [`Sums::cost_parts`], and their headings.
const COST_PARTS: [(&str, &str); 5] = [
    ("input_usd", "uncached input"),
    ("cache_read_usd", "cache read"),
    ("cache_write_usd", "cache write"),
    ("output_usd", "output"),
    ("other_usd", "other"),
];

/// Which calls to add up, and how to group them.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct UsageOptions {
    /// Any mix of `hour`, `day`, `week`, `month`, `model`, `provider`, `key`, `run`, `root_run`, `format` and label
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
    /// Divide the cost into its five parts.
    pub split: bool,
    /// Price the calls at the rates of this model.
    pub as_model: Option<String>,
}

impl UsageOptions {
    crate::builders! {
        with_by: by = [impl Into<String>],
        with_range: range = impl Into<TimeRange>,
        with_key: key = Some(impl Into<String>),
        with_time_zone: time_zone = Some(impl Into<String>),
        with_compare: compare = bool,
        with_split: split = bool,
        with_as_model: as_model = Some(impl Into<String>),
    }

    /// Whether the table needs `runs` besides `usage`.
    #[doc(hidden)]
    pub fn reads_runs(&self) -> bool {
        self.by.iter().any(|name| {
            matches!(
                Dimension::named(name),
                Dimension::RootRun | Dimension::Session
            )
        })
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Sums {
    pub calls: i64,
    pub tokens: [i64; 6],
    pub cost: i128,
    /// Only if the cost is split.
    pub cost_parts: [i128; 5],
    /// What they really cost, if `cost` is at another model's rates.
    actual_cost: Option<i128>,
    pub unpriced: i64,
    pub uncounted: i64,
    pub timeless: i64,
    /// For each of `tokens`, whether any call has that count.
    pub is_counted: [bool; 6],
    /// Only when periods are compared.
    basis: Basis,
}

impl Sums {
    pub fn add(&mut self, other: &Self) {
        self.calls += other.calls;
        self.tokens
            .iter_mut()
            .zip(other.tokens)
            .for_each(|(sum, count)| *sum = sum.saturating_add(count));
        self.cost += other.cost;
        for (sum, part) in self.cost_parts.iter_mut().zip(other.cost_parts) {
            *sum += part;
        }
        if let Some(cost) = other.actual_cost {
            *self.actual_cost.get_or_insert_default() += cost;
        }
        self.unpriced += other.unpriced;
        self.uncounted += other.uncounted;
        self.timeless += other.timeless;
        self.basis.add(&other.basis);
        self.is_counted =
            std::array::from_fn(|column| self.is_counted[column] || other.is_counted[column]);
    }
}

/// The answer to `DocumentStore::usage`. It prints as an aligned table with a total row.
#[derive(Debug, Clone, Default)]
pub struct UsageTable {
    names: Vec<String>,
    #[doc(hidden)]
    pub groups: BTreeMap<Vec<Cell>, Sums>,
    /// Calls that the range left out because they have no time.
    #[doc(hidden)]
    pub left_out: i64,
    /// The same calls as in `groups`, by their flags.
    by_flags: BTreeMap<Flags, Sums>,
    /// The store's documents that hold token counts which no reader took.
    unread: u64,
    /// The models of the calls that have counts and a standard tier, and no price.
    unpriced_models: BTreeSet<String>,
    /// A call without a cache count is of a provider whose input leaves the cache out.
    may_lack_cache: bool,
    /// The groups of the period before, if that was asked for.
    before: Option<BTreeMap<Vec<Cell>, Sums>>,
    /// The groups of a comparison whose periods are covered only in part, each with which of the two is.
    partial: BTreeMap<Vec<Cell>, &'static str>,
    /// The times of the first call and of the last, whichever calls are selected.
    #[doc(hidden)]
    pub times: Option<(Time, Time)>,
    is_split: bool,
    /// The model whose rates the costs are at, if not each call's own.
    as_model: Option<String>,
    /// The names of the labels that its calls have.
    labels: BTreeSet<String>,
    /// Which calls it has, in words.
    #[doc(hidden)]
    pub scope: Vec<String>,
}

impl UsageTable {
    #[doc(hidden)]
    pub fn total(&self) -> Sums {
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
        self.may_lack_cache |= other.may_lack_cache;
        self.left_out += other.left_out;
        self.times = period::spanning(self.times, other.times);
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

pub fn usage(view: &View, options: &UsageOptions) -> Result<UsageTable> {
    with_adder(view, options, |adder| adder.with_stored(Vec::new(), view))
}

/// The table of what was `found`, for which `store` is empty and temporary.
pub fn usage_from_inputs(
    store: &Store,
    found: Found,
    reading: &IngestOptions,
    options: &UsageOptions,
) -> Result<(UsageTable, IngestSummary)> {
    with_adder(&store.view()?, options, |mut adder| {
        adder.is_unsearched = true;
        let add_up = |calls: &[Box<Call>]| adder.sum_calls(calls);
        let (summary, parts) = ingest::sum(store, found, reading, add_up)?;
        let mut table = adder.with_stored(parts, &store.view()?)?;
        // The store knows of them only if an export was merged into it.
        table.unread = table.unread.max(summary.unread);
        Ok((table, summary))
    })
}

fn with_adder<T>(
    view: &View,
    options: &UsageOptions,
    work: impl FnOnce(Adder) -> Result<T>,
) -> Result<T> {
    let rates = rates_for(view, options)?;
    let prices = rates
        .as_ref()
        .map(|rates| Prices::new(view, rates))
        .transpose()?;
    work(Adder::new(view, options, prices.as_ref())?)
}

/// The user's own prices, if `options` may need any call to be priced again.
fn rates_for(view: &View, options: &UsageOptions) -> Result<Option<Vec<Rate>>> {
    let lacks_parts = options.split && view.state.format_version < 3;
    let is_needed = options.compare || options.as_model.is_some() || lacks_parts;
    is_needed.then(|| Ok(view.settings()?.prices)).transpose()
}

/// The table of the calls for which `condition` holds. `select` gives those rows of `usage`, with the columns that it
/// is passed as SQL.
pub async fn usage_where(
    view: &View,
    condition: &str,
    options: &UsageOptions,
    select: impl AsyncFnOnce(String) -> Result<BatchStream>,
) -> Result<UsageTable> {
    let rates = rates_for(view, options)?;
    let prices = rates
        .as_ref()
        .map(|rates| Prices::new(view, rates))
        .transpose()?;
    let adder = Adder::new(view, options, prices.as_ref())?;
    let columns = adder
        .columns()
        .map_or("*".into(), |columns| columns.join(", "));
    let mut batches = select(columns).await?.portable();
    let mut table = UsageTable::default();
    while let Some(batch) = batches.next_batch().await? {
        table.merge(adder.sum(&batch)?);
    }
    let mut table = adder.finish(table, view)?;
    table.scope.push(format!("where {condition}"));
    Ok(table)
}
