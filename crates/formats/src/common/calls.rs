//! What readers share in making a sighting.

use runlake_json::json::{Json, readable};

use crate::id::{Id, is_strong};
use crate::reader::Output;
use crate::rows::{Money, Sighting, TieKind, Traits, Trust};
use crate::text::Text;

/// What providers call the tier that has no price of its own.
const STANDARD_TIERS: [&str; 7] = [
    "unspecified",
    "",
    "default",
    "auto",
    "standard",
    "on_demand",
    "standard_only",
];

/// A service tier in our words, unless it is the standard one.
pub(crate) fn service_tier(name: Option<&str>, output: &mut Output) -> Option<Text> {
    let name = name
        .filter(|name| !STANDARD_TIERS.contains(name))?
        .to_lowercase();
    // Google writes `ON_DEMAND_FLEX` and `SERVICE_TIER_FLEX`.
    let name = ["on_demand_", "service_tier_", "traffic_type_"]
        .iter()
        .find_map(|start| name.strip_prefix(start))
        .unwrap_or(&name);
    (!STANDARD_TIERS.contains(&name)).then(|| output.intern(name))
}

/// The country that inference was kept in, if it was.
pub(crate) fn geography(name: Option<&str>, output: &mut Output) -> Option<Text> {
    name.filter(|name| !["", "global", "not_available"].contains(name))
        .map(|name| output.intern(name))
}

/// A sighting in a provider's own response, without its counts.
pub(crate) fn provider_sighting(
    id: Id,
    response_id: Option<&str>,
    model: Option<Text>,
    output: &mut Output,
) -> Sighting {
    let mut sighting = output.stamp.sighting(id, model);
    sighting.trust = Trust::Provider;
    sighting.response_id = response_id.map(String::from);
    tie_by_weak_id(&mut sighting);
    tie_to_other_logs(&mut sighting, output);
    sighting
}

/// Lets a response that has no id be one call with a span that has none either. `sighting` must have its counts.
pub(crate) fn tie_if_unnamed(sighting: &mut Sighting, is_response: bool) {
    if sighting.response_id.is_none() && sighting.total().is_some() {
        let side = Id::of([u8::from(is_response)]);
        sighting.ties.add(TieKind::Unnamed, Id::of("unnamed"), side);
    }
}

/// A record without an id is another document in a log that begins elsewhere. This lets the two be one call.
pub(crate) fn tie_to_other_logs(sighting: &mut Sighting, output: &mut Output) {
    if output.arrival.follows.is_some() {
        let record = output.record.json.raw();
        let content = output.derive_from_text("content", || Id::of(readable(record, usize::MAX)));
        sighting
            .ties
            .add(TieKind::Overlap, content, Id::of(&*output.arrival.log));
        sighting.follows = output.arrival.follows.clone();
    }
}

/// Makes `sighting` one of a request that failed. What `status` and `kind` do not give is looked for in `message`.
pub(crate) fn mark_failed(
    sighting: &mut Sighting,
    status: Json,
    kind: Json,
    message: &str,
    output: &mut Output,
) {
    let (status, kind) = output.derive_from_text("failure", || {
        let words = || {
            message
                .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
                .filter(|word| !word.is_empty())
                .take(6)
        };
        let is_status = |status: &i64| (400..600).contains(status);
        let status = status
            .count()
            .filter(is_status)
            .or_else(|| words().filter_map(|word| word.parse().ok()).find(is_status));
        let is_class = |word: &&str| {
            ["Error", "Exception"]
                .iter()
                .any(|end| word.ends_with(end) && word != end)
        };
        let named = kind.str().map(String::from).filter(|kind| !kind.is_empty());
        (
            status,
            named
                .or_else(|| words().find(is_class).map(String::from))
                .filter(|kind| is_word(kind)),
        )
    });
    sighting.status = status;
    sighting.error_kind = kind.map(|kind| output.intern(&kind));
    sighting.traits.add(Traits::FAILED);
    super::tokens::Tokens::default().write_to(sighting);
    // Some gateways estimate the input of a failed request.
    let record = output.record.json;
    output.pass_over(record);
}

/// Whether `text` is one word of a program's, and so nothing that a user wrote.
fn is_word(text: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
    (1..=64).contains(&text.len()) && text.bytes().all(is_plain)
}

/// The `stop_reason` of a call, from the value that `find` gives. The sums have no use for it.
pub(crate) fn stop_reason(
    find: impl FnOnce() -> Option<String>,
    output: &mut Output,
) -> Option<Text> {
    if !output.wants_usage_rows() {
        return None;
    }
    let reason =
        output.derive_from_text("stop_reason", || find().filter(|reason| is_word(reason)))?;
    Some(output.intern(&reason))
}

/// Why the reply in a provider's `response` ended, or in a framework's copy of one.
pub(crate) fn stop_reason_in(response: Json) -> Option<String> {
    const NAMES: [&str; 4] = ["stop_reason", "finish_reason", "stopReason", "finishReason"];
    let generation = response.get("generations").first().first();
    let owners = [
        response,
        response.first_of(&["choices", "candidates"]).first(),
        generation.get("generation_info"),
        response.get("llm_output"),
        response.first(),
    ];
    let stated = owners
        .into_iter()
        .find_map(|owner| owner.first_of(&NAMES).str());
    // The Responses API has a status, and a reason only for a reply that was cut short.
    let status = || {
        let reason = response
            .get("incomplete_details")
            .get("reason")
            .or(response.get("status"));
        let has_ended = response.get("object").is("response")
            && !reason.is("in_progress")
            && !reason.is("queued");
        has_ended.then(|| reason.str()).flatten()
    };
    stated.or_else(status).map(String::from)
}

/// A cost that a source works out itself. It writes 0 where it has no price.
pub(crate) fn estimated_cost(cost: Json) -> Option<Money> {
    cost.number()
        .filter(|cost| *cost != 0.0)
        .and_then(Money::from_usd)
}

pub(crate) fn tie_by_weak_id(sighting: &mut Sighting) {
    if let Some(weak) = sighting.response_id.as_deref().filter(|id| !is_strong(id)) {
        sighting
            .ties
            .add(TieKind::WeakId, Id::of("weak").and(weak), Id::default());
    }
}
