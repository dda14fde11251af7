//! Finding the whole objects among bytes that should be one record, so that damage costs only itself.
//!
//! A line may hold several objects. A crash may leave zeros around one, or the start of a record
//! with the next one written straight after it.

use std::ops::Range;

use memchr::{memchr, memmem};
use runlake_json::json::{self, Node, Notes};

use crate::source::EXCERPT_BYTES;

/// What may stand between two objects, besides a comma.
const SEPARATORS: [char; 7] = [' ', '\t', '\r', '\n', '\0', '\u{feff}', '\u{1e}'];
/// How far before and after the byte that the parser stops at a record can start, if it follows a cut.
const NEAR: (usize, usize) = (4, 8);

pub(super) enum Part<'a> {
    /// Valid JSON, whose nodes start at `first_node`.
    Object {
        text: &'a str,
        first_node: usize,
        notes: Notes,
    },
    Damage {
        bytes: &'a [u8],
        reason: String,
    },
}

struct Fault {
    /// Where the parser stopped.
    at: usize,
    reason: String,
    is_beyond_limit: bool,
}

/// The parts of some bytes, in order.
pub(super) struct Parts<'a> {
    bytes: &'a [u8],
    at: usize,
    /// A stretch of valid UTF-8, and where it starts.
    valid: (usize, &'a str),
    /// There was damage, or there were zeros.
    pub(super) is_damaged: bool,
}

impl<'a> Parts<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self {
            bytes,
            at: 0,
            valid: (0, valid_start(bytes)),
            is_damaged: false,
        }
    }

    pub(super) fn next(&mut self, nodes: &mut Vec<Node>) -> Option<Part<'a>> {
        let start = self.at;
        if start == self.bytes.len() {
            return None;
        }
        let first = match self.object(start, true, nodes) {
            Ok((object, next)) => {
                self.at = next;
                return Some(object);
            }
            Err(fault) => fault,
        };
        self.is_damaged = true;
        self.at = self.next_whole(start, first.at, nodes);
        let bytes = &self.bytes[start..self.at];
        let length = bytes
            .iter()
            .rposition(|byte| *byte != 0)
            .map_or(0, |last| last + 1);
        let length = if first.is_beyond_limit {
            self.text(start)
                .floor_char_boundary(EXCERPT_BYTES)
                .min(length)
        } else {
            length
        };
        Some(Part::Damage {
            bytes: &bytes[..length],
            reason: first.reason,
        })
    }

    /// The valid UTF-8 from `start` on.
    fn text(&mut self, start: usize) -> &'a str {
        let known = start
            .checked_sub(self.valid.0)
            .and_then(|offset| self.valid.1.get(offset..));
        known.unwrap_or_else(|| {
            self.valid = (start, valid_start(&self.bytes[start..]));
            self.valid.1
        })
    }

    /// The object at `start`, if only another follows it, and where that one starts.
    fn object(
        &mut self,
        start: usize,
        allows_comma: bool,
        nodes: &mut Vec<Node>,
    ) -> Result<(Part<'a>, usize), Fault> {
        let text = self.text(start);
        let is_all_valid = start + text.len() == self.bytes.len();
        let fault = |offset: usize, reason: String, is_beyond_limit| {
            let is_encoding = !is_all_valid && offset >= text.len();
            let reason = if is_encoding {
                format!("invalid UTF-8 at byte {}", text.len() + 1)
            } else {
                reason
            };
            Fault {
                at: start + offset,
                reason,
                is_beyond_limit,
            }
        };
        let first_node = nodes.len();
        let notes = json::parse_record(text, nodes)
            .map_err(|error| fault(error.offset(), error.to_string(), error.is_beyond_limit()))?;
        let (object, after) = text.split_at(notes.end);
        let rest =
            after.trim_start_matches(|c| SEPARATORS.contains(&c) || (allows_comma && c == ','));
        let has_zeros = after[..after.len() - rest.len()].contains('\0');
        let next = start + text.len() - rest.len();
        if object.starts_with('{')
            && (next == self.bytes.len() || rest.starts_with('{') || has_zeros)
        {
            self.is_damaged |= has_zeros;
            return Ok((
                Part::Object {
                    text: object,
                    first_node,
                    notes,
                },
                next,
            ));
        }
        nodes.truncate(first_node);
        let reason = if object.starts_with('{') {
            "text follows the JSON object on its line"
        } else {
            "not a JSON object"
        };
        Err(fault(notes.end, reason.into(), false))
    }

    /// Where the object at `start` ends, if it is whole.
    fn whole_until(&mut self, start: usize, nodes: &mut Vec<Node>) -> Result<usize, Fault> {
        let before = nodes.len();
        let found = self.object(start, false, nodes);
        nodes.truncate(before);
        found.map(|(_, next)| next)
    }

    /// The start of the first whole object after one that begins at `start` and fails at `fault`; or else the end.
    fn next_whole(&mut self, mut start: usize, mut fault: usize, nodes: &mut Vec<Node>) -> usize {
        loop {
            if let Some(swallowed) = self.swallowed(start..fault, nodes) {
                return swallowed;
            }
            let Some(next) = self
                .after_cut(start, fault)
                .or_else(|| self.after_boundary(start, fault))
            else {
                return self.bytes.len();
            };
            match self.whole_until(next, nodes) {
                Ok(_) => return next,
                Err(failed) => (start, fault) = (next, failed.at),
            }
        }
    }

    /// A record that was cut where a value comes next takes the next record for that value.
    /// It is told from a real value by starting with the same key.
    fn swallowed(&mut self, read: Range<usize>, nodes: &mut Vec<Node>) -> Option<usize> {
        let bytes = &self.bytes[read.clone()];
        let opening = &bytes[..=memchr(b':', bytes)
            .filter(|_| bytes[0] == b'{' && bytes.trim_ascii_end().ends_with(b"}"))?];
        let mut starts = memmem::find_iter(bytes, opening)
            .skip(1)
            .map(|offset| read.start + offset);
        starts.find(|start| {
            self.whole_until(*start, nodes)
                .is_ok_and(|next| next >= read.end)
        })
    }

    /// Anywhere else, the parser stops within a few bytes of the cut.
    fn after_cut(&self, start: usize, fault: usize) -> Option<usize> {
        let mut near =
            fault.saturating_sub(NEAR.0).max(start + 1)..(fault + NEAR.1).min(self.bytes.len());
        near.find(|at| self.bytes[start] == b'{' && self.opens_object(*at))
    }

    /// The next object after zeros, or straight after another.
    fn after_boundary(&self, start: usize, fault: usize) -> Option<usize> {
        let from = fault.max(start + 1).min(self.bytes.len());
        let follows_boundary = |at: usize| {
            self.bytes[at - 1] == 0 || (self.bytes[at - 1] == b'}' && self.bytes[start] == b'{')
        };
        memchr::memchr_iter(b'{', &self.bytes[from..])
            .map(|offset| from + offset)
            .find(|at| follows_boundary(*at) && self.opens_object(*at))
    }

    fn opens_object(&self, at: usize) -> bool {
        self.bytes[at] == b'{' && self.bytes[at + 1..].trim_ascii_start().starts_with(b"\"")
    }
}

/// As much of the start of `bytes` as is UTF-8.
fn valid_start(bytes: &[u8]) -> &str {
    simdutf8::compat::from_utf8(bytes).unwrap_or_else(|error| {
        simdutf8::basic::from_utf8(&bytes[..error.valid_up_to()]).unwrap_or_default()
    })
}
