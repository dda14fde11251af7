//! What readers remember while they follow one log.

use std::any::Any;

use foldhash::HashMap;
use serde::Serialize;

use crate::id::{Id, is_strong};
use crate::text::Text;

#[derive(Default)]
pub struct Trail {
    /// The file's name without folder or extension.
    pub(crate) file_name: Text,
    states: Vec<Box<dyn Any + Send>>,
}

impl Trail {
    pub(crate) fn new(file_name: &str) -> Self {
        Self {
            file_name: file_name.into(),
            states: Vec::new(),
        }
    }

    /// Runs `step` on the reader's own state, which starts as the default.
    pub(super) fn with<S: Any + Send + Default, T>(&mut self, step: impl FnOnce(&mut S) -> T) -> T {
        if let Some(state) = self
            .states
            .iter_mut()
            .find_map(|state| state.downcast_mut())
        {
            return step(state);
        }
        let mut state = S::default();
        let result = step(&mut state);
        self.states.push(Box::new(state));
        result
    }
}

/// A context as it is stored: JSON, or nothing for the default.
pub(super) fn stored<C: Serialize + Default + PartialEq>(context: &C) -> Option<Text> {
    if *context == C::default() {
        return None;
    }
    serde_json::to_string(context).ok().map(Text::from)
}

/// The latest tool call with each weak id. Some servers call the first of every response `call_0`.
#[derive(Default)]
pub(super) struct WeakCalls(HashMap<Id, Id>);

impl WeakCalls {
    /// What tells a tool call from others with its id, unless that id is strong. `line` names the record that holds it.
    pub(super) fn identity(id: &str, line: Id) -> Option<Id> {
        (!is_strong(id)).then(|| line.and(id))
    }

    pub(super) fn open(&mut self, id: &str, line: Id) {
        if let Some(identity) = Self::identity(id, line) {
            self.0.insert(Id::of(id), identity);
        }
    }

    /// The identity of the call that a result with `id` answers, if that id is weak.
    pub(super) fn answered(&self, id: &str) -> Option<Id> {
        self.0.get(&Id::of(id)).copied()
    }
}
