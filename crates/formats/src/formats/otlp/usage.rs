//! The call that a span or log event reports, in any dialect.

use std::borrow::Cow;

use runlake_json::json::Parsed;

use super::attributes::opened;
use super::dialects::{Field, Fields, INPUT_EXCLUDES_CACHE};
use crate::common::calls::{geography, service_tier, stop_reason, stop_reason_in};
use crate::common::echoed::Echoed;
use crate::common::tokens::{Counts, Tokens, other_counts, sum};
use crate::formats::{anthropic, langfuse};
use crate::id::Id;
use crate::reader::{Output, hosts};
use crate::rows::{Flags, Money, Sighting, TieKind};

/// `scope` is the instrumentation scope's name.
pub(super) fn tokens(fields: &Fields, scope: &str, output: &Output) -> Tokens {
    let counts = Counts {
        input: fields
            .get(Field::Input)
            .or(fields.get(Field::UncachedInput)),
        output: fields
            .get(Field::Output)
            .or(fields.get(Field::AnswerOutput)),
        cache_read: fields.get(Field::CacheRead),
        cache_write: fields.get(Field::CacheWrite),
        cache_write_1h: fields.get(Field::CacheWrite1h),
        reasoning: fields.get(Field::Reasoning),
    };
    let mut tokens = counts.read();
    if tokens.total().is_none()
        && let Some(usage) = fields.get(Field::Usage).text()
    {
        return langfuse::tokens(Parsed::new(&usage).root());
    }
    if fields.get(Field::CacheLifetime).is("1h") {
        tokens.cache_write_1h = tokens.cache_write_1h.or(tokens.cache_write);
    }
    tokens.input = sum(tokens.input, fields.get(Field::ToolInput).count());
    if fields.get(Field::AnswerOutput).is_some() {
        tokens = tokens.with_reasoning_added();
    }
    if !fields.get(Field::Input).is_some() {
        return tokens.with_cache_added();
    }
    if let Some(raw) = tokens_in_provider_metadata(fields, tokens) {
        return raw;
    }

    let total = fields.get(Field::Total);
    let is_gemini = fields
        .name(Field::Model)
        .is_some_and(|model| model.contains("gemini"));
    let unexplained = total
        .count()
        .zip(tokens.total())
        .map(|(total, known)| total - known);
    if is_gemini
        && tokens.reasoning.is_none()
        && unexplained > Some(0)
        && unexplained != tokens.cache_read
    {
        // Some instrumentations show Gemini's thoughts only in the total.
        tokens.reasoning = unexplained;
    }
    let is_named = output
        .settings
        .input_excludes_cache
        .iter()
        .any(|name| name == scope);
    if is_named || INPUT_EXCLUDES_CACHE.contains(&scope) {
        tokens = tokens.with_cache_added();
        tokens.flags.set(
            Flags::CACHE_ADDED,
            sum(tokens.cache_read, tokens.cache_write) > Some(0),
        );
    }
    tokens.corrected(total)
}

/// Version 5 of the Vercel AI SDK passes on Anthropic's input count without the cache, beside the raw usage.
fn tokens_in_provider_metadata(fields: &Fields, stated: Tokens) -> Option<Tokens> {
    let text = fields.get(Field::ProviderMetadata).str()?;
    let metadata = Parsed::new(&text);
    let usage = metadata.root().get("anthropic").get("usage");
    let raw = anthropic::tokens(usage);
    let is_same_call = raw.input.is_some()
        && (raw.input == stated.input || usage.get("input_tokens").count() == stated.input);
    is_same_call.then_some(Tokens {
        output: stated.output,
        reasoning: stated.reasoning.or(raw.reasoning),
        ..raw
    })
}

