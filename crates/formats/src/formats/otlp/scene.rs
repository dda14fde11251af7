//! The scene for the tests of the laws.

use serde_json::json;

use crate::scenes::{Call, Span, World, completion};

/// An agent span that sums its calls, two instrumentations of each call, and the raw responses.
pub fn write(world: &mut World) {
    let trace = world.id();
    let agent = world.id();
    let calls = world.calls(true);
    let counts = |calls: &[Call], operation: &str| {
        let sum = |count: fn(&Call) -> i64| calls.iter().map(count).sum::<i64>();
        json!({"gen_ai.operation.name": operation, "gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": sum(|call| call.input),
            "gen_ai.usage.cache_read.input_tokens": sum(|call| call.cached), "gen_ai.usage.output_tokens": sum(|call| call.output)})
    };
    let whole = (calls[0].start, calls[calls.len() - 1].start + 2);
    let mut spans = vec![
        Span {
            scope: "framework",
            trace: &trace,
            id: &agent,
            parent: "",
            seconds: whole,
        }
        .with("invoke_agent", counts(&calls, "invoke_agent")),
    ];
    let mut responses = Vec::new();
    for call in &calls {
        let outer = Span {
            scope: "framework",
            trace: &trace,
            id: &call.id,
            parent: &agent,
            seconds: (call.start, call.start + 2),
        };
        spans.push(outer.with("chat", counts(std::slice::from_ref(call), "chat")));
        let response = format!("chatcmpl-{}", call.id);
        let mut fields = counts(std::slice::from_ref(call), "chat");
        fields["gen_ai.response.id"] = json!(response);
        // The SDK's span is the framework's child, or its sibling where the context was not handed on.
        let parent = if world.maybe() { &call.id } else { &agent };
        spans.push(
            Span {
                scope: "sdk",
                id: &world.id(),
                parent,
                ..outer
            }
            .with("chat", fields),
        );
        responses.push(completion(&response, call));
    }
    world.add_shuffled(spans);
    world.logs.push(responses);
}
