//! What each instrumentation's counts include.
//!
//! By OpenTelemetry's conventions the input includes the cache, and the output includes reasoning. Anthropic and
//! Bedrock count the cache apart, and Gemini its thoughts, and some instrumentations pass those figures on as they are.
//! So this is a fact about a producer, a provider and a version. A span of no row here is flagged where it matters.

use runlake_json::json::Json;

use super::attributes::Attributes;

/// The providers whose own counts leave a part out.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Provider {
    /// Claude on any host.
    Claude,
    /// Any other model on Bedrock.
    Bedrock,
    Gemini,
}

/// Where the cache is, or for Gemini the thoughts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Inside,
    /// It is inside, and only its reads are counted.
    InsideWithoutWrites,
    Apart,
    Unknown,
}

#[derive(Clone, Copy)]
enum When {
    Always,
    /// The scope's version is lower than this.
    Before(&'static str),
    /// The name of the span's provider has this in it.
    Through(&'static str),
    /// The span has its cache counts only under the names from before the conventions had any.
    OldCacheNames,
}

use Part::{Apart, Inside, InsideWithoutWrites, Unknown};
use Provider::{Bedrock, Claude, Gemini};
use When::{Always, Before, OldCacheNames, Through};

const CACHING: &[Provider] = &[Claude, Bedrock];
const ALL: &[Provider] = &[Claude, Bedrock, Gemini];

/// The start of a scope's name, and what holds for it. The first row that fits counts. Each has its evidence above it.
#[rustfmt::skip]
const CONVENTIONS: &[(&str, &[Provider], When, Part)] = &[
    // openlit 1.45.0, `common_chat_logic` in each provider's `utils.py`, and `enrich_llm_span` for ADK.
    ("openlit.instrumentation.anthropic", CACHING, Always, Apart),
    ("openlit.instrumentation.bedrock", CACHING, Always, Apart),
    ("openlit.instrumentation.google_", &[Gemini], Always, Apart),
    ("openlit.instrumentation.vertexai", &[Gemini], Always, Apart),
    ("openlit.instrumentation.", ALL, Always, Inside),
    // Before 1.40.0 it has one scope for all its instrumentations.
    ("openlit.otel.tracing", ALL, Always, Unknown),
    // The npm package openlit 1.15.0, `dist/instrumentation`.
    ("@openlit/instrumentation-anthropic", CACHING, Always, Apart),
    ("@openlit/instrumentation-bedrock", CACHING, Always, Apart),
    ("@openlit/instrumentation-google-", &[Gemini], Always, Apart),
    ("@openlit/instrumentation-vertexai", &[Gemini], Always, Apart),
    ("@openlit/", ALL, Always, Inside),
    // openinference-instrumentation-agno 1.0.15 and 1.2.9, `_model_wrapper.py`. The versions between were not read.
    ("openinference.instrumentation.agno", CACHING, Before("1.0.16"), Apart),
    ("openinference.instrumentation.agno", CACHING, Before("1.2.9"), Unknown),
    ("openinference.instrumentation.agno", CACHING, Through("bedrock"), Unknown),
    ("openinference.instrumentation.agno", &[Gemini], Always, Apart),
    // openinference-instrumentation-bedrock 0.1.59 and 0.1.60, `get_token_counts`.
    ("openinference.instrumentation.bedrock", CACHING, Before("0.1.60"), Apart),
    // openinference-instrumentation-claude-agent-sdk 0.1.12 and 0.1.13, `_extract_usage_and_cost_attributes`.
    ("openinference.instrumentation.claude_agent_sdk", CACHING, Before("0.1.13"), Apart),
    // openinference-instrumentation-crewai 1.1.21, `_normalize_token_usage`.
    ("openinference.instrumentation.crewai", &[Claude], Always, InsideWithoutWrites),
    // Its packages for anthropic 3.1.0, google-genai 1.4.14, langchain 0.1.90, litellm 0.1.51 and llama-index 4.6.1.
    ("openinference.instrumentation.", ALL, Always, Inside),
    ("@arizeai/openinference-", ALL, Always, Inside),
    // opentelemetry-instrumentation-botocore 0.66b2, `_converse_on_success`.
    ("opentelemetry.instrumentation.botocore", CACHING, Always, Apart),
    // OpenLLMetry 0.62.4, `converse_usage_record`.
    ("opentelemetry.instrumentation.bedrock", CACHING, Always, Apart),
    // opentelemetry-instrumentation-google-genai 0.7b2 and 1.0b1, `generate_content.py`.
    ("opentelemetry.instrumentation.google_genai", &[Gemini], Before("1.0"), Apart),
    // OpenLLMetry 0.62.4 for Anthropic and LangChain, and opentelemetry-util-genai 1.3b0.
    ("opentelemetry.", ALL, Always, Inside),
    // google-adk 2.2.0, `trace_call_llm`, and from 2.3.0 `_token_usage.py`.
    ("gcp.vertex.agent", &[Gemini], Before("2.3.0"), Apart),
    ("gcp.vertex.agent", CACHING, Before("2.7.0"), Apart),
    ("gcp.vertex.agent", ALL, Always, Inside),
    // strands-agents 1.53.0 and 1.54.0, `end_model_invoke_span`. Its scope has no version.
    ("strands.", CACHING, OldCacheNames, Apart),
    ("strands.", ALL, Always, Inside),
    // agent-framework-core 1.29.0, `_apply_usage_attributes`. For Claude it depends on the connector's version.
    ("agent_framework", &[Gemini], Always, Apart),
    // semantic-kernel 1.45.0, `_set_completion_response`.
    ("semantic_kernel.", &[Gemini], Always, Apart),
    // These were run against a mock, and gave the counts that it served.
    ("com.anthropic.", ALL, Always, Inside),
    ("anthropic.messages.", ALL, Always, Inside),
    ("ai.", ALL, Always, Inside),
    ("gen_ai.", ALL, Always, Inside),
    ("langsmith", ALL, Always, Inside),
    ("litellm", ALL, Always, Inside),
    ("logfire", ALL, Always, Inside),
    ("pydantic-ai", ALL, Always, Inside),
    ("@mastra/", ALL, Always, Inside),
    ("gemini-cli", ALL, Always, Inside),
];

impl Provider {
    /// `name` is what the span calls its provider. Both are in lower case.
    pub(super) fn of_call(name: &str, model: &str) -> Option<Self> {
        if model.contains("claude") {
            Some(Claude)
        } else if model.contains("gemini") {
            Some(Gemini)
        } else if name.contains("bedrock") || name == "aws" || model.contains("amazon.") {
            Some(Bedrock)
        } else {
            name.contains("anthropic").then_some(Claude)
        }
    }
}

/// `record` is a span or a log event, whose provider is called `name`.
pub(super) fn find(record: Json, provider: Provider, name: &str) -> Part {
    let [scope, version] =
        ["name", "version"].map(|field| record.get("scope").get(field).str().unwrap_or_default());
    // A console exporter prints no scope. The dot lets a row name a whole scope.
    let scope = if scope.is_empty() {
        record.get("name").str().unwrap_or_default()
    } else {
        scope
    };
    let scope = [&scope, "."].concat();
    let holds = |when: When| match when {
        Always => true,
        Before(later) => !version.is_empty() && numbers(&version) < numbers(later),
        Through(word) => name.contains(word),
        OldCacheNames => has_only_old_cache_names(record),
    };
    let fits = |(start, providers, when, _): &&(&str, &[Provider], When, Part)| {
        scope.starts_with(start) && providers.contains(&provider) && holds(*when)
    };
    CONVENTIONS.iter().find(fits).map_or(Unknown, |row| row.3)
}

fn numbers(version: &str) -> Vec<u32> {
    let parts = version.split(|character: char| !character.is_ascii_digit());
    parts.filter_map(|part| part.parse().ok()).collect()
}

fn has_only_old_cache_names(span: Json) -> bool {
    let names = Attributes::new(span)
        .pairs()
        .filter_map(|(name, _)| name.str());
    let mut of_cache = names
        .filter(|name| name.starts_with("gen_ai.usage.cache_"))
        .peekable();
    of_cache.peek().is_some() && of_cache.all(|name| !name.ends_with(".input_tokens"))
}
