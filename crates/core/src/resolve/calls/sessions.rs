//! Holding a session's calls to the totals that its agent reports.
//!
//! The output of a headless agent may have the true counts only as totals. Whatever those have
//! beyond the calls that any source saw is added: output to the calls that were left unfinished,
//! and anything more as an aggregate row for each sitting.

use std::collections::BTreeMap;

use runlake_formats::id::Id;
use runlake_formats::rows::{Call, Flags, Money, Sighting, Tie, Traits};

use runlake_formats::text::Text;

use super::Folded;
use super::fold::fold;
use super::group::Group;

/// The figures that are summed.
#[derive(Clone, Copy, Default)]
struct Sums {
    input: i64,
    output: i64,
    cache_read: i64,
    cache_write: i64,
    cache_write_1h: i64,
    reasoning: i64,
    reported_cost: i64,
}

impl Sums {
    fn from_call(call: &Call) -> Self {
        Self {
            input: call.input_tokens.unwrap_or(0),
            output: call.output_tokens.unwrap_or(0),
            cache_read: call.cache_read_tokens.unwrap_or(0),
            cache_write: call.cache_write_tokens.unwrap_or(0),
            cache_write_1h: call.cache_write_1h_tokens.unwrap_or(0),
            reasoning: call.reasoning_tokens.unwrap_or(0),
            reported_cost: call.reported_cost_usd.unwrap_or_default().0,
        }
    }

    fn combine(self, other: Self, operation: fn(i64, i64) -> i64) -> Self {
        Self {
            input: operation(self.input, other.input),
            output: operation(self.output, other.output),
            cache_read: operation(self.cache_read, other.cache_read),
            cache_write: operation(self.cache_write, other.cache_write),
            cache_write_1h: operation(self.cache_write_1h, other.cache_write_1h),
            reasoning: operation(self.reasoning, other.reasoning),
            reported_cost: operation(self.reported_cost, other.reported_cost),
        }
    }
}

fn beyond(total: i64, seen: i64) -> i64 {
    (total - seen).max(0)
}

/// What one session reports for one model.
struct Reported {
    /// In order, a row that stands for each of its sittings, with what that used. Most sessions report only one.
    sittings: Vec<(Folded, Sums)>,
    model: Option<Text>,
    sums: Sums,
    /// The places of the calls that it covers.
    calls: Vec<usize>,
}

fn session(sighting: &Sighting) -> Option<Id> {
    sighting
        .ties
        .0
        .iter()
        .find(|tie| tie.is_to_own_session())
        .map(|tie| tie.scope)
}

pub(super) fn add_remainders(sightings: &[Box<Sighting>], calls: &mut Vec<Folded>) {
    let mut totals = BTreeMap::<_, Vec<usize>>::new();
    for (place, sighting) in sightings
        .iter()
        .enumerate()
        .filter(|(_, sighting)| sighting.is_total())
    {
        totals
            .entry((session(sighting), &sighting.model))
            .or_default()
            .push(place);
    }
    if totals.is_empty() {
        return;
    }
    let mut sessions = BTreeMap::<_, Vec<Reported>>::new();
    for ((session, _), places) in totals {
        sessions
            .entry(session)
            .or_default()
            .extend(reported(sightings, places));
    }
    for (place, folded) in calls.iter().enumerate() {
        let members = folded.members.iter().map(|member| &sightings[*member]);
        let credited = members
            .clone()
            .filter(|one| session(one).is_some())
            .min_by_key(|one| one.credit());
        let owner = credited.and_then(|one| session(one));
        let Some(reports) = credited.and_then(|_| sessions.get_mut(&owner)) else {
            continue;
        };
        // One source may know what another does not: that the totals leave the call out.
        let mut ties = members
            .filter(|one| session(one).is_none())
            .flat_map(|one| &one.ties.0);
        if ties.any(|tie| tie.detail == Tie::COPY && Some(tie.scope) == owner) {
            continue;
        }
        // A total may name the model by an alias. A call that fits none is taken for the main model's.
        let fit = |report: &&mut Reported| {
            (
                is_same_model(report.model.as_deref(), folded.call.model.as_deref()),
                report.sums.input,
            )
        };
        if let Some(report) = reports.iter_mut().max_by_key(fit) {
            report.calls.push(place);
        }
    }
    for report in sessions.into_values().flatten() {
        add_remainder(report, calls);
    }
}

