//! What agents said and did: the kinds of messages, the texts of tools, and how runs belong together.

use std::collections::BTreeSet;

use runlake_store::schema::Table;
use serde_json::{Value, json};

use crate::lake::*;
use crate::records::*;

fn lake_of(folder: &str) -> Lake {
    let lake = Lake::new();
    lake.ingest(&[fixture(folder)]);
    lake
}

fn text<'a>(row: &'a Value, column: &str) -> &'a str {
    row[column].as_str().unwrap_or_default()
}

/// The messages of the run that was asked about Paris, in order.
fn about_paris(lake: &Lake) -> Vec<Value> {
    let mut messages = lake.rows("messages");
    let asked = messages
        .iter()
        .find(|row| row["kind"] == "prompt" && text(row, "content").contains("Paris"));
    let run = asked.unwrap()["run_id"].clone();
    messages.retain(|row| row["run_id"] == run);
    messages.sort_by_key(|row| row["position"].as_i64());
    messages
}

#[test]
fn a_framework_gives_each_message_once_and_its_tools_whole() {
    let frameworks = [
        "adk",
        "agno-small",
        "haystack",
        "langsmith-langchain",
        "mastra",
        "mlflow-otlp",
        "mlflow-search",
        "sk",
        "strands",
    ];
    for framework in frameworks {
        let lake = lake_of(&format!("captures/{framework}/input"));
        let messages = about_paris(&lake);
        let kinds = Vec::from_iter(messages.iter().map(|row| text(row, "kind")));
        assert_eq!(
            kinds,
            ["system", "prompt", "tool_call", "tool_result", "reply"],
            "{framework}"
        );
        assert_eq!(messages[4]["content"], "Reply 2.", "{framework}");

        let mut tools = lake.rows("tool_io");
        assert_eq!(tools.len(), 2, "{framework}");
        tools.retain(|row| row["run_id"] == messages[0]["run_id"]);
        let arguments: Value = serde_json::from_str(text(&tools[0], "arguments")).unwrap();
        assert_eq!(arguments, json!({"city": "Paris"}), "{framework}");
        assert!(
            text(&tools[0], "name").ends_with("get_weather"),
            "{framework}"
        );
        assert!(
            text(&tools[0], "result").contains("Sunny in Paris, 21 C."),
            "{framework}"
        );
        assert!(
            lake.select("runs", "title")
                .contains("What is the weather in Paris?"),
            "{framework}"
        );
    }
}

#[test]
fn a_gateway_gives_its_tools_whole_from_its_payloads_its_spans_or_both() {
    let [payloads, spans] = ["payloads/payloads", "otlp/traces"]
        .map(|name| fixture(&format!("captures/litellm-proxy/input/{name}.jsonl.gz")));
    for files in [
        vec![&payloads],
        vec![&spans],
        vec![&payloads, &spans],
        vec![&spans, &payloads],
    ] {
        let lake = Lake::new();
        for file in &files {
            lake.ingest(std::slice::from_ref(*file));
        }
        assert_eq!(
            lake.select("tool_io", "name, arguments, result"),
            r#"get_weather,{"city":"Atlantis"},Error: no such city;get_weather,{"city":"Paris"},Sunny in Paris, 21 C."#,
            "{files:?}"
        );
        let runs = lake.rows("runs");
        for tool in lake.rows("tool_calls") {
            assert!(
                runs.iter().any(|run| run["run_id"] == tool["run_id"]),
                "{files:?}"
            );
        }
        for call in lake.rows("usage") {
            let labels: Value = serde_json::from_str(text(&call, "labels")).unwrap();
            assert_eq!(labels["end_user"], "user-7", "{files:?}");
        }
        assert_eq!(lake.count("failed_calls"), 1, "{files:?}");
        if files.contains(&&payloads) {
            assert_eq!(lake.select("runs", "run_id, calls"), "session-42,12");
        }
    }
}

#[test]
fn a_dspy_program_gives_its_question_and_its_answer() {
    let messages = about_paris(&lake_of("captures/dspy/input"));
    let said = Vec::from_iter(messages.iter().map(|row| text(row, "content")));
    assert_eq!(said, ["What is the weather in Paris? @@tool", "Reply 2."]);
}

