//! Small steps in reading and writing numbers as text.

pub(super) fn split_while(text: &str, belongs: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()))
}

/// `.25` for 250,000 microseconds, and nothing for none.
pub(super) fn fraction(micros: u32) -> String {
    format!(".{micros:06}")
        .trim_end_matches('0')
        .trim_end_matches('.')
        .into()
}
