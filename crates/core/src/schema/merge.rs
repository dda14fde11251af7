//! How candidates for one row combine.
//!
//! Every `merge` here is commutative and associative, so a table does not depend on the order in
//! which its candidates came, and a stored row can stand in for all that were merged into it.

use std::cmp::Reverse;

use super::{
    Call, Embedding, Fact, Flags, Memory, Message, Money, Reject, Run, Stored, Tombstone, ToolCall,
};
use crate::id::Id;
use crate::time::{Time, earliest};

/// The rank of a candidate that any other beats. Lower ranks win.
pub const WORST_RANK: i64 = i64::MAX;

/// A row of a table other than `documents`.
pub trait Row: for<'a> Stored<'a> + Clone + PartialEq + Send + Sync {
    /// The same for all candidates for one row.
    fn id(&self) -> Id;

    /// By default the first arrival stays.
    fn merge(&mut self, _other: Self) {}

    /// Takes over what outlives a replacement from the row that this one replaces.
    fn inherit(&mut self, _old: &Self) {}

    /// Further ids by which the row can be found, besides its `key` and `run_id`.
    fn aliases(&self) -> [Option<Id>; 2] {
        [None, None]
    }

    /// The length of its unbounded parts.
    fn text_bytes(&self) -> usize {
        0
    }
}

/// Orders times with the unknown last.
fn known_first(time: Option<Time>) -> i64 {
    time.map_or(i64::MAX, |time| time.0)
}

fn scoped(format: &str, scope: Option<&str>, id: &str) -> Id {
    scope.map_or_else(|| Id::of(id), |scope| Id::of(format).and(scope).and(id))
}

impl Call {
    /// All that the price depends on.
    pub fn billed(&self) -> impl PartialEq {
        (
            self.counts(),
            &self.provider,
            &self.model,
            self.created_at,
            &self.service_tier,
        )
    }

    fn counts(&self) -> [Option<i64>; 8] {
        [
            self.total_tokens,
            self.output_tokens,
            self.input_tokens,
            self.cache_write_1h_tokens,
            self.cache_write_tokens,
            self.cache_read_tokens,
            self.reasoning_tokens,
            self.web_searches,
        ]
    }

    pub fn copy_price(&mut self, from: &Self) {
        self.cost_usd = from.cost_usd;
        self.price_source = from.price_source.clone();
        self.flags.copy(Flags::PRICING, from.flags);
    }
}

impl Row for Call {
    fn id(&self) -> Id {
        Id::of(&self.call_id)
    }

    /// The largest counts, the earliest time, and the run with the best claim, each on its own.
    /// A greater `weight` overrides both counts and time.
    fn merge(&mut self, mut other: Self) {
        fn size(call: &Call) -> impl Ord {
            (
                call.weight,
                call.counts(),
                !call.flags.has(Flags::MODEL_GIVEN),
                &call.model,
                call.reported_cost_usd,
                call.doc_id,
            )
        }
        fn claim(call: &Call) -> impl Ord {
            (
                call.credit_rank,
                known_first(call.credit_time),
                &call.key,
                &call.run_id,
                &call.format,
                &call.labels,
            )
        }
        let time = |call: &Self| {
            (
                Reverse(call.weight),
                call.created_at.is_none(),
                call.flags.has(Flags::TIME_GIVEN),
                call.created_at,
            )
        };
        let tier = |call: &Self| {
            (
                call.service_tier.as_deref() == Some("batch"),
                call.service_tier.clone(),
            )
        };
        let (_, _, time_given, created_at) = time(self).min(time(&other));
        let (_, service_tier) = tier(self).max(tier(&other));
        if size(&other) > size(self) {
            std::mem::swap(self, &mut other);
        }
        if claim(&other) < claim(self) {
            self.credit_rank = other.credit_rank;
            self.credit_time = other.credit_time;
            self.key = other.key;
            self.run_id = other.run_id;
            self.format = other.format;
            self.labels = other.labels;
        }
        self.created_at = created_at;
        self.service_tier = service_tier;
        self.flags.set(Flags::TIME_GIVEN, time_given);
    }
}

