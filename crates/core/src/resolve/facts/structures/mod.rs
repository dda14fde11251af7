//! The runs of Griptape's structures, and what is credited to them.
//!
//! A run is a `Run` in a dump, the event that finished it, or both, joined by the id of their
//! output. Prompt and tool events name no run. Their log mostly shows which one was under way;
//! where it does not, as after a cut, the times decide.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Facts, Filed};
use crate::Result;
use crate::id::Id;
use crate::resolve::{Changes, Merge, Stamp};
use crate::schema::{Claim, Flags, Message, Run, Sighting, ToolCall};
use crate::store::{Row, View};
use crate::text::{SUMMARY_BYTES, Text, clip};
use crate::time::{MICROS_PER_DAY, MICROS_PER_HOUR, Time};

const MICROS_PER_MINUTE: i64 = 60_000_000;

#[derive(Clone, Serialize, Deserialize)]
pub enum Fact {
    Dumped(Dumped),
    Start(Start),
    Finish(Finish),
    Inside(Inside),
}

/// A `Run` in a dump.
#[derive(Clone, Serialize, Deserialize)]
pub struct Dumped {
    pub stamp: Stamp,
    pub id: Text,
    pub output_id: Text,
    pub input: Option<String>,
    pub output: Option<String>,
    pub failed: bool,
}

/// The event that started a structure's run.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Start {
    pub id: Text,
    pub structure: Text,
    pub at: Option<Time>,
}

/// The event that finished one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Finish {
    pub stamp: Stamp,
    pub id: Text,
    pub structure: Text,
    pub output_id: Text,
    pub input: Option<String>,
    pub error: Option<String>,
    pub start: Option<Start>,
    /// Its log does not have the start, which is then looked for by time.
    pub is_loose: bool,
    /// The id of its row in `runs`.
    pub run_id: Option<Text>,
}

/// A prompt or tool event.
#[derive(Clone, Serialize, Deserialize)]
pub struct Inside {
    /// The start of the only run under way in its log, if there was just one.
    pub start: Option<Start>,
    pub row: Creditable,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Creditable {
    Call(Box<Sighting>),
    Tool(Box<ToolCall>),
}

/// The keys that facts are filed under.
mod key {
    use super::{Id, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE};

    pub(super) fn output(output_id: &str) -> Id {
        Id::of("output").and(output_id)
    }

    pub(super) fn finish_of(start: &str) -> Id {
        Id::of("finish of").and(start)
    }

    pub(super) fn inside(start: &str) -> Id {
        Id::of("inside").and(start)
    }

    /// A structure's starts and finishes in the hour of `micros`.
    pub(super) fn boundaries(structure: &str, micros: i64) -> Id {
        Id::of("boundaries")
            .and(structure)
            .and(micros.div_euclid(MICROS_PER_HOUR).to_le_bytes())
    }

    pub(super) fn loose_finishes(structure: &str, micros: i64) -> Id {
        Id::of("loose finishes")
            .and(structure)
            .and(micros.div_euclid(MICROS_PER_DAY).to_le_bytes())
    }

    /// The finished runs that were under way in the minute of `micros`.
    pub(super) fn under_way(micros: i64) -> Id {
        Id::of("under way").and(micros.div_euclid(MICROS_PER_MINUTE).to_le_bytes())
    }

    /// The prompt and tool events of that minute whose log shows no run.
    pub(super) fn loose_events(micros: i64) -> Id {
        Id::of("loose events").and(micros.div_euclid(MICROS_PER_MINUTE).to_le_bytes())
    }
}

impl Finish {
    fn times(&self) -> Option<(Time, Time)> {
        self.start.as_ref()?.at.zip(self.stamp.created_at)
    }

    /// A time in each minute of the run, for a day at most.
    fn minutes(&self) -> impl Iterator<Item = i64> + use<> {
        let minutes = self.times().map(|(start, end)| {
            let last = end.0.min(start.0 + MICROS_PER_DAY);
            (start.0 - start.0.rem_euclid(MICROS_PER_MINUTE)..=last)
                .step_by(MICROS_PER_MINUTE as usize)
        });
        minutes.into_iter().flatten()
    }

    /// The keys of the events that are, or may be, credited to it.
    fn event_keys(&self) -> impl Iterator<Item = Id> {
        self.start
            .iter()
            .map(|start| key::inside(&start.id))
            .chain(self.minutes().map(key::loose_events))
    }
}

impl Inside {
    fn time(&self) -> Option<Time> {
        match &self.row {
            Creditable::Call(call) => call.created_at,
            Creditable::Tool(tool) => tool.created_at,
        }
    }

