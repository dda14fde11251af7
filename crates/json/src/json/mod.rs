//! Reading JSON in place, with no tree and no allocation per field.
//!
//! [`parse()`] checks a record and lists its nodes; [`Json`] is a cursor over that list. A missing
//! value is a cursor too, so paths chain freely: `record.get("message").get("usage")`.

mod fields;
mod joined;
mod parse;
pub mod spelling;
mod strings;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ops::Range;

pub use joined::Joined;
pub use parse::{MAX_DEPTH, Node, Notes, SyntaxError, parse, parse_record};
pub use strings::string_stop;

use crate::time::Time;

/// Counts above this are taken for garbage, which also keeps every sum inside 64 bits.
const MAX_COUNT: i64 = 1_000_000_000_000;

/// One JSON value, or the absence of one.
#[derive(Debug, Clone, Copy, Default)]
pub struct Json<'a> {
    text: &'a str,
    /// This value's node, then those of its descendants. Empty when the value is missing.
    nodes: &'a [Node],
}

/// JSON text together with its nodes.
#[derive(Default)]
pub struct Parsed<'a> {
    text: &'a str,
    nodes: Vec<Node>,
}

impl<'a> Parsed<'a> {
    /// Text that is not JSON reads as a missing value.
    #[inline]
    pub fn new(text: &'a str) -> Self {
        if text.is_empty() {
            return Self::default();
        }
        let mut nodes = Vec::new();
        parse(text, &mut nodes)
            .map(|_| Self { text, nodes })
            .unwrap_or_default()
    }

    #[inline]
    pub fn root(&self) -> Json<'_> {
        Json::new(self.text, &self.nodes)
    }
}

impl<'a> Json<'a> {
    /// The value whose node comes first in `nodes`.
    #[inline]
    pub fn new(text: &'a str, nodes: &'a [Node]) -> Self {
        let length = nodes.first().map_or(0, |node| node.extent as usize / 2);
        Self {
            text,
            nodes: &nodes[..length],
        }
    }

    /// Where the value lies in the text of its record.
    #[inline]
    pub fn span(self) -> Range<usize> {
        self.nodes
            .first()
            .map_or(0..0, |node| node.start as usize..node.end as usize)
    }

