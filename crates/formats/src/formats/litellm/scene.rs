//! The scene for the tests of the laws.

use serde_json::json;

use crate::scenes::{World, asked, completion, time};

/// Payloads, spend rows, cache hits, failures, and the application's own log of responses.
pub fn write(world: &mut World) {
    let [mut payloads, mut rows, mut responses] = [(); 3].map(|()| Vec::new());
    let session = world.id();
    let is_self_hosted = world.maybe();
    for call in world.calls(true) {
        let id = if is_self_hosted {
            "chatcmpl-1".into()
        } else {
            format!("chatcmpl-{}", call.id)
        };
        let response = completion(&id, &call);
        let metadata = json!({"usage_object": response["usage"], "user_api_key_team_alias": "maps", "litellm_call_id": call.id});
        let payload = json!({"id": id, "litellm_call_id": call.id, "session_id": session, "call_type": "acompletion", "status": "success",
            "startTime": call.start, "endTime": call.start + 2, "model": "gpt-4o", "response_cost": 0.5, "prompt_tokens": call.input,
            "completion_tokens": call.output, "metadata": metadata, "messages": asked(&call), "response": response});
        let mut other = payload.clone();
        other["response_cost"] = json!(0);
        other["litellm_call_id"] = json!(world.id());
        other["startTime"] = json!(call.start + 3);
        if world.maybe() {
            other["cache_hit"] = json!(true);
        } else {
            other["id"] = other["litellm_call_id"].clone();
            other["status"] = json!("failure");
            other["response"].take();
            other["error_information"] =
                json!({"error_code": "429", "error_class": "RateLimitError"});
        }
        payloads.extend([payload, other]);
        rows.push(json!({"data": [{"request_id": id, "session_id": session, "call_type": "acompletion", "startTime": time(call.start), "model": "gpt-4o",
            "spend": 0.5, "prompt_tokens": call.input, "completion_tokens": call.output, "cache_hit": "None", "metadata": metadata.to_string()}]}));
        responses.push(response);
    }
    world.logs.extend([payloads, rows, responses]);
}
