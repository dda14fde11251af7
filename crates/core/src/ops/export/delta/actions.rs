//! The lines of a Delta log, under the protocol's own names. Fields that runlake does not write are passed over.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// It has exactly one of these.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Action {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) commit_info: Option<CommitInfo>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) protocol: Option<Protocol>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) meta_data: Option<Metadata>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) add: Option<Add>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) remove: Option<Remove>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct CommitInfo {
    /// All times are milliseconds since 1970.
    pub(super) timestamp: i64,
    pub(super) operation: String,
    /// Some readers of a table's history need it, even if it is empty.
    #[serde(skip_deserializing)]
    pub(super) operation_parameters: BTreeMap<String, String>,
    pub(super) engine_info: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Protocol {
    min_reader_version: i32,
    min_writer_version: i32,
}

/// The oldest that has all we need, and so the one that the most engines read.
pub(super) const PROTOCOL: Protocol = Protocol {
    min_reader_version: 1,
    min_writer_version: 2,
};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Metadata {
    /// A UUID that the table keeps for life.
    pub(super) id: String,
    pub(super) format: Format,
    pub(super) schema_string: String,
    pub(super) partition_columns: Vec<String>,
    pub(super) configuration: BTreeMap<String, String>,
    pub(super) created_time: i64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Format {
    provider: String,
    options: BTreeMap<String, String>,
}

impl Default for Format {
    fn default() -> Self {
        Self {
            provider: "parquet".into(),
            options: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Add {
    /// Below the table's folder. None of our paths has a character that a URI would escape.
    pub(super) path: String,
    pub(super) partition_values: BTreeMap<String, Option<String>>,
    pub(super) size: u64,
    pub(super) modification_time: i64,
    pub(super) data_change: bool,
    /// JSON with the number of rows alone. Least and greatest values would copy text into the log.
    pub(super) stats: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Remove {
    pub(super) path: String,
    pub(super) deletion_timestamp: i64,
    pub(super) data_change: bool,
    /// Says that the next two are given.
    pub(super) extended_file_metadata: bool,
    pub(super) partition_values: BTreeMap<String, Option<String>>,
    pub(super) size: u64,
}

macro_rules! into_action {
    ($($field:ident: $kind:ty),*) => {$(
        impl From<$kind> for Action {
            fn from(action: $kind) -> Self {
                Self { $field: Some(action), ..Self::default() }
            }
        }
    )*};
}

into_action!(commit_info: CommitInfo, protocol: Protocol, meta_data: Metadata, add: Add, remove: Remove);
