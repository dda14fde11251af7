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

    // Later exports keep it.
    add(&lake, "s", 3, "");
    export(&lake, &[]).ends(0, "");
    export(&lake, &[]).ends(0, "");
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
fn a_computed_column_gets_a_name_that_spark_takes() {
    let lake = Lake::with(&[&project("sample_data/codex")]);
    lake.ok(&["view", "sums", "SELECT min(created_at) AS created_at, 1 AS \"Month\", count(*), sum(cost_usd), 2 AS \"COUNT\" FROM usage"]);
    export(&lake, &["sums", "cost_by_project"]).ends(0, "");
    let schema = parquet(&files(lake.path("out/sums")).pop().unwrap())[0].schema();
    let names = Vec::from_iter(schema.fields().iter().map(|field| field.name().as_str()));
    assert_eq!(
        names,
        ["created_at", "Month", "count", "sum_cost_usd", "COUNT_2"]
    );
    export(
        &lake,
        &["--query", "q=SELECT named_struct('a b', 1) AS record"],
    )
    .ends(1, "`a b`");
}

#[test]
fn verify_mends_a_log_that_misdescribes_a_file() {
    let lake = Lake::new();
    add(&lake, "s", 0, "");
    export(&lake, &[]).ends(0, "");
    let commit = "out/usage/_delta_log/00000000000000000000.json";
    let wrong = read(lake.path(commit)).replace(r#""month":"2026-07""#, r#""month":"2020-01""#);
    lake.write(commit, wrong).write(
        "out/usage/_delta_log/_last_checkpoint",
        r#"{"version":50,"size":3}"#,
    );
    export(&lake, &["--verify"]).ends(0, "");
    assert_eq!(actions(&lake, "usage", 1), "commitInfo protocol remove add");
    assert!(!lake.path("out/usage/_delta_log/_last_checkpoint").exists());
}

#[test]
fn an_erasure_reaches_a_table_that_only_a_lost_manifest_knew() {
    for kind in [&[][..], &["--delta"]] {
        let lake = Lake::new();
        let export = |more: &[&str]| lake.ok(&[&["export", "--out", "out"], kind, more].concat());
        add(&lake, "gone", 0, "marker");
        export(&["messages", "--query", "quoted=SELECT content FROM messages"]);
        lake.write("out/_runlake_manifest.json", "{");
        export(&["usage", "--verify"]);
        assert_eq!(holders(lake.path("out"), "marker").len(), 2);
        lake.ok(&["erase", "--key", "gone", "--yes"]);
        export(&["usage"]);
        assert_eq!(holders(lake.path("out"), "marker"), [""; 0]);
        assert!(!lake.path("out/_runlake_unfinished").exists());
    }
}

#[test]
fn narrowing_a_folder_to_one_key_leaves_nothing_of_the_others() {
    for kind in [&[][..], &["--delta"]] {
        let lake = Lake::new();
        add(&lake, "kept", 0, "");
        add(&lake, "gone", 1, "marker");
        lake.write("bad.jsonl", "{}\n{\"marker\n")
            .run(&["ingest", "bad.jsonl"])
            .ends(3, "");
        for more in [&[][..], &["--key", "kept", "--replace"]] {
            lake.ok(&[&["export", "--out", "out"], kind, more].concat());
        }
        assert_eq!(holders(lake.path("out"), "marker"), [""; 0]);
    }
}

#[test]
fn from_files_a_dropped_log_and_pruned_text_go_at_once() {
    let lake = Lake::new();
    lake.write_lines(
        "logs/a.jsonl",
        [
            claude("a", 0, MORNING - 9_000 * 86_400, 1, "old"),
            claude("a", 1, MORNING - 400 * 86_400, 1, "aging"),
        ],
    )
    .write_lines("logs/b.jsonl", [claude("b", 2, MORNING, 1, "dropped")]);
    export(&lake, &["--from", "logs"]).ends(0, "");
    std::fs::remove_file(lake.path("logs/b.jsonl")).unwrap();
    export(&lake, &["--from", "logs", "--replace"]).ends(0, "");
    assert_eq!(holders(lake.path("out"), "dropped"), [""; 0]);

    for (days, is_kept) in [(8_000, true), (30, false)] {
        lake.write(
            "store/settings.toml",
            format!("[retention]\ntext_days = {days}\n"),
        );
        export(&lake, &["--from", "logs"]).ends(0, "");
        assert_eq!(holders(lake.path("out"), "aging").is_empty(), !is_kept);
    }
}