impl Row for Message {
    fn id(&self) -> Id {
        scoped(&self.format, self.scope.as_deref(), &self.message_id)
    }

    fn merge(&mut self, other: Self) {
        fn claim(message: &Message) -> impl Ord {
            (
                message.rank,
                known_first(message.created_at),
                &message.key,
                message.doc_id,
                message.position,
            )
        }
        if claim(&other) < claim(self) {
            *self = other;
        }
    }

    fn text_bytes(&self) -> usize {
        self.content.as_ref().map_or(0, String::len)
    }
}

impl ToolCall {
    /// The rank of a candidate that holds only the result.
    pub const RESULT_ONLY: i64 = WORST_RANK;

    pub fn measure(&mut self) {
        let times = self
            .created_at
            .zip(self.ended_at)
            .filter(|(start, end)| self.rank != Self::RESULT_ONLY && start <= end);
        self.duration_ms = times.map(|(start, end)| (end.0 - start.0 + 500) / 1_000);
    }
}

impl Row for ToolCall {
    fn id(&self) -> Id {
        scoped(&self.format, self.scope.as_deref(), &self.tool_call_id)
    }

    fn merge(&mut self, other: Self) {
        fn claim(call: &ToolCall) -> impl Ord {
            (
                call.rank,
                known_first(call.created_at),
                &call.key,
                call.doc_id,
            )
        }
        let result = |call: &Self| {
            (
                call.result_doc_id.is_none(),
                known_first(call.ended_at),
                call.result_doc_id,
                call.ended_at,
                call.is_error,
            )
        };
        let (_, _, result_doc_id, ended_at, is_error) = result(self).min(result(&other));
        if claim(&other) < claim(self) {
            *self = other;
        }
        self.result_doc_id = result_doc_id;
        self.ended_at = ended_at;
        self.is_error = is_error;
        self.measure();
    }
}

/// Sums over calls, or a change to such sums.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Totals {
    pub calls: i64,
    pub tokens: i64,
    pub cost: i64,
    pub uncounted: i64,
    pub unpriced: i64,
}

impl Totals {
    pub fn of(call: &Call) -> Self {
        Self {
            calls: 1,
            tokens: call.total_tokens.unwrap_or(0),
            cost: call.cost_usd.unwrap_or_default().0,
            uncounted: call.total_tokens.is_none().into(),
            unpriced: call.cost_usd.is_none().into(),
        }
    }

    /// Adds `other` once, or with a `sign` of -1 takes it away.
    pub fn add(&mut self, other: Self, sign: i64) {
        self.calls += sign * other.calls;
        self.tokens = self.tokens.saturating_add(sign * other.tokens);
        self.cost = self.cost.saturating_add(sign * other.cost);
        self.uncounted += sign * other.uncounted;
        self.unpriced += sign * other.unpriced;
    }
}

impl Run {
    pub fn id_of(format: &str, run_id: &str) -> Id {
        Id::of(format).and(run_id)
    }

    pub fn add_totals(&mut self, change: Totals) {
        let mut totals = self.totals();
        totals.add(change, 1);
        self.calls = totals.calls;
        self.uncounted_calls = totals.uncounted;
        self.unpriced_calls = totals.unpriced;
        self.total_tokens =
            (totals.calls != totals.uncounted || totals.tokens != 0).then_some(totals.tokens);
        self.cost_usd =
            (totals.calls != totals.unpriced || totals.cost != 0).then_some(Money(totals.cost));
    }

    fn totals(&self) -> Totals {
        Totals {
            calls: self.calls,
            tokens: self.total_tokens.unwrap_or(0),
            cost: self.cost_usd.unwrap_or_default().0,
            uncounted: self.uncounted_calls,
            unpriced: self.unpriced_calls,
        }
    }
}

impl Row for Run {
    fn id(&self) -> Id {
        Self::id_of(&self.format, &self.run_id)
    }

