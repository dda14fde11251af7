//! Finding known records inside one that is not, whatever the fields around them are called.

use std::borrow::Cow;

use runlake_json::json::{Json, Parsed};

use super::embedded::Embedded;

/// How many objects, lists and strings may lie around a record. CloudWatch's Logs Insights has five.
const DEPTH: usize = 8;

pub(crate) struct Nested<'a> {
    /// The object itself, or the string whose JSON has it.
    pub(crate) place: Json<'a>,
    pub(crate) text: Cow<'a, str>,
    /// How many bytes of that string stand before its JSON, such as the time and level of a line of a log.
    pub(crate) prefix: usize,
}

/// The outermost objects inside `record` that are `known`, in order.
pub(crate) fn find<'a>(record: Json<'a>, is_known: fn(Json) -> bool) -> Vec<Nested<'a>> {
    let mut found = Vec::new();
    search_inside(record, is_known, DEPTH, &mut found);
    found
}

fn search_inside<'a>(
    outer: Json<'a>,
    is_known: fn(Json) -> bool,
    depth: usize,
    found: &mut Vec<Nested<'a>>,
) {
    for value in outer.entries().map(|(_, value)| value).chain(outer.items()) {
        search(value, is_known, depth, found);
    }
}

fn search<'a>(
    value: Json<'a>,
    is_known: fn(Json) -> bool,
    depth: usize,
    found: &mut Vec<Nested<'a>>,
) {
    if value.is_object() && is_known(value) {
        found.push(Nested {
            place: value,
            text: value.raw().into(),
            prefix: 0,
        });
    } else if depth > 1 && value.is_string() {
        let prefix = prefix_length(value.raw());
        let embedded = if prefix == 0 {
            Embedded::new(value)
        } else {
            let rest = ["\"", &value.raw()[1 + prefix..]].concat();
            let text = Parsed::new(&rest).root().str().map(Cow::into_owned);
            Embedded::from_text(text.unwrap_or_default().into(), value)
        };
        if !embedded.json().is_string() {
            let mut inner = Vec::new();
            search(embedded.json(), is_known, depth - 1, &mut inner);
            for Nested { text, .. } in inner {
                found.push(Nested {
                    place: value,
                    text: text.into_owned().into(),
                    prefix,
                });
            }
        }
    } else if depth > 1 {
        search_inside(value, is_known, depth - 1, found);
    }
}

/// The length of the text before an object that ends `string`, which is as it is written, with its quotes.
fn prefix_length(string: &str) -> usize {
    let text = &string[1..string.len() - 1];
    let ends_with_object = text.trim_end_matches("\\n").ends_with('}');
    if !ends_with_object || text.starts_with('{') {
        return 0;
    }
    text.find("{\\\"").unwrap_or(0)
}
