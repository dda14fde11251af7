//! One row of `usage` from the sightings of one call. Each field comes from the best source that has it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use runlake_formats::id::Id;
use runlake_formats::label_map::{LabelMap, Labels, settle};
use runlake_formats::rows::{Call, FailedCall, Flags, Sighting, Traits, Trust, with_labels};
use runlake_formats::text::Text;
use smallvec::SmallVec;

use super::Folded;
use super::group::Group;

/// `None` if all of them are hearsay.
pub(super) fn fold(sightings: &[Box<Sighting>], group: Group) -> Option<Folded> {
    let mut ranked: SmallVec<[&Sighting; 4]> = group
        .members
        .iter()
        .map(|member| &*sightings[*member])
        .collect();
    let is_hearsay = |sighting: &Sighting| sighting.trust == Trust::Hearsay;
    ranked.sort_by_key(|one| {
        (
            is_hearsay(one),
            one.total().is_none(),
            one.has_failed(),
            one.flags.has(Flags::AGGREGATE),
            one.trust,
            Reverse(one.progress()),
            one.id,
        )
    });
    let witnesses = &ranked[..ranked.partition_point(|one| !is_hearsay(one))];
    let best = *witnesses.first()?;
    let credited = witnesses.iter().min_by_key(|one| (one.credit(), one.id))?;
    let dated = ranked.iter().min_by_key(|one| one.dating())?;
    let named = ranked
        .iter()
        .filter(|one| one.model.is_some())
        .min_by_key(|one| {
            (
                one.flags.has(Flags::MODEL_GIVEN),
                one.names_profile(),
                !names_bedrock_route(one),
            )
        });

    let mut call = Box::new(Call {
        call_id: call_id(witnesses, &group.repeated_ids),
        doc_id: best.doc_id,
        key: credited.key.clone(),
        format: credited.format.clone(),
        labels: ranked.iter().fold(credited.labels.clone(), |labels, one| {
            with_labels(&labels, &one.labels)
        }),
        run_id: credited.run_id.clone(),
        created_at: dated.created_at,
        provider: ranked.iter().find_map(|one| one.provider.clone()),
        model: named.and_then(|one| one.model.clone()),
        input_tokens: best.input,
        output_tokens: best.output,
        cache_read_tokens: best.cache_read,
        cache_write_tokens: best.cache_write,
        cache_write_1h_tokens: best.cache_write_1h,
        reasoning_tokens: best.reasoning,
        total_tokens: None,
        web_searches: ranked.iter().find_map(|one| one.web_searches),
        service_tier: ranked
            .iter()
            .max_by_key(|one| one.tier())?
            .service_tier
            .clone(),
        inference_geo: ranked.iter().find_map(|one| one.inference_geo.clone()),
        other_counts: witnesses.iter().find_map(|one| one.other_counts.clone()),
        duration_ms: ranked.iter().find_map(|one| one.duration_ms),
        stop_reason: ranked.iter().find_map(|one| one.stop_reason.clone()),
        cost_usd: None,
        input_usd: None,
        cache_read_usd: None,
        cache_write_usd: None,
        output_usd: None,
        other_usd: None,
        reported_cost_usd: ranked.iter().find_map(|one| one.reported_cost),
        price_source: None,
        flags: best.flags,
    });
    let mut is_unfinished = best.traits.has(Traits::UNFINISHED);
    for other in &ranked[1..] {
        // A wrapper's counts may be those of several calls.
        let is_same_request = other.request_id.is_some() && other.request_id == best.request_id;
        if !is_hearsay(other) || is_same_request || other.input == call.input_tokens {
            fill_in(&mut call, other, &mut is_unfinished);
        }
    }
    call.add_up();
    call.flags.copy(Flags::TIME_GIVEN, dated.flags);
    call.flags
        .copy(Flags::MODEL_GIVEN, named.unwrap_or(&best).flags);
    call.flags.set(Flags::PAIRED, group.is_paired);
    Some(Folded {
        call,
        members: group.members,
        is_unfinished,
    })
}

/// As in `global.anthropic.claude-sonnet-4-6`. The route decides the rate, and a response names only the model.
fn names_bedrock_route(sighting: &Sighting) -> bool {
    sighting
        .model
        .as_deref()
        .is_some_and(|model| model.contains("anthropic.claude"))
}

