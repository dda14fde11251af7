//! Hosts, names, tiers and the user's own terms.

use runlake_core::ops::prices::update;
use runlake_core::price::{Origin, parse_file};
use runlake_formats::rows::PriceFile;
use runlake_json::time::Time;

use crate::lake::*;
use crate::records::*;

/// A call on 2026-07-20 with 100,000 fresh input tokens and nothing else, and with `changes` at their pointers.
fn call(model: &str, changes: Value) -> Value {
    let mut call = chat("chatcmpl-0123456789abcdef", model, MORNING, 100_000, 0);
    call["usage"]["prompt_tokens_details"] = json!({"cached_tokens": 0});
    for (pointer, value) in changes.as_object().unwrap() {
        *pointer
            .split('/')
            .fold(&mut call, |inner, step| &mut inner[step]) = value.clone();
    }
    call
}

/// The provider, cost and flags.
fn priced(settings: &str, record: Value) -> String {
    let lake = Lake::new();
    lake.write("store/settings.toml", settings);
    lake.add("log.jsonl", [record]);
    lake.select("usage", "provider, cost_usd, flags")
}

#[test]
fn names_are_found_in_any_spelling() {
    let names = [
        ("text-embedding-3-small", "openai,0.002,"),
        ("codex-mini-latest", "openai,0.15,"),
        ("ft:gpt-4o-mini-2024-07-18:harbor:tides:7b", "openai,0.03,"),
        ("publishers/google/models/gemini-2.5-pro", "google,0.125,"),
        (
            "projects/p/locations/l/publishers/google/models/gemini-2.5-pro",
            "google,0.125,",
        ),
        ("models/gemini-2.5-pro", "google,0.125,"),
        ("claude-opus-5-6[1m]", "anthropic,0.4,"),
        ("GPT-4o", "openai,0.25,"),
    ];
    for (name, expected) in names {
        assert_eq!(priced("", call(name, json!({}))), expected, "{name}");
    }
}

#[test]
fn the_host_decides_the_rate() {
    let hosts = [
        (
            call("us.anthropic.claude-sonnet-4-5-20250929-v1:0", json!({})),
            "aws,0.33,",
        ),
        (call("claude-sonnet-4-5@20250929", json!({})), "google,0.3,"),
        (
            call("llama-3.3-70b-versatile", json!({"x_groq/id": "r"})),
            "groq,0.059,",
        ),
        (
            call("groq/llama-3.3-70b-versatile", json!({})),
            "groq,0.059,",
        ),
        (
            call("openai/gpt-4o", json!({"id": "gen-0123456789abcdef"})),
            "openrouter,0.25,",
        ),
        (
            call(
                "deepseek/deepseek-r1:free",
                json!({"id": "gen-0123456789abcdef"}),
            ),
            "openrouter,0.0,",
        ),
        (call("ollama/mistral", json!({})), ",,"),
        (call("deepseek-r1:8b", json!({})), ",,"),
        (call("gpt-oss:20b", json!({})), ",,"),
        (
            call("deepseek-chat", json!({"system_fingerprint": "fp_ollama"})),
            "ollama,,",
        ),
    ];
    for (record, expected) in hosts {
        assert_eq!(priced("", record.clone()), expected, "{record}");
    }
    let routed = json!({"gen_ai.operation.name": "chat", "gen_ai.system": "openai", "server.address": "api.groq.com",
        "gen_ai.request.model": "llama-3.3-70b-versatile", "gen_ai.usage.input_tokens": 100_000, "gen_ai.usage.output_tokens": 0});
    assert_eq!(priced("", span("a1", "", routed)), "groq,0.059,");
}

