//! Text as JSON quotes it. Its *depth* is how often it is escaped: 0 where it stands as it is, 1 in a string, and 2 in
//! a string of JSON that is itself a string.
//!
//! [`agreement`] and [`unquote`] decode in the same way, so what the one has matched the other gives back.

use super::escapes::{LONGEST_ESCAPE, escape};
use super::strings::string_stop;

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
        let text = &text[agreed.text_bytes..];
        let json = &json[agreed.json_bytes..];
        let near = &json[..json.floor_char_boundary(text.len())];
        let plain = &near[..plain_length(near, depth)];
        let same = common_length(plain, text);
        agreed.text_bytes += same;
        agreed.json_bytes += same;
        match first_character(&json[same..], depth) {
            Some((character, length)) if text[same..].starts_with(character) => {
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

/// How many bytes at the start of `json` stand for themselves for certain.
#[inline]
fn plain_length(json: &str, depth: u8) -> usize {
    match depth {
        0 => json.len(),
        _ => string_stop(json.as_bytes(), 0),
    }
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

/// The length of the characters that both start with.
fn common_length(text: &str, other: &str) -> usize {
    if other.starts_with(text) {
        return text.len();
    }
    let same = std::iter::zip(text.bytes(), other.bytes()).take_while(|(a, b)| a == b);
    text.floor_char_boundary(same.count())
}
