//! The sessions of Cline's command line, desktop program and SDK.
//!
//! `<session>.messages.json` is unbundled into a document for its system prompt and one for each message:
//!
//! ```json
//! {"cline": {"sessionId": "…", "agent": "lead", "cwd": "/work/mill"}, "message": {"role": "user", "content": "…"}}
//! ```
//!
//! The manifest beside it has only sums, and the state of a compaction only copies.

use std::borrow::Cow;

use runlake_json::json::{Json, minify};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::common::calls::estimated_cost;
use crate::common::messages::Parts;
use crate::common::project::project;
use crate::common::tokens::Counts;
use crate::common::turns::{Ending, Returned, Turn, add_request};
use crate::common::weak_calls::{Answers, WeakCalls};
use crate::formats::anthropic::content_parts;
use crate::id::{Id, is_strong};
use crate::reader::{Head, Member, Output};
use crate::rows::{Claim, Flags, Kind, TieKind, Traits, is_default};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Context {
    /// Earlier replies to its prompt have no counts, so its own are those of them all.
    #[serde(skip_serializing_if = "is_default")]
    is_for_several: bool,
    #[serde(skip_serializing_if = "is_default")]
    answers: Answers,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct State {
    has_uncounted_reply: bool,
    weak_calls: WeakCalls,
}

impl State {
    pub(super) fn follow(&mut self, record: Json) -> Context {
        let message = record.get("message");
        let ids = |field| {
            message
                .get("content")
                .items()
                .map(move |block| block.get(field))
        };
        let is_for_several = self.has_uncounted_reply && message.get("metrics").exists();
        if message.get("role").is("assistant") {
            self.has_uncounted_reply = !message.get("metrics").exists();
        } else if !ids("tool_use_id").any(Json::exists) {
            self.has_uncounted_reply = false;
        }
        Context {
            is_for_several,
            answers: self
                .weak_calls
                .follow(message_id(record), ids("id"), ids("tool_use_id")),
        }
    }
}

fn is_file_of_messages(record: Json) -> bool {
    record.get("messages").is_array()
        && record.get("sessionId").is_string()
        && record.get("agent").is_string()
        && record.get("version").is_number()
}

pub(super) fn recognises(record: Json) -> bool {
    let has = |field| record.get(field).exists();
    let is_manifest = || {
        [
            "session_id",
            "started_at",
            "provider",
            "model",
            "cwd",
            "workspace_root",
        ]
        .into_iter()
        .all(has)
    };
    record.get("cline").get("sessionId").exists()
        || is_file_of_messages(record)
        || is_manifest()
        || (has("source_message_count") && has("messages"))
}

pub(super) fn unbundle<'j>(record: Json<'j>) -> Option<Result<Vec<Member<'j>>, String>> {
    if !is_file_of_messages(record) {
        return None;
    }
    if record.get("version").count() != Some(1) {
        return Some(Err(format!(
            "Cline's messages of version {} are not known",
            record.get("version").raw()
        )));
    }
    let prompt = record.get("system_prompt").str().unwrap_or_default();
    // Only the manifest and the system prompt name the folder.
    let cwd = prompt
        .split_once("Working Directory: ")
        .and_then(|(_, rest)| rest.lines().next());
    let mut session = json!({"sessionId": record.get("sessionId").str(), "agent": record.get("agent").str(), "cwd": cwd});
    if record.get("origin").get("mode").is("import") {
        session["imported"] = true.into();
    }
    let member =
        |message: &str| Member::Text(format!(r#"{{"cline":{session},"message":{message}}}"#));
    let mut members = Vec::new();
    if !prompt.is_empty() {
        members.push(member(
            &json!({"role": "system", "content": prompt}).to_string(),
        ));
    }
    members.extend(
        record
            .get("messages")
            .items()
            .map(|message| member(&minify(message.raw(), usize::MAX))),
    );
    Some(Ok(members))
}

/// The same for all versions of a message, and for its copies in other sessions if its id is strong.
fn message_id(record: Json) -> Id {
    let message = record.get("message");
    match message.get("id").name() {
        Some(id) if is_strong(&id) => Id::of("cline").and(&*id),
        Some(id) => Id::of(record.get("cline").get("sessionId").raw()).and(&*id),
        None => Id::of(record.get("cline").get("sessionId").raw())
            .and(message.get("role").raw())
            .and(message.get("ts").raw()),
    }
}

pub(super) fn versions(record: Json) -> Option<Id> {
    let message = record.get("message");
    if !message.exists() {
        let session = record.first_of(&["sessionId", "session_id"]).name()?;
        return Some(Id::of("cline session").and(&*session));
    }
    let is_known = message.first_of(&["id", "ts"]).exists() || message.get("role").is("system");
    is_known.then(|| message_id(record))
}

pub(super) fn read(record: Json, output: &mut Output) {
    let (about, message) = (record.get("cline").or(record), record.get("message"));
    let session = about.first_of(&["sessionId", "session_id"]).name();
    // The id of a sub-agent's session begins with that of its parent.
    let parent = session
        .as_deref()
        .and_then(|id| id.split_once("__"))
        .map(|(parent, _)| parent);
    let cwd = about.get("cwd").str();
    output.head(Head {
        key: parent.or(session.as_deref()).map(Cow::from),
        run_id: session.as_deref().map(Cow::from),
        record_type: message.get("role").str().or(Some("session".into())),
        created_at: message.get("ts").or(record.get("started_at")).time(),
        labels: &[("project", cwd.as_deref().and_then(project))],
        ..Head::default()
    });
    if !message.exists() {
        output.pass_over(record);
        return Turn {
            role: "session",
            parent,
            ..Turn::default()
        }
        .add_to(output);
    }
    let context: Context = output.arrival.context();
    read_call(record, &context, output);
    if output.wants_text() {
        read_message(record, parent, &context, output);
    }
}

fn read_call(record: Json, context: &Context, output: &mut Output) {
    let message = record.get("message");
    let metrics = message.get("metrics");
    // Tools' results and compactions have the sums of other calls.
    output.pass_over(message.get("content"));
    output.pass_over(message.get("metadata"));
    let (session, cost) = (record.get("cline"), metrics.get("cost"));
    // Another agent made the calls of an imported conversation, and has them in its own log. Cline prices only its own.
    if session.get("imported").exists() && !cost.number().is_some_and(|cost| cost > 0.0) {
        return output.pass_over(metrics);
    }
    let counts = Counts {
        input: metrics.get("inputTokens"),
        output: metrics.get("outputTokens"),
        cache_read: metrics.get("cacheReadTokens"),
        cache_write: metrics.get("cacheWriteTokens"),
        ..Counts::default()
    };
    // The providers of its older interface leave the cache out.
    let used = counts.read().corrected(Json::default());
    if used.is_zero() {
        return;
    }
    // A task of the extension that becomes a session brings its sums along.
    let is_of_task = message.get("modelInfo").get("provider").is("unknown");
    let model = output
        .name(message.get("modelInfo").get("id"))
        .filter(|_| !is_of_task);
    let mut sighting = output
        .stamp
        .sighting(message_id(record).and_numbers([used.input]), model);
    used.write_to(&mut sighting);
    sighting.flags.set(Flags::AGGREGATE, context.is_for_several);
    if is_of_task {
        let task = session.get("sessionId").name().unwrap_or_default();
        sighting.traits = Traits::RUNNING_TOTAL;
        sighting
            .ties
            .add(TieKind::Session, Id::of(&*task), Id::default());
    } else {
        sighting.provider = output.name(message.get("modelInfo").get("provider"));
    }
    sighting.reported_cost = estimated_cost(cost);
    output.account_for(metrics, &mut sighting);
    output.add_sighting(sighting);
}

fn read_message(record: Json, parent: Option<&str>, context: &Context, output: &mut Output) {
    let message = record.get("message");
    let content = message.get("content");
    let role = message.get("role").name().unwrap_or_default();
    let mut turn = Turn {
        id: message.get("id").name(),
        // Without an id or a time, only its place in the file tells it from others.
        identity: message
            .first_of(&["id", "ts"])
            .exists()
            .then(|| message_id(record)),
        role: &role,
        parts: content_parts(content, |_| Kind::from_role(&role)),
        parent,
        ..Turn::default()
    };
    unwrap_prompts(&mut turn.parts);
    let mut asks = false;
    for block in content.items() {
        if let Some(id) = block.get("tool_use_id").name() {
            let (result, is_error) = (
                block.get("content"),
                block.get("is_error").bool().or(Some(false)),
            );
            Returned {
                id: &id,
                result,
                is_error,
                exit_code: None,
            }
            .add_to(&context.answers, output);
            turn.role = "tool";
        } else if block.get("type").is("tool_use") {
            add_request(
                block.get("id"),
                block.get("name"),
                block.get("input"),
                message_id(record),
                Claim::Own,
                output,
            );
            asks = true;
        }
    }
    if role == "assistant" {
        turn.ending = Some(if asks {
            Ending::GoesOn
        } else {
            Ending::Completed
        });
    }
    turn.add_to(output);
}

/// Cline wraps what the user typed, as in `<user_input mode="act">…</user_input>`.
fn unwrap_prompts(parts: &mut Parts) {
    for text in parts
        .0
        .iter_mut()
        .filter(|(kind, _)| *kind == Kind::Prompt)
        .filter_map(|(_, text)| text.as_mut())
    {
        let inner = text
            .strip_prefix("<user_input")
            .and_then(|rest| rest.strip_suffix("</user_input>"));
        if let Some((_, typed)) = inner.and_then(|inner| inner.split_once('>')) {
            *text = typed.into();
        }
    }
}
