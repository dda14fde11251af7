//! Langfuse's observations, traces and scores, in the spelling of its exports or of its API.

#[cfg(feature = "scenes")]
pub mod scene;

use std::borrow::Cow;

use runlake_json::json::{Json, splice};

use super::{anthropic, openai};
use crate::common::bundles::{page, read_members};
use crate::common::calls::{estimated_cost, mark_failed, service_tier, tie_by_weak_id};
use crate::common::echoed::Echoed;
use crate::common::embedded::Embedded;
use crate::common::exchange::Exchange;
use crate::common::tokens::{Tokens, sum};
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
            || record.get("htmlPath").exists()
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

/// The counts of a usage object in a provider's shape or in Langfuse's, whose parts do not overlap.
pub(super) fn tokens(usage: Json) -> Tokens {
    if usage
        .first_of(&["prompt_tokens", "input_tokens_details"])
        .exists()
    {
        return openai::tokens(usage);
    }
    if usage.get("cache_creation").is_object() {
        return anthropic::tokens(usage);
    }
    let mut tokens = Tokens::default();
    for (name, value) in usage.entries() {
        let has = |word: &str| name.raw().contains(word);
        if has("Cost") || value.is_object() {
            continue;
        }
        if (has("input") || has("output")) && value.is_some() && value.count().is_none() {
            tokens.flags.add(Flags::BAD_COUNT);
        }
        let add = |slot: &mut Option<i64>| *slot = sum(*slot, value.count());
        if has("input") {
            add(&mut tokens.input);
        } else if has("output") {
            add(&mut tokens.output);
        }
        if has("reasoning") {
            add(&mut tokens.reasoning);
        } else if has("cache_creation") || has("cache_write") {
            add(&mut tokens.cache_write);
            if has("_1h") {
                add(&mut tokens.cache_write_1h);
            }
        } else if has("cache_read") || has("cached_tokens") {
            add(&mut tokens.cache_read);
        }
    }
    // Some senders put figures that include the parts beside those parts.
    let total = usage.get("total");
    let [input, output] = ["input", "output"].map(|name| usage.get(name).count());
    let is_inclusive = total.count().is_some()
        && total.count() == sum(input, output)
        && input >= sum(tokens.cache_read, tokens.cache_write);
    if is_inclusive && tokens.total() != total.count() {
        return Tokens {
            input,
            output,
            flags: Flags::TOTAL_MISMATCH,
            ..tokens
        };
    }
    tokens.checked(total)
}

impl Format for Langfuse {
    fn name(&self) -> &'static str {
        "langfuse"
    }

    fn recognises(&self, record: Json) -> bool {
        is_row(record) || is_row(record.get("data").first())
    }

    fn unbundle<'j>(&self, record: Json<'j>) -> Option<Result<Vec<Member<'j>>, String>> {
        let holds_observations = |row: &Json| row.get("observations").first().is_object();
        if is_row(record) && !holds_observations(&record) {
            return None;
        }
        let rows = record
            .get("data")
            .items()
            .filter(|row| row.is_object() && !is_row(record));
        let mut parts = Vec::new();
        for row in rows.chain(is_row(record).then_some(record)) {
            let list = row.get("observations");
            let start = row.span().start;
            let edit = holds_observations(&row)
                .then(|| (list.span().start - start..list.span().end - start, "[]"));
            parts.push(Member::minified(&splice(row.raw(), edit.as_slice())));
            parts.extend(page(list));
        }
        Some(Ok(parts))
    }

    fn read(&self, record: Json, output: &mut Output) {
        if read_members(self, record, output) {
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
        output.account_for_counts();
        let name = record
            .get("name")
            .text_prefix(TITLE_BYTES)
            .unwrap_or("observation".into());
        output.keep_names([name.clone()]);
        if !is_observation && !is_trace {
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
        let mut sighting = is_observation
            .then(|| sighting(record, &traced, output))
            .flatten();
        if let Some(sighting) = sighting.as_mut()
            && role == Role::ModelCall
        {
            sighting.response_id = output.derive_from_text("id", || {
                attribute("gen_ai.response.id").name().map(Cow::into_owned)
            });
            // An application's own output may have an `id` too.
            let is_response = reply
                .json()
                .first_of(&["model", "choices", "usage", "generations"])
                .exists();
            let response = if is_response {
                reply.json()
            } else {
                Json::default()
            };
            output
                .derive_from_text("response", || Echoed::from_response(response))
                .fill(sighting, output);
            tie_by_weak_id(sighting);
            output.identify_host(sighting);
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

fn sighting(record: Json, traced: &Traced, output: &mut Output) -> Option<Sighting> {
    let details = Embedded::new(record.first_of(&["usage_details", "usageDetails"]));
    let older = record.get("usage");
    let is_of_tokens = !older.get("unit").is_some() || older.get("unit").is("TOKENS");
    let has_details = details.json().entries().next().is_some();
    let used = tokens(if has_details || !is_of_tokens {
        details.json()
    } else {
        older
    });
    let has_failed = traced.role == Role::ModelCall && traced.error.is_some();
    if used.is_zero() && !has_failed {
        return None;
    }
    let model = ["provided_model_name", "providedModelName", "model"]
        .iter()
        .find_map(|field| output.name(record.get(field)));
    let mut sighting = output.stamp.sighting(traced.node, model);
    if let Some(project) = project_id(record).name() {
        sighting.own_id = Some(format!("{project}:{}:{}", traced.trace, traced.id));
    }
    sighting.trust = Trust::Telemetry;
    sighting.claim = Claim::Span;
    sighting.ties.add(
        TieKind::Restatement,
        Id::of(traced.trace),
        Id::of(traced.id),
    );
    if used.is_zero() {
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
    sighting.service_tier = service_tier(["priority", "flex"].into_iter().find(is_on), output);
    used.write_to(&mut sighting);
    Some(sighting)
}
