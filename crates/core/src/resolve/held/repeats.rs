//! Finding the records that repeat an earlier one, once all have been read.

use foldhash::{HashSet, HashSetExt};
use runlake_formats::id::Id;
use runlake_formats::reader::ReadStats;

use super::parcel::Notes;
use super::parted::{Parted, map_parts};

/// For each parcel, the numbers of its records that are repeats, in order.
pub(super) fn find(parcels: &[Parted<(Id, u32)>]) -> Vec<Vec<u32>> {
    let in_part = |part| {
        let count = parcels.iter().map(|ids| ids.part(part).len()).sum();
        let mut seen = HashSet::with_capacity(count);
        let mut repeats = Vec::new();
        for (ids, parcel) in parcels.iter().zip(0_u32..) {
            for (id, record) in ids.part(part) {
                if !seen.insert(*id) {
                    repeats.push((parcel, *record));
                }
            }
        }
        repeats
    };
    let mut repeats = vec![Vec::new(); parcels.len()];
    for (parcel, record) in map_parts(in_part).into_iter().flatten() {
        repeats[parcel as usize].push(record);
    }
    for of_parcel in &mut repeats {
        of_parcel.sort_unstable();
    }
    repeats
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