#[test]
fn a_run_has_the_user_and_the_session_of_its_spans() {
    for framework in [
        "adk",
        "agno-small",
        "dspy",
        "langsmith-langchain",
        "mastra",
        "mlflow-search",
        "strands",
    ] {
        for run in lake_of(&format!("captures/{framework}/input")).rows("runs") {
            let labels: Value = serde_json::from_str(text(&run, "labels")).unwrap();
            assert_eq!(labels["user"], "user-7", "{framework}");
            assert!(labels["session"].is_string(), "{framework}");
        }
    }
}

#[test]
fn the_installation_of_claude_code_is_no_user() {
    assert!(
        !lake_of("captures/claude-code/otlp")
            .select("documents", "labels")
            .contains("\"user\"")
    );
}

#[test]
fn a_failed_trace_is_one_failed_run_and_one_failed_call() {
    for framework in ["adk", "haystack", "langsmith-langchain", "sk", "strands"] {
        let lake = lake_of(&format!("captures/{framework}/input"));
        let failed = lake.select("runs", "outcome").matches("failed").count();
        assert_eq!((failed, lake.count("failed_calls")), (1, 1), "{framework}");
    }
    // The gateway's payloads and its spans both report two failed requests.
    let gateway = lake_of("captures/litellm");
    assert_eq!(
        gateway.select("runs", "outcome").matches("failed").count(),
        2
    );
}

#[test]
fn what_a_model_wrote_names_its_call() {
    let folders = [
        "captures/claude-code/input",
        "captures/codex/input",
        "captures/gemini-cli/input",
        "captures/adk/input",
        "captures/mastra/input",
        "captures/sk/input",
        "captures/strands/input",
    ];
    for folder in folders {
        let lake = lake_of(folder);
        let calls = lake.rows("usage");
        let calls = BTreeSet::from_iter(calls.iter().map(|row| text(row, "call_id")));
        let mut written = lake.rows("messages");
        written.retain(|row| ["reply", "thinking", "tool_call"].contains(&text(row, "kind")));
        written.extend(lake.rows("tool_calls"));
        assert!(written.len() > 5, "{folder}");
        for row in written {
            assert!(calls.contains(text(&row, "call_id")), "{folder}: {row}");
        }
    }
}

#[test]
fn a_coding_agent_has_its_shell_commands_and_no_boilerplate_among_its_prompts() {
    for agent in ["claude-code", "codex"] {
        let lake = lake_of(&format!("captures/{agent}/input"));
        let tools = lake.rows("tool_io");
        let shell = tools
            .iter()
            .find(|row| text(row, "command").starts_with("ls"));
        let shell = shell.unwrap_or_else(|| panic!("{agent}: {tools:?}"));
        assert_eq!(
            shell["result_bytes"],
            text(shell, "result").len(),
            "{agent}"
        );
        assert_eq!(shell["is_error"], false, "{agent}");
        for row in lake
            .rows("messages")
            .iter()
            .filter(|row| row["kind"] == "prompt")
        {
            assert!(!text(row, "content").starts_with('<'), "{agent}: {row}");
        }
    }
}

/// The two lines in which Claude Code calls a tool and gets its result.
fn tool_use(call: usize, name: &str, input: Value, result: &str, is_error: bool) -> [Value; 2] {
    let id = format!("toolu_01{call:022}");
    let mut request = claude("s", call, MORNING + call as i64, 5, "");
    request["message"]["content"] =
        json!([{"type": "tool_use", "id": id, "name": name, "input": input}]);
    request["message"]["stop_reason"] = "tool_use".into();
    let block =
        json!({"type": "tool_result", "tool_use_id": id, "content": result, "is_error": is_error});
    let answer = json!({"type": "user", "parentUuid": null, "sessionId": "s", "uuid": format!("result-{call}"),
        "timestamp": time(MORNING + call as i64), "message": {"role": "user", "content": [block]}});
    [request, answer]
}

