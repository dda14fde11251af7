//! Claude Code's transcripts, and the output of `claude -p` and the Agent SDK. [`calls`] has their usage, and
//! [`conversation`] what was said and done.

mod calls;
mod conversation;
mod desktop;
mod line;
#[cfg(feature = "scenes")]
pub mod scene;

use std::borrow::Cow;
use std::rc::Rc;

use runlake_json::json::Json;
use runlake_json::time::Time;
use serde::{Deserialize, Serialize};

use super::anthropic::Stream;
use crate::common::clock::Clock;
use crate::common::project::{project, start_by_folder};
use crate::common::weak_calls::WeakCalls;
use crate::id::{Id, is_strong};
use crate::reader::excerpt::joined;
use crate::reader::{
    After, Agent, Format, Head, LogState, Outline, Output, RecordContext, Relations, Step,
};
use crate::rows::{Claim, Document, Run, is_default};
use crate::text::Text;

/// Lines of these types need no id, and the first two no session.
const BOOKKEEPING: [&str; 6] = [
    "file-history-snapshot",
    "queue-operation",
    "api-request",
    "api-request-shape",
    "api-request-blob",
    "cost-state",
];
/// The `agentId` of compactions and the like, which are the session's own calls.
const NO_AGENT: &str = "model-calls";

pub(super) struct ClaudeCode;

const AGENT: Agent = Agent {
    name: "Claude Code",
    folders: |environment| {
        let mut paths = environment.paths("CLAUDE_CONFIG_DIR", ".claude", &["projects"]);
        if (environment.variable)("CLAUDE_CONFIG_DIR").is_none() {
            paths.extend(environment.paths("XDG_CONFIG_HOME", ".config", &["claude/projects"]));
        }
        paths
    },
    private_files: &[
        ".credentials.json",
        ".claude.json",
        ".mcp.json",
        "settings.local.json",
    ],
    ..Agent::USUAL
};

/// What a line needs from those before it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Context {
    /// For a line that names no session: that of the line before it, or else the name of its file.
    #[serde(skip_serializing_if = "is_default")]
    session: Option<Text>,
    /// The folder that the session began in, if the line names another or none.
    #[serde(skip_serializing_if = "is_default")]
    cwd: Option<Text>,
    /// For the outcome of a compaction, the model that it was sent to. For a failure, that of the last reply.
    #[serde(skip_serializing_if = "is_default")]
    model: Option<Text>,
    /// For a stream's delta, its start.
    #[serde(skip_serializing_if = "is_default")]
    start: Option<Text>,
    /// For each result with a weak id, the identity of its tool call.
    #[serde(skip_serializing_if = "is_default")]
    answers: Vec<(Text, Id)>,
    /// The time to place its messages by, if its own is missing or would put them before those of an earlier line.
    #[serde(skip_serializing_if = "is_default")]
    placed_at: Option<Time>,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    session: Option<Text>,
    first_cwd: Option<Text>,
    sent_to: Option<Text>,
    replied: Option<Text>,
    /// Sub-agents stream side by side, each under the id of its tool call.
    streams: foldhash::HashMap<Id, Stream>,
    weak_calls: WeakCalls,
    clock: Clock,
}

impl State {
    fn follow_session(&mut self, named: Option<&str>, cwd: Option<&str>, context: &mut Context) {
        if named.is_none() {
            context.session = self.session.clone();
        } else if self.session.as_deref() != named {
            self.session = named.map(Text::from);
            self.first_cwd = None;
        }
        if self.first_cwd.is_none() {
            self.first_cwd = cwd.map(Text::from);
        } else if self.first_cwd.as_deref() != cwd {
            context.cwd = self.first_cwd.clone();
        }
    }