#[test]
fn a_tier_has_its_own_rate_or_none() {
    let november = 1_793_491_200;
    let tiers = [
        ("gpt-5", "priority", november, "openai,0.25,"),
        ("gpt-5", "priority", MORNING, "openai,,tier_not_priced"),
        ("gpt-5", "flex", MORNING, "openai,0.0625,tier_rate_assumed"),
        ("gpt-5", "scale", november, "openai,,tier_not_priced"),
        ("claude-opus-5", "fast", MORNING, "anthropic,1.0,"),
        (
            "claude-sonnet-4-5",
            "fast",
            MORNING,
            "anthropic,,tier_not_priced",
        ),
        (
            "gemini-2.5-pro",
            "ON_DEMAND_PRIORITY",
            MORNING,
            "google,0.225,tier_rate_assumed",
        ),
    ];
    for (model, tier, time, expected) in tiers {
        assert_eq!(
            priced(
                "",
                call(model, json!({"service_tier": tier, "created": time}))
            ),
            expected,
            "{model} {tier}"
        );
    }
}

#[test]
fn a_span_takes_its_terms_from_the_response_in_it() {
    let with = |model: &str, name: &str, response: Value| {
        let fields = json!({"openinference.span.kind": "LLM", "llm.model_name": model, "llm.token_count.prompt": 100_000, "llm.token_count.completion": 0,
    "llm.token_count.prompt_details.cache_read": 0, "llm.token_count.prompt_details.cache_write": 50_000, name: response.to_string()});
        priced(
            "[otlp]\ninput_includes_cache = ['tracer']",
            span("a1", "", fields),
        )
    };
    let usage =
        json!({"inference_geo": "us", "cache_creation": {"ephemeral_1h_input_tokens": 50_000}});
    assert_eq!(
        with("claude-sonnet-4-6", "output.value", json!({"usage": usage})),
        "anthropic,0.495,"
    );
    assert_eq!(
        with(
            "gpt-5",
            "ai.response.providerMetadata",
            json!({"openai": {"serviceTier": "flex"}})
        ),
        "openai,0.0625,tier_rate_assumed"
    );
}

#[test]
fn a_tiers_discount_leaves_search_fees_alone() {
    let search = |action: &str| json!({"type": "web_search_call", "action": {"type": action}});
    let output = json!([search("search"), search("open_page"), {"type": "file_search_call"}]);
    assert_eq!(
        priced(
            "",
            call("gpt-5", json!({"service_tier": "flex", "output": output}))
        ),
        "openai,0.075,tier_rate_assumed"
    );
}

#[test]
fn grounding_is_billed_by_prompt_before_gemini_3_and_by_query_since() {
    let grounded = |model: &str| {
        json!({"modelVersion": model, "createTime": time(MORNING), "usageMetadata": {"promptTokenCount": 1_000},
            "candidates": [{"groundingMetadata": {"webSearchQueries": ["tides", "winds", "tides", ""]}}]})
    };
    assert_eq!(priced("", grounded("gemini-2.5-flash")), "google,0.0353,");
    assert_eq!(priced("", grounded("gemini-3.5-flash")), "google,0.0295,");
}

#[test]
fn cached_audio_has_its_own_rate() {
    let details = json!({"audio_tokens": 90_000, "cached_tokens": 50_000, "cached_tokens_details": {"audio_tokens": 45_000}});
    // 5,000 of text at $4, 45,000 of audio at $32, and 50,000 from the cache at $0.40.
    assert_eq!(
        priced(
            "",
            call(
                "gpt-realtime",
                json!({"usage/prompt_tokens_details": details})
            )
        ),
        "openai,1.48,"
    );
    // With no word on which were cached, the text was.
    let details = json!({"audio_tokens": 90_000, "cached_tokens": 50_000});
    assert_eq!(
        priced(
            "",
            call(
                "gpt-realtime",
                json!({"usage/prompt_tokens_details": details})
            )
        ),
        "openai,1.62,"
    );
}

