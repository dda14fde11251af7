//! The calls in `tasks/<task>/ui_messages.json`, which lists all that the editor showed of a task.
//!
//! A request is an entry whose `text` is JSON, and which gets its counts when the reply has come. When the user goes back
//! to a checkpoint, Cline deletes the later entries and keeps one with their sums.

use std::borrow::Cow;

use runlake_json::json::Json;
use runlake_json::time::Time;
use serde::{Deserialize, Serialize};

use crate::common::calls::estimated_cost;
use crate::common::embedded::Embedded;
use crate::common::project::project;
use crate::common::tokens::{Counts, Tokens};
use crate::id::Id;
use crate::reader::{CallLink, Head, Output};
use crate::rows::{Flags, Money, TieKind, Traits, is_default};
use crate::text::Text;

pub(super) const ROO_CODE: &str = "rooveterinaryinc.roo-cline";
pub(super) const KILO_CODE: &str = "kilocode.kilo-code";
const FILE: &str = "ui_messages.json";
const COUNTS: [&str; 4] = ["tokensIn", "tokensOut", "cacheReads", "cacheWrites"];
/// 2025-10-31. Since then, Roo Code's input has the cache for Anthropic's API too.
const ROO_COUNTS_CACHE: Time = Time(1_761_868_800_000_000);

/// A task's other files repeat its conversation, and its checkpoints are copies of the user's project.
pub(super) fn is_beside(steps: &[&str]) -> bool {
    let is_extension = |step: &&str| {
        [
            "saoudrizwan.claude-dev",
            ROO_CODE,
            KILO_CODE,
            ".cline",
            ".kilocode",
        ]
        .contains(step)
    };
    let Some(tasks) = steps.iter().rposition(|step| *step == "tasks") else {
        return false;
    };
    match steps[tasks + 1..] {
        [_, name] if name.starts_with(FILE) => false,
        [_, "api_conversation_history.json"] => true,
        _ => steps[..tasks].iter().rev().take(3).any(is_extension),
    }
}

pub(super) fn recognises(record: Json) -> bool {
    let kind = record.get("type");
    let is_shown = |name| kind.is(name) && record.get(name).is_string();
    (is_shown("say") || is_shown("ask")) && record.get("ts").is_number()
}

/// An entry keeps its time and its kind when it is rewritten.
pub(super) fn versions(entry: Json) -> Id {
    Id::of("cline")
        .and(entry.get("ts").raw())
        .and(entry.first_of(&["say", "ask"]).raw())
}

/// What an entry needs from those before it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Context {
    project: Option<Text>,
    /// The time of the last request, which tells it from the others.
    request: Option<i64>,
    /// For a request that names no model, the last that one did.
    #[serde(skip_serializing_if = "is_default")]
    model: Option<Text>,
    /// For an entry with counts, once some were deleted: the sums of the task so far.
    #[serde(skip_serializing_if = "is_default")]
    so_far: Option<Tokens>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct State {
    context: Context,
    so_far: Tokens,
    has_deletions: bool,
    /// The last request was to OpenAI's API.
    was_openai: bool,
}

impl State {
    pub(super) fn follow(&mut self, entry: Json) -> Context {
        if !has_counts(entry) {
            return Context {
                model: None,
                ..self.context.clone()
            };
        }
        let text = Embedded::new(entry.get("text"));
        let request = text.json().get("request").str().unwrap_or_default();
        let between =
            |start: &str, end: &str| Some(request.rsplit_once(start)?.1.split_once(end)?.0);
        if self.context.project.is_none() {
            let cwd = between("# Current Working Directory (", ") Files")
                .or_else(|| between("# Current Workspace Directory (", ") Files"));
            self.context.project = cwd.and_then(project).map(Text::from);
        }
        // Roo Code tells the model its own name. What comes before is the user's.
        let details = request
            .rsplit_once("<environment_details>")
            .map_or("", |(_, details)| details);
        if let Some(model) = between("<model>", "</model>")
            .filter(|model| details.contains(model) && !model.contains(char::is_whitespace))
        {
            self.context.model = Some(model.into());
        }
        if entry.get("say").is("api_req_started") {
            self.context.request = entry.get("ts").number().map(|time| time as i64);
            self.was_openai = text.json().get("apiProtocol").is("openai");
        }
        self.so_far = self.so_far.plus(Used::new(entry, self.was_openai).tokens);
        self.has_deletions |= is_deletion(entry);
        Context {
            so_far: self.has_deletions.then_some(self.so_far),
            ..self.context.clone()
        }
    }
}

fn has_counts(entry: Json) -> bool {
    // The oldest versions have them in an entry after the request's.
    let kinds = ["api_req_started", "api_req_finished", "subagent_usage"];
    kinds.iter().any(|name| entry.get("say").is(name)) || is_deletion(entry)
}

