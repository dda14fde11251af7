//! From sightings to the rows of `usage` and `failed_calls`.
//!
//! 1. [`gather`] fetches the stored sightings that the new ones could belong with.
//! 2. [`group`] joins those that share a strong id or a link, and [`pair`] those that a tie matches.
//! 3. [`fold`] makes one call of each group, and [`sessions`] adds what a session's own total shows to be missing.
//! 4. Calls that are new or changed are priced, and each change goes to the totals of its run.
//!
//! Steps 2 and 3 are pure functions of the gathered sightings, so the order of arrival cannot matter.

mod earlier;
mod fold;
mod gather;
mod group;
mod pair;
mod sessions;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use runlake_formats::id::Id;
use runlake_formats::rows::{Call, Edits, FailedCall, Row, Sighting};
use runlake_formats::text::Text;
use runlake_store::schema::Table;
use runlake_store::{Draft, Result, View};

pub use self::earlier::EarlierPrices;
use super::Derivation;
use super::call_ids::CallIds;
use super::runs::{RunChanges, Totals};
use crate::price::{Pricer, Prices};

/// How many rows `usage` gained under each format.
#[derive(Default)]
pub struct CallsByFormat(HashMap<Text, i64>);

impl CallsByFormat {
    pub(crate) fn add(&mut self, more: impl IntoIterator<Item = (Text, i64)>) {
        for (format, calls) in more {
            *self.0.entry(format).or_default() += calls;
        }
    }
}

