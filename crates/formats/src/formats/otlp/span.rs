//! One span. [`spans`](crate::facts::spans) decides from its trace whether it is a call.

use std::borrow::Cow;

use base64::Engine;
use runlake_json::json::Json;
use runlake_json::time::Time;

use super::attributes::{Attributes, opened};
use super::dialects::{Field, NO_CALLS, OPERATIONS_BY_NAME, PROVIDER_SDKS, RUNNING_TOTALS};
use super::fields::Fields;
use super::usage::Usage;
use super::{messages, nanos, resource, usage};
use crate::common::calls::{mark_failed, tie_if_unnamed};
use crate::common::exchange::Exchange;
use crate::common::messages::remembered_prompt;

use crate::common::traced::{Tool, Traced};
use crate::facts::spans::{Role, node_id};
use crate::formats::{codex, litellm};
use crate::id::Id;
use crate::reader::{Head, Output};
use crate::rows::{Claim, Sighting, TieKind, Trust};
use crate::text::{SUMMARY_BYTES, TITLE_BYTES, clip};

const TOOLS: [&str; 3] = ["execute_tool", "tool", "ai.toolcall"];
/// These are calls of a model, even if they name none.
const MODEL_CALLS: [&str; 6] = [
    "chat",
    "chat_model",
    "llm",
    "generation",
    "generate_content",
    "text_completion",
];
/// It reads a stored response, whose counts are those of the call that made it.
const FETCH: &str = "fetch_response";

/// No request to a model ends sooner. A model's span that does, and has no counts, was answered from a cache.
const QUICKEST_MICROS: i64 = 5_000;

const AGENTS: [&str; 3] = ["invoke_agent", "invoke_workflow", "agent"];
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

/// The fields of a span, in OTLP's spelling, the console exporter's or MLflow's.
struct Spelled<'a> {
    json: Json<'a>,
    trace: Cow<'a, str>,
    id: Cow<'a, str>,
    parent: Option<Cow<'a, str>>,
    node: Id,
    name: Cow<'a, str>,
    scope: Cow<'a, str>,
    ended_at: Option<Time>,
    /// The status message, perhaps empty, of a span that failed.
    error: Option<String>,
    fields: Fields<'a>,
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

