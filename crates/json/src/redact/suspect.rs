//! A quick look that rules out nearly every record without walking it.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::{Rules, names, scan};
use crate::json::Json;

/// No name is as long as this, with its quotes.
const LONG: usize = 200;

/// How the names of credentials end, in lower case.
const ENDINGS: [&str; 20] = [
    "key", "keys", "cret", "rets", "word", "ords", "sswd", "rase", "pass", "_pw", "pwd", "okie",
    "tial", "ials", "oken", "kens", "ring", "base", "auth", "zation",
];

/// Whether any of them has the last three bytes with this [`slot`]. One look here settles nearly every string.
static IS_ENDING: [bool; 1 << 12] = {
    let mut table = [false; 1 << 12];
    let mut number = 0;
    while number < ENDINGS.len() {
        if let [.., a, b, c] = *ENDINGS[number].as_bytes() {
            table[slot([a, b, c, b'"'])] = true;
        }
        number += 1;
    }
    table
};

/// A hash of the last bytes of a string, with its quote, that is the same in any case of letters.
const fn slot(end: [u8; 4]) -> usize {
    ((u32::from_le_bytes(end) | 0x2020_2020).wrapping_mul(0x9E37_79B1) >> 20) as usize
}

pub(super) fn may_hold_credentials(record: Json, rules: Rules) -> bool {
    for (text, is_escaped) in record.spans() {
        let may_be_name = text.last_chunk().is_some_and(|end| IS_ENDING[slot(*end)]);
        if (is_escaped && hides_letters(text)) || (may_be_name && is_name(text, rules)) {
            return true;
        }
    }
    !scan::scan(record.raw().as_bytes(), rules).is_empty()
}

/// Whether `text` may be a name with a letter written as an escape, or JSON whose quotes are.
fn hides_letters(text: &[u8]) -> bool {
    static ESCAPE: LazyLock<Finder> = LazyLock::new(|| Finder::new("\\u00"));
    (text.len() < LONG || text.starts_with(b"\"{")) && ESCAPE.find(text).is_some()
}

/// Whether `text`, which is any JSON value, is the name of a credential in quotes.
fn is_name(text: &[u8], rules: Rules) -> bool {
    let [b'"', name @ .., b'"'] = text else {
        return false;
    };
    let ends_in = |ending: &str| {
        let start = name.len().saturating_sub(ending.len());
        name[start..].eq_ignore_ascii_case(ending.as_bytes())
    };
    // Every OTLP attribute has a `key`, and most records have counts of tokens.
    let is_harmless = name == b"key"
        || (ends_in("kens") && names::is_count_of_tokens(&text[..text.len() - 1]))
        || (rules == Rules::Second && ends_in("pwd"));
    !is_harmless
        && text.len() < LONG
        && ENDINGS.into_iter().any(ends_in)
        && str::from_utf8(name).is_ok_and(|name| names::Name::classify(name, rules).is_some())
}
