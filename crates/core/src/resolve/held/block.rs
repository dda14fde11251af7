//! Packed rows, and their division into shards that can be resolved apart.

use std::borrow::Borrow;
use std::marker::PhantomData;

use rayon::prelude::*;
use runlake_formats::text::Text;

use crate::resolve::linked::Linked;
use crate::resolve::pack::{Packer, Unpacker};
use crate::resolve::sets::Sets;

/// The rows of one chunk or shard.
pub(super) struct Block<T> {
    bytes: Box<[u8]>,
    texts: Vec<Text>,
    /// Where each row begins in `bytes`.
    starts: Vec<usize>,
    /// 32 bits of each key, and the row that has it. Keys that are taken for one only make a shard larger.
    links: Box<[(u32, u32)]>,
    of: PhantomData<T>,
}

impl<T: Linked> Block<T> {
    /// Each row is dropped as soon as it is packed.
    pub(super) fn of(rows: impl Iterator<Item = impl Borrow<T>>) -> Self {
        let mut packer = Packer::default();
        let count = rows.size_hint().1.unwrap_or(0);
        packer.bytes.reserve(256 * count);
        let mut starts = Vec::with_capacity(count);
        let mut links = Vec::with_capacity(4 * count);
        for (row, number) in rows.zip(0..) {
            starts.push(packer.bytes.len());
            row.borrow().pack(&mut packer);
            row.borrow()
                .links(|key| links.push((key.prefix() as u32, number)));
        }
        // Copies fit exactly, and leave the larger room to the next block.
        Self {
            bytes: packer.bytes[..].into(),
            texts: packer.texts,
            starts,
            links: links[..].into(),
            of: PhantomData,
        }
    }

    /// About how much memory it takes.
    pub(super) fn bytes(&self) -> usize {
        let texts: usize = self.texts.iter().map(|text| 32 + text.len()).sum();
        self.bytes.len() + texts + size_of_val(&*self.starts) + size_of_val(&*self.links)
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = T> {
        (0..self.starts.len()).map(|row| self.row(row))
    }

    fn row(&self, row: usize) -> T {
        T::unpack(&mut Unpacker {
            bytes: &self.bytes[self.starts[row]..],
            texts: &self.texts,
        })
    }
}

/// Rows in blocks. Each is known by its number among all.
pub(super) struct Blocks<T> {
    /// Each with the number of its first row.
    blocks: Vec<(usize, Block<T>)>,
    rows: usize,
}

impl<T> Default for Blocks<T> {
    fn default() -> Self {
        Self {
            blocks: Vec::new(),
            rows: 0,
        }
    }
}

/// The numbers of some rows, in order, of which none shares a key with a row outside.
pub(super) type Shard = Vec<usize>;

impl<T: Linked> Blocks<T> {
    pub(super) fn extend(&mut self, blocks: impl IntoIterator<Item = Block<T>>) {
        for block in blocks {
            let first = self.rows;
            self.rows += block.starts.len();
            self.blocks.push((first, block));
        }
    }

    pub(super) fn into_blocks(self) -> impl Iterator<Item = Block<T>> {
        self.blocks.into_iter().map(|(_, block)| block)
    }

    /// Shards of about `size` rows. `None` if more than `most` rows belong together.
    pub(super) fn shards(&self, size: usize, most: usize) -> Option<Vec<Shard>> {
        let count = self.blocks.iter().map(|(_, block)| block.links.len());
        let mut links = Vec::with_capacity(count.sum());
        for (first, block) in &self.blocks {
            let link = |&(key, row)| u64::from(key) << 32 | (*first as u64 + u64::from(row));
            links.extend(block.links.iter().map(link));
        }
        links.par_sort_unstable();
        let mut sets = Sets::new(self.rows);
        for pair in links
            .windows(2)
            .filter(|pair| pair[0] >> 32 == pair[1] >> 32)
        {
            sets.join(pair[0] as u32 as usize, pair[1] as u32 as usize);
        }
        let mut shards = Vec::new();
        let mut shard = Shard::new();
        for leader in sets.leaders() {
            let before = shard.len();
            shard.extend(sets.members(leader));
            if shard.len() - before > most {
                return None;
            }
            if shard.len() >= size {
                shards.push(std::mem::take(&mut shard));
            }
        }
        shards.extend((!shard.is_empty()).then_some(shard));
        shards
            .par_iter_mut()
            .for_each(|shard| shard.sort_unstable());
        Some(shards)
    }

    pub(super) fn unpack(&self, shard: &Shard) -> impl ExactSizeIterator<Item = T> {
        shard.iter().map(|number| {
            let after = self.blocks.partition_point(|(first, _)| first <= number);
            let (first, block) = &self.blocks[after - 1];
            block.row(number - first)
        })
    }
}
