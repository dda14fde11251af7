//! A span's own fields, and the role that they give it.

use std::borrow::Cow;

use base64::Engine;
use runlake_json::json::Json;
use runlake_json::time::Time;

use crate::facts::spans::{Role, node_id};
use crate::formats::otlp::attributes::Attributes;
use crate::formats::otlp::dialects::{Field, OPERATIONS_BY_NAME};
use crate::formats::otlp::fields::Fields;
use crate::formats::otlp::{messages, nanos};
use crate::id::Id;
use crate::text::{SUMMARY_BYTES, TITLE_BYTES, clip};

const TOOLS: [&str; 3] = ["execute_tool", "tool", "ai.toolcall"];
/// These are calls of a model, even if they name none.
pub(super) const MODEL_CALLS: [&str; 6] = [
    "chat",
    "chat_model",
    "llm",
    "generation",
    "generate_content",
    "text_completion",
];
/// It reads a stored response, whose counts are those of the call that made it.
pub(super) const FETCH: &str = "fetch_response";

pub(super) const AGENTS: [&str; 3] = ["invoke_agent", "invoke_workflow", "agent"];
const OTHER_WRAPPERS: [&str; 15] = [
    "create_agent",
    "agent_step",
    "parser",
    FETCH,
    "chain",
    "workflow",
    "task",
    "retriever",
    "retrieval",
    "guardrail",
    "evaluator",
    "prompt",
    "span",
    "event",
    "interaction",
];

/// The fields of a span, in OTLP's spelling, the console exporter's, JavaScript's or MLflow's.
pub(super) struct Spelled<'a> {
    pub(super) json: Json<'a>,
    pub(super) trace: Cow<'a, str>,
    pub(super) id: Cow<'a, str>,
    pub(super) parent: Option<Cow<'a, str>>,
    pub(super) node: Id,
    pub(super) name: Cow<'a, str>,
    pub(super) scope: Cow<'a, str>,
    pub(super) ended_at: Option<Time>,
    /// The status message, perhaps empty, of a span that failed.
    pub(super) error: Option<String>,
    pub(super) fields: Fields<'a>,
}

