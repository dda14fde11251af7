//! Taking up a file where an earlier read of it ended.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

use super::split::Mark;
use super::{MAX_RECORD_BYTES, Reader, Splitter, Stamp, records_of_file};
use crate::id::Id;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// How much of a file's start is checked for edits. Beyond that, a log is taken to be only appended to.
const HEAD_BYTES: u64 = 64 << 20;
/// How many of the bytes just before a place are checked too.
const WINDOW_BYTES: usize = 16 << 10;

/// A point between two records of a file. Files are also rewritten, so it has hashes of the bytes before it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Place {
    pub(crate) stamp: Stamp,
    hashes: [Id; 2],
    pub(crate) mark: Mark,
}

/// The bytes before a [`Mark`] in a file of plain UTF-8.
pub(super) struct Passed {
    stamp: Stamp,
    head: Box<Xxh3Default>,
    window: Vec<u8>,
}

impl Passed {
    /// Leaves `file` at `offset`.
    fn read(mut file: &File, stamp: Stamp, offset: u64) -> io::Result<Self> {
        let mut head = Box::new(Xxh3Default::new());
        file.rewind()?;
        let mut start = BufReader::with_capacity(128 << 10, file.take(offset.min(HEAD_BYTES)));
        while let bytes @ [_, ..] = start.fill_buf()? {
            head.update(bytes);
            let length = bytes.len();
            start.consume(length);
        }
        let length = offset.min(WINDOW_BYTES as u64);
        let window = read_at(file, offset - length, length as usize)?;
        Ok(Self {
            stamp,
            head,
            window,
        })
    }

    /// Adds `bytes`, which lie at `offset`.
    pub(super) fn add(&mut self, offset: u64, bytes: &[u8]) {
        let in_head = HEAD_BYTES.saturating_sub(offset).min(bytes.len() as u64);
        self.head.update(&bytes[..in_head as usize]);
        self.window
            .extend(&bytes[bytes.len().saturating_sub(WINDOW_BYTES)..]);
        self.window
            .drain(..self.window.len().saturating_sub(WINDOW_BYTES));
    }

    pub(super) fn place(&self, mark: Mark) -> Place {
        Place {
            stamp: self.stamp,
            hashes: [Id::from_bits(self.head.digest128()), Id::of(&self.window)],
            mark,
        }
    }
}

pub(crate) struct Opened {
    pub(crate) splitter: Splitter<Reader<'static>>,
    pub(crate) is_resumed: bool,
}

fn read_at(mut file: &File, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length);
    file.seek(SeekFrom::Start(offset))?;
    file.take(length as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl Place {
    /// The bytes before it, if the file has only grown since.
    fn passed_in(&self, file: &File, stamp: Stamp) -> io::Result<Option<Passed>> {
        if stamp.size <= self.stamp.size && stamp != self.stamp {
            return Ok(None);
        }
        let passed = Passed::read(file, stamp, self.mark.offset)?;
        Ok((passed.place(self.mark).hashes == self.hashes).then_some(passed))
    }
}

/// Opens a file at `place` if that still holds, and else at its start.
pub(crate) fn open(path: &Path, stamp: Stamp, place: Option<&Place>) -> io::Result<Opened> {
    let mut file = File::open(path)?;
    let head = read_at(&file, 0, WINDOW_BYTES)?;
    let text = head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&head);
    if !matches!(text.trim_ascii_start(), [b'{' | b'[', 1..=u8::MAX, ..]) || text.starts_with(b"\n")
    {
        file.rewind()?;
        let splitter = Splitter::new(records_of_file(file)?, MAX_RECORD_BYTES);
        return Ok(Opened {
            splitter,
            is_resumed: false,
        });
    }
    let resumed = match place {
        Some(place) => place
            .passed_in(&file, stamp)?
            .map(|passed| (place.mark, passed)),
        None => None,
    };
    let is_resumed = resumed.is_some();
    let start = (head.len() - text.len()) as u64;
    let (mark, passed) = match resumed {
        Some(resumed) => resumed,
        None => (Mark::start(start), Passed::read(&file, stamp, start)?),
    };
    Ok(Opened {
        splitter: Splitter::resume(Box::new(file), MAX_RECORD_BYTES, mark, passed),
        is_resumed,
    })
}
