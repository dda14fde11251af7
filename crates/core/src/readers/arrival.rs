//! How a record arrived.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Carried;
use crate::id::Id;
use crate::schema::Document;
use crate::text::Text;
use crate::time::Time;

/// What the user said of the records at ingest.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Given {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) key: Option<Text>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) model: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) time: Option<Time>,
    /// The labels that were set afterwards. An empty value removes one.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) set: BTreeMap<String, String>,
    /// Its labels were erased, and no setting gives it any.
    #[serde(skip_serializing_if = "crate::schema::is_default")]
    pub(crate) unlabelled: bool,
}

impl Given {
    pub(crate) fn parse(text: Option<&str>) -> Self {
        text.and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default()
    }

    /// The value of the `given` column.
    pub(crate) fn text(&self) -> Option<Text> {
        serde_json::to_string(self)
            .ok()
            .filter(|_| *self != Self::default())
            .map(Text::from)
    }
}

/// How a record arrived: all that `documents` holds besides what is derived from the body.
#[derive(Clone, Default)]
pub(crate) struct Arrival {
    pub(crate) doc_id: Id,
    pub(crate) ingested_at: Time,
    pub(crate) source: Text,
    pub(crate) position: i64,
    pub(crate) log: Text,
    pub(crate) context: Option<Carried>,
    pub(crate) follows: Option<Text>,
    pub(crate) given: Option<Text>,
    pub(crate) pruned_at: Option<Time>,
    pub(crate) residue: Option<Text>,
    pub(crate) credential_rules: Option<i64>,
}

impl Arrival {
    pub(crate) fn of(document: &Document) -> Self {
        Self {
            doc_id: document.doc_id,
            ingested_at: document.ingested_at,
            source: document.source.clone(),
            position: document.position,
            log: document.log.clone(),
            context: document.context.clone().map(Carried::Stored),
            follows: document.follows.clone(),
            given: document.given.clone(),
            pruned_at: document.pruned_at,
            residue: document.residue.clone(),
            credential_rules: document.credential_rules,
        }
    }
}
