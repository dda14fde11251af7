//! `runlake export`. Independent readers check the same files in `tests/python`.

use std::path::Path;

use rand::prelude::*;

use crate::support::records::*;
use crate::support::*;

fn exported(lake: &Lake, table: &str) -> Vec<Value> {
    exported_to(lake, "out", table)
}

fn exported_to(lake: &Lake, out: &str, table: &str) -> Vec<Value> {
    let mut writer = arrow::json::WriterBuilder::new()
        .with_explicit_nulls(true)
        .build::<_, arrow::json::writer::JsonArray>(Vec::new());
    for path in files(lake.path(&format!("{out}/{table}"))) {
        parquet(&path)
            .iter()
            .for_each(|batch| writer.write(batch).unwrap());
    }
    writer.finish().unwrap();
    sorted(serde_json::from_slice(&writer.into_inner()).unwrap())
}

#[track_caller]
fn assert_current(lake: &Lake, when: &str) {
    assert_same(
        &TABLES.map(|table| (table, exported(lake, table))).into(),
        &lake.tables(),
        when,
    );
}

fn month(number: i64) -> i64 {
    MORNING + number * 31 * 86_400
}

#[test]
fn the_export_equals_the_tables_after_any_history() {
    for seed in 0..std::env::var("RUNLAKE_SEEDS").map_or(2, |seeds| seeds.parse().unwrap()) {
        let lake = Lake::new();
        let mut random = StdRng::seed_from_u64(seed);
        for step in 0..16 {
            let session = format!("s{}", random.random_range(0..3));
            match if step == 0 {
                0
            } else {
                random.random_range(0..6)
            } {
                0..3 => {
                    let mut line = || {
                        let mut line = claude(
                            &session,
                            random.random_range(0..12),
                            month(random.random_range(0..3)),
                            random.random_range(1..99),
                            "",
                        );
                        random.random_bool(0.2).then(|| line["timestamp"].take());
                        line
                    };
                    lake.write_lines("log.jsonl", [line(), line(), line()])
                        .ingest(&["log.jsonl"]);
                }
                3 => _ = lake.ok(&["erase", "--key", &session, "--yes"]),
                _ => _ = lake.ok(&[["compact", "rebuild"].choose(&mut random).unwrap()]),
            }
            if random.random_bool(0.4) {
                lake.ok(&["export", "--out", "out"]);
                assert_current(&lake, &format!("seed {seed}, step {step}"));
            }
        }
    }
}

#[test]
fn only_partitions_that_changed_are_written() {
    let lake = Lake::new();
    lake.write_lines(
        "log.jsonl",
        [
            chat(0, "m", month(0), 1, 1),
            chat(1, "m", month(1), 1, 1),
            chat(2, "m", 0, 1, 1),
        ],
    );
    lake.ingest(&["log.jsonl"]);
    let written = || lake.json(&["export", "usage", "--out", "out"])[0]["written"].clone();
    let stamps = || {
        files(lake.path("out/usage"))
            .into_iter()
            .map(|path| (std::fs::metadata(&path).unwrap().modified().unwrap(), path))
    };
    assert_eq!(written(), 3);
    assert!(lake.path("out/usage/month=unknown").is_dir());
    lake.write("out/usage/month=2026-07/mine.parquet", "not runlake's")
        .ok(&["rebuild"]);
    let before: Vec<_> = stamps().collect();
    assert!(written() == 0 && stamps().eq(before.clone()));
    lake.write_lines("late.jsonl", [chat(3, "m", month(0), 1, 1)])
        .ingest(&["late.jsonl"]);
    assert!(written() == 1 && stamps().filter(|stamp| !before.contains(stamp)).count() == 1);
    lake.ok(&["erase", "--where", "true", "--yes"]);
    written();
    assert_eq!(
        read(lake.path("out/usage/month=2026-07/mine.parquet")),
        "not runlake's"
    );
    assert!(!lake.path("out/usage/month=2026-08").exists());
}

