//! LiteLLM's logging payloads, and the rows of its spend log. One call is usually in both.

#[cfg(feature = "scenes")]
pub mod scene;

use std::borrow::Cow;

use runlake_json::json::Json;

use super::{anthropic, openai};

use crate::common::calls::{estimated_cost, geography, mark_failed, service_tier};
use crate::common::embedded::Embedded;
use crate::common::exchange::{Exchange, Source};
use crate::common::tokens::{Counts, Tokens};
use crate::common::traced::Traced;
use crate::facts::spans::Role;
use crate::formats::echoed::Echoed;
use crate::id::{Id, is_strong};
use crate::reader::wrapped_ids::inside_litellm_id;
use crate::reader::{Format, Head, Output, hosts};
use crate::rows::{Claim, Flags, Sighting, TieKind, Trust};

/// A shorter id is the counter or constant of a self-hosted server.
const UNIQUE_ID_BYTES: usize = 20;
const REQUEST_HEADERS: [&str; 3] = [
    "llm_provider-request-id",
    "llm_provider-x-request-id",
    "llm_provider-x-amzn-requestid",
];

/// The values of `call_type` that always use tokens.
const MODEL_CALLS: [&str; 5] = [
    "completion",
    "acompletion",
    "responses",
    "aresponses",
    "anthropic_messages",
];

pub(super) struct LiteLlm;

/// Whether `id` is that of a reply from LiteLLM's own cache.
pub(super) fn is_cache_hit(id: &str) -> bool {
    id.contains("_cache_hit")
}

/// A batch or a background response is billed once it has ended, in a row whose id has a mark after the call's own.
fn without_billing_mark(id: &str) -> &str {
    let mut marks = ["_batch_cost", "_background_cost"].into_iter();
    marks.find_map(|mark| id.strip_suffix(mark)).unwrap_or(id)
}

fn is_request(record: Json) -> bool {
    record.get("call_type").exists()
        && ["response_cost", "spend", "litellm_call_id"]
            .iter()
            .any(|field| record.get(field).exists())
        && record
            .first_of(&["startTime", "starttime", "prompt_tokens"])
            .exists()
}

/// A payload or a spend row, with its columns of JSON opened.
struct Request<'a> {
    json: Json<'a>,
    is_row: bool,
    id: Cow<'a, str>,
    metadata: Json<'a>,
    response: Json<'a>,
}

impl Format for LiteLlm {
    fn name(&self) -> &'static str {
        "litellm"
    }

    fn recognises(&self, record: Json) -> bool {
        is_request(record)
    }

    /// Rates, limits, estimates and savings. `tool_use_tokens` is a share of the input, and iterations are read apart.
    fn restating_fields(&self) -> &'static [&'static str] {
        &[
            "model_map_information",
            "iterations",
            "guardrail_information",
            "compression_savings",
            "routing_decision",
            "tool_use_tokens",
        ]
    }

    fn read(&self, record: Json, output: &mut Output) {
        let metadata = Embedded::new(record.get("metadata"));
        let response = Embedded::new(record.get("response"));
        let stated_id = record
            .first_of(&["request_id", "id"])
            .name()
            .unwrap_or_default();
        output.keep_names([stated_id.clone()]);
        let request = Request {
            json: record,
            is_row: record.get("spend").exists(),
            id: without_billing_mark(&stated_id).into(),
            metadata: metadata.json(),
            response: response.json(),
        };
        request.head(output);

        let own_id = request.own_id(output);
        let cache_hit = record
            .get("cache_hit")
            .text()
            .is_some_and(|hit| hit.eq_ignore_ascii_case("true"));
        output.keep_names(record.get("cache_hit").name());
        if cache_hit || is_cache_hit(&request.id) {
            output.pass_over(record);
        } else {
            request.read_call(&own_id, output);
        }
        if output.wants_text() {
            request.read_exchange(&own_id, output);
        }
    }
}

