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
