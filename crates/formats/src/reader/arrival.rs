//! How a record arrived.

use std::any::Any;
use std::collections::BTreeMap;

use runlake_json::time::Time;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::log_state::RecordContext;
use crate::id::Id;
use crate::rows::Document;
use crate::text::Text;

/// What the user said of the records at ingest.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Given {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Text>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Time>,
    /// The labels that were set afterwards. An empty value removes one.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub set: BTreeMap<String, String>,
    /// Its labels were erased, and no setting gives it any.
    #[serde(skip_serializing_if = "crate::rows::is_default")]
    pub unlabelled: bool,
}

impl Given {
    pub fn parse(text: Option<&str>) -> Self {
        text.and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default()
    }

    /// The value of the `given` column.
    pub fn text(&self) -> Option<Text> {
        if *self == Self::default() {
            return None;
        }
        serde_json::to_string(self).ok().map(Text::from)
    }
}

/// How a record arrived: all that `documents` holds besides what is derived from the body.
#[derive(Clone, Default)]
pub struct Arrival {
    pub doc_id: Id,
    pub ingested_at: Time,
    /// The path of its file, or the name of its stream.
    pub source: Text,
    /// Its place among the records of that file, from 1.
    pub position: i64,
    /// The name that its log is known by, wherever the file lies.
    pub log: Text,
    /// What `Format::follow` returned for it.
    pub context: Option<RecordContext>,
    /// For a record without an id, short hashes of those before it.
    pub follows: Option<Text>,
    /// [`Given`], as JSON.
    pub given: Option<Text>,
    /// When its text was removed.
    pub pruned_at: Option<Time>,
    /// If it is pruned, what its reader had derived from the text.
    pub residue: Option<Text>,
    /// The version of the credential rules that it has passed.
    pub credential_rules: Option<i64>,
}

impl Arrival {
    /// The context that `Format::follow` gave the record, or else the default.
    pub(crate) fn context<C: Any + Clone + DeserializeOwned + Default>(&self) -> C {
        self.context
            .as_ref()
            .and_then(RecordContext::value)
            .unwrap_or_default()
    }

    /// The same for a format whose contexts are not JSON.
    pub(crate) fn context_text(&self) -> Option<Text> {
        self.context.clone()?.into_stored()
    }

    pub fn from_document(document: &Document) -> Self {
        Self {
            doc_id: document.doc_id,
            ingested_at: document.ingested_at,
            source: document.source.clone(),
            position: document.position,
            log: document.log.clone(),
            context: document.context.clone().map(RecordContext::Stored),
            follows: document.follows.clone(),
            given: document.given.clone(),
            pruned_at: document.pruned_at,
            residue: document.residue.clone(),
            credential_rules: document.credential_rules,
        }
    }
}
