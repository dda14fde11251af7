//! pi, OpenClaw, Qwen Code, Copilot CLI, Cline and `codex exec`: what their cases and their scenes do not show.

use crate::cases::inputs;
use crate::lake::*;
use crate::records::*;

const CASES: [&str; 5] = [
    "pi-fork",
    "openclaw-files",
    "qwen-code-session",
    "copilot-cli-sessions",
    "cline-layouts",
];

fn lake_of(case: &str) -> Lake {
    let lake = Lake::new();
    lake.ingest(&inputs(&fixture("cases").join(case)));
    lake
}

/// The records of the file of `case` whose path has `name`.
fn records_of(case: &str, name: &str) -> Vec<Value> {
    let mut paths = inputs(&fixture("cases").join(case)).into_iter();
    let text = std::fs::read_to_string(
        paths
            .find(|path| path.to_string_lossy().contains(name))
            .unwrap(),
    )
    .unwrap();
    serde_json::Deserializer::from_str(&text)
        .into_iter()
        .map(Result::unwrap)
        .collect()
}

/// The distinct values of some columns, in order.
fn distinct(lake: &Lake, table: &str, columns: &str) -> String {
    let rows = lake.select(table, columns);
    Vec::from_iter(std::collections::BTreeSet::from_iter(rows.split(';'))).join(";")
}

#[test]
fn each_has_its_format_its_project_its_tools_and_its_prompts() {
    let expected = [
        (
            "pi,{\"project\":\"mill\"}",
            "bash,true,1",
            "quernstone,completed;Write a sluice log.,completed",
        ),
        (
            "openclaw,{\"project\":\"workspace\"}",
            "",
            ",completed;Remind me of the sluice at six.,completed",
        ),
        (
            "qwen_code,{\"project\":\"kiln\"}",
            "run_shell_command,false,0",
            ",completed;Count the sluice bolts.,completed",
        ),
        (
            "copilot_cli,{\"project\":\"forge\"}",
            "bash,false,0",
            "Grease the sluice.,completed;List the sluice parts.,failed",
        ),
        (
            "cline,{\"project\":\"gate\"};roo_code,{}",
            "editedExistingFile,,;run_commands,false,",
            "Oil the sluice.,;Paint the sluice.,completed;Sand the sluice.,",
        ),
    ];
    for (case, (calls, tools, runs)) in CASES.into_iter().zip(expected) {
        let lake = lake_of(case);
        assert_eq!(distinct(&lake, "usage", "format, labels"), calls);
        assert_eq!(
            distinct(&lake, "tool_calls", "name, is_error, exit_code"),
            tools
        );
        let mut runs = Vec::from_iter(runs.split(';'));
        runs.sort_unstable();
        assert_eq!(distinct(&lake, "runs", "title, outcome"), runs.join(";"));
        assert!(
            lake.rows("tool_calls")
                .iter()
                .all(|call| call["call_id"].is_string()),
            "{case}"
        );
        assert!(
            lake.rows("usage")
                .iter()
                .all(|call| call["model"].is_string()),
            "{case}"
        );
    }
}

#[test]
fn each_is_pruned_to_no_text_and_keeps_its_figures() {
    for case in CASES {
        let lake = lake_of(case);
        let figures = || {
            let kinds = lake.select("messages", "message_id, kind, call_id");
            (
                ["usage", "failed_calls", "tool_calls"].map(|table| lake.rows(table)),
                kinds,
            )
        };
        let before = figures();
        assert!(!lake.holders("sluice").is_empty());
        lake.prune(THE_END);
        lake.rebuild();
        assert_eq!(figures(), before, "{case}");
        for word in ["sluice", "quernstone"] {
            assert_eq!(lake.holders(word), [""; 0], "{word} in {case}");
        }
    }
}

#[test]
fn a_failed_request_is_no_call() {
    for (case, status) in [
        ("pi-fork", "529"),
        ("qwen-code-session", "429"),
        ("copilot-cli-sessions", "429"),
    ] {
        assert_eq!(lake_of(case).select("failed_calls", "status"), status);
    }
}

#[test]
fn a_sub_agent_of_qwen_code_has_its_own_call() {
    let runs = distinct(&lake_of("qwen-code-session"), "runs", "calls, total_tokens");
    assert_eq!(runs, "1,3070;2,18335");
}

