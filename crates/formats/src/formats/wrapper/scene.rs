//! The scene for the tests of the laws.

use serde_json::json;

use crate::scenes::{World, time};

/// Bedrock's records in the result of a search, as objects and as text, and each in a line of a program's own log.
pub fn write(world: &mut World) {
    let [mut results, mut lines] = [(); 2].map(|()| Vec::new());
    for call in world.calls(false) {
        let record = json!({"schemaType": "ModelInvocationLog", "timestamp": time(call.start), "requestId": call.id, "modelId": "amazon.nova-pro-v1:0",
            "input": {"inputTokenCount": call.input}, "output": {"outputTokenCount": call.output}});
        results.push(json!({"results": [[{"field": "@ptr", "value": call.id}, {"field": "@message", "value": record.to_string()}]]}));
        lines.push(json!({"id": world.id(), "shipper": "harbour", "hits": [{"_source": record}]}));
    }
    world.logs.extend([results, lines]);
}
