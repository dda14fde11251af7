//! What an export folder says about itself, and reading one back.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use runlake_formats::id::Id;
use runlake_formats::rows::PriceFile;
use runlake_store::parquet::Source;
use runlake_store::schema::Table;
use runlake_store::settings::Settings;
use runlake_store::storage::{self, JOURNAL, MANIFEST, Storage};
use runlake_store::{Draft, Error, ErrorKind, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Progress;
use crate::source::export_at;
use crate::time::TimeRange;

/// The folder with the rows of `usage`, in an export that has `documents` without them. A restore takes costs from it.
pub const COSTS: &str = "_runlake_costs";
/// The manifest's version in a plain export.
pub const PLAIN_VERSION: u32 = 2;
/// That of Delta tables is higher, so that no earlier runlake takes them for plain ones.
pub const DELTA_VERSION: u32 = 3;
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

impl Partitioning {
    /// The column that readers make of the folders' names.
    pub(crate) fn column(self) -> Option<&'static str> {
        match self {
            Self::Month => Some("month"),
            Self::Day => Some("day"),
            Self::None => None,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub format_version: u32,
    /// The store, or the `--from` paths.
    pub origin: Id,
    pub commit: u64,
    /// Its tables are Delta tables.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub delta: bool,
    /// How long their replaced files stay, if an export has said so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grace: Option<Duration>,
    pub tables: BTreeMap<String, TableManifest>,
    /// The folders of tables that only a lost manifest knew. An erasure removes them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub forgotten: BTreeSet<String>,
    /// There if `documents` is, with all its columns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore: Option<ForRestore>,
    /// The table in [`COSTS`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub costs: Option<TableManifest>,
    /// With `--from`, the logs that the tables were made from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<Inputs>,
}

/// The logs that some tables were last made from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Inputs {
    pub tables: BTreeSet<String>,
    pub logs: Vec<InputLog>,
}

/// A log that was read for an export. It has no path, since exports are shared and paths name people and projects.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct InputLog {
    /// The name of its file.
    pub file: String,
    pub records: u64,
    /// The sum of the ids of its records. A log that has only grown passes through it, wherever its file lies.
    pub digest: Option<Id>,
    /// For a log that is written anew when it grows, such as a file that is one JSON value: a hash of the id that it
    /// begins with, or else of its path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rewritten_as: Option<Id>,
}

impl InputLog {
    /// A log that is known by its path alone.
    pub(crate) fn at(source: &str, records: u64) -> Self {
        let mut steps = source.rsplit(std::path::is_separator);
        Self {
            file: steps.find(|step| !step.is_empty()).unwrap_or(source).into(),
            records,
            digest: None,
            rewritten_as: Some(Id::of(source)),
        }
    }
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
    /// These two are as in the store.
    #[serde(default)]
    pub lacks_second_rules_ids: bool,
    #[serde(default)]
    pub derived_with: BTreeSet<Id>,
}

impl ForRestore {
    /// Tells a store that takes the export's documents which kinds of ids they may have.
    pub(crate) fn note_ids(&self, draft: &mut Draft) {
        draft.meta().has_v1_ids |= self.has_v1_ids;
        draft.meta().lacks_second_rules_ids &= self.lacks_second_rules_ids;
    }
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

impl FileEntry {
    /// The file, or `None` if it is missing or fails its checksum.
    pub(crate) fn open(&self, storage: &Arc<dyn Storage>) -> Result<Option<Source>> {
        let mut hasher = Sha256::new();
        for start in (0..self.bytes).step_by(2 * BATCH_BYTES) {
            let part = start..self.bytes.min(start + 2 * BATCH_BYTES as u64);
            match storage.read(&self.path, Some(part))? {
                Some(bytes) => hasher.update(bytes),
                None => return Ok(None),
            }
        }
        if hex(hasher) != self.sha256 {
            return Ok(None);
        }
        let (storage, file) = (storage.clone(), self.clone());
        let read = move |range| {
            storage
                .read(&file.path, Some(range))?
                .ok_or_else(|| file.damaged(&*storage))
        };
        Source::ranged(self.bytes, read).map(Some)
    }