#[test]
fn the_texts_of_tools_are_whole_until_they_are_pruned_or_erased() {
    let command = format!("make QUINCE {}", "--flag=\"é\" ".repeat(60));
    let result = format!("Exit code 2\n{}", "QUINCE failed\n".repeat(500));
    let shell = tool_use(1, "Bash", json!({"command": command}), &result, true);
    let edit = tool_use(2, "Edit", json!({"file_path": "/QUINCE/a.rs"}), "ok", false);
    let records = [shell, edit].concat();
    let lake = Lake::of(records.clone());
    assert_eq!(
        lake.select("tool_io", "name, command, file_path, exit_code, result"),
        format!("Bash,{command},,2,{result};Edit,,/QUINCE/a.rs,,ok")
    );
    assert_eq!(lake.select("usage", "stop_reason"), "tool_use;tool_use");

    let figures = |lake: &Lake| {
        lake.select(
            "tool_calls",
            "name, call_id, arguments_bytes, result_bytes, exit_code",
        )
    };
    let before = figures(&lake);
    lake.prune(THE_END);
    assert_eq!(lake.holders("QUINCE"), NONE);
    assert_eq!(figures(&lake), before);
    lake.rebuild();
    assert_eq!(figures(&lake), before);

    let lake = Lake::of(records);
    lake.erase("s");
    assert_eq!(
        (lake.holders("QUINCE").len(), lake.count("tool_calls")),
        (0, 0)
    );
}

