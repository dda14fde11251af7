//! LangSmith's runs, from its API, its SDK or a bulk export. Every ancestor carries the sum below it.

#[cfg(feature = "scenes")]
pub mod scene;

use std::borrow::Cow;

use runlake_json::json::{Json, splice};
use runlake_json::time::Time;

use crate::common::bundles::read_members;
use crate::common::calls::{
    estimated_cost, mark_failed, service_tier, stop_reason, stop_reason_in,
};
use crate::common::embedded::Embedded;
use crate::common::exchange::Exchange;
use crate::common::langchain::Details;
use crate::common::tokens::{Tokens, sum};
use crate::common::traced::{Tool, Traced};
use crate::facts::spans::{Role, Span};
use crate::formats::echoed::Echoed;
use crate::id::Id;
use crate::reader::{Format, Head, Member, Outline, Output, Relations, Step};
use crate::rows::{Claim, Document, Sighting, Trust};
use crate::text::{TITLE_BYTES, Text};

/// How many of a run's ancestors are looked at.
const DEPTH: usize = 256;

/// The types of runs whose counts are only the sums of those below them.
const CARRIERS: [&str; 5] = ["chain", "tool", "retriever", "prompt", "parser"];

pub(super) struct LangSmith;

fn is_run(record: Json) -> bool {
    // A patch may leave out the type, and a query has only the fields that it selects.
    let has_type = record.get("run_type").is_string();
    let has_place = record
        .first_of(&["trace_id", "dotted_order", "parent_run_ids"])
        .exists();
    record.get("id").is_some()
        && ((has_type && has_place) || record.get("dotted_order").is_string())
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

    /// The events of a stream each have a piece of the reply.
    fn restating_fields(&self) -> &'static [&'static str] {
        &["events", "serialized", "feedback_stats"]
    }

    fn recognises(&self, record: Json) -> bool {
        is_run(record)
    }

    fn unbundle<'j>(&self, record: Json<'j>) -> Option<Result<Vec<Member<'j>>, String>> {
        if !record.get("child_runs").first().is_object() {
            return None;
        }
        let mut runs = vec![record];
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
        if read_members(self, &[self], record, output) {
            return;
        }
        let [extra, inputs, outputs] =
            ["extra", "inputs", "outputs"].map(|field| Embedded::new(record.get(field)));
        let own_metadata = Embedded::new(record.get("metadata"));
        let metadata = extra.json().get("metadata").or(own_metadata.json());
        let id = record.get("id").name().unwrap_or_default();
        let ancestors = output.derive_from_text("ancestors", || ancestors(record));
        let ordered_at = output.derive_from_text("ordered_at", || start_in_order(record));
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
        let project = record
            .first_of(&["session_name", "session_id", "project_id"])
            .name();
        output.head(Head {
            key: Some(trace.clone()),
            run_id: Some(trace.clone()),
            record_type: record.get("run_type").name(),
            created_at: record.get("start_time").time().or(ordered_at),
            labels: &[
                ("session", session.as_deref()),
                ("user", user.as_deref()),
                ("team", team.as_deref()),
                ("project", project.as_deref()),
            ],
            ..Head::default()
        });

        let name = record
            .get("name")
            .text_prefix(TITLE_BYTES)
            .unwrap_or("run".into());
        output.keep_names([name.clone()]);
        // The newer API writes the type and the status in capitals.
        let [kind, status] = ["run_type", "status"]
            .map(|field| record.get(field).str().unwrap_or_default().to_lowercase());
        let has_usage = [metadata, outputs.json()]
            .iter()
            .any(|owner| owner.get("usage_metadata").is_object());
        let role = match &*kind {
            "" if has_usage => Role::ModelCall,
            "llm" | "embedding" => Role::ModelCall,
            "tool" => Role::Tool,
            _ => Role::Other,
        };
        let error = record
            .get("error")
            .text()
            .or((status == "error").then_some("".into()));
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
            // A post has the model, and the patch that follows it has the counts.
            model: output
                .name(metadata.get("ls_model_name"))
                .filter(|_| role == Role::ModelCall),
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
        let mut sighting = None;
        if role == Role::ModelCall {
            sighting = run.sighting(&traced, output);
        } else if CARRIERS.contains(&&*kind) {
            sighting = run
                .sum_of_trace(&traced, output)
                .or_else(|| traced.stand_in(run.outputs, output));
            output.pass_over(record);
        }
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
                if kind == "llm" {
                    Exchange::new(inputs.json(), outputs.json())
                } else {
                    Exchange::default()
                }
            },
            output,
        );
    }

    fn outline(&self, record: Json) -> Outline {
        let kind = record.get("run_type");
        Outline::from(Step::Span {
            id: node(&record.get("id").name().unwrap_or_default()),
            parent: ancestors(record).last().map(|parent| node(parent)),
            is_tool: kind.is("tool") || kind.is("TOOL"),
        })
    }

    fn relations(&self, _record: Json, document: &Document) -> Relations {
        // Scores and feedback that come as plain JSON name their trace.
        Relations::named(document.run_id.as_deref())
    }
}

