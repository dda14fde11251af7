//! The sightings in pi's entries: replies, summaries, tools that call a model, and entries that are only usage.

use std::borrow::Cow;

use runlake_json::json::Json;
use runlake_json::time::Time;

use super::Context;
use crate::common::calls::{estimated_cost, mark_failed, stop_reason};
use crate::common::tokens::{Counts, Tokens, other_counts};
use crate::id::Id;
use crate::reader::Output;
use crate::rows::Flags;

/// Whether OpenClaw wrote the reply itself, such as a copy of what it has sent to a chat.
pub(super) fn is_bookkeeping(message: Json) -> bool {
    ["openclaw", "clawdbot", "moltbot"]
        .iter()
        .any(|name| message.get("provider").is(name))
}

fn tokens(usage: Json) -> Tokens {
    let mut counts = Counts {
        input: usage.get("input"),
        output: usage.get("output"),
        cache_read: usage.get("cacheRead"),
        cache_write: usage.get("cacheWrite"),
        cache_write_1h: usage.get("cacheWrite1h"),
        reasoning: usage.first_of(&["reasoning", "reasoningTokens"]),
    };
    // OpenClaw then writes zeros.
    if usage.get("cacheTelemetry").get("state").is("unavailable")
        && counts.cache_read.count() == Some(0)
    {
        (counts.cache_read, counts.cache_write) = Default::default();
    }
    counts.read().with_cache_added()
}

pub(super) fn read(entry: Json, context: &Context, output: &mut Output) {
    let owner = entry.get("message").or(entry);
    let usage = owner.get("usage");
    let used = tokens(usage);
    let has_failed = used.is_zero() && owner.get("stopReason").is("error");
    if is_bookkeeping(owner) || (!has_failed && !usage.is_object()) {
        // The counts in an extension's data, a tool's details or a compaction are of other entries, or are sizes.
        return output.pass_over(entry);
    }
    if used.is_zero() && !has_failed {
        // If a later version renames the counts, they are reported.
        return;
    }

    let [last_model, last_provider] = context.model.clone();
    let model = output
        .name(owner.first_of(&["responseModel", "model"]))
        .or(last_model);
    let response_id = owner.get("responseId").name();
    let (start, end) = (owner.get("timestamp").time(), output.stamp.created_at);
    // An entry's own id is short, and the oldest files get theirs only when they are next opened.
    let copies = Id::of("pi")
        .and(response_id.as_deref().unwrap_or_default())
        .and_numbers([
            start.map(|time| time.0),
            end.map(|time| time.0),
            used.input,
            used.output,
        ]);
    let mut sighting = output.stamp.sighting(copies, model);
    sighting.provider = output.name(owner.get("provider")).or(last_provider);
    sighting.response_id = response_id.map(Cow::into_owned);
    if owner.get("role").is("assistant")
        && start.is_some_and(|start| Some(start) <= end && start > Time(0))
    {
        sighting.created_at = start;
        sighting.end_at(end);
    }
    sighting.duration_ms = owner.get("durationMs").count().or(sighting.duration_ms);
    if has_failed {
        let error = owner.get("errorMessage").text().unwrap_or_default();
        mark_failed(
            &mut sighting,
            Json::default(),
            Json::default(),
            &error,
            output,
        );
        return output.add_sighting(sighting);
    }

    used.checked(usage.get("totalTokens"))
        .write_to(&mut sighting);
    sighting
        .flags
        .set(Flags::AGGREGATE, owner.get("role").is("toolResult"));
    sighting.other_counts =
        other_counts([("output_image_tokens", usage.get("imageOutput").count())]);
    sighting.reported_cost = estimated_cost(usage.get("cost").get("total"));
    sighting.stop_reason = stop_reason(|| owner.get("stopReason").str().map(String::from), output);
    output.pass_over(usage.get("cost"));
    output.account_for_usage(usage, &mut sighting);
    output.pass_over(entry);
    output.add_sighting(sighting);
}