#[test]
fn a_file_of_pi_that_gets_its_ids_later_counts_once() {
    let entries = records_of("pi-fork", "08-00-00");
    let mut oldest = entries.clone();
    oldest.retain(|entry| entry["type"] != "usage");
    for entry in &mut oldest[1..] {
        entry
            .as_object_mut()
            .unwrap()
            .retain(|name, _| name != "id" && name != "parentId");
    }
    let lake = Lake::of(oldest);
    assert_eq!(lake.count("usage"), 5);
    lake.add("opened.jsonl", entries.clone());
    assert_eq!(lake.totals(), Lake::of(entries).totals());
}

#[test]
fn openclaws_database_gives_its_entries_and_archives_and_nothing_else() {
    let lake = Lake::new();
    let (path, database) = lake.database(
        "CREATE TABLE transcript_events (session_id, seq, event_json, created_at, event_zstd);
        CREATE TABLE session_transcript_archives (session_id, generation, archive_sha256, archive_blob);
        CREATE TABLE session_transcript_cold_archives (session_id, generation, archive_sha256, archive_blob);
        CREATE TABLE auth_profile_store (store_json);
        INSERT INTO auth_profile_store VALUES ('{\"key\": \"hush\"}');
        INSERT INTO session_transcript_cold_archives VALUES ('in-a-file', 'g', 'sum', NULL)",
    );
    let packed = |text: String| zstd::encode_all(text.as_bytes(), 1).unwrap();
    // It has no header, more than one page, and every other entry is compressed.
    let mut reply = records_of("pi-fork", "08-00-00").remove(4);
    let mut add = |number: i64| {
        reply["timestamp"] = time(MORNING + 100 + number).into();
        let (plain, zstd) = (
            Some(reply.to_string()).filter(|_| number % 2 == 0),
            packed(reply.to_string()),
        );
        let row = (number, plain.clone(), plain.is_none().then_some(zstd));
        database
            .execute(
                "INSERT INTO transcript_events VALUES ('live', ?, ?, 1784534400000, ?)",
                row,
            )
            .unwrap();
    };
    (0..100).for_each(&mut add);
    let archive = lines(&records_of("openclaw-files", ".reset.")).into_bytes();
    let cold = packed(lines(&records_of("openclaw-files", "cold")));
    for (table, blob) in [
        ("session_transcript_archives", archive),
        ("session_transcript_cold_archives", cold),
    ] {
        database
            .execute(
                &format!("INSERT INTO {table} VALUES ('old', 'g', 'sum', ?)"),
                [blob],
            )
            .unwrap();
    }
    let paths = [path];
    assert_eq!(lake.ingest(&paths).rejected, 0);
    assert_eq!(lake.totals(), (102, 100 * 4_301 + 8_940 + 1_225));
    assert_eq!(lake.select("usage", "run_id").matches("live").count(), 100);
    assert_eq!(lake.holders("hush"), [""; 0]);

    add(101);
    lake.ingest(&paths);
    assert_eq!(lake.count("usage"), 103);
}

#[test]
fn copilots_database_takes_the_place_of_totals_and_has_the_calls_of_a_crash() {
    let lake = lake_of("copilot-cli-sessions");
    let before = lake.totals();
    let session = |model: &str| {
        let call = lake
            .rows("usage")
            .into_iter()
            .find(|call| call["model"] == model);
        call.unwrap()["key"].as_str().unwrap().to_owned()
    };
    let (old, new) = (session("gpt-5-mini"), session("claude-haiku-4.5"));
    let (path, _database) = lake.database(&format!(
        "CREATE TABLE sessions (id, cwd);
        INSERT INTO sessions VALUES ('crashed', '/example/anvil');
        CREATE TABLE assistant_usage_events (id, session_id, model, input_tokens, output_tokens, cache_read_tokens, total_nano_aiu, created_at);
        INSERT INTO assistant_usage_events VALUES
            (1, '{old}', 'gpt-5-mini', 2000, 300, 0, 0, '2026-07-20 08:01:02'),
            (2, '{old}', 'gpt-5-mini', 10000, 80, 1500, 0, '2026-07-20 08:00:03'),
            (3, '{old}', 'gpt-5-mini', 11000, 120, 9500, 0, '2026-07-20 08:01:05'),
            (4, '{new}', 'claude-haiku-4.5', 12600, 70, 0, 0, '2026-07-20 08:00:03'),
            (5, 'crashed', 'gpt-5-mini', 500, 5, 0, 13500000, '2026-07-20 09:00:00')"
    ));
    lake.ingest(&[path]);
    // The older session's totals are two calls now.
    assert_eq!(lake.totals(), (before.0 + 2, before.1 + 505));
    let calls = lake.rows("usage");
    let crashed = calls.iter().find(|call| call["key"] == "crashed").unwrap();
    assert_eq!(
        (&crashed["labels"], &crashed["reported_cost_usd"]),
        (&json!("{\"project\":\"anvil\"}"), &json!(0.000135))
    );
}

