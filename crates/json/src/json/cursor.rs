//! A cursor over the nodes of a text.

use std::borrow::Cow;
use std::ops::Range;

use super::escapes::unescape;
use super::node::{self, KeyHash, Node, TABLE_NODES};
use super::parse::parse;
use super::rewrite::readable;

/// One JSON value, or the absence of one.
#[derive(Debug, Clone, Copy, Default)]
pub struct Json<'a> {
    pub(super) text: &'a str,
    /// This value's node, then those of its descendants. Empty when the value is missing.
    pub(super) nodes: &'a [Node],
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
        let length = nodes.first().map_or(0, Node::extent);
        Self {
            text,
            nodes: &nodes[..length],
        }
    }

    /// Where the value lies in the text of its record.
    #[inline]
    pub fn span(self) -> Range<usize> {
        self.nodes.first().map_or(0..0, Node::span)
    }

    /// The value as it was written.
    #[inline]
    pub fn raw(self) -> &'a str {
        &self.text[self.span()]
    }

    /// The same as bytes, which is quicker.
    #[inline]
    pub fn raw_bytes(self) -> &'a [u8] {
        &self.text.as_bytes()[self.span()]
    }

    #[inline]
    fn first_byte(self) -> u8 {
        self.nodes
            .first()
            .map_or(0, |node| self.text.as_bytes()[node.span().start])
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
        if !self.is_string() {
            return false;
        }
        if self.nodes[0].has_escapes() {
            return self.is_once_decoded(text);
        }
        self.quotes(&self.nodes[0], text)
    }

    #[cold]
    fn is_once_decoded(self, text: &str) -> bool {
        self.str_prefix(text.len() + 1)
            .is_some_and(|own| own == text)
    }

    /// Whether the string of `node` has `text` between its quotes.
    #[inline(always)]
    fn quotes(self, node: &Node, text: &str) -> bool {
        let Range { start, end } = node.span();
        end - start == text.len() + 2
            && self.text.as_bytes().get(start + 1..start + 1 + text.len()) == Some(text.as_bytes())
    }

    /// This value, or `other` where it is missing or null.
    #[inline]
    pub fn or(self, other: Self) -> Self {
        if self.is_some() { self } else { other }
    }

    /// The value of a field. Of equal keys the first counts.
    #[inline(always)]
    pub fn get(self, key: &str) -> Self {
        let hash = KeyHash::new(key.as_bytes());
        let marks = self.nodes.first().map_or(0, Node::marks);
        if marks & hash.mark() == 0 {
            return Self::default();
        }
        if marks == Node::ALL_MARKS {
            return self.search(key);
        }
        // The keys of a slot come last to first.
        let mut first_equal = None;
        let mut place = hash.last_key(self.nodes);
        while place != 0 {
            let name = &self.nodes[place];
            if self.quotes(name, key) {
                first_equal = Some(place);
            }
            place = name.earlier_key();
        }
        match first_equal {
            Some(place) => Self::new(self.text, &self.nodes[place + 1..]),
            None => Self::default(),
        }
    }

    #[cold]
    fn search(self, key: &str) -> Self {
        let found = self.entries().find(|(name, _)| name.is(key));
        found.unwrap_or_default().1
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
        let value = wrapped.unwrapped().or(wrapped);
        value.get("values").or(value)
    }

    /// What is inside a value of OTLP, such as `{"intValue": "5"}`. A sender may write the other kinds as null, and
    /// add fields of its own.
    #[inline]
    pub fn unwrapped(self) -> Self {
        let mut kinds = self.raw_entries();
        let found = kinds.find(|(kind, value)| {
            value.is_some() && (kind.ends_with(b"Value") || kind.ends_with(b"_value"))
        });
        found.unwrap_or_default().1
    }

    /// Where its text is in memory. That tells it from every other value, also of another text, while both are there.
    #[inline]
    pub fn address(self) -> usize {
        self.text.as_ptr().addr() + self.span().start
    }

    /// An array's items; nothing for any other value.
    #[inline]
    pub fn items(self) -> impl Iterator<Item = Self> + Clone {
        let mut rest = if self.is_array() {
            &self.nodes[1..]
        } else {
            &[]
        };
        std::iter::from_fn(move || {
            let nodes;
            (nodes, rest) = rest.split_at(rest.first()?.extent());
            Some(Self { nodes, ..self })
        })
    }

    #[inline]
    pub fn first(self) -> Self {
        self.items().next().unwrap_or_default()
    }

    /// An object's keys and values; nothing for any other value.
    #[inline]
    pub fn entries(self) -> impl Iterator<Item = (Self, Self)> {
        let mut rest = match self.nodes.split_at_checked(1 + TABLE_NODES) {
            Some(([object, ..], members)) if object.marks() != 0 => members,
            _ => &[],
        };
        std::iter::from_fn(move || {
            let [_, value, ..] = rest else { return None };
            let member;
            (member, rest) = rest.split_at(1 + value.extent());
            let (key, value) = member.split_at(1);
            Some((
                Self { nodes: key, ..self },
                Self {
                    nodes: value,
                    ..self
                },
            ))
        })
    }

    /// [`Self::entries`], with each key as it is written between its quotes.
    #[inline]
    pub fn raw_entries(self) -> impl Iterator<Item = (&'a [u8], Self)> {
        self.entries().map(|(key, value)| {
            let Range { start, end } = key.span();
            (&key.text.as_bytes()[start + 1..end - 1], value)
        })
    }

    /// Brings its nodes and the start of its text into the cache. A reader would wait for one line after another, and
    /// here the processor fetches them all at once.
    #[inline]
    pub fn fetch(self) {
        const LINE: usize = 64;
        const MOST_LINES: usize = 32;
        let nodes = self
            .nodes
            .iter()
            .step_by(LINE / size_of::<Node>())
            .take(MOST_LINES);
        let text = self.raw().as_bytes().iter().step_by(LINE).take(MOST_LINES);
        std::hint::black_box(
            nodes.map(Node::extent).sum::<usize>()
                + text.map(|byte| usize::from(*byte)).sum::<usize>(),
        );
    }

    /// How many nodes it has.
    pub fn node_count(self) -> usize {
        self.nodes.len()
    }

    /// The text of every value and key inside this one, and whether it is a string with escapes.
    pub fn spans(self) -> impl Iterator<Item = (&'a [u8], bool)> {
        node::places(self.nodes).map(move |place| {
            let node = &self.nodes[place];
            (&self.text.as_bytes()[node.span()], node.has_escapes())
        })
    }

    /// Where each string inside this value lies, without its quotes, if it has at least `shortest` bytes.
    pub fn long_strings(self, shortest: usize) -> impl Iterator<Item = Range<usize>> {
        let spans = node::places(self.nodes).map(move |place| self.nodes[place].span());
        spans
            .filter(move |span| {
                span.len() >= shortest + 2 && self.text.as_bytes()[span.start] == b'"'
            })
            .map(|span| span.start + 1..span.end - 1)
    }

    #[inline]
    pub fn str(self) -> Option<Cow<'a, str>> {
        self.str_prefix(usize::MAX)
    }

    /// A string's text. Decoding may stop once more than `limit` bytes are known.
    #[inline(always)]
    pub fn str_prefix(self, limit: usize) -> Option<Cow<'a, str>> {
        if !self.is_string() {
            return None;
        }
        let node = self.nodes.first()?;
        let inner = &self.text[node.span().start + 1..node.span().end - 1];
        Some(if !node.has_escapes() {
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
    #[inline(always)]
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
}
