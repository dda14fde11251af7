//! The scene for the tests of the laws.

use serde_json::json;

use crate::scenes::{World, completion};

/// Records that no reader knows, of each shape, among responses.
pub fn write(world: &mut World) {
    let mut log = Vec::new();
    for call in world.calls(false) {
        log.extend([
            json!({"id": 1, "note": "again"}),
            json!({"timestamp": call.start, "max_tokens": 500}),
            json!({"id": world.id()}),
        ]);
        log.push(completion(&format!("chatcmpl-{}", call.id), &call));
    }
    world.logs.push(log);
}
