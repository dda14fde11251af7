//! Joins the Runs of dumps to the events of structure runs, and credits calls to them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::Payload;
use crate::readers::Stamp;
use crate::readers::output::{SUMMARY_BYTES, payloads};
use crate::schema::{Fact, Flags, Message, Rows, Run, ToolCall};
use crate::text::{Text, clip};
use crate::time::{MICROS_PER_DAY, Time};

type Stamped<'a> = &'a (Stamp, Payload);

/// A structure run whose start is known.
struct Started<'a> {
    event: &'a str,
    structure: &'a Text,
    at: Option<Time>,
    /// Its end and the id of its row in `runs`, once it has finished.
    finish: Option<(Option<Time>, Text)>,
}

/// `facts` are in order of time.
pub(super) fn resolve(facts: &[&Fact], rows: &mut Rows) {
    let facts = payloads::<Payload>(facts);
    let mut dumped = distinct_runs(&facts);
    let mut started = Vec::new();
    let mut open = BTreeMap::new();
    let mut seen = BTreeSet::new();
    for fact @ (stamp, payload) in &facts {
        match payload {
            Payload::Start { id, structure } if seen.insert(id) => {
                open.insert(structure, started.len());
                started.push(Started {
                    event: id,
                    structure,
                    at: stamp.created_at,
                    finish: None,
                });
            }
            Payload::Finish {
                id,
                structure,
                output_id,
                ..
            } if seen.insert(id) => {
                let start = open.remove(structure).map(|index| &mut started[index]);
                let run = output_id
                    .as_deref()
                    .and_then(|output| dumped.get_mut(output)?.pop_front());
                let run_id = add_run(
                    run,
                    Some(fact),
                    start.as_ref().and_then(|start| start.at),
                    rows,
                );
                if let Some((start, run_id)) = start.zip(run_id) {
                    start.finish = Some((stamp.created_at, run_id));
                }
            }
            _ => {}
        }
    }
    for run in dumped.into_values().flatten() {
        add_run(Some(run), None, None, rows);
    }

    let by_event: BTreeMap<&str, &Started> =
        started.iter().map(|start| (start.event, start)).collect();
    // The run that the event's own log shows to be under way, or else the only one that spans its time.
    let credited = |stamp: &Stamp, start: &Option<Text>| {
        let day = |time: Option<Time>| time.map(|time| time.0.div_euclid(MICROS_PER_DAY));
        let earlier = started[..started.partition_point(|start| start.at <= stamp.created_at)]
            .iter()
            .rev();
        let mut spanning = earlier
            .take_while(|start| day(start.at) == day(stamp.created_at))
            .take(1_000)
            .filter(|start| {
                start
                    .finish
                    .as_ref()
                    .is_some_and(|finish| finish.0 >= stamp.created_at)
            });
        let (run, rival) = match start.as_deref().and_then(|start| by_event.get(start)) {
            Some(start) => (Some(*start), None),
            None => (spanning.next(), spanning.next()),
        };
        let mut stamp = stamp.clone();
        if let Some(run) = run.filter(|_| rival.is_none()) {
            stamp.key = stamp.key.or_else(|| Some(run.structure.clone()));
            stamp.run_id = run.finish.as_ref().map(|(_, run_id)| run_id.clone());
        }
        (stamp, rival.is_some())
    };
    for (stamp, payload) in &facts {
        match payload {
            Payload::Prompt {
                id,
                model,
                tokens,
                start,
            } => {
                let (stamp, ambiguous) = credited(stamp, start);
                let mut call = stamp.call(&**id, model.clone(), *tokens);
                call.flags.set(Flags::RUN_UNKNOWN, ambiguous);
                rows.calls.add(call);
            }
            Payload::Tool {
                id,
                task,
                name,
                outcome,
                start,
            } => {
                let stamp = credited(stamp, start).0;
                let name = Some(name.clone());
                let call = if outcome.is_some() {
                    stamp.tool_result(&**id, name, *outcome)
                } else {
                    stamp.tool_call(&**id, name)
                };
                rows.tool_calls.add(ToolCall {
                    scope: Some(task.clone()),
                    ..call
                });
            }
            _ => {}
        }
    }
}

/// One copy of each Run, by the id of its output. A copy that names its structure is preferred.
fn distinct_runs(facts: &[(Stamp, Payload)]) -> BTreeMap<&str, VecDeque<Stamped<'_>>> {
    let mut copies = BTreeMap::<(&str, &str), Stamped>::new();
    for fact @ (stamp, payload) in facts {
        if let Payload::Run { id, output_id, .. } = payload {
            let kept = copies.entry((output_id, id)).or_insert(fact);
            if kept.0.key.is_none() && stamp.key.is_some() {
                *kept = fact;
            }
        }
    }
    let mut runs = BTreeMap::<&str, VecDeque<Stamped>>::new();
    copies
        .into_iter()
        .for_each(|((output_id, _), run)| runs.entry(output_id).or_default().push_back(run));
    runs
}

/// Adds the row of a Run, of a finished structure run, or of both together, and returns its id.
fn add_run(
    run: Option<Stamped>,
    finish: Option<Stamped>,
    started_at: Option<Time>,
    rows: &mut Rows,
) -> Option<Text> {
    let mut stamp = finish.or(run)?.0.clone();
    let (id, title, error) = match &run.or(finish)?.1 {
        Payload::Run {
            id,
            input,
            output,
            failed,
            ..
        } => (
            id,
            input,
            failed.then(|| output.clone().unwrap_or_default()),
        ),
        Payload::Finish {
            id, input, error, ..
        } => (id, input, error.clone()),
        _ => return None,
    };
    stamp.run_id = Some(id.clone());
    rows.runs.add(Run {
        status: Some(
            if error.is_some() {
                "failed"
            } else {
                "completed"
            }
            .into(),
        ),
        error: error.map(|error| clip(&error, SUMMARY_BYTES).into()),
        started_at: started_at.or(stamp.created_at),
        ..stamp.run(title.as_deref())?
    });
    if let Some((dump, Payload::Run { input, output, .. })) = run {
        let sides = [
            ("input", "user", input, started_at.or(stamp.created_at)),
            ("output", "assistant", output, stamp.created_at),
        ];
        for ((side, role, text, created_at), position) in sides.into_iter().zip(1..) {
            let message = stamp.message(
                Some(format!("{id}:{side}").into()),
                Some(role.into()),
                text.clone(),
            );
            rows.messages.add(Message {
                doc_id: dump.doc_id,
                created_at,
                position,
                ..message
            });
        }
    }
    Some(id.clone())
}
