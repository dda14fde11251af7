//! The tables of an export folder that this export was not asked for, and that may hold what was erased or pruned since.

use std::collections::BTreeSet;

use runlake_store::storage::{JOURNAL, MANIFEST, Storage};
use runlake_store::{ErrorKind, Result, View};

use super::plan::{Planned, plan};
use super::{ExportOptions, Queries};
use crate::manifest::{self, FileEntry, Journal, Manifest, TableManifest, sha256};

/// What those tables were exported with. `None` for one that an interrupted export left half written.
pub(super) fn find(
    view: &View,
    storage: &dyn Storage,
) -> Result<Vec<(String, Option<ExportOptions>)>> {
    let meta = &view.state.meta;
    if meta.last_removal == 0 {
        return Ok(Vec::new());
    }
    let manifest: Manifest = manifest::read(storage, MANIFEST)?.unwrap_or_default();
    let mut tables = Vec::new();
    if manifest.origin == meta.store_id {
        let older = manifest
            .tables
            .iter()
            .filter(|(_, table)| table.commit < meta.last_removal);
        tables.extend(older.map(|(name, table)| (name.clone(), Some(options(name, table)))));
    }
    let journal: Journal = manifest::read(storage, JOURNAL)?.unwrap_or_default();
    let half_written = journal
        .tables
        .into_keys()
        .filter(|name| !manifest.tables.contains_key(name));
    tables.extend(half_written.map(|name| (name, None)));
    Ok(tables)
}

fn options(name: &str, table: &TableManifest) -> ExportOptions {
    let options = ExportOptions {
        partition: table.options.partition,
        key: table.options.key.clone(),
        range: table.options.range,
        columns: table.options.columns.clone().unwrap_or_default(),
        ..ExportOptions::default()
    };
    match &table.query {
        Some(query) => options.with_query(name, query),
        None => options.with_tables([name]),
    }
}

/// Adds to `planned` those of `outdated` that can be written again. Returns the others, such as dropped views.
pub(super) async fn add(
    outdated: Vec<(String, Option<ExportOptions>)>,
    view: &View,
    queries: Option<&dyn Queries>,
    planned: &mut Vec<Planned>,
) -> Result<BTreeSet<String>> {
    let mut to_remove = BTreeSet::new();
    for (name, options) in outdated {
        if planned.iter().any(|table| table.layout.name == name) {
            continue;
        }
        let Some(options) = options else {
            to_remove.insert(name);
            continue;
        };
        match plan(view, queries, &options).await {
            Ok(again) => planned.extend(again),
            Err(error) if matches!(error.kind(), ErrorKind::Invalid | ErrorKind::NotFound) => {
                to_remove.insert(name);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(to_remove)
}

/// The partitions of `table` that have lost a file, or have one of another size or, with `verify`, content.
pub(super) fn damaged(
    storage: &dyn Storage,
    table: &str,
    files: &[FileEntry],
    verify: bool,
) -> Result<Vec<String>> {
    let mut damaged = Vec::new();
    for files in files.chunk_by(|a, b| a.partition == b.partition) {
        let present = storage.list(&super::partition::folder(table, &files[0].partition))?;
        for file in files {
            let mut is_whole = present
                .iter()
                .any(|(name, bytes)| file.path.ends_with(name) && *bytes == file.bytes);
            if is_whole && verify {
                let bytes = storage.read(&file.path, None)?.unwrap_or_default();
                is_whole = sha256(&bytes[..]).is_ok_and(|sum| sum == file.sha256);
            }
            if !is_whole {
                damaged.push(file.partition.clone());
            }
        }
    }
    Ok(damaged)
}
