//! LangSmith's runs, from its API, its SDK or a bulk export. Every ancestor carries the sum below it.

#[cfg(feature = "scenes")]
pub mod scene;

use std::borrow::Cow;

use runlake_json::json::{Json, splice};

use crate::common::bundles::read_members;
use crate::common::calls::{
    estimated_cost, mark_failed, service_tier, stop_reason, stop_reason_in,
};
use crate::common::echoed::Echoed;
use crate::common::embedded::Embedded;
use crate::common::exchange::Exchange;
use crate::common::tokens::{Counts, Tokens, sum};
use crate::common::traced::{Tool, Traced};
use crate::facts::spans::{Role, Span};
use crate::id::Id;
use crate::reader::{Format, Head, Member, Output, Relations};
use crate::rows::{Claim, Document, Sighting, Trust};
use crate::text::TITLE_BYTES;

const TIERS: [&str; 2] = ["priority", "flex"];
/// How many of a run's ancestors are looked at.
const DEPTH: usize = 256;

pub(super) struct LangSmith;

fn is_run(record: Json) -> bool {
    record.get("run_type").is_string()
        && record.get("id").is_some()
        && record.first_of(&["trace_id", "dotted_order"]).exists()
}

fn node(id: &str) -> Id {
    Id::of("langsmith").and(id)
}

/// A run, with its columns of JSON opened.
struct Run<'a> {
    json: Json<'a>,
    metadata: Json<'a>,
    outputs: Json<'a>,
}

