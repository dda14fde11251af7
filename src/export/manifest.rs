//! What an export folder says about itself, and reading one back.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Partitioning;
use crate::id::Id;
use crate::settings::Settings;
use crate::store::parquet::Source;
use crate::store::storage::{self, Storage};
use crate::tables::Table;
use crate::time::TimeRange;
use crate::{Error, Result};

/// Beside the tables' folders, not in them, and with a name that Spark and Hive pass over.
pub(crate) const MANIFEST: &str = "_runlake_manifest.json";
/// There only while an export is under way, or after one was interrupted.
pub(super) const JOURNAL: &str = "_runlake_unfinished";
pub(super) const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Manifest {
    pub(super) format_version: u32,
    /// The store, or the `--from` paths.
    pub(super) origin: Id,
    pub(super) commit: u64,
    pub(super) tables: BTreeMap<String, TableManifest>,
    /// There if `documents` is, with all its columns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) restore: Option<Carried>,
}

/// What a restore needs besides the documents.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Carried {
    pub(crate) settings: Settings,
    pub(crate) tombstones: Vec<Id>,
}

/// The options that decide what a table's folder holds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Selection {
    pub(super) partition: Partitioning,
    pub(super) key: Option<String>,
    pub(super) range: TimeRange,
    /// `None` for all of them.
    pub(super) columns: Option<Vec<String>>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct TableManifest {
    pub(super) commit: u64,
    pub(super) options: Selection,
    pub(super) schema: Vec<ColumnEntry>,
    pub(super) rows: u64,
    pub(super) files: Vec<FileEntry>,
    /// What each of the store's files brought to each partition. The next export reads only new files to see what changed.
    pub(super) sources: BTreeMap<String, Contents>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct ColumnEntry {
    pub(super) name: String,
    #[serde(rename = "type")]
    pub(super) data_type: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileEntry {
    pub(super) path: String,
    pub(super) partition: String,
    pub(super) rows: u64,
    pub(crate) bytes: u64,
    pub(super) sha256: String,
}

/// By partition, the sum of the hashes of its rows, which no order or split of them changes.
pub(super) type Contents = BTreeMap<String, Id>;

/// The partitions that an export has set out to write, by table.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Journal {
    pub(super) origin: Id,
    pub(super) tables: BTreeMap<String, (Selection, BTreeSet<String>)>,
}

pub(super) fn read<T: DeserializeOwned>(storage: &dyn Storage, name: &str) -> Result<Option<T>> {
    let Some(bytes) = storage.read(name, None)? else { return Ok(None) };
    let unreadable =
        |problem: &dyn std::fmt::Display| Error::invalid(format!("{} cannot be read: {problem}", storage.locate(name)));
    let value: serde_json::Value = serde_json::from_slice(&bytes).map_err(|error| unreadable(&error))?;
    if value["format_version"].as_u64() > Some(FORMAT_VERSION.into()) {
        return Err(unreadable(&"it was written by a newer runlake"));
    }
    serde_json::from_value(value).map_err(|error| unreadable(&error))
}

pub(super) fn sha256(mut reader: impl Read) -> std::io::Result<String> {
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
    while let length @ 1.. = reader.read(&mut buffer)? {
        hasher.update(&buffer[..length]);
    }
    Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
}

/// An export, opened to restore from.
pub(crate) struct Exported {
    storage: Arc<dyn Storage>,
    manifest: Manifest,
}

impl Exported {
    pub(crate) fn open(location: &Path) -> Result<Self> {
        let storage = storage::open(location)?;
        let manifest = read(&*storage, MANIFEST)?.filter(|_| matches!(storage.read(JOURNAL, None), Ok(None)));
        let unfinished =
            || Error::invalid(format!("the export in {} is unfinished; run `export` again first", location.display()));
        Ok(Self { manifest: manifest.ok_or_else(unfinished)?, storage })
    }

    pub(crate) fn documents(&self) -> Result<(&Carried, &[FileEntry])> {
        self.manifest.restore.as_ref().zip(self.whole_table(Table::Documents)).ok_or_else(|| {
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
    pub(crate) fn batches(&self, file: &FileEntry) -> Box<dyn Iterator<Item = Result<RecordBatch>> + Send> {
        let open = || {
            let bytes = self
                .storage
                .read(&file.path, None)?
                .filter(|bytes| sha256(&bytes[..]).is_ok_and(|sum| sum == file.sha256));
            Source::in_memory(bytes.ok_or_else(|| {
                Error::invalid(format!("{} is missing or fails its checksum", self.storage.locate(&file.path)))
            })?)
        };
        let source = match open() {
            Ok(source) => source,
            Err(error) => return Box::new(std::iter::once(Err(error))),
        };
        Box::new(source.row_groups().flat_map(move |group| {
            let (batches, error) = source
                .batches(group, None, 4_096)
                .map_or_else(|error| (None, Some(Err(error))), |batches| (Some(batches), None));
            batches.into_iter().flatten().chain(error)
        }))
    }
}
