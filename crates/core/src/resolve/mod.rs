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
//! Each step reads only the stored rows that the new ones lead to.

mod calls;
mod edits;
pub mod facts;
mod findings;
mod merge;
mod runs;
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
use crate::Result;
use crate::id::Id;
use crate::schema::{Call, Fact, Memory, Message, Run, Sighting, ToolCall};
use crate::settings::Settings;
use crate::store::{Draft, Row};
use crate::text::Text;

/// Which tables are built.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Wanted {
    Everything,
    /// `documents` and `usage`.
    Documents,
    /// `usage` alone.
    Calls,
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
}

/// Brings every derived table of `draft` up to date with `findings`.
pub fn apply(draft: &mut Draft, findings: Vec<Findings>, rules: Rules) -> Result<CallsByFormat> {
    let mut changes = Changes::default();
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
    spans::resolve(draft, new_spans, &mut changes)?;
    threads::resolve(draft, thread_facts, &mut changes)?;
    structures::resolve(draft, structure_facts, &mut changes)?;
    steps::resolve(draft, step_facts, &mut changes)?;
    shadows::resolve(draft, shadow_facts, &mut changes)?;

    let Changes {
        sightings,
        messages,
        tool_calls,
        runs,
        memory,
        mut facts,
        labels: inherited,
    } = changes;
    let (totals, calls) = calls::update(draft, sightings, rules)?;
    if rules.wanted == Wanted::Everything {
        let inherit = |id: Id, run_id: &Option<Text>, labels: &mut Text| {
            if let Some((trace, more)) = inherited.get(&id)
                && run_id.as_ref() == Some(trace)
            {
                *labels = with_labels(labels, more);
            }
        };
        messages.apply_with(draft, |row| inherit(row.id(), &row.run_id, &mut row.labels))?;
        tool_calls.apply_with(draft, |row| inherit(row.id(), &row.run_id, &mut row.labels))?;
        memory.apply(draft)?;
        runs::update(draft, runs, totals, &mut facts)?;
    }
    facts.apply(draft)?;
    Ok(calls)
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
