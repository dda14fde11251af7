//! The scene for the tests of the laws.

use serde_json::json;

use crate::scenes::{World, event, time};

/// Messages that are written again and then checkpointed, and their log events.
pub fn write(world: &mut World) {
    let session = world.id();
    let mut log =
        vec![json!({"sessionId": session, "projectHash": "ab", "startTime": time(world.tick())})];
    let mut events = Vec::new();
    for call in world.calls(true) {
        let mut message = json!({"id": call.id, "timestamp": time(call.start), "type": "gemini", "content": "So.", "model": "gemini-2.5-pro", "tokens": null});
        log.push(message.clone());
        message["tokens"] = json!({"input": call.input, "cached": call.cached, "output": 1, "thoughts": call.output - 1});
        log.push(message.clone());
        message["toolCalls"] = json!([{"id": format!("ls__{}", call.id), "name": "ls", "args": {}, "status": "success", "timestamp": time(call.start + 1)}]);
        log.extend([message.clone(), json!({"$set": {"messages": [message]}})]);
        events.push(event("gemini-cli", call.start, json!({"event.name": "gemini_cli.api_response", "session.id": session, "model": "gemini-2.5-pro",
            "input_token_count": call.input, "cached_content_token_count": call.cached, "output_token_count": 1, "thoughts_token_count": call.output - 1})));
        events.push(event("gemini-cli", call.start + 1, json!({"event.name": "gemini_cli.tool_call", "session.id": session, "function_name": "ls"})));
    }
    world.logs.push(log);
    world.add_shuffled(events);
}
