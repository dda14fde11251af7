//! gzip and zstd. A checksum comes after the bytes that it covers, so a member is unpacked to its end before any of
//! it is used. It waits in memory, or in a temporary file. If there is no room for it, it is unpacked again.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read, Seek, Write};
use std::sync::atomic::{AtomicU64, Ordering};

use tempfile::SpooledTempFile;

use super::{ByteStream, peek};

/// The most that is kept in memory of a member's packed bytes, and of its unpacked ones.
const IN_MEMORY_BYTES: usize = 16 << 20;
const READ_BYTES: usize = 64 << 10;

/// How many more unpacked bytes may wait in temporary files. All threads share it, since that folder may be in memory.
static ROOM: AtomicU64 = AtomicU64::new(2 << 30);

#[derive(Clone, Copy)]
enum Codec {
    Gzip,
    Zstd,
}

/// What `reader` holds, up to the first member that is damaged. There it fails.
pub(super) fn unpack(reader: ByteStream<'_>) -> io::Result<ByteStream<'_>> {
    unpack_keeping(reader, &ROOM)
}

fn unpack_keeping<'a>(
    reader: ByteStream<'a>,
    room: &'static AtomicU64,
) -> io::Result<ByteStream<'a>> {
    let (magic, reader) = peek(reader, 4)?;
    let codec = match magic[..] {
        [0x1F, 0x8B, ..] => Codec::Gzip,
        [0x28, 0xB5, 0x2F, 0xFD] | [0x50..=0x5F, 0x2A, 0x4D, 0x18] => Codec::Zstd,
        _ => return Ok(reader),
    };
    let mut packed = BufReader::with_capacity(READ_BYTES, reader);
    let member = codec.next_member(&mut packed, room)?;
    Ok(Box::new(Members {
        codec,
        room,
        packed,
        member,
    }))
}

/// Yields each member as soon as it is checked, so a pipe need not end first.
struct Members<'a> {
    codec: Codec,
    room: &'static AtomicU64,
    packed: BufReader<ByteStream<'a>>,
    member: ByteStream<'static>,
}

impl Read for Members<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.member.read(buffer)?;
            if length > 0 || buffer.is_empty() || self.packed.fill_buf()?.is_empty() {
                return Ok(length);
            }
            self.member = self.codec.next_member(&mut self.packed, self.room)?;
        }
    }
}

impl Codec {
    fn next_member(
        self,
        packed: &mut BufReader<ByteStream>,
        room: &'static AtomicU64,
    ) -> io::Result<ByteStream<'static>> {
        let mut copied = Copied {
            packed,
            copy: tempfile::spooled_tempfile(IN_MEMORY_BYTES),
            outcome: Ok(()),
        };
        let mut decoder = self.decoder(&mut copied)?;
        let checked = match keep(&mut decoder, room) {
            Ok(Some(member)) => return Ok(member),
            Ok(None) => io::copy(&mut decoder, &mut io::sink()),
            Err(error) => Err(error),
        };
        drop(decoder);
        copied.outcome?;
        match checked {
            // A file that is still being written, or was cut short, is right as far as it goes.
            Err(error) if error.kind() != ErrorKind::UnexpectedEof => return Err(error),
            _ => copied.copy.rewind()?,
        }
        self.decoder(BufReader::with_capacity(READ_BYTES, copied.copy))
    }

    /// Reads one member.
    fn decoder<'a>(self, packed: impl BufRead + Send + 'a) -> io::Result<ByteStream<'a>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::bufread::GzDecoder::new(packed)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(packed)?.single_frame()),
        })
    }
}

/// All that `decoder` yields. `None` if there is no room for it.
fn keep(
    decoder: &mut ByteStream,
    room: &'static AtomicU64,
) -> io::Result<Option<ByteStream<'static>>> {
    let mut bytes = Vec::new();
    if decoder
        .take(IN_MEMORY_BYTES as u64)
        .read_to_end(&mut bytes)?
        < IN_MEMORY_BYTES
    {
        return Ok(Some(Box::new(Cursor::new(bytes))));
    }
    let Ok(file) = tempfile::tempfile() else {
        return Ok(None);
    };
    let mut spool = Spool {
        file,
        length: 0,
        room,
    };
    while !bytes.is_empty() {
        if !spool.append(&bytes) {
            return Ok(None);
        }
        bytes.clear();
        decoder
            .take(4 * READ_BYTES as u64)
            .read_to_end(&mut bytes)?;
    }
    spool.file.rewind()?;
    Ok(Some(Box::new(spool)))
}

/// A temporary file, which gives its `length` back to `room` when it is dropped.
struct Spool {
    file: File,
    length: u64,
    room: &'static AtomicU64,
}

impl Spool {
    /// Returns whether there was room for them, on the disk too.
    fn append(&mut self, bytes: &[u8]) -> bool {
        let length = bytes.len() as u64;
        let take = |room: u64| room.checked_sub(length);
        if self
            .room
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, take)
            .is_err()
        {
            return false;
        }
        self.length += length;
        self.file.write_all(bytes).is_ok()
    }
}

impl Read for Spool {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read(buffer)
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        self.room.fetch_add(self.length, Ordering::Relaxed);
    }
}

/// Keeps a copy of just the bytes that a decoder takes.
struct Copied<'p, 'a> {
    packed: &'p mut BufReader<ByteStream<'a>>,
    copy: SpooledTempFile,
    /// Whether the copy could be written.
    outcome: io::Result<()>,
}

impl BufRead for Copied<'_, '_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.packed.fill_buf()
    }

    fn consume(&mut self, length: usize) {
        if self.outcome.is_ok() {
            self.outcome = self.copy.write_all(&self.packed.buffer()[..length]);
        }
        self.packed.consume(length);
    }
}

impl Read for Copied<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MOST_KEPT: usize = IN_MEMORY_BYTES + 100;
    static SMALL_ROOM: AtomicU64 = AtomicU64::new(MOST_KEPT as u64);

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    }

    /// What comes out, and whether it ends without an error.
    fn unpacked(packed: Vec<u8>) -> (Vec<u8>, bool) {
        let mut bytes = Vec::new();
        let outcome = unpack_keeping(Box::new(Cursor::new(packed)), &SMALL_ROOM)
            .and_then(|mut reader| reader.read_to_end(&mut bytes));
        assert_eq!(SMALL_ROOM.load(Ordering::Relaxed), MOST_KEPT as u64);
        (bytes, outcome.is_ok())
    }

    #[test]
    fn a_member_of_any_size_is_checked_before_it_is_used() {
        for length in [
            100,
            IN_MEMORY_BYTES - 1,
            IN_MEMORY_BYTES,
            IN_MEMORY_BYTES + 1,
            MOST_KEPT,
            MOST_KEPT + 1,
        ] {
            let middle = vec![b'b'; length];
            let mut members = [gzip(b"a"), gzip(&middle), gzip(b"c")];
            let whole = [b"a", &middle[..], b"c"].concat();
            assert!(unpacked(members.concat()) == (whole, true), "{length}");

            let checksum = members[1].len() - 8;
            assert!(
                unpacked(members[1][..checksum].to_vec()) == (middle, false),
                "{length}"
            );
            members[1][checksum] ^= 1;
            assert!(
                unpacked(members.concat()) == (b"a".to_vec(), false),
                "{length}"
            );
        }
    }
}
