//! The provider's response, where a trace or a gateway keeps a copy of it. It is no format, and several use it.

use std::borrow::Cow;

use runlake_json::json::Json;
use serde::{Deserialize, Serialize};

use super::{anthropic, bedrock, gemini, openai};
use crate::common::calls::{geography, service_tier, stop_reason, stop_reason_in};
use crate::common::embedded::Embedded;
use crate::common::langchain::Details;
use crate::common::tokens::{Counts, Tokens, sum};
use crate::id::is_strong;
use crate::reader::Output;
use crate::rows::{Flags, Sighting};
use crate::text::Text;

/// Where a response, or a framework's wrapping of one, has the provider's id.
const RESPONSE_IDS: [&str; 7] = [
    "/id",
    "/response_id",
    "/responseId",
    "/llm_output/id",
    "/generations/0/0/message/kwargs/response_metadata/id",
    "/raw/id",
    "/0/id",
];

/// Where the SDKs of AWS put the id of the request.
const REQUEST_IDS: [&str; 3] = [
    "/ResponseMetadata/RequestId",
    "/$metadata/requestId",
    "/generations/0/0/message/kwargs/response_metadata/ResponseMetadata/RequestId",
];

/// Where the object with the usage and the model may be. The first is the response itself.
const BODIES: [&str; 9] = [
    "",
    "/llm_output",
    "/generations/0/0/message/kwargs",
    "/generations/0/0/message",
    "/raw",
    "/0",
    // Haystack.
    "/replies/0/meta",
    "/replies/0/_meta",
    "/meta/0",
];

const USAGE_NAMES: [&str; 4] = ["usage", "usage_metadata", "usageMetadata", "token_usage"];

/// What the copies of the provider's response say, which the record may otherwise leave out.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Echoed {
    id: Option<String>,
    request_id: Option<String>,
    model: Option<String>,
    tier: Option<String>,
    geography: Option<String>,
    cache_write_1h: Option<i64>,
    web_searches: Option<i64>,
    stop_reason: Option<String>,
    tokens: Tokens,
    other_counts: Option<Text>,
}

/// The counts of a usage object in any provider's or framework's shape, and those that have rates of their own.
pub(super) fn read_usage(usage: Json) -> (Tokens, Option<Text>) {
    let has = |names: &[&str]| usage.first_of(names).exists();
    let total = usage.first_of(&["total_tokens", "totalTokens"]);
    let details = Details::of_usage(usage);
    if gemini::is_usage(usage) {
        return (gemini::tokens(usage), gemini::media(usage));
    }
    if has(&["cacheReadInputTokens", "cacheWriteInputTokens"]) {
        return (bedrock::tokens(usage), None);
    }
    if details.exist() {
        let tokens = details.tokens(usage.get("input_tokens"), usage.get("output_tokens"));
        return (tokens.corrected(total), details.media());
    }
    if has(&[
        "prompt_tokens_details",
        "input_tokens_details",
        "input_token_details",
    ]) {
        return (openai::tokens(usage), openai::media(Json::default(), usage));
    }
    // Anthropic gives no total. A framework that adds one has added the cache to the input too, or the total shows it.
    let is_anthropics =
        !total.is_some() && has(&["cache_read_input_tokens", "cache_creation_input_tokens"]);
    if is_anthropics && has(&["input_tokens"]) {
        return (anthropic::tokens(usage), None);
    }
    let counts = Counts {
        input: usage.first_of(&[
            "input_tokens",
            "prompt_tokens",
            "inputTokens",
            "promptTokens",
        ]),
        output: usage.first_of(&[
            "output_tokens",
            "completion_tokens",
            "outputTokens",
            "completionTokens",
        ]),
        cache_read: usage.first_of(&[
            "cache_read_input_tokens",
            "cache_read_tokens",
            "cached_tokens",
            "cachedInputTokens",
            "prompt_cache_hit_tokens",
        ]),
        cache_write: usage.first_of(&["cache_creation_input_tokens", "cache_write_tokens"]),
        cache_write_1h: usage
            .get("cache_creation_input_tokens_above_1hr")
            .or(usage.pointer("/cache_creation/ephemeral_1h_input_tokens")),
        reasoning: usage
            .first_of(&["reasoning_tokens", "reasoningTokens"])
            .or(openai::details(usage).1.get("reasoning_tokens")),
    };
    let tokens = counts.read();
    let tokens = if is_anthropics {
        tokens.with_cache_added()
    } else {
        tokens.corrected(total)
    };
    (tokens, None)
}

impl Echoed {
    pub(super) fn from_response(response: Json) -> Self {
        let mut echoed = Self::default();
        echoed.add(response);
        echoed
    }

