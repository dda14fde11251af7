//! What readers take from text, which a pruned document keeps in its place.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Under each name, the values in the order in which they were taken.
type Values = BTreeMap<Cow<'static, str>, VecDeque<Value>>;

#[derive(Default)]
pub(super) enum Residue {
    /// The record has its text, and keeps it.
    #[default]
    NotNeeded,
    /// The record is about to be pruned. `names` are the values that its skeleton must keep.
    Recording { values: Values, names: Vec<String> },
    /// The record was pruned, and these values were recorded then.
    Replaying(Values),
}

impl Residue {
    /// `stored` is the value of the `residue` column.
    pub(super) fn replaying(stored: Option<&str>) -> Self {
        let values = stored.and_then(|text| serde_json::from_str(text).ok());
        Self::Replaying(values.unwrap_or_default())
    }

    /// Whether the record is a skeleton that has no value left under `name`, since an earlier runlake pruned it.
    pub(super) fn has_lost(&self, name: &str) -> bool {
        matches!(self, Self::Replaying(values) if values.get(name).is_none_or(VecDeque::is_empty))
    }

    /// What `take` makes of the record's text, or made of it before it was pruned.
    pub(super) fn derive<T: Serialize + DeserializeOwned>(
        &mut self,
        name: &'static str,
        take: impl FnOnce() -> T,
    ) -> T {
        match self {
            Self::NotNeeded => take(),
            Self::Recording { values, .. } => {
                let value = take();
                values
                    .entry(name.into())
                    .or_default()
                    .extend(serde_json::to_value(&value));
                value
            }
            Self::Replaying(values) => {
                let recorded = values.get_mut(name).and_then(VecDeque::pop_front);
                recorded
                    .and_then(|value| serde_json::from_value(value).ok())
                    .unwrap_or_else(take)
            }
        }
    }
}
