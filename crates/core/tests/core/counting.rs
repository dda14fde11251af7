//! The counting rules that the cases do not reach.

use runlake_core::ops::ingest::IngestOptions;

use crate::lake::*;
use crate::records::*;

#[test]
fn plain_json_is_promoted_from_the_top_or_from_data() {
    let fields =
        json!({"key": "k", "title": "t", "summary": "s", "type": "note", "timestamp": MORNING});
    let lake = Lake::of([fields.clone(), json!({"data": fields})]);
    let promoted = lake.select(
        "documents",
        "format, key, title, summary, record_type, created_at",
    );
    assert_eq!(
        promoted,
        ["json,k,t,s,note,2026-07-20T08:00:00Z"; 2].join(";")
    );
}

#[test]
fn a_newer_envelope_is_rejected_and_an_extra_field_is_not() {
    let state = json!({"run_id": "r", "objective": "Check the tides", "extra": 1});
    let envelope = |version: i64| json!({"schema_version": version, "type": "AgentState", "data": state, "more": 2});
    let lake = Lake::of([envelope(2), envelope(1)]);
    assert!(
        lake.select("rejects", "line, reason")
            .starts_with("1,schema_version 2 is newer")
    );
    assert_eq!(lake.select("runs", "run_id"), "r");
}

#[test]
fn a_later_file_raises_a_call_and_its_run() {
    let lake = Lake::of([claude("s", 1, MORNING, 5, "partial")]);
    lake.add("more.jsonl", [claude("s", 1, MORNING + 1, 90, "whole")]);
    assert_eq!(
        lake.select("usage", "output_tokens, created_at"),
        "90,2026-07-20T08:00:00Z"
    );
    assert_eq!(
        lake.select("runs", "calls, total_tokens, cost_usd"),
        "1,190,0.00165"
    );
}

#[test]
fn a_relay_that_repeats_one_id_still_gives_separate_calls() {
    let line = |uuid: &str, input: i64, output: i64| {
        json!({"type": "assistant", "sessionId": "s", "uuid": uuid,
            "message": {"id": "msg_0", "usage": {"input_tokens": input, "output_tokens": output}}})
    };
    assert_eq!(
        Lake::of([line("a", 10, 1), line("b", 10, 7), line("c", 30, 2)]).totals(),
        (2, 49)
    );
}

#[test]
fn a_child_span_that_comes_late_replaces_its_parent() {
    let usage = |role: &str, input: i64| json!({"gen_ai.operation.name": role, "gen_ai.usage.input_tokens": input, "gen_ai.usage.output_tokens": 0});
    let lake = Lake::of([span("a1", "", usage("invoke_agent", 50))]);
    assert_eq!(lake.select("usage", "total_tokens, flags"), "50,aggregate");
    lake.add(
        "late.jsonl",
        [
            span("c3", "b2", usage("chat", 30)),
            span("b2", "a1", json!({})),
        ],
    );
    assert_eq!(
        lake.select("usage", "total_tokens, flags"),
        "30,parent_exceeds"
    );
    assert_eq!(lake.select("runs", "calls, total_tokens"), "1,30");
}

#[test]
fn a_lone_zero_is_no_call_and_hides_no_parent() {
    let mut placeholder = chat("x", "m", MORNING, 0, 0);
    placeholder["usage"]["completion_tokens"].take();
    let parent = span("a1", "", json!({"gen_ai.usage.input_tokens": 50}));
    let child = span("b2", "a1", json!({"gen_ai.usage.output_tokens": 0}));
    assert_eq!(Lake::of([placeholder, parent, child]).totals(), (1, 50));
}

#[test]
fn nested_model_calls_both_count_only_under_different_response_ids() {
    let call = |id: &str| json!({"gen_ai.operation.name": "chat", "gen_ai.response.id": id, "gen_ai.usage.input_tokens": 10});
    assert_eq!(
        Lake::of([span("a1", "", call("x")), span("b2", "a1", call("y"))]).totals(),
        (2, 20)
    );
    assert_eq!(
        Lake::of([span("a1", "", call("x")), span("b2", "a1", call("x"))]).totals(),
        (1, 10)
    );
}

