//! From what the readers found to changes in every derived table.
//!
//! [`apply`] takes these steps with the [`Findings`] of one commit:
//!
//! 1. Candidates with one id are merged, and the rules of [`runlake_formats::facts`] turn facts into more candidates
//!    and sightings, or take some back.
//! 2. [`calls`] folds the sightings that belong together into rows of `usage`, and prices them.
//! 3. [`runs`] adds each change of a call to the totals of its run, and [`families`] to those of the runs above it.
//! 4. [`call_ids`] gives messages and tool calls the id of their call.
//!
//! Each step reads only the stored rows that the new ones lead to. Where only calls are needed, findings are [`held`]
//! instead, and resolved once.

mod call_ids;
mod calls;
mod families;
pub(crate) mod held;
mod runs;
mod sets;

use runlake_formats::facts::{Changes, Findings};
use runlake_formats::id::Id;
use runlake_formats::rows::{Call, Edits, Row, with_labels};
use runlake_formats::text::Text;
use runlake_store::schema::Table;
use runlake_store::settings::Settings;
use runlake_store::{Draft, Error, Result};

use self::call_ids::CallIds;
pub use self::calls::{CallsByFormat, EarlierPrices};
pub use self::runs::Totals;

/// What a commit goes by when it derives rows.
#[derive(Clone, Copy)]
pub struct Derivation<'a> {
    pub settings: &'a Settings,
    pub earlier_prices: Option<&'a EarlierPrices<'a>>,
}

/// Brings every derived table of `draft` up to date with `findings`.
pub fn apply(
    draft: &mut Draft,
    findings: Vec<Findings>,
    derivation: Derivation,
) -> Result<CallsByFormat> {
    if draft.count(Table::Usage) > 0 && draft.count(Table::Sightings) == 0 {
        return Err(Error::invalid(
            "this temporary store was made for reading some of its tables, and takes no more records",
        ));
    }
    let changes = Changes::keeping_facts().with(findings, &**draft)?;
    apply_changes(draft, changes, derivation)
}

/// The steps of [`apply`] after the first.
pub(crate) fn apply_changes(
    draft: &mut Draft,
    changes: Changes,
    derivation: Derivation,
) -> Result<CallsByFormat> {
    let Changes {
        sightings,
        mut messages,
        mut tool_calls,
        runs,
        memory,
        facts,
        labels: inherited,
    } = changes;
    let mut facts = facts.unwrap_or_default();
    let inherit = |id: Id, run_id: &Option<Text>, labels: &mut Text| {
        if let Some((trace, more)) = inherited.get(&id)
            && run_id.as_ref() == Some(trace)
        {
            *labels = with_labels(labels, more);
        }
    };
    let mut call_ids = CallIds::wanted_by(&messages, &tool_calls);
    let (totals, calls) = calls::update(draft, sightings, derivation, &mut call_ids)?;
    let of_texts = |draft: &mut Draft| {
        call_ids.touch_rows(draft, &mut messages)?;
        call_ids.touch_rows(draft, &mut tool_calls)?;
        call_ids.look_up_the_rest(draft)?;
        draft.apply_with(messages, |row| {
            inherit(row.id(), &row.run_id, &mut row.labels);
            call_ids.give_to(row);
        })?;
        draft.apply_with(tool_calls, |row| {
            inherit(row.id(), &row.run_id, &mut row.labels);
            call_ids.give_to(row);
        })?;
        draft.apply(memory)
    };
    let of_runs = |draft: &mut Draft| {
        runs::update(draft, runs, totals, &mut facts)?;
        draft.apply(facts)
    };
    draft.beside(
        &[Table::Messages, Table::ToolCalls, Table::Memory],
        of_texts,
        of_runs,
    )?;
    Ok(calls)
}

/// Tries again to price the calls that have no price. Returns how many those were.
pub(crate) fn price_unpriced(draft: &mut Draft, derivation: Derivation) -> Result<u64> {
    let unpriced = draft.pick(|call: Call| call.cost_usd.is_none().then(|| call.id()))?;
    let totals = calls::reprice(draft, &unpriced, derivation)?;
    let mut facts = Edits::default();
    runs::update(draft, Edits::default(), totals, &mut facts)?;
    draft.apply(facts)?;
    Ok(unpriced.len() as u64)
}
