//! Small helpers for text that people read.

use std::borrow::Cow;
use std::sync::Arc;

/// Text that many rows share.
pub type Text = Arc<str>;

/// What stands in place of text that was removed.
pub const PRUNED: &str = "[pruned]";

/// The most that a title holds.
pub(crate) const TITLE_BYTES: usize = 200;
/// The most that a summary or an error holds.
pub(crate) const SUMMARY_BYTES: usize = 500;

/// `text` cut to `limit` bytes, with an ellipsis where something was left out.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    match clipped(text, limit) {
        (whole, "") => whole.into(),
        (start, ellipsis) => [start, ellipsis].concat().into(),
    }
}

/// The two parts of [`clip`].
pub(crate) fn clipped(text: &str, limit: usize) -> (&str, &'static str) {
    if text.len() <= limit {
        return (text, "");
    }
    (
        &text[..text.floor_char_boundary(limit - '…'.len_utf8())],
        "…",
    )
}

/// `text` with every character that could drive a terminal or reorder a line written as an escape.
pub fn printable(text: &str) -> Cow<'_, str> {
    let unsafe_char =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(unsafe_char) {
        return text.into();
    }
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if unsafe_char(c) {
            out.extend(c.escape_default());
        } else {
            out.push(c);
        }
    }
    out.into()
}

/// "; did you mean `x`?" for the name nearest to a mistyped one, or else the list of names.
pub fn suggest<S: AsRef<str>>(typed: &str, names: impl IntoIterator<Item = S>) -> String {
    let names: Vec<S> = names.into_iter().collect();
    let names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
    let typed = typed.to_lowercase();
    let scored = names
        .iter()
        .map(|name| (strsim::jaro_winkler(&typed, &name.to_lowercase()), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, name)) if score > 0.75 => format!("; did you mean `{name}`?"),
        Some(_) => format!("; choose from {}", names.join(", ")),
        None => String::new(),
    }
}

/// A whole number with thousands separators.
pub fn grouped(number: impl ToString) -> String {
    let digits = number.to_string();
    let mut out = String::new();
    for (i, digit) in digits.chars().enumerate() {
        if i > 0 && (digits.len() - i).is_multiple_of(3) && !out.ends_with('-') {
            out.push(',');
        }
        out.push(digit);
    }
    out
}

/// "1 file", "2,000 files".
pub fn counted(number: impl ToString, noun: &str) -> String {
    let number = grouped(number);
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// The first few of `names` for a message, after "such as" if they are not all of the `total`.
pub fn some_of(names: impl IntoIterator<Item = impl AsRef<str>>, total: usize) -> String {
    const SHOWN: usize = 5;
    let shown = names.into_iter().take(SHOWN);
    let shown = Vec::from_iter(shown.map(|name| printable(name.as_ref()).to_string()));
    let such_as = if total > shown.len() { "such as " } else { "" };
    format!("{such_as}{}", shown.join(", "))
}
