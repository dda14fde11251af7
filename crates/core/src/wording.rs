//! Pieces of messages for people.

use std::borrow::Cow;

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

/// The first few of `names` for a message, after "such as" if they are not all of the `total`.
pub fn some_of(names: impl IntoIterator<Item = impl AsRef<str>>, total: usize) -> String {
    const SHOWN: usize = 5;
    let shown = names.into_iter().take(SHOWN);
    let shown = Vec::from_iter(shown.map(|name| printable(name.as_ref()).to_string()));
    let such_as = if total > shown.len() { "such as " } else { "" };
    format!("{such_as}{}", shown.join(", "))
}
