//! What is worked out from a sighting: how it ranks beside others, and the keys under which it finds them.

use std::cmp::Reverse;

use runlake_json::time::{MICROS_PER_HOUR, Time};

use super::merge::known_first;
use super::{Flags, IdColumns, Row, Sighting, Tie, TieKind, Traits, Trust};
use crate::id::{Id, is_strong};

/// The side of a session's own totals. With it, all of the session's sightings are read.
pub const TOTALS_SIDE: u32 = 0;
/// How far a time may be off where a source gives one instant, often in whole seconds.
const INSTANT_MICROS: i64 = 2_000_000;

impl Sighting {
    /// Input plus output, if either is known.
    pub fn total(&self) -> Option<i64> {
        match (self.input, self.output) {
            (None, None) => None,
            (input, output) => Some(input.unwrap_or(0) + output.unwrap_or(0)),
        }
    }

    pub fn has_failed(&self) -> bool {
        self.traits.has(Traits::FAILED)
    }

    /// Orders the snapshots of one stream, the final one last.
    pub fn progress(&self) -> impl Ord {
        let details = [
            self.cache_write_1h,
            self.cache_write,
            self.cache_read,
            self.reasoning,
            self.web_searches,
        ];
        let is_final = !self.traits.has(Traits::UNFINISHED);
        let names_model = !self.flags.has(Flags::MODEL_GIVEN);
        // Of two lines with one placeholder, the longer shows it for what it is.
        let is_placeholder = self.flags.has(Flags::OUTPUT_PARTIAL);
        (
            self.weight,
            self.total(),
            self.output,
            details,
            is_final,
            is_placeholder,
            names_model,
            &self.model,
            (&self.other_counts, self.web_searches, &self.inference_geo),
            (self.reported_cost, self.duration_ms),
            self.doc_id,
        )
    }

    /// Orders sightings by their claim to the call, the best first.
    pub fn credit(&self) -> impl Ord {
        (
            self.claim,
            known_first(self.claimed_at),
            &self.key,
            &self.run_id,
            &self.format,
            &self.labels,
        )
    }

    /// Orders sightings by how well they date the call, the best first.
    pub fn dating(&self) -> impl Ord + use<> {
        let is_given = self.flags.has(Flags::TIME_GIVEN);
        (
            self.created_at.is_none(),
            is_given,
            self.trust,
            Reverse(self.weight),
            self.created_at,
        )
    }

    /// Only a batch's wrapper says that a response was batched, so that tier beats any other.
    pub fn tier(&self) -> impl Ord {
        (
            self.service_tier.as_deref() == Some("batch"),
            &self.service_tier,
        )
    }

    /// Sets the end of the call, and so its duration.
    pub fn end_at(&mut self, end: Option<Time>) {
        self.ended_at = end;
        let times = self.created_at.zip(end).filter(|(start, end)| start <= end);
        self.duration_ms = times.map(|(start, end)| (end.0 - start.0 + 500) / 1_000);
    }

    /// The start and end of the call, as far as this source shows them.
    pub fn times(&self) -> Option<(i64, i64)> {
        if self.flags.has(Flags::TIME_GIVEN) {
            return None;
        }
        let start = self.created_at?.0;
        Some(match self.ended_at {
            Some(end) => (start, end.0.max(start)),
            None => (start - INSTANT_MICROS, start + INSTANT_MICROS),
        })
    }

    /// Whether its model is a profile or a router on Bedrock, whose name says nothing of the model behind it.
    pub fn names_profile(&self) -> bool {
        let model = self.model.as_deref().unwrap_or_default();
        model.contains("application-inference-profile/") || model.contains("prompt-router/")
    }

    /// A name that no other sighting has.
    pub fn own_name(&self) -> String {
        match (&self.own_id, &self.response_id) {
            (Some(own), _) => own.clone(),
            (None, Some(weak)) => format!("{weak}:{}", self.id),
            (None, None) => self.id.to_string(),
        }
    }

    /// The `call_id` of its call, if no other sighting can change that. An agent's own word for a call is the best one.
    pub fn certain_call_id(&self) -> Option<&str> {
        if self.trust != Trust::Agent || self.alias.is_some() {
            return None;
        }
        match &self.response_id {
            Some(id) => is_strong(id).then_some(id),
            None if self.traits.has(Traits::HAS_START)
                && self.request_id.is_none()
                && self.follows.is_none() =>
            {
                self.own_id.as_deref()
            }
            None => None,
        }
    }

    /// What messages and tool calls may know it by.
    pub fn names(&self) -> impl Iterator<Item = Id> + use<> {
        [self.id].into_iter().chain(self.alias)
    }

    /// Finds the sightings that have `alias`.
    pub fn alias_key(alias: Id) -> Id {
        alias.and("alias")
    }

    pub fn strong_ids(&self) -> impl Iterator<Item = &str> {
        [&self.response_id, &self.request_id]
            .into_iter()
            .filter_map(|id| id.as_deref())
            .filter(|id| is_strong(id))
    }

