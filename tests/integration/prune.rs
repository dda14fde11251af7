//! `runlake prune` and `ingest --no-text`, as far as exports and restores.

use runlake_formats::id::Id;

use crate::support::records::*;
use crate::support::*;

const NONE: [&str; 0] = [];

on_disk_and_s3! {
    fn pruned_text_leaves_exports_and_stays_out(lake) {
        let now = chrono::Utc::now().timestamp();
        lake.write_lines("logs/a.jsonl", [claude("s", 1, now - 40 * 86_400, 5, "old words"), claude("s", 2, now, 5, "new words")]);
        lake.ingest(&["logs"]);
        lake.ok(&["export", "--out", "out"]);
        lake.ok(&["export", "--out", "backup"]);
        let preview = lake.ok(&["prune", "--older-than", "30d"]);
        assert!(preview.contains("old words") && preview.contains("--yes"), "{preview}");
        assert_eq!(lake.json(&["prune", "--older-than", "30d", "--yes"])["documents"], 1);
        std::fs::rename(lake.path("logs"), lake.path("moved")).unwrap();
        lake.ingest(&["moved", "backup"]);
        // The other tables of the folder are brought up to date too.
        lake.ok(&["export", "usage", "--out", "out"]);
        assert_eq!(holders(lake.path("out"), "old words"), NONE);

        let restored = Lake::with(&[lake.path("out").to_str().unwrap()]);
        assert_same(&restored.tables(), &lake.tables(), "restored");
        assert_eq!(restored.totals(), "2,210");
        assert_eq!(restored.csv("SELECT summary FROM documents ORDER BY pruned_at"), "[pruned];new words");
    }
}

#[test]
fn no_text_stores_none_of_files_rejects_or_exports() {
    let whole = Lake::new();
    whole.write(
        "log.jsonl",
        format!(
            "{{\"said\": \"private\n{}\n",
            claude("s", 1, MORNING, 5, "private")
        ),
    );
    whole.run(&["ingest", "log.jsonl"]).ends(3, "");
    whole.ok(&["export", "--out", "out"]);
    for input in ["log.jsonl", "out"] {
        let lake = Lake::new();
        lake.run(&["ingest", "--no-text", whole.path(input).to_str().unwrap()]);
        assert_eq!(holders(&lake.store, "private"), NONE);
        assert_eq!(
            (lake.totals(), lake.csv("SELECT count(*) FROM rejects")),
            ("1,105".into(), "1".into())
        );
    }
}

#[test]
fn only_a_restore_brings_the_retention_of_an_export() {
    let strict = Lake::new();
    strict.write("store/settings.toml", "[retention]\ntext_days = 1");
    strict
        .write_lines("log.jsonl", [claude("s", 1, MORNING, 5, "words")])
        .ingest(&["log.jsonl"]);
    strict.ok(&["export", "--out", "out"]);
    let export = strict.path("out").display().to_string();
    for (command, kept) in [("restore", "0"), ("ingest", "1")] {
        let lake = Lake::new();
        lake.write_lines("log.jsonl", [claude("t", 2, MORNING, 5, "words")]);
        lake.ok(&[command, &export]);
        lake.ingest(&["log.jsonl"]);
        assert_eq!(
            lake.csv("SELECT count(*) FROM documents WHERE pruned_at IS NULL"),
            kept
        );
    }
}

#[test]
fn an_age_needs_its_unit() {
    Lake::new()
        .run(&["prune", "--older-than", "2026", "--yes"])
        .ends(2, "such as 30d");
}

