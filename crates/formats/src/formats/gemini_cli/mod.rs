//! Gemini CLI's sessions: a header, then messages, each appended again whenever it changes. Older
//! versions wrote one object with the messages inside.

#[cfg(feature = "scenes")]
pub mod scene;
pub(super) mod tool_events;

use std::borrow::Cow;

use runlake_json::json::Json;
use runlake_json::time::Time;
use serde::{Deserialize, Serialize};

use super::json::Generic;
use crate::common::messages::{describe_chat, remembered_prompt, with_outcome};
use crate::common::tokens::{Counts, sum};
use crate::id::{Id, is_strong};
use crate::reader::excerpt::{invocation, joined, preview};
use crate::reader::{
    Agent, CallLink, Format, Head, LogState, Outline, Output, RecordContext, Relations, Step,
};
use crate::rows::{Claim, Document, Kind, Message, Outcome, Sighting, TieKind, ToolCall};
use crate::text::{TITLE_BYTES, Text};

const OTHER_TYPES: [&str; 4] = ["user", "info", "error", "warning"];

pub(super) struct GeminiCli;

const AGENT: Agent = Agent {
    name: "Gemini CLI",
    folders: |environment| environment.paths("GEMINI_CLI_HOME", "", &[".gemini/tmp"]),
    private_files: &[
        "oauth_creds.json",
        "mcp-oauth-tokens.json",
        "google_accounts.json",
    ],
    ..Agent::USUAL
};

/// Lets a log event pair with a message whose file does not show the session that the event names.
pub(super) fn tie_to_any_session(sighting: &mut Sighting) {
    sighting
        .ties
        .add(TieKind::Concurrent, Id::of("gemini_cli"), Id::default());
}

/// What the header says. A message names no session.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Context {
    session: Option<Text>,
    started_at: Option<Time>,
}

impl Context {
    fn from_header(header: Json) -> Self {
        Self {
            session: header.get("sessionId").name().map(Text::from),
            started_at: header.get("startTime").time(),
        }
    }
}

fn is_header(record: Json) -> bool {
    record.get("projectHash").exists() && record.get("sessionId").exists()
}

fn is_reply(message: Json) -> bool {
    message.get("type").is("gemini")
        && message.get("id").exists()
        && message.get("timestamp").exists()
}

fn is_change(record: Json) -> bool {
    record.first_of(&["$set", "$patch", "$rewindTo"]).exists() && record.entries().count() == 1
}

