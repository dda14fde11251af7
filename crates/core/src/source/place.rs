//! Taking up a file where an earlier read of it ended.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::split::{Mark, WINDOW_BYTES};
use super::{MAX_RECORD_BYTES, Reader, Splitter, Stamp, decode};
use crate::id::Id;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A point between two records of a file. Files are also rewritten, so it has hashes of the bytes
/// at the start and just before it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Place {
    pub(crate) stamp: Stamp,
    head: (usize, Id),
    window: (usize, Id),
    pub(crate) mark: Mark,
}

/// A file of plain UTF-8, in which places can be marked.
pub(crate) struct PlainFile {
    stamp: Stamp,
    head: (usize, Id),
}

pub(crate) struct Opened {
    pub(crate) splitter: Splitter<Reader<'static>>,
    pub(crate) plain: Option<PlainFile>,
    pub(crate) is_resumed: bool,
}

impl PlainFile {
    /// Where the next read can go on from, now that `splitter` is done.
    pub(crate) fn place<R: Read>(&self, splitter: &Splitter<R>) -> Option<Place> {
        let (mark, window) = splitter.mark()?;
        Some(Place {
            stamp: self.stamp,
            head: self.head,
            window: (window.len(), Id::of(window)),
            mark,
        })
    }
}

fn read_at(mut file: &File, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length);
    file.seek(SeekFrom::Start(offset))?;
    file.take(length as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl Place {
    /// The bytes before it, if the file has only grown since. Leaves the file at the place.
    fn window_in(&self, file: &File, stamp: Stamp, head: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let only_grew = stamp.size > self.stamp.size || stamp == self.stamp;
        if !only_grew || head.get(..self.head.0).map(Id::of) != Some(self.head.1) {
            return Ok(None);
        }
        let length = self.window.0.min(WINDOW_BYTES);
        let window = read_at(file, self.mark.offset.saturating_sub(length as u64), length)?;
        Ok((Id::of(&window) == self.window.1).then_some(window))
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
        let splitter = Splitter::new(decode(Box::new(file))?, MAX_RECORD_BYTES);
        return Ok(Opened {
            splitter,
            plain: None,
            is_resumed: false,
        });
    }
    let resumed = match place {
        Some(place) => place
            .window_in(&file, stamp, &head)?
            .map(|window| (place.mark, window)),
        None => None,
    };
    let is_resumed = resumed.is_some();
    let (mark, window) =
        resumed.unwrap_or((Mark::start((head.len() - text.len()) as u64), Vec::new()));
    file.seek(SeekFrom::Start(mark.offset))?;
    Ok(Opened {
        splitter: Splitter::resume(Box::new(file), MAX_RECORD_BYTES, mark, window),
        plain: Some(PlainFile {
            stamp,
            head: (head.len(), Id::of(&head)),
        }),
        is_resumed,
    })
}
