//! The typed records and the store, as a Rust program uses them.

use runlake::foundation_ai::{MessageApi, Messages, ModelId, SessionRecord, Usage};
use runlake::griptape::{Kind, Object};
use runlake::{
    CancellationToken, DocumentStore, Erase, ErrorKind, ExportOptions, FieldOverrides,
    FromPathsOptions, IngestOptions, Progress, RebuildOptions, TypeOverride, UsageOptions,
};

use crate::support::records::*;
use crate::support::*;

#[test]
fn session_records_are_spelled_as_in_the_docs() {
    let arguments =
        json!({"n": -1, "big": u64::MAX, "x": 1.5, "list": [true, null], "map": {"a": "b"}});
    let message = json!({"role": "assistant", "content": {"type": "tool_call", "name": "f", "arguments": arguments}, "model": "tide-7b"});
    let read: Messages = serde_json::from_value(message.clone()).unwrap();
    assert_eq!(
        (&read.model, &read.signature),
        (&Some(ModelId::Other("tide-7b".into())), &None)
    );
    assert_eq!(json!(read), message);
    for line in self::read(project(
        "tests/fixtures/corpus/foundation_ai/docs_literal.jsonl",
    ))
    .lines()
    {
        let record: SessionRecord = serde_json::from_str(line).unwrap();
        assert_eq!(
            serde_json::from_value::<SessionRecord>(json!(record)).unwrap(),
            record
        );
    }
}

#[tokio::test]
async fn a_session_appends_or_overwrites_by_kind_and_survives_reopening() {
    let lake = Lake::new();
    let open = |key: &str| MessageApi::new(DocumentStore::open(&lake.store).unwrap(), key);
    let question = Messages::text("user", "again?");
    let usage = Some(Usage {
        input: 10,
        output: 5,
        ..Usage::default()
    });
    let answer = Messages {
        usage,
        model: Some("gpt-4o".into()),
        ..Messages::text("assistant", "yes")
    };
    let facts = |facts: &[&str]| SessionRecord::WorkingMemory {
        facts: facts.iter().map(|fact| fact.to_string()).collect(),
    };
    let conversation = [
        question.clone(),
        question.clone(),
        answer.clone(),
        answer.clone(),
        question,
        answer,
    ];
    for message in conversation.clone() {
        open("k").append(message).await.unwrap();
    }
    let seen = SessionRecord::Observation {
        observations: vec!["fog".into()],
    };
    let failure = SessionRecord::FailedAction {
        error: "no signal".into(),
    };
    let thought = SessionRecord::Reflection {
        reflections: vec!["wait".into()],
    };
    open("k")
        .append_many([
            facts(&["a"]),
            facts(&["b"]),
            seen.clone(),
            seen,
            failure,
            thought,
        ])
        .await
        .unwrap();
    open("k").append(facts(&["a"])).await.unwrap();
    open("other").append(facts(&[])).await.unwrap();

    for step in ["verify", "rebuild", "compact"] {
        lake.ok(&[step]);
        let session = open("k");
        assert_eq!(session.conversation().await.unwrap(), conversation);
        assert_eq!(session.observations().await.unwrap(), [["fog"], ["fog"]]);
        assert_eq!(session.failed_actions().await.unwrap(), ["no signal"]);
        assert_eq!(session.working_memory().await.unwrap().unwrap(), ["a"]);
        assert_eq!(session.reflection().await.unwrap().unwrap(), ["wait"]);
        assert_eq!(
            open("other").working_memory().await.unwrap(),
            Some(Vec::new())
        );
        assert_eq!(lake.totals(), "2,30");
        assert_eq!(
            lake.csv("SELECT count(*), (SELECT count(*) FROM memory) FROM documents"),
            "14,3"
        );
    }
}

#[tokio::test]
async fn export_as_arrow_has_five_columns_in_time_order() {
    let store = DocumentStore::temporary().unwrap();
    let at = |after| chrono::DateTime::from_timestamp(MORNING + after, 0).unwrap();
    let log: String = [("k", 2), ("k", 0), ("other", 1), ("k", 3), ("k", 1)]
        .map(|(key, after)| {
            json!({"key": key, "title": after.to_string(), "timestamp": MORNING + after})
                .to_string()
        })
        .concat();
    store
        .ingest_reader("log", log.as_bytes(), &IngestOptions::default())
        .unwrap();
    let batch = store.export_as_arrow("k", at(0)..at(3)).await.unwrap();
    let names: Vec<_> = batch
        .schema_ref()
        .fields()
        .iter()
        .map(|field| field.name().as_str())
        .collect();
    assert_eq!(
        names,
        ["doc_id", "title", "summary", "record_type", "created_at"]
    );
    assert_eq!(
        batch["title"].as_ref(),
        &arrow::array::StringArray::from(vec!["0", "1", "2"])
    );
    assert_eq!(
        store.export_as_arrow("nobody", ..).await.unwrap().schema(),
        batch.schema()
    );
}

