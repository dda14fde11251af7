//! A record's labels. Each of these overrides those before it: what the format offers, the settings'
//! pointers, what was given at ingest, the store's maps, and what was set since.

use std::collections::BTreeMap;

use super::Output;
use crate::label_map::{Labels, settle};
use crate::text::Text;

#[derive(Default)]
pub(crate) struct LabelState {
    /// The labels that the format offered for the last record. If they come again, the stamp has the result already.
    offered: Option<Vec<(String, String)>>,
    /// Those of the record's labels that it hands down to the spans below it, as JSON.
    pub(crate) handed_down: Option<Text>,
    /// Its label `user`.
    pub(crate) user: Option<Text>,
}

/// Sets the labels of the stamp, whose key must be set before.
pub(super) fn set(offered: &[(&str, Option<&str>)], output: &mut Output) {
    let offered = offered
        .iter()
        .filter_map(|(name, value)| Some((*name, (*value)?)));
    let maps = output.settings.label_maps;
    let pointers = output.settings.label_pointers;
    let is_as_before = output.labels.offered.as_ref().is_some_and(|before| {
        let mut pairs = before.iter().zip(offered.clone());
        before.len() == offered.clone().count() && pairs.all(|(a, b)| a.0 == b.0 && a.1 == b.1)
    });
    if is_as_before && pointers.is_empty() && maps.iter().all(|map| map.by != "key") {
        return;
    }
    output.labels.offered = Some(
        offered
            .clone()
            .map(|(name, value)| (name.into(), value.into()))
            .collect(),
    );

    let mut labels: Labels = offered
        .map(|(name, value)| (name.into(), value.into()))
        .collect();
    for (name, pointer) in pointers {
        let value = output.record.json.pointer(pointer);
        output.stats.note_pointer(pointer, value);
        if let Some(value) = value.text() {
            labels.insert(name.into(), value);
        }
    }
    let given = &output.given;
    if given.unlabelled {
        labels.clear();
    }
    for (name, value) in &given.labels {
        labels.insert(name.into(), value.into());
    }
    settle(
        &mut labels,
        &given.set,
        maps,
        output.stamp.key.as_deref(),
        None,
    );

    // Each span names its own service, and has its own of what was given.
    let is_handed = |name: &str| {
        name != "service" && !given.labels.contains_key(name) && !given.set.contains_key(name)
    };
    let handed: BTreeMap<_, _> = labels.iter().filter(|(name, _)| is_handed(name)).collect();
    let handed = (!handed.is_empty()).then(|| serde_json::to_string(&handed).unwrap_or_default());
    let all = serde_json::to_string(&labels).unwrap_or_default();
    output.labels.user = labels.get("user").map(|user| Text::from(&**user));
    output.stamp.labels = output.intern(&all);
    output.labels.handed_down = handed.map(|handed| output.intern(&handed));
}
