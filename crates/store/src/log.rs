//! The commit log.
//!
//! ```text
//! log/<20 digits>.json   commit N: one line of JSON (an Entry), then a line with its XXH3 in hex
//! log/latest             hint: "<latest base> <latest commit>"
//! log/cleared            the first entry that has not been emptied
//! LATEST                 witness: the latest commit and the XXH3 of that number
//! ```
//!
//! Whoever creates entry N+1 has committed. A *base* entry lists every live file, so opening reads
//! the hint, one base and fewer than [`BASE_EVERY`] entries after it. Where the hint leads nowhere the
//! log is listed, and the witness tells whether it has lost its end.
//!
//! Entries that no reader needs are emptied, and all but the last [`KEPT_EMPTY`] of those are deleted. A
//! stalled writer may find such a number free again, so each looks at `log/cleared` once it has created its entry.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashSet;
use runlake_formats::id::Id;
use runlake_json::time::Time;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::schema::Table;
use crate::sealed::{self, Name};
use crate::settings::Settings;
use crate::storage::Storage;
use crate::{Error, ErrorKind, Result};

pub(super) const FOLDER: &str = "log";
const HINT: &str = "log/latest";
pub(super) const CLEARED: &str = "log/cleared";
const WITNESS: &str = "LATEST";
pub(super) const KEPT_EMPTY: u64 = 32;
/// The format that is written. Earlier ones are read, and migrated by the first write.
pub const FORMAT_VERSION: u32 = 3;
const BASE_EVERY: u64 = 16;
/// In a bucket, each entry after the base costs every reader a request. So a list of so few files is written each time.
const FEW_FILES: usize = 256;

/// A live file. Apart from times, the log holds nothing of what is in it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DataFile {
    pub name: String,
    pub table: Table,
    pub rows: u64,
    /// The first and last of the part numbers that the index knows its rows by. They outlive
    /// rewrites and merges, so neither touches the index. The files of one index run share theirs.
    pub parts: (u32, u32),
    /// The least and greatest value of the table's time column.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub times: Option<(Time, Time)>,
    /// The least and greatest key of an index file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keys: Option<(Id, Id)>,
    /// In `documents` and `rejects`, no row that has its text is older than this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text_since: Option<Time>,
    /// The length of its texts once they are decoded.
    #[serde(default)]
    pub text_bytes: u64,
    /// In `documents`, some row group is likely to have pieces of its neighbours, which a merge would then keep once.
    #[serde(default, skip_serializing_if = "runlake_formats::rows::is_default")]
    pub expects_repeats: bool,
}

impl DataFile {
    pub fn size(&self) -> u64 {
        Name::parse(&self.name).map_or(0, |name| name.size)
    }
}

/// What a store holds besides files.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Meta {
    pub store_id: Id,
    /// Settings that came through the library, `view` or `label --map`. The settings file overrides them.
    pub settings: Settings,
    /// The digests of all settings that the stored rows were derived under.
    pub derived_with: BTreeSet<Id>,
    /// The same, of only those settings that decide which text goes where.
    #[serde(default)]
    pub read_with: BTreeSet<Id>,
    /// Those settings themselves, which hold for the stored rows until a rebuild, even if they leave the file.
    #[serde(default, skip_serializing_if = "runlake_formats::rows::is_default")]
    pub read_under: Settings,
    /// Some documents or tombstones have the ids that format version 1 gave.
    #[serde(default)]
    pub has_v1_ids: bool,
    /// The documents that hold token counts which no reader took.
    #[serde(default)]
    pub unread: u64,
    /// The documents that have not passed the credential rules of the version `unscanned_by`.
    #[serde(default)]
    pub unscanned: u64,
    #[serde(default)]
    pub unscanned_by: i64,
    /// No document or tombstone has an id that the second credential rules gave.
    #[serde(default)]
    pub lacks_second_rules_ids: bool,
    /// Some documents are pruned.
    #[serde(default)]
    pub has_pruned: bool,
    /// The last commit that erased or pruned anything. What was exported before it may hold that still.
    #[serde(default)]
    pub last_removal: u64,
    /// The last commit that erased anything. A file that was read before it is read again, to say what it has of that.
    #[serde(default)]
    pub last_erasure: u64,
    #[serde(default, skip_serializing_if = "runlake_formats::rows::is_default")]
    pub numbering: crate::texts::Numbering,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    format_version: u32,
    /// Random, so that a writer can tell its own entry from a rival's.
    commit: Id,
    pub(super) time: Time,
    pub(super) base: bool,
    next_part: u32,
    /// Only in a base, or when it changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    meta: Option<Meta>,
    add: Vec<DataFile>,
    remove: BTreeSet<String>,
}