    /// Readers leave the totals at zero; only changes to resolved calls bring any.
    fn merge(&mut self, other: Self) {
        fn origin(run: &Run) -> impl Ord {
            (
                run.labels.len() <= 2,
                run.origin_rank,
                Reverse(run.labels.len()),
                &run.labels,
                Reverse(&run.key),
            )
        }
        fn title(run: &Run) -> impl Ord {
            (run.title.is_none(), run.title_rank, &run.title)
        }
        fn status(run: &Run) -> impl Ord {
            (
                run.status_rank,
                Reverse((run.ended_at, &run.status, &run.error)),
            )
        }
        if other.totals() != Totals::default() {
            self.add_totals(other.totals());
        }
        self.started_at = earliest(self.started_at, other.started_at);
        let wins = (
            origin(&other) < origin(self),
            title(&other) < title(self),
            status(&other) < status(self),
        );
        if wins.0 {
            self.origin_rank = other.origin_rank;
            self.key = other.key;
            self.labels = other.labels;
        }
        if wins.1 {
            self.title_rank = other.title_rank;
            self.title = other.title;
        }
        if wins.2 {
            self.status_rank = other.status_rank;
            self.status = other.status;
            self.error = other.error;
            self.ended_at = other.ended_at;
        }
    }

    fn inherit(&mut self, old: &Self) {
        self.add_totals(old.totals());
    }
}

impl Row for Memory {
    fn id(&self) -> Id {
        Id::of(&*self.key).and(&*self.record_type)
    }

    fn merge(&mut self, other: Self) {
        let order = |memory: &Self| {
            (
                memory.created_at,
                memory.ingested_at,
                memory.position,
                memory.doc_id,
            )
        };
        if order(&other) > order(self) {
            *self = other;
        }
    }

    fn text_bytes(&self) -> usize {
        self.body.len()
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

impl Embedding {
    /// Finds any row that has the vector of this text.
    pub fn text_alias(model: &str, text_hash: Id) -> Id {
        text_hash.and(model)
    }
}

impl Row for Embedding {
    fn id(&self) -> Id {
        Self::text_alias(&self.model, self.text_hash).and_id(self.doc_id)
    }

    fn aliases(&self) -> [Option<Id>; 2] {
        [Some(Self::text_alias(&self.model, self.text_hash)), None]
    }

    fn text_bytes(&self) -> usize {
        self.embedding.len() * 4
    }
}

impl Row for Fact {
    fn id(&self) -> Id {
        self.doc_id.and(self.number.to_le_bytes())
    }

    fn aliases(&self) -> [Option<Id>; 2] {
        [Some(self.scope), self.link]
    }

    fn text_bytes(&self) -> usize {
        self.payload.len()
    }
}

impl Row for Tombstone {
    fn id(&self) -> Id {
        self.id
    }
}

/// Candidates for the rows of one table, each with its id. A row is large, and boxed it is never copied again.
pub struct Candidates<R>(pub Vec<(Id, Box<R>)>);

impl<R> Default for Candidates<R> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<R: Row> Candidates<R> {
    /// Repeats mostly come together, so one is merged at once if it follows its like.
    pub fn add(&mut self, row: R) {
        let id = row.id();
        match self.0.last_mut() {
            Some((last, earlier)) if *last == id => earlier.merge(row),
            _ => self.0.push((id, row.into())),
        }
    }

    fn bytes(&self) -> usize {
        self.0
            .iter()
            .map(|(_, row)| size_of::<R>() + 128 + row.text_bytes())
            .sum()
    }
}

/// Candidates for every table that is derived from documents.
#[derive(Default)]
pub struct Rows {
    pub calls: Candidates<Call>,
    pub messages: Candidates<Message>,
    pub tool_calls: Candidates<ToolCall>,
    pub runs: Candidates<Run>,
    pub memory: Candidates<Memory>,
    pub facts: Candidates<Fact>,
}

impl Rows {
    /// About how much memory the rows hold, with those that their facts will give.
    pub fn bytes(&self) -> usize {
        self.calls.bytes()
            + self.messages.bytes()
            + self.tool_calls.bytes()
            + self.runs.bytes()
            + self.memory.bytes()
            + 2 * self.facts.bytes()
    }
}
