//! What an export folder says about itself, and reading one back.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::id::Id;
use crate::schema::{PriceFile, Table};
use crate::settings::Settings;
use crate::storage::{self, MANIFEST, Storage};
use crate::store::parquet::Source;
use crate::time::TimeRange;
use crate::{Error, Result};

/// There only while an export is under way, or after one was interrupted.
pub const JOURNAL: &str = "_runlake_unfinished";
pub const FORMAT_VERSION: u32 = 2;
/// About how much of an export is decoded at a time.
const BATCH_BYTES: usize = 3 << 20;

/// How a table's folder is divided. Days and months are in UTC.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Partitioning {
    /// Folders like `month=2026-07`.
    #[default]
    Month,
    /// Folders like `day=2026-07-20`.
    Day,
    /// No folders.
    None,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub format_version: u32,
    /// The store, or the `--from` paths.
    pub origin: Id,
    pub commit: u64,
    pub tables: BTreeMap<String, TableManifest>,
    /// There if `documents` is, with all its columns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore: Option<ForRestore>,
}

/// What a restore needs besides the documents.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ForRestore {
    pub settings: Settings,
    pub tombstones: Vec<Id>,
    /// As in the store. Version 1 of the manifest does not say, and has them.
    #[serde(default = "yes")]
    pub has_v1_ids: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prices: Option<PriceFile>,
}

fn yes() -> bool {
    true
}

/// The options that decide what a table's folder holds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    pub partition: Partitioning,
    pub key: Option<String>,
    pub range: TimeRange,
    /// `None` for all of them.
    pub columns: Option<Vec<String>>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TableManifest {
    pub commit: u64,
    /// For a table that was made by `--query`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
    pub options: Selection,
    pub schema: Vec<ColumnEntry>,
    pub rows: u64,
    pub files: Vec<FileEntry>,
    /// What each of the store's files brought to each partition. The next export reads only new files to see what changed.
    pub sources: BTreeMap<String, Contents>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ColumnEntry {
    pub name: String,
    #[serde(rename = "type")]
    pub data_type: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileEntry {
    pub path: String,
    pub partition: String,
    pub rows: u64,
    pub bytes: u64,
    pub sha256: String,
    /// The store's files that its rows come from. It shares them only with files that have the same list.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<String>,
}

/// By partition, the sum of the hashes of its rows, which no order or split of them changes.
pub type Contents = BTreeMap<String, Id>;

/// The partitions that an export has set out to write, by table.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Journal {
    pub origin: Id,
    pub tables: BTreeMap<String, (Selection, BTreeSet<String>)>,
}

pub fn read<T: DeserializeOwned>(storage: &dyn Storage, name: &str) -> Result<Option<T>> {
    let Some(bytes) = storage.read(name, None)? else {
        return Ok(None);
    };
    let unreadable = |problem: &dyn std::fmt::Display| {
        Error::invalid(format!(
            "{} cannot be read: {problem}",
            storage.locate(name)
        ))
    };
    let value: serde_json::Value =
        serde_json::from_slice(&bytes).map_err(|error| unreadable(&error))?;
    if value["format_version"].as_u64() > Some(FORMAT_VERSION.into()) {
        return Err(unreadable(&"it was written by a newer runlake"));
    }
    serde_json::from_value(value).map_err(|error| unreadable(&error))
}

pub fn sha256(mut reader: impl Read) -> std::io::Result<String> {
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 1 << 16];
    while let length @ 1.. = reader.read(&mut buffer)? {
        hasher.update(&buffer[..length]);
    }
    Ok(hex(hasher))
}

pub fn hex(hasher: Sha256) -> String {
    hasher
        .finalize()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// An export, opened to restore from.
pub struct Exported {
    storage: Arc<dyn Storage>,
    manifest: Manifest,
}

impl Exported {
    pub fn open(location: &Path) -> Result<Self> {
        let storage = storage::open(location)?;
        let manifest =
            read(&*storage, MANIFEST)?.filter(|_| matches!(storage.read(JOURNAL, None), Ok(None)));
        let unfinished = || {
            Error::invalid(format!(
                "the export in {} is unfinished; run `export` again first",
                location.display()
            ))
        };
        Ok(Self {
            manifest: manifest.ok_or_else(unfinished)?,
            storage,
        })
    }

    pub fn documents(&self) -> Result<(&ForRestore, &[FileEntry])> {
        self.manifest
            .restore
            .as_ref()
            .zip(self.whole_table(Table::Documents))
            .ok_or_else(|| {
                Error::invalid(format!(
                    "{} cannot be ingested: only an export of `documents` with all its columns can",
                    self.storage.locate("")
                ))
            })
    }

    /// The files of `table`, if it was exported with all its columns.
    pub(crate) fn whole_table(&self, table: Table) -> Option<&[FileEntry]> {
        self.manifest
            .tables
            .get(table.name())
            .filter(|table| table.options.columns.is_none())
            .map(|table| &table.files[..])
    }

    /// The rows of one file, once its checksum holds.
    pub fn batches(
        &self,
        file: &FileEntry,
    ) -> Box<dyn Iterator<Item = Result<RecordBatch>> + Send> {
        let (storage, path) = (self.storage.clone(), file.path.clone());
        let damaged = Error::invalid(format!(
            "{} is missing or fails its checksum",
            storage.locate(&path)
        ));
        let missing = damaged.clone();
        let read = move |range| {
            storage
                .read(&path, Some(range))?
                .ok_or_else(|| missing.clone())
        };
        let open = || {
            let mut hasher = Sha256::new();
            for start in (0..file.bytes).step_by(2 * BATCH_BYTES) {
                hasher.update(read(start..file.bytes.min(start + 2 * BATCH_BYTES as u64))?);
            }
            if hex(hasher) != file.sha256 {
                return Err(damaged);
            }
            Source::ranged(file.bytes, read)
        };
        let source = match open() {
            Ok(source) => source,
            Err(error) => return Box::new(std::iter::once(Err(error))),
        };
        Box::new(source.row_groups().flat_map(move |group| {
            let (batches, error) = source
                .batches(group, None, source.rows_in(group, BATCH_BYTES))
                .map_or_else(
                    |error| (None, Some(Err(error))),
                    |batches| (Some(batches), None),
                );
            batches.into_iter().flatten().chain(error)
        }))
    }
}
