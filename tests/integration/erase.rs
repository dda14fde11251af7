//! `runlake erase`.

use crate::support::records::*;
use crate::support::*;

fn two_sessions(lake: &Lake) {
    for call in 0..6 {
        let (session, text) = if call % 2 == 0 {
            ("private-key", "private words")
        } else {
            ("other", "public")
        };
        let name = format!("logs/{call}.jsonl");
        lake.write_lines(&name, [claude(session, call, MORNING, 1, text)])
            .ingest(&[&name]);
    }
}

on_disk_and_s3! {
    fn erased_records_stay_out(lake) {
        two_sessions(lake);
        assert!(lake.ok(&["erase", "--key", "private-key"]).contains("--yes"));
        assert_eq!(lake.totals(), "6,606");
        let receipt = lake.ok(&["erase", "--key", "private-key", "--yes"]);
        assert!(receipt.contains("export") && receipt.contains("versioned bucket") == lake.store.starts_with("s3:"));
        std::fs::rename(lake.path("logs"), lake.path("moved")).unwrap();
        lake.ok(&["rebuild"]);
        assert_eq!(lake.ingest(&["moved"])["erased"], 3);
        assert_eq!(lake.csv("SELECT run_id, calls FROM runs"), "other,3");
        lake.ok(&["verify"]);
    }
}

#[test]
fn no_file_of_the_store_keeps_erased_text() {
    let lake = Lake::new();
    two_sessions(&lake);
    lake.write(
        "cut.jsonl",
        "{\"sessionId\":\"private-key\",\"text\":\"private wo\n{}\n",
    )
    .run(&["ingest", "cut.jsonl"])
    .ends(3, "");
    assert_ne!(holders(&lake.store, "private"), [""; 0]);
    let receipt = lake.json(&["erase", "--key", "private-key", "--yes"]);
    assert_eq!(
        ["documents", "usage", "runs", "rejects"].map(|table| receipt["removed"][table].clone()),
        [3, 3, 1, 1]
    );
    assert_eq!(holders(&lake.store, "private"), [""; 0]);
}

/// For each format, erasing one key leaves no trace of it and raises nothing.
#[test]
fn any_key_of_the_sample_data_can_be_erased() {
    let lake = Lake::with(&[&project("sample_data")]);
    let tokens = || {
        lake.csv("SELECT sum(total_tokens) FROM usage")
            .parse::<i64>()
            .unwrap()
    };
    for key in lake
        .csv("SELECT max(key) FROM runs WHERE key IS NOT NULL GROUP BY format")
        .split(';')
    {
        let before = tokens();
        let own = lake.csv(&format!(
            "SELECT coalesce(sum(total_tokens), 0) FROM usage WHERE key = '{key}'"
        ));
        lake.ok(&["erase", "--key", key, "--yes"]);
        assert_eq!(before - tokens(), own.parse::<i64>().unwrap(), "{key}");
        assert_eq!(holders(&lake.store, key), [""; 0], "{key}");
    }
    let tables = lake.tables();
    lake.ok(&["rebuild"]);
    assert_same(&lake.tables(), &tables, "after a rebuild");
}

#[test]
fn erasing_a_parent_does_not_make_its_copied_history_count() {
    let lake = Lake::with(&strs(&inputs("cases/codex-fork-replay")));
    let own = lake.csv("SELECT count(*), sum(total_tokens) FROM usage WHERE key LIKE '8254%'");
    let receipt = lake.ok(&["erase", "--where", "key LIKE '148d%'", "--yes"]);
    assert!(
        receipt.contains("Copies survive") && receipt.contains("8254c329"),
        "{receipt}"
    );
    assert_eq!(lake.totals(), own);
    lake.ok(&["rebuild"]);
    assert_eq!(lake.totals(), own);
}

#[test]
fn a_condition_is_one_expression() {
    let lake = Lake::new();
    two_sessions(&lake);
    lake.run(&[
        "erase",
        "--where",
        "false UNION SELECT doc_id FROM documents",
        "--yes",
    ])
    .ends(1, "");
    assert!(
        lake.ok(&["erase", "--key", "x' OR '1' = '1", "--yes"])
            .contains("No document matches")
    );
    assert_eq!(lake.totals(), "6,606");
}

#[test]
fn a_condition_takes_the_rejects_that_it_holds_for() {
    let lake = Lake::new();
    for tenant in ["acme", "other"] {
        lake.write(
            "in.jsonl",
            format!("{{\"prompt\": \"{tenant} asks\n{{\"and\": \"again\n"),
        );
        lake.run(&["ingest", "in.jsonl", "--label", &format!("tenant={tenant}")])
            .ends(3, "");
    }
    let rejects = || lake.csv("SELECT DISTINCT given->'labels'->>'tenant' FROM rejects ORDER BY 1");
    lake.ok(&["erase", "--where", "key IS NULL OR title = 'x'", "--yes"]);
    assert_eq!(rejects(), "acme;other");
    let preview = lake.ok(&["erase", "--where", "labels->>'tenant' = 'acme'"]);
    assert!(preview.contains("cannot be ingested again"), "{preview}");
    lake.ok(&["erase", "--where", "labels->>'tenant' = 'acme'", "--yes"]);
    assert_eq!(rejects(), "other");
    assert_eq!(holders(&lake.store, "acme"), [""; 0]);
}

#[test]
fn dropped_views_and_old_queries_leave_an_export_too() {
    let lake = Lake::new();
    two_sessions(&lake);
    lake.ok(&["view", "said", "SELECT content FROM messages"]);
    lake.ok(&["export", "--out", "out"]);
    lake.ok(&[
        "export",
        "--out",
        "out",
        "--query",
        "titles=SELECT title FROM documents",
    ]);
    lake.ok(&["view", "said", "--drop"]);
    lake.ok(&["erase", "--key", "private-key", "--yes"]);
    lake.ok(&["export", "--out", "out"]);
    assert_eq!(holders(lake.path("out"), "private"), [""; 0]);
    assert_ne!(holders(lake.path("out/titles"), "public"), [""; 0]);
}

#[test]
fn the_calls_that_another_store_kept_from_counting_can_be_erased_here() {
    let logs = inputs("cases/codex-fork-replay");
    let erasing = Lake::with(&strs(&logs));
    erasing.ok(&["erase", "--where", "key LIKE '148d%'", "--yes"]);
    erasing.ok(&["export", "--out", "out"]);
    let fork = logs.iter().find(|log| log.contains("8254")).unwrap();
    let lake = Lake::with(&[fork]);
    assert_ne!(lake.totals(), erasing.totals());
    let out = erasing.path("out").display().to_string();
    lake.ok(&["erase", "--erased-in", &out, "--yes"]);
    assert_eq!(lake.totals(), erasing.totals());
    let restored = Lake::new();
    restored.ok(&["restore", &out]);
    assert_eq!(restored.totals(), erasing.totals());
}
