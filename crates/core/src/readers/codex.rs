//! Codex CLI rollouts.
//!
//! A `token_usage_record` is a call outright. A `token_count` names no thread, model or call, is
//! written again on rate-limit refreshes, and is copied into forks; it is a fact of its thread, and
//! [`Codex::resolve`] decides from the whole fork family which of them are calls.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::claude_code::project;
use super::output::{invocation, joined, payloads, preview};
use super::tokens::Counts;
use super::{Format, Head, Output, Stamp, Tokens, Trail};
use crate::id::Id;
use crate::schema::{Call, Fact, Flags, Rows};
use crate::text::Text;
use runlake_models::json::{Json, Parsed};

const TYPES: [&str; 6] = [
    "session_meta",
    "turn_context",
    "event_msg",
    "token_usage_record",
    "response_item",
    "compacted",
];

pub(super) struct Codex;

/// What a line needs from those before it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Context {
    thread: Option<Text>,
    model: Option<Text>,
    provider: Option<Text>,
    project: Option<Text>,
    /// The first ordinal that is not a copy of the parent's history.
    #[serde(skip_serializing_if = "Option::is_none")]
    own_from: Option<i64>,
    /// The running total before this line, where the line gives only a total.
    #[serde(skip_serializing_if = "Option::is_none")]
    previous_total: Option<Tokens>,
    /// The line restates the message before it, as an event or as a history item.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    restates: bool,
}

#[derive(Default)]
struct Log {
    context: Context,
    total: Option<Tokens>,
    /// The hash of the last message, and whether it came as an event.
    message: Option<(Id, bool)>,
    written: Option<(Context, Text)>,
}

#[derive(Serialize, Deserialize)]
enum Payload {
    /// `copied` if it comes from a descendant's file, which does not put the thread's calls in the store.
    Thread {
        thread: Text,
        parent: Option<Text>,
        copied: bool,
    },
    Count {
        thread: Text,
        total: Tokens,
        last: Tokens,
        model: Option<Text>,
        provider: Option<Text>,
        inherited: Option<bool>,
    },
    Record {
        thread: Text,
        id: String,
        tokens: Tokens,
    },
}