/// The second name is that of Roo Code and Kilo Code.
fn is_deletion(entry: Json) -> bool {
    entry.get("say").is("deleted_api_reqs") || entry.get("say").is("api_req_deleted")
}

/// What the `text` of an entry says.
#[derive(Serialize, Deserialize)]
struct Used {
    tokens: Tokens,
    cost: Option<Money>,
}

impl Used {
    fn new(entry: Json, was_openai: bool) -> Self {
        let text = Embedded::new(entry.get("text"));
        let figures = text.json();
        let [input, output, cache_read, cache_write] = COUNTS.map(|name| figures.get(name));
        let counts = Counts {
            input,
            output,
            cache_read,
            cache_write,
            ..Counts::default()
        };
        // Only Roo Code and Kilo Code name the protocol. Their sums of deleted requests do not, and go by the last one.
        let is_their_sum = entry.get("say").is("api_req_deleted");
        let protocol = figures.get("apiProtocol");
        let has_cache = protocol.is("openai")
            || (is_their_sum && was_openai)
            || ((protocol.exists() || is_their_sum)
                && entry.get("ts").time() >= Some(ROO_COUNTS_CACHE));
        let mut tokens = if has_cache {
            counts.read().corrected(Json::default())
        } else {
            counts.read().with_cache_added()
        };
        let is_count = |(name, value): (Json, Json)| {
            let name = name.raw().to_lowercase();
            (name.contains("token") || name.contains("cache")) && value.count() > Some(0)
        };
        let mut others = figures
            .entries()
            .filter(|(name, _)| !COUNTS.iter().any(|known| name.is(known)));
        let is_unread = others.any(|other| is_count(other) || other.1.entries().any(is_count));
        tokens.flags.set(Flags::UNREAD_COUNT, is_unread);
        Self {
            tokens,
            cost: estimated_cost(figures.get("cost")),
        }
    }
}

/// The format and the task, as the path of the file shows them.
fn origin(source: &str) -> (Option<&'static str>, Option<&str>) {
    let mut steps = source.rsplit(['/', '\\']);
    let is_in_place = steps.next().is_some_and(|name| name.starts_with(FILE));
    let task = steps.next().filter(|_| is_in_place);
    let format = steps.find_map(|step| match step {
        ROO_CODE => Some("roo_code"),
        KILO_CODE | ".kilocode" => Some("kilo_code"),
        _ => None,
    });
    (format, task)
}

pub(super) fn read(entry: Json, output: &mut Output) {
    let context: Context = output.arrival.context();
    let (source, log) = (output.arrival.source.clone(), output.arrival.log.clone());
    let (format, task) = origin(&source);
    let task = task.unwrap_or(&log);
    let kind = entry.first_of(&["say", "ask"]).name();
    output.keep_names(kind.clone());
    output.head(Head {
        format,
        key: Some(Cow::from(task)),
        run_id: Some(Cow::from(task)),
        record_type: kind,
        created_at: entry.get("ts").time(),
        labels: &[("project", context.project.as_deref())],
    });
    // Any other counts are sizes of the context.
    output.pass_over(entry);
    let request = context
        .request
        .map(|time| Id::of("cline request").and(task).and(time.to_le_bytes()));
    output.record.call = request.map_or(CallLink::Unknown, CallLink::Through);
    if !has_counts(entry) {
        return;
    }
    let Used { tokens, cost } = output.derive_from_text("used", || Used::new(entry, false));
    if tokens.is_zero() && !tokens.flags.has(Flags::UNREAD_COUNT) {
        return;
    }

    // The output grows while the reply streams, and the rest stays.
    let versions = Id::of("cline")
        .and(entry.get("ts").raw())
        .and_numbers([tokens.input]);
    let about = entry.get("modelInfo");
    let model = output.name(about.get("modelId")).or(context.model);
    let mut sighting = output.stamp.sighting(versions, model);
    sighting
        .ties
        .add(TieKind::Session, Id::of(task), Id::default());
    // A store that has seen the deleted requests must not count them again, so their sums only raise the task's total.
    if let Some(so_far) = context.so_far {
        let mut total = output
            .stamp
            .sighting(versions.and("total").and_numbers([so_far.input]), None);
        so_far.write_to(&mut total);
        (total.traits, total.ties) = (Traits::RUNNING_TOTAL, sighting.ties.clone());
        output.add_sighting(total);
    }
    if is_deletion(entry) {
        return;
    }
    tokens.write_to(&mut sighting);
    if entry.get("say").is("subagent_usage") {
        sighting.flags.add(Flags::AGGREGATE);
    } else {
        sighting.alias = request;
    }
    sighting.provider = output.name(about.get("providerId"));
    sighting.reported_cost = cost;
    output.add_sighting(sighting);
}
