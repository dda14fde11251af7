//! A place in a file, and whether the bytes before it are still what they were.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;

use runlake_formats::id::Id;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

use super::FileVersion;

/// How many of the first stretches, and of the last, are checked every time.
const FIRST_STRETCHES: usize = 6;
const LAST_STRETCHES: usize = 2;

/// A point between two records.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(crate) struct Mark {
    pub(crate) offset: u64,
    pub(super) line: u64,
    pub(super) in_array: bool,
}

impl Mark {
    pub(super) fn start(offset: u64) -> Self {
        Self {
            offset,
            line: 1,
            in_array: false,
        }
    }
}

/// A point between two records of a file. Files are also rewritten, so it has hashes of the bytes before it.
///
/// Checking them all would make each appended line cost as much as the file is long. So while a file grows, its ends
/// are checked and one more stretch in turn. All are checked once it is found at rest.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Place {
    pub(crate) stamp: FileVersion,
    hashes: Vec<Id>,
    /// How often the file has been taken up since all its stretches were checked.
    unchecked: usize,
    pub(crate) mark: Mark,
}

/// The bytes before a [`Mark`] in a file of plain UTF-8.
pub(super) struct Passed {
    stamp: FileVersion,
    stretch_bytes: u64,
    /// Of all stretches but the last.
    hashes: Vec<Id>,
    last: Box<Xxh3Default>,
    unchecked: usize,
}

/// Leaves `file` after `range`.
fn hash_of(mut file: &File, range: Range<u64>) -> io::Result<Box<Xxh3Default>> {
    file.seek(SeekFrom::Start(range.start))?;
    let mut stretch =
        BufReader::with_capacity(128 << 10, file.take(range.end.saturating_sub(range.start)));
    let mut hash = Box::new(Xxh3Default::new());
    while let bytes @ [_, ..] = stretch.fill_buf()? {
        hash.update(bytes);
        let length = bytes.len();
        stretch.consume(length);
    }
    Ok(hash)
}

fn digest(hash: &Xxh3Default) -> Id {
    Id::from_bits(hash.digest128())
}

impl Passed {
    /// `before` is what precedes the first record, which is at most a byte order mark.
    pub(super) fn at_start(stamp: FileVersion, stretch_bytes: u64, before: &[u8]) -> Self {
        let mut last = Box::new(Xxh3Default::new());
        last.update(before);
        Self {
            stamp,
            stretch_bytes,
            hashes: Vec::new(),
            last,
            unchecked: 0,
        }
    }

    /// Adds `bytes`, which lie at `offset`.
    pub(super) fn add(&mut self, mut offset: u64, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            if offset > 0 && offset.is_multiple_of(self.stretch_bytes) {
                self.hashes.push(digest(&self.last));
                self.last.reset();
            }
            let room = self.stretch_bytes - offset % self.stretch_bytes;
            let (these, rest) = bytes.split_at(bytes.len().min(room as usize));
            self.last.update(these);
            offset += these.len() as u64;
            bytes = rest;
        }
    }

    pub(super) fn place(&self, mark: Mark) -> Place {
        Place {
            stamp: self.stamp,
            hashes: [&self.hashes[..], &[digest(&self.last)]].concat(),
            unchecked: self.unchecked,
            mark,
        }
    }
}

impl Place {
    /// Whether all the bytes before it were seen as they are now.
    pub(crate) fn is_checked(&self) -> bool {
        self.unchecked == 0
    }

    /// The bytes before it, if the file has only grown since. Leaves `file` after them.
    pub(super) fn passed_in(
        &self,
        file: &File,
        stamp: FileVersion,
        stretch_bytes: u64,
    ) -> io::Result<Option<Passed>> {
        let is_at_rest = stamp == self.stamp;
        let Some((last, earlier)) = self
            .hashes
            .split_last()
            .filter(|_| is_at_rest || stamp.size > self.stamp.size)
        else {
            return Ok(None);
        };
        let middle = FIRST_STRETCHES..self.hashes.len().saturating_sub(LAST_STRETCHES);
        let checks_all = is_at_rest || middle.len() <= 1;
        let turn = middle.start + self.unchecked % middle.len().max(1);
        let hash_stretch = |number: usize| {
            let start = number as u64 * stretch_bytes;
            hash_of(file, start..self.mark.offset.min(start + stretch_bytes))
        };
        for (number, hash) in earlier.iter().enumerate() {
            let is_due = checks_all || number == turn || !middle.contains(&number);
            if is_due && digest(&*hash_stretch(number)?) != *hash {
                return Ok(None);
            }
        }
        let passed = Passed {
            stamp,
            hashes: earlier.to_vec(),
            last: hash_stretch(earlier.len())?,
            stretch_bytes,
            unchecked: if checks_all { 0 } else { self.unchecked + 1 },
        };
        Ok((digest(&passed.last) == *last).then_some(passed))
    }
}
