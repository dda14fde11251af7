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
