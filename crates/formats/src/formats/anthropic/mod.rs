//! Anthropic messages, stream events and batch results. Transcripts hold the same `usage`, content and events.

#[cfg(feature = "scenes")]
pub mod scene;
mod usage;

use runlake_json::json::{Json, Parsed, minify};

pub(super) use self::usage::{Sightings, Usage, billed_apart, sightings, tokens};
use super::bedrock;
use crate::common::calls::{provider_sighting, stop_reason, stop_reason_in, tie_if_unnamed};
use crate::common::messages::{Parts, add_chat_parts};
use crate::common::tokens::Tokens;
use crate::common::weak_calls::WeakCalls;
use crate::id::{Id, is_strong};
use crate::reader::excerpt::{invocation, preview};
use crate::reader::{Format, Head, InSequence, LogState, Output, RecordContext, Relations};
use crate::rows::{Document, Flags, Kind, TieKind, Traits};
use crate::text::Text;

const STREAM_EVENTS: [&str; 6] = [
    "message_start",
    "message_delta",
    "message_stop",
    "content_block_start",
    "content_block_delta",
    "content_block_stop",
];

/// Bedrock repeats the counts in the last event of a stream. The cache's may be only there.
pub(super) const BEDROCK_METRICS: &str = "amazon-bedrock-invocationMetrics";

pub(super) struct Anthropic;

fn is_batch_line(record: Json) -> bool {
    record.get("custom_id").exists() && record.get("result").get("type").is_string()
}

/// Whether a model has answered, so that a message without counts is an uncounted call.
fn has_ended(message: Json) -> bool {
    message.get("model").is_string() && message.get("stop_reason").is_string()
}

/// A line of a Bedrock batch of Claude's messages.
fn is_bedrock_batch_line(record: Json) -> bool {
    record.get("modelOutput").get("type").is("message")
}

/// A line of a Vertex batch of them.
fn is_vertex_batch_line(record: Json) -> bool {
    record.get("request").exists()
        && record.get("status").exists()
        && record.get("response").get("type").is("message")
}