#[test]
fn every_griptape_object_comes_back_byte_for_byte_less_credentials() {
    let everything = FieldOverrides::from_iter(
        ["tasks", "api_token", "api_key", "request_headers"].map(|field| (field, true)),
    );
    for path in inputs("corpus/griptape")
        .iter()
        .filter(|path| !path.ends_with("batch.json") && !path.contains("persisted"))
    {
        for text in read(path).lines() {
            let object = Object::from_json(text).unwrap();
            assert_eq!(object.to_json_with(&everything).unwrap(), text, "{path}");
            assert!(!object.to_json().unwrap().contains("CANARY-"), "{path}");
        }
    }
}

#[test]
fn griptape_objects_have_typed_views() {
    let agent = Object::from_json(&read(project(
        "tests/fixtures/corpus/griptape/agent_with_tool.json",
    )))
    .unwrap();
    let task = agent.as_structure().unwrap().tasks().next().unwrap();
    assert_eq!(
        (task.state(), task.model(), task.tool_names().next()),
        (Some("FINISHED"), Some("gpt-4o"), Some("LookupTool"))
    );
    assert_eq!(
        agent
            .runs()
            .next()
            .unwrap()
            .output()
            .unwrap()
            .text()
            .unwrap(),
        "The swell at Gull Point stays under 71 cm."
    );
    let without_id = Object::from_dict(
        agent
            .to_dict_with(&FieldOverrides::top_level([("id", false)]))
            .unwrap(),
    );
    assert!(
        without_id.as_structure().unwrap().id().is_none()
            && without_id.runs().all(|run| run.id().is_some())
    );
    let own = Object::from_json(r#"{"type": "Pilot"}"#).unwrap();
    assert_eq!(
        (
            own.kind(),
            own.kind_with(&[TypeOverride::like("Pilot", "Agent")])
        ),
        (Kind::Other, Kind::Structure)
    );
}

#[test]
fn a_registered_type_stays_with_the_store() {
    let lake = Lake::new();
    let mut response = chat(1, "gpt-4o", MORNING, 6, 7);
    response["object"] = "gateway.reply".into();
    lake.write_lines("log.jsonl", [response])
        .ingest(&["log.jsonl"]);
    let store = DocumentStore::open(&lake.store).unwrap();
    assert!(
        store
            .register_type(TypeOverride::like("gateway.reply", "chat.complete"))
            .unwrap_err()
            .to_string()
            .contains("chat.completion")
    );
    store
        .register_type(TypeOverride::like("gateway.reply", "chat.completion"))
        .unwrap();
    assert!(store.rebuild_is_due().unwrap());
    store.rebuild(&RebuildOptions::default()).unwrap();
    assert_eq!(
        (lake.totals(), lake.csv("SELECT record_type FROM documents")),
        ("1,13".into(), "gateway.reply".into())
    );
}

#[tokio::test]
async fn parameters_are_values_and_never_sql() {
    let lake = Lake::new();
    lake.write_lines("log.jsonl", [chat(1, "o'hare", MORNING, 6, 7)]);
    let (store, _) =
        DocumentStore::from_paths(&[lake.path("log.jsonl")], &FromPathsOptions::default()).unwrap();
    let morning = chrono::DateTime::from_timestamp(MORNING, 0).unwrap();
    let query = "SELECT * FROM usage WHERE model = $1 AND created_at = $2 AND total_tokens > $3";
    for (model, rows) in [(Some("o'hare"), 1), (Some("x' OR '1' = '1"), 0), (None, 0)] {
        let found = store
            .query_with(query, [model.into(), morning.into(), 12.into()])
            .await;
        assert_eq!(found.unwrap().num_rows(), rows, "{model:?}");
    }
}

#[test]
fn a_store_over_paths_takes_anothers_settings_and_leaves_nothing() {
    let lake = Lake::new();
    lake.write("store/settings.toml", "[labels]\nkind = '/object'");
    lake.write_lines("log.jsonl", [chat(1, "m", MORNING, 6, 7)]);
    let options = FromPathsOptions::default()
        .with_settings_of(&lake.store)
        .with_tables(["usage"]);
    let (store, _) = DocumentStore::from_paths(&[lake.path("log.jsonl")], &options).unwrap();
    let table = store
        .usage(&UsageOptions::default().with_by(["kind"]))
        .unwrap();
    assert!(table.to_string().contains("chat.completion"), "{table}");
    assert!(!store.location().exists());
    assert_eq!(files(&lake.store).len(), 1);
}

#[test]
fn a_cancelled_ingest_stops_and_can_be_run_again() {
    let lake = Lake::new();
    let store = DocumentStore::open(&lake.store).unwrap();
    let token = CancellationToken::new();
    let cancellable = store.clone().with_cancellation(token.clone());
    let options = IngestOptions::default().with_progress(Progress::new(move |_, _| token.cancel()));
    let endless = std::io::Read::chain("{}\n".as_bytes(), Endless);
    let error = cancellable
        .ingest_reader("endless", endless, &options)
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Cancelled);
    assert_eq!(
        cancellable
            .rebuild(&RebuildOptions::default())
            .unwrap_err()
            .kind(),
        ErrorKind::Cancelled
    );
    assert_eq!(
        store
            .ingest_reader("short", "{}".as_bytes(), &IngestOptions::default())
            .unwrap()
            .new,
        1
    );
    store.verify().unwrap();
}