impl Format for LangSmith {
    fn name(&self) -> &'static str {
        "langsmith"
    }

    fn recognises(&self, record: Json) -> bool {
        is_run(record) || is_run(record.get("runs").first())
    }

    fn unbundle<'j>(&self, record: Json<'j>) -> Option<Result<Vec<Member<'j>>, String>> {
        let mut runs: Vec<Json> = match is_run(record) {
            true if !record.get("child_runs").first().is_object() => return None,
            true => vec![record],
            false => record
                .get("runs")
                .items()
                .filter(|run| run.is_object())
                .collect(),
        };
        let mut parts = Vec::new();
        while let Some(&run) = runs.get(parts.len()) {
            let children = run.get("child_runs");
            let start = run.span().start;
            let edit = children.first().is_object().then(|| {
                (
                    children.span().start - start..children.span().end - start,
                    "null",
                )
            });
            parts.push(Member::minified(&splice(run.raw(), edit.as_slice())));
            runs.extend(children.items().filter(|child| child.is_object()));
        }
        Some(Ok(parts))
    }

    fn read(&self, record: Json, output: &mut Output) {
        if read_members(self, record, output) {
            return;
        }
        let [extra, inputs, outputs] =
            ["extra", "inputs", "outputs"].map(|field| Embedded::new(record.get(field)));
        let metadata = extra.json().get("metadata");
        let id = record.get("id").name().unwrap_or_default();
        let ancestors = output.derive_from_text("ancestors", || ancestors(record));
        let trace = record
            .get("trace_id")
            .name()
            .or(ancestors.first().map(Cow::from))
            .unwrap_or(id.clone());
        let session = metadata
            .first_of(&["thread_id", "session_id", "conversation_id"])
            .name();
        let user = metadata.first_of(&["user_id", "user"]).name();
        let team = metadata.first_of(&["team", "team_id"]).name();
        // What LangSmith calls a session is a project.
        let project = record.first_of(&["session_name", "session_id"]).name();
        output.head(Head {
            key: Some(trace.clone()),
            run_id: Some(trace.clone()),
            record_type: record.get("run_type").name(),
            created_at: record.get("start_time").time(),
            labels: &[
                ("session", session.as_deref()),
                ("user", user.as_deref()),
                ("team", team.as_deref()),
                ("project", project.as_deref()),
            ],
            ..Head::default()
        });
        output.account_for_counts();
        let name = record
            .get("name")
            .text_prefix(TITLE_BYTES)
            .unwrap_or("run".into());
        output.keep_names([name.clone()]);
        let kind = record.get("run_type");
        let role = match kind.raw().trim_matches('"') {
            "llm" | "embedding" => Role::ModelCall,
            "tool" => Role::Tool,
            _ => Role::Other,
        };
        let error = record
            .get("error")
            .text()
            .or(record.get("status").is("error").then_some("".into()));
        let result = outputs.json().get("output").or(outputs.json());
        let result = result.get("kwargs").or(result);
        let traced = Traced {
            trace: &trace,
            id: &id,
            node: node(&id),
            may_leave_trace: true,
            parent: ancestors.last().map(|parent| node(parent)),
            is_root: ancestors.is_empty(),
            role,
            name: &name,
            ended_at: record.get("end_time").time(),
            error: error.as_deref(),
            session: session.as_deref(),
            tool: Tool {
                id: result
                    .get("tool_call_id")
                    .or(extra.json().get("tool_call_id")),
                name: record.get("name"),
                arguments: inputs.json(),
                result: result.get("content").or(result),
            },
            ..Traced::default()
        };
        let run = Run {
            json: record,
            metadata,
            outputs: outputs.json(),
        };
        let sighting = (role == Role::ModelCall)
            .then(|| run.sighting(&traced, output))
            .flatten();
        // An export of model runs alone lacks the chains that show one of them to lie below another.
        if sighting.is_some() {
            for pair in ancestors.windows(2) {
                output
                    .found
                    .spans
                    .push(Span::placeholder(node(&pair[1]), Some(node(&pair[0]))));
            }
        }
        traced.emit(
            sighting,
            || {
                if kind.is("llm") {
                    Exchange::new(inputs.json(), outputs.json())
                } else {
                    Exchange::default()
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

/// The ids of the runs above this one, the root first.
fn ancestors(run: Json) -> Vec<String> {
    let order = run.get("dotted_order").str().unwrap_or_default();
    let mut ids: Vec<String> = order
        .split('.')
        .filter_map(|step| Some(step.split_once('Z')?.1.into()))
        .collect();
    ids.pop();
    if ids.is_empty() {
        ids.extend(
            run.get("parent_run_ids")
                .items()
                .filter_map(|id| Some(id.name()?.into())),
        );
    }
    if let Some(parent) = run
        .get("parent_run_id")
        .name()
        .filter(|parent| ids.last().is_none_or(|last| last != parent))
    {
        ids = vec![parent.into()];
    }
    ids.drain(..ids.len().saturating_sub(DEPTH));
    ids
}

impl<'a> Run<'a> {
    /// The reply as LangChain wraps it.
    fn message(&self) -> Json<'a> {
        let message = self.outputs.pointer("/generations/0/0/message");
        message.get("kwargs").or(message)
    }

    /// The counts, and the service tier that their names show.
    fn tokens(&self) -> (Tokens, Option<String>) {
        let usage = [self.metadata, self.outputs, self.message()]
            .into_iter()
            .map(|owner| owner.get("usage_metadata"))
            .find(|usage| usage.is_object())
            .unwrap_or_default();
        let [prompt, completion] = ["prompt_token_details", "completion_token_details"]
            .map(|field| Embedded::new(self.json.get(field)));
        let inputs = [prompt.json(), usage.get("input_token_details")];
        let outputs = [completion.json(), usage.get("output_token_details")];
        let tier = TIERS
            .into_iter()
            .find(|tier| inputs.iter().any(|details| details.get(tier).is_some()));
        fn detail<'j>(all: [Json<'j>; 2], name: &str, tier: Option<&str>) -> Json<'j> {
            let on_tier = format!("{}_{name}", tier.unwrap_or_default());
            all[0]
                .first_of(&[&on_tier, name])
                .or(all[1].first_of(&[&on_tier, name]))
        }
        let [input, output] =
            ["prompt_tokens", "completion_tokens"].map(|field| self.json.get(field));
        let is_summed = sum(input.count(), output.count()) > Some(0);
        let counts = Counts {
            input: if is_summed {
                input
            } else {
                usage.get("input_tokens")
            },
            output: if is_summed {
                output
            } else {
                usage.get("output_tokens")
            },
            cache_read: detail(inputs, "cache_read", tier),
            cache_write: detail(inputs, "cache_creation", tier),
            cache_write_1h: detail(inputs, "ephemeral_1h_input_tokens", tier),
            reasoning: detail(outputs, "reasoning", tier),
        };
        let mut tokens = counts.read();
        let by_lifetime = sum(
            detail(inputs, "ephemeral_5m_input_tokens", tier).count(),
            tokens.cache_write_1h,
        );
        tokens.cache_write = tokens.cache_write.max(by_lifetime);
        (tokens.corrected(Json::default()), tier.map(String::from))
    }

    fn sighting(&self, traced: &Traced, output: &mut Output) -> Option<Sighting> {
        let (tokens, tier) = output.derive_from_text("tokens", || self.tokens());
        if tokens.is_zero() && traced.error.is_none() {
            return None;
        }
        let response = self.message().get("response_metadata").or(self.outputs);
        let model = output.derive_from_text("model", || {
            let named = response.first_of(&["model_name", "model"]).name();
            named
                .or(self.metadata.get("ls_model_name").name())
                .map(Cow::into_owned)
        });
        let model = model.map(|model| output.intern(&model));
        let mut sighting = output.stamp.sighting(traced.node, model);
        sighting.own_id = Some(traced.id.into());
        sighting.trust = Trust::Telemetry;
        sighting.claim = Claim::Span;
        sighting.provider = output.name(self.metadata.get("ls_provider"));
        if tokens.is_zero() {
            mark_failed(
                &mut sighting,
                Json::default(),
                Json::default(),
                traced.error.unwrap_or_default(),
                output,
            );
            return Some(sighting);
        }
        // A reply from LangChain's own cache keeps its counts.
        if output.derive_from_text("is_cached", || {
            self.message()
                .pointer("/usage_metadata/total_cost")
                .number()
                == Some(0.0)
        }) {
            sighting.trust = Trust::Hearsay;
            sighting.source = output.intern("langsmith/cache");
        }
        sighting.service_tier = service_tier(tier.as_deref(), output);
        sighting.reported_cost = estimated_cost(self.json.get("total_cost"));
        tokens.write_to(&mut sighting);
        output
            .derive_from_text("response", || Echoed::from_response(response))
            .fill(&mut sighting, output);
        let reason = stop_reason(|| stop_reason_in(self.outputs), output);
        sighting.stop_reason = sighting.stop_reason.take().or(reason);
        output.identify_host(&mut sighting);
        Some(sighting)
    }
}
