//! gzip and zstd. A checksum comes after the bytes that it covers, so each member is unpacked
//! twice: once to check it, and then for its records.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek};

use super::{Reader, peek};

/// Compressed input beyond this size waits in a temporary file.
const IN_MEMORY_BYTES: usize = 16 << 20;

#[derive(Clone, Copy)]
enum Codec {
    Gzip,
    Zstd,
}

/// What `reader` holds, up to the first member that is damaged. There it fails.
pub(super) fn unpack(reader: Reader<'_>) -> io::Result<Reader<'_>> {
    let (magic, mut reader) = peek(reader, 4)?;
    let codec = match magic[..] {
        [0x1F, 0x8B, ..] => Codec::Gzip,
        [0x28, 0xB5, 0x2F, 0xFD] | [0x50..=0x5F, 0x2A, 0x4D, 0x18] => Codec::Zstd,
        _ => return Ok(reader),
    };
    let mut packed = tempfile::spooled_tempfile(IN_MEMORY_BYTES);
    let length = io::copy(&mut reader, &mut packed)?;
    let mut packed = BufReader::new(packed);
    packed.rewind()?;
    let mut sound = 0;
    let mut damage = None;
    while sound < length && damage.is_none() {
        match codec.check_member(&mut packed) {
            Ok(()) => sound = packed.stream_position()?,
            // A file that is still being written, or was cut short, is right as far as it goes.
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => sound = length,
            Err(error) if sound == 0 => return Err(error),
            Err(error) => damage = Some(error),
        }
    }
    packed.rewind()?;
    let members = packed.take(sound);
    let plain: Reader = match codec {
        Codec::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(members)),
        Codec::Zstd => Box::new(zstd::Decoder::with_buffer(members)?),
    };
    Ok(Box::new(plain.chain(Ending(damage))))
}

impl Codec {
    fn check_member(self, packed: impl BufRead) -> io::Result<()> {
        match self {
            Self::Gzip => io::copy(
                &mut flate2::bufread::GzDecoder::new(packed),
                &mut io::sink(),
            ),
            Self::Zstd => io::copy(
                &mut zstd::Decoder::with_buffer(packed)?.single_frame(),
                &mut io::sink(),
            ),
        }
        .map(drop)
    }
}

/// Holds no bytes, and fails if it has an error.
struct Ending(Option<io::Error>);

impl Read for Ending {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0.take().map_or(Ok(0), Err)
    }
}
