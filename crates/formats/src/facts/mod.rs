//! Rows that depend on other records.
//!
//! A span is a call only if no span below it is, and a line of Codex only if no parent thread has the same line. A
//! reader cannot know that from one record, so it emits a *fact*. The fact's [`FactRule`] later turns it into rows,
//! and takes those back when another record shows otherwise.
//!
//! Facts are kept in the hidden table `facts`, filed under the keys by which a later record will look for them. So a
//! commit reads the neighbours of what it adds, and never a whole trace, family of forks or day.
//!
//! The rules for [`spans`] and for the reports of tool calls are here, since several formats have them.
//! Every other rule is in the folder of its format.

mod findings;
mod links;
mod lists;
mod packed;
pub mod spans;
pub(crate) mod tool_reports;
mod working_set;

use foldhash::HashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::findings::Findings;
pub use self::links::Link;
pub(crate) use self::links::Links;
pub use self::packed::{Layout, Packed, Packing};
pub(crate) use self::working_set::{FactRule, Facts};
use crate::id::Id;
use crate::rows::{Edits, Fact, Ids, Memory, Message, Run, Sighting, ToolCall};
use crate::text::Text;

pub type Result<T> = std::result::Result<T, FactError>;

/// Why facts could not be resolved. No input causes one.
#[derive(Debug)]
pub enum FactError {
    /// What the store has is not what a rule wrote.
    Damaged(String),
    /// The store failed.
    Other(Box<dyn std::error::Error + Send + Sync>),
}

/// What rules need of a store.
pub trait Lookup: Sync {
    fn facts(&self) -> Box<dyn Find<Fact>>;

    fn sightings(&self) -> Box<dyn Find<Sighting>>;

    /// The fewest spans that are worth a core of their own.
    fn spans_per_shard(&self) -> usize;
}

/// Fetches the stored rows of one table, each at most once.
pub trait Find<R>: Send {
    /// The rows that have any of `keys` as their id or as a key, unless they were returned before.
    fn find(&mut self, keys: &mut dyn Iterator<Item = Id>) -> Result<Vec<R>>;
}

/// Something that is kept as a fact. No two kinds share an id or a key.
pub(crate) trait Payload: Serialize + DeserializeOwned + Send + Sync + 'static {
    fn id(&self) -> Id;

    /// The keys by which later records look for it.
    fn keys(&self) -> Vec<Id>;
}

/// Edits to every derived table but `usage`, which follows from the sightings.
#[derive(Default)]
pub struct Changes {
    pub sightings: Edits<Sighting>,
    pub messages: Edits<Message>,
    pub tool_calls: Edits<ToolCall>,
    pub runs: Edits<Run>,
    pub memory: Edits<Memory>,
    /// `None` if no record will come that could look for facts, so that they need not be encoded.
    pub facts: Option<Edits<Fact>>,
    /// For a message or tool call of a span: its trace, and the labels that the span inherits.
    pub labels: HashMap<Id, (Text, Text)>,
}

impl Changes {
    /// Changes that also hold the facts to be stored.
    pub fn keeping_facts() -> Self {
        Self {
            facts: Some(Edits::default()),
            ..Self::default()
        }
    }

    /// Merges the candidates of `findings`, and runs the rules for their facts.
    pub fn with(mut self, findings: Vec<Findings>, store: &dyn Lookup) -> Result<Self> {
        let count = |of: fn(&Findings) -> usize| findings.iter().map(of).sum();
        let span_count = count(|found| found.spans.len());
        self.sightings
            .reserve(count(|found| found.sightings.len()) + span_count);
        self.messages.reserve(count(|found| found.messages.len()));
        if let Some(facts) = &mut self.facts {
            facts.reserve(span_count);
        }

        let mut new_spans = Vec::with_capacity(span_count);
        let mut new_facts = lists::FactLists::default();
        for found in findings {
            self.sightings.merge_all(found.sightings);
            self.messages.merge_all(found.messages);
            self.tool_calls.merge_all(found.tool_calls);
            self.runs.merge_all(found.runs);
            self.memory.merge_all(found.memory);
            new_spans.extend(found.spans);
            new_facts.append(found.facts);
        }
        spans::resolve(new_spans, store, &mut self)?;
        new_facts.resolve(store, &mut self)?;
        Ok(self)
    }
}

/// The row of `facts` that holds `payload`.
pub fn encode(id: Id, keys: Vec<Id>, payload: &impl Serialize) -> Result<Fact> {
    let mut bytes = Vec::with_capacity(512);
    rmp_serde::encode::write_named(&mut bytes, payload)
        .map_err(|error| FactError::Other(error.into()))?;
    Ok(Fact {
        id,
        keys: Ids(keys),
        payload: bytes,
    })
}

pub fn decode<T: DeserializeOwned>(row: &Fact) -> Result<T> {
    rmp_serde::from_slice(&row.payload).map_err(|error| {
        FactError::Damaged(format!(
            "the store's fact {} cannot be read ({error})",
            row.id
        ))
    })
}
