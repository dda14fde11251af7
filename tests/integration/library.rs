//! The typed records and the store, as a Rust program uses them.

use runlake::foundation_ai::{MessageApi, Messages, ModelId, SessionRecord, Usage};
use runlake::griptape::{Kind, Object};
use runlake::{DocumentStore, FieldOverrides, IngestOptions, RebuildOptions, TypeOverride};

use crate::support::records::*;
use crate::support::*;

#[test]
fn session_records_are_spelled_as_in_the_docs() {
    let arguments = json!({"n": -1, "big": u64::MAX, "x": 1.5, "list": [true, null], "map": {"a": "b"}});
    let message = json!({"role": "assistant", "content": {"type": "tool_call", "name": "f", "arguments": arguments}, "model": "tide-7b"});
    let read: Messages = serde_json::from_value(message.clone()).unwrap();
    assert_eq!((&read.model, &read.signature), (&Some(ModelId::Other("tide-7b".into())), &None));
    assert_eq!(json!(read), message);
    for line in self::read(project("tests/fixtures/corpus/foundation_ai/docs_literal.jsonl")).lines() {
        let record: SessionRecord = serde_json::from_str(line).unwrap();
        assert_eq!(serde_json::from_value::<SessionRecord>(json!(record)).unwrap(), record);
    }
}

#[tokio::test]
async fn a_session_appends_or_overwrites_by_kind_and_survives_reopening() {
    let lake = Lake::new();
    let open = |key: &str| MessageApi::new(DocumentStore::open(&lake.store).unwrap(), key);
    let (question, usage) =
        (Messages::text("user", "again?"), Some(Usage { input: 10, output: 5, ..Usage::default() }));
    let answer = Messages { usage, model: Some("gpt-4o".into()), ..Messages::text("assistant", "yes") };
    let facts =
        |facts: &[&str]| SessionRecord::WorkingMemory { facts: facts.iter().map(|fact| fact.to_string()).collect() };
    let conversation = [question.clone(), question.clone(), answer.clone(), answer.clone(), question, answer];
    for message in conversation.clone() {
        open("k").append(message).await.unwrap();
    }
    let seen = SessionRecord::Observation { observations: vec!["fog".into()] };
    let failure = SessionRecord::FailedAction { error: "no signal".into() };
    let thought = SessionRecord::Reflection { reflections: vec!["wait".into()] };
    open("k").append_many([facts(&["a"]), facts(&["b"]), seen.clone(), seen, failure, thought]).await.unwrap();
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
        assert_eq!(open("other").working_memory().await.unwrap(), Some(Vec::new()));
        assert_eq!(lake.totals(), "2,30");
        assert_eq!(lake.csv("SELECT count(*), (SELECT count(*) FROM memory) FROM documents"), "14,3");
    }
}

#[tokio::test]
async fn export_as_arrow_has_five_columns_in_time_order() {
    let (store, at) =
        (DocumentStore::temporary().unwrap(), |after| chrono::DateTime::from_timestamp(MORNING + after, 0).unwrap());
    let log: String = [("k", 2), ("k", 0), ("other", 1), ("k", 3), ("k", 1)]
        .map(|(key, after)| json!({"key": key, "title": after.to_string(), "timestamp": MORNING + after}).to_string())
        .concat();
    store.ingest_reader("log", log.as_bytes(), &IngestOptions::default()).unwrap();
    let batch = store.export_as_arrow("k", at(0)..at(3)).await.unwrap();
    let names: Vec<_> = batch.schema_ref().fields().iter().map(|field| field.name().as_str()).collect();
    assert_eq!(names, ["doc_id", "title", "summary", "record_type", "created_at"]);
    assert_eq!(batch["title"].as_ref(), &arrow::array::StringArray::from(vec!["0", "1", "2"]));
    assert_eq!(store.export_as_arrow("nobody", ..).await.unwrap().schema(), batch.schema());
}

#[test]
fn every_griptape_object_comes_back_byte_for_byte_less_credentials() {
    let everything =
        FieldOverrides::from_iter(["tasks", "api_token", "api_key", "request_headers"].map(|field| (field, true)));
    for path in
        inputs("corpus/griptape").iter().filter(|path| !path.ends_with("batch.json") && !path.contains("persisted"))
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
    let agent = Object::from_json(&read(project("tests/fixtures/corpus/griptape/agent_with_tool.json"))).unwrap();
    let task = agent.as_structure().unwrap().tasks().next().unwrap();
    assert_eq!(
        (task.state(), task.model(), task.tool_names().next()),
        (Some("FINISHED"), Some("gpt-4o"), Some("LookupTool"))
    );
    assert_eq!(
        agent.runs().next().unwrap().output().unwrap().text().unwrap(),
        "The swell at Gull Point stays under 71 cm."
    );
    let without_id = Object::from_dict(agent.to_dict_with(&FieldOverrides::top_level([("id", false)])).unwrap());
    assert!(without_id.as_structure().unwrap().id().is_none() && without_id.runs().all(|run| run.id().is_some()));
    let own = Object::from_json(r#"{"type": "Pilot"}"#).unwrap();
    assert_eq!((own.kind(), own.kind_with(&[TypeOverride::like("Pilot", "Agent")])), (Kind::Other, Kind::Structure));
}

#[test]
fn a_registered_type_stays_with_the_store() {
    let lake = Lake::new();
    let mut response = chat(1, "gpt-4o", MORNING, 6, 7);
    response["object"] = "gateway.reply".into();
    lake.write_lines("log.jsonl", [response]).ingest(&["log.jsonl"]);
    let store = DocumentStore::open(&lake.store).unwrap();
    assert!(
        store
            .register_type(TypeOverride::like("gateway.reply", "chat.complete"))
            .unwrap_err()
            .to_string()
            .contains("chat.completion")
    );
    store.register_type(TypeOverride::like("gateway.reply", "chat.completion")).unwrap();
    assert!(store.rebuild_is_due().unwrap());
    store.rebuild(&RebuildOptions::default()).unwrap();
    assert_eq!((lake.totals(), lake.csv("SELECT record_type FROM documents")), ("1,13".into(), "gateway.reply".into()));
}