/// The store as of one commit.
#[derive(Debug, Clone, Default)]
pub struct State {
    pub format_version: u32,
    pub version: u64,
    /// The `commit` of that entry.
    pub(super) commit: Id,
    /// The version of the base that it builds on; 0 while there is none.
    pub(super) base: u64,
    pub(super) next_part: u32,
    pub meta: Meta,
    /// In order of table and part. A large store has thousands, and most copies of a state change none.
    pub files: Arc<Vec<DataFile>>,
}

pub(super) fn entry_name(version: u64) -> String {
    format!("{FOLDER}/{version:020}.json")
}

/// The number of the entry that has this name in the log's folder.
pub(super) fn version_in(name: &str) -> Option<u64> {
    name.strip_suffix(".json")?.parse().ok()
}

pub(super) enum Slot {
    Free,
    Emptied,
    Filled(Box<Entry>),
}

pub(super) fn read(storage: &dyn Storage, version: u64) -> Result<Slot> {
    #[derive(Deserialize)]
    struct Versioned {
        format_version: u64,
    }
    let name = entry_name(version);
    let Some(bytes) = storage.read(&name, None)? else {
        return Ok(Slot::Free);
    };
    if bytes.is_empty() {
        return Ok(Slot::Emptied);
    }
    let (json, checksum) = bytes.split_at(memchr::memchr(b'\n', &bytes).unwrap_or(bytes.len()));
    let intact = checksum.trim_ascii() == format!("{:016x}", xxh3_64(json)).as_bytes();
    match serde_json::from_slice::<Entry>(json) {
        Ok(entry) if intact && entry.format_version <= FORMAT_VERSION => {
            Ok(Slot::Filled(Box::new(entry)))
        }
        _ => Err(match serde_json::from_slice(json) {
            Ok(Versioned { format_version }) if format_version > FORMAT_VERSION.into() => {
                Error::new(
                    ErrorKind::Damaged,
                    format!(
                        "{} has format version {format_version}, from a newer runlake; this one reads up to {FORMAT_VERSION}",
                        storage.locate(&name)
                    ),
                )
            }
            _ => Error::damaged(storage.locate(&name), "fails its checksum"),
        }),
    }
}

impl State {
    pub fn files_of(&self, table: Table) -> &[DataFile] {
        let table = table.stored_in();
        let start = self.files.partition_point(|file| file.table < table);
        let end = self.files.partition_point(|file| file.table <= table);
        &self.files[start..end]
    }

    /// Drops the files that `is_gone`, and adds `new`.
    pub(super) fn change_files(
        &mut self,
        is_gone: impl Fn(&DataFile) -> bool,
        new: impl IntoIterator<Item = DataFile>,
    ) {
        let files = Arc::make_mut(&mut self.files);
        files.retain(|file| !is_gone(file));
        files.extend(new);
        files.sort_by_key(|file| (file.table, file.parts, file.keys));
    }

