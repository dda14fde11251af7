//! One validating pass from JSON text to a flat list of nodes.
//!
//! A general parser would do for reading fields. This one also gives what ingest needs from the
//! same pass: the exact span of every value (to cut credentials out and leave all else as it
//! arrived), whether there is white space between tokens, and tolerance of the two faults that
//! real producers commit, `NaN` and half a surrogate pair.

use std::fmt;

use fearless_simd::{Level, Simd, dispatch};

use super::escapes::code_unit;
use super::node::{KeyHash, Node, TABLE_NODES, push_key};
use super::strings::{vector_stop, vector_stop_past_escapes};

/// The deepest nesting accepted. The SQL JSON functions give up a little beyond it.
pub const MAX_DEPTH: usize = 192;

/// What the parser saw besides structure.
#[derive(Debug, Default)]
pub struct Notes {
    /// The length of the value.
    pub end: usize,
    /// There is white space between tokens.
    pub spaced: bool,
    /// Spans that strict parsers refuse, each with the text that mends it.
    pub repairs: Vec<(std::ops::Range<usize>, &'static str)>,
}

#[derive(Debug)]
pub struct SyntaxError {
    at: usize,
    problem: &'static str,
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.problem {
            TOO_DEEP => write!(f, "nested deeper than the limit of {MAX_DEPTH} levels"),
            problem => write!(f, "invalid JSON at byte {}: {problem}", self.at + 1),
        }
    }
}

impl SyntaxError {
    /// The offset of the byte that cannot stand where it does, or the length of a text that ends too early.
    pub fn offset(&self) -> usize {
        self.at
    }

    pub fn is_beyond_limit(&self) -> bool {
        self.problem == TOO_DEEP
    }
}

const TOO_DEEP: &str = "too deep";

/// Parses the value that `text` starts with and appends its nodes. Text after it is left unread.
pub fn parse(text: &str, nodes: &mut Vec<Node>) -> Result<Notes, SyntaxError> {
    parse_with(text, nodes, usize::MAX)
}

/// [`parse`] for a record to be stored. Far into a long list, numbers in a row share one node, which reads as no
/// number. No reader looks there, and a node for each would take eight times the memory of their text.
pub fn parse_record(text: &str, nodes: &mut Vec<Node>) -> Result<Notes, SyntaxError> {
    parse_with(text, nodes, 1 << 16)
}

fn parse_with(text: &str, nodes: &mut Vec<Node>, long_list: usize) -> Result<Notes, SyntaxError> {
    dispatch!(Level::new(), simd => parse_using(simd, text, nodes, long_list))
}

#[inline(always)]
pub(super) fn parse_using<S: Simd>(
    simd: S,
    text: &str,
    nodes: &mut Vec<Node>,
    long_list: usize,
) -> Result<Notes, SyntaxError> {
    let first = nodes.len();
    let mut parser = Parser {
        simd,
        bytes: text.as_bytes(),
        nodes: std::mem::take(nodes),
        notes: Notes::default(),
        long_list,
    };
    let end = match u32::try_from(text.len()) {
        Ok(_) => {
            let start = parser.skip_space(0);
            parser.value(start, 0)
        }
        Err(_) => Err(parser.error(0, "longer than 4 GiB")),
    };
    let notes = parser.notes;
    *nodes = parser.nodes;
    end.map(|end| Notes { end, ..notes }).map_err(|error| {
        nodes.truncate(first);
        *error
    })
}

struct Parser<'a, S> {
    /// The processor's vector instructions. Only code that is inlined into a call of `vectorize` can use them.
    simd: S,
    bytes: &'a [u8],
    nodes: Vec<Node>,
    notes: Notes,
    /// How many nodes a list has before its numbers are joined.
    long_list: usize,
}

/// The position after what was read. The error is boxed so that the result fits in registers.
type Step = Result<usize, Box<SyntaxError>>;

