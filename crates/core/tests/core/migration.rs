//! A store and an export that format version 1 wrote. `tests/fixtures/v1/write.py` says how.

use runlake_core::Progress;
use runlake_core::manifest::Exported;
use runlake_core::ops::migrate::migrate;
use runlake_core::ops::restore::restore;
use runlake_store::FORMAT_VERSION;

use crate::lake::*;

/// The calls and tokens in the log events that version 1 stored whole, and did not read.
const EVENTS: (u64, i64) = (7, 64_785);

fn old_store() -> Lake {
    Lake::copy_of(&fixture("v1/store"))
}

/// Checks that `lake` has every row that version 1 showed, and returns how many more calls it has.
#[track_caller]
fn assert_whole(lake: &Lake) -> u64 {
    let old: Value =
        serde_json::from_slice(&std::fs::read(fixture("v1/tables.json")).unwrap()).unwrap();
    let tables = lake.tables();
    for (table, rows) in old.as_object().unwrap() {
        let rows = rows.as_array().unwrap();
        let found = lake.rows(table);
        assert!(
            !rows.is_empty() && (table == "usage" || found.len() == rows.len()),
            "{table}"
        );
        for row in rows {
            let is_same = |other: &Value| {
                row.as_object()
                    .unwrap()
                    .iter()
                    .all(|(column, value)| other[column] == *value)
            };
            assert!(found.iter().any(is_same), "{table} lacks {row}");
        }
    }
    let settings = lake.store.view().unwrap().settings().unwrap();
    assert_eq!((settings.views.len(), settings.types.len()), (1, 1));
    (tables["usage"].len() - old["usage"].as_array().unwrap().len()) as u64
}

#[track_caller]
fn assert_logs_add_nothing(lake: &Lake) {
    let before = lake.tables();
    let summary = lake.ingest(&[fixture("v1/logs")]);
    assert_eq!((summary.new, summary.calls, summary.erased), (0, 0, 3));
    assert_same(&lake.tables(), &before, "after the logs came again");
}

#[test]
fn reading_leaves_the_store_as_it_is() {
    let lake = old_store();
    assert_eq!(assert_whole(&lake), 0);
    assert_eq!(lake.store.view().unwrap().state.format_version, 1);
}

#[test]
fn the_first_write_migrates_it_with_its_ids_and_prices() {
    let lake = old_store();
    let (calls, tokens) = lake.totals();
    assert_eq!(lake.ingest(&[fixture("v1/logs")]).new, 0);
    assert_eq!(
        lake.store.view().unwrap().state.format_version,
        FORMAT_VERSION
    );
    assert_eq!(assert_whole(&lake), EVENTS.0);
    assert_eq!(lake.totals(), (calls + EVENTS.0, tokens + EVENTS.1));
    assert_logs_add_nothing(&lake);
}

#[test]
fn a_rebuild_reads_whole_log_lines_once_and_prices_anew() {
    let lake = old_store();
    let summary = lake.rebuild();
    assert_eq!(
        summary.after.total_tokens - summary.before.total_tokens,
        EVENTS.1
    );
    assert!(
        lake.select("usage", "total_tokens, cost_usd")
            .contains("9005,0.081")
    );
    assert_logs_add_nothing(&lake);
}

#[test]
fn its_logs_can_grow_and_be_renamed() {
    let lake = old_store();
    migrate(&lake.store, &Progress::default()).unwrap();
    let (calls, tokens) = lake.totals();
    let runs = lake.count("runs");
    let log = |name: &str| std::fs::read_to_string(fixture("v1/logs").join(name)).unwrap();
    let reply = json!({"Conversation": {"message": {"role": "assistant", "content": {"type": "text", "content": "More"},
        "model": "tide-7b", "usage": {"input": 3000, "output": 25}}}});
    // The line goes on with the last call of the log.
    assert_eq!(
        lake.add_bytes(
            "session.jsonl",
            format!("{}{reply}\n", log("session.jsonl"))
        )
        .new,
        1
    );
    assert_eq!(
        lake.add_bytes(
            "short-ids.jsonl",
            log("short-ids.jsonl") + &lines([&crate::records::said("user", "Three")])
        )
        .new,
        1
    );
    assert_eq!(lake.add_bytes("rotated.log.1", log("stream.jsonl")).new, 0);
    assert_eq!(
        (lake.totals(), lake.count("runs")),
        ((calls, tokens + 15), runs)
    );

    // Another log with the name and first line of an old one loses nothing.
    let other = log("stream.jsonl")
        .replace("01A", "01C")
        .replace("01B", "01D");
    lake.add_bytes("stream.jsonl", other);
    assert_eq!(lake.totals(), (calls + 2, tokens + 15 + 2 * 4_146));
}

#[test]
fn erasing_migrates_too() {
    let lake = old_store();
    let removed = lake.erase("m1").removed;
    assert_eq!((removed["documents"], removed["usage"]), (2, 1));
    assert_eq!(lake.ingest(&[fixture("v1/logs")]).erased, 5);
}

#[test]
fn an_export_restores_with_its_prices() {
    let lake = Lake::new();
    let export = Exported::open(&fixture("v1/export")).unwrap();
    let summary = restore(&lake.store, &export, &Progress::default()).unwrap();
    assert_eq!(assert_whole(&lake), EVENTS.0);
    assert_eq!(summary.repriced_calls, EVENTS.0);
    assert_logs_add_nothing(&lake);
}

#[test]
fn an_export_merges_and_its_logs_then_add_nothing() {
    let lake = Lake::new();
    let summary = lake.ingest(&[fixture("v1/export")]);
    assert_eq!(summary.calls, lake.count("usage") as i64);
    assert_eq!(summary.new, old_store().count("documents"));
    assert_logs_add_nothing(&lake);
}

/// `tests/fixtures/v1/services` has read the folders below, and kept their pages and records as `json`.
#[test]
fn records_that_it_kept_as_json_become_calls_and_are_not_stored_again() {
    let names = [
        "bedrock-invocation-logs",
        "gemini-cli-sessions",
        "langfuse-exports",
        "langsmith-runs",
        "litellm-logs",
        "opencode-database",
    ];
    let inputs = names.map(|name| fixture(&format!("cases/{name}/input")));
    let fresh = Lake::new();
    fresh.ingest(&inputs);
    let lake = Lake::copy_of(&fixture("v1/services"));
    assert!(lake.count("usage") < 10);
    lake.rebuild();
    assert_eq!(lake.totals(), fresh.totals());
    assert_eq!(lake.ingest(&inputs).new, 0);
    lake.prune(THE_END);
    lake.rebuild();
    assert_eq!(lake.totals(), fresh.totals());
}
