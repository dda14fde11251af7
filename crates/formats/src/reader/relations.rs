//! How a record belongs with others that it shares no run or row with. `erase`, `prune` and `label` follow these
//! relations to find all the records of a customer.

use crate::id::{Id, is_strong};

#[derive(Default)]
pub struct Relations {
    /// The id by which other records name this one.
    pub name: Option<Id>,
    /// The id of the record or trace that this one is about, as a summary or a score is.
    pub about: Option<Id>,
    /// For records that belong together although they name no run, such as the events of a streamed response.
    pub sequence: Option<InSequence>,
    /// It is a span or a log event.
    pub is_telemetry: bool,
    /// The node of the span that it is, or was written in.
    pub span: Option<Id>,
}

impl Relations {
    /// Those of a record that others may know by `name`.
    pub(crate) fn named(name: Option<&str>) -> Self {
        Self {
            name: name.map(Id::of),
            ..Self::default()
        }
    }

    pub(crate) fn in_sequence(sequence: Option<InSequence>) -> Self {
        Self {
            sequence,
            ..Self::default()
        }
    }

    /// Says which record this one is about. An id that is not strong could name many, and is left out.
    pub(crate) fn about(self, name: Option<&str>) -> Self {
        Self {
            about: name.filter(|name| is_strong(name)).map(Id::of),
            ..self
        }
    }
}

/// How a record shows which sequence of its log it is part of.
#[derive(Clone, Copy)]
pub enum InSequence {
    Named(Id),
    /// It begins one, which has no name.
    First,
    /// It is part of the last one that began.
    Later,
}
