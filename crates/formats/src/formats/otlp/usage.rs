//! The call that a span or log event reports, in any dialect.

use std::borrow::Cow;

use runlake_json::json::{Json, Parsed};

use super::attributes::Attributes;
use super::conventions::{self, Part, Provider, WITHOUT_WRITES};
use super::dialects::{FRAMEWORKS, Field};
use super::fields::Fields;
use crate::common::calls::{geography, service_tier, stop_reason, stop_reason_in};
use crate::common::embedded::{Embedded, opened};
use crate::common::langchain::Details;
use crate::common::tokens::{Counts, Tokens, other_counts, sum};
use crate::formats::buckets;
use crate::formats::echoed::Echoed;
use crate::id::Id;
use crate::reader::{Output, has_hint, hosts};
use crate::rows::{Flags, Money, Sighting, TieKind};
use crate::text::Text;

/// What a span or an event says of a call's usage.
#[derive(Default)]
pub(super) struct Usage {
    pub(super) tokens: Tokens,
    echoed: Echoed,
}

impl Usage {
    /// Only `with_response` are counts taken from what the span returned. A chain returns those of the calls below it.
    pub(super) fn read(
        record: Json,
        fields: &Fields,
        with_response: bool,
        output: &mut Output,
    ) -> Self {
        let mut echoed = Echoed::default();
        // Most spans have no copy of the response.
        let replies = [Field::Response, Field::OutputMessages].map(|field| fields.get(field));
        let may_have_counts = |reply: Json| output.is_pruned() || has_hint(reply.raw().as_bytes());
        let has_copy = with_response
            && (replies[0].is_string() || (replies[1].is_string() && may_have_counts(replies[1])));
        let others = [
            Field::ProviderMetadata,
            Field::Usage,
            Field::InputDetails,
            Field::OutputDetails,
        ];
        if has_copy || others.iter().any(|field| fields.get(*field).is_some()) {
            echoed = output.derive_from_text("response", || read_echoed(fields, with_response));
        }
        let tokens = settled(stated_tokens(fields), &echoed, record, fields, output);
        Self { tokens, echoed }
    }
}

/// The counts of the attributes, with what their names show to be missing from them.
fn stated_tokens(fields: &Fields) -> Tokens {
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
        && let Some(usage) = fields.get(Field::UsageBuckets).text()
    {
        return buckets::read(Parsed::new(&usage).root()).0;
    }
    if fields.get(Field::CacheLifetime).is("1h") {
        tokens.cache_write_1h = tokens.cache_write_1h.or(tokens.cache_write);
    }
    tokens.input = sum(tokens.input, fields.get(Field::ToolInput).count());
    if fields.get(Field::AnswerOutput).is_some() {
        tokens = tokens.with_reasoning_added();
    }
    if fields.get(Field::Input).is_some() {
        tokens
    } else {
        tokens.with_cache_added()
    }
}

/// The `stated` counts with what the response and the instrumentation's convention add to them.
fn settled(
    mut stated: Tokens,
    echoed: &Echoed,
    record: Json,
    fields: &Fields,
    output: &Output,
) -> Tokens {
    // The Vercel AI SDK has Bedrock's writes, and no other count, among the provider's own fields.
    if echoed.tokens().output.is_none() {
        stated.cache_write = stated.cache_write.or(echoed.tokens().cache_write);
    }
    match echoed.complete(stated) {
        Some(tokens) => by_convention(tokens, echoed.tokens(), record, fields, output),
        None => by_convention(stated, Tokens::default(), record, fields, output),
    }
}

