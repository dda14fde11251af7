//! Finding the records that repeat an earlier one, once all have been read.

use foldhash::{HashSet, HashSetExt};
use runlake_formats::id::Id;
use runlake_formats::reader::ReadStats;
use runlake_formats::text::Text;
use runlake_store::Result;

use super::parted::{Parted, map_parts};

/// What the summary of an ingest says of some records. It has to leave the repeats out.
#[derive(Default)]
pub(super) struct Notes {
    /// Each format, with the first record of a stretch that has it.
    pub(super) formats: Vec<(u32, Text)>,
    /// The records that have counts which no reader took.
    pub(super) unread: Vec<u32>,
}

/// The id of each record of a parcel, with the record's number in the bits that an id leaves free.
pub(super) type RecordIds = Parted<16>;

pub(super) fn record_ids(ids: &[Id]) -> RecordIds {
    let entry =
        |(id, record): (&Id, u32)| (id.prefix(), (id.bits() | u128::from(record)).to_le_bytes());
    Parted::new(ids.iter().zip(0..).map(entry))
}

/// For each parcel, the numbers of its records that are repeats, in order.
pub(super) fn find(parcels: &[RecordIds]) -> Result<Vec<Vec<u32>>> {
    let in_part = |part| {
        let count = parcels.iter().map(|ids| ids.count(part)).sum();
        let mut seen = HashSet::with_capacity(count);
        let mut repeats = Vec::new();
        for (ids, parcel) in parcels.iter().zip(0_u32..) {
            ids.for_each(part, |bytes| {
                let entry = u128::from_le_bytes(*bytes);
                if !seen.insert(Id::from_bits(entry)) {
                    repeats.push((parcel, entry as u32));
                }
            })?;
        }
        Ok(repeats)
    };
    let mut repeats = vec![Vec::new(); parcels.len()];
    for (parcel, record) in map_parts(in_part)?.into_iter().flatten() {
        repeats[parcel as usize].push(record);
    }
    for of_parcel in &mut repeats {
        of_parcel.sort_unstable();
    }
    Ok(repeats)
}

/// Takes the `repeats` of a parcel out of `stats`, which has all its records.
pub(super) fn discount(repeats: &[u32], notes: &Notes, stats: &mut ReadStats) {
    for record in repeats {
        let after = notes.formats.partition_point(|(first, _)| first <= record);
        if let Some(records) = stats.records.get_mut(&notes.formats[after - 1].1) {
            *records -= 1;
        }
        if notes.unread.binary_search(record).is_ok() {
            stats.unread -= 1;
        }
    }
}
