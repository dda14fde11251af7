//! What the page says of each run that it names.

use std::collections::BTreeMap;

use runlake_core::ops::explain::LoadedRun;
use runlake_formats::rows::Run;
use runlake_store::View;
use serde_json::{Value, json};

use super::rankings::{OWNERS, parse_labels};
use crate::Result;

pub(super) struct ShownRuns<'a> {
    /// In the order of their ids.
    loaded: &'a [LoadedRun],
    shown: BTreeMap<&'a str, Value>,
}

impl<'a> ShownRuns<'a> {
    pub(super) fn new(loaded: &'a [LoadedRun]) -> Self {
        Self {
            loaded,
            shown: BTreeMap::new(),
        }
    }

    /// A run goes by the owner and the model of its dearest call.
    pub(super) fn add(&mut self, id: &str) {
        let Ok(place) = self
            .loaded
            .binary_search_by(|run| run.id.as_deref().cmp(&Some(id)))
        else {
            return;
        };
        let run = &self.loaded[place];
        if let Some((id, call)) = run
            .id
            .as_deref()
            .zip(run.calls.iter().max_by_key(|call| call.cost))
        {
            self.shown.entry(id).or_insert_with(|| {
                let labels = parse_labels(&call.labels);
                let owner = OWNERS.iter().find_map(|name| labels.get(*name));
                let start = run.calls.iter().find_map(|call| call.at);
                json!({"owner": owner, "model": call.model.as_deref(), "start": start.map(|time| time.0 / 1_000)})
            });
        }
    }

    /// By their ids.
    pub(super) fn into_json(mut self, view: &View, with_titles: bool) -> Result<Value> {
        let mut rows =
            view.pick(|run: Run| self.shown.contains_key(&*run.run_id).then_some(run))?;
        // Of several formats that saw one run, the one that is credited with its calls comes last.
        rows.sort_by_key(|run| run.calls);
        for run in rows {
            if let Some(shown) = self.shown.get_mut(&*run.run_id) {
                shown["outcome"] = run.outcome.map(|outcome| outcome.word()).into();
                if with_titles {
                    shown["title"] = run.title.into();
                }
            }
        }
        Ok(json!(self.shown))
    }
}
