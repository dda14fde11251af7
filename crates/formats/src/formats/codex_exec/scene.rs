//! The scene for the tests of the laws.

use serde_json::json;

use crate::scenes::World;

/// The output of some jobs, each with one call.
pub fn write(world: &mut World) {
    for _ in 0..world.up_to(3) {
        let call = world.call(true);
        let item = |item| json!({"type": "item.completed", "item": item});
        let log = vec![
            json!({"type": "thread.started", "thread_id": world.id()}),
            json!({"type": "turn.started"}),
            item(
                json!({"id": "item_0", "type": "command_execution", "command": "ls", "aggregated_output": call.id, "exit_code": 0, "status": "completed"}),
            ),
            item(
                json!({"id": "item_1", "type": "agent_message", "text": format!("Reply {}", call.id)}),
            ),
            json!({"type": "turn.completed", "usage": {"input_tokens": call.input, "cached_input_tokens": call.cached, "output_tokens": call.output}}),
        ];
        world.logs.push(log);
    }
}
