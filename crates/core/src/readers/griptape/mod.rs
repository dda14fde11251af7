//! Griptape dumps, persisted memory and events. There is no envelope, and users' subclasses have
//! names of their own, so records are recognised by shape.
//!
//! Dumps overlap and have no times, and prompt events name no run, so all rows come from facts;
//! [`runs`] joins them.

mod runs;

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::output::{SUMMARY_BYTES, TITLE_BYTES};
use super::tokens::Counts;
use super::{Format, Head, Output, Tokens, Trail};
use crate::id::Id;
use crate::schema::{Fact, Rows};
use crate::text::{Text, clip};
use crate::time::MICROS_PER_DAY;
use runlake_models::json::Json;
use runlake_models::shapes::griptape::{ERROR_ARTIFACT, MEMORY_FIELD, STRUCTURES, artifact_text};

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

/// `start` is the event that opened the only run under way in the record's own log, if there was just one.
#[derive(Serialize, Deserialize)]
enum Payload {
    Run {
        id: Text,
        output_id: Text,
        input: Option<String>,
        output: Option<String>,
        failed: bool,
    },
    Start {
        id: Text,
        structure: Text,
    },
    Finish {
        id: Text,
        structure: Text,
        output_id: Option<Text>,
        input: Option<String>,
        error: Option<String>,
    },
    Prompt {
        id: Text,
        model: Option<Text>,
        tokens: Tokens,
        start: Option<Text>,
    },
    /// `outcome` is there once the tool has answered, and is true for a failure.
    Tool {
        id: Text,
        task: Text,
        name: Text,
        outcome: Option<bool>,
        start: Option<Text>,
    },
}

fn is_event(record: Json) -> bool {
    let kind = record.get("type").str().unwrap_or_default();
    let shaped = record.get("meta").exists()
        && record
            .first_of(&["structure_id", "input_token_count", "task_id"])
            .exists();
    let named = kind.ends_with("Event") && (record.get("meta").exists() || TYPES.contains(&&*kind));
    record.get("timestamp").exists() && (named || shaped)
}

fn is_run(record: Json) -> bool {
    record.get("input").get("type").exists() && record.get("output").get("type").exists()
}

impl Format for Griptape {
    fn name(&self) -> &'static str {
        "griptape"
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

    fn id<'a>(&self, record: Json<'a>) -> Option<Cow<'a, str>> {
        record.get("id").name()
    }

    /// A dump is a snapshot, with or without an id.
    fn is_its_content(&self, record: Json) -> bool {
        self.id(record).is_some() || !is_event(record)
    }

    /// Where the log tells which run an event is part of: the day and id of its start, and its structure.
    fn follow(&self, record: Json, _doc_id: Id, trail: &mut Trail) -> Option<Text> {
        trail.with(|open: &mut Vec<(Text, Text)>| {
            let Some(structure) = record.get("structure_id").name() else {
                return open
                    .first()
                    .filter(|_| open.len() == 1 && is_event(record))
                    .map(|(_, start)| start.clone());
            };
            let start = open
                .iter()
                .position(|run| *run.0 == *structure)
                .map(|index| open.remove(index).1);
            if record.get("input_task_input").exists() {
                open.drain(..open.len().saturating_sub(63));
                let start = format!("{} {} {structure}", day(record), self.id(record)?);
                open.push((structure.into(), start.into()));
                return None;
            }
            start
        })
    }

    fn read<'a>(&self, record: Json<'a>, output: &mut Output<'a, '_>) {
        if is_event(record) {
            read_event(record, output)
        } else {
            read_dump(record, output)
        }
    }

    fn resolve(&self, facts: &[&Fact], rows: &mut Rows) {
        runs::resolve(facts, rows);
    }
}

/// Events are resolved a UTC day at a time.
fn day(event: Json) -> i64 {
    event
        .get("timestamp")
        .time()
        .map_or(0, |time| time.0.div_euclid(MICROS_PER_DAY))
}

fn read_dump<'a>(record: Json<'a>, output: &mut Output<'a, '_>) {
    let is_structure = record.get("tasks").exists() || record.get(MEMORY_FIELD).exists();
    let untyped = if is_structure {
        "Structure"
    } else {
        "ConversationMemory"
    };
    let key = record.get("id").name().filter(|_| is_structure);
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
        output.fact(
            &output_id.clone(),
            None,
            &Payload::Run {
                id,
                output_id,
                input,
                output: answer,
                failed,
            },
        );
    }
}

fn read_event<'a>(event: Json<'a>, output: &mut Output<'a, '_>) {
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

    let id: Text = event
        .get("id")
        .name()
        .map_or_else(|| output.stamp.doc_id.to_string().into(), Text::from);
    let context = output.arrival.context.clone();
    let (scope, start) = match context
        .as_deref()
        .and_then(|context| context.split_once(' '))
    {
        Some((day, start)) => (
            format!("day {day}"),
            start.split(' ').next().map(Text::from),
        ),
        None => (format!("day {}", day(event)), None),
    };
    let failed = |artifact: Json| artifact.get("type").is(ERROR_ARTIFACT);
    if event.get("input_token_count").exists() || event.get("type").is("FinishPromptEvent") {
        let tokens = Counts {
            input: event.get("input_token_count"),
            output: event.get("output_token_count"),
            ..Counts::default()
        }
        .read();
        output.fact(
            &scope,
            None,
            &Payload::Prompt {
                id,
                model: event.get("model").name().map(Text::from),
                tokens,
                start,
            },
        );
    } else if let Some(structure) = structure.map(Text::from) {
        if event.get("input_task_input").exists() {
            return output.fact(&scope, None, &Payload::Start { id, structure });
        }
        let output_id = answer.get("id").name().map(Text::from);
        let error = failed(answer)
            .then(|| clip(&artifact_text(answer).unwrap_or_default(), SUMMARY_BYTES).into());
        let input = input.map(|input| clip(&input, TITLE_BYTES).into());
        output.fact(
            &scope,
            output_id.clone().as_deref(),
            &Payload::Finish {
                id,
                structure,
                output_id,
                input,
                error,
            },
        );
    } else {
        for (index, action) in event.get("subtask_actions").items().enumerate() {
            let name = ["name", "path"]
                .iter()
                .filter_map(|part| action.get(part).name())
                .collect::<Vec<_>>()
                .join(".")
                .into();
            let task = event
                .get("task_id")
                .name()
                .map_or_else(|| id.clone(), Text::from);
            let id = action
                .get("tag")
                .name()
                .map_or_else(|| index.to_string().into(), Text::from);
            let outcome = answer.is_some().then(|| {
                failed(answer) || answer.get("value").items().nth(index).is_some_and(failed)
            });
            output.fact(
                &scope,
                None,
                &Payload::Tool {
                    id,
                    task,
                    name,
                    outcome,
                    start: start.clone(),
                },
            );
        }
    }
}
