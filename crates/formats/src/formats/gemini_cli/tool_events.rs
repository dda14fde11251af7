//! Tool calls that a log event reports without an id. They cannot be matched with those in the
//! agent's own files, so they count only for the times that no file of the session covers.

use runlake_json::time::Time;
use serde::{Deserialize, Serialize};

use crate::facts::{Changes, FactRule, Facts, Payload, Result};
use crate::id::Id;
use crate::reader::Output;
use crate::rows::{HeldRow, Row, ToolCall};

/// A session's facts are filed by periods of this length, so that a commit reads only a few.
const PERIOD_MICROS: i64 = 600_000_000;

#[derive(Serialize, Deserialize)]
enum Fact {
    /// The session's files reach `until`.
    Files {
        period: Id,
        until: Time,
    },
    Event {
        period: Id,
        call: Box<ToolCall>,
    },
}

/// Stores have facts under this key, so its first word must stay.
fn period(session: &str, time: Time) -> Id {
    Id::of("shadow")
        .and(session)
        .and(time.0.div_euclid(PERIOD_MICROS).to_le_bytes())
}

/// Says that a session's file has a line from `time`. The event of a tool call may come a moment later.
pub(super) fn note_file_reaches(session: &str, time: Time, output: &mut Output) {
    if output.wants_rows() {
        let until = Time(time.0 + 1_000_000);
        for time in [time, until] {
            let period = period(session, time);
            output.add_fact(Fact::Files { period, until });
        }
    }
}

/// Adds a tool call that a log event reports at `time`.
pub(crate) fn add_event(session: &str, time: Time, call: ToolCall, output: &mut Output) {
    if output.wants_rows() {
        output.add_fact(Fact::Event {
            period: period(session, time),
            call: call.into(),
        });
    }
}

impl Fact {
    fn period(&self) -> Id {
        match self {
            Self::Files { period, .. } | Self::Event { period, .. } => *period,
        }
    }
}

impl Payload for Fact {
    fn id(&self) -> Id {
        match self {
            Self::Files { period, .. } => *period,
            Self::Event { call, .. } => call.id().and("event"),
        }
    }

    fn keys(&self) -> Vec<Id> {
        match self {
            Self::Files { .. } => Vec::new(),
            Self::Event { period, .. } => vec![period.and("events")],
        }
    }
}

impl FactRule for Fact {
    fn resolve(new: Vec<Self>, facts: &mut Facts<Self>, changes: &mut Changes) -> Result<()> {
        let mut periods: Vec<Id> = new.iter().map(Fact::period).collect();
        periods.sort_unstable();
        periods.dedup();
        facts.load(
            periods
                .iter()
                .flat_map(|period| [*period, period.and("events")]),
        )?;
        let reach = |fact: Option<&Fact>| match fact {
            Some(Fact::Files { until, .. }) => Some(*until),
            _ => None,
        };
        for fact in new {
            if reach(Some(&fact)) >= reach(facts.get(fact.id())) {
                facts.put(fact);
            }
        }
        for period in periods {
            let until = reach(facts.get(period));
            for id in facts.under(period.and("events"))? {
                let Some(Fact::Event { call, .. }) = facts.get(id) else {
                    continue;
                };
                if until >= call.ended_at {
                    changes.tool_calls.remove(call.id());
                } else {
                    changes.tool_calls.replace(call.clone());
                }
            }
        }
        Ok(())
    }

    fn texts_mut(&mut self) -> Vec<&mut Option<String>> {
        Vec::new()
    }

    fn row_mut(&mut self) -> Option<HeldRow<'_>> {
        match self {
            Self::Files { .. } => None,
            Self::Event { call, .. } => Some(HeldRow::ToolCall(call)),
        }
    }
}
