//! Responses in OpenAI's shapes, whoever sent them: chat completions and their chunks, the Responses
//! API and its stream events, compactions, realtime responses, embeddings, images, transcriptions,
//! and batch lines that wrap any of these.

#[cfg(feature = "scenes")]
pub mod scene;

use std::borrow::Cow;

use runlake_json::json::Json;

use crate::common::calls::{
    provider_sighting, service_tier, stop_reason, stop_reason_in, tie_if_unnamed,
};
use crate::common::chat::thought;
use crate::common::messages::{Parts, add_chat_parts};
use crate::common::tokens::{Counts, Tokens, other_counts};
use crate::common::weak_calls::WeakCalls;
use crate::id::{Id, is_strong};
use crate::reader::excerpt::invocation;
use crate::reader::{Format, Head, InSequence, Output, Relations};
use crate::rows::{Document, Kind, Money};
use crate::text::Text;

const CHUNK: &str = "chat.completion.chunk";
const OBJECTS: [&str; 6] = [
    "chat.completion",
    CHUNK,
    "response",
    "response.compaction",
    "realtime.response",
    "text_completion",
];

pub(super) struct OpenAi;

fn is_batch_line(record: Json) -> bool {
    record.get("custom_id").exists()
        && record.get("response").exists()
        && !record.get("request").exists()
}

fn is_images(body: Json) -> bool {
    body.get("created").exists() && body.get("data").is_array() && !body.get("object").is("list")
}

/// Whisper's usage has only the seconds of audio.
fn is_transcription(body: Json) -> bool {
    let unit = body.get("usage").get("type");
    body.get("text").is_string() && (unit.is("tokens") || unit.is("duration"))
}

/// DALL-E's responses have no usage.
fn has_image(body: Json) -> bool {
    let image = body
        .get("data")
        .first()
        .first_of(&["b64_json", "revised_prompt"]);
    is_images(body) && image.is_string()
}

fn is_response(body: Json) -> bool {
    let object = body.get("object");
    let has_usage = body.get("usage").is_object();
    OBJECTS.iter().any(|name| object.is(name))
        || (has_usage && (object.is("list") || is_images(body)))
        || is_transcription(body)
        || has_image(body)
}

/// The response itself, out of a batch line or a stream event.
fn body(record: Json<'_>) -> Json<'_> {
    let inner = record.first_of(&["response", "modelOutput"]);
    if is_batch_line(record) {
        inner.get("body")
    } else if record.get("object").exists() || !inner.exists() {
        record
    } else {
        inner
    }
}

/// Where the record is in a stream of the Responses API, if it is an event of one.
pub(super) fn place_in_stream(record: Json) -> Option<InSequence> {
    let kind = record.get("type").str()?;
    if kind == "response.created" {
        Some(InSequence::First)
    } else {
        kind.starts_with("response.").then_some(InSequence::Later)
    }
}

impl Format for OpenAi {
    fn name(&self) -> &'static str {
        "openai"
    }

    fn has_fixed_fields(&self) -> bool {
        true
    }

    /// `timings` is llama.cpp's.
    fn restating_fields(&self) -> &'static [&'static str] {
        &["timings", "modelInput", "logprobs"]
    }

    fn types(&self) -> (&'static str, &'static [&'static str]) {
        ("object", &OBJECTS)
    }

    fn recognises(&self, record: Json) -> bool {
        is_batch_line(record) || is_response(body(record))
    }

    fn read(&self, record: Json, output: &mut Output) {
        let body = body(record);
        let is_batch = is_batch_line(record) || record.get("modelOutput").exists();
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
        let id = body.get("id").or(record.get("id")).name();
        let choice = body.get("choices").first();
        let usage = body
            .get("usage")
            .or(body.get("x_groq").get("usage"))
            .or(choice.get("usage"));
        let mut tokens =
            tokens(usage).with_hidden_thoughts(body.get("model").raw(), usage.get("total_tokens"));
        // Some gateways write zeros where they were given no counts.
        if tokens.is_zero() {
            tokens = Tokens::default();
        }
        if !tokens.is_zero() || has_answered(body) {
            let model = output.name(body.get("model"));
            let time = created_at.map(|time| time.0);
            let is_chunk = body.get("object").is(CHUNK);
            // Copies of a response agree in all of this. A short id can come again within the second.
            let named = |id: &str| {
                Id::of(id)
                    .and(model.as_deref().unwrap_or_default())
                    .and_numbers([time, tokens.input])
            };
            let copies = match id.as_deref() {
                Some(id) if is_strong(id) || is_chunk => named(id),
                Some(id) if time.is_some() => output.derive_from_text("response", || {
                    named(id)
                        .and_numbers([tokens.output])
                        .and(&*choice.get("message").text().unwrap_or_default())
                }),
                _ => output.stamp.doc_id,
            };
            let mut sighting = provider_sighting(copies, id.as_deref(), model, output);
            if !is_chunk {
                sighting.variant = time.map(|time| Id::of(time.to_le_bytes()));
            }
            sighting.request_id = record
                .get("response")
                .get("request_id")
                .or(record.get("_request_id"))
                .name()
                .map(Cow::into_owned);
            let tier = if is_batch {
                Some("batch".into())
            } else {
                body.get("service_tier").str()
            };
            sighting.service_tier = service_tier(tier.as_deref(), output);
            sighting.provider = host(record, body).map(|host| output.intern(host));
            sighting.reported_cost = usage.get("cost").number().and_then(Money::from_usd);
            sighting.stop_reason = stop_reason(|| stop_reason_in(body), output);
            sighting.web_searches = hosted_calls(body, "web_search_call");
            sighting.other_counts = media(body, usage);
            tokens.write_to(&mut sighting);
            tie_if_unnamed(&mut sighting, true);
            output.account_for(record, &mut sighting);
            output.add_sighting(sighting);
        }
        if output.wants_text() {
            read_reply(record, id, output);
        }
    }

    fn relations(&self, record: Json, _document: &Document) -> Relations {
        // The chunks of a completion share its id. A server that counts its ids from 1 each day has another time.
        let of_chunks =
            |id: Cow<str>| InSequence::Named(Id::of(&*id).and(record.get("created").raw()));
        Relations::in_sequence(place_in_stream(record).or(record.get("id").name().map(of_chunks)))
    }
}

