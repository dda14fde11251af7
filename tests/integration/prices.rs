//! Cost: list prices, batches and the user's own rates.

use crate::support::records::*;
use crate::support::*;

fn noon(day: &str) -> i64 {
    format!("{day}T12:00:00Z")
        .parse::<chrono::DateTime<chrono::Utc>>()
        .unwrap()
        .timestamp()
}

fn batched(body: Value) -> Value {
    json!({"custom_id": "1", "response": {"status_code": 200, "body": body}})
}

#[test]
fn reference_costs_come_out_exactly() {
    let mut cached = claude("s", 0, noon("2026-04-07"), 212, "");
    cached["message"]["usage"] = json!({"input_tokens": 6, "output_tokens": 212, "cache_read_input_tokens": 12_000,
        "cache_creation_input_tokens": 3_000,
        "cache_creation": {"ephemeral_5m_input_tokens": 500, "ephemeral_1h_input_tokens": 2_500}});
    let references = [
        (cached, "0.023673000,"),
        (
            chat("n1", "gemini-2.5-pro", noon("2026-04-07"), 200_000, 1_000),
            "0.260000000,",
        ),
        (
            chat("n2", "gemini-2.5-pro", noon("2026-04-07"), 200_001, 1_000),
            "0.515002500,",
        ),
        (
            chat("n3", "claude-opus-4-6", noon("2026-03-01"), 300_000, 1_000),
            "3.037500000,",
        ),
        (
            chat("n4", "claude-opus-4-6", noon("2026-04-01"), 300_000, 1_000),
            "1.525000000,",
        ),
        (
            chat("n5", "o3", noon("2025-06-01"), 100_000, 10_000),
            "1.400000000,",
        ),
        (
            chat("n6", "o3", noon("2025-07-01"), 100_000, 10_000),
            "0.280000000,",
        ),
        (
            batched(chat("n7", "gpt-5", noon("2026-10-20"), 100_000, 10_000)),
            "0.112500000,",
        ),
        (
            batched(chat("n8", "gpt-5", noon("2026-09-01"), 100_000, 10_000)),
            "0.112500000,batch_discount_assumed",
        ),
        (
            chat("n9", "in-house-7b", noon("2026-09-01"), 100_000, 10_000),
            ",",
        ),
        (chat("o1", "o3", 0, 100_000, 10_000), "0.280000000,no_time"),
    ];
    let (records, costs): (Vec<_>, Vec<_>) = references.into_iter().unzip();
    let lake = Lake::new();
    lake.write_lines("log.jsonl", records)
        .ingest(&["log.jsonl"]);
    assert_eq!(
        lake.csv("SELECT cost_usd, btrim(replace(flags, 'cache_unknown', ''), ',') FROM usage ORDER BY call_id"),
        costs.join(";")
    );
    assert_eq!(
        lake.csv("SELECT price_source FROM usage WHERE call_id LIKE 'n5:%'"),
        "genai-prices 0.2.1: openai/o3"
    );
}

#[test]
fn own_rates_hold_from_their_date_and_stored_calls_keep_their_price() {
    let rate = |from: &str, input: i64| {
        format!("[[prices]]\nmodel = 'tide-*'\nfrom = {from}\ninput = {input}\noutput = 0\n")
    };
    let call = |id, day| chat(id, "tide-7b", noon(day), 1_000_000, 5);
    let lake = Lake::new();
    lake.write(
        "store/settings.toml",
        rate("2026-06-01", 1) + &rate("2026-07-01", 2),
    );
    lake.write_lines(
        "log.jsonl",
        [
            call(1, "2026-05-31"),
            call(2, "2026-06-30"),
            call(3, "2026-07-01"),
        ],
    );
    lake.ingest(&["log.jsonl"]);
    lake.write("store/settings.toml", rate("2026-01-01", 9));
    let mut again = call(3, "2026-07-01");
    again["system_fingerprint"] = "another copy".into();
    lake.write_lines(
        "log.jsonl",
        [again, call(4, "2026-07-02"), batched(call(5, "2026-07-02"))],
    )
    .ingest(&["log.jsonl"]);
    let costs = lake.csv("SELECT split_part(call_id, ':', 1), cost_usd::int FROM usage ORDER BY 1");
    assert_eq!(costs, "1,;2,1;3,2;4,9;5,");
}

#[test]
fn a_mistake_in_the_settings_is_named() {
    let lake = Lake::new();
    lake.write("log.json", "{}").write(
        "store/settings.toml",
        "[[prices]]\nmodel = 'm'\ninput = 1\noutptu = 2",
    );
    lake.run(&["ingest", "log.json"])
        .ends(1, "settings.toml")
        .ends(1, "outptu");
}

#[test]
fn the_price_source_names_the_locked_release() {
    let lake = Lake::new();
    lake.write_lines("log.jsonl", [chat(1, "o3", MORNING, 1, 1)])
        .ingest(&["log.jsonl"]);
    let source = lake.csv("SELECT price_source FROM usage");
    let (name, version) = source.split(':').next().unwrap().split_once(' ').unwrap();
    assert!(
        read(project("Cargo.lock"))
            .contains(&format!("name = \"{name}\"\nversion = \"{version}\""))
    );
}
