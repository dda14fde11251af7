//! Ids of a sighting that follow from the rest of its row. A hash does not compress, so zeros are stored in its place.

use runlake_formats::id::Id;
use runlake_formats::rows::Sighting;

use super::{Table, Value, Values};

const USUAL: Id = Id::from_bits(0);

/// Most calls are named as their only sighting names them.
fn usual_call(sighting: &Sighting) -> Option<Id> {
    let name = sighting.response_id.as_ref().or(sighting.own_id.as_ref());
    name.map(Id::of)
}

fn short(id: &Option<Id>, usual: Option<Id>) -> Option<&Id> {
    let id = id.as_ref()?;
    Some(if Some(*id) == usual { &USUAL } else { id })
}

pub(super) fn shorten<'r>(rows: &[&'r Sighting], columns: &mut [Values<'r>]) {
    for (field, values) in Table::Sightings
        .stored_schema()
        .fields()
        .iter()
        .zip(columns)
    {
        *values = match field.name().as_str() {
            "call" => Id::write_hidden(rows.iter().map(|&row| short(&row.call, usual_call(row)))),
            "link" => Id::write_hidden(rows.iter().map(|&row| short(&row.link, Some(row.id)))),
            _ => continue,
        };
    }
}

pub(super) fn complete(mut sighting: Sighting) -> Sighting {
    if sighting.call == Some(USUAL) {
        sighting.call = usual_call(&sighting);
    }
    if sighting.link == Some(USUAL) {
        sighting.link = Some(sighting.id);
    }
    sighting
}
