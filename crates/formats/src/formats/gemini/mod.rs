//! Gemini responses, stream chunks, Live messages and batch lines, in the API's camelCase or the Python SDK's snake_case.

#[cfg(feature = "scenes")]
pub mod scene;

use foldhash::HashSet;
use runlake_json::json::Json;

use crate::common::calls::{
    provider_sighting, service_tier, stop_reason, stop_reason_in, tie_if_unnamed,
};
use crate::common::messages::{Parts, add_chat_parts};
use crate::common::tokens::{Counts, Tokens, other_counts, sum};
use crate::id::{Id, is_strong};
use crate::reader::excerpt::invocation;
use crate::reader::{Format, Head, InSequence, Output, Relations};
use crate::rows::{Document, Kind};
use crate::text::Text;

pub(super) struct Gemini;

/// A field by its camelCase name, in either spelling.
fn field<'a>(object: Json<'a>, name: &str) -> Json<'a> {
    let same = |key: Json| {
        let letters = key.raw().bytes().filter(u8::is_ascii_alphanumeric);
        letters
            .map(|byte| byte.to_ascii_lowercase())
            .eq(name.bytes().map(|byte| byte.to_ascii_lowercase()))
    };
    object
        .entries()
        .find(|(key, value)| same(*key) && value.is_some())
        .unwrap_or_default()
        .1
}

fn is_response(body: Json) -> bool {
    // LangChain's messages have a `usage_metadata` too, with other counts in it.
    body.get("usageMetadata").is_object()
        || body
            .get("usage_metadata")
            .entries()
            .any(|(name, _)| name.raw().ends_with("_token_count\""))
        || (body.get("candidates").is_array() && field(body, "modelVersion").is_some())
}

/// Vertex repeats the request beside its status, and the Gemini API gives the request's key.
fn is_batch_line(record: Json) -> bool {
    let is_vertex = record.get("request").exists() && record.get("status").is_string();
    is_response(record.get("response"))
        && (is_vertex || record.first_of(&["key", "processed_time"]).exists())
}

impl Format for Gemini {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn has_fixed_fields(&self) -> bool {
        true
    }

    fn recognises(&self, record: Json) -> bool {
        is_response(record) || is_batch_line(record)
    }

    fn read(&self, record: Json, output: &mut Output) {
        let is_batch = !is_response(record);
        let body = if is_batch {
            record.get("response")
        } else {
            record
        };
        output.head(Head {
            record_type: Some(if is_batch { "batch_result" } else { "response" }.into()),
            created_at: field(body, "createTime")
                .or(record.get("processed_time"))
                .time()
                .or_else(|| {
                    field(body, "sdkHttpResponse")
                        .get("headers")
                        .get("date")
                        .http_date()
                }),
            ..Head::default()
        });
        read_call(body, is_batch, output);
        if !output.wants_text() {
            return;
        }
        let mut parts = Parts::default();
        for (index, part) in body
            .get("candidates")
            .first()
            .get("content")
            .get("parts")
            .items()
            .enumerate()
        {
            let call = field(part, "functionCall");
            if let Some(name) = output.name(call.get("name")) {
                let id = format!("{}:{index}", output.stamp.doc_id);
                output.add_tool_call(
                    output.stamp.tool_call(id, None, Some(name)),
                    call.get("args"),
                    Json::default(),
                );
                parts.push(
                    Kind::ToolCall,
                    Some(invocation(call.get("name"), call.get("args"))),
                );
            }
            let kind = if part.get("thought").bool() == Some(true) {
                Kind::Thinking
            } else {
                Kind::Reply
            };
            parts.push_text(kind, part.get("text").text());
        }
        if parts.0.is_empty() {
            output.describe(field(body, "modelVersion").name(), None);
        } else {
            add_chat_parts(None, "assistant", parts, None, output);
        }
    }

    fn relations(&self, record: Json, _document: &Document) -> Relations {
        // The chunks of a stream share the id of the response.
        let id = record.first_of(&["responseId", "response_id"]).name();
        Relations::in_sequence(id.map(|id| InSequence::Named(Id::of(&*id))))
    }
}

pub(super) fn is_usage(usage: Json) -> bool {
    usage
        .first_of(&["promptTokenCount", "prompt_token_count"])
        .exists()
}

