//! The scene for the tests of the laws.

use serde_json::json;

use crate::scenes::{World, time};

/// A session whose calls are each written as a series of messages, as the crate does or as its docs do.
pub fn write(world: &mut World) {
    let has_ids = world.maybe();
    let mut log = Vec::new();
    for _ in 0..1 + world.up_to(3) {
        let call = world.call(true);
        let usage = json!({"input": call.input - call.cached, "cache_read": call.cached, "output": call.output});
        for place in 0..=world.up_to(3) {
            let text = format!("Part {place} of {}", call.id);
            let role = if place == 0 { "user" } else { "assistant" };
            let mut message = json!({"role": role, "content": {"type": "text", "content": text}});
            if place > 0 {
                message["model"] = json!("claude-sonnet-4-5");
                message["usage"] = usage.clone();
            }
            if has_ids {
                message["id"] = json!(world.id());
                message["timestamp"] = json!(time(call.start + place));
            }
            log.push(json!({"Conversation": {"message": message}}));
        }
    }
    world.logs.push(log);
}