    pub(super) fn add(&mut self, response: Json) {
        if !response.is_object() && !response.is_array() {
            return;
        }
        let first_at = |pointers: &[&str]| {
            pointers
                .iter()
                .find_map(|pointer| response.pointer(pointer).str())
        };
        let mut bodies = BODIES.iter().map(|pointer| response.pointer(pointer));
        let body = bodies.find(|body| body.first_of(&USAGE_NAMES).entries().next().is_some());
        let body = body.unwrap_or(response.get("llm_output").or(response));
        let usage = body.first_of(&USAGE_NAMES);
        let tier = body.first_of(&["service_tier", "serviceTier"]);
        // A prompt router on Bedrock names the model that it chose.
        let routed = body.pointer("/trace/promptRouter/invokedModelId");
        let model =
            routed.or(body.first_of(&["model", "model_name", "modelVersion", "model_version"]));
        for (slot, value) in [
            (
                &mut self.id,
                first_at(&RESPONSE_IDS).filter(|id| is_strong(id)),
            ),
            (&mut self.request_id, first_at(&REQUEST_IDS)),
            (&mut self.model, model.str().filter(|_| usage.is_object())),
            (&mut self.tier, tier.get("type").or(tier).str()),
        ] {
            *slot = slot.take().or(value.map(Cow::into_owned));
        }
        self.stop_reason = self.stop_reason.take().or_else(|| stop_reason_in(response));
        self.add_usage(usage);
        // smolagents keeps the provider's response as its `repr`.
        if response.get("raw").is_string() {
            self.add(Embedded::with_python(response.get("raw")).json());
        }
    }

    pub(super) fn add_usage(&mut self, usage: Json) {
        if !usage.is_object() {
            return;
        }
        let text = |name| usage.get(name).str().map(Cow::into_owned);
        let speed = text("speed").filter(|speed| speed == "fast");
        self.tier = speed.or(self.tier.take()).or(text("service_tier"));
        self.geography = self.geography.take().or(text("inference_geo"));
        let searches = usage.pointer("/server_tool_use/web_search_requests");
        let searches = searches.or(usage.pointer("/prompt_tokens_details/web_search_requests"));
        self.web_searches = self.web_searches.or(searches.count());
        let (tokens, other_counts) = read_usage(usage);
        self.add_tokens(tokens, other_counts);
    }

    pub(super) fn add_tokens(&mut self, tokens: Tokens, other_counts: Option<Text>) {
        self.cache_write_1h = self.cache_write_1h.or(tokens.cache_write_1h);
        self.other_counts = self.other_counts.take().or(other_counts);
        if self.tokens.is_zero() {
            self.tokens = tokens;
        } else if let Some(both) = completed(tokens, self.tokens) {
            self.tokens = both;
        }
    }

    /// The counts that a record has `stated`, with what the response adds to them. `None` if it adds nothing that can
    /// be trusted, since it has no counts or they are of another call.
    pub(super) fn complete(&self, stated: Tokens) -> Option<Tokens> {
        completed(stated, self.tokens)
    }

    pub(super) fn has_id(&self) -> bool {
        self.id.is_some() || self.request_id.is_some()
    }

    pub(super) fn tokens(&self) -> Tokens {
        self.tokens
    }

    pub(super) fn fill(self, sighting: &mut Sighting, output: &mut Output) {
        sighting.response_id = sighting.response_id.take().or(self.id);
        sighting.request_id = sighting.request_id.take().or(self.request_id);
        if let Some(model) = self.model
            && (sighting.model.is_none()
                || sighting.flags.has(Flags::MODEL_GIVEN)
                || sighting.names_profile())
        {
            sighting.model = Some(output.intern(bedrock::model_in_arn(&model)));
            sighting.flags.set(Flags::MODEL_GIVEN, false);
        }
        sighting.service_tier = sighting
            .service_tier
            .take()
            .or(service_tier(self.tier.as_deref(), output));
        sighting.inference_geo = sighting
            .inference_geo
            .take()
            .or(geography(self.geography.as_deref(), output));
        let reason = stop_reason(|| self.stop_reason, output);
        sighting.stop_reason = sighting.stop_reason.take().or(reason);
        sighting.cache_write_1h = sighting.cache_write_1h.or(self.cache_write_1h);
        sighting.web_searches = sighting.web_searches.or(self.web_searches);
        sighting.other_counts = sighting.other_counts.take().or(self.other_counts);
    }
}

/// `better` with the parts that only `stated` has, if both are of one call.
fn completed(stated: Tokens, better: Tokens) -> Option<Tokens> {
    if better.is_zero() {
        return None;
    }
    if stated.total().unwrap_or(0) == 0 {
        return Some(better);
    }
    let cache = sum(better.cache_read, better.cache_write).unwrap_or(0);
    let lacks_cache = cache > 0 && sum(stated.input, Some(cache)) == better.input;
    if stated.input != better.input && !lacks_cache {
        return None;
    }
    let mut flags = better.flags;
    flags.add(Flags(
        stated.flags.0 & (Flags::CACHE_ADDED.0 | Flags::REASONING_ADDED.0),
    ));
    if lacks_cache {
        flags.add(Flags::CACHE_ADDED);
    }
    // Thoughts that the response leaves out explain its total.
    if stated.output > better.output && stated.flags.has(Flags::REASONING_ADDED) {
        flags.set(Flags::TOTAL_MISMATCH, false);
    }
    Some(Tokens {
        input: better.input,
        output: better.output.max(stated.output),
        cache_read: better.cache_read.max(stated.cache_read),
        cache_write: better.cache_write.max(stated.cache_write),
        cache_write_1h: better.cache_write_1h.max(stated.cache_write_1h),
        reasoning: better.reasoning.max(stated.reasoning),
        flags,
    })
}