impl Folded {
    /// Only now are its model, its key and all its labels known, which the maps go by.
    pub(super) fn settled_labels(&self, sightings: &[Box<Sighting>], maps: &[LabelMap]) -> Text {
        let mut sets: Vec<&Text> = self
            .members
            .iter()
            .filter_map(|member| sightings[*member].set_labels.as_ref())
            .collect();
        if sets.is_empty() && maps.is_empty() {
            return self.call.labels.clone();
        }
        sets.sort_unstable();
        let parsed =
            |set: &Text| serde_json::from_str::<BTreeMap<String, String>>(set).unwrap_or_default();
        let set = sets.into_iter().flat_map(parsed).collect();
        let mut labels: Labels = serde_json::from_str(&self.call.labels).unwrap_or_default();
        settle(
            &mut labels,
            &set,
            maps,
            self.call.key.as_deref(),
            self.call.model.as_deref(),
        );
        serde_json::to_string(&labels).unwrap_or_default().into()
    }
    /// Its row of `failed_calls`, if a source says that it failed and none has counts for it.
    pub(super) fn failure(&self, sightings: &[Box<Sighting>]) -> Option<FailedCall> {
        let members = || self.members.iter().map(|member| &sightings[*member]);
        if self.call.total_tokens.is_some() || !members().any(|one| one.has_failed()) {
            return None;
        }
        let call = (*self.call).clone();
        Some(FailedCall {
            call_id: call.call_id,
            doc_id: call.doc_id,
            key: call.key,
            format: call.format,
            labels: call.labels,
            run_id: call.run_id,
            created_at: call.created_at,
            provider: call.provider,
            model: call.model,
            status: members().filter_map(|one| one.status).max(),
            error_kind: members().filter_map(|one| one.error_kind.clone()).max(),
            duration_ms: call.duration_ms,
        })
    }
}

/// The provider's id for the response or else for the request, or else the name of the best claim.
fn call_id(witnesses: &[&Sighting], repeated_ids: &[Id]) -> String {
    let mut responses = witnesses
        .iter()
        .filter_map(|one| one.response_id.as_deref());
    let is_unique = |id: &&str| {
        runlake_formats::id::is_strong(id)
            && repeated_ids.iter().all(|repeated| *repeated != Id::of(id))
    };
    let request = || {
        let named = witnesses
            .iter()
            .filter(|one| one.request_id.as_deref().filter(is_unique).is_some());
        named.min_by_key(|one| one.credit())?.request_id.as_deref()
    };
    if let Some(id) = responses.find(is_unique).or_else(request) {
        return id.into();
    }
    let first = witnesses
        .iter()
        .min_by_key(|one| (!one.traits.has(Traits::HAS_START), one.credit(), one.id));
    first.map(|one| one.own_name()).unwrap_or_default()
}

/// Takes from a lesser source what the better ones lack. A zero there is no better than no count.
fn fill_in(call: &mut Call, other: &Sighting, is_unfinished: &mut bool) {
    /// Returns whether the count rose.
    fn fill(ours: &mut Option<i64>, theirs: Option<i64>) -> bool {
        let rises = ours.unwrap_or(0) == 0 && theirs > Some(0);
        if rises || ours.is_none() {
            *ours = theirs;
        }
        rises
    }
    if fill(&mut call.input_tokens, other.input) {
        call.flags.copy(Flags::BAD_COUNT, other.flags);
    }
    if call.output_tokens.is_none() && other.output.is_some() && call.input_tokens.is_some() {
        call.flags.copy(Flags::BAD_COUNT, other.flags);
    }
    fill(&mut call.output_tokens, other.output);
    fill(&mut call.cache_write_1h_tokens, other.cache_write_1h);
    // A source that lacks a part may have left it out of the whole, too.
    let gains_reads = fill(&mut call.cache_read_tokens, other.cache_read);
    let gains_writes = fill(&mut call.cache_write_tokens, other.cache_write);
    if gains_reads || gains_writes {
        call.input_tokens = call.input_tokens.max(other.input);
    }
    let gains_reasoning = fill(&mut call.reasoning_tokens, other.reasoning);
    if gains_reasoning || *is_unfinished {
        call.output_tokens = call.output_tokens.max(other.output);
    }
    let is_confirmed = other.input == call.input_tokens && other.output == call.output_tokens;
    if is_confirmed
        && (other.cache_read.is_some() || other.reasoning.is_some())
        && !other.flags.has(Flags::INCLUSION_ASSUMED)
    {
        call.flags.set(Flags::INCLUSION_ASSUMED, false);
    }
    if other.cache_write.is_some() {
        call.flags.set(Flags::CACHE_WRITE_UNKNOWN, false);
    }
    if other.flags.has(Flags::UNREAD_COUNT) {
        call.flags.add(Flags::UNREAD_COUNT);
    }
    if other.output.is_some() && !other.traits.has(Traits::UNFINISHED) {
        *is_unfinished = false;
        call.flags.set(Flags::OUTPUT_PARTIAL, false);
    }
}
