//! Deriving every table again from `documents`, in one commit.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use rayon::prelude::*;
use runlake_formats::rows::Call;
use runlake_store::schema::Table;
use runlake_store::{Draft, ErrorKind, Result, Store, View};

use crate::Progress;
use crate::rederive::{Plan, Repricing, rederive};
use crate::resolve::Totals;
use crate::write::unmatched_pointers;

/// How to rebuild.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct RebuildOptions {
    /// Work out what would change, and commit nothing.
    pub dry_run: bool,
    /// Price again only calls from this time on. Earlier ones, and those without a time, keep their price.
    pub since: Option<DateTime<Utc>>,
    /// Is told the documents read.
    pub progress: Progress,
}

impl RebuildOptions {
    crate::builders! {
        with_dry_run: dry_run = bool,
        with_since: since = Some(DateTime<Utc>),
        with_progress: progress = Progress,
    }
}

/// A store's size and sums.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct StoreTotals {
    /// The rows of each table.
    pub rows: BTreeMap<&'static str, u64>,
    /// The tokens of all calls.
    pub total_tokens: i64,
    /// The cost of all priced calls, in billionths of a dollar.
    pub cost_nanodollars: i64,
    /// The calls without a price.
    pub unpriced_calls: i64,
}

/// What a rebuild changed, or would change.
#[derive(Debug, Clone, Default, serde::Serialize)]
#[non_exhaustive]
pub struct RebuildSummary {
    /// The store before. Its sums leave out any file that was damaged.
    pub before: StoreTotals,
    /// The store after.
    pub after: StoreTotals,
    /// Documents that hold what look like token counts, from which no reader took a call.
    pub unread: u64,
    /// The pointers of the settings that matched nothing.
    pub unmatched: Vec<String>,
}

impl StoreTotals {
    fn read(view: &View) -> Result<Self> {
        let sum = |all: &mut dyn Iterator<Item = Totals>| {
            all.fold(Totals::default(), |mut sum, totals| {
                sum.add(totals);
                sum
            })
        };
        let files = view
            .state
            .files_of(Table::Usage)
            .par_iter()
            .map(|file| match view.rows::<Call>(file) {
                // This is what a rebuild mends.
                Err(error) if error.kind() == ErrorKind::Damaged => Ok(Totals::default()),
                calls => Ok(sum(&mut calls?.iter().map(Totals::from_call))),
            })
            .collect::<Result<Vec<_>>>()?;
        let Totals {
            tokens,
            cost,
            unpriced,
            ..
        } = sum(&mut files.into_iter());
        let rows = Table::PUBLIC
            .into_iter()
            .map(|table| (table.name(), view.count(table)))
            .collect();
        Ok(Self {
            rows,
            total_tokens: tokens,
            cost_nanodollars: cost,
            unpriced_calls: unpriced,
        })
    }
}

pub fn rebuild(store: &Store, options: &RebuildOptions) -> Result<RebuildSummary> {
    let plan = Plan {
        repricing: options
            .since
            .map_or(Repricing::All, |since| Repricing::Since(since.into())),
        retries_rejects: true,
        progress: options.progress.clone(),
        ..Plan::default()
    };
    let rebuild = |draft: &mut Draft| {
        let old = View::clone(draft);
        let stats = rederive(&old, draft, &plan)?;
        Ok(RebuildSummary {
            before: StoreTotals::read(&old)?,
            after: StoreTotals::read(draft)?,
            unread: stats.unread,
            unmatched: unmatched_pointers(&old.settings()?, &stats),
        })
    };
    if options.dry_run {
        return store.preview(rebuild);
    }
    let summary = store.transact(rebuild)?;
    crate::ops::prune::by_retention(store)?;
    store.compact(false)?;
    Ok(summary)
}
