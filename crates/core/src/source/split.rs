//! Cutting a stream of bytes into records.
//!
//! There is no mode to detect: at each record the splitter takes a whole line if the line and its
//! successor look like JSON lines, and otherwise follows brackets and strings. The brackets and
//! commas of an array of objects are passed over like white space. Whether a record is valid
//! JSON is left to the threads that parse it.

use std::cell::Cell;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;

use memchr::{memchr, memchr_iter, memchr2_iter, memmem};

use super::buffer::Buffer;
use super::place::{Mark, Passed, Place};
use super::scan::{Scan, Scanned};
use runlake_json::time::Time;

/// How much of a record beyond the limits is kept in `rejects`.
pub(crate) const EXCERPT_BYTES: usize = 1 << 10;
/// The most records in a block. Each costs memory later on, however short it is.
const BLOCK_RECORDS: usize = 16 << 10;
/// How much is read at a time in search of the end of a long line.
const LINE_STEP: usize = 32 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cut {
    /// Something that should be a record.
    Record,
    /// The start of a record over the size limit.
    Oversized,
    /// A record that the input ends inside.
    Unfinished,
}

#[derive(Debug, Clone)]
pub(crate) struct Span {
    pub(crate) range: Range<usize>,
    pub(crate) line: u64,
    pub(crate) cut: Cut,
}

/// Consecutive records of one input.
#[derive(Default)]
pub(crate) struct Block {
    pub(crate) bytes: Buffer,
    pub(crate) spans: Vec<Span>,
}

pub(crate) struct Splitter<R> {
    reader: R,
    /// Bytes read but not yet part of a record.
    rest: Buffer,
    line: u64,
    in_array: bool,
    at_end: bool,
    /// The last record was a line by itself, or there was none yet.
    expects_line: bool,
    limit: usize,
    /// Where the last whole record ended.
    mark: Mark,
    /// There if the input can be taken up again.
    passed: Option<Passed>,
    /// Something was cut as damage that more input could have made a record.
    has_guessed: Cell<bool>,
    /// It reads a file's own bytes.
    pub(crate) is_plain: bool,
    /// The reader has nothing more for now.
    pub(crate) is_paused: bool,
    /// Why the input ended early. What was read before it still counts.
    pub(crate) failure: Option<io::Error>,
}

impl<R: Read> Splitter<R> {
    pub(crate) fn new(reader: R, limit: usize) -> Self {
        Self {
            reader,
            rest: Buffer::default(),
            line: 1,
            in_array: false,
            at_end: false,
            expects_line: true,
            limit,
            mark: Mark::start(0),
            passed: None,
            has_guessed: Cell::new(false),
            is_plain: false,
            is_paused: false,
            failure: None,
        }
    }

    /// `reader` starts at `mark`.
    pub(super) fn resume(reader: R, limit: usize, mark: Mark, passed: Option<Passed>) -> Self {
        Self {
            line: mark.line,
            in_array: mark.in_array,
            mark,
            passed,
            is_plain: true,
            ..Self::new(reader, limit)
        }
    }

    /// The point up to which a longer file would be cut the same way.
    pub(crate) fn place(&self) -> Option<Place> {
        if self.has_guessed.get() {
            return None;
        }
        let passed = self.passed.as_ref()?;
        Some(passed.place(self.mark))
    }

    /// Moves the mark past `bytes`, to the start of `line`.
    fn pass(&mut self, bytes: &[u8], line: u64) {
        if let Some(passed) = &mut self.passed {
            passed.add(self.mark.offset, bytes);
        }
        self.mark = Mark {
            offset: self.mark.offset + bytes.len() as u64,
            line,
            in_array: self.in_array,
        };
    }

    pub(crate) fn is_done(&self) -> bool {
        self.at_end && self.rest.is_empty()
    }

