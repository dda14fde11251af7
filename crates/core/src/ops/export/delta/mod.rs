//! The log that makes a table's folder a Delta Lake table.
//!
//! ```text
//! usage/month=2026-07/runlake-<random>.parquet          never changes, and its name is never used again
//! usage/_delta_log/00000000000000000012.json            the files that version 12 adds and removes
//! usage/_delta_log/00000000000000000010.checkpoint.parquet   all files of version 10
//! usage/_delta_log/_last_checkpoint
//! ```
//!
//! [`Log::read`] finds the latest version. [`Log::commit`] is given the files that the table is to have, and writes the
//! difference as the next version, only if that is not there yet. [`Log::tidy`] writes checkpoints and trims the log.

mod actions;
mod checkpoint;
mod schema;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use runlake_json::time::Time;
use runlake_store::storage::{Local, Storage};
use runlake_store::{Error, Result};
use serde_json::{Value, json};

use self::actions::{Action, Add, CommitInfo, Metadata, PROTOCOL, Remove};
pub(super) use self::schema::with_plain_names;
use super::partition::Layout;
use crate::manifest::FileEntry;

pub(super) const LOG: &str = "_delta_log";
const COMMIT: &str = ".json";
const CHECKPOINT: &str = ".checkpoint.parquet";
const HINT: &str = "_last_checkpoint";
const ENGINE: &str = "runlake/";
const CHECKPOINT_EVERY: u64 = 10;
/// The log keeps at least so many versions: years of nightly ones, in a listing of two requests.
const KEPT_VERSIONS: u64 = 1000;

/// One table at its latest version.
pub(super) struct Log<'a> {
    storage: &'a dyn Storage,
    table: String,
    /// The files in the log's folder when it was read.
    names: Vec<String>,
    /// `None` for a table that has no commit yet.
    version: Option<u64>,
    metadata: Option<Metadata>,
    files: BTreeMap<String, Add>,
    /// The files of earlier versions, which readers may still be using.
    removed: BTreeMap<String, Remove>,
}

/// Fails if a table with `layout` cannot be a Delta table.
pub(super) fn check(layout: &Layout) -> Result<()> {
    schema::describe(layout).map(drop)
}

/// The version that the log's file `name` is for, if it has that `ending`.
fn version_of(name: &str, ending: &str) -> Option<u64> {
    let digits = name.strip_suffix(ending)?;
    digits.parse().ok().filter(|_| digits.len() == 20)
}

fn now() -> i64 {
    Time::now().0 / 1000
}

impl<'a> Log<'a> {
    /// Fails if anything but runlake has committed to the table.
    pub(super) fn read(storage: &'a dyn Storage, table: &str) -> Result<Self> {
        let listed = storage.list(&format!("{table}/{LOG}"))?;
        let mut log = Self {
            storage,
            table: table.into(),
            names: listed.into_iter().map(|(name, _)| name).collect(),
            version: None,
            metadata: None,
            files: BTreeMap::new(),
            removed: BTreeMap::new(),
        };
        let checkpoint = log.versions(CHECKPOINT).max();
        log.version = log.versions(COMMIT).max().max(checkpoint);
        if let Some(version) = checkpoint {
            log.apply(log.read_checkpoint(version)?);
        }
        if let Some(latest) = log.version {
            // A checkpoint does not say who made its version, so that commit is read too. It changes nothing more.
            for version in checkpoint.unwrap_or(0)..=latest {
                log.apply(log.read_commit(version)?);
            }
        }
        Ok(log)
    }

    fn versions(&self, ending: &str) -> impl Iterator<Item = u64> {
        self.names
            .iter()
            .filter_map(move |name| version_of(name, ending))
    }

    fn path(&self, version: u64, ending: &str) -> String {
        format!("{}/{LOG}/{version:020}{ending}", self.table)
    }

    fn file(&self, version: u64, ending: &str) -> Result<bytes::Bytes> {
        let file = self.storage.read(&self.path(version, ending), None)?;
        file.ok_or_else(|| self.refusal(format!("lacks version {version} of its log")))
    }

    fn refusal(&self, reason: String) -> Error {
        Error::invalid(format!(
            "the Delta table {} {reason}; delete that folder, and the next export writes the table anew",
            self.storage.locate(&self.table)
        ))
    }

    fn unreadable(&self, version: u64, error: impl std::fmt::Display) -> Error {
        self.refusal(format!("cannot be read at version {version}: {error}"))
    }

    fn parse(&self, version: u64, lines: &[u8]) -> Result<Vec<Action>> {
        let actions = serde_json::Deserializer::from_slice(lines).into_iter();
        let actions: Vec<Action> = actions
            .collect::<Result<_, _>>()
            .map_err(|error| self.unreadable(version, error))?;
        if actions.is_empty() {
            return Err(self.unreadable(version, "the file is empty"));
        }
        Ok(actions)
    }

    fn read_checkpoint(&self, version: u64) -> Result<Vec<Action>> {
        let lines = checkpoint::decode(self.file(version, CHECKPOINT)?);
        self.parse(
            version,
            &lines.map_err(|error| self.unreadable(version, error))?,
        )
    }

