//! Keeping an export that is made from files from shrinking.
//!
//! With `--from` there is no store, so the folder is all that is left of a log once its file is deleted or damaged.
//! The manifest lists the logs that fed it, and an export that would lose one is refused.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use arrow::array::AsArray;
use foldhash::{HashMap, HashSet};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use runlake_formats::id::Id;
use runlake_formats::rows::Call;
use runlake_formats::text::counted;
use runlake_store::schema::Table;
use runlake_store::storage::Storage;
use runlake_store::{Error, Result, View};

use super::direct::WrittenDocuments;
use super::plan::Planned;
use crate::manifest::{InputLog, Inputs, Manifest, TableManifest};
use crate::wording::some_of;
use crate::write::ReadLogs;

/// What an export has to know of the files that a temporary store was made from.
#[derive(Debug)]
pub struct FromFiles {
    /// The folders that were named.
    pub(crate) folders: Vec<PathBuf>,
    pub(crate) logs: ReadLogs,
    /// How many distinct records they had.
    pub(crate) records: u64,
    /// Some file could not be read, or not to its end.
    pub(crate) has_failures: bool,
    /// The files of `documents`, if the store does not have those. The first export takes them.
    pub(crate) documents: Mutex<Option<WrittenDocuments>>,
}

/// Fails if `out` is one of the `folders` that are read.
pub fn check_apart(folders: &[PathBuf], out: &Path) -> Result<()> {
    let Ok(place) = out.canonicalize() else {
        return Ok(());
    };
    let is_out = |folder: &PathBuf| folder.canonicalize().is_ok_and(|folder| folder == place);
    if folders.iter().any(is_out) {
        return Err(Error::invalid(format!(
            "{} is the folder that is read, and an export into it would hide or replace what it holds; choose another, which may lie inside it",
            out.display()
        )));
    }
    Ok(())
}

/// What the `folder` would lose if `planned` were written from `files`, in words.
pub(super) fn loss(
    folder: &dyn Storage,
    manifest: &Manifest,
    planned: &[Planned],
    files: &FromFiles,
    view: &View,
) -> Result<Option<String>> {
    let mut unlisted = BTreeSet::from_iter(planned.iter().map(|table| &table.layout.name));
    let mut earlier = BTreeSet::new();
    for inputs in &manifest.inputs {
        let before = unlisted.len();
        unlisted.retain(|name| !inputs.tables.contains(*name));
        if unlisted.len() < before {
            earlier.extend(&inputs.logs);
        }
    }
    let lost = lost_logs(earlier, &files.logs)?;
    if !lost.is_empty() {
        let names = some_of(lost.iter().map(|log| &log.file), lost.len());
        return Ok(Some(format!(
            "{} that fed it cannot be read whole any more ({names})",
            counted(lost.len(), "file")
        )));
    }
    // A manifest of runlake 0.2 lists no logs. There, only the outcome can show a loss.
    for name in unlisted {
        let Some(old) = manifest.tables.get(name) else {
            continue;
        };
        if files.has_failures {
            return Ok(Some("some files cannot be read".into()));
        }
        let loses_rows = match Table::named(name) {
            Some(Table::Usage) => {
                view.count(Table::Usage) < old.rows || lacks_calls(view, folder, old)?
            }
            Some(Table::Documents) => files.records < old.rows,
            _ => false,
        };
        if loses_rows {
            return Ok(Some(format!(
                "the files no longer give all its rows of `{name}`"
            )));
        }
    }
    Ok(None)
}

/// Those of the `earlier` logs that none of those that were `read` goes on from. A log may have been moved, rotated or compressed.
fn lost_logs<'a>(earlier: BTreeSet<&'a InputLog>, read: &ReadLogs) -> Result<Vec<&'a InputLog>> {
    let digest = |log: &InputLog| log.digest.map(Id::prefix);
    let mut missing = HashSet::from_iter(earlier.iter().filter_map(|log| digest(log)));
    if !missing.is_empty() {
        read.for_each_digest(|found| _ = missing.remove(&found))?;
    }
    let mut lengths = HashMap::<Id, u64>::default();
    for log in &read.logs {
        if let Some(name) = log.rewritten_as {
            let longest = lengths.entry(name).or_default();
            *longest = log.records.max(*longest);
        }
    }
    let is_lost = |log: &&InputLog| {
        let is_whole = digest(log).is_some_and(|digest| !missing.contains(&digest));
        let length = log.rewritten_as.and_then(|name| lengths.get(&name));
        !is_whole && length.is_none_or(|length| *length < log.records)
    };
    Ok(earlier.into_iter().filter(is_lost).collect())
}

/// Whether the `usage` of `folder` has a call that `view` has not.
fn lacks_calls(view: &View, folder: &dyn Storage, usage: &TableManifest) -> Result<bool> {
    let calls = HashSet::from_iter(view.pick(|call: Call| Some(call.call_id))?);
    for file in &usage.files {
        let Some(bytes) = folder.read(&file.path, None)? else {
            continue;
        };
        for batch in ParquetRecordBatchReader::try_new(bytes, 8192)? {
            let batch = batch?;
            let ids = batch.column_by_name("call_id");
            let ids = ids.and_then(|ids| ids.as_string_opt::<i32>());
            if ids
                .into_iter()
                .flatten()
                .flatten()
                .any(|id| !calls.contains(id))
            {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Notes in `manifest` that `planned` were written from `files`, or from a store.
pub(super) fn record(manifest: &mut Manifest, planned: &[Planned], files: Option<&FromFiles>) {
    let tables = BTreeSet::from_iter(planned.iter().map(|table| table.layout.name.clone()));
    for inputs in &mut manifest.inputs {
        inputs
            .tables
            .retain(|name| !tables.contains(name) && manifest.tables.contains_key(name));
    }
    manifest.inputs.retain(|inputs| !inputs.tables.is_empty());
    let Some(files) = files else { return };
    let mut logs = files.logs.logs.clone();
    logs.retain(|log| log.records > 0);
    logs.sort_unstable();
    match manifest
        .inputs
        .iter_mut()
        .find(|inputs| inputs.logs == logs)
    {
        Some(same) => same.tables.extend(tables),
        None => manifest.inputs.push(Inputs { tables, logs }),
    }
}
