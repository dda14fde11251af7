//! The scene for the tests of the laws.

use serde_json::json;

use crate::scenes::{Call, Span, World, asked, time};

/// Nested generations in an older table and an API page, whose trace has the user, and the spans that Langfuse was sent.
pub fn write(world: &mut World) {
    let trace = world.id();
    let agent = world.id()[..16].to_string();
    let calls = world.calls(true);
    let observation = |id: &str, kind: &str, parent: &str, call: &Call| {
        json!({"id": id, "trace_id": trace, "project_id": "p", "type": kind, "name": "step", "parent_observation_id": parent,
            "start_time": time(call.start), "end_time": time(call.start + 2), "provided_model_name": "gpt-4o", "input": asked(call).to_string(), "output": "So.",
            "usage_details": {"input": call.input - call.cached, "input_cached_tokens": call.cached, "output": call.output}})
    };
    let mut log = vec![
        json!({"id": trace, "project_id": "p", "timestamp": time(calls[0].start), "environment": "default", "tags": [], "user_id": "user-1"}),
        observation(&agent, "AGENT", "", &calls[0]),
    ];
    let mut others = Vec::new();
    for call in &calls {
        let inner = observation(&call.id[..16], "GENERATION", &call.id[16..], call);
        let mut with_user = inner.clone();
        with_user["user_id"] = json!("user-1");
        log.extend([
            observation(&call.id[16..], "GENERATION", &agent, call),
            inner,
        ]);
        others.push(if world.maybe() {
            json!({"data": [with_user], "meta": {}})
        } else {
            let span = Span { scope: "langfuse-sdk", trace: &trace, id: &call.id, parent: &call.id[16..], seconds: (call.start, call.start + 2) };
            span.with("step", json!({"gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": call.input, "gen_ai.usage.output_tokens": call.output}))
        });
    }
    world.add_shuffled(log);
    world.add_shuffled(others);
}
