//! A scratch folder with a store, and its tables as JSON.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use runlake_core::ops::erase::{EraseSummary, Target, erase};
use runlake_core::ops::ingest::IngestOptions;
use runlake_core::ops::prune::{PruneSummary, prune};
use runlake_core::ops::rebuild::{RebuildOptions, RebuildSummary, rebuild};
use runlake_core::ops::verify::verify;
use runlake_core::write::IngestSummary;
use runlake_formats::id::Id;
use runlake_store::Store;
use runlake_store::schema::Table;
use runlake_store::storage::Local;
pub use serde_json::{Value, json};

pub use crate::pipeline::*;

/// Columns of `documents` and `rejects` that go to the first arrival.
const PROVENANCE: [&str; 9] = [
    "logged_at",
    "pruned_at",
    "source",
    "ingested_at",
    "position",
    "line",
    "log",
    "context",
    "follows",
];

/// A time, in seconds, before which every record was written.
pub const THE_END: i64 = 4_000_000_000;
pub const NONE: [&str; 0] = [];

pub type Tables = BTreeMap<&'static str, Vec<Value>>;

/// In memory where the system offers that, since the tests make thousands of commits.
pub fn scratch_folder() -> tempfile::TempDir {
    tempfile::tempdir_in("/dev/shm")
        .or_else(|_| tempfile::tempdir())
        .unwrap()
}

pub fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../tests/fixtures")
        .join(path)
}

/// Every file at or below `path`, in order.
pub fn files(path: impl AsRef<Path>) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(path)
        .sort_by_file_name()
        .into_iter()
        .map(Result::unwrap);
    entries
        .filter(|entry| entry.file_type().is_file())
        .map(|entry| entry.into_path())
        .collect()
}

pub fn lines<'a>(records: impl IntoIterator<Item = &'a Value>) -> String {
    records
        .into_iter()
        .map(|record| format!("{record}\n"))
        .collect()
}

/// Like `assert_eq`, but shows only some rows that differ.
#[track_caller]
pub fn assert_same(found: &Tables, expected: &Tables, when: &str) {
    let only = |a: &[Value], b: &[Value]| lines(a.iter().filter(|row| !b.contains(row)).take(3));
    for (table, expected) in expected {
        let found = &found[table];
        assert!(
            found == expected,
            "{when}: {table} has\n{}and lacks\n{}",
            only(found, expected),
            only(expected, found)
        );
    }
}

pub struct Lake {
    folder: tempfile::TempDir,
    pub store: Store,
}

impl Lake {
    pub fn new() -> Self {
        Self::with_limits(Limits::default())
    }

    pub fn with_limits(limits: Limits) -> Self {
        let lake = Self::empty(limits);
        lake.store.create().unwrap();
        lake
    }

    /// What `--from` makes of `paths`, when only `tables` are asked for.
    pub fn temporary(paths: &[PathBuf], tables: &[Table], limits: Limits) -> Self {
        let store = temporary_store(limits);
        build_tables(&store, paths, tables).unwrap();
        Self {
            store,
            ..Self::empty(limits)
        }
    }

    /// A copy of the store in `source`.
    pub fn copy_of(source: &Path) -> Self {
        Self::copy_with(source, Limits::default())
    }

    /// A copy of its store, which is written to with other `limits`.
    pub fn twin(&self, limits: Limits) -> Self {
        Self::copy_with(&self.folder.path().join("store"), limits)
    }

    fn copy_with(source: &Path, limits: Limits) -> Self {
        let lake = Self::empty(limits);
        for file in files(source) {
            lake.write(
                Path::new("store").join(file.strip_prefix(source).unwrap()),
                std::fs::read(&file).unwrap(),
            );
        }
        lake
    }

    fn empty(limits: Limits) -> Self {
        let folder = scratch_folder();
        let store = store_on(Arc::new(Local::new(folder.path().join("store"))), limits);
        Self { folder, store }
    }

    /// A store that has ingested one log.
    pub fn of(records: impl IntoIterator<Item = Value>) -> Self {
        let lake = Self::new();
        lake.add("log.jsonl", records);
        lake
    }

    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// Builds `opencode.db`, and keeps it open as OpenCode does.
    pub fn database(&self, sql: &str) -> (PathBuf, rusqlite::Connection) {
        let path = self.write("opencode/opencode.db", "");
        let connection = rusqlite::Connection::open(&path).unwrap();
        connection
            .execute_batch(&format!(
                "PRAGMA journal_mode = WAL; PRAGMA foreign_keys = OFF; {sql}"
            ))
            .unwrap();
        (path, connection)
    }

    /// Writes a log and ingests it.
    pub fn add(&self, name: &str, records: impl IntoIterator<Item = Value>) -> IngestSummary {
        self.add_bytes(name, lines(&Vec::from_iter(records)))
    }

    pub fn add_bytes(&self, name: &str, content: impl AsRef<[u8]>) -> IngestSummary {
        self.ingest(&[self.write(name, content)])
    }

    pub fn ingest(&self, paths: &[PathBuf]) -> IngestSummary {
        self.ingest_with(paths, &IngestOptions::default())
    }

    pub fn ingest_with(&self, paths: &[PathBuf], options: &IngestOptions) -> IngestSummary {
        ingest_paths(&self.store, paths, options).unwrap()
    }

