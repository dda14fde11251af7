//! Bedrock's model-invocation logs, as S3 and CloudWatch Logs have them.

#[cfg(feature = "scenes")]
pub mod scene;

use std::borrow::Cow;

use runlake_json::json::{Json, Parsed};
use serde_json::{Value, json};

use super::{anthropic, bedrock, openai};

use crate::common::calls::{mark_failed, service_tier};
use crate::common::embedded::Embedded;
use crate::common::exchange::{Exchange, Source};
use crate::common::messages::add_run_activity;
use crate::common::tokens::{Tokens, sum};
use crate::formats::echoed::Echoed;
use crate::id::{Id, is_strong};
use crate::reader::{Format, Head, Output, Relations};
use crate::rows::{Document, Trust};

const SCHEMA: &str = "ModelInvocationLog";

pub(super) struct BedrockLogs;

impl Format for BedrockLogs {
    fn name(&self) -> &'static str {
        "bedrock_logs"
    }

    fn recognises(&self, record: Json) -> bool {
        record.get("schemaType").is(SCHEMA)
    }

    /// A guardrail counts its own usage, in units of text. Titan's `results` repeat the output.
    fn restating_fields(&self) -> &'static [&'static str] {
        &["inputBodyJson", "guardrail", "results"]
    }

    fn read(&self, record: Json, output: &mut Output) {
        head(record, output);
        let [request, reply] = ["/input/inputBodyJson", "/output/outputBodyJson"]
            .map(|pointer| Embedded::new(record.pointer(pointer)));
        let assembled = if reply.json().is_array() {
            assemble(reply.json())
        } else {
            String::new()
        };
        let assembled = Parsed::new(&assembled);
        let body = assembled.root().or(reply.json());
        let request_id = record.get("requestId").name();
        let call = request_id
            .as_deref()
            .map_or(output.stamp.doc_id, |id| Id::of("bedrock_logs").and(id));

        let model = output.derive_from_text("model", || model(record, body));
        let model = model.map(|model| output.intern(&model));
        let mut sighting = output.stamp.sighting(call, model.clone());
        sighting.trust = Trust::Provider;
        sighting.provider = Some(output.intern("aws"));
        sighting.request_id = request_id.as_deref().map(String::from);
        let (tokens, duration_ms) = output.derive_from_text("tokens", || {
            (
                tokens(record, body),
                body.pointer("/metrics/latencyMs").count(),
            )
        });
        sighting.duration_ms = duration_ms;
        let error = record.get("errorCode");
        if !tokens.is_zero() || (tokens.total().is_none() && !error.is_some()) {
            tokens.write_to(&mut sighting);
            let tier = output.derive_from_text("tier", || {
                body.pointer("/serviceTier/type").str().map(Cow::into_owned)
            });
            sighting.service_tier = service_tier(tier.as_deref(), output);
            output
                .derive_from_text("response", || Echoed::from_response(body))
                .fill(&mut sighting, output);
            // The events of a stream have the counts so far, and the body that they add up to has the last.
            output.pass_over(record.pointer("/output/outputBodyJson"));
            for part in [body, record.get("input"), record] {
                output.account_for(part, &mut sighting);
            }
            output.add_sighting(sighting);
        } else if error.is_some() {
            mark_failed(&mut sighting, Json::default(), error, "", output);
            output.add_sighting(sighting);
        }
        if output.wants_text() {
            let exchange =
                output.derive_from_text("messages", || Exchange::new(request.json(), body));
            output.describe(
                model.as_deref().map(Cow::from),
                error.name().or(exchange.last_said().map(Cow::from)),
            );
            add_run_activity(exchange.prompt().as_deref(), output);
            let source = Source {
                call,
                ended_at: None,
                is_traced: false,
            };
            exchange.emit_tool_calls(source, output);
            let name = request_id
                .filter(|id| is_strong(id))
                .unwrap_or_else(|| call.to_string().into());
            exchange.emit_messages(source, &name, output);
        }
    }

    fn relations(&self, record: Json, _document: &Document) -> Relations {
        // The file of a large body is named after its request.
        Relations::named(record.get("requestId").name().as_deref())
    }
}

