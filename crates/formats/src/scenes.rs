//! Generated logs whose true totals are known, for the tests of the [laws](crate::reader::Format#laws).
//!
//! The folder of each format has a `scene.rs`. Its function `write` asks the [`World`] for some calls, and adds the
//! logs that a producer would have written of them. It may add other sources that saw the same calls.

use rand::prelude::*;
use serde_json::{Value, json};

/// 2026-07-20T08:00:00Z.
pub const MORNING: i64 = 1_784_534_400;

/// A call that was really made.
#[derive(Clone)]
pub struct Call {
    /// A strong id, to be given the provider's prefix.
    pub id: String,
    /// In seconds. It takes two.
    pub start: i64,
    /// The cache included.
    pub input: i64,
    pub cached: i64,
    pub output: i64,
}

/// The calls that were really made, and the logs that saw them.
pub struct World {
    random: StdRng,
    now: i64,
    calls: Vec<Call>,
    pub logs: Vec<Vec<Value>>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        // Shortly before midnight, so that logs cross from one hour and day into the next.
        Self {
            random: StdRng::seed_from_u64(seed),
            now: MORNING + 16 * 3_600 - 60,
            calls: Vec::new(),
            logs: Vec::new(),
        }
    }

    /// The number of calls, and their input, output and cache reads.
    pub fn truth(&self) -> (u64, i64, i64, i64) {
        let sum = |count: fn(&Call) -> i64| self.calls.iter().map(count).sum();
        (
            self.calls.len() as u64,
            sum(|call| call.input),
            sum(|call| call.output),
            sum(|call| call.cached),
        )
    }

    pub fn id(&mut self) -> String {
        format!("{:032x}", self.random.random::<u128>())
    }

    pub fn up_to(&mut self, most: i64) -> i64 {
        self.random.random_range(1..=most)
    }

    pub fn maybe(&mut self) -> bool {
        self.random.random()
    }

    pub fn tick(&mut self) -> i64 {
        self.now += self.random.random_range(5..15);
        self.now
    }

    pub fn call(&mut self, uses_cache: bool) -> Call {
        let cached = if uses_cache { self.up_to(50_000) } else { 0 };
        let call = Call {
            id: self.id(),
            start: self.tick(),
            input: cached + self.up_to(50_000),
            cached,
            output: 1 + self.up_to(4_000),
        };
        self.calls.push(call.clone());
        call
    }

    /// A few calls, of which some have the very counts of the one before.
    pub fn calls(&mut self, uses_cache: bool) -> Vec<Call> {
        let mut calls = vec![self.call(uses_cache)];
        for _ in 0..self.up_to(4) {
            if self.up_to(4) == 1 {
                let twin = Call {
                    id: self.id(),
                    start: self.tick(),
                    ..calls[calls.len() - 1].clone()
                };
                self.calls.push(twin.clone());
                calls.push(twin);
            } else {
                calls.push(self.call(uses_cache));
            }
        }
        calls
    }

    /// Spans and events reach their log in any order.
    pub fn add_shuffled(&mut self, mut log: Vec<Value>) {
        log.shuffle(&mut self.random);
        self.logs.push(log);
    }
}

/// An OTLP span.
pub struct Span<'a> {
    pub scope: &'a str,
    pub trace: &'a str,
    pub id: &'a str,
    pub parent: &'a str,
    pub seconds: (i64, i64),
}

impl Span<'_> {
    pub fn with(&self, name: &str, fields: Value) -> Value {
        let short = |id: &str| id[..id.len().min(16)].to_string();
        let span = json!({"traceId": self.trace, "spanId": short(self.id), "parentSpanId": short(self.parent), "name": name,
            "startTimeUnixNano": format!("{}000000000", self.seconds.0), "endTimeUnixNano": format!("{}000000000", self.seconds.1),
            "attributes": attributes(&fields)});
        json!({"resourceSpans": [{"resource": {}, "scopeSpans": [{"scope": {"name": self.scope}, "spans": [span]}]}]})
    }
}

/// An OTLP log event.
pub fn event(scope: &str, seconds: i64, fields: Value) -> Value {
    let event =
        json!({"timeUnixNano": format!("{seconds}000000000"), "attributes": attributes(&fields)});
    json!({"resourceLogs": [{"resource": {}, "scopeLogs": [{"scope": {"name": scope}, "logRecords": [event]}]}]})
}

/// A time in seconds, as RFC 3339.
pub fn time(seconds: i64) -> String {
    chrono::DateTime::from_timestamp(seconds, 0)
        .unwrap_or_default()
        .to_rfc3339()
}

/// An object as OTLP attributes.
pub fn attributes(fields: &Value) -> Vec<Value> {
    let wrapped = |(key, value): (&String, &Value)| match value {
        Value::Number(number) => json!({"key": key, "value": {"intValue": number.to_string()}}),
        other => json!({"key": key, "value": {"stringValue": other}}),
    };
    fields
        .as_object()
        .into_iter()
        .flatten()
        .map(wrapped)
        .collect()
}

/// OpenAI's response to `call`.
pub fn completion(id: &str, call: &Call) -> Value {
    json!({"id": id, "object": "chat.completion", "created": call.start, "model": "gpt-4o",
        "choices": [{"message": {"role": "assistant", "content": format!("Reply {}", call.id)}}],
        "usage": {"prompt_tokens": call.input, "completion_tokens": call.output, "prompt_tokens_details": {"cached_tokens": call.cached}}})
}

/// The messages that `call` was sent.
pub fn asked(call: &Call) -> Value {
    json!([{"role": "user", "content": format!("Question {}", call.id)}])
}
