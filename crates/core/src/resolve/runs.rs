//! The rows of `runs`: what the readers say of a run, with the totals of the calls credited to it.
//!
//! Whether a trace is a run depends on those totals. One that is not is kept as a fact, since a
//! later record can make it one.

use foldhash::HashMap;
use runlake_formats::facts;
use runlake_formats::id::Id;
use runlake_formats::rows::{Call, Edit, Edits, Fact, Money, Presence, Row, Run};
use runlake_formats::text::Text;
use runlake_store::{Draft, Result};

use super::families;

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
    pub fn from_call(call: &Call) -> Self {
        Self {
            calls: 1,
            tokens: call.total_tokens.unwrap_or(0),
            cost: call.cost_usd.unwrap_or_default().0,
            uncounted: call.total_tokens.is_none().into(),
            unpriced: call.cost_usd.is_none().into(),
        }
    }

    pub(crate) fn from_run(run: &Run) -> Self {
        Self {
            calls: run.calls,
            tokens: run.total_tokens.unwrap_or(0),
            cost: run.cost_usd.unwrap_or_default().0,
            uncounted: run.uncounted_calls,
            unpriced: run.unpriced_calls,
        }
    }

    pub fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.tokens = self.tokens.saturating_add(other.tokens);
        self.cost = self.cost.saturating_add(other.cost);
        self.uncounted += other.uncounted;
        self.unpriced += other.unpriced;
    }

    pub(super) fn negated(self) -> Self {
        Self {
            calls: -self.calls,
            tokens: -self.tokens,
            cost: -self.cost,
            uncounted: -self.uncounted,
            unpriced: -self.unpriced,
        }
    }
}

/// What a commit's calls change in one run.
#[derive(Default, PartialEq)]
pub(super) struct RunChange {
    pub(super) totals: Totals,
    pub(super) sightings: i64,
    pub(super) failures: i64,
}

/// By format and `run_id`.
pub(super) type RunChanges = HashMap<(Text, Text), RunChange>;

fn add_change(run: &mut Run, change: &RunChange) {
    let mut totals = Totals::from_run(run);
    totals.add(change.totals);
    run.calls = totals.calls;
    run.uncounted_calls = totals.uncounted;
    run.unpriced_calls = totals.unpriced;
    run.total_tokens = (totals.calls != totals.uncounted).then_some(totals.tokens);
    run.cost_usd = (totals.calls != totals.unpriced).then_some(Money(totals.cost));
    run.sightings = Some(run.sightings.unwrap_or(0) + change.sightings).filter(|count| *count != 0);
    run.failures = Some(run.failures.unwrap_or(0) + change.failures).filter(|count| *count != 0);
}

/// `description`, with the totals of `run`.
fn redescribed(run: &Run, mut description: Run) -> Run {
    add_change(
        &mut description,
        &RunChange {
            totals: Totals::from_run(run),
            sightings: run.sightings.unwrap_or(0),
            failures: run.failures.unwrap_or(0),
        },
    );
    description
}

fn is_shown(run: &Run) -> bool {
    let has_requests = run.calls > 0 || run.failures.is_some();
    match run.presence {
        Presence::Always => true,
        Presence::UnlessRepeat => has_requests || run.sightings.is_none(),
        Presence::WithCalls => has_requests,
    }
}

pub(super) fn update(
    draft: &mut Draft,
    edits: Edits<Run>,
    mut changes: RunChanges,
    fact_edits: &mut Edits<Fact>,
) -> Result<()> {
    changes.retain(|_, change| *change != RunChange::default());
    let mut edits = edits.0;
    for (format, run_id) in changes.keys() {
        edits.entry(Run::id_of(format, run_id)).or_default();
    }
    let mut changes: HashMap<Id, _> = changes
        .into_iter()
        .map(|(run, change)| (Run::id_of(&run.0, &run.1), (run, change)))
        .collect();
    let shown: Vec<Run> = draft.rows_with(edits.keys().copied())?;
    let mut shown: HashMap<Id, Run> = shown.into_iter().map(|run| (run.id(), run)).collect();
    let former_parents = Vec::from_iter(shown.values().filter_map(Run::parent_id));
    let unshown: Vec<Fact> =
        draft.rows_with(edits.keys().copied().filter(|id| !shown.contains_key(id)))?;
    let mut unshown: HashMap<Id, Run> = unshown
        .iter()
        .map(|fact| Ok((fact.id, facts::decode(fact)?)))
        .collect::<Result<_>>()?;

    let no_labels = Text::from("{}");
    let blank = |format: &Text, run_id: &Text| {
        Run::blank(format.clone(), run_id.clone(), no_labels.clone())
    };
    let mut rows = Edits::<Run>::default();
    for (id, edit) in edits {
        let was_shown = shown.contains_key(&id);
        let was_unshown = unshown.contains_key(&id);
        let mut run = match (shown.remove(&id).or_else(|| unshown.remove(&id)), edit) {
            (stored, Edit::Keep) => stored,
            (None, Edit::Remove) => None,
            (None, Edit::Merge(new) | Edit::Replace(new)) => Some(*new),
            (Some(run), Edit::Remove) => Some(redescribed(&run, blank(&run.format, &run.run_id))),
            (Some(run), Edit::Replace(new)) => Some(redescribed(&run, *new)),
            (Some(mut run), Edit::Merge(new)) => {
                run.merge(*new);
                Some(run)
            }
        };
        if let Some(((format, run_id), change)) = changes.remove(&id) {
            add_change(run.get_or_insert_with(|| blank(&format, &run_id)), &change);
        }
        let Some(mut run) = run else { continue };
        run.conclude();
        run.root_run_id = None;
        run.total_cost_usd = None;
        let is_shown = is_shown(&run);
        let is_unshown = !is_shown && run != blank(&run.format, &run.run_id);
        if is_unshown {
            fact_edits.replace(facts::encode(run.id(), Vec::new(), &run)?);
        } else if was_unshown {
            fact_edits.remove(id);
        }
        if is_shown {
            rows.replace(run);
        } else if was_shown {
            rows.remove(id);
        }
    }
    families::settle(draft, &mut rows, former_parents)?;
    draft.apply(rows)
}
