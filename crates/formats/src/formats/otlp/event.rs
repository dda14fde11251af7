//! One log event. Those of Claude Code, Codex and Gemini CLI belong to the agent's own format, so
//! that a session is one run whether its files or its events came.

use std::borrow::Cow;

use runlake_json::json::Json;
use runlake_json::time::Time;

use super::attributes::Attributes;
use super::dialects::Field;
use super::fields::Fields;
use super::usage::Usage;
use super::{message_events, messages, nanos, resource, span, usage};
use crate::common::calls::mark_failed;
use crate::common::exchange::Source;
use crate::facts::spans::Span;
use crate::formats::gemini_cli::tool_events;
use crate::id::{Id, is_strong};
use crate::reader::{Head, Output};
use crate::rows::{Claim, Presence, TieKind, ToolCall, Trust, WORST_RANK};
use crate::text::SUMMARY_BYTES;

/// Each agent's format, which its events' names begin with, and the event that reports a call.
const AGENTS: [(&str, &str); 3] = [
    ("claude_code", "api_request"),
    ("codex", "sse_event"),
    ("gemini_cli", "api_response"),
];
/// The GenAI conventions' event for a call.
const INFERENCE: &str = "gen_ai.client.inference.operation.details";

pub(super) fn is_event(record: Json) -> bool {
    let is_otlp = record.get("scope").is_object()
        && record
            .first_of(&["timeUnixNano", "observedTimeUnixNano", "body"])
            .exists();
    // Gemini CLI's `outfile` holds its SDK's own objects.
    is_otlp
        || (record.get("attributes").get("event.name").is_string()
            && record.get("attributes").get("event.timestamp").exists())
}

struct Event<'a> {
    json: Json<'a>,
    /// In full, such as `claude_code.api_request`.
    name: String,
    /// The agent's format.
    agent: Option<&'static str>,
    fields: Fields<'a>,
}

impl<'a> Event<'a> {
    fn new(json: Json<'a>) -> Self {
        let attributes = Attributes::new(json);
        let scope = json.get("scope").get("name").str().unwrap_or_default();
        let mut name = attributes
            .get("event.name")
            .or(json.get("eventName"))
            .name()
            .unwrap_or("log".into())
            .into_owned();
        // Claude Code has the full name only as the body.
        let body = json.get("body").get("stringValue").raw();
        if !name.contains('.')
            && (scope.starts_with("com.anthropic.claude_code")
                || body.starts_with("\"claude_code."))
        {
            name = format!("claude_code.{name}");
        }
        let prefix = name.split_once('.').map_or("", |(prefix, _)| prefix);
        let is_geminis = name == INFERENCE
            && (scope == "gemini-cli" || attributes.get("installation.id").exists());
        let agent = AGENTS
            .iter()
            .map(|(agent, _)| *agent)
            .find(|agent| *agent == prefix)
            .or(is_geminis.then_some("gemini_cli"));
        Self {
            json,
            agent,
            fields: Fields::new(attributes, "", &name),
            name,
        }
    }

    /// Whether it is the agent's event of that name.
    fn is(&self, name: &str) -> bool {
        self.agent
            .and_then(|agent| self.name.strip_prefix(agent)?.strip_prefix('.'))
            == Some(name)
    }

