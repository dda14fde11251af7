//! The call that an observation reports.

use std::borrow::Cow;

use runlake_json::json::{Json, Parsed};

use crate::common::calls::{estimated_cost, mark_failed, service_tier, tie_by_weak_id};
use crate::common::embedded::Embedded;
use crate::common::tokens::Tokens;
use crate::common::traced::Traced;
use crate::facts::spans::Role;
use crate::formats::buckets;
use crate::formats::echoed::Echoed;
use crate::formats::otlp;
use crate::id::Id;
use crate::reader::Output;
use crate::rows::{Claim, Sighting, TieKind, Trust};
use crate::text::Text;

/// The fields that have an observation's usage, or what the server works out of it.
#[rustfmt::skip]
const USAGE_FIELDS: [&str; 13] = [
    "usage_details", "usageDetails", "usage", "promptTokens", "completionTokens", "totalTokens", "inputTokens",
    "outputTokens", "inputUsage", "outputUsage", "totalUsage", "providedUsageDetails", "provided_usage_details",
];

/// An observation or a trace, with its columns of JSON opened.
pub(super) struct Observation<'a> {
    pub(super) json: Json<'a>,
    pub(super) traced: &'a Traced<'a>,
    pub(super) metadata: Json<'a>,
    /// Those of the span that it was made of, if any.
    pub(super) attributes: Json<'a>,
    pub(super) reply: Json<'a>,
}