    /// Moves on to the next version. After an emptied entry nothing is known until the next base.
    pub(super) fn apply(&mut self, entry: Option<Entry>) {
        self.version += 1;
        let Some(entry) = entry else {
            return self.base = 0;
        };
        if entry.base {
            self.base = self.version;
        }
        self.change_files(
            |file| entry.base || entry.remove.contains(&file.name),
            entry.add,
        );
        self.format_version = entry.format_version;
        self.commit = entry.commit;
        self.next_part = entry.next_part;
        if let Some(meta) = entry.meta {
            self.meta = meta;
        }
    }

    /// Reads on to the latest commit. Returns whether there was anything new.
    pub(super) fn catch_up(&mut self, storage: &dyn Storage) -> Result<bool> {
        let before = self.version;
        let mut emptied = None;
        loop {
            match read(storage, self.version + 1)? {
                Slot::Free => break,
                Slot::Emptied => emptied = Some(self.version + 1),
                Slot::Filled(entry) => {
                    self.apply(Some(*entry));
                    continue;
                }
            }
            self.apply(None);
        }
        if self.base == 0 && self.version > before {
            return Err(Error::damaged(
                storage.locate(&entry_name(emptied.unwrap_or(before + 1))),
                "is empty, and no full entry follows it",
            ));
        }

        Ok(self.version > before)
    }

    /// The latest state; its version is 0 if there is no store. What `known` already holds is not read again.
    pub(super) fn load(storage: &dyn Storage, known: Self) -> Result<Self> {
        let hint = note(storage, HINT)?.and_then(|hint| {
            let (base, latest) = hint.split_once(' ')?;
            let (base, latest) = (base.parse::<u64>().ok()?, latest.parse::<u64>().ok()?);
            (base > 0 && latest.checked_sub(base)? < BASE_EVERY).then_some((base, latest))
        });
        if let Some((base, latest)) = hint {
            let holds = known.version >= base
                && matches!(read(storage, known.version), Ok(Slot::Filled(entry)) if entry.commit == known.commit);
            let start = if holds { known } else { Self::before(base) };
            match start.reaching(latest, storage) {
                Err(error) if error.kind() == ErrorKind::Damaged => {}
                outcome => return outcome,
            }
        }
        // Looked at before the log: a data file is only ever written after the first entry.
        let has_data = storage
            .list(sealed::FOLDER)?
            .iter()
            .any(|(name, _)| Name::parse(name).is_some());
        let witnessed = witnessed(storage)?;
        let listed = versions(storage)?
            .into_iter()
            .max()
            .unwrap_or(has_data.into());
        let hinted = hint
            .filter(|(base, _)| *base <= listed + 1)
            .map(|(_, latest)| latest);
        let mut base = listed;
        while base > 1 && matches!(read(storage, base)?, Slot::Filled(entry) if !entry.base) {
            base -= 1;
        }
        Self::before(base.max(1)).reaching(witnessed.or(hinted).unwrap_or(0).max(listed), storage)
    }

    /// The state as of the commit `version`, unless its entries have been emptied.
    pub(super) fn at(storage: &dyn Storage, version: u64) -> Result<Option<Self>> {
        let mut later = Vec::new();
        for number in (1..=version).rev() {
            let Slot::Filled(entry) = read(storage, number)? else {
                break;
            };
            if !entry.base {
                later.push(*entry);
                continue;
            }
            let mut state = Self::before(number);
            state.apply(Some(*entry));
            for entry in later.into_iter().rev() {
                state.apply(Some(entry));
            }
            return Ok(Some(state));
        }
        Ok(None)
    }

    /// What to start from in order to read the entry `version` next.
    pub(super) fn before(version: u64) -> Self {
        Self {
            version: version - 1,
            ..Self::default()
        }
    }

    /// Reads on to the latest commit, which is `latest` or a later one.
    fn reaching(mut self, latest: u64, storage: &dyn Storage) -> Result<Self> {
        self.catch_up(storage)?;
        if self.version < latest || (self.base == 0 && self.version > 0) {
            return Err(Error::damaged(
                storage.locate(&entry_name(self.version + 1)),
                "is missing",
            ));
        }
        Ok(self)
    }

