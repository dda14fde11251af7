//! The scene for the tests of the laws.

use serde_json::{Value, json};

use crate::scenes::{World, completion};

pub fn write(world: &mut World) {
    streams(world);
    short_ids(world);
}

/// Chunks with running counts, and batch lines that repeat some of the calls.
pub fn streams(world: &mut World) {
    let mut stream = Vec::new();
    let mut batch = Vec::new();
    for call in world.calls(true) {
        let whole = completion(&format!("chatcmpl-{}", call.id), &call);
        let mut chunk = whole.clone();
        chunk["object"] = json!("chat.completion.chunk");
        chunk["choices"] = json!([{"delta": {"content": "so"}}]);
        let last = chunk.clone();
        chunk["usage"] = if world.maybe() {
            Value::Null
        } else {
            json!({"prompt_tokens": call.input, "completion_tokens": 1})
        };
        stream.extend([chunk.clone(), chunk, last]);
        if batch.is_empty() || world.maybe() {
            batch.push(json!({"id": world.id(), "custom_id": "request-1", "response": {"status_code": 200, "body": whole}}));
        }
    }
    world.logs.extend([stream, batch]);
}

/// A server that draws its ids from three numbers, with a second log of the same responses.
pub fn short_ids(world: &mut World) {
    let log: Vec<Value> = world
        .calls(false)
        .iter()
        .map(|call| completion(&format!("chatcmpl-{}", world.up_to(3)), call))
        .collect();
    world.logs.extend([log.clone(), log]);
}
