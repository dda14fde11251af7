//! The rows of `runs`: what the readers say of a run, with the totals of the calls credited to it.
//!
//! Whether a trace is a run depends on those totals. One that is not is kept as a fact, since a
//! later record can make it one.

use foldhash::HashMap;

use super::facts::{self, Filed};
use super::{Edit, Edits, Merge, WORST_RANK};
use crate::Result;
use crate::id::Id;
use crate::schema::{Call, Fact, Money, Presence, Run};
use crate::store::{Draft, Row};
use crate::text::Text;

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

    pub(crate) fn of_run(run: &Run) -> Self {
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
}

/// By format and `run_id`.
pub(super) type RunChanges = HashMap<(Text, Text), RunChange>;

impl Run {
    /// A run of which nothing is known, and that any candidate beats.
    pub(super) fn blank(format: Text, run_id: Text, labels: Text) -> Self {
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

    fn add(&mut self, change: &RunChange) {
        let mut totals = Totals::of_run(self);
        totals.add(change.totals);
        self.calls = totals.calls;
        self.uncounted_calls = totals.uncounted;
        self.unpriced_calls = totals.unpriced;
        self.total_tokens = (totals.calls != totals.uncounted).then_some(totals.tokens);
        self.cost_usd = (totals.calls != totals.unpriced).then_some(Money(totals.cost));
        self.sightings =
            Some(self.sightings.unwrap_or(0) + change.sightings).filter(|count| *count != 0);
    }

    /// `description`, with this run's totals.
    fn described_by(&self, mut description: Self) -> Self {
        description.add(&RunChange {
            totals: Totals::of_run(self),
            sightings: self.sightings.unwrap_or(0),
        });
        description
    }

    fn is_shown(&self) -> bool {
        match self.presence {
            Presence::Always => true,
            Presence::UnlessRepeat => self.calls > 0 || self.sightings.is_none(),
            Presence::WithCalls => self.calls > 0,
        }
    }
}

impl Filed for Run {
    fn id(&self) -> Id {
        Row::id(self)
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
    let mut shown: HashMap<Id, Run> = shown.into_iter().map(|run| (Row::id(&run), run)).collect();
    let unshown: Vec<Fact> =
        draft.rows_with(edits.keys().copied().filter(|id| !shown.contains_key(id)))?;
    let mut unshown: HashMap<Id, Run> = unshown
        .iter()
        .map(|fact| Ok((fact.id, facts::parse(fact)?)))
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
            (Some(run), Edit::Remove) => Some(run.described_by(blank(&run.format, &run.run_id))),
            (Some(run), Edit::Replace(new)) => Some(run.described_by(*new)),
            (Some(mut run), Edit::Merge(new)) => {
                run.merge(*new);
                Some(run)
            }
        };
        if let Some(((format, run_id), change)) = changes.remove(&id) {
            run.get_or_insert_with(|| blank(&format, &run_id))
                .add(&change);
        }
        let Some(run) = run else { continue };
        let is_shown = run.is_shown();
        let is_unshown = !is_shown && run != blank(&run.format, &run.run_id);
        if is_unshown {
            fact_edits.replace(facts::row(&run)?);
        } else if was_unshown {
            fact_edits.remove(id);
        }
        if is_shown {
            rows.replace(run);
        } else if was_shown {
            rows.remove(id);
        }
    }
    rows.apply(draft)
}
