//! What is kept of Griptape's dumps and events, and the keys that it is filed under.

use runlake_json::time::{MICROS_PER_DAY, MICROS_PER_HOUR, Time};
use serde::{Deserialize, Serialize};

use crate::facts::Payload;
use crate::id::Id;
use crate::rows::{Row, Sighting, Stamp, ToolCall};
use crate::text::Text;

const MICROS_PER_MINUTE: i64 = 60_000_000;

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Fact {
    Dumped(Dumped),
    Start(Start),
    Finish(Finish),
    Inside(Inside),
}

/// A `Run` in a dump.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Dumped {
    pub(super) stamp: Stamp,
    pub(super) id: Text,
    pub(super) output_id: Text,
    pub(super) input: Option<String>,
    pub(super) output: Option<String>,
    pub(super) failed: bool,
}

/// The event that started a structure's run.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Start {
    pub(super) id: Text,
    pub(super) structure: Text,
    pub(super) at: Option<Time>,
}

/// The event that finished one.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Finish {
    pub(super) stamp: Stamp,
    pub(super) id: Text,
    pub(super) structure: Text,
    pub(super) output_id: Text,
    pub(super) input: Option<String>,
    pub(super) error: Option<String>,
    pub(super) start: Option<Start>,
    /// Its log does not have the start, which is then looked for by time.
    pub(super) is_loose: bool,
    /// The id of its row in `runs`.
    pub(super) run_id: Option<Text>,
}

/// A prompt or tool event.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Inside {
    /// The start of the only run under way in its log, if there was just one.
    pub(super) start: Option<Start>,
    pub(super) row: Creditable,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Creditable {
    Call(Box<Sighting>),
    Tool(Box<ToolCall>),
}

/// The keys that facts are filed under.
pub(super) mod key {
    use super::{Id, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE};

    pub(in super::super) fn output(output_id: &str) -> Id {
        Id::of("output").and(output_id)
    }

    pub(in super::super) fn finish_of(start: &str) -> Id {
        Id::of("finish of").and(start)
    }

    pub(in super::super) fn inside(start: &str) -> Id {
        Id::of("inside").and(start)
    }

    /// A structure's starts and finishes in the hour of `micros`.
    pub(in super::super) fn boundaries(structure: &str, micros: i64) -> Id {
        Id::of("boundaries")
            .and(structure)
            .and(micros.div_euclid(MICROS_PER_HOUR).to_le_bytes())
    }

    pub(in super::super) fn loose_finishes(structure: &str, micros: i64) -> Id {
        Id::of("loose finishes")
            .and(structure)
            .and(micros.div_euclid(MICROS_PER_DAY).to_le_bytes())
    }

    /// The finished runs that were under way in the minute of `micros`.
    pub(in super::super) fn under_way(micros: i64) -> Id {
        Id::of("under way").and(micros.div_euclid(MICROS_PER_MINUTE).to_le_bytes())
    }

    /// The prompt and tool events of that minute whose log shows no run.
    pub(in super::super) fn loose_events(micros: i64) -> Id {
        Id::of("loose events").and(micros.div_euclid(MICROS_PER_MINUTE).to_le_bytes())
    }
}

impl Finish {
    pub(super) fn times(&self) -> Option<(Time, Time)> {
        self.start.as_ref()?.at.zip(self.stamp.created_at)
    }

    /// A time in each minute of the run, for a day at most.
    pub(super) fn minutes(&self) -> impl Iterator<Item = i64> + use<> {
        let minutes = self.times().map(|(start, end)| {
            let last = end.0.min(start.0 + MICROS_PER_DAY);
            (start.0 - start.0.rem_euclid(MICROS_PER_MINUTE)..=last)
                .step_by(MICROS_PER_MINUTE as usize)
        });
        minutes.into_iter().flatten()
    }

    /// The keys of the events that are, or may be, credited to it.
    pub(super) fn event_keys(&self) -> impl Iterator<Item = Id> {
        self.start
            .iter()
            .map(|start| key::inside(&start.id))
            .chain(self.minutes().map(key::loose_events))
    }
}

impl Inside {
    pub(super) fn time(&self) -> Option<Time> {
        match &self.row {
            Creditable::Call(call) => call.created_at,
            Creditable::Tool(tool) => tool.created_at,
        }
    }

    /// The key of the finishes that it may be credited to.
    pub(super) fn run_key(&self) -> Option<Id> {
        match &self.start {
            Some(start) => Some(key::finish_of(&start.id)),
            None => Some(key::under_way(self.time()?.0)),
        }
    }
}

impl Fact {
    /// The structure and time of a start or finish.
    pub(super) fn boundary(&self) -> Option<(&Text, Time)> {
        match self {
            Self::Start(start) => Some((&start.structure, start.at?)),
            Self::Finish(finish) => Some((&finish.structure, finish.stamp.created_at?)),
            Self::Dumped(_) | Self::Inside(_) => None,
        }
    }

    /// What stays of it and another with its id, as dumps overlap and events are delivered again.
    pub(super) fn merged(self, other: Self) -> Self {
        match (self, other) {
            // The same document comes again only once it is pruned.
            (Self::Dumped(first), Self::Dumped(again))
                if first.stamp.doc_id == again.stamp.doc_id =>
            {
                Self::Dumped(Dumped {
                    stamp: first.stamp,
                    ..again
                })
            }
            (Self::Finish(first), Self::Finish(again))
                if first.stamp.doc_id == again.stamp.doc_id =>
            {
                Self::Finish(Finish {
                    input: again.input,
                    error: again.error,
                    ..first
                })
            }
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

impl Payload for Fact {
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
                let loose_at = if finish.is_loose {
                    finish.stamp.created_at
                } else {
                    None
                };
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
