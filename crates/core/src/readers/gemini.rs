//! Gemini responses and stream chunks, in the API's camelCase or the Python SDK's snake_case.

use std::borrow::Cow;

use super::output::{invocation, joined};
use super::tokens::{Counts, sum};
use super::{Format, Head, Output};
use runlake_models::json::Json;

pub(super) struct Gemini;

/// A field by its camelCase name, in either spelling.
fn field<'a>(object: Json<'a>, name: &str) -> Json<'a> {
    let same = |key: Json| {
        key.raw()
            .bytes()
            .filter(u8::is_ascii_alphanumeric)
            .map(|b| b | 32)
            .eq(name.bytes().map(|b| b | 32))
    };
    object
        .entries()
        .find(|(key, value)| same(*key) && value.is_some())
        .unwrap_or_default()
        .1
}

impl Format for Gemini {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn recognises(&self, record: Json) -> bool {
        // LangChain's messages have a `usage_metadata` too, with other counts in it.
        record.get("usageMetadata").is_object()
            || record
                .get("usage_metadata")
                .entries()
                .any(|(name, _)| name.raw().ends_with("_token_count\""))
            || (record.get("candidates").is_array() && field(record, "modelVersion").is_some())
    }

    fn id<'a>(&self, record: Json<'a>) -> Option<Cow<'a, str>> {
        field(record, "responseId").name()
    }

    fn read<'a>(&self, record: Json<'a>, output: &mut Output<'a, '_>) {
        output.head(Head {
            record_type: Some("response".into()),
            created_at: field(record, "createTime").time(),
            ..Head::default()
        });
        let count = |name| field(field(record, "usageMetadata"), name);
        let counts = Counts {
            input: count("promptTokenCount"),
            output: count("candidatesTokenCount"),
            cache_read: count("cachedContentTokenCount"),
            reasoning: count("thoughtsTokenCount"),
            ..Counts::default()
        };
        let mut tokens = counts.read().with_reasoning_added();
        tokens.input = sum(tokens.input, count("toolUsePromptTokenCount").count());
        if !tokens.is_zero() {
            // Gemini leaves out a count that is zero.
            for count in [
                &mut tokens.output,
                &mut tokens.cache_read,
                &mut tokens.reasoning,
            ] {
                count.get_or_insert(0);
            }
            let id = self
                .id(record)
                .map_or_else(|| output.stamp.doc_id.to_string(), Cow::into_owned);
            let model = output.name(field(record, "modelVersion"));
            output.rows.calls.add(output.stamp.call(
                id,
                model,
                tokens.checked(count("totalTokenCount")),
            ));
        }
        if !output.wants_text() {
            return;
        }
        let mut pieces = Vec::new();
        for (index, part) in record
            .get("candidates")
            .first()
            .get("content")
            .get("parts")
            .items()
            .enumerate()
        {
            let call = field(part, "functionCall");
            if let Some(name) = output.name(call.get("name")) {
                output.rows.tool_calls.add(
                    output
                        .stamp
                        .tool_call(format!("{}:{index}", output.stamp.doc_id), Some(name)),
                );
                pieces.push(invocation(call.get("name"), call.get("args")));
            }
            pieces.extend(part.get("text").text().map(Cow::into_owned));
        }
        match joined(pieces.into_iter()) {
            Some(text) => output.chat(None, "assistant", Some(text), 0),
            None => output.describe(field(record, "modelVersion").name(), None),
        }
    }
}
