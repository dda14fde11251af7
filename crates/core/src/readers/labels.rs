//! A record's labels. Each of these overrides those before it: what the format offers, the settings'
//! pointers, what was given at ingest, the store's maps, and what was set since.

use std::collections::BTreeMap;

use runlake_json::json::Json;

use super::Output;
use super::tally::note;
use crate::label_map::{Labels, settle};

impl Output<'_> {
    /// The value at one of the settings' pointers.
    pub(super) fn at<'j>(&mut self, record: Json<'j>, pointer: &str) -> Json<'j> {
        let value = record.pointer(pointer);
        if value.exists() {
            note(&mut self.tally.used_pointers, pointer);
        }
        value
    }

    pub(super) fn label(&mut self, record: Json, offered: &[(&str, Option<&str>)]) {
        let offered = offered
            .iter()
            .filter_map(|(name, value)| Some((*name, (*value)?)));
        let is_as_before = self.offered.as_ref().is_some_and(|before| {
            before.len() == offered.clone().count()
                && before
                    .iter()
                    .zip(offered.clone())
                    .all(|(a, b)| a.0 == b.0 && a.1 == b.1)
        });
        let maps = &self.settings.label_maps;
        if self.settings.labels.is_empty() && maps.iter().all(|map| map.by != "key") && is_as_before
        {
            return;
        }
        self.offered = Some(
            offered
                .clone()
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
        );
        let mut labels: Labels = offered
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        for (name, pointer) in &self.settings.labels {
            labels.extend(
                self.at(record, pointer)
                    .text()
                    .map(|value| (name.into(), value)),
            );
        }
        let given = &self.given.1;
        if given.unlabelled {
            labels.clear();
        }
        labels.extend(
            given
                .labels
                .iter()
                .map(|(name, value)| (name.into(), value.into())),
        );
        settle(
            &mut labels,
            &given.set,
            maps,
            self.stamp.key.as_deref(),
            None,
        );
        // Each span names its own service, and has its own of what was given.
        let is_handed = |name: &str| {
            name != "service" && !given.labels.contains_key(name) && !given.set.contains_key(name)
        };
        let handed: BTreeMap<_, _> = labels.iter().filter(|(name, _)| is_handed(name)).collect();
        let handed =
            (!handed.is_empty()).then(|| serde_json::to_string(&handed).unwrap_or_default());
        let all = serde_json::to_string(&labels).unwrap_or_default();
        self.stamp.labels = self.share(&all);
        self.handed_labels = handed.map(|handed| self.share(&handed));
    }
}
