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

#[test]
fn every_command_judges_a_log_alike_and_names_what_it_passes_over() {
    let call = |id| format!("{}\n", chat(id, "gpt-4o", MORNING, 1_000_000, 0));
    for (line_bytes, lines) in [(3_000, 500), (30, 50_000), (10_000, 600)] {
        let text = format!("INFO {}\n", "x".repeat(line_bytes)).repeat(lines);
        let lake = Lake::new();
        lake.write("logs/first.jsonl", call(1))
            .write("logs/app.log", format!("{text}{}", call(2)))
            .write("logs/plain.log", text)
            .write("logs/notes.txt", "");
        let direct = lake.run(&["usage", "--from", "logs", "--format", "json"]);
        let ingest = lake.run(&["ingest", "logs"]);
        assert_eq!(
            (direct.status, &direct.stderr[..ingest.stderr.len()]),
            (ingest.status, &*ingest.stderr)
        );
        assert_eq!(
            (parse(&direct.stdout), lake.cost()),
            (lake.json(&["usage"]), 5.0)
        );
        let status = ingest.status.unwrap();
        ingest
            .ends(status, "2 files passed over")
            .ends(status, "plain.log")
            .ends(status, "notes.txt");
    }
}

#[cfg(unix)]
#[test]
fn an_option_that_passes_stored_records_by_says_what_would_reach_them() {
    for files in [1_usize, 5] {
        let lake = Lake::new();
        for file in 0..files {
            let line = |call| claude("s", 2 * file + call, MORNING, 1, "private words");
            lake.write_lines(&format!("ana's logs/{file}.jsonl"), [0, 1].map(line));
        }
        lake.write_lines("other.jsonl", [claude("t", 99, MORNING, 1, "public")]);
        // A file is known by its fingerprint only once it has been at rest for a moment.
        std::thread::sleep(std::time::Duration::from_millis(50));
        lake.ingest(&["ana's logs", "other.jsonl"]);
        std::fs::rename(lake.path("ana's logs"), lake.path("moved")).unwrap();
        let folder = if files == 1 { "moved" } else { "ana's logs" };
        std::fs::rename(lake.path("moved"), lake.path(folder)).unwrap();

        let again = ["ingest", folder, "--no-text", "--label", "team=R & D"];
        let records = format!("did not change {} records", 2 * files);
        lake.run(&again).ends(0, &format!("--no-text {records}"));
        let output = lake.run(&again).ends(0, &format!("--label {records}"));
        lake.follow_advice(&output, "runlake prune");
        lake.follow_advice(&output, "runlake label");
        assert_eq!(holders(&lake.store, "private"), [""; 0]);
        let rows = "SELECT DISTINCT content, labels->>'team' FROM messages ORDER BY 1";
        assert_eq!(lake.csv(rows), "[pruned],R & D;public,");
        assert_eq!(lake.run(&again).stderr, "");
    }
}

#[cfg(unix)]
#[test]
fn that_command_takes_no_other_records_without_saying_so() {
    let lake = Lake::new();
    let line = |call: usize| claude("s", call, MORNING, 1, &format!("words {call}"));
    lake.write_lines("logs/gone.jsonl", [line(0)])
        .ingest(&["logs"]);
    std::fs::remove_file(lake.path("logs/gone.jsonl")).unwrap();
    for call in 1..6 {
        lake.write_lines(&format!("logs/{call}.jsonl"), [line(call)]);
    }
    lake.write_lines("all.jsonl", (10..15).map(line))
        .ingest(&["logs", "all.jsonl"]);
    lake.write_lines("first.jsonl", [10, 11].map(line))
        .write_lines("ends.jsonl", [12, 14].map(line));
    for path in ["logs", "first.jsonl"] {
        lake.follow_advice(&lake.run(&["ingest", path, "--no-text"]), "runlake prune");
    }
    let output = lake
        .run(&["ingest", "ends.jsonl", "--no-text"])
        .ends(0, "and 1 other record");
    assert!(!output.stderr.contains("--yes"));
    let kept = "SELECT content FROM messages WHERE content <> '[pruned]' ORDER BY 1";
    assert_eq!(lake.csv(kept), "words 0;words 12;words 13;words 14");
}

