//! The scene for the tests of the laws.

use serde_json::{Value, json};

use crate::scenes::{Call, World};

/// A message of several steps as files of their own, and in the export of a fork.
pub fn write(world: &mut World) {
    // The steps of a message differ, since each has more input than the one before.
    let calls: Vec<Call> = (0..world.up_to(3)).map(|_| world.call(true)).collect();
    let created = calls[0].start * 1_000;
    let mut copy = |start: i64| {
        let [session, id] = ["ses", "msg"].map(|kind| format!("{kind}_{}", world.id()));
        let step = |call: &Call| {
            json!({"id": format!("prt_{}", world.id()), "sessionID": session, "messageID": id, "type": "step-finish",
                "tokens": {"input": call.input - call.cached, "output": 1, "reasoning": call.output - 1, "cache": {"read": call.cached, "write": 0}}})
        };
        let parts: Vec<Value> = calls.iter().map(step).collect();
        let message = json!({"id": id, "sessionID": session, "role": "assistant", "modelID": "gpt-5", "time": {"created": created}, "tokens": parts[parts.len() - 1]["tokens"]});
        (
            json!({"id": session, "projectID": "global", "time": {"created": start}}),
            message,
            parts,
        )
    };
    let (session, message, mut files) = copy(created - 1_000);
    files.extend([session, message]);
    let (fork, message, parts) = copy(created + 60_000);
    world.add_shuffled(files);
    world.logs.push(vec![
        json!({"info": fork, "messages": [{"info": message, "parts": parts}]}),
    ]);
}
