//! The command says what it did not read, and what is only a bound.

use crate::support::records::*;
use crate::support::*;

#[test]
fn counts_that_no_reader_took_are_reported_until_a_type_describes_them() {
    let lake = Lake::new();
    let unknown =
        |id: i64| json!({"event": "done", "n": id, "llm": {"promptTokens": 70, "max_tokens": 9}});
    lake.write_lines(
        "log.jsonl",
        [
            json!({"max_tokens": 5}),
            unknown(1),
            unknown(2),
            chat(1, "m", MORNING, 6, 7),
        ],
    );
    let words = "2 records hold token counts that were not read";
    lake.run(&["usage", "--from", "log.jsonl"]).ends(0, words);
    let output = lake
        .run(&["ingest", "log.jsonl"])
        .ends(0, words)
        .ends(0, "`/llm/promptTokens` in record 2 of")
        .ends(0, "[[types]]");
    assert!(
        output
            .stdout
            .ends_with("  json: 3 records, 0 calls\n  openai: 1 record, 1 call\n"),
        "{output:?}"
    );
    lake.run(&["usage"]).ends(0, words);
    lake.ok(&["report", "-o", "report.html"]);
    assert!(read(lake.path("report.html")).contains(words));

    lake.write("store/settings.toml", "[[types]]\nname = 'call'\nwhen = {'/event' = 'done'}\ninput_tokens = '/llm/promptTokens'\nmodel = '/modle'");
    lake.run(&["rebuild"])
        .ends(0, "the pointer `/modle` of the type `call` matched nothing");
    assert!(!lake.run(&["usage"]).stderr.contains("not read"));
    assert_eq!(lake.totals(), "3,153");
}

#[test]
fn only_the_resource_of_telemetry_may_hold_counts_unreported() {
    let lake = Lake::new();
    let counts = json!({"scope": {"name": "billing"}, "resource": {"input_tokens": 70}});
    let mut telemetry = span("aa", "", json!({}));
    telemetry["resourceSpans"][0]["resource"] =
        json!({"attributes": attributes(&json!({"warmup.input_tokens": 70}))});
    lake.write_lines("log.jsonl", [json!({"grant": counts}), counts, telemetry]);
    let summary = lake.ingest(&["log.jsonl"]);
    assert_eq!([&summary["new"], &summary["unread"]], [3, 2]);
}

#[test]
fn the_summary_has_calls_and_formats_and_tells_erased_from_known() {
    let lake = Lake::new();
    lake.write_lines(
        "log.jsonl",
        [
            claude("a", 1, MORNING, 5, ""),
            claude("a", 1, MORNING, 9, ""),
            claude("b", 2, MORNING, 5, ""),
        ],
    );
    let summary = lake.ingest(&["log.jsonl"]);
    assert_eq!([&summary["calls"], &summary["unread"]], [2, 0]);
    assert_eq!(
        summary["formats"],
        json!({"claude_code": {"records": 3, "calls": 2}})
    );
    lake.ok(&["erase", "--key", "b", "--yes"]);
    for _ in 0..2 {
        assert!(
            lake.ok(&["ingest", "log.jsonl"])
                .starts_with("0 new, 2 already known, 0 rejected, 1 erased earlier")
        );
    }
}

#[test]
fn pointers_and_fields_that_match_nothing_are_reported() {
    let lake = Lake::new();
    lake.write(
        "store/settings.toml",
        "[labels]\nteam = '/teem'\nmodel = '/model'",
    );
    lake.write_lines("log.jsonl", [chat(1, "m", MORNING, 6, 7)]);
    let summary = lake.ingest(&[
        "log.jsonl",
        "--drop-field",
        "promt",
        "--drop-field",
        "/created",
        "--keep-field",
        "api_key",
    ]);
    let unmatched = [
        "the pointer `/teem` of the label `team`",
        "the field to keep `api_key`",
        "the field to drop `promt`",
    ];
    assert_eq!(summary["unmatched"], json!(unmatched));
}

#[test]
fn metrics_alone_name_the_setting_for_events() {
    let input = project("tests/fixtures/cases/otlp-logs-agents/input");
    let alone = Lake::new()
        .run(&["ingest", &format!("{input}/metrics.json")])
        .ends(0, "OTEL_LOGS_EXPORTER");
    assert!(!alone.stderr.contains("not read"));
    assert_eq!(Lake::new().run(&["ingest", &input]).stderr, "");
}

#[test]
fn usage_notes_each_bound_with_its_calls_and_dollars() {
    let mut odd_tier = claude("s", 1, MORNING, 100_000, "");
    odd_tier["message"]["usage"]["speed"] = "fast".into();
    odd_tier["message"]["usage"]["cache_read_input_tokens"] = 0.into();
    let lake = Lake::new();
    lake.write_lines(
        "log.jsonl",
        [chat(1, "gpt-4o", MORNING, 1_000_000, 0), odd_tier],
    );
    lake.run(&["usage", "--from", "log.jsonl"])
        .ends(
            0,
            "1 call ($2.5000) with no cache count, charged in full: an upper bound [cache_unknown]",
        )
        .ends(0, "1 call (unpriced) in a service tier with no known rate");
}