#[test]
fn so_do_the_other_options_and_none_speaks_when_it_is_as_it_was() {
    let options = [
        ["--key", "k"],
        ["--model", "m"],
        ["--time", "2026-07-20"],
        ["--drop-field", "requestId"],
        ["--label", "a=b"],
    ];
    let [plain, given] = [Lake::new(), Lake::new()];
    for lake in [&plain, &given] {
        lake.write_lines("log.jsonl", [claude("s", 1, MORNING, 1, "text")]);
    }
    plain.ingest(&["log.jsonl"]);
    given.ingest(&[&["log.jsonl"], options.as_flattened()].concat());
    for [flag, value] in options {
        let again = ["ingest", "log.jsonl", flag, value];
        plain
            .run(&again)
            .ends(0, &format!("{flag} did not change 1 record"));
        assert_eq!(given.run(&again).stderr, "");
    }
}

#[test]
fn a_budget_is_not_vouched_for_while_some_cost_is_unknown() {
    let mut timeless = chat(3, "gpt-4o", 0, 10, 0);
    timeless["created"].take();
    let unknown = [
        (
            chat(2, "unheard-of", MORNING, 1_000_000, 0),
            "1 call unpriced",
        ),
        (
            span(
                "aa",
                "",
                json!({"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o"}),
            ),
            "1 call uncounted",
        ),
        (timeless, "1 call without a time"),
        (
            json!({"llm": {"promptTokens": 70}}),
            "1 record holds token counts",
        ),
    ];
    let budget = [
        "usage", "--from", "logs", "--since", "2026", "--budget", "100",
    ];
    for (record, reason) in unknown {
        let lake = Lake::new();
        lake.write_lines("logs/known.jsonl", [chat(1, "gpt-4o", MORNING, 10, 0)])
            .ok(&budget);
        lake.write_lines("logs/unknown.jsonl", [record])
            .run(&budget)
            .ends(4, &format!("cannot be vouched for: {reason}"));
    }
}

#[test]
fn a_count_that_no_call_has_is_null_in_every_format() {
    let lake = Lake::new();
    let mut cached = chat(2, "with-cache", MORNING, 10, 1);
    cached["usage"]["prompt_tokens_details"] = json!({"cached_tokens": 0});
    lake.write_lines("log.jsonl", [chat(1, "without", MORNING, 10, 1), cached])
        .ingest(&["log.jsonl"]);
    let rows = lake.json(&["usage"]);
    assert_eq!(
        [&rows[0]["cache_read_tokens"], &rows[1]["cache_read_tokens"]],
        [&json!(0), &Value::Null]
    );
    assert!(
        lake.ok(&["usage", "--format", "csv"])
            .contains("\nwithout,1,10,1,,,,11,")
    );
}

#[test]
fn reading_directly_names_the_settings_that_it_takes_and_advises_no_rebuild() {
    let lake = Lake::new();
    lake.write_lines(
        "log.jsonl",
        [
            chat(1, "gpt-4o", MORNING, 10, 0),
            json!({"llm": {"promptTokens": 70}}),
        ],
    );
    for command in [&["usage"][..], &["sql", "SELECT 1"]] {
        let arguments = [command, &["--from", "log.jsonl"]].concat();
        let output = lake
            .write("store/settings.toml", "")
            .run(&arguments)
            .ends(0, "[[types]]");
        assert!(
            !output.stderr.contains("rebuild") && !output.stderr.contains("using the settings")
        );
        lake.write(
            "store/settings.toml",
            "[[prices]]\nmodel = '*'\nfactor = 0.5",
        )
        .run(&arguments)
        .ends(
            0,
            &format!(
                "using the settings of {}: [[prices]] for * (factor = 0.5)",
                lake.store
            ),
        );
    }
}
