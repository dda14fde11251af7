//! Matching sightings that share no id, one to one.
//!
//! The ties are taken from the surest kind to the least sure. In each bucket, sightings come in
//! order of time, and each joins the earliest call that waits there and that it fits.

use std::collections::{BTreeMap, VecDeque};

use indexmap::IndexMap;
use runlake_formats::id::{Id, is_strong};
use runlake_formats::rows::{
    Claim, RECENT_MICROS, SEQUEL_MICROS, Sighting, Tie, TieKind, Traits, Trust,
};

use crate::resolve::sets::Sets;

/// How many queues, and how many calls in each, a sighting is tried with. It keeps a crowded bucket linear.
const TRIES: usize = 64;

pub(super) fn pair(sightings: &[Box<Sighting>], ties: Vec<(Tie, usize)>, sets: &mut Sets) {
    let mut buckets = BTreeMap::<(TieKind, Id), Vec<usize>>::new();
    for (tie, place) in ties {
        for bucket in sightings[place].buckets(&tie) {
            buckets.entry((tie.kind, bucket)).or_default().push(place);
        }
    }
    for ((kind, _), mut places) in buckets.into_iter().filter(|(_, places)| places.len() > 1) {
        // A history sorts just before those that go further back.
        let history = |sighting: &'_ Sighting| {
            if kind == TieKind::Overlap {
                sighting.follows.clone()
            } else {
                None
            }
        };
        places.sort_by_cached_key(|place| {
            (
                history(&sightings[*place]),
                sightings[*place].times(),
                sightings[*place].id,
            )
        });
        Bucket {
            kind,
            sightings,
            sets,
            waiting: IndexMap::new(),
        }
        .pair(&places);
    }
}

/// One source may add a date or a route to the name.
fn may_be_one_model(first: &Sighting, second: &Sighting) -> bool {
    match (&first.model, &second.model) {
        (Some(first), Some(second)) => first.contains(&**second) || second.contains(&**first),
        _ => true,
    }
}

struct Bucket<'a> {
    kind: TieKind,
    sightings: &'a [Box<Sighting>],
    sets: &'a mut Sets,
    /// The calls so far, each by one of its sightings, queued by the sides that they have.
    waiting: IndexMap<Vec<Id>, VecDeque<usize>>,
}