/// A patch may lack the start, which its last step of `dotted_order` has too.
fn start_in_order(run: Json) -> Option<Time> {
    let order = run.get("dotted_order").str()?;
    let (digits, _) = order.rsplit('.').next()?.split_once('Z')?;
    let time = chrono::NaiveDateTime::parse_from_str(digits, "%Y%m%dT%H%M%S%6f").ok()?;
    Some(time.and_utc().into())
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
    // A trace has the id of its root.
    let trace = run.get("trace_id").name();
    if ids.is_empty() && trace != run.get("id").name() {
        ids.extend(trace.map(String::from));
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

    /// The counts, the service tier that their names show, and the value of `other_counts`.
    fn usage(&self) -> (Tokens, Option<&'static str>, Option<Text>) {
        let mut usages = [self.metadata, self.outputs, self.message()]
            .into_iter()
            .map(|owner| owner.get("usage_metadata"));
        let usage = usages.find(|usage| usage.is_object()).unwrap_or_default();
        let [prompt, completion] = ["prompt_token_details", "completion_token_details"]
            .map(|field| Embedded::new(self.json.get(field)));
        let mut details = Details::of_usage(usage);
        // The newer API has them one level down.
        details.inputs[0] = prompt.json().get("raw").or(prompt.json());
        details.outputs[0] = completion.json().get("raw").or(completion.json());
        let summed = ["prompt_tokens", "completion_tokens", "total_tokens"]
            .map(|field| self.json.get(field));
        let [input, output, total] = if sum(summed[0].count(), summed[1].count()) > Some(0) {
            summed
        } else {
            ["input_tokens", "output_tokens", "total_tokens"].map(|field| usage.get(field))
        };
        (
            details.tokens(input, output).corrected(total),
            details.tier(),
            details.media(),
        )
    }

    /// A root has the sum of its trace, which is all that an export of roots alone shows.
    fn sum_of_trace(&self, traced: &Traced, output: &mut Output) -> Option<Sighting> {
        let has_sum = self.json.get("prompt_tokens").count() > Some(0);
        if !traced.is_root || !has_sum {
            return None;
        }
        // The sum also has the replies from LangChain's cache. Those cost nothing, and so does a model without a price.
        if self.json.get("total_cost").number() == Some(0.0) {
            return Some(traced.uncounted_sum(output));
        }
        let mut sighting = output.stamp.sighting(traced.node, None);
        sighting.own_id = Some(traced.id.into());
        sighting.trust = Trust::Telemetry;
        sighting.claim = Claim::Span;
        sighting.reported_cost = estimated_cost(self.json.get("total_cost"));
        output
            .derive_from_text("sum", || self.usage().0)
            .write_to(&mut sighting);
        Some(sighting)
    }

    fn sighting(&self, traced: &Traced, output: &mut Output) -> Option<Sighting> {
        let (stated, tier, media) = self.usage();
        let (stated, tier) = output.derive_from_text("tokens", || (stated, tier.map(String::from)));
        let media = output.derive_from_text("media", || media);
        let echoed = output.derive_from_text("response", || {
            let mut echoed =
                Echoed::from_response(self.message().get("response_metadata").or(self.outputs));
            echoed.add(self.outputs);
            echoed
        });
        let tokens = echoed.complete(stated).unwrap_or(stated);
        // A run that is still under way comes again.
        if tokens.is_zero() && traced.error.is_none() && traced.ended_at.is_none() {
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
        if tokens.is_zero() && traced.error.is_some() {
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
        // The server writes zeros where it was sent no counts.
        if !tokens.is_zero() {
            tokens.write_to(&mut sighting);
        }
        sighting.other_counts = media;
        echoed.fill(&mut sighting, output);
        let reason = stop_reason(|| stop_reason_in(self.outputs), output);
        sighting.stop_reason = sighting.stop_reason.take().or(reason);
        output.identify_host(&mut sighting);
        output.account_for(self.json, &mut sighting);
        Some(sighting)
    }
}
