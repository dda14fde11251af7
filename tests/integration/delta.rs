//! `runlake export --delta`. Independent readers check the same tables in `tests/python/test_delta.py`.

use crate::support::records::*;
use crate::support::*;

fn export(lake: &Lake, more: &[&str]) -> Output {
    lake.run(&[&["export", "--delta", "--out", "out"], more].concat())
}

/// Adds a call of `session`, whose reply is `text`.
fn add(lake: &Lake, session: &str, number: usize, text: &str) {
    lake.write_lines("log.jsonl", [claude(session, number, MORNING, 1, text)])
        .ingest(&["log.jsonl"]);
}

fn data_files(lake: &Lake, table: &str) -> usize {
    files(lake.path(&format!("out/{table}/month=2026-07"))).len()
}

/// The names of the actions of one commit.
fn actions(lake: &Lake, table: &str, version: u64) -> String {
    let commit = read(lake.path(&format!("out/{table}/_delta_log/{version:020}.json")));
    let name = |line| {
        parse(line)
            .as_object()
            .unwrap()
            .keys()
            .next()
            .unwrap()
            .clone()
    };
    Vec::from_iter(commit.lines().map(name)).join(" ")
}

#[test]
fn only_a_table_that_changed_gets_a_commit() {
    let lake = Lake::new();
    add(&lake, "s", 0, "words");
    export(&lake, &[]).ends(0, "");
    assert_eq!(
        actions(&lake, "usage", 0),
        "commitInfo protocol metaData add"
    );

    let before = contents(lake.path("out"));
    export(&lake, &[]).ends(0, "");
    export(&lake, &["--verify"]).ends(0, "");
    assert!(contents(lake.path("out")) == before);

    add(&lake, "s", 1, "words");
    export(&lake, &[]).ends(0, "");
    assert_eq!(actions(&lake, "usage", 1), "commitInfo protocol remove add");
    assert_eq!(files(lake.path("out/tool_calls/_delta_log")).len(), 1);
    assert_eq!(
        holders(lake.path("out/messages/_delta_log"), "words"),
        [""; 0]
    );
}

#[test]
fn a_replaced_file_stays_for_the_grace_period() {
    let lake = Lake::new();
    for number in 0..3 {
        add(&lake, "s", number, "");
        export(&lake, &[]).ends(0, "");
    }
    assert_eq!(data_files(&lake, "usage"), 3);
    lake.write("out/usage/month=2026-07/mine.parquet", "not runlake's");
    export(&lake, &["--grace", "0.001"]).ends(0, "");
    assert_eq!(data_files(&lake, "usage"), 2);
}

#[test]
fn what_is_erased_pruned_or_chosen_away_goes_at_once() {
    let removals: [(&[&str], &[&str]); 3] = [
        (&["erase", "--key", "gone", "--yes"], &["usage"]),
        (&["prune", "--where", "true", "--yes"], &["usage"]),
        (
            &["compact"],
            &[
                "--replace",
                "--columns",
                "doc_id",
                "documents",
                "messages",
                "--query",
                "quoted=SELECT 1 AS one",
                "--columns",
                "one",
            ],
        ),
    ];
    for (removal, next_export) in removals {
        let lake = Lake::new();
        lake.ok(&["ingest", &project("sample_data/codex")]);
        let query = "quoted=SELECT content FROM messages";
        // The marker gets into current files, replaced ones, and past a checkpoint.
        for number in 0..12 {
            add(
                &lake,
                if number < 2 { "gone" } else { "kept" },
                number,
                if number < 2 { "marker" } else { "" },
            );
            export(&lake, &["documents", "messages", "--query", query]).ends(0, "");
        }
        assert!(holders(lake.path("out"), "marker").len() > 20);
        lake.ok(removal);
        export(&lake, next_export).ends(0, "");
        assert_eq!(holders(lake.path("out"), "marker"), [""; 0], "{removal:?}");
    }
}

#[test]
fn a_dropped_view_is_emptied_by_an_erasure() {
    let lake = Lake::new();
    add(&lake, "gone", 0, "marker");
    lake.ok(&["view", "texts", "SELECT content FROM messages"]);
    export(&lake, &[]).ends(0, "");
    lake.ok(&["view", "texts", "--drop"]);
    lake.ok(&["erase", "--key", "gone", "--yes"]);
    export(&lake, &[]).ends(0, "");
    assert_eq!(holders(lake.path("out"), "marker"), [""; 0]);
    assert_eq!(actions(&lake, "texts", 1), "commitInfo protocol remove");
}

#[cfg(unix)]
#[test]
fn it_is_restored_and_ingested_without_its_replaced_files_even_when_unfinished() {
    let lake = Lake::with(&[&project("sample_data/codex")]);
    export(&lake, &[]).ends(0, "");
    add(&lake, "s", 0, "words");
    export(&lake, &[]).ends(0, "");
    let exported = lake.tables();
    lake.ingest(&[&project("sample_data")]);
    lake.run_limited(40, &["export", "--delta", "--out", "out"])
        .ends(1, "");
    assert!(lake.path("out/_runlake_unfinished").exists());

    for command in ["restore", "ingest"] {
        let copy = Lake::new();
        copy.ok(&[command, lake.path("out").to_str().unwrap()]);
        assert_same(
            &without_provenance(copy.tables()),
            &without_provenance(exported.clone()),
            command,
        );
    }
}

#[test]
fn the_two_kinds_of_export_never_share_a_folder() {
    let lake = Lake::with(&[&project("sample_data/codex")]);
    export(&lake, &[]).ends(0, "");
    lake.run(&["export", "--out", "out", "--replace"])
        .ends(1, "pass --delta");
    std::fs::remove_file(lake.path("out/_runlake_manifest.json")).unwrap();
    lake.run(&["export", "--out", "out"])
        .ends(1, "pass --delta");
    lake.ok(&["export", "--out", "plain"]);
    lake.run(&["export", "--out", "plain", "--delta", "--replace"])
        .ends(1, "a plain export");
}

#[test]
fn a_log_with_a_gap_is_refused_and_a_deleted_table_is_written_anew() {
    let lake = Lake::new();
    for number in 0..3 {
        add(&lake, "s", number, "");
        export(&lake, &[]).ends(0, "");
    }
    std::fs::remove_file(lake.path("out/usage/_delta_log/00000000000000000001.json")).unwrap();
    export(&lake, &[]).ends(1, "lacks version 1");
    std::fs::remove_dir_all(lake.path("out/usage")).unwrap();
    export(&lake, &[]).ends(0, "");
    assert_eq!(
        actions(&lake, "usage", 0),
        "commitInfo protocol metaData add"
    );
}

#[test]
fn a_name_that_spark_cannot_read_is_refused_before_anything_is_written() {
    let lake = Lake::with(&[&project("sample_data/codex")]);
    export(&lake, &["--query", "q=SELECT 1 AS \"a b\""]).ends(1, "with AS");
    export(
        &lake,
        &["--query", "q=SELECT created_at, 1 AS \"Month\" FROM usage"],
    )
    .ends(1, "apart from case");
    assert!(!lake.path("out").exists());
}