    /// Returns the model of a line that has to take it from an earlier one.
    fn follow_model(&mut self, line: Json, message: Json) -> Option<Text> {
        let attachment = line.get("attachment");
        if let Some(model) = attachment.get("sent").get("model").name() {
            self.sent_to = Some(model.into());
        }
        if line::is_retry(line) || line::is_error_message(line) {
            return self.replied.clone();
        }
        if let Some(model) = message.get("model").name()
            && self.replied.as_deref() != Some(&model)
            && model != "<synthetic>"
        {
            self.replied = Some(model.into());
        }
        if attachment.get("came").is_object() {
            self.sent_to.clone()
        } else {
            None
        }
    }
}

/// The project of the last line that named a folder. Most lines name that of the line before.
struct Project {
    cwd: String,
    source: Text,
    name: Option<String>,
}

fn project_of(cwd: &str, output: &mut Output) -> Rc<Project> {
    let source = &output.arrival.source;
    let last = output
        .cache
        .take()
        .and_then(|last| last.downcast::<Project>().ok());
    let found = match last {
        Some(last) if last.cwd == cwd && Text::ptr_eq(&last.source, source) => last,
        _ => Rc::new(Project {
            cwd: cwd.into(),
            source: source.clone(),
            name: project(start_by_folder(cwd, source).unwrap_or(cwd)).map(String::from),
        }),
    };
    output.cache = Some(found.clone());
    found
}

/// The same for all copies of a line.
fn line_id(line: Json, doc_id: Id) -> Id {
    line.get("uuid")
        .name()
        .map_or(doc_id, |uuid| Id::of(&*uuid))
}