#[test]
fn the_sums_of_a_first_export_are_those_that_a_later_one_finds() {
    for options in [&[][..], &["--partition", "day"], &["--without", "doc_id"]] {
        let lake = Lake::new();
        let text = "the same long words again ".repeat(20);
        let line = |number| claude("s", number, month(number as i64 % 3), 5, &text);
        lake.write_lines("log.jsonl", (0..30).map(line))
            .ingest(&["log.jsonl"]);
        let written = || {
            let tables = lake.json(&[&["export", "--out", "out"], options].concat());
            let tables = tables.as_array().unwrap().iter();
            tables
                .map(|table| table["written"].as_u64().unwrap())
                .sum::<u64>()
        };
        assert!(written() >= 9);
        lake.ok(&["rebuild"]);
        assert_eq!(written(), 0, "{options:?}");
    }
}

#[test]
fn documents_from_files_are_those_of_a_store_under_any_options() {
    let lake = Lake::new();
    // More months than files can be open at once.
    let line = |number| claude("s", number, month(number as i64 / 2 - 150), 5, "words");
    lake.write_lines("logs/a.jsonl", (0..300).map(line))
        .ingest(&["logs"]);
    let choices: [&[&str]; 6] = [
        &[],
        &["--partition", "none"],
        &["--partition", "day"],
        &["--since", "2020-01-01", "--until", "2021-01-01"],
        &["--since", "2090-01-01"],
        &["--columns", "doc_id,title,body"],
    ];
    // Each goes into the folder that the one before it has left.
    for options in choices {
        let export = |source: &[&str], out: &str| {
            let command = ["export", "documents", "--replace", "--out", out];
            lake.ok(&[&command, source, options].concat());
            let root = lake.path(out);
            let paths = files(root.clone()).into_iter();
            let names = Vec::from_iter(
                paths.map(|path| Path::new(&path).strip_prefix(&root).unwrap().to_owned()),
            );
            let rows = [("documents", exported_to(&lake, out, "documents"))];
            (names, without_provenance(rows.into()))
        };
        assert!(
            export(&["--from", "logs"], "direct") == export(&[], "stored"),
            "{options:?}"
        );
    }
}

#[test]
fn a_new_record_leaves_the_large_files_of_its_month_alone() {
    use rand::distr::{Alphanumeric, SampleString};
    let mut chance = <rand::rngs::StdRng as rand::SeedableRng>::seed_from_u64(1);
    let mut record = |number: usize, length| {
        let mut record = chat(number, "m", month(0), 1, 1);
        record["notes"] = Alphanumeric.sample_string(&mut chance, length).into();
        record
    };
    let lake = Lake::new();
    lake.write_lines("log.jsonl", (0..7).map(|number| record(number, 1 << 20)))
        .ingest(&["log.jsonl"]);
    let export = || {
        let table = lake.json(&["export", "documents", "--out", "out"])[0].clone();
        let rows = files(lake.path("out/documents"))
            .into_iter()
            .flat_map(|path| parquet(&path));
        assert_eq!(
            table["rows"],
            rows.map(|batch| batch.num_rows()).sum::<usize>()
        );
        ["rows", "files", "written"].map(|figure| table[figure].as_u64().unwrap())
    };
    assert_eq!(export(), [7, 1, 1]);
    let large = &files(lake.path("out/documents"))[0];
    let written_at = || std::fs::metadata(large).unwrap().modified().unwrap();
    let before = written_at();
    // The second joins the first in its small file.
    for number in [7, 8] {
        lake.write_lines("late.jsonl", [record(number, 10)])
            .ingest(&["late.jsonl"]);
        assert_eq!(export(), [number as u64 + 1, 2, 1]);
    }
    lake.ok(&["rebuild"]);
    assert_eq!((export(), written_at()), ([9, 2, 0], before));
    lake.ok(&["erase", "--where", "position = 2", "--yes"]);
    assert_eq!(export(), [8, 1, 1]);
}

