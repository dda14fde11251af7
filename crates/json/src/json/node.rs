//! What the parser makes of a text: a flat list of nodes, in the order of the text.
//!
//! An array's node is followed by those of its items. An object's node is followed by a small hash table of its keys,
//! and then by the nodes of each key and its value. Readers ask a record for dozens of fields, most of which it lacks,
//! and the table spares them a walk over all its keys for each. An empty object has no table.

use std::ops::Range;

/// How many slots the table of an object has, and how many nodes those fill.
const SLOTS: usize = 8;
pub(super) const TABLE_NODES: usize = SLOTS / 4;

/// A value or a key. It is four plain numbers, so that the slots of a table can lie in the same list.
///
/// | number | holds |
/// | --- | --- |
/// | 0 and 1 | where its text starts and ends |
/// | 2 | twice the number of its nodes, with itself, plus one for a string with escapes |
/// | 3 | for an object, the [marks](KeyHash::mark) of all its keys; for a key, the place of the one before it in its slot |
///
/// An object that has a key with escapes has all marks, and is searched from its start.
///
/// A slot has the place of its last key. Places count from the object's node, so 0 stands for none.
#[derive(Debug, Clone, Copy)]
pub struct Node([u32; 4]);

impl Node {
    pub(super) const BLANK: Self = Self([0; 4]);
    pub(super) const ALL_MARKS: u32 = u32::MAX;

    #[inline(always)]
    pub(super) const fn leaf(span: Range<usize>, has_escapes: bool) -> Self {
        Self([
            span.start as u32,
            span.end as u32,
            2 + has_escapes as u32,
            0,
        ])
    }

    /// An array, which has no `marks`, or an object.
    #[inline(always)]
    pub(super) fn container(span: Range<usize>, extent: usize, marks: u32) -> Self {
        Self([span.start as u32, span.end as u32, 2 * extent as u32, marks])
    }

    #[inline(always)]
    pub(super) fn span(&self) -> Range<usize> {
        self.0[0] as usize..self.0[1] as usize
    }

    pub(super) fn set_span(&mut self, span: Range<usize>) {
        self.0[0] = span.start as u32;
        self.0[1] = span.end as u32;
    }

    /// The number of its nodes, with itself.
    #[inline(always)]
    pub(super) fn extent(&self) -> usize {
        self.0[2] as usize / 2
    }

    #[inline(always)]
    pub(super) fn has_escapes(&self) -> bool {
        self.0[2] & 1 == 1
    }

    #[inline(always)]
    pub(super) fn marks(&self) -> u32 {
        self.0[3]
    }

    #[inline(always)]
    pub(super) fn earlier_key(&self) -> usize {
        self.0[3] as usize
    }
}

/// It goes by a key's length and ends alone, which tells the keys of real records apart well enough.
#[derive(Clone, Copy)]
pub(super) struct KeyHash(u32);

impl KeyHash {
    #[inline(always)]
    pub(super) fn new(key: &[u8]) -> Self {
        match key {
            [] => Self::from_ends(0, b'"', b'"'),
            [first, ..] => Self::from_ends(key.len(), *first, key[key.len() - 1]),
        }
    }

    /// The ends of an empty key are its quotes.
    #[inline(always)]
    pub(super) fn from_ends(length: usize, first: u8, last: u8) -> Self {
        let ends = (length as u32) << 16 | u32::from(first) << 8 | u32::from(last);
        Self(ends.wrapping_mul(0x9E37_79B1) >> 24)
    }

    /// One of 32 bits. Most lookups of a key that is not there end at the marks of the object.
    #[inline(always)]
    pub(super) fn mark(self) -> u32 {
        1 << (self.0 % 32)
    }

    /// The node of its slot, counted from the object's, and the slot's place in that.
    #[inline(always)]
    fn slot(self) -> (usize, usize) {
        let slot = self.0 as usize / 32 % SLOTS;
        (1 + slot / 4, slot % 4)
    }

    /// The place of the last key in its slot of the object that has `nodes`.
    #[inline(always)]
    pub(super) fn last_key(self, nodes: &[Node]) -> usize {
        let (node, place) = self.slot();
        nodes.get(node).map_or(0, |slots| slots.0[place] as usize)
    }
}

/// Appends `key`, and files it in the table of the object whose node is at `object`.
#[inline(always)]
pub(super) fn push_key(nodes: &mut Vec<Node>, object: usize, mut key: Node, hash: KeyHash) {
    let own_place = (nodes.len() - object) as u32;
    let (node, place) = hash.slot();
    key.0[3] = std::mem::replace(&mut nodes[object + node].0[place], own_place);
    nodes.push(key);
}

/// The places of the nodes of values and keys among `nodes`, which are those of one value.
pub(super) fn places(nodes: &[Node]) -> impl Iterator<Item = usize> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let place = next;
        let node = nodes.get(place)?;
        let has_table = node.extent() > 1 && node.marks() != 0;
        next += if has_table { 1 + TABLE_NODES } else { 1 };
        Some(place)
    })
}