fn is_same_model(first: Option<&str>, second: Option<&str>) -> bool {
    let names = first.zip(second);
    names.is_some_and(|(first, second)| first.contains(second) || second.contains(first))
}

fn reported(sightings: &[Box<Sighting>], mut places: Vec<usize>) -> Option<Reported> {
    let alone = |members: &[usize]| {
        fold(
            sightings,
            Group {
                members: members.into(),
                is_paired: false,
                repeated_ids: Vec::new(),
            },
        )
    };
    let mut subtotals = Sums::default();
    let mut running = Sums::default();
    let mut sittings = Vec::new();
    places.sort_by_key(|place| {
        (
            sightings[*place].total(),
            sightings[*place].dating(),
            sightings[*place].id,
        )
    });
    for &place in &places {
        let row = alone(&[place])?;
        let sums = Sums::from_call(&row.call);
        if sightings[place].traits.has(Traits::ENDS_SITTING) {
            sittings.push((row, sums.combine(running, beyond)));
        }
        if sightings[place].traits.has(Traits::SUBTOTAL) {
            subtotals = subtotals.combine(sums, i64::saturating_add);
        } else {
            running = running.combine(sums, i64::max);
        }
    }
    let sums = subtotals.combine(running, i64::max);
    let whole = alone(&places)?;
    let model = whole.call.model.clone();
    if sittings.len() < places.len() {
        sittings = vec![(whole, sums)];
    }
    Some(Reported {
        sittings,
        model,
        sums,
        calls: Vec::new(),
    })
}

fn add_remainder(
    Reported {
        sittings,
        sums,
        calls: covered,
        ..
    }: Reported,
    calls: &mut Vec<Folded>,
) {
    let rest = covered.iter().fold(sums, |rest, place| {
        rest.combine(Sums::from_call(&calls[*place].call), beyond)
    });
    let seen_input: i64 = covered
        .iter()
        .filter_map(|place| calls[*place].call.input_tokens)
        .sum();
    // Calls beyond the totals, such as those of a turn that is not over, stay as they are.
    if seen_input <= sums.input {
        let unfinished: Vec<usize> = covered
            .iter()
            .copied()
            .filter(|place| calls[*place].is_unfinished)
            .collect();
        for place in &unfinished {
            let flags = &mut calls[*place].call.flags;
            flags.set(Flags::OUTPUT_PARTIAL, false);
            flags.set(
                Flags::OUTPUT_ESTIMATED,
                rest.output > 0 && (unfinished.len() > 1 || rest.input > 0),
            );
        }
    }

    let order = |place: &usize| {
        (
            calls[*place].is_unfinished,
            calls[*place].call.created_at,
            calls[*place].call.call_id.clone(),
        )
    };
    let last = if rest.input == 0 {
        covered.iter().copied().max_by_key(order)
    } else {
        None
    };
    let Some(last) = last else {
        // Agents have come to log single calls only of late, so those that no source saw are taken for the earliest.
        let mut rest = rest;
        for (row, used) in sittings {
            let part = rest.combine(used, i64::min);
            rest = rest.combine(part, beyond);
            if part.input + part.output > 0 {
                calls.push(aggregate(row, part));
            }
        }
        return;
    };
    let call = &mut calls[last].call;
    call.output_tokens = Some(call.output_tokens.unwrap_or(0) + rest.output);
    if rest.reasoning > 0 {
        call.reasoning_tokens = Some(call.reasoning_tokens.unwrap_or(0) + rest.reasoning);
    }
    if rest.reported_cost > 0 {
        call.reported_cost_usd = Some(Money(
            call.reported_cost_usd.unwrap_or_default().0 + rest.reported_cost,
        ));
    }
    call.add_up();
}

fn aggregate(mut row: Folded, sums: Sums) -> Folded {
    let call = &mut row.call;
    let cache_read = sums.cache_read.min(sums.input);
    call.input_tokens = Some(sums.input);
    call.output_tokens = Some(sums.output);
    call.cache_read_tokens = Some(cache_read);
    call.cache_write_tokens = Some(sums.cache_write.min(sums.input - cache_read));
    call.cache_write_1h_tokens = call.cache_write_1h_tokens.map(|_| sums.cache_write_1h);
    call.reasoning_tokens = call.reasoning_tokens.map(|_| sums.reasoning);
    call.reported_cost_usd = (sums.reported_cost > 0).then_some(Money(sums.reported_cost));
    call.flags.set(Flags::AGGREGATE, true);
    call.add_up();
    row
}
