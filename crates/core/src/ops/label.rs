//! Labels that are given after the ingest: by a map that the store keeps, or to some documents.
//! For a map every table is derived again, and else the rows that those documents have to do with. Calls keep their prices.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use runlake_formats::id::Id;
pub use runlake_formats::label_map::LabelMap;
use runlake_formats::reader::Given;
use runlake_formats::rows::{Document, Embedding, Reject};
use runlake_formats::text::Text;
use runlake_store::schema::{Table, column};
use runlake_store::{Draft, Error, Result, Store, View};

use crate::Progress;
use crate::rederive::{Amend, Plan, Scope, rederive};

/// Leaves in `maps` only the rows that apply to `key`, so that its export names no other customer.
pub fn narrow_maps(maps: &mut Vec<LabelMap>, view: &View, key: &str) -> Result<()> {
    if maps.is_empty() {
        return Ok(());
    }
    let mut all_labels = HashSet::default();
    for table in [Table::Documents, Table::Usage] {
        for file in view.state.files_of(table) {
            for batch in view.source(file)?.scan(Some(&["key", "labels"])) {
                let batch = batch?;
                let keys = column::<Option<Text>>(&batch, "key")?;
                let rows = keys.into_iter().zip(column::<Text>(&batch, "labels")?);
                all_labels.extend(
                    rows.filter(|(own, _)| own.as_deref() == Some(key))
                        .map(|(_, labels)| labels),
                );
            }
        }
    }
    let mut pairs = vec![("key".to_string(), key.to_string())];
    for labels in all_labels {
        pairs.extend(serde_json::from_str::<BTreeMap<String, String>>(&labels).unwrap_or_default());
    }
    for map in maps.iter_mut().filter(|map| map.by != "model") {
        let own = pairs
            .iter()
            .filter(|(name, _)| name.to_lowercase() == map.by);
        let values = HashSet::from_iter(own.map(|(_, value)| LabelMap::key(value)));
        Arc::make_mut(&mut map.rows).retain(|value, _| values.contains(value));
    }
    maps.retain(|map| !map.rows.is_empty());
    Ok(())
}

/// Changes the store's maps. The caller derives every table again.
pub(crate) fn change_maps<T>(
    draft: &mut Draft,
    change: impl FnOnce(&mut Vec<LabelMap>) -> Result<T>,
) -> Result<T> {
    let before = draft.settings()?.digest();
    let outcome = change(&mut draft.meta().settings.label_maps)?;
    // A map changes no price, so it makes no rebuild due.
    let after = draft.settings()?.digest();
    if draft.meta().derived_with.remove(&before) {
        draft.meta().derived_with.insert(after);
    }
    Ok(outcome)
}

/// Keeps `map` in place of any that goes by the same name, and returns that. One without rows only removes it.
pub fn keep_map(store: &Store, map: &LabelMap, progress: &Progress) -> Result<Option<LabelMap>> {
    let earlier = store.transact(|draft| {
        let earlier = change_maps(draft, |maps| {
            let place = maps.iter().position(|other| other.by == map.by);
            let earlier = place.map(|place| maps.remove(place));
            if !map.rows.is_empty() {
                maps.push(map.clone());
                maps.sort_by(|a, b| a.by.cmp(&b.by));
            } else if earlier.is_none() {
                return Err(Error::not_found(format!(
                    "the store has no map by `{}`",
                    map.by
                )));
            }
            Ok(earlier)
        })?;
        let plan = Plan {
            progress: progress.clone(),
            ..Plan::default()
        };
        rederive(&View::clone(draft), draft, &plan)?;
        Ok(earlier)
    })?;
    store.compact(false)?;
    Ok(earlier)
}

struct Setting<'a> {
    documents: &'a HashSet<Id>,
    labels: &'a BTreeMap<String, String>,
}

impl Amend for Setting<'_> {
    fn document(&self, document: &mut Document) -> Result<()> {
        if self.documents.contains(&document.doc_id) {
            let mut given = Given::parse(document.given.as_deref());
            given
                .labels
                .retain(|name, _| !self.labels.contains_key(name));
            given.set.extend(self.labels.clone());
            document.given = given.text();
        }
        Ok(())
    }

    fn reject(&self, reject: Reject) -> Reject {
        reject
    }

    fn embedding(&self, embedding: Embedding) -> Option<Embedding> {
        Some(embedding)
    }
}

/// Sets `labels` on `documents` and their rows. An empty value removes one.
pub fn set(
    store: &Store,
    documents: &HashSet<Id>,
    labels: &BTreeMap<String, String>,
    progress: &Progress,
) -> Result<()> {
    let setting = Setting { documents, labels };
    store.transact(|draft| {
        let old = View::clone(draft);
        let scope = Scope::around(&old, documents)?;
        rederive(
            &old,
            draft,
            &Plan {
                amend: Some(&setting),
                scope: scope.as_ref(),
                progress: progress.clone(),
                ..Plan::default()
            },
        )
        .map(drop)
    })?;
    store.compact(false).map(drop)
}
