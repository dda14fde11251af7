//! Codex CLI rollouts.
//!
//! A `token_usage_record` is a sighting outright. A `token_count` names no thread, model or call, is
//! written again on rate-limit refreshes, and is copied into forks; it is a fact, and
//! its [`rule`] decides whether it is a sighting too.

mod fact;
mod history;
mod line;
mod rule;
#[cfg(feature = "scenes")]
pub mod scene;

use std::borrow::Cow;
use std::sync::Arc;

use runlake_json::json::Json;
use serde::{Deserialize, Serialize};

use self::fact::{Count, Fact, Figures, Kind, Thread};
use self::history::{is_from_model, message, read_history};
use crate::common::calls::service_tier;
use crate::common::project::project;
use crate::common::tokens::{Counts, Tokens};
use crate::common::weak_calls::WeakCalls;
use crate::id::{Id, is_strong};
use crate::reader::{Agent, Format, Head, LogState, Outline, Output, RecordContext, Step};
use crate::rows::{Claim, Flags, Sighting, TieKind, is_default};
use crate::text::Text;

const TYPES: [&str; 6] = [
    "session_meta",
    "turn_context",
    "event_msg",
    "token_usage_record",
    "response_item",
    "compacted",
];

/// Where a sub-agent's `session_meta` names the thread that started it.
const SPAWNER: &str = "/source/subagent/thread_spawn/parent_thread_id";

pub(super) struct Codex;

const AGENT: Agent = Agent {
    name: "Codex",
    folders: |environment| {
        environment.paths("CODEX_HOME", ".codex", &["sessions", "archived_sessions"])
    },
    private_files: &["auth.json"],
    ..Agent::USUAL
};

/// Lets a log event pair with a line or a span that names no thread, since the head of its file or trace is missing.
pub(super) fn tie_to_any_thread(sighting: &mut Sighting) {
    sighting
        .ties
        .add(TieKind::Concurrent, Id::of("codex"), Id::default());
}

/// What a line needs from those before it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Context {
    thread: Option<Text>,
    model: Option<Text>,
    provider: Option<Text>,
    project: Option<Text>,
    #[serde(skip_serializing_if = "is_default")]
    service_tier: Option<Text>,
    #[serde(skip_serializing_if = "is_default")]
    is_fork: bool,
    /// The first ordinal that is not a copy of the parent's history.
    #[serde(skip_serializing_if = "is_default")]
    own_from: Option<i64>,
    /// The running total before this line, where the line gives only a total.
    #[serde(skip_serializing_if = "is_default")]
    previous_total: Option<Tokens>,
    /// The line restates the message before it, as an event or as a history item.
    #[serde(skip_serializing_if = "is_default")]
    restates: bool,
    /// The tool call that the line gives an outcome of, with its identity if its id is weak.
    #[serde(skip_serializing_if = "is_default")]
    answers: Option<(Text, Option<Id>)>,
    /// For what the model wrote, and for the count that follows it, the last running total that the file has shown.
    #[serde(skip_serializing_if = "is_default")]
    used_before: Option<i64>,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    context: Context,
    total: Option<Tokens>,
    /// The hash of the last message, and whether it came as an event.
    message: Option<(Id, bool)>,
    weak_calls: WeakCalls,
    /// The id of the latest tool call.
    last_call: Option<Text>,
    /// Most lines have the context of the one before, and share it.
    #[serde(skip)]
    shared: Arc<Context>,
}

pub(super) fn tokens(usage: Json) -> Tokens {
    let counts = Counts {
        input: usage.get("input_tokens"),
        output: usage.get("output_tokens"),
        cache_read: usage.get("cached_input_tokens"),
        cache_write: usage.get("cache_write_input_tokens"),
        reasoning: usage.get("reasoning_output_tokens"),
        ..Counts::default()
    };
    counts.read()
}

/// A version that adds a field writes it as zero when it copies older lines.
fn figures(tokens: &Tokens) -> Figures {
    [
        tokens.input,
        tokens.output,
        tokens.cache_read,
        tokens.cache_write,
        tokens.reasoning,
    ]
    .map(|count| count.unwrap_or(0))
}

/// What a running total grew by; the total itself if it fell.
fn growth(total: Tokens, previous: Tokens) -> Tokens {
    let fell = figures(&total)
        .iter()
        .zip(figures(&previous))
        .any(|(now, before)| *now < before);
    let previous = if fell { Tokens::default() } else { previous };
    let less = |now: Option<i64>, before: Option<i64>| Some(now? - before.unwrap_or(0));
    Tokens {
        input: less(total.input, previous.input),
        output: less(total.output, previous.output),
        cache_read: less(total.cache_read, previous.cache_read),
        cache_write: less(total.cache_write, previous.cache_write),
        reasoning: less(total.reasoning, previous.reasoning),
        cache_write_1h: None,
        flags: Flags::FROM_TOTALS,
    }
}

/// The thread whose history a `session_meta`'s own begins with.
fn parent(meta: Json) -> Option<Text> {
    meta.get("forked_from_id")
        .or(meta.pointer(SPAWNER))
        .name()
        .map(Text::from)
}