/// An id in lower-case hex. The console exporter writes it with `0x`, and Tempo in base64.
fn hex_id(id: Json<'_>) -> Option<Cow<'_, str>> {
    let id = id.name()?;
    let is_plain = id.bytes().fold(true, |all, digit| {
        all & matches!(digit, b'0'..=b'9' | b'a'..=b'f')
    });
    let hex = if is_plain {
        id
    } else {
        respelled(id.trim_start_matches("0x")).into()
    };
    hex.bytes().any(|digit| digit != b'0').then_some(hex)
}

fn respelled(id: &str) -> String {
    let decoded = id
        .ends_with('=')
        .then(|| base64::prelude::BASE64_STANDARD.decode(id));
    match decoded {
        Some(Ok(bytes)) => bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
        _ if id.bytes().all(|digit| digit.is_ascii_hexdigit()) => id.to_ascii_lowercase(),
        _ => id.into(),
    }
}

pub(crate) fn trace_id(record: Json<'_>) -> Option<Cow<'_, str>> {
    hex_id(
        record
            .first_of(&["traceId", "trace_id"])
            .or(record.get("context").get("trace_id")),
    )
}

fn span_id(record: Json<'_>) -> Json<'_> {
    record
        .first_of(&["spanId", "span_id"])
        .or(record.get("context").get("span_id"))
}

/// The node of the span that a record is or, for a log event, was written in.
pub(crate) fn node_named_by(record: Json) -> Option<Id> {
    Some(node_id(&trace_id(record)?, &hex_id(span_id(record))?))
}

pub(crate) fn is_span(record: Json) -> bool {
    // Other tracers have a `span_id` and a `start_time` too.
    let marks: &[&str] = if record.get("span_id").exists() {
        &["start_time_unix_nano"]
    } else {
        &["scope", "startTimeUnixNano", "start_time"]
    };
    let is_marked =
        || record.first_of(marks).exists() || record.get("startTime").first().is_number();
    span_id(record).is_string() && is_marked() && trace_id(record).is_some()
}

impl<'a> Spelled<'a> {
    pub(super) fn new(json: Json<'a>) -> Self {
        let status = json.get("status");
        let code = status.first_of(&["code", "status_code"]);
        let has_failed =
            code.count() == Some(2) || code.is("STATUS_CODE_ERROR") || code.is("ERROR");
        let message = || {
            let stated = status.first_of(&["message", "description"]).text();
            stated
                .or_else(|| messages::in_events(json, "exception.message").text())
                .unwrap_or_default()
        };
        let name = json
            .get("name")
            .text_prefix(TITLE_BYTES)
            .unwrap_or("span".into());
        let scope = json
            .first_of(&["scope", "instrumentationScope"])
            .get("name")
            .str()
            .unwrap_or_default();
        let trace = trace_id(json).unwrap_or_default();
        let id = hex_id(span_id(json)).unwrap_or_default();
        let mut fields = Fields::new(Attributes::new(json), &scope, &name);
        if json.get("events").first().exists() && !fields.has_counts() {
            for event in json.get("events").items() {
                fields.add_event(Attributes::new(event));
            }
        }
        Self {
            json,
            node: node_id(&trace, &id),
            trace,
            id,
            parent: hex_id(
                json.first_of(&["parentSpanId", "parent_id", "parent_span_id"])
                    .or(json.get("parentSpanContext").get("spanId")),
            ),
            ended_at: nanos(json.first_of(&[
                "endTimeUnixNano",
                "end_time",
                "end_time_unix_nano",
                "endTime",
            ])),
            error: has_failed.then(|| clip(&message(), SUMMARY_BYTES).into()),
            fields,
            name,
            scope,
        }
    }

    pub(super) fn operation(&self) -> Option<String> {
        // Version 5 of the Vercel AI SDK may have it only as the span's name.
        let named = self.name.starts_with("ai.").then(|| self.name.clone());
        let listed = OPERATIONS_BY_NAME
            .iter()
            .find(|(name, _)| *name == self.name);
        let operation = self
            .fields
            .name(Field::Operation)
            .or(named)
            .or(listed.map(|(_, operation)| Cow::from(*operation)))
            .or_else(|| {
                let class = self.fields.name(Field::Component)?;
                Some(
                    if class.ends_with("Generator") {
                        "chat"
                    } else {
                        "task"
                    }
                    .into(),
                )
            })?;
        Some(operation.to_lowercase())
    }

    pub(super) fn names_model(&self) -> bool {
        self.fields
            .get(Field::Model)
            .or(self.fields.get(Field::RequestedModel))
            .is_some()
    }

    pub(super) fn role(&self, operation: Option<&str>) -> Role {
        let names_model = self.names_model();
        match operation {
            Some(operation) if TOOLS.contains(&operation) => Role::Tool,
            Some(operation)
                if AGENTS.contains(&operation) || OTHER_WRAPPERS.contains(&operation) =>
            {
                Role::Other
            }
            // Of `ai.generateText` and its `ai.generateText.doGenerate`, only the second is a request.
            Some(operation) if operation.starts_with("ai.") && !operation.contains(".do") => {
                Role::Other
            }
            Some(operation) if MODEL_CALLS.contains(&operation) => Role::ModelCall,
            Some(_) if names_model || self.fields.has_counts() => Role::ModelCall,
            None if names_model || self.name == "handle_responses" => Role::ModelCall,
            _ => Role::Other,
        }
    }

    /// CrewAI names an agent's span after its task, however short. Any other name that is a sentence may be a prompt too.
    pub(super) fn is_named_after_prompt(&self) -> bool {
        let is_sentence = self.name.split_whitespace().nth(3).is_some();
        if !is_sentence && !self.scope.contains("crewai") {
            return false;
        }
        match self.operation() {
            Some(operation) if TOOLS.contains(&&*operation) => false,
            Some(operation) if AGENTS.contains(&&*operation) => true,
            _ => is_sentence,
        }
    }
}
