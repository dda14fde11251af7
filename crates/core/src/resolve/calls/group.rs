//! Which sightings are one call: those that share a link or a strong id, directly or through others, and those that pair.

use foldhash::{HashMap, HashSet};
use runlake_formats::id::Id;
use runlake_formats::rows::{Sighting, Tie, TieKind};
use smallvec::SmallVec;

use super::pair;
use crate::resolve::sets::Sets;

/// The places of the sightings of one call. Most calls have one or two.
pub(super) type Members = SmallVec<[usize; 2]>;

pub(super) struct Group {
    pub(super) members: Members,
    /// Some were matched without an id.
    pub(super) is_paired: bool,
    /// The strong ids that several calls have, among those of its members.
    pub(super) repeated_ids: Vec<Id>,
}

pub(super) fn group(sightings: &[Box<Sighting>], contested: &HashSet<Id>) -> Vec<Group> {
    let mut sets = Sets::new(sightings.len());
    let mut links = Vec::new();
    let mut ids = Vec::new();
    let mut ties = Vec::new();
    for (place, sighting) in sightings
        .iter()
        .enumerate()
        .filter(|(_, sighting)| !sighting.is_total())
    {
        links.extend(sighting.link.map(|link| (link, place)));
        ids.extend(sighting.strong_ids().map(|id| (Id::of(id), place)));
        ties.extend(
            sighting
                .ties
                .0
                .iter()
                .filter(|tie| contested.contains(&tie.scope))
                .map(|tie| (*tie, place)),
        );
    }
    for places in shared(links).into_values() {
        for place in &places {
            sets.join(places[0], *place);
        }
    }
    let mut repeated = HashMap::<usize, Vec<Id>>::default();
    for (id, places) in shared(ids) {
        let is_relays = names_several_calls(sightings, &places);
        let mut first_copies = HashMap::default();
        for place in places {
            let sighting = &sightings[place];
            // A relay's id is a weak one: it joins only true copies, and is a tie to other sources.
            let copy = is_relays.then_some((
                &sighting.source,
                &sighting.response_id,
                sighting.input,
                sighting.variant,
            ));
            sets.join(*first_copies.entry(copy).or_insert(place), place);
            if is_relays {
                repeated.entry(place).or_default().push(id);
                ties.push((
                    Tie {
                        kind: TieKind::WeakId,
                        scope: id,
                        detail: Id::default(),
                    },
                    place,
                ));
            }
        }
    }
    pair::pair(sightings, ties, &mut sets);

    let leaders = sets.leaders().filter(|place| !sightings[*place].is_total());
    let group = |leader| {
        let members: Members = sets.members(leader).collect();
        let repeated_ids = members
            .iter()
            .filter_map(|member| repeated.get(member))
            .flatten()
            .copied()
            .collect();
        Group {
            members,
            is_paired: sets.is_paired(leader),
            repeated_ids,
        }
    };
    leaders.map(group).collect()
}

/// The keys that more than one place has, each with those places.
fn shared(mut keyed: Vec<(Id, usize)>) -> HashMap<Id, Vec<usize>> {
    keyed.sort_unstable();
    let runs = keyed
        .chunk_by(|a, b| a.0 == b.0)
        .filter(|same| same.len() > 1);
    runs.map(|same| (same[0].0, same.iter().map(|(_, place)| *place).collect()))
        .collect()
}

/// Whether one source has the same id on sightings that cannot be one call.
fn names_several_calls(sightings: &[Box<Sighting>], places: &[usize]) -> bool {
    let mut known = HashMap::default();
    for sighting in places.iter().map(|place| &sightings[*place]) {
        let response = sighting.response_id.as_ref().map(Id::of);
        let input = sighting
            .input
            .filter(|count| *count > 0)
            .map(|count| Id::of(count.to_le_bytes()));
        for (field, value) in [response, input, sighting.variant].into_iter().enumerate() {
            if let Some(value) = value
                && *known.entry((&sighting.source, field)).or_insert(value) != value
            {
                return true;
            }
        }
    }
    false
}