fn tokens(usage: Json) -> Tokens {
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

/// Counts to compare by. A version that adds a field writes it as zero when it copies older lines.
fn figures(tokens: &Tokens) -> [i64; 5] {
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
    let less =
        |now: Option<i64>, before: Option<i64>| Some(now? - before.filter(|_| !fell).unwrap_or(0));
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

/// The role and text of a line that is a message.
fn message(payload: Json<'_>) -> Option<(Cow<'_, str>, String)> {
    match payload.get("type").raw().trim_matches('"') {
        "user_message" => Some(("user".into(), payload.get("message").text()?.into())),
        "agent_message" => Some(("assistant".into(), payload.get("message").text()?.into())),
        "message" => Some((
            payload.get("role").name()?,
            joined(
                payload
                    .get("content")
                    .items()
                    .filter_map(|part| part.get("text").text()),
            )?,
        )),
        _ => None,
    }
}

impl Format for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn types(&self) -> (&'static str, &'static [&'static str]) {
        ("type", &TYPES)
    }

    fn recognises(&self, record: Json) -> bool {
        let known = || TYPES.iter().any(|name| record.get("type").is(name));
        record.get("payload").is_object()
            && (known() || (record.get("ordinal").exists() && record.get("timestamp").exists()))
    }

    fn id<'a>(&self, record: Json<'a>) -> Option<Cow<'a, str>> {
        record
            .get("payload")
            .get("id")
            .name()
            .filter(|_| record.get("type").is("session_meta"))
    }

    /// A fork copies its parent's lines, and each copy is a line of the fork.
    fn is_its_content(&self, _record: Json) -> bool {
        false
    }

    fn follow(&self, record: Json, _doc_id: Id, trail: &mut Trail) -> Option<Text> {
        let kind = record.get("type");
        let payload = record.get("payload");
        let name = |field: &str| payload.get(field).name().map(Text::from);
        trail.with(|log: &mut Log| {
            let context = &mut log.context;
            if kind.is("session_meta") && context.thread.is_none() {
                context.thread = name("id");
                context.provider = name("model_provider");
                context.project = project(payload.get("cwd")).map(Text::from);
                context.own_from = payload.get("subagent_history_start_ordinal").count();
            } else if kind.is("turn_context") {
                context.model = name("model").or(context.model.take());
            }
            let info = payload.get("info");
            context.previous_total = log
                .total
                .filter(|_| info.is_object() && !info.get("last_token_usage").is_some());
            if info.get("total_token_usage").is_object() {
                log.total = Some(tokens(info.get("total_token_usage")));
            }
            let said = message(payload)
                .map(|(role, text)| (Id::of(&*role).and(text), kind.is("event_msg")));
            context.restates = said
                .zip(log.message)
                .is_some_and(|(this, last)| this.0 == last.0 && this.1 != last.1);
            log.message = said.or(log.message).filter(|_| !context.restates);
            if log
                .written
                .as_ref()
                .is_none_or(|(written, _)| written != context)
            {
                log.written = Some((context.clone(), serde_json::to_string(context).ok()?.into()));
            }
            log.written.as_ref().map(|(_, text)| text.clone())
        })
    }

    fn read<'a>(&self, record: Json<'a>, output: &mut Output<'a, '_>) {
        let kind = record.get("type");
        let payload = record.get("payload");
        let context: Context = output
            .arrival
            .context
            .as_deref()
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default();
        let Context {
            model, provider, ..
        } = context.clone();
        let thread = context
            .thread
            .clone()
            .unwrap_or_else(|| output.arrival.log.clone());
        // A record that a fork copied still names the thread that made the call.
        let maker = payload
            .get("thread_id")
            .name()
            .filter(|_| kind.is("token_usage_record"));
        output.head(Head {
            key: Some(Cow::Borrowed(&thread)),
            run_id: Some(maker.clone().unwrap_or(Cow::Borrowed(&thread))),
            record_type: kind.str(),
            created_at: record.get("timestamp").time(),
            labels: [
                context
                    .project
                    .as_deref()
                    .map(|name| ("project", name.into())),
                None,
            ],
        });
        let is_copy = maker.is_some_and(|maker| *maker != *thread);
        let info = payload.get("info");
        if let Some(id) = self.id(record) {
            let parent = payload.get("forked_from_id").name().map(Text::from);
            let copied = *id != *thread;
            output.fact(
                &id,
                parent.clone().as_deref(),
                &Payload::Thread {
                    thread: id.as_ref().into(),
                    parent,
                    copied,
                },
            );
        } else if kind.is("token_usage_record") {
            let tokens = tokens(payload.get("usage"));
            let id = payload
                .get("response_id")
                .name()
                .map_or_else(|| output.stamp.doc_id.to_string(), Cow::into_owned);
            output.rows.calls.add(Call {
                provider,
                credit_rank: is_copy.into(),
                weight: -i64::from(is_copy),
                ..output.stamp.call(&*id, model, tokens)
            });
            output.fact(
                &thread,
                None,
                &Payload::Record {
                    thread: thread.clone(),
                    id,
                    tokens,
                },
            );
        } else if payload.get("type").is("token_count") && info.is_object() {
            let total = tokens(info.get("total_token_usage"));
            let last = info.get("last_token_usage");
            let last = if last.is_some() {
                tokens(last)
            } else {
                growth(total, context.previous_total.unwrap_or_default())
            };
            let inherited = context
                .own_from
                .zip(record.get("ordinal").count())
                .map(|(own_from, ordinal)| ordinal < own_from);
            if !last.is_zero() {
                output.fact(
                    &thread,
                    None,
                    &Payload::Count {
                        thread: thread.clone(),
                        total,
                        last,
                        model,
                        provider,
                        inherited,
                    },
                );
            }
        }
        if output.wants_text() {
            read_history(record, context.restates, is_copy, output);
        }
    }

    fn resolve(&self, facts: &[&Fact], rows: &mut Rows) {
        let facts = payloads::<Payload>(facts);
        let mut threads = BTreeMap::<&str, Thread>::new();
        for (stamp, payload) in &facts {
            let (Payload::Thread { thread, .. }
            | Payload::Count { thread, .. }
            | Payload::Record { thread, .. }) = payload;
            let thread = threads.entry(thread).or_default();
            match payload {
                Payload::Thread { parent, copied, .. } => {
                    thread.parent = thread.parent.or(parent.as_deref());
                    thread.stored |= !copied;
                }
                Payload::Count { total, last, .. } => {
                    _ = thread
                        .counts
                        .entry([figures(last), figures(total)])
                        .or_insert((stamp, payload))
                }
                Payload::Record { id, tokens, .. } => {
                    _ = thread.records.entry(id).or_insert((stamp, figures(tokens)))
                }
            }
        }
        for thread in threads.values() {
            let ancestors = std::iter::successors(thread.parent, |name| threads.get(name)?.parent)
                .take(threads.len());
            let ancestors: Vec<&Thread> = ancestors
                .filter_map(|name| threads.get(name))
                .take_while(|other| !std::ptr::eq(*other, thread))
                .collect();
            let parent_stored = thread
                .parent
                .and_then(|name| threads.get(name))
                .is_some_and(|parent| parent.stored);
            let paired = thread.paired();
            for (key, (stamp, payload)) in &thread.counts {
                let Payload::Count {
                    thread: name,
                    last,
                    model,
                    provider,
                    inherited,
                    ..
                } = payload
                else {
                    continue;
                };
                let copied = ancestors
                    .iter()
                    .any(|ancestor| ancestor.counts.contains_key(key))
                    || (!parent_stored && *inherited == Some(true));
                if !copied && !paired.contains(key) {
                    let id = key
                        .as_flattened()
                        .iter()
                        .fold(Id::default(), |id, count| id.and(count.to_le_bytes()));
                    let mut call = Call {
                        provider: provider.clone(),
                        ..stamp.call(format!("{name}:{id}"), model.clone(), *last)
                    };
                    call.flags.set(
                        Flags::FORK_PARENT_MISSING,
                        thread.parent.is_some() && !parent_stored && inherited.is_none(),
                    );
                    rows.calls.add(call);
                }
            }
        }
    }
}

