//! Cutting a stream of bytes into records.
//!
//! There is no mode to detect: at each record the splitter takes a whole line if the line and its
//! successor look like JSON lines, and otherwise follows brackets and strings. The brackets and
//! commas of an array of objects are passed over like white space. Whether a record is valid
//! JSON is left to the threads that parse it.

use std::io::{self, Read};
use std::ops::Range;

use memchr::{memchr, memchr_iter, memmem};

use runlake_models::json::string_stop;

/// The largest record accepted.
pub const MAX_RECORD_BYTES: usize = 64 << 20;
/// How much of a record beyond the limits is kept in `rejects`.
pub const EXCERPT_BYTES: usize = 1 << 10;
/// The most records in a block. Each costs memory later on, however short it is.
const BLOCK_RECORDS: usize = 16 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cut {
    /// Something that should be a record.
    Record,
    /// The start of a record over the size limit.
    Oversized,
    /// A record that the input ends inside.
    Unfinished,
}

#[derive(Debug, Clone)]
pub struct Span {
    pub range: Range<usize>,
    pub line: u64,
    pub cut: Cut,
}

/// Consecutive records of one input.
#[derive(Default)]
pub struct Block {
    pub bytes: Vec<u8>,
    pub spans: Vec<Span>,
}

pub struct Splitter<R> {
    reader: R,
    /// Bytes read but not yet part of a record.
    rest: Vec<u8>,
    line: u64,
    in_array: bool,
    at_end: bool,
    limit: usize,
    /// Why the input ended early. What was read before it still counts.
    pub failure: Option<io::Error>,
}

impl<R: Read> Splitter<R> {
    pub fn new(reader: R, limit: usize) -> Self {
        Self {
            reader,
            rest: Vec::new(),
            line: 1,
            in_array: false,
            at_end: false,
            limit,
            failure: None,
        }
    }

    pub fn is_done(&self) -> bool {
        self.at_end && self.rest.is_empty()
    }

    /// Reads about `size` bytes, or more if the first record is larger, and returns the records in them.
    pub fn next_block(&mut self, size: usize) -> Block {
        let mut block = Block {
            bytes: std::mem::take(&mut self.rest),
            spans: Vec::new(),
        };
        let mut wanted = size.saturating_sub(block.bytes.len());
        loop {
            self.fill(&mut block.bytes, wanted);
            let used = self.split(&mut block);
            if !block.spans.is_empty() || self.at_end {
                self.rest = block.bytes.split_off(used);
                return block;
            }
            block.bytes.drain(..used);
            if block.bytes.len() > self.limit + size {
                return self.skip_oversized(block.bytes, size);
            }
            wanted = block.bytes.len().clamp(size, size.max(self.limit / 4));
        }
    }

    fn fill(&mut self, bytes: &mut Vec<u8>, wanted: usize) {
        if !self.at_end {
            bytes.reserve_exact(wanted);
            let read = self.reader.by_ref().take(wanted as u64).read_to_end(bytes);
            self.at_end = !matches!(read, Ok(length) if length == wanted);
            self.failure = read.err();
        }
    }

    /// The bytes read ahead of the last block.
    pub fn rest(&self) -> &[u8] {
        &self.rest
    }

    /// Lists the complete records of `block` and returns how many bytes they cover.
    fn split(&mut self, block: &mut Block) -> usize {
        let bytes = &block.bytes[..];
        let mut at = 0;
        while let Some(&byte) = bytes.get(at).filter(|_| block.spans.len() < BLOCK_RECORDS) {
            let rest = &bytes[at..];
            match byte {
                b'\n' => self.line += 1,
                // The byte order marks of files that were joined, and the separator of JSON sequences.
                0xEF if rest.starts_with("\u{feff}".as_bytes()) => at += 2,
                b' ' | b'\t' | b'\r' | b',' | 0x1E => {}
                b']' if self.in_array => self.in_array = false,
                b'[' if !self.in_array
                    && rest[1..].trim_ascii_start().is_empty()
                    && !self.at_end =>
                {
                    break;
                }
                b'[' if !self.in_array && opens_records(rest) => self.in_array = true,
                _ => {
                    let Some((length, lines, mut cut)) = self.measure(rest) else {
                        break;
                    };
                    let mut end = at + rest[..length].trim_ascii_end().len();
                    if end - at > self.limit {
                        end = at + EXCERPT_BYTES.min(self.limit);
                        cut = Cut::Oversized;
                    }
                    block.spans.push(Span {
                        range: at..end,
                        line: self.line,
                        cut,
                    });
                    self.line += lines;
                    at += length;
                    continue;
                }
            }
            at += 1;
        }
        at
    }

