//! `runlake usage`, and labels.

use crate::support::records::*;
use crate::support::*;

/// The first `columns` of each row.
fn grouped(lake: &Lake, columns: usize, arguments: &[&str]) -> String {
    let table = lake.ok(&[&["usage", "--format", "csv"], arguments].concat());
    table
        .lines()
        .skip(1)
        .map(|row| row.split(',').take(columns).collect::<Vec<_>>().join(","))
        .collect::<Vec<_>>()
        .join(";")
}

#[test]
fn the_table_has_a_total_and_says_what_it_leaves_out() {
    let lake = Lake::new();
    let uncounted = json!({"type": "FinishPromptEvent", "id": "e", "timestamp": MORNING, "model": "local", "input_token_count": null});
    lake.write_lines(
        "log.jsonl",
        [
            chat(1, "gpt-4o", MORNING, 1_200_000, 300),
            chat(2, "local", 0, 10, 1),
            uncounted,
        ],
    );
    let output = lake.run(&["usage", "--from", "log.jsonl"]);
    let output = output
        .ends(0, "2 calls unpriced")
        .ends(0, "1 call uncounted")
        .ends(0, "1 call without a time");
    let total: Vec<&str> = output
        .stdout
        .lines()
        .last()
        .unwrap()
        .split_whitespace()
        .collect();
    assert_eq!(
        total,
        [
            "total",
            "3",
            "1,200,010",
            "301",
            "-",
            "-",
            "-",
            "1,200,311",
            "$3.00",
            "2"
        ]
    );
    assert!(!lake.path("store").exists());
    lake.run(&["usage", "--from", "log.jsonl", "--since", "2026-01"])
        .ends(0, "left out by the time range");
}

#[test]
fn periods_follow_the_zone_across_a_clock_change() {
    // In New York, 2026-11-01 begins at 04:00 UTC, has 25 hours, and has 01:00 twice.
    let lake = Lake::new();
    let midnight = 1_793_505_600;
    let calls = [-1, 0, 3_600, 7_200, 25 * 3_600 - 1, 25 * 3_600]
        .map(|after| chat(after, "m", midnight + after, 1, 1));
    lake.write_lines("log.jsonl", calls).ingest(&["log.jsonl"]);
    let by = |period| grouped(&lake, 2, &["--by", period, "--tz", "America/New_York"]);
    assert_eq!(by("day"), "2026-10-31,1;2026-11-01,4;2026-11-02,1");
    assert_eq!(by("week"), "2026-10-26,5;2026-11-02,1");
    assert_eq!(by("month"), "2026-10,1;2026-11,5");
    assert!(by("hour").contains("2026-11-01T01:00:00-04:00,1;2026-11-01T01:00:00-05:00,1"));
    let range = [
        "--by",
        "model",
        "--since",
        "2026-11-01T00:00:00-04:00",
        "--until",
        "2026-11-01 06:00",
    ];
    assert_eq!(grouped(&lake, 2, &range), "m,2");
    lake.run(&["usage", "--tz", "America/NewYork"])
        .ends(2, "America/New_York");
}

#[test]
fn labels_come_from_flags_pointers_and_formats() {
    let lake = Lake::new();
    let mut line = claude("s", 1, MORNING, 1, "hello");
    line["cwd"] = "/work/orchard".into();
    line["gitBranch"] = "main".into();
    lake.write("store/settings.toml", "[labels]\nbranch = '/gitBranch'")
        .write_lines("log.jsonl", [line]);
    lake.ingest(&["log.jsonl", "--label", "team=o'brien"]);
    assert_eq!(
        grouped(&lake, 4, &["--by", "team,branch,project"]),
        "o'brien,main,orchard,1"
    );
    for table in ["documents", "usage", "messages", "runs"] {
        assert_eq!(
            lake.csv(&format!(
                "SELECT labels->>'team', labels->>'branch' FROM {table}"
            )),
            "o'brien,main"
        );
    }
    lake.run(&["usage", "--by", "teem"])
        .ends(1, "did you mean `team`");
}

#[test]
fn usage_agrees_with_sql() {
    let lake = Lake::with(&[&project("sample_data")]);
    let table = lake.json(&["usage", "--by", "day,model"]);
    let by_sql = lake.rows(&read(project("queries/tokens_by_day_and_model.sql")));
    assert_eq!(table.as_array().unwrap().len(), by_sql.len());
    for (row, expected) in table.as_array().unwrap().iter().zip(by_sql) {
        expected
            .as_object()
            .unwrap()
            .iter()
            .for_each(|(column, value)| assert_eq!(&row[column], value, "{row}"));
    }
    assert_eq!(
        Lake::new().json(&[
            "usage",
            "--by",
            "day,model",
            "--from",
            &project("sample_data")
        ]),
        table
    );
}

