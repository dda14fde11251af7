//! Ingesting an export. Its records are added like any others, under this store's settings and prices.
//!
//! Nothing else of the other store is taken. Its retention would prune this store's text, its discounts would change
//! this store's costs, and its tombstones would delete this store's records. The summary says what was left behind.

use std::sync::Mutex;

use arrow::array::RecordBatch;
use foldhash::HashSet;
use rayon::prelude::*;
use runlake_formats::id::Id;
use runlake_formats::reader::Given;
use runlake_formats::rows::{Annotation, Call, Document, Edits, Embedding, Reject, Tombstone};
use runlake_formats::text::Text;
use runlake_json::redact::RULES_VERSION;
use runlake_store::schema::{Stored, Table, column};
use runlake_store::sync::lock;
use runlake_store::{Draft, Result, Store, View};

use super::annotations;
use super::embeddings::add_embeddings;
use super::prune::credentials;
use crate::Progress;
use crate::legacy::renumber::{NewIds, Rescanned};
use crate::manifest::{Exported, InputLog};
use crate::rederive::{Plan, rederive};
use crate::resolve::CallsByFormat;
use crate::write::chunk::{Chunk, Deriver};
use crate::write::cut::{Cutter, Labels};
use crate::write::{Account, IngestOptions, MergedExport, add_rejects, commit_batch, pipeline};

/// `deriver` is for this export alone. Returns the documents whose text and labels the export's store had erased.
pub(crate) fn merge(
    store: &Store,
    export: &Exported,
    options: &IngestOptions,
    mut deriver: Deriver,
    account: &mut Account,
) -> Result<HashSet<Id>> {
    store.transact(|draft| {
        export.carried.note_ids(draft);
        if export.carried.has_v1_ids {
            keep_gaps(draft, export)?;
        }
        Ok(())
    })?;
    deriver.added_labels = options.labels.clone();
    let new_ids = new_ids(&deriver, export)?;
    let cleaned = Mutex::new(HashSet::default());
    let unlabelled = Mutex::new(HashSet::default());
    let latest = &deriver.latest;
    let derive = |number, batch: Result<_>| {
        let turn = deriver.known.turn(number);
        let batch = batch?;
        let mut documents = Document::decode(&batch)?;
        for document in &mut documents {
            new_ids.give_to(document);
            if apply_todays_rules(document) {
                lock(&cleaned).insert(document.doc_id);
            }
            if is_unlabelled(document.given.as_deref()) {
                lock(&unlabelled).insert(document.doc_id);
            }
        }
        let mut chunk = Chunk::default();
        deriver.stored(&mut chunk, documents, move |ids| {
            turn.standings(latest, ids)
        })?;
        Ok(vec![chunk])
    };
    let documents = export.rows(Table::Documents, &options.progress);
    pipeline::run(
        store.files.sizes,
        documents,
        |number, batch| [derive(number, batch)],
        |chunks| commit_batch(store, chunks, &deriver, account),
    )?;
    let files = export.files(Table::Documents);
    account.summary.files += files.len() as u64;
    let records = files.iter().map(|file| file.rows).sum();
    account
        .logs
        .logs
        .push(InputLog::at(&export.location(), records));

    let cutter = Cutter::new(deriver.settings, Labels::Kept);
    for batch in export.rows(Table::Rejects, &Progress::default()) {
        let mut rejects = Reject::decode(&batch?)?;
        for reject in &mut rejects {
            deriver.add_labels(&mut reject.given);
            reject.bytes = credentials::clean_bytes(&reject.bytes);
            reject.log = reject.log.as_ref().map(|log| new_ids.log(log));
            if options.no_text {
                cutter.cut_reject(reject);
            }
        }
        add_rejects(store, rejects)?;
    }
    for batch in export.rows(Table::Embeddings, &Progress::default()) {
        let mut embeddings = Embedding::decode(&batch?)?;
        for embedding in &mut embeddings {
            embedding.doc_id = new_ids.id(embedding.doc_id);
        }
        embeddings.retain(|embedding| !lock(&cleaned).contains(&embedding.doc_id));
        add_embeddings(store, embeddings)?;
    }
    for batch in export.rows(Table::Annotations, &Progress::default()) {
        let mut rows = Annotation::decode(&batch?)?;
        rows.retain(|row| !options.no_text || row.is_choice == Some(true));
        annotations::add(store, rows)?;
    }
    if export.carried.has_v1_ids {
        // Following the logs again gives today's contexts, and the index entries by which source files are known.
        let (before, after) = store.transact(|draft| {
            let old = View::clone(draft);
            rederive(&old, draft, &Plan::default())?;
            Ok((calls_by_format(&old)?, calls_by_format(draft)?))
        })?;
        account.calls.add(after);
        account
            .calls
            .add(before.into_iter().map(|(format, calls)| (format, -calls)));
    }
    Ok(std::mem::take(&mut lock(&unlabelled)))
}

