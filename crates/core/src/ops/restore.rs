//! Making a new store from an export: its records, settings, tombstones and price data, and each call's cost as it was.
//!
//! It is one commit, so a restore that is interrupted leaves an empty store, and can be run again.

use runlake_formats::rows::{Annotation, Call, Document, Edits, Embedding, Reject, Row, Tombstone};
use runlake_store::schema::{Stored, Table};
use runlake_store::settings::{self, Settings};
use runlake_store::{Draft, Error, Result, Store, StoredRow, View, file_settings};

use crate::Progress;
use crate::manifest::Exported;
use crate::rederive::{Plan, rederive};
use crate::resolve::{Derivation, EarlierPrices};
use crate::write::chunk::{Chunk, Deriver};
use crate::write::known::Standing;
use crate::write::{commit, pipeline};

/// What a restore made.
#[derive(Debug, Clone, Default, serde::Serialize)]
#[non_exhaustive]
pub struct RestoreSummary {
    /// The rows of `documents`.
    pub documents: u64,
    /// The rows of `usage`.
    pub calls: u64,
    /// The cost of all priced calls, in billionths of a dollar.
    pub cost_nanodollars: i64,
    /// The calls that were priced anew, since the export has no cost for them or they are counted otherwise today.
    pub repriced_calls: u64,
    /// The settings that came with the export.
    pub settings: Vec<String>,
    /// The file that they were written to, unless there are only views and label maps.
    pub settings_file: Option<String>,
}

pub fn restore(store: &Store, export: &Exported, progress: &Progress) -> Result<RestoreSummary> {
    let settings = &export.carried.settings;
    settings.check()?;
    let mut for_file = settings.clone();
    let managed = for_file.take_managed();
    store.create()?;
    check_is_new(&store.view()?, &for_file)?;

    let costs = Store::temporary(store.files.sizes)?;
    costs.transact(|draft| copy_table::<Call>(export, draft))?;
    let costs = costs.view()?;
    let mut earlier = EarlierPrices::new(&costs, None)?;
    earlier.is_v1 = export.has_v1_calls();

    // Documents with the ids of format version 1 have to be followed through their logs again, for today's contexts and
    // for the index entries by which their source files are known. That takes a store to read them from.
    let mut staged = None;
    if export.carried.has_v1_ids {
        let staging = Store::temporary(store.files.sizes)?;
        staging.transact(|draft| {
            draft.meta().settings = settings.clone();
            fill(draft, export, &earlier, progress)
        })?;
        staged = Some(staging.view()?);
    }
    store.transact(|draft| {
        check_is_new(draft, &for_file)?;
        draft.start_over();
        draft.meta().settings = managed.clone();
        match &staged {
            Some(staged) => {
                export.carried.note_ids(draft);
                rederive(staged, draft, &Plan::default())?;
            }
            None => fill(draft, export, &earlier, progress)?,
        }
        let mut summary = summarise(draft, &costs)?;
        summary.settings = settings.names_not_in(&Settings::default());
        // Last, so that a restore that fails leaves no settings for some later ingest to take.
        if for_file != Settings::default() {
            let storage = store.storage();
            if file_settings(storage)? != for_file {
                storage.replace(settings::FILE, for_file.to_toml()?.into(), true)?;
            }
            summary.settings_file = Some(storage.locate(settings::FILE));
        }
        Ok(summary)
    })
}

/// A settings file that equals `for_file` may be that of an interrupted restore.
fn check_is_new(view: &View, for_file: &Settings) -> Result<()> {
    let storage = &*view.files.storage;
    let held = [Table::Documents, Table::Rejects, Table::Tombstones];
    if held.into_iter().any(|table| view.count(table) > 0)
        || view.state.meta.settings != Settings::default()
        || view.price_file()?.is_some()
    {
        return Err(Error::invalid(format!(
            "the store at {} is not empty; restore into a new one with --store, or merge the export into this one with `runlake ingest`",
            storage.locate("")
        )));
    }
    let own = file_settings(storage)?;
    if own != Settings::default() && own != *for_file {
        return Err(Error::invalid(format!(
            "{} differs from the export's settings; move it away to restore those, or keep it and use `runlake ingest`",
            storage.locate(settings::FILE)
        )));
    }
    Ok(())
}

/// Gives an empty `draft` all that the export has.
fn fill(
    draft: &mut Draft,
    export: &Exported,
    earlier: &EarlierPrices,
    progress: &Progress,
) -> Result<()> {
    let carried = &export.carried;
    carried.note_ids(draft);
    // If a rebuild was due there, it is here, since the costs are the same.
    draft.meta().derived_with.clone_from(&carried.derived_with);
    draft.apply(Edits::merging(carried.prices.clone()))?;
    draft.apply(Edits::merging(
        carried.tombstones.iter().map(|id| Tombstone { id: *id }),
    ))?;
    draft.write_index_run()?;
    copy_table::<Reject>(export, draft)?;
    copy_table::<Embedding>(export, draft)?;
    copy_table::<Annotation>(export, draft)?;

    let deriver = Deriver::of_stored(&draft.files, &carried.settings);
    let derivation = Derivation {
        earlier_prices: Some(earlier),
        ..deriver.derivation()
    };
    let derive = |batch: Result<_>| {
        let mut chunk = Chunk::default();
        deriver.stored(&mut chunk, Document::decode(&batch?)?, |ids| {
            Ok(vec![Standing::New; ids.len()])
        })?;
        Ok(vec![chunk])
    };
    let documents = export.rows(Table::Documents, progress);
    pipeline::run(
        draft.files.sizes,
        documents,
        |_, batch| [derive(batch)],
        |mut chunks| commit::add(draft, &mut chunks, &deriver, derivation).map(drop),
    )
}

fn copy_table<R: StoredRow>(export: &Exported, draft: &mut Draft) -> Result<()> {
    let mut waiting = Vec::new();
    let progress = Progress::default();
    let mut batches = export.rows(R::TABLE, &progress).peekable();
    while let Some(batch) = batches.next() {
        waiting.extend(R::decode(&batch?)?);
        // An export by days has many small files, which would each make a file here.
        let bytes: usize = waiting.iter().map(Row::text_bytes).sum();
        let sizes = draft.files.sizes;
        if waiting.len() >= sizes.part_rows || bytes >= sizes.job_bytes || batches.peek().is_none()
        {
            draft.apply(Edits::merging(waiting.drain(..)))?;
            draft.write_index_run()?;
        }
    }
    Ok(())
}

fn summarise(restored: &View, costs: &View) -> Result<RestoreSummary> {
    // A call may have another id today, and then still has its document.
    let names =
        |call: &Call| [call.id(), call.doc_id].map(|id| (id, call.cost_usd.map(|cost| cost.0)));
    let before = costs.pick(|call: Call| Some(names(&call)))?;
    let before = foldhash::HashSet::from_iter(before.into_iter().flatten());
    let calls = restored.pick(|call: Call| {
        let is_kept = names(&call).iter().any(|name| before.contains(name));
        Some((call.cost_usd.unwrap_or_default().0, is_kept))
    })?;
    Ok(RestoreSummary {
        documents: restored.count(Table::Documents),
        calls: calls.len() as u64,
        cost_nanodollars: calls
            .iter()
            .fold(0, |sum, (cost, _)| sum.saturating_add(*cost)),
        repriced_calls: calls.iter().filter(|(_, is_kept)| !is_kept).count() as u64,
        ..RestoreSummary::default()
    })
}