/// Adds the cache or the thoughts where the total or the instrumentation shows that they were left out. A part that
/// the response has, whose counts are `echoed`, is already where it belongs.
fn by_convention(
    mut tokens: Tokens,
    echoed: Tokens,
    record: Json,
    fields: &Fields,
    output: &Output,
) -> Tokens {
    // Other names say themselves what they include.
    if !fields.get(Field::Input).is_some() || fields.get(Field::AnswerOutput).is_some() {
        return tokens;
    }
    let total = fields.get(Field::Total);
    let name = fields
        .name(Field::Provider)
        .unwrap_or_default()
        .to_lowercase();
    let model = model(fields).unwrap_or_default().to_lowercase();
    let provider = Provider::of_call(&name, &model);
    let part = || {
        provider.map_or(Part::Inside, |provider| {
            conventions::find(record, provider, &name)
        })
    };
    let mut is_assumed = false;
    if provider == Some(Provider::Gemini) {
        tokens = tokens.with_thoughts_of(total);
        // A total is Gemini's own, and settles it. Before Gemini 2.5 there were no thoughts.
        let thinks = !model.contains("gemini-1") && !model.contains("gemini-2.0");
        match (part(), tokens.reasoning) {
            _ if total.is_some()
                || !thinks
                || (echoed.reasoning.is_some() && echoed.reasoning == tokens.reasoning) => {}
            (Part::Apart, Some(1..)) => {
                tokens = tokens.with_reasoning_added();
                tokens.flags.add(Flags::REASONING_ADDED);
            }
            (Part::Apart, None) | (Part::Unknown, Some(1..)) => is_assumed = true,
            _ => {}
        }
    }
    let cache = |tokens: Tokens| sum(tokens.cache_read, tokens.cache_write).unwrap_or(0);
    if cache(tokens) > 0 && cache(echoed) == 0 {
        let scope = record.get("scope").get("name");
        let is_among = |scopes: &[String]| scopes.iter().any(|name| scope.is(name));
        let part = if is_among(output.settings.input_excludes_cache) {
            Part::Apart
        } else if is_among(output.settings.input_includes_cache)
            || provider == Some(Provider::Gemini)
        {
            Part::Inside
        } else {
            part()
        };
        if part == Part::Apart {
            tokens = tokens.with_cache_added();
            tokens.flags.add(Flags::CACHE_ADDED);
        }
        is_assumed |= part == Part::Unknown;
    }
    if provider == Some(Provider::Claude)
        && tokens.cache_read.is_some()
        && tokens.cache_write.unwrap_or(0) == 0
        && echoed.is_zero()
        && let Some(scope) = record.get("scope").get("name").str()
        && WITHOUT_WRITES.iter().any(|start| scope.starts_with(start))
    {
        tokens.flags.add(Flags::CACHE_WRITE_UNKNOWN);
    }
    // The total may share a fault that the response has mended.
    if cache(echoed) == 0 && echoed.reasoning.unwrap_or(0) == 0 {
        tokens = tokens.corrected(total);
    }
    let is_proven =
        tokens.flags.has(Flags::CACHE_ADDED) || tokens.flags.has(Flags::REASONING_ADDED);
    tokens
        .flags
        .set(Flags::INCLUSION_ASSUMED, is_assumed && !is_proven);
    tokens
}

/// The name that the call is priced by.
pub(super) fn model<'a>(fields: &Fields<'a>) -> Option<Cow<'a, str>> {
    let [answered, requested, alias] =
        [Field::Model, Field::RequestedModel, Field::ModelAlias].map(|field| fields.name(field));
    if let Some(routed) = fields.name(Field::RoutedModel)
        && (answered.is_none() || answered == alias)
    {
        // A route has its provider before it, and an alias is often the model's own name.
        return answered
            .or(requested)
            .filter(|name| routed.ends_with(&format!("/{name}")))
            .or(Some(routed));
    }
    // On Bedrock the route decides the rate, and the response names only the model.
    let is_routed = requested
        .as_deref()
        .is_some_and(|model| model.contains("anthropic.claude"));
    if is_routed {
        requested
    } else {
        answered.or(requested)
    }
}