    /// The key of the finishes that it may be credited to.
    fn run_key(&self) -> Option<Id> {
        match &self.start {
            Some(start) => Some(key::finish_of(&start.id)),
            None => Some(key::under_way(self.time()?.0)),
        }
    }
}

impl Fact {
    pub(in crate::resolve) fn text_bytes(&self) -> usize {
        match self {
            Self::Dumped(run) => run.input.iter().chain(&run.output).map(String::len).sum(),
            _ => 0,
        }
    }

    /// The structure and time of a start or finish.
    fn boundary(&self) -> Option<(&Text, Time)> {
        match self {
            Self::Start(start) => Some((&start.structure, start.at?)),
            Self::Finish(finish) => Some((&finish.structure, finish.stamp.created_at?)),
            Self::Dumped(_) | Self::Inside(_) => None,
        }
    }

    /// What stays of it and another with its id, as dumps overlap and events are delivered again.
    fn merged(self, other: Self) -> Self {
        match (self, other) {
            (Self::Dumped(first), Self::Dumped(second)) => {
                let rank = |run: &Dumped| {
                    (
                        run.stamp.key.is_none(),
                        run.stamp.created_at,
                        run.stamp.doc_id,
                    )
                };
                Self::Dumped(std::cmp::min_by_key(first, second, rank))
            }
            (Self::Inside(first), Self::Inside(second)) => {
                let row = match (first.row, second.row) {
                    (Creditable::Tool(mut tool), Creditable::Tool(other)) => {
                        tool.merge(*other);
                        Creditable::Tool(tool)
                    }
                    (Creditable::Call(mut call), Creditable::Call(other)) => {
                        call.merge(*other);
                        Creditable::Call(call)
                    }
                    (row, _) => row,
                };
                let start = first
                    .start
                    .into_iter()
                    .chain(second.start)
                    .min_by_key(|start| start.id.clone());
                Self::Inside(Inside { start, row })
            }
            (first, _) => first,
        }
    }
}

impl Filed for Fact {
    fn id(&self) -> Id {
        match self {
            Self::Dumped(run) => Id::of("dumped").and(&*run.output_id).and(&*run.id),
            Self::Start(start) => Id::of("start").and(&*start.id),
            Self::Finish(finish) => Id::of("finish").and(&*finish.id),
            Self::Inside(Inside {
                row: Creditable::Call(call),
                ..
            }) => call.id.and("prompt"),
            Self::Inside(Inside {
                row: Creditable::Tool(tool),
                ..
            }) => tool.id().and("tool"),
        }
    }

