//! What the readers of gateways, tracing services and in-house logs give besides totals.

use base64::Engine;

use crate::lake::*;
use crate::records::*;

fn case(name: &str) -> Lake {
    let lake = Lake::new();
    lake.ingest(&[fixture(&format!("cases/{name}/input"))]);
    lake
}

fn payload(id: &str, more: Value) -> Value {
    let mut payload = json!({"id": id, "call_type": "acompletion", "status": "success", "startTime": MORNING, "endTime": MORNING + 2,
        "model": "gpt-4o", "response_cost": 0.25, "prompt_tokens": 100, "completion_tokens": 10, "trace_id": "trace"});
    payload
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    payload
}

#[test]
fn litellm_gives_who_called_what_it_cost_and_what_failed() {
    let lake = case("litellm-logs");
    assert!(
        lake.select(
            "usage",
            "labels, reported_cost_usd, cache_write_1h_tokens, duration_ms"
        )
        .contains(r#"{"key_alias":"maps-ci","team":"maps","user":"ines"},0.024258,2000,2500"#)
    );
    assert_eq!(
        lake.select("failed_calls", "model, duration_ms"),
        "gpt-5,2500"
    );
    assert!(
        lake.select("messages", "role, content")
            .contains("user,Label the roads.")
    );
}

#[test]
fn litellms_ids_lead_to_the_providers() {
    let own = "resp_0123456789abcdef0123456789";
    let wrapped = format!(
        "resp_{}",
        base64::prelude::BASE64_STANDARD.encode(format!(
            "litellm:custom_llm_provider:openai;model_id:None;response_id:{own}"
        ))
    );
    let [made_up, message] = [
        "chatcmpl-11111111-2222-3333-4444",
        "msg_01abcdefghijklmnopqrstuv",
    ];
    let seen = |id: &str| json!({"gen_ai.request.model": "gpt-4o", "gen_ai.response.id": id, "gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 10});
    let lake = Lake::of([
        payload(
            &wrapped,
            json!({"model_group": "chat", "response": {"model": "chat"}}),
        ),
        span("a1", "", seen(&wrapped)),
        chat(own, "gpt-4o", MORNING, 100, 10),
        payload(
            made_up,
            json!({"hidden_params": {"provider_response_id": message}}),
        ),
        span("a2", "", seen(made_up)),
        json!({"id": message, "type": "message", "usage": {"input_tokens": 100, "output_tokens": 10}}),
        span("a3", "", seen(&format!("{made_up}_cache_hit1.5"))),
    ]);
    assert_eq!(
        lake.select("usage", "call_id, model"),
        format!("{message},gpt-4o;{own},gpt-4o")
    );
}

#[test]
fn a_failure_is_a_call_only_if_it_was_billed() {
    let lake = Lake::of([
        payload("11111111-2222-3333-4444", json!({"status": "failure"})),
        payload(
            "55555555-2222-3333-4444",
            json!({"status": "failure", "response_cost": 0, "error_str": "litellm.RateLimitError: 429 slow down"}),
        ),
    ]);
    assert_eq!(lake.totals(), (1, 110));
    assert_eq!(
        lake.select("failed_calls", "status, error_kind"),
        "429,RateLimitError"
    );
}

#[test]
fn a_langfuse_trace_hands_its_user_down() {
    let lake = Lake::new();
    let project = fixture("cases/langfuse-exports/input/cm51f7292de5d7b8b5e98990d");
    for table in ["observations", "traces"] {
        lake.ingest(&[project.join(table)]);
    }
    for table in ["usage", "messages", "runs"] {
        assert!(
            lake.count(table) > 0
                && lake
                    .select(table, "labels")
                    .split(';')
                    .all(|labels| labels.contains("user-17")),
            "{table}"
        );
    }
}

#[test]
fn langfuses_buckets_add_up_and_its_projects_stay_apart() {
    let generation = |project: &str| {
        json!({"id": "gen-1", "traceId": "trace-1", "projectId": project, "type": "GENERATION", "startTime": time(MORNING), "model": "claude-haiku-4-5",
            "usageDetails": {"input": 5, "input_cache_creation": 10, "input_cache_creation_1h": 20, "output": 1, "output_reasoning": 2},
            "toolCalls": [r#"{"id":"call_1","arguments":"{}"}"#], "toolCallNames": ["tide"]})
    };
    let trace = json!({"id": "trace-1", "projectId": "a", "timestamp": time(MORNING), "observations": [generation("a")]});
    let lake = Lake::of([trace, generation("b")]);
    assert_eq!(
        lake.select(
            "usage",
            "input_tokens, cache_write_tokens, cache_write_1h_tokens, output_tokens"
        ),
        "35,30,20,3;35,30,20,3"
    );
    assert!(lake.select("tool_calls", "name").starts_with("tide"));
}

#[test]
fn langsmith_gives_runs_tools_and_the_tier() {
    let lake = case("langsmith-runs");
    assert_eq!(
        lake.select("tool_calls", "name, is_error, duration_ms"),
        "lookup,false,2000"
    );
    assert!(
        lake.select("runs", "title, status, calls")
            .contains("Check the invoice.,ok,3")
    );
    let run = |id: &str, usage: Value| json!({"id": id, "run_type": "llm", "trace_id": "t", "outputs": {"generations": [[{"message": {"kwargs": {"usage_metadata": usage}}}]]}});
    let usage = json!({"input_tokens": 100, "output_tokens": 10, "input_token_details": {"priority": 60, "priority_cache_read": 40}});
    let mut cached = usage.clone();
    cached["total_cost"] = json!(0);
    let root = json!({"id": "t", "run_type": "chain", "trace_id": "t", "prompt_tokens": 100, "total_cost": 0});
    assert_eq!(Lake::of([root, run("b", cached.clone())]).count("usage"), 0);
    let lake = Lake::of([
        json!({"id": "t", "run_type": "chain", "trace_id": "t", "prompt_tokens": 200, "child_runs": [run("a", usage), run("b", cached)]}),
    ]);
    assert_eq!(
        lake.select("usage", "input_tokens, cache_read_tokens, service_tier"),
        "100,40,priority"
    );
}

#[test]
fn bedrock_logs_name_the_caller_and_the_model() {
    let lake = case("bedrock-invocation-logs");
    assert!(
        lake.select("usage", "labels")
            .contains(r#""team":"maps","user":"ines@example.com""#)
    );
    assert!(
        !lake.select("usage", "model").contains("arn:")
            && lake
                .rows("usage")
                .iter()
                .all(|call| call["cost_usd"].as_f64() > Some(0.0))
    );
    assert_eq!(lake.sum("cache_write_1h_tokens"), 2_400);
    assert_eq!(
        lake.select("failed_calls", "error_kind"),
        "ThrottlingException"
    );
}

#[test]
fn a_body_in_a_file_of_its_own_only_fills_gaps() {
    let id = "111c27a8-c907-4ebc-a4cc-bee97b00cecd";
    let lake = Lake::new();
    let usage = json!({"input_tokens": 9, "cache_read_input_tokens": 500, "output_tokens": 20});
    lake.add(
        &format!("data/{id}_output.json"),
        [json!({"type": "message", "model": "claude-haiku-4-5", "usage": usage})],
    );
    assert_eq!(lake.count("usage"), 0);
    let profile = "arn:aws:bedrock:us-east-1:111122223333:application-inference-profile/abc";
    lake.add("log.json", [json!({"schemaType": "ModelInvocationLog", "requestId": id, "modelId": profile, "input": {"inputTokenCount": 9}, "output": {"outputTokenCount": 20}})]);
    assert_eq!(
        lake.select("usage", "model, provider, input_tokens"),
        "claude-haiku-4-5,aws,509"
    );
}

#[test]
fn a_gemini_call_belongs_to_the_session_that_started_first() {
    let header = |session: &str, start: i64| json!({"sessionId": session, "projectHash": "ab", "startTime": time(start)});
    let reply = json!({"id": "551fdcdc-7678-4cca-8724", "timestamp": time(MORNING + 5), "type": "gemini", "content": "So.", "tokens": {"input": 5, "output": 1}});
    let lake = Lake::new();
    lake.add("copy.jsonl", [header("copy", MORNING + 60), reply.clone()]);
    lake.add("first.jsonl", [header("first", MORNING), reply]);
    assert_eq!(lake.select("usage", "run_id"), "first");
    let lookalike =
        json!({"id": "1", "timestamp": time(MORNING), "type": "info", "content": "started"});
    assert_eq!(Lake::of([lookalike]).select("documents", "format"), "json");
}

#[test]
fn a_type_gives_messages_tools_failures_and_durations() {
    let lake = Lake::new();
    lake.write(
        "store/settings.toml",
        r#"[[types]]
        name = "step"
        run_id = "/job"
        time = "/at"
        role = "/who"
        text = "/name"
        tool = "/tool"
        tool_arguments = "/with"
        status = "/state"
        error = "/problem"
        duration_ms = "/took"
        model = "/model"
        input_tokens = "/in"
        output_tokens = "/out"
        reasoning_tokens = "/thought"
        output_excludes_reasoning = true"#,
    );
    let steps = [
        json!({"who": "user", "name": "tides"}),
        json!({"who": "assistant", "name": "Let me look.", "model": "m", "in": 100, "out": 10, "thought": 5, "took": 800, "state": "ok"}),
        json!({"tool": "tide", "with": {"id": "Brest"}, "took": 30, "problem": "no such port"}),
        json!({"model": "m", "state": 503, "problem": {"type": "overloaded", "message": "try later"}}),
    ];
    let dated = steps.into_iter().zip(MORNING..).map(|(mut step, at)| {
        step.as_object_mut().unwrap().extend([
            ("type".into(), json!("step")),
            ("job".into(), json!("j")),
            ("at".into(), json!(at)),
        ]);
        step
    });
    lake.add("app.jsonl", dated);
    assert_eq!(
        lake.select("messages", "role, content"),
        "assistant,Let me look.;user,tides"
    );
    assert_eq!(
        lake.select("runs", "title, status, error"),
        "tides,503,try later"
    );
    for _ in 0..2 {
        assert_eq!(lake.select("usage", "output_tokens, duration_ms"), "15,800");
        assert_eq!(
            lake.select("tool_calls", "name, is_error, duration_ms"),
            "tide,true,30"
        );
        assert_eq!(
            lake.select("failed_calls", "status, error_kind"),
            "503,overloaded"
        );
        lake.prune(THE_END);
        lake.rebuild();
    }
    assert_eq!(
        ["tides", "Brest", "no such port"].map(|text| lake.holders(text).len()),
        [0; 3]
    );
}

#[test]
fn a_failed_request_is_one_row_whoever_saw_it() {
    for (capture, expected) in [
        ("gemini-cli", "500,ApiError"),
        ("claude-code", "500,"),
        ("opencode", ",AI_APICallError"),
    ] {
        let lake = Lake::new();
        let folder = fixture("captures").join(capture);
        lake.ingest(
            &[folder.join("input"), folder.join("otlp")][usize::from(capture == "opencode")..],
        );
        assert_eq!(
            lake.select("failed_calls", "status, error_kind"),
            expected,
            "{capture}"
        );
    }
}

#[test]
fn langfuse_flags_a_count_that_is_no_number_and_takes_no_cost_for_one() {
    let observation = |id: &str, usage: Value| {
        json!({"id": id, "traceId": "trace", "projectId": "project", "type": "GENERATION", "startTime": "2026-07-20T08:00:00Z",
            "model": "gpt-4o", "usage": usage})
    };
    let lake = Lake::of([
        observation("a", json!({"input": "n/a", "output": 5, "unit": "TOKENS"})),
        observation(
            "b",
            json!({"input": 900_000, "output": 7, "unit": "TOKENS", "inputCost": 2.25}),
        ),
    ]);
    assert_eq!(
        lake.select("usage", "input_tokens, output_tokens"),
        ",5;900000,7"
    );
    assert_eq!(
        lake.select("usage", "flags").matches("bad_count").count(),
        1
    );
}

#[test]
fn a_row_of_a_database_without_an_id_is_a_failure_and_not_a_loss() {
    let lake = Lake::new();
    let (path, _connection) = lake.database(
        "CREATE TABLE session (id); CREATE TABLE message (id, session_id, time_created, time_updated, data);
         INSERT INTO session VALUES ('ses_1'); INSERT INTO message VALUES (NULL, 'ses_1', 1, 1, '{}');",
    );
    assert_eq!(lake.ingest(&[path]).failures.len(), 1);
}
