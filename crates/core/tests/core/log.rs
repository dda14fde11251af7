//! A store that takes commits for long, and one that has lost parts of itself.

use std::path::PathBuf;

use runlake_core::ops::verify::verify;
use runlake_store::Store;
use runlake_store::schema::Table;

use crate::lake::*;
use crate::records::*;

fn add_calls(lake: &Lake, numbers: std::ops::Range<usize>) {
    for number in numbers {
        lake.add("log.jsonl", [claude("s", number, MORNING, 5, "text")]);
    }
}

fn path(lake: &Lake, name: &str) -> PathBuf {
    lake.store.storage().locate(name).into()
}

/// A handle that remembers nothing.
fn reopened(lake: &Lake) -> Store {
    Store::at(lake.store.files.storage.clone())
}

#[test]
fn the_log_stays_short_and_needs_no_hint() {
    let lake = Lake::new();
    add_calls(&lake, 0..120);
    assert!(files(path(&lake, "log")).len() <= 52);
    let latest = lake.store.view().unwrap().state.version;
    let near = format!("{} {}", latest - 1, latest + 3);
    for (number, text) in [
        "",
        "\0\0",
        "1 1",
        "99999 99999",
        "7 3",
        &near,
        "18446744073709551615",
    ]
    .iter()
    .enumerate()
    {
        for name in ["log/latest", "log/cleared"] {
            std::fs::write(path(&lake, name), text).unwrap();
        }
        assert_eq!(
            verify(&reopened(&lake)).unwrap().rows["usage"],
            120 + number as u64,
            "{text}"
        );
        add_calls(&lake, 120 + number..121 + number);
    }
    std::fs::write(path(&lake, "LATEST"), "99999 0").unwrap();
    verify(&reopened(&lake)).unwrap();
}

#[test]
fn a_log_that_has_lost_its_end_and_its_hint_is_damaged() {
    let lake = Lake::new();
    add_calls(&lake, 0..2);
    let last = format!("log/{:020}.json", lake.store.view().unwrap().state.version);
    for name in [&*last, "log/latest"] {
        std::fs::remove_file(path(&lake, name)).unwrap();
    }
    assert!(
        reopened(&lake)
            .view()
            .unwrap_err()
            .to_string()
            .ends_with(&format!("{last} is missing"))
    );
}

#[test]
fn a_writer_that_stalls_until_its_number_is_free_again_starts_over() {
    let lake = Lake::new();
    // Without the file that writers lock, they are as far apart as in a bucket.
    std::fs::remove_file(path(&lake, "RUNLAKE")).unwrap();
    let mut attempts = 0;
    let stalling = reopened(&lake);
    commit_after(&stalling, 7, |version| {
        attempts += 1;
        if attempts == 1 {
            add_calls(&lake, 0..50);
            lake.erase("no such key");
            assert!(!path(&lake, &format!("log/{version:020}.json")).exists());
        }
    });
    assert_eq!(
        (attempts, lake.store.view().unwrap().state.meta.unread),
        (2, 7)
    );
    assert_eq!(verify(&lake.store).unwrap().rows["usage"], 50);
}

#[test]
fn files_merged_beside_commits_outlive_an_old_reader() {
    let lake = Lake::new();
    add_calls(&lake, 0..3);
    let _reader = lake.store.view().unwrap();
    std::thread::scope(|scope| {
        let adding = scope.spawn(|| add_calls(&lake, 3..30));
        while !adding.is_finished() {
            reopened(&lake).compact(true).unwrap();
        }
    });
    assert_eq!(verify(&reopened(&lake)).unwrap().rows["usage"], 30);
}

#[test]
fn rebuild_mends_any_derived_file() {
    for table in [
        Table::Usage,
        Table::Messages,
        Table::Runs,
        Table::Sightings,
        Table::Index,
    ] {
        let mut lake = Lake::new();
        add_calls(&lake, 0..2);
        let before = lake.tables();
        for file in lake.store.view().unwrap().state.files_of(table) {
            std::fs::write(path(&lake, &format!("data/{}", file.name)), "damage").unwrap();
        }
        lake.store = reopened(&lake);
        verify(&lake.store).unwrap_err();
        lake.rebuild();
        assert_same(&lake.tables(), &before, table.name());
        verify(&lake.store).unwrap();
    }
}

#[test]
fn the_runs_of_the_index_do_not_pile_up_in_a_long_ingest() {
    let lake = Lake::with_limits(TINY);
    let log = lines(&Vec::from_iter(
        (0..1_200).map(|call| claude("s", call, MORNING, 5, "text")),
    ));
    build_tables(&lake.store, &[lake.write("log.jsonl", log)], &Table::PUBLIC).unwrap();
    let view = lake.store.view().unwrap();
    let runs = view
        .state
        .files_of(Table::Index)
        .chunk_by(|a, b| a.parts == b.parts)
        .count();
    assert!(
        view.state.version > 100 && runs < 40,
        "{runs} after {}",
        view.state.version
    );
    assert_eq!(lake.totals(), (1_200, 1_200 * 105));
}

#[test]
fn a_commit_leaves_a_large_run_of_the_index_to_the_upkeep() {
    let lake = Lake::with_limits(TINY);
    let calls =
        |numbers: std::ops::Range<usize>| numbers.map(|call| claude("s", call, MORNING, 5, "text"));
    lake.add("first.jsonl", calls(0..800));
    lake.store.compact(true).unwrap();
    let before = lake.store.view().unwrap();
    let more = lake.write("more.jsonl", lines(&Vec::from_iter(calls(800..1_300))));
    build_tables(&lake.store, &[more], &Table::PUBLIC).unwrap();
    let after = lake.store.view().unwrap();
    assert!(after.state.version > before.state.version + 40);
    assert_eq!(before.files_beyond(&after, Some(Table::Index)), []);
}