impl Format for ClaudeCode {
    fn name(&self) -> &'static str {
        "claude_code"
    }

    fn has_fixed_fields(&self) -> bool {
        true
    }

    fn types(&self) -> (&'static str, &'static [&'static str]) {
        ("type", &["assistant", "user"])
    }

    /// They say how much of the context was cleared, or why the cache was missed.
    fn restating_fields(&self) -> &'static [&'static str] {
        &["context_management", "diagnostics"]
    }

    fn recognises(&self, record: Json) -> bool {
        let has = |field| record.get(field).exists();
        let kind = record.get("type");
        let message = || record.get("message");
        // Short lines of an open set of types hold a session's title, mode and the like.
        let is_session_note = || record.entries().count() <= 4 && !has("timestamp");
        let is_among = |types: &[&str]| types.iter().any(|name| kind.is(name));
        kind.is_string()
            && (has("parentUuid")
                || has("leafUuid")
                || (has("sessionId")
                    && (has("uuid")
                        || message().get("role").exists()
                        || is_session_note()
                        || is_among(&BOOKKEEPING)))
                || (has("session_id")
                    && (has("uuid") || (kind.is("result") && has("total_cost_usd"))))
                || (kind.is("assistant") && message().get("usage").is_object())
                || is_among(&BOOKKEEPING[..2]))
    }

    fn is_irrelevant(&self, line: &[u8], earlier: Json) -> bool {
        line::is_irrelevant(line, earlier)
    }

    fn follow(&self, record: Json, doc_id: Id, log: &mut LogState) -> Option<RecordContext> {
        let named = line::session(record);
        let mut context = log.with("claude_code", |state: &mut State| {
            let mut context = Context::default();
            let cwd = record.get("cwd").str();
            state.follow_session(named.as_deref(), cwd.as_deref(), &mut context);
            let message = record.get("message");
            context.model = state.follow_model(record, message);
            let event = record.get("event");
            if event.is_object() {
                let stream = state
                    .streams
                    .entry(Id::of(record.get("parent_tool_use_id").raw()))
                    .or_default();
                context.start = stream.follow(event, doc_id);
            }
            let (line, message) = match line::nested(record) {
                Some(line) => (line, line.get("message")),
                None => (record, message),
            };
            if message.is_object() {
                context.placed_at = state.clock.follow(line::time(record));
            }
            for block in message.get("content").items() {
                if let Some(id) = block.get("tool_use_id").name() {
                    let identity = state.weak_calls.answered(&id);
                    context
                        .answers
                        .extend(identity.map(|identity| (id.into(), identity)));
                } else if let Some(id) = block.get("id").name().filter(|id| !is_strong(id)) {
                    state.weak_calls.open(&id, line_id(line, doc_id));
                }
            }
            context
        });
        if named.is_none() {
            context.session.get_or_insert_with(|| log.file_name.clone());
        }
        RecordContext::own(context)
    }

    fn read(&self, record: Json, output: &mut Output) {
        let context: Context = output.arrival.context();
        let nested = line::nested(record);
        let line = nested.unwrap_or(record);
        let kind = record.get("type");
        let session = line::session(record);
        let agent = record
            .get("agentId")
            .or(record.get("data").get("agentId"))
            .name();
        let agent = agent.filter(|agent| agent != NO_AGENT);
        let own_cwd = record.get("cwd").str();
        let cwd = context.cwd.as_deref().or(own_cwd.as_deref());
        let project = cwd.map(|cwd| project_of(cwd, output));
        output.head(Head {
            key: session
                .as_deref()
                .or(context.session.as_deref())
                .map(Cow::from),
            run_id: agent.as_deref().or(session.as_deref()).map(Cow::from),
            record_type: kind.str(),
            created_at: line::time(record),
            labels: &[(
                "project",
                project.as_ref().and_then(|project| project.name.as_deref()),
            )],
            ..Head::default()
        });
        let claim = if nested.is_some() {
            Claim::Copy
        } else if record.get("isSidechain").bool() == Some(true) {
            Claim::Branch
        } else {
            Claim::Own
        };
        let session = session.as_deref().unwrap_or_default();
        calls::read(
            &calls::Line {
                json: line,
                record,
                session,
                agent: agent.as_deref(),
                claim,
                context: &context,
            },
            output,
        );
        if !output.wants_text() {
            return;
        }
        if agent.is_some()
            && !session.is_empty()
            && let Some(run) = output.stamp.run(None)
        {
            output.add_run(Run {
                parent_run_id: Some(session.into()),
                ..run
            });
        }
        // The lines that keep a copy of each request repeat its messages.
        if line.get("message").is_object() && !BOOKKEEPING.iter().any(|name| kind.is(name)) {
            conversation::read_message(line, claim, &context, output);
        } else {
            conversation::read_note(record, &context, output);
        }
    }

    fn outline(&self, record: Json) -> Outline {
        let line = line::nested(record).unwrap_or(record);
        // A compaction begins a new chain, and the conversation goes on all the same.
        let is_compaction = line.get("isCompactSummary").bool() == Some(true)
            || line.get("subtype").is("compact_boundary");
        let after = match line.first_of(&["parentUuid", "logicalParentUuid"]).name() {
            Some(parent) if !is_compaction => After::Line(Id::of(&*parent)),
            None if !is_compaction && line.get("parentUuid").exists() => After::Nothing,
            _ => After::Latest,
        };
        let is_aside =
            line.get("isSidechain").bool() == Some(true) && !line.get("agentId").is_some();
        let prompt = record
            .get("attachment")
            .get("systemPrompt")
            .or(record.get("shape").get("system"));
        Outline {
            step: line.get("uuid").name().map(|uuid| Step::Line {
                id: Id::of(&*uuid),
                after,
                is_aside,
            }),
            command: conversation::command(line),
            instructions: joined(
                prompt
                    .items()
                    .filter_map(|part| part.get("text").or(part).str()),
            ),
        }
    }

    fn relations(&self, record: Json, _document: &Document) -> Relations {
        // Summaries and snapshots name a message.
        let about = record.first_of(&["leafUuid", "messageId"]).name();
        Relations::named(record.get("uuid").name().as_deref()).about(about.as_deref())
    }

    fn agents(&self) -> &'static [Agent] {
        &[AGENT, desktop::AGENT]
    }
}
