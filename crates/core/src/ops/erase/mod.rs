//! Erasing documents, and all that was derived from them.
//!
//! The rows that they have to do with, or else all rows, are derived again from the documents that stay. The commit
//! stands alone, and then every older file and log entry is removed.

mod gone;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet};
use runlake_formats::facts::Findings;
use runlake_formats::id::Id;
use runlake_formats::rows::{Call, Document, Embedding, Message, Reject, Row};
use runlake_formats::text::Text;
use runlake_store::schema::Table;
use runlake_store::sync::lock;
use runlake_store::{DataFile, Draft, Result, Store, View};

use self::gone::Gone;
use super::annotations;
use super::label::{LabelMap, change_maps};
use crate::rederive::{Amend, Plan, Scope, rederive};
use crate::write::cut::{Cutter, Labels};
use crate::write::erased;

/// What to erase.
#[derive(Default)]
pub struct Target {
    /// Documents, rejects and calls.
    pub ids: HashSet<Id>,
    /// The documents lose only their text and labels.
    pub keeps_usage: bool,
    /// Rows of label maps, each as what its map goes by and its own value.
    pub map_rows: HashSet<(String, String)>,
}

/// The receipt of an erasure, or its preview.
#[derive(Debug, Clone, Default, serde::Serialize)]
#[non_exhaustive]
pub struct EraseSummary {
    /// The rows that each table loses.
    pub removed: BTreeMap<&'static str, u64>,
    /// The documents that stay for their usage, without text and labels.
    pub pruned: u64,
    /// Other keys that hold copies of erased messages or calls, with the number of such documents.
    /// The empty key stands for documents without one.
    pub surviving_copies: BTreeMap<String, u64>,
    /// The rows that label maps lose, since they name what is erased.
    pub map_rows: u64,
    /// The documents that stay under the keys of erased ones, such as another customer's spans in the same trace.
    pub staying: u64,
    /// The first few erased documents: key and title.
    pub sample: Vec<(String, String)>,
}

/// What becomes of the documents that stay.
struct Survivors<'a> {
    /// The logs that are named after an erased record.
    renamed_logs: &'a HashSet<Text>,
    /// The documents that lose their text and labels.
    pruned: &'a HashSet<Id>,
    cutter: Cutter<'a>,
}

impl Survivors<'_> {
    fn log(&self, name: Text) -> Text {
        if self.renamed_logs.contains(&name) {
            erased::new_name(&name)
        } else {
            name
        }
    }
}

impl Amend for Survivors<'_> {
    fn document(&self, document: &mut Document) -> Result<()> {
        document.log = self.log(document.log.clone());
        if self.pruned.contains(&document.doc_id) {
            self.cutter.cut_stored(document)?;
        }
        Ok(())
    }

    fn reject(&self, reject: Reject) -> Reject {
        Reject {
            log: reject.log.map(|name| self.log(name)),
            ..reject
        }
    }

    fn embedding(&self, embedding: Embedding) -> Option<Embedding> {
        (!self.pruned.contains(&embedding.doc_id)).then_some(embedding)
    }
}

pub fn erase(store: &Store, target: &Target, dry_run: bool) -> Result<EraseSummary> {
    let erase = |draft: &mut Draft| {
        draft.stands_alone = true;
        if target.ids.is_empty() && target.map_rows.is_empty() {
            return Ok(EraseSummary::default());
        }
        erase_from(draft, target)
    };
    if dry_run {
        return store.preview(erase);
    }
    let summary = store.transact(erase)?;
    // Even with nothing to erase: an earlier erasure may have been stopped after its commit.
    store.forget_the_past()?;
    Ok(summary)
}

