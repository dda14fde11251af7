//! The sightings in Qwen Code's lines.
//!
//! A call is a line of telemetry, and again the reply that follows it. The two share no id, and pair by their counts. The
//! telemetry of a sub-agent's call is in its parent's log.

use std::borrow::Cow;

use runlake_json::json::Json;

use super::{Context, claim, line_id};
use crate::common::calls::mark_failed;
use crate::common::tokens::{Counts, Tokens};
use crate::id::Id;
use crate::reader::{CallLink, Output};
use crate::rows::{Claim, Sighting, TieKind, Trust};

fn event(line: Json<'_>) -> Json<'_> {
    line.get("systemPayload").get("uiEvent")
}

pub(super) fn is_response(line: Json) -> bool {
    is_named(event(line), "api_response")
}

/// The whole name is such as `qwen-code.api_response`.
fn is_named(event: Json, name: &str) -> bool {
    event
        .get("event.name")
        .str()
        .is_some_and(|whole| whole.ends_with(name))
}

/// `names` are those of the input, the output, the cache, the thoughts and the total.
fn tokens(owner: Json, names: [&str; 5]) -> Tokens {
    let [input, output, cache_read, reasoning, total] = names.map(|name| owner.get(name));
    let counts = Counts {
        input,
        output,
        cache_read,
        reasoning,
        ..Counts::default()
    };
    let mut tokens = counts.read();
    // Gemini's output leaves the thoughts out. Other servers' has them, and their count may be Qwen Code's own guess.
    let with_thoughts = tokens.with_reasoning_added();
    if total.count() == with_thoughts.total() {
        return with_thoughts;
    }
    tokens.reasoning = tokens.reasoning.min(tokens.output);
    tokens.checked(if total.count() == Some(0) {
        Json::default()
    } else {
        total
    })
}

pub(super) fn read(line: Json, session: &str, context: &Context, output: &mut Output) {
    let (event, usage) = (event(line), line.get("usageMetadata"));
    let model = output.name(event.or(line).get("model"));
    let mut sighting = output.stamp.sighting(line_id(line), model);
    sighting.claim = claim(line);
    sighting.duration_ms = event.get("duration_ms").count();
    sighting
        .ties
        .add(TieKind::Session, Id::of(session), Id::default());
    if is_response(line) {
        read_telemetry(event, sighting, output);
    } else if is_named(event, "api_error") {
        let error = event
            .first_of(&["error_message", "error"])
            .text()
            .unwrap_or_default();
        mark_failed(
            &mut sighting,
            event.get("status_code"),
            event.get("error_type"),
            &error,
            output,
        );
        output.add_sighting(sighting);
    } else if usage.is_object() {
        let names = [
            "promptTokenCount",
            "candidatesTokenCount",
            "cachedContentTokenCount",
            "thoughtsTokenCount",
            "totalTokenCount",
        ];
        let used = tokens(usage, names);
        if used.is_zero() {
            return;
        }
        used.write_to(&mut sighting);
        if context.has_telemetry {
            sighting.trust = Trust::Hearsay;
        }
        output.account_for_usage(usage, &mut sighting);
        output.pass_over(line);
        output.record.call = CallLink::Through(sighting.id);
        output.add_sighting(sighting);
    } else {
        // Compressions give the size of the context, and the results of sub-agents their sums.
        output.pass_over(line);
    }
}

fn read_telemetry(event: Json, mut sighting: Sighting, output: &mut Output) {
    let names = [
        "input_token_count",
        "output_token_count",
        "cached_content_token_count",
        "thoughts_token_count",
        "total_token_count",
    ];
    let used = tokens(event, names);
    if used.is_zero() {
        return;
    }
    used.write_to(&mut sighting);
    sighting.source = output.intern("qwen_code/telemetry");
    sighting.response_id = event.get("response_id").name().map(Cow::into_owned);
    // The reply knows whether the call is a sub-agent's.
    sighting.claim = sighting.claim.max(Claim::Branch);
    output.account_for(event, &mut sighting);
    output.add_sighting(sighting);
}