    fn read_call(&self, output: &mut Output) {
        let is_agents = AGENTS
            .iter()
            .any(|(agent, call)| self.agent == Some(agent) && self.is(call));
        let used = Usage::read(self.json, &self.fields, false, output);
        let tokens = used.tokens;
        let has_failed = self.is("api_error")
            || (self.name == "codex.api_request"
                && (self.fields.get(Field::ErrorMessage).is_some()
                    || self.fields.get(Field::Status).count() >= Some(400)));
        if !has_failed && (tokens.is_zero() || !(is_agents || self.name == INFERENCE)) {
            return;
        }
        // A batch that is delivered again has all of this the same.
        let stated = [
            Field::Input,
            Field::UncachedInput,
            Field::Output,
            Field::AnswerOutput,
        ]
        .map(|field| self.fields.get(field).count());
        let time = output.stamp.created_at.map(|time| time.0);
        let moment = Id::of(output.stamp.run_id.as_deref().unwrap_or_default()).and_numbers([
            time,
            stated[0].or(stated[1]),
            stated[2].or(stated[3]),
        ]);
        let ids = [Field::RequestId, Field::ResponseId]
            .map(|field| self.fields.name(field).unwrap_or_default());
        let id = moment
            .and(&self.name)
            .and(&*ids[0])
            .and(&*ids[1])
            .and_numbers([tokens.input]);
        let mut sighting = usage::sighting(id, &self.fields, used, output);
        sighting.source = output.intern(&format!("otlp/{}", self.name));
        sighting.claim = sighting.claim.max(Claim::Event);
        sighting.duration_ms = self.fields.get(Field::DurationMs).count();
        if let Some(session) = self.fields.name(Field::Session) {
            sighting
                .ties
                .add(TieKind::Session, Id::of(&*session), Id::default());
        }
        if is_agents || has_failed {
            usage::tie_by_time(&mut sighting, &self.fields);
        }
        if has_failed {
            let message = self
                .fields
                .get(Field::ErrorMessage)
                .text()
                .unwrap_or_default();
            mark_failed(
                &mut sighting,
                self.fields.get(Field::Status),
                self.fields.get(Field::ErrorKind),
                &message,
                output,
            );
        } else if self.agent == Some("gemini_cli") {
            crate::formats::gemini_cli::tie_to_any_session(&mut sighting);
            // It logs each response twice: once with all the counts, and once with its id.
            sighting.link = Some(moment);
            sighting.trust = if is_agents {
                Trust::Agent
            } else {
                Trust::Hearsay
            };
        } else if self.agent == Some("codex") {
            crate::formats::codex::tie_to_any_thread(&mut sighting);
        } else if !is_agents {
            sighting.trust = Trust::Telemetry;
            sighting.claim = sighting.claim.max(Claim::LoneSpan);
            if let Some(trace) = span::trace_id(self.json) {
                sighting
                    .ties
                    .add(TieKind::Concurrent, Id::of(&*trace), Id::default());
            }
        }
        if self.agent == Some("codex") {
            // Its `tool_token_count` is the total.
            output.pass_over(Attributes::new(self.json).get("tool_token_count"));
        }
        if !has_failed {
            output.account_for(self.json, &mut sighting);
        }
        output.add_sighting(sighting);
    }

    fn read_tool_call(&self, output: &mut Output) {
        let named = self.fields.name(Field::ToolCallId);
        let id = named.map_or_else(|| output.stamp.doc_id.to_string(), Cow::into_owned);
        let identity = (!is_strong(&id)).then_some(output.stamp.doc_id);
        let name = output.name(self.fields.get(Field::ToolName));
        let ended_at = output.stamp.created_at;
        let micros = self.fields.get(Field::DurationMs).count().unwrap_or(0) * 1_000;
        let success = self.fields.get(Field::Success).text();
        let mut call = ToolCall {
            created_at: ended_at.and_then(|end| Time::from_micros((end.0 - micros).into())),
            ended_at,
            is_error: success.map(|success| success == "false"),
            result_doc_id: Some(output.stamp.doc_id),
            claim: Claim::Event,
            arguments_claim: Claim::Event,
            result_claim: Claim::Event,
            ..output.stamp.tool_call(id, identity, name)
        };
        let is_unnamed =
            self.agent == Some("gemini_cli") && !self.fields.get(Field::ToolCallId).is_some();
        let [arguments, result] =
            [Field::ToolArguments, Field::ToolResult].map(|field| self.fields.get(field));
        match self.fields.name(Field::Session).zip(ended_at) {
            Some((session, time)) if is_unnamed => {
                output.complete_tool_call(&mut call, arguments, result);
                tool_events::add_event(&session, time, call, output);
            }
            _ => output.add_tool_call(call, arguments, result),
        }
    }