#[test]
fn a_compaction_in_copilots_database_takes_nothing_from_the_totals() {
    let lake = lake_of("copilot-cli-sessions");
    let before = lake.totals();
    let calls = lake.rows("usage");
    let old = calls
        .iter()
        .find(|call| call["model"] == "gpt-5-mini")
        .unwrap();
    let (path, _database) = lake.database(&format!(
        "CREATE TABLE assistant_usage_events (id, session_id, model, input_tokens, output_tokens, cache_read_tokens, created_at);
        INSERT INTO assistant_usage_events VALUES (1, '{}', 'gpt-5-mini', 2000, 300, 0, '2026-07-20 08:01:02')",
        old["key"].as_str().unwrap()
    ));
    lake.ingest(&[path]);
    assert_eq!(lake.totals(), before);
}

#[test]
fn a_copy_with_its_fields_in_another_order_adds_no_call_and_no_message() {
    for (case, file) in [("copilot-cli-sessions", "/7f"), ("pi-fork", "08-00-00")] {
        let lake = lake_of(case);
        let counts = || ["usage", "failed_calls", "messages"].map(|table| lake.count(table));
        let before = counts();
        let reversed = |record: Value| {
            let fields = record.as_object().unwrap().iter().rev();
            let fields = Vec::from_iter(fields.map(|(name, value)| format!("{name:?}:{value}")));
            format!("{{{}}}\n", fields.join(","))
        };
        let copy = String::from_iter(records_of(case, file).into_iter().map(reversed));
        lake.add_bytes("copy.jsonl", copy);
        assert_eq!(counts(), before, "{case}");
    }
}

#[test]
fn copilot_has_begun_again_if_it_has_made_fewer_requests_and_its_reminders_are_no_prompts() {
    let event = |second: i64, kind: &str, data: Value| json!({"type": kind, "data": data, "id": format!("event-{second}"), "timestamp": time(MORNING + second), "parentId": null});
    let shutdown = |second, requests, input| {
        let metrics = json!({"requests": {"count": requests}, "usage": {"inputTokens": input, "outputTokens": 10}});
        event(
            second,
            "session.shutdown",
            json!({"modelMetrics": {"gpt-5-mini": metrics}}),
        )
    };
    let lake = Lake::of([
        event(0, "session.start", json!({"sessionId": "s"})),
        event(
            1,
            "user.message",
            json!({"content": "", "transformedContent": "Keep working."}),
        ),
        shutdown(2, 3, 1_000),
        shutdown(3, 1, 2_500),
        event(4, "order.shipped", json!({})),
    ]);
    assert_eq!(lake.totals(), (2, 3_520));
    assert_eq!(
        lake.select("messages", "kind, content"),
        "harness,Keep working."
    );
    assert_eq!(distinct(&lake, "documents", "format"), "copilot_cli;json");
}

#[test]
fn each_sitting_of_copilot_is_a_row_whether_its_totals_carry_on_or_begin_again() {
    let event = |second: i64, kind: &str, data: Value| json!({"type": kind, "data": data, "id": format!("event-{second}"), "timestamp": time(MORNING + second), "parentId": null});
    let shutdown = |second, input, output| {
        let usage = json!({"inputTokens": input, "outputTokens": output});
        event(
            second,
            "session.shutdown",
            json!({"modelMetrics": {"gpt-5-mini": {"usage": usage}}}),
        )
    };
    let start = event(0, "session.start", json!({"sessionId": "s"}));
    let lake = Lake::of([
        start,
        shutdown(1, 1_000, 10),
        shutdown(2, 2_500, 30),
        shutdown(3, 2_500, 30),
        shutdown(4, 400, 4),
    ]);
    assert_eq!(
        distinct(&lake, "usage", "created_at, input_tokens, output_tokens"),
        "2026-07-20T08:00:01Z,1000,10;2026-07-20T08:00:02Z,1500,20;2026-07-20T08:00:04Z,400,4"
    );
}

