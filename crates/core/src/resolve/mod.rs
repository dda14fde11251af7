//! The one home of resolving repeats: from what the readers found to changes in every derived table.
//!
//! A reader emits three kinds of things, as [`Findings`]:
//!
//! - A *candidate* is a row with an id. Candidates with one id [`merge`], in any order.
//! - A *sighting* is what one source says of one call. [`calls`] folds those that belong together.
//! - A *fact* is kept because its rows depend on other records. [`facts`] turns facts into
//!   candidates and sightings, and takes those back when a later record shows otherwise.
//!
//! [`apply`] takes these steps in that order, backwards, and ends with the totals of [`runs`].
//! Each step reads only the stored rows that the new ones lead to. Where only calls are wanted, findings are [`held`]
//! in memory instead, and resolved once.

mod calls;
mod edits;
pub mod facts;
mod findings;
pub(crate) mod held;
mod linked;
mod merge;
mod runs;
mod sets;
mod stamp;

pub use calls::{CallsByFormat, EarlierPrices};
pub use edits::{Candidates, Edit, Edits};
pub use findings::Findings;
pub use merge::Merge;
pub(crate) use merge::WORST_RANK;
pub use runs::Totals;
pub use stamp::Stamp;
pub(crate) use stamp::with_labels;

use foldhash::HashMap;

use self::facts::{shadows, spans, steps, structures, threads};
use crate::id::Id;
use crate::schema::{Call, Fact, Memory, Message, Run, Sighting, Table, ToolCall};
use crate::settings::Settings;
use crate::store::{Draft, Row, View};
use crate::text::Text;
use crate::{Error, Result};

/// Which tables are built.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Wanted {
    Everything,
    /// `documents` and `usage`.
    Documents,
    /// `usage` alone.
    Calls,
    /// Sums over `usage`. Records are not searched for credentials, so the names that are shown have to be.
    Sums,
}

impl Wanted {
    pub(crate) fn has_documents(self) -> bool {
        matches!(self, Self::Everything | Self::Documents)
    }
}

/// How a commit treats calls.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub settings: &'a Settings,
    pub wanted: Wanted,
    pub earlier_prices: Option<&'a EarlierPrices<'a>>,
}

/// Edits to every derived table but `usage`, which follows from the sightings.
#[derive(Default)]
struct Changes {
    sightings: Edits<Sighting>,
    messages: Edits<Message>,
    tool_calls: Edits<ToolCall>,
    runs: Edits<Run>,
    memory: Edits<Memory>,
    facts: Edits<Fact>,
    /// For a message or tool call of a span: its trace, and the labels that the span inherits.
    labels: HashMap<Id, (Text, Text)>,
    fate: Fate,
}

/// What becomes of facts once they are resolved.
#[derive(Clone, Copy, Default, PartialEq)]
enum Fate {
    #[default]
    Kept,
    /// No record will come that could look for them.
    Dropped,
}

impl Changes {
    /// Merges the candidates of `findings`, and resolves their facts.
    fn of(view: &View, findings: Vec<Findings>, fate: Fate) -> Result<Self> {
        let mut changes = Self {
            fate,
            ..Self::default()
        };
        let count = |of: fn(&Findings) -> usize| findings.iter().map(of).sum();
        changes
            .sightings
            .reserve(count(|found| found.sightings.len() + found.spans.len()));
        changes
            .messages
            .reserve(count(|found| found.messages.len()));
        changes.facts.reserve(count(|found| found.spans.len()));
        let mut new_spans = Vec::with_capacity(count(|found| found.spans.len()));
        let mut thread_facts = Vec::new();
        let mut structure_facts = Vec::new();
        let mut step_facts = Vec::new();
        let mut shadow_facts = Vec::new();
        for found in findings {
            changes.sightings.merge_all(found.sightings);
            changes.messages.merge_all(found.messages);
            changes.tool_calls.merge_all(found.tool_calls);
            changes.runs.merge_all(found.runs);
            changes.memory.merge_all(found.memory);
            new_spans.extend(found.spans);
            thread_facts.extend(found.thread_facts);
            structure_facts.extend(found.structure_facts);
            step_facts.extend(found.step_facts);
            shadow_facts.extend(found.shadow_facts);
        }
        spans::resolve(view, new_spans, &mut changes)?;
        threads::resolve(view, thread_facts, &mut changes)?;
        structures::resolve(view, structure_facts, &mut changes)?;
        steps::resolve(view, step_facts, &mut changes)?;
        shadows::resolve(view, shadow_facts, &mut changes)?;
        Ok(changes)
    }
}

/// Brings every derived table of `draft` up to date with `findings`.
pub fn apply(draft: &mut Draft, findings: Vec<Findings>, rules: Rules) -> Result<CallsByFormat> {
    if draft.count(Table::Usage) > 0 && draft.count(Table::Sightings) == 0 {
        return Err(Error::invalid(
            "this temporary store was made for reading some of its tables, and takes no more records",
        ));
    }
    let Changes {
        sightings,
        messages,
        tool_calls,
        runs,
        memory,
        mut facts,
        labels: inherited,
        ..
    } = Changes::of(draft, findings, Fate::Kept)?;
    let inherit = |id: Id, run_id: &Option<Text>, labels: &mut Text| {
        if let Some((trace, more)) = inherited.get(&id)
            && run_id.as_ref() == Some(trace)
        {
            *labels = with_labels(labels, more);
        }
    };
    let of_texts = |draft: &mut Draft| {
        if rules.wanted != Wanted::Everything {
            return Ok(());
        }
        messages.apply_with(draft, |row| inherit(row.id(), &row.run_id, &mut row.labels))?;
        tool_calls.apply_with(draft, |row| inherit(row.id(), &row.run_id, &mut row.labels))?;
        memory.apply(draft)
    };
    let of_calls = |draft: &mut Draft| {
        let (totals, calls) = calls::update(draft, sightings, rules)?;
        if rules.wanted == Wanted::Everything {
            runs::update(draft, runs, totals, &mut facts)?;
        }
        facts.apply(draft)?;
        Ok(calls)
    };
    draft.beside(
        &[Table::Messages, Table::ToolCalls, Table::Memory],
        of_texts,
        of_calls,
    )
}

/// Tries again to price the calls that have no price. Returns how many those were.
pub(crate) fn price_unpriced(draft: &mut Draft, rules: Rules) -> Result<u64> {
    let unpriced = draft.pick(|call: Call| call.cost_usd.is_none().then(|| call.id()))?;
    let totals = calls::reprice(draft, &unpriced, rules)?;
    let mut facts = Edits::default();
    runs::update(draft, Edits::default(), totals, &mut facts)?;
    facts.apply(draft)?;
    Ok(unpriced.len() as u64)
}
