//! What readers share in making a sighting.

use runlake_json::json::{Json, readable};

use super::wrapped_ids::{inside_litellm_id, request_of_body};
use super::{Output, hosts};
use crate::id::{Id, is_strong};
use crate::schema::{Money, Sighting, TieKind, Traits, Trust};
use crate::text::Text;
use crate::time::Time;

/// What providers call the tier that has no price of its own.
const STANDARD_TIERS: [&str; 7] = [
    "unspecified",
    "",
    "default",
    "auto",
    "standard",
    "on_demand",
    "standard_only",
];

impl Output<'_> {
    /// A service tier in our words, unless it is the standard one.
    pub(super) fn tier(&mut self, name: Option<&str>) -> Option<Text> {
        let name = name
            .filter(|name| !STANDARD_TIERS.contains(name))?
            .to_lowercase();
        // Google writes `ON_DEMAND_FLEX` and `SERVICE_TIER_FLEX`.
        let name = ["on_demand_", "service_tier_", "traffic_type_"]
            .iter()
            .find_map(|start| name.strip_prefix(start))
            .unwrap_or(&name);
        (!STANDARD_TIERS.contains(&name)).then(|| self.share(name))
    }

    /// The country that inference was kept in, if it was.
    pub(super) fn geography(&mut self, name: Option<&str>) -> Option<Text> {
        name.filter(|name| !["", "global", "not_available"].contains(name))
            .map(|name| self.share(name))
    }

    /// A sighting in a provider's own response, without its counts.
    pub(super) fn response(
        &mut self,
        id: Id,
        response_id: Option<&str>,
        model: Option<Text>,
    ) -> Sighting {
        let mut sighting = self.stamp.sighting(id, model);
        sighting.trust = Trust::Provider;
        sighting.response_id = response_id.map(String::from);
        tie_by_weak_id(&mut sighting);
        self.tie_to_other_logs(&mut sighting);
        sighting
    }

    /// A record without an id is another document in a log that begins elsewhere. This lets the two be one call.
    pub(super) fn tie_to_other_logs(&mut self, sighting: &mut Sighting) {
        if self.arrival.follows.is_some() {
            let record = self.record().raw();
            let content = self.of_text("content", || Id::of(readable(record, usize::MAX)));
            sighting
                .ties
                .add(TieKind::Overlap, content, Id::of(&*self.arrival.log));
            sighting.follows = self.arrival.follows.clone();
        }
    }

    pub(super) fn sight(&mut self, mut sighting: Sighting) {
        self.note_host(&mut sighting);
        if let Some(request) = request_of_body(&self.arrival.source) {
            sighting.request_id = Some(request.into());
            sighting.trust = Trust::Hearsay;
        }
        if sighting.total().is_some() {
            self.account_for_counts();
        }
        self.found.sightings.add(sighting);
    }

    /// An SDK names the maker whichever host it calls, but a host's ids give it away. A gateway's may wrap the provider's.
    pub(super) fn note_host(&mut self, sighting: &mut Sighting) {
        if let Some(inner) = sighting.response_id.as_deref().and_then(inside_litellm_id) {
            let wrapped = sighting.response_id.replace(inner);
            self.note_names(wrapped.map(Into::into));
        }
        if let Some(host) = sighting
            .response_id
            .as_deref()
            .and_then(hosts::of_response_id)
        {
            sighting.provider = Some(self.share(host));
        }
    }

    /// Makes `sighting` one of a request that failed. What `status` and `kind` do not give is looked for in `message`.
    pub(super) fn fail(
        &mut self,
        sighting: &mut Sighting,
        status: Json,
        kind: Json,
        message: &str,
    ) {
        let (status, kind) = self.of_text("failure", || {
            let words = || {
                message
                    .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
                    .filter(|word| !word.is_empty())
                    .take(6)
            };
            let is_status = |status: &i64| (400..600).contains(status);
            let status = status
                .count()
                .filter(is_status)
                .or_else(|| words().filter_map(|word| word.parse().ok()).find(is_status));
            let is_class = |word: &&str| {
                ["Error", "Exception"]
                    .iter()
                    .any(|end| word.ends_with(end) && word != end)
            };
            let is_word = |kind: &String| {
                kind.len() <= 64
                    && kind
                        .bytes()
                        .all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
            };
            let named = kind.str().map(String::from).filter(|kind| !kind.is_empty());
            (
                status,
                named
                    .or_else(|| words().find(is_class).map(String::from))
                    .filter(is_word),
            )
        });
        sighting.status = status;
        sighting.error_kind = kind.map(|kind| self.share(&kind));
        sighting.traits.add(Traits::FAILED);
        super::tokens::Tokens::default().write_to(sighting);
        // Some gateways estimate the input of a failed request.
        self.account_for_counts();
    }
}

/// A cost that a source works out itself. It writes 0 where it has no price.
pub(super) fn estimated_cost(cost: Json) -> Option<Money> {
    cost.number()
        .filter(|cost| *cost != 0.0)
        .and_then(Money::from_usd)
}

impl Sighting {
    /// Sets the end of the call, and so its duration.
    pub(super) fn end_at(&mut self, end: Option<Time>) {
        self.ended_at = end;
        let times = self.created_at.zip(end).filter(|(start, end)| start <= end);
        self.duration_ms = times.map(|(start, end)| (end.0 - start.0 + 500) / 1_000);
    }
}

pub(super) fn tie_by_weak_id(sighting: &mut Sighting) {
    if let Some(weak) = sighting.response_id.as_deref().filter(|id| !is_strong(id)) {
        sighting
            .ties
            .add(TieKind::WeakId, Id::of("weak").and(weak), Id::default());
    }
}
