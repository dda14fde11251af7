//! The scene for the tests of the laws.

use serde_json::json;

use crate::scenes::World;

/// A task of the extension, and a session of the command line as it was after each reply.
pub fn write(world: &mut World) {
    let mut task = Vec::new();
    for call in world.calls(true) {
        let used = json!({"request": "<task>Oil the hinge</task>", "tokensIn": call.input - call.cached, "tokensOut": call.output,
            "cacheReads": call.cached, "cacheWrites": 0, "cost": 0.01});
        let model = json!({"providerId": "anthropic", "modelId": "claude-sonnet-4-5"});
        let entries = [
            ("user_feedback", format!("Prompt {}", call.id)),
            ("api_req_started", used.to_string()),
            (
                "tool",
                json!({"tool": "readFile", "path": "hinge.md"}).to_string(),
            ),
            ("command", "ls".into()),
            ("completion_result", "Done".into()),
        ];
        for ((kind, text), millis) in entries.into_iter().zip(0..) {
            task.push(json!({"ts": call.start * 1000 + millis, "type": "say", "say": kind, "text": text, "modelInfo": model}));
        }
    }
    world.logs.push(task);

    let session = world.id();
    let mut messages = Vec::new();
    for call in world.calls(true) {
        let (tool, time) = (format!("toolu_{}", call.id), call.start * 1000);
        let metrics = json!({"inputTokens": call.input, "outputTokens": call.output, "cacheReadTokens": call.cached});
        messages.extend([
            json!({"id": world.id(), "role": "user", "content": format!("Prompt {}", call.id), "ts": time}),
            json!({"id": world.id(), "role": "assistant", "content": [{"type": "tool_use", "id": tool, "name": "read_files", "input": {}}],
                "ts": time + 1, "modelInfo": {"id": "claude-sonnet-4-5", "provider": "anthropic"}, "metrics": metrics}),
            json!({"id": world.id(), "role": "user", "content": [{"type": "tool_result", "tool_use_id": tool, "content": "ok"}], "ts": time + 2}),
        ]);
        let file = json!({"version": 1, "agent": "lead", "sessionId": session, "messages": messages, "system_prompt": "4. Working Directory: /example/gate"});
        world.logs.push(vec![file]);
    }
}
