//! The scene for the tests of the laws.

use serde_json::{Value, json};

use crate::scenes::{World, time};

fn event(kind: &str, seconds: i64, data: Value, world: &mut World) -> Value {
    json!({"type": kind, "data": data, "id": world.id(), "timestamp": time(seconds), "parentId": null})
}

fn start(session: &str, world: &mut World) -> Value {
    let data = json!({"sessionId": session, "context": {"cwd": "/example/forge"}});
    event("session.start", world.tick(), data, world)
}

/// A session whose calls are in its events, the database and spans, and one of an older version that has only its total.
pub fn write(world: &mut World) {
    let (session, trace) = (world.id(), world.id());
    let mut events = vec![start(&session, world)];
    let (mut rows, mut spans) = (Vec::new(), Vec::new());
    let (mut input, mut output, mut cached) = (0, 0, 0);
    for (call, number) in world.calls(true).into_iter().zip(1..) {
        (input, output, cached) = (
            input + call.input,
            output + call.output,
            cached + call.cached,
        );
        let (id, tool) = (format!("msg_{}", call.id), format!("toolu_{}", call.id));
        let usage = json!({"model": "gpt-4o", "apiCallId": id, "inputTokens": call.input, "outputTokens": call.output,
            "cacheReadTokens": call.cached, "accounting": {"sourceSessionId": session, "sequence": number}});
        let requests =
            json!([{"toolCallId": tool, "name": "bash", "arguments": {"command": "ls"}}]);
        for (kind, seconds, data) in [
            (
                "user.message",
                0,
                json!({"content": format!("Prompt {}", call.id)}),
            ),
            ("session.usage_record", 2, json!({"usage": usage})),
            (
                "assistant.message",
                2,
                json!({"content": "so", "apiCallId": id, "toolRequests": requests}),
            ),
            (
                "tool.execution_complete",
                3,
                json!({"toolCallId": tool, "success": true, "result": {"content": "<exited with exit code 0>"}}),
            ),
        ] {
            events.push(event(kind, call.start + seconds, data, world));
        }
        rows.push(json!({"type": "assistant_usage_event", "id": number, "session_id": session, "model": "gpt-4o", "input_tokens": call.input,
            "output_tokens": call.output, "cache_read_tokens": call.cached, "created_at": time(call.start + 2)}));
        let attributes = json!({"gen_ai.operation.name": "chat", "gen_ai.conversation.id": session, "gen_ai.request.model": "gpt-4o",
            "gen_ai.usage.input_tokens": call.input, "gen_ai.usage.output_tokens": call.output, "gen_ai.usage.cache_read.input_tokens": call.cached});
        spans.push(json!({"type": "span", "traceId": trace, "spanId": call.id[..16], "name": "chat gpt-4o", "startTime": [call.start, 0],
            "endTime": [call.start + 2, 0], "attributes": attributes, "instrumentationScope": {"name": "github.copilot"}}));
    }
    let metrics = |input, output, cached| json!({"gpt-4o": {"usage": {"inputTokens": input, "outputTokens": output, "cacheReadTokens": cached}}});
    let totals = json!({"modelMetrics": metrics(input, output, cached), "usageAccountingWatermarks": {&session: rows.len()}});
    events.push(event("session.shutdown", world.tick(), totals, world));
    world.logs.extend([events, rows]);
    world.add_shuffled(spans);

    let first = start(&world.id(), world);
    let call = world.call(true);
    let totals = json!({"modelMetrics": metrics(call.input, call.output, call.cached)});
    let last = event("session.shutdown", call.start + 2, totals, world);
    world.logs.push(vec![first, last]);
}
