//! `explain`, `reconcile`, partial periods and finance's files, through the command.

use crate::support::*;

const DAY: i64 = 86_400;

fn sum(rows: &Value, column: &str) -> f64 {
    let rows = rows.as_array().unwrap().iter();
    rows.filter_map(|row| row[column].as_f64()).sum()
}

/// A call of $0.25 on each of so many days from 20 July on, which is a Monday.
fn daily(days: i64) -> Lake {
    let lake = Lake::new();
    let call = |day| records::chat(day, "gpt-4o", records::MORNING + day * DAY, 100_000, 0);
    lake.write_lines("log.jsonl", (0..days).map(call))
        .ingest(&["log.jsonl"]);
    lake
}

#[test]
fn the_causes_add_up_to_the_cost_of_any_choice_of_calls() {
    let sample = project("sample_data");
    let lake = Lake::with(&[&sample]);
    let choices: [&[&str]; 4] = [
        &[],
        &[
            "--since",
            "2026-07-13",
            "--until",
            "2026-08",
            "--tz",
            "Asia/Tokyo",
        ],
        &["--where", "model LIKE 'claude%'"],
        &["--from", &sample, "--where", "input_tokens > 30000"],
    ];
    for choice in choices {
        let cost = sum(&lake.json(&[&["usage"], choice].concat()), "cost_usd");
        let explained = sum(&lake.json(&[&["explain"], choice].concat()), "usd");
        assert!(cost > 0.0 && (explained - cost).abs() < 1e-8, "{choice:?}");
    }
    let text = lake.ok(&["explain"]);
    assert_eq!(text, lake.ok(&["explain", "--from", &sample]));
    assert!(
        text.lines().count() <= 30 && text.lines().all(|line| line.chars().count() <= 100),
        "{text}"
    );
    lake.run(&["explain", "nothing"])
        .ends(1, "no run has an id");
}

#[test]
fn a_run_is_explained_and_added_up_with_its_sub_agents() {
    let sample = project("tests/fixtures/cases/claude-subagent-files");
    let lake = Lake::with(&[&sample]);
    let run = &lake.rows("SELECT run_id, total_cost_usd FROM runs WHERE total_cost_usd > cost_usd AND parent_run_id IS NULL")[0];
    let (id, cost) = (
        run["run_id"].as_str().unwrap(),
        run["total_cost_usd"].as_f64().unwrap(),
    );
    assert!((sum(&lake.json(&["explain", id]), "usd") - cost).abs() < 1e-8);
    for source in [
        &[][..],
        &["--from", &sample],
        &["--from", &sample, "--where", "true"],
    ] {
        let rows = lake.json(&[&["usage", "--by", "root_run"], source].concat());
        let row = rows
            .as_array()
            .unwrap()
            .iter()
            .find(|row| row["root_run"] == id);
        assert_eq!(row.unwrap()["cost_usd"], cost, "{source:?}");
    }
}

#[test]
fn a_period_that_is_covered_only_in_part_is_marked() {
    // Three whole weeks, and two days of a fourth.
    let lake = daily(23);
    let marks = |arguments: &[&str]| {
        let rows = sorted(
            lake.json(&[&["usage", "--compare"], arguments].concat())
                .as_array()
                .unwrap()
                .clone(),
        );
        let mut marks = Vec::from_iter(rows.iter().map(|row| {
            format!(
                "{} {}",
                row["week"].as_str().unwrap_or("all"),
                row["partial"].as_str().unwrap_or("-")
            )
        }));
        marks.sort();
        marks.join(", ")
    };
    assert_eq!(
        marks(&["--by", "week"]),
        "2026-07-20 period before, 2026-07-27 -, 2026-08-03 -, 2026-08-10 this period"
    );
    assert_eq!(
        marks(&[
            "--by",
            "week",
            "--since",
            "2026-07-29",
            "--until",
            "2026-08-10"
        ]),
        "2026-07-27 both, 2026-08-03 -"
    );
    assert_eq!(
        marks(&[
            "--since",
            "2026-07-27",
            "--until",
            "2026-08-03",
            "--where",
            "true"
        ]),
        "all -"
    );
    assert_eq!(
        marks(&[
            "--since",
            "2026-08",
            "--until",
            "2026-09",
            "--from",
            "log.jsonl"
        ]),
        "all both"
    );
    lake.run(&["usage", "--compare", "--by", "week"])
        .ends(0, "marked partial");
}

