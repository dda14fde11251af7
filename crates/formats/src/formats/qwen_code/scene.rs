//! The scene for the tests of the laws.

use serde_json::{Value, json};

use crate::scenes::{World, time};

/// A session with tools, with or without telemetry, and a fork that copies it.
pub fn write(world: &mut World) {
    let (session, has_telemetry) = (world.id(), world.maybe());
    let mut log = Vec::new();
    for call in world.calls(true) {
        let tool = format!("call_{}", call.id);
        let total = call.input + call.output;
        let mut add = |kind: &str, seconds: i64, mut line: Value| {
            line["type"] = json!(kind);
            line["uuid"] = json!(world.id());
            line["sessionId"] = json!(session);
            line["cwd"] = json!("/example/kiln");
            line["timestamp"] = json!(time(call.start + seconds));
            log.push(line);
        };
        add(
            "user",
            0,
            json!({"message": {"role": "user", "parts": [{"text": format!("Prompt {}", call.id)}]}}),
        );
        if has_telemetry {
            let event = json!({"event.name": "qwen-code.api_response", "response_id": format!("chatcmpl-{}", call.id), "model": "qwen3-coder-plus",
                "input_token_count": call.input, "output_token_count": call.output, "cached_content_token_count": call.cached,
                "thoughts_token_count": 1, "total_token_count": total});
            add(
                "system",
                2,
                json!({"subtype": "ui_telemetry", "systemPayload": {"uiEvent": event}}),
            );
        }
        let parts = json!([{"text": "Hm", "thought": true}, {"functionCall": {"id": tool, "name": "run_shell_command", "args": {"command": "ls"}}}]);
        let usage = json!({"promptTokenCount": call.input, "candidatesTokenCount": call.output, "cachedContentTokenCount": call.cached,
            "thoughtsTokenCount": 1, "totalTokenCount": total});
        add(
            "assistant",
            2,
            json!({"model": "qwen3-coder-plus", "message": {"role": "model", "parts": parts}, "usageMetadata": usage}),
        );
        let response = json!({"id": tool, "name": "run_shell_command", "response": {"output": "Exit Code: 0"}});
        add(
            "tool_result",
            3,
            json!({"message": {"role": "user", "parts": [{"functionResponse": response}]}, "toolCallResult": {"status": "success"}}),
        );
    }
    let fork = world.id();
    let mut copy = log.clone();
    for line in &mut copy {
        line["sessionId"] = json!(fork);
        line["forkedFrom"] = json!({"sessionId": session, "messageUuid": line["uuid"]});
    }
    world.logs.extend([log, copy]);
}
