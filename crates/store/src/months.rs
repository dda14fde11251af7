//! Cutting rows into row groups that an export can copy without decoding them.

use chrono::Datelike;
use foldhash::HashSet;
use runlake_json::time::Time;

use crate::sealed::Files;

const MOST_MONTHS: usize = 8;

/// One group; or in a temporary store, if they have `text_bytes` enough, one for each month.
/// A store that stays keeps the order of arrival, in which a rebuild reads it.
pub fn row_groups<'r, R>(
    rows: &'r mut [R],
    time: impl Fn(&R) -> Option<Time>,
    text_bytes: impl Fn(&R) -> usize,
    files: &Files,
) -> Vec<&'r [R]> {
    let is_large = || rows.iter().map(&text_bytes).sum::<usize>() >= files.sizes.job_bytes / 4;
    if files.storage.is_temporary() && is_large() {
        let month = |row: &R| {
            let time = time(row)?.utc();
            Some((time.year(), time.month()))
        };
        let mut months = Vec::from_iter(rows.iter().map(month));
        if HashSet::from_iter(&months).len() <= MOST_MONTHS {
            if !months.is_sorted() {
                rows.sort_by_cached_key(month);
                months.sort_unstable();
            }
            let mut rest = &*rows;
            let lengths = months.chunk_by(|a, b| a == b).map(<[_]>::len);
            return lengths
                .filter_map(|length| rest.split_off(..length))
                .collect();
        }
    }
    rows.chunks(rows.len().max(1)).collect()
}