impl<'a> Request<'a> {
    fn head(&self, output: &mut Output) {
        let who = |of_key: &[&str], column: &str| {
            let named = of_key
                .iter()
                .find_map(|name| self.metadata.get(name).name());
            named.or(self.json.get(column).name())
        };
        let user = self.json.get("user").name().or(who(
            &["user_api_key_user_id", "user_api_key_user_email"],
            "user",
        ));
        let team = who(
            &["user_api_key_team_alias", "user_api_key_team_id"],
            "team_id",
        );
        let organization = who(&["user_api_key_org_id"], "organization_id");
        let key_alias = who(&["user_api_key_alias"], "key_alias");
        let end_user = self.json.get("end_user").name();
        let run = self
            .json
            .get("session_id")
            .name()
            .or(self.json.get("trace_id").name());
        output.head(Head {
            key: run.clone(),
            run_id: run,
            record_type: Some(if self.is_row { "spend_row" } else { "payload" }.into()),
            created_at: self.json.first_of(&["startTime", "starttime"]).time(),
            labels: &[
                ("user", user.as_deref()),
                ("team", team.as_deref()),
                ("organization", organization.as_deref()),
                ("key_alias", key_alias.as_deref()),
                ("end_user", end_user.as_deref()),
            ],
            ..Head::default()
        });
    }

