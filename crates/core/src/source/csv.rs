//! The CSV that tracing services and gateways export: each row becomes a line of JSON, without its empty cells.

use std::io::{self, Cursor, Read};

use runlake_json::json::{Parsed, minify};

use super::ByteStream;

const LONGEST_HEADER: usize = 8 << 10;

/// A header that has a name of each of these lists is that of observations, runs or requests, or else of traces.
const HEADERS: [[&[&str]; 2]; 2] = [
    [
        &["traceId", "trace_id", "request_id"],
        &["startTime", "start_time", "starttime"],
    ],
    [&["bookmarked", "project_id"], &["timestamp"]],
];

/// `reader` as JSON lines if it begins with such a header, and otherwise as it is.
pub(super) fn as_json(mut reader: ByteStream<'_>) -> io::Result<ByteStream<'_>> {
    // A byte at a time, since a pipe may have no more for long. JSON is told by its first.
    let mut header = Vec::new();
    let goes_on = |header: &[u8]| match header {
        [] => true,
        [first, ..] if *first != b'"' && !first.is_ascii_alphabetic() => false,
        [.., last] => *last != b'\n' && header.len() < LONGEST_HEADER,
    };
    while goes_on(&header) && reader.by_ref().take(1).read_to_end(&mut header)? > 0 {}
    let separator = [b',', b';', b'\t']
        .into_iter()
        .find(|separator| is_known(&header, *separator));
    let whole = Cursor::new(header).chain(reader);
    let Some(separator) = separator else {
        return Ok(Box::new(whole));
    };
    let mut rows = csv::ReaderBuilder::new()
        .delimiter(separator)
        .flexible(true)
        .from_reader(whole);
    let names = rows.byte_headers()?.iter().map(quoted).collect();
    Ok(Box::new(Rows {
        rows,
        names,
        line: Cursor::default(),
    }))
}

fn is_known(header: &[u8], separator: u8) -> bool {
    let header = String::from_utf8_lossy(header);
    let names = header
        .split(char::from(separator))
        .map(|name| name.trim().trim_matches('"'));
    let has_one = |wanted: &&[&str]| names.clone().any(|name| wanted.contains(&name));
    HEADERS.iter().any(|lists| lists.iter().all(has_one))
}

fn quoted(cell: &[u8]) -> String {
    serde_json::Value::from(String::from_utf8_lossy(cell)).to_string()
}

/// An object or a list is written as JSON in its cell. Older versions of Langfuse write a string so too.
fn value(cell: &[u8]) -> String {
    let text = str::from_utf8(cell).unwrap_or_default();
    if text.starts_with(['{', '[', '"']) && Parsed::new(text).root().raw().len() == text.len() {
        minify(text, usize::MAX)
    } else {
        quoted(cell)
    }
}

struct Rows<R> {
    rows: csv::Reader<R>,
    /// Those of the columns, as JSON.
    names: Vec<String>,
    line: Cursor<String>,
}

impl<R: Read> Rows<R> {
    /// Empty at the end.
    fn next_line(&mut self) -> io::Result<String> {
        let mut row = csv::ByteRecord::new();
        while self.rows.read_byte_record(&mut row)? {
            let cells = self
                .names
                .iter()
                .zip(&row)
                .filter(|(_, cell)| !matches!(*cell, b"" | b"null" | b"\\N"));
            let members =
                Vec::from_iter(cells.map(|(name, cell)| format!("{name}:{}", value(cell))));
            if !members.is_empty() {
                return Ok(format!("{{{}}}\n", members.join(",")));
            }
        }
        Ok(String::new())
    }
}

impl<R: Read> Read for Rows<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.line.position() == self.line.get_ref().len() as u64 {
            self.line = Cursor::new(self.next_line()?);
        }
        self.line.read(buffer)
    }
}
