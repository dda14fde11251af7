//! Races, crashes, damage and upkeep. `fault_tests.rs` in the core fails each storage call and cuts the power.

use std::time::Instant;

use rand::prelude::*;

use crate::support::records::*;
use crate::support::*;

/// Writes overlapping logs as a folder of small files for each writer, and returns the true totals.
pub fn write_overlapping(lake: &Lake, writers: usize, calls: usize, files: usize) -> String {
    let (logs, truth) = overlapping_logs(writers, calls);
    for (writer, log) in logs.iter().enumerate() {
        for (file, records) in log.chunks(log.len().div_ceil(files)).enumerate() {
            lake.write_lines(&format!("logs/{writer}/{file}.jsonl"), records.to_vec());
        }
    }
    truth
}

/// Each of `writers` ingests its files one by one, while the store is compacted and queried.
pub fn race(lake: &Lake, writers: usize) {
    let truth = write_overlapping(lake, writers, 60, 4);
    std::thread::scope(|scope| {
        for writer in 0..writers {
            scope.spawn(move || {
                for file in files(lake.path(&format!("logs/{writer}"))) {
                    lake.ingest(&[&file]);
                    let sums = "SELECT (SELECT sum(total_tokens) FROM usage) = (SELECT sum(total_tokens) FROM runs)";
                    if writer == 0 { drop(lake.ok(&["compact"])) } else { assert_eq!(lake.csv(sums), "true") }
                }
            });
        }
    });
    assert_eq!(lake.totals(), truth);
    assert_eq!(
        lake.csv("SELECT sum(calls), sum(total_tokens) FROM runs"),
        truth
    );
    assert_eq!(
        lake.json(&["verify"])["rows"]["documents"],
        60 * (writers - 1)
    );
}

on_disk_and_s3! {
    fn racing_writers_end_with_the_true_totals(lake) {
        race(lake, 4);
    }

    fn writers_that_are_killed_end_with_the_true_totals(lake) {
        let kills = std::env::var("RUNLAKE_KILLS").map_or(12, |kills| kills.parse().unwrap());
        let truth = write_overlapping(lake, 3, 30 * kills, kills);
        let mut random = StdRng::seed_from_u64(1);
        let start = Instant::now();
        let mut killed = 0;
        let mut reported = lake.ingest(&["logs/0/0.jsonl"])["new"].as_u64().unwrap();
        let life = start.elapsed();
        for round in (0..kills).cycle() {
            let mut writers = [0, 1, 2].map(|writer| lake.start(&["ingest", "--format", "json", &format!("logs/{writer}/{round}.jsonl")]));
            std::thread::sleep(life.mul_f64(random.random_range(0.0..2.0)));
            writers[random.random_range(0..3)].0.kill().unwrap();
            for output in writers.map(Running::finish) {
                match output.status {
                    None => killed += 1,
                    Some(_) => reported += parse(&output.ends(0, "").stdout)["new"].as_u64().unwrap(),
                }
            }
            assert!(lake.json(&["verify"])["rows"]["documents"].as_u64() >= Some(reported));
            if killed >= kills {
                break;
            }
        }
        lake.ingest(&["logs"]);
        assert_eq!(lake.totals(), truth);
        assert_eq!(lake.csv("SELECT sum(calls), sum(total_tokens) FROM runs"), truth);
    }

    fn small_commits_are_merged_without_attention(lake) {
        for call in 0..40 {
            lake.write_lines("log.jsonl", [claude("s", call, MORNING, 1, "")]).ingest(&["log.jsonl"]);
        }
        let tables = lake.tables();
        let live = lake.json(&["verify"])["files"].as_u64().unwrap();
        assert!(live <= 20, "{live} files");
        assert_eq!(lake.json(&["compact"])["files_after"], 6);
        assert_same(&lake.tables(), &tables, "after compact");
        assert_eq!(lake.totals(), "40,4040");
    }

    fn the_sample_data_gives_the_same_tables_as_reading_it_directly(lake) {
        lake.ingest(&[&project("sample_data")]);
        assert_eq!(lake.ingest(&[&project("sample_data")])["new"], 0);
        assert_same(&without_provenance(lake.tables()), &without_provenance(Lake::with(&[&project("sample_data")]).tables()), "");
    }
}

#[tokio::test]
async fn a_reader_keeps_its_snapshot() {
    let lake = Lake::new();
    lake.write_lines("log.jsonl", [claude("s", 1, MORNING, 1, "")])
        .ingest(&["log.jsonl"]);
    let early = runlake::DocumentStore::open(&lake.store)
        .unwrap()
        .sql("SELECT output_tokens FROM usage")
        .await
        .unwrap();
    lake.write_lines("log.jsonl", [claude("s", 1, MORNING, 9, "")])
        .ingest(&["log.jsonl"]);
    lake.ok(&["compact"]);
    assert_eq!(
        early
            .into_batch()
            .await
            .unwrap()
            .column(0)
            .to_data()
            .buffer::<i64>(0),
        [1]
    );
    assert_ne!(lake.json(&["compact"])["files_removed"], 0);
}

