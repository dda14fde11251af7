//! OpenCode's sessions, messages and parts.
//!
//! A message has its parts with it when it comes from the [`database`] or from
//! `opencode export`. In the oldest layout each part is a file of its own, and
//! [`steps`] brings them together.

mod agents;
mod database;
mod part;
#[cfg(feature = "scenes")]
pub mod scene;
mod steps;

use std::borrow::Cow;

use runlake_json::json::Json;
use runlake_json::time::Time;

use self::part::Part;
use crate::common::calls::{estimated_cost, mark_failed, stop_reason};
use crate::common::messages::{describe_chat, remembered_prompt, with_outcome};
use crate::common::project::project;
use crate::common::tokens::Counts;
use crate::id::{Id, is_strong};
use crate::reader::{Agent, CallLink, Format, Head, Outline, Output, Step};
use crate::rows::{Claim, Flags, Outcome, Sighting, TieKind};
use crate::text::{SUMMARY_BYTES, TITLE_BYTES};

/// Of the records that report one call, the one with the greatest weight says how to read it.
const STEP_WEIGHT: i64 = 2;
const MESSAGE_WEIGHT: i64 = 1;
/// Version 2 copies older messages without the total that shows what their output holds.
const VERSION_2_WEIGHT: i64 = 0;

pub(super) struct OpenCode;

fn is_session(record: Json) -> bool {
    record.get("id").raw().starts_with("\"ses")
        && record.get("time").is_object()
        && record.first_of(&["projectID", "directory"]).exists()
}

fn is_message(record: Json) -> bool {
    record.get("sessionID").is_string()
        && record.get("time").is_object()
        && record.get("id").exists()
        && record.first_of(&["role", "type"]).is_string()
}

fn is_part(record: Json) -> bool {
    record.get("sessionID").is_string()
        && record.get("messageID").is_string()
        && record.get("type").is_string()
}

/// OpenCode's ids begin with a count of time that rises for two years, and then starts again.
fn order(id: Json) -> Option<i64> {
    i64::from_str_radix(id.str()?.split_once('_')?.1.get(..12)?, 16).ok()
}

/// When `id` was made, which was at most two years before `latest`. Its count has 36 bits of milliseconds, and then 12
/// for the ids of the same millisecond.
fn time_of_id(id: Json, latest: Time) -> Option<Time> {
    let latest = latest.0 / 1000;
    let age = (latest - (order(id)? >> 12)).rem_euclid(1 << 36);
    Some(Time((latest - age) * 1000))
}

impl Format for OpenCode {
    fn name(&self) -> &'static str {
        "opencode"
    }

    fn has_fixed_fields(&self) -> bool {
        true
    }

    /// Those are a tool's own, or the provider's words for the same counts.
    fn restating_fields(&self) -> &'static [&'static str] {
        &["state", "metadata", "native"]
    }

    fn recognises(&self, record: Json) -> bool {
        let info = record.get("info").or(record);
        is_part(record) || is_message(info) || is_session(info)
    }

    fn versions(&self, record: Json) -> Option<Id> {
        let id = record.get("info").or(record).get("id").name()?;
        is_strong(&id).then(|| Id::of("opencode").and(&*id))
    }

    fn read(&self, record: Json, output: &mut Output) {
        let info = record.get("info").or(record);
        let is_session = is_session(info);
        let session = if is_session {
            info
        } else {
            record.get("session")
        };
        let name = info.get("sessionID").or(session.get("id")).name();
        let folder = session
            .get("directory")
            .or(info.get("path").get("cwd"))
            .str();
        let kind = match is_session {
            true => Some("session".into()),
            false => info.first_of(&["role", "type"]).name(),
        };
        let created_at = info
            .get("time")
            .first_of(&["created", "start"])
            .or(info.pointer("/state/time/start"));
        output.head(Head {
            key: name.clone(),
            run_id: name,
            record_type: kind,
            created_at: created_at.time().filter(|time| time.0 != 0),
            labels: &[("project", folder.as_deref().and_then(project))],
            ..Head::default()
        });
        // A session has the sum of its messages' counts.
        output.pass_over(session);
        if is_part(record) {
            return read_lone_part(record, output);
        }
        if !is_session {
            return read_message(record, session, output);
        }
        let own = output.stamp.clone();
        for message in record.get("messages").items() {
            output.stamp.created_at = message
                .get("info")
                .or(message)
                .pointer("/time/created")
                .time();
            read_message(message, session, output);
        }
        output.stamp = own;
        read_session(session, output);
    }

    fn outline(&self, record: Json) -> Outline {
        let info = record.get("info").or(record);
        if is_session(info)
            && let Some(updated) = info.pointer("/time/updated").time()
        {
            // An undo only marks its place. The rows are deleted with the next prompt.
            let first = info.get("revert").first_of(&["partID", "messageID"]);
            return Outline::from(Step::Session {
                updated,
                undone_from: time_of_id(first, updated),
            });
        }
        if !record.get("session").is_object() {
            return Outline::default();
        }
        let table = match record.get("role").exists() {
            true => "message",
            false => "session_message",
        };
        Outline::from(Step::Row {
            table: Id::of(table),
            is_prompt: record.first_of(&["role", "type"]).is("user"),
        })
    }

    fn agents(&self) -> &'static [Agent] {
        &[agents::AGENT, agents::KILO]
    }
}