/// A sighting with all that the attributes say.
pub(super) fn sighting(id: Id, fields: &Fields, usage: Usage, output: &mut Output) -> Sighting {
    let model = model(fields)
        .or(fields.name(Field::ModelBelow))
        .map(|model| output.intern(&model));
    let mut sighting = output.stamp.sighting(id, model);
    usage.tokens.write_to(&mut sighting);
    let port = fields.name(Field::Port).unwrap_or_default();
    let address = fields.name(Field::Address);
    let host = address
        .as_ref()
        .and_then(|address| hosts::by_address(&format!("{address}:{port}")));
    let named = || {
        fields
            .name(Field::Provider)
            .map(|name| provider(&name))
            .filter(|name| !FRAMEWORKS.contains(&&**name))
    };
    sighting.provider = host
        .map(String::from)
        .or_else(named)
        .map(|name| output.intern(&name));
    let region = address.as_deref().and_then(hosts::region);
    sighting.inference_geo = geography(fields.name(Field::Geography).as_deref().or(region), output);
    sighting.web_searches = fields.get(Field::WebSearches).count();
    sighting.other_counts = media(fields);
    let speed = fields.name(Field::Speed).filter(|speed| speed == "fast");
    sighting.service_tier = service_tier(speed.or(fields.name(Field::Tier)).as_deref(), output);
    sighting.response_id = fields.name(Field::ResponseId).map(Cow::into_owned);
    sighting.request_id = fields.name(Field::RequestId).map(Cow::into_owned);
    if let Some(text) = fields.get(Field::UsageBuckets).text() {
        let stated = Parsed::new(&text);
        let tier = output.derive_from_text("tier", || {
            buckets::tier(stated.root(), fields.get(Field::Parameters))
        });
        sighting.service_tier = sighting
            .service_tier
            .take()
            .or(service_tier(tier.as_deref(), output));
        let media = buckets::read(stated.root()).1;
        sighting.other_counts = sighting.other_counts.take().or(media);
    }
    usage.echoed.fill(&mut sighting, output);
    let reason = stop_reason(|| stated_reason(fields), output);
    sighting.stop_reason = reason.or(sighting.stop_reason.take());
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

fn read_echoed(fields: &Fields, with_response: bool) -> Echoed {
    let open = |field| Embedded::with_python(fields.get(field));
    let mut echoed = Echoed::default();
    if with_response {
        echoed.add(open(Field::Response).json());
        // A list of messages has no counts, and the id in it is not the response's.
        if has_hint(fields.get(Field::OutputMessages).raw().as_bytes()) {
            echoed.add(open(Field::OutputMessages).json());
        }
    }
    for (_, of_provider) in open(Field::ProviderMetadata).json().entries() {
        echoed.add(of_provider);
    }
    echoed.add_usage(open(Field::Usage).json());
    let details = [Field::InputDetails, Field::OutputDetails].map(open);
    let details = Details {
        inputs: [details[0].json(); 2],
        outputs: [details[1].json(); 2],
    };
    if details.exist() {
        let tokens = details.tokens(fields.get(Field::Input), fields.get(Field::Output));
        echoed.add_tokens(tokens.corrected(fields.get(Field::Total)), details.media());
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

/// The value of `other_counts`.
fn media(fields: &Fields) -> Option<Text> {
    let media = [
        ("input_audio_tokens", Field::InputAudio),
        ("output_audio_tokens", Field::OutputAudio),
        ("input_image_tokens", Field::InputImage),
        ("output_image_tokens", Field::OutputImage),
        ("input_video_tokens", Field::InputVideo),
        ("output_video_tokens", Field::OutputVideo),
        ("cache_audio_read_tokens", Field::CachedAudio),
        ("cache_image_read_tokens", Field::CachedImage),
        ("cache_video_read_tokens", Field::CachedVideo),
    ];

    other_counts(media.map(|(name, field)| (name, fields.get(field).count())))
}

/// The counts and the value of `other_counts` in a copy of a span's `attributes` and `scope`, if that has an input.
/// Whoever made the copy may have found `parts` that it lacks.
pub(crate) fn read_copy(
    copy: Json,
    parts: Tokens,
    output: &Output,
) -> Option<(Tokens, Option<Text>)> {
    let fields = Fields::new(Attributes::new(copy), "", "");
    if !fields.get(Field::Input).is_some() {
        return None;
    }
    let mut stated = stated_tokens(&fields);
    stated.cache_read = stated.cache_read.or(parts.cache_read);
    stated.cache_write = stated.cache_write.or(parts.cache_write);
    stated.cache_write_1h = stated.cache_write_1h.or(parts.cache_write_1h);
    stated.reasoning = stated.reasoning.or(parts.reasoning);
    let tokens = settled(stated, &read_echoed(&fields, false), copy, &fields, output);
    Some((tokens, media(&fields)))
}
