//! The scene for the tests of the laws.

use serde_json::json;

use crate::scenes::World;

/// Streams, and a second log with some of their final messages.
pub fn write(world: &mut World) {
    let mut stream = Vec::new();
    let mut finals = Vec::new();
    for _ in 0..1 + world.up_to(3) {
        let call = world.call(true);
        let message = |output: i64| {
            json!({"id": format!("msg_{}", call.id), "type": "message", "role": "assistant", "model": "claude-haiku-4-5", "content": [],
                "usage": {"input_tokens": call.input - call.cached, "cache_read_input_tokens": call.cached, "output_tokens": output}})
        };
        stream.push(json!({"type": "message_start", "message": message(1)}));
        stream.push(json!({"type": "ping"}));
        for _ in 0..world.up_to(3) {
            stream.push(json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "so"}}));
        }
        stream.push(json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": message(call.output)["usage"]}));
        stream.push(json!({"type": "message_stop"}));
        if finals.is_empty() || world.maybe() {
            finals.push(message(call.output));
        }
    }
    world.logs.extend([stream, finals]);
}
