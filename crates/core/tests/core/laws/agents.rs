//! Logs of agents, with the telemetry that sees the same calls.

use serde_json::{Value, json};

use super::providers::completion;
use super::world::{Call, Span, World, event};
use crate::records::time;

/// A transcript, a resumed session that copies its start, spans and log events.
pub fn claude_code(world: &mut World) {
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

/// A thread, a fork that replays it and goes on, and their log events.
pub fn codex(world: &mut World) {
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
        log.extend(
            history
                .iter()
                .map(|old| line(begun, old["type"].as_str().unwrap(), old["payload"].clone())),
        );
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

/// An agent span that sums its calls, two instrumentations of each call, and the raw responses.
pub fn traced_agent(world: &mut World) {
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

/// The events of a few runs of one structure.
pub fn griptape(world: &mut World) {
    let structure = world.id();
    let mut log = Vec::new();
    for _ in 0..world.up_to(3) {
        let artifact =
            |id: String| json!({"type": "TextArtifact", "value": format!("Text {id}"), "id": id});
        let input = artifact(world.id());
        log.push(json!({"type": "StartStructureRunEvent", "id": world.id(), "timestamp": world.tick(), "meta": {}, "structure_id": structure, "input_task_input": input}));
        for call in world.calls(false) {
            log.push(json!({"type": "FinishPromptEvent", "id": call.id, "timestamp": call.start, "meta": {}, "model": "gpt-4o", "result": "so",
                "input_token_count": call.input, "output_token_count": call.output}));
        }
        log.push(json!({"type": "FinishStructureRunEvent", "id": world.id(), "timestamp": world.tick(), "meta": {}, "structure_id": structure,
            "output_task_input": input, "output_task_output": artifact(world.id())}));
    }
    world.logs.push(log);
}

/// A session whose calls are each written as a series of messages, as the crate does or as its docs do.
pub fn foundation_ai(world: &mut World) {
    let has_ids = world.maybe();
    let mut log = Vec::new();
    for _ in 0..1 + world.up_to(3) {
        let call = world.call(true);
        let usage = json!({"input": call.input - call.cached, "cache_read": call.cached, "output": call.output});
        for place in 0..=world.up_to(3) {
            let text = format!("Part {place} of {}", call.id);
            let role = if place == 0 { "user" } else { "assistant" };
            let mut message = json!({"role": role, "content": {"type": "text", "content": text}});
            if place > 0 {
                message["model"] = json!("claude-sonnet-4-5");
                message["usage"] = usage.clone();
            }
            if has_ids {
                message["id"] = json!(world.id());
                message["timestamp"] = json!(time(call.start + place));
            }
            log.push(json!({"Conversation": {"message": message}}));
        }
    }
    world.logs.push(log);
}

/// Snapshots of a run's state. The format has no calls.
pub fn korchestrator(world: &mut World) {
    let run = world.id();
    let snapshot = |step: i64| {
        let status = if step == 3 { "completed" } else { "running" };
        json!({"schema_version": 1, "type": "AgentState", "korchestrator_version": "0.1.0", "data": {"run_id": run, "objective": "Check the tides",
            "status": status, "superstep": step, "messages": [], "transaction_time": time(world.tick())}})
    };
    let log = (0..4).map(snapshot).collect();
    world.logs.push(log);
}
