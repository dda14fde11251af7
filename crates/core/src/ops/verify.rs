//! Checking that a store is whole: its files, its index, and the totals of its runs.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rayon::prelude::*;
use runlake_formats::rows::{Call, Run};
use runlake_formats::text::Text;
use runlake_store::schema::Table;
use runlake_store::{DataFile, Error, ErrorKind, Result, Store, View};

use crate::resolve::Totals;

/// How many runs with wrong totals are named.
const SHOWN_RUNS: usize = 10;

/// What `verify` found in a store that is whole.
#[derive(Debug, Clone, Default, serde::Serialize)]
#[non_exhaustive]
pub struct VerifySummary {
    /// The number of the latest commit.
    pub commit: u64,
    /// Live files, all read to the end.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// The rows of each table.
    pub rows: BTreeMap<&'static str, u64>,
}

/// Reads every entry of the log and every live file. Fails with all that is wrong.
pub fn verify(store: &Store) -> Result<VerifySummary> {
    let view = store.view()?;
    let mut problems = store.check_files(&view)?;
    if problems.is_empty() {
        let unindexed = view
            .state
            .files
            .par_iter()
            .map(|file| Ok((!view.is_indexed(file)?).then_some(file)));
        for file in unindexed.collect::<Result<Vec<_>>>()?.into_iter().flatten() {
            problems.push(format!(
                "the index lacks rows of {}; `runlake rebuild` makes it anew",
                file.name
            ));
        }
        problems.extend(wrong_runs(&view)?);
    }
    if !problems.is_empty() {
        return Err(Error::new(ErrorKind::Damaged, problems.join("\n")));
    }
    Ok(VerifySummary {
        commit: view.state.version,
        files: view.state.files.len() as u64,
        bytes: view.state.files.iter().map(DataFile::size).sum(),
        rows: Table::PUBLIC
            .into_iter()
            .map(|table| (table.name(), view.count(table)))
            .collect(),
    })
}

/// The runs whose totals are not those of their rows in `usage`.
fn wrong_runs(view: &View) -> Result<Vec<String>> {
    let mut sums = HashMap::<(Text, Text), Totals>::default();
    for file in view.state.files_of(Table::Usage) {
        for call in view.rows::<Call>(file)? {
            if let Some(run_id) = &call.run_id {
                sums.entry((call.format.clone(), run_id.clone()))
                    .or_default()
                    .add(Totals::from_call(&call));
            }
        }
    }
    let mut wrong = Vec::new();
    for (run, totals) in view.pick(|run: Run| {
        Some((
            (run.format.clone(), run.run_id.clone()),
            Totals::from_run(&run),
        ))
    })? {
        if sums.remove(&run).unwrap_or_default() != totals {
            wrong.push(run);
        }
    }
    wrong.extend(sums.into_keys());
    wrong.sort_unstable();
    let describe = |(format, run_id): &(Text, Text)| {
        format!(
            "the totals of the {format} run {run_id:?} are not those of its calls; `runlake rebuild` mends them"
        )
    };
    Ok(wrong.iter().take(SHOWN_RUNS).map(describe).collect())
}
