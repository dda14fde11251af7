//! Logs of gateways, tracing services and further agents, each with another source that saw the same calls.

use serde_json::{Value, json};

use super::providers::completion;
use super::world::{Call, Span, World, event};
use crate::records::time;

fn asked(call: &Call) -> Value {
    json!([{"role": "user", "content": format!("Question {}", call.id)}])
}

/// Payloads, spend rows, cache hits, failures, and the application's own log of responses.
pub fn litellm(world: &mut World) {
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

/// Nested generations in an older table and an API page, whose trace has the user, and the spans that Langfuse was sent.
pub fn langfuse(world: &mut World) {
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

/// A wrapped client inside a model, perhaps without the chain between them, and runs that were exported while pending.
pub fn langsmith(world: &mut World) {
    let trace = world.id();
    let mut log = Vec::new();
    for call in world.calls(true) {
        let path = [trace.clone(), world.id(), world.id(), call.id.clone()];
        let run = |depth: usize, kind: &str| {
            let order: Vec<String> = path[..=depth]
                .iter()
                .map(|id| format!("20260720T080000000000Z{id}"))
                .collect();
            json!({"id": path[depth], "run_type": kind, "name": kind, "dotted_order": order.join("."), "start_time": time(call.start), "end_time": time(call.start + 2),
                "prompt_tokens": call.input, "completion_tokens": call.output, "prompt_token_details": {"cache_read": call.cached},
                "inputs": {"messages": asked(&call)}, "extra": json!({"metadata": {"ls_model_name": "gpt-4o", "thread_id": "thread-1"}}).to_string()})
        };
        let mut pending = run(3, "llm");
        for field in ["end_time", "prompt_tokens", "completion_tokens"] {
            pending[field].take();
        }
        log.extend([run(1, "llm"), json!({"runs": [run(3, "llm"), pending]})]);
        log.extend(world.maybe().then(|| run(2, "chain")));
    }
    world.add_shuffled(log);
}

/// Records from S3, the same inside CloudWatch's events, and an SDK's dump of the responses.
pub fn bedrock_logs(world: &mut World) {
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

/// Messages that are written again and then checkpointed, and their log events.
pub fn gemini_cli(world: &mut World) {
    let session = world.id();
    let mut log =
        vec![json!({"sessionId": session, "projectHash": "ab", "startTime": time(world.tick())})];
    let mut events = Vec::new();
    for call in world.calls(true) {
        let mut message = json!({"id": call.id, "timestamp": time(call.start), "type": "gemini", "content": "So.", "model": "gemini-2.5-pro", "tokens": null});
        log.push(message.clone());
        message["tokens"] = json!({"input": call.input, "cached": call.cached, "output": 1, "thoughts": call.output - 1});
        log.push(message.clone());
        message["toolCalls"] = json!([{"id": format!("ls__{}", call.id), "name": "ls", "args": {}, "status": "success", "timestamp": time(call.start + 1)}]);
        log.extend([message.clone(), json!({"$set": {"messages": [message]}})]);
        events.push(event("gemini-cli", call.start, json!({"event.name": "gemini_cli.api_response", "session.id": session, "model": "gemini-2.5-pro",
            "input_token_count": call.input, "cached_content_token_count": call.cached, "output_token_count": 1, "thoughts_token_count": call.output - 1})));
        events.push(event("gemini-cli", call.start + 1, json!({"event.name": "gemini_cli.tool_call", "session.id": session, "function_name": "ls"})));
    }
    world.logs.push(log);
    world.add_shuffled(events);
}

/// A message of several steps as files of their own, and in the export of a fork.
pub fn opencode(world: &mut World) {
    // The steps of a message differ, since each has more input than the one before.
    let calls: Vec<Call> = (0..world.up_to(3)).map(|_| world.call(true)).collect();
    let created = calls[0].start * 1_000;
    let mut copy = |start: i64| {
        let [session, id] = ["ses", "msg"].map(|kind| format!("{kind}_{}", world.id()));
        let step = |call: &Call| {
            json!({"id": format!("prt_{}", world.id()), "sessionID": session, "messageID": id, "type": "step-finish",
                "tokens": {"input": call.input - call.cached, "output": 1, "reasoning": call.output - 1, "cache": {"read": call.cached, "write": 0}}})
        };
        let parts: Vec<Value> = calls.iter().map(step).collect();
        let message = json!({"id": id, "sessionID": session, "role": "assistant", "modelID": "gpt-5", "time": {"created": created}, "tokens": parts[parts.len() - 1]["tokens"]});
        (
            json!({"id": session, "projectID": "global", "time": {"created": start}}),
            message,
            parts,
        )
    };
    let (session, message, mut files) = copy(created - 1_000);
    files.extend([session, message]);
    let (fork, message, parts) = copy(created + 60_000);
    world.add_shuffled(files);
    world.logs.push(vec![
        json!({"info": fork, "messages": [{"info": message, "parts": parts}]}),
    ]);
}
