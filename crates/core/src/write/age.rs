//! How old a record is. One without a time is as old as its neighbours in the log, and none is younger than its arrival.

use arrow::array::RecordBatch;
use runlake_formats::rows::{Document, Reject};
use runlake_formats::text::Text;
use runlake_json::json::Parsed;
use runlake_json::time::{Time, earliest};
use runlake_store::Result;
use runlake_store::schema::column;

/// The columns of `documents` that tell which are due.
pub(crate) const COLUMNS: [&str; 5] = ["doc_id", "log", "created_at", "ingested_at", "pruned_at"];
/// The fields in which a damaged record may still show its time.
const TIME_FIELDS: [&str; 5] = ["timestamp", "time", "ts", "created", "created_at"];

/// The rows of `documents` that have their text, and are from before `until`.
pub(crate) fn due(documents: &RecordBatch, until: Time) -> Result<Vec<usize>> {
    let mut times = column::<Option<Time>>(documents, "created_at")?;
    let mut rest = &mut times[..];
    for log in column::<Text>(documents, "log")?.chunk_by(Text::eq) {
        let of_log = rest.split_off_mut(..log.len()).unwrap_or_default();
        // The next time that the log shows, and for its last records the one before them.
        let mut next = of_log.iter().rev().find_map(|time| *time);
        for time in of_log.iter_mut().rev() {
            next = time.or(next);
            *time = next;
        }
    }
    let arrivals = column::<Option<Time>>(documents, "ingested_at")?;
    let pruned = column::<Option<Time>>(documents, "pruned_at")?;
    let is_due =
        |row: &usize| pruned[*row].is_none() && earliest(times[*row], arrivals[*row]) < Some(until);
    Ok((0..times.len()).filter(is_due).collect())
}

/// Sets `logged_at` of new rejects, which came with `documents`.
pub(crate) fn date_rejects(rejects: &mut [Reject], documents: &[Document]) {
    if rejects.is_empty() {
        return;
    }
    let mut times = foldhash::HashMap::<&str, Vec<(i64, Time)>>::default();
    for document in documents {
        let time = document.created_at.map(|time| (document.position, time));
        times.entry(&document.source).or_default().extend(time);
    }
    let now = Time::now();
    for reject in rejects
        .iter_mut()
        .filter(|reject| reject.logged_at.is_none())
    {
        let beside = times.get(&*reject.source).and_then(|times| {
            let next = times.partition_point(|(position, _)| *position < reject.position);
            times.get(next).or(times.last())
        });
        let time = own_time(&reject.bytes).or(beside.map(|(_, time)| *time));
        reject.logged_at = earliest(time, Some(now));
    }
}

fn own_time(bytes: &[u8]) -> Option<Time> {
    TIME_FIELDS.iter().find_map(|field| {
        let name = format!("\"{field}\":");
        let rest = &bytes[memchr::memmem::find(bytes, name.as_bytes())? + name.len()..];
        let value = &rest[..memchr::memchr2(b',', b'}', rest)?];
        Parsed::new(str::from_utf8(value).ok()?.trim())
            .root()
            .time()
    })
}
