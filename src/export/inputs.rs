//! Keeping an export that is made from files from shrinking.
//!
//! With `--from` there is no store, so the folder is all that is left of a log once its file is deleted or damaged.
//! The manifest lists the logs that fed it, and an export that would lose one is refused.

use std::collections::BTreeSet;

use foldhash::HashMap;
use runlake_core::id::Id;
use runlake_core::manifest::{InputLog, Inputs, Manifest};
use runlake_core::schema::Table;
use runlake_core::store::View;
use runlake_core::text::{counted, printable};

use super::plan::Planned;

/// How many of the files that are lost are named.
const SHOWN_FILES: usize = 5;

/// What was read of the files that a temporary store was made from.
#[derive(Debug)]
pub(crate) struct Reading {
    pub(crate) logs: Vec<InputLog>,
    /// Some file could not be read, or not to its end.
    pub(crate) has_failures: bool,
}

/// What the folder would lose if `planned` were written from `reading`, in words.
pub(super) fn loss(
    manifest: &Manifest,
    planned: &[Planned],
    reading: &Reading,
    view: &View,
) -> Option<String> {
    let mut lost = BTreeSet::new();
    for inputs in &manifest.inputs {
        if planned
            .iter()
            .any(|table| inputs.tables.contains(&table.layout.name))
        {
            lost.extend(lost_logs(&inputs.logs, &reading.logs));
        }
    }
    if !lost.is_empty() {
        let names = BTreeSet::from_iter(lost.iter().map(|log| printable(&log.file)));
        let names = Vec::from_iter(names.into_iter().take(SHOWN_FILES)).join(", ");
        let such_as = if lost.len() > SHOWN_FILES {
            "such as "
        } else {
            ""
        };
        return Some(format!(
            "{} that fed it cannot be read whole any more ({such_as}{names})",
            counted(lost.len(), "file")
        ));
    }
    // A manifest of runlake 0.2 lists no logs. There, only the outcome can show a loss.
    for Planned { layout, .. } in planned {
        let is_listed = manifest
            .inputs
            .iter()
            .any(|inputs| inputs.tables.contains(&layout.name));
        let Some(old) = manifest.tables.get(&layout.name).filter(|_| !is_listed) else {
            continue;
        };
        if reading.has_failures {
            return Some("some files cannot be read".into());
        }
        let counted_tables = [Table::Documents, Table::Usage];
        if Table::named(&layout.name)
            .is_some_and(|table| counted_tables.contains(&table) && view.count(table) < old.rows)
        {
            return Some(format!(
                "the files give fewer rows of `{}` than it has",
                layout.name
            ));
        }
    }
    None
}

/// Those of the `earlier` logs that none of `now` goes on from. A log may have been moved, rotated or compressed.
fn lost_logs<'a>(earlier: &'a [InputLog], now: &[InputLog]) -> Vec<&'a InputLog> {
    let mut lengths = HashMap::<Id, Vec<u64>>::default();
    for log in now {
        for name in [Some(log.log), log.rewritten_at].into_iter().flatten() {
            lengths.entry(name).or_default().push(log.records);
        }
    }
    // Files that begin alike share a name, so each present one stands for only one earlier one.
    let mut take = |name: Id, records: u64| {
        let Some(of_name) = lengths.get_mut(&name) else {
            return false;
        };
        let enough = (0..of_name.len()).filter(|place| of_name[*place] >= records);
        let shortest = enough.min_by_key(|place| of_name[*place]);
        shortest.map(|place| of_name.swap_remove(place)).is_some()
    };
    let mut lost = Vec::new();
    for log in earlier {
        if !take(log.log, log.records)
            && !log.rewritten_at.is_some_and(|path| take(path, log.records))
        {
            lost.push(log);
        }
    }
    lost
}

/// Notes in `manifest` that `planned` were written from `reading`, or from a store.
pub(super) fn record(manifest: &mut Manifest, planned: &[Planned], reading: Option<&Reading>) {
    let tables = BTreeSet::from_iter(planned.iter().map(|table| table.layout.name.clone()));
    for inputs in &mut manifest.inputs {
        inputs
            .tables
            .retain(|name| !tables.contains(name) && manifest.tables.contains_key(name));
    }
    manifest.inputs.retain(|inputs| !inputs.tables.is_empty());
    let Some(reading) = reading else { return };
    let mut logs = reading.logs.clone();
    logs.retain(|log| log.records > 0);
    logs.sort_unstable();
    // Losing one of two copies loses nothing.
    logs.dedup_by_key(|log| (log.log, log.records, log.last));
    match manifest
        .inputs
        .iter_mut()
        .find(|inputs| inputs.logs == logs)
    {
        Some(same) => same.tables.extend(tables),
        None => manifest.inputs.push(Inputs { tables, logs }),
    }
}
