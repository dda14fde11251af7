//! The tables of an export folder that this export was not asked for, and that may hold what was erased or pruned since.

use std::collections::BTreeSet;

use runlake_store::{ErrorKind, Result, View};

use super::earlier::Earlier;
use super::plan::{Planned, plan};
use super::{ExportOptions, Queries};
use crate::manifest::TableManifest;

/// What those tables were exported with. `None` for one that is forgotten, or that an interrupted export left
/// half written.
fn find(view: &View, earlier: &Earlier) -> Vec<(String, Option<ExportOptions>)> {
    let meta = &view.state.meta;
    if meta.last_removal == 0 {
        return Vec::new();
    }
    let mut tables = Vec::new();
    if let Some(manifest) = &earlier.manifest
        && manifest.origin == meta.store_id
    {
        let older = manifest
            .tables
            .iter()
            .filter(|(_, table)| table.commit < meta.last_removal);
        tables.extend(
            older.map(|(name, table)| (name.clone(), Some(options(name, table, manifest.delta)))),
        );
    }
    let unfinished = earlier
        .journal
        .iter()
        .flat_map(|journal| journal.tables.keys());
    let half_written = unfinished.filter(|name| earlier.table(name).is_none());
    tables.extend(
        half_written
            .chain(&earlier.forgotten)
            .map(|name| (name.clone(), None)),
    );
    tables
}

fn options(name: &str, table: &TableManifest, delta: bool) -> ExportOptions {
    let options = ExportOptions {
        partition: table.options.partition,
        key: table.options.key.clone(),
        range: table.options.range,
        columns: table.options.columns.clone().unwrap_or_default(),
        delta,
        ..ExportOptions::default()
    };
    match &table.query {
        Some(query) => options.with_query(name, query),
        None => options.with_tables([name]),
    }
}

/// Adds to `planned` those that can be written again. Returns the others, such as dropped views.
pub(super) async fn add(
    earlier: &Earlier,
    view: &View,
    queries: Option<&dyn Queries>,
    planned: &mut Vec<Planned>,
) -> Result<BTreeSet<String>> {
    let mut to_remove = BTreeSet::new();
    for (name, options) in find(view, earlier) {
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