impl State {
    fn follow_settings(&mut self, kind: Json, payload: Json) {
        let name = |value: Json| value.name().map(Text::from);
        let context = &mut self.context;
        if kind.is("session_meta") && context.thread.is_none() {
            context.thread = name(payload.get("id"));
            context.provider = name(payload.get("model_provider"));
            context.project = payload
                .get("cwd")
                .str()
                .as_deref()
                .and_then(project)
                .map(Text::from);
            context.is_fork = parent(payload).is_some();
            context.own_from = payload.get("subagent_history_start_ordinal").count();
        } else if kind.is("turn_context") {
            context.model = name(payload.get("model")).or(context.model.take());
        } else if payload.get("type").is("thread_settings_applied") {
            context.service_tier = name(payload.get("thread_settings").get("service_tier"));
        }
    }

    fn follow_tools(&mut self, kind: Json, payload: Json, doc_id: Id) {
        let mut answered = None;
        let call_id = if kind.is("response_item") {
            payload.get("call_id").name()
        } else {
            None
        };
        match call_id {
            Some(id) if payload.get("output").exists() => {
                answered = (!is_strong(&id)).then(|| id.into())
            }
            Some(id) => {
                self.weak_calls.open(&id, doc_id);
                self.last_call = Some(id.into());
            }
            None if payload.get("type").is("exec_command_end") => {
                answered = payload.get("call_id").name().map(Text::from)
            }
            None if payload.get("item").get("type").is("CommandExecution") => {
                answered = self.last_call.clone()
            }
            None => {}
        }
        self.context.answers = answered.map(|id: Text| (id.clone(), self.weak_calls.answered(&id)));
    }
}

impl Format for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn has_fixed_fields(&self) -> bool {
        true
    }

    fn types(&self) -> (&'static str, &'static [&'static str]) {
        ("type", &TYPES)
    }

    /// These are running totals.
    fn restating_fields(&self) -> &'static [&'static str] {
        &[
            "total_token_usage",
            "turn_token_usage",
            "thread_token_usage",
        ]
    }

    fn recognises(&self, record: Json) -> bool {
        let is_known = || TYPES.iter().any(|name| record.get("type").is(name));
        let is_numbered = || record.get("ordinal").exists() && record.get("timestamp").exists();
        record.get("payload").is_object() && (is_known() || is_numbered())
    }

    fn is_irrelevant(&self, line: &[u8], _earlier: Json) -> bool {
        line::is_irrelevant(line)
    }

    fn follow(&self, record: Json, doc_id: Id, log: &mut LogState) -> Option<RecordContext> {
        let kind = record.get("type");
        let payload = record.get("payload");
        log.with("codex", |state: &mut State| {
            state.follow_settings(kind, payload);
            state.follow_tools(kind, payload, doc_id);
            let context = &mut state.context;
            let info = payload.get("info");
            context.previous_total = if info.is_object() && !info.get("last_token_usage").is_some()
            {
                state.total
            } else {
                None
            };
            context.used_before = None;
            if is_from_model(payload) || info.is_object() {
                context.used_before =
                    Some(state.total.and_then(|total| total.total()).unwrap_or(0));
            }
            if info.get("total_token_usage").is_object() {
                state.total = Some(tokens(info.get("total_token_usage")));
            }
            let said = message(payload)
                .map(|(role, text)| (Id::of(&*role).and(text), kind.is("event_msg")));
            context.restates = said
                .zip(state.message)
                .is_some_and(|(this, last)| this.0 == last.0 && this.1 != last.1);
            state.message = if context.restates {
                None
            } else {
                said.or(state.message)
            };
            if *state.shared != *context {
                state.shared = Arc::new(context.clone());
            }
            Some(RecordContext::Own(state.shared.clone()))
        })
    }

    fn read(&self, record: Json, output: &mut Output) {
        let kind = record.get("type");
        let payload = record.get("payload");
        let context: Context = output.arrival.context();
        // A record that a fork copied still names the thread that made the call.
        let maker = if kind.is("token_usage_record") {
            payload.get("thread_id").name()
        } else {
            None
        };
        let log = output.arrival.log.clone();
        let thread = context
            .thread
            .as_deref()
            .or(maker.as_deref())
            .unwrap_or(&log);
        output.head(Head {
            key: Some(thread.into()),
            run_id: Some(maker.as_deref().unwrap_or(thread).into()),
            record_type: kind.str(),
            created_at: record.get("timestamp").time(),
            labels: &[("project", context.project.as_deref())],
            ..Head::default()
        });
        let is_copy = maker.as_deref().is_some_and(|maker| maker != thread);
        if kind.is("token_usage_record") {
            read_record(payload, &context, is_copy, output);
        } else if payload.get("type").is("token_count") {
            read_count(record, &context, output);
        } else if let Some(id) = payload.get("id").name()
            && kind.is("session_meta")
        {
            let thread = Thread {
                is_stored: id == thread,
                name: id.into(),
                parent: parent(payload),
            };
            output.add_fact(Fact::Thread(thread));
        }
        if kind.is("compacted") || kind.is("response_item") {
            output.pass_over(record);
        }
        if output.wants_text() && !is_copy {
            read_history(record, &context, output);
        }
    }

    fn outline(&self, record: Json) -> Outline {
        let payload = record.get("payload");
        let turns = payload
            .get("num_turns")
            .count()
            .filter(|_| payload.get("type").is("thread_rolled_back"));
        let instructions = payload.get("base_instructions");
        Outline {
            step: turns.map(|turns| Step::RollBack(turns as usize)),
            instructions: instructions
                .get("text")
                .or(instructions)
                .str()
                .map(String::from),
            command: None,
        }
    }

    fn agents(&self) -> &'static [Agent] {
        &[AGENT]
    }
}

