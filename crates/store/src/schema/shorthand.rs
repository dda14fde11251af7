//! Values of a sighting that mostly follow from the rest of its row. They would not compress, so a mark is stored in
//! their place.

use runlake_formats::id::Id;
use runlake_formats::rows::Sighting;
use runlake_json::time::Time;

use super::{Table, Value, Values};

const USUAL_ID: Id = Id::from_bits(0);
/// No record has a time that is so far in the past.
const USUAL_TIME: Time = Time(i64::MIN + 1);

/// Most calls are named as their only sighting names them.
fn usual_call(sighting: &Sighting) -> Option<Id> {
    let name = sighting.response_id.as_ref().or(sighting.own_id.as_ref());
    name.map(Id::of)
}

fn short<'r, T: PartialEq>(value: &'r Option<T>, usual: Option<T>, mark: &'r T) -> Option<&'r T> {
    value
        .as_ref()
        .map(|own| if *value == usual { mark } else { own })
}

pub(super) fn shorten<'r>(rows: &[&'r Sighting], columns: &mut [Values<'r>]) {
    let schema = Table::Sightings.stored_schema();
    for (field, values) in schema.fields().iter().zip(columns) {
        let rows = rows.iter().copied();
        *values = match field.name().as_str() {
            "call" => {
                Id::write_hidden(rows.map(|row| short(&row.call, usual_call(row), &USUAL_ID)))
            }
            "link" => Id::write_hidden(rows.map(|row| short(&row.link, Some(row.id), &USUAL_ID))),
            "claimed_at" => Time::write_hidden(
                rows.map(|row| short(&row.claimed_at, row.created_at, &USUAL_TIME)),
            ),
            _ => continue,
        };
    }
}

pub(super) fn complete(mut sighting: Sighting) -> Sighting {
    if sighting.call == Some(USUAL_ID) {
        sighting.call = usual_call(&sighting);
    }
    if sighting.link == Some(USUAL_ID) {
        sighting.link = Some(sighting.id);
    }
    if sighting.claimed_at == Some(USUAL_TIME) {
        sighting.claimed_at = sighting.created_at;
    }
    sighting
}
