//! Erasing documents, and all that was derived from them.
//!
//! Every table is derived again from the documents that stay. The commit stands alone, and then
//! every older file and log entry is removed.

use std::collections::BTreeMap;
use std::sync::Mutex;

use foldhash::{HashMap, HashSet};

use crate::Result;
use crate::id::Id;
use crate::readers::Given;
use crate::rederive::{Plan, rederive};
use crate::resolve::Findings;
use crate::schema::{Call, Document, Message, Reject, Stored, Table, column};
use crate::store::{Draft, Row, Store, Sweep, View};
use crate::sync::lock;
use crate::text::Text;
use crate::write::chunk::{Chunk, Deriver};
use crate::write::known::Standing;

/// How many erased documents a summary describes.
const SAMPLE: usize = 10;

/// What to erase.
pub struct Target {
    /// Documents and rejects.
    pub ids: HashSet<Id>,
    /// They are whole keys, so rejects that can only be theirs go too.
    pub whole_keys: bool,
}

/// The receipt of an erasure, or its preview.
#[derive(Debug, Clone, Default, serde::Serialize)]
#[non_exhaustive]
pub struct EraseSummary {
    /// The rows that each table loses.
    pub removed: BTreeMap<&'static str, u64>,
    /// Other keys that hold copies of erased messages or calls, with the number of such documents.
    /// The empty key stands for documents without one.
    pub surviving_copies: BTreeMap<String, u64>,
    /// The first few erased documents: key and title.
    pub sample: Vec<(String, String)>,
}

/// What the erased documents were.
#[derive(Default)]
struct Gone {
    /// The keys and sources of which no document stays.
    keys: HashSet<Text>,
    sources: HashSet<Text>,
    /// The messages and sightings that they gave.
    findings: HashSet<Id>,
    sample: Vec<(String, String)>,
}

pub fn erase(store: &Store, target: &Target, dry_run: bool) -> Result<EraseSummary> {
    let summary = store.transact(|draft| {
        draft.stands_alone = true;
        draft.dry_run = dry_run;
        if target.ids.is_empty() {
            Ok(EraseSummary::default())
        } else {
            erase_from(draft, target)
        }
    })?;
    // Even with nothing to erase: an earlier erasure may have been stopped after its commit.
    if !dry_run {
        store.vacuum(Sweep::Everything)?;
        if store.storage().is_local() {
            // Typed queries may quote what was erased.
            store.storage().delete(crate::store::HISTORY)?;
        }
    }
    Ok(summary)
}