fn message(record: Json<'_>) -> Json<'_> {
    record
        .get("result")
        .get("message")
        .or(record.first_of(&["message", "modelOutput", "response"]))
        .or(record)
}

/// Where the record is in a streamed response, if it is an event of one.
pub(super) fn place_in_stream(record: Json) -> Option<InSequence> {
    let kind = record.get("type").str()?;
    if kind == "message_start" {
        Some(InSequence::First)
    } else {
        STREAM_EVENTS.contains(&&*kind).then_some(InSequence::Later)
    }
}

impl Format for Anthropic {
    fn name(&self) -> &'static str {
        "anthropic"
    }

    fn has_fixed_fields(&self) -> bool {
        true
    }

    fn types(&self) -> (&'static str, &'static [&'static str]) {
        ("type", &["message"])
    }

    fn recognises(&self, record: Json) -> bool {
        let kind = record.get("type");
        (kind.is("message") && (record.get("usage").is_object() || has_ended(record)))
            || STREAM_EVENTS.iter().any(|event| kind.is(event))
            || is_batch_line(record)
            || is_bedrock_batch_line(record)
            || is_vertex_batch_line(record)
    }

    fn follow(&self, record: Json, doc_id: Id, log: &mut LogState) -> Option<RecordContext> {
        log.with("anthropic", |stream: &mut Stream| {
            stream.follow(record, doc_id)
        })
        .map(RecordContext::Stored)
    }

    fn read(&self, record: Json, output: &mut Output) {
        let is_batch =
            is_batch_line(record) || is_bedrock_batch_line(record) || is_vertex_batch_line(record);
        let record_type = if is_batch {
            Some("batch_result".into())
        } else {
            record.get("type").str()
        };
        output.head(Head {
            record_type,
            ..Head::default()
        });
        let message = message(record);
        if STREAM_EVENTS
            .iter()
            .any(|event| record.get("type").is(event))
        {
            let start = output.arrival.context_text();
            for mut sighting in
                read_event(record, start.as_deref(), Id::of("anthropic stream"), output)
            {
                sighting.trust = crate::rows::Trust::Provider;
                output.add_sighting(sighting);
            }
            return output.describe(
                record.get("type").str(),
                record.get("delta").get("text").text(),
            );
        }

        let id = message.get("id").name();
        let model = output.name(message.get("model"));
        let mut base = provider_sighting(output.stamp.doc_id, id.as_deref(), model, output);
        base.stop_reason = stop_reason(|| stop_reason_in(message), output);
        let usage = message.get("usage");
        let found = if has_ended(message) && tokens(usage).total().is_none() {
            Sightings::from_buf([base.into()])
        } else {
            sightings(base.into(), &Usage::new(usage), output)
        };
        for mut sighting in found {
            tie_if_unnamed(&mut sighting, true);
            if is_batch {
                sighting.source = output.intern("anthropic/batch");
                sighting.service_tier = Some(output.intern("batch"));
            }
            if is_bedrock_batch_line(record) {
                sighting.provider = Some(output.intern("aws"));
            } else if is_vertex_batch_line(record) {
                sighting.provider = Some(output.intern("google"));
            }
            output.add_sighting(sighting);
        }
        if !output.wants_text() {
            return;
        }
        for block in message.get("content").items() {
            if let Some((id, name)) = block.get("id").name().zip(output.name(block.get("name"))) {
                let identity = WeakCalls::identity(&id, output.stamp.doc_id);
                output.add_tool_call(
                    output.stamp.tool_call(id, identity, Some(name)),
                    block.get("input"),
                    Json::default(),
                );
            }
        }
        let parts = content_parts(message.get("content"), |_| Kind::Reply);
        if parts.gist().is_some() {
            return add_chat_parts(id, "assistant", parts, None, output);
        }
        let outcome = record.get("result").get("type").str();
        output.describe(
            outcome.map(|outcome| format!("batch request {outcome}").into()),
            None,
        );
    }

    fn relations(&self, record: Json, _document: &Document) -> Relations {
        Relations::in_sequence(place_in_stream(record))
    }
}

/// The start of the stream that is open. A `message_delta` names no call: it amends the `message_start` before it.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub(super) struct Stream(Option<Text>);

impl Stream {
    /// For a delta, and for an end with counts, what its start said, as JSON.
    pub(super) fn follow(&mut self, event: Json, doc_id: Id) -> Option<Text> {
        let kind = event.get("type");
        if kind.is("message_start") {
            let field = |name| {
                Some(event.get("message").get(name).raw())
                    .filter(|raw| !raw.is_empty())
                    .unwrap_or("null")
            };
            let [id, model, usage] = ["id", "model", "usage"].map(field);
            let start =
                format!(r#"{{"id":{id},"model":{model},"usage":{usage},"doc_id":"{doc_id}"}}"#);
            self.0 = Some(minify(&start, usize::MAX).into());
        } else if kind.is("message_stop") {
            return self
                .0
                .take()
                .filter(|_| event.get(BEDROCK_METRICS).exists());
        }
        if kind.is("message_delta") {
            self.0.clone()
        } else {
            None
        }
    }
}

/// The sightings in a stream's event. If a cut parted a start from its delta, they find each other within `scope`.
pub(super) fn read_event(
    event: Json,
    start: Option<&str>,
    scope: Id,
    output: &mut Output,
) -> Sightings {
    let is_start = event.get("type").is("message_start");
    let metrics = event.get(BEDROCK_METRICS);
    let metered = bedrock::metered_tokens(metrics, metrics);
    let adds_cache = metered.cache_read.max(metered.cache_write) > Some(0);
    let has_counts =
        is_start || event.get("type").is("message_delta") || (adds_cache && start.is_some());
    if !has_counts {
        if !adds_cache {
            output.pass_over(metrics);
        }
        return Sightings::new();
    }
    let context = Parsed::new(start.unwrap_or_default());
    let start = if is_start {
        event.get("message")
    } else {
        context.root()
    };
    let id = start.get("id").name();
    let first = tokens(start.get("usage"));
    let stream = match (
        id.as_deref(),
        start.get("doc_id").str().as_deref().and_then(Id::parse),
    ) {
        (Some(id), _) if is_strong(id) => Id::of("stream").and(id).and_numbers([first.input]),
        (_, Some(doc_id)) => doc_id,
        _ => output.stamp.doc_id,
    };
    let model = output.name(start.get("model"));
    let mut base = provider_sighting(stream, id.as_deref(), model, output);
    base.source = output.intern(&format!(
        "{}/{}",
        base.format,
        if start.exists() { "stream" } else { "tail" }
    ));
    base.weight = (!is_start).into();
    base.stop_reason = stop_reason(|| stop_reason_in(event.get("delta")), output);
    if adds_cache {
        Tokens {
            cache_write_1h: first.cache_write_1h,
            ..metered.with_cache_added()
        }
        .write_to(&mut base);
        output.account_for(metrics, &mut base);
        return Sightings::from_buf([base.into()]);
    }
    let usage = Usage::amended(start.get("usage"), event.get("usage"));
    let mut found = sightings(base.into(), &usage, output);
    if let Some(sighting) = found.last_mut().filter(|sighting| sighting.id == stream) {
        if start.exists() {
            sighting.traits.add(Traits::HAS_START);
        }
        sighting.traits.add(if is_start {
            Traits::UNFINISHED
        } else {
            Traits::HAS_END
        });
        sighting.flags.set(Flags::OUTPUT_PARTIAL, is_start);
        let input = sighting.input.filter(|count| *count > 0);
        if is_start || (!start.exists() && input.is_some()) {
            sighting
                .ties
                .add(TieKind::Sequel, scope, Id::default().and_numbers([input]));
        }
        // Many pieces of streams begin with the same line, and then pass for one log that has no overlap.
        if !is_start {
            let content =
                output.derive_from_text("event", || Id::of(minify(event.raw(), usize::MAX)));
            sighting.ties.add(TieKind::Echo, scope, content);
        }
        // Input grows during a stream that uses the provider's tools, so it cannot be required to match.
        if is_start || !start.exists() {
            sighting.ties.add(TieKind::BareSequel, scope, Id::default());
        }
    }
    found
}

/// The parts of a message's `content`, which is a string or a list of blocks. `kind_of` gives the kind of a plain text.
pub(super) fn content_parts(content: Json, mut kind_of: impl FnMut(&str) -> Kind) -> Parts {
    let mut parts = Parts::default();
    for block in content
        .items()
        .chain(content.is_string().then_some(content))
    {
        let text = match block.get("type").raw().trim_matches('"') {
            "thinking" | "redacted_thinking" => {
                parts.push(Kind::Thinking, block.get("thinking").text());
                continue;
            }
            "tool_use" | "server_tool_use" | "mcp_tool_use" => {
                parts.push(
                    Kind::ToolCall,
                    Some(invocation(block.get("name"), block.get("input"))),
                );
                continue;
            }
            _ if block.get("tool_use_id").exists() => {
                let result = block.get("content");
                parts.push(
                    Kind::ToolResult,
                    preview(result.first().get("text").or(result)),
                );
                continue;
            }
            "" | "text" => block.get("text").or(block).str(),
            other => Some(format!("[{other}]").into()),
        };
        let text = text.filter(|text| !text.is_empty());
        parts.push(kind_of(text.as_deref().unwrap_or_default()), text);
    }
    parts
}
