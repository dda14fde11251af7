//! What readers remember while they follow one log.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use crate::text::Text;

/// A reader's state is kept in bookmarks, so it must stay small and hold no prompt, reply or tool text.
trait State: Any + Send {
    fn to_json(&self) -> Value;
}

impl<S: Any + Send + Serialize> State for S {
    fn to_json(&self) -> Value {
        serde_json::to_value(self).unwrap_or_default()
    }
}

/// The state of every reader at one place in a log.
#[derive(Default, Deserialize)]
pub struct LogState {
    /// The file's name without folder or extension.
    pub file_name: Text,
    /// The states from a bookmark that no reader has asked for yet.
    saved: BTreeMap<String, Value>,
    #[serde(skip)]
    states: Vec<(&'static str, Box<dyn State>)>,
}

impl Serialize for LogState {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut saved = self.saved.clone();
        saved.extend(
            self.states
                .iter()
                .map(|(reader, state)| (reader.to_string(), state.to_json())),
        );
        serde_json::json!({"file_name": self.file_name, "saved": saved}).serialize(serializer)
    }
}

impl LogState {
    pub fn new(file_name: &str) -> Self {
        Self {
            file_name: file_name.into(),
            ..Self::default()
        }
    }

    /// Runs `step` on the state of `reader`, which starts as the default.
    pub(crate) fn with<S: Any + Send + Default + Serialize + DeserializeOwned, T>(
        &mut self,
        reader: &'static str,
        step: impl FnOnce(&mut S) -> T,
    ) -> T {
        let own = self.states.iter_mut().find(|(name, _)| *name == reader);
        if let Some(state) =
            own.and_then(|(_, state)| (&mut **state as &mut dyn Any).downcast_mut())
        {
            return step(state);
        }
        let saved = self
            .saved
            .remove(reader)
            .and_then(|saved| S::deserialize(saved).ok());
        let mut state = saved.unwrap_or_default();
        let result = step(&mut state);
        self.states.push((reader, Box::new(state)));
        result
    }
}

/// A record's context on its way from `follow` to `read`.
#[derive(Clone)]
pub enum RecordContext {
    /// Text as `documents` has it. A reader returns this only if its contexts are not JSON.
    Stored(Text),
    /// The reader's own value, which need not be parsed again, nor written unless the document is.
    Own(Arc<dyn Own>),
}

pub trait Own: Any + Send + Sync {
    /// JSON, or nothing for the default.
    fn stored(&self) -> Option<Text>;
}

impl<C: Any + Send + Sync + Serialize + Default + PartialEq> Own for C {
    fn stored(&self) -> Option<Text> {
        if *self == C::default() {
            return None;
        }
        serde_json::to_string(self).ok().map(Text::from)
    }
}

impl RecordContext {
    /// The usual way for `follow` to return a context. A default one is not stored.
    pub(crate) fn own<C: Own + Default + PartialEq>(context: C) -> Option<Self> {
        (context != C::default()).then(|| Self::Own(Arc::new(context)))
    }

    pub(crate) fn value<C: Any + Clone + DeserializeOwned>(&self) -> Option<C> {
        match self {
            Self::Stored(text) => serde_json::from_str(text).ok(),
            Self::Own(own) => (&**own as &dyn Any).downcast_ref().cloned(),
        }
    }

    pub(crate) fn into_stored(self) -> Option<Text> {
        match self {
            Self::Stored(text) => Some(text),
            Self::Own(own) => own.stored(),
        }
    }
}