fn erase_from(draft: &mut Draft, target: &Target) -> Result<EraseSummary> {
    let old = View::clone(draft);
    let gone = Gone::find(&old, &target.ids)?;
    // What today's readers and settings change must not be taken for an effect of the erasure.
    let today = old.settings()?.digest();
    if old
        .state
        .meta
        .derived_with
        .iter()
        .any(|digest| *digest != today)
    {
        rederive(&old, draft, &Plan::default())?;
    }
    let rows_before = Table::PUBLIC.map(|table| (table, draft.count(table)));
    let calls_before = CallsBefore::of(draft)?;
    let mut erased_rows = gone.findings.clone();
    erased_rows.extend(
        draft
            .pick(|message: Message| target.ids.contains(&message.doc_id).then(|| message.id()))?,
    );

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
    let mut plan = Plan {
        erased: target.ids.clone(),
        watcher: Some(&watcher),
        ..Plan::default()
    };
    if target.whole_keys {
        plan.erased
            .extend(old.pick(|reject: Reject| gone.owns(&reject).then_some(reject.reject_id))?);
    }
    rederive(&old, draft, &plan)?;
    // A copy elsewhere must not bring an erased call back under another key.
    let revived = draft.pick(|call: Call| (!calls_before.had(&call)).then_some(call))?;
    if !revived.is_empty() {
        plan.erased.extend(revived.iter().map(Row::id));
        rederive(&old, draft, &plan)?;
    }

    let mut copies = std::mem::take(&mut *lock(&copies));
    copies.extend(revived.into_iter().map(|call| (call.key, call.doc_id)));
    copies.extend(draft.pick(|message: Message| {
        erased_rows
            .contains(&message.id())
            .then_some((message.key, message.doc_id))
    })?);
    let removed = rows_before
        .iter()
        .map(|(table, rows)| (table.name(), rows.saturating_sub(draft.count(*table))))
        .collect();
    let mut summary = EraseSummary {
        removed,
        sample: gone.sample,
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

/// The key and tokens of each call before an erasure, by its id and by that of its document.
struct CallsBefore(HashMap<Id, (Option<Text>, Option<i64>)>);

impl CallsBefore {
    fn of(view: &View) -> Result<Self> {
        let calls =
            view.pick(|call: Call| Some((call.id(), call.doc_id, (call.key, call.total_tokens))))?;
        Ok(Self(
            calls
                .into_iter()
                .flat_map(|(id, doc_id, call)| [(id, call.clone()), (doc_id, call)])
                .collect(),
        ))
    }

    /// Whether `call` was counted under its key, and for no less.
    fn had(&self, call: &Call) -> bool {
        let mut before = [call.id(), call.doc_id]
            .into_iter()
            .filter_map(|id| self.0.get(&id));
        before.any(|(key, tokens)| *key == call.key && *tokens >= call.total_tokens)
    }
}

impl Gone {
    fn find(view: &View, ids: &HashSet<Id>) -> Result<Self> {
        let settings = view.settings()?;
        let deriver = Deriver::of_stored(&settings);
        let mut gone = Self::default();
        let mut kept_keys = HashSet::default();
        let mut kept_sources = HashSet::default();
        for file in view.state.files_of(Table::Documents) {
            let source = view.source(file)?;
            for group in source.row_groups() {
                let places = source.row_group(group, Some(&["doc_id", "key", "source"]))?;
                let is_erased: Vec<bool> = column::<Id>(&places, "doc_id")?
                    .iter()
                    .map(|id| ids.contains(id))
                    .collect();
                let places = column::<Option<Text>>(&places, "key")?
                    .into_iter()
                    .zip(column::<Text>(&places, "source")?);
                for ((key, source), _) in
                    places.zip(&is_erased).filter(|(_, is_erased)| !**is_erased)
                {
                    kept_keys.extend(key);
                    kept_sources.insert(source);
                }
                if is_erased.contains(&true) {
                    let erased = arrow::compute::filter_record_batch(
                        &source.row_group(group, None)?,
                        &is_erased.into(),
                    )?;
                    gone.add(&erased, &deriver)?;
                }
            }
        }
        gone.keys.retain(|key| !kept_keys.contains(key));
        gone.sources.retain(|source| !kept_sources.contains(source));
        Ok(gone)
    }

    fn add(&mut self, documents: &arrow::array::RecordBatch, deriver: &Deriver) -> Result<()> {
        let mut chunk = Chunk::default();
        deriver.stored(&mut chunk, documents, |ids| {
            Ok(vec![Standing::New; ids.len()])
        })?;
        let found = chunk.found.unwrap_or_default();
        self.findings
            .extend(found.messages.iter().map(|(id, _)| id));
        self.findings
            .extend(found.sightings.iter().map(|(id, _)| id));
        for Document {
            key, source, title, ..
        } in Document::decode(documents)?
        {
            if self.sample.len() < SAMPLE {
                self.sample
                    .push((key.as_deref().unwrap_or_default().into(), title.into()));
            }
            self.keys.extend(key);
            self.sources.insert(source);
        }
        Ok(())
    }

    /// Whether a reject can only be of an erased key.
    fn owns(&self, reject: &Reject) -> bool {
        let given = reject
            .given
            .as_deref()
            .and_then(|given| serde_json::from_str::<Given>(given).ok()?.key);
        let is_of = |key: &Text| {
            // A torn record may end before the closing quote.
            let opened = format!("\"{key}");
            let is_quoted = || {
                reject.bytes.ends_with(opened.as_bytes())
                    || memchr::memmem::find(&reject.bytes, format!("{opened}\"").as_bytes())
                        .is_some()
            };
            reject.log.as_ref() == Some(key) || given.as_ref() == Some(key) || is_quoted()
        };
        self.sources.contains(&reject.source) || self.keys.iter().any(is_of)
    }
}
