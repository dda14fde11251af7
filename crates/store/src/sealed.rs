//! Data files that are checked as they are read, a range at a time.
//!
//! ```text
//! data/<version>-<table>-<random>-<body length>-<size>-<tail hash>.<extension>
//!
//! body     any bytes
//! sums     for each 4 KiB of the body, the low 32 bits of its XXH3, little-endian   \  the tail, whose
//! footer   any bytes                                                                /  XXH3 is in the name
//! ```
//!
//! A Parquet file is cut just before its metadata. Its offsets count from the start and its metadata
//! is found from the end, so it stays plain Parquet. The name alone is enough to check a file, so
//! a worker that is sent only names checks what it reads too.

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use foldhash::HashMap;
use tokio_util::sync::CancellationToken;
use xxhash_rust::xxh3::xxh3_64;

use crate::schema::Table;
use crate::storage::Storage;
use crate::sync::lock;
use crate::{Error, ErrorKind, Result};

pub(crate) const FOLDER: &str = "data";
const BLOCK: usize = 4096;
/// A file up to this size is fetched whole.
const SMALL: u64 = 64 << 10;
/// How much the tails of open files may take.
const CACHE_BYTES: usize = 32 << 20;

/// What a file's name says.
pub struct Name {
    /// The commit that it was written for.
    pub(super) version: u64,
    body: u64,
    pub size: u64,
    tail_hash: u64,
}

impl Name {
    pub fn parse(name: &str) -> Option<Self> {
        let fields: Vec<&str> = name.split_once('.')?.0.split('-').collect();
        let plain = name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        let [version, _, _, body, size, hash] = fields[..] else {
            return None;
        };
        let name = Self {
            version: version.parse().ok()?,
            body: body.parse().ok()?,
            size: size.parse().ok()?,
            tail_hash: u64::from_str_radix(hash, 16).ok()?,
        };
        (plain && name.size < 1 << 32 && name.body <= name.size && name.footer_start() < name.size)
            .then_some(name)
    }

    fn footer_start(&self) -> u64 {
        self.body + self.body.div_ceil(BLOCK as u64) * 4
    }

    /// The length of the footer, which for Parquet is the metadata.
    pub fn footer_length(&self) -> u64 {
        self.size - self.footer_start()
    }
}

fn sum(block: &[u8]) -> [u8; 4] {
    (xxh3_64(block) as u32).to_le_bytes()
}

/// The data files of one store.
#[derive(Debug)]
pub struct Files {
    pub storage: Arc<dyn Storage>,
    pub sizes: super::Sizes,
    /// All long work opens or writes files as it goes, so this is where it is stopped.
    pub cancellation: CancellationToken,
    pub(super) filter: Arc<super::filter::Filter>,
    /// The runs of the index that this process is merging outside of a transaction, by the last part of the latest.
    /// Zero if there are none.
    pub(super) merging_up_to: Arc<AtomicU32>,
    open: Mutex<(HashMap<String, Arc<Sealed>>, usize)>,
}

impl Files {
    pub fn new(
        storage: Arc<dyn Storage>,
        sizes: super::Sizes,
        cancellation: CancellationToken,
    ) -> Self {
        Self {
            storage,
            sizes,
            cancellation,
            filter: Arc::default(),
            merging_up_to: Arc::default(),
            open: Mutex::default(),
        }
    }

    /// The same files, whose reads and writes fail once `cancellation` is cancelled.
    pub(super) fn with_cancellation(&self, cancellation: CancellationToken) -> Self {
        Self {
            filter: self.filter.clone(),
            merging_up_to: self.merging_up_to.clone(),
            ..Self::new(self.storage.clone(), self.sizes, cancellation)
        }
    }

    pub fn check_cancellation(&self) -> Result<()> {
        if self.cancellation.is_cancelled() {
            return Err(Error::new(ErrorKind::Cancelled, "cancelled"));
        }
        Ok(())
    }

    /// Writes a file and returns its name.
    pub(super) fn write(
        &self,
        version: u64,
        table: Table,
        mut body: Vec<Bytes>,
        footer: &[u8],
    ) -> Result<String> {
        self.check_cancellation()?;
        let mut tail = sums(&body);
        tail.extend_from_slice(footer);
        let length: usize = body.iter().map(Bytes::len).sum();
        let extension = if table == Table::Index {
            "index"
        } else {
            "parquet"
        };
        let random = rand::random::<u32>();
        let size = length + tail.len();
        let name = format!(
            "{version}-{}-{random:08x}-{}-{size}-{:016x}.{extension}",
            table.name(),
            length,
            xxh3_64(&tail)
        );
        body.push(tail.into());
        self.storage.write(&format!("{FOLDER}/{name}"), body)?;
        Ok(name)
    }

    /// Renames a file that is not live yet as one written for the commit `version`. `None` if it is gone.
    pub(super) fn adopt(&self, name: &str, version: u64) -> Result<Option<String>> {
        let new = format!(
            "{version}{}",
            name.trim_start_matches(|digit: char| digit.is_ascii_digit())
        );
        Ok(self
            .storage
            .rename(&format!("{FOLDER}/{name}"), &format!("{FOLDER}/{new}"))?
            .then_some(new))
    }