#[test]
fn the_manifest_describes_every_file() {
    use sha2::Digest;
    let lake = Lake::new();
    lake.ok(&[
        "export",
        "--from",
        &project("sample_data"),
        "--out",
        "out",
        "--partition",
        "day",
    ]);
    let manifest = parse(&read(lake.path("out/_runlake_manifest.json")));
    let listed = manifest["tables"]
        .as_object()
        .unwrap()
        .values()
        .flat_map(|table| table["files"].as_array().unwrap());
    assert_eq!(listed.clone().count() + 2, files(lake.path("out")).len());
    for file in listed {
        let path = lake.path("out").join(file["path"].as_str().unwrap());
        let sum: String = sha2::Sha256::digest(std::fs::read(&path).unwrap())
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        assert_eq!(file["sha256"], sum);
        assert_eq!(
            file["rows"],
            parquet(path.to_str().unwrap())
                .iter()
                .map(|batch| batch.num_rows())
                .sum::<usize>()
        );
    }
    assert_eq!(
        manifest["tables"]["embeddings"]["schema"][0]["name"],
        "doc_id"
    );
    let again = lake.json(&[
        "export",
        "usage",
        "--from",
        &project("sample_data"),
        "--out",
        "out",
        "--partition",
        "day",
    ]);
    assert_eq!(again[0]["written"], 0);
}

#[test]
fn other_options_or_another_store_are_never_mixed_in() {
    let lake = Lake::with(&[&project("sample_data/codex")]);
    lake.ok(&["export", "--out", "out"]);
    lake.run(&["export", "--out", "out", "--partition", "day"])
        .ends(1, "other options");
    lake.run(&[
        "export",
        "--out",
        "out",
        "--from",
        &project("sample_data/otlp"),
    ])
    .ends(1, "another store");
    lake.ok(&["export", "--out", "out", "--partition", "day", "--replace"]);
    assert_current(&lake, "after --replace");
}

#[cfg(unix)]
#[test]
fn an_interrupted_export_is_repaired_by_the_next() {
    let lake = Lake::with(&[&project("sample_data/codex")]);
    lake.ok(&["export", "--out", "out"]);
    lake.ingest(&[&project("sample_data")]);
    lake.run_limited(
        40,
        &["export", "usage", "runs", "documents", "--out", "out"],
    )
    .ends(1, "");
    lake.run(&["ingest", "out", "--store", "other"])
        .ends(1, "unfinished");
    lake.ok(&["erase", "--where", "format <> 'codex'", "--yes"]);
    lake.ok(&["export", "--out", "out"]);
    assert_current(&lake, "after an interruption");
}

#[test]
fn columns_rows_and_queries_can_be_chosen() {
    let lake = Lake::with(&[&project("sample_data")]);
    let query = "models=SELECT DISTINCT model FROM usage WHERE format = 'codex'";
    lake.ok(&[
        "export",
        "messages",
        "--out",
        "out",
        "--without",
        "content",
        "--query",
        query,
    ]);
    assert_eq!(exported(&lake, "models"), [json!({"model": "gpt-5"})]);
    assert_eq!(holders(lake.path("out"), "broken kettle"), [""; 0]);
    lake.ok(&[
        "export",
        "usage",
        "--out",
        "out",
        "--columns",
        "call_id",
        "--since",
        "2026-08",
        "--until",
        "2026-08-10",
    ]);
    let expected = lake.rows(
        "SELECT call_id FROM usage WHERE created_at >= '2026-08-01' AND created_at < '2026-08-10'",
    );
    assert_eq!(exported(&lake, "usage"), sorted(expected));
    lake.run(&["export", "--out", "more", "--without", "contnet"])
        .ends(1, "did you mean `content`");
}

#[test]
fn verify_writes_a_damaged_file_again() {
    let lake = Lake::with(&[&project("sample_data/responses")]);
    lake.ok(&["export", "usage", "--out", "out"]);
    let [file, ..] = &files(lake.path("out/usage"))[..] else {
        panic!()
    };
    let mut bytes = std::fs::read(file).unwrap();
    let whole = bytes.clone();
    bytes[100] ^= 1;
    std::fs::write(file, bytes).unwrap();
    let written = [(); 2].map(|()| {
        lake.json(&["export", "usage", "--out", "out", "--verify"])[0]["written"].clone()
    });
    assert_eq!(written, [1, 0]);
    assert_eq!(
        std::fs::read(&files(lake.path("out/usage"))[0]).unwrap(),
        whole
    );
}

