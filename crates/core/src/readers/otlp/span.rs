//! One span. [`spans`](crate::resolve::facts::spans) decides from its trace whether it is a call.

use std::borrow::Cow;

use base64::Engine;
use runlake_models::json::Json;

use super::attributes::Attributes;
use super::dialects::{Field, Fields, PROVIDER_SDKS};
use super::messages::{self, Said};
use super::{event, nanos, usage};
use crate::id::{Id, is_strong};
use crate::readers::tokens::Tokens;
use crate::readers::{Head, Output};
use crate::resolve::WORST_RANK;
use crate::resolve::facts::spans::{Role, Span, node_id};
use crate::schema::{Claim, Message, Presence, Sighting, TieKind, ToolCall, Trust};
use crate::store::Row;
use crate::text::{SUMMARY_BYTES, TITLE_BYTES, clip, counted};
use crate::time::Time;

const TOOLS: [&str; 3] = ["execute_tool", "tool", "ai.toolcall"];
const AGENTS: [&str; 3] = ["invoke_agent", "invoke_workflow", "agent"];
const OTHER_WRAPPERS: [&str; 12] = [
    "create_agent",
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
/// What frameworks call every trace.
const STOCK_NAMES: [&str; 3] = ["Agent workflow", "LangGraph", "agent run"];
/// The resource attributes that together tell one process from another.
const PROCESS: [&str; 4] = [
    "service.instance.id",
    "process.pid",
    "host.name",
    "service.name",
];

/// The fields of a span, in OTLP's spelling or the console exporter's.
struct Spelled<'a> {
    json: Json<'a>,
    trace: String,
    id: String,
    parent: Option<String>,
    name: Cow<'a, str>,
    scope: Cow<'a, str>,
    ended_at: Option<Time>,
    /// The status message, perhaps empty, of a span that failed.
    error: Option<String>,
    fields: Fields<'a>,
}

/// An id in lower-case hex. The console exporter writes it with `0x`, and Tempo in base64.
fn hex_id(id: Json) -> Option<String> {
    let id = id.name()?;
    let id = id.trim_start_matches("0x");
    let hex = match base64::prelude::BASE64_STANDARD.decode(id) {
        Ok(bytes) if id.ends_with('=') => bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
        _ if id.bytes().all(|digit| digit.is_ascii_hexdigit()) => id.to_ascii_lowercase(),
        _ => id.into(),
    };
    hex.bytes().any(|digit| digit != b'0').then_some(hex)
}

pub(super) fn trace_id(record: Json) -> Option<String> {
    hex_id(
        record
            .get("traceId")
            .or(record.get("context").get("trace_id")),
    )
}

