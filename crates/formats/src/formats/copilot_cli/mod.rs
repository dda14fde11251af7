//! The sessions of GitHub Copilot CLI: their events, and the usage in its [`database`].
//!
//! [`calls`] has the usage of both, and [`conversation`] what was said and done. Its spans are read as any others.

mod calls;
mod conversation;
mod database;
#[cfg(feature = "scenes")]
pub mod scene;

use std::borrow::Cow;
use std::path::PathBuf;

use runlake_json::json::Json;
use serde::{Deserialize, Serialize};

use self::calls::{Shutdowns, Totals};
use crate::common::project::project;
use crate::common::weak_calls::{Answers, WeakCalls};
use crate::id::{Id, is_strong};
use crate::reader::{Agent, Format, Head, LogState, Output, RecordContext};
use crate::rows::is_default;
use crate::text::Text;

pub(super) struct CopilotCli;

/// What the types of its events begin with. Other programs' events have the same envelope.
const FAMILIES: [&str; 32] = [
    "abort",
    "assistant",
    "auto_mode_recovery",
    "auto_mode_recovery_consent",
    "auto_mode_switch",
    "capabilities",
    "command",
    "commands",
    "elicitation",
    "exit_plan_mode",
    "external_tool",
    "hook",
    "human_response",
    "ide",
    "instruction",
    "mcp",
    "mcp_app",
    "model",
    "pending_messages",
    "permission",
    "sampling",
    "session",
    "session_limits_exhausted",
    "skill",
    "subagent",
    "system",
    "tool",
    "tool_search",
    "ui",
    "user",
    "user_input",
    "workflow",
];

const AGENT: Agent = Agent {
    name: "Copilot CLI",
    folders: |environment| {
        let mut paths = environment.paths("COPILOT_HOME", ".copilot", &["session-state", "otel"]);
        paths.extend((environment.variable)("COPILOT_OTEL_FILE_EXPORTER_PATH").map(PathBuf::from));
        paths
    },
    private_files: &["mcp-config.json"],
    // A session's folder also has its plans, and copies of the user's files. The settings may have a token.
    is_beside_sessions: |steps| {
        let inside = steps
            .iter()
            .rposition(|step| *step == "session-state")
            .map(|place| &steps[place + 1..]);
        match inside {
            Some([session, name, ..]) if is_strong(session) => !name.starts_with("events.jsonl"),
            _ => matches!(steps, [.., ".copilot", "config.json"]),
        }
    },
    database: Some(database::READER),
};

/// What an event needs from those before it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Context {
    session: Option<Text>,
    project: Option<Text>,
    /// For a failure or a compaction, that of the last reply.
    #[serde(skip_serializing_if = "is_default")]
    model: Option<Text>,
    /// For a shutdown, what the session had used when its totals last began again.
    #[serde(skip_serializing_if = "is_default")]
    carried: Totals,
    #[serde(skip_serializing_if = "is_default")]
    answers: Answers,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    session: Option<Text>,
    project: Option<Text>,
    model: Option<Text>,
    shutdowns: Shutdowns,
    weak_calls: WeakCalls,
}

impl State {
    fn follow(&mut self, kind: Json, data: Json, doc_id: Id) -> Context {
        if kind.is("session.start") {
            *self = Self::default();
            self.session = data.get("sessionId").name().map(Text::from);
        }
        if self.project.is_none() {
            self.project = data
                .get("context")
                .get("cwd")
                .str()
                .as_deref()
                .and_then(project)
                .map(Text::from);
        }
        if let Some(model) = data
            .first_of(&["model", "newModel"])
            .name()
            .filter(|model| model != "auto")
        {
            self.model = Some(model.into());
        }
        let requests = data
            .get("toolRequests")
            .items()
            .map(|request| request.get("toolCallId"));
        let result = kind
            .is("tool.execution_complete")
            .then(|| data.get("toolCallId"));
        let mut context = Context {
            session: self.session.clone(),
            project: self.project.clone(),
            answers: self.weak_calls.follow(doc_id, requests, result),
            ..Context::default()
        };
        if kind.is("session.shutdown") {
            context.carried = self.shutdowns.follow(data);
        } else if kind.is("session.error") || kind.is("session.compaction_complete") {
            context.model = self.model.clone();
        }
        context
    }
}

/// The events of a session lie in a folder of its name.
fn session_of_folder(source: &str) -> Option<&str> {
    let mut steps = source.rsplit(['/', '\\']);
    steps
        .next()
        .filter(|name| name.starts_with("events.jsonl"))?;
    steps.next().filter(|folder| is_strong(folder))
}

impl Format for CopilotCli {
    fn name(&self) -> &'static str {
        "copilot_cli"
    }

    fn has_fixed_fields(&self) -> bool {
        true
    }

    fn text_pointers(&self) -> &'static [&'static str] {
        &[
            "/data/result",
            "/data/attachments",
            "/data/toolTelemetry",
            "/data/input",
            "/data/output",
            "/data/permissionRequest",
            "/data/promptRequest",
        ]
    }

    /// These are the same counts by the rates that they are billed at.
    fn restating_fields(&self) -> &'static [&'static str] {
        &["copilotUsage", "tokenDetails"]
    }

    fn recognises(&self, record: Json) -> bool {
        let kind = record.get("type");
        let has = |field| record.get(field).exists();
        let is_event = || {
            let family = kind.raw().trim_matches('"').split('.').next();
            family.is_some_and(|family| FAMILIES.contains(&family))
                && (kind.raw().contains('.') || kind.is("abort"))
        };
        let is_linked = || has("parentId") || record.get("data").get("copilotVersion").exists();
        (record.get("data").is_object()
            && has("id")
            && has("timestamp")
            && is_linked()
            && is_event())
            || kind.is(database::ROW)
    }

    fn follow(&self, record: Json, doc_id: Id, log: &mut LogState) -> Option<RecordContext> {
        let (kind, data) = (record.get("type"), record.get("data"));
        RecordContext::own(log.with("copilot_cli", |state: &mut State| {
            state.follow(kind, data, doc_id)
        }))
    }

    fn read(&self, record: Json, output: &mut Output) {
        let mut context: Context = output.arrival.context();
        // An event that a fork has copied still names the session that made the call.
        let named = record
            .get("session_id")
            .or(record.pointer("/data/usage/accounting/sourceSessionId"))
            .name();
        let of_folder = || session_of_folder(&output.arrival.source).map(Text::from);
        context.session = named.map(Text::from).or(context.session).or_else(of_folder);
        let session = context
            .session
            .clone()
            .unwrap_or_else(|| output.arrival.log.clone());
        let agent = record.first_of(&["agentId", "agent_id"]).name();
        let cwd = record.get("cwd").str();
        output.head(Head {
            key: Some(Cow::from(&*session)),
            run_id: Some(Cow::from(agent.as_deref().unwrap_or(&session))),
            record_type: record.get("type").str(),
            created_at: record.first_of(&["timestamp", "created_at"]).time(),
            labels: &[(
                "project",
                context
                    .project
                    .as_deref()
                    .or(cwd.as_deref().and_then(project)),
            )],
            ..Head::default()
        });
        calls::read(record, &session, &context, output);
        if output.wants_text() {
            conversation::read(
                record,
                agent.is_some().then_some(&*session),
                &context,
                output,
            );
        }
    }

    fn agents(&self) -> &'static [Agent] {
        &[AGENT]
    }
}
