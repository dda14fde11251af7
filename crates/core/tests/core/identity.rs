//! What makes a record, a log, a call and a tool call the same as another.

use runlake_store::settings::Settings;

use crate::lake::*;
use crate::records::*;

fn bedrock(input: i64) -> Value {
    json!({"stopReason": "end_turn", "usage": {"inputTokens": input, "outputTokens": 1}})
}

fn stream(id: &str) -> [Value; 3] {
    let message = json!({"id": id, "type": "message", "model": "m", "usage": {"input_tokens": 10, "output_tokens": 1}});
    [
        json!({"type": "ping"}),
        json!({"type": "message_start", "message": message}),
        json!({"type": "message_delta", "usage": {"output_tokens": 4_096}}),
    ]
}

fn set(lake: &Lake, settings: &str) {
    Settings::parse(settings.as_bytes(), "").unwrap();
    lake.write("store/settings.toml", settings);
}

#[test]
fn a_log_without_ids_is_known_under_any_name() {
    let log = lines(&[bedrock(5), bedrock(5), bedrock(7)]);
    let lake = Lake::new();
    lake.add_bytes("calls.log", &log);
    for (name, bytes) in [
        ("calls.log.1", log.clone().into()),
        ("calls.log.gz", gzip(log.as_bytes())),
        ("other.jsonl", log.into()),
    ] {
        assert_eq!(lake.add_bytes(name, bytes).new, 0, "{name}");
    }
    assert_eq!(lake.totals(), (3, 20));
}

#[test]
fn a_log_that_grew_keeps_its_key_wherever_it_lies() {
    let log = |texts: &[&str]| {
        texts
            .iter()
            .map(|text| said("user", text))
            .collect::<Vec<_>>()
    };
    let lake = Lake::of(log(&["one", "again", "again"]));
    lake.add("b/log.jsonl", log(&["two", "again"]));
    assert_eq!(
        lake.add("moved.jsonl", log(&["one", "again", "again", "more"]))
            .new,
        1
    );
    assert_eq!(
        (lake.count("documents"), lake.select("runs", "title")),
        (6, "one;two".into())
    );
}

#[test]
fn logs_that_share_a_name_and_a_first_line_keep_their_equal_lines() {
    let lake = Lake::new();
    lake.add("a/stream.jsonl", stream("msg_01AAAAAAAAAAAAAAAAAAAAAA"));
    lake.add("b/stream.jsonl", stream("msg_01BBBBBBBBBBBBBBBBBBBBBB"));
    assert_eq!(lake.select("usage", "output_tokens"), "4096;4096");
    lake.rebuild();
    assert_eq!(lake.select("usage", "output_tokens"), "4096;4096");
}

#[test]
fn a_short_first_id_does_not_make_two_logs_one() {
    let lake = Lake::new();
    for name in ["a", "b"] {
        lake.add(name, [json!({"id": 1, "title": name}), bedrock(5)]);
    }
    assert_eq!((lake.count("documents"), lake.totals()), (4, (2, 12)));
}

#[test]
fn responses_with_ids_from_999_numbers_all_count() {
    let response = |call: i64| {
        chat(
            format!("chatcmpl-{}", call * 7 % 999),
            "llama3",
            MORNING + call / 3,
            20 + call % 2,
            5,
        )
    };
    assert_eq!(
        Lake::of((0..5_000).map(response)).totals(),
        (5_000, 127_500)
    );
}

#[test]
fn a_griptape_run_that_is_split_at_midnight_keeps_its_call() {
    let midnight = MORNING + 16 * 3_600;
    let event = |kind: &str, seconds: i64, mut fields: Value| {
        fields["type"] = json!(kind);
        fields["id"] = json!(format!("{seconds:032x}"));
        fields["timestamp"] = json!(seconds);
        fields["meta"] = json!({});
        vec![fields]
    };
    let text = json!({"type": "TextArtifact", "id": "a", "value": "Check the tides"});
    let files = [
        event(
            "StartStructureRunEvent",
            midnight - 2,
            json!({"structure_id": "s", "input_task_input": text}),
        ),
        event(
            "FinishPromptEvent",
            midnight - 1,
            json!({"model": "gpt-4o", "input_token_count": 60, "output_token_count": 7}),
        ),
        event(
            "FinishStructureRunEvent",
            midnight + 1,
            json!({"structure_id": "s", "output_task_input": text, "output_task_output": text}),
        ),
    ];
    for order in [[0, 1, 2], [2, 1, 0], [1, 2, 0], [0, 2, 1]] {
        let lake = Lake::new();
        for number in order {
            lake.add(&number.to_string(), files[number].clone());
        }
        lake.add("all", files.concat());
        assert_eq!(
            (lake.totals(), lake.select("runs", "calls, total_tokens")),
            ((1, 67), "1,67".into()),
            "{order:?}"
        );
    }
}

