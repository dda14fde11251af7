//! The escapes in strings.

use super::strings::string_stop;

/// The longest escape is a surrogate pair.
pub(super) const LONGEST_ESCAPE: usize = 12;

/// Decodes the inside of a string that the parser accepted, until more than `limit` bytes are known.
pub(super) fn unescape(mut rest: &str, limit: usize) -> String {
    let mut out = String::with_capacity(rest.len().min(limit.saturating_add(8)));
    while !rest.is_empty() && out.len() <= limit {
        let window = rest.ceil_char_boundary((limit - out.len()).saturating_add(1));
        let (plain, after) = rest.split_at(string_stop(&rest.as_bytes()[..window], 0));
        out.push_str(plain);
        let Some((character, length)) = escape(after) else {
            break;
        };
        out.push(character);
        rest = &after[length..];
    }
    out
}

/// The character that the escape at the start of `text` stands for, and the escape's length.
#[inline(always)]
pub(super) fn escape(text: &str) -> Option<(char, usize)> {
    let bytes = text.as_bytes();
    Some(match bytes {
        [b'\\', b'u', ..] => {
            let (code, length) = match (code_unit(bytes, 0)?, code_unit(bytes, 6)) {
                (high @ 0xD800..0xDC00, Some(low @ 0xDC00..0xE000)) => {
                    (0x10000 + ((high - 0xD800) << 10) + low - 0xDC00, 12)
                }
                (unit, _) => (unit, 6),
            };
            (
                char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER),
                length,
            )
        }
        [b'\\', b'n', ..] => ('\n', 2),
        [b'\\', b't', ..] => ('\t', 2),
        [b'\\', b'r', ..] => ('\r', 2),
        [b'\\', b'b', ..] => ('\u{8}', 2),
        [b'\\', b'f', ..] => ('\u{c}', 2),
        [b'\\', other, ..] => (char::from(*other), 2),
        _ => return None,
    })
}

/// The UTF-16 unit of the `\uXXXX` escape at `at`.
pub(super) fn code_unit(bytes: &[u8], at: usize) -> Option<u32> {
    let digits = bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
    digits.iter().try_fold(0, |unit, &digit| {
        Some(unit * 16 + char::from(digit).to_digit(16)?)
    })
}