/// The caller's own tags are labels, and win over the identity that made the call.
fn head(record: Json, output: &mut Output) {
    let arn = record.pointer("/identity/arn").str();
    let user = arn.as_deref().and_then(|arn| arn.rsplit(['/', ':']).next());

    let [account, region] = ["accountId", "region"].map(|field| record.get(field).name());
    let own = record.get("requestMetadata");
    let tags: Vec<_> = own
        .entries()
        .filter_map(|(name, value)| name.str().zip(value.name()))
        .collect();
    let mut labels = vec![
        ("user", user),
        ("account", account.as_deref()),
        ("region", region.as_deref()),
    ];
    labels.extend(tags.iter().map(|(name, value)| (&**name, Some(&**value))));
    let run = own.first_of(&["session_id", "sessionId", "session"]).name();
    output.head(Head {
        key: run.clone(),
        run_id: run,
        record_type: record.get("operation").name(),
        created_at: record.get("timestamp").time(),
        labels: &labels,
        ..Head::default()
    });
}

/// An application's profile and a router name no model, and the body may.
fn model(record: Json, body: Json) -> Option<String> {
    let id = record.get("modelId").name()?;
    let named = bedrock::model_in_arn(&id);
    let answered = body
        .pointer("/trace/promptRouter/invokedModelId")
        .or(body.get("model"));
    Some(match answered.name() {
        Some(answered) if named.contains('/') => bedrock::model_in_arn(&answered).into(),
        _ => named.into(),
    })
}

fn tokens(record: Json, body: Json) -> Tokens {
    let usage = body.get("usage");
    let of_body = if usage.get("inputTokens").exists() {
        bedrock::tokens(usage)
    } else if body.first_of(&["object", "choices"]).exists() {
        openai::tokens(usage)
    } else {
        anthropic::tokens(usage)
    };
    let logged = bedrock::metered_tokens(record.get("input"), record.get("output"));
    let metrics = body.get(anthropic::BEDROCK_METRICS);
    let metered = bedrock::metered_tokens(metrics, metrics);
    // The log may lack either cache count although the call used the cache.
    let mut tokens = Tokens {
        cache_read: logged
            .cache_read
            .or(of_body.cache_read.max(metered.cache_read)),
        cache_write: logged
            .cache_write
            .or(of_body.cache_write.max(metered.cache_write)),
        cache_write_1h: of_body.cache_write_1h,
        reasoning: of_body.reasoning,
        output: logged.output.or(of_body.output),
        ..logged
    };
    let has_same_cache =
        sum(tokens.cache_read, tokens.cache_write) == sum(of_body.cache_read, of_body.cache_write);
    if logged.input.is_none() || (logged.input == of_body.input && has_same_cache) {
        tokens.input = of_body.input;
        return tokens;
    }
    tokens.with_cache_added()
}

/// The message that the events of a stream add up to, in Anthropic's shape.
fn assemble(events: Json) -> String {
    let mut message = json!({"role": "assistant", "usage": {}});
    let mut blocks: Vec<(Value, String)> = Vec::new();
    let value = |json: Json| serde_json::from_str::<Value>(json.raw()).unwrap_or_default();
    for event in events.items() {
        let start = event.get("message");
        for field in ["id", "model"] {
            if let Some(name) = start.get(field).or(event.get(field)).name() {
                message[field] = name.into();
            }
        }
        for (name, count) in start.get("usage").or(event.get("usage")).entries() {
            if count.is_some() && count.count() != Some(0) {
                message["usage"][&*name.str().unwrap_or_default()] = value(count);
            }
        }
        if let Some(reason) = event.get("delta").get("stop_reason").str() {
            message["stop_reason"] = reason.into();
        }
        let metrics = event.get(anthropic::BEDROCK_METRICS);
        if metrics.is_object() {
            message["metrics"] = json!({ "latencyMs": metrics.get("invocationLatency").count() });
            message[anthropic::BEDROCK_METRICS] = value(metrics);
        }
        if let block @ Value::Object(_) = value(event.get("content_block")) {
            blocks.push((block, String::new()));
        }
        if let Some((_, text)) = blocks.last_mut() {
            *text += &event
                .get("delta")
                .first_of(&["text", "partial_json", "thinking"])
                .str()
                .unwrap_or_default();
        }
    }
    let whole = |(mut block, text): (Value, String)| {
        let field = match block["type"].as_str() {
            Some("tool_use") => "input",
            Some("thinking") => "thinking",
            _ => "text",
        };
        block[field] = text.into();
        block
    };
    message["content"] = blocks.into_iter().map(whole).collect();
    message.to_string()
}
