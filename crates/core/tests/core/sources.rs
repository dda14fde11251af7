//! Inputs that are not files of JSON: Parquet, OpenCode's database, and files that are not named like logs.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, FixedSizeBinaryArray, Int64Builder, MapBuilder, RecordBatch,
    StringArray, StringBuilder, TimestampMicrosecondArray,
};

use crate::lake::*;
use crate::records::*;

/// Langfuse's observations, in the types that ClickHouse gives them.
fn observations(rows: u8) -> Vec<u8> {
    let mut usage = MapBuilder::new(None, StringBuilder::new(), Int64Builder::new());
    for _ in 0..rows {
        for (name, count) in [("input", 100), ("output", 10)] {
            usage.keys().append_value(name);
            usage.values().append_value(count);
        }
        usage.append(true).unwrap();
    }
    let columns: [(&str, ArrayRef); 5] = [
        (
            "id",
            Arc::new(FixedSizeBinaryArray::try_from_iter((0..rows).map(|row| [row; 16])).unwrap()),
        ),
        (
            "trace_id",
            Arc::new(BinaryArray::from_iter_values((0..rows).map(|_| "tide"))),
        ),
        (
            "type",
            Arc::new(StringArray::from(vec!["GENERATION"; rows.into()])),
        ),
        (
            "start_time",
            Arc::new(TimestampMicrosecondArray::from(vec![
                MORNING * 1_000_000;
                rows.into()
            ])),
        ),
        ("usage_details", Arc::new(usage.finish())),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer =
        parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn a_row_of_parquet_is_a_record() {
    let lake = Lake::with_limits(TINY);
    let file = lake.write("in/observations.parquet", observations(200));
    assert_eq!(lake.ingest(&[file.parent().unwrap().into()]).new, 200);
    assert_eq!(lake.add_bytes("copy.gz", gzip(&observations(201))).new, 1);
    assert_eq!(lake.totals(), (201, 201 * 110));
    assert!(
        lake.select("usage", "call_id, created_at")
            .contains("tide:01010101-0101-0101-0101-010101010101,2026-07-20T08:00:00Z")
    );
}

#[test]
fn damaged_parquet_is_a_failure_of_that_file() {
    let lake = Lake::new();
    let whole = observations(3);
    assert_eq!(
        lake.add_bytes("cut.parquet", &whole[..whole.len() / 2])
            .failures
            .len(),
        1
    );
    let mut failures = 0;
    for place in (4..whole.len()).step_by(17) {
        let mut bytes = whole.clone();
        bytes[place] ^= 0xFF;
        failures += lake.add_bytes("bad.parquet", bytes).failures.len();
    }
    assert!(failures > 10);
}

#[test]
fn a_file_that_is_not_named_like_a_log_is_read_if_it_is_one() {
    let lake = Lake::new();
    let invocation = json!({"schemaType": "ModelInvocationLog", "requestId": "a", "input": {"inputTokenCount": 7}});
    let delivery = |message: String| {
        gzip(
            json!({"messageType": "DATA_MESSAGE", "logEvents": [{"message": message}]})
                .to_string()
                .as_bytes(),
        )
    };
    let deliveries = [
        delivery("Permissions are set".into()),
        delivery(invocation.to_string()),
    ]
    .concat();
    lake.write(
        "in/firehose/stream-1-2026-07-20-08-00-00.gz",
        gzip(&deliveries),
    );
    lake.write(
        "in/app.log.1",
        lines([&chat("a", "gpt-4o", MORNING, 100, 10), &json!({"note": 1})]),
    );
    lake.write(
        "in/server.log",
        "started\nlistening\n{\"port\": 1}\nstopped\n",
    );
    lake.write("in/program", [0x7F, b'E', b'L', b'F', 0, 0]);
    let private = lake.write("in/token", r#"{"value": "not for the store"}"#);
    let summary = lake.ingest(&[private.parent().unwrap().into()]);
    assert_eq!(
        (
            summary.files,
            summary.passed_over,
            summary.rejected,
            summary.failures.len()
        ),
        (2, 3, 0, 0)
    );
    assert_eq!(
        (lake.totals(), lake.holders("not for the store").len()),
        ((2, 117), 0)
    );
}

fn opencode() -> String {
    std::fs::read_to_string(fixture("cases/opencode-database/input/opencode.sql")).unwrap()
}

#[test]
fn the_database_is_read_while_its_owner_writes() {
    let lake = Lake::new();
    let (path, owner) = lake.database(&(opencode() + "CREATE TABLE credential (id, data); INSERT INTO credential VALUES (1, 'not for the store');"));
    let ingest = || lake.ingest(&[path.parent().unwrap().into()]);
    ingest();
    let (calls, tokens) = lake.totals();
    assert_eq!((calls, ingest().new), (5, 0));
    assert_eq!(
        lake.select("runs", "title, calls, parent_run_id"),
        "Count sacks (@explore subagent),1,ses_2ccd00001001ExyE11YmSHvexi;Flour (fork #1),1,;Flour,2,;Millstones,1,"
    );

    // A row changes in place, at a time that is not the database's latest.
    owner.execute_batch("BEGIN; UPDATE message SET time_updated = time_updated + 1, data = json_set(data, '$.tokens.input', 7) WHERE id = 'msg_2ccd0000b00bf8iZ8oWGuEcQKE'").unwrap();
    assert_eq!(ingest().new, 0);
    owner
        .execute_batch("COMMIT; DELETE FROM message WHERE id = 'msg_2ccd0001c01cdqqb4J7scznk9Y'")
        .unwrap();
    assert_eq!(ingest().new, 1);
    assert_eq!(lake.totals(), (calls + 1, tokens + 7));
    assert_eq!(lake.holders("not for the store"), NONE);

    owner
        .execute_batch(
            "UPDATE part SET data = '{\"type\":' WHERE id = 'prt_2ccd00004004ocgPVBTDhQBJwi'",
        )
        .unwrap();
    assert_eq!(
        (ingest().rejected, lake.totals()),
        (1, (calls + 1, tokens + 7))
    );
}

#[test]
fn an_upgrade_to_version_2_adds_only_its_own_calls() {
    let lake = Lake::new();
    let upgrade = r#"INSERT INTO session_message SELECT id, session_id, data->>'role', 0, time_created, time_updated,
        json_set(json_remove(data, '$.role', '$.modelID', '$.providerID', '$.tokens.total'), '$.model', json_object('id', data->>'modelID')) FROM message;
        INSERT INTO session_message VALUES ('msg_2ccd00099099aaaaaaaaaaaaaa', 'ses_2ccd00001001ExyE11YmSHvexi', 'assistant', 9, 1, 1,
        '{"time":{"created":1790330000000},"model":{"id":"gpt-5"},"tokens":{"input":100,"output":5,"reasoning":5},
          "content":[{"type":"tool","id":"call_1","name":"bash","state":{"status":"error","input":{}},"time":{"created":1790330000000,"completed":1790330000040}}]}');"#;
    let before = Lake::new();
    before.ingest(&[before.database(&opencode()).0]);
    lake.ingest(&[lake.database(&(opencode() + upgrade)).0]);
    assert_eq!(
        lake.totals(),
        (before.totals().0 + 1, before.totals().1 + 110)
    );
    assert_eq!(
        lake.select("tool_calls", "name, is_error, duration_ms"),
        "bash,true,40"
    );
}

#[test]
fn another_database_is_refused_by_name() {
    let lake = Lake::new();
    let summary = lake.ingest(&[lake.database("CREATE TABLE other (id)").0]);
    assert!(summary.failures[0].to_string().contains("not OpenCode's"));
}

#[test]
fn spans_that_share_a_large_resource_are_read_a_few_requests_at_a_time() {
    let resource =
        json!({"attributes": [{"key": "note", "value": {"stringValue": "x".repeat(600)}}]});
    let request = |number: u32| {
        let span = |place: u32| json!({"traceId": format!("{number:032}"), "spanId": format!("{place:016}")});
        let spans = Vec::from_iter((1..=40).map(span));
        json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]})
    };
    let log = lines(&Vec::from_iter((1..=6).map(request))) + "{broken}\n" + &lines(&[request(7)]);
    // The log is one job, which swells to several times its room.
    let sliced = Lake::with_limits(TINY.with_job_bytes(32 << 10));
    let whole = Lake::new();
    for lake in [&sliced, &whole] {
        let summary = lake.add_bytes("log.jsonl", &log);
        assert_eq!((summary.new, summary.rejected, summary.files), (280, 1, 1));
        assert_eq!(lake.add_bytes("again.jsonl", &log).new, 0);
    }
    assert_same(&sliced.tables(), &whole.tables(), "in slices");
    assert_eq!(
        sliced.select("documents", "doc_id, position"),
        whole.select("documents", "doc_id, position")
    );
}
