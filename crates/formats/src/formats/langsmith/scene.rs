//! The scene for the tests of the laws.

use serde_json::json;

use crate::scenes::{World, asked, time};

/// A wrapped client inside a model, perhaps without the chain between them, and runs that were exported while pending.
pub fn write(world: &mut World) {
    let trace = world.id();
    let mut log = Vec::new();
    for call in world.calls(true) {
        let path = [trace.clone(), world.id(), world.id(), call.id.clone()];
        let run = |depth: usize, kind: &str| {
            let order: Vec<String> = path[..=depth]
                .iter()
                .map(|id| format!("20260720T080000000000Z{id}"))
                .collect();
            json!({"id": path[depth], "run_type": kind, "name": kind, "dotted_order": order.join("."), "start_time": time(call.start), "end_time": time(call.start + 2),
                "prompt_tokens": call.input, "completion_tokens": call.output, "prompt_token_details": {"cache_read": call.cached},
                "inputs": {"messages": asked(&call)}, "extra": json!({"metadata": {"ls_model_name": "gpt-4o", "thread_id": "thread-1"}}).to_string()})
        };
        let mut pending = run(3, "llm");
        for field in ["end_time", "prompt_tokens", "completion_tokens"] {
            pending[field].take();
        }
        log.extend([run(1, "llm"), json!({"runs": [run(3, "llm"), pending]})]);
        log.extend(world.maybe().then(|| run(2, "chain")));
    }
    world.add_shuffled(log);
}
