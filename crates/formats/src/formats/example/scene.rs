//! The scene for the tests of the laws.

use serde_json::json;

use crate::scenes::{World, time};

/// A session of prompts and replies.
pub fn write(world: &mut World) {
    let session = world.id();
    let mut log = Vec::new();
    for call in world.calls(true) {
        let (fresh, cached) = (call.input - call.cached, call.cached);
        log.push(json!({
            "tidewater": 1, "id": world.id(), "session": session, "time": time(call.start),
            "role": "user", "text": "When is high tide?",
        }));
        log.push(json!({
            "tidewater": 1, "id": call.id, "session": session, "time": time(call.start + 2),
            "role": "assistant", "text": "At six.", "model": "gpt-4o",
            "tokens": {"fresh": fresh, "cached": cached, "output": call.output},
        }));
    }
    world.logs.push(log);
}
