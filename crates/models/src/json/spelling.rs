//! Finding a text in JSON that quotes it, and writing it the same way again.

use std::fmt::{self, Write};

use super::parse::{ascii_stop, string_stop};

/// How often a text is escaped where it stands: not at all, as a string, or in JSON that is a string itself.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Spelling {
    /// For quotes, backslashes and control characters.
    specials: u8,
    /// For what is not ASCII, which most producers leave as it is.
    wide: u8,
}

/// How far a text and JSON that quotes it agree.
#[derive(Debug, PartialEq)]
pub struct Agreement {
    pub text_bytes: usize,
    pub json_bytes: usize,
    pub spelling: Spelling,
}

impl Spelling {
    /// The commonest first.
    pub const ALL: [Self; 6] = [
        Self::new(1, 0),
        Self::new(1, 1),
        Self::new(2, 0),
        Self::new(2, 2),
        Self::new(2, 1),
        Self::new(0, 0),
    ];

    const fn new(specials: u8, wide: u8) -> Self {
        Self { specials, wide }
    }

    /// Below 16. It is part of the stored format.
    pub fn number(self) -> u8 {
        self.specials << 2 | self.wide
    }

    pub fn from_number(number: u8) -> Self {
        Self::new(number >> 2 & 3, number & 3)
    }

    pub fn write(self, mut text: &str, out: &mut impl Write) -> fmt::Result {
        loop {
            let (plain, rest) = text.split_at(plain_length(text, self.wide == 0));
            out.write_str(plain)?;
            let mut characters = rest.chars();
            let Some(character) = characters.next() else {
                return Ok(());
            };
            let times = if character.is_ascii() {
                self.specials
            } else {
                self.wide
            };
            write_escaped(character, times, out)?;
            text = characters.as_str();
        }
    }
}

/// The length of the start of `text` that is written as it is.
pub fn plain_length(text: &str, with_wide: bool) -> usize {
    if with_wide {
        string_stop(text.as_bytes(), 0)
    } else {
        ascii_stop(text.as_bytes())
    }
}

/// The longest start of `text` that `json` starts with in one spelling.
pub fn agreement(text: &str, json: &str, scratch: &mut String) -> Agreement {
    // The first character of each kind settles how all of that kind are written.
    let mut specials = None;
    let mut wide = None;
    let mut text_bytes = 0;
    let mut json_bytes = 0;
    loop {
        let rest = &text[text_bytes..];
        let plain = &rest[..plain_length(rest, wide == Some(0))];
        let same = common_length(plain, &json[json_bytes..]);
        text_bytes += same;
        json_bytes += same;
        let Some(character) = rest[same..].chars().next().filter(|_| same == plain.len()) else {
            break;
        };
        let settled = if character.is_ascii() {
            &mut specials
        } else {
            &mut wide
        };
        let is_next = |times: &u8| {
            scratch.clear();
            write_escaped(character, *times, scratch).is_ok()
                && json[json_bytes..].starts_with(&**scratch)
        };
        let possible = settled.map_or(0..=2, |times| times..=times);
        let Some(times) = possible.rev().find(is_next) else {
            break;
        };
        *settled = Some(times);
        text_bytes += character.len_utf8();
        json_bytes += scratch.len();
    }
    Agreement {
        text_bytes,
        json_bytes,
        spelling: Spelling::new(specials.unwrap_or(0), wide.unwrap_or(0)),
    }
}

/// The length of the characters that both start with.
pub fn common_length(text: &str, other: &str) -> usize {
    if other.starts_with(text) {
        return text.len();
    }
    let [words, other_words] = [text, other].map(|text| text.as_bytes().as_chunks::<8>().0);
    let whole = 8 * std::iter::zip(words, other_words)
        .take_while(|(a, b)| a == b)
        .count();
    let rest = std::iter::zip(&text.as_bytes()[whole..], &other.as_bytes()[whole..]);
    text.floor_char_boundary(whole + rest.take_while(|(a, b)| a == b).count())
}

fn write_escaped(character: char, times: u8, out: &mut impl Write) -> fmt::Result {
    let backslash = match times {
        0 => return out.write_char(character),
        1 => r"\",
        _ => r"\\",
    };
    let letter = match character {
        '"' | '\\' => {
            out.write_str(backslash)?;
            return write_escaped(character, times - 1, out);
        }
        '\n' => "n",
        '\r' => "r",
        '\t' => "t",
        '\u{8}' => "b",
        '\u{c}' => "f",
        _ => {
            return character
                .encode_utf16(&mut [0; 2])
                .iter()
                .try_for_each(|unit| write!(out, "{backslash}u{unit:04x}"));
        }
    };
    out.write_str(backslash)?;
    out.write_str(letter)
}
