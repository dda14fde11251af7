//! What readers take from text, which a pruned document keeps in its place.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};

use foldhash::HashSet;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Output;
use crate::text::{PRUNED, Text};

/// Under each name, the values in the order in which they were taken.
type Values = BTreeMap<Cow<'static, str>, VecDeque<Value>>;

#[derive(Default)]
pub(super) enum Residue {
    /// The record has its text, and keeps it.
    #[default]
    NotNeeded,
    /// The record is about to be pruned.
    Noting { values: Values, names: Vec<String> },
    /// The record was pruned.
    Noted(Values),
}

impl Residue {
    pub(super) fn noted(stored: Option<&str>) -> Self {
        Self::Noted(
            stored
                .and_then(|text| serde_json::from_str(text).ok())
                .unwrap_or_default(),
        )
    }
}

impl Output<'_> {
    /// What `take` makes of the record's text, or made of it before it was pruned. It must hold none of that text.
    pub(super) fn of_text<T: Serialize + DeserializeOwned>(
        &mut self,
        name: &'static str,
        take: impl FnOnce() -> T,
    ) -> T {
        match &mut self.residue {
            Residue::NotNeeded => take(),
            Residue::Noting { values, .. } => {
                let value = take();
                values
                    .entry(name.into())
                    .or_default()
                    .extend(serde_json::to_value(&value));
                value
            }
            Residue::Noted(values) => {
                let noted = values.get_mut(name).and_then(VecDeque::pop_front);
                noted
                    .and_then(|value| serde_json::from_value(value).ok())
                    .unwrap_or_else(take)
            }
        }
    }

    /// The `prompt` that was found in the record. Whether a pruned one had any cannot be seen any more.
    pub(super) fn prompt<'t>(&mut self, prompt: Option<Cow<'t, str>>) -> Option<Cow<'t, str>> {
        let has_prompt = self.of_text("has_prompt", || prompt.is_some());
        has_prompt.then(|| prompt.unwrap_or(PRUNED.into()))
    }

    /// Says that these values are names, whatever they look like. Those that reach a row need not be told.
    pub(super) fn note_names<'t>(&mut self, more: impl IntoIterator<Item = Cow<'t, str>>) {
        if let Residue::Noting { names, .. } = &mut self.residue {
            names.extend(more.into_iter().map(Cow::into_owned));
        }
    }

    /// Readies an output that is to read one record, for [`Self::notes`].
    pub(crate) fn start_noting(&mut self) {
        self.residue = Residue::Noting {
            values: Values::new(),
            names: Vec::new(),
        };
    }

    /// The value of the record's `residue` column, and the ids and names that its rows hold, in lower case.
    pub(crate) fn notes(&mut self) -> (Option<Text>, HashSet<String>) {
        let Residue::Noting { values, names } = std::mem::take(&mut self.residue) else {
            return Default::default();
        };
        let found = &self.found;
        let mut all: Vec<&str> = names.iter().map(String::as_str).collect();
        all.extend(
            self.shared
                .iter()
                .chain(&self.stamp.key)
                .chain(&self.stamp.run_id)
                .map(|name| &**name),
        );
        for (_, sighting) in found.sightings.iter() {
            all.extend(
                sighting
                    .response_id
                    .iter()
                    .chain(&sighting.request_id)
                    .map(String::as_str),
            );
        }
        all.extend(found.tool_calls.iter().map(|(_, call)| &*call.tool_call_id));
        all.extend(
            found
                .messages
                .iter()
                .map(|(_, message)| &*message.message_id),
        );
        let residue = serde_json::to_string(&values)
            .ok()
            .filter(|_| !values.is_empty());
        (
            residue.map(Text::from),
            all.into_iter().map(str::to_lowercase).collect(),
        )
    }
}