#[test]
fn commands_and_paths_mean_the_same_under_every_agents_names() {
    let patch = "*** Begin Patch\n*** Update File: a.rs\n@@\n*** Add File: b.rs\n+\n*** End Patch";
    let cases = [
        ("run_shell_command", json!({"command": "ls"}), "ls,,"),
        ("exec_command", json!(r#"{"cmd": "ls"}"#), "ls,,"),
        (
            "shell",
            json!({"command": ["bash", "-lc", "ls -l"]}),
            "ls -l,,",
        ),
        (
            "exec",
            json!(r#"await tools.exec_command({cmd: "echo \"a\""})"#),
            r#"echo "a",,"#,
        ),
        ("apply_patch", json!(patch), r#",a.rs,["a.rs","b.rs"]"#),
        ("edit", json!({"filePath": "a.rs"}), r#",a.rs,["a.rs"]"#),
        (
            "read_file",
            json!({"absolute_path": "/a.rs"}),
            r#",/a.rs,["/a.rs"]"#,
        ),
        ("Grep", json!({"path": "src", "command": "none"}), ",,"),
    ];
    for (name, input, expected) in cases {
        let lake = Lake::of(tool_use(1, name, input, "ok", false));
        assert_eq!(
            lake.select("tool_io", "command, file_path, file_paths"),
            expected,
            "{name}"
        );
    }
}

#[test]
fn positions_order_a_run_across_its_files() {
    let said = |call: usize| claude("s", call, MORNING + call as i64, 5, &call.to_string());
    let lake = Lake::new();
    lake.add("log.jsonl", (3..6).map(said));
    lake.add("log.jsonl.1", (0..3).map(said));
    let mut messages = lake.rows("messages");
    messages.sort_by_key(|row| row["position"].as_i64());
    assert_eq!(
        String::from_iter(messages.iter().map(|row| text(row, "content"))),
        "012345"
    );
}

#[test]
fn a_run_costs_what_it_and_its_sub_agents_do_in_any_order() {
    for agent in ["claude-code", "codex", "gemini-cli"] {
        let lake = Lake::new();
        for file in files(fixture(&format!("captures/{agent}/input")))
            .into_iter()
            .rev()
        {
            lake.ingest(&[file]);
        }
        let runs = lake.rows("runs");
        let child = runs
            .iter()
            .find(|run| run["parent_run_id"].is_string())
            .unwrap();
        let root = runs
            .iter()
            .find(|run| run["run_id"] == child["root_run_id"])
            .unwrap();
        assert_eq!(root["root_run_id"], child["parent_run_id"], "{agent}");
        let dollars = |run: &Value, column: &str| run[column].as_f64().unwrap();
        let together = dollars(root, "cost_usd") + dollars(child, "cost_usd");
        assert!(
            (dollars(root, "total_cost_usd") - together).abs() < 1e-9,
            "{agent}"
        );
    }
}

/// A text that does not compress.
fn noise(turn: usize) -> String {
    String::from_iter(
        (0..40).map(|part| runlake_formats::id::Id::of(format!("{turn} {part}")).to_string()),
    )
}

/// The spans of one conversation, each of which repeats all that came before it.
fn conversation(turns: usize) -> Vec<Value> {
    let message = |number: usize| {
        let role = ["user", "assistant"][number % 2];
        json!({"role": role, "parts": [{"type": "text", "content": noise(number)}]})
    };
    let call = |turn: usize| {
        let fields = json!({"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 10 + turn,
            "gen_ai.input.messages": Value::from_iter((0..=2 * turn).map(message)).to_string(),
            "gen_ai.output.messages": json!([message(2 * turn + 1)]).to_string()});
        span(&format!("c{turn:03}"), "aa", fields)
    };
    (0..turns).map(call).collect()
}

fn document_bytes(lake: &Lake) -> u64 {
    let view = lake.store.view().unwrap();
    view.state
        .files_of(Table::Documents)
        .iter()
        .map(|file| file.size())
        .sum()
}

#[test]
fn history_is_one_row_and_takes_room_once() {
    let [short, long] = [6, 60].map(|turns| Lake::of(conversation(turns)));
    assert_eq!(long.count("messages"), 120);
    assert!(document_bytes(&long) < 15 * document_bytes(&short));

    let piecemeal = Lake::new();
    for (number, span) in conversation(60).chunks(4).enumerate() {
        piecemeal.add(&format!("{number}.jsonl"), span.to_vec());
    }
    piecemeal.store.compact(true).unwrap();
    assert!(document_bytes(&piecemeal) < 2 * document_bytes(&long));
    assert_eq!(
        piecemeal.select("messages", "content"),
        long.select("messages", "content")
    );
    assert_eq!(
        piecemeal.select("documents", "body"),
        long.select("documents", "body")
    );
}

#[test]
fn what_follows_a_slash_command_is_a_prompt_unless_it_is_an_option() {
    let command = |number: usize, typed: &str| {
        let content =
            format!("<command-name>/plan</command-name>\n<command-args>{typed}</command-args>");
        json!({"type": "user", "parentUuid": null, "sessionId": "s", "uuid": format!("line-{number}"),
            "timestamp": time(MORNING), "message": {"role": "user", "content": content}})
    };
    let lake = Lake::of([command(1, "opus"), command(2, " mend the sails")]);
    assert_eq!(lake.select("runs", "title"), "mend the sails");
    assert_eq!(lake.select("messages", "kind"), "harness;harness;prompt");
    lake.prune(THE_END);
    lake.rebuild();
    assert_eq!(lake.select("messages", "kind"), "harness;harness;prompt");
}

#[test]
fn a_sub_agent_does_not_repeat_its_parents_history() {
    let lake = lake_of("captures/codex/input");
    assert_eq!(
        lake.select("messages", "content")
            .matches("@@delegate the listing")
            .count(),
        1
    );
    assert_eq!(
        lake.select("messages", "content")
            .matches("Thought 5.")
            .count(),
        1
    );
}

#[test]
fn a_picture_is_no_part_of_a_results_text() {
    let [request, mut answer] = tool_use(1, "Read", json!({}), "", false);
    let picture = json!({"type": "image", "source": {"type": "base64", "data": "AAAA"}});
    answer["message"]["content"][0]["content"] =
        json!([picture, {"type": "text", "text": "A boat"}]);
    assert_eq!(
        Lake::of([request, answer]).select("tool_io", "result, result_bytes"),
        "A boat,6"
    );
}

#[test]
fn pruning_leaves_no_file_name_and_no_prompt_in_a_spans_name() {
    let snapshot = json!({"type": "file-history-snapshot", "messageId": "m",
        "snapshot": {"trackedFileBackups": {"QUINCE.md": {"version": 1}}}});
    let read = json!({"timestamp": time(MORNING), "type": "event_msg",
        "payload": {"type": "exec_command_end", "parsed_cmd": [{"type": "read", "name": "QUINCE.md"}]}});
    let mut task = span("aa", "", json!({}));
    task["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["name"] =
        "Cook.How is a QUINCE cooked?.execute".into();
    for record in [snapshot, read, task] {
        let lake = Lake::of([record]);
        assert_ne!(lake.holders("QUINCE"), NONE);
        lake.prune(THE_END);
        assert_eq!(lake.holders("QUINCE"), NONE);
    }
}
