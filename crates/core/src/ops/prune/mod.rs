//! Removing old text, and credentials that earlier rules let through.
//!
//! A pruned document keeps its skeleton, and the residue that its reader had taken from the text.
//! From those a rebuild derives the same calls, tool calls and runs.
//!
//! [`prune`] rewrites only the files that hold something due. The other tables are reached as in an
//! ingest: the findings of those documents come again without their text, and win over their likes.

pub(crate) mod credentials;

use arrow::array::RecordBatch;
use chrono::{DateTime, TimeDelta, Utc};
use foldhash::HashSet;
use rayon::prelude::*;
use runlake_formats::facts::Findings;
use runlake_formats::id::Id;
use runlake_formats::rows::{Edits, Embedding, Reject, Row, Tombstone};
use runlake_json::time::Time;
use runlake_store::schema::{Table, column};
use runlake_store::texts::Group;
use runlake_store::{DataFile, Draft, Encoded, Result, Store, View};

pub use self::credentials::prune_credentials;
use super::{annotations, migrate};
use crate::Progress;
use crate::rederive::{Plan, rederive};
use crate::resolve::{self, Derivation};
use crate::write::cut::{Cutter, Labels};
use crate::write::{age, erased};

/// How many documents a preview describes.
pub(crate) const SAMPLE: usize = 10;

/// The receipt of a pruning, or its preview.
#[derive(Debug, Clone, Default, serde::Serialize)]
#[non_exhaustive]
pub struct PruneSummary {
    /// The documents that lose text or credentials.
    pub documents: u64,
    /// The rejects that do.
    pub rejects: u64,
    /// The embeddings that go.
    pub embeddings: u64,
    /// The annotations that lose their free text.
    pub annotations: u64,
    /// The documents that get another id, since theirs was a hash of a credential.
    pub new_ids: u64,
    /// In a preview, the first few documents: key and title.
    pub sample: Vec<(String, String)>,
}

impl PruneSummary {
    fn describe(&mut self, key: Option<&str>, title: &str) {
        if self.sample.len() < SAMPLE {
            self.sample
                .push((key.unwrap_or_default().into(), title.into()));
        }
    }
}

/// Which records lose their text.
#[derive(Clone, Copy)]
struct Due<'a> {
    /// Those from before this time,
    until: Time,
    /// and of those only these documents and rejects, if it is given.
    ids: Option<&'a HashSet<Id>>,
}

impl Due<'_> {
    fn before(until: DateTime<Utc>) -> Self {
        Self {
            until: until.into(),
            ids: None,
        }
    }

    fn takes(self, id: Id) -> bool {
        self.ids.is_none_or(|ids| ids.contains(&id))
    }

    /// The rows of `documents` that are due. They have the columns [`age::COLUMNS`].
    fn rows(self, documents: &RecordBatch) -> Result<Vec<usize>> {
        let mut rows = age::due(documents, self.until)?;
        let ids = column::<Id>(documents, "doc_id")?;
        rows.retain(|row| self.takes(ids[*row]));
        Ok(rows)
    }
}

/// Removes the text of the records from before `until`, from every table and file.
pub fn prune(store: &Store, until: DateTime<Utc>, dry_run: bool) -> Result<PruneSummary> {
    prune_due(store, Due::before(until), dry_run)
}

/// The same for some documents and rejects, however young they are.
pub fn prune_chosen(store: &Store, ids: &HashSet<Id>, dry_run: bool) -> Result<PruneSummary> {
    let due = Due {
        until: Time(i64::MAX),
        ids: Some(ids),
    };
    prune_due(store, due, dry_run)
}

fn prune_due(store: &Store, due: Due, dry_run: bool) -> Result<PruneSummary> {
    if dry_run {
        return preview(&store.view()?, due);
    }
    migrate::migrate(store, &Progress::default())?;
    let summary = store.transact(|draft| prune_from(draft, due))?;
    // Even with nothing due: an earlier pruning may have been stopped after its commit.
    store.forget_the_past()?;
    Ok(summary)
}

/// Prunes what `[retention]` makes due. The old files go with the next upkeep that no reader holds them from.
pub fn by_retention(store: &Store) -> Result<()> {
    if let Some(days) = store.view()?.settings()?.retention.text_days {
        let until = Utc::now() - TimeDelta::days(days.into());
        let summary = store.transact(|draft| prune_from(draft, Due::before(until)))?;
        tracing::info!(
            documents = summary.documents,
            rejects = summary.rejects,
            "pruned"
        );
    }
    Ok(())
}

/// Those of `ids` whose documents are pruned.
pub fn pruned_among(view: &View, ids: impl IntoIterator<Item = Id>) -> Result<HashSet<Id>> {
    let ids: HashSet<Id> = ids.into_iter().collect();
    let mut pruned = HashSet::default();
    if !view.state.meta.has_pruned {
        return Ok(pruned);
    }
    for file in view.files_with(Table::Documents, ids.iter().copied())? {
        for batch in view.source(&file)?.scan(Some(&["doc_id", "pruned_at"])) {
            let batch = batch?;
            let rows = column::<Id>(&batch, "doc_id")?
                .into_iter()
                .zip(column::<Option<Time>>(&batch, "pruned_at")?);
            pruned.extend(
                rows.filter(|(id, at)| at.is_some() && ids.contains(id))
                    .map(|(id, _)| id),
            );
        }
    }
    Ok(pruned)
}

/// The files of `table` that may hold text from before `until`.
fn files_due(view: &View, table: Table, until: Time) -> Vec<DataFile> {
    let files = view.state.files_of(table).iter();
    files
        .filter(|file| file.text_since < Some(until))
        .cloned()
        .collect()
}