impl IntoIterator for CallsByFormat {
    type Item = (Text, i64);
    type IntoIter = std::collections::hash_map::IntoIter<Text, i64>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

/// A row of `usage`, with the places of its sightings among those gathered.
struct Folded {
    call: Box<Call>,
    members: group::Members,
    /// No sighting has its final output count.
    is_unfinished: bool,
}

pub(super) fn update(
    draft: &mut Draft,
    edits: Edits<Sighting>,
    derivation: Derivation,
    call_ids: &mut CallIds,
) -> Result<(RunChanges, CallsByFormat)> {
    let gather::Gathered {
        sightings,
        is_edited,
        replaced,
        contested,
    } = gather::gather(draft, edits)?;
    let groups = group::group(&sightings, &contested);
    let mut calls: Vec<Folded> = groups
        .into_par_iter()
        .filter_map(|group| fold::fold(&sightings, group))
        .collect();
    let maps = &derivation.settings.label_maps;
    let mut call_of = vec![None; sightings.len()];
    let mut failures = Edits::<FailedCall>::default();
    for sighting in sightings
        .iter()
        .chain(&replaced)
        .filter(|one| one.has_failed())
    {
        if let Some(id) = sighting.call {
            failures.remove(id);
        }
    }
    calls.retain(|folded| {
        let Some(mut failure) = folded.failure(&sightings) else {
            return true;
        };
        failure.labels = folded.settled_labels(&sightings, maps);
        for member in &folded.members {
            call_of[*member] = Some(failure.id());
        }
        failures.replace(failure);
        false
    });
    let mut changes = write_failures(draft, failures)?;
    sessions::add_remainders(&sightings, &mut calls);
    drop_erased(draft, &sightings, &mut calls)?;
    calls
        .par_iter_mut()
        .for_each(|folded| folded.call.labels = folded.settled_labels(&sightings, maps));
    let earlier = match derivation.earlier_prices {
        Some(prices) => prices.rows_for(&sightings, &calls)?,
        None => HashMap::default(),
    };

    let mut call_edits = Edits::<Call>::default();
    call_edits.reserve(calls.len());
    let stored_calls: HashSet<Id> = sightings
        .iter()
        .chain(&replaced)
        .filter_map(|sighting| sighting.call)
        .collect();
    for Folded { call, members, .. } in calls {
        let id = call.id();
        for member in members {
            call_of[member] = Some(id);
            call_ids.note(&sightings[member], Some((id, &call.call_id)));
        }
        call_edits.replace(call);
    }
    for id in stored_calls {
        if !call_edits.0.contains_key(&id) {
            call_edits.remove(id);
        }
    }

    let mut count = |sighting: &Sighting, change: i64| {
        if let Some(run_id) = &sighting.run_id {
            changes
                .entry((sighting.format.clone(), run_id.clone()))
                .or_default()
                .sightings += change;
        }
    };
    let mut sighting_edits = Edits::<Sighting>::default();
    sighting_edits.reserve(sightings.len());
    for sighting in replaced {
        count(&sighting, -1);
        call_ids.note(&sighting, None);
        sighting_edits.remove(sighting.id);
    }
    for ((mut sighting, is_edited), call) in sightings.into_iter().zip(is_edited).zip(call_of) {
        if call.is_none() {
            call_ids.note(&sighting, None);
        }
        if is_edited {
            count(&sighting, 1);
        }
        if is_edited || sighting.call != call {
            sighting.call = call;
            sighting_edits.replace(sighting);
        }
    }
    let calls = draft.beside(
        &[Table::Sightings],
        |draft| draft.apply(sighting_edits),
        |draft| write_calls(draft, call_edits, Some(&earlier), derivation, &mut changes),
    )?;
    Ok((changes, calls))
}

/// Returns by how many failed calls each run changes.
fn write_failures(draft: &mut Draft, edits: Edits<FailedCall>) -> Result<RunChanges> {
    let book = |ledger: &mut Vec<_>, old: Option<&FailedCall>, new: Option<&mut FailedCall>| {
        for (call, change) in [(old, -1), (new.as_deref(), 1)] {
            if let Some(FailedCall {
                format,
                run_id: Some(run_id),
                ..
            }) = call
            {
                ledger.push(((format.clone(), run_id.clone()), change));
            }
        }
    };
    let mut changes = RunChanges::default();
    for (run, change) in draft.update(edits.0, Vec::new, book)?.concat() {
        changes.entry(run).or_default().failures += change;
    }
    Ok(changes)
}

/// The calls, without a price, of sightings that belong with no other. `view` has none.
pub(super) fn fold_all(
    view: &View,
    edits: Edits<Sighting>,
    derivation: Derivation,
) -> Result<impl Iterator<Item = Box<Call>>> {
    let gather::Gathered {
        sightings,
        contested,
        ..
    } = gather::gather(view, edits)?;
    let groups = group::group(&sightings, &contested).into_iter();
    let folded = groups.filter_map(|group| fold::fold(&sightings, group));
    let mut calls = Vec::from_iter(folded.filter(|one| one.failure(&sightings).is_none()));
    sessions::add_remainders(&sightings, &mut calls);
    Ok(calls.into_iter().map(move |mut folded| {
        folded.call.labels = folded.settled_labels(&sightings, &derivation.settings.label_maps);
        folded.call
    }))
}

/// Prices the calls with these ids again.
pub(super) fn reprice(draft: &mut Draft, ids: &[Id], derivation: Derivation) -> Result<RunChanges> {
    let mut edits = Edits::default();
    for id in ids {
        edits.touch(*id);
    }
    let mut changes = RunChanges::default();
    write_calls(draft, edits, None, derivation, &mut changes)?;
    Ok(changes)
}

/// The ids that the call has, or would have had with fewer of its sightings.
fn possible_ids(sightings: &[Box<Sighting>], folded: &Folded) -> Vec<Id> {
    let members = folded.members.iter().map(|member| &sightings[*member]);
    let names = members.flat_map(|member| {
        member
            .strong_ids()
            .map(Id::of)
            .chain([Id::of(member.own_name())])
    });
    names.chain([folded.call.id()]).collect()
}

/// Leaves out the calls that an erasure kept from counting.
fn drop_erased(view: &View, sightings: &[Box<Sighting>], calls: &mut Vec<Folded>) -> Result<()> {
    if view.count(Table::Tombstones) > 0 {
        let ids = calls
            .iter()
            .flat_map(|folded| possible_ids(sightings, folded));
        let erased = view.present(Table::Tombstones, ids)?;
        calls.retain(|folded| {
            !possible_ids(sightings, folded)
                .iter()
                .any(|id| erased.contains(id))
        });
    }
    Ok(())
}

/// Without `earlier`, no call keeps its price.
fn write_calls(
    draft: &mut Draft,
    edits: Edits<Call>,
    earlier: Option<&HashMap<Id, Vec<Call>>>,
    derivation: Derivation,
    changes: &mut RunChanges,
) -> Result<CallsByFormat> {
    /// By format and run.
    type Ledger = HashMap<(Text, Option<Text>), Totals>;
    if edits.0.is_empty() {
        return Ok(CallsByFormat::default());
    }
    let prices = Prices::new(draft, &derivation.settings.prices)?;
    let start = || (prices.pricer(), Ledger::default());
    let settle =
        |(pricer, ledger): &mut (Pricer, Ledger), old: Option<&Call>, new: Option<&mut Call>| {
            let mut book = |call: &Call, totals| {
                ledger
                    .entry((call.format.clone(), call.run_id.clone()))
                    .or_default()
                    .add(totals)
            };
            if let Some(old) = old {
                book(old, Totals::from_call(old).negated());
            }
            if let Some(call) = new {
                let before = earlier
                    .and_then(|earlier| earlier.get(&call.id()))
                    .into_iter()
                    .flatten();
                let stored = if earlier.is_some() { old } else { None };
                pricer.price(call, before.chain(stored));
                book(call, Totals::from_call(call));
            }
        };
    let mut calls = CallsByFormat::default();
    for ((format, run_id), totals) in draft
        .update(edits.0, start, settle)?
        .into_iter()
        .flat_map(|(_, ledger)| ledger)
    {
        calls.add([(format.clone(), totals.calls)]);
        if let Some(run_id) = run_id {
            changes
                .entry((format, run_id))
                .or_default()
                .totals
                .add(totals);
        }
    }
    Ok(calls)
}