/// Replaces the credentials that older rules left in `document`. Returns whether it had any.
fn apply_todays_rules(document: &mut Document) -> bool {
    if document.credential_rules == Some(RULES_VERSION) {
        return false;
    }
    // The id of a document of format version 1 still hashes its credentials, so a prune stays due for it.
    document.credential_rules = document.credential_rules.map(|_| RULES_VERSION);
    credentials::clean(document)
}

fn is_unlabelled(given: Option<&str>) -> bool {
    given.is_some() && Given::parse(given).unlabelled
}

/// The ids that an ingest of their files would give to the export's documents here, where those are others.
/// Without them, a record that this store has or has erased would come again.
fn new_ids(deriver: &Deriver, export: &Exported) -> Result<NewIds> {
    if export.carried.lacks_second_rules_ids {
        return Ok(NewIds::default());
    }
    let mut rescanned = Vec::new();
    for batch in export.rows(Table::Documents, &Progress::default()) {
        let batch = batch?;
        let documents = Document::decode(&batch)?;
        rescanned.par_extend(documents.par_iter().filter_map(Rescanned::from_document));
    }
    let ids = Vec::from_iter(rescanned.iter().map(|document| document.doc_id));
    let seen = deriver.latest.seen(&ids)?;
    Ok(NewIds::under_todays_rules(rescanned, |id| {
        seen.contains(&id)
    }))
}

/// Format version 1 knows the lines of a log only up to the first that it has never seen. Without the tombstones of
/// erased lines, those after them would count twice if the log were ingested here.
fn keep_gaps(draft: &mut Draft, export: &Exported) -> Result<()> {
    let here = erased_there(draft, export)?;
    let gaps = export.carried.tombstones.iter();
    let gaps = gaps.filter(|id| !here.contains(*id));
    draft.apply(Edits::merging(gaps.map(|id| Tombstone { id: *id })))
}

fn calls_by_format(view: &View) -> Result<CallsByFormat> {
    let mut calls = CallsByFormat::default();
    calls.add(view.pick(|call: Call| Some((call.format, 1)))?);
    Ok(calls)
}

pub(crate) fn left_behind(
    view: &View,
    export: &Exported,
    unlabelled: &HashSet<Id>,
) -> Result<MergedExport> {
    let carried = &export.carried;
    let mut settings_left = carried.settings.names_not_in(&view.settings()?);
    if let Some(prices) = &carried.prices
        && view.price_file()?.as_ref() != Some(prices)
    {
        settings_left.push(prices.name());
    }
    Ok(MergedExport {
        location: export.location(),
        settings_left,
        erased_there: erased_rows(view, export, &[Table::Documents, Table::Rejects])?.len() as u64,
        erased_keeping_usage: still_labelled(view, unlabelled)?.len() as u64,
    })
}

/// The documents, rejects and calls of `view` that the export's store had erased.
pub fn erased_there(view: &View, export: &Exported) -> Result<HashSet<Id>> {
    erased_rows(
        view,
        export,
        &[Table::Documents, Table::Rejects, Table::Usage],
    )
}

/// The documents of `view` whose text and labels the export's store had erased, and this one has not.
pub fn erased_there_keeping_usage(view: &View, export: &Exported) -> Result<HashSet<Id>> {
    let mut unlabelled = HashSet::default();
    for batch in export.rows(Table::Documents, &Progress::default()) {
        unlabelled.extend(ids_where(&batch?, is_unlabelled)?);
    }
    still_labelled(view, &unlabelled)
}

fn still_labelled(view: &View, ids: &HashSet<Id>) -> Result<HashSet<Id>> {
    let mut found = HashSet::default();
    for file in view.files_with(Table::Documents, ids.iter().copied())? {
        for batch in view.source(&file)?.scan(Some(&["doc_id", "given"])) {
            let labelled = ids_where(&batch?, |given| !is_unlabelled(given))?;
            found.extend(labelled.into_iter().filter(|id| ids.contains(id)));
        }
    }
    Ok(found)
}

/// Those of `documents` whose column `given` passes `test`.
fn ids_where(documents: &RecordBatch, test: fn(Option<&str>) -> bool) -> Result<Vec<Id>> {
    let ids = column::<Id>(documents, "doc_id")?.into_iter();
    let rows = ids.zip(column::<Option<Text>>(documents, "given")?);
    Ok(rows
        .filter(|(_, given)| test(given.as_deref()))
        .map(|(id, _)| id)
        .collect())
}

fn erased_rows(view: &View, export: &Exported, tables: &[Table]) -> Result<HashSet<Id>> {
    let mut ids = HashSet::default();
    for table in tables {
        ids.extend(view.present(*table, export.carried.tombstones.iter().copied())?);
    }
    Ok(ids)
}