#[test]
fn a_rebuild_follows_logs_again() {
    let part = |number: i64| {
        json!({"message_type": "turn", "id": format!("{number:032x}"), "message": {"role": "assistant", "model": "m",
            "content": {"type": "text", "content": "so"}, "usage": {"input": 100, "output": 5}}})
    };
    let settings = "[[types]]\nname = 'turn'\nlike = 'conversation'";
    let fresh = Lake::new();
    set(&fresh, settings);
    fresh.add("log.jsonl", (0..3).map(part));
    assert_eq!(fresh.totals(), (1, 105));

    let lake = Lake::with_limits(TINY);
    for length in 1..=3 {
        lake.add("log.jsonl", (0..length).map(part));
        lake.add("between.jsonl", [json!({"id": format!("{length:032x}")})]);
    }
    set(&lake, settings);
    lake.rebuild();
    assert_eq!(
        lake.select("usage", "call_id, total_tokens"),
        fresh.select("usage", "call_id, total_tokens")
    );
}

#[test]
fn retried_rejects_get_the_ids_of_a_fresh_ingest() {
    let envelope =
        |input: i64| json!({"schema_version": 2, "type": "AgentState", "data": {"in": input}});
    let log = [bedrock(5), envelope(10), envelope(20), bedrock(5)];
    let settings = "[[types]]\nname = 'AgentState'\ninput_tokens = '/data/in'";
    let fresh = Lake::new();
    set(&fresh, settings);
    fresh.add("log.jsonl", log.clone());
    assert_eq!(fresh.totals(), (4, 42));

    let lake = Lake::of(log.clone());
    assert_eq!(lake.count("rejects"), 2);
    set(&lake, settings);
    lake.rebuild();
    assert_eq!(lake.add("log.jsonl", log).new, 0);
    assert_same(&lake.tables(), &fresh.tables(), "rebuilt");
}

#[test]
fn tool_calls_named_call_0_stay_apart() {
    let line = |seconds: i64, kind: &str, payload: Value| json!({"timestamp": time(MORNING + seconds), "type": kind, "payload": payload});
    let lake = Lake::new();
    for (thread, start) in [("first", 0), ("second", 100)] {
        let mut log = vec![line(start, "session_meta", json!({"id": thread}))];
        for (at, took) in [(10, 1), (20, 2)] {
            log.push(line(start + at, "response_item", json!({"type": "function_call", "name": "shell", "call_id": "call_0", "arguments": "{}"})));
            log.push(line(
                start + at + took,
                "response_item",
                json!({"type": "function_call_output", "call_id": "call_0", "output": "ok"}),
            ));
        }
        lake.add(thread, log);
    }
    assert_eq!(
        lake.select("tool_calls", "run_id, duration_ms"),
        "first,1000;first,2000;second,1000;second,2000"
    );
}

#[test]
fn escapes_change_no_summary() {
    let mut record = claude("s", 1, MORNING, 5, "");
    record["message"]["content"] =
        json!([{"type": "tool_use", "id": "t", "name": "Write", "input": {"place": "Île 🌊"}}]);
    let plain = lines(&[record, json!({"note": "Île 🌊"})]);
    let escaped = plain
        .replace('Î', "\\u00ce")
        .replace('🌊', "\\ud83c\\udf0a");
    let [plain, escaped] = [plain, escaped].map(|log| {
        let lake = Lake::new();
        lake.add_bytes("log.jsonl", log);
        lake.select("documents", "title, summary") + &lake.select("messages", "content")
    });
    assert!(
        plain == escaped && plain.contains("Île 🌊"),
        "{plain}\n{escaped}"
    );
}

#[test]
fn erasing_one_source_of_a_call_leaves_the_other() {
    let id = "chatcmpl-0123456789abcdef0123";
    let seen = span(
        "a1",
        "",
        json!({"gen_ai.operation.name": "chat", "gen_ai.response.id": id, "gen_ai.usage.input_tokens": 10, "gen_ai.usage.output_tokens": 5}),
    );
    let mut line = claude("s", 1, MORNING, 5, "so");
    line["message"]["id"] = json!(id);
    let lake = Lake::of([seen, line]);
    assert_eq!(lake.totals(), (1, 105));
    assert_eq!(lake.erase("ab12").removed["usage"], 0);
    assert_eq!(lake.totals(), (1, 105));
}

#[test]
fn erasing_a_key_leaves_the_rejects_of_a_longer_one() {
    let torn = |session: &str| format!("{{\"sessionId\":\"{session}\",\"message\n");
    let lake = Lake::new();
    lake.add_bytes(
        "log.jsonl",
        lines(&[
            claude("s1", 1, MORNING, 5, ""),
            claude("s10", 2, MORNING, 5, ""),
        ]) + &torn("s1")
            + &torn("s10"),
    );
    lake.erase("s1");
    assert_eq!(lake.select("rejects", "line"), "4");
}
