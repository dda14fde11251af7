//! The steps of an OpenCode message. A step has the counts of a call, and its message the time and
//! model. In the oldest layout each is a file of its own.

use runlake_json::time::Time;
use serde::{Deserialize, Serialize};

use crate::facts::{Changes, FactRule, Facts, Payload, Result};
use crate::id::Id;
use crate::rows::{Flags, Sighting, with_labels};

/// Since May 2026, OpenCode's output count has left reasoning out.
const REASONING_APART: Time = Time(1_777_593_600_000_000);

#[derive(Serialize, Deserialize)]
pub(super) enum Fact {
    /// A sighting without counts, whose id is that of the message.
    Message(Box<Sighting>),
    /// Its `link` stands for its counts as they were written.
    Step { message: Id, step: Box<Sighting> },
}

impl Payload for Fact {
    fn id(&self) -> Id {
        match self {
            Self::Message(sighting) | Self::Step { step: sighting, .. } => sighting.id,
        }
    }

    fn keys(&self) -> Vec<Id> {
        match self {
            Self::Message(_) => Vec::new(),
            Self::Step { message, .. } => vec![message.and("steps")],
        }
    }
}

/// The call that `step` is. A fork copies it under new ids, so it is linked by time, model and counts.
pub(crate) fn call(message: &Sighting, step: &Sighting) -> Sighting {
    let own_time = if message.flags.has(Flags::TIME_GIVEN) {
        None
    } else {
        message.created_at
    };
    let link = step.link.zip(own_time).map(|(counts, time)| {
        counts
            .and(time.0.to_le_bytes())
            .and(message.model.as_deref().unwrap_or_default())
    });
    let mut call = Sighting {
        link,
        created_at: message.created_at,
        provider: message.provider.clone(),
        model: message.model.clone(),
        labels: with_labels(&step.labels, &message.labels),
        claim: message.claim,
        claimed_at: message.claimed_at,
        ..step.clone()
    };
    call.flags.copy(Flags::TIME_GIVEN, message.flags);
    call.flags.copy(Flags::MODEL_GIVEN, message.flags);
    if own_time >= Some(REASONING_APART) {
        call.flags.set(Flags::REASONING_ASSUMED, false);
    }
    call
}

impl FactRule for Fact {
    fn resolve(new: Vec<Self>, facts: &mut Facts<Self>, changes: &mut Changes) -> Result<()> {
        let message_of = |fact: &Fact| match fact {
            Fact::Message(message) => message.id,
            Fact::Step { message, .. } => *message,
        };
        let mut messages: Vec<Id> = new.iter().map(message_of).collect();
        messages.sort_unstable();
        messages.dedup();
        facts.load(messages.iter().flat_map(|id| [*id, id.and("steps")]))?;
        for fact in new {
            // A file that is written again has the same time, model and counts.
            if facts.get(fact.id()).is_none() {
                facts.put(fact);
            }
        }
        for message in messages {
            for id in facts.under(message.and("steps"))? {
                let Some(Fact::Step { step, .. }) = facts.get(id) else {
                    continue;
                };
                changes.sightings.replace(match facts.get(message) {
                    Some(Fact::Message(message)) => call(message, step),
                    _ => Sighting {
                        link: None,
                        ..(**step).clone()
                    },
                });
            }
        }
        Ok(())
    }

    fn texts_mut(&mut self) -> Vec<&mut Option<String>> {
        Vec::new()
    }
}
