//! Matching a tool's result to its call where the id is not unique.

use foldhash::HashMap;
use runlake_json::json::Json;
use serde::{Deserialize, Serialize};

use crate::id::{Id, is_strong};
use crate::text::Text;

/// For each result of a record that has a weak id, that id and the identity of its tool call.
pub(crate) type Answers = Vec<(Text, Id)>;

/// The latest tool call with each weak id. Some servers call the first of every response `call_0`.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct WeakCalls(HashMap<Id, Id>);

impl WeakCalls {
    /// What tells a tool call from others with its id, unless that id is strong. `line` names the record that holds it.
    pub(crate) fn identity(id: &str, line: Id) -> Option<Id> {
        (!is_strong(id)).then(|| line.and(id))
    }

    pub(crate) fn open(&mut self, id: &str, line: Id) {
        if let Some(identity) = Self::identity(id, line) {
            self.0.insert(Id::of(id), identity);
        }
    }

    /// Takes the ids of the tools that the record `line` asks for, and of those that it has results of.
    pub(crate) fn follow<'j>(
        &mut self,
        line: Id,
        requests: impl IntoIterator<Item = Json<'j>>,
        results: impl IntoIterator<Item = Json<'j>>,
    ) -> Answers {
        for id in requests.into_iter().filter_map(Json::name) {
            self.open(&id, line);
        }
        let results = results.into_iter().filter_map(Json::name);
        results
            .filter_map(|id| Some((Text::from(&*id), self.answered(&id)?)))
            .collect()
    }

    /// The identity of the call that a result with `id` answers, if that id is weak.
    pub(crate) fn answered(&self, id: &str) -> Option<Id> {
        if self.0.is_empty() {
            return None;
        }
        self.0.get(&Id::of(id)).copied()
    }
}
