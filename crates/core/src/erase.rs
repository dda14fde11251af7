//! Erasing documents, and all that was derived from them.
//!
//! Every row that an erased document had a say in is derived again from the documents that stay.
//! Then the commit is made to stand alone, and every older file and log entry is removed.

use std::collections::BTreeMap;

use foldhash::HashSet;
use rayon::prelude::*;

use crate::id::Id;
use crate::resolve::{Changes, Rules, related_facts};
use crate::schema::{
    Call, Document, Embedding, Fact, Memory, Message, Reject, Row, Rows, Run, Stored, Table,
    Tombstone, ToolCall,
};
use crate::store::{Draft, Encoded, Store, Sweep, View};
use crate::store::{Edit, Edits};
use crate::text::Text;
use crate::write::chunk::Deriver;
use crate::{Result, readers};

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
    keys: HashSet<Text>,
    sources: HashSet<Text>,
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
    let before = View::clone(draft);
    let settings = draft.settings()?;
    let ids = &target.ids;
    let deriver = Deriver::of_stored(&settings);
    let mut changes = Changes::default();
    let mut gone = remove_documents(draft, ids, &deriver, &mut changes)?;

    // Rows that today's readers would not derive from those documents go as well.
    let erased = |id: Id| ids.contains(&id);
    remove_where(draft, &mut changes.calls, |call: &Call| erased(call.doc_id))?;
    remove_where(draft, &mut changes.messages, |message: &Message| {
        erased(message.doc_id)
    })?;
    remove_where(draft, &mut changes.tool_calls, |call: &ToolCall| {
        erased(call.doc_id) || call.result_doc_id.is_some_and(erased)
    })?;
    remove_where(draft, &mut changes.memory, |memory: &Memory| {
        erased(memory.doc_id)
    })?;
    let facts = remove_where(draft, &mut changes.facts, |fact: &Fact| erased(fact.doc_id))?;

    let mut survivors = Vec::new();
    let mut copies = HashSet::default();
    for file in draft.state.files_of(Table::Documents) {
        let source = draft.source(file)?;
        let found = source
            .row_groups()
            .into_par_iter()
            .map(|group| {
                let batch = source.row_group(group, None)?;
                let documents = Document::decode(&batch)?;
                let places: HashSet<_> = documents
                    .iter()
                    .map(|document| (document.key.clone(), document.source.clone()))
                    .collect();
                Ok((changes.affected(deriver.rows(&documents)?), places))
            })
            .collect::<Result<Vec<_>>>()?;
        for (rows, places) in found {
            survivors.push(rows);
            for (key, source) in places {
                key.map(|key| gone.keys.remove(&key));
                gone.sources.remove(&source);
            }
        }
    }
    let related = related_facts(draft, &facts)?;
    let remaining = || readers::resolve(related.iter().filter(|fact| !erased(fact.doc_id)));
    for rows in survivors.iter().chain([&changes.affected(remaining())]) {
        copies.extend(
            rows.messages
                .0
                .iter()
                .map(|(_, message)| (message.key.clone(), message.doc_id)),
        );
        copies.extend(
            rows.calls
                .0
                .iter()
                .map(|(_, call)| (call.key.clone(), call.doc_id)),
        );
    }
    changes.remove(readers::resolve(related.iter()));
    survivors
        .into_iter()
        .chain([remaining()])
        .for_each(|rows| changes.replace(rows));

    let mut entries = Vec::new();
    let kept_out = changes.apply(
        draft,
        &mut entries,
        Rules {
            erasing: true,
            ..Rules::new(&settings)
        },
    )?;
    copies.extend(kept_out.iter().map(|call| (call.key.clone(), call.doc_id)));
    let mut embeddings = Edits::default();
    let mut rejects = Edits::default();
    remove_where(draft, &mut embeddings, |embedding: &Embedding| {
        erased(embedding.doc_id)
    })?;
    let names_key = |reject: &Reject| {
        gone.keys.iter().any(|key| {
            reject.log.as_ref() == Some(key)
                || memchr::memmem::find(&reject.bytes, format!("\"{key}").as_bytes()).is_some()
        })
    };
    let given_key = |reject: &Reject| {
        serde_json::from_str::<readers::Given>(reject.given.as_deref()?)
            .ok()?
            .key
    };
    let of_erased_key = |reject: &Reject| {
        gone.sources.contains(&reject.source)
            || names_key(reject)
            || given_key(reject).is_some_and(|key| gone.keys.contains(&key))
    };
    let lost = remove_where(draft, &mut rejects, |reject: &Reject| {
        erased(reject.reject_id) || (target.whole_keys && of_erased_key(reject))
    })?;
    embeddings.apply(draft, &mut entries)?;
    rejects.apply(draft, &mut entries)?;
    let buried = ids
        .iter()
        .copied()
        .chain(kept_out.iter().map(Row::id))
        .chain(lost.iter().map(Row::id));
    Edits::merging(buried.map(|id| Tombstone { id })).apply(draft, &mut entries)?;
    draft.add_index_run(entries)?;

    let removed = Table::PUBLIC
        .into_iter()
        .map(|table| {
            (
                table.name(),
                before.count(table).saturating_sub(draft.count(table)),
            )
        })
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