/// Whether a model has answered, so that a response without counts is an uncounted call.
fn has_answered(body: Json) -> bool {
    if body.get("object").is(CHUNK) {
        // A stream that broke off was billed too. The counts may follow in a later chunk, which only a strong id can
        // lead to.
        let has_choice = body.get("choices").first().exists();
        return has_choice && body.get("id").name().is_some_and(|id| is_strong(&id));
    }
    if is_transcription(body) || has_image(body) {
        return true;
    }
    let status = body.get("status");
    let has_reply = body.get("choices").first().exists() || body.get("output").first().exists();
    has_reply && (!status.is_some() || status.is("completed") || status.is("incomplete"))
}

/// The host that served the response, where the body shows it.
fn host(record: Json, body: Json) -> Option<&'static str> {
    if body.get("x_groq").is_some() {
        Some("groq")
    } else if body.get("system_fingerprint").is("fp_ollama") {
        Some("ollama")
    } else if body.get("timings").get("predicted_n").exists() {
        Some("llamacpp")
    } else {
        record.get("modelOutput").exists().then_some("aws")
    }
}

/// The details of the input and of the output in a `usage` object.
pub(super) fn details(usage: Json<'_>) -> (Json<'_>, Json<'_>) {
    (
        usage.first_of(&[
            "prompt_tokens_details",
            "input_tokens_details",
            "input_token_details",
        ]),
        usage.first_of(&[
            "completion_tokens_details",
            "output_tokens_details",
            "output_token_details",
        ]),
    )
}

/// Hosted tools show only as items of the output. Opening a page or looking in it is free.
pub(super) fn hosted_calls(body: Json, tool: &str) -> Option<i64> {
    let is_billed = |item: &Json| {
        let action = item.get("action").get("type").str();
        item.get("type").is(tool)
            && !item.get("status").is("failed")
            && action.is_none_or(|action| action == "search")
    };
    Some(body.get("output").items().filter(is_billed).count() as i64).filter(|calls| *calls > 0)
}