#[test]
fn what_cline_deletes_at_a_checkpoint_counts_once_whether_or_not_it_was_seen() {
    let entry = |second: i64, kind: &str, input: i64, output: i64| {
        let text = json!({"tokensIn": input, "tokensOut": output}).to_string();
        json!({"ts": (MORNING + second) * 1000, "type": "say", "say": kind, "text": text})
    };
    let request = |second, input, output| entry(second, "api_req_started", input, output);
    let versions = [
        json!([request(1, 100, 10), request(2, 200, 1)]),
        json!([request(1, 100, 10), request(2, 200, 20)]),
        json!([
            request(1, 100, 10),
            entry(3, "deleted_api_reqs", 200, 20),
            request(4, 400, 40)
        ]),
    ];
    for first in [0, 2] {
        let lake = Lake::new();
        for version in &versions[first..] {
            lake.add("tasks/1784534400000/ui_messages.json", [version.clone()]);
        }
        assert_eq!(lake.totals(), (3, 770));
    }
}

#[test]
fn roo_codes_sums_of_deleted_requests_have_the_cache_as_its_requests_do() {
    let entry = |second: i64, kind: &str, text: Value| json!({"ts": (MORNING + second) * 1000, "type": "say", "say": kind, "text": text.to_string()});
    let lake = Lake::of([json!([
        entry(
            1,
            "api_req_started",
            json!({"apiProtocol": "anthropic", "tokensIn": 100, "cacheReads": 60, "tokensOut": 10})
        ),
        entry(
            2,
            "api_req_deleted",
            json!({"tokensIn": 200, "cacheReads": 150, "tokensOut": 20})
        ),
    ])]);
    assert_eq!(lake.totals(), (2, 330));
}