#[test]
fn a_call_with_no_time_takes_no_rate_that_starts_after_the_data() {
    let lake = Lake::new();
    let rates = json!([{"prices": {"input_mtok": 1}}, {"constraint": {"start_date": "2030-01-02"}, "prices": {"input_mtok": 2}}]);
    update(&lake.store, &data("tide-7b", rates, "2030-01-01"), false).unwrap();
    lake.add("log.jsonl", [call("tide-7b", json!({"created": null}))]);
    assert_eq!(
        lake.select("usage", "cost_usd, flags, price_source"),
        "0.1,no_time,mirror of 2030-01-01: harbor/tide-7b"
    );
}

#[test]
fn own_rates_at_a_discount_give_that_discount() {
    let mut record = claude("s", 1, MORNING, 2_000, "");
    record["message"]["usage"] = json!({"input_tokens": 1_000, "output_tokens": 2_000, "cache_read_input_tokens": 100_000,
        "cache_creation_input_tokens": 20_000, "cache_creation": {"ephemeral_1h_input_tokens": 10_000}, "server_tool_use": {"web_search_requests": 2}});
    assert_eq!(priced("", record.clone()), "anthropic,0.1805,");
    for terms in [
        "model = 'claude-*'\ninput = 2.55\noutput = 12.75",
        "model = 'claude-*'\ninput = 2.55",
        "model = '*'\nfactor = 0.85",
    ] {
        assert_eq!(
            priced(&format!("[[prices]]\n{terms}"), record.clone()),
            "anthropic,0.153425,",
            "{terms}"
        );
    }
}

#[test]
fn a_deployment_is_priced_like_a_listed_model() {
    let like = "[[prices]]\nmodel = 'prod-chat'\nlike = 'gpt-4o'\n";
    let record = call("prod-chat", json!({}));
    assert_eq!(priced(like, record.clone()), "openai,0.25,");
    assert_eq!(
        priced(&format!("{like}factor = 0.5"), record.clone()),
        "openai,0.125,"
    );
    assert_eq!(
        priced(
            &format!("{like}[[prices]]\nmodel = '*'\nfactor = 0.8"),
            record
        ),
        "openai,0.2,"
    );
    assert_eq!(
        priced(
            "[[prices]]\nmodel = '*'\nfactor = 0.8",
            call("tide-7b", json!({}))
        ),
        ",,"
    );
}

fn data(model: &str, prices: Value, date: &str) -> PriceFile {
    let provider = json!({"id": "harbor", "name": "Harbor", "api_pattern": "none", "model_match": {"equals": model},
        "models": [{"id": model, "match": {"equals": model}, "prices": prices}]});
    parse_file(
        &json!({"source": "mirror", "date": date, "providers": [provider]}).to_string(),
        Origin::File(Time::now()),
    )
    .unwrap()
}

#[test]
fn an_update_prices_what_had_no_price_and_stays_with_the_store() {
    let line = |number, model: &str| {
        let mut line = claude("s", number, MORNING, 0, "");
        line["message"]["model"] = model.into();
        line
    };
    let lake = Lake::of([line(1, "tide-7b"), line(2, "gpt-4o"), line(3, "unheard-of")]);
    let summary = update(
        &lake.store,
        &data("tide-7b", json!({"input_mtok": 10_000}), "2030-01-01"),
        false,
    )
    .unwrap();
    assert_eq!((summary.priced_calls, summary.unpriced_calls), (1, 1));
    assert_eq!(
        (
            lake.totals().0,
            lake.select("runs", "cost_usd, unpriced_calls")
        ),
        (3, "1.00025,1".into())
    );

    update(
        &lake.store,
        &data("tide-7b", json!({"input_mtok": 20_000}), "2030-02-01"),
        false,
    )
    .unwrap();
    lake.add("more.jsonl", [line(4, "tide-7b"), line(5, "gpt-4o")]);
    assert_eq!(lake.select("usage", "cost_usd"), ";0.00025;0.00025;1.0;2.0");
    lake.rebuild();
    assert_eq!(lake.select("usage", "cost_usd"), ";0.00025;0.00025;2.0;2.0");
}
