//! The scene for the tests of the laws.

use serde_json::json;

use crate::scenes::{World, time};

/// Snapshots of a run's state. The format has no calls.
pub fn write(world: &mut World) {
    let run = world.id();
    let snapshot = |step: i64| {
        let status = if step == 3 { "completed" } else { "running" };
        json!({"schema_version": 1, "type": "AgentState", "korchestrator_version": "0.1.0", "data": {"run_id": run, "objective": "Check the tides",
            "status": status, "superstep": step, "messages": [], "transaction_time": time(world.tick())}})
    };
    let log = (0..4).map(snapshot).collect();
    world.logs.push(log);
}
