//! The table `annotations`. No document leads to its rows, so they are kept through a rebuild, and go with their runs.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use foldhash::{HashMap, HashSet};
use runlake_formats::id::Id;
use runlake_formats::label_map::{Labels, with_labels};
use runlake_formats::rows::{Annotation, Edits, Row, Run};
use runlake_formats::text::{PRUNED, Text};
use runlake_json::redact::{FieldOverrides, Rules};
use runlake_json::time::Time;
use runlake_store::schema::{Table, column};
use runlake_store::{Draft, Result, Store, View, index};

use super::roots;

fn run_of(annotation: &Annotation) -> Id {
    Run::id_of(&annotation.format, &annotation.run_id)
}

/// Those of the annotated runs that `view` has.
fn stored_runs(view: &View, annotations: &[Annotation]) -> Result<HashSet<Id>> {
    let runs = view.rows_with::<Run>(annotations.iter().map(run_of))?;
    Ok(runs.iter().map(Row::id).collect())
}

/// Commits `rows` without their credentials, except those of runs that were erased. Returns how many it took.
pub fn add(store: &Store, mut rows: Vec<Annotation>) -> Result<usize> {
    for row in &mut rows {
        let (clean, _) =
            FieldOverrides::new().apply_to_broken(row.value.as_bytes(), Rules::Current);
        row.value = String::from_utf8_lossy(&clean).into_owned();
    }
    store.transact(|draft| {
        let runs = stored_runs(draft, &rows)?;
        let mut kept = Vec::from_iter(
            rows.iter()
                .filter(|row| runs.contains(&run_of(row)))
                .cloned(),
        );
        // A run may have been pruned while its answer was on the way.
        if draft.state.meta.has_pruned && kept.iter().any(has_text) {
            let pruned = pruned_runs(draft, &kept, &HashSet::default())?;
            for row in kept
                .iter_mut()
                .filter(|row| has_text(row) && pruned.contains(&row.run_id))
            {
                row.value = PRUNED.into();
            }
        }
        let count = kept.len();
        draft.apply(Edits::merging(kept))?;
        Ok(count)
    })
}

/// The names that the annotations have.
pub fn names(view: &View) -> Result<HashSet<Text>> {
    Ok(HashSet::from_iter(
        view.pick(|row: Annotation| Some(row.name))?,
    ))
}

fn all(view: &View) -> Result<Vec<Annotation>> {
    view.pick(|row: Annotation| Some(row))
}

/// The documents of the annotated runs, each with its run. Some name no run themselves, and only their rows do.
fn documents_of_runs(view: &View, annotations: &[Annotation]) -> Result<HashSet<(Id, Text)>> {
    let runs = HashSet::from_iter(annotations.iter().map(|row| &row.run_id));
    let mut documents = HashSet::default();
    for table in [
        Table::Documents,
        Table::Messages,
        Table::ToolCalls,
        Table::Usage,
    ] {
        let aliases = runs.iter().map(|run| index::alias("run_id", run));
        for file in view.files_with(table, aliases)? {
            for batch in view.source(&file)?.scan(Some(&["doc_id", "run_id"])) {
                let batch = batch?;
                let rows = column::<Id>(&batch, "doc_id")?
                    .into_iter()
                    .zip(column::<Option<Text>>(&batch, "run_id")?);
                documents.extend(
                    rows.filter_map(|(id, run)| Some((id, run.filter(|run| runs.contains(run))?))),
                );
            }
        }
    }
    Ok(documents)
}

fn runs_with_any(documents: HashSet<(Id, Text)>, chosen: &HashSet<Id>) -> HashSet<Text> {
    let touched = documents.into_iter().filter(|(id, _)| chosen.contains(id));
    touched.map(|(_, run)| run).collect()
}

/// Those of the annotated runs that have a pruned document, or one of those that are `due`.
fn pruned_runs(
    view: &View,
    annotations: &[Annotation],
    due: &HashSet<Id>,
) -> Result<HashSet<Text>> {
    let documents = documents_of_runs(view, annotations)?;
    let mut pruned = due.clone();
    for file in view.files_with(Table::Documents, documents.iter().map(|(id, _)| *id))? {
        for batch in view.stored(&file)?.scan(Some(&["doc_id", "pruned_at"])) {
            let batch = batch?;
            let rows = column::<Id>(&batch, "doc_id")?
                .into_iter()
                .zip(column::<Option<Time>>(&batch, "pruned_at")?);
            pruned.extend(rows.filter_map(|(id, pruned_at)| pruned_at.map(|_| id)));
        }
    }
    Ok(runs_with_any(documents, &pruned))
}

