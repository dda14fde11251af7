//! What a sighting is, and how it can pair with another that shares no id.

use serde::{Deserialize, Serialize};

use crate::id::Id;

/// What kind of report a sighting is. The bits are part of the stored format.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traits(pub i64);

impl Traits {
    /// The output count may be from before the end of the stream.
    pub const UNFINISHED: Self = Self(1);
    /// It holds the first record of its call.
    pub const HAS_START: Self = Self(2);
    /// It holds the last record of its call.
    pub const HAS_END: Self = Self(4);
    /// It is no call, but the sum of some of its session's calls of one model.
    pub const SUBTOTAL: Self = Self(8);
    /// It is no call, but the sum of all its session's calls of one model so far.
    pub(crate) const RUNNING_TOTAL: Self = Self(16);
    /// The request failed, and has no counts.
    pub(crate) const FAILED: Self = Self(32);
    /// It is a running total that ends a sitting. What no source saw of each sitting is a row of its own.
    pub const ENDS_SITTING: Self = Self(64);

    /// Whether it has any of `traits`.
    pub fn has(self, traits: Self) -> bool {
        self.0 & traits.0 != 0
    }

    pub fn add(&mut self, traits: Self) {
        self.0 |= traits.0;
    }

    /// Those of its traits that are among `traits`.
    pub fn among(self, traits: Self) -> Self {
        Self(self.0 & traits.0)
    }

    pub const fn and(self, traits: Self) -> Self {
        Self(self.0 | traits.0)
    }
}

/// The longest time between two records of one call.
pub const SEQUEL_MICROS: i64 = 120_000_000;

/// The longest time between two records that share a declared id, if that id is weak.
pub const RECENT_MICROS: i64 = 600_000_000;

/// What two sightings must have in common to pair, from the surest kind to the least sure.
/// The numbers are part of the stored format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum TieKind {
    /// The same record after the same records, in two logs.
    Overlap = 1,
    /// The same `detail`, by which one restates the other.
    Restatement = 2,
    /// A weak id, equal counts, and times that overlap if both have any.
    WeakId = 3,
    /// A session or thread, and equal counts.
    Session = 4,
    /// A trace or process, equal counts, and times that overlap.
    Concurrent = 5,
    /// The same `detail`, in two pieces of one call's records that a cut parted.
    Sequel = 6,
    /// Nothing but that one lacks its end and the other its start.
    BareSequel = 7,
    /// The same `detail`, in the end of a call that found no start, and in a whole call.
    Echo = 8,
    /// A session and model, and times that overlap, where one side has no counts to compare.
    During = 9,
    /// Equal counts and models, in a provider's response without an id and in a span. The `detail` says which it is.
    Unnamed = 10,
    /// A weak id that the user has declared, the same input where both have one, and times that lie close together.
    Recent = 11,
}

impl TieKind {
    pub fn from_number(number: i64) -> Option<Self> {
        use TieKind::*;
        let kinds = [
            Overlap,
            Restatement,
            WeakId,
            Session,
            Concurrent,
            Sequel,
            BareSequel,
            Echo,
            During,
            Unnamed,
            Recent,
        ];
        kinds.into_iter().find(|kind| *kind as i64 == number)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tie {
    pub kind: TieKind,
    /// The session, trace or other setting.
    pub scope: Id,
    /// For the kinds that compare one, the value that must be equal. For an overlap, the log.
    pub detail: Id,
}

impl Tie {
    /// The `detail` of a tie to a session that has only a copy of the call, whose totals leave it out.
    pub const COPY: Id = Id::from_bits(u128::MAX);

    /// Whether it is to the session that the call is credited to.
    pub fn is_to_own_session(&self) -> bool {
        self.kind == TieKind::Session && self.detail != Self::COPY
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Ties(pub Vec<Tie>);

impl Ties {
    pub fn add(&mut self, kind: TieKind, scope: Id, detail: Id) {
        self.0.push(Tie {
            kind,
            scope,
            detail,
        });
    }

    /// Each tie as the number of its kind, its scope and its detail.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.0.len() * (1 + 2 * Id::BYTES));
        for tie in &self.0 {
            bytes.push(tie.kind as u8);
            bytes.extend(tie.scope.to_bytes());
            bytes.extend(tie.detail.to_bytes());
        }
        bytes
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let tie = |bytes: &[u8]| {
            Some(Tie {
                kind: TieKind::from_number(bytes[0].into())?,
                scope: Id::from_bytes(bytes.get(1..)?.first_chunk()?),
                detail: Id::from_bytes(bytes.last_chunk()?),
            })
        };
        bytes
            .chunks(1 + 2 * Id::BYTES)
            .map(tie)
            .collect::<Option<_>>()
            .map(Self)
    }
}