    pub fn is_total(&self) -> bool {
        self.traits.has(Traits::SUBTOTAL.and(Traits::RUNNING_TOTAL))
    }

    /// Sightings on the same side of a tie never pair by it.
    pub fn side(&self, tie: &Tie) -> u32 {
        let side = match tie.kind {
            _ if self.is_total() => return TOTALS_SIDE,
            TieKind::Overlap | TieKind::Unnamed => tie.detail,
            TieKind::Recent => self.id,
            _ => Id::of(&*self.source),
        };
        (side.prefix() as u32).max(TOTALS_SIDE + 1)
    }

    /// What it shares with every sighting that it could pair with by `tie`.
    pub fn buckets(&self, tie: &Tie) -> impl Iterator<Item = Id> + use<> {
        let mut scope = tie.scope.and([tie.kind as u8]);
        if self.has_failed() {
            scope = scope.and("failed");
        }
        let bucket = match tie.kind {
            TieKind::Overlap | TieKind::BareSequel | TieKind::During | TieKind::Recent => scope,
            TieKind::Restatement | TieKind::Sequel | TieKind::Echo => scope.and_id(tie.detail),
            TieKind::WeakId | TieKind::Session | TieKind::Concurrent | TieKind::Unnamed => {
                scope.and_numbers([self.input, self.output.filter(|count| *count > 0)])
            }
        };
        // A process lives long and may repeat one request. Spans that overlap share an hour.
        let hours = match (tie.kind, self.times()) {
            (TieKind::Concurrent | TieKind::During, Some((start, end))) => {
                let first = start.div_euclid(MICROS_PER_HOUR);
                first..=end.div_euclid(MICROS_PER_HOUR).min(first + 24)
            }
            _ => 0..=0,
        };
        hours.map(move |hour| bucket.and(hour.to_le_bytes()))
    }

    /// The keys that join it to others outright.
    pub fn join_keys(&self) -> impl Iterator<Item = Id> {
        // A link may be the id of a sighting, and a key must not be.
        self.strong_ids()
            .map(Id::of)
            .chain(self.link)
            .map(|key| key.and("joins"))
    }
}

impl Row for Sighting {
    const ID_COLUMNS: IdColumns = IdColumns::Itself("id");

    fn id(&self) -> Id {
        self.id
    }

    fn keys(&self) -> Vec<Id> {
        let mut keys: Vec<Id> = self.join_keys().collect();
        keys.extend(self.alias.map(Self::alias_key));
        for tie in &self.ties.0 {
            keys.extend(self.buckets(tie));
            if tie.is_to_own_session() {
                keys.push(tie.scope);
            }
        }
        keys
    }

    fn tie_sides(&self) -> Vec<(Id, u32)> {
        self.ties
            .0
            .iter()
            .map(|tie| (tie.scope, self.side(tie)))
            .collect()
    }

    /// The final counts, the earliest time among the weightiest, and the best claim, each on its own.
    fn merge(&mut self, mut other: Self) {
        let origins = super::origins::united(self, &other);
        if other.progress() > self.progress() {
            std::mem::swap(self, &mut other);
        }
        self.origins = origins;
        if other.weight == self.weight && other.dating() < self.dating() {
            self.created_at = other.created_at;
            self.flags.copy(Flags::TIME_GIVEN, other.flags);
        }
        if other.tier() > self.tier() {
            self.service_tier = other.service_tier.take();
        }
        self.call = self.call.or(other.call);
        self.stop_reason = self.stop_reason.take().max(other.stop_reason.take());
        self.alias = self.alias.max(other.alias);
        self.set_labels = self.set_labels.take().max(other.set_labels.take());
        self.traits
            .add(other.traits.among(Traits::HAS_START.and(Traits::HAS_END)));

        let is_claimed_by_other = other.credit() < self.credit();
        if self.ties != other.ties {
            let loser = if is_claimed_by_other {
                &mut self.ties
            } else {
                &mut other.ties
            };
            for tie in loser
                .0
                .iter_mut()
                .filter(|tie| tie.kind == TieKind::Session)
            {
                tie.detail = Tie::COPY;
            }
            self.ties.0.append(&mut other.ties.0);
            self.ties
                .0
                .sort_by_key(|tie| (tie.kind, tie.scope, tie.detail));
            self.ties.0.dedup_by(|later, first| {
                later == first
                    || (later.scope == first.scope
                        && first.is_to_own_session()
                        && later.detail == Tie::COPY)
            });
        }
        if self.traits.has(Traits::HAS_START) && self.traits.has(Traits::HAS_END) {
            self.ties
                .0
                .retain(|tie| !matches!(tie.kind, TieKind::Sequel | TieKind::BareSequel));
        }
        if is_claimed_by_other {
            self.claim = other.claim;
            self.claimed_at = other.claimed_at;
            self.key = other.key;
            self.run_id = other.run_id;
            self.format = other.format;
            self.labels = other.labels;
        }
    }
}