    fn keys(&self) -> Vec<Id> {
        let mut keys = Vec::from_iter(
            self.boundary()
                .map(|(structure, at)| key::boundaries(structure, at.0)),
        );
        match self {
            Self::Dumped(run) => keys.push(key::output(&run.output_id)),
            Self::Start(_) => {}
            Self::Finish(finish) => {
                keys.push(key::output(&finish.output_id));
                keys.extend(finish.start.as_ref().map(|start| key::finish_of(&start.id)));
                keys.extend(finish.minutes().map(key::under_way));
                let loose_at = finish.stamp.created_at.filter(|_| finish.is_loose);
                keys.extend(loose_at.map(|at| key::loose_finishes(&finish.structure, at.0)));
            }
            Self::Inside(Inside {
                start: Some(start), ..
            }) => keys.push(key::inside(&start.id)),
            Self::Inside(event) => keys.extend(event.time().map(|at| key::loose_events(at.0))),
        }
        keys
    }
}

/// What a commit has to look at again, each by key or id.
#[derive(Default)]
struct Stale {
    outputs: BTreeSet<Id>,
    event_keys: BTreeSet<Id>,
    events: BTreeSet<Id>,
}

pub(in crate::resolve) fn resolve(
    view: &View,
    new: Vec<Fact>,
    changes: &mut Changes,
) -> Result<()> {
    if new.is_empty() {
        return Ok(());
    }
    let mut facts = Facts::<Fact>::new(view);
    facts.load(new.iter().map(Fact::id))?;
    let mut stale = Stale::default();
    let mut loose_finishes = BTreeSet::new();
    for fact in new {
        let id = fact.id();
        if let Some((structure, at)) = fact.boundary() {
            loose_finishes.extend(
                [at.0, at.0 + MICROS_PER_DAY].map(|day| key::loose_finishes(structure, day)),
            );
        }
        match &fact {
            Fact::Dumped(Dumped { output_id, .. }) | Fact::Finish(Finish { output_id, .. }) => {
                stale.outputs.insert(key::output(output_id))
            }
            Fact::Inside(_) => stale.events.insert(id),
            Fact::Start(_) => false,
        };
        facts.put(match facts.get(id) {
            Some(known) => known.clone().merged(fact),
            None => fact,
        });
    }
    find_starts(&mut facts, loose_finishes, &mut stale)?;
    emit_runs(&mut facts, &mut stale, changes)?;
    credit_events(&mut facts, stale, changes)?;
    facts.save(&mut changes.facts)
}

fn finishes(facts: &mut Facts<Fact>, key: Id) -> Result<Vec<Finish>> {
    let ids: BTreeSet<Id> = facts.under(key)?.into_iter().collect();
    let finish = |id| match facts.get(id)? {
        Fact::Finish(finish) => Some(finish.clone()),
        _ => None,
    };
    Ok(ids.into_iter().filter_map(finish).collect())
}

/// A loose finish ends the run that its structure last started, within a day, unless that has ended.
fn find_starts(facts: &mut Facts<Fact>, keys: BTreeSet<Id>, stale: &mut Stale) -> Result<()> {
    facts.load(keys.iter().copied())?;
    // For each key, its boundaries in order: the time, whether it is a finish, and the fact.
    let mut sorted = foldhash::HashMap::<Id, Vec<(Time, bool, Id)>>::default();
    for key in keys {
        for mut finish in finishes(facts, key)? {
            let Some(end) = finish.stamp.created_at else {
                continue;
            };
            let own = (end, true, Fact::Finish(finish.clone()).id());
            let mut previous = None;
            for hours_back in 0..=24 {
                let hour = key::boundaries(&finish.structure, end.0 - hours_back * MICROS_PER_HOUR);
                if let std::collections::hash_map::Entry::Vacant(slot) = sorted.entry(hour) {
                    let ids = facts.under(hour)?;
                    let boundary = |id| {
                        Some((
                            facts.get(id)?.boundary()?.1,
                            matches!(facts.get(id)?, Fact::Finish(_)),
                            id,
                        ))
                    };
                    slot.insert(ids.into_iter().filter_map(boundary).collect())
                        .sort_unstable();
                }
                previous = sorted[&hour][..sorted[&hour].partition_point(|other| *other < own)]
                    .last()
                    .copied();
                if previous.is_some() {
                    break;
                }
            }
            let start = match previous.and_then(|(_, _, id)| facts.get(id)) {
                Some(Fact::Start(start)) if start.at >= Some(Time(end.0 - MICROS_PER_DAY)) => {
                    Some(start.clone())
                }
                _ => None,
            };
            if start != finish.start {
                stale.event_keys.extend(finish.event_keys());
                stale.outputs.insert(key::output(&finish.output_id));
                finish.start = start;
                facts.put(Fact::Finish(finish));
            }
        }
    }
    Ok(())
}

/// Joins the Runs and finishes with each stale output, in order, and emits their rows.
fn emit_runs(facts: &mut Facts<Fact>, stale: &mut Stale, changes: &mut Changes) -> Result<()> {
    facts.load(stale.outputs.iter().copied())?;
    for &key in &stale.outputs {
        let mut finished = finishes(facts, key)?;
        finished.sort_by_key(|finish| (finish.stamp.created_at, finish.stamp.doc_id));
        let dump = |id| match facts.get(id)? {
            Fact::Dumped(run) => Some(run.clone()),
            _ => None,
        };
        let mut dumped: Vec<Dumped> = facts
            .filed
            .get(&key)
            .into_iter()
            .flatten()
            .copied()
            .filter_map(dump)
            .collect();
        dumped.sort_by(|a, b| a.id.cmp(&b.id));
        for index in 0..finished.len().max(dumped.len()) {
            let run_id = emit_run(dumped.get(index), finished.get(index), changes);
            let Some(finish) = finished.get(index) else {
                continue;
            };
            if run_id.as_ref() != Some(&finish.id) {
                changes
                    .runs
                    .remove(Run::id_of(&finish.stamp.format, &finish.id));
            }
            stale.event_keys.extend(finish.event_keys());
            facts.put(Fact::Finish(Finish {
                run_id,
                ..finish.clone()
            }));
        }
    }
    Ok(())
}

/// Emits the row of a Run, of a finish, or of both together, and returns its id.
fn emit_run(
    dumped: Option<&Dumped>,
    finish: Option<&Finish>,
    changes: &mut Changes,
) -> Option<Text> {
    let (mut stamp, id, title, error) = match (dumped, finish) {
        (Some(run), _) => {
            let error = run.failed.then(|| run.output.clone().unwrap_or_default());
            (
                finish.map_or(&run.stamp, |finish| &finish.stamp).clone(),
                &run.id,
                &run.input,
                error,
            )
        }
        (None, Some(finish)) => (
            finish.stamp.clone(),
            &finish.id,
            &finish.input,
            finish.error.clone(),
        ),
        (None, None) => return None,
    };
    stamp.run_id = Some(id.clone());
    let started_at = finish
        .and_then(|finish| finish.start.as_ref()?.at)
        .or(stamp.created_at);
    changes.runs.replace(Run {
        status: Some(
            if error.is_some() {
                "failed"
            } else {
                "completed"
            }
            .into(),
        ),
        error: error.map(|error| clip(&error, SUMMARY_BYTES).into()),
        started_at,
        ..stamp.run(title.as_deref())?
    });
    if let Some(run) = dumped {
        let sides = [
            ("input", "user", &run.input, started_at),
            ("output", "assistant", &run.output, stamp.created_at),
        ];
        for ((side, role, text, created_at), position) in sides.into_iter().zip(1..) {
            let message = stamp.message(
                Some(format!("{id}:{side}").into()),
                Some(role.into()),
                text.clone(),
            );
            changes.messages.replace(Message {
                doc_id: run.stamp.doc_id,
                created_at,
                position,
                ..message
            });
        }
    }
    Some(id.clone())
}

/// Finished runs in order of their start, for finding those that span a time.
struct Spanning {
    runs: Vec<Finish>,
    /// For each run, the places of the two that end last among it and those before it.
    latest: Vec<[Option<usize>; 2]>,
}

impl Spanning {
    fn new(mut runs: Vec<Finish>) -> Self {
        runs.retain(|run| run.times().is_some());
        runs.sort_by_key(Finish::times);
        let mut latest = Vec::<[Option<usize>; 2]>::new();
        for place in 0..runs.len() {
            let [first, second] = latest.last().copied().unwrap_or_default();
            let mut three = [first, second, Some(place)];
            three.sort_by_key(|place| {
                std::cmp::Reverse(place.and_then(|place| runs[place].stamp.created_at))
            });
            latest.push([three[0], three[1]]);
        }
        Self { runs, latest }
    }