#[test]
fn verify_mends_a_wrong_manifest() {
    let lake = Lake::with(&[&project("sample_data")]);
    lake.ok(&["export", "--out", "out"]);
    let path = lake.path("out/_runlake_manifest.json");
    let verify = || {
        let tables = lake.json(&["export", "--out", "out", "--verify"]);
        tables
            .as_array()
            .unwrap()
            .iter()
            .map(|table| table["written"].as_u64().unwrap())
            .sum::<u64>()
    };
    assert_eq!(verify(), 0);

    // As if two exports had mixed: the manifest is that of the later one, and vouches for the file of the earlier.
    let usage = files(lake.path("out/usage")).remove(0);
    let (old_file, old) = (std::fs::read(&usage).unwrap(), parse(&read(&path)));
    lake.write_lines("late.jsonl", [chat("late", "m", month(0), 1, 1)])
        .ingest(&["late.jsonl"]);
    lake.ok(&["export", "--out", "out"]);
    let right = parse(&read(&path));
    assert_ne!(std::fs::read(&usage).unwrap(), old_file);
    let mut mixed = right.clone();
    mixed["tables"]["usage"]["files"][0] = old["tables"]["usage"]["files"][0].clone();
    std::fs::write(&usage, &old_file).unwrap();
    std::fs::write(&path, mixed.to_string()).unwrap();
    lake.write("out/usage/month=1999-01/runlake-00003.parquet", &old_file);
    assert_eq!(verify(), 1);
    assert_current(&lake, "after two exports mixed");

    let mut miscounted = right.clone();
    miscounted["tables"]["runs"]["files"][0]["rows"] = 1_000.into();
    for wrong in [miscounted.to_string(), right.to_string()[..500].into()] {
        std::fs::write(&path, wrong).unwrap();
        assert!(verify() > 0);
        assert_eq!(
            parse(&read(&path))["tables"]["runs"]["rows"],
            right["tables"]["runs"]["rows"]
        );
        assert_current(&lake, "after a wrong manifest");
    }
    std::fs::write(&path, "{").unwrap();
    lake.run(&["export", "--out", "out"]).ends(1, "--verify");
}

#[cfg(unix)]
#[test]
fn a_watching_export_follows_the_store_until_it_is_stopped() {
    use std::io::{BufRead, BufReader};
    let lake = Lake::with(&[&project("sample_data/codex")]);
    let mut watching = lake.start(&[
        "export",
        "--out",
        "out",
        "--watch",
        "--interval",
        "0.1",
        "--format",
        "json",
    ]);
    let mut rounds = BufReader::new(watching.0.stdout.take().unwrap()).lines();
    let mut calls = || {
        let tables = parse(&rounds.next().unwrap().unwrap());
        let usage = tables
            .as_array()
            .unwrap()
            .iter()
            .find(|table| table["table"] == "usage");
        usage.unwrap()["rows"].as_u64().unwrap()
    };
    let before = calls();
    lake.write_lines("late.jsonl", [chat("late", "m", month(0), 1, 1)])
        .ingest(&["late.jsonl"]);
    assert_eq!(calls(), before + 1);
    watching.signal("TERM");
    assert!(watching.0.wait().unwrap().success());
    assert_current(&lake, "after watching");
}

#[cfg(unix)]
#[test]
fn an_export_that_had_to_wait_does_not_bring_back_what_was_erased() {
    let lake = Lake::new();
    lake.write_lines(
        "log.jsonl",
        [
            claude("gone", 0, MORNING, 1, "marker"),
            claude("kept", 1, MORNING, 1, ""),
        ],
    )
    .ingest(&["log.jsonl"]);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let store =
        runlake_store::Store::at(runlake_store::storage::open(Path::new(&lake.store)).unwrap());
    let early = store.view().unwrap();
    lake.ok(&["erase", "--key", "gone", "--yes"]);
    lake.ok(&["export", "--out", "out"]);

    let mut export =
        runlake_core::ops::export::Export::new(&lake.path("out"), &Default::default(), None)
            .unwrap();
    assert!(
        runtime
            .block_on(export.attempt(early, None))
            .unwrap()
            .is_none()
    );
    assert!(
        runtime
            .block_on(export.attempt(store.view().unwrap(), None))
            .unwrap()
            .is_some()
    );
    assert_eq!(holders(lake.path("out"), "marker"), [""; 0]);
}