#[test]
fn a_bill_is_set_beside_the_store_or_beside_files() {
    let lake = daily(3);
    lake.write(
        "bill.csv",
        "Date,Model,Cost USD\n20 Jul 2026,GPT-4o,$0.20\n21 Jul 2026,GPT-4o,$0.20\nTotal,,$0.40\n",
    );
    for source in [&[][..], &["--from", "log.jsonl", "--where", "true"]] {
        let rows = lake.json(&[&["reconcile", "bill.csv"], source].concat());
        let first = ["day", "model", "billed_usd", "cost_usd", "difference_usd"]
            .map(|name| rows[0][name].clone());
        assert_eq!(
            first,
            [
                json!("2026-07-20"),
                json!("gpt-4o"),
                json!(0.2),
                json!(0.25),
                json!(-0.05)
            ]
        );
    }
    let longer = lake.json(&["reconcile", "bill.csv", "--until", "2026-08"]);
    assert_eq!(sum(&longer, "not_billed_usd"), -0.25);
    assert!(
        lake.run(&["reconcile", "bill.csv"])
            .ends(0, "left out: line 4")
            .stdout
            .contains("factor = 0.8")
    );
}

#[test]
fn a_table_of_finance_has_figures_and_dates_and_says_what_it_cannot_read() {
    let lake = daily(1);
    let query = [
        "sql",
        "--format",
        "csv",
        "--table",
        "bill=bill.csv",
        "SELECT max(day), round(sum(cost_usd), 2) FROM bill",
    ];
    lake.write(
        "bill.csv",
        "Day,Cost USD\n9 Jul 2026,\"$1,026.10\"\n10 Jul 2026,($26.00)\nTotal,\"$1,000.10\"\n",
    );
    assert!(
        lake.run(&query)
            .ends(0, "left out: line 4")
            .stdout
            .ends_with("2026-07-10,1000.10\n")
    );
    lake.write("bill.csv", "Day,Cost USD\n01/07/2026,1\n");
    lake.run(&query).ends(0, "could be swapped");

    lake.write("map.csv", "model,family\ngpt-4o\u{a0},chat\n");
    lake.write("teams.csv", "team,owner\nSearch\u{a0}Platform,ines\n");
    lake.ok(&["label", "team=search platform", "--where", "true"]);
    for map in ["map.csv", "teams.csv"] {
        lake.ok(&["label", "--map", map]);
    }
    assert_eq!(
        lake.csv("SELECT labels->>'family', labels->>'owner' FROM usage"),
        "chat,ines"
    );
}

#[test]
fn the_built_in_query_finds_a_model_under_its_short_name() {
    let lake = Lake::new();
    lake.write_lines(
        "log.jsonl",
        [records::chat(
            "a",
            "gpt-4o-2024-08-06",
            records::MORNING,
            100_000,
            0,
        )],
    )
    .ingest(&["log.jsonl"]);
    lake.write("bill.csv", "day,model,cost_usd\n2026-07-20,gpt-4o,0.30\n");
    let rows = lake.ok(&[
        "sql",
        "--format",
        "csv",
        "--table",
        "bill=bill.csv",
        "reconcile_bill",
    ]);
    assert!(
        rows.ends_with("unpriced_calls\n2026-07-20,gpt-4o,0.3000,0.2500,0.0500,0\n"),
        "{rows}"
    );
}
