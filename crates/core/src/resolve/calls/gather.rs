//! Fetching the stored sightings that new ones could belong with.
//!
//! A sighting is filed under its strong ids, its link, and a *bucket* for each tie, which holds all
//! that it could pair with. Most sessions and traces are seen by one source, and then nothing can
//! pair. So the index also lists the *sides* that each tie's scope has, and buckets are read only
//! where there are several.

use foldhash::{HashMap, HashSet};
use runlake_formats::id::Id;
use runlake_formats::rows::{Edit, Edits, Sighting, TOTALS_SIDE};
use runlake_store::schema::Table;
use runlake_store::{Finder, Result, View};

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
