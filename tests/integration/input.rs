//! Files as people save them, and the limits.

use crate::support::records::*;
use crate::support::*;

#[test]
fn every_way_of_saving_a_log_gives_the_same_documents() {
    let records = [
        json!({"title": "no id, café 🌊"}),
        claude("s", 1, MORNING, 5, "a\u{2028}b"),
        chat(1, "m", MORNING, 6, 7),
    ];
    let clean: String = records.iter().map(|record| format!("{record}\n")).collect();
    let utf16 = |bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{clean}")
            .replace('\n', "\r\n")
            .encode_utf16()
            .flat_map(bytes)
            .collect()
    };
    let variants: [(&str, Vec<u8>); 12] = [
        ("log.jsonl", format!("\u{feff}{clean}").into()),
        ("log.jsonl", clean.replace('\n', "\r\n\r\n \t\r\n").into()),
        ("LOG/log.JSONL", clean.trim_end().into()),
        ("[a] *?%20 é#'/log.ndjson", clean.clone().into()),
        ("log.jsonl", utf16(u16::to_le_bytes)),
        ("log.jsonl", utf16(u16::to_be_bytes)),
        (
            "log.json",
            records
                .iter()
                .map(|record| format!("{record:#}\n"))
                .collect::<String>()
                .into(),
        ),
        ("log.json", json!(records).to_string().into()),
        ("log.json", format!("{:#}", json!(records)).into()),
        (
            "log.jsonl.gz",
            [gzip(&clean.as_bytes()[..99]), gzip(&clean.as_bytes()[99..])].concat(),
        ),
        ("log.jsonl.1.GZ", gzip(&utf16(u16::to_le_bytes))),
        (
            "log.jsonl.zst",
            zstd::encode_all(clean.as_bytes(), 1).unwrap(),
        ),
    ];
    let lake = Lake::new();
    let documents = |path: &str| {
        lake.json(&[
            "sql",
            "--from",
            path,
            "SELECT doc_id, key, title, summary FROM documents ORDER BY position",
        ])
    };
    lake.write("log.jsonl", &clean);
    let expected = documents("log.jsonl");
    assert_eq!(expected.as_array().unwrap().len(), 3);
    for (number, (name, bytes)) in variants.into_iter().enumerate() {
        lake.write(&format!("{number}/{name}"), bytes);
        assert_eq!(documents(&number.to_string()), expected, "variant {number}");
    }
}

#[test]
fn counts_and_times_are_read_in_any_spelling() {
    let times = [
        json!("2026-07-20 10:00:00+02:00"),
        json!(MORNING * 1_000),
        json!(MORNING * 1_000_000),
        json!(MORNING * 1_000_000_000),
    ];
    let records = times.into_iter().enumerate().map(|(id, time)| {
        json!({"id": id, "object": "chat.completion", "created": time, "usage": {"prompt_tokens": 67.0, "completion_tokens": "67"}})
    });
    let lake = Lake::new();
    lake.write_lines("log.jsonl", records)
        .ingest(&["log.jsonl"]);
    assert_eq!(
        lake.csv("SELECT created_at, sum(total_tokens) FROM usage GROUP BY 1"),
        "2026-07-20T08:00:00Z,536"
    );
}

#[test]
fn a_call_with_an_unusable_count_is_flagged() {
    let line = |input| {
        format!(
            r#"{{"object":"chat.completion","usage":{{"prompt_tokens":{input},"completion_tokens":5}}}}"#
        )
    };
    let lake = Lake::new();
    lake.write(
        "log.jsonl",
        ["NaN", "null", "-1", "\"n/a\"", "1e30"]
            .map(line)
            .join("\n"),
    )
    .ingest(&["log.jsonl"]);
    assert_eq!(
        lake.csv("SELECT count(*), sum(total_tokens) FROM usage WHERE flags LIKE 'bad_count%'"),
        "5,25"
    );
}

#[test]
fn standard_input_is_read() {
    let lake = Lake::new();
    let log = std::fs::File::open(
        lake.write_lines("log", [chat(1, "m", MORNING, 6, 7)])
            .path("log"),
    )
    .unwrap();
    let output =
        Output::from(lake.command(&["ingest", "-"]).stdin(log).output().unwrap()).ends(0, "");
    assert!(
        output
            .stdout
            .starts_with("1 new, 0 already known, 0 rejected"),
        "{output:?}"
    );
}

#[test]
fn a_bad_line_costs_only_itself() {
    let lake = Lake::new();
    lake.write(
        "log.jsonl",
        b"{\"a\":1}\n{\"a\":[2,\n{\"a\":\"\xFF\"}\n42\n{\"a\":5}\n",
    );
    lake.run(&["ingest", "log.jsonl"])
        .ends(3, "log.jsonl:2: invalid JSON")
        .ends(3, "log.jsonl:3: invalid UTF-8");
    lake.run(&["ingest", "log.jsonl"]).ends(0, "");
    assert_eq!(
        lake.csv("SELECT line, length(encode(bytes, 'hex')) / 2 FROM rejects ORDER BY 1"),
        "2,8;3,9;4,2"
    );
    assert_eq!(
        lake.csv("SELECT body->>'a' FROM documents ORDER BY 1"),
        "1;5"
    );
    lake.write("list.json", "// a comment\n[{\"a\":6}]\n")
        .run(&["ingest", "list.json"])
        .ends(3, "list.json:1: invalid");
    assert_eq!(lake.csv("SELECT count(*) FROM documents"), "3");
}

