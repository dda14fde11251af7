//! Finding the rows that belong together, from their links.

use runlake_formats::facts::Link;
use runlake_store::Result;

use super::parted::{Parted, map_parts};
use crate::resolve::sets::Sets;

/// A link in eight bytes. From the top, it has 31 bits of its key, whether that is sought, and its row. So links sort
/// by their key, with those that seek it last. Six more bits of the key choose its part.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ShortLink(u64);

impl ShortLink {
    fn new(link: &Link) -> Self {
        Self(link.key >> 33 << 33 | u64::from(link.is_sought) << 32 | u64::from(link.row))
    }

    fn key(self) -> u64 {
        self.0 >> 33
    }

    fn is_sought(self) -> bool {
        self.0 >> 32 & 1 == 1
    }

    fn row(self) -> u32 {
        self.0 as u32
    }

    fn after_rows(self, rows: u32) -> Self {
        Self(self.0 + u64::from(rows))
    }
}

/// Those of the rows of one block.
pub(super) struct BlockLinks {
    pub(super) links: Parted<8>,
    joins_previous: Box<[bool]>,
}

impl BlockLinks {
    pub(super) fn new(links: &[Link], joins_previous: Vec<bool>) -> Self {
        let entry = |link: &Link| (link.key, ShortLink::new(link).0.to_le_bytes());
        Self {
            links: Parted::new(links.iter().map(entry)),
            joins_previous: joins_previous.into(),
        }
    }

    pub(super) fn size(&self) -> usize {
        self.links.entries.length() + self.joins_previous.len()
    }
}

/// The sets of the rows of `blocks`, which are numbered in order.
pub(super) fn join(blocks: Vec<BlockLinks>) -> Result<Sets> {
    let pairs = map_parts(|part| linked_rows(&blocks, part))?;
    // The links are let go first, since both they and the sets are large.
    let joins_previous = Vec::from_iter(blocks.into_iter().map(|block| block.joins_previous));
    let mut sets = Sets::new(joins_previous.iter().map(|rows| rows.len()).sum());
    for (row, is_joined) in joins_previous.iter().flatten().enumerate() {
        if *is_joined {
            sets.join(row - 1, row);
        }
    }
    for [first, second] in pairs.into_iter().flatten() {
        sets.join(first as usize, second as usize);
    }
    Ok(sets)
}

/// Pairs of rows that join all those which belong together by a key in `part`.
fn linked_rows(blocks: &[BlockLinks], part: usize) -> Result<Vec<[u32; 2]>> {
    let count = blocks.iter().map(|block| block.links.count(part));
    let mut links = Vec::with_capacity(count.sum());
    let mut rows = 0;
    for block in blocks {
        block.links.for_each(part, |bytes| {
            links.push(ShortLink(u64::from_le_bytes(*bytes)).after_rows(rows))
        })?;
        rows += block.joins_previous.len() as u32;
    }
    links.sort_unstable();
    let mut pairs = Vec::new();
    for same_key in links.chunk_by(|link, next| link.key() == next.key()) {
        if let [others @ .., last] = same_key
            && last.is_sought()
        {
            pairs.extend(others.iter().map(|other| [last.row(), other.row()]));
        }
    }
    Ok(pairs)
}
