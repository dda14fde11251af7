//! What makes two rows the same row, and how two candidates for one combine.

use std::cmp::Reverse;

use runlake_json::time::{Time, earliest};

use super::{
    Bookmark, Call, Claim, Embedding, Fact, FailedCall, Memory, Message, Presence, PriceFile,
    Reject, Row, Run, Tombstone, ToolCall, WORST_RANK,
};
use crate::id::Id;
use crate::text::{PRUNED, Text};

/// Orders times with the unknown last.
pub(super) fn known_first(time: Option<Time>) -> i64 {
    time.map_or(i64::MAX, |time| time.0)
}

/// Of candidates that rank alike, one without its text wins. That is how `prune` reaches the stored row.
fn is_pruned(text: &Option<String>) -> bool {
    text.as_deref() == Some(PRUNED)
}

impl Call {
    /// Sets `total_tokens` from the input and the output.
    #[inline]
    pub fn add_up(&mut self) {
        let known = [self.input_tokens, self.output_tokens]
            .into_iter()
            .flatten();
        self.total_tokens = known.reduce(|input, output| input + output);
    }
}

impl Row for Call {
    fn id(&self) -> Id {
        Id::of(&self.call_id)
    }
}

impl Row for FailedCall {
    fn id(&self) -> Id {
        Id::of(&self.call_id)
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
            self.duration_ms = if other.ended_at.is_none() {
                other.duration_ms
            } else {
                None
            };
        }
        self.measure();
    }
}

impl Run {
    /// A run of which nothing is known, and that any candidate beats.
    pub fn blank(format: Text, run_id: Text, labels: Text) -> Self {
        Self {
            run_id,
            key: None,
            format,
            labels,
            title: None,
            status: None,
            error: None,
            started_at: None,
            ended_at: None,
            calls: 0,
            total_tokens: None,
            cost_usd: None,
            uncounted_calls: 0,
            unpriced_calls: 0,
            parent_run_id: None,
            origin_rank: WORST_RANK,
            title_rank: WORST_RANK,
            status_rank: WORST_RANK,
            presence: Presence::WithCalls,
            sightings: None,
        }
    }

    pub fn id_of(format: &str, run_id: &str) -> Id {
        Id::of(format).and(run_id)
    }
}

impl Row for Run {
    fn id(&self) -> Id {
        Self::id_of(&self.format, &self.run_id)
    }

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

impl Row for Tombstone {
    fn id(&self) -> Id {
        self.id
    }
}

impl PriceFile {
    /// What messages call it.
    pub fn name(&self) -> String {
        format!("the price data of {}", self.day())
    }

    pub fn day(&self) -> chrono::NaiveDate {
        self.date.utc().date_naive()
    }
}

impl Row for PriceFile {
    fn id(&self) -> Id {
        Id::of("prices")
    }

    /// Unlike candidates, these come in order.
    fn merge(&mut self, other: Self) {
        *self = other;
    }
}

impl Row for Bookmark {
    fn id(&self) -> Id {
        self.id
    }

    fn text_bytes(&self) -> usize {
        self.state.len()
    }

    /// Any bookmark is right, and the later one mostly saves more.
    fn merge(&mut self, other: Self) {
        *self = other;
    }
}
