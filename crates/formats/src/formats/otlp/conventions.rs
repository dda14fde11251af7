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

    Apart,
    Unknown,
}

#[derive(Clone, Copy)]
enum When {
    /// The scope's version is lower than this.
    Before(&'static str),
    /// The name of the span's provider has this in it.
    Through(&'static str),
    /// An attribute's name begins with the first, and none with any of the others. Some scopes have no version.
    NamedOnly(&'static str, &'static [&'static str]),
}

use Part::{Apart, Inside, Unknown};
use Provider::{Bedrock, Claude, Gemini};
use When::{Before, NamedOnly, Through};

const CACHING: &[Provider] = &[Claude, Bedrock];
const ALL: &[Provider] = &[Claude, Bedrock, Gemini];

/// The start of a scope's name, and what holds for it. The first row that fits counts. Each has its evidence above it.
#[rustfmt::skip]
const CONVENTIONS: &[(&str, &[Provider], &[When], Part)] = &[
    // openlit 1.45.0, `common_chat_logic` in each provider's `utils.py`, and `enrich_llm_span` for ADK.
    ("openlit.instrumentation.anthropic", CACHING, &[], Apart),
    ("openlit.instrumentation.bedrock", CACHING, &[], Apart),
    ("openlit.instrumentation.google_", &[Gemini], &[], Apart),
    ("openlit.instrumentation.vertexai", &[Gemini], &[], Apart),
    // `_extract_message_usage` has Anthropic's own input, unless the call was streamed.
    ("openlit.instrumentation.langchain", CACHING, &[], Unknown),
    ("openlit.instrumentation.", ALL, &[], Inside),
    // Before 1.40.0 it has one scope for all its instrumentations.
    ("openlit.otel.tracing", ALL, &[], Unknown),
    // The npm package openlit 1.15.0, `dist/instrumentation`.
    ("@openlit/instrumentation-anthropic", CACHING, &[], Apart),
    ("@openlit/instrumentation-bedrock", CACHING, &[], Apart),
    ("@openlit/instrumentation-google-", &[Gemini], &[], Apart),
    ("@openlit/instrumentation-vertexai", &[Gemini], &[], Apart),
    ("@openlit/", ALL, &[], Inside),
    // openinference-instrumentation-agno 1.0.15 and 1.2.9, `_model_wrapper.py`. The versions between were not read.
    ("openinference.instrumentation.agno", CACHING, &[Before("1.0.16")], Apart),
    ("openinference.instrumentation.agno", CACHING, &[Before("1.2.9")], Unknown),
    ("openinference.instrumentation.agno", CACHING, &[Through("bedrock")], Unknown),
    ("openinference.instrumentation.agno", &[Gemini], &[], Apart),
    // openinference-instrumentation-bedrock 0.1.59 and 0.1.60, `get_token_counts`.
    ("openinference.instrumentation.bedrock", CACHING, &[Before("0.1.60")], Apart),
    // openinference-instrumentation-claude-agent-sdk 0.1.12 and 0.1.13, `_extract_usage_and_cost_attributes`.
    ("openinference.instrumentation.claude_agent_sdk", CACHING, &[Before("0.1.13")], Apart),
    // Its packages for anthropic 3.1.0, google-genai 1.4.14, langchain 0.1.90, litellm 0.1.51 and llama-index 4.6.1.
    ("openinference.instrumentation.", ALL, &[], Inside),
    ("@arizeai/openinference-", ALL, &[], Inside),
    // opentelemetry-instrumentation-botocore 0.66b2, `_converse_on_success`.
    ("opentelemetry.instrumentation.botocore", CACHING, &[], Apart),
    // OpenLLMetry 0.62.4, `converse_usage_record`.
    ("opentelemetry.instrumentation.bedrock", CACHING, &[], Apart),
    // opentelemetry-instrumentation-google-genai 0.7b2 and 1.0b1, `generate_content.py`.
    ("opentelemetry.instrumentation.google_genai", &[Gemini], &[Before("1.0")], Apart),
    // OpenLLMetry 0.62.4 for Anthropic and LangChain, and opentelemetry-util-genai 1.3b0.
    ("opentelemetry.", ALL, &[], Inside),
    // google-adk 2.2.0, `trace_call_llm`, and from 2.3.0 `_token_usage.py`.
    ("gcp.vertex.agent", &[Gemini], &[Before("2.3.0")], Apart),
    ("gcp.vertex.agent", CACHING, &[Before("2.7.0")], Apart),
    ("gcp.vertex.agent", ALL, &[], Inside),
    // strands-agents 1.53.0 and 1.54.0, `end_model_invoke_span`. Its scope has no version.
    ("strands.", CACHING, &[NamedOnly("gen_ai.usage.cache_", &["gen_ai.usage.cache_read.", "gen_ai.usage.cache_creation."])], Apart),
    ("strands.", ALL, &[], Inside),
    // agent-framework-core 1.29.0, `_apply_usage_attributes`. For Claude it depends on the connector's version.
    ("agent_framework", &[Gemini], &[], Apart),
    // semantic-kernel 1.45.0, `_set_completion_response`.
    ("semantic_kernel.", &[Gemini], &[], Apart),
    // Version 5 of the Vercel AI SDK, with @ai-sdk/amazon-bedrock 3.0.143, `doStream`.
    ("ai.", CACHING, &[Through("bedrock"), NamedOnly("ai.usage.", &["ai.usage.inputTokenDetails."])], Apart),
    // These were run against a mock, and gave the counts that it served.
    ("com.anthropic.", ALL, &[], Inside),
    ("anthropic.messages.", ALL, &[], Inside),
    ("ai.", ALL, &[], Inside),
    ("gen_ai.", ALL, &[], Inside),
    ("langsmith", ALL, &[], Inside),
    ("litellm", ALL, &[], Inside),
    ("logfire", ALL, &[], Inside),
    ("pydantic-ai", ALL, &[], Inside),
    ("@mastra/", ALL, &[], Inside),
    ("gemini-cli", ALL, &[], Inside),
];

/// The scopes that give Claude's cache writes as nothing, or as zero, whatever they were.
pub(super) const WITHOUT_WRITES: [&str; 3] = [
    // openinference-instrumentation-crewai 1.1.21, `_normalize_token_usage`.
    "openinference.instrumentation.crewai",
    // Both read only `cache_creation`, which langchain-anthropic 1.9.3 sets to 0 beside the writes by lifetime.
    "opentelemetry.instrumentation.langchain",
    "openlit.instrumentation.langchain",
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
        Before(later) => !version.is_empty() && numbers(&version) < numbers(later),
        Through(word) => name.contains(word),
        NamedOnly(old, newer) => {
            let attributes = Attributes::new(record);
            attributes.has_prefix(old) && !newer.iter().any(|start| attributes.has_prefix(start))
        }
    };
    let fits = |(start, providers, when, _): &&(&str, &[Provider], &[When], Part)| {
        scope.starts_with(start) && providers.contains(&provider) && when.iter().copied().all(holds)
    };
    CONVENTIONS.iter().find(fits).map_or(Unknown, |row| row.3)
}

fn numbers(version: &str) -> Vec<u32> {
    let parts = version.split(|character: char| !character.is_ascii_digit());
    parts.filter_map(|part| part.parse().ok()).collect()
}
