//! What makes two rows the same row, and how two candidates for one combine.

use std::cmp::Reverse;

use crate::id::Id;
use crate::schema::{
    Call, Claim, Embedding, Fact, FailedCall, Flags, Memory, Message, PriceFile, Reject, Run,
    Sighting, Tie, TieKind, Tombstone, ToolCall, Traits,
};
use crate::store::Row;
use crate::text::PRUNED;
use crate::time::{Time, earliest};

/// The rank of a candidate for a run that any other beats. Lower ranks win.
pub(crate) const WORST_RANK: i64 = i64::MAX;

pub trait Merge: Row {
    /// Takes in another candidate with the same id.
    ///
    /// For a derived table it must be commutative, associative and idempotent. Then the table does
    /// not depend on the order of the candidates, and a stored row stands in for all that came before.
    /// By default the first arrival stays.
    fn merge(&mut self, _other: Self) {}
}

/// Orders times with the unknown last.
pub(super) fn known_first(time: Option<Time>) -> i64 {
    time.map_or(i64::MAX, |time| time.0)
}

/// Of candidates that rank alike, one without its text wins. That is how `prune` reaches the stored row.
fn is_pruned(text: &Option<String>) -> bool {
    text.as_deref() == Some(PRUNED)
}

impl Row for Call {
    fn id(&self) -> Id {
        Id::of(&self.call_id)
    }
}

impl Merge for Call {}

impl Row for FailedCall {
    fn id(&self) -> Id {
        Id::of(&self.call_id)
    }
}

impl Merge for FailedCall {}

impl Sighting {
    /// Input plus output, if either is known.
    pub fn total(&self) -> Option<i64> {
        match (self.input, self.output) {
            (None, None) => None,
            (input, output) => Some(input.unwrap_or(0) + output.unwrap_or(0)),
        }
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.traits.has(Traits::FAILED)
    }

