//! gzip and zstd. A checksum comes after the bytes that it covers, so a member is unpacked to its end before any of
//! it is used. One that is too large to keep in memory is then unpacked again.

use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read, Seek, Write};

use tempfile::SpooledTempFile;

use super::{ByteStream, peek};

/// The most that is kept in memory of a member's packed bytes, and of its unpacked ones.
const IN_MEMORY_BYTES: usize = 16 << 20;
const READ_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
enum Codec {
    Gzip,
    Zstd,
}

/// What `reader` holds, up to the first member that is damaged. There it fails.
pub(super) fn unpack(reader: ByteStream<'_>) -> io::Result<ByteStream<'_>> {
    let (magic, reader) = peek(reader, 4)?;
    let codec = match magic[..] {
        [0x1F, 0x8B, ..] => Codec::Gzip,
        [0x28, 0xB5, 0x2F, 0xFD] | [0x50..=0x5F, 0x2A, 0x4D, 0x18] => Codec::Zstd,
        _ => return Ok(reader),
    };
    let mut packed = BufReader::with_capacity(READ_BYTES, reader);
    let member = codec.next_member(&mut packed)?;
    Ok(Box::new(Members {
        codec,
        packed,
        member,
    }))
}

/// Yields each member as soon as it is checked, so a pipe need not end first.
struct Members<'a> {
    codec: Codec,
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
            self.member = self.codec.next_member(&mut self.packed)?;
        }
    }
}

impl Codec {
    fn next_member(self, packed: &mut BufReader<ByteStream>) -> io::Result<ByteStream<'static>> {
        let mut copied = Copied {
            packed,
            copy: tempfile::spooled_tempfile(IN_MEMORY_BYTES),
            outcome: Ok(()),
        };
        let mut decoder = self.decoder(&mut copied)?;
        let mut start = Vec::new();
        let checked = match decoder
            .by_ref()
            .take(IN_MEMORY_BYTES as u64)
            .read_to_end(&mut start)
        {
            Ok(length) if length < IN_MEMORY_BYTES => return Ok(Box::new(Cursor::new(start))),
            Ok(_) => io::copy(&mut decoder, &mut io::sink()),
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

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    }

    /// What comes out, and whether it ends without an error.
    fn unpacked(packed: Vec<u8>) -> (Vec<u8>, bool) {
        let mut bytes = Vec::new();
        let outcome = unpack(Box::new(Cursor::new(packed)))
            .and_then(|mut reader| reader.read_to_end(&mut bytes));
        (bytes, outcome.is_ok())
    }

    #[test]
    fn a_member_of_any_size_is_checked_before_it_is_used() {
        for length in [
            100,
            IN_MEMORY_BYTES - 1,
            IN_MEMORY_BYTES,
            IN_MEMORY_BYTES + 1,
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
