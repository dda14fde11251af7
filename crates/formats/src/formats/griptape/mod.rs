//! Griptape dumps, persisted memory and events. There is no envelope, and users' subclasses have
//! names of their own, so records are recognised by shape.
//!
//! Dumps overlap and have no times, and prompt events name no run, so all rows come from facts, which
//! its [`rule`] joins.

mod fact;
mod rule;
#[cfg(feature = "scenes")]
pub mod scene;

use std::borrow::Cow;

use runlake_json::json::Json;
use runlake_json::time::Time;
use runlake_models::shapes::griptape::{ERROR_ARTIFACT, MEMORY_FIELD, STRUCTURES, artifact_text};

use self::fact::{Creditable, Dumped, Fact, Finish, Inside, Start};
use crate::common::calls::tie_to_other_logs;
use crate::common::tokens::Counts;
use crate::id::{Id, is_strong};
use crate::reader::{Format, Head, InSequence, LogState, Output, RecordContext, Relations};
use crate::rows::Document;
use crate::text::{SUMMARY_BYTES, TITLE_BYTES, Text, clip};

/// How many runs of one log are remembered as under way.
const OPEN_RUNS: usize = 64;

const TYPES: [&str; 11] = [
    STRUCTURES[0],
    STRUCTURES[1],
    STRUCTURES[2],
    "ConversationMemory",
    "SummaryConversationMemory",
    "Run",
    "StartStructureRunEvent",
    "FinishStructureRunEvent",
    "FinishPromptEvent",
    "StartActionsSubtaskEvent",
    "FinishActionsSubtaskEvent",
];

pub(super) struct Griptape;

fn is_event(record: Json) -> bool {
    let kind = record.get("type").str().unwrap_or_default();
    let shaped = record.get("meta").exists()
        && record
            .first_of(&["structure_id", "input_token_count", "task_id"])
            .exists();
    let named = kind.ends_with("Event") && (record.get("meta").exists() || TYPES.contains(&&*kind));
    record.get("timestamp").exists() && (named || shaped)
}

/// For an event, the id of the one that started its run, if its log told that.
fn start_of_run(record: Json, document: &Document) -> Option<String> {
    if !is_event(record) {
        return None;
    }
    if record.get("input_task_input").exists() {
        return Some(event_id(record, document.doc_id).to_string());
    }
    Some(document.context.as_deref()?.split(' ').nth(1)?.into())
}

fn is_run(record: Json) -> bool {
    record.get("input").get("type").exists() && record.get("output").get("type").exists()
}

impl Format for Griptape {
    fn name(&self) -> &'static str {
        "griptape"
    }

    fn has_fixed_fields(&self) -> bool {
        true
    }

    fn types(&self) -> (&'static str, &'static [&'static str]) {
        ("type", &TYPES)
    }

    fn recognises(&self, record: Json) -> bool {
        let has = |field| record.get(field).exists();
        let kind = record.get("type").str().unwrap_or_default();
        let runs = record.get("runs");
        is_event(record)
            || has("conversation_memory_strategy")
            || (has("tasks") && (has(MEMORY_FIELD) || STRUCTURES.contains(&&*kind)))
            || (runs.is_array()
                && (is_run(runs.first())
                    || kind.ends_with("Memory")
                    || (has("metadata") && !runs.first().exists())))
            || (kind == "Run" && is_run(record))
            || (!kind.is_empty() && (has("off_prompt") || has("extra_params") || has("child_ids")))
            || kind.ends_with("Driver")
            || (kind.ends_with("Artifact") && has("value"))
    }

    fn history<'j>(&self, record: Json<'j>) -> Json<'j> {
        record.get(MEMORY_FIELD).or(record).get("runs")
    }

    /// Where the log tells which run an event is part of: the time and id of its start, and its structure.
    fn follow(&self, record: Json, doc_id: Id, log: &mut LogState) -> Option<RecordContext> {
        log.with("griptape", |open: &mut Vec<(Text, Text)>| {
            let Some(structure) = record.get("structure_id").name() else {
                let [(_, only)] = &open[..] else { return None };
                return is_event(record).then(|| only.clone());
            };
            let start = open
                .iter()
                .position(|run| *run.0 == *structure)
                .map(|index| open.remove(index).1);
            if !record.get("input_task_input").exists() {
                return start;
            }
            open.drain(..open.len().saturating_sub(OPEN_RUNS - 1));
            let at = record
                .get("timestamp")
                .time()
                .map_or("-".into(), |time| time.0.to_string());
            let start = format!("{at} {} {structure}", event_id(record, doc_id));
            open.push((structure.into(), start.into()));
            None
        })
        .map(RecordContext::Stored)
    }

    fn read(&self, record: Json, output: &mut Output) {
        if is_event(record) {
            read_event(record, output)
        } else {
            read_dump(record, output)
        }
    }

    fn relations(&self, record: Json, document: &Document) -> Relations {
        let start = start_of_run(record, document);
        Relations::in_sequence(start.map(|start| InSequence::Named(Id::of(start))))
    }
}