    /// The value as it was written.
    #[inline]
    pub fn raw(self) -> &'a str {
        &self.text[self.span()]
    }

    #[inline]
    fn first_byte(self) -> u8 {
        self.nodes
            .first()
            .map_or(0, |node| self.text.as_bytes()[node.start as usize])
    }

    /// The field is there, even if null.
    #[inline]
    pub fn exists(self) -> bool {
        !self.nodes.is_empty()
    }

    /// The field is there and is not null.
    #[inline]
    pub fn is_some(self) -> bool {
        !matches!(self.first_byte(), 0 | b'n')
    }

    #[inline]
    pub fn is_object(self) -> bool {
        self.first_byte() == b'{'
    }

    #[inline]
    pub fn is_array(self) -> bool {
        self.first_byte() == b'['
    }

    #[inline]
    pub fn is_string(self) -> bool {
        self.first_byte() == b'"'
    }

    #[inline]
    pub fn is_number(self) -> bool {
        matches!(self.first_byte(), b'-' | b'0'..=b'9')
    }

    /// The value is the string `text`.
    #[inline(always)]
    pub fn is(self, text: &str) -> bool {
        self.is_string() && self.spells(&self.nodes[0], text)
    }

    #[inline(always)]
    fn spells(self, node: &Node, text: &str) -> bool {
        let start = node.start as usize + 1;
        let end = node.end as usize - 1;
        if node.extent & 1 == 0 {
            end - start == text.len() && &self.text.as_bytes()[start..end] == text.as_bytes()
        } else {
            self.spells_with_escapes(start..end, text)
        }
    }

    #[cold]
    fn spells_with_escapes(self, inside: Range<usize>, text: &str) -> bool {
        unescape(&self.text[inside], text.len() + 1) == text
    }

    /// This value, or `other` where it is missing or null.
    #[inline]
    pub fn or(self, other: Self) -> Self {
        if self.is_some() { self } else { other }
    }

    #[inline(always)]
    pub fn get(self, key: &str) -> Self {
        let mark = parse::mark(key.as_bytes());
        if self
            .nodes
            .first()
            .is_some_and(|object| object.marks & mark != 0)
        {
            let mut rest = &self.nodes[1..];
            while let [name, value, ..] = rest {
                if name.marks & mark != 0 && self.spells(name, key) {
                    return Self::new(self.text, &rest[1..]);
                }
                rest = &rest[1 + value.extent as usize / 2..];
            }
        }
        Self::default()
    }

    /// The first of several spellings of a field that is there and not null.
    #[inline(always)]
    pub fn first_of(self, keys: &[&str]) -> Self {
        for key in keys {
            let value = self.get(key);
            if value.is_some() {
                return value;
            }
        }
        Self::default()
    }

    /// The value at a JSON pointer (RFC 6901). In a list of OTLP attributes, a step is the key of one.
    pub fn pointer(self, pointer: &str) -> Self {
        pointer
            .split('/')
            .skip(1)
            .fold(self, |value, step| match step.parse() {
                Ok(index) if value.is_array() => value.items().nth(index).unwrap_or_default(),
                _ if step.contains('~') => {
                    value.member(&step.replace("~1", "/").replace("~0", "~"))
                }
                _ => value.member(step),
            })
    }

    /// A field of an object, or the attribute with that key out of OTLP's wrappers.
    pub fn member(self, name: &str) -> Self {
        if !self.first().get("key").is_string() {
            return self.get(name);
        }
        let wrapped = self
            .items()
            .find(|pair| pair.get("key").is(name))
            .unwrap_or_default()
            .get("value");
        let value = wrapped.entries().next().map_or(wrapped, |(_, value)| value);
        value.get("values").or(value)
    }

    #[inline]
    fn children(self, wanted: bool) -> impl Iterator<Item = Self> + Clone {
        let mut rest = if wanted { &self.nodes[1..] } else { &[] };
        std::iter::from_fn(move || {
            let child = Self::new(self.text, rest);
            rest = &rest[child.nodes.len()..];
            child.exists().then_some(child)
        })
    }

    /// An array's items; nothing for any other value.
    #[inline]
    pub fn items(self) -> impl Iterator<Item = Self> + Clone {
        self.children(self.is_array())
    }

    #[inline]
    pub fn first(self) -> Self {
        self.items().next().unwrap_or_default()
    }

    /// An object's keys and values; nothing for any other value.
    #[inline]
    pub fn entries(self) -> impl Iterator<Item = (Self, Self)> {
        let mut children = self.children(self.is_object());
        std::iter::from_fn(move || Some((children.next()?, children.next()?)))
    }

    /// [`Self::entries`], with each key as it is written between its quotes.
    #[inline(always)]
    pub fn raw_entries(self) -> impl Iterator<Item = (&'a [u8], Self)> {
        let mut rest = if self.is_object() {
            &self.nodes[1..]
        } else {
            &[]
        };
        std::iter::from_fn(move || {
            let [key, value, ..] = rest else { return None };
            let key = &self.text.as_bytes()[key.start as usize + 1..key.end as usize - 1];
            let nodes;
            (nodes, rest) = rest[1..].split_at(value.extent as usize / 2);
            Some((
                key,
                Self {
                    text: self.text,
                    nodes,
                },
            ))
        })
    }

    /// Whether it is an object that may have a key with escapes, which [`Self::raw_entries`] does not decode.
    #[inline]
    pub fn may_escape_keys(self) -> bool {
        self.nodes
            .first()
            .is_some_and(|object| object.marks == u32::MAX)
    }

    /// How many values and keys it has, itself included.
    pub fn node_count(self) -> usize {
        self.nodes.len()
    }

    /// The text of every value and key inside this one, and whether it is a string with escapes.
    pub fn spans(self) -> impl Iterator<Item = (&'a [u8], bool)> {
        let bytes = self.text.as_bytes();
        self.nodes.iter().map(move |node| {
            (
                &bytes[node.start as usize..node.end as usize],
                node.extent & 1 == 1,
            )
        })
    }

    #[inline]
    pub fn str(self) -> Option<Cow<'a, str>> {
        self.str_prefix(usize::MAX)
    }

    /// A string's text. Decoding may stop once more than `limit` bytes are known.
    #[inline]
    pub fn str_prefix(self, limit: usize) -> Option<Cow<'a, str>> {
        if !self.is_string() {
            return None;
        }
        let node = self.nodes.first()?;
        let inner = &self.text[node.start as usize + 1..node.end as usize - 1];
        Some(if node.extent & 1 == 0 {
            inner.into()
        } else {
            unescape(inner, limit).into()
        })
    }

    /// A string's text, or any other value as it was written. `None` if missing, null or empty.
    pub fn text(self) -> Option<Cow<'a, str>> {
        self.text_prefix(usize::MAX)
    }

    pub fn text_prefix(self, limit: usize) -> Option<Cow<'a, str>> {
        let text = match self.first_byte() {
            0 | b'n' => return None,
            b'"' => self.str_prefix(limit)?,
            b'{' | b'[' => readable(self.raw(), limit).into(),
            _ => self.raw().into(),
        };
        (!text.is_empty()).then_some(text)
    }

    /// A non-empty string, or a number: the things that ids and names are.
    #[inline]
    pub fn name(self) -> Option<Cow<'a, str>> {
        match self.first_byte() {
            b'"' => self.str().filter(|text| !text.is_empty()),
            b'-' | b'0'..=b'9' => Some(self.raw().into()),
            _ => None,
        }
    }

    #[inline]
    pub fn bool(self) -> Option<bool> {
        match self.first_byte() {
            b't' => Some(true),
            b'f' => Some(false),
            _ => None,
        }
    }

    /// The digits of a number, quoted or not.
    #[inline]
    fn digits(self) -> &'a str {
        if self.is_string() {
            self.raw().trim_matches(['"', ' '])
        } else {
            self.raw()
        }
    }

    pub fn number(self) -> Option<f64> {
        self.digits()
            .parse()
            .ok()
            .filter(|number: &f64| number.is_finite())
    }

    /// A count written as `67`, `67.0` or `"67"`.
    #[inline]
    pub fn count(self) -> Option<i64> {
        self.is_some().then(|| self.whole_number()).flatten()
    }

    fn whole_number(self) -> Option<i64> {
        let count = match self.digits().as_bytes() {
            // Nearly all counts are a few plain digits.
            [digits @ .., b'.', b'0'] | digits if is_short_number(digits) => digits
                .iter()
                .fold(0, |count, digit| 10 * count + i64::from(digit - b'0')),
            _ => self.number()?.round() as i64,
        };
        (0..=MAX_COUNT).contains(&count).then_some(count)
    }

    /// A time as text or as an epoch number.
    pub fn time(self) -> Option<Time> {
        if self.is_number() {
            Time::from_epoch(self.raw())
        } else {
            Time::parse(&self.str()?)
        }
    }

    /// The time in a string that is the `date` header of an HTTP response.
    pub fn http_date(self) -> Option<Time> {
        let time = chrono::DateTime::parse_from_rfc2822(&self.str()?).ok()?;
        Some(time.to_utc().into())
    }
}