/// 2026-06-20, a month before `MORNING`.
const JUNE: i64 = records::MORNING - 30 * 86_400;

#[test]
fn a_comparison_says_where_each_change_came_from() {
    let lake = Lake::new();
    let mut number = 0;
    let mut calls = |team: &str, month: i64, count: usize, model: &str, input: i64, cached: i64| {
        let call = |_| {
            number += 1;
            let mut call = records::chat(format!("chatcmpl-{number:020}"), model, month, input, 0);
            call["usage"]["prompt_tokens_details"] = json!({"cached_tokens": cached});
            call
        };
        lake.write_lines("log.jsonl", (0..count).map(call))
            .ingest(&["log.jsonl", "--label", &format!("team={team}")]);
    };
    // A million tokens of gpt-4o cost $2.50, half that from the cache, and $0.15 of gpt-4o-mini.
    for (team, cached) in [
        ("more", 0),
        ("larger", 0),
        ("colder", 100_000),
        ("cheaper", 0),
        ("gone", 0),
    ] {
        calls(team, JUNE, 1, "gpt-4o", 100_000, cached);
    }
    calls("more", records::MORNING, 4, "gpt-4o", 100_000, 0);
    calls("larger", records::MORNING, 1, "gpt-4o", 300_000, 0);
    calls("colder", records::MORNING, 1, "gpt-4o", 100_000, 0);
    calls("cheaper", records::MORNING, 1, "gpt-4o-mini", 100_000, 0);
    let parts = |arguments: &[&str]| {
        let rows = lake.json(&[&["usage", "--compare"], arguments].concat());
        let figures = |row: &Value| {
            [
                "change_usd",
                "from_calls_usd",
                "from_size_usd",
                "from_caching_usd",
                "from_rates_usd",
            ]
            .map(|name| row[name].as_f64().unwrap())
        };
        Vec::from_iter(
            rows.as_array()
                .unwrap()
                .iter()
                .map(|row| (row["team"].as_str().unwrap().to_owned(), figures(row))),
        )
    };
    let expected = [
        ("more", [0.75, 0.75, 0.0, 0.0, 0.0]),
        ("larger", [0.5, 0.0, 0.5, 0.0, 0.0]),
        ("gone", [-0.25, -0.25, 0.0, 0.0, 0.0]),
        ("cheaper", [-0.235, 0.0, 0.0, 0.0, -0.235]),
        ("colder", [0.125, 0.0, 0.0, 0.125, 0.0]),
    ]
    .map(|(team, figures)| (team.to_owned(), figures));
    let july = [
        "--by",
        "team",
        "--since",
        "2026-07",
        "--until",
        "2026-08",
        "--tz",
        "Europe/Berlin",
    ];
    assert_eq!(parts(&july), expected);
    assert_eq!(
        parts(&["--by", "month,team", "--since", "2026-07"]),
        expected
    );
    assert_eq!(
        parts(&[&july[..], &["--where", "labels->>'team' = 'more'"]].concat()),
        expected[..1]
    );
    assert!(
        lake.ok(&[&["usage", "--compare"], &july[..]].concat())
            .contains("+$0.8900")
    );
    let total = |by: &str| {
        let table = lake.ok(&[&["usage", "--compare", "--by", by], &july[2..]].concat());
        table
            .lines()
            .last()
            .unwrap()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(total("team"), total("model"));
    lake.run(&["usage", "--compare"])
        .ends(1, "no period to compare");
}

#[test]
fn a_condition_selects_calls_and_a_budget_sets_the_status() {
    let lake = Lake::with(&[&project("sample_data")]);
    let condition = "input_tokens > 50000 AND model LIKE 'claude%'";
    let row = &lake.json(&["usage", "--by", "", "--where", condition])[0];
    assert_eq!(
        format!("{},{}", row["calls"], row["total_tokens"]),
        lake.csv(&format!(
            "SELECT count(*), sum(total_tokens) FROM usage WHERE {condition}"
        ))
    );
    lake.run(&["usage", "--where", "true; SELECT 1"])
        .ends(1, "");
    let over = lake
        .run(&["usage", "--budget", "5", "-o", "cost.csv"])
        .ends(4, "over the budget: claude-sonnet-4-5");
    assert!(
        over.stderr.matches("over the budget").count() == 1
            && read(lake.path("cost.csv")).starts_with("model,calls")
    );
    lake.run(&["usage", "--budget", "6"])
        .ends(4, "3 calls unpriced");
    lake.ok(&["usage", "--budget", "6", "--where", "cost_usd IS NOT NULL"]);
}

#[test]
fn the_cost_can_be_split_and_priced_as_another_model() {
    // A million tokens of gpt-4o cost $2.50, half that from the cache, and $10 as output. gpt-4o-mini costs 6% of that.
    let mut cached = chat(
        "chatcmpl-0123456789abcdef",
        "gpt-4o",
        MORNING,
        100_000,
        10_000,
    );
    cached["usage"]["prompt_tokens_details"] = json!({"cached_tokens": 40_000});
    let unpriced = chat("chatcmpl-fedcba9876543210", "our-own", MORNING, 100_000, 0);
    let lake = Lake::new();
    lake.write_lines("log.jsonl", [cached, unpriced])
        .ingest(&["log.jsonl"]);
    let costs = |arguments: &[&str]| {
        let rows = lake.json(&[&["usage", "--split"], arguments].concat());
        let names = [
            "model",
            "input_usd",
            "cache_read_usd",
            "output_usd",
            "cost_usd",
            "actual_cost_usd",
        ];
        json!(Vec::from_iter(
            rows.as_array()
                .unwrap()
                .iter()
                .map(|row| names.map(|name| &row[name]))
        ))
    };
    for source in [
        &[][..],
        &["--from", "log.jsonl"],
        &["--where", "input_tokens > 0"],
    ] {
        assert_eq!(
            costs(source),
            json!([
                ["gpt-4o", 0.15, 0.05, 0.1, 0.3, null],
                ["our-own", null, null, null, null, null]
            ])
        );
        assert_eq!(
            costs(&[source, &["--as-model", "gpt-4o-mini"]].concat()),
            json!([
                ["gpt-4o", 0.009, 0.003, 0.006, 0.018, 0.3],
                ["our-own", 0.015, 0.0, 0.0, 0.015, null]
            ])
        );
    }
    lake.run(&["usage", "--as-model", "gpt-none"])
        .ends(1, "no rates for `gpt-none`");
}

#[test]
fn a_path_needs_no_flag_and_the_usual_words_are_understood() {
    let (lake, logs) = (Lake::new(), project("sample_data/claude_code"));
    let expected = grouped(&lake, 2, &["--from", &logs, "--by", "root_run"]);
    assert_eq!(grouped(&lake, 2, &[&logs, "--by", "session"]), expected);
    lake.ingest(&[&logs, "--label", "session=monday"]);
    assert_eq!(grouped(&lake, 1, &["--by", "session"]), "monday");
    assert_eq!(
        lake.ok(&["cost", &logs]),
        lake.ok(&["usage", "--from", &logs])
    );
    assert_eq!(
        lake.ok(&[
            "query",
            "--from",
            &logs,
            "SELECT 1 AS one",
            "--format",
            "csv"
        ]),
        "one\n1\n"
    );
}

#[test]
fn runs_are_listed_latest_or_dearest_first() {
    let lake = Lake::new();
    let calls = [
        ("early", 1, 0, 500),
        ("dear", 2, 86_400, 9_000),
        ("it's late", 3, 2 * 86_400, 5),
    ];
    lake.write_lines(
        "logs.jsonl",
        calls.map(|(run, number, later, tokens)| {
            claude(run, number, MORNING + later, tokens, "text")
        }),
    );
    lake.ingest(&["logs.jsonl"]);
    let listed = |arguments: &[&str]| {
        let table = lake.ok(&[&["runs", "--format", "csv"], arguments].concat());
        Vec::from_iter(
            table
                .lines()
                .skip(1)
                .filter_map(|row| row.split(',').next()),
        )
        .join(";")
    };
    assert_eq!(listed(&[]), "it's late;dear;early");
    assert_eq!(
        listed(&["--dearest", "--limit", "2", "--from", "logs.jsonl"]),
        "dear;early"
    );
    assert_eq!(
        listed(&["--since", "2026-07-21", "--until", "2026-07-22"]),
        "dear"
    );
    assert_eq!(listed(&["--key", "it's late"]), "it's late");
}
