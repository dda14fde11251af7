//! One file of the index.
//!
//! ```text
//! body     blocks of 256 entries
//! block    its least value (4 bytes); how many low bits are zero in all its keys (1); the bits of a value (1); the
//!          bytes of an entry (1); the entries; 15 bytes of padding
//! entry    its key less the block's first, without those zeros, followed by its value less the least
//! footer   for each block its first entry (16 bytes), and where the block ends (4)
//! ```
//!
//! All is big-endian. In format version 1 the body has each entry whole, and the footer no ends.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use runlake_formats::id::Id;

use super::shortened;
use crate::Result;
use crate::sealed::Sealed;

pub(super) const BLOCK_ENTRIES: usize = 256;
const WHOLE_BYTES: usize = 16;
const FENCE_BYTES: usize = WHOLE_BYTES + 4;

/// How the entries of one block are packed.
#[derive(Clone, Copy)]
struct Packing {
    first_key: u128,
    least_value: u32,
    zeros: u8,
    value_bits: u8,
    bytes: u8,
}

impl Packing {
    const WHOLE: Self = Self {
        first_key: 0,
        least_value: 0,
        zeros: 0,
        value_bits: 32,
        bytes: WHOLE_BYTES as u8,
    };

    fn from_block(block: &[u128]) -> Self {
        let first_key = block[0] >> 32;
        let steps = block
            .iter()
            .fold(0, |bits, entry| bits | ((entry >> 32) - first_key));
        let values = || block.iter().map(|entry| *entry as u32);
        let least_value = values().min().unwrap_or(0);
        let value_bits = u32::BITS - (values().max().unwrap_or(0) - least_value).leading_zeros();
        let zeros = steps.trailing_zeros() % u128::BITS;
        let bits = u128::BITS - (steps >> zeros).leading_zeros() + value_bits;
        Self {
            first_key,
            least_value,
            zeros: zeros as u8,
            value_bits: value_bits as u8,
            bytes: bits.div_ceil(8).max(1) as u8,
        }
    }

    /// The unused bits of 16 bytes that start with an entry.
    fn slack(self) -> u32 {
        u128::BITS - 8 * u32::from(self.bytes)
    }

    fn pack(self, entry: u128) -> u128 {
        let step = ((entry >> 32) - self.first_key) >> self.zeros;
        (step << self.value_bits | u128::from(entry as u32 - self.least_value)) << self.slack()
    }

    fn unpack(self, packed: u128) -> u128 {
        let packed = packed >> self.slack();
        let key = self
            .first_key
            .wrapping_add(packed >> self.value_bits << self.zeros);
        let value = self
            .least_value
            .wrapping_add((packed & ((1 << self.value_bits) - 1)) as u32);
        shortened(key << 32 | u128::from(value))
    }
}

/// The body and footer for `entries`, which are in order.
pub(super) fn encode(entries: &[u128]) -> (Vec<u8>, Vec<u8>) {
    let mut body = Vec::with_capacity(12 * entries.len());
    let mut footer = Vec::new();
    for block in entries.chunks(BLOCK_ENTRIES) {
        let packing = Packing::from_block(block);
        body.extend(packing.least_value.to_be_bytes());
        body.extend([packing.zeros, packing.value_bits, packing.bytes]);
        for &entry in block {
            let end = body.len() + usize::from(packing.bytes);
            body.extend_from_slice(&packing.pack(entry).to_be_bytes());
            body.truncate(end);
        }
        // So that any entry can be loaded as 16 bytes.
        body.extend([0; WHOLE_BYTES - 1]);
        footer.extend(block[0].to_be_bytes());
        footer.extend((body.len() as u32).to_be_bytes());
    }
    (body, footer)
}

struct Block<'b> {
    packing: Packing,
    bytes: &'b [u8],
}

impl<'b> Block<'b> {
    fn parse(bytes: &'b [u8], fence: u128) -> Option<Self> {
        let (least_value, rest) = bytes.split_first_chunk()?;
        let (&[zeros @ ..96, value_bits @ ..=32, bytes @ 1..=16], entries) =
            rest.split_first_chunk()?
        else {
            return None;
        };
        let packing = Packing {
            first_key: fence >> 32,
            least_value: u32::from_be_bytes(*least_value),
            zeros,
            value_bits,
            bytes,
        };
        Some(Self {
            packing,
            bytes: entries,
        })
    }

    fn get(&self, place: usize) -> Option<u128> {
        let packed = self
            .bytes
            .get(place * usize::from(self.packing.bytes)..)?
            .first_chunk()?;
        Some(self.packing.unpack(u128::from_be_bytes(*packed)))
    }

    fn entries_from(self, start: usize) -> impl Iterator<Item = u128> {
        (start..BLOCK_ENTRIES).map_while(move |place| self.get(place))
    }
}

/// How many of the numbers below `end` pass `is_before`, if those that do come first.
fn count(end: usize, is_before: impl Fn(usize) -> bool) -> usize {
    let mut range = 0..end;
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        if is_before(middle) {
            range.start = middle + 1;
        } else {
            range.end = middle;
        }
    }
    range.start
}

