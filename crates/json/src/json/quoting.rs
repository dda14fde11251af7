//! Text as JSON quotes it. Its *depth* is how often it is escaped: 0 where it stands as it is, 1 in a string, and 2 in
//! a string of JSON that is itself a string.
//!
//! [`agreement`] and [`unquote`] decode in the same way, so what the one has matched the other gives back.

use std::iter::zip;

use super::escapes::{LONGEST_ESCAPE, escape};

/// How far a text and JSON that quotes it agree.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Agreement {
    pub text_bytes: usize,
    pub json_bytes: usize,
}

/// The longest start of `text` that `json` starts with at `depth`.
pub fn agreement(text: &str, json: &str, depth: u8) -> Agreement {
    let mut agreed = Agreement::default();
    loop {
        let (rest, json) = (&text[agreed.text_bytes..], &json[agreed.json_bytes..]);
        let same = rest.floor_char_boundary(same_length(rest.as_bytes(), json.as_bytes(), depth));
        agreed.text_bytes += same;
        agreed.json_bytes += same;
        match first_character(&json[same..], depth) {
            Some((character, length)) if rest[same..].starts_with(character) => {
                agreed.text_bytes += character.len_utf8();
                agreed.json_bytes += length;
            }
            _ => return agreed,
        }
    }
}

/// Appends the text that `json` quotes at `depth`. `None` if it ends inside an escape.
pub fn unquote(json: &str, depth: u8, out: &mut String) -> Option<()> {
    let mut copied = 0;
    if depth > 0 {
        for backslash in memchr::memchr_iter(b'\\', json.as_bytes()) {
            // It may be a part of the escape before it.
            if backslash >= copied {
                out.push_str(&json[copied..backslash]);
                let (character, length) = first_character(&json[backslash..], depth)?;
                out.push(character);
                copied = backslash + length;
            }
        }
    }
    out.push_str(&json[copied..]);
    Some(())
}

/// How many bytes at the start of `json` are those of `text`, and stand for themselves at `depth`.
#[inline]
fn same_length(text: &[u8], json: &[u8], depth: u8) -> usize {
    const ONES: u128 = u128::MAX / 255;
    let backslash_bits = if depth == 0 { 0 } else { ONES * 0x80 };
    let mut same = 0;
    for (ours, theirs) in zip(text.as_chunks().0, json.as_chunks().0) {
        let (ours, theirs) = (u128::from_le_bytes(*ours), u128::from_le_bytes(*theirs));
        let backslashes = (theirs ^ (ONES * 0x5C)).wrapping_sub(ONES) & !theirs & backslash_bits;
        let stops = (ours ^ theirs) | backslashes;
        if stops != 0 {
            return same + stops.trailing_zeros() as usize / 8;
        }
        same += 16;
    }
    let is_same = |(ours, theirs): &(&u8, &u8)| ours == theirs && (depth == 0 || **ours != b'\\');
    same + zip(&text[same..], &json[same..])
        .take_while(is_same)
        .count()
}

/// The character that `json` starts with at `depth`, and the length of its spelling.
#[inline]
fn first_character(json: &str, depth: u8) -> Option<(char, usize)> {
    if depth == 0 || !json.starts_with('\\') {
        let character = json.chars().next()?;
        return Some((character, character.len_utf8()));
    }
    let (character, length) = match depth {
        1 => escape(json)?,
        _ => nested_escape(json, depth)?,
    };
    json.is_char_boundary(length).then_some((character, length))
}

/// [`first_character`] for a backslash at a depth of 2 or more.
fn nested_escape(json: &str, depth: u8) -> Option<(char, usize)> {
    let (first, length) = first_character(json, depth - 1)?;
    if first != '\\' {
        return Some((first, length));
    }
    // The characters of the escape one level down, and where each ends in `json`.
    let mut inner = [b'\\'; LONGEST_ESCAPE];
    let mut ends = [length; LONGEST_ESCAPE];
    let mut count = 1;
    while count < LONGEST_ESCAPE && (count < 2 || inner[1] == b'u') {
        match first_character(&json[ends[count - 1]..], depth - 1) {
            Some((character, length)) if character.is_ascii() => {
                inner[count] = character as u8;
                ends[count] = ends[count - 1] + length;
                count += 1;
            }
            _ => break,
        }
    }
    let (character, used) = escape(str::from_utf8(&inner[..count]).ok()?)?;
    Some((character, ends[used - 1]))
}
