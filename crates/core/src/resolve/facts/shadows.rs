//! Tool calls that a log event reports without an id. They cannot be matched with those in the
//! agent's own files, so they count only for the times that no file of the session covers.

use serde::{Deserialize, Serialize};

use super::{Facts, Filed};
use crate::Result;
use crate::id::Id;
use crate::resolve::Changes;
use crate::schema::ToolCall;
use crate::store::{Row, View};
use crate::time::Time;

/// A session's facts are filed by periods of this length, so that a commit reads only a few.
const PERIOD_MICROS: i64 = 600_000_000;

#[derive(Serialize, Deserialize)]
pub enum Fact {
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

fn period(session: &str, time: Time) -> Id {
    Id::of("shadow")
        .and(session)
        .and(time.0.div_euclid(PERIOD_MICROS).to_le_bytes())
}

impl Fact {
    /// A session's file has a line from `time`. The event of a tool call may come a moment later.
    pub(crate) fn files(session: &str, time: Time) -> [Self; 2] {
        let until = Time(time.0 + 1_000_000);
        [time, until].map(|time| Self::Files {
            period: period(session, time),
            until,
        })
    }

    pub(crate) fn event(session: &str, time: Time, call: ToolCall) -> Self {
        Self::Event {
            period: period(session, time),
            call: call.into(),
        }
    }

    fn period(&self) -> Id {
        match self {
            Self::Files { period, .. } | Self::Event { period, .. } => *period,
        }
    }
}

impl Filed for Fact {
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

pub(in crate::resolve) fn resolve(
    view: &View,
    new: Vec<Fact>,
    changes: &mut Changes,
) -> Result<()> {
    if new.is_empty() {
        return Ok(());
    }
    let mut periods: Vec<Id> = new.iter().map(Fact::period).collect();
    periods.sort_unstable();
    periods.dedup();
    let mut facts = Facts::<Fact>::new(view);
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
    facts.save(changes)
}