    /// Orders the snapshots of one stream, the final one last.
    pub(super) fn progress(&self) -> impl Ord {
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
    pub(super) fn credit(&self) -> impl Ord {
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
    pub(super) fn dating(&self) -> impl Ord + use<> {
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
    pub(super) fn tier(&self) -> impl Ord {
        (
            self.service_tier.as_deref() == Some("batch"),
            &self.service_tier,
        )
    }
}

impl Merge for Sighting {
    /// The final counts, the earliest time among the weightiest, and the best claim, each on its own.
    fn merge(&mut self, mut other: Self) {
        if other.progress() > self.progress() {
            std::mem::swap(self, &mut other);
        }
        if other.weight == self.weight && other.dating() < self.dating() {
            self.created_at = other.created_at;
            self.flags.copy(Flags::TIME_GIVEN, other.flags);
        }
        if other.tier() > self.tier() {
            self.service_tier = other.service_tier.take();
        }
        self.call = self.call.or(other.call);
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

impl Row for Message {
    fn id(&self) -> Id {
        self.identity.unwrap_or_else(|| Id::of(&self.message_id))
    }

    fn text_bytes(&self) -> usize {
        // Text that lies in its document is no work for a writer, and only bounds what a reader assembles at once.
        let elsewhere = self.text_length.unwrap_or(0) as usize / 2;
        self.content.as_ref().map_or(elsewhere, String::len)
    }

    fn time(&self) -> Option<Time> {
        self.created_at
    }
}

impl Merge for Message {
    fn merge(&mut self, other: Self) {
        fn claim(message: &Message) -> impl Ord {
            (
                message.claim,
                known_first(message.created_at),
                &message.key,
                message.doc_id,
                message.position,
            )
        }
        let order = claim(&other).cmp(&claim(self));
        if order.is_lt() {
            *self = other;
        } else if order.is_eq() && is_pruned(&other.content) {
            self.content = other.content;
            self.text_row = None;
            self.text_start = None;
            self.text_length = None;
        }
    }
}

impl ToolCall {
    /// Sets `duration_ms` from the two times, if it has both.
    pub fn measure(&mut self) {
        if let Some((start, end)) = self.created_at.zip(self.ended_at) {
            let is_span = self.claim != Claim::ResultOnly && start <= end;
            self.duration_ms = is_span.then(|| (end.0 - start.0 + 500) / 1_000);
        }
    }
}

impl Row for ToolCall {
    fn id(&self) -> Id {
        self.identity.unwrap_or_else(|| Id::of(&self.tool_call_id))
    }
}

impl Merge for ToolCall {
    /// The call with the best claim, and the earliest of the results: a failure if there is one, and else one that says how it went.
    fn merge(&mut self, mut other: Self) {
        fn claim(call: &ToolCall) -> impl Ord {
            (
                call.claim,
                known_first(call.created_at),
                &call.key,
                call.doc_id,
            )
        }
        fn result(call: &ToolCall) -> impl Ord {
            (
                call.result_doc_id.is_none(),
                Reverse(call.is_error),
                known_first(call.ended_at),
                call.result_doc_id,
            )
        }
        if claim(&other) < claim(self) {
            std::mem::swap(self, &mut other);
        }
        if result(&other) < result(self) {
            self.result_doc_id = other.result_doc_id;
            self.ended_at = other.ended_at;
            self.is_error = other.is_error;
            self.duration_ms = other.duration_ms.filter(|_| other.ended_at.is_none());
        }
        self.measure();
    }
}

impl Run {
    pub(crate) fn id_of(format: &str, run_id: &str) -> Id {
        Id::of(format).and(run_id)
    }
}

impl Row for Run {
    fn id(&self) -> Id {
        Self::id_of(&self.format, &self.run_id)
    }
}

impl Merge for Run {
    /// The totals are left as they are: only changes to calls bring any.
    fn merge(&mut self, other: Self) {
        fn origin(run: &Run) -> impl Ord {
            let has_no_labels = run.labels.len() <= "{}".len();
            (
                has_no_labels,
                run.origin_rank,
                Reverse(run.labels.len()),
                &run.labels,
                Reverse(&run.key),
            )
        }
        fn title(run: &Run) -> impl Ord {
            (
                run.title.is_none(),
                run.title_rank,
                !is_pruned(&run.title),
                &run.title,
            )
        }
        fn status(run: &Run) -> impl Ord {
            (
                run.status_rank,
                Reverse((&run.status, is_pruned(&run.error), &run.error)),
            )
        }
        let takes_origin = origin(&other) < origin(self);
        let takes_title = title(&other) < title(self);
        let takes_status = status(&other) < status(self);
        if takes_origin {
            self.origin_rank = other.origin_rank;
            self.key = other.key;
            self.labels = other.labels;
        }
        if takes_title {
            self.title_rank = other.title_rank;
            self.title = other.title;
        }
        if takes_status {
            self.status_rank = other.status_rank;
            self.status = other.status;
            self.error = other.error;
        }
        self.started_at = earliest(self.started_at, other.started_at);
        self.ended_at = self.ended_at.max(other.ended_at);
        self.presence = self.presence.max(other.presence);
        self.parent_run_id = self.parent_run_id.take().max(other.parent_run_id);
    }
}

impl Row for Memory {
    fn id(&self) -> Id {
        Id::of(&*self.key).and(&*self.record_type)
    }

    fn text_bytes(&self) -> usize {
        self.body.len()
    }
}

impl Merge for Memory {
    fn merge(&mut self, other: Self) {
        let order = |memory: &Self| {
            (
                memory.created_at,
                memory.ingested_at,
                memory.position,
                memory.doc_id,
            )
        };
        // The same document comes again only once it is pruned.
        if order(&other) >= order(self) {
            *self = other;
        }
    }
}

impl Row for Reject {
    fn id(&self) -> Id {
        self.reject_id
    }

    fn text_bytes(&self) -> usize {
        self.bytes.len()
    }
}

impl Merge for Reject {}

impl Embedding {
    /// Finds any row that has the vector of this text.
    pub fn text_key(model: &str, text_hash: Id) -> Id {
        text_hash.and(model)
    }
}

impl Row for Embedding {
    fn id(&self) -> Id {
        Self::text_key(&self.model, self.text_hash).and_id(self.doc_id)
    }

    fn keys(&self) -> Vec<Id> {
        vec![Self::text_key(&self.model, self.text_hash), self.doc_id]
    }

    fn text_bytes(&self) -> usize {
        size_of_val(&self.embedding[..])
    }
}

impl Merge for Embedding {}

impl Row for Fact {
    fn id(&self) -> Id {
        self.id
    }

    fn keys(&self) -> Vec<Id> {
        self.keys.0.clone()
    }

    fn text_bytes(&self) -> usize {
        self.payload.len()
    }
}

impl Merge for Fact {}

impl Row for Tombstone {
    fn id(&self) -> Id {
        self.id
    }
}

impl Merge for Tombstone {}

impl Row for PriceFile {
    fn id(&self) -> Id {
        Id::of("prices")
    }
}

impl Merge for PriceFile {
    /// Unlike candidates, these come in order.
    fn merge(&mut self, other: Self) {
        *self = other;
    }
}
