//! The contexts that format version 1 stored, in today's form.

use runlake_formats::text::Text;
use serde_json::json;

pub(crate) fn convert(format: &str, stored: &str) -> Option<Text> {
    // An export of version 1 can be restored into a store that has today's contexts too.
    if stored.starts_with('{') {
        return Some(stored.into());
    }
    let converted = match (format, stored.split_once(' ')) {
        ("claude_code", _) => json!({ "session": stored }).to_string(),
        ("foundation_ai", Some((length, first))) => {
            json!({ "series": { "first": first, "length": length.parse::<i64>().ok()? } })
                .to_string()
        }
        ("foundation_ai", None) => json!({ "answers": stored }).to_string(),
        // Version 1 has the day of a run's start where today its time is, in microseconds.
        ("griptape", Some((day, start))) if day.len() <= 6 => format!("- {start}"),
        _ => stored.into(),
    };
    Some(converted.into())
}