/// The counts of a `token_count`: those of its call, then the running total.
type CountKey = [[i64; 5]; 2];

#[derive(Default)]
struct Thread<'a> {
    parent: Option<&'a str>,
    stored: bool,
    /// The earliest line with each pair of counts.
    counts: BTreeMap<CountKey, (&'a Stamp, &'a Payload)>,
    records: BTreeMap<&'a str, (&'a Stamp, [i64; 5])>,
}

impl Thread<'_> {
    /// For each usage record, the nearest `token_count` that states the same call.
    fn paired(&self) -> BTreeSet<CountKey> {
        let mut paired = BTreeSet::new();
        for (record, last) in self.records.values() {
            let distance = |count: &Stamp| {
                count
                    .created_at
                    .zip(record.created_at)
                    .map(|(a, b)| a.0.abs_diff(b.0))
            };
            let alike = self
                .counts
                .range([*last, [i64::MIN; 5]]..=[*last, [i64::MAX; 5]])
                .filter(|(key, _)| !paired.contains(*key));
            let nearest = alike
                .min_by_key(|(_, (count, _))| distance(count))
                .map(|(key, _)| *key);
            paired.extend(nearest);
        }
        paired
    }
}

fn read_history<'a>(record: Json<'a>, restates: bool, is_copy: bool, output: &mut Output<'a, '_>) {
    let payload = record.get("payload");
    let said = message(payload);
    // Codex puts instructions and the environment into the history as if the user had typed them.
    let is_prompt = |(role, text): &&(Cow<str>, String)| {
        role == "user" && !text.starts_with('<') && !text.starts_with("# AGENTS.md")
    };
    if let Some(run) = output
        .stamp
        .run(said.as_ref().filter(is_prompt).map(|(_, text)| &**text))
    {
        // The time of a copy says nothing about the thread that it was copied from.
        let unranked = || crate::schema::Run {
            started_at: None,
            ended_at: None,
            origin_rank: i64::MAX,
            status_rank: i64::MAX,
            ..run.clone()
        };
        output.rows.runs.add(if is_copy { unranked() } else { run });
    }
    let call_id = payload
        .get("call_id")
        .name()
        .filter(|_| record.get("type").is("response_item"));
    match (said, call_id) {
        (Some((role, text)), _) if restates => output.describe_chat(&role, Some(&text)),
        (Some((role, text)), _) => output.chat(None, &role, Some(text), 0),
        (None, Some(id)) if payload.get("output").exists() => {
            let text = payload.get("output").text().unwrap_or_default();
            let stated = |label| {
                text.split_once(label)?
                    .1
                    .split_whitespace()
                    .next()?
                    .parse()
                    .ok()
            };
            let code = Parsed::new(&text)
                .root()
                .pointer("/metadata/exit_code")
                .number();
            let code = code
                .or_else(|| stated("Exit code: "))
                .or_else(|| stated("Process exited with code "));
            output.rows.tool_calls.add(output.stamp.tool_result(
                &*id,
                None,
                code.map(|code| code != 0.0),
            ));
            output.chat(
                Some(format!("{id}:result").into()),
                "tool",
                preview(payload.get("output")),
                0,
            );
        }
        (None, Some(id)) => {
            let tool = payload.first_of(&["name", "type"]);
            let name = output.name(tool);
            output
                .rows
                .tool_calls
                .add(output.stamp.tool_call(&*id, name));
            output.chat(
                Some(id),
                "assistant",
                Some(invocation(
                    tool,
                    payload.first_of(&["arguments", "input", "action"]),
                )),
                0,
            );
        }
        (None, None) => output.describe(
            payload.get("type").name(),
            Some(payload).and_then(preview).map(Cow::from),
        ),
    }
}
