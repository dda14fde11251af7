//! The first promise: the tables depend only on which logs were ingested.

use rand::prelude::*;
use runlake::{DocumentStore, IngestOptions};

use crate::support::*;

async fn tables(store: &DocumentStore) -> Tables {
    let mut tables = Tables::new();
    for table in TABLES {
        let mut writer = arrow::json::ArrayWriter::new(Vec::new());
        writer
            .write(
                &store
                    .query(&format!("SELECT * FROM {table}"))
                    .await
                    .unwrap(),
            )
            .unwrap();
        writer.finish().unwrap();
        tables.insert(table, serde_json::from_slice(&writer.into_inner()).unwrap());
    }
    without_provenance(tables)
}

/// Sends each log whole once or twice and cut at random bytes, all in a random order. Set `RUNLAKE_SEEDS` to try more.
async fn holds_for(logs: Vec<String>) {
    let options = IngestOptions::default();
    let at_once = DocumentStore::temporary().unwrap();
    at_once.ingest(&logs, &options).unwrap();
    let expected = tables(&at_once).await;
    assert!(!expected["documents"].is_empty());
    for seed in 0..std::env::var("RUNLAKE_SEEDS").map_or(3, |seeds| seeds.parse().unwrap()) {
        let mut random = StdRng::seed_from_u64(seed);
        let lake = Lake::new();
        let store = DocumentStore::temporary().unwrap();
        let mut deliveries = Vec::new();
        for (number, log) in logs.iter().enumerate() {
            let name = format!("{number}/{}", log.rsplit('/').next().unwrap());
            let bytes = std::fs::read(log).unwrap();
            let cuts = if name.ends_with(".jsonl") || name.contains("traces") {
                2
            } else {
                0
            };
            deliveries.extend((0..cuts).map(|_| {
                (
                    name.clone(),
                    bytes[..random.random_range(0..bytes.len())].to_vec(),
                )
            }));
            deliveries.extend(vec![(name, bytes); random.random_range(1..=2)]);
        }
        deliveries.shuffle(&mut random);
        for (name, bytes) in deliveries {
            store
                .ingest(&[lake.write(&name, bytes).path(&name)], &options)
                .unwrap();
        }
        assert_same(&tables(&store).await, &expected, &format!("seed {seed}"));
    }
}

fn cases(prefix: &str) -> Vec<String> {
    inputs("cases")
        .into_iter()
        .filter(|path| path.contains(&format!("/cases/{prefix}")))
        .collect()
}

#[tokio::test]
async fn korchestrator() {
    holds_for(inputs("corpus/korchestrator")).await;
}

#[tokio::test]
async fn griptape() {
    holds_for(inputs("corpus/griptape")).await;
}

#[tokio::test]
async fn foundation_ai() {
    holds_for(inputs("corpus/foundation_ai")).await;
}

#[tokio::test]
async fn claude_code() {
    holds_for(cases("claude")).await;
}

#[tokio::test]
async fn codex() {
    holds_for([cases("codex"), files(project("sample_data/codex"))].concat()).await;
}

#[tokio::test]
async fn otlp() {
    holds_for([cases("otlp"), files(project("sample_data/otlp"))].concat()).await;
}

#[tokio::test]
async fn responses_and_plain_json() {
    let samples = [
        files(project("sample_data/responses")),
        files(project("sample_data/json")),
    ]
    .concat();
    holds_for(
        [
            cases("gemini"),
            cases("openai"),
            cases("timestamps"),
            samples,
        ]
        .concat(),
    )
    .await;
}