    /// At most two of the runs that span `time`.
    fn at(&self, time: Option<Time>) -> Vec<&Finish> {
        let started = self
            .runs
            .partition_point(|run| run.times().map(|(start, _)| start) <= time);
        let latest = self.latest[..started]
            .last()
            .into_iter()
            .flatten()
            .flatten();
        latest
            .map(|place| &self.runs[*place])
            .filter(|run| run.stamp.created_at >= time)
            .collect()
    }
}

fn credit_events(
    facts: &mut Facts<Fact>,
    Stale {
        event_keys,
        mut events,
        ..
    }: Stale,
    changes: &mut Changes,
) -> Result<()> {
    facts.load(event_keys.iter().copied())?;
    for key in event_keys {
        events.extend(facts.under(key)?);
    }
    let inside = |id| match facts.get(id)? {
        Fact::Inside(event) => Some(event.clone()),
        _ => None,
    };
    let mut events: Vec<Inside> = events.into_iter().filter_map(inside).collect();
    events.sort_by_key(Inside::time);
    facts.load(events.iter().filter_map(Inside::run_key))?;
    let mut minutes = foldhash::HashMap::<Id, Spanning>::default();
    for event in events {
        let mut structure = event.start.as_ref().map(|start| start.structure.clone());
        let mut run_id = None;
        let mut is_ambiguous = false;
        match (event.run_key(), &event.start) {
            (None, _) => {}
            (Some(key), Some(start)) => {
                let own = finishes(facts, key)?
                    .into_iter()
                    .filter(|finish| finish.start.as_ref().is_some_and(|own| own.id == start.id));
                run_id = own
                    .min_by_key(|finish| finish.stamp.created_at)
                    .and_then(|finish| finish.run_id);
            }
            (Some(key), None) => {
                if let std::collections::hash_map::Entry::Vacant(slot) = minutes.entry(key) {
                    slot.insert(Spanning::new(finishes(facts, key)?));
                }
                match minutes[&key].at(event.time())[..] {
                    [] => {}
                    [only] => {
                        structure = Some(only.structure.clone());
                        run_id = only.run_id.clone();
                    }
                    _ => is_ambiguous = true,
                }
            }
        }
        match event.row {
            Creditable::Call(mut call) => {
                call.key = call.key.or(structure);
                call.claim = if run_id.is_some() {
                    Claim::Own
                } else {
                    Claim::Unattached
                };
                call.run_id = run_id;
                call.flags.set(Flags::RUN_UNKNOWN, is_ambiguous);
                changes.sightings.replace(call);
            }
            Creditable::Tool(mut tool) => {
                tool.key = tool.key.or(structure);
                tool.run_id = run_id;
                changes.tool_calls.replace(tool);
            }
        }
    }
    Ok(())
}