    fn call_id(&self) -> Option<Cow<'a, str>> {
        self.json
            .get("litellm_call_id")
            .name()
            .or(self.metadata.get("litellm_call_id").name())
    }

    /// What both forms call the request, as far as they can.
    fn own_id(&self, output: &mut Output) -> String {
        let start = output.stamp.created_at.map_or(0, |time| time.0 / 1_000);
        match self.call_id() {
            // The attempts of one request share its id.
            _ if self.has_failed() => format!("{}:{start}", self.id),
            _ if self.id.len() >= UNIQUE_ID_BYTES => self
                .id
                .split("_cache_hit")
                .next()
                .unwrap_or_default()
                .into(),
            Some(id) => id.into(),
            None => format!("{}:{start}", self.id),
        }
    }

    fn has_failed(&self) -> bool {
        self.json
            .get("status")
            .or(self.metadata.get("status"))
            .is("failure")
    }

    fn error(&self) -> Json<'a> {
        self.json
            .get("error_information")
            .or(self.metadata.get("error_information"))
    }

    fn usage(&self) -> Json<'a> {
        let stated = self
            .metadata
            .first_of(&["usage_object", "additional_usage_values"]);
        stated.or(self.response.get("usage"))
    }

    fn tokens(&self) -> Tokens {
        let counts = Counts {
            input: self.json.get("prompt_tokens"),
            output: self.json.get("completion_tokens"),
            ..Counts::default()
        };
        let Tokens {
            input,
            output,
            flags,
            ..
        } = counts.read();
        Tokens {
            input,
            output,
            flags,
            ..openai::tokens(self.usage())
        }
        .corrected(self.json.get("total_tokens"))
    }

    fn read_call(&self, own_id: &str, output: &mut Output) {
        let tokens = output.derive_from_text("tokens", || self.tokens());
        let cost = estimated_cost(self.json.first_of(&["response_cost", "spend"]));
        let is_unbilled = self.has_failed() && (cost.is_none() || tokens.is_zero());
        let call_type = self.json.get("call_type").str().unwrap_or_default();
        // Other kinds of requests, such as those for files, run no model unless they cost something.
        let runs_model = MODEL_CALLS.contains(&&*call_type) || cost.is_some();
        if tokens.is_zero() && !is_unbilled && !runs_model {
            return;
        }
        let mut sighting = self.sighting(own_id, output);
        if is_unbilled {
            let error = self.error();
            let message = error
                .get("error_message")
                .or(self.json.get("error_str"))
                .text()
                .unwrap_or_default();
            mark_failed(
                &mut sighting,
                error.get("error_code"),
                error.get("error_class"),
                &message,
                output,
            );
            return output.add_sighting(sighting);
        }
        let stated_id = self.json.get("request_id").raw();
        if call_type.ends_with("retrieve_batch") || stated_id.ends_with("_batch_cost\"") {
            sighting.flags.add(Flags::AGGREGATE);
            sighting.service_tier = Some(output.intern("batch"));
        }
        let mut found = self.advisors(&sighting, output);
        (sighting.web_searches, sighting.other_counts) =
            output.derive_from_text("other_counts", || {
                let searches = openai::hosted_calls(self.response, "web_search_call");
                (
                    searches.or(sighting.web_searches),
                    openai::media(self.response, self.usage()),
                )
            });
        sighting.reported_cost = cost;
        // It writes zeros where the provider gave no counts.
        if !tokens.is_zero() {
            tokens.write_to(&mut sighting);
        }
        output.account_for(self.json, &mut sighting);
        found.push(sighting.into());
        for sighting in found {
            output.add_sighting(sighting);
        }
    }

    /// The iterations that are in LiteLLM's cost and not in its counts. Unlike Anthropic, it adds a compaction to
    /// those, except where it only passes Anthropic's own API through.
    fn advisors(&self, base: &Sighting, output: &mut Output) -> anthropic::Sightings {
        let mut found = anthropic::billed_apart(base, &anthropic::Usage::new(self.usage()), output);
        let iterations = self.usage().get("iterations").items();
        let output_of = |kinds: &[&str]| -> i64 {
            let own = iterations
                .clone()
                .filter(|one| kinds.iter().any(|kind| one.get("type").is(kind)));
            own.filter_map(|one| one.get("output_tokens").count()).sum()
        };
        let stated = self.json.get("completion_tokens").count();
        let is_added = |kinds: &[&str]| stated == Some(output_of(kinds));
        if is_added(&["message", "compaction", "advisor_message"]) {
            found.clear();
        } else if is_added(&["message", "compaction"]) {
            let compactions = iterations
                .enumerate()
                .filter(|(_, one)| one.get("type").is("compaction"));
            let ids =
                Vec::from_iter(compactions.map(|(index, _)| base.id.and(index.to_le_bytes())));
            found.retain(|sighting| !ids.contains(&sighting.id));
        }
        found
    }

    /// The model that answered. A proxy may answer in the name of the company's alias, and Azure in that of a deployment.
    fn model(&self) -> Option<Cow<'a, str>> {
        let is_alias = |model: &Cow<str>| self.json.get("model_group").is(model);
        let answered = self
            .response
            .get("model")
            .name()
            .filter(|model| !is_alias(model));
        let requested = self.json.get("model").name();
        let map = self
            .json
            .get("model_map_information")
            .or(self.metadata.get("model_map_information"));
        // The key is the name that LiteLLM priced the call by. It may also be a deployment's hash, or lack the date.
        let key = map
            .get("model_map_key")
            .name()
            .filter(|key| !self.json.get("model_id").is(key));
        let is_other = |key: &Cow<str>| {
            let bare = key.rsplit('/').next().unwrap_or_default();
            !is_alias(key)
                && !requested
                    .as_deref()
                    .is_some_and(|requested| requested.contains(bare))
        };
        let is_routed = requested
            .as_deref()
            .is_some_and(|model| model.contains("anthropic.claude"));
        answered
            .filter(|_| !is_routed)
            .or(key.filter(is_other))
            .or(requested)
    }

    /// A sighting without counts.
    fn sighting(&self, own_id: &str, output: &mut Output) -> Sighting {
        let source = if self.is_row {
            "litellm/spend_row"
        } else {
            "litellm/payload"
        };
        let copies = Id::of(source)
            .and(own_id)
            .and(&*self.call_id().unwrap_or_default());
        let model = output.derive_from_text("model", || self.model().map(Cow::into_owned));
        let model = model.map(|model| output.intern(&model));
        let mut sighting = output.stamp.sighting(copies, model);
        sighting.source = output.intern(source);
        sighting.trust = Trust::Telemetry;
        sighting.claim = sighting.claim.max(Claim::Span);
        sighting.own_id = Some(own_id.into());
        sighting.end_at(self.json.first_of(&["endTime", "endtime"]).time());
        let host = output.derive_from_text("host", || {
            self.json
                .get("api_base")
                .str()
                .as_deref()
                .and_then(hosts::by_address)
                .map(String::from)
        });
        let provider = host
            .map(Cow::from)
            .or(self.json.get("custom_llm_provider").name());
        sighting.provider = provider.map(|provider| output.intern(&provider));
        if let Some(run) = sighting.run_id.clone() {
            sighting
                .ties
                .add(TieKind::Session, Id::of(&*run), Id::default());
        }
        let (region, tier) = output.derive_from_text("terms", || {
            let address = self.json.get("api_base").str().unwrap_or_default();
            let breakdown = self
                .json
                .get("cost_breakdown")
                .or(self.metadata.get("cost_breakdown"));
            (
                hosts::region(&address).map(String::from),
                breakdown.get("service_tier").str().map(String::from),
            )
        });
        sighting.inference_geo = geography(region.as_deref(), output);
        sighting.service_tier = service_tier(tier.as_deref(), output);
        let echoed = output.derive_from_text("response", || {
            let mut echoed = Echoed::from_response(self.response);
            echoed.add_usage(self.usage());
            echoed
        });
        echoed.fill(&mut sighting, output);

        let hidden = Embedded::new(self.json.get("hidden_params"));
        let (providers_id, request_id) = output.derive_from_text("ids", || {
            let owned = |id: Json| id.name().map(Cow::into_owned);
            let headers = hidden.json().get("additional_headers");
            (
                owned(hidden.json().get("provider_response_id")),
                owned(headers.first_of(&REQUEST_HEADERS)),
            )
        });
        sighting.request_id = request_id;
        sighting.response_id = None;
        if self.id.len() < UNIQUE_ID_BYTES || self.has_failed() {
            sighting.link = Some(Id::of("litellm").and(own_id));
            sighting.ties.add(
                TieKind::WeakId,
                Id::of("weak").and(&*self.id),
                Id::default(),
            );
        }
        if self.id.len() >= UNIQUE_ID_BYTES || !is_strong(&self.id) {
            sighting.response_id = Some(self.id.to_string()).filter(|id| !id.is_empty());
        }
        // Spans and spend rows know the call only by LiteLLM's id, so that one must still join.
        let is_other = |id: &String| {
            id.len() >= UNIQUE_ID_BYTES
                && *id != self.id
                && inside_litellm_id(&self.id).as_ref() != Some(id)
        };
        if let Some(id) = providers_id.filter(is_other) {
            sighting.request_id = sighting.response_id.replace(id);
        }
        output.identify_host(&mut sighting);
        sighting
    }

    fn read_exchange(&self, own_id: &str, output: &mut Output) {
        let exchange = output.derive_from_text("messages", || {
            let messages = Embedded::new(self.json.get("messages"));
            let sent = Embedded::new(self.json.get("proxy_server_request"));
            let is_logged = messages.json().is_array() || messages.json().is_string();
            let mut exchange = Exchange::new(
                if is_logged {
                    messages.json()
                } else {
                    sent.json()
                },
                self.response,
            );
            for turns in [&mut exchange.input, &mut exchange.reply] {
                turns.said.retain(|said| said.text != "redacted-by-litellm");
            }
            exchange
        });
        let error = self.has_failed().then(|| {
            self.error()
                .get("error_message")
                .or(self.json.get("error_str"))
                .text()
                .unwrap_or_default()
        });
        let name = self
            .json
            .get("model")
            .or(self.json.get("call_type"))
            .name()
            .unwrap_or_default();
        output.describe(
            Some(name.clone()),
            error
                .clone()
                .filter(|error| !error.is_empty())
                .or(exchange.last_said().map(Cow::from)),
        );
        // A session's latest request says how it stands.
        let request = Traced {
            role: Role::ModelCall,
            is_agent: true,
            name: &name,
            ended_at: self.json.first_of(&["endTime", "endtime"]).time(),
            error: error.as_deref(),
            ..Traced::default()
        };
        let prompt = exchange.prompt();
        request.emit_run(
            prompt.as_deref(),
            prompt.is_some() || error.is_some(),
            output,
        );
        let source = Source {
            call: Id::of("litellm").and(own_id),
            ended_at: None,
            is_traced: false,
        };
        exchange.emit_tool_calls(source, output);
        exchange.emit_messages(source, own_id, output);
    }
}
