//! Taking up a file where an earlier read of it ended.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use runlake_formats::reader::MAX_RECORD_BYTES;

use super::place::{Mark, Passed, Place};
use super::{ByteStream, FileVersion, Splitter, records_of_file};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// How much of a file's start shows whether it is plain JSON.
const HEAD_BYTES: usize = 16 << 10;

pub(crate) struct Opened {
    pub(crate) splitter: Splitter<ByteStream<'static>>,
    pub(crate) is_resumed: bool,
}

/// Opens a file at `place` if that still holds, and else at its start. Without `stretch_bytes` it gets no new place.
pub(crate) fn open(
    path: &Path,
    stamp: FileVersion,
    place: Option<&Place>,
    stretch_bytes: Option<u64>,
) -> io::Result<Opened> {
    let mut file = File::open(path)?;
    let mut head = Vec::with_capacity(HEAD_BYTES);
    file.by_ref()
        .take(HEAD_BYTES as u64)
        .read_to_end(&mut head)?;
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
    let resumed = match place.zip(stretch_bytes) {
        Some((place, stretch_bytes)) => place
            .passed_in(&file, stamp, stretch_bytes)?
            .map(|passed| (place.mark, passed)),
        None => None,
    };
    let is_resumed = resumed.is_some();
    let start = (head.len() - text.len()) as u64;
    let (mark, passed) = match resumed {
        Some((mark, passed)) => (mark, Some(passed)),
        None => {
            file.seek(SeekFrom::Start(start))?;
            let before = &head[..start as usize];
            let passed = stretch_bytes.map(|bytes| Passed::at_start(stamp, bytes, before));
            (Mark::start(start), passed)
        }
    };
    Ok(Opened {
        splitter: Splitter::resume(Box::new(file), MAX_RECORD_BYTES, mark, passed),
        is_resumed,
    })
}