    /// Fails if it is not runlake's.
    fn read_commit(&self, version: u64) -> Result<Vec<Action>> {
        let actions = self.parse(version, &self.file(version, COMMIT)?)?;
        let info = actions
            .iter()
            .find_map(|action| action.commit_info.as_ref());
        let mut protocols = actions.iter().filter_map(|action| action.protocol);
        if info.is_some_and(|info| info.engine_info.starts_with(ENGINE))
            && protocols.all(|own| own == PROTOCOL)
        {
            return Ok(actions);
        }
        let what = info.map(|info| format!("{} {}", info.engine_info, info.operation));
        Err(self.refusal(format!(
            "was changed by another engine in version {version} ({}), and only runlake may write to it",
            what.as_deref().unwrap_or("unnamed").trim()
        )))
    }

    fn apply(&mut self, actions: Vec<Action>) {
        for action in actions {
            if let Some(metadata) = action.meta_data {
                self.metadata = Some(metadata);
            }
            if let Some(add) = action.add {
                self.files.insert(add.path.clone(), add);
            }
            if let Some(remove) = action.remove {
                self.files.remove(&remove.path);
                self.removed.insert(remove.path.clone(), remove);
            }
        }
    }

    /// `path` below the table's folder, where it is given below the export's.
    fn own_path<'p>(&self, path: &'p str) -> &'p str {
        let rest = path.strip_prefix(&self.table);
        rest.and_then(|rest| rest.strip_prefix('/')).unwrap_or(path)
    }

    /// Whether the latest version has `file`, and says the truth about it.
    pub(super) fn describes(&self, file: &FileEntry) -> bool {
        let right = addition(self.own_path(&file.path), file, 0);
        self.files.get(&right.path).is_some_and(|add| {
            // Another engine's checkpoint may leave the statistics out.
            (add.size, &add.partition_values) == (right.size, &right.partition_values)
                && (add.stats.is_none() || rows_in(add) == rows_in(&right))
        })
    }

    /// Deletes `_last_checkpoint` unless it names a checkpoint. It is only a hint, but a wrong one stops readers.
    pub(super) fn verify_hint(&self) -> Result<()> {
        let path = format!("{}/{LOG}/{HINT}", self.table);
        let Some(hint) = self.storage.read(&path, None)? else {
            return Ok(());
        };
        let named = serde_json::from_slice::<Value>(&hint).unwrap_or_default()["version"].as_u64();
        if !self
            .versions(CHECKPOINT)
            .any(|version| Some(version) == named)
        {
            self.storage.delete(&path)?;
        }
        Ok(())
    }

    /// Whether the latest version has the file at `path`.
    fn has(&self, path: &str) -> bool {
        self.files.contains_key(self.own_path(path))
    }

    /// Whether it has the file at `path`, or has removed it and that has not [expired](Self::expire).
    pub(super) fn needs(&self, path: &str) -> bool {
        self.has(path) || self.removed.contains_key(self.own_path(path))
    }

    /// Forgets the files that were removed at least `grace` ago, and returns their partitions.
    pub(super) fn expire(&mut self, grace: Duration) -> BTreeSet<String> {
        let now = now();
        let has_expired = |_: &String, file: &mut Remove| {
            // The clock may have been set back.
            let age = now.saturating_sub(file.deletion_timestamp).max(0);
            Duration::from_millis(age as u64) >= grace
        };
        let paths = self
            .removed
            .extract_if(.., has_expired)
            .map(|(path, _)| path);
        paths
            .map(|path| path.rsplit_once('/').unwrap_or_default().0.into())
            .collect()
    }

    /// Makes `files` those of the table, in one step, and returns whether anything changed. They must be durable. Without
    /// a `layout`, the columns stay.
    pub(super) fn commit(&mut self, layout: Option<&Layout>, files: &[FileEntry]) -> Result<bool> {
        let now = now();
        let mut changes = Vec::<Action>::new();
        if let Some(layout) = layout {
            let mut metadata = self.metadata.clone().unwrap_or_else(|| Metadata {
                id: uuid::Uuid::new_v4().to_string(),
                created_time: now,
                ..Metadata::default()
            });
            metadata.schema_string = schema::describe(layout)?;
            metadata.partition_columns =
                Vec::from_iter(layout.partition.column().map(String::from));
            if self.metadata.as_ref() != Some(&metadata) {
                changes.push(metadata.into());
            }
        }
        let wanted = BTreeSet::from_iter(files.iter().map(|file| self.own_path(&file.path)));
        for file in self
            .files
            .values()
            .filter(|file| !wanted.contains(&*file.path))
        {
            changes.push(removal(file, now).into());
        }
        for file in files.iter().filter(|file| !self.has(&file.path)) {
            changes.push(addition(self.own_path(&file.path), file, now).into());
        }
        if changes.is_empty() {
            return Ok(false);
        }

        let info = CommitInfo {
            timestamp: now,
            operation: "WRITE".into(),
            engine_info: format!("{ENGINE}{}", env!("CARGO_PKG_VERSION")),
            ..CommitInfo::default()
        };
        // BigQuery looks for the protocol in the last commit.
        let mut actions = vec![info.into(), PROTOCOL.into()];
        actions.extend(changes);
        let mut lines = Vec::new();
        for action in &actions {
            serde_json::to_writer(&mut lines, action).map_err(Error::internal)?;
            lines.push(b'\n');
        }
        let version = self.version.map_or(0, |latest| latest.saturating_add(1));
        if !self
            .storage
            .create(&self.path(version, COMMIT), lines.into())?
        {
            return Err(Error::unavailable(format!(
                "something else has just committed version {version} of {}; run the export again",
                self.storage.locate(&self.table)
            )));
        }
        self.version = Some(version);
        self.apply(actions);
        Ok(true)
    }

    /// For after a commit, once the files that have expired are deleted.
    pub(super) fn tidy(&self) -> Result<()> {
        let version = self.version.unwrap_or(0);
        if version >= self.versions(CHECKPOINT).max().unwrap_or(0) + CHECKPOINT_EVERY {
            self.write_checkpoint(version)?;
        }
        // What is left must begin with a checkpoint.
        let old_enough = |checkpoint: &u64| checkpoint + KEPT_VERSIONS <= version;
        let first_kept = self
            .versions(CHECKPOINT)
            .filter(old_enough)
            .max()
            .unwrap_or(0);
        let mut names = Vec::from_iter(&self.names);
        // Oldest first, so that an interruption leaves no gap.
        names.sort();
        for name in names {
            let version = version_of(name, COMMIT).or(version_of(name, CHECKPOINT));
            if version.is_some_and(|version| version < first_kept) || Local::is_scratch(name) {
                self.storage
                    .delete(&format!("{}/{LOG}/{name}", self.table))?;
            }
        }
        Ok(())
    }

    fn write_checkpoint(&self, version: u64) -> Result<()> {
        let mut actions = vec![Action::from(PROTOCOL)];
        actions.extend(self.metadata.clone().map(Action::from));
        for file in self.files.values().cloned() {
            actions.push(
                Add {
                    data_change: false,
                    ..file
                }
                .into(),
            );
        }
        for file in self.removed.values() {
            actions.push(
                Remove {
                    data_change: false,
                    ..file.clone()
                }
                .into(),
            );
        }
        // Another engine may have made the same checkpoint, which is as good.
        if self.storage.create(
            &self.path(version, CHECKPOINT),
            checkpoint::encode(&actions)?,
        )? {
            let hint = json!({"version": version, "size": actions.len()}).to_string();
            let path = format!("{}/{LOG}/{HINT}", self.table);
            self.storage.replace(&path, hint.into(), true)?;
        }
        Ok(())
    }
}

