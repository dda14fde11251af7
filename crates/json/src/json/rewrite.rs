//! JSON text made from other JSON text.

use std::ops::Range;

use super::escapes::{LONGEST_ESCAPE, escape};
use super::strings::string_stop;

/// Valid JSON without the white space between its tokens, until more than `limit` bytes are known.
pub fn minify(text: &str, limit: usize) -> String {
    let bytes = text.as_bytes();
    let mut out = String::with_capacity(text.len().min(limit));
    let mut kept = 0;
    let mut at = 0;
    while at < bytes.len() && out.len() + (at - kept) <= limit {
        match bytes[at] {
            b'"' => {
                // The rest of a long string is not needed.
                let bytes = &bytes[..bytes
                    .len()
                    .min(kept.saturating_add(limit).saturating_add(1))];
                at = string_stop(bytes, at + 1);
                while bytes.get(at) == Some(&b'\\') {
                    at = string_stop(bytes, at + 2);
                }
            }
            b' ' | b'\t' | b'\n' | b'\r' => {
                out.push_str(&text[kept..at]);
                kept = at + 1;
            }
            _ => {}
        }
        at += 1;
    }
    out + &text[kept..text.ceil_char_boundary(at.min(kept.saturating_add(limit).saturating_add(1)))]
}

/// [`minify`], with each character written as itself wherever JSON allows. So the text is the
/// same whether or not its producer escaped what is not ASCII.
pub fn readable(text: &str, limit: usize) -> String {
    // An escape is at most six times as long as its character, but most texts have few.
    let likely = limit
        .saturating_add(limit / 4)
        .saturating_add(LONGEST_ESCAPE);
    let compact = minify(text, likely);
    let is_cut = compact.len() > likely;
    let plain = without_needless_escapes(compact);
    if is_cut && plain.len() <= limit + LONGEST_ESCAPE {
        return without_needless_escapes(minify(
            text,
            limit.saturating_mul(6).saturating_add(LONGEST_ESCAPE),
        ));
    }
    plain
}

fn without_needless_escapes(json: String) -> String {
    let mut out = String::new();
    let mut copied = 0;
    let mut after_escape = 0;
    for backslash in memchr::memchr_iter(b'\\', json.as_bytes()) {
        if backslash < after_escape {
            continue;
        }
        let Some((character, length)) = escape(&json[backslash..]) else {
            break;
        };
        after_escape = backslash + length;
        if character >= ' ' && character != '"' && character != '\\' {
            out.push_str(&json[copied..backslash]);
            out.push(character);
            copied = after_escape;
        }
    }
    if copied == 0 {
        json
    } else {
        out + &json[copied..]
    }
}

/// `text` with each span replaced. The spans are in order; one inside an earlier one is skipped.
pub fn splice<S: AsRef<str>>(text: &str, edits: &[(Range<usize>, S)]) -> String {
    let mut out = String::with_capacity(text.len());
    let mut kept = 0;
    for (span, replacement) in edits {
        if span.start >= kept {
            out.push_str(&text[kept..span.start]);
            out.push_str(replacement.as_ref());
            kept = span.end;
        }
    }
    out + &text[kept..]
}
