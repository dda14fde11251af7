//! Small records of each format.

pub use runlake_formats::scenes::{MORNING, attributes, time};
use serde_json::{Value, json};

pub fn chat(id: impl ToString, model: &str, seconds: i64, input: i64, output: i64) -> Value {
    json!({"id": id.to_string(), "object": "chat.completion", "created": seconds, "model": model,
        "usage": {"prompt_tokens": input, "completion_tokens": output}})
}

/// A line of a Claude Code transcript, with 100 input tokens.
pub fn claude(session: &str, call: usize, seconds: i64, output: i64, text: &str) -> Value {
    json!({"type": "assistant", "parentUuid": null, "sessionId": session, "uuid": format!("line-{call}-{output}"),
        "timestamp": time(seconds), "requestId": format!("req-{call}"),
        "message": {"id": format!("msg-{call}"), "role": "assistant", "model": "claude-sonnet-4-5",
            "content": [{"type": "text", "text": text}], "usage": {"input_tokens": 100, "output_tokens": output}}})
}

/// An export request with one span.
pub fn span(id: &str, parent: &str, fields: Value) -> Value {
    let span = json!({"traceId": "ab12", "spanId": id, "parentSpanId": parent, "name": id,
        "startTimeUnixNano": format!("{MORNING}000000000"), "attributes": attributes(&fields)});
    json!({"resourceSpans": [{"resource": {}, "scopeSpans": [{"scope": {"name": "tracer"}, "spans": [span]}]}]})
}

/// Overlapping logs for `writers` writers, whose streamed copies disagree, and their true totals.
pub fn overlapping_logs(writers: usize, calls: usize) -> (Vec<Vec<Value>>, String) {
    let log = |writer: usize| {
        let own = (0..calls).filter(move |call| call % writers != writer);
        own.map(move |call| {
            claude(
                &format!("session-{}", call % 5),
                call,
                MORNING,
                1 + writer as i64,
                "text",
            )
        })
        .collect()
    };
    let largest = |call: usize| {
        if call % writers == writers - 1 {
            writers - 1
        } else {
            writers
        }
    };
    (
        (0..writers).map(log).collect(),
        format!(
            "{calls},{}",
            (0..calls).map(|call| 100 + largest(call)).sum::<usize>()
        ),
    )
}

/// A foundation_ai message without an id or a time.
pub fn said(role: &str, text: &str) -> Value {
    json!({"Conversation": {"message": {"role": role, "content": {"type": "text", "content": text}}}})
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, bytes).unwrap();
    encoder.finish().unwrap()
}
