//! `runlake rebuild`, and an export as input.

use crate::support::records::*;
use crate::support::*;

const SETTINGS: &str = "
[labels]
desk = '/desk'

[[types]]
name = 'llm_call'
time = '/at'
model = '/llm/name'
input_tokens = '/llm/in'

[[prices]]
model = 'tide-7b'
input = 2
output = 0
";

fn in_house() -> Value {
    json!({"type": "llm_call", "at": MORNING, "desk": "north", "llm": {"name": "tide-7b", "in": 1_000_000}})
}

on_disk_and_s3! {
    fn rebuild_and_restore_give_identical_tables_for_every_format(lake) {
        let logs = [inputs("corpus"), inputs("cases"), vec![project("sample_data")]].concat();
        lake.run(&[&["ingest", "--label", "team=a", "--model", "gpt-4o"], &strs(&logs)[..]].concat()).ends(3, "torn-line");
        lake.write("bad.jsonl", "{}\n{oops}\n").run(&["ingest", "bad.jsonl", "--key", "k"]).ends(3, "");
        let tables = lake.tables();
        lake.ok(&["rebuild"]);
        assert_same(&lake.tables(), &tables, "after a rebuild");

        let out = format!("{}-out", lake.store);
        let mut restored = Lake::new();
        lake.ok(&["export", "--out", &out]);
        restored.environment = lake.environment.clone();
        restored.ok(&["restore", &format!("{out}/documents")]);
        assert_same(&restored.tables(), &tables, "after a restore");
        let mut merged = Lake::new();
        merged.environment = lake.environment.clone();
        merged.ingest(&[&out]);
        assert_same(&merged.tables(), &tables, "after a merge");
    }
}

#[test]
fn new_settings_reach_old_rows_through_rebuild_alone() {
    let lake = Lake::new();
    lake.write_lines("log.jsonl", [in_house()])
        .ingest(&["log.jsonl"]);
    std::fs::remove_file(lake.path("log.jsonl")).unwrap();
    lake.write("store/settings.toml", SETTINGS)
        .run(&["usage"])
        .ends(0, "a rebuild is due");
    assert_eq!(
        lake.json(&["rebuild", "--dry-run"])["after"]["cost_nanodollars"],
        2_000_000_000
    );
    assert_eq!(lake.totals(), "0,");
    lake.ok(&["rebuild"]);
    assert_eq!(
        lake.csv("SELECT labels->>'desk', cost_usd FROM usage"),
        "north,2.000000000"
    );
    assert_eq!(lake.run(&["usage"]).stderr, "");
}

#[test]
fn since_leaves_closed_months_alone() {
    let lake = Lake::new();
    lake.write_lines(
        "log.jsonl",
        [0, 31].map(|days| chat(days, "tide-7b", MORNING + days * 86_400, 1_000_000, 0)),
    );
    lake.write("store/settings.toml", SETTINGS)
        .ingest(&["log.jsonl"]);
    lake.write(
        "store/settings.toml",
        SETTINGS.replace("input = 2", "input = 3"),
    )
    .ok(&["rebuild", "--since", "2026-08"]);
    assert_eq!(
        lake.csv("SELECT cost_usd::int FROM usage ORDER BY created_at"),
        "2;3"
    );
}

#[test]
fn rebuild_retries_rejects() {
    let lake = Lake::new();
    lake.write_lines(
        "log.jsonl",
        [json!({"schema_version": 2, "type": "ModelCard", "data": {"name": "m"}})],
    );
    lake.run(&["ingest", "log.jsonl", "--key", "given"])
        .ends(3, "newer");
    lake.write(
        "store/settings.toml",
        "[[types]]\nname = 'ModelCard'\ntitle = '/data/name'",
    )
    .ok(&["rebuild"]);
    assert_eq!(
        lake.csv("SELECT key, title, (SELECT count(*) FROM rejects) FROM documents"),
        "given,m,0"
    );
}

#[test]
fn merged_stores_count_nothing_twice_under_their_new_settings() {
    let one = Lake::new();
    let two = Lake::new();
    let team = Lake::new();
    let [shared, erased] =
        [("a", 1), ("b", 2)].map(|(session, call)| claude(session, call, MORNING, 1, session));
    one.write("store/settings.toml", SETTINGS)
        .write_lines("log.jsonl", [in_house(), shared.clone(), erased.clone()]);
    two.write_lines("log.jsonl", [shared, erased]);
    one.ingest(&["log.jsonl"]);
    two.ingest(&["log.jsonl"]);
    one.ok(&["erase", "--key", "b", "--yes"]);
    team.write(
        "store/settings.toml",
        SETTINGS.replace("input = 2", "input = 3"),
    );
    for lake in [&two, &one, &two] {
        lake.ok(&["export", "documents", "--out", "out"]);
        team.ingest(&[lake.path("out").to_str().unwrap()]);
    }
    assert_eq!(
        team.csv("SELECT count(*), sum(total_tokens), max(cost_usd) FROM usage"),
        "3,1000202,3.000000000"
    );
}

#[test]
fn only_a_whole_export_of_documents_restores() {
    let lake = Lake::with(&[&project("sample_data/codex")]);
    lake.ok(&["export", "usage", "--out", "out"]);
    lake.run(&["ingest", "out"])
        .ends(1, "only an export of `documents`");
    lake.ok(&["export", "documents", "--out", "out"]);
    for table in ["out/usage", "out/documents"] {
        lake.run(&["ingest", &files(lake.path(table))[0]])
            .ends(1, "the folder of the whole export");
    }
    std::fs::write(&files(lake.path("out/documents"))[0], "PAR1").unwrap();
    lake.run(&["ingest", "out", "--store", "other"])
        .ends(1, "fails its checksum");
    lake.run(&["restore", "out", "--store", "new"])
        .ends(1, "fails its checksum");
}