#[test]
fn the_oldest_cline_has_a_requests_counts_after_it_and_a_commands_output_comes_in_pieces() {
    let entry = |second: i64, kind: &str, text: &str| json!({"ts": (MORNING + second) * 1000, "type": "say", "say": kind, "text": text});
    let lake = Lake::of([json!([
        entry(1, "api_req_started", r#"{"request": "x"}"#),
        entry(
            2,
            "api_req_finished",
            r#"{"tokensIn": 100, "tokensOut": 10}"#
        ),
        entry(3, "command_output", ""),
        entry(3, "command_output", "one"),
        entry(3, "command_output", "two"),
        entry(
            4,
            "tool",
            r#"{"tool": "newFileCreated", "path": "gate.md"}"#
        ),
    ])]);
    assert_eq!(lake.totals(), (1, 110));
    assert_eq!(
        lake.select("messages", "kind")
            .matches("tool_result")
            .count(),
        2
    );
    assert_eq!(lake.select("tool_io", "file_path"), "gate.md");
}

#[test]
fn a_session_of_cline_does_not_count_again_what_it_took_from_a_task_or_another_agent() {
    let reply = |id: &str, provider: &str, metrics: Value| json!({"id": id, "role": "assistant", "content": "so", "ts": MORNING * 1000, "modelInfo": {"id": "gpt-5", "provider": provider}, "metrics": metrics});
    let session = |id: &str, mode: &str, messages: Value| json!({"version": 1, "agent": "lead", "sessionId": id, "origin": {"mode": mode}, "messages": messages});
    let own = |id| {
        reply(
            id,
            "openai",
            json!({"inputTokens": 50, "outputTokens": 5, "cost": 0.01}),
        )
    };
    let sums = json!({"inputTokens": 100, "outputTokens": 10});
    let lake = Lake::of([session(
        "1784534400000",
        "user",
        json!([reply("a", "unknown", sums.clone()), own("b")]),
    )]);
    assert_eq!(lake.totals(), (2, 165));

    let request = |second: i64, input: i64| {
        let text = json!({"tokensIn": input, "tokensOut": 5}).to_string();
        json!({"ts": (MORNING + second) * 1000, "type": "say", "say": "api_req_started", "text": text})
    };
    lake.add(
        "tasks/1784534400000/ui_messages.json",
        [json!([request(1, 40), request(2, 60)])],
    );
    assert_eq!(lake.totals(), (3, 165));

    lake.add(
        "imported.json",
        [session(
            "other",
            "import",
            json!([reply("c", "openai", sums), own("d")]),
        )],
    );
    assert_eq!(lake.totals(), (4, 220));
}

#[test]
fn an_erased_record_stays_out_when_its_agent_rewrites_it() {
    let entry = |second: i64, text: &str, index: i64| json!({"ts": (MORNING + second) * 1000, "type": "say", "say": "user_feedback", "text": text, "conversationHistoryIndex": index});
    let manifest = |pid: i64| {
        let mut manifest = records_of("cline-layouts", "k3x9q.json").remove(0);
        manifest["pid"] = pid.into();
        manifest
    };
    let row = |updated: i64| json!({"id": "ses_3f9a1c07bffeK2m9Qx7LpZ4tVw", "projectID": "p", "title": "The sluice", "time": {"created": 1, "updated": updated}});
    let lake = Lake::new();
    let add = |version: i64, entries: Value| {
        lake.add("tasks/1/ui_messages.json", [entries]);
        lake.add("manifest.json", [manifest(version)]);
        lake.add("opencode.json", [row(version)]);
    };
    add(1, json!([entry(1, "Oil the sluice.", 1)]));
    assert_eq!(lake.count("documents"), 3);
    lake.erase_where(|_| true, false);

    add(
        2,
        json!([entry(1, "Oil the sluice.", 2), entry(2, "Go on.", 2)]),
    );
    assert_eq!(lake.holders("sluice"), [""; 0]);
    assert_eq!(lake.select("messages", "content"), "Go on.");
}

#[test]
fn an_erased_message_of_gemini_cli_stays_out_when_it_is_appended_again() {
    let reply = |id: &str, text: &str, output: i64| json!({"id": id, "timestamp": time(MORNING), "type": "gemini", "content": text, "model": "gemini-2.5-pro", "tokens": {"input": 100, "output": output, "total": 100 + output}});
    let (old, new) = (
        "0b7e2c9a-41f8-4d6c-9d1c-5e7f30a24b68",
        "7f150524-34b9-45df-9e77-69b10f4205b4",
    );
    let lake = Lake::new();
    lake.add("session.jsonl", [reply(old, "The sluice is oiled.", 1)]);
    assert_eq!(lake.select("documents", "format"), "gemini_cli");
    lake.erase_where(|_| true, false);

    lake.add(
        "session.jsonl",
        [
            reply(old, "The sluice is oiled.", 1),
            reply(old, "The sluice is oiled.", 9),
            reply(new, "Done.", 2),
        ],
    );
    assert_eq!(lake.holders("sluice"), [""; 0]);
    assert_eq!(lake.totals(), (1, 102));
}

#[test]
fn the_output_of_codex_exec_adds_only_what_no_rollout_has() {
    let thread = "019dc0d3-6b22-7052-b168-4487a38e0f4d";
    let usage = |input, output| json!({"input_tokens": input, "cached_input_tokens": 0, "output_tokens": output});
    let job = |total: Value| {
        [
            json!({"type": "thread.started", "thread_id": thread}),
            json!({"type": "turn.completed", "usage": total}),
        ]
    };
    let lake = Lake::new();
    lake.add("first.jsonl", job(usage(1_000, 10)));
    lake.add("resumed.jsonl", job(usage(2_500, 30)));
    assert_eq!(
        distinct(&lake, "usage", "input_tokens, output_tokens"),
        "1000,10;1500,20"
    );

    let count = |second, last: Value, total: Value| {
        let info = json!({"last_token_usage": last, "total_token_usage": total});
        json!({"timestamp": time(MORNING + second), "type": "event_msg", "payload": {"type": "token_count", "info": info}})
    };
    let rollout = [
        json!({"timestamp": time(MORNING), "type": "session_meta", "payload": {"id": thread}}),
        count(1, usage(400, 4), usage(400, 4)),
        count(2, usage(600, 6), usage(1_000, 10)),
        count(3, usage(1_500, 20), usage(2_500, 30)),
    ];
    lake.add("rollout.jsonl", rollout);
    assert_eq!(
        (lake.totals(), distinct(&lake, "usage", "format")),
        ((3, 2_530), "codex".into())
    );
}

#[test]
fn the_audit_log_of_claude_desktop_adds_nothing_wherever_it_lies() {
    let mut reply = claude("session", 1, MORNING, 500, "text");
    reply["message"]["id"] = "msg_01DesktopAuditedReply7k".into();
    let lake = Lake::of([reply.clone()]);
    let before = lake.totals();
    let audited = |mut line: Value| {
        line["session_id"] = "local_task".into();
        line["_audit_timestamp"] = time(MORNING).into();
        line
    };
    let mut early = reply["message"].clone();
    early["usage"]["output_tokens"] = 2.into();
    let result = json!({"type": "result", "uuid": "b", "total_cost_usd": 0.1, "usage": reply["message"]["usage"]});
    lake.add(
        "audit.jsonl",
        [
            json!({"type": "assistant", "uuid": "a", "message": early}),
            result,
        ]
        .map(audited),
    );
    assert_eq!(lake.totals(), before);
}
