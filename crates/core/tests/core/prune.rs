//! Pruning takes all the text and none of the counts.

use std::path::{Path, PathBuf};

use runlake_core::ops::embeddings::add_embeddings;
use runlake_core::ops::ingest::IngestOptions;
use runlake_core::ops::prune::prune;
use runlake_formats::id::Id;
use runlake_formats::rows::Embedding;

use crate::cases::{folders, inputs};
use crate::lake::*;
use crate::records::*;

/// It has the shape of an id, so that only its place can show it to be text.
const MARK: &str = "canary7341";
const DAY: i64 = 86_400;

/// Puts the mark into every prompt, reply and tool text of `value`, which lies under `field`.
fn mark(value: &mut Value, field: &str) {
    const TEXTS: &str = "text content thinking prompt user_prompt completion message output input arguments result summary \
        objective final_answer error stdout stderr command query instructions value partial_json transcript \
        customTitle aiTitle lastPrompt tool_input tool_parameters function_args response_text request_text messages";
    let word = field.rsplit('.').next().unwrap();
    let is_count = field.contains("token") || field.contains("usage");
    match value {
        Value::String(text) if TEXTS.split(' ').any(|name| name == word) && !is_count => {
            match serde_json::from_str::<Value>(text) {
                Ok(mut inner @ (Value::Object(_) | Value::Array(_))) => {
                    mark(&mut inner, word);
                    *text = inner.to_string();
                }
                _ => *text += &format!(" {MARK}"),
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| mark(item, field)),
        Value::Object(object) => {
            let attribute = object.get("key").and_then(Value::as_str).map(String::from);
            let is_tool_use = object.get("type").is_some_and(|kind| kind == "tool_use");
            for (name, member) in object.iter_mut() {
                let is_arguments = ["arguments", "args", "toolUseResult"].contains(&&**name)
                    || (is_tool_use && name == "input");
                match (&attribute, &**name) {
                    (Some(attribute), "value") => mark(member, attribute),
                    (_, "stringValue") => mark(member, field),
                    _ => mark(member, name),
                }
                if let Some(arguments) = member.as_object_mut().filter(|_| is_arguments) {
                    arguments.extend(
                        ["id", "name", "type", MARK].map(|field| (field.into(), MARK.into())),
                    );
                }
            }
        }
        _ => {}
    }
}

/// Marked copies of the files below `folder`. One that is not plain, valid JSON stays as it is.
fn marked(lake: &Lake, folder: &Path) -> Vec<PathBuf> {
    let copy = |path: PathBuf| {
        if path.extension().is_some_and(|extension| extension == "sql") {
            return lake
                .database(
                    &std::fs::read_to_string(path)
                        .unwrap()
                        .replace(r#""text":""#, &format!(r#""text":"{MARK} "#)),
                )
                .0;
        }
        let bytes = std::fs::read(&path).unwrap();
        let records: Result<Vec<Value>, _> = serde_json::Deserializer::from_slice(&bytes)
            .into_iter()
            .collect();
        let content = records.map(|mut records| {
            records.iter_mut().for_each(|record| mark(record, ""));
            lines(&records).into_bytes()
        });
        lake.write(
            Path::new("in").join(path.strip_prefix(folder).unwrap()),
            content.unwrap_or(bytes),
        )
    };
    inputs(folder).into_iter().map(copy).collect()
}

/// What pruning must leave as it is.
fn figures(lake: &Lake) -> Tables {
    let mut tables = lake.tables();
    tables.retain(|table, _| {
        ["usage", "failed_calls", "tool_calls", "runs", "documents"].contains(table)
    });
    for rows in tables.values_mut() {
        for row in rows.iter_mut() {
            let texts = ["title", "summary", "error", "body", "raw", "residue"];
            row.as_object_mut()
                .unwrap()
                .retain(|column, _| !texts.contains(&column.as_str()));
        }
        rows.sort_by_cached_key(Value::to_string);
    }
    tables
}

#[test]
fn every_fixture_loses_its_text_and_keeps_its_figures() {
    let others = [
        "corpus/korchestrator",
        "corpus/griptape",
        "corpus/foundation_ai",
        "otel",
        "../../sample_data",
    ];
    let all = folders("cases")
        .into_iter()
        .chain(folders("captures"))
        .map(|(folder, _)| folder);
    let mut with_text = 0;
    for folder in all.chain(others.map(fixture)) {
        let lake = Lake::new();
        let paths = marked(&lake, &folder);
        lake.ingest(&paths);
        with_text += usize::from(!lake.holders(MARK).is_empty());
        let before = figures(&lake);
        let check = |lake: &Lake, when: &str| {
            let when = format!("{}, {when}", folder.display());
            let left = || {
                lake.rows("documents")
                    .into_iter()
                    .find(|row| row.to_string().contains(MARK))
            };
            assert_eq!(lake.holders(MARK), NONE, "{when}: {:?}", left());
            assert_same(&figures(lake), &before, &when);
        };
        assert_eq!(lake.prune(THE_END).documents, lake.count("documents"));
        check(&lake, "pruned");
        lake.rebuild();
        assert_eq!(lake.ingest(&paths).new, 0);
        check(&lake, "rebuilt and ingested again");

        let without_text = Lake::new();
        without_text.ingest_with(&paths, &IngestOptions::default().with_no_text(true));
        check(&without_text, "without text");
    }
    assert!(with_text > 30, "{with_text}");
}

#[test]
fn a_format_that_nobody_described_keeps_its_ids_times_counts_and_names() {
    let record = json!({
        "request_id": "r-1", "ts": "2026-07-20 08:00:00", "llm": {"model": "tide-7b", "spent": {"in": 12, "out": 5}},
        "user": MARK, "q": MARK, "note": "秘密", "status": format!("{MARK} failed"), "phone": "5550100",
        "answer": {"name": MARK, "pin": 4711}, "vector": [4711.5], "votes": {format!("{MARK}?"): true},
        "call": {"tool": "find", "input": {"id": MARK}},
    });
    let lake = Lake::of([record]);
    lake.prune(THE_END);
    for text in [MARK, "秘密", "5550100", "4711"] {
        assert!(!lake.select("documents", "body").contains(text), "{text}");
    }
    assert_eq!(lake.select("documents", "title"), "[pruned]");
    let described = "[[types]]\nname = 'ours'\nwhen = {'/llm' = '*'}\ntime = '/ts'\ncall_id = '/request_id'\n\
        model = '/llm/model'\ninput_tokens = '/llm/spent/in'\noutput_tokens = '/llm/spent/out'";
    lake.write("store/settings.toml", described);
    lake.rebuild();
    assert_eq!(
        lake.select("usage", "model, total_tokens, created_at"),
        "tide-7b,17,2026-07-20T08:00:00Z"
    );
}

#[test]
fn labels_and_types_keep_what_they_point_at() {
    let lake = Lake::new();
    let settings = "[labels]\nteam = '/input/by'\n[[types]]\nname = 'ours'\nwhen = {'/what' = 'a call'}\n\
        title = '/input/about'\nrun_id = '/run'\nmodel = '/with'\ninput_tokens = '/result'";
    lake.write("store/settings.toml", settings);
    let input = json!({"by": "Data Science", "about": MARK});
    lake.add("log.jsonl", [json!({"what": "a call", "run": "night 1", "with": "Our Model", "result": "7", "input": input})]);
    let before = figures(&lake);
    lake.prune(THE_END);
    lake.rebuild();
    assert_eq!(lake.holders(MARK), NONE);
    assert_same(&figures(&lake), &before, "rebuilt");
    assert_eq!(lake.totals(), (1, 7));
}

#[test]
fn text_that_earlier_settings_put_in_a_row_goes_too() {
    let lake = Lake::new();
    lake.write(
        "store/settings.toml",
        "[[types]]\nname = 'ours'\ntitle = '/q'\nrun_id = '/id'",
    );
    lake.add("log.jsonl", [json!({"type": "ours", "id": "r", "q": MARK})]);
    lake.write("store/settings.toml", "");
    lake.prune(THE_END);
    assert_eq!(lake.holders(MARK), NONE);
}

#[test]
fn only_what_is_due_is_rewritten() {
    let lake = Lake::new();
    let title = json!({"type": "custom-title", "sessionId": "old", "customTitle": MARK});
    let torn = format!("{{\"said\": \"{MARK}\n");
    lake.add_bytes(
        "old.jsonl",
        lines(&[claude("old", 1, MORNING, 5, MARK)]) + &torn + &lines(&[title]),
    );
    lake.add_bytes(
        "new.jsonl",
        "{\"said\": \"recent\n".to_owned()
            + &lines(&[claude("new", 2, MORNING + 40 * DAY, 5, "recent")]),
    );
    let embedding = |row: &Value| Embedding {
        doc_id: Id::parse(row["doc_id"].as_str().unwrap()).unwrap(),
        ..Embedding::default()
    };
    let embeddings: Vec<Embedding> = lake.rows("documents").iter().map(embedding).collect();
    add_embeddings(&lake.store, embeddings.clone()).unwrap();
    let files = || lake.store.view().unwrap().state.files;
    let before = files();

    let until = MORNING + 10 * DAY;
    let preview = prune(
        &lake.store,
        chrono::DateTime::from_timestamp(until, 0).unwrap(),
        true,
    )
    .unwrap();
    assert_eq!(files(), before);
    for summary in [preview, lake.prune(until)] {
        assert_eq!(
            (summary.documents, summary.rejects, summary.embeddings),
            (2, 1, 2)
        );
    }
    assert_eq!(lake.holders(MARK), NONE);
    assert_eq!(lake.select("messages", "content"), "[pruned];recent");
    assert!(lake.select("rejects", "bytes").len() > 20);
    let after = files();
    let rewritten = before
        .iter()
        .filter(|file| !after.contains(file))
        .map(|file| file.table.name());
    assert_eq!(
        Vec::from_iter(rewritten),
        ["documents", "messages", "runs", "rejects", "embeddings"]
    );

    assert_eq!(lake.prune(until).documents, 0);
    assert_eq!(files(), after);
    add_embeddings(&lake.store, embeddings).unwrap();
    assert_eq!(lake.count("embeddings"), 1);
}

#[test]
fn retention_is_part_of_upkeep() {
    let lake = Lake::new();
    lake.write("store/settings.toml", "[retention]\ntext_days = 30");
    let now = chrono::Utc::now().timestamp();
    lake.add(
        "log.jsonl",
        [
            claude("s", 1, now - 31 * DAY, 5, MARK),
            claude("s", 2, now - 29 * DAY, 5, "recent"),
        ],
    );
    assert_eq!(lake.holders(MARK), NONE);
    assert_eq!(lake.select("messages", "content"), "[pruned];recent");
    assert_eq!(lake.totals(), (2, 210));
}

#[test]
fn no_id_depends_on_a_credential() {
    let ids = |password: &str, options: &IngestOptions| {
        let lake = Lake::new();
        let records = [
            json!({"password": password, "note": "n"}),
            json!({"next": 1}),
            json!({"id": 1, "ts": 1, "api_key": password}),
        ];
        lake.ingest_with(&[lake.write("log.jsonl", lines(&records))], options);
        lake.select("documents", "doc_id, key, log, follows")
    };
    let plain = IngestOptions::default();
    let expected = ids("hunter2", &plain);
    assert_eq!(ids("letmein", &plain), expected);
    let fields = runlake_models::FieldOverrides::new()
        .keep("password")
        .drop("note");
    assert_eq!(ids("letmein", &plain.with_fields(fields)), expected);
}

#[test]
fn a_record_keeps_its_own_time_whatever_the_field_is_called() {
    let lake = Lake::new();
    let record = json!({"created_at": time(MORNING), "opened": time(MORNING), "birthday": "1990-01-02T00:00:00Z"});
    lake.add("log.jsonl", [record]);
    lake.prune(THE_END);
    let body: Value = serde_json::from_str(&lake.select("documents", "body")).unwrap();
    assert_eq!(
        (&body["opened"], &body["birthday"]),
        (&json!(time(MORNING)), &json!("[pruned]"))
    );
}