/// The messages inside a header or a checkpoint.
fn inner(record: Json<'_>) -> Json<'_> {
    record.get("$set").or(record).get("messages")
}

/// The project and, for a sub-agent, the parent session, out of `<project>/chats/[<parent>/]<file>`.
fn folders(source: &str) -> (Option<&str>, Option<&str>) {
    let steps: Vec<&str> = source.rsplit(['/', '\\']).skip(1).take(3).collect();
    let (project, parent) = match steps[..] {
        ["chats", project, ..] => (Some(project), None),
        [parent, "chats", project] => (Some(project), Some(parent)),
        _ => (None, None),
    };
    // Older versions name the folder by a hash.
    (project.filter(|name| name.len() < 64), parent)
}

impl Format for GeminiCli {
    fn name(&self) -> &'static str {
        "gemini_cli"
    }

    fn has_fixed_fields(&self) -> bool {
        true
    }

    fn recognises(&self, record: Json) -> bool {
        let is_message = || {
            OTHER_TYPES.iter().any(|kind| record.get("type").is(kind))
                && ["id", "timestamp", "content"]
                    .iter()
                    .all(|field| record.get(field).exists())
                && record.entries().count() <= 6
        };
        is_header(record) || is_reply(record) || is_message() || is_change(record)
    }

    fn history<'j>(&self, record: Json<'j>) -> Json<'j> {
        inner(record)
    }

    fn versions(&self, record: Json) -> Option<Id> {
        let id = record.get("id").name()?;
        is_strong(&id).then(|| Id::of("gemini_cli").and(&*id))
    }

    fn follow(&self, record: Json, _doc_id: Id, log: &mut LogState) -> Option<RecordContext> {
        log.with("gemini_cli", |context: &mut Context| {
            if is_header(record) {
                *context = Context::from_header(record);
            } else if let Some(session) = record.get("$set").get("sessionId").name() {
                context.session = Some(session.into());
            }
            RecordContext::own(context.clone())
        })
    }

    fn read(&self, record: Json, output: &mut Output) {
        let context = if is_header(record) {
            Context::from_header(record)
        } else {
            output.arrival.context()
        };
        // Without a header, only a reply shows whose log this is.
        if context.session.is_none() && !is_reply(record) && !inner(record).items().any(is_reply) {
            return Generic.read(record, output);
        }
        let source = output.arrival.source.clone();
        let (project, parent) = folders(&source);
        let first_field = record.entries().next().unwrap_or_default().0;
        let changed_at = record.get("$set").or(record).get("lastUpdated");
        output.head(Head {
            key: context.session.as_deref().map(Cow::from),
            run_id: context.session.as_deref().map(Cow::from),
            record_type: if is_header(record) {
                Some("session".into())
            } else {
                record.get("type").or(first_field).str()
            },
            created_at: record.get("timestamp").or(changed_at).time(),
            labels: &[("project", project)],
            ..Head::default()
        });

        let session = Session {
            context: &context,
            parent,
        };
        let own = output.stamp.clone();
        for message in inner(record)
            .items()
            .chain(record.get("type").exists().then_some(record))
        {
            output.stamp.created_at = message.get("timestamp").time().or(own.created_at);
            session.read_message(message, output);
        }
        output.stamp = own;
        if output.wants_text() && !record.get("type").exists() {
            let summary = record
                .get("$set")
                .or(record)
                .get("summary")
                .text_prefix(TITLE_BYTES);
            if let Some(mut run) = output.stamp.run(summary.as_deref()) {
                run.started_at = context.started_at;
                run.parent_run_id = parent.map(Text::from);
                // The session's own summary beats any prompt, and the latest wins.
                if summary.is_some() {
                    run.title_rank = output.stamp.latest_first();
                }
                output.add_run(run);
            }
            output.describe(None, summary);
        }
    }

    fn outline(&self, record: Json) -> Outline {
        let message = record.get("$rewindTo").name();
        message
            .map(|id| Step::RewindTo(id.into()).into())
            .unwrap_or_default()
    }

    fn relations(&self, record: Json, document: &Document) -> Relations {
        if &*document.format == Generic.name() {
            Generic.relations(record, document)
        } else {
            Relations::default()
        }
    }

    fn agents(&self) -> &'static [Agent] {
        &[AGENT]
    }
}

struct Session<'a> {
    context: &'a Context,
    parent: Option<&'a str>,
}