#[test]
fn damage_is_an_error_that_names_the_file() {
    let lake = Lake::with(&[&project("sample_data/otlp")]);
    lake.ingest(&[&project("sample_data/codex")]);
    for path in files(&lake.store)
        .iter()
        .filter(|path| path.contains("-usage-") || path.ends_with(".json"))
    {
        let bytes = std::fs::read(path).unwrap();
        let name = path.rsplit('/').next().unwrap();
        let mut flipped = bytes.clone();
        flipped[bytes.len() / 3] ^= 1;
        for damaged in [
            Some(&flipped[..]),
            Some(&bytes[..bytes.len() / 2]),
            Some(&[]),
            None,
        ] {
            damaged
                .map_or_else(
                    || std::fs::remove_file(path),
                    |bytes| std::fs::write(path, bytes),
                )
                .unwrap();
            lake.run(&["verify"]).ends(1, name);
            lake.run(&["sql", "SELECT * FROM usage"]).ends(1, name);
        }
        std::fs::write(path, bytes).unwrap();
    }
    lake.ok(&["verify"]);
    lake.write(
        "store/log/00000000000000000004.json",
        "{\"format_version\":4}\n",
    )
    .run(&["usage"])
    .ends(1, "newer runlake");
}

#[cfg(unix)]
#[test]
fn a_write_that_fails_leaves_the_store_intact() {
    let lake = Lake::with(&[&project("sample_data/codex")]);
    let before = lake.tables();
    lake.run_limited(16, &["ingest", &project("sample_data")])
        .ends(1, "cannot write");
    assert_same(&lake.tables(), &before, "after a failed write");
    assert_ne!(lake.ingest(&[&project("sample_data")])["new"], 0);
}

#[cfg(unix)]
#[test]
fn ctrl_c_leaves_the_store_intact() {
    let lake = Lake::new();
    let mut ingest = Running(
        lake.command(&["ingest", "-"])
            .stdin(std::process::Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let log = String::from_iter(
        (0..2_000).map(|call| format!("{}\n", claude("s", call, MORNING, 1, "text"))),
    );
    // A pipe holds far less than this, so the ingest is at work when the write returns. The last record is unfinished.
    let sent = &log[..log.len() / 2 - 10];
    let mut pipe = ingest.0.stdin.take().unwrap();
    std::io::Write::write_all(&mut pipe, sent.as_bytes()).unwrap();
    ingest.signal("INT");
    ingest.finish().ends(130, "the store is intact");
    lake.ok(&["verify"]);
    let whole = sent.matches('\n').count();
    assert_eq!(lake.totals(), format!("{whole},{}", 101 * whole));

    let summary = lake.write("log.jsonl", log).ingest(&["log.jsonl"]);
    assert_eq!(summary["known"], whole);
    assert_eq!(lake.totals(), "2000,202000");
}

#[cfg(unix)]
#[test]
fn files_and_folders_are_the_owners_only() {
    use std::os::unix::fs::PermissionsExt;
    let lake = Lake::with(&[&project("sample_data/codex")]);
    lake.ok(&["export", "--out", "out"]);
    lake.ok(&["report", "-o", "new/report.html"]);
    for entry in walkdir::WalkDir::new(lake.path(""))
        .min_depth(1)
        .into_iter()
        .map(Result::unwrap)
    {
        assert_eq!(
            entry.metadata().unwrap().permissions().mode() & 0o077,
            0,
            "{entry:?}"
        );
    }
}

#[test]
fn a_store_of_format_version_1_opens_and_its_export_is_brought_up_to_date() {
    let lake = Lake::new();
    lake.copy("tests/fixtures/v1", ".");
    let old = parse(&read(lake.path("tables.json")));
    let documents = "SELECT doc_id, log, position, body FROM documents";
    let export = || {
        lake.ok(&["export", "--out", "export", "--partition", "none"]);
        let restored = Lake::new();
        restored.ok(&["restore", lake.path("export").to_str().unwrap()]);
        assert_eq!(
            sorted(restored.rows(documents)),
            sorted(old["documents"].as_array().unwrap().clone())
        );
        assert_eq!(
            restored
                .run(&["ingest", lake.path("logs").to_str().unwrap()])
                .stdout[..6],
            *"0 new,"
        );
        let rows = files(lake.path("export/usage"))
            .into_iter()
            .flat_map(|file| parquet(&file));
        rows.map(|batch| batch.num_rows()).sum::<usize>()
    };
    let calls = old["usage"].as_array().unwrap().len();
    assert_eq!(lake.csv("SELECT count(*) FROM calls"), calls.to_string());
    assert_eq!(lake.csv("SELECT count(follows) FROM documents"), "0");
    assert_eq!(export(), calls);

    lake.run(&["ingest", "logs"]).ends(0, "rebuild is due");
    assert_eq!(
        sorted(lake.rows(documents)),
        sorted(old["documents"].as_array().unwrap().clone())
    );
    // Version 1 took no calls from log events.
    assert_eq!(export(), calls + 7);
}