fn rows_in(file: &Add) -> Option<u64> {
    serde_json::from_str::<Value>(file.stats.as_ref()?).ok()?["numRecords"].as_u64()
}

fn addition(path: &str, file: &FileEntry, now: i64) -> Add {
    let value = file.partition.split_once('=');
    Add {
        path: path.into(),
        partition_values: value
            .map(|(column, value)| (column.into(), Some(value.into())))
            .into_iter()
            .collect(),
        size: file.bytes,
        modification_time: now,
        data_change: true,
        stats: Some(json!({"numRecords": file.rows}).to_string()),
    }
}

fn removal(file: &Add, now: i64) -> Remove {
    Remove {
        path: file.path.clone(),
        deletion_timestamp: now,
        data_change: true,
        extended_file_metadata: true,
        partition_values: file.partition_values.clone(),
        size: file.size,
    }
}

#[cfg(test)]
mod tests {
    use runlake_store::schema::Table;

    use super::*;
    use crate::ops::export::{ExportOptions, plan};

    #[test]
    fn an_old_table_keeps_a_short_log_that_begins_with_a_checkpoint() {
        let folder = tempfile::tempdir().unwrap();
        let storage = Local::new(folder.path().into());
        let layout =
            plan::layout("usage", &Table::Usage.schema(), &ExportOptions::default()).unwrap();
        let file = |number: u64| FileEntry {
            path: format!("usage/month=2026-07/{number}"),
            partition: "month=2026-07".into(),
            rows: 1,
            bytes: 1,
            sha256: String::new(),
            sources: Vec::new(),
        };
        let mut log = Log::read(&storage, "usage").unwrap();
        let last = KEPT_VERSIONS + 25;
        for version in 0..=last {
            log.commit(Some(&layout), &[file(0), file(version + 1)])
                .unwrap();
            if version % 5 == 0 {
                log = Log::read(&storage, "usage").unwrap();
                log.expire(Duration::ZERO);
                log.tidy().unwrap();
            }
        }
        let log = Log::read(&storage, "usage").unwrap();
        assert_eq!(
            (log.versions(CHECKPOINT).min(), log.versions(COMMIT).min()),
            (Some(20), Some(20))
        );
        assert_eq!(log.version, Some(last));
        assert!(log.has(&file(0).path) && log.has(&file(last + 1).path) && log.files.len() == 2);
        assert!(log.removed.len() < 10);
    }
}
