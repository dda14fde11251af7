//! The sessions of pi, and of [`openclaw`], which is built on it. A session is a header and a tree of entries.
//!
//! [`calls`] has their usage, and [`conversation`] what was said and done.

mod calls;
mod conversation;
mod openclaw;
#[cfg(feature = "scenes")]
pub mod scene;

use std::borrow::Cow;
use std::path::PathBuf;

use runlake_json::json::Json;
use runlake_json::time::Time;
use serde::{Deserialize, Serialize};

use crate::common::project::project;
use crate::common::weak_calls::{Answers, WeakCalls};
use crate::id::{Id, is_strong};
use crate::reader::{
    After, Agent, Format, Head, LogState, Member, Outline, Output, RecordContext, Step,
};
use crate::rows::is_default;
use crate::text::Text;

/// The types of entries, each with a field that shows it where the oldest files have no `parentId`.
const TYPES: [(&str, &str); 13] = [
    ("message", "/message/timestamp"),
    ("model_change", "/modelId"),
    ("thinking_level_change", "/thinkingLevel"),
    ("compaction", "/tokensBefore"),
    ("branch_summary", "/fromId"),
    ("custom", "/customType"),
    ("custom_message", "/customType"),
    ("context_edit", "/targetId"),
    ("label", "/targetId"),
    ("leaf", "/targetId"),
    ("usage", "/parentId"),
    ("session_info", "/parentId"),
    ("reset", "/parentId"),
];

pub(super) struct Pi;

const AGENT: Agent = Agent {
    name: "pi",
    folders: |environment| {
        let mut paths = environment.paths("PI_CODING_AGENT_DIR", ".pi/agent", &["sessions"]);
        paths.extend((environment.variable)("PI_CODING_AGENT_SESSION_DIR").map(PathBuf::from));
        // Oh My Pi is a fork with the same files.
        paths.extend(environment.in_home(&[".omp/agent/sessions"]));
        paths
    },
    is_beside_sessions: |steps| matches!(steps, [.., "agent", "models.json"]),
    ..Agent::USUAL
};

/// What an entry needs from those before it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Context {
    session: Option<Text>,
    project: Option<Text>,
    /// For a summary, the model and the provider of the last reply.
    #[serde(skip_serializing_if = "is_default")]
    model: [Option<Text>; 2],
    #[serde(skip_serializing_if = "is_default")]
    answers: Answers,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    session: Option<Text>,
    project: Option<Text>,
    /// For a fork, when it began and the session that it copied until then.
    fork: Option<(Time, Text)>,
    model: [Option<Text>; 2],
    weak_calls: WeakCalls,
}

fn is_header(record: Json) -> bool {
    record.get("type").is("session")
        && record.get("id").is_string()
        && record.get("cwd").is_string()
}

/// A session's file is called `<time>_<session>.jsonl`, and its place in a database `sqlite:<agent>:<session>:<path>`.
fn session_in(file: &str) -> Option<Text> {
    if let Some(place) = file.strip_prefix("sqlite:") {
        return place.split(':').nth(1).map(Text::from);
    }
    let name = file
        .trim_end_matches(".jsonl")
        .rsplit(['_', '/', '\\'])
        .next()?;
    (is_strong(name) && !name.contains(':')).then(|| name.into())
}

impl State {
    fn begin(header: Json) -> Self {
        let parent = header.get("parentSession").str();
        Self {
            session: header.get("id").name().map(Text::from),
            project: header
                .get("cwd")
                .str()
                .as_deref()
                .and_then(project)
                .map(Text::from),
            fork: header
                .get("timestamp")
                .time()
                .zip(parent.as_deref().and_then(session_in)),
            ..Self::default()
        }
    }

    fn follow(&mut self, entry: Json, doc_id: Id) -> Context {
        let message = entry.get("message");
        let mut context = Context {
            session: self.session.clone(),
            project: self.project.clone(),
            ..Context::default()
        };
        // A copy is the same document as its original, so it must name the same session, whichever is read first.
        if let Some((start, parent)) = &self.fork
            && entry
                .get("timestamp")
                .time()
                .is_some_and(|time| time < *start)
        {
            context.session = Some(parent.clone());
        }
        if !message.exists() && entry.get("usage").is_object() {
            context.model = self.model.clone();
        } else if message.get("model").is_string() && !calls::is_bookkeeping(message) {
            self.model =
                ["model", "provider"].map(|field| message.get(field).name().map(Text::from));
        }
        let requests = conversation::requests(message).map(|block| block.get("id"));
        context.answers = self
            .weak_calls
            .follow(doc_id, requests, [message.get("toolCallId")]);
        context
    }
}

impl Format for Pi {
    fn name(&self) -> &'static str {
        "pi"
    }

    fn other_names(&self) -> &'static [&'static str] {
        &["openclaw"]
    }

    fn has_fixed_fields(&self) -> bool {
        true
    }

    /// Extensions may put anything there, and `name` is the user's for the session.
    fn text_pointers(&self) -> &'static [&'static str] {
        &[
            "/data",
            "/details",
            "/message/details",
            "/message/__openclaw",
            "/message/senderName",
            "/replacement",
            "/name",
        ]
    }

    /// That is the size of the context, and no charge.
    fn restating_fields(&self) -> &'static [&'static str] {
        &["contextUsage"]
    }

    fn recognises(&self, record: Json) -> bool {
        if !record.get("timestamp").is_string() {
            return openclaw::is_of_cold_archive(record);
        }
        let kind = record.get("type");
        let is_of_type = |(name, sign): &(&str, &str)| {
            kind.is(name) && (record.get("parentId").exists() || record.pointer(sign).exists())
        };
        let lacks_role = kind.is("message") && !record.get("message").get("role").is_string();
        is_header(record) || (TYPES.iter().any(is_of_type) && !lacks_role)
    }

    fn unbundle<'j>(&self, record: Json<'j>) -> Option<Result<Vec<Member<'j>>, String>> {
        openclaw::is_of_cold_archive(record).then(|| Ok(openclaw::entries_in(record)))
    }

    fn follow(&self, record: Json, doc_id: Id, log: &mut LogState) -> Option<RecordContext> {
        let mut context = log.with("pi", |state: &mut State| {
            if is_header(record) {
                *state = State::begin(record);
            }
            state.follow(record, doc_id)
        });
        context.session = context.session.or_else(|| session_in(&log.file_name));
        RecordContext::own(context)
    }

    fn read(&self, record: Json, output: &mut Output) {
        let context: Context = output.arrival.context();
        let session = context
            .session
            .clone()
            .unwrap_or_else(|| output.arrival.log.clone());
        output.head(Head {
            format: openclaw::has_written(&output.arrival.source).then_some("openclaw"),
            key: Some(Cow::from(&*session)),
            run_id: Some(Cow::from(&*session)),
            record_type: record.get("type").str(),
            created_at: record.get("timestamp").time(),
            labels: &[("project", context.project.as_deref())],
        });
        calls::read(record, &context, output);
        if output.wants_text() {
            conversation::read(record, &context, output);
        }
    }

    fn outline(&self, record: Json) -> Outline {
        let parent = record.get("parentId");
        let line = |id: Cow<str>| Step::Line {
            id: Id::of(&*id),
            after: parent
                .name()
                .map_or(After::Nothing, |parent| After::Line(Id::of(&*parent))),
            is_aside: false,
        };
        Outline {
            step: record
                .get("id")
                .name()
                .filter(|_| parent.exists())
                .map(line),
            ..Outline::default()
        }
    }

    fn agents(&self) -> &'static [Agent] {
        &[AGENT, openclaw::AGENT]
    }
}
