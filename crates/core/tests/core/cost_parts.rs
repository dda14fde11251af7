//! The five parts of a call's cost.

use runlake_formats::rows::Call;
use runlake_formats::scenes::time;

use crate::cases::fixture_sets;
use crate::lake::*;
use crate::records::*;

fn parts(settings: &str, record: Value) -> String {
    let lake = Lake::new();
    lake.write("store/settings.toml", settings);
    lake.add("log.jsonl", [record]);
    lake.select(
        "usage",
        "input_usd, cache_read_usd, cache_write_usd, output_usd, other_usd",
    )
}

/// A call with 1,000 fresh tokens, 3,000 written for five minutes and 2,000 for an hour, 2,000 of output and a search.
fn message(model: &str, read: i64, tier: &str) -> Value {
    let usage = json!({"input_tokens": 1_000, "cache_read_input_tokens": read, "cache_creation_input_tokens": 5_000,
        "cache_creation": {"ephemeral_1h_input_tokens": 2_000}, "output_tokens": 2_000, "service_tier": tier,
        "server_tool_use": {"web_search_requests": 1}});
    json!({"timestamp": time(MORNING), "response": {"type": "message", "id": "msg_0123456789abcdef", "model": model, "usage": usage}})
}

#[test]
fn each_part_is_at_the_rate_of_its_calls_length_and_tier() {
    // A million tokens cost $3, $0.30 to read, $3.75 or $6 to write and $15 as output. A search costs a cent.
    let sonnet = "claude-sonnet-4-5";
    assert_eq!(
        parts("", message(sonnet, 50_000, "standard")),
        "0.003,0.015,0.02325,0.03,0.01"
    );
    // Above 200,000 tokens the input costs twice as much, and the output half as much again.
    assert_eq!(
        parts("", message(sonnet, 300_000, "standard")),
        "0.006,0.18,0.0465,0.045,0.01"
    );
    // A batch halves the tokens' cost, and not the search's.
    assert_eq!(
        parts("", message(sonnet, 50_000, "batch")),
        "0.0015,0.0075,0.011625,0.015,0.01"
    );
}

#[test]
fn the_users_terms_hold_for_each_part() {
    let call = message("claude-sonnet-4-5", 50_000, "standard");
    let discount = "[[prices]]\nmodel = 'claude*'\nfactor = 0.8";
    assert_eq!(
        parts(discount, call.clone()),
        "0.0024,0.012,0.0186,0.024,0.008"
    );
    let own = "[[prices]]\nmodel = 'claude*'\ninput = 3\noutput = 10\ncache_read = 1";
    assert_eq!(parts(own, call), "0.003,0.05,0.02325,0.02,0.01");
}

#[test]
fn audio_is_in_the_part_that_has_its_tokens() {
    // A million tokens of text cost $0.30, or $0.03 from the cache. Audio costs $1 and $0.10, and output $2.50.
    let audio = |count: i64| json!([{"modality": "AUDIO", "tokenCount": count}]);
    let usage = json!({"promptTokenCount": 100_000, "cachedContentTokenCount": 40_000, "candidatesTokenCount": 1_000,
        "promptTokensDetails": audio(30_000), "cacheTokensDetails": audio(10_000)});
    let response = json!({"modelVersion": "gemini-2.5-flash", "createTime": time(MORNING), "candidates": [], "usageMetadata": usage});
    assert_eq!(parts("", response), "0.032,0.0019,0.0,0.0025,0.0");
}

#[test]
fn the_parts_of_every_call_add_up_to_its_cost() {
    let mut priced = 0;
    for paths in fixture_sets() {
        for call in sum_paths(&temporary_store(Limits::default()), &paths).calls {
            let Call {
                input_usd,
                cache_read_usd,
                cache_write_usd,
                output_usd,
                other_usd,
                ..
            } = call;
            let parts = [
                input_usd,
                cache_read_usd,
                cache_write_usd,
                output_usd,
                other_usd,
            ]
            .map(|part| part.map(|part| part.0));
            assert_eq!(
                parts.into_iter().sum::<Option<i64>>(),
                call.cost_usd.map(|cost| cost.0),
                "{call:?}"
            );
            assert!(parts.iter().flatten().all(|part| *part >= 0), "{call:?}");
            let counts = [
                call.cache_read_tokens,
                call.cache_write_tokens,
                call.output_tokens,
            ];
            for (part, count) in parts[1..].iter().zip(counts) {
                assert!(count > Some(0) || *part <= Some(0), "{call:?}");
            }
            priced += usize::from(call.cost_usd.is_some());
        }
    }
    assert!(priced > 500, "{priced}");
}
