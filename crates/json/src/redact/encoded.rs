//! Telling a key from a stretch of base64 that starts like one by chance, as happens in about one image in a hundred.
//!
//! A key stands alone, or after a path. Encoded data goes on around the stretch, on its own line or on the next ones.

use std::ops::Range;

/// No key that could be taken for base64 is longer.
const LONGEST_KEY: usize = 320;
/// How much of the text on each side is looked at.
const SAMPLE: usize = 160;
/// The widths at which encoders wrap their lines.
const LINE_WIDTHS: [usize; 4] = [60, 64, 72, 76];

/// Whether what looks like a key at `key`, and begins with `prefix`, is a part of encoded data.
pub(super) fn is_in_encoded_data(text: &[u8], key: Range<usize>, prefix: &[u8]) -> bool {
    // Base64 has no dots, which JWTs and Google's access tokens do.
    if text[key.clone()].contains(&b'.') {
        return false;
    }
    let end = key.end.min(key.start + LONGEST_KEY);
    let before = run_before(text, key.start);
    let after = run_after(text, end);
    // Bedrock's keys hold slashes themselves, so unlike the others they never follow a path.
    let follows_data = looks_random(before, 24) || (prefix == b"ABSK" && before.len() > 1);
    if follows_data || looks_random(after, 64) {
        return true;
    }
    let line = key.start - before.len()..end + after.len();
    let is_wrapped_data = |other: &[u8]| {
        // A list of keys has lines of one width too, and each begins like the others.
        LINE_WIDTHS.contains(&width(other))
            && width(other) >= width(&text[line.clone()])
            && looks_random(other, 24)
            && !other.starts_with(prefix)
    };
    let is_full = LINE_WIDTHS.contains(&width(&text[line.clone()]));
    let previous = line_break_before(text, line.start).map(|end| run_before(text, end));
    let next = line_break_after(text, line.end).map(|start| run_after(text, start));
    previous.is_some_and(is_wrapped_data) || (is_full && next.is_some_and(is_wrapped_data))
}

fn is_digit(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/-_".contains(&byte)
}

/// Whether the byte at `at` is a digit of base64, or part of an escape for one, as some writers of JSON make of its signs.
fn is_of_data(text: &[u8], at: usize) -> bool {
    let escape = (at.saturating_sub(5)..=at).find(|start| text[*start..].starts_with(b"\\u"));
    if let Some(code) = escape.and_then(|start| text.get(start + 2..start + 6)) {
        return code.eq_ignore_ascii_case(b"002b") || code.eq_ignore_ascii_case(b"002f");
    }
    match text[at] {
        b'\\' => text[at..].iter().take(8).find(|byte| **byte != b'\\') == Some(&b'/'),
        b'n' | b'r' | b't' if at > 0 && text[at - 1] == b'\\' => false,
        byte => is_digit(byte),
    }
}

fn run_before(text: &[u8], end: usize) -> &[u8] {
    let places = (end.saturating_sub(SAMPLE)..end).rev();
    &text[end - places.take_while(|at| is_of_data(text, *at)).count()..end]
}

fn run_after(text: &[u8], start: usize) -> &[u8] {
    let places = start..text.len().min(start + SAMPLE);
    &text[start..start + places.take_while(|at| is_of_data(text, *at)).count()]
}

fn width(line: &[u8]) -> usize {
    let escaped_signs = memchr::memmem::find_iter(line, b"\\u").count();
    let digits = line.iter().filter(|byte| is_digit(**byte)).count();
    digits.saturating_sub("002B".len() * escaped_signs)
}

/// Where the line before ends, if a line starts at `start`.
fn line_break_before(text: &[u8], start: usize) -> Option<usize> {
    let mut rest = &text[..start];
    for letter in [b"\\n", b"\\r"] {
        if let Some(before) = rest.strip_suffix(letter) {
            let escapes = before.iter().rev().take_while(|byte| **byte == b'\\');
            rest = &before[..before.len() - escapes.count()];
        }
    }
    (rest.len() < start).then_some(rest.len())
}

/// Where the next line starts, if a line ends at `end`.
fn line_break_after(text: &[u8], end: usize) -> Option<usize> {
    let mut at = end;
    for letter in [b'r', b'n'] {
        let escapes = text[at..].iter().take_while(|byte| **byte == b'\\').count();
        if escapes > 0 && text.get(at + escapes) == Some(&letter) {
            at += escapes + 1;
        }
    }
    (at > end).then_some(at)
}

/// Whether `run` has the mix of cases that base64 has and a path has not.
fn looks_random(run: &[u8], shortest: usize) -> bool {
    let capitals = run.iter().filter(|byte| byte.is_ascii_uppercase()).count();
    let small = run.iter().filter(|byte| byte.is_ascii_lowercase()).count();
    // The data of a plain image is nearly all `A`, so only capitals are required in numbers.
    run.len() >= shortest && 6 * capitals >= run.len() && (small > 0 || !run.contains(&b'_'))
}
