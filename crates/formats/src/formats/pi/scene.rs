//! The scene for the tests of the laws.

use serde_json::json;

use crate::scenes::{World, time};

/// A session with tools, of whose replies some have the provider's id.
pub fn write(world: &mut World) {
    let header = json!({"type": "session", "version": 3, "id": world.id(), "timestamp": time(world.tick()), "cwd": "/example/mill"});
    let mut log = vec![header];
    let mut parent = None;
    for call in world.calls(true) {
        let usage = json!({"input": call.input - call.cached, "cacheRead": call.cached, "cacheWrite": 0, "output": call.output,
            "totalTokens": call.input + call.output, "cost": {"total": 0.01}});
        let request = json!({"type": "toolCall", "id": "call_0", "name": "bash", "arguments": {"command": "ls"}});
        let mut reply = json!({"role": "assistant", "content": [{"type": "text", "text": "so"}, request], "provider": "openai",
            "model": "gpt-4o", "usage": usage, "stopReason": "toolUse", "timestamp": call.start * 1000});
        if world.maybe() {
            reply["responseId"] = json!(format!("resp_{}", call.id));
        }
        let messages = [
            (
                0,
                json!({"role": "user", "content": format!("Prompt {}", call.id)}),
            ),
            (2, reply),
            (
                3,
                json!({"role": "toolResult", "toolCallId": "call_0", "toolName": "bash", "content": [{"type": "text", "text": "ok"}], "isError": false}),
            ),
        ];
        for (seconds, message) in messages {
            let id = world.id()[..8].to_owned();
            let parent = parent.replace(id.clone());
            log.push(json!({"type": "message", "id": id, "parentId": parent, "timestamp": time(call.start + seconds), "message": message}));
        }
    }
    world.logs.push(log);
}
