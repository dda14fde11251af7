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
    assert_eq!(listed.clone().count() + 1, files(lake.path("out")).len());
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

#[cfg(unix)]
#[test]
fn a_mode_reaches_old_and_later_files_and_their_folders() {
    use std::os::unix::fs::PermissionsExt;
    let lake = Lake::with(&[&project("sample_data/codex")]);
    let modes = |arguments: &[&str]| {
        lake.ok(&[&["export", "usage", "--out", "out"], arguments].concat());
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
