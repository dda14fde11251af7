//! The runs of Griptape's structures, and what is credited to them.
//!
//! A run is a `Run` in a dump, the event that finished it, or both, joined by the id of their
//! output. Prompt and tool events name no run. Their log mostly shows which one was under way;
//! where it does not, as after a cut, the times decide.

use std::collections::BTreeSet;

use runlake_json::time::{MICROS_PER_DAY, MICROS_PER_HOUR, Time};

use super::fact::{Creditable, Dumped, Fact, Finish, Inside, key};
use crate::facts::{Changes, FactRule, Facts, Payload, Result};
use crate::id::Id;
use crate::rows::{Claim, Flags, HeldRow, Message, Run};
use crate::text::{SUMMARY_BYTES, Text, clip};

/// What a commit has to look at again, each by key or id.
#[derive(Default)]
struct Stale {
    outputs: BTreeSet<Id>,
    event_keys: BTreeSet<Id>,
    events: BTreeSet<Id>,
}

impl FactRule for Fact {
    fn resolve(new: Vec<Self>, facts: &mut Facts<Self>, changes: &mut Changes) -> Result<()> {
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
        find_starts(facts, loose_finishes, &mut stale)?;
        emit_runs(facts, &mut stale, changes)?;
        credit_events(facts, stale, changes)
    }

    fn texts_mut(&mut self) -> Vec<&mut Option<String>> {
        match self {
            Self::Dumped(run) => vec![&mut run.input, &mut run.output],
            Self::Finish(finish) => vec![&mut finish.input, &mut finish.error],
            Self::Start(_) | Self::Inside(_) => Vec::new(),
        }
    }

    fn row_mut(&mut self) -> Option<HeldRow<'_>> {
        match self {
            Self::Inside(Inside {
                row: Creditable::Tool(tool),
                ..
            }) => Some(HeldRow::ToolCall(tool)),
            _ => None,
        }
    }

    fn text_bytes(&self) -> usize {
        match self {
            Self::Dumped(run) => run.input.iter().chain(&run.output).map(String::len).sum(),
            _ => 0,
        }
    }

    fn history_entry(&self) -> Option<&str> {
        match self {
            Self::Dumped(run) => Some(&run.id),
            _ => None,
        }
    }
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
        let ids = facts.under(key)?;
        let dump = |id| match facts.get(id)? {
            Fact::Dumped(run) => Some(run.clone()),
            _ => None,
        };
        let mut dumped: Vec<Dumped> = ids.into_iter().filter_map(dump).collect();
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
