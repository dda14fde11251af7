//! Responses in OpenAI's shapes, whoever sent them: chat completions and their chunks, the Responses
//! API and its stream events, embeddings, and batch lines that wrap any of these.

use std::borrow::Cow;

use super::output::{invocation, joined};
use super::tokens::Counts;
use super::{Format, Head, Output};
use crate::schema::{Call, Money};
use runlake_models::json::Json;

const OBJECTS: [&str; 4] = [
    "chat.completion",
    "chat.completion.chunk",
    "response",
    "text_completion",
];

pub(super) struct OpenAi;

fn is_batch_line(record: Json) -> bool {
    record.get("custom_id").exists() && record.get("response").exists()
}

fn is_response(body: Json) -> bool {
    let object = body.get("object");
    OBJECTS.iter().any(|name| object.is(name))
        || (object.is("list") && body.get("usage").is_object())
}

/// The response itself, out of a batch line or a stream event.
fn body(record: Json<'_>) -> Json<'_> {
    let inner = record.get("response");
    if is_batch_line(record) {
        inner.get("body")
    } else if record.get("object").exists() {
        record
    } else {
        inner
    }
}

impl Format for OpenAi {
    fn name(&self) -> &'static str {
        "openai"
    }

    fn types(&self) -> (&'static str, &'static [&'static str]) {
        ("object", &OBJECTS)
    }

    fn recognises(&self, record: Json) -> bool {
        is_batch_line(record) || is_response(body(record))
    }

    fn id<'a>(&self, record: Json<'a>) -> Option<Cow<'a, str>> {
        body(record).get("id").or(record.get("id")).name()
    }

    /// Two chunks of one stream can be equal.
    fn is_its_content(&self, record: Json) -> bool {
        self.id(record).is_some()
            && (!record.get("object").is("chat.completion.chunk") || record.get("usage").is_some())
    }

    fn read<'a>(&self, record: Json<'a>, output: &mut Output<'a, '_>) {
        let body = body(record);
        let is_batch = is_batch_line(record);
        let record_type = if is_batch {
            Some("batch_result".into())
        } else {
            record.first_of(&["object", "type"]).str()
        };
        // Some gateways write 0 where they have no time.
        let created_at = body
            .first_of(&["created", "created_at"])
            .time()
            .filter(|time| time.0 != 0);
        output.head(Head {
            record_type,
            created_at,
            ..Head::default()
        });
        let id = self.id(record);
        let usage = body.get("usage");
        let inputs = usage.first_of(&["prompt_tokens_details", "input_tokens_details"]);
        let outputs = usage.first_of(&["completion_tokens_details", "output_tokens_details"]);
        let lifetimes = inputs
            .first_of(&["cache_write_tokens_details", "cache_creation_token_details"])
            .or(usage.get("cache_creation"));
        let counts = Counts {
            input: usage.first_of(&["prompt_tokens", "input_tokens"]),
            output: usage.first_of(&["completion_tokens", "output_tokens"]),
            cache_read: inputs
                .get("cached_tokens")
                .or(usage.first_of(&["cache_read_input_tokens", "prompt_cache_hit_tokens"])),
            cache_write: inputs
                .get("cache_write_tokens")
                .or(usage.get("cache_creation_input_tokens")),
            cache_write_1h: lifetimes
                .entries()
                .find(|(name, _)| name.raw().contains("1h"))
                .unwrap_or_default()
                .1,
            reasoning: outputs.get("reasoning_tokens"),
        };
        let tokens = counts.read().corrected(usage.get("total_tokens"));
        if !tokens.is_zero() {
            let tier = body
                .get("service_tier")
                .str()
                .filter(|tier| !matches!(&**tier, "default" | "auto" | "standard" | "on_demand"));
            let service_tier =
                if is_batch { Some("batch".into()) } else { tier }.map(|tier| output.share(&tier));
            let model = output.name(body.get("model"));
            let reported_cost_usd = usage.get("cost").number().and_then(Money::from_usd);
            let call_id = id
                .as_deref()
                .map_or_else(|| output.stamp.doc_id.to_string(), String::from);
            output.rows.calls.add(Call {
                service_tier,
                reported_cost_usd,
                ..output.stamp.call(call_id, model, tokens)
            });
        }
        if !output.wants_text() {
            return;
        }

        let choice = body.get("choices").first();
        let parts = body
            .get("output")
            .items()
            .flat_map(|item| item.get("content").items());
        let texts = parts
            .map(|part| part.get("text"))
            .chain([choice.get("message").get("content"), choice.get("text")]);
        let mut pieces: Vec<String> = texts
            .filter_map(|text| text.text().map(Cow::into_owned))
            .collect();
        for call in body
            .get("output")
            .items()
            .chain(choice.get("message").get("tool_calls").items())
        {
            let function = call.get("function").or(call);
            if let Some((call_id, name)) = call
                .first_of(&["call_id", "id"])
                .name()
                .zip(output.name(function.get("name")))
            {
                // Some servers number their tool calls from zero in every response.
                let scope = Some(
                    id.as_deref()
                        .map_or_else(|| output.stamp.doc_id.to_string().into(), Into::into),
                );
                output.rows.tool_calls.add(crate::schema::ToolCall {
                    scope,
                    ..output.stamp.tool_call(call_id, Some(name))
                });
                pieces.push(invocation(function.get("name"), function.get("arguments")));
            }
        }
        let error = record
            .get("error")
            .or(body.get("error"))
            .get("message")
            .text();
        match joined(pieces.into_iter()) {
            Some(text) => output.chat(id, "assistant", Some(text), 0),
            None if error.is_some() => output.describe(Some("request failed".into()), error),
            None => output.describe(
                body.get("model").name(),
                choice.get("delta").get("content").text(),
            ),
        }
    }
}
