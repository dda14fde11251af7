//! The scene for the tests of the laws.

use serde_json::{Value, json};

use crate::scenes::{Span, World, event, time};

/// A transcript, a resumed session that copies its start, spans and log events.
pub fn write(world: &mut World) {
    let session = world.id();
    let trace = world.id();
    let mut transcript = Vec::new();
    let mut spans = Vec::new();
    let mut events = Vec::new();
    for call in world.calls(true) {
        let [message, request, tool] =
            ["msg_", "req_", "toolu_"].map(|prefix| format!("{prefix}{}", call.id));
        let mut line = |kind: &str, seconds: i64, message: Value| json!({"type": kind, "uuid": world.id(), "sessionId": session, "cwd": "/example/harbor", "timestamp": time(seconds), "message": message});
        transcript.push(line(
            "user",
            call.start,
            json!({"role": "user", "content": format!("Prompt {}", call.id)}),
        ));
        for (output, block) in [
            (1, json!({"type": "text", "text": "so"})),
            (
                call.output,
                json!({"type": "tool_use", "id": tool, "name": "Bash", "input": {}}),
            ),
        ] {
            let usage = json!({"input_tokens": call.input - call.cached, "cache_read_input_tokens": call.cached, "output_tokens": output});
            let mut reply = line(
                "assistant",
                call.start + 1,
                json!({"id": message, "role": "assistant", "model": "claude-sonnet-4-5", "content": [block], "usage": usage}),
            );
            reply["requestId"] = json!(request);
            transcript.push(reply);
        }
        transcript.push(line("user", call.start + 3, json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": tool, "content": "ok"}]})));

        let mut fields = json!({"session.id": session, "model": "claude-sonnet-4-5", "input_tokens": call.input - call.cached,
            "cache_read_tokens": call.cached, "output_tokens": call.output});
        // Older releases send no request id.
        if world.maybe() {
            fields["request_id"] = json!(request);
        }
        let span = Span {
            scope: "com.anthropic.claude_code.tracing",
            trace: &trace,
            id: &call.id,
            parent: "",
            seconds: (call.start, call.start + 2),
        };
        spans.push(span.with("claude_code.llm_request", fields.clone()));
        fields["event.name"] = json!("api_request");
        events.push(event(
            "com.anthropic.claude_code.events",
            call.start + 2,
            fields,
        ));
    }
    let resumed = world.id();
    let mut copy = transcript[..world.up_to(transcript.len() as i64) as usize].to_vec();
    for line in &mut copy {
        line["sessionId"] = json!(resumed);
    }
    world.logs.extend([transcript, copy]);
    world.add_shuffled(spans);
    world.add_shuffled(events);
}