fn rejects_due(view: &View, due: Due) -> Result<Vec<Reject>> {
    let mut rejects = Vec::new();
    for file in files_due(view, Table::Rejects, due.until) {
        rejects.extend(view.rows::<Reject>(&file)?.into_iter().filter(|reject| {
            reject.pruned_at.is_none()
                && reject.logged_at < Some(due.until)
                && due.takes(reject.reject_id)
        }));
    }
    Ok(rejects)
}

/// The embeddings of the documents `ids`.
fn embeddings_of(view: &View, ids: &[Id]) -> Result<Vec<Id>> {
    Ok(view
        .rows_with::<Embedding>(ids.iter().copied())?
        .iter()
        .map(Row::id)
        .collect())
}

fn preview(view: &View, due: Due) -> Result<PruneSummary> {
    let mut summary = PruneSummary {
        rejects: rejects_due(view, due)?.len() as u64,
        ..PruneSummary::default()
    };
    let mut documents = HashSet::default();
    let columns = [&["key", "title"][..], &age::COLUMNS].concat();
    for file in files_due(view, Table::Documents, due.until) {
        let mut ids = Vec::new();
        for batch in view.source(&file)?.scan(Some(&columns)) {
            let batch = batch?;
            let all = column::<Id>(&batch, "doc_id")?;
            let keys = column::<Option<runlake_formats::text::Text>>(&batch, "key")?;
            let titles = column::<std::borrow::Cow<str>>(&batch, "title")?;
            for row in due.rows(&batch)? {
                ids.push(all[row]);
                summary.describe(keys[row].as_deref(), &titles[row]);
            }
        }
        summary.documents += ids.len() as u64;
        summary.embeddings += embeddings_of(view, &ids)?.len() as u64;
        documents.extend(
            ids.into_iter()
                .filter(|_| view.count(Table::Annotations) > 0),
        );
    }
    summary.annotations = annotations::with_text_due(view, &documents)?.len() as u64;
    Ok(summary)
}

fn prune_from(draft: &mut Draft, due: Due) -> Result<PruneSummary> {
    let settings = draft.settings_as_read()?;
    // Text that other readers or types put in a row would not be found by today's.
    let is_stale = draft
        .state
        .meta
        .read_with
        .iter()
        .any(|digest| *digest != settings.reading_digest());
    if is_stale && !files_due(draft, Table::Documents, due.until).is_empty() {
        rederive(&View::clone(draft), draft, &Plan::default())?;
    }
    let cutter = Cutter::new(&settings, Labels::Kept);
    let derivation = Derivation {
        settings: &settings,
        earlier_prices: None,
    };
    let mut summary = PruneSummary::default();
    for file in files_due(draft, Table::Documents, due.until) {
        let Some(pruned) = prune_file(draft, &file, &cutter, due)? else {
            continue;
        };
        let new = draft.write(Table::Documents, file.parts, &pruned.groups)?;
        draft.replace(&[file], vec![new]);
        // A memory file that is written again would bring the text of its old runs back.
        let entries = pruned
            .findings
            .iter()
            .flat_map(Findings::history_entries)
            .filter_map(erased::of_entry_id);
        draft.apply(Edits::merging(entries.map(|id| Tombstone { id })))?;
        resolve::apply(draft, pruned.findings, derivation)?;
        let mut embeddings = Edits::<Embedding>::default();
        for id in embeddings_of(draft, &pruned.ids)? {
            embeddings.remove(id);
            summary.embeddings += 1;
        }
        draft.apply(embeddings)?;
        draft.write_index_run()?;
        summary.documents += pruned.ids.len() as u64;
    }
    let mut rejects = Edits::<Reject>::default();
    for mut reject in rejects_due(draft, due)? {
        cutter.cut_reject(&mut reject);
        rejects.replace(reject);
        summary.rejects += 1;
    }
    draft.apply(rejects)?;
    if draft.state.meta.has_pruned || summary.documents > 0 {
        summary.annotations = annotations::prune(draft)?;
    }
    if summary.documents + summary.rejects + summary.annotations > 0 {
        draft.meta().has_pruned = true;
        draft.note_removal();
    }
    Ok(summary)
}

/// A file of `documents` after pruning.
#[derive(Default)]
struct Pruned {
    groups: Vec<Encoded>,
    /// The documents that lost their text.
    ids: Vec<Id>,
    findings: Vec<Findings>,
}

/// `None` if nothing in it is due.
fn prune_file(view: &View, file: &DataFile, cutter: &Cutter, due: Due) -> Result<Option<Pruned>> {
    let source = view.source(file)?;
    let due_in = |group| due.rows(&source.row_group(group, Some(&age::COLUMNS))?);
    let due: Vec<Vec<usize>> = source.row_groups().map(due_in).collect::<Result<_>>()?;
    if due.iter().all(Vec::is_empty) {
        return Ok(None);
    }
    let stored = view.stored(file)?;
    let prune_group = |(group, due): (usize, &Vec<usize>)| {
        view.files.check_cancellation()?;
        let mut found = Findings::default();
        let mut ids = Vec::new();
        // A piece stays only if a document that is not due has it too.
        let documents =
            Group::from_stored_with(&stored.row_group(group, None)?, due, |document| {
                found.append(cutter.cut_stored(document)?.into_text_holders());
                ids.push(document.doc_id);
                Ok(())
            })?;
        Ok((documents.encode()?, ids, found))
    };
    let mut pruned = Pruned::default();
    for (group, ids, found) in due
        .par_iter()
        .enumerate()
        .map(prune_group)
        .collect::<Result<Vec<_>>>()?
    {
        pruned.groups.push(group);
        pruned.ids.extend(ids);
        pruned.findings.push(found);
    }
    Ok(Some(pruned))
}
