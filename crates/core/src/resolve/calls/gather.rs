//! Fetching the stored sightings that new ones could belong with.
//!
//! A sighting is filed under its strong ids, its link, and a *bucket* for each tie, which holds all
//! that it could pair with. Most sessions and traces are seen by one source, and then nothing can
//! pair. So the index also lists the *sides* that each tie's scope has, and buckets are read only
//! where there are several.

use foldhash::{HashMap, HashSet};

use crate::Result;
use crate::id::{Id, is_strong};
use crate::resolve::linked::Linked;
use crate::resolve::{Edit, Edits};
use crate::schema::{Sighting, Table, Tie, TieKind, Traits};
use crate::store::{Change, Finder, Row, View, index};
use crate::time::MICROS_PER_HOUR;

/// The side of a session's own totals. With it, all of the session's sightings are read.
const TOTALS_SIDE: u32 = 0;

impl Sighting {
    pub(super) fn strong_ids(&self) -> impl Iterator<Item = &str> {
        [&self.response_id, &self.request_id]
            .into_iter()
            .filter_map(|id| id.as_deref())
            .filter(|id| is_strong(id))
    }

    pub(super) fn is_total(&self) -> bool {
        self.traits.has(Traits::SUBTOTAL.and(Traits::RUNNING_TOTAL))
    }

    /// Sightings on the same side of a tie never pair by it.
    pub(super) fn side(&self, tie: &Tie) -> u32 {
        let side = match tie.kind {
            _ if self.is_total() => return TOTALS_SIDE,
            TieKind::Overlap => tie.detail,
            _ => Id::of(&*self.source),
        };
        (side.prefix() as u32).max(TOTALS_SIDE + 1)
    }

    /// What it shares with every sighting that it could pair with by `tie`.
    pub(super) fn buckets(&self, tie: &Tie) -> impl Iterator<Item = Id> + use<> {
        let mut scope = tie.scope.and([tie.kind as u8]);
        if self.has_failed() {
            scope = scope.and("failed");
        }
        let bucket = match tie.kind {
            TieKind::Overlap | TieKind::BareSequel | TieKind::During => scope,
            TieKind::Restatement | TieKind::Sequel | TieKind::Echo => scope.and_id(tie.detail),
            TieKind::WeakId | TieKind::Session | TieKind::Concurrent => {
                scope.and_numbers([self.input, self.output.filter(|count| *count > 0)])
            }
        };
        // A process lives long and may repeat one request. Spans that overlap share an hour.
        let hours = match self
            .times()
            .filter(|_| matches!(tie.kind, TieKind::Concurrent | TieKind::During))
        {
            Some((start, end)) => {
                let first = start.div_euclid(MICROS_PER_HOUR);
                first..=end.div_euclid(MICROS_PER_HOUR).min(first + 24)
            }
            None => 0..=0,
        };
        hours.map(move |hour| bucket.and(hour.to_le_bytes()))
    }

    /// The keys that join it to others outright.
    fn join_keys(&self) -> impl Iterator<Item = Id> {
        // A link may be the id of a sighting, and a key must not be.
        self.strong_ids()
            .map(Id::of)
            .chain(self.link)
            .map(|key| key.and("joins"))
    }
}

impl Row for Sighting {
    fn id(&self) -> Id {
        self.id
    }

    fn keys(&self) -> Vec<Id> {
        let mut keys: Vec<Id> = self.join_keys().collect();
        for tie in &self.ties.0 {
            keys.extend(self.buckets(tie));
            if tie.is_to_own_session() {
                keys.push(tie.scope);
            }
        }
        keys
    }

    fn marks(&self) -> Vec<u128> {
        self.ties
            .0
            .iter()
            .map(|tie| index::entry(Table::Ties, tie.scope, self.side(tie)))
            .collect()
    }
}