fn has_text(row: &Annotation) -> bool {
    row.is_choice != Some(true) && row.value != PRUNED
}

/// Removes those of the runs that are gone, or that had any of the `erased` documents of `old`.
pub(super) fn erase(draft: &mut Draft, old: &View, erased: &HashSet<Id>) -> Result<()> {
    let rows = all(old)?;
    let touched = runs_with_any(documents_of_runs(old, &rows)?, erased);
    let left = stored_runs(draft, &rows)?;
    let mut edits = Edits::<Annotation>::default();
    for row in rows
        .iter()
        .filter(|row| touched.contains(&row.run_id) || !left.contains(&run_of(row)))
    {
        edits.remove(row.id());
    }
    draft.apply(edits)
}

/// Those that are free text, of runs that have a pruned document or one of those that are `due`.
pub(super) fn with_text_due(view: &View, due: &HashSet<Id>) -> Result<Vec<Annotation>> {
    let mut rows = all(view)?;
    rows.retain(has_text);
    let pruned = pruned_runs(view, &rows, due)?;
    rows.retain(|row| pruned.contains(&row.run_id));
    Ok(rows)
}

/// Takes the free text out of those whose runs are pruned. Returns how many lost theirs.
pub(super) fn prune(draft: &mut Draft) -> Result<u64> {
    let rows = with_text_due(draft, &HashSet::default())?;
    let count = rows.len() as u64;
    let mut edits = Edits::<Annotation>::default();
    for row in rows {
        edits.replace(Annotation {
            value: PRUNED.into(),
            ..row
        });
    }
    draft.apply(edits)?;
    Ok(count)
}

/// The annotations of each run as further labels. A sub-agent has those of its root that it lacks itself.
#[derive(Debug, Default)]
pub struct AsLabels(HashMap<Text, Text>);

impl AsLabels {
    pub fn load(view: &View) -> Result<Self> {
        let rows = all(view)?;
        if rows.is_empty() {
            return Ok(Self::default());
        }
        let mut by_run = HashMap::<&Text, Labels>::default();
        for row in &rows {
            by_run
                .entry(&row.run_id)
                .or_default()
                .insert(Cow::from(&*row.name), Cow::from(&row.value));
        }
        let as_json = |(run, labels): (&Text, Labels)| {
            (
                run.clone(),
                serde_json::to_string(&labels).unwrap_or_default().into(),
            )
        };
        let mut labels: HashMap<Text, Text> = by_run.into_iter().map(as_json).collect();
        for (run, root) in roots::of_sub_agents(view)? {
            if let Some(of_root) = labels.get(&root).cloned() {
                let all = labels
                    .get(&run)
                    .map_or(of_root.clone(), |own| with_labels(own, &of_root));
                labels.insert(run, all);
            }
        }
        Ok(Self(labels))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each row's `labels`, with the annotations of its run. A label wins over an annotation of the same name.
    pub fn added_to(&self, run_ids: &StringArray, labels: &StringArray) -> ArrayRef {
        let mut merged = HashMap::default();
        let all = run_ids.iter().zip(labels).map(|(run, own)| {
            let own = own.unwrap_or("{}");
            let merge = || {
                run.and_then(|run| self.0.get(run))
                    .map_or(own.into(), |more| with_labels(&own.into(), more))
            };
            Some(Text::clone(merged.entry((run, own)).or_insert_with(merge)))
        });
        Arc::new(StringArray::from_iter(all))
    }

    /// The same for a `batch` that has those two columns.
    pub(super) fn added_to_batch(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let schema = batch.schema();
        let [runs, labels] = [schema.index_of("run_id")?, schema.index_of("labels")?];
        let mut columns = batch.columns().to_vec();
        columns[labels] = self.added_to(columns[runs].as_string(), columns[labels].as_string());
        Ok(RecordBatch::try_new(schema, columns)?)
    }
}