/// The counts of a `usageMetadata`.
pub(super) fn tokens(usage: Json) -> Tokens {
    let count = |name| field(usage, name);
    let counts = Counts {
        input: count("promptTokenCount"),
        output: count("candidatesTokenCount").or(count("responseTokenCount")),
        cache_read: count("cachedContentTokenCount"),
        reasoning: count("thoughtsTokenCount"),
        ..Counts::default()
    };
    let mut tokens = counts.read().with_reasoning_added();
    tokens.input = sum(tokens.input, count("toolUsePromptTokenCount").count());
    if tokens.is_zero() {
        return tokens;
    }
    // Gemini leaves out a count that is zero.
    for count in [
        &mut tokens.output,
        &mut tokens.cache_read,
        &mut tokens.reasoning,
    ] {
        count.get_or_insert(0);
    }
    tokens.checked(count("totalTokenCount"))
}

/// The value of `other_counts` for a `usageMetadata`.
pub(super) fn media(usage: Json) -> Option<Text> {
    let count = |name| field(usage, name);
    let of_medium = |details: Json, medium: &str| {
        let parts = details
            .items()
            .filter(|part| part.get("modality").is(medium));
        parts
            .filter_map(|part| field(part, "tokenCount").count())
            .reduce(|sum, count| sum + count)
    };
    let inputs = count("promptTokensDetails");
    let cached = count("cacheTokensDetails");
    let outputs = count("candidatesTokensDetails").or(count("responseTokensDetails"));
    other_counts([
        ("input_audio_tokens", of_medium(inputs, "AUDIO")),
        ("input_image_tokens", of_medium(inputs, "IMAGE")),
        ("input_video_tokens", of_medium(inputs, "VIDEO")),
        ("cache_audio_read_tokens", of_medium(cached, "AUDIO")),
        ("cache_image_read_tokens", of_medium(cached, "IMAGE")),
        ("cache_video_read_tokens", of_medium(cached, "VIDEO")),
        ("output_audio_tokens", of_medium(outputs, "AUDIO")),
        ("output_image_tokens", of_medium(outputs, "IMAGE")),
        ("output_video_tokens", of_medium(outputs, "VIDEO")),
    ])
}

fn read_call(body: Json, is_batch: bool, output: &mut Output) {
    let usage = field(body, "usageMetadata");
    let count = |name| field(usage, name);
    let tokens = tokens(usage);
    let is_last = field(body.get("candidates").first(), "finishReason").is_some();
    if tokens.is_zero() && !(is_last && tokens.total().is_none()) {
        return;
    }
    let id = field(body, "responseId").name();
    let model = output.name(field(body, "modelVersion"));
    let time = output.stamp.created_at.map(|time| time.0);
    let stream = match id.as_deref() {
        Some(id) if is_strong(id) => Id::of("gemini").and(id),
        Some(id) => Id::of("gemini")
            .and(id)
            .and(model.as_deref().unwrap_or_default())
            .and_numbers([time]),
        None => output.stamp.doc_id,
    };
    let mut sighting = provider_sighting(stream, id.as_deref(), model, output);
    sighting.stop_reason = stop_reason(|| stop_reason_in(body), output);
    // The last chunk is right, even where an earlier one has more input.
    sighting.weight = 2 * tokens.output.unwrap_or(0) + i64::from(is_last);
    let tier = if is_batch {
        Some("batch".into())
    } else {
        count("serviceTier").or(count("trafficType")).str()
    };
    sighting.service_tier = service_tier(tier.as_deref(), output);
    let queries = field(
        field(body.get("candidates").first(), "groundingMetadata"),
        "webSearchQueries",
    );
    if queries.is_some() {
        let distinct = || {
            queries
                .items()
                .filter_map(Json::name)
                .collect::<HashSet<_>>()
                .len() as i64
        };
        sighting.web_searches =
            Some(output.derive_from_text("searches", distinct)).filter(|count| *count > 0);
    }
    sighting.other_counts = media(usage);
    tokens.write_to(&mut sighting);
    tie_if_unnamed(&mut sighting, true);
    output.account_for(body, &mut sighting);
    output.add_sighting(sighting);
}