impl Linked for Sighting {
    fn links(&self, mut add: impl FnMut(Id)) {
        add(self.id);
        self.join_keys().for_each(&mut add);
        for tie in &self.ties.0 {
            // A session's totals bear on all its buckets.
            if tie.kind == TieKind::Session {
                add(tie.scope);
            } else {
                self.buckets(tie).for_each(&mut add);
            }
        }
    }
}

#[expect(
    clippy::vec_box,
    reason = "a sighting is large, and stays in the box that its reader made"
)]
pub(super) struct Gathered {
    /// As they are to be. With any sighting, all that it belongs or belonged with are here.
    pub(super) sightings: Vec<Box<Sighting>>,
    pub(super) is_edited: Vec<bool>,
    /// The stored versions of those that are edited or removed.
    pub(super) replaced: Vec<Box<Sighting>>,
    /// The scopes that have several sides.
    pub(super) contested: HashSet<Id>,
}

/// The sides that each scope is known to have.
#[derive(Default)]
struct Sides {
    first: HashMap<Id, u32>,
    contested: HashSet<Id>,
    totalled: HashSet<Id>,
}

impl Sides {
    fn add(&mut self, scope: Id, side: u32) {
        if *self.first.entry(scope).or_insert(side) != side {
            self.contested.insert(scope);
        }
        if side == TOTALS_SIDE {
            self.totalled.insert(scope);
        }
    }

    /// The keys under which the store may have sightings that belong with any of `sightings`.
    fn keys<'s>(
        &mut self,
        view: &View,
        sightings: impl Iterator<Item = &'s Sighting> + Clone,
    ) -> Result<Vec<Id>> {
        let mut unasked = Vec::new();
        for sighting in sightings.clone() {
            for tie in &sighting.ties.0 {
                if !self.first.contains_key(&tie.scope) {
                    unasked.push(tie.scope);
                }
                self.add(tie.scope, sighting.side(tie));
            }
        }
        if view.count(Table::Sightings) == 0 {
            return Ok(Vec::new());
        }
        for (scope, side) in view.lookup(Table::Ties, unasked)? {
            self.add(scope, side);
        }
        let mut keys = Vec::new();
        for sighting in sightings {
            keys.extend(sighting.join_keys());
            for tie in &sighting.ties.0 {
                if self.totalled.contains(&tie.scope) && tie.is_to_own_session() {
                    keys.push(tie.scope);
                }
                if self.contested.contains(&tie.scope) {
                    keys.extend(sighting.buckets(tie));
                }
            }
        }
        Ok(keys)
    }
}

pub(super) fn gather(view: &View, edits: Edits<Sighting>) -> Result<Gathered> {
    let mut finder = Finder::<Sighting>::new(view);
    let stored = finder.find(edits.0.keys().copied())?;
    let mut stored: HashMap<Id, Box<Sighting>> = stored
        .into_iter()
        .map(|sighting| (sighting.id, sighting.into()))
        .collect();
    let mut sightings = Vec::with_capacity(edits.0.len());
    let mut replaced = Vec::new();
    let mut unchanged = Vec::new();
    for (id, edit) in edits.0 {
        let old = stored.remove(&id);
        let mut new = Edit::applied_to(edit, old.as_deref());
        if let (Some(old), Some(new)) = (&old, &mut new) {
            new.call = old.call;
        }
        if new == old {
            unchanged.push(id);
        } else {
            sightings.extend(new);
            replaced.extend(old);
        }
    }
    let mut is_edited = vec![true; sightings.len()];

    // A copy that adds nothing leads nowhere, but it may still be reached from one that does.
    finder.forget(unchanged);
    let mut sides = Sides::default();
    let mut keys = sides.keys(view, sightings.iter().chain(&replaced).map(Box::as_ref))?;
    while !keys.is_empty() {
        let found = finder.find(keys)?;
        keys = sides.keys(view, found.iter())?;
        sightings.extend(found.into_iter().map(Box::new));
    }
    is_edited.resize(sightings.len(), false);
    Ok(Gathered {
        sightings,
        is_edited,
        replaced,
        contested: sides.contested,
    })
}
