//! Columns of JSON, which a dump may hold as strings.

use std::borrow::Cow;

use runlake_json::json::{Json, Node, Parsed, from_python, may_have_members, parse};

pub(crate) struct Embedded<'a> {
    value: Json<'a>,
    text: Cow<'a, str>,
    nodes: Vec<Node>,
}

impl<'a> Embedded<'a> {
    pub(crate) fn new(value: Json<'a>) -> Self {
        let may_be_json = ["\"{", "\"["]
            .iter()
            .any(|start| value.raw().starts_with(start));
        let text = may_be_json.then(|| value.str()).flatten();
        Self::from_text(text.unwrap_or_default(), value)
    }

    /// The same for a string that may also hold a Python `repr`, bare or written as JSON once more.
    pub(crate) fn with_python(value: Json<'a>) -> Self {
        let mut text = value.str().unwrap_or_default();
        if text.starts_with('"') {
            text = Parsed::new(&text)
                .root()
                .str()
                .unwrap_or_default()
                .into_owned()
                .into();
        }
        if !may_have_members(text.as_bytes()) {
            return Self::from_text("".into(), value);
        }
        let json = Self::from_text(text, value);
        if !json.nodes.is_empty() {
            return json;
        }
        Self::from_text(from_python(&json.text).unwrap_or_default().into(), value)
    }

    /// `text` if it is JSON, or else `value`.
    pub(crate) fn from_text(text: Cow<'a, str>, value: Json<'a>) -> Self {
        let mut nodes = Vec::new();
        if !text.is_empty()
            && !parse(&text, &mut nodes).is_ok_and(|notes| notes.end >= text.trim_end().len())
        {
            nodes.clear();
        }
        Self { value, text, nodes }
    }

    /// The object or list in the string, or else the value as it is.
    pub(crate) fn json(&self) -> Json<'_> {
        Json::new(&self.text, &self.nodes).or(self.value)
    }
}

/// A value that is JSON in a string, or a list or map in OTLP's wrappers, as plain JSON. Any other stays as it is.
pub(crate) fn opened(value: Json<'_>) -> Embedded<'_> {
    let mut text = String::new();
    if value.get("values").is_array() {
        write_plain(value, &mut text);
        return Embedded::from_text(text.into(), value);
    }
    // MLflow writes even a string as JSON.
    if value.raw().starts_with(r#""\""#) {
        return Embedded::from_text(value.str().unwrap_or_default(), value);
    }
    Embedded::new(value)
}

/// Writes `value`, which is out of its own wrapper, without those of the values inside it.
fn write_plain(value: Json, out: &mut String) {
    let items = value.get("values");
    let is_map = items.first().get("key").exists();
    if !value.is_object() {
        return out.push_str(if value.exists() { value.raw() } else { "null" });
    }
    out.push(if is_map { '{' } else { '[' });
    for (number, item) in items.items().enumerate() {
        if number > 0 {
            out.push(',');
        }
        if is_map {
            out.extend([item.get("key").raw(), ":"]);
        }
        let wrapper = if is_map { item.get("value") } else { item };
        let inner = wrapper.unwrapped();
        // OTLP writes a whole number as a string.
        match wrapper
            .get("intValue")
            .str()
            .and_then(|digits| digits.parse::<i64>().ok())
        {
            Some(number) => out.push_str(&number.to_string()),
            _ => write_plain(inner, out),
        }
    }
    out.push(if is_map { '}' } else { ']' });
}