    fn damaged(&self, storage: &dyn Storage) -> Error {
        Error::invalid(format!(
            "{} is missing or fails its checksum",
            storage.locate(&self.path)
        ))
    }
}

/// By partition, the sum of the hashes of its rows, which no order or split of them changes.
pub type Contents = BTreeMap<String, Id>;

/// The partitions that an export has set out to write, by table.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Journal {
    pub origin: Id,
    #[serde(default)]
    pub delta: bool,
    pub tables: BTreeMap<String, (Selection, BTreeSet<String>)>,
}

pub fn read<T: DeserializeOwned>(storage: &dyn Storage, name: &str) -> Result<Option<T>> {
    let Some(bytes) = storage.read(name, None)? else {
        return Ok(None);
    };
    let unreadable = |error: serde_json::Error| {
        let place = storage.locate(name);
        Error::new(
            ErrorKind::Damaged,
            format!(
                "{place} cannot be read: {error}; to write it anew, export with the same tables and options as before, and add --verify, or --replace if you use --from"
            ),
        )
    };
    let value: serde_json::Value = serde_json::from_slice(&bytes).map_err(unreadable)?;
    if value["format_version"].as_u64() > Some(DELTA_VERSION.into()) {
        return Err(Error::invalid(format!(
            "{} cannot be read: it was written by a newer runlake",
            storage.locate(name)
        )));
    }
    serde_json::from_value(value).map_err(unreadable)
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

fn whole_table(manifest: &Manifest, table: Table) -> Option<&TableManifest> {
    let table = manifest.tables.get(table.name())?;
    table.options.columns.is_none().then_some(table)
}

/// An export that has `documents`, opened to restore or merge it.
pub struct Exported {
    storage: Arc<dyn Storage>,
    manifest: Manifest,
    pub(crate) carried: ForRestore,
}

impl Exported {
    /// `location` is the export's folder, or that of its `documents`.
    pub fn open(location: &Path) -> Result<Self> {
        let Some(folder) = export_at(location)? else {
            return Err(Error::not_found(format!(
                "{} is not a runlake export: it has no {MANIFEST}",
                location.display()
            )));
        };
        let storage = storage::open(folder)?;
        let manifest: Option<Manifest> = read(&*storage, MANIFEST)?;
        let journal: Option<Journal> = read(&*storage, JOURNAL)?;
        // No file of a Delta table is overwritten, so those of the last manifest are still whole.
        let is_whole =
            journal.is_none_or(|journal| journal.delta && !journal.tables.contains_key(COSTS));
        let (Some(mut manifest), true) = (manifest, is_whole) else {
            return Err(Error::invalid(format!(
                "the export in {} is unfinished; run `export` again first",
                folder.display()
            )));
        };
        let has_documents = whole_table(&manifest, Table::Documents).is_some();
        let (Some(carried), true) = (manifest.restore.take(), has_documents) else {
            return Err(Error::invalid(format!(
                "{} cannot be restored or ingested: only an export of `documents` with all its columns can",
                folder.display()
            )));
        };
        Ok(Self {
            storage,
            manifest,
            carried,
        })
    }

    pub(crate) fn location(&self) -> String {
        self.storage.locate("")
    }

    /// The files of `table`; none unless it was exported with all its columns.
    pub(crate) fn files(&self, table: Table) -> &[FileEntry] {
        let costs = if table == Table::Usage {
            self.manifest.costs.as_ref()
        } else {
            None
        };
        let table = costs.or(whole_table(&self.manifest, table));
        table.map_or(&[], |table| &table.files)
    }

    /// Whether its calls are as format version 1 read them.
    pub(crate) fn has_v1_calls(&self) -> bool {
        self.manifest.format_version == 1
    }

    /// The rows of [`Self::files`]. `progress` is told the bytes.
    pub(crate) fn rows<'a>(
        &'a self,
        table: Table,
        progress: &'a Progress,
    ) -> impl Iterator<Item = Result<RecordBatch>> + Send + 'a {
        let files = self.files(table);
        let total = files.iter().map(|file| file.bytes).sum();
        let mut done = 0;
        files.iter().flat_map(move |file| {
            progress.report(done, Some(total));
            done += file.bytes;
            self.batches(file)
        })
    }

    /// The rows of one file, once its checksum holds.
    fn batches(&self, file: &FileEntry) -> Box<dyn Iterator<Item = Result<RecordBatch>> + Send> {
        let opened = file.open(&self.storage);
        let source =
            match opened.and_then(|source| source.ok_or_else(|| file.damaged(&*self.storage))) {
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