    pub fn rebuild(&self) -> RebuildSummary {
        rebuild(&self.store, &RebuildOptions::default()).unwrap()
    }

    pub fn erase(&self, key: &str) -> EraseSummary {
        self.erase_where(|row| row["key"] == key, false)
    }

    fn ids_where(&self, is_chosen: impl Fn(&Value) -> bool) -> foldhash::HashSet<Id> {
        let chosen = self.rows("documents").into_iter().filter(is_chosen);
        chosen
            .map(|row| Id::parse(row["doc_id"].as_str().unwrap()).unwrap())
            .collect()
    }

    pub fn label_where(&self, is_chosen: impl Fn(&Value) -> bool, name: &str, value: &str) {
        let labels = [(name.into(), value.into())].into();
        runlake_core::ops::label::set(
            &self.store,
            &self.ids_where(is_chosen),
            &labels,
            &Default::default(),
        )
        .unwrap();
    }

    pub fn erase_where(
        &self,
        is_chosen: impl Fn(&Value) -> bool,
        keeps_usage: bool,
    ) -> EraseSummary {
        erase(
            &self.store,
            &Target {
                ids: self.ids_where(is_chosen),
                keeps_usage,
                ..Target::default()
            },
            false,
        )
        .unwrap()
    }

    /// Prunes what is from before a time, in seconds.
    pub fn prune(&self, until: i64) -> PruneSummary {
        prune(
            &self.store,
            chrono::DateTime::from_timestamp(until, 0).unwrap(),
            false,
        )
        .unwrap()
    }

    /// The files of the store, live or dead, and their columns, that hold `text`.
    pub fn holders(&self, text: &str) -> Vec<String> {
        let holds = |bytes: &[u8]| memchr::memmem::find(bytes, text.as_bytes()).is_some();
        let mut holders = Vec::new();
        for path in files(self.folder.path().join("store")) {
            let bytes = std::fs::read(&path).unwrap();
            let name = path.file_name().unwrap().to_string_lossy();
            if holds(&bytes) {
                holders.push(name.to_string());
            }
            if !name.ends_with(".parquet") {
                continue;
            }
            let reader =
                ParquetRecordBatchReaderBuilder::try_new(bytes::Bytes::from(bytes)).unwrap();
            for batch in reader.build().unwrap().map(Result::unwrap) {
                for (field, column) in batch.schema().fields().iter().zip(batch.columns()) {
                    let data = column.to_data();
                    // The texts of a list are in its child.
                    let arrays = [&data].into_iter().chain(data.child_data());
                    if arrays
                        .flat_map(|array| array.buffers())
                        .any(|buffer| holds(buffer))
                    {
                        holders.push(format!("{name}: {}", field.name()));
                    }
                }
            }
        }
        holders
    }

    /// The columns that users see, in stored order.
    pub fn rows(&self, table: &str) -> Vec<Value> {
        let table = Table::named(table).unwrap();
        let schema = table.schema();
        let columns: Vec<&str> = schema
            .fields()
            .iter()
            .map(|field| field.name().as_str())
            .collect();
        let view = self.store.view().unwrap();
        let mut writer = arrow::json::ArrayWriter::new(Vec::new());
        for file in view.state.files_of(table) {
            for batch in view.source(file).unwrap().scan(Some(&columns)) {
                writer.write(&batch.unwrap()).unwrap();
            }
        }
        writer.finish().unwrap();
        serde_json::from_slice(&writer.into_inner()).unwrap()
    }

    /// Some columns, with `,` between them and `;` between the rows, which are sorted.
    pub fn select(&self, table: &str, columns: &str) -> String {
        let cell = |value: &Value| match value {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        let line = |row: &Value| {
            columns
                .split(", ")
                .map(|column| cell(&row[column]))
                .collect::<Vec<_>>()
                .join(",")
        };
        let mut rows: Vec<String> = self.rows(table).iter().map(line).collect();
        rows.sort();
        rows.join(";")
    }

    pub fn count(&self, table: &str) -> u64 {
        self.store
            .view()
            .unwrap()
            .count(Table::named(table).unwrap())
    }

    pub fn sum(&self, column: &str) -> i64 {
        self.rows("usage")
            .iter()
            .filter_map(|row| row[column].as_i64())
            .sum()
    }

    /// The number of calls and their tokens, of a store that passes `verify`.
    #[track_caller]
    pub fn totals(&self) -> (u64, i64) {
        verify(&self.store).unwrap();
        (self.count("usage"), self.sum("total_tokens"))
    }

    /// Every table, sorted and without provenance, of a store that passes `verify`.
    #[track_caller]
    pub fn tables(&self) -> Tables {
        verify(&self.store).unwrap();
        self.only(&Table::PUBLIC)
    }

    /// The same for some tables, of any store.
    pub fn only(&self, tables: &[Table]) -> Tables {
        let of_table = |&table: &Table| {
            let mut rows = self.rows(table.name());
            if matches!(table, Table::Documents | Table::Rejects) {
                for row in &mut rows {
                    row.as_object_mut()
                        .unwrap()
                        .retain(|column, _| !PROVENANCE.contains(&column.as_str()));
                }
            }
            rows.sort_by_cached_key(Value::to_string);
            (table.name(), rows)
        };
        tables.iter().map(of_table).collect()
    }
}