fn span_id(record: Json<'_>) -> Json<'_> {
    record
        .get("spanId")
        .or(record.get("context").get("span_id"))
}

pub(super) fn is_span(record: Json) -> bool {
    span_id(record).is_string()
        && record
            .first_of(&["scope", "startTimeUnixNano", "start_time"])
            .exists()
        && trace_id(record).is_some()
}

impl<'a> Spelled<'a> {
    fn new(json: Json<'a>) -> Self {
        let status = json.get("status");
        let code = status.first_of(&["code", "status_code"]);
        let has_failed =
            code.count() == Some(2) || code.is("STATUS_CODE_ERROR") || code.is("ERROR");
        let message = || {
            status
                .first_of(&["message", "description"])
                .text()
                .unwrap_or_default()
        };
        let name = json
            .get("name")
            .text_prefix(TITLE_BYTES)
            .unwrap_or("span".into());
        let scope = json.get("scope").get("name").str().unwrap_or_default();
        Self {
            json,
            trace: trace_id(json).unwrap_or_default(),
            id: hex_id(span_id(json)).unwrap_or_default(),
            parent: hex_id(json.first_of(&["parentSpanId", "parent_id"])),
            ended_at: nanos(json.first_of(&["endTimeUnixNano", "end_time"])),
            error: has_failed.then(|| clip(&message(), SUMMARY_BYTES).into()),
            fields: Fields::new(Attributes::of(json), &scope, &name),
            name,
            scope,
        }
    }

    fn operation(&self) -> Option<String> {
        // Version 5 of the Vercel AI SDK may have it only as the span's name.
        let named = self.name.starts_with("ai.").then(|| self.name.clone());
        Some(self.fields.name(Field::Operation).or(named)?.to_lowercase())
    }

    fn role(&self, tokens: Tokens) -> Role {
        let names_model = self.fields.get(Field::Model).is_some();
        match self.operation().as_deref() {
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
            Some(_) if names_model || tokens.total().is_some() => Role::ModelCall,
            None if names_model || self.name == "handle_responses" => Role::ModelCall,
            _ => Role::Other,
        }
    }

    fn is_of_provider_sdk(&self) -> bool {
        // The console exporter prints no scope.
        PROVIDER_SDKS.iter().any(|sdk| self.scope.starts_with(sdk))
            || self.name.starts_with("anthropic.messages.")
    }

    fn sighting(&self, role: Role, tokens: Tokens, output: &mut Output) -> Option<Sighting> {
        let is_uncounted = tokens.total().is_none()
            && role == Role::ModelCall
            && self.error.is_none()
            && self.fields.get(Field::Model).is_some();
        if tokens.is_zero() && !is_uncounted {
            return None;
        }
        let mut sighting =
            usage::sighting(node_id(&self.trace, &self.id), &self.fields, tokens, output);
        sighting.own_id = Some(format!("{}:{}", self.trace, self.id));
        sighting.source = output.share(&format!(
            "otlp/{}",
            if self.scope.is_empty() {
                &self.name
            } else {
                &self.scope
            }
        ));
        sighting.ended_at = self.ended_at;
        sighting.trust = if self.is_of_provider_sdk() {
            Trust::Provider
        } else {
            Trust::Telemetry
        };
        sighting.claim = if self.is_of_provider_sdk() || self.parent.is_none() {
            Claim::LoneSpan
        } else {
            Claim::Span
        };
        if role != Role::ModelCall {
            // An agent's span may bear the id of its last response, and its counts are not that response's.
            sighting.response_id = None;
            sighting.ties.0.retain(|tie| tie.kind != TieKind::WeakId);
        }
        sighting
            .ties
            .add(TieKind::Concurrent, Id::of(&self.trace), Id::default());
        // Gemini CLI's spans have no counts, or not all of them.
        if is_uncounted || (role == Role::ModelCall && self.scope == "gemini-cli") {
            usage::tie_by_time(&mut sighting, &self.fields);
        }
        let resource = Attributes::of(self.json.get("resource"));
        let process = output.of_text("process", || {
            PROCESS
                .iter()
                .filter_map(|name| resource.get(name).name())
                .fold(Id::default(), |id, value| id.and(&*value))
        });
        if process != Id::default() {
            sighting
                .ties
                .add(TieKind::Concurrent, process, Id::default());
        }
        Some(sighting)
    }

    /// Emits the messages and returns their ids. Wrappers and other instrumentations of the call repeat
    /// them, so a message is known by its text and the call's counts.
    fn emit_messages(
        &self,
        input: Vec<Said>,
        reply: Vec<Said>,
        tokens: Tokens,
        output: &mut Output,
    ) -> Vec<Id> {
        let call = match tokens.total() {
            Some(_) => Id::of(&self.trace).and_numbers([tokens.input, tokens.output]),
            None => node_id(&self.trace, &self.id),
        };
        let start = output.stamp.created_at.map_or(0, |time| time.0);
        let mut ids = Vec::new();
        for (Said { role, text }, number) in input.into_iter().chain(reply).zip(0..) {
            let mut identity = call.and(&role).and(&text);
            while ids.contains(&identity) {
                identity = identity.and("again");
            }
            ids.push(identity);
            let role = Some(output.share(&role));
            let message = output.stamp.message(
                Some(format!("{}:{}:{number}", self.trace, self.id).into()),
                role,
                Some(text),
            );
            output.found.messages.add(Message {
                identity: Some(identity),
                position: start + number,
                ..message
            });
        }
        ids
    }

    fn emit_tool_call(&self, output: &mut Output) -> Id {
        let id = self
            .fields
            .name(Field::ToolCallId)
            .map_or_else(|| format!("{}:{}", self.trace, self.id), Cow::into_owned);
        let identity = (!is_strong(&id)).then(|| node_id(&self.trace, &self.id));
        let name = output.name(self.fields.get(Field::ToolName).or(self.json.get("name")));
        let mut call = ToolCall {
            is_error: Some(self.error.is_some()),
            result_doc_id: Some(output.stamp.doc_id),
            ended_at: self.ended_at,
            claim: Claim::Span,
            ..output.stamp.tool_call(id, identity, name)
        };
        call.measure();
        let id = call.id();
        output.found.tool_calls.add(call);
        id
    }

    /// What the span says of its trace as a run.
    fn emit_run(&self, role: Role, prompt: Option<&str>, has_rows: bool, output: &mut Output) {
        let is_root = self.parent.is_none();
        let Some(mut run) = output.stamp.run(prompt.or(Some(&self.name))) else {
            return;
        };
        run.presence = if has_rows {
            Presence::UnlessRepeat
        } else {
            Presence::WithCalls
        };
        run.ended_at = self.ended_at;
        if is_root {
            run.origin_rank = i64::MIN;
        }
        // After any prompt comes the root's name, then the earliest other name, and last a stock one.
        if prompt.is_none() {
            run.title_rank = match output.stamp.created_at {
                _ if STOCK_NAMES.contains(&&*self.name) => WORST_RANK - 1,
                _ if is_root => WORST_RANK / 2,
                time => WORST_RANK / 4 * 3 + time.map_or(0, |time| time.0),
            };
        }
        // A root that failed settles it. Some show nothing when their agent dies, so else the last agent or call to end does.
        let is_agent = self
            .operation()
            .is_some_and(|operation| AGENTS.contains(&&*operation));
        let ended = self.ended_at.map_or(0, |time| -time.0);
        run.status_rank = match (is_root, &self.error) {
            (true, Some(_)) => i64::MIN,
            (true, None) => WORST_RANK - 1,
            (false, Some(_)) if is_agent => 2 * ended - 1,
            (false, None) if role == Role::ModelCall => 2 * ended,
            (false, _) => WORST_RANK,
        };
        if run.status_rank != WORST_RANK {
            run.status = Some(output.share(if self.error.is_some() { "error" } else { "ok" }));
            run.error = self.error.clone().filter(|error| !error.is_empty());
        }
        output.found.runs.add(run);
    }
}

pub(super) fn read(record: Json, output: &mut Output) {
    let span = Spelled::new(record);
    let service = Attributes::of(record.get("resource"))
        .get("service.name")
        .name();
    let session = span.fields.name(Field::Session);
    output.head(Head {
        key: Some(span.trace.as_str().into()),
        run_id: Some(span.trace.as_str().into()),
        record_type: Some("span".into()),
        created_at: nanos(record.first_of(&["startTimeUnixNano", "start_time"])),
        labels: &[
            ("service", service.as_deref()),
            ("session", session.as_deref()),
        ],
        ..Head::default()
    });
    output.tally.has_events_or_spans = true;
    output.note_names(
        span.fields
            .names()
            .chain([span.name.clone(), span.scope.clone()]),
    );
    let tokens = usage::tokens(&span.fields, &span.scope, output);
    let role = span.role(tokens);
    if tokens.total().is_some() || span.fields.get(Field::RolledUp).is_some() {
        output.account_for_counts();
    }
    let mut fact = Span {
        trace: output.stamp.run_id.clone().unwrap_or_default(),
        id: node_id(&span.trace, &span.id),
        parent: span
            .parent
            .as_ref()
            .map(|parent| node_id(&span.trace, parent)),
        role,
        sighting: span.sighting(role, tokens, output).map(Box::new),
        session: session.map(|session| output.share(&session)),
        model: output.name(span.fields.get(Field::ModelBelow)),
        doc_id: output.stamp.doc_id,
        ..Span::default()
    };
    if output.wants_text() {
        let (input, reply) = match role {
            Role::ModelCall => output.of_text("messages", || {
                messages::added(Attributes::of(record), &span.fields)
            }),
            Role::Tool | Role::Other => Default::default(),
        };
        let asked = input
            .iter()
            .find(|said| said.role == "user")
            .map(|said| clip(&said.text, TITLE_BYTES).into_owned().into());
        let prompt = asked.or_else(|| event::prompt(&span.fields));
        let last_said = input
            .iter()
            .chain(&reply)
            .last()
            .map(|said| clip(&said.text, SUMMARY_BYTES).into_owned());
        let summary = span
            .error
            .clone()
            .filter(|error| !error.is_empty())
            .or(last_said);
        let summary = summary.or(tokens.total().map(|total| counted(total, "token")));
        let summary = summary.unwrap_or_else(|| {
            format!(
                "span {} of {}",
                span.id,
                service.as_deref().unwrap_or(&span.trace)
            )
        });
        output.describe(Some(span.name.clone()), Some(summary.into()));

        fact.messages = span.emit_messages(input, reply, tokens, output);
        fact.tool_call = (role == Role::Tool).then(|| span.emit_tool_call(output));
        span.emit_run(
            role,
            prompt.as_deref(),
            !fact.messages.is_empty() || fact.tool_call.is_some(),
            output,
        );
    }
    output.found.spans.push(fact);
}