/// A sighting with all that the attributes say.
pub(super) fn sighting(id: Id, fields: &Fields, tokens: Tokens, output: &mut Output) -> Sighting {
    let model = fields
        .name(Field::Model)
        .or(fields.name(Field::ModelBelow))
        .map(|model| output.intern(&model));
    let mut sighting = output.stamp.sighting(id, model);
    tokens.write_to(&mut sighting);
    let port = fields.name(Field::Port).unwrap_or_default();
    let host = fields
        .name(Field::Address)
        .and_then(|address| hosts::by_address(&format!("{address}:{port}")));
    let named = || fields.name(Field::Provider).map(|name| provider(&name));
    sighting.provider = host
        .map(String::from)
        .or_else(named)
        .map(|name| output.intern(&name));
    sighting.inference_geo = geography(fields.name(Field::Geography).as_deref(), output);
    sighting.web_searches = fields.get(Field::WebSearches).count();
    let media = [
        ("input_audio_tokens", Field::InputAudio),
        ("output_audio_tokens", Field::OutputAudio),
        ("input_image_tokens", Field::InputImage),
        ("output_image_tokens", Field::OutputImage),
        ("input_video_tokens", Field::InputVideo),
        ("output_video_tokens", Field::OutputVideo),
    ];
    sighting.other_counts =
        other_counts(media.map(|(name, field)| (name, fields.get(field).count())));
    let speed = fields.name(Field::Speed).filter(|speed| speed == "fast");
    sighting.service_tier = service_tier(speed.or(fields.name(Field::Tier)).as_deref(), output);
    sighting.response_id = fields.name(Field::ResponseId).map(Cow::into_owned);
    if fields
        .get(Field::Response)
        .or(fields.get(Field::ProviderMetadata))
        .is_string()
    {
        output
            .derive_from_text("response", || echoed(fields))
            .fill(&mut sighting, output);
    }
    let reason = stop_reason(|| stated_reason(fields), output);
    sighting.stop_reason = reason.or(sighting.stop_reason.take());
    sighting.request_id = fields.name(Field::RequestId).map(Cow::into_owned);
    sighting.reported_cost = reported_cost(fields).and_then(Money::from_usd);
    crate::common::calls::tie_by_weak_id(&mut sighting);
    output.identify_host(&mut sighting);
    sighting
}

fn stated_reason(fields: &Fields) -> Option<String> {
    let reasons = opened(fields.get(Field::StopReason));
    if let Some(reason) = reasons.json().first().or(reasons.json()).str() {
        // Semantic Kernel writes the name of a Python constant.
        return Some(match reason.strip_prefix("FinishReason.") {
            Some(constant) => constant.to_lowercase(),
            None => reason.into(),
        });
    }
    let reply = fields.get(Field::OutputMessages);
    let may_say = memchr::memmem::find(reply.raw().as_bytes(), b"_reason").is_some();
    may_say
        .then(|| stop_reason_in(opened(reply).json()))
        .flatten()
}

/// Lets an agent's log event be one call with a span that lacks the counts to show it.
pub(super) fn tie_by_time(sighting: &mut Sighting, fields: &Fields) {
    if let Some((session, model)) = fields.name(Field::Session).zip(sighting.model.clone()) {
        sighting.ties.add(
            TieKind::During,
            Id::of("during").and(&*session).and(&*model),
            Id::default(),
        );
    }
}

/// A provider's name without the API that Vercel adds to it, as in `openai.responses`.
fn provider(name: &str) -> String {
    let apis = [
        "responses",
        "chat",
        "completion",
        "embedding",
        "messages",
        "generative-ai",
        "image",
    ];
    let bare = name
        .rsplit_once('.')
        .filter(|(_, api)| apis.contains(api))
        .map_or(name, |(bare, _)| bare);
    bare.to_lowercase()
}

fn echoed(fields: &Fields) -> Echoed {
    let response = fields.get(Field::Response).str().unwrap_or_default();
    let mut echoed = Echoed::from_response(Parsed::new(&response).root());
    let metadata = fields
        .get(Field::ProviderMetadata)
        .str()
        .unwrap_or_default();
    for (_, of_provider) in Parsed::new(&metadata).root().entries() {
        echoed.add(of_provider);
    }
    echoed
}

fn reported_cost(fields: &Fields) -> Option<f64> {
    fields.get(Field::Cost).number().or_else(|| {
        let text = fields.get(Field::Costs).text()?;
        let costs = Parsed::new(&text);
        let parts = costs.root().entries().filter_map(|(_, cost)| cost.number());
        costs
            .root()
            .get("total")
            .number()
            .or(parts.reduce(|sum, cost| sum + cost))
    })
}