fn read_session(session: Json, output: &mut Output) {
    let is_stock = |title: &Cow<str>| {
        title.starts_with("New session - ") || title.starts_with("Child session - ")
    };
    let title = session
        .get("title")
        .text_prefix(TITLE_BYTES)
        .filter(|title| !is_stock(title));
    let title = remembered_prompt(title, output);
    if let Some(mut run) = output.stamp.run(title.as_deref()) {
        run.parent_run_id = output.name(session.get("parentID"));
        // Its own title beats any prompt, and the latest wins.
        if title.is_some() {
            run.title_rank = -session
                .pointer("/time/updated")
                .time()
                .map_or(0, |time| time.0);
        }
        output.add_run(run);
    }
    output.describe(title, None);
}

/// A sighting of the counts in `owner`, without a time or model. See [`steps::Fact::Step`].
fn step(owner: Json, id: Id, weight: i64, output: &mut Output) -> Option<Sighting> {
    let count = |name| owner.get("tokens").get(name);
    let counts = Counts {
        input: count("input"),
        output: count("output"),
        cache_read: count("cache").get("read"),
        cache_write: count("cache").get("write"),
        reasoning: count("reasoning"),
        ..Counts::default()
    };
    let raw = counts.read();
    let mut tokens = raw.with_cache_added();
    let total = count("total").count();
    // Older versions had the reasoning inside the output.
    if total != tokens.total() {
        tokens = tokens.with_reasoning_added();
        tokens.flags.set(
            Flags::REASONING_ASSUMED,
            total.is_none() && raw.reasoning > Some(0),
        );
    }
    if tokens.is_zero() {
        return None;
    }
    let mut sighting = output.stamp.sighting(id, None);
    let figures = [
        raw.input,
        raw.output,
        raw.reasoning,
        raw.cache_read,
        raw.cache_write,
    ];
    sighting.link = Some(Id::of("opencode").and_numbers(figures.map(|count| count.or(Some(0)))));
    sighting.own_id = owner
        .get("id")
        .name()
        .filter(|id| is_strong(id))
        .map(Cow::into_owned);
    // A step whose message is missing is still known in the database.
    sighting.request_id = if weight == STEP_WEIGHT {
        sighting.own_id.clone()
    } else {
        None
    };
    sighting.weight = weight;
    sighting.stop_reason = stop_reason(
        || {
            owner
                .first_of(&["reason", "finish"])
                .str()
                .map(String::from)
        },
        output,
    );
    sighting.reported_cost = estimated_cost(owner.get("cost"));
    sighting.response_id = owner
        .pointer("/native/responseId")
        .name()
        .map(Cow::into_owned);
    if let Some(session) = &output.stamp.run_id {
        sighting
            .ties
            .add(TieKind::Session, Id::of(&**session), Id::default());
    }
    tokens.checked(count("total")).write_to(&mut sighting);
    output.account_for(owner, &mut sighting);
    Some(sighting)
}

fn node(kind: &str, id: Json, output: &Output) -> Id {
    let session = output.stamp.run_id.as_deref().unwrap_or_default();
    Id::of("opencode")
        .and(kind)
        .and(session)
        .and(&*id.name().unwrap_or_default())
}