    /// Reads about `size` bytes, or more if the first record is larger, and returns the records in them.
    /// At a pause it returns those that have come.
    pub(crate) fn next_block(&mut self, size: usize) -> Block {
        let mut block = Block {
            bytes: std::mem::take(&mut self.rest),
            spans: Vec::new(),
        };
        let mut wanted = size.saturating_sub(block.bytes.len());
        loop {
            self.fill(&mut block.bytes, wanted);
            self.finish_long_line(&mut block.bytes);
            let used = self.split(&mut block);
            let unfinished = block
                .spans
                .last()
                .filter(|span| span.cut == Cut::Unfinished);
            let (whole, line) =
                unfinished.map_or((used, self.line), |span| (span.range.start, span.line));
            self.pass(&block.bytes[..whole], line);
            let is_too_long = block.bytes.len() > self.limit + size;
            if !block.spans.is_empty() || self.at_end || (self.is_paused && !is_too_long) {
                self.rest = block.bytes.split_off(used);
                return block;
            }
            block.bytes.remove_first(used);
            if block.bytes.len() > self.limit + size {
                return self.skip_oversized(block.bytes, size);
            }
            wanted = block.bytes.len().clamp(size, size.max(self.limit / 4));
        }
    }

    fn fill(&mut self, bytes: &mut Buffer, wanted: usize) {
        if !self.at_end {
            let read = bytes.fill(&mut self.reader, wanted);
            self.is_paused = read
                .as_ref()
                .is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
            self.at_end = !self.is_paused && !matches!(read, Ok(true));
            self.failure = if self.is_paused { None } else { read.err() };
        }
    }

    /// If `bytes` end far into a line, reads on until just after it. Otherwise most of a long line would be copied
    /// to the next block.
    fn finish_long_line(&mut self, bytes: &mut Buffer) {
        while self.expects_line
            && !self.at_end
            && !self.is_paused
            && (LINE_STEP..self.limit / 8).contains(&bytes.len())
            && memchr(b'\n', &bytes[bytes.len() - LINE_STEP..]).is_none()
        {
            self.fill(bytes, LINE_STEP);
        }
    }

