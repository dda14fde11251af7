//! What `dataset` keeps of a run. `tests/python/test_dataset.py` checks its shapes against the SDKs.

use crate::support::*;

/// Each line as its messages, such as `user: Hello | assistant: [Read]`.
fn lines(records: Vec<Value>, arguments: &[&str]) -> Vec<String> {
    let lake = Lake::new();
    lake.write_lines("log.jsonl", records);
    let text = lake.ok(&[&["dataset", "--from", "log.jsonl"], arguments].concat());
    let shown = |message: &Value| {
        let calls = message["tool_calls"].as_array().into_iter().flatten();
        let names = String::from_iter(
            calls.map(|call| format!("[{}]", call["function"]["name"].as_str().unwrap())),
        );
        let [role, thought, text] = ["role", "reasoning_content", "content"]
            .map(|field| message[field].as_str().unwrap_or_default());
        format!("{role}: {thought}{text}{names}")
    };
    text.lines()
        .map(|line| {
            Vec::from_iter(
                parse(line)["messages"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(shown),
            )
            .join(" | ")
        })
        .collect()
}

/// A transcript of Claude Code. Each line is its parent's number, the number of its model call or 0, and its content.
fn transcript(lines: &[(usize, usize, Value)]) -> Vec<Value> {
    let line = |(number, (parent, call, content)): (usize, &(usize, usize, Value))| {
        let role = if *call == 0 { "user" } else { "assistant" };
        let mut message = json!({"role": role, "content": content});
        if *call > 0 {
            message["id"] = json!(format!("msg_0123456789abcdef{call}"));
            message["usage"] = json!({"input_tokens": 5, "output_tokens": 5});
        }
        json!({"type": role, "sessionId": "s", "uuid": format!("line-{number}"), "parentUuid": (*parent > 0).then(|| format!("line-{parent}")),
            "timestamp": records::time(records::MORNING + number as i64), "message": message})
    };
    (1..).zip(lines).map(line).collect()
}

fn asks(name: &str) -> Value {
    json!([{"type": "tool_use", "id": format!("toolu_0123456789abcdef{name}"), "name": name, "input": {}}])
}

fn answers(name: &str) -> Value {
    json!([{"type": "tool_result", "tool_use_id": format!("toolu_0123456789abcdef{name}"), "content": format!("of {name}")}])
}

#[test]
fn a_line_follows_the_last_branch_and_keeps_tools_that_ran_side_by_side() {
    let records = transcript(&[
        (0, 0, json!("Abandoned start")),
        (0, 0, json!("Look")),
        (2, 1, asks("Read")),
        (3, 1, asks("Grep")),
        (4, 0, answers("Grep")),
        (3, 0, answers("Read")),
        (6, 2, json!("Seen")),
        (7, 0, json!("Delete it")),
        (8, 3, asks("Bash")),
        (9, 0, answers("Bash")),
        (7, 0, json!("<system-reminder>Be brief</system-reminder>")),
        (11, 0, json!("Keep it")),
        (12, 4, json!([{"type": "thinking", "thinking": "Hm. "}])),
        (13, 4, asks("Edit")),
    ]);
    let start =
        "user: Look | assistant: [Read][Grep] | tool: of Read | tool: of Grep | assistant: Seen";
    let end = "[Edit] | tool: [no result was recorded]";
    assert_eq!(
        lines(records.clone(), &[]),
        [format!("{start} | user: Keep it | assistant: {end}")]
    );
    assert_eq!(
        lines(records, &["--thinking", "--harness"]),
        [format!(
            "{start} | user: <system-reminder>Be brief</system-reminder> | user: Keep it | assistant: Hm. {end}"
        )]
    );
}

#[test]
fn what_codex_and_gemini_cli_took_back_is_left_out() {
    let turns = [
        ("user", "One"),
        ("assistant", "1"),
        ("user", "Wrong"),
        ("assistant", "?"),
        ("", ""),
        ("user", "Two"),
        ("assistant", "2"),
    ];
    let time = |step: usize| records::time(records::MORNING + step as i64);
    let thread = "019dc0d3-6b22-7052-b168-4487a38e0f4d";
    let mut codex = vec![
        json!({"timestamp": time(0), "type": "session_meta", "payload": {"id": thread, "cwd": "/", "base_instructions": {"text": "Help"}}}),
    ];
    let mut gemini = vec![json!({"sessionId": thread, "projectHash": "p", "startTime": time(0)})];
    for (step, (role, text)) in turns.into_iter().enumerate() {
        if role.is_empty() {
            codex.push(json!({"timestamp": time(step), "type": "event_msg", "payload": {"type": "thread_rolled_back", "num_turns": 1}}));
            gemini.push(json!({"$rewindTo": "m2"}));
        } else {
            codex.push(json!({"timestamp": time(step), "type": "response_item", "payload": {"type": "message", "role": role, "content": [{"text": text}]}}));
            gemini.push(json!({"id": format!("m{step}"), "timestamp": time(step), "type": role.replace("assistant", "gemini"), "content": text}));
        }
    }
    let kept = "user: One | assistant: 1 | user: Two | assistant: 2";
    assert_eq!(lines(codex, &[]), [format!("system: Help | {kept}")]);
    assert_eq!(lines(gemini, &[]), [kept]);
}

#[test]
fn an_agent_below_a_tools_span_is_a_conversation_of_its_own() {
    let chat = |id, parent, asked: &str, said: &str, input: i64| {
        let message = |role, text| {
            json!([{"role": role, "parts": [{"type": "text", "content": text}]}]).to_string()
        };
        records::span(
            id,
            parent,
            json!({"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": input, "gen_ai.usage.output_tokens": 1,
            "gen_ai.input.messages": message("user", asked), "gen_ai.output.messages": message("assistant", said)}),
        )
    };
    let tool = records::span(
        "b1",
        "f1",
        json!({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "research.deep", "gen_ai.tool.call.result": "Found"}),
    );
    let found = lines(
        vec![
            chat("a1", "f1", "Plan", "I will", 5),
            tool,
            chat("c1", "b1", "Find", "Found", 6),
        ],
        &[],
    );
    assert_eq!(
        found,
        [
            "user: Plan | assistant: I will[research_deep] | tool: Found",
            "user: Find | assistant: Found"
        ]
    );
}

#[test]
fn runs_that_are_pruned_or_have_no_reply_are_counted() {
    let lake = Lake::with(&[&project("sample_data")]);
    let written = |condition| lake.json(&["dataset", "--where", condition, "-o", "all.jsonl"]);
    let before = written("true");
    let runs = |summary: &Value| {
        ["conversations", "pruned", "without_reply"].map(|name| summary[name].as_u64().unwrap())
    };
    assert_eq!(
        runs(&before).iter().sum::<u64>().to_string(),
        lake.csv("SELECT count(*) FROM runs")
    );
    let [of_codex, ..] = runs(&written("format = 'codex'"));
    lake.ok(&["prune", "--where", "format = 'codex'", "--yes"]);
    assert_eq!(
        runs(&written("true")),
        [runs(&before)[0] - of_codex, of_codex, runs(&before)[2]]
    );
    lake.run(&["dataset", "-o", "all.txt"])
        .ends(1, ".jsonl or .parquet");
}

#[test]
fn a_tools_definition_is_found_as_each_tracer_writes_it() {
    let schema = json!({"type": "object", "properties": {"city": {"type": "string"}}});
    let tool = json!({"name": "weather", "description": "Looks up.", "parameters": schema});
    let spread = |owner: &str, field: &str| json!({format!("{owner}.name"): "weather", format!("{owner}.description"): "Looks up.", format!("{owner}.{field}"): schema.to_string()});
    for mut attributes in [
        json!({"gen_ai.tool.definitions": json!([tool]).to_string()}),
        json!({"llm.tools.0.tool.json_schema": json!({"type": "function", "function": tool}).to_string()}),
        json!({"haystack.agent.tools": json!([{"type": "Tool", "data": tool}]).to_string()}),
        spread("llm.request.functions.0", "parameters"),
        spread("gen_ai.tool", "json_schema"),
    ] {
        attributes["gen_ai.completion.0.role"] = "assistant".into();
        attributes["gen_ai.completion.0.content"] = "Sunny.".into();
        attributes["gen_ai.operation.name"] = "chat".into();
        attributes["gen_ai.usage.input_tokens"] = 5.into();
        let lake = Lake::new();
        lake.write_lines("log.jsonl", [records::span("a1", "f1", attributes.clone())]);
        let line = parse(&lake.ok(&["dataset", "--from", "log.jsonl"]));
        assert_eq!(
            line["tools"],
            json!([{"type": "function", "function": tool}]),
            "{attributes}"
        );
    }
}

#[test]
fn a_slash_command_is_a_turn_only_if_the_model_answers_it() {
    let records = transcript(&[
        (
            0,
            0,
            json!(
                "<command-name>/plugin</command-name>\n<command-args>marketplace add this</command-args>"
            ),
        ),
        (
            1,
            0,
            json!("<local-command-stdout>Added</local-command-stdout>"),
        ),
        (2, 0, json!("Look")),
        (3, 1, json!("Seen")),
        (
            4,
            0,
            json!(
                "<command-message>review</command-message>\n<command-name>/review</command-name>"
            ),
        ),
        (5, 2, json!("Fine")),
        (
            6,
            0,
            json!("<command-name>/plan</command-name>\n<command-args>a new parser</command-args>"),
        ),
        (7, 3, json!("Planned")),
        (8, 0, json!("<command-name>/exit</command-name>")),
    ]);
    assert_eq!(
        lines(records, &[]),
        [
            "user: Look | assistant: Seen | user: /review | assistant: Fine | user: /plan a new parser | assistant: Planned"
        ]
    );
}

#[test]
fn a_resumed_session_has_the_history_that_it_repeats() {
    let all = transcript(&[
        (0, 0, json!("Look")),
        (1, 1, asks("Read")),
        (2, 0, answers("Read")),
        (3, 2, json!("Seen")),
        (4, 0, json!("Go on")),
        (5, 3, json!("Done")),
    ]);
    let mut records = Vec::new();
    for (session, length) in [("first", 4), ("resumed", 6), ("then-left", 5)] {
        for line in &all[..length] {
            records.push(line.clone());
            records.last_mut().unwrap()["sessionId"] = session.into();
        }
    }
    let first = "user: Look | assistant: [Read] | tool: of Read | assistant: Seen";
    let resumed = format!("{first} | user: Go on | assistant: Done");
    assert_eq!(lines(records.clone(), &[]), [first, &resumed]);
    assert_eq!(
        lines(records, &["--where", "run_id = 'resumed'"]),
        [resumed]
    );
}

#[test]
fn a_sub_agent_in_its_parents_log_is_a_conversation_of_its_own() {
    let mut records = transcript(&[
        (0, 0, json!("Delegate")),
        (1, 1, asks("Task")),
        (0, 0, json!("Find")),
        (3, 2, json!("Found")),
        (2, 0, answers("Task")),
    ]);
    for line in &mut records[2..4] {
        line["isSidechain"] = true.into();
    }
    assert_eq!(
        lines(records, &[]),
        [
            "user: Delegate | assistant: [Task] | tool: of Task",
            "user: Find | assistant: Found"
        ]
    );
}