impl Bucket<'_> {
    fn pair(&mut self, places: &[usize]) {
        let mut seen = foldhash::HashSet::default();
        for &place in places {
            if !seen.insert(self.sets.leader(place)) || self.needs_nothing(place) {
                continue;
            }
            if let Some(partner) = self.take_partner(place) {
                let is_inferred = self.is_inferred(partner, place);
                self.sets.join(partner, place);
                if is_inferred {
                    self.sets.mark_paired(place);
                }
            }
            let sides = self.sides(place);
            self.waiting.entry(sides).or_default().push_back(place);
        }
    }

    fn call(&self, place: usize) -> impl Iterator<Item = &Sighting> {
        self.sets
            .members(place)
            .map(|member| &*self.sightings[member])
    }

    fn is_sequel(&self) -> bool {
        matches!(self.kind, TieKind::Sequel | TieKind::BareSequel)
    }

    /// A call takes at most one partner from each side. For a sequel, the sides are its start and its end.
    /// Any number of records may share a declared id, so those have no sides.
    fn sides(&self, place: usize) -> Vec<Id> {
        let mut sides = Vec::new();
        for sighting in self.call(place) {
            if self.is_sequel() {
                let ends = [(Traits::HAS_START, "start"), (Traits::HAS_END, "end")];
                sides.extend(
                    ends.iter()
                        .filter(|(end, _)| sighting.traits.has(*end))
                        .map(|(_, name)| Id::of(name)),
                );
            } else if matches!(self.kind, TieKind::Overlap | TieKind::Unnamed) {
                sides.extend(
                    sighting
                        .ties
                        .0
                        .iter()
                        .filter(|tie| tie.kind == self.kind)
                        .map(|tie| tie.detail),
                );
            } else if self.kind != TieKind::Recent {
                sides.push(Id::of(&*sighting.source));
            }
        }
        sides.sort_unstable();
        sides.dedup();
        sides
    }

    fn needs_nothing(&self, place: usize) -> bool {
        self.is_sequel() && self.sides(place).len() == 2
    }

    /// Removes from the queues the earliest call that the one at `place` fits.
    fn take_partner(&mut self, place: usize) -> Option<usize> {
        let sides = self.sides(place);
        let mut best = None;
        for queue in (0..self.waiting.len()).rev().take(TRIES) {
            while self.waiting[queue]
                .front()
                .is_some_and(|first| self.is_over(*first, place))
            {
                self.waiting[queue].pop_front();
            }
            let (taken, calls) = self.waiting.get_index(queue)?;
            if taken.iter().any(|side| sides.contains(side)) {
                continue;
            }
            if let Some(index) = calls
                .iter()
                .take(TRIES)
                .position(|other| self.fits(*other, place))
            {
                let other = &self.sightings[calls[index]];
                let found = (other.times(), other.id, queue, index);
                best = Some(best.map_or(found, |best| found.min(best)));
            }
        }
        let (_, _, queue, index) = best?;
        self.waiting[queue].remove(index)
    }

    /// Whether the call at `earlier` ended too long before the one at `later` began, and so before all that follow.
    fn is_over(&self, earlier: usize, later: usize) -> bool {
        let slack = match self.kind {
            TieKind::Concurrent | TieKind::WeakId | TieKind::During | TieKind::Unnamed => 0,
            TieKind::Sequel | TieKind::BareSequel => SEQUEL_MICROS,
            TieKind::Recent => RECENT_MICROS,
            TieKind::Overlap | TieKind::Restatement | TieKind::Session | TieKind::Echo => {
                return false;
            }
        };
        let times = self.sightings[earlier]
            .times()
            .zip(self.sightings[later].times());
        times.is_some_and(|((_, end), (start, _))| end + slack < start)
    }

    fn fits(&self, earlier: usize, later: usize) -> bool {
        let first = &self.sightings[earlier];
        let second = &self.sightings[later];
        let holds = match self.kind {
            // The shorter history is that of a log that begins later.
            TieKind::Overlap => second
                .follows
                .as_deref()
                .unwrap_or("")
                .starts_with(first.follows.as_deref().unwrap_or("")),
            TieKind::Concurrent | TieKind::During => {
                first.times().is_some() && second.times().is_some()
            }
            // Without counts, only the times can show that two are one.
            TieKind::Session if first.has_failed() => first
                .times()
                .zip(second.times())
                .is_some_and(|((_, end), (start, _))| start <= end),
            TieKind::Session => first.total().is_some(),
            TieKind::Sequel | TieKind::BareSequel => {
                let starts_later = first.times().is_some()
                    && self
                        .call(later)
                        .any(|one| one.traits.has(Traits::HAS_START));
                !starts_later || first.times() == second.times()
            }
            TieKind::Unnamed => may_be_one_model(first, second),
            TieKind::Recent => {
                let mut inputs = self.call(earlier).filter_map(|one| one.input);
                may_be_one_model(first, second)
                    && inputs.all(|input| {
                        input == 0 || second.input.is_none_or(|own| own == 0 || own == input)
                    })
            }
            TieKind::Restatement | TieKind::WeakId | TieKind::Echo => true,
        };
        holds && !self.is_over(earlier, later) && !self.have_other_ids(earlier, later)
    }

    /// Two ids from one issuer name two calls. A gateway's id beside the provider's proves nothing.
    fn have_other_ids(&self, first: usize, second: usize) -> bool {
        fn issuer(id: &str) -> &str {
            id.split_once(['_', '-'])
                .filter(|(prefix, _)| prefix.bytes().all(|byte| byte.is_ascii_alphabetic()))
                .map_or("", |(prefix, _)| prefix)
        }
        let differ = |a: &Option<String>, b: &Option<String>| match (a, b) {
            (Some(a), Some(b)) => a != b && is_strong(a) && is_strong(b) && issuer(a) == issuer(b),
            _ => false,
        };
        self.call(first).any(|a| {
            self.call(second).any(|b| {
                differ(&a.response_id, &b.response_id) || differ(&a.request_id, &b.request_id)
            })
        })
    }

    /// Whether the match is worth a flag. A restatement adds no call, and an agent's own file is known to say things twice.
    fn is_inferred(&self, first: usize, second: usize) -> bool {
        let is_witness = |place| {
            self.call(place)
                .any(|sighting| sighting.trust != Trust::Hearsay)
        };
        let first_doc = &self.sightings[first];
        let second_doc = &self.sightings[second];
        let is_one_file = self.kind == TieKind::Session
            && first_doc.format == second_doc.format
            && first_doc.claim.max(second_doc.claim) <= Claim::Copy;
        is_witness(first) && is_witness(second) && !is_one_file && self.kind != TieKind::Recent
    }
}
