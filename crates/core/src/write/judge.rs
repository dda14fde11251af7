//! Whether a file in a folder is a log, where its name does not say.
//!
//! The file is looked at by itself and in blocks of one size, so every command comes to the same verdict.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use runlake_formats::formats::json::Generic;
use runlake_formats::formats::recognise;
use runlake_formats::reader::{Format, MAX_RECORD_BYTES, holds_counts};
use runlake_json::json::Parsed;
use tempfile::SpooledTempFile;

use crate::source::{ByteStream, Condition, Splitter, records, records_of_file};

const BLOCK_BYTES: usize = 64 << 10;
/// How many records a file without an extension is judged by, and how many of a `.log` have to be mostly JSON.
const FIRST_RECORDS: usize = 1_000;
/// How far a file is searched. A program's log may say much before its first call, but following one that never has
/// any must stay cheap.
const SEARCHED_BYTES: usize = 16 << 20;

pub(super) fn file_meets(path: &Path, condition: Condition) -> io::Result<bool> {
    if condition == Condition::Always {
        return Ok(true);
    }
    meets(records_of_file(File::open(path)?)?, condition)
}

/// The whole of `stream` again, if it meets `condition`. What is read of it for the verdict is not fetched twice.
pub(super) fn stream_if_it_meets(
    stream: ByteStream<'_>,
    condition: Condition,
) -> io::Result<Option<ByteStream<'_>>> {
    if condition == Condition::Always {
        return Ok(Some(stream));
    }
    let mut recorder = Recorder {
        stream,
        copy: tempfile::spooled_tempfile(SEARCHED_BYTES),
        failure: None,
    };
    let verdict = records(Box::new(&mut recorder)).and_then(|records| meets(records, condition));
    if let Some(error) = recorder.failure {
        return Err(error);
    }
    if !verdict? {
        return Ok(None);
    }
    recorder.copy.rewind()?;
    Ok(Some(Box::new(recorder.copy.chain(recorder.stream))))
}

fn meets(records: ByteStream, condition: Condition) -> io::Result<bool> {
    let is_log = condition == Condition::Json;
    let mut splitter = Splitter::new(records, MAX_RECORD_BYTES);
    let mut searched = 0;
    let mut seen = 0;
    let mut objects = 0;
    while !splitter.is_done() && searched < SEARCHED_BYTES {
        let block = splitter.next_block(BLOCK_BYTES);
        searched += block.bytes.len();
        for span in &block.spans {
            let bytes = &block.bytes[span.range.clone()];
            let text = if bytes.starts_with(b"{") {
                String::from_utf8_lossy(bytes)
            } else {
                "".into()
            };
            let parsed = Parsed::new(&text);
            let record = parsed.root();
            if record.is_object() {
                if recognise(record).name() != Generic.name() || (is_log && holds_counts(record)) {
                    return Ok(true);
                }
                objects += 1;
            }
            seen += 1;
            if seen == FIRST_RECORDS && (!is_log || 2 * objects > seen) {
                return Ok(is_log);
            }
        }
    }
    if is_log && seen < FIRST_RECORDS && 2 * objects > seen {
        return Ok(true);
    }
    match splitter.failure {
        Some(error) if is_log => Err(error),
        _ => Ok(false),
    }
}

/// Keeps a copy of what is read.
struct Recorder<'a> {
    stream: ByteStream<'a>,
    copy: SpooledTempFile,
    /// After this, the copy and the rest of the stream may not fit together.
    failure: Option<io::Error>,
}

impl Read for Recorder<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.stream.read(buffer);
        let copied =
            read.and_then(|length| self.copy.write_all(&buffer[..length]).map(|()| length));
        copied.map_err(|error| self.failure.insert(error).kind().into())
    }
}