pub(super) fn trace_id(record: Json<'_>) -> Option<Cow<'_, str>> {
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
pub(super) fn node_named_by(record: Json) -> Option<Id> {
    Some(node_id(&trace_id(record)?, &hex_id(span_id(record))?))
}

pub(super) fn is_span(record: Json) -> bool {
    // Other tracers have a `span_id` and a `start_time` too.
    let marks: &[&str] = if record.get("span_id").exists() {
        &["start_time_unix_nano"]
    } else {
        &["scope", "startTimeUnixNano", "start_time"]
    };
    span_id(record).is_string() && record.first_of(marks).exists() && trace_id(record).is_some()
}

impl<'a> Spelled<'a> {
    fn new(json: Json<'a>) -> Self {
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
        let scope = json.get("scope").get("name").str().unwrap_or_default();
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
            parent: hex_id(json.first_of(&["parentSpanId", "parent_id", "parent_span_id"])),
            ended_at: nanos(json.first_of(&["endTimeUnixNano", "end_time", "end_time_unix_nano"])),
            error: has_failed.then(|| clip(&message(), SUMMARY_BYTES).into()),
            fields,
            name,
            scope,
        }
    }

    fn operation(&self) -> Option<String> {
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

    fn names_model(&self) -> bool {
        self.fields
            .get(Field::Model)
            .or(self.fields.get(Field::RequestedModel))
            .is_some()
    }

    fn role(&self, operation: Option<&str>) -> Role {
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
    fn is_named_after_prompt(&self) -> bool {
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

    fn is_of_provider_sdk(&self) -> bool {
        // The console exporter prints no scope.
        PROVIDER_SDKS.iter().any(|sdk| self.scope.starts_with(sdk))
            || self.name.starts_with("anthropic.messages.")
    }

    /// Whether a model's span without counts stands for a request all the same.
    fn made_request(&self, start: Option<Time>) -> bool {
        let micros = self.ended_at.zip(start).map(|(end, start)| end.0 - start.0);
        let is_instant = micros.is_some_and(|micros| (1..QUICKEST_MICROS).contains(&micros));
        let is_listed = NO_CALLS
            .iter()
            .any(|(scope, end)| self.scope.starts_with(scope) && self.name.ends_with(end));
        let has_reply = self.fields.get(Field::OutputMessages).is_some();
        (self.names_model() || has_reply) && !is_instant && (!is_listed || has_reply)
    }

    /// ADK has two spans of each call, one around the other, and the outer one may have counts that the inner lacks.
    fn outer_span(&self) -> Option<Id> {
        match &*self.scope {
            "gcp.vertex.agent" if self.name == "call_llm" => Some(self.node),
            "gcp.vertex.agent" => Some(node_id(&self.trace, self.parent.as_ref()?)),
            _ => None,
        }
    }

    /// Whether its counts are known to be those of other spans, whatever the trace has.
    fn only_restates(&self, role: Role, operation: Option<&str>) -> bool {
        let is_cached = self
            .fields
            .name(Field::ResponseId)
            .is_some_and(|id| litellm::is_cache_hit(&id))
            || self
                .fields
                .get(Field::CacheHit)
                .text()
                .is_some_and(|hit| hit.eq_ignore_ascii_case("true"));
        let is_running = RUNNING_TOTALS
            .iter()
            .any(|scope| self.scope.starts_with(scope));
        // CrewAI gives a crew only the total of its calls.
        let is_sum = self
            .fields
            .get(Field::RolledUp)
            .or(self.fields.get(Field::Total))
            .is_some()
            && !self.fields.has_counts();
        // LiteLLM has the provider's request and response on a span below that of the call.
        let is_copy = operation == Some(FETCH) || self.name == "raw_gen_ai_request";
        is_cached || is_copy || (role != Role::ModelCall && (is_running || is_sum))
    }

    fn sighting(
        &self,
        role: Role,
        operation: Option<&str>,
        process: Id,
        output: &mut Output,
    ) -> Option<Sighting> {
        let mut used = Usage::read(self.json, &self.fields, role == Role::ModelCall, output);
        if operation.is_some_and(|operation| MODEL_CALLS.contains(&operation))
            && self.error.is_none()
        {
            if used.tokens.output.is_none() {
                used.tokens = used
                    .tokens
                    .expecting_output(&usage::model(&self.fields).unwrap_or_default());
            }
            // Some write zeros where they were given no counts.
            if used.tokens.is_zero()
                && self
                    .fields
                    .get(Field::OutputMessages)
                    .or(self.fields.get(Field::Response))
                    .is_some()
            {
                used.tokens = Default::default();
            }
        }
        let tokens = used.tokens;
        let lacks_counts =
            role == Role::ModelCall && tokens.total().is_none() && self.error.is_none();
        let is_uncounted = lacks_counts && self.made_request(output.stamp.created_at);
        let has_failed = role == Role::ModelCall && tokens.is_zero() && self.error.is_some();
        if tokens.is_zero() && !is_uncounted && !has_failed {
            return None;
        }
        let mut sighting = usage::sighting(self.node, &self.fields, used, output);
        if has_failed {
            let kind = self
                .fields
                .get(Field::ErrorKind)
                .or(messages::in_events(self.json, "exception.type"));
            if sighting.model.is_none() {
                let request = opened(self.fields.get(Field::InputMessages));
                let model = output.measure_text("model", || {
                    request.json().get("model").name().map(String::from)
                });
                sighting.model = model.map(|model| output.intern(&model));
            }
            mark_failed(
                &mut sighting,
                self.fields.get(Field::Status),
                kind,
                self.error.as_deref().unwrap_or_default(),
                output,
            );
        }
        let source = if self.scope.is_empty() {
            &self.name
        } else {
            &self.scope
        };
        sighting.source = output.intern(&["otlp/", source].concat());
        sighting.trust = if self.is_of_provider_sdk() {
            Trust::Provider
        } else {
            Trust::Telemetry
        };
        // A gateway makes a trace of each request, while its log knows the session.
        let is_of_gateway = self.fields.name(Field::GatewayRoute).is_some();
        sighting.claim = if self.is_of_provider_sdk() || is_of_gateway || self.parent.is_none() {
            Claim::LoneSpan
        } else {
            Claim::Span
        };
        if role != Role::ModelCall {
            // An agent's span may bear the id of its last response, and its counts are not that response's.
            sighting.response_id = None;
            sighting.ties.0.retain(|tie| tie.kind != TieKind::WeakId);
        } else {
            sighting.link = self
                .outer_span()
                .zip(tokens.input)
                .map(|(outer, input)| outer.and(input.to_le_bytes()));
            tie_if_unnamed(&mut sighting, false);
        }
        // Its thread is named on a span above it, which may be missing.
        if self.name == "handle_responses" {
            codex::tie_to_any_thread(&mut sighting);
        }
        // Mastra has the reply on the span above.
        if self.scope.starts_with("@mastra/") && output.wants_rows() {
            sighting.alias = self
                .parent
                .as_ref()
                .map(|parent| node_id(&self.trace, parent));
        }
        // Langfuse keeps the ids of the spans that it is sent.
        sighting.ties.add(
            TieKind::Restatement,
            Id::of(&*self.trace),
            Id::of(&*self.id),
        );
        // Gemini CLI's spans have no counts, or not all of them.
        if is_uncounted || has_failed || (role == Role::ModelCall && self.scope == "gemini-cli") {
            usage::tie_by_time(&mut sighting, &self.fields);
        }
        let process = output.derive_from_text("process", || process);
        if process != Id::default() {
            sighting
                .ties
                .add(TieKind::Concurrent, process, Id::default());
        }
        // A span is one call. A second event with counts may be another, even if they are equal.
        let events = self.json.get("events").items();
        for event in events
            .filter(|event| Fields::new(Attributes::new(*event), "", "").has_counts())
            .skip(1)
        {
            let mut unread = Sighting::default();
            output.account_for(event, &mut unread);
            sighting.flags.add(unread.flags);
        }
        output.account_for(self.json, &mut sighting);
        Some(sighting)
    }
}

pub(super) fn read(record: Json, output: &mut Output) {
    let span = Spelled::new(record);
    let resource = resource::read(record, output);
    let session = span.fields.name(Field::Session);
    let end_user = span.fields.name(Field::EndUser);
    let user = end_user
        .clone()
        .or(span.fields.name(Field::User))
        .or(resource.user.as_deref().map(Cow::from));
    output.head(Head {
        key: Some(Cow::Borrowed(&span.trace)),
        run_id: Some(Cow::Borrowed(&span.trace)),
        record_type: Some("span".into()),
        created_at: nanos(record.first_of(&[
            "startTimeUnixNano",
            "start_time",
            "start_time_unix_nano",
        ])),
        labels: &[
            ("service", resource.service.as_deref()),
            (
                "session",
                session.as_deref().or(resource.session.as_deref()),
            ),
            ("user", user.as_deref()),
            ("end_user", end_user.as_deref()),
        ],
        ..Head::default()
    });
    output.stats.has_events_or_spans = true;
    let name = (!span.is_named_after_prompt()).then(|| span.name.clone());
    output.keep_names(span.fields.names().chain(name).chain([span.scope.clone()]));
    let operation = span.operation();
    let role = span.role(operation.as_deref());
    // What a chain, an agent or a tool was given and has returned repeats the calls around it.
    let is_known_wrapper = role != Role::ModelCall && operation.is_some();
    output.ledger.rules.skips_strings = is_known_wrapper;
    let mut sighting = None;
    if span.only_restates(role, operation.as_deref()) {
        output.pass_over(record);
    } else {
        sighting = span.sighting(role, operation.as_deref(), resource.process, output);
    }
    let fields = &span.fields;
    let is_agent = operation
        .as_deref()
        .is_some_and(|operation| AGENTS.contains(&operation));
    let mut prompt = messages::prompt(fields);
    if is_agent && output.wants_rows() && fields.get(Field::InputMessages).is_some() {
        let input = Exchange {
            input: messages::input(record, fields),
            ..Exchange::default()
        };
        prompt = remembered_prompt(input.prompt().map(Cow::from), output).or(prompt);
    }
    // Strands has the arguments and the result of a tool in two events.
    let (arguments, result) = if role == Role::Tool && output.wants_rows() {
        let arguments = fields
            .get(Field::ToolArguments)
            .or(fields.get(Field::InputMessages));
        let result = fields
            .get(Field::ToolResult)
            .or(fields.get(Field::Response))
            .or(fields.get(Field::OutputMessages));
        (
            arguments.or(messages::in_events(record, "content")),
            result.or(messages::in_events(record, "message")),
        )
    } else {
        Default::default()
    };
    // A result that is JSON in a string stays as the tool wrote it.
    let is_wrapped =
        result.is_object() || span.scope.starts_with("mlflow") || record.get("span_id").exists();
    let (arguments, unwrapped) = (
        opened(arguments),
        opened(if is_wrapped { result } else { Json::default() }),
    );
    let is_program = span.parent.is_none() && span.scope.ends_with(".dspy") && role == Role::Other;
    let traced = Traced {
        trace: &span.trace,
        id: &span.id,
        node: span.node,
        may_leave_trace: false,
        parent: span
            .parent
            .as_ref()
            .map(|parent| node_id(&span.trace, parent)),
        is_root: span.parent.is_none(),
        is_agent,
        is_plain: operation.is_none() && role == Role::Other,
        role,
        name: &span.name,
        ended_at: span.ended_at,
        error: span.error.as_deref(),
        session: session.as_deref(),
        model: output.name(fields.get(Field::ModelBelow)),
        prompt,
        tool: Tool {
            id: fields.get(Field::ToolCallId),
            name: fields.get(Field::ToolName).or(record.get("name")),
            arguments: arguments.json(),
            result: unwrapped.json().or(result),
        },
        has_reply_of_child: fields.get(Field::ReplyBelow).is_some(),
        has_own_exchange: is_program,
    };
    let wants_input = output.wants_rows();
    let exchange = || {
        if is_program {
            messages::of_program(record)
        } else {
            messages::exchange(record, fields, wants_input)
        }
    };
    traced.emit(sighting, exchange, output);
}
