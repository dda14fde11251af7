//! Anthropic messages, stream events and batch results. Transcripts hold the same `usage` and content.

use std::borrow::Cow;

use super::output::{invocation, joined, preview};
use super::tokens::Counts;
use super::{Format, Head, Output, Trail};
use crate::id::Id;
use crate::schema::{Call, Flags};
use crate::text::Text;
use runlake_models::json::{Json, Parsed};

const STREAM_EVENTS: [&str; 6] = [
    "message_start",
    "message_delta",
    "message_stop",
    "content_block_start",
    "content_block_delta",
    "content_block_stop",
];

pub(super) struct Anthropic;

fn is_batch_line(record: Json) -> bool {
    record.get("custom_id").exists() && record.get("result").get("type").is_string()
}

fn message(record: Json<'_>) -> Json<'_> {
    record
        .get("result")
        .get("message")
        .or(record.get("message"))
        .or(record)
}

impl Format for Anthropic {
    fn name(&self) -> &'static str {
        "anthropic"
    }

    fn types(&self) -> (&'static str, &'static [&'static str]) {
        ("type", &["message"])
    }

    fn recognises(&self, record: Json) -> bool {
        let kind = record.get("type");
        (kind.is("message") && record.get("usage").is_object())
            || STREAM_EVENTS.iter().any(|event| kind.is(event))
            || is_batch_line(record)
    }

    fn id<'a>(&self, record: Json<'a>) -> Option<Cow<'a, str>> {
        message(record).get("id").name()
    }

    /// A `message_delta` names no call: it amends the `message_start` before it.
    fn follow(&self, record: Json, _doc_id: Id, trail: &mut Trail) -> Option<Text> {
        trail.with(|start: &mut Option<Text>| {
            if record.get("type").is("message_start") {
                let [id, model, usage] = ["id", "model", "usage"].map(|field| {
                    Some(message(record).get(field).raw())
                        .filter(|raw| !raw.is_empty())
                        .unwrap_or("null")
                });
                *start = Some(
                    runlake_models::json::minify(
                        &format!(r#"{{"id":{id},"model":{model},"usage":{usage}}}"#),
                        usize::MAX,
                    )
                    .into(),
                );
            }
            start
                .clone()
                .filter(|_| record.get("type").is("message_delta"))
        })
    }

    fn read<'a>(&self, record: Json<'a>, output: &mut Output<'a, '_>) {
        let is_batch = is_batch_line(record);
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
        let context = output.arrival.context.clone();
        let start = Parsed::new(context.as_deref().unwrap_or_default());
        let named = start.root().or(message);
        let id = named
            .get("id")
            .name()
            .map_or_else(|| output.stamp.doc_id.to_string(), Cow::into_owned);
        let batch = is_batch.then(|| output.share("batch"));
        read_calls(
            id,
            named.get("model"),
            &[message.get("usage"), start.root().get("usage")],
            output,
            |call, _| {
                call.service_tier = batch.clone().or(call.service_tier.take());
            },
        );
        if !output.wants_text() {
            return;
        }
        for block in message.get("content").items() {
            if let Some((id, name)) = block.get("id").name().zip(output.name(block.get("name"))) {
                output
                    .rows
                    .tool_calls
                    .add(output.stamp.tool_call(id, Some(name)));
            }
        }
        match content_text(message.get("content")) {
            Some(text) => output.chat(message.get("id").name(), "assistant", Some(text), 0),
            None => output.describe(
                record
                    .get("result")
                    .get("type")
                    .str()
                    .map(|outcome| format!("batch request {outcome}").into()),
                None,
            ),
        }
    }
}

/// Emits the response's call and one for each iteration that is billed apart. Each field comes from
/// the first of `usages` that has it. `amend` sees each call, and whether it is the response's own.
pub(super) fn read_calls(
    id: String,
    model: Json,
    usages: &[Json],
    output: &mut Output,
    amend: impl Fn(&mut Call, bool),
) {
    let field = |name: &str| {
        usages
            .iter()
            .map(|usage| usage.get(name))
            .find(|value| value.is_some())
            .unwrap_or_default()
    };
    let tier = field("speed")
        .str()
        .filter(|speed| speed == "fast")
        .or(field("service_tier")
            .str()
            .filter(|tier| tier != "standard"));
    let tier = tier.map(|tier| output.share(&tier));
    let mut fallback = false;
    for (index, iteration) in field("iterations").items().enumerate() {
        let kind = iteration.get("type");
        fallback |= kind.is("fallback_message");
        let apart = kind.is("advisor_message") || kind.is("compaction");
        let model = iteration.get("model").or(model);
        if let Some(mut call) = apart
            .then(|| {
                call(
                    format!("{id}#{index}"),
                    model,
                    |name| iteration.get(name),
                    output,
                )
            })
            .flatten()
        {
            call.service_tier = tier.clone();
            amend(&mut call, false);
            output.rows.calls.add(call);
        }
    }
    if let Some(mut call) = call(id, model, field, output) {
        call.service_tier = tier;
        call.web_searches = field("server_tool_use").get("web_search_requests").count();
        call.flags.set(Flags::FALLBACK, fallback);
        amend(&mut call, true);
        output.rows.calls.add(call);
    }
}

fn call<'a>(
    id: String,
    model: Json,
    field: impl Fn(&str) -> Json<'a>,
    output: &mut Output,
) -> Option<Call> {
    let counts = Counts {
        input: field("input_tokens"),
        output: field("output_tokens"),
        cache_read: field("cache_read_input_tokens"),
        cache_write: field("cache_creation_input_tokens"),
        cache_write_1h: field("cache_creation").get("ephemeral_1h_input_tokens"),
        reasoning: field("output_tokens_details").get("thinking_tokens"),
    };
    let mut tokens = counts.read();
    if tokens.cache_write.is_none() {
        tokens.cache_write = super::tokens::sum(
            field("cache_creation")
                .get("ephemeral_5m_input_tokens")
                .count(),
            tokens.cache_write_1h,
        );
    }
    let tokens = Some(tokens.with_cache_added()).filter(|tokens| !tokens.is_zero())?;
    let model = output.name(model);
    Some(output.stamp.call(id, model, tokens))
}

/// The text of a message's `content`, which is a string or a list of blocks.
pub(super) fn content_text(content: Json) -> Option<String> {
    let block_text = |block: Json| match block.get("type").raw().trim_matches('"') {
        "text" | "thinking" => block
            .first_of(&["text", "thinking"])
            .text()
            .map(Cow::into_owned),
        "tool_use" | "server_tool_use" => Some(invocation(block.get("name"), block.get("input"))),
        "tool_result" => preview(
            block
                .get("content")
                .first()
                .get("text")
                .or(block.get("content")),
        ),
        other => Some(format!("[{other}]")),
    };
    content
        .str()
        .map(Cow::into_owned)
        .or_else(|| joined(content.items().filter_map(block_text)))
}
