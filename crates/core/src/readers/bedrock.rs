//! Bedrock Converse responses. The body names no call, time or model; an SDK's dump adds the first two.

use std::borrow::Cow;

use super::output::{invocation, joined};
use super::tokens::Counts;
use super::{Format, Head, Output};
use runlake_models::json::Json;

pub(super) struct Bedrock;

impl Format for Bedrock {
    fn name(&self) -> &'static str {
        "bedrock"
    }

    fn recognises(&self, record: Json) -> bool {
        record.get("stopReason").exists() && record.get("usage").get("inputTokens").exists()
    }

    fn id<'a>(&self, record: Json<'a>) -> Option<Cow<'a, str>> {
        record
            .get("ResponseMetadata")
            .get("RequestId")
            .or(record.get("$metadata").get("requestId"))
            .name()
    }

    fn read<'a>(&self, record: Json<'a>, output: &mut Output<'a, '_>) {
        let date = record.pointer("/ResponseMetadata/HTTPHeaders/date").str();
        let created_at = date.and_then(|date| {
            Some(
                chrono::DateTime::parse_from_rfc2822(&date)
                    .ok()?
                    .to_utc()
                    .into(),
            )
        });
        output.head(Head {
            record_type: Some("converse".into()),
            created_at,
            ..Head::default()
        });
        let usage = record.get("usage");
        let counts = Counts {
            input: usage.get("inputTokens"),
            output: usage.get("outputTokens"),
            cache_read: usage.get("cacheReadInputTokens"),
            cache_write: usage.get("cacheWriteInputTokens"),
            cache_write_1h: usage
                .get("cacheDetails")
                .items()
                .find(|part| part.get("ttl").is("1h"))
                .unwrap_or_default()
                .get("inputTokens"),
            ..Counts::default()
        };
        let tokens = counts
            .read()
            .with_cache_added()
            .checked(usage.get("totalTokens"));
        if !tokens.is_zero() {
            let id = self
                .id(record)
                .map_or_else(|| output.stamp.doc_id.to_string(), Cow::into_owned);
            let model = output.name(record.get("modelId"));
            output.rows.calls.add(output.stamp.call(id, model, tokens));
        }
        if !output.wants_text() {
            return;
        }
        let mut pieces = Vec::new();
        for block in record.pointer("/output/message/content").items() {
            let call = block.get("toolUse");
            if let Some((id, name)) = call
                .get("toolUseId")
                .name()
                .zip(output.name(call.get("name")))
            {
                output
                    .rows
                    .tool_calls
                    .add(output.stamp.tool_call(id, Some(name)));
                pieces.push(invocation(call.get("name"), call.get("input")));
            }
            pieces.extend(block.get("text").text().map(Cow::into_owned));
        }
        output.chat(self.id(record), "assistant", joined(pieces.into_iter()), 0);
    }
}
