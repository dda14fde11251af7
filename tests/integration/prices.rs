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
        format!(
            "{} of {}: openai/o3",
            snapshot()["source"].as_str().unwrap(),
            snapshot()["date"].as_str().unwrap()
        )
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

fn snapshot() -> Value {
    parse(&read(project("crates/core/prices/rates.json")))
}

/// The published list of providers, in which OpenAI also has `gpt-99`.
fn published() -> String {
    let mut providers = snapshot()["providers"].take();
    let openai = providers
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .find(|provider| provider["id"] == "openai")
        .unwrap();
    let model = json!({"id": "gpt-99", "match": {"equals": "gpt-99"}, "prices": {"input_mtok": 7}});
    openai["models"].as_array_mut().unwrap().push(model);
    providers.to_string()
}

fn with_new_model() -> Lake {
    let lake = Lake::new();
    lake.write_lines("log.jsonl", [chat(1, "gpt-99", MORNING, 1_000_000, 0)])
        .ingest(&["log.jsonl"]);
    lake
}

#[test]
fn an_update_reaches_stored_calls_direct_reads_and_restores() {
    let lake = with_new_model();
    lake.run(&["usage"])
        .ends(0, "no rates for gpt-99; try `runlake prices update`");
    lake.run(&["prices", "show", "gpt-99"])
        .ends(1, "prices update");
    let port = http::serve(|_| http::response(200, "", published()));
    let summary = lake.json(&[
        "prices",
        "update",
        &format!("http://127.0.0.1:{port}/data.json"),
    ]);
    assert_eq!(
        [&summary["priced_calls"], &summary["unpriced_calls"]],
        [1, 0]
    );
    let priced = format!(
        "7,genai-prices of {}: openai/gpt-99",
        summary["date"].as_str().unwrap()
    );
    let query = "SELECT cost_usd::int, price_source FROM usage";
    assert_eq!(lake.csv(query), priced);
    assert_eq!(
        lake.json(&["usage", "--from", "log.jsonl"])[0]["unpriced_calls"],
        0
    );
    assert_eq!(
        lake.json(&["prices", "show", "gpt-99"])["rates"][0]["usd"],
        json!({"input_mtok": 7.0})
    );

    lake.ok(&["export", "--out", "out"]);
    let restored = Lake::new();
    restored.ok(&["restore", lake.path("out").to_str().unwrap()]);
    restored.ok(&["rebuild"]);
    assert_eq!(restored.csv(query), priced);
    Lake::new()
        .run(&["ingest", lake.path("out").to_str().unwrap()])
        .ends(0, "the price data of");
}

#[test]
fn an_old_list_serves_only_the_models_that_the_built_in_data_lacks() {
    let model = |id, usd| json!({"id": id, "match": {"equals": id}, "prices": {"input_mtok": usd}});
    let old = json!([{"id": "openai", "name": "OpenAI", "api_pattern": "none", "model_match": {"starts_with": "gpt-"},
        "models": [model("gpt-4o", 5), model("gpt-99", 7)]}]);
    let lake = with_new_model();
    lake.write("old.json", old.to_string())
        .run(&["prices", "update", "old.json"])
        .ends(0, "serves only the models that those lack");
    lake.write_lines("log.jsonl", [chat(2, "gpt-4o", MORNING, 1_000_000, 0)])
        .ingest(&["log.jsonl"]);
    assert_eq!(lake.cost(), 9.5);

    // Its user may know better, and then no older file takes its place unasked.
    let output = lake.run(&["prices", "update", "old.json", "--date", "2099-01-01"]);
    assert!(!output.ends(0, "").stderr.contains("serves only"));
    lake.run(&["prices", "update", "old.json"])
        .ends(1, "the store has price data of 2099-01-01");
    lake.ok(&["rebuild"]);
    assert_eq!(lake.cost(), 12.0);
}

#[test]
fn a_list_that_has_grown_takes_the_date_of_its_file() {
    let lake = Lake::new();
    lake.write("data.json", published());
    let file = std::fs::File::options()
        .write(true)
        .open(lake.path("data.json"))
        .unwrap();
    let today = chrono::Utc::now().date_naive().to_string();
    assert!(lake.json(&["prices", "update", "data.json"])["date"].as_str() >= Some(&today));
    let july = std::time::UNIX_EPOCH + std::time::Duration::from_secs(MORNING as u64);
    file.set_modified(july).unwrap();
    assert_eq!(
        lake.json(&["prices", "update", "data.json", "--store", "other"])["date"],
        "2026-07-20"
    );
}

#[test]
fn a_slow_failing_or_damaged_source_changes_nothing() {
    let port =
        http::serve(
            |request| match request.head[0].split(['/', ' ', '?']).nth(2).unwrap() {
                "slow" => {
                    std::thread::sleep(std::time::Duration::from_secs(20));
                    http::response(200, "", published())
                }
                "failing" => http::response(503, "", "busy"),
                "dropped" => http::response(200, "", published())[..9_000].into(),
                "cut" => http::response(200, "", &published()[..9_000]),
                "negative" => http::response(
                    200,
                    "",
                    published().replace(r#""input_mtok":7}"#, r#""input_mtok":-7}"#),
                ),
                "empty" => http::response(200, "", "[]"),
                _ => http::response(200, "", "<html>Sign in</html>"),
            },
        );
    let lake = with_new_model();
    let before = files(lake.path("store"));
    let causes = [
        ("slow", "over 1 s"),
        ("failing", "503"),
        ("dropped", "cannot download"),
        ("cut", "EOF"),
        ("negative", "non-negative"),
        ("empty", "no models"),
        ("page", "not price data"),
    ];
    for (path, cause) in causes {
        let timeout = if path == "slow" { "1" } else { "60" };
        let url = format!("http://127.0.0.1:{port}/{path}?key=S3CRET");
        assert!(
            !lake
                .run(&["prices", "update", &url, "--timeout", timeout])
                .ends(1, cause)
                .stderr
                .contains("S3CRET")
        );
    }
    assert_eq!(files(lake.path("store")), before);
    lake.write("data.json", format!("\u{feff}{}\r\n", published()))
        .ok(&["prices", "update", "data.json"]);
    assert_eq!(lake.csv("SELECT cost_usd::int FROM usage"), "7");
}

#[test]
fn the_rates_of_a_model_are_shown_with_their_dates_and_source() {
    let lake = Lake::new();
    lake.write(
        "store/settings.toml",
        "[[prices]]\nmodel = 'o3'\nfrom = 2026-07-01\ninput = 1",
    );
    let shown = lake.ok(&["prices", "show", "o3"]);
    let snapshot = snapshot();
    assert!(shown.starts_with(&format!(
        "{} of {}: openai/o3",
        snapshot["source"].as_str().unwrap(),
        snapshot["date"].as_str().unwrap()
    )));
    let lines: Vec<String> = shown
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    for start in [
        "standard list 10 40",
        "standard list 2025-06-10 2 8",
        "flex, if not listed stated 0.5",
        "o3 settings 2026-07-01 1 4",
    ] {
        assert!(
            lines.iter().any(|line| line.starts_with(start)),
            "{start} in {shown}"
        );
    }
    lake.run(&["prices", "show", "qwen3:8b"])
        .ends(1, "local model");
}

#[test]
fn a_range_that_ends_before_it_starts_is_a_wrong_argument() {
    for command in [&["usage"][..], &["export", "--out", "out"]] {
        Lake::new()
            .run(&[command, &["--since", "this-month", "--until", "last-month"]].concat())
            .ends(2, "before it starts");
    }
}