#[test]
fn a_scope_can_be_declared_to_leave_the_cache_out() {
    let lake = Lake::new();
    lake.write(
        "store/settings.toml",
        "[otlp]\ninput_excludes_cache = ['tracer']",
    );
    let counts =
        json!({"gen_ai.usage.input_tokens": 100, "gen_ai.usage.cache_read.input_tokens": 40});
    lake.add(
        "log.jsonl",
        [span("a1", "", counts), json!({"resourceLogs": []})],
    );
    assert_eq!(
        lake.select("usage", "input_tokens, flags"),
        "140,cache_added,aggregate"
    );
    assert_eq!(lake.select("documents", "record_type"), "logs;span");
}

#[test]
fn a_fork_without_its_parent_is_flagged_until_the_parent_comes() {
    let logs = files(fixture("cases/codex-fork-replay/input"));
    let lake = Lake::new();
    lake.ingest(&logs[1..]);
    assert_eq!(
        lake.select("usage", "flags"),
        ["fork_parent_missing"; 3].join(";")
    );
    lake.ingest(&logs[..1]);
    assert_eq!(lake.select("usage", "flags"), ";;;");
}

#[test]
fn an_anthropic_stream_is_one_call_and_so_is_its_batch_copy() {
    let message = |output: i64| {
        json!({"id": "m", "type": "message", "model": "claude-haiku-4-5",
            "usage": {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": output}})
    };
    let lake = Lake::of([
        json!({"type": "message_start", "message": message(1)}),
        json!({"type": "message_delta", "usage": {"output_tokens": 25}}),
        json!({"custom_id": "1", "result": {"type": "succeeded", "message": message(25)}}),
        json!({"custom_id": "2", "result": {"type": "expired"}}),
    ]);
    assert_eq!(
        lake.select("usage", "total_tokens, service_tier, provider"),
        "125,batch,anthropic"
    );
}

#[test]
fn reasoning_is_added_where_the_total_proves_it_was_left_out() {
    let mut response = chat("x", "in-house", MORNING, 10, 20);
    response["usage"]["total_tokens"] = 35.into();
    response["usage"]["completion_tokens_details"] = json!({"reasoning_tokens": 5});
    assert_eq!(
        Lake::of([response]).select("usage", "output_tokens, flags, provider"),
        "25,reasoning_added,"
    );
}

#[test]
fn ingest_supplies_what_bedrock_leaves_out() {
    let response = json!({"stopReason": "end_turn", "usage": {"inputTokens": 5, "cacheReadInputTokens": 20, "outputTokens": 1}});
    let lake = Lake::new();
    let time = chrono::DateTime::from_timestamp(MORNING, 0).unwrap();
    let options = IngestOptions::default()
        .with_model("amazon.nova-pro-v1:0")
        .with_time(time);
    lake.ingest_with(
        &[lake.write("log.jsonl", lines([&response, &response]))],
        &options,
    );
    assert_eq!(
        lake.select("usage", "input_tokens, created_at, provider, flags"),
        ["25,2026-07-20T08:00:00Z,aws,model_given,time_given"; 2].join(";")
    );
    assert!(
        lake.rows("usage")
            .iter()
            .all(|call| call["cost_usd"].is_number())
    );
}

#[test]
fn a_tool_call_is_joined_to_its_result() {
    let line = |uuid: &str, role: &str, seconds: i64, block: Value| json!({"type": role, "sessionId": "s", "uuid": uuid, "timestamp": time(seconds), "message": {"role": role, "content": [block]}});
    let result = json!({"type": "tool_result", "tool_use_id": "t", "is_error": true, "content": "x".repeat(5_000)});
    let lake = Lake::of([
        line(
            "a",
            "assistant",
            MORNING,
            json!({"type": "tool_use", "id": "t", "name": "Bash", "input": {}}),
        ),
        line("b", "user", MORNING + 2, result),
    ]);
    assert_eq!(
        lake.select("tool_calls", "name, is_error, duration_ms"),
        "Bash,true,2000"
    );
    assert_eq!(
        lake.rows("messages")[1]["content"].as_str().unwrap().len(),
        200
    );
}
