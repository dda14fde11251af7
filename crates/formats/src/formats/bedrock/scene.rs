//! The scene for the tests of the laws.

use serde_json::json;

use crate::scenes::World;

/// Responses with no time, and with or without the id of their request.
pub fn write(world: &mut World) {
    let has_ids = world.maybe();
    let mut log = Vec::new();
    for call in world.calls(true) {
        let mut response = json!({"stopReason": "end_turn", "output": {"message": {"role": "assistant", "content": [{"text": format!("Reply {}", call.id)}]}},
            "usage": {"inputTokens": call.input - call.cached, "cacheReadInputTokens": call.cached, "outputTokens": call.output}});
        if has_ids {
            response["ResponseMetadata"] = json!({"RequestId": call.id});
        }
        log.push(response);
    }
    world.logs.push(log);
}
