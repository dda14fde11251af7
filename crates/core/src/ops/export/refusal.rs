//! Whether a folder holds something that an export may replace only if it is told to.

use runlake_store::storage::Storage;
use runlake_store::{Result, View};

use super::delta::LOG;
use super::earlier::Earlier;
use super::inputs::{self, FromFiles};
use super::plan::Planned;
use crate::manifest::{Journal, Manifest, Selection};

pub(super) const FOREIGN: &str =
    "was exported from another store or other files; choose another folder, or pass --replace";

/// Why `planned` cannot go into a `folder` of the other kind, even to replace what it holds. Those who read it as files
/// would get the rows of old versions too.
pub(super) fn other_kind(
    folder: &dyn Storage,
    earlier: &Earlier,
    planned: &[Planned],
    wants_delta: bool,
) -> Result<Option<String>> {
    const HAS_DELTA: &str = "holds Delta tables; pass --delta, or choose another folder";
    match (earlier.is_delta(), wants_delta) {
        (Some(false), true) => Ok(Some(
            "holds a plain export, and no folder can serve both kinds of reader; choose another for --delta".into(),
        )),
        (Some(true), false) => Ok(Some(HAS_DELTA.into())),
        (None, false) => {
            for table in planned {
                if !folder.list(&format!("{}/{LOG}", table.layout.name))?.is_empty() {
                    return Ok(Some(HAS_DELTA.into()));
                }
            }
            Ok(None)
        }
        _ => Ok(None),
    }
}

/// Why `planned` cannot go into a `folder` that was exported from the same store or files.
pub(super) fn find(
    folder: &dyn Storage,
    manifest: &Manifest,
    journal: &Journal,
    planned: &[Planned],
    files: Option<&FromFiles>,
    view: &View,
) -> Result<Option<String>> {
    if let Some(refusal) = other_options(manifest, journal, planned) {
        return Ok(Some(refusal));
    }
    let Some(files) = files else {
        return Ok(None);
    };
    let loss = inputs::loss(folder, manifest, planned, files, view)?;
    Ok(loss.map(|loss| {
        format!(
            "is left as it is, since {loss}; put them back, or pass --replace to drop their rows. To keep the rows of files that get deleted, ingest them and export the store"
        )
    }))
}

/// Whether a table that was exported with `earlier` is the one that `now` asks for.
pub(super) fn is_same(earlier: &Selection, now: &Selection) -> bool {
    /// A list of columns from an earlier format version can neither have these nor have left them out.
    #[rustfmt::skip]
    const SINCE_3: [&str; 14] = [
        "stop_reason", "kind", "call_id", "arguments_bytes", "result_bytes", "exit_code", "root_run_id", "total_cost_usd",
        "outcome", "input_usd", "cache_read_usd", "cache_write_usd", "output_usd", "other_usd",
    ];
    #[rustfmt::skip]
    const SINCE_2: [&str; 9] = [
        "follows", "pruned_at", "residue", "credential_rules", "inference_geo", "other_counts", "logged_at",
        "duration_ms", "parent_run_id",
    ];
    let mut as_before = now.clone();
    for added in [&[][..], &SINCE_3, &SINCE_2] {
        if let Some(columns) = &mut as_before.columns {
            // Two tables have had `call_id` from the start, as their first column.
            let mut is_leading = true;
            columns.retain(|column| {
                std::mem::take(&mut is_leading) || !added.contains(&column.as_str())
            });
        }
        if *earlier == as_before {
            return true;
        }
    }
    false
}

/// Why `planned` cannot go into a folder that holds one of them with other options.
fn other_options(manifest: &Manifest, journal: &Journal, planned: &[Planned]) -> Option<String> {
    let differs = |Planned { layout, .. }: &&Planned| {
        let earlier = [
            manifest
                .tables
                .get(&layout.name)
                .map(|table| &table.options),
            journal.tables.get(&layout.name).map(|table| &table.0),
        ];
        earlier
            .into_iter()
            .flatten()
            .any(|earlier| !is_same(earlier, &layout.selection))
    };
    Some(format!(
        "holds `{}` with other options (partition, key, time range or columns); choose another folder, or pass --replace",
        planned.iter().find(differs)?.layout.name
    ))
}
