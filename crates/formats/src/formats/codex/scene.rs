//! The scene for the tests of the laws.

use serde_json::{Value, json};

use crate::scenes::{World, event, time};

/// A thread, a fork that replays it and goes on, and their log events.
pub fn write(world: &mut World) {
    let line = |seconds: i64, kind: &str, payload: Value| json!({"timestamp": time(seconds), "type": kind, "payload": payload});
    let usage = |[input, cached, output]: [i64; 3]| json!({"input_tokens": input, "cached_input_tokens": cached, "output_tokens": output, "total_tokens": input + output});
    let mut total = [0; 3];
    let mut history = Vec::<Value>::new();
    let mut parent = Value::Null;
    let mut events = Vec::new();
    for _ in 0..2 {
        let thread = world.id();
        let begun = world.tick();
        let mut log = vec![line(
            begun,
            "session_meta",
            json!({"id": thread, "cwd": "/example/harbor", "model_provider": "openai", "forked_from_id": parent}),
        )];
        log.extend(history.iter().map(|old| {
            line(
                begun,
                old["type"].as_str().unwrap_or_default(),
                old["payload"].clone(),
            )
        }));
        for call in world.calls(true) {
            let last = [call.input, call.cached, call.output];
            total = std::array::from_fn(|part| total[part] + last[part]);
            let count = json!({"type": "token_count", "info": {"total_token_usage": usage(total), "last_token_usage": usage(last)}});
            log.push(line(
                call.start,
                "turn_context",
                json!({"model": "gpt-5-codex"}),
            ));
            log.push(line(
                call.start,
                "event_msg",
                json!({"type": "user_message", "message": format!("Prompt {}", call.id)}),
            ));
            log.extend(
                (0..world.up_to(2))
                    .map(|repeat| line(call.start + 2 + repeat, "event_msg", count.clone())),
            );
            events.push(event("codex_otel.log_only", call.start + 2, json!({"event.name": "codex.sse_event", "event.kind": "response.completed",
                "conversation.id": thread, "model": "gpt-5-codex", "input_token_count": call.input, "cached_token_count": call.cached, "output_token_count": call.output})));
        }
        history = log.clone();
        parent = json!(thread);
        world.logs.push(log);
    }
    if world.maybe() {
        world.add_shuffled(events);
    }
}
