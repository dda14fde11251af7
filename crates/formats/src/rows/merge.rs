//! What makes two rows the same row, and how two candidates for one combine. Runs, messages and tool calls have
//! files of their own.

use runlake_json::time::Time;

use super::{
    Annotation, Bookmark, Call, Document, Embedding, Fact, FailedCall, IdColumns, Memory,
    PriceFile, Reject, Row, Tombstone,
};
use crate::id::Id;
use crate::text::PRUNED;

/// Orders times with the unknown last.
pub(super) fn known_first(time: Option<Time>) -> i64 {
    time.map_or(i64::MAX, |time| time.0)
}

/// Of candidates that rank alike, one without its text wins. That is how `prune` reaches the stored row.
pub(super) fn is_pruned(text: &Option<String>) -> bool {
    text.as_deref() == Some(PRUNED)
}

impl Document<'_> {
    pub fn into_owned(self) -> Document<'static> {
        Document {
            title: self.title.into_owned().into(),
            summary: self.summary.into_owned().into(),
            body: self.body.into_owned().into(),
            raw: self.raw.map(|raw| raw.into_owned().into()),
            doc_id: self.doc_id,
            key: self.key,
            format: self.format,
            labels: self.labels,
            run_id: self.run_id,
            record_type: self.record_type,
            created_at: self.created_at,
            ingested_at: self.ingested_at,
            source: self.source,
            position: self.position,
            log: self.log,
            context: self.context,
            follows: self.follows,
            given: self.given,
            pruned_at: self.pruned_at,
            residue: self.residue,
            credential_rules: self.credential_rules,
            title_quotes: self.title_quotes,
            summary_quotes: self.summary_quotes,
        }
    }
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
    const ID_COLUMNS: IdColumns = IdColumns::HashOf("call_id");

    fn id(&self) -> Id {
        Id::of(&self.call_id)
    }
}

impl Row for FailedCall {
    fn id(&self) -> Id {
        Id::of(&self.call_id)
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

impl Row for Annotation {
    fn id(&self) -> Id {
        Id::of(&*self.format).and(&*self.run_id).and(&*self.name)
    }

    fn text_bytes(&self) -> usize {
        self.value.len()
    }

    /// An answer that was loaded wins over a model's, and else the later one.
    fn merge(&mut self, other: Self) {
        if (other.model.is_none(), other.created_at) > (self.model.is_none(), self.created_at) {
            *self = other;
        }
    }
}

impl Row for Fact {
    const ID_COLUMNS: IdColumns = IdColumns::Itself("id");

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
