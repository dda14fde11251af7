//! Runs, tool calls and labels as a person recognises them.

use crate::lake::*;
use crate::records::*;

fn prompt(number: i64, cwd: &str, text: &str) -> Value {
    json!({"type": "user", "sessionId": "s", "uuid": format!("prompt-{number}"), "cwd": cwd, "timestamp": time(MORNING + number),
        "message": {"role": "user", "content": text}})
}

fn capture(path: &str) -> Lake {
    let lake = Lake::new();
    lake.ingest(&[fixture("captures").join(path)]);
    lake
}

fn distinct(cells: &str) -> Vec<&str> {
    let mut cells: Vec<&str> = cells.split(';').collect();
    cells.dedup();
    cells
}

#[test]
fn a_title_is_the_sessions_own_or_its_first_real_prompt() {
    let texts = [
        "Warmup",
        "<bash-input>ls</bash-input>",
        "<ide_opened_file>a.rs</ide_opened_file>",
        "Mend the sails",
        "And the mast",
    ];
    let lake = Lake::of(
        texts
            .iter()
            .zip(0..)
            .map(|(text, number)| prompt(number, "/example/harbor", text)),
    );
    assert_eq!(lake.select("runs", "title"), "Mend the sails");
    lake.add(
        "more.jsonl",
        [json!({"type": "ai-title", "sessionId": "s", "aiTitle": "Sail repairs"})],
    );
    assert_eq!(lake.select("runs", "title"), "Sail repairs");
}

#[test]
fn a_session_whose_last_reply_is_an_api_error_has_failed() {
    let mut error = claude("s", 1, MORNING, 0, "API Error: 529 Overloaded");
    error["isApiErrorMessage"] = true.into();
    error["message"]["usage"]["input_tokens"] = 0.into();
    let lake = Lake::of([error]);
    assert_eq!(
        lake.select("runs", "status, error, calls"),
        "failed,API Error: 529 Overloaded,0"
    );
    lake.add("more.jsonl", [claude("s", 2, MORNING + 5, 7, "Done")]);
    assert_eq!(lake.select("runs", "status, error, calls"), "completed,,1");
}

