//! The call that a span reports.

use runlake_json::time::Time;

use super::spelled::{FETCH, MODEL_CALLS, Spelled};
use crate::common::calls::{mark_failed, tie_if_unnamed};
use crate::common::embedded::opened;
use crate::facts::spans::{Role, node_id};
use crate::formats::otlp::attributes::Attributes;
use crate::formats::otlp::dialects::{Field, NO_CALLS, PROVIDER_SDKS, RUNNING_TOTALS};
use crate::formats::otlp::fields::Fields;
use crate::formats::otlp::messages;
use crate::formats::otlp::usage::{self, Usage};
use crate::formats::{codex, litellm};
use crate::id::Id;
use crate::reader::Output;
use crate::rows::{Claim, Sighting, TieKind, Trust};

/// No request to a model ends sooner. A model's span that does, and has no counts, was answered from a cache.
const QUICKEST_MICROS: i64 = 5_000;

impl Spelled<'_> {
    fn is_of_provider_sdk(&self) -> bool {
        // The console exporter prints no scope.
        PROVIDER_SDKS.iter().any(|sdk| self.scope.starts_with(sdk))
            || self.name.starts_with("anthropic.messages.")
    }

    fn shows_reply(&self) -> bool {
        let whole = [Field::OutputMessages, Field::Response, Field::OutputText];
        whole.iter().any(|field| self.fields.get(*field).is_some())
            || messages::NUMBERED_REPLIES
                .iter()
                .any(|start| Attributes::new(self.json).has_prefix(start))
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
    pub(super) fn only_restates(&self, role: Role, operation: Option<&str>) -> bool {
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

    pub(super) fn sighting(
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
            if used.tokens.is_zero() && self.shows_reply() {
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
        // Copilot CLI has the same calls in its events and its database.
        if self.scope.starts_with("github.copilot")
            && let Some(session) = self.fields.name(Field::Session)
        {
            sighting
                .ties
                .add(TieKind::Session, Id::of(&*session), Id::default());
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