fn is_short_number(digits: &[u8]) -> bool {
    (1..=15).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit)
}

/// Decodes the inside of a string that [`parse()`] accepted, until more than `limit` bytes are known.
fn unescape(mut rest: &str, limit: usize) -> String {
    let mut out = String::with_capacity(rest.len().min(limit.saturating_add(8)));
    while !rest.is_empty() && out.len() <= limit {
        let window = rest.ceil_char_boundary((limit - out.len()).saturating_add(1));
        let (plain, after) = rest.split_at(string_stop(&rest.as_bytes()[..window], 0));
        out.push_str(plain);
        let Some((character, length)) = escape(after) else {
            break;
        };
        out.push(character);
        rest = &after[length..];
    }
    out
}

/// Valid JSON without the white space between its tokens, until more than `limit` bytes are known.
pub fn minify(text: &str, limit: usize) -> String {
    let bytes = text.as_bytes();
    let mut out = String::with_capacity(text.len().min(limit));
    let mut kept = 0;
    let mut at = 0;
    while at < bytes.len() && out.len() + (at - kept) <= limit {
        match bytes[at] {
            b'"' => {
                at = string_stop(bytes, at + 1);
                while bytes.get(at) == Some(&b'\\') {
                    at = string_stop(bytes, at + 2);
                }
            }
            b' ' | b'\t' | b'\n' | b'\r' => {
                out.push_str(&text[kept..at]);
                kept = at + 1;
            }
            _ => {}
        }
        at += 1;
    }
    out + &text[kept..text.ceil_char_boundary(at.min(kept.saturating_add(limit).saturating_add(1)))]
}

/// [`minify`], with each character written as itself wherever JSON allows. So the text is the
/// same whether or not its producer escaped what is not ASCII.
pub fn readable(text: &str, limit: usize) -> String {
    // An escape is at most six times as long as its character.
    let compact = minify(text, limit.saturating_mul(6).saturating_add(12));
    let mut out = String::with_capacity(compact.len());
    let mut rest = compact.as_str();
    while let Some(backslash) = rest.find('\\') {
        out.push_str(&rest[..backslash]);
        rest = &rest[backslash..];
        let Some((character, length)) = escape(rest) else {
            break;
        };
        if character < ' ' || character == '"' || character == '\\' {
            out.push_str(&rest[..length]);
        } else {
            out.push(character);
        }
        rest = &rest[length..];
    }
    out + rest
}

/// The character that the escape at the start of `text` stands for, and the escape's length.
#[inline(always)]
fn escape(text: &str) -> Option<(char, usize)> {
    let bytes = text.as_bytes();
    Some(match bytes {
        [b'\\', b'u', ..] => {
            let (code, length) = match (parse::code_unit(bytes, 0)?, parse::code_unit(bytes, 6)) {
                (high @ 0xD800..0xDC00, Some(low @ 0xDC00..0xE000)) => {
                    (0x10000 + ((high - 0xD800) << 10) + low - 0xDC00, 12)
                }
                (unit, _) => (unit, 6),
            };
            (
                char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER),
                length,
            )
        }
        [b'\\', b'n', ..] => ('\n', 2),
        [b'\\', b't', ..] => ('\t', 2),
        [b'\\', b'r', ..] => ('\r', 2),
        [b'\\', b'b', ..] => ('\u{8}', 2),
        [b'\\', b'f', ..] => ('\u{c}', 2),
        [b'\\', other, ..] => (char::from(*other), 2),
        _ => return None,
    })
}

/// `text` with each span replaced. The spans are in order; one inside an earlier one is skipped.
pub fn splice<S: AsRef<str>>(text: &str, edits: &[(Range<usize>, S)]) -> String {
    let mut out = String::with_capacity(text.len());
    let mut kept = 0;
    for (span, replacement) in edits {
        if span.start >= kept {
            out.push_str(&text[kept..span.start]);
            out.push_str(replacement.as_ref());
            kept = span.end;
        }
    }
    out + &text[kept..]
}
