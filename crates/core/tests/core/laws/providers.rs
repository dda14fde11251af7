//! Logs of providers' own responses.

use serde_json::{Value, json};

use super::world::{Call, World};
use crate::records::time;

pub fn completion(id: &str, call: &Call) -> Value {
    json!({"id": id, "object": "chat.completion", "created": call.start, "model": "gpt-4o",
        "choices": [{"message": {"role": "assistant", "content": format!("Reply {}", call.id)}}],
        "usage": {"prompt_tokens": call.input, "completion_tokens": call.output, "prompt_tokens_details": {"cached_tokens": call.cached}}})
}

/// Streams, and a second log with some of their final messages.
pub fn anthropic_streams(world: &mut World) {
    let mut stream = Vec::new();
    let mut finals = Vec::new();
    for _ in 0..1 + world.up_to(3) {
        let call = world.call(true);
        let message = |output: i64| {
            json!({"id": format!("msg_{}", call.id), "type": "message", "role": "assistant", "model": "claude-haiku-4-5", "content": [],
                "usage": {"input_tokens": call.input - call.cached, "cache_read_input_tokens": call.cached, "output_tokens": output}})
        };
        stream.push(json!({"type": "message_start", "message": message(1)}));
        stream.push(json!({"type": "ping"}));
        for _ in 0..world.up_to(3) {
            stream.push(json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "so"}}));
        }
        stream.push(json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": message(call.output)["usage"]}));
        stream.push(json!({"type": "message_stop"}));
        if finals.is_empty() || world.maybe() {
            finals.push(message(call.output));
        }
    }
    world.logs.extend([stream, finals]);
}

/// Chunks with running counts, and batch lines that repeat some of the calls.
pub fn openai_streams(world: &mut World) {
    let mut stream = Vec::new();
    let mut batch = Vec::new();
    for call in world.calls(true) {
        let whole = completion(&format!("chatcmpl-{}", call.id), &call);
        let mut chunk = whole.clone();
        chunk["object"] = json!("chat.completion.chunk");
        chunk["choices"] = json!([{"delta": {"content": "so"}}]);
        let last = chunk.clone();
        chunk["usage"] = if world.maybe() {
            Value::Null
        } else {
            json!({"prompt_tokens": call.input, "completion_tokens": 1})
        };
        stream.extend([chunk.clone(), chunk, last]);
        if batch.is_empty() || world.maybe() {
            batch.push(json!({"id": world.id(), "custom_id": "request-1", "response": {"status_code": 200, "body": whole}}));
        }
    }
    world.logs.extend([stream, batch]);
}

/// A server that draws its ids from three numbers, with a second log of the same responses.
pub fn short_ids(world: &mut World) {
    let log: Vec<Value> = world
        .calls(false)
        .iter()
        .map(|call| completion(&format!("chatcmpl-{}", world.up_to(3)), call))
        .collect();
    world.logs.extend([log.clone(), log]);
}

/// Streams whose chunks each have the counts so far.
pub fn gemini(world: &mut World) {
    let mut log = Vec::new();
    for call in world.calls(true) {
        let chunk = |output: i64| {
            json!({"responseId": call.id, "modelVersion": "gemini-2.5-flash", "createTime": time(call.start),
                "candidates": [{"content": {"role": "model", "parts": [{"text": "so"}]}}],
                "usageMetadata": {"promptTokenCount": call.input, "cachedContentTokenCount": call.cached, "candidatesTokenCount": output}})
        };
        log.extend([chunk(1), chunk(call.output)]);
    }
    world.logs.push(log);
}

/// Responses with no time, and with or without the id of their request.
pub fn bedrock(world: &mut World) {
    let has_ids = world.maybe();
    let mut log = Vec::new();
    for call in world.calls(true) {
        let mut response = json!({"stopReason": "end_turn", "output": {"message": {"role": "assistant", "content": [{"text": format!("Reply {}", call.id)}]}},
            "usage": {"inputTokens": call.input - call.cached, "cacheReadInputTokens": call.cached, "outputTokens": call.output}});
        if has_ids {
            response["ResponseMetadata"] = json!({"RequestId": call.id});
        }
        log.push(response);
    }
    world.logs.push(log);
}

/// Records that no reader knows, of each shape, among responses.
pub fn plain_json(world: &mut World) {
    let mut log = Vec::new();
    for call in world.calls(false) {
        log.extend([
            json!({"id": 1, "note": "again"}),
            json!({"timestamp": call.start, "max_tokens": 500}),
            json!({"id": world.id()}),
        ]);
        log.push(completion(&format!("chatcmpl-{}", call.id), &call));
    }
    world.logs.push(log);
}
