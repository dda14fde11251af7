//! Langfuse's observations, traces and scores, in the spelling of its exports or of its API.

mod call;
#[cfg(feature = "scenes")]
pub mod scene;

use std::borrow::Cow;

use runlake_json::json::{Json, splice};

use self::call::{Observation, project_id};
use super::otlp;
use crate::common::bundles::read_members;
use crate::common::embedded::Embedded;
use crate::common::exchange::Exchange;

use crate::common::traced::{Tool, Traced};
use crate::facts::spans::Role;
use crate::id::Id;
use crate::reader::{Format, Head, Member, Outline, Output, Relations, Step};
use crate::rows::Document;
use crate::text::TITLE_BYTES;

const TYPES: [&str; 10] = [
    "GENERATION",
    "EMBEDDING",
    "SPAN",
    "AGENT",
    "TOOL",
    "CHAIN",
    "EVENT",
    "RETRIEVER",
    "EVALUATOR",
    "GUARDRAIL",
];

pub(super) struct Langfuse;

fn trace_id(record: Json<'_>) -> Json<'_> {
    record.first_of(&["trace_id", "traceId"])
}

fn start(record: Json<'_>) -> Json<'_> {
    record.first_of(&["start_time", "startTime"])
}

fn is_observation(record: Json) -> bool {
    let is_capitals =
        |kind: Cow<str>| !kind.is_empty() && kind.bytes().all(|byte| byte.is_ascii_uppercase());
    let kind = record.get("type");
    trace_id(record).exists()
        && record.get("id").is_some()
        && start(record).is_some()
        && (TYPES.iter().any(|known| kind.is(known))
            || (project_id(record).is_some() && kind.str().is_some_and(is_capitals)))
}

fn is_trace(record: Json) -> bool {
    let is_exported = || {
        project_id(record).is_string()
            && ["environment", "tags"]
                .iter()
                .all(|field| record.get(field).exists())
    };
    record.get("timestamp").exists()
        && record.get("id").is_string()
        && !trace_id(record).exists()
        && (is_exported()
            || record.first_of(&["htmlPath", "bookmarked"]).exists()
            || (record.get("tags").is_array() && record.get("observations").is_array())
            || is_observation(record.get("observations").first()))
}

fn is_score(record: Json) -> bool {
    trace_id(record).exists()
        && project_id(record).exists()
        && record.first_of(&["data_type", "dataType"]).exists()
}

fn is_row(record: Json) -> bool {
    is_observation(record) || is_trace(record) || is_score(record)
}

impl Format for Langfuse {
    fn name(&self) -> &'static str {
        "langfuse"
    }

    fn recognises(&self, record: Json) -> bool {
        is_row(record)
    }

    /// The metadata may have the attributes of a span.
    fn restating_fields(&self) -> &'static [&'static str] {
        otlp::SHARES
    }

    /// A trace may have its observations inside it.
    fn unbundle<'j>(&self, record: Json<'j>) -> Option<Result<Vec<Member<'j>>, String>> {
        let list = record.get("observations");
        if !list.first().is_object() {
            return None;
        }
        let start = record.span().start;
        let alone = splice(
            record.raw(),
            &[(list.span().start - start..list.span().end - start, "[]")],
        );
        let observations = list.items().filter(|item| item.is_object()).map(Json::raw);
        Some(Ok([&*alone]
            .into_iter()
            .chain(observations)
            .map(Member::minified)
            .collect()))
    }

    fn read(&self, record: Json, output: &mut Output) {
        if read_members(self, &[self], record, output) {
            return;
        }
        let is_observation = is_observation(record);
        let is_trace = !is_observation && !is_score(record);
        let own_id = record.get("id").name().unwrap_or_default();
        let trace = trace_id(record).name().unwrap_or(own_id.clone());
        let session = record.first_of(&["session_id", "sessionId"]).name();
        let user = record.first_of(&["user_id", "userId"]).name();
        let metadata = Embedded::new(record.get("metadata"));
        let team = metadata
            .json()
            .first_of(&["team", "team_id", "user_api_key_team_alias"])
            .name();
        let environment = record
            .get("environment")
            .name()
            .filter(|name| name != "default");
        output.head(Head {
            key: Some(trace.clone()),
            run_id: Some(trace.clone()),
            record_type: record
                .get("type")
                .name()
                .or(Some(if is_trace { "trace" } else { "score" }.into())),
            created_at: start(record).or(record.get("timestamp")).time(),
            labels: &[
                ("session", session.as_deref()),
                ("user", user.as_deref()),
                ("team", team.as_deref()),
                ("environment", environment.as_deref()),
            ],
            ..Head::default()
        });

        let name = record
            .get("name")
            .text_prefix(TITLE_BYTES)
            .unwrap_or("observation".into());
        output.keep_names([name.clone()]);
        if !is_observation && !is_trace {
            output.pass_over(record);
            return output.describe(Some(name), record.first_of(&["comment", "value"]).text());
        }

        // Older tables have the user and session only on the trace, which hands them down.
        let top = Id::of("langfuse")
            .and(&*project_id(record).name().unwrap_or_default())
            .and(&*trace);
        let parent = record
            .first_of(&["parent_observation_id", "parentObservationId"])
            .name();
        let kind = record.get("type");
        let role = match kind.raw().trim_matches('"') {
            "GENERATION" | "EMBEDDING" => Role::ModelCall,
            "TOOL" => Role::Tool,
            _ => Role::Other,
        };
        let message = record
            .first_of(&["status_message", "statusMessage"])
            .text()
            .unwrap_or_default();
        let [input, reply] = ["input", "output"].map(|field| Embedded::new(record.get(field)));
        let attributes = Embedded::new(metadata.json().get("attributes"));
        let traced = Traced {
            trace: &trace,
            id: &own_id,
            node: if is_trace { top } else { top.and(&*own_id) },
            parent: is_observation.then(|| parent.as_deref().map_or(top, |parent| top.and(parent))),
            is_root: parent.is_none(),
            is_agent: kind.is("AGENT"),
            role,
            name: &name,
            ended_at: record.first_of(&["end_time", "endTime"]).time(),
            error: record.get("level").is("ERROR").then_some(&message),
            session: session.as_deref(),
            tool: Tool {
                id: call::attribute(metadata.json(), attributes.json(), "gen_ai.tool.call.id")
                    .or(reply.json().get("tool_call_id")),
                name: record.get("name"),
                arguments: input.json(),
                result: reply.json(),
            },
            ..Traced::default()
        };
        if role != Role::ModelCall {
            // What a chain or an agent returns, and what is noted on it, repeats the calls below it.
            for field in ["output", "metadata"] {
                output.pass_over(record.get(field));
            }
        }
        let observation = Observation {
            json: record,
            traced: &traced,
            metadata: metadata.json(),
            attributes: attributes.json(),
            reply: reply.json(),
        };
        let sighting = observation
            .sighting(output)
            .or_else(|| traced.stand_in(reply.json(), output));
        let is_embedding = kind.is("EMBEDDING");
        traced.emit(
            sighting,
            || {
                if is_embedding {
                    Exchange::default()
                } else {
                    exchange(record, input.json(), reply.json())
                }
            },
            output,
        );
    }

    fn outline(&self, record: Json) -> Outline {
        let id = |value: Json| value.name().map(|id| Id::of(&*id));
        let parent = id(record.first_of(&["parent_observation_id", "parentObservationId"]));
        let is_tool = record.get("type").is("TOOL");
        id(record.get("id"))
            .map(|id| {
                Step::Span {
                    id,
                    parent,
                    is_tool,
                }
                .into()
            })
            .unwrap_or_default()
    }

    fn relations(&self, _record: Json, document: &Document) -> Relations {
        // Scores and feedback that come as plain JSON name their trace.
        Relations::named(document.run_id.as_deref())
    }
}

/// Newer exports also list the reply's tool requests apart, each as a string.
fn exchange(record: Json, input: Json, reply: Json) -> Exchange {
    let mut exchange = Exchange::new(input, reply);
    let names = record.first_of(&["tool_call_names", "toolCallNames"]);
    let listed = record
        .first_of(&["tool_calls", "toolCalls"])
        .items()
        .map(Embedded::new);
    if !exchange.reply.has_requests() {
        for (call, name) in listed.zip(names.items()) {
            exchange.reply.request(call.json(), name);
        }
    }
    exchange
}