impl Session<'_> {
    /// The session that log events name.
    fn top(&self) -> Option<&str> {
        self.parent.or(self.context.session.as_deref())
    }

    fn read_message(&self, message: Json, output: &mut Output) {
        let time = output.stamp.created_at;
        let name = message.get("id").name().unwrap_or_default();
        // The id of injected context is the same in every session.
        let is_unique = is_reply(message) && is_strong(&name);
        let micros = if is_unique {
            None
        } else {
            time.map(|time| time.0)
        };
        let id = Id::of("gemini_cli").and(&*name).and_numbers([micros]);
        let claim = match self.context.started_at {
            _ if self.context.session.is_none() => Claim::Unattached,
            started_at if time < started_at => Claim::Copy,
            _ => Claim::Own,
        };
        output.record.call = CallLink::Unknown;
        if is_reply(message) {
            self.read_call(message, id, claim, output);
        }
        if !output.wants_text() {
            return;
        }
        let content = message.get("content");
        let texts = content
            .items()
            .filter(|part| part.get("thought").bool() != Some(true))
            .map(|part| part.get("text"));
        let text = joined(
            texts
                .chain([content])
                .filter_map(|text| text.str().filter(|text| !text.is_empty())),
        );
        let role = match message.get("type").str().as_deref() {
            Some("gemini") => "assistant",
            Some("user") => "user",
            _ => "system",
        };
        describe_chat(role, text.as_deref(), output);
        let typed = text
            .as_deref()
            .filter(|text| role == "user" && !text.starts_with("<session_context>"));
        let prompt = remembered_prompt(typed.map(Cow::from), output);
        let kind = match role {
            "assistant" => Kind::Reply,
            _ if prompt.is_some() => Kind::Prompt,
            _ => Kind::Harness,
        };
        self.read_run(message, prompt.as_deref(), text.as_deref(), claim, output);
        let mut said = Saying {
            name: &name,
            claim,
            pieces: 0,
            position: time.map_or(output.stamp.position, |time| time.0),
        };
        said.think(id, message, output);
        said.emit(id, role, kind, text, output);
        for call in message.get("toolCalls").items() {
            self.read_tool_call(call, id, &mut said, output);
        }
        if let Some((session, time)) = self.top().zip(time)
            && claim == Claim::Own
        {
            tool_events::note_file_reaches(session, time, output);
        }
    }

    fn read_call(&self, message: Json, id: Id, claim: Claim, output: &mut Output) {
        let count = |name| message.get("tokens").get(name);
        let counts = Counts {
            input: count("input"),
            output: count("output"),
            cache_read: count("cached"),
            reasoning: count("thoughts"),
            ..Counts::default()
        };
        let mut tokens = counts.read().with_reasoning_added();
        tokens.input = sum(tokens.input, count("tool").count());
        if tokens.is_zero() {
            return;
        }
        let model = output.name(message.get("model"));
        let mut sighting = output.stamp.sighting(id, model);
        sighting.own_id = message
            .get("id")
            .name()
            .filter(|id| is_strong(id))
            .map(Cow::into_owned);
        sighting.claim = claim;
        sighting.claimed_at = self.context.started_at;
        if let Some(session) = self.top() {
            sighting
                .ties
                .add(TieKind::Session, Id::of(session), Id::default());
        }
        tie_to_any_session(&mut sighting);
        tokens.checked(count("total")).write_to(&mut sighting);
        output.account_for(message, &mut sighting);
        output.add_sighting(sighting);
    }

    fn read_run(
        &self,
        message: Json,
        prompt: Option<&str>,
        text: Option<&str>,
        claim: Claim,
        output: &mut Output,
    ) {
        let kind = message.get("type");
        let Some(mut run) = output.stamp.run(prompt) else {
            return;
        };
        if claim == Claim::Copy {
            (run.started_at, run.ended_at) = (None, None);
        }
        let is_cancelled =
            || kind.is("info") && text.is_some_and(|text| text.starts_with("Request cancelled"));
        if kind.is("error") {
            run = with_outcome(run, Some(Outcome::Failed), text, output);
        } else if output.measure_text("is_cancelled", is_cancelled) {
            run = with_outcome(run, Some(Outcome::Interrupted), None, output);
        } else if kind.is("gemini") {
            // A reply is written again once it has its tool calls, and that later line has the last word.
            let ends_turn = text.is_some() && !message.get("toolCalls").first().exists();
            run = with_outcome(run, ends_turn.then_some(Outcome::Completed), None, output);
        } else if prompt.is_some() {
            run = with_outcome(run, None, None, output);
        }
        output.add_run(run);
    }

    /// Its result is repeated in the next `user` message, which is left out.
    fn read_tool_call(&self, call: Json, message: Id, said: &mut Saying, output: &mut Output) {
        let Some((id, name)) = call.get("id").name().zip(output.name(call.get("name"))) else {
            return;
        };
        let own = message.and(&*id);
        let status = call.get("status");
        let has_ended = ["success", "error", "cancelled"]
            .iter()
            .any(|end| status.is(end));
        let response = call.pointer("/result/0/functionResponse/response");
        let result = response
            .first_of(&["output", "error"])
            .or(response)
            .or(call.get("result"));
        let ended_at = if has_ended {
            call.get("timestamp").time()
        } else {
            None
        };
        let row = ToolCall {
            is_error: has_ended.then_some(!status.is("success")),
            result_doc_id: has_ended.then_some(output.stamp.doc_id),
            ended_at,
            exit_code: output.measure_text("exit_code", || {
                exit_code(&name, result).filter(|_| status.is("success"))
            }),
            claim: said.claim,
            ..output
                .stamp
                .tool_call(&*id, (!is_strong(&id)).then_some(own), Some(name.clone()))
        };
        output.add_tool_call(row, call.get("args"), result);
        said.emit(
            own,
            "assistant",
            Kind::ToolCall,
            Some(invocation(call.get("name"), call.get("args"))),
            output,
        );
        said.emit(
            own.and("result"),
            "tool",
            Kind::ToolResult,
            preview(result),
            output,
        );
        if let Some((session, time)) = self.top().zip(ended_at)
            && said.claim == Claim::Own
        {
            tool_events::note_file_reaches(session, time, output);
        }
    }
}