    /// Emits what the event has of a call's conversation, unless it is a coding agent's. Returns the prompt and the gist.
    fn read_messages(&self, output: &mut Output) -> (Option<String>, Option<String>) {
        let node = span::node_named_by(self.json);
        // ADK 1 has the same messages on its spans, where they can be told from its history.
        let is_restated = self.json.get("scope").get("name").is("gcp.vertex.agent");
        if self.agent.is_some() || (self.name != INFERENCE && is_restated) {
            return (None, None);
        }
        if self.name != INFERENCE {
            return (
                None,
                node.and_then(|node| message_events::read(self.json, &self.name, node, output)),
            );
        }
        let wants_input = output.wants_rows();
        let exchange = output.measure_text("messages", || {
            messages::exchange(self.json, &self.fields, wants_input)
        });
        let said = (exchange.prompt(), exchange.last_said());
        // A span of the call may have the same messages, and knows it by the same counts.
        let tokens = Usage::read(self.json, &self.fields, false, output).tokens;
        let call = match span::trace_id(self.json) {
            Some(trace) if tokens.total().is_some() => {
                Id::of(&*trace).and_numbers([tokens.input, tokens.output])
            }
            _ => node.unwrap_or(output.stamp.doc_id),
        };
        let source = Source {
            call,
            ended_at: None,
            is_traced: true,
        };
        exchange.emit_tool_calls(source, output);
        // Its rows may take the place of those of its span, which had inherited labels.
        if let Some((id, trace)) = node
            .zip(output.stamp.run_id.clone())
            .filter(|_| wants_input)
        {
            output.found.spans.push(Span {
                trace,
                id,
                is_mention: true,
                ..Span::default()
            });
        }
        exchange.emit_messages(source, &output.stamp.doc_id.to_string(), output);
        said
    }
}

pub(super) fn read(record: Json, output: &mut Output) {
    let event = Event::new(record);
    let resource = resource::read(record, output);
    let [session, user, organization] = [
        (Field::Session, &resource.session),
        (Field::User, &resource.user),
        (Field::Organization, &resource.organization),
    ]
    .map(|(field, of_resource)| {
        event
            .fields
            .name(field)
            .or(of_resource.as_deref().map(Cow::from))
    });
    let run_id = if event.agent.is_some() {
        session.clone()
    } else {
        span::trace_id(record)
    };
    let logged = ["timeUnixNano", "observedTimeUnixNano"]
        .iter()
        .find_map(|field| nanos(record.get(field)));
    output.head(Head {
        format: event.agent,
        key: run_id.clone(),
        run_id,
        record_type: Some(event.name.as_str().into()),
        created_at: Attributes::new(record)
            .get("event.timestamp")
            .time()
            .or(logged),
        labels: &[
            ("service", resource.service.as_deref()),
            ("user", user.as_deref()),
            ("organization", organization.as_deref()),
        ],
    });
    output.stats.has_events_or_spans = true;
    output.keep_names(event.fields.names());
    // The strings of an agent's event, and those of a message's, are what someone wrote.
    output.ledger.rules.skips_strings = event.agent.is_some() || event.name.starts_with("gen_ai.");
    event.read_call(output);
    if !output.wants_text() {
        return;
    }
    let prompt = if event.is("user_prompt") {
        messages::prompt(&event.fields)
    } else {
        None
    };
    let is_tool_call = event.is("tool_result") || event.is("tool_call");
    if is_tool_call {
        event.read_tool_call(output);
    }
    let (asked, gist) = event.read_messages(output);
    if let Some(mut run) = output.stamp.run(prompt.as_deref().or(asked.as_deref())) {
        run.presence = if is_tool_call || prompt.is_some() {
            Presence::Always
        } else if gist.is_some() {
            Presence::UnlessRepeat
        } else {
            Presence::WithCalls
        };
        // The session's own files know its project and its prompts better.
        run.origin_rank = run.origin_rank.saturating_add(WORST_RANK / 2);
        run.title_rank = run.title_rank.saturating_add(WORST_RANK / 4);
        if event.agent.is_none() {
            run.user = output.labels.user.clone();
        }
        output.add_run(run);
    }
    let body = record
        .get("body")
        .get("stringValue")
        .or(record.get("_body"));
    output.describe(
        Some(event.name.as_str().into()),
        prompt
            .or(gist.map(Cow::from))
            .or(body.text_prefix(SUMMARY_BYTES)),
    );
}
