//! Stores and an export that runlake 0.2 wrote, under the second credential rules. `tests/fixtures/v2/write.py` says how.

use crate::support::*;

fn copy_of(store: &str) -> Lake {
    let lake = Lake::new();
    lake.copy(&format!("tests/fixtures/v2/{store}"), "store");
    lake
}

fn restored() -> Lake {
    let lake = Lake::new();
    lake.ok(&["restore", &project("tests/fixtures/v2/export")]);
    lake
}

/// The rows that version 2 showed, with the columns that it had.
#[track_caller]
fn assert_whole(lake: &Lake) {
    lake.ok(&["verify"]);
    let old = parse(&read(project("tests/fixtures/v2/tables.json")));
    for (table, rows) in old.as_object().unwrap() {
        let mut rows = rows.as_array().unwrap().clone();
        if table == "messages" {
            // It only orders them, and version 3 counts it otherwise.
            rows.iter_mut()
                .for_each(|row| drop(row.as_object_mut().unwrap().shift_remove("position")));
        }
        let columns = rows.first().map_or("*".into(), |row| {
            Vec::from_iter(row.as_object().unwrap().keys().map(String::as_str)).join(", ")
        });
        let found = lake.rows(&format!("SELECT {columns} FROM {table}"));
        assert_eq!(sorted(found), sorted(rows), "{table}");
    }
}

/// Any write migrates a store.
fn migrated() -> Lake {
    let lake = copy_of("store");
    lake.ok(&["compact"]);
    lake
}

#[track_caller]
fn assert_logs_add_nothing(lake: &Lake) {
    let before = lake.tables();
    let output = lake.run(&[
        "ingest",
        "--format",
        "json",
        &project("tests/fixtures/v2/logs"),
    ]);
    let summary = parse(&output.stdout);
    assert_eq!([&summary["new"], &summary["erased"]], [0, 2], "{output:?}");
    let mut after = lake.tables();
    // A reject that has been cleaned has no place in its log any more, and comes again as clean.
    after.insert("rejects", before["rejects"].clone());
    assert_same(&after, &before, "after the logs came again");
}

#[test]
fn the_store_opens_whole_and_its_export_restores() {
    for lake in [copy_of("store"), migrated(), restored()] {
        assert_whole(&lake);
        assert_eq!(
            lake.csv("SELECT DISTINCT labels->>'team' FROM calls"),
            "Maps"
        );
    }
}

#[test]
fn the_new_columns_are_filled_when_it_migrates() {
    let kinds = "SELECT count(*), count(kind) FROM messages";
    let all = migrated().csv("SELECT count(*) FROM messages");
    assert_eq!(copy_of("store").csv(kinds), format!("{all},0"));
    assert_eq!(migrated().csv(kinds), format!("{all},{all}"));
}

#[test]
fn its_logs_add_nothing_although_the_rules_now_leave_other_text() {
    let merged = Lake::with(&[&project("tests/fixtures/v2/export")]);
    for lake in [migrated(), restored()] {
        assert_logs_add_nothing(&lake);
        assert_eq!(lake.csv("SELECT count(*) FROM rejects"), "1");
    }
    // A merge takes no tombstones.
    assert_eq!(
        merged.ingest(&[&project("tests/fixtures/v2/logs")])["new"],
        2
    );
}

#[test]
fn merging_its_export_brings_no_credential_and_nothing_that_is_here_or_was_erased() {
    let export = project("tests/fixtures/v2/export");
    let merged = Lake::with(&[&export]);
    assert_eq!(holders(&merged.store, "swordfish"), [""; 0]);
    assert_eq!(copy_of("store").ingest(&[&export])["new"], 0);

    let lake = Lake::new();
    let logs = ["bare", "named"].map(|log| project(&format!("tests/fixtures/v2/logs/{log}.jsonl")));
    lake.run(&["ingest", &logs[0], &logs[1]]).ends(3, "");
    lake.ok(&["erase", "--where", "body LIKE '%curl -u%'", "--yes"]);
    lake.run(&["ingest", &export]);
    let named = "SELECT count(*), count(*) FILTER (WHERE body LIKE '%curl -u%') FROM documents WHERE key = 'harbor'";
    assert_eq!(lake.csv(named), "4,0");
    assert_eq!(
        lake.csv("SELECT count(*) FROM messages WHERE content = 'Done'"),
        "1"
    );
}

#[test]
fn a_log_that_has_grown_stays_one_run() {
    let lake = copy_of("store");
    let log = read(project("tests/fixtures/v2/logs/bare.jsonl"));
    lake.write(
        "bare.jsonl",
        format!("{log}{}\n", records::said("user", "More")),
    );
    assert_eq!(lake.ingest(&["bare.jsonl"])["new"], 1);
    assert_eq!(
        lake.csv("SELECT count(*) FROM runs WHERE format = 'foundation_ai'"),
        "1"
    );
}

#[test]
fn pruning_credentials_removes_them_and_the_ids_that_hashed_them() {
    let lake = copy_of("store");
    lake.run(&["usage"])
        .ends(0, "`runlake prune --credentials` is due");
    let totals = (lake.totals(), lake.cost());
    lake.ok(&["prune", "--credentials", "--yes"]);
    assert_eq!(holders(&lake.store, "swordfish"), [""; 0]);
    assert_eq!((lake.totals(), lake.cost()), totals);
    assert!(
        !lake
            .run(&["usage"])
            .stderr
            .contains("--credentials` is due")
    );

    let fresh = Lake::new();
    fresh
        .run(&["ingest", &project("tests/fixtures/v2/logs")])
        .ends(3, "");
    let ids = "SELECT doc_id, log FROM documents WHERE position = 1 ORDER BY 1";
    assert_eq!(lake.csv(ids), fresh.csv(ids));
    assert_logs_add_nothing(&lake);
}

#[test]
fn settings_that_a_merge_hid_in_the_log_are_named_until_the_file_has_them() {
    let lake = copy_of("merged");
    lake.run(&["usage"]).ends(
        0,
        "not in its settings.toml: [[prices]] for * (factor = 0.5)",
    );
    lake.write("store/settings.toml", "[[prices]]\nmodel = '*'\nfactor = 1");
    assert!(!lake.run(&["usage"]).stderr.contains("settings.toml"));
}

#[test]
fn its_costs_are_split_alike_before_and_after_it_migrates() {
    let split = |lake: &Lake| lake.json(&["usage", "--split"]);
    let lake = migrated();
    assert_eq!(split(&copy_of("store")), split(&lake));
    assert_eq!(split(&restored()), split(&lake));
    let sums = "SELECT bool_and(coalesce(input_usd + cache_read_usd + cache_write_usd + output_usd + other_usd, -1) = cost_usd), \
                sum(input_usd) > 0 FROM usage";
    assert_eq!(lake.csv(sums), "true,true");
}