/// Writes `logs`, and the folder `old` that runlake 0.1 would have exported of them. It replaced only `password` fields.
fn export_of_version_1(lake: &Lake, logs: &[(&str, Vec<Value>)]) -> Vec<Value> {
    let mut rows = Vec::new();
    for (name, records) in logs {
        lake.write_lines(&format!("logs/{name}.jsonl"), records.clone());
        let log = format!(
            "{name}-{:012x}",
            Id::of(records[0].to_string()).prefix() >> 16
        );
        for (record, position) in records.iter().zip(1..) {
            let content =
                u128::from_str_radix(&Id::of(record.to_string()).to_string(), 16).unwrap() << 32;
            let doc_id = Id::of(&log)
                .and(content.to_be_bytes())
                .and(0_u32.to_le_bytes());
            let mut body = record.clone();
            if let Some(password) = body.get_mut("password") {
                *password = "[REDACTED]".into();
            }
            rows.push(json!({"doc_id": doc_id, "format": "json", "labels": "{}", "title": "", "summary": "",
                "ingested_at": time(MORNING), "source": name, "position": position, "log": log, "body": body.to_string()}));
        }
    }
    let mut manifest = parse(&read(project(
        "tests/fixtures/v1/export/_runlake_manifest.json",
    )));
    let mut documents = manifest["tables"]["documents"].take();
    let path = documents["files"][0]["path"].as_str().unwrap().to_owned();
    let schema = parquet(&project(&format!("tests/fixtures/v1/export/{path}")))[0].schema();
    let mut decoder = arrow::json::ReaderBuilder::new(schema)
        .build_decoder()
        .unwrap();
    decoder.serialize(&rows).unwrap();
    let batch = decoder.flush().unwrap().unwrap();
    let mut writer =
        runlake::parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    let file = writer.into_inner().unwrap();
    documents["files"][0]["bytes"] = file.len().into();
    lake.write(&format!("old/{path}"), &file);
    documents["files"][0]["sha256"] = runlake_core::manifest::sha256(&file[..]).unwrap().into();
    manifest["tables"] = json!({"documents": documents});
    lake.write("old/_runlake_manifest.json", manifest.to_string());
    rows
}

#[test]
fn credentials_that_an_older_release_stored_or_hashed_go() {
    let key = format!("sk-ant-{:032x}", rand::random::<u128>());
    let lake = Lake::new();
    let old = export_of_version_1(
        &lake,
        &[
            (
                "first",
                vec![json!({"password": "hunter2"}), json!({"n": 2})],
            ),
            (
                "later",
                vec![
                    json!({"n": 3}),
                    said("user", &format!("Try {key}")),
                    json!({"n": 5}),
                ],
            ),
        ],
    );
    // A merge replaces the credentials, but not the ids that hashed them.
    let merged = Lake::new();
    merged
        .run(&["ingest", lake.path("old").to_str().unwrap()])
        .ends(0, "`runlake prune --credentials` is due");
    assert_eq!(holders(&merged.store, &key), NONE);
    assert_eq!(
        merged.ingest(&[lake.path("logs").to_str().unwrap()])["new"],
        0
    );

    lake.ok(&["restore", "old"]);
    lake.run(&["usage"])
        .ends(0, "`runlake prune --credentials` is due");
    std::fs::remove_dir_all(lake.path("old")).unwrap();
    assert_eq!(lake.ingest(&["logs"])["new"], 0);
    lake.ok(&["export", "--out", "out"]);
    assert_ne!(holders(lake.path("out"), &key), NONE);

    assert!(!lake.ok(&["prune", "--credentials"]).contains(&key));
    let receipt = lake.json(&["prune", "--credentials", "--yes"]);
    assert_eq!([&receipt["documents"], &receipt["new_ids"]], [1, 3]);
    assert!(
        !lake
            .run(&["export", "--out", "out"])
            .ends(0, "")
            .stderr
            .contains("prune")
    );
    let is_held =
        |text: &str| ["store", "out"].map(|folder| !holders(lake.path(folder), text).is_empty());
    assert_eq!(is_held(&key), [false; 2]);
    assert_eq!(is_held(old[0]["log"].as_str().unwrap()), [false; 2]);
    for (row, keeps_id) in old.iter().zip([false, false, true, false, true]) {
        assert_eq!(
            is_held(row["doc_id"].as_str().unwrap()),
            [keeps_id; 2],
            "{row}"
        );
    }
    let restored = Lake::with(&[lake.path("out").to_str().unwrap()]);
    for store in [&lake, &restored] {
        assert_eq!(
            store.ingest(&[lake.path("logs").to_str().unwrap()])["new"],
            0
        );
    }
}
