//! Deriving every table again from `documents`, in one commit.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use chrono::{DateTime, Utc};
use rayon::prelude::*;

use crate::Progress;
use crate::Result;
use crate::resolve::Rules;
use crate::schema::{Call, Embedding, Row, Table, Tombstone, Totals};
use crate::store::Edits;
use crate::store::{DataFile, Draft, Store, View};
use crate::write::chunk::{Chunk, Deriver};
use crate::write::known::Standing;
use crate::write::{commit, pipeline};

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
    /// The store before.
    pub before: StoreTotals,
    /// The store after.
    pub after: StoreTotals,
}

impl StoreTotals {
    fn of(view: &View) -> Result<Self> {
        let sum = |all: &mut dyn Iterator<Item = Totals>| {
            all.fold(Totals::default(), |mut sum, totals| {
                sum.add(totals, 1);
                sum
            })
        };
        let files = view
            .state
            .files_of(Table::Usage)
            .par_iter()
            .map(|file| Ok(sum(&mut view.rows::<Call>(file)?.iter().map(Totals::of))))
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
    let summary = store.transact(|draft| {
        let old = View::clone(draft);
        let settings = draft.settings()?;
        crate::readers::check_types(&settings.types)?;
        draft.replace(&old.state.files, Vec::new());
        draft.meta().derived_with.clear();
        draft.stands_alone = true;
        draft.dry_run = options.dry_run;
        carry_over::<Tombstone>(&old, draft)?;
        carry_over::<Embedding>(&old, draft)?;

        let deriver = Deriver::of_stored(&settings);
        let rules = Rules {
            prices_before: options.since.map(|since| (&old, since.into())),
            ..Rules::new(&settings)
        };
        let mut jobs: Vec<(&DataFile, usize)> = Vec::new();
        for file in old.state.files_of(Table::Documents) {
            jobs.extend(old.source(file)?.row_groups().map(|group| (file, group)));
        }
        jobs.extend(
            old.state
                .files_of(Table::Rejects)
                .iter()
                .map(|file| (file, 0)),
        );
        let done = AtomicU64::new(0);
        let total = old.count(Table::Documents);
        let work = |_, (file, group): (&DataFile, usize)| {
            if file.table == Table::Rejects {
                return deriver.retried(old.rows(file)?);
            }
            let mut chunk = Chunk::default();
            let documents = old.source(file)?.row_group(group, None)?;
            deriver.stored(&mut chunk, &documents, |ids| {
                Ok(vec![Standing::New; ids.len()])
            })?;
            let rows = documents.num_rows() as u64;
            options
                .progress
                .report(done.fetch_add(rows, Ordering::Relaxed) + rows, Some(total));
            Ok(chunk)
        };
        pipeline::run(jobs.into_iter(), work, |mut chunks| {
            commit::add(draft, &mut chunks, &deriver, rules).map(drop)
        })?;
        Ok(RebuildSummary {
            before: StoreTotals::of(&old)?,
            after: StoreTotals::of(draft)?,
        })
    })?;
    if !options.dry_run {
        store.compact(false)?;
    }
    Ok(summary)
}

/// Copies a table that is not derived, so that the new index knows it.
fn carry_over<R: Row>(old: &View, draft: &mut Draft) -> Result<()> {
    for file in old.state.files_of(R::TABLE) {
        let mut entries = Vec::new();
        Edits::merging(old.rows::<R>(file)?).apply(draft, &mut entries)?;
        draft.add_index_run(entries)?;
    }
    Ok(())
}