pub(super) fn project_id(record: Json<'_>) -> Json<'_> {
    record.first_of(&["project_id", "projectId"])
}

/// An attribute of the span that an observation was made of. Some exports flatten them into the metadata.
pub(super) fn attribute<'a>(metadata: Json<'a>, attributes: Json<'a>, name: &str) -> Json<'a> {
    attributes
        .get(name)
        .or(metadata.first_of(&[name, &format!("attributes.{name}")]))
}

impl Observation<'_> {
    pub(super) fn sighting(&self, output: &mut Output) -> Option<Sighting> {
        let record = self.json;
        // LiteLLM's logger writes a reply from its own cache with the full counts.
        if self.metadata.get("cache_hit").bool() == Some(true) {
            output.pass_over(record);
            return None;
        }
        let [details, older] =
            [&USAGE_FIELDS[..2], &["usage"]].map(|names| Embedded::new(record.first_of(names)));
        let unit = older.json().get("unit").or(record.get("unit"));
        let is_of_tokens = !unit.is_some() || unit.is("TOKENS");
        let has_details = details.json().entries().next().is_some();
        let usage = match is_of_tokens {
            true if has_details => details.json(),
            true => older.json(),
            false => Json::default(),
        };
        let model = ["provided_model_name", "providedModelName", "model"]
            .iter()
            .find_map(|field| output.name(record.get(field)));
        let (in_buckets, media) = buckets::read(usage);
        let in_buckets = in_buckets
            .with_hidden_thoughts(model.as_deref().unwrap_or_default(), usage.get("total"));
        let of_span = self.span_usage(in_buckets, output);
        let is_of_span = of_span.is_some();
        let (mut used, span_media) = of_span.unwrap_or((in_buckets, None));
        if !used.is_zero() || !is_of_tokens {
            USAGE_FIELDS
                .iter()
                .for_each(|field| output.pass_over(record.get(field)));
        }
        let is_model_call = self.traced.role == Role::ModelCall;
        let echoed = if is_model_call {
            self.echoed(output)
        } else {
            Echoed::default()
        };
        used = echoed.complete(used).unwrap_or(used);
        if record.get("type").is("GENERATION") && self.traced.error.is_none() {
            used = used.expecting_output(model.as_deref().unwrap_or_default());
        }
        let has_failed = is_model_call && self.traced.error.is_some();
        let is_uncounted = is_model_call && model.is_some() && self.traced.ended_at.is_some();
        if used.is_zero() && !has_failed && !is_uncounted {
            return None;
        }

        let mut sighting = self.blank(model, output);
        if used.is_zero() && has_failed {
            let message = self.traced.error.unwrap_or_default();
            mark_failed(
                &mut sighting,
                Json::default(),
                Json::default(),
                message,
                output,
            );
            return Some(sighting);
        }
        if !used.is_zero() {
            used.write_to(&mut sighting);
        }
        sighting.other_counts = span_media.or(media);
        let costs = Embedded::new(record.first_of(&["cost_details", "costDetails"]));
        let stated =
            ["total_cost", "totalCost", "calculatedTotalCost"].map(|field| record.get(field));
        sighting.reported_cost = stated
            .into_iter()
            .chain([costs.json().get("total")])
            .find_map(estimated_cost);
        echoed.fill(&mut sighting, output);
        let parameters = record.first_of(&["model_parameters", "modelParameters"]);
        let tier = output.derive_from_text("tier", || buckets::tier(usage, parameters));
        sighting.service_tier = sighting
            .service_tier
            .take()
            .or(service_tier(tier.as_deref(), output));
        tie_by_weak_id(&mut sighting);
        output.identify_host(&mut sighting);
        if !is_of_span {
            // It may be the sum of keys that overlap, and has been checked.
            output.pass_over(usage.get("total"));
            output.account_for_usage(usage, &mut sighting);
        }
        output.account_for(record, &mut sighting);
        Some(sighting)
    }

    /// The server takes parts out of a span's counts, stops at zero, and copies the names that it does not know. So the
    /// span's own attributes say more than the usage that was made of them.
    fn span_usage(
        &self,
        in_buckets: Tokens,
        output: &mut Output,
    ) -> Option<(Tokens, Option<Text>)> {
        let mut found = None;
        if self.attributes.is_object() && self.traced.role == Role::ModelCall {
            let scope = Embedded::new(self.metadata.get("scope"));
            let scope = if scope.json().is_object() {
                scope.json().raw()
            } else {
                "{}"
            };
            let copy = format!(
                r#"{{"attributes":{},"scope":{scope}}}"#,
                self.attributes.raw()
            );
            found = otlp::read_copy(Parsed::new(&copy).root(), in_buckets, output);
        }
        output.measure_text("span_usage", || found)
    }

    fn echoed(&self, output: &mut Output) -> Echoed {
        // An application's own output may have an `id` too.
        let marks = ["model", "choices", "usage", "generations", "usage_metadata"];
        let response = if self.reply.first_of(&marks).exists() {
            self.reply
        } else {
            Json::default()
        };
        output.derive_from_text("response", || Echoed::from_response(response))
    }

    /// A sighting with its ids, and without counts.
    fn blank(&self, model: Option<Text>, output: &mut Output) -> Sighting {
        let Traced {
            trace,
            id,
            node,
            role,
            ..
        } = *self.traced;
        let mut sighting = output.stamp.sighting(node, model);
        match project_id(self.json).name() {
            Some(project) => sighting.own_id = Some(format!("{project}:{trace}:{id}")),
            // A table of the web page is exported without its project. Only rows of two sources can be one call.
            None => sighting.source = output.intern("langfuse/table"),
        }
        sighting.trust = Trust::Telemetry;
        sighting.claim = Claim::Span;
        sighting
            .ties
            .add(TieKind::Restatement, Id::of(trace), Id::of(id));
        if role == Role::ModelCall {
            let owned = |name| {
                attribute(self.metadata, self.attributes, name)
                    .name()
                    .map(Cow::into_owned)
            };
            // The second is what LiteLLM's logger calls it.
            sighting.response_id = output.derive_from_text("id", || {
                owned("gen_ai.response.id").or_else(|| owned("response_id"))
            });
            sighting.request_id = output.derive_from_text("request_id", || owned("aws.request_id"));
        }
        sighting
    }
}
