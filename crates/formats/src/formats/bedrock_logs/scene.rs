//! The scene for the tests of the laws.

use serde_json::json;

use crate::scenes::{World, time};

/// Records from S3, the same inside CloudWatch's events, and an SDK's dump of the responses.
pub fn write(world: &mut World) {
    let [mut records, mut events, mut dumps] = [(); 3].map(|()| Vec::new());
    for call in world.calls(true) {
        let body = json!({"stopReason": "end_turn", "output": {"message": {"role": "assistant", "content": [{"text": "So."}]}},
            "usage": {"inputTokens": call.input - call.cached, "cacheReadInputTokens": call.cached, "outputTokens": call.output}});
        let record = json!({"schemaType": "ModelInvocationLog", "timestamp": time(call.start), "requestId": call.id, "modelId": "amazon.nova-pro-v1:0",
            "identity": {"arn": "arn:aws:iam::111122223333:user/nightly"}, "requestMetadata": {"purpose": "tides and times"},
            "input": {"inputTokenCount": call.input - call.cached}, "output": {"outputTokenCount": call.output, "outputBodyJson": body}});
        events.push(json!({"logEvents": [{"message": record.to_string()}]}));
        records.push(record);
        let mut dump = body;
        dump["ResponseMetadata"] = json!({"RequestId": call.id});
        dumps.push(dump);
    }
    world.logs.extend([records, events, dumps]);
}
