//! The text that rows hold: how it is shared, cut to length and given its numbers.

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