fn read_message(record: Json, session: Json, output: &mut Output) {
    let message = record.get("info").or(record);
    let parts = record.get("parts").or(message.get("content"));
    let session_start = session.pointer("/time/created").time();
    let model = output.name(message.get("modelID").or(message.pointer("/model/id")));
    let mut head = output
        .stamp
        .sighting(node("head", message.get("id"), output), model);
    head.provider = output.name(
        message
            .get("providerID")
            .or(message.pointer("/model/providerID")),
    );
    // A fork's copies keep their times, and belong to the session that was made first.
    (head.claim, head.claimed_at) = match session_start {
        Some(start) => (Claim::Own, Some(start)),
        None => (Claim::Branch, order(message.get("id")).map(Time)),
    };

    let mut calls = Vec::new();
    for part in parts
        .items()
        .filter(|part| part.get("type").is("step-finish"))
    {
        calls.extend(step(
            part,
            node("step", part.get("id"), output),
            STEP_WEIGHT,
            output,
        ));
    }
    // A message's own counts are those of its last step.
    if calls.is_empty() {
        let weight = if message.get("role").exists() {
            MESSAGE_WEIGHT
        } else {
            VERSION_2_WEIGHT
        };
        calls.extend(step(
            message,
            node("message", message.get("id"), output),
            weight,
            output,
        ));
    } else {
        output.pass_over(message.get("tokens"));
    }
    let completed = message.pointer("/time/completed").time();
    // A message ends only once its tools have run.
    let is_one_request = calls.len() == 1 && message.get("finish").is("stop");
    let mut links = Vec::new();
    for call in &calls {
        let mut call = steps::call(&head, call);
        if is_one_request {
            call.end_at(completed);
        }
        output.add_sighting(call);
        links.push(std::mem::take(&mut output.record.call));
    }
    let error = message.get("error");
    let is_aborted = error.get("name").is("MessageAbortedError");
    let problem = error.is_object().then(|| {
        error
            .get("data")
            .or(error)
            .get("message")
            .or(error.get("name"))
            .text()
            .unwrap_or_default()
    });
    if let Some(problem) = problem.as_deref()
        && calls.is_empty()
        && !is_aborted
    {
        let mut failure = head.clone();
        failure.link = head
            .created_at
            .map(|time| Id::of("opencode").and(time.0.to_le_bytes()));
        failure.end_at(completed);
        if let Some(session) = &head.run_id {
            failure
                .ties
                .add(TieKind::Session, Id::of(&**session), Id::default());
        }
        mark_failed(
            &mut failure,
            error.pointer("/data/statusCode"),
            error.first_of(&["name", "type"]),
            problem,
            output,
        );
        output.add_sighting(failure);
    }
    if !parts.exists() && message.get("role").is("assistant") {
        output.add_fact(steps::Fact::Message(head.into()));
    }
    if output.wants_text() {
        let is_copy = output.stamp.created_at < session_start;
        let outcome = match &problem {
            Some(_) if is_aborted => Some(Outcome::Interrupted),
            Some(_) => Some(Outcome::Failed),
            None => (completed.is_some() && !message.get("finish").is("tool-calls"))
                .then_some(Outcome::Completed),
        };
        let ending = Ending {
            outcome,
            error: if is_aborted { None } else { problem.as_deref() },
            calls: links,
        };
        read_content(message, parts, ending, is_copy, output);
    }
}

/// What became of a reply.
struct Ending<'a> {
    outcome: Option<Outcome>,
    error: Option<&'a str>,
    /// The call of each of its steps.
    calls: Vec<CallLink>,
}

fn read_content(message: Json, parts: Json, ending: Ending, is_copy: bool, output: &mut Output) {
    let role = message
        .first_of(&["role", "type"])
        .name()
        .unwrap_or_default();
    let is_typed = |part: &Json| {
        part.get("synthetic").bool() != Some(true) && !part.get("type").is("reasoning")
    };
    let first_text = parts
        .items()
        .chain([message])
        .filter(is_typed)
        .find_map(|part| part.get("text").text_prefix(TITLE_BYTES));
    describe_chat(&role, first_text.as_deref(), output);
    let typed = if role == "user" { first_text } else { None };
    let prompt = remembered_prompt(typed, output);
    if is_copy {
        return;
    }
    if let Some(mut run) = output.stamp.run(prompt.as_deref()) {
        run.ended_at = run.ended_at.max(message.pointer("/time/completed").time());
        if role == "assistant" {
            run = with_outcome(run, ending.outcome, ending.error, output);
        } else if prompt.is_some() {
            run = with_outcome(run, None, None, output);
        }
        output.add_run(run);
    }
    // A reply is stored while it is still being written.
    let is_whole = role != "assistant" || message.pointer("/time/completed").is_some();
    let claim = if is_whole { Claim::Own } else { Claim::Branch };
    let start = output.stamp.created_at.map_or(0, |time| time.0);
    let mut calls = ending.calls.into_iter();
    output.record.call = calls.next().unwrap_or_default();
    for (part, number) in [message].into_iter().chain(parts.items()).zip(0..) {
        if part.get("type").is("step-finish") {
            output.record.call = calls.next().unwrap_or_default();
        }
        let name = match part.get("messageID").exists() {
            true => part.get("id").name().unwrap_or_default(),
            false => format!("{}:{number}", message.get("id").name().unwrap_or_default()).into(),
        };
        Part {
            json: part,
            name,
            role: &role,
            claim,
            position: start + 2 * number,
        }
        .read(output);
    }
}

fn read_lone_part(part: Json, output: &mut Output) {
    if let Some(step) = step(
        part,
        node("file", part.get("id"), output),
        STEP_WEIGHT,
        output,
    ) {
        let message = node("head", part.get("messageID"), output);

        output.add_fact(steps::Fact::Step {
            message,
            step: step.into(),
        });
    }
    if output.wants_text() {
        // Only what the model writes is timed.
        let role = if part.pointer("/time/start").count() == Some(0) || !part.get("time").exists() {
            "user"
        } else {
            "assistant"
        };
        output.describe(
            part.get("tool").or(part.get("type")).name(),
            part.get("text").text_prefix(SUMMARY_BYTES),
        );
        let name = part.get("id").name().unwrap_or_default();
        Part {
            json: part,
            name,
            role,
            claim: Claim::Copy,
            position: order(part.get("id")).unwrap_or(0),
        }
        .read(output);
    }
}
