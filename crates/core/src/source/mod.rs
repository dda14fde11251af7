//! From paths and streams to records: [`discover()`] finds the files, [`decode`] turns their bytes
//! into UTF-8, and [`Splitter`] cuts that into records.

mod buffer;
mod compressed;
mod csv;
pub(crate) mod database;
mod discover;
mod input;
mod local;
mod names;
mod parquet;
mod pipe;
pub(crate) mod place;
mod protobuf;
pub(crate) mod resume;
mod scan;
mod split;
mod sqlite;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};

use bytes::Bytes;
use runlake_json::json::Parsed;

pub(crate) use self::discover::export_at;
pub use self::discover::{Failure, Found, discover};
pub(crate) use self::input::{Content, FileVersion, identity};
pub use self::input::{Input, Receipt};
pub use self::local::{AgentPath, agent_paths, uncounted_agent_paths};
pub(crate) use self::names::{Condition, file_stem};
pub(crate) use self::pipe::Pipe;
pub(crate) use self::split::{Block, Cut, EXCERPT_BYTES, Span, Splitter};

pub type ByteStream<'a> = Box<dyn Read + Send + 'a>;

/// Undoes gzip and zstd, turns OTLP protobuf into JSON lines, drops a byte order mark, and turns UTF-16 that has one into UTF-8.
pub fn decode(reader: ByteStream<'_>) -> io::Result<ByteStream<'_>> {
    Ok(as_utf8(protobuf::as_json(compressed::unpack(reader)?)?))
}

/// [`decode`] for an input, which may also be Parquet or a service's CSV. Firehose packs again what CloudWatch has packed.
pub(crate) fn records(reader: ByteStream<'_>) -> io::Result<ByteStream<'_>> {
    let (magic, mut reader) = peek(compressed::unpack(reader)?, parquet::MAGIC.len())?;
    if magic != parquet::MAGIC {
        return csv::as_json(decode(reader)?);
    }
    // Its index comes last.
    let mut whole = tempfile::tempfile()?;
    io::copy(&mut reader, &mut whole)?;
    parquet::rows(whole)
}

/// [`records`], which needs no copy of Parquet.
pub(crate) fn records_of_file(mut file: File) -> io::Result<ByteStream<'static>> {
    let mut magic = Vec::new();
    file.by_ref()
        .take(parquet::MAGIC.len() as u64)
        .read_to_end(&mut magic)?;
    file.rewind()?;
    if magic == parquet::MAGIC {
        parquet::rows(file)
    } else {
        records(Box::new(file))
    }
}

pub(crate) fn as_utf8(reader: ByteStream<'_>) -> ByteStream<'_> {
    let mut builder = encoding_rs_io::DecodeReaderBytesBuilder::new();
    Box::new(builder.utf8_passthru(true).strip_bom(true).build(reader))
}

/// The first `length` bytes of `reader`, or as many as it has, and a reader that still starts with them.
fn peek(mut reader: ByteStream<'_>, length: usize) -> io::Result<(Bytes, ByteStream<'_>)> {
    let mut head = Vec::new();
    reader.by_ref().take(length as u64).read_to_end(&mut head)?;
    let head = Bytes::from(head);
    Ok((head.clone(), Box::new(Cursor::new(head).chain(reader))))
}

/// Why an input that starts with `head` is not JSON at all, if that is so.
pub(crate) fn not_json(head: &[u8]) -> Option<&'static str> {
    let start = head.trim_ascii_start();
    let opens_object = |line: &[u8]| {
        let line = line[line.iter().take_while(|byte| **byte == 0).count()..].trim_ascii_start();
        let line = &line[split::time_prefix(line).unwrap_or(0)..];
        let line = line.strip_prefix(b"[").unwrap_or(line);
        line.starts_with(b"{")
            && matches!(
                line[1..].trim_ascii_start().first(),
                None | Some(b'"' | b'}')
            )
    };
    let opens_array =
        start.starts_with(b"[") && split::opens_records(start) && start.get(2) != Some(&b'\'');
    if start.is_empty() || opens_array || opens_object(start) {
        return None;
    }
    // Random bytes begin a line with a brace now and then, so among those only a whole record shows JSON.
    let is_binary =
        head.contains(&0) && str::from_utf8(head).is_err_and(|error| error.error_len().is_some());
    let is_record = |line: &[u8]| {
        let line = String::from_utf8_lossy(line).replace('\0', "");
        Parsed::new(&line).root().entries().next().is_some()
    };
    let mut lines = head.split(|&byte| byte == b'\n');
    if lines.any(|line| opens_object(line) && (!is_binary || is_record(line))) {
        return None;
    }
    let first_line = start
        .split(|&byte| byte == b'\n')
        .next()
        .unwrap_or_default();
    Some(match start {
        _ if start.starts_with(sqlite::MAGIC) => {
            "it is a SQLite database; a coding agent's is read from a local file named .db"
        }
        [b'P', b'K', 3, 4, ..] => "it is a zip archive or a spreadsheet; unpack it first",
        [b'{' | b'[', 0, ..] | [0, b'{' | b'[', ..] => {
            "it is UTF-16 without a byte order mark; save it as UTF-8"
        }
        _ if head.contains(&0) => "it holds binary data",
        [b'<', ..] => "it looks like HTML or XML",
        [b'{', b'\'', ..] | [b'[', b'{', b'\'', ..] => {
            "it looks like Python's repr; write it with json.dumps"
        }
        [b'[', ..] if first_line.trim_ascii_end().ends_with(b"]") => {
            "it is a list that holds no objects"
        }
        _ if first_line.contains(&b',') && !first_line.contains(&b'{') => "it looks like CSV",
        _ => "no line starts a JSON object",
    })
}