/// Neighbouring blocks that were read.
pub(super) struct Blocks<'r> {
    run: &'r Run,
    numbers: Range<usize>,
    bytes: Bytes,
}

impl Blocks<'_> {
    fn block(&self, number: usize) -> Result<Block<'_>> {
        let [start, end] = [number, number + 1].map(|number| {
            self.run
                .start(number)
                .wrapping_sub(self.run.start(self.numbers.start))
        });
        let block = self
            .bytes
            .get(start..end)
            .and_then(|bytes| match self.run.is_v1 {
                true => Some(Block {
                    packing: Packing::WHOLE,
                    bytes,
                }),
                false => Block::parse(bytes, self.run.fence(number)?),
            });
        block.ok_or_else(|| self.run.file.damaged("has a block that cannot be read"))
    }

    pub(super) fn entries(&self) -> Result<Vec<u128>> {
        let mut entries = Vec::with_capacity(self.numbers.len() * BLOCK_ENTRIES);
        for number in self.numbers.clone() {
            entries.extend(self.block(number)?.entries_from(0));
        }
        Ok(entries)
    }

    /// Calls `found` with each value under `key`, all of whose blocks are among these.
    pub(super) fn find(&self, key: Id, mut found: impl FnMut(u32)) -> Result<()> {
        for number in self.run.blocks_with(key, key) {
            let block = self.block(number)?;
            let start = count(BLOCK_ENTRIES, |place| {
                block.get(place).is_some_and(|entry| entry < key.bits())
            });
            let same = block
                .entries_from(start)
                .take_while(|entry| Id::from_bits(*entry) == key);
            same.for_each(|entry| found(entry as u32));
        }
        Ok(())
    }
}

pub(crate) struct Run {
    file: Arc<Sealed>,
    rows: usize,
    is_v1: bool,
}

impl Run {
    pub(crate) fn new(file: Arc<Sealed>, rows: u64, format_version: u32) -> Self {
        Self {
            file,
            rows: rows as usize,
            is_v1: format_version == 1,
        }
    }

    fn fence_bytes(&self) -> usize {
        if self.is_v1 { WHOLE_BYTES } else { FENCE_BYTES }
    }

    fn blocks(&self) -> usize {
        self.file.footer.len() / self.fence_bytes()
    }

    /// The first entry of `block`, if there is such a block.
    pub(super) fn fence(&self, block: usize) -> Option<u128> {
        let entry = self
            .file
            .footer
            .get(block * self.fence_bytes()..)?
            .first_chunk()?;
        Some(shortened(u128::from_be_bytes(*entry)))
    }

    /// Where `block` starts in the body, or the one before it ends.
    fn start(&self, block: usize) -> usize {
        if self.is_v1 {
            return (block * BLOCK_ENTRIES).min(self.rows) * WHOLE_BYTES;
        }
        let end = self
            .file
            .footer
            .get(..block * FENCE_BYTES)
            .and_then(<[u8]>::last_chunk);
        end.map_or(0, |end| u32::from_be_bytes(*end) as usize)
    }

    /// How many blocks start with a key that `is_before`.
    fn count_blocks(&self, is_before: impl Fn(Id) -> bool) -> usize {
        count(self.blocks(), |block| {
            self.fence(block)
                .is_some_and(|fence| is_before(Id::from_bits(fence)))
        })
    }

    /// The blocks that may hold keys from `first` to `last`.
    pub(super) fn blocks_with(&self, first: Id, last: Id) -> Range<usize> {
        self.count_blocks(|key| key < first).saturating_sub(1)..self.count_blocks(|key| key <= last)
    }

    /// `numbers` may reach past the last block.
    pub(super) fn read(&self, numbers: Range<usize>) -> Result<Blocks<'_>> {
        let numbers = numbers.start.min(self.blocks())..numbers.end.min(self.blocks());
        let bytes = self
            .file
            .read(self.start(numbers.start) as u64..self.start(numbers.end) as u64)?;
        Ok(Blocks {
            run: self,
            numbers,
            bytes,
        })
    }

    pub(crate) fn entries(&self) -> Result<Vec<u128>> {
        self.read(0..self.blocks())?.entries()
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn a_block_gives_back_entries_of_any_spread() {
        let mut chance = StdRng::seed_from_u64(3);
        for _ in 0..2_000 {
            let varying = chance.random::<u128>() >> chance.random_range(0..128)
                << chance.random_range(0..128);
            let fixed = chance.random::<u128>() & !varying;
            let length = chance.random_range(1..=BLOCK_ENTRIES);
            let mut entries = Vec::from_iter(
                (0..length).map(|_| shortened(fixed | chance.random::<u128>() & varying)),
            );
            entries.sort_unstable();
            let (body, _) = encode(&entries);
            assert!(
                Block::parse(&body, entries[0])
                    .unwrap()
                    .entries_from(0)
                    .eq(entries)
            );
        }
    }
}