#[test]
fn an_unfinished_line_waits_and_a_rewritten_log_loses_nothing() {
    let lake = Lake::new();
    let line = |id| format!("{}\n", chat(id, "m", MORNING, 1, 1));
    lake.write("log.jsonl", line(1) + &line(2)[..30])
        .run(&["ingest", "log.jsonl"])
        .ends(0, "pending");
    assert_eq!(
        lake.write("log.jsonl", line(1) + &line(2))
            .ingest(&["log.jsonl"])["new"],
        1
    );
    assert_eq!(
        lake.write("log.jsonl", line(3) + &line(2))
            .ingest(&["log.jsonl"])["new"],
        1
    );
    assert_eq!(
        (lake.totals(), lake.csv("SELECT count(*) FROM rejects")),
        ("3,6".into(), "0".into())
    );
}

#[test]
fn a_file_that_is_not_json_gets_one_message() {
    let lake = Lake::new();
    let files = [
        ("a,b\n1,2\n", "CSV"),
        ("<html>\n<p>\n", "HTML"),
        ("{'a': 1}\n", "Python"),
        ("SQLite format 3\0\n", "SQLite"),
    ];
    for (content, cause) in files {
        let output = lake
            .write("log.json", content.repeat(50))
            .run(&["ingest", "log.json"])
            .ends(3, cause);
        assert_eq!(output.stderr.lines().count(), 1, "{output:?}");
    }
    lake.write(
        "cut.jsonl.gz",
        &gzip(read(project("sample_data/otlp/traces.jsonl")).as_bytes())[..4_000],
    );
    lake.run(&["ingest", "cut.jsonl.gz"])
        .ends(1, "cut.jsonl.gz to its end");
}

#[cfg(unix)]
#[test]
fn a_folder_is_walked_once_and_stores_and_exports_in_it_are_passed_over() {
    let lake = Lake::new();
    lake.write("empty/notes.txt", "")
        .run(&["ingest", "empty"])
        .ends(1, "nothing to read");
    lake.run(&["ingest", "missing"]).ends(1, "missing");
    assert!(!lake.path("store").exists());
    lake.write("logs/deep/er/a.json", "{}").ingest(&["logs"]);
    lake.ok(&["export", "--out", "out"]);
    std::os::unix::fs::symlink("..", lake.path("logs/deep/loop")).unwrap();
    std::os::unix::fs::symlink("deep/er/a.json", lake.path("logs/link.json")).unwrap();
    let summary = lake.ingest(&["."]);
    assert_eq!(
        ["new", "files", "passed_over"].map(|count| summary[count].clone()),
        [0, 1, 4]
    );
}

#[test]
fn only_a_store_is_taken_for_one_and_the_side_files_of_macos_are_no_logs() {
    let lake = Lake::new();
    lake.write("logs/with-a-folder/RUNLAKE/a.json", r#"{"a": 1}"#)
        .write("logs/with-a-folder/b.json", r#"{"b": 1}"#)
        .write(
            "logs/with-the-program/RUNLAKE",
            b"\x7fELF and so on, for more bytes than a marker has",
        )
        .write("logs/with-the-program/c.jsonl", r#"{"c": 1}"#)
        .write(
            "logs/with-the-program/._c.jsonl",
            b"\0\x05\x16\x07\0\x02\0\0Mac OS X",
        );
    let summary = lake.ingest(&["logs"]);
    assert_eq!([&summary["new"], &summary["rejected"]], [3, 0]);
}

#[test]
fn a_record_past_a_limit_is_refused_and_the_next_is_read() {
    let nested = |depth: usize| format!("{}1{}\n", "{\"a\":".repeat(depth), "}".repeat(depth));
    let huge = format!("{{\"a\":\"{}\"}}\n", "x".repeat(64 << 20));
    let lake = Lake::new();
    lake.write(
        "log.jsonl",
        [nested(128), nested(100_000), huge, nested(1)].concat(),
    );
    lake.run(&["ingest", "log.jsonl"])
        .ends(3, ":2: nested deeper")
        .ends(3, ":3: larger than the limit of 64 MiB");
    assert_eq!(
        lake.csv("SELECT position FROM documents WHERE body->>'a' IS NOT NULL ORDER BY 1"),
        "1;4"
    );
    assert_eq!(
        lake.csv("SELECT max(length(encode(bytes, 'hex'))) / 2 FROM rejects"),
        "1024"
    );
}
