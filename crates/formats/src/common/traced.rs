//! What spans, Langfuse's observations and LangSmith's runs have in common: each is a node of a trace.
//! [`spans`](crate::facts::spans) decides from the whole trace which of them are calls.

use std::borrow::Cow;

use runlake_json::json::{Json, Parsed};
use runlake_json::time::Time;

use super::chat::checksum;
use super::exchange::{Exchange, Source, add_report, scope};
use crate::facts::spans::{Role, Span};
use crate::facts::tool_reports::{Seen, Witness};
use crate::id::{Id, is_strong};
use crate::reader::{CallLink, Output, holds_counts};
use crate::rows::{Claim, Flags, Presence, Sighting, TieKind, ToolCall, Trust, WORST_RANK};
use crate::text::{SUMMARY_BYTES, Text, clip, counted};

/// What frameworks call every trace.
const STOCK_NAMES: [&str; 3] = ["Agent workflow", "LangGraph", "agent run"];

#[derive(Default)]
pub(crate) struct Traced<'a> {
    /// Its trace and its id, as the producer spells them.
    pub(crate) trace: &'a str,
    pub(crate) id: &'a str,
    /// Its node and its parent's.
    pub(crate) node: Id,
    pub(crate) parent: Option<Id>,
    /// Those two are not made from `trace`.
    pub(crate) may_leave_trace: bool,
    pub(crate) is_root: bool,
    pub(crate) is_agent: bool,
    pub(crate) role: Role,
    pub(crate) name: &'a str,
    pub(crate) ended_at: Option<Time>,
    /// What went wrong, if it failed. It may be empty.
    pub(crate) error: Option<&'a str>,
    pub(crate) session: Option<&'a str>,
    /// A model that holds for the calls below it.
    pub(crate) model: Option<Text>,
    /// What the user asked, where that is not among the messages.
    pub(crate) prompt: Option<Cow<'a, str>>,
    /// Only for the role of a tool.
    pub(crate) tool: Tool<'a>,
    /// It has the reply of the model call below it, whose sighting has this node as its alias.
    pub(crate) has_reply_of_child: bool,
    /// It is no call, and still has a prompt and a reply.
    pub(crate) has_own_exchange: bool,
    /// Nothing shows that it has to do with a model, as with the span of a web server.
    pub(crate) is_plain: bool,
}

#[derive(Default)]
pub(crate) struct Tool<'a> {
    pub(crate) id: Json<'a>,
    pub(crate) name: Json<'a>,
    pub(crate) arguments: Json<'a>,
    pub(crate) result: Json<'a>,
}