/// What the messages of a call know it by, since its count comes after them: the place in the log that both follow.
fn call_alias(context: &Context, output: &Output) -> Option<Id> {
    Some(
        Id::of("codex call")
            .and(&*output.arrival.log)
            .and(context.used_before?.to_le_bytes()),
    )
}

/// A sighting in the thread that the record is credited to.
fn sighting(
    id: Id,
    source: &str,
    used: Tokens,
    context: &Context,
    output: &mut Output,
) -> Sighting {
    let mut sighting = output.stamp.sighting(id, context.model.clone());
    sighting.source = output.intern(source);
    sighting.provider = context.provider.clone();
    sighting.service_tier = service_tier(context.service_tier.as_deref(), output);
    if let Some(thread) = &output.stamp.run_id {
        sighting
            .ties
            .add(TieKind::Session, Id::of(&**thread), Id::default());
    }
    if context.thread.is_none() {
        tie_to_any_thread(&mut sighting);
    }
    used.write_to(&mut sighting);
    sighting
}

fn read_record(payload: Json, context: &Context, is_copy: bool, output: &mut Output) {
    let used = tokens(payload.get("usage"));
    let id = payload.get("response_id").name();
    let thread = output.stamp.run_id.clone().unwrap_or_default();
    let copies = match id.as_deref() {
        Some(id) if is_strong(id) => Id::of("codex").and(id).and_numbers([used.input]),
        Some(id) => Id::of("codex")
            .and(id)
            .and(&*thread)
            .and_numbers([used.input, used.output]),
        None => output.stamp.doc_id,
    };
    let mut sighting = sighting(copies, "codex/record", used, context, output);
    sighting.response_id = id.map(Cow::into_owned);
    sighting.weight = if is_copy { 1 } else { 2 };
    sighting.claim = if is_copy { Claim::Copy } else { Claim::Own };
    if let Some(model) = output.name(payload.get("model"))
        && context.model.is_none()
    {
        sighting.model = Some(model);
        sighting.flags.set(Flags::MODEL_GIVEN, false);
    }
    output.account_for(payload, &mut sighting);
    let total = Some(payload.get("thread_token_usage"))
        .filter(|total| total.is_object())
        .map_or(used, tokens);
    let count = Count {
        kind: if is_copy {
            Kind::CopiedRecord
        } else {
            Kind::Record
        },
        thread: context.thread.clone().or(Some(thread)),
        is_in_fork: context.is_fork,
        last: figures(&used),
        total: figures(&total),
        sighting: sighting.clone(),
        ..Count::default()
    };
    output.add_fact(Fact::Count(count.into()));
    output.add_sighting(sighting);
}

fn read_count(record: Json, context: &Context, output: &mut Output) {
    let info = record.get("payload").get("info");
    let total = tokens(info.get("total_token_usage"));
    let last = match info.get("last_token_usage") {
        last if last.is_some() => tokens(last),
        _ => growth(total, context.previous_total.unwrap_or_default()),
    };
    if last.is_zero() {
        // It has only a `total_tokens`, which is an estimate of the context's size.
        return output.pass_over(info.get("last_token_usage").get("total_tokens"));
    }
    let ordinals = context.own_from.zip(record.get("ordinal").count());
    let mut sighting = sighting(output.stamp.doc_id, "codex/count", last, context, output);
    if context.thread.is_none() {
        // The same line in a file that has its head knows more.
        sighting.weight = -1;
        sighting.claim = Claim::Copy;
    }
    // A line that is written again for the rate limits may come after the next reply, which is not its call's.
    if output.wants_rows() && total.total() != context.used_before {
        sighting.alias = call_alias(context, output);
    }
    output.account_for(record, &mut sighting);
    // The running total tells this line from others, so a change in it matters too.
    let mut running = Sighting::default();
    total.write_to(&mut running);
    output.account_for_usage(info.get("total_token_usage"), &mut running);
    if running.flags.has(Flags::UNREAD_COUNT) {
        sighting.flags.add(Flags::UNREAD_COUNT);
    }
    // A fork that has lost only its first line begins with its parent's, and so names the wrong thread.
    if context.thread.is_some() {
        tie_to_any_thread(&mut sighting);
    }
    let count = Count {
        thread: context.thread.clone(),
        is_in_fork: context.is_fork,
        is_inherited: ordinals.map(|(own_from, ordinal)| ordinal < own_from),
        last: figures(&last),
        total: figures(&total),
        sighting,
        ..Count::default()
    };
    output.add_fact(Fact::Count(count.into()));
}
