//! Label maps, which give a row labels that follow from another of its labels, or from its key or model.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::text::Text;
use serde::{Deserialize, Deserializer, Serialize};

pub type Labels<'a> = BTreeMap<Cow<'a, str>, Cow<'a, str>>;

/// Labels that follow from another label, or from the key or the model.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LabelMap {
    /// A label's name, `key` or `model`, in lower case.
    pub by: String,
    /// For each value as its [key](Self::key), the labels that it gives.
    #[serde(deserialize_with = "by_keys")]
    pub rows: Arc<Rows>,
}

type Rows = BTreeMap<String, BTreeMap<String, String>>;

/// Stores of format version 2 have the values only in lower case.
fn by_keys<'de, D: Deserializer<'de>>(stored: D) -> Result<Arc<Rows>, D::Error> {
    let rows = Rows::deserialize(stored)?.into_iter();
    Ok(Arc::new(
        rows.map(|(value, labels)| (LabelMap::key(&value), labels))
            .collect(),
    ))
}

impl LabelMap {
    /// The labels that `value` gives, however it is spelled.
    pub fn get(&self, value: &str) -> Option<&BTreeMap<String, String>> {
        self.rows.get(&Self::key(value))
    }

    /// `value` in lower case, with one plain space between its words. Text from a web page or a spreadsheet often has
    /// no-break spaces, and ones without width.
    pub fn key(value: &str) -> String {
        let visible = value.to_lowercase().replace(['\u{200b}', '\u{feff}'], "");
        Vec::from_iter(visible.split_whitespace()).join(" ")
    }
}

/// Applies the `maps` to the `labels` of a row. What was `set` wins, and an empty value there removes a label.
pub fn settle<'a>(
    labels: &mut Labels<'a>,
    set: &'a BTreeMap<String, String>,
    maps: &'a [LabelMap],
    key: Option<&str>,
    model: Option<&str>,
) {
    for (name, value) in set {
        if value.is_empty() {
            labels.remove(&**name);
        } else {
            labels.insert(name.into(), value.into());
        }
    }
    // One map may go by a label that another gives, and the longest such chain has every map in it.
    for _ in 0..maps.len() {
        for map in maps {
            let value = match &*map.by {
                "key" => key,
                "model" => model,
                by => labels
                    .iter()
                    .find(|(name, _)| name.to_lowercase() == by)
                    .map(|(_, value)| &**value),
            };
            let given = value.and_then(|value| map.get(value)).into_iter().flatten();
            labels.extend(
                given
                    .filter(|(name, _)| !set.contains_key(*name))
                    .map(|(name, value)| (name.into(), value.into())),
            );
        }
    }
}

/// `labels`, and those of `more` whose names it lacks. Both are JSON objects.
pub fn with_labels(labels: &Text, more: &Text) -> Text {
    if Text::ptr_eq(labels, more) || labels == more || more.len() <= "{}".len() {
        return labels.clone();
    }
    let mut all: Labels = serde_json::from_str(more).unwrap_or_default();
    all.extend(serde_json::from_str::<Labels>(labels).unwrap_or_default());
    serde_json::to_string(&all).unwrap_or_default().into()
}