impl<S: Simd> Parser<'_, S> {
    #[inline(always)]
    fn byte(&self, at: usize) -> u8 {
        self.bytes.get(at).copied().unwrap_or(0)
    }

    #[cold]
    fn error(&self, at: usize, problem: &'static str) -> Box<SyntaxError> {
        let problem = if at >= self.bytes.len() {
            "the record ends too early"
        } else {
            problem
        };
        Box::new(SyntaxError { at, problem })
    }

    #[inline(always)]
    fn skip_space(&mut self, mut at: usize) -> usize {
        while matches!(self.byte(at), b' ' | b'\t' | b'\n' | b'\r') {
            self.notes.spaced = true;
            at += 1;
        }
        at
    }

    #[inline(always)]
    fn leaf(&mut self, start: usize, end: usize, escaped: bool) -> Step {
        self.nodes.push(Node::leaf(start..end, escaped));
        Ok(end)
    }

    #[inline(always)]
    fn value(&mut self, at: usize, depth: usize) -> Step {
        match self.byte(at) {
            b'"' => self.string(self.bytes, at),
            b'{' => self.container::<true>(at, depth),
            b'[' => self.container::<false>(at, depth),
            b'0'..=b'9' => self.number(at, at),
            b'-' if self.byte(at + 1) != b'I' => self.number(at, at + 1),
            _ => self.word(at),
        }
    }

    fn container<const OBJECT: bool>(&mut self, start: usize, depth: usize) -> Step {
        self.simd.vectorize(
            #[inline(always)]
            move || self.members::<OBJECT>(start, depth),
        )
    }

    #[inline(always)]
    fn members<const OBJECT: bool>(&mut self, start: usize, depth: usize) -> Step {
        if depth == MAX_DEPTH {
            return Err(self.error(start, TOO_DEEP));
        }
        let bytes = self.bytes;
        let close = if OBJECT { b'}' } else { b']' };
        let index = self.nodes.len();
        self.nodes.push(Node::BLANK);
        let mut at = start + 1;
        let mut marks = 0;
        if !self.finds(bytes, &mut at, close) {
            if OBJECT {
                self.nodes.extend_from_slice(&[Node::BLANK; TABLE_NODES]);
            }
            loop {
                if OBJECT {
                    if !self.finds(bytes, &mut at, b'"') {
                        return Err(self.error(at, "expected a key in double quotes"));
                    }
                    at = self.key(bytes, at, index, &mut marks)?;
                    if !self.finds(bytes, &mut at, b':') {
                        return Err(self.error(at, "expected `:`"));
                    }
                    at += 1;
                }
                at = if self.finds(bytes, &mut at, b'"') {
                    self.string(bytes, at)?
                } else {
                    self.value(at, depth + 1)?
                };
                if !OBJECT && self.nodes.len() - index > self.long_list {
                    self.join_numbers(at);
                }
                if self.finds(bytes, &mut at, b',') {
                    at += 1;
                } else if bytes.get(at) == Some(&close) {
                    break;
                } else {
                    return Err(self.error(
                        at,
                        if OBJECT {
                            "expected `,` or `}`"
                        } else {
                            "expected `,` or `]`"
                        },
                    ));
                }
            }
        }
        self.nodes[index] = Node::container(start..at + 1, self.nodes.len() - index, marks);
        Ok(at + 1)
    }

    /// Joins the last two nodes, if they are neighbouring numbers in the list that has been read up to `end`.
    #[cold]
    fn join_numbers(&mut self, end: usize) {
        let bytes = self.bytes;
        let is_number = |node: &Node| {
            matches!(
                bytes[node.span().start..],
                [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..]
            )
        };
        // The table of an object is never among the last two nodes, since a key and a value follow it.
        if let [.., before, last] = &mut self.nodes[..]
            && last.span().end == end
            && is_number(before)
            && is_number(last)
            && bytes[before.span().end..last.span().start].trim_ascii() == b","
        {
            before.set_span(before.span().start..end);
            self.nodes.pop();
        }
    }

    /// Whether `byte` comes next. Moves `at` past any white space.
    #[inline(always)]
    fn finds(&mut self, bytes: &[u8], at: &mut usize, byte: u8) -> bool {
        match bytes.get(*at) {
            Some(&next) if next == byte => true,
            Some(..=b' ') => {
                *at = self.skip_space(*at);
                self.byte(*at) == byte
            }
            _ => false,
        }
    }

    #[inline(always)]
    fn string(&mut self, bytes: &[u8], start: usize) -> Step {
        let at = vector_stop(self.simd, bytes, start + 1);
        if bytes.get(at) == Some(&b'"') {
            self.leaf(start, at + 1, false)
        } else {
            let end = self.escaped_string(at)?;
            self.leaf(start, end, true)
        }
    }

    /// Reads a key of the object whose node is at `object`.
    #[inline(always)]
    fn key(&mut self, bytes: &[u8], start: usize, object: usize, marks: &mut u32) -> Step {
        let at = vector_stop(self.simd, bytes, start + 1);
        let Some(quoted @ [.., last, b'"']) = bytes.get(start..at + 1) else {
            *marks = Node::ALL_MARKS;
            let end = self.escaped_string(at)?;
            return self.leaf(start, end, true);
        };
        let hash = KeyHash::from_ends(quoted.len() - 2, quoted[1], *last);
        push_key(
            &mut self.nodes,
            object,
            Node::leaf(start..at + 1, false),
            hash,
        );
        *marks |= hash.mark();
        Ok(at + 1)
    }

    /// Returns the end of the string whose first backslash or control character is at `at`.
    fn escaped_string(&mut self, at: usize) -> Step {
        self.simd.vectorize(
            #[inline(always)]
            move || self.rest_of_string(at),
        )
    }

    #[inline(always)]
    fn rest_of_string(&mut self, mut at: usize) -> Step {
        loop {
            match (self.byte(at), self.byte(at + 1)) {
                (b'"', _) => return Ok(at + 1),
                (b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't') => at += 2,
                (b'\\', _) => at = self.unicode_escape(at)?,
                _ => return Err(self.error(at, "a control character inside a string")),
            }
            // Text that is not ASCII may be nothing but `\u` escapes.
            if self.byte(at) != b'\\' {
                at = vector_stop_past_escapes(self.simd, self.bytes, at);
            }
        }
    }

    fn unicode_escape(&mut self, at: usize) -> Step {
        match code_unit(self.bytes, at) {
            None => return Err(self.error(at + 1, "an unknown escape")),
            Some(0xD800..0xDC00)
                if matches!(code_unit(self.bytes, at + 6), Some(0xDC00..0xE000)) =>
            {
                return Ok(at + 12);
            }
            Some(0xD800..0xE000) => self.notes.repairs.push((at..at + 6, "\\ufffd")),
            Some(_) => {}
        }
        Ok(at + 6)
    }

    #[inline(always)]
    fn digits(&self, start: usize) -> Step {
        let mut at = start;
        while self.byte(at).is_ascii_digit() {
            at += 1;
        }
        if at == start {
            Err(self.error(at, "expected a digit"))
        } else {
            Ok(at)
        }
    }

    #[inline(always)]
    fn number(&mut self, start: usize, digits: usize) -> Step {
        let mut at = if self.byte(digits) == b'0' {
            digits + 1
        } else {
            self.digits(digits)?
        };
        if self.byte(at) == b'.' {
            at = self.digits(at + 1)?;
        }
        if matches!(self.byte(at), b'e' | b'E') {
            at = self.digits(at + 1 + usize::from(matches!(self.byte(at + 1), b'+' | b'-')))?;
        }
        self.leaf(start, at, false)
    }

    #[inline(always)]
    fn word(&mut self, at: usize) -> Step {
        let length = match self.bytes.get(at..).unwrap_or_default() {
            [b'n', b'u', b'l', b'l', ..] | [b't', b'r', b'u', b'e', ..] => 4,
            [b'f', b'a', b'l', b's', b'e', ..] => 5,
            _ => self.not_a_number(at)?,
        };
        self.leaf(at, at + length, false)
    }

    /// The length of one of the words that Python writes for a float that JSON lacks.
    #[cold]
    fn not_a_number(&mut self, at: usize) -> Result<usize, Box<SyntaxError>> {
        let rest = self.bytes.get(at..).unwrap_or_default();
        let word = ["NaN", "Infinity", "-Infinity"]
            .into_iter()
            .find(|word| rest.starts_with(word.as_bytes()))
            .ok_or_else(|| self.error(at, "expected a value"))?;
        self.notes.repairs.push((at..at + word.len(), "null"));
        Ok(word.len())
    }
}