/// Rewrites the files that hold any of `ids`, and marks for removal each row that those documents are candidates for.
fn remove_documents(
    draft: &mut Draft,
    ids: &HashSet<Id>,
    deriver: &Deriver,
    changes: &mut Changes,
) -> Result<Gone> {
    let mut gone = Gone::default();
    for file in draft.files_with(Table::Documents, ids.iter().copied())? {
        let source = draft.source(&file)?;
        let groups = source
            .row_groups()
            .into_par_iter()
            .map(|group| {
                let batch = source.row_group(group, None)?;
                let (erased, kept): (Vec<_>, Vec<_>) = Document::decode(&batch)?
                    .into_iter()
                    .partition(|document| ids.contains(&document.doc_id));
                let encoded = (!kept.is_empty()).then(|| Encoded::of(&kept)).transpose()?;
                let mut rows: Rows = deriver.rows(&erased)?;
                for (format, run_id) in erased.iter().filter_map(|document| {
                    Some((document.format.clone(), document.run_id.clone()?))
                }) {
                    rows.runs.add(Run {
                        format,
                        run_id,
                        ..Run::default()
                    });
                }
                let about: Vec<_> = erased
                    .into_iter()
                    .map(|document| (document.key, document.source, document.title.into_owned()))
                    .collect();
                Ok((encoded, rows, about))
            })
            .collect::<Result<Vec<_>>>()?;
        let mut pieces = Vec::new();
        for (encoded, rows, about) in groups {
            pieces.extend(encoded);
            changes.remove(rows);
            for (key, source, title) in about {
                gone.sample.extend(
                    (gone.sample.len() < 10)
                        .then(|| (key.as_deref().unwrap_or_default().into(), title)),
                );
                gone.keys.extend(key);
                gone.sources.insert(source);
            }
        }
        let rewritten = (!pieces.is_empty())
            .then(|| draft.write(Table::Documents, file.parts, &pieces))
            .transpose()?;
        draft.replace(&[file], rewritten.into_iter().collect());
    }
    Ok(gone)
}

/// Marks for removal, and returns, the rows of a table that are `doomed`.
fn remove_where<R: Row>(
    view: &View,
    edits: &mut Edits<R>,
    doomed: impl Fn(&R) -> bool + Sync,
) -> Result<Vec<R>> {
    let rows = view
        .state
        .files_of(R::TABLE)
        .par_iter()
        .map(|file| {
            Ok(view
                .rows(file)?
                .into_iter()
                .filter(&doomed)
                .collect::<Vec<R>>())
        })
        .collect::<Result<Vec<_>>>()?
        .concat();
    rows.iter()
        .for_each(|row| edits.add(row.id(), Edit::Remove));
    Ok(rows)
}
