//! Checking that a store is whole: its files, its index, and the totals of its runs.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rayon::prelude::*;
use runlake_formats::id::Id;
use runlake_formats::rows::{
    Bookmark, Call, Embedding, Fact, FailedCall, Memory, Message, PriceFile, Reject, Run, Sighting,
    Tombstone, ToolCall,
};
use runlake_formats::text::Text;
use runlake_store::schema::{Table, column};
use runlake_store::{
    DataFile, Error, ErrorKind, FORMAT_VERSION, Result, Store, StoredRow, View, index,
    index_entries,
};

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
            .map(|file| Ok((!is_indexed(&view, file)?).then_some(file)));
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

/// Whether the index leads to every row of `file`: by its id, and by its `key` and `run_id`.
fn is_indexed(view: &View, file: &DataFile) -> Result<bool> {
    fn of_rows<R: StoredRow>(view: &View, file: &DataFile) -> Result<Vec<u128>> {
        Ok(view
            .rows::<R>(file)?
            .iter()
            .flat_map(|row| index_entries(row, file.parts.0))
            .collect())
    }
    let mut entries = match file.table {
        Table::Index | Table::Ties | Table::ToolIo => return Ok(true),
        Table::Documents => {
            entries_of_column(view, file, "doc_id", |id| Id::parse(id).unwrap_or_default())?
        }
        // Earlier format versions gave other ids and keys to derived rows, and the migration makes them anew.
        _ if view.state.format_version < FORMAT_VERSION => return Ok(true),
        Table::Usage => of_rows::<Call>(view, file)?,
        Table::FailedCalls => of_rows::<FailedCall>(view, file)?,
        Table::Messages => of_rows::<Message>(view, file)?,
        Table::ToolCalls => of_rows::<ToolCall>(view, file)?,
        Table::Runs => of_rows::<Run>(view, file)?,
        Table::Memory => of_rows::<Memory>(view, file)?,
        Table::Rejects => of_rows::<Reject>(view, file)?,
        Table::Embeddings => of_rows::<Embedding>(view, file)?,
        Table::Facts => of_rows::<Fact>(view, file)?,
        Table::Tombstones => of_rows::<Tombstone>(view, file)?,
        Table::Prices => of_rows::<PriceFile>(view, file)?,
        Table::Bookmarks => of_rows::<Bookmark>(view, file)?,
        Table::Sightings => of_rows::<Sighting>(view, file)?,
    };
    let schema = file.table.schema();
    for name in index::ALIASED
        .into_iter()
        .filter(|name| schema.index_of(name).is_ok())
    {
        entries.extend(entries_of_column(view, file, name, |value| {
            index::alias(name, value)
        })?);
    }
    view.has_entries(file, &entries)
}

fn entries_of_column(
    view: &View,
    file: &DataFile,
    name: &str,
    id: impl Fn(&str) -> Id,
) -> Result<Vec<u128>> {
    let mut entries = Vec::new();
    for batch in view.source(file)?.scan(Some(&[name])) {
        let values = column::<Option<Text>>(&batch?, name)?;
        entries.extend(
            values
                .iter()
                .flatten()
                .map(|value| index::entry(file.table, id(value), file.parts.0)),
        );
        entries.dedup();
    }
    Ok(entries)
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