    /// The length of the record that `bytes` starts with and the line ends in it, or `None` if more input is needed.
    fn measure(&self, bytes: &[u8]) -> Option<(usize, u64, Cut)> {
        let is_object = bytes[0] == b'{';
        // A whole array may be one line, so there the end of the line is not looked for in advance.
        if is_object && !self.in_array {
            let (line, after) = bytes.split_at(memchr(b'\n', bytes).unwrap_or(bytes.len()));
            if line.len() <= self.limit
                && line.trim_ascii_end().ends_with(b"}")
                && after.starts_with(b"\n{")
            {
                return Some((line.len(), 0, Cut::Record));
            }
        }
        let spanning =
            |end: usize, cut| Some((end, memchr_iter(b'\n', &bytes[..end]).count() as u64, cut));
        let scanned = if is_object || self.in_array {
            Scan::default().run(bytes)
        } else {
            Scanned::Broken
        };
        let next_object =
            || memmem::find(bytes, if self.in_array { b"\n  {" } else { &b"\n{"[..] });
        let line_end = || memchr(b'\n', bytes);
        let is_pretty = || line_end().is_some_and(|end| bytes[..end].trim_ascii_end() == b"{");
        match scanned {
            Scanned::Closed(end) if self.in_array => spanning(end, Cut::Record),
            // What follows on the line belongs to it, as it does when the line is taken whole.
            Scanned::Closed(end) => match bytes[end..]
                .iter()
                .find(|b| !matches!(b, b' ' | b'\t' | b'\r'))
            {
                None if !self.at_end => None,
                None | Some(b'\n' | b'{' | b',' | 0xEF | 0x1E) => spanning(end, Cut::Record),
                Some(_) => spanning(
                    memchr(b'\n', &bytes[end..])
                        .map(|n| end + n)
                        .or(self.at_end.then_some(bytes.len()))?,
                    Cut::Record,
                ),
            },
            Scanned::Open if !self.at_end => None,
            Scanned::Open if line_end().is_none() || (is_pretty() && next_object().is_none()) => {
                spanning(bytes.len(), Cut::Unfinished)
            }
            _ => match if is_pretty() {
                next_object()
            } else {
                line_end()
            } {
                Some(end) => spanning(end, Cut::Record),
                None => spanning(
                    self.at_end.then_some(bytes.len())?,
                    if is_pretty() {
                        Cut::Record
                    } else {
                        Cut::Unfinished
                    },
                ),
            },
        }
    }

    /// Passes over a record beyond the limit without holding it, and returns its excerpt.
    fn skip_oversized(&mut self, mut bytes: Vec<u8>, size: usize) -> Block {
        let excerpt = bytes[..EXCERPT_BYTES.min(self.limit)].to_vec();
        let span = Span {
            range: 0..excerpt.len(),
            line: self.line,
            cut: Cut::Oversized,
        };
        let one_line = !self.in_array && memchr(b'\n', &bytes[..self.limit]).is_none();
        let mut scan = (!one_line).then(Scan::default);
        loop {
            let end = match scan.as_mut().map(|scan| scan.run(&bytes)) {
                Some(Scanned::Closed(end)) => Some(end),
                Some(Scanned::Open) => None,
                Some(Scanned::Broken) | None => {
                    scan = None;
                    memchr(b'\n', &bytes)
                }
            };
            self.line += memchr_iter(b'\n', &bytes[..end.unwrap_or(bytes.len())]).count() as u64;
            if end.is_some() || self.at_end {
                self.rest = bytes.split_off(end.unwrap_or(bytes.len()));
                return Block {
                    bytes: excerpt,
                    spans: vec![span],
                };
            }
            bytes.clear();
            self.fill(&mut bytes, size);
        }
    }
}

/// Whether a `[` opens an array of records, unlike the one in `[INFO] started` or `[1, 2]`.
pub(super) fn opens_records(bytes: &[u8]) -> bool {
    let inside = bytes[1..].trim_ascii_start();
    let ends_line = bytes[1..bytes.len() - inside.len()].contains(&b'\n');
    let after_scalar = || {
        let first = &inside[..inside.len().min(256)];
        let length =
            memmem::find(first, b"{").filter(|&n| first[..n].trim_ascii_end().ends_with(b","))?;
        serde_json::from_slice::<serde::de::IgnoredAny>(&[b"[", &first[..length], b"0]"].concat())
            .ok()
    };
    ends_line || matches!(inside.first(), None | Some(b'{' | b']')) || after_scalar().is_some()
}

enum Scanned {
    /// The value has this length.
    Closed(usize),
    /// It cannot be JSON.
    Broken,
    /// It goes on past the bytes at hand.
    Open,
}

/// Follows brackets and strings to the end of one value, across any number of buffers.
#[derive(Default)]
struct Scan {
    depth: u64,
    /// A bit for each open bracket, innermost lowest: set for an object.
    objects: u128,
    in_string: bool,
    escaped: bool,
    /// The last byte outside a string that was not white space.
    previous: u8,
}

impl Scan {
    fn run(&mut self, bytes: &[u8]) -> Scanned {
        let mut at = 0;
        while at < bytes.len() {
            if self.in_string && !self.escaped {
                at = string_stop(bytes, at);
            }
            let Some(&byte) = bytes.get(at) else { break };
            at += 1;
            if self.in_string {
                if byte == b'\n' {
                    return Scanned::Broken;
                }
                self.in_string = self.escaped || byte != b'"';
                self.escaped = !self.escaped && byte == b'\\';
                continue;
            }
            match byte {
                b' ' | b'\t' | b'\r' | b'\n' => continue,
                b'"' => self.in_string = true,
                b'{' | b'[' => {
                    // A bracket where no value may start is the next record, after one cut short.
                    if !matches!(
                        (self.previous, self.objects & 1),
                        (0 | b':' | b'[', _) | (b',', 0)
                    ) {
                        return Scanned::Broken;
                    }
                    self.objects = self.objects << 1 | u128::from(byte == b'{');
                    self.depth += 1;
                }
                b',' | b']' if self.depth == 0 && self.previous != 0 => {
                    return Scanned::Closed(at - 1);
                }
                b'}' | b']' if self.depth <= 1 => return Scanned::Closed(at),
                b'}' | b']' => {
                    self.objects >>= 1;
                    self.depth -= 1;
                }
                _ => {}
            }
            self.previous = byte;
        }
        Scanned::Open
    }
}