fn read_dump(record: Json, output: &mut Output) {
    let is_structure = record.get("tasks").exists() || record.get(MEMORY_FIELD).exists();
    let untyped = if is_structure {
        "Structure"
    } else {
        "ConversationMemory"
    };
    let key = if is_structure {
        record.get("id").name()
    } else {
        None
    };
    output.head(Head {
        key,
        record_type: record.get("type").name().or(Some(untyped.into())),
        ..Head::default()
    });
    let memory = record.get(MEMORY_FIELD).or(record);
    let runs = memory
        .get("runs")
        .items()
        .chain(is_run(record).then_some(record));
    let first = runs.clone().next().unwrap_or_default();
    let last = runs.clone().last().unwrap_or_default();
    let title =
        artifact_text(first.get("input")).or_else(|| record.first_of(&["name", "model"]).name());
    output.describe(
        title,
        memory
            .get("summary")
            .text()
            .or_else(|| artifact_text(last.get("output"))),
    );
    for run in runs {
        // A Run and the event that finished it share one value: the id of the output.
        let Some(id) = run
            .get("id")
            .or(run.get("output").get("id"))
            .name()
            .map(Text::from)
        else {
            continue;
        };
        let output_id = run
            .get("output")
            .get("id")
            .name()
            .map_or_else(|| id.clone(), Text::from);
        let [input, answer] =
            ["input", "output"].map(|side| artifact_text(run.get(side)).map(Cow::into_owned));
        let failed = run.get("output").get("type").is(ERROR_ARTIFACT);
        let stamp = output.stamp.clone();
        output.add_fact(Fact::Dumped(Dumped {
            stamp,
            id,
            output_id,
            input,
            output: answer,
            failed,
        }));
    }
    // Tasks and their messages repeat what the events count.
    output.pass_over(record);
}

fn event_id(event: Json, doc_id: Id) -> Text {
    event
        .get("id")
        .name()
        .map_or_else(|| doc_id.to_string().into(), Text::from)
}

/// The start that an event's context names.
fn start(context: &str) -> Option<Start> {
    let (at, rest) = context.split_once(' ')?;
    let (id, structure) = rest.split_once(' ')?;
    Some(Start {
        id: id.into(),
        structure: structure.into(),
        at: at.parse().ok().map(Time),
    })
}

fn read_event(event: Json, output: &mut Output) {
    let kind = event.get("type").name();
    let structure = event.get("structure_id").name();
    output.head(Head {
        key: structure.clone(),
        record_type: kind.clone(),
        created_at: event.get("timestamp").time(),
        ..Head::default()
    });
    let input =
        artifact_text(event.first_of(&["input_task_input", "output_task_input", "task_input"]));
    let answer = event.first_of(&["output_task_output", "task_output"]);
    let title = event.get("model").name().or(input.clone()).map(|about| {
        format!(
            "{}: {}",
            kind.unwrap_or_default(),
            clip(&about, TITLE_BYTES)
        )
        .into()
    });
    output.describe(
        title,
        event
            .first_of(&["result", "token"])
            .text()
            .or_else(|| artifact_text(answer))
            .or(input.clone()),
    );

    let id = event_id(event, output.stamp.doc_id);
    let start = output.arrival.context_text().as_deref().and_then(start);
    let failed = |artifact: Json| artifact.get("type").is(ERROR_ARTIFACT);
    // Other events repeat the conversation so far, with its usage.
    output.pass_over(event.get("prompt_stack"));
    if event.get("input_token_count").exists() || event.get("type").is("FinishPromptEvent") {
        let counts = Counts {
            input: event.get("input_token_count"),
            output: event.get("output_token_count"),
            ..Counts::default()
        };
        let model = output.name(event.get("model"));
        let is_named = event.get("id").exists() && is_strong(&id);
        let mut call = output.stamp.sighting(
            if is_named {
                Id::of("griptape").and(&*id)
            } else {
                output.stamp.doc_id
            },
            model,
        );
        call.own_id = is_named.then(|| id.to_string());
        tie_to_other_logs(&mut call, output);
        counts.read().write_to(&mut call);
        output.account_for(event, &mut call);
        output.add_fact(Fact::Inside(Inside {
            start,
            row: Creditable::Call(call.into()),
        }));
    } else if let Some(structure) = structure.map(Text::from) {
        let fact = if event.get("input_task_input").exists() {
            Fact::Start(Start {
                id,
                structure,
                at: output.stamp.created_at,
            })
        } else {
            Fact::Finish(Finish {
                stamp: output.stamp.clone(),
                output_id: answer
                    .get("id")
                    .name()
                    .map_or_else(|| id.clone(), Text::from),
                id,
                structure,
                input: input.map(|input| clip(&input, TITLE_BYTES).into()),
                error: failed(answer).then(|| {
                    clip(&artifact_text(answer).unwrap_or_default(), SUMMARY_BYTES).into()
                }),
                is_loose: start.is_none(),
                start,
                run_id: None,
            })
        };
        output.add_fact(fact);
    } else {
        for (index, action) in event.get("subtask_actions").items().enumerate() {
            let parts: Vec<_> = ["name", "path"]
                .iter()
                .filter_map(|part| output.name(action.get(part)))
                .collect();
            let task = event.get("task_id").name().unwrap_or(Cow::Borrowed(&id));
            let tag = output
                .name(action.get("tag"))
                .map_or_else(|| index.to_string(), |tag| tag.to_string());
            let identity = Some(Id::of(&*task).and(&tag));
            let result = answer.get("value").items().nth(index).unwrap_or(answer);
            let mut tool = if answer.is_some() {
                let is_error = failed(answer) || failed(result);
                output.stamp.tool_result(tag, identity, Some(is_error))
            } else {
                output.stamp.tool_call(tag, identity, None)
            };
            tool.name = Some(parts.join(".").into());
            output.complete_tool_call(&mut tool, action.get("input"), result.get("value"));
            output.add_fact(Fact::Inside(Inside {
                start: start.clone(),
                row: Creditable::Tool(tool.into()),
            }));
        }
    }
}