/// The last lines of the shell's result state the code. Newer versions leave out one that is 0.
fn exit_code(tool: &str, result: Json) -> Option<i64> {
    if tool != "run_shell_command" {
        return None;
    }
    let text = result.str()?;
    let last_lines = || text.lines().rev().take(6);
    match last_lines().find_map(|line| line.strip_prefix("Exit Code: ")) {
        Some(code) => code.trim().parse().ok(),
        None => {
            let is_unusual = last_lines()
                .any(|line| line.starts_with("Signal: ") || line.starts_with("Error: "));
            (text.contains("Output: ") && !is_unusual).then_some(0)
        }
    }
}

/// The pieces of one message. Each is a row, since a later copy of the message has more of them.
struct Saying<'a> {
    name: &'a str,
    claim: Claim,
    position: i64,
    pieces: i64,
}

impl Saying<'_> {
    /// Emits the thoughts of the message `id`, which come before all its pieces.
    fn think(&self, id: Id, message: Json, output: &mut Output) {
        let listed = message.get("thoughts").items();
        let listed =
            listed.flat_map(|thought| ["subject", "description"].map(|field| thought.get(field)));
        let parts = message
            .get("content")
            .items()
            .filter(|part| part.get("thought").bool() == Some(true));
        let texts = listed
            .chain(parts.map(|part| part.get("text")))
            .filter_map(Json::text);
        if let Some(text) = joined(texts) {
            let role = Some(output.intern("assistant"));
            let name = format!("{}:thinking", self.name);
            output.add_message(Message {
                identity: Some(id.and("thinking")),
                kind: Some(Kind::Thinking),
                claim: self.claim,
                position: self.position,
                ..output.stamp.message(Some(name.into()), role, Some(text))
            });
        }
    }

    fn emit(
        &mut self,
        identity: Id,
        role: &str,
        kind: Kind,
        text: Option<String>,
        output: &mut Output,
    ) {
        self.pieces += 1;
        if text.is_some() {
            let role = Some(output.intern(role));
            let name = if self.pieces == 1 {
                self.name.into()
            } else {
                format!("{}:{}", self.name, self.pieces)
            };
            let message = output.stamp.message(Some(name.into()), role, text);
            output.add_message(Message {
                identity: Some(identity),
                kind: Some(kind),
                claim: self.claim,
                position: self.position + self.pieces,
                ..message
            });
        }
    }
}