    /// Lists the complete records of `block` and returns how many bytes they cover.
    fn split(&mut self, block: &mut Block) -> usize {
        let bytes = &block.bytes[..];
        let mut at = 0;
        // Where the line ends, or else the block. It is looked for once, however many records the line holds.
        let mut line_end = 0;
        while block.spans.len() < BLOCK_RECORDS
            && let Some(&byte) = bytes.get(at)
        {
            let rest = &bytes[at..];
            match byte {
                b'\n' => self.line += 1,
                // The byte order marks of files that were joined, and the separator of JSON sequences.
                0xEF if rest.starts_with("\u{feff}".as_bytes()) => at += 2,
                b' ' | b'\t' | b'\r' | b',' | 0x1E => {}
                // A crash leaves zeros where a write did not reach the disk.
                0 => {}
                b']' if self.in_array => self.in_array = false,
                b'[' if !self.in_array
                    && rest[1..].trim_ascii_start().is_empty()
                    && !self.at_end =>
                {
                    break;
                }
                b'[' if !self.in_array && opens_records(rest) => self.in_array = true,
                b'0'..=b'9'
                    if !self.in_array
                        && let Some(length) = time_prefix(rest) =>
                {
                    at += length - 1
                }
                _ => {
                    if line_end <= at {
                        line_end = at + memchr(b'\n', rest).unwrap_or(rest.len());
                    }
                    // After a JSON line, what has no line end yet is the start of another. It waits for its rest.
                    let may_grow = !self.at_end && !self.is_paused;
                    let is_open_line = line_end == bytes.len() && rest.len() < self.limit / 8;
                    if self.expects_line && may_grow && is_open_line {
                        break;
                    }
                    let Some((length, lines, mut cut)) = self.measure(rest, line_end - at) else {
                        break;
                    };
                    self.expects_line = at + length == line_end && !self.in_array;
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
    fn measure(&self, bytes: &[u8], line_length: usize) -> Option<(usize, u64, Cut)> {
        let is_object = bytes[0] == b'{';
        let (line, after) = bytes.split_at(line_length);
        let is_json_line =
            is_object && line.trim_ascii_end().ends_with(b"}") && after.starts_with(b"\n{");
        if is_json_line && !self.in_array && line.len() <= self.limit {
            return Some((line.len(), 0, Cut::Record));
        }
        let scanned = if is_object || self.in_array {
            Scan::default().run(bytes)
        } else {
            Scanned::Broken
        };
        let (end, cut) = match scanned {
            Scanned::Closed(end) if self.in_array => (end, Cut::Record),
            Scanned::Closed(end) => (self.with_trailing_text(bytes, end)?, Cut::Record),
            Scanned::Open if !self.at_end => return None,
            Scanned::Open | Scanned::Broken => {
                self.damaged_end(bytes, line_length, matches!(scanned, Scanned::Open))?
            }
        };
        Some((end, memchr_iter(b'\n', &bytes[..end]).count() as u64, cut))
    }

    /// Text that follows an object on its line belongs to it, as it does when the line is taken whole.
    fn with_trailing_text(&self, bytes: &[u8], end: usize) -> Option<usize> {
        match bytes[end..].iter().find(|byte| !b" \t\r".contains(byte)) {
            None => self.at_end.then_some(end),
            Some(b'\n' | b'{' | b',' | 0xEF | 0x1E | 0) => Some(end),
            Some(_) => memchr(b'\n', &bytes[end..])
                .map(|length| end + length)
                .or(self.at_end.then_some(bytes.len())),
        }
    }

    /// Where something that is no whole value ends. `is_open` if more input could have made it one.
    fn damaged_end(&self, bytes: &[u8], line_length: usize, is_open: bool) -> Option<(usize, Cut)> {
        let line = &bytes[..line_length];
        let has_line_end = line_length < bytes.len();
        let is_pretty = has_line_end && line.trim_ascii_end() == b"{";
        let end = if is_pretty {
            memmem::find(bytes, if self.in_array { b"\n  {" } else { &b"\n{"[..] })
        } else {
            // Objects that are written with no line ends meet as `}{"`.
            let is_start = |at: &usize| {
                line[*at..].starts_with(b"{\"") && line[..*at].trim_ascii_end().ends_with(b"}")
            };
            let mut stops = memchr2_iter(0, b'{', line)
                .filter(|at| line[0] == b'{' && (line[*at] == 0 || is_start(at)));
            stops
                .next()
                .filter(|_| !is_open)
                .or(has_line_end.then_some(line_length))
        };
        let is_finished = !is_open && (is_pretty || line.trim_ascii_end().ends_with(b"}"));
        let last = (
            bytes.len(),
            if is_finished {
                Cut::Record
            } else {
                Cut::Unfinished
            },
        );
        if self.at_end && end.map_or(is_finished, |_| is_open) {
            self.has_guessed.set(true);
        }
        end.map(|end| (end, Cut::Record))
            .or(self.at_end.then_some(last))
    }

    /// Passes over a record beyond the limit without holding it, and returns its excerpt.
    fn skip_oversized(&mut self, mut bytes: Buffer, size: usize) -> Block {
        let excerpt = Buffer::new(&bytes[..EXCERPT_BYTES.min(self.limit)]);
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
            self.pass(&bytes[..end.unwrap_or(bytes.len())], self.line);
            if end.is_some() || self.at_end {
                self.has_guessed.set(end.is_none());
                self.rest = bytes.split_off(end.unwrap_or(bytes.len()));
                return Block {
                    bytes: excerpt,
                    spans: vec![span],
                };
            }
            bytes.remove_first(bytes.len());
            self.fill(&mut bytes, size);
        }
    }
}

/// The length of a time that stands before an object, with all that lies between them. CloudWatch's export tasks and
/// `docker logs --timestamps` write one on each line, and Lambda adds its own fields, each ended by a tab.
pub(super) fn time_prefix(line: &[u8]) -> Option<usize> {
    const LONGEST: usize = 160;
    let length = memchr(b'{', &line[..line.len().min(LONGEST)])?;
    let prefix = str::from_utf8(&line[..length]).ok()?;
    let is_time = |text: &str| text.contains(':') && Time::parse(text).is_some();
    let (first_word, _) = prefix.split_once([' ', '\t'])?;
    let is_prefix = (prefix.ends_with([' ', '\t']) && is_time(prefix))
        || (prefix.ends_with('\t') && is_time(first_word));
    (is_prefix && !prefix.contains('\n')).then_some(length)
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
