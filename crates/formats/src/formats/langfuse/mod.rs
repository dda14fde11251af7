//! Langfuse's observations, traces and scores, in the spelling of its exports or of its API.

#[cfg(feature = "scenes")]
pub mod scene;
pub(super) mod usage;

use std::borrow::Cow;

use runlake_json::json::{Json, splice};

use crate::common::bundles::read_members;
use crate::common::calls::{estimated_cost, mark_failed, service_tier, tie_by_weak_id};
use crate::common::embedded::Embedded;
use crate::common::exchange::Exchange;
use crate::formats::echoed::Echoed;

use crate::common::traced::{Tool, Traced};
use crate::facts::spans::Role;
use crate::id::Id;
use crate::reader::{Format, Head, Member, Output, Relations};
use crate::rows::{Claim, Document, Flags, Sighting, TieKind, Trust};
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

/// What the server works out of `usageDetails`, or what those were made of.
#[rustfmt::skip]
const SERVER_SUMS: [&str; 11] = [
    "usage", "promptTokens", "completionTokens", "totalTokens", "inputTokens", "outputTokens", "inputUsage",
    "outputUsage", "totalUsage", "providedUsageDetails", "provided_usage_details",
];

pub(super) struct Langfuse;

fn trace_id(record: Json<'_>) -> Json<'_> {
    record.first_of(&["trace_id", "traceId"])
}

fn project_id(record: Json<'_>) -> Json<'_> {
    record.first_of(&["project_id", "projectId"])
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
        let attribute = |name: &str| {
            attributes.json().get(name).or(metadata
                .json()
                .first_of(&[name, &format!("attributes.{name}")]))
        };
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
                id: attribute("gen_ai.tool.call.id").or(reply.json().get("tool_call_id")),
                name: record.get("name"),
                arguments: input.json(),
                result: reply.json(),
            },
            ..Traced::default()
        };
        let mut sighting = sighting(record, &traced, reply.json(), output);
        if role != Role::ModelCall {
            // What a chain or an agent returns, and what is noted on it, repeats the calls below it.
            for field in ["output", "metadata"] {
                output.pass_over(record.get(field));
            }
        }
        if let Some(sighting) = &mut sighting {
            if role == Role::ModelCall {
                let owned = |name| attribute(name).name().map(Cow::into_owned);
                let id = output.derive_from_text("id", || owned("gen_ai.response.id"));
                let request_id = output.derive_from_text("request_id", || owned("aws.request_id"));
                sighting.response_id = id.or(sighting.response_id.take());
                sighting.request_id = request_id.or(sighting.request_id.take());
                tie_by_weak_id(sighting);
                output.identify_host(sighting);
            }
            output.account_for(record, sighting);
        }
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

fn sighting(record: Json, traced: &Traced, reply: Json, output: &mut Output) -> Option<Sighting> {
    let details = Embedded::new(record.first_of(&["usage_details", "usageDetails"]));
    let older = Embedded::new(record.get("usage"));
    let older = older.json();
    let is_of_tokens = !older.get("unit").is_some() || older.get("unit").is("TOKENS");
    let has_details = details.json().entries().next().is_some();
    let usage = if has_details || !is_of_tokens {
        details.json()
    } else {
        older
    };
    let (mut used, media) = usage::read(usage);
    if has_details || !is_of_tokens {
        for field in SERVER_SUMS {
            output.pass_over(record.get(field));
        }
    }
    let is_model_call = traced.role == Role::ModelCall;
    // An application's own output may have an `id` too.
    let is_response = reply
        .first_of(&["model", "choices", "usage", "generations", "usage_metadata"])
        .exists();
    let mut echoed = Echoed::default();
    if is_model_call {
        let response = if is_response { reply } else { Json::default() };
        echoed = output.derive_from_text("response", || Echoed::from_response(response));
        used = echoed.complete(used).unwrap_or(used);
    }
    let has_failed = is_model_call && traced.error.is_some();
    let model = ["provided_model_name", "providedModelName", "model"]
        .iter()
        .find_map(|field| output.name(record.get(field)));
    let is_uncounted = is_model_call && model.is_some() && traced.ended_at.is_some();
    if used.is_zero() && !has_failed && !is_uncounted {
        return None;
    }
    let mut sighting = output.stamp.sighting(traced.node, model);
    match project_id(record).name() {
        Some(project) => {
            sighting.own_id = Some(format!("{project}:{}:{}", traced.trace, traced.id))
        }
        // A table of the web page is exported without its project. Only rows of two sources can be one call.
        None => sighting.source = output.intern("langfuse/table"),
    }
    sighting.trust = Trust::Telemetry;
    sighting.claim = Claim::Span;
    sighting.ties.add(
        TieKind::Restatement,
        Id::of(traced.trace),
        Id::of(traced.id),
    );
    if used.is_zero() && has_failed {
        mark_failed(
            &mut sighting,
            Json::default(),
            Json::default(),
            traced.error.unwrap_or_default(),
            output,
        );
        return Some(sighting);
    }
    let costs = Embedded::new(record.first_of(&["cost_details", "costDetails"]));
    let stated = ["total_cost", "totalCost", "calculatedTotalCost"].map(|field| record.get(field));
    sighting.reported_cost = stated
        .into_iter()
        .chain([costs.json().get("total")])
        .find_map(estimated_cost);
    let is_on = |tier: &&str| details.json().get(&format!("input_{tier}")).count() > Some(0);
    let named_tier = output.derive_from_text("tier", || {
        let parameters = Embedded::new(record.first_of(&["model_parameters", "modelParameters"]));
        parameters
            .json()
            .get("service_tier")
            .str()
            .map(Cow::into_owned)
    });
    let tier = ["priority", "flex"]
        .into_iter()
        .find(is_on)
        .or(named_tier.as_deref());
    sighting.other_counts = media;
    if !used.is_zero() {
        used.write_to(&mut sighting);
    }
    let is_gemini = sighting
        .model
        .as_deref()
        .is_some_and(|model| model.contains("gemini"));
    if is_gemini && used.flags.has(Flags::TOTAL_MISMATCH) {
        sighting.flags.set(Flags::TOTAL_MISMATCH, false);
        used.with_thoughts_of(usage.get("total"))
            .corrected(usage.get("total"))
            .write_to(&mut sighting);
    }
    echoed.fill(&mut sighting, output);
    sighting.service_tier = sighting.service_tier.take().or(service_tier(tier, output));
    // Its `total` may be the sum of keys that overlap, and has been checked. The keys are checked here, since the
    // record may have them inside a string.
    output.pass_over(usage.get("total"));
    output.account_for_usage(usage, &mut sighting);
    for field in ["usage_details", "usageDetails", "usage"] {
        output.pass_over(record.get(field));
    }
    Some(sighting)
}