/// Empty records for ever.
struct Endless;

impl std::io::Read for Endless {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let record: &[u8] = if buffer.len() < 3 { b"\n" } else { b"{}\n" };
        std::io::Read::read(&mut &*record, buffer)
    }
}

#[tokio::test]
async fn a_cancelled_query_stops() {
    let lake = Lake::new();
    let token = CancellationToken::new();
    let store = DocumentStore::open(&lake.store)
        .unwrap()
        .with_cancellation(token.clone());
    let mut endless = store
        .sql("SELECT max(value % 7) FROM range(0, 9000000000000000)")
        .await
        .unwrap();
    let (batch, ()) = tokio::join!(endless.next_batch(), async { token.cancel() });
    assert_eq!(batch.unwrap_err().kind(), ErrorKind::Cancelled);
    let export = store
        .export(lake.path("out"), &ExportOptions::default())
        .await;
    assert_eq!(export.unwrap_err().kind(), ErrorKind::Cancelled);
}

#[test]
fn summaries_and_errors_can_be_taken_apart() {
    use std::error::Error;
    let lake = Lake::new();
    lake.write("logs/a.jsonl", "{}\n{oops}\n")
        .write("logs/b.jsonl.gz", b"\x1f\x8b\x08");
    let store = DocumentStore::temporary().unwrap();
    let summary = store
        .ingest(&[lake.path("logs")], &IngestOptions::default())
        .unwrap();
    assert!(summary.rejects[0].source.ends_with("a.jsonl") && summary.rejects[0].line == 2);
    assert!(summary.failures[0].source.ends_with("b.jsonl.gz"));
    let missing = store
        .ingest(&[lake.path("missing")], &IngestOptions::default())
        .unwrap_err();
    let cause = missing
        .source()
        .unwrap()
        .downcast_ref::<std::io::Error>()
        .unwrap();
    assert_eq!(cause.kind(), std::io::ErrorKind::NotFound);
}

#[tokio::test]
async fn erasing_removes_the_prompts_history() {
    let lake = Lake::new();
    lake.write_lines("log.jsonl", [claude("s", 1, MORNING, 5, "")])
        .ingest(&["log.jsonl"]);
    let store = DocumentStore::open(&lake.store).unwrap();
    let history = store.history_file().unwrap();
    std::fs::write(&history, "SELECT 'private';").unwrap();
    store.preview_erase(Erase::Key("s")).await.unwrap();
    assert!(history.exists());
    store.erase(Erase::Key("s")).await.unwrap();
    assert!(!history.exists());
}

#[test]
fn rust_log_shows_what_is_done() {
    let mut lake = Lake::new();
    lake.write("log.jsonl", "{}");
    assert_eq!(lake.run(&["ingest", "log.jsonl"]).stderr, "");
    lake.environment.push(("RUST_LOG", "runlake=debug".into()));
    lake.run(&["ingest", "log.jsonl"])
        .ends(0, "ingested files=1 new=0 known=1");
}
