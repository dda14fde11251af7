//! Columns of JSON, which a dump may hold as strings.

use std::borrow::Cow;

use runlake_json::json::{Json, Node, parse};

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