fn erase_from(draft: &mut Draft, target: &Target) -> Result<EraseSummary> {
    let mut gone = Gone::find(draft, &target.ids)?;
    let map_rows = remove_map_rows(draft, target, &gone)?;
    let old = View::clone(draft);
    draft.note_removal();
    draft.meta().last_erasure = draft.state.version;
    // What today's readers and settings change must not be taken for an effect of the erasure.
    let settings = old.settings_as_read()?;
    if !old.is_derived_with(&settings) {
        rederive(&old, draft, &Plan::default())?;
    }
    let rows_before = Table::PUBLIC.map(|table| (table, draft.count(table)));
    if target.keeps_usage {
        gone.logs.clear();
    }
    // A row of a map that the condition holds for may have given labels to any document.
    let scope = if target.map_rows.is_empty() {
        Scope::around(&old, &(&target.ids | &gone.in_renamed_logs(&old)?))?
    } else {
        None
    };
    let mut calls_before = CallsBefore::default();
    if scope.is_none() {
        calls_before.add(draft, draft.state.files_of(Table::Usage))?;
    }

    let mut erased_rows = gone.findings.clone();
    erased_rows.extend(draft.rows_from::<Message>(&target.ids)?.iter().map(Row::id));
    let copies = Mutex::new(HashSet::default());
    let watcher = |found: &Findings| {
        let messages = found
            .messages
            .iter()
            .map(|(id, row)| (id, &row.key, row.doc_id));
        let sightings = found
            .sightings
            .iter()
            .map(|(id, row)| (id, &row.key, row.doc_id));
        let repeats = messages
            .chain(sightings)
            .filter(|(id, ..)| erased_rows.contains(id));
        lock(&copies).extend(repeats.map(|(_, key, doc_id)| (key.clone(), doc_id)));
    };
    let mut erased = target.ids.clone();
    erased.extend(old.pick(|reject: Reject| gone.owns(&reject).then_some(reject.reject_id))?);
    erased.extend(&gone.entries);
    let mut pruned = HashSet::default();
    if target.keeps_usage {
        pruned = old.present(Table::Documents, target.ids.iter().copied())?;
        erased.retain(|id| !pruned.contains(id));
    }
    erased.extend(gone.logs.iter().map(|name| erased::of_log(name)));
    let survivors = Survivors {
        renamed_logs: &gone.logs,
        pruned: &pruned,
        cutter: Cutter::new(&settings, Labels::Erased),
    };
    let mut plan = Plan {
        erased,
        amend: Some(&survivors),
        watcher: Some(&watcher),
        scope: scope.as_ref(),
        ..Plan::default()
    };
    rederive(&old, draft, &plan)?;
    // A copy elsewhere must not bring an erased call back under another key.
    if scope.is_some() {
        calls_before.add(&old, &old.files_beyond(draft, Some(Table::Usage)))?;
    }
    let written = draft.files_beyond(&old, Some(Table::Usage));
    let revived = draft.pick_from(&written, |call: Call| {
        (!calls_before.had(&call)).then_some(call)
    })?;
    if !revived.is_empty() && !target.keeps_usage {
        plan.erased.extend(revived.iter().map(Row::id));
        rederive(&old, draft, &plan)?;
    }

    annotations::erase(draft, &old, &target.ids)?;
    if scope.is_some() {
        // Deriving all tables again leaves no such trace.
        draft.remove_stale_entries()?;
    }
    let mut copies = std::mem::take(&mut *lock(&copies));
    copies.extend(revived.into_iter().map(|call| (call.key, call.doc_id)));
    let messages = draft.rows_with::<Message>(erased_rows.iter().copied())?;
    copies.extend(
        messages
            .into_iter()
            .map(|message| (message.key, message.doc_id)),
    );
    copies.retain(|(_, doc_id)| !pruned.contains(doc_id));
    let removed = rows_before
        .iter()
        .map(|(table, rows)| (table.name(), rows.saturating_sub(draft.count(*table))))
        .collect();
    let mut summary = EraseSummary {
        removed,
        pruned: pruned.len() as u64,
        map_rows,
        staying: gone.staying,
        sample: gone.sample.clone(),
        ..EraseSummary::default()
    };
    for (key, _) in copies {
        *summary
            .surviving_copies
            .entry(key.as_deref().unwrap_or_default().into())
            .or_default() += 1;
    }
    Ok(summary)
}

/// Returns how many went.
fn remove_map_rows(draft: &mut Draft, target: &Target, gone: &Gone) -> Result<u64> {
    let mut removed = 0;
    change_maps(draft, |maps| {
        for LabelMap { by, rows } in maps.iter_mut() {
            let before = rows.len();
            Arc::make_mut(rows).retain(|value, _| {
                let row = (by.clone(), value.clone());
                !target.map_rows.contains(&row) && !gone.map_values.contains(&row)
            });
            removed += (before - rows.len()) as u64;
        }
        maps.retain(|map| !map.rows.is_empty());
        Ok(())
    })?;
    Ok(removed)
}

/// The key and tokens of each call before an erasure, by its id and by that of its document.
#[derive(Default)]
struct CallsBefore(HashMap<Id, (Option<Text>, Option<i64>)>);

impl CallsBefore {
    fn add(&mut self, view: &View, files: &[DataFile]) -> Result<()> {
        let calls = view.pick_from(files, |call: Call| {
            Some((call.id(), call.doc_id, (call.key, call.total_tokens)))
        })?;
        for (id, doc_id, call) in calls {
            self.0.extend([(id, call.clone()), (doc_id, call)]);
        }
        Ok(())
    }

    /// Whether `call` was counted under its key, and for no less.
    fn had(&self, call: &Call) -> bool {
        let mut before = [call.id(), call.doc_id]
            .into_iter()
            .filter_map(|id| self.0.get(&id));
        before.any(|(key, tokens)| *key == call.key && *tokens >= call.total_tokens)
    }
}