    /// Lets go of what is held of other files than `live`.
    pub(super) fn forget_all_but(&self, live: &[super::DataFile]) {
        let live: foldhash::HashSet<&str> = live.iter().map(|file| file.name.as_str()).collect();
        lock(&self.open)
            .0
            .retain(|name, _| live.contains(name.as_str()));
    }

    pub fn open(&self, name: &str) -> Result<Arc<Sealed>> {
        self.check_cancellation()?;
        if let Some(file) = lock(&self.open).0.get(name) {
            return Ok(file.clone());
        }
        let file = Arc::new(Sealed::open(self.storage.clone(), name)?);
        let (open, bytes) = &mut *lock(&self.open);
        if *bytes > CACHE_BYTES {
            open.clear();
            *bytes = 0;
        }
        *bytes += file.end.len();
        open.insert(name.into(), file.clone());
        Ok(file)
    }
}

#[derive(Debug)]
pub struct Sealed {
    storage: Arc<dyn Storage>,
    path: String,
    body: u64,
    pub size: u64,
    /// The tail, or the whole of a small file.
    end: Bytes,
    sums: Bytes,
    pub(super) footer: Bytes,
}

impl Sealed {
    pub(super) fn open(storage: Arc<dyn Storage>, name: &str) -> Result<Self> {
        let path = format!("{FOLDER}/{name}");
        let parsed = Name::parse(name).ok_or_else(|| {
            Error::invalid(format!("`{name}` is not the name of a file of a store"))
        })?;
        let Name {
            body,
            size,
            tail_hash,
            ..
        } = parsed;
        let mut file = Self {
            storage,
            path,
            body,
            size,
            end: Bytes::new(),
            sums: Bytes::new(),
            footer: Bytes::new(),
        };
        let start = if size <= SMALL { 0 } else { body };
        // One byte more is asked for, to notice a file that has grown.
        file.end = file.fetch(start..size + 1, size - start)?;
        file.sums = file.end.slice((body - start) as usize..);
        if xxh3_64(&file.sums) != tail_hash {
            return Err(file.damaged("fails its checksum"));
        }
        file.footer = file.sums.split_off((parsed.footer_start() - body) as usize);
        Ok(file)
    }

    pub(super) fn damaged(&self, problem: impl std::fmt::Display) -> Error {
        Error::damaged(self.storage.locate(&self.path), problem)
    }

    fn fetch(&self, range: Range<u64>, length: u64) -> Result<Bytes> {
        match self.storage.read(&self.path, Some(range))? {
            Some(bytes) if bytes.len() as u64 == length => Ok(bytes),
            Some(_) => Err(self.damaged("has the wrong size")),
            None => {
                Err(self.damaged("is missing (if `erase` ran meanwhile, run the command again)"))
            }
        }
    }

    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        if range.start > range.end || range.end > self.size {
            return Err(self.damaged("is shorter than its metadata says"));
        }
        let held = self.size - self.end.len() as u64;
        let in_end = |range: Range<u64>| {
            self.end
                .slice((range.start - held) as usize..(range.end - held) as usize)
        };
        if range.start >= self.body {
            return Ok(in_end(range));
        }
        let block = BLOCK as u64;
        let start = range.start / block * block;
        let end = range.end.next_multiple_of(block).min(self.body);
        let blocks = if start >= held {
            in_end(start..end)
        } else {
            self.fetch(start..end, end - start)?
        };
        let sums = self.sums[(start / block * 4) as usize..].chunks(4);
        if blocks
            .chunks(BLOCK)
            .zip(sums)
            .any(|(block, expected)| sum(block) != expected)
        {
            return Err(self.damaged("fails its checksum"));
        }
        let wanted =
            blocks.slice((range.start - start) as usize..(range.end.min(end) - start) as usize);
        Ok(if range.end <= self.body {
            wanted
        } else {
            [wanted, in_end(self.body..range.end)].concat().into()
        })
    }

    pub(super) fn read_body(&self) -> Result<Bytes> {
        self.read(0..self.body)
    }
}

/// The sums of the blocks of a body that comes in parts.
fn sums(parts: &[Bytes]) -> Vec<u8> {
    let mut sums = Vec::new();
    let mut begun = Vec::with_capacity(BLOCK);
    for part in parts {
        let missing = (BLOCK - begun.len()) % BLOCK;
        let (end, rest) = part.split_at(missing.min(part.len()));
        begun.extend_from_slice(end);
        if begun.len() == BLOCK {
            sums.extend(sum(&begun));
            begun.clear();
        }
        let (blocks, start) = rest.as_chunks::<BLOCK>();
        sums.extend(blocks.iter().flat_map(|block| sum(block)));
        begun.extend_from_slice(start);
    }
    if !begun.is_empty() {
        sums.extend(sum(&begun));
    }
    sums
}