/// The value of `other_counts`.
pub(super) fn media(body: Json, usage: Json) -> Option<Text> {
    let (inputs, outputs) = details(usage);
    let cached = inputs.get("cached_tokens_details");
    let all_images = if is_images(body) && !outputs.is_some() {
        usage.get("output_tokens")
    } else {
        Json::default()
    };
    let lifetimes = inputs.get("cache_write_tokens_details");
    other_counts([
        ("input_audio_tokens", inputs.get("audio_tokens").count()),
        ("input_image_tokens", inputs.get("image_tokens").count()),
        ("input_video_tokens", inputs.get("video_tokens").count()),
        (
            "cache_audio_read_tokens",
            cached.get("audio_tokens").count(),
        ),
        (
            "cache_image_read_tokens",
            cached.get("image_tokens").count(),
        ),
        (
            "cache_write_12h_tokens",
            lifetimes.get("ttl_12h_tokens").count(),
        ),
        ("output_audio_tokens", outputs.get("audio_tokens").count()),
        (
            "output_image_tokens",
            outputs.get("image_tokens").or(all_images).count(),
        ),
        ("file_searches", hosted_calls(body, "file_search_call")),
        (
            "image_generations",
            hosted_calls(body, "image_generation_call"),
        ),
    ])
}

/// The counts of a `usage` object.
pub(super) fn tokens(usage: Json) -> Tokens {
    let (inputs, outputs) = details(usage);
    let lifetimes = inputs
        .first_of(&["cache_write_tokens_details", "cache_creation_token_details"])
        .or(usage.get("cache_creation"));
    let counts = Counts {
        input: usage.first_of(&["prompt_tokens", "input_tokens"]),
        output: usage.first_of(&["completion_tokens", "output_tokens"]),
        cache_read: inputs.get("cached_tokens").or(usage.first_of(&[
            "cache_read_input_tokens",
            "prompt_cache_hit_tokens",
            "cached_tokens",
            "num_cached_tokens",
        ])),
        cache_write: inputs
            .first_of(&["cache_write_tokens", "cache_creation_tokens"])
            .or(usage.get("cache_creation_input_tokens")),
        cache_write_1h: lifetimes
            .entries()
            .find(|(name, _)| name.raw().contains("1h"))
            .unwrap_or_default()
            .1,
        reasoning: outputs
            .get("reasoning_tokens")
            .or(usage.get("reasoning_tokens")),
    };
    let mut tokens = counts.read();
    // OpenRouter reports the tokens of a new Gemini cache as both written and read. The input holds them once.
    let is_same_tokens =
        tokens.cache_read == tokens.cache_write && tokens.cache_read <= tokens.input;
    if is_same_tokens && usage.get("cost").exists() && tokens.cache_write > Some(0) {
        tokens.cache_write = Some(0);
    }
    tokens.corrected(usage.get("total_tokens"))
}

fn read_reply(record: Json, id: Option<Cow<str>>, output: &mut Output) {
    let body = body(record);
    let choice = body.get("choices").first();
    let mut parts = Parts::default();
    parts.push_text(
        Kind::Thinking,
        choice
            .get("message")
            .first_of(&["reasoning_content", "reasoning"])
            .str(),
    );
    for item in body.get("output").items() {
        if item.get("type").is("reasoning") {
            parts.push_text(Kind::Thinking, thought(item));
            continue;
        }
        for part in item.get("content").items() {
            parts.push_text(Kind::Reply, part.first_of(&["text", "transcript"]).text());
        }
    }
    parts.push_text(
        Kind::Reply,
        choice
            .get("message")
            .get("content")
            .or(choice.get("text"))
            .or(if is_transcription(body) {
                body.get("text")
            } else {
                Json::default()
            })
            .text(),
    );
    let response = id
        .as_deref()
        .filter(|id| is_strong(id))
        .map_or(output.stamp.doc_id, Id::of);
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
            let identity = WeakCalls::identity(&call_id, response);
            output.add_tool_call(
                output.stamp.tool_call(call_id, identity, Some(name)),
                function.get("arguments"),
                Json::default(),
            );
            parts.push(
                Kind::ToolCall,
                Some(invocation(function.get("name"), function.get("arguments"))),
            );
        }
    }
    let error = record
        .get("error")
        .or(body.get("error"))
        .get("message")
        .text();
    if !parts.0.is_empty() {
        add_chat_parts(id, "assistant", parts, None, output);
    } else if error.is_some() {
        output.describe(Some("request failed".into()), error);
    } else {
        output.describe(
            body.get("model").name(),
            choice.get("delta").get("content").text(),
        );
    }
}