#[test]
fn the_statements_for_warehouses_have_the_columns_that_were_exported() {
    let lake = Lake::with(&[&project("sample_data/codex")]);
    lake.ok(&[
        "export",
        "usage",
        "--out",
        "out",
        "--columns",
        "created_at,cost_usd",
    ]);
    let statements = read(lake.path("out/_runlake_tables.sql"));
    for columns in [
        "`created_at` timestamp,\n  `cost_usd` decimal(18, 9)\n)\nPARTITIONED BY (`month` string)",
        "`created_at` TIMESTAMP,\n  `cost_usd` NUMERIC\n)",
        "\"CREATED_AT\" TIMESTAMP_LTZ,\n  \"COST_USD\" NUMBER(18, 9)\n)",
        "`cost_usd` decimal(18, 9),\n  `month` string\n)",
    ] {
        assert!(statements.contains(columns), "{columns} in {statements}");
    }
    assert!(!statements.contains(lake.path("").to_str().unwrap()));
}

#[cfg(unix)]
#[test]
fn a_mode_reaches_old_and_later_files_and_their_folders() {
    check_modes(&[]);
    check_modes(&["--delta"]);
}

#[cfg(unix)]
fn check_modes(kind: &[&str]) {
    use std::os::unix::fs::PermissionsExt;
    let lake = Lake::with(&[&project("sample_data/codex")]);
    let modes = |arguments: &[&str]| {
        lake.ok(&[&["export", "usage", "--out", "out"], kind, arguments].concat());
        let mode = |entry: walkdir::Result<walkdir::DirEntry>| {
            entry.unwrap().metadata().unwrap().permissions().mode() & 0o777
        };
        Vec::from_iter(std::collections::BTreeSet::from_iter(
            walkdir::WalkDir::new(lake.path("out"))
                .into_iter()
                .map(mode),
        ))
    };
    assert_eq!(modes(&[]), [0o600, 0o700]);
    assert_eq!(modes(&["--mode", "640"]), [0o640, 0o750]);
    lake.write_lines(
        "later.jsonl",
        [records::chat("a", "gpt-4o", 1_900_000_000, 1, 1)],
    )
    .ingest(&["later.jsonl"]);
    assert_eq!(modes(&[]), [0o640, 0o750]);
    assert_eq!(modes(&["--mode", "600"]), [0o600, 0o700]);
    lake.run(&["export", "--out", "out", "--mode", "444"])
        .ends(1, "owner");
}

#[test]
fn an_export_from_files_is_that_of_a_store_whichever_tables_it_asks_for() {
    for seed in 0..2 {
        let mut random = StdRng::seed_from_u64(seed);
        // Large enough to be cut by month, with repeats, and with records that have no time.
        let mut line = |_| {
            let number = random.random_range(0..300);
            let text = format!("{number} ").repeat(1_500);
            let mut line = claude(
                &format!("s{}", number % 7),
                number,
                month(i64::from(number as u8 % 3)),
                5,
                &text,
            );
            if number % 5 == 0 {
                line.as_object_mut().unwrap().remove("timestamp");
            }
            line
        };
        let lake = Lake::new();
        lake.write_lines("logs/a.jsonl", (0..400).map(&mut line))
            .ingest(&["logs"]);
        let stored = without_provenance(lake.tables());
        for asked in [&["usage"][..], &["documents", "usage"], &TABLES] {
            lake.ok(&[&["export", "--from", "logs", "--out", "out"], asked].concat());
            let found = without_provenance(
                asked
                    .iter()
                    .map(|table| (*table, exported(&lake, table)))
                    .collect(),
            );
            for table in asked {
                assert!(
                    found[table] == stored[table],
                    "{table} of {asked:?}, seed {seed}"
                );
            }
            std::fs::remove_dir_all(lake.path("out")).unwrap();
        }
        lake.ok(&["export", "--out", "out", "--partition", "none"]);
        assert_current(&lake, "with each row group's text copied");
    }
}
