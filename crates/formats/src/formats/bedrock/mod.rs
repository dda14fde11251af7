//! Bedrock Converse responses, the events of ConverseStream, and batch lines that wrap a response.
//! The body names no call, time or model; an SDK's dump adds the first two.

#[cfg(feature = "scenes")]
pub mod scene;

use runlake_json::json::Json;

use crate::common::calls::{
    provider_sighting, service_tier, stop_reason, stop_reason_in, tie_if_unnamed,
};
use crate::common::chat::thought;
use crate::common::messages::{Parts, add_chat_parts};
use crate::common::tokens::{Counts, Tokens};
use crate::common::weak_calls::WeakCalls;
use crate::reader::excerpt::invocation;
use crate::reader::{Format, Head, InSequence, Output, Relations};
use crate::rows::{Document, Kind};

const STREAM_EVENTS: [&str; 5] = [
    "messageStart",
    "contentBlockStart",
    "contentBlockDelta",
    "contentBlockStop",
    "messageStop",
];

pub(super) struct Bedrock;

fn is_stream_event(record: Json) -> bool {
    record.entries().count() == 1
        && (record.get("metadata").exists() || record.first_of(&STREAM_EVENTS).is_object())
}

/// The response itself, out of a batch line or a stream's last event.
fn body(record: Json<'_>) -> Json<'_> {
    let wrapped = record.first_of(&["modelOutput", "metadata"]);
    if wrapped.get("usage").get("inputTokens").exists() {
        wrapped
    } else {
        record
    }
}

/// The counts of a `usage` object.
pub(super) fn tokens(usage: Json) -> Tokens {
    let for_an_hour = usage
        .get("cacheDetails")
        .items()
        .find(|part| part.get("ttl").is("1h"));
    let counts = Counts {
        input: usage.get("inputTokens"),
        output: usage.get("outputTokens"),
        cache_read: usage.first_of(&["cacheReadInputTokens", "cacheReadInputTokenCount"]),
        cache_write: usage.first_of(&["cacheWriteInputTokens", "cacheWriteInputTokenCount"]),
        cache_write_1h: for_an_hour.unwrap_or_default().get("inputTokens"),
        ..Counts::default()
    };
    counts
        .read()
        .with_cache_added()
        .checked(usage.get("totalTokens"))
}

/// The counts that Bedrock itself takes of a call, in its logs and at the end of a stream. The input is without the cache.
pub(super) fn metered_tokens(input: Json, output: Json) -> Tokens {
    let counts = Counts {
        input: input.get("inputTokenCount"),
        output: output.get("outputTokenCount"),
        cache_read: input.get("cacheReadInputTokenCount"),
        cache_write: input.get("cacheWriteInputTokenCount"),
        ..Counts::default()
    };
    counts.read()
}

/// The id at the end of an ARN, with its routing prefix. Any other name stays, as does that of an application's profile.
pub(super) fn model_in_arn(id: &str) -> &str {
    match id.split_once('/') {
        Some((kind, model))
            if kind.ends_with(":inference-profile") || kind.ends_with(":foundation-model") =>
        {
            model
        }
        _ => id,
    }
}

/// Whether a model has answered, so that a response without counts is an uncounted call.
fn has_ended(body: Json) -> bool {
    body.get("stopReason").is_string() && body.get("output").get("message").is_object()
}

impl Format for Bedrock {
    fn name(&self) -> &'static str {
        "bedrock"
    }

    fn has_fixed_fields(&self) -> bool {
        true
    }

    /// A guardrail counts its own usage, in units of text.
    fn restating_fields(&self) -> &'static [&'static str] {
        &["guardrail"]
    }

    fn recognises(&self, record: Json) -> bool {
        let has_counts = body(record).get("usage").get("inputTokens").exists();
        has_ended(record)
            || (has_counts
                && (body(record).get("stopReason").exists() || record.get("modelOutput").exists()))
            || ((has_counts || record.first_of(&STREAM_EVENTS).is_object())
                && is_stream_event(record))
    }

    fn read(&self, record: Json, output: &mut Output) {
        let created_at = record
            .pointer("/ResponseMetadata/HTTPHeaders/date")
            .http_date();
        let is_batch = record.get("modelOutput").exists();
        let body = body(record);
        let record_type = match record.entries().next() {
            _ if is_batch => Some("batch_result".into()),
            Some((event, _)) if !body.get("stopReason").exists() => event.str(),
            _ => Some("converse".into()),
        };
        output.head(Head {
            record_type,
            created_at,
            ..Head::default()
        });
        let tokens = tokens(body.get("usage"));
        let id = record
            .get("ResponseMetadata")
            .get("RequestId")
            .or(record.get("$metadata").get("requestId"))
            .name();
        if !tokens.is_zero() || (tokens.total().is_none() && has_ended(body)) {
            let named = body
                .pointer("/trace/promptRouter/invokedModelId")
                .or(record.get("modelId"));
            output.keep_names(named.name());
            let model = named.name().map(|id| output.intern(model_in_arn(&id)));
            let mut sighting = provider_sighting(output.stamp.doc_id, id.as_deref(), model, output);
            let tier = if is_batch {
                Some("batch".into())
            } else {
                body.get("serviceTier").get("type").str()
            };
            sighting.service_tier = service_tier(tier.as_deref(), output);
            sighting.duration_ms = body.get("metrics").get("latencyMs").count();
            sighting.stop_reason = stop_reason(|| stop_reason_in(body), output);
            tokens.write_to(&mut sighting);
            tie_if_unnamed(&mut sighting, true);
            output.account_for(record, &mut sighting);
            output.add_sighting(sighting);
        }
        if !output.wants_text() || !body.get("output").exists() {
            return;
        }
        let mut parts = Parts::default();
        for block in body.pointer("/output/message/content").items() {
            let call = block.get("toolUse");
            if let Some((id, name)) = call
                .get("toolUseId")
                .name()
                .zip(output.name(call.get("name")))
            {
                let identity = WeakCalls::identity(&id, output.stamp.doc_id);
                output.add_tool_call(
                    output.stamp.tool_call(id, identity, Some(name)),
                    call.get("input"),
                    Json::default(),
                );
                parts.push(
                    Kind::ToolCall,
                    Some(invocation(call.get("name"), call.get("input"))),
                );
            }
            if block.get("reasoningContent").is_some() {
                parts.push_text(Kind::Thinking, thought(block));
            }
            parts.push_text(Kind::Reply, block.get("text").text());
        }
        add_chat_parts(id, "assistant", parts, None, output);
    }

    fn relations(&self, record: Json, _document: &Document) -> Relations {
        let sequence = if record.get("messageStart").exists() {
            Some(InSequence::First)
        } else {
            is_stream_event(record).then_some(InSequence::Later)
        };
        Relations::in_sequence(sequence)
    }
}
