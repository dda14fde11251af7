//! `runlake show`.

use crate::support::records::*;
use crate::support::*;

/// The steps of a run, with those of its sub-agents in their place.
fn steps(run: &Value) -> Vec<Value> {
    let of_step = |step: &Value| {
        if step["type"] == "run" {
            steps(step)
        } else {
            vec![step.clone()]
        }
    };
    run["steps"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(of_step)
        .collect()
}

#[test]
fn a_run_of_each_format_has_all_its_calls_and_tool_calls() {
    let lake = Lake::with(&[&project("sample_data")]);
    let counted = "SELECT r.format, run_id, calls, count(tool_call_id) AS tools FROM runs r LEFT JOIN tool_calls USING (run_id) GROUP BY 1, 2, 3";
    let runs = lake.rows(&format!("SELECT DISTINCT ON (format) * FROM ({counted}) AS counted ORDER BY format, tools DESC, calls DESC, run_id"));
    assert_eq!(runs.len(), 11);
    for run in runs {
        let id = run["run_id"].as_str().unwrap();
        let shown = lake.json(&["show", id]);
        let of_type = |kind: &str| {
            Vec::from_iter(
                shown["steps"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .filter(|step| step["type"] == kind),
            )
        };
        assert_eq!(
            [of_type("call").len(), of_type("tool_call").len()].map(Value::from),
            [run["calls"].clone(), run["tools"].clone()],
            "{run}"
        );
        assert!(
            !of_type("message").is_empty() || run["format"] == "otlp",
            "{run}"
        );
        for tool in of_type("tool_call")
            .iter()
            .filter(|_| run["format"] != "otlp")
        {
            assert!(tool["result"].is_string(), "{run}: {tool}");
        }
        assert!(
            lake.ok(&["show", id])
                .starts_with(&format!("run {id}  {}", run["format"].as_str().unwrap()))
        );
    }
}

#[test]
fn the_agents_sub_agents_are_nested_and_their_tools_are_shown_once() {
    for agent in ["claude-code", "gemini-cli"] {
        let lake = Lake::with(&[&project(&format!("tests/fixtures/captures/{agent}/input"))]);
        let parent = lake.csv("SELECT min(parent_run_id) FROM runs");
        let steps = steps(&lake.json(&["show", &parent[..13]]));
        let calls = lake.csv(&format!(
            "SELECT sum(calls) FROM runs WHERE '{parent}' IN (run_id, parent_run_id)"
        ));
        assert_eq!(
            steps
                .iter()
                .filter(|step| step["type"] == "call")
                .count()
                .to_string(),
            calls,
            "{agent}"
        );
        assert!(
            steps.iter().any(|step| step["arguments"].is_string())
                && steps.iter().all(|step| step["role"] != "tool"),
            "{agent}"
        );
        assert!(lake.ok(&["show", &parent]).contains("\n│ sub-agent "));
    }
}

#[test]
fn turns_are_in_order_long_text_is_cut_and_control_characters_are_escaped() {
    let long = format!("\u{1b}[2J\u{9b}{}the end", "x".repeat(5_000));
    let line = |number: i64, role: &str, content: Value| json!({"type": role, "sessionId": "s-1", "uuid": format!("u{number}"), "timestamp": time(MORNING + number), "message": {"role": role, "content": content}});
    let mut reply = claude("s-1", 1, MORNING + 1, 5, "");
    let id = "toolu_0123456789abcdefghij";
    reply["message"]["content"] = json!([{"type": "text", "text": "Let me look."}, {"type": "tool_use", "id": id, "name": "Bash\r", "input": {"command": "ls"}}]);
    let log = [
        line(0, "user", json!("Why\u{7}?")),
        reply,
        line(
            3,
            "user",
            json!([{"type": "tool_result", "tool_use_id": id, "is_error": true, "content": long}]),
        ),
        claude("s-1", 2, MORNING + 4, 5, "It failed."),
        claude("s-2", 3, MORNING, 5, "Another run."),
    ];
    let lake = Lake::new();
    lake.write_lines("log.jsonl", log).ingest(&["log.jsonl"]);
    let kinds: Vec<Value> = steps(&lake.json(&["show", "s-1"]))
        .iter()
        .map(|step| step["type"].clone())
        .collect();
    assert_eq!(
        kinds,
        ["message", "message", "call", "tool_call", "message", "call"]
    );
    let [short, full] =
        [&["show", "s-1"][..], &["show", "s-1", "--full"]].map(|arguments| lake.ok(arguments));
    assert!(
        short.contains("failed, 2.0 s")
            && short.contains(r#"arguments: {"command":"ls"}"#)
            && short.contains("100 in, 5 out, $0.0004"),
        "{short}"
    );
    assert!(!short.contains("the end") && short.contains("--full") && full.contains("the end"));
    assert!(!full.contains(|c: char| c.is_control() && c != '\n'));
    lake.run(&["show", "s-"]).ends(1, "s-1, s-2");
    lake.run(&["show", "t"]).ends(1, "no run");
}
