//! Finding any of some dozens of short words, 64 places at a time.
//!
//! The words are shared out among 16 buckets. For each of a word's first four bytes, a table says which buckets have
//! such a byte there. A place is looked at only if some bucket passes all four tables. The general searchers do the same
//! by half bytes, and with so many words they stop several times as often.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

const BLOCK: usize = 64;
/// How many bytes of a word the tables have.
const START: usize = 4;
/// A block with the bytes that follow its last place.
const WINDOW: usize = BLOCK + START - 1;
/// A shorter word lets any byte pass after its end, so those words have buckets of their own.
const LONG_BUCKETS: usize = 12;
const SHORT_BUCKETS: usize = 4;
const SLOTS: usize = 1 << 10;

/// For the low six bits of a byte, a bit for each of eight buckets.
type Table = [u8; BLOCK];

pub(super) struct Words {
    words: Vec<&'static str>,
    /// The numbers of the words in each [`slot`]. Most slots have none.
    slots: Vec<Box<[usize]>>,
    tables: [[Table; START]; 2],
}

impl Words {
    /// Each word must have at least three bytes.
    pub(super) fn new(words: Vec<&'static str>) -> Self {
        let mut slots = vec![Vec::new(); SLOTS];
        for (number, word) in words.iter().enumerate() {
            slots[word.as_bytes().first_chunk().map_or(0, slot)].push(number);
        }
        let slots = slots.into_iter().map(Box::from).collect();
        // In this order, the words in lower case are spread evenly. Those are the ones that text resembles.
        let mut sorted = words.clone();
        sorted.sort_unstable();
        let (short, long): (Vec<_>, Vec<_>) =
            sorted.into_iter().partition(|word| word.len() < START);
        let long = long.into_iter().zip((0..LONG_BUCKETS).cycle());
        let short = short
            .into_iter()
            .zip((LONG_BUCKETS..LONG_BUCKETS + SHORT_BUCKETS).cycle());
        let mut tables = [[[0; BLOCK]; START]; 2];
        for (word, bucket) in long.chain(short) {
            for (place, table) in tables[bucket / 8].iter_mut().enumerate() {
                let bit = 1 << (bucket % 8);
                match word.as_bytes().get(place) {
                    Some(byte) => table[usize::from(*byte) % BLOCK] |= bit,
                    None => table.iter_mut().for_each(|buckets| *buckets |= bit),
                }
            }
        }
        Self {
            words,
            slots,
            tables,
        }
    }

    /// Calls `found` with the number and the start of each word in `text`, from left to right. They may overlap.
    pub(super) fn find(&self, text: &[u8], found: impl FnMut(usize, usize)) {
        dispatch!(Level::new(), simd => self.find_using(simd, text, found));
    }

    #[inline(always)]
    fn find_using<S: Simd>(&self, simd: S, text: &[u8], mut found: impl FnMut(usize, usize)) {
        let mut padded = [0; WINDOW];
        for block_start in (0..text.len()).step_by(BLOCK) {
            let rest = &text[block_start..];
            let window = match rest.first_chunk() {
                Some(window) => window,
                None => {
                    padded[..rest.len()].copy_from_slice(rest);
                    &padded
                }
            };
            let mut places = self.likely_places(simd, window);
            while places != 0 {
                let start = block_start + places.trailing_zeros() as usize;
                places &= places - 1;
                let rest = text.get(start..).unwrap_or_default();
                let Some(head) = rest.first_chunk() else {
                    break;
                };
                for &number in &self.slots[slot(head)] {
                    if begins_with(rest, self.words[number]) {
                        found(number, start);
                    }
                }
            }
        }
    }

    /// A bit for each place of a block at which some word may begin.
    #[inline(always)]
    fn likely_places<S: Simd>(&self, simd: S, window: &[u8; WINDOW]) -> u64 {
        let mut passing = [u8x64::splat(simd, u8::MAX); 2];
        for place in 0..START {
            let bytes = u8x64::from_slice(simd, &window[place..place + BLOCK]) & (BLOCK as u8 - 1);
            for (buckets, tables) in passing.iter_mut().zip(&self.tables) {
                *buckets &= u8x64::from_slice(simd, &tables[place]).swizzle_dyn(bytes);
            }
        }
        !(passing[0] | passing[1]).simd_eq(0).to_bitmask()
    }
}

/// A hash of the start of a word.
#[inline(always)]
fn slot(&[first, second, third]: &[u8; 3]) -> usize {
    let head = u32::from_le_bytes([first, second, third, 0]);
    (head.wrapping_mul(0x9E37_79B1) >> (u32::BITS - SLOTS.ilog2())) as usize
}

/// For so few bytes, a call to compare them would cost more than this does.
#[inline(always)]
fn begins_with(text: &[u8], word: &str) -> bool {
    word.len() <= text.len() && word.bytes().zip(text).all(|(ours, theirs)| ours == *theirs)
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn it_finds_what_a_look_at_every_place_finds() {
        let all = [
            "sk-", "gsk_", "sk_", "key", "KEY", "token", "sshpass", "pass", "://",
        ];
        let words = Words::new(all.into());
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..2_000 {
            let mut text = Vec::new();
            for _ in 0..random.random_range(0..60) {
                let word = all.choose(&mut random).unwrap().as_bytes();
                text.extend(&word[..random.random_range(1..=word.len())]);
                if random.random() {
                    text.push(random.random());
                }
            }
            let mut expected = Vec::new();
            for start in 0..text.len() {
                let is_there = |number: &usize| text[start..].starts_with(all[*number].as_bytes());
                expected.extend(
                    (0..all.len())
                        .filter(is_there)
                        .map(|number| (number, start)),
                );
            }
            let mut found = Vec::new();
            words.find(&text, |number, start| found.push((number, start)));
            assert_eq!(found, expected, "{}", text.escape_ascii());
        }
    }
}