impl Traced<'_> {
    fn own_id(&self) -> String {
        [self.trace, ":", self.id].concat()
    }

    /// An uncounted call for a root or an agent that has `returned` token counts. They may be those of earlier turns,
    /// so they are not taken. Like any wrapper, it is a call only while the trace has none below it.
    pub(crate) fn stand_in(&self, returned: Json, output: &mut Output) -> Option<Sighting> {
        // An inner step may only pass on what a call beside it gave.
        if self.role != Role::Other || !(self.is_root || self.is_agent) {
            return None;
        }
        let has_counts = output.measure_text("returns_counts", || holds_counts(returned));
        has_counts.then(|| self.uncounted_sum(output))
    }

    /// Says that there were calls below this node, and that it does not give their counts.
    pub(crate) fn uncounted_sum(&self, output: &mut Output) -> Sighting {
        let mut sighting = output.stamp.sighting(self.node, None);
        sighting.trust = Trust::Telemetry;
        sighting.claim = Claim::Span;
        sighting.flags.add(Flags::UNREAD_COUNT);
        sighting
    }

    /// Emits all that the node gives. `exchange` is asked for only of a model call.
    pub(crate) fn emit(
        self,
        mut sighting: Option<Sighting>,
        exchange: impl FnOnce() -> Exchange,
        output: &mut Output,
    ) {
        if let Some(sighting) = &mut sighting {
            sighting.own_id.get_or_insert_with(|| self.own_id());
            sighting.end_at(self.ended_at);
            sighting
                .ties
                .add(TieKind::Concurrent, Id::of(self.trace), Id::default());
            if let Some(session) = self.session {
                sighting
                    .ties
                    .add(TieKind::Session, Id::of(session), Id::default());
            }
        }
        let mut span = Span {
            trace: output.stamp.run_id.clone().unwrap_or_default(),
            id: self.node,
            parent: self.parent,
            role: self.role,
            sighting: sighting.map(Box::new),
            session: self.session.map(|session| output.intern(session)),
            model: self.model.clone(),
            labels: output.labels.handed_down.clone(),
            is_unlabelled: output.given.unlabelled,
            doc_id: output.stamp.doc_id,
            may_leave_trace: self.may_leave_trace,
            ..Span::default()
        };
        if output.wants_text() {
            let exchange =
                if self.role == Role::ModelCall || self.has_reply_of_child || self.has_own_exchange
                {
                    output.measure_text("messages", exchange)
                } else {
                    Exchange::default()
                };
            self.emit_rows(exchange, &mut span, output);
        }
        output.found.spans.push(span);
    }

    fn emit_rows(&self, mut exchange: Exchange, span: &mut Span, output: &mut Output) {
        let counted_call = span
            .sighting
            .as_deref()
            .filter(|sighting| sighting.total().is_some());
        let tokens = counted_call
            .and_then(Sighting::total)
            .map(|total| counted(total, "token"));
        let summary = self.error_text().or(exchange.last_said()).or(tokens);
        let summary = summary.unwrap_or_else(|| format!("span {} of {}", self.id, self.trace));
        output.describe(Some(self.name.into()), Some(summary.into()));
        if !output.wants_rows() {
            return;
        }

        // Wrappers and other instrumentations of the call repeat its messages.
        let call = counted_call.map_or(self.node, |call| {
            Id::of(self.trace).and_numbers([call.input, call.output])
        });
        let source = Source {
            call,
            ended_at: self.ended_at,
            is_traced: true,
        };
        output.record.call = match &span.sighting {
            _ if self.has_reply_of_child => CallLink::Through(self.node),
            Some(sighting) if self.role == Role::ModelCall => CallLink::Through(sighting.id),
            _ => CallLink::Unknown,
        };
        let asked = exchange.prompt();
        span.tool_calls = exchange.emit_tool_calls(source, output);
        if self.has_own_exchange {
            // Its reply comes after all that happened below it.
            let last = Exchange {
                reply: std::mem::take(&mut exchange.reply),
                ..Exchange::default()
            };
            span.messages = last.emit_messages(source, &(self.own_id() + ":reply"), output);
        }
        span.messages
            .extend(exchange.emit_messages(source, &self.own_id(), output));
        if self.role == Role::Tool {
            span.tool_calls.push(self.emit_tool_call(output));
        }
        let has_rows = !span.messages.is_empty() || !span.tool_calls.is_empty();
        self.emit_run(
            asked.as_deref().or(self.prompt.as_deref()),
            has_rows,
            output,
        );
    }

    fn error_text(&self) -> Option<String> {
        Some(clip(self.error.filter(|error| !error.is_empty())?, SUMMARY_BYTES).into())
    }

    fn emit_tool_call(&self, output: &mut Output) -> Id {
        let named =
            output.derive_from_text("tool_call_id", || self.tool.id.name().map(Cow::into_owned));
        let identity = (!named.as_deref().is_some_and(is_strong)).then(|| Id::of(self.own_id()));
        let name = output.name(self.tool.name);
        let has_ended = self.ended_at.is_some() || self.error.is_some();
        let mut call = ToolCall {
            is_error: has_ended.then_some(self.error.is_some()),
            result_doc_id: has_ended.then_some(output.stamp.doc_id),
            ended_at: self.ended_at,
            claim: Claim::Span,
            // What the model wrote and read counts for more than what a function took and returned.
            arguments_claim: Claim::Span,
            result_claim: Claim::Span,
            ..output
                .stamp
                .tool_call(named.unwrap_or_else(|| self.own_id()), identity, name)
        };
        // A tool that failed has returned nothing but its error.
        let error = self
            .error_text()
            .map(|error| serde_json::Value::from(error).to_string());
        let error = Parsed::new(error.as_deref().unwrap_or_default());
        output.complete_tool_call(
            &mut call,
            self.tool.arguments,
            self.tool.result.or(error.root()),
        );
        let seen = Seen {
            time: output.stamp.created_at,
            number: 0,
            checksum: output.measure_text("checksum", || checksum(self.tool.arguments)),
        };
        add_report(Witness::Span, call, seen, scope(self.node, output), output)
    }

    /// What the node says of its trace as a run.
    pub(crate) fn emit_run(&self, prompt: Option<&str>, has_rows: bool, output: &mut Output) {
        let Some(mut run) = output.stamp.run(prompt.or(Some(self.name))) else {
            return;
        };
        run.user = output.labels.user.clone();
        let has_failed =
            self.error.is_some() && (self.is_agent || (self.is_root && !self.is_plain));
        run.presence = if has_rows || has_failed {
            Presence::UnlessRepeat
        } else {
            Presence::WithCalls
        };
        run.ended_at = self.ended_at;
        if self.is_root {
            run.origin_rank = i64::MIN;
        }
        // After any prompt comes the root's name, then the earliest other name, and last a stock one.
        if prompt.is_none() {
            run.title_rank = match output.stamp.created_at {
                _ if STOCK_NAMES.contains(&self.name) => WORST_RANK - 1,
                _ if self.is_root => WORST_RANK / 2,
                time => WORST_RANK / 4 * 3 + time.map_or(0, |time| time.0),
            };
        }
        // A root that failed settles it. Some show nothing when their agent dies, so else the last agent or call to end does.
        let ended = self.ended_at.map_or(0, |time| -time.0);
        run.status_rank = match (self.is_root, self.error) {
            (true, Some(_)) => i64::MIN,
            (false, Some(_)) if self.is_agent => 2 * ended - 1,
            _ if self.ended_at.is_none() => WORST_RANK,
            (true, None) => WORST_RANK - 1,
            (false, None) if self.role == Role::ModelCall => 2 * ended,
            (false, _) => WORST_RANK,
        };
        if run.status_rank != WORST_RANK {
            run.status = Some(output.intern(if self.error.is_some() { "error" } else { "ok" }));
            run.error = self.error_text();
        }
        output.add_run(run);
    }
}