#[test]
fn a_session_has_the_project_that_it_began_in() {
    let folders = [
        "/example/harbor/.claude/worktrees/fix",
        "/example/harbor/src",
        "/elsewhere",
    ];
    let lake = Lake::of(
        folders
            .iter()
            .zip(0..)
            .map(|(cwd, number)| prompt(number, cwd, "Go on")),
    );
    assert_eq!(
        distinct(&lake.select("messages", "labels")),
        [r#"{"project":"harbor"}"#]
    );
}

#[test]
fn bookkeeping_lines_are_no_messages() {
    let kinds = [
        "api-request",
        "api-request-shape",
        "api-request-blob",
        "cost-state",
    ];
    let lake =
        Lake::of(kinds.map(|kind| json!({"type": kind, "sessionId": "s", "credential": "key"})));
    assert_eq!((lake.count("messages"), lake.count("usage")), (0, 0));
    assert_eq!(
        distinct(&lake.select("documents", "format")),
        ["claude_code"]
    );
    assert!(!lake.select("documents", "body").contains("REDACTED"));
}

#[test]
fn a_trace_without_a_call_tool_call_or_message_is_no_run() {
    let lake = Lake::of([span("a1", "", json!({"http.route": "/health"}))]);
    assert_eq!((lake.count("documents"), lake.count("runs")), (1, 0));
    lake.add(
        "more.jsonl",
        [span(
            "b2",
            "a1",
            json!({"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o"}),
        )],
    );
    assert_eq!(lake.select("runs", "calls, uncounted_calls"), "1,1");
}

#[test]
fn an_agents_run_has_its_prompt_for_a_title_and_its_error_from_the_agent_span() {
    let lake = capture("openai-agents");
    assert!(!lake.select("runs", "title").contains("Agent workflow"));
    let mut agent = span("b2", "a1", json!({"openinference.span.kind": "AGENT"}));
    agent["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["status"] =
        json!({"code": 2, "message": "Max turns exceeded"});
    let call = span(
        "c3",
        "b2",
        json!({"openinference.span.kind": "LLM", "llm.token_count.prompt": 5}),
    );
    assert_eq!(
        Lake::of([span("a1", "", json!({})), agent, call]).select("runs", "status, error"),
        "error,Max turns exceeded"
    );
}

#[test]
fn log_events_name_the_person_and_the_organisation() {
    let fields = json!({"event.name": "api_request", "session.id": "s", "user.email": "dev@example.com", "organization.id": "harbor",
        "model": "claude-sonnet-4-5", "input_tokens": 10, "cache_read_tokens": 90, "output_tokens": 5, "cost_usd": "0.25"});
    let event = json!({"timeUnixNano": format!("{MORNING}000000000"), "body": {"stringValue": "claude_code.api_request"}, "attributes": attributes(&fields)});
    let lake = Lake::of([
        json!({"resourceLogs": [{"scopeLogs": [{"logRecords": [event, {"body": {"stringValue": "started"}}]}]}]}),
    ]);
    assert_eq!(lake.count("documents"), 2);
    assert_eq!(
        lake.select("usage", "format, run_id, total_tokens, reported_cost_usd"),
        "claude_code,s,105,0.25"
    );
    let labels: Value = serde_json::from_str(&lake.select("usage", "labels")).unwrap();
    assert_eq!(
        [&labels["user"], &labels["organization"]],
        ["dev@example.com", "harbor"]
    );
}

#[test]
fn costs_that_sources_report_are_kept() {
    let cost = |lake: &Lake| {
        lake.rows("usage")
            .iter()
            .filter_map(|call| call["reported_cost_usd"].as_f64())
            .sum::<f64>()
    };
    for folder in ["claude-code", "claude-code/otlp"] {
        let lake = Lake::new();
        let mut logs = files(fixture("captures").join(folder));
        logs.retain(|path| !path.ends_with("expected.json"));
        lake.ingest(&logs);
        assert!(
            (cost(&lake) - 0.185_324).abs() < 1e-6,
            "{folder}: {}",
            cost(&lake)
        );
    }
    for name in ["gen_ai.cost.total_cost", "operation.cost"] {
        assert_eq!(
            cost(&Lake::of([span(
                "a1",
                "",
                json!({"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 5, name: "0.5"})
            )])),
            0.5
        );
    }
}

#[test]
fn tempos_layout_is_the_same_call_as_otlp() {
    let mut otlp = span(
        "00f067aa0ba902b7",
        "",
        json!({"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 5}),
    );
    otlp["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["traceId"] =
        "4bf92f3577b34da6a3ce929d0e0e4736".into();
    let tempo = otlp.to_string().replace("resourceSpans", "batches");
    let tempo = tempo
        .replace(
            "4bf92f3577b34da6a3ce929d0e0e4736",
            "S/kvNXezTaajzpKdDg5HNg==",
        )
        .replace(
            r#""spanId":"00f067aa0ba902b7""#,
            r#""spanId":"APBnqgupArc=""#,
        );
    let lake = Lake::new();
    lake.add_bytes("tempo.json", tempo);
    assert_eq!(
        lake.select("usage", "run_id, total_tokens"),
        "4bf92f3577b34da6a3ce929d0e0e4736,5"
    );
    lake.add("otlp.json", [otlp]);
    assert_eq!(lake.totals(), (1, 5));
}

#[test]
fn codex_has_a_tier_until_the_next_and_the_outcome_of_a_command() {
    let line = |seconds: i64, kind: &str, payload: Value| json!({"timestamp": time(MORNING + seconds), "type": kind, "payload": payload});
    let tier = |seconds, tier: &str| {
        line(
            seconds,
            "event_msg",
            json!({"type": "thread_settings_applied", "thread_settings": {"service_tier": tier}}),
        )
    };
    let count = |seconds, total: i64| {
        line(
            seconds,
            "event_msg",
            json!({"type": "token_count", "info": {"total_token_usage": {"input_tokens": total}, "last_token_usage": {"input_tokens": 10}}}),
        )
    };
    let lake = Lake::of([
        line(0, "session_meta", json!({"id": "thread"})),
        tier(1, "priority"),
        count(2, 10),
        line(
            3,
            "response_item",
            json!({"type": "custom_tool_call", "name": "exec", "call_id": "call_0", "input": "false"}),
        ),
        line(
            4,
            "event_msg",
            json!({"type": "item_completed", "item": {"type": "CommandExecution", "command": ["false"], "exit_code": 1}}),
        ),
        line(
            5,
            "response_item",
            json!({"type": "custom_tool_call_output", "call_id": "call_0", "output": ""}),
        ),
        tier(6, "default"),
        count(7, 20),
    ]);
    assert_eq!(lake.select("usage", "service_tier"), ";priority");
    assert_eq!(lake.select("tool_calls", "name, is_error"), "exec,true");
}

#[test]
fn a_count_from_the_start_of_a_stream_is_flagged() {
    let mut finished = claude("s", 2, MORNING, 2, &"x".repeat(200));
    finished["message"]["stop_reason"] = "end_turn".into();
    let mut placeholder = claude("s", 1, MORNING, 1, &"x".repeat(200));
    placeholder["message"]["stop_reason"] = Value::Null;
    let flags = Lake::of([placeholder, finished])
        .select("usage", "output_tokens, flags")
        .replace("cache_unknown", "");
    assert_eq!(flags, "1,output_partial,;2,");
}

#[test]
fn the_last_chunk_of_a_gemini_stream_has_the_prompt_right() {
    let chunk = |prompt: i64, output: i64| json!({"responseId": "0123456789abcdefghij", "candidates": [], "usageMetadata": {"promptTokenCount": prompt, "candidatesTokenCount": output}});
    assert_eq!(Lake::of([chunk(169, 0), chunk(79, 12)]).totals(), (1, 91));
}

#[test]
fn the_host_of_a_response_shows_in_its_body() {
    let mut groq = chat(
        "chatcmpl-0123456789abcdef",
        "llama-3.3-70b-versatile",
        MORNING,
        0,
        0,
    );
    groq["x_groq"] = json!({"usage": {"prompt_tokens": 10, "completion_tokens": 1}});
    groq["usage"].take();
    let mut routed = chat(
        "gen-0123456789abcdef",
        "google/gemini-2.5-pro",
        MORNING,
        100,
        1,
    );
    routed["usage"]["cost"] = json!(0.5);
    routed["usage"]["prompt_tokens_details"] =
        json!({"cached_tokens": 80, "cache_write_tokens": 80});
    routed["service_tier"] = "".into();
    assert_eq!(
        Lake::of([groq, routed]).select("usage", "provider, input_tokens, service_tier"),
        "groq,10,;openrouter,100,"
    );
}
