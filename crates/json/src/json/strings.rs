//! Passing over the inside of JSON strings, where most of a record's bytes are.
//!
//! The parser uses the vector instructions that the processor turns out to have. Other callers look at a few bytes at
//! a time, for which choosing instructions would cost more than it saves.

use fearless_simd::prelude::*;
use fearless_simd::{u8x32, u8x64};

/// The bits of the bytes at even places in a block.
const EVEN: u64 = 0x5555_5555_5555_5555;

/// [`string_stop`], 32 bytes at a time.
#[inline(always)]
pub(super) fn vector_stop<S: Simd>(simd: S, bytes: &[u8], mut at: usize) -> usize {
    while let Some(block) = bytes.get(at..at + 32) {
        let block = u8x32::from_slice(simd, block);
        let stops = (block.simd_eq(b'"') | block.simd_eq(b'\\') | block.simd_lt(b' ')).to_bitmask();
        if stops != 0 {
            return at + stops.trailing_zeros() as usize;
        }
        at += 32;
    }
    string_stop(bytes, at)
}

/// Like [`string_stop`], but it may also pass over escapes of two bytes, such as `\n`. Real text has one every few
/// dozen bytes, and stopping at each is slow. So it stops at the closing quote, at a control character, or at the
/// backslash of an escape that the caller has to look at. `at` must not be inside an escape.
#[inline(always)]
pub(super) fn vector_stop_past_escapes<S: Simd>(simd: S, bytes: &[u8], mut at: usize) -> usize {
    // 1 if the block before ended with the backslash of an escape. Stepping back to that instead would make each load
    // wait for the block before it.
    let mut carry = 0;
    while let Some(block) = bytes.get(at..at + 64) {
        let block = u8x64::from_slice(simd, block);
        let backslashes = block.simd_eq(b'\\').to_bitmask();
        let quotes = block.simd_eq(b'"').to_bitmask();
        let controls = block.simd_lt(b' ').to_bitmask();
        // The rare escapes `\b` and `\f` are left to the caller.
        let letters =
            block.simd_eq(b'n') | block.simd_eq(b't') | block.simd_eq(b'r') | block.simd_eq(b'/');
        let escaping = backslashes & !carry;
        let escaped = escaped_bytes(escaping) | carry;
        let other_escapes = escaped & !(letters.to_bitmask() | quotes | backslashes);
        if (quotes & !escaped) | controls | other_escapes != 0 {
            if other_escapes & carry != 0 {
                return at - 1;
            }
            let stops = (quotes & !escaped) | controls | (other_escapes >> 1);
            return at + stops.trailing_zeros() as usize;
        }
        carry = u64::from(escaping.leading_ones() % 2);
        at += 64;
    }
    string_stop(bytes, at - carry as usize)
}

/// The bytes that follow an odd number of `backslashes`, and are none themselves.
#[inline(always)]
fn escaped_bytes(backslashes: u64) -> u64 {
    let starts = backslashes & !(backslashes << 1);
    // Adding the first bit of a run of ones carries into the bit after it.
    let after_even_starts = backslashes.wrapping_add(starts & EVEN) & !backslashes;
    let after_odd_starts = backslashes.wrapping_add(starts & !EVEN) & !backslashes;
    (after_even_starts & !EVEN) | (after_odd_starts & EVEN)
}

/// The first quote, backslash or control character from `at` on, or the end.
#[inline(always)]
pub fn string_stop(bytes: &[u8], at: usize) -> usize {
    stop::<false>(bytes, at)
}

/// [`string_stop`] from the start, which also stops at what is not ASCII.
#[inline(always)]
pub(super) fn ascii_stop(bytes: &[u8]) -> usize {
    stop::<true>(bytes, 0)
}

/// Tests eight bytes at a time.
#[inline(always)]
fn stop<const AT_WIDE: bool>(bytes: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::MAX / 255;
    while let Some(word) = bytes.get(at..).and_then(|rest| rest.first_chunk()) {
        let word = u64::from_le_bytes(*word);
        // Flipping bit 1 maps the quote to 0x20 and keeps control characters below it.
        let low = (word ^ (ONES * 2)).wrapping_sub(ONES * 0x21);
        let backslash = (word ^ (ONES * 0x5C)).wrapping_sub(ONES);
        let wide = if AT_WIDE { word } else { 0 };
        let stops = ((low | backslash) & !word | wide) & (ONES * 0x80);
        if stops != 0 {
            return at + stops.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    let is_plain =
        |&byte: &u8| byte >= 0x20 && byte != b'"' && byte != b'\\' && (byte.is_ascii() || !AT_WIDE);
    while bytes.get(at).is_some_and(is_plain) {
        at += 1;
    }
    at
}