    /// Tries to make `next` the state after this one. Returns false if another writer came first.
    pub(super) fn commit(
        &self,
        next: &mut Self,
        storage: &dyn Storage,
        force_base: bool,
    ) -> Result<bool> {
        let is_due = self.base == 0 || next.version - self.base >= BASE_EVERY;
        let base = force_base || is_due || (!storage.is_local() && next.files.len() <= FEW_FILES);
        let earlier = if base { &[] } else { &self.files[..] };
        let mut gone = HashSet::from_iter(earlier.iter().map(|file| file.name.as_str()));
        let mut add = Vec::new();
        for file in next.files.iter() {
            if !gone.remove(file.name.as_str()) {
                add.push(file.clone());
            }
        }
        let entry = Entry {
            format_version: next.format_version,
            commit: Id::random(),
            time: Time::now(),
            base,
            next_part: next.next_part,
            meta: (base || next.meta != self.meta).then(|| next.meta.clone()),
            add,
            remove: gone.into_iter().map(String::from).collect(),
        };
        let json = serde_json::to_string(&entry).map_err(Error::internal)?;
        storage.settle(sealed::FOLDER)?;
        if !storage.create(
            &entry_name(next.version),
            format!("{json}\n{:016x}\n", xxh3_64(json.as_bytes())).into(),
        )? || may_be_deleted(storage, next.version)?
        {
            return Ok(false);
        }
        next.base = if base { next.version } else { self.base };
        next.commit = entry.commit;
        // The commit stands whether or not these can be written.
        storage
            .replace(
                HINT,
                format!("{} {}\n", next.base, next.version).into(),
                false,
            )
            .ok();
        storage
            .replace(WITNESS, (witness(next.version) + "\n").into(), false)
            .ok();
        Ok(true)
    }
}

/// The numbers of all entries, in no order.
pub(super) fn versions(storage: &dyn Storage) -> Result<Vec<u64>> {
    Ok(storage
        .list(FOLDER)?
        .iter()
        .filter_map(|(name, _)| version_in(name))
        .collect())
}

/// The text of a small file that the store can do without.
fn note(storage: &dyn Storage, name: &str) -> Result<Option<String>> {
    let bytes = match storage.read(name, None) {
        Err(_) if storage.is_local() => None,
        bytes => bytes?,
    };
    Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).trim().into()))
}

fn witness(version: u64) -> String {
    format!("{version} {:016x}", xxh3_64(&version.to_le_bytes()))
}

/// A commit that is known to have been made.
pub(super) fn witnessed(storage: &dyn Storage) -> Result<Option<u64>> {
    Ok(note(storage, WITNESS)?.and_then(|text| {
        let version = text.split(' ').next()?.parse().ok()?;
        (text == witness(version)).then_some(version)
    }))
}

pub(super) fn cleared(storage: &dyn Storage) -> Result<Option<u64>> {
    Ok(note(storage, CLEARED)?
        .and_then(|text| text.parse().ok())
        .filter(|first| *first > 0))
}

/// Whether the entry `version` is so old that its number may have been free again.
pub(super) fn may_be_deleted(storage: &dyn Storage, version: u64) -> Result<bool> {
    // A number that is damaged has no entries to show for it.
    Ok(
        cleared(storage)?.is_some_and(|cleared| version + KEPT_EMPTY < cleared)
            && versions(storage)?
                .iter()
                .any(|later| version + KEPT_EMPTY < *later),
    )
}

/// The first of the `versions` that lead up to the last one without a gap.
pub(super) fn unbroken_from(mut versions: Vec<u64>) -> u64 {
    versions.sort_unstable();
    let last = versions.chunk_by(|a, b| a + 1 == *b).next_back();
    last.map_or(1, |last| last[0].max(1))
}
