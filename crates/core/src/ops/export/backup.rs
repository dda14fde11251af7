//! What makes an export of `documents` a backup: the store's settings, tombstones and price data, and the cost of each call.

use rayon::prelude::*;
use runlake_formats::id::Id;
use runlake_formats::rows::Tombstone;
use runlake_store::schema::Table;
use runlake_store::{Result, View};

use super::partition::Layout;
use super::plan::{Planned, stored};
use crate::manifest::{COSTS, ForRestore, Partitioning};
use crate::ops::label;

/// What to do with the hidden table of costs.
pub(super) enum Costs {
    Leave,
    Write(Box<Planned>),
    Remove,
}

/// A cost cannot be worked out again once settings or prices have changed. So `documents` without `usage` gets a copy of that.
pub(super) fn plan_costs(view: &View, planned: &[Planned]) -> Result<Costs> {
    let selection_of = |table: Table| {
        let mut layouts = planned.iter().map(|table| &table.layout);
        Some(
            &layouts
                .find(|layout| layout.name == table.name())?
                .selection,
        )
    };
    let Some(selection) = selection_of(Table::Documents) else {
        return Ok(Costs::Leave);
    };
    if selection.columns.is_some() || selection_of(Table::Usage) == Some(selection) {
        return Ok(Costs::Remove);
    }
    Ok(Costs::Write(Box::new(Planned {
        layout: Layout {
            name: COSTS.into(),
            selection: selection.clone(),
            schema: Table::Usage.schema(),
            time_column: Table::Usage.time_column(),
            partition: Partitioning::None,
        },
        units: stored(view, Table::Usage, selection)?,
        query: None,
    })))
}

/// `key` is the only one whose documents are exported, if there is one.
pub(super) fn for_restore(view: &View, key: Option<&str>) -> Result<ForRestore> {
    let mut settings = view.settings_as_read()?;
    if let Some(key) = key {
        label::narrow_maps(&mut settings.label_maps, view, key)?;
    }
    let rows = view
        .state
        .files_of(Table::Tombstones)
        .par_iter()
        .map(|file| view.rows::<Tombstone>(file))
        .collect::<Result<Vec<_>>>()?;
    let mut tombstones: Vec<Id> = rows
        .into_iter()
        .flatten()
        .map(|tombstone| tombstone.id)
        .collect();
    tombstones.sort_unstable();
    Ok(ForRestore {
        settings,
        tombstones,
        has_v1_ids: view.has_v1_ids(),
        prices: view.price_file()?,
        lacks_second_rules_ids: !view.has_second_rules_ids(),
        derived_with: view.state.meta.derived_with.clone(),
    })
}
