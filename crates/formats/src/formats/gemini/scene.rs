//! The scene for the tests of the laws.

use serde_json::json;

use crate::scenes::{World, time};

/// Streams whose chunks each have the counts so far.
pub fn write(world: &mut World) {
    let mut log = Vec::new();
    for call in world.calls(true) {
        let chunk = |output: i64| {
            json!({"responseId": call.id, "modelVersion": "gemini-2.5-flash", "createTime": time(call.start),
                "candidates": [{"content": {"role": "model", "parts": [{"text": "so"}]}}],
                "usageMetadata": {"promptTokenCount": call.input, "cachedContentTokenCount": call.cached, "candidatesTokenCount": output}})
        };
        log.extend([chunk(1), chunk(call.output)]);
    }
    world.logs.push(log);
}
