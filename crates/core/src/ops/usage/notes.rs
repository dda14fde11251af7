//! What the token and cost table leaves out, and what in it is only a bound or an estimate.

use chrono::{DateTime, NaiveTime, Utc};
use chrono_tz::Tz;
use runlake_formats::rows::Flags;
use runlake_formats::text::counted;

use super::{Sums, UsageOptions, UsageTable, dollars};
use crate::wording::printable;

const SHOWN_MODELS: usize = 8;
/// The flags that put a total in doubt, each with what to say of its calls.
const DOUBTS: [(Flags, &str); 13] = [
    (
        Flags::REASONING_ASSUMED,
        "whose output may have held their reasoning already: an upper bound",
    ),
    (
        Flags::CACHE_UNKNOWN,
        "with no cache count, charged in full: an upper bound",
    ),
    (
        Flags::TIER_NOT_PRICED,
        "in a service tier with no known rate",
    ),
    (
        Flags::BATCH_DISCOUNT_ASSUMED,
        "in a batch with no known rate, at an assumed discount of 50%",
    ),
    (
        Flags::PROVIDER_ASSUMED,
        "through a provider with no known rate, at that of the model's maker",
    ),
    (
        Flags::BAD_COUNT,
        "with a missing or unusable count: a lower bound",
    ),
    (
        Flags::OUTPUT_PARTIAL,
        "with only the output at the start of the stream: a lower bound",
    ),
    (
        Flags::OUTPUT_ESTIMATED,
        "with an output estimated from the session's total",
    ),
    (
        Flags::PARENT_EXCEEDS,
        "below a span that reports more tokens: a lower bound",
    ),
    (
        Flags::TOTAL_MISMATCH,
        "whose source's own total is not input plus output",
    ),
    (
        Flags::TIER_RATE_ASSUMED,
        "in a service tier that the price data lacks, at the multiple that its provider states",
    ),
    (
        Flags::FORK_PARENT_MISSING,
        "in a fork whose parent is missing, and possibly copied from it: an upper bound",
    ),
    (
        Flags::AGGREGATE,
        "known only from the total of an agent or session, and possibly several",
    ),
];

impl UsageTable {
    /// What the totals leave out, and what makes them a bound or an estimate, a sentence each.
    pub fn notes(&self) -> Vec<String> {
        let total = self.total();
        let gaps = [
            (
                total.unpriced,
                "unpriced (no rate for the model, or no counts), and left out of the cost",
            ),
            (
                total.uncounted,
                "uncounted (the source gave no token counts)",
            ),
            (
                total.timeless,
                "without a time, at the rates of the price data's date",
            ),
            (
                self.left_out,
                "without a time, and left out by the time range",
            ),
        ];
        let mut notes = Vec::new();
        for (calls, gap) in gaps.into_iter().filter(|(calls, _)| *calls > 0) {
            notes.push(format!("{} {gap}", counted(calls, "call")));
        }
        if !self.unpriced_models.is_empty() {
            let mut names: Vec<_> = self
                .unpriced_models
                .iter()
                .take(SHOWN_MODELS)
                .map(|model| printable(model))
                .collect();
            if self.unpriced_models.len() > SHOWN_MODELS {
                names.push("others".into());
            }
            notes.push(format!(
                "no rates for {}; try `runlake prices update`, or add your own to the settings",
                names.join(", ")
            ));
        }
        for (flag, doubt) in DOUBTS {
            let mut affected = Sums::default();
            for (_, sums) in self.by_flags.iter().filter(|(flags, _)| flags.has(flag)) {
                affected.add(sums);
            }
            if affected.calls > 0 {
                let cost = affected
                    .known_cost()
                    .map_or("unpriced".into(), |cost| dollars(cost, 4));
                notes.push(format!(
                    "{} ({cost}) {doubt} [{flag}]",
                    counted(affected.calls, "call")
                ));
            }
        }
        if self.unread > 0 {
            notes.push(unread(self.unread));
        }
        notes
    }
}

pub fn unread(records: u64) -> String {
    let verb = if records == 1 { "holds" } else { "hold" };
    format!(
        "{} {verb} token counts that were not read",
        counted(records, "record")
    )
}

/// A time as the zone's clocks show it, and midnight as its date alone.
pub(super) fn local(time: DateTime<Utc>, zone: Tz) -> String {
    let time = time.with_timezone(&zone);
    time.format(if time.time() == NaiveTime::MIN {
        "%F"
    } else {
        "%F %H:%M"
    })
    .to_string()
}

/// Which calls `options` select, in words.
pub(super) fn scope(options: &UsageOptions, zone: Tz) -> Vec<String> {
    let range = match [options.range.since, options.range.until]
        .map(|bound| bound.map(|time| local(time, zone)))
    {
        [Some(since), Some(until)] => format!("from {since} to before {until}"),
        [Some(since), None] => format!("from {since} on"),
        [None, Some(until)] => format!("before {until}"),
        [None, None] => "at any time".into(),
    };
    let key = options.key.as_ref().map(|key| format!("of the key {key}"));
    [format!("{range} ({zone})")]
        .into_iter()
        .chain(key)
        .collect()
}
