//! What the token and cost table leaves out, and what in it is only a bound or an estimate.

use chrono::{DateTime, NaiveTime, Utc};
use chrono_tz::Tz;
use runlake_formats::rows::Flags;
use runlake_formats::text::counted;

use super::{Sums, UsageTable};
use crate::money::dollars;
use crate::time::TimeRange;
use crate::wording::printable;

const SHOWN_MODELS: usize = 8;

#[derive(PartialEq)]
enum Reader {
    User,
    Anyone,
}

/// Which way the figures of a call may be wrong.
#[derive(Clone, Copy, PartialEq)]
enum Doubt {
    TooHigh,
    TooLow,
    Either,
    /// It is an estimate, or leaves the figures as they are.
    Neither,
}

/// The flags that put a total in doubt, each with what to say of its calls.
#[rustfmt::skip]
const DOUBTS: [(Flags, Doubt, &str); 17] = [
    (Flags::UNREAD_COUNT, Doubt::Either, "with a count that was not read"),
    (Flags::INCLUSION_ASSUMED, Doubt::TooLow, "whose source may have left out the cache or reasoning"),
    (Flags::REASONING_ASSUMED, Doubt::TooHigh, "whose output may have held their reasoning already"),
    (Flags::CACHE_UNKNOWN, Doubt::TooHigh, "with no cache count, charged in full"),
    (Flags::CACHE_WRITE_UNKNOWN, Doubt::TooLow, "whose source never counts cache writes, which cost more"),
    (Flags::CHARGE_NOT_PRICED, Doubt::TooLow, "with audio, a search or an image that has no known rate"),
    (Flags::TIER_NOT_PRICED, Doubt::Neither, "in a service tier with no known rate"),
    (Flags::BATCH_DISCOUNT_ASSUMED, Doubt::Neither, "in a batch with no known rate, at an assumed discount of 50%"),
    (Flags::PROVIDER_ASSUMED, Doubt::Neither, "through a provider with no known rate, at that of the model's maker"),
    (Flags::BAD_COUNT, Doubt::TooLow, "with a missing or unusable count"),
    (Flags::OUTPUT_PARTIAL, Doubt::TooLow, "with only the output at the start of the stream"),
    (Flags::OUTPUT_ESTIMATED, Doubt::Neither, "with an output estimated from the session's total"),
    (Flags::PARENT_EXCEEDS, Doubt::TooLow, "below a span that reports more tokens"),
    (Flags::TOTAL_MISMATCH, Doubt::Either, "whose source's own total is not input plus output"),
    (Flags::TIER_RATE_ASSUMED, Doubt::Neither, "in a service tier that the price data lacks, at the multiple that its provider states"),
    (Flags::FORK_PARENT_MISSING, Doubt::TooHigh, "in a fork whose parent is missing, and possibly copied from it"),
    (Flags::AGGREGATE, Doubt::Neither, "known only from the total of an agent or session, and possibly several; too high if those are here without their link to it"),
];

/// Whether the cost of a call with these `flags` may be too low, and whether it may be too high.
pub(crate) fn doubts(flags: Flags) -> (bool, bool) {
    let may_be = |way: Doubt| {
        DOUBTS
            .iter()
            .any(|(flag, doubt, _)| flags.has(*flag) && [way, Doubt::Either].contains(doubt))
    };
    (may_be(Doubt::TooLow), may_be(Doubt::TooHigh))
}

impl Doubt {
    /// A bound holds only if none of the other `flags` of its calls pulls the other way.
    fn beside(self, flags: Flags) -> Self {
        let opposes = |(flag, other, _): &(Flags, Self, &str)| {
            flags.has(*flag) && ![self, Self::Neither].contains(other)
        };
        if self != Self::Neither && DOUBTS.iter().any(opposes) {
            Self::Either
        } else {
            self
        }
    }

    fn words(self) -> &'static str {
        match self {
            Self::TooHigh => ": an upper bound",
            Self::TooLow => ": a lower bound",
            Self::Either => ": may be too low or too high",
            Self::Neither => "",
        }
    }
}

impl UsageTable {
    /// What the totals leave out, and what makes them a bound or an estimate, a sentence each.
    pub fn notes(&self) -> Vec<String> {
        self.notes_for(Reader::User)
    }

    /// The same for someone who does not use runlake, without commands and the names of flags.
    #[doc(hidden)]
    pub fn plain_notes(&self) -> Vec<String> {
        self.notes_for(Reader::Anyone)
    }

    fn notes_for(&self, reader: Reader) -> Vec<String> {
        let hint = |text: String| {
            if reader == Reader::User {
                text
            } else {
                String::new()
            }
        };
        let total = self.total();
        let gaps = [
            (
                total.unpriced,
                "unpriced (no rate for the model, or no counts), and left out of the cost",
            ),
            (
                total.uncounted,
                "uncounted (the source gave no token counts), so the totals are too low",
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
        if let Some(model) = &self.as_model {
            notes.push(format!("the costs are at the rates of {}, for the same counts; it may count a text otherwise, or answer at another length", printable(model)));
        }
        if !self.partial.is_empty() {
            notes.push("where a row is marked partial, the range or the data covers only part of that period".into());
        }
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
                "no rates for {}{}",
                names.join(", "),
                hint("; try `runlake prices update`, or add your own to the settings".into())
            ));
        }
        for (flag, mut doubt, cause) in DOUBTS {
            let mut affected = Sums::default();
            for (flags, sums) in self.by_flags.iter().filter(|(flags, _)| flags.has(flag)) {
                affected.add(sums);
                doubt = doubt.beside(*flags);
            }
            if flag == Flags::CACHE_UNKNOWN && self.may_lack_cache {
                doubt = Doubt::Either;
            }
            if affected.calls > 0 {
                let cost = affected
                    .known_cost()
                    .map_or("unpriced".into(), |cost| dollars(cost, 4));
                notes.push(format!(
                    "{} ({cost}) {cause}{}{}",
                    counted(affected.calls, "call"),
                    doubt.words(),
                    hint(format!(" [{flag}]"))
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
pub(crate) fn local(time: DateTime<Utc>, zone: Tz) -> String {
    let time = time.with_timezone(&zone);
    time.format(if time.time() == NaiveTime::MIN {
        "%F"
    } else {
        "%F %H:%M"
    })
    .to_string()
}

/// Which calls a range and a key select, in words.
pub(crate) fn scope(range: TimeRange, key: Option<&str>, zone: Tz) -> Vec<String> {
    let range = match [range.since, range.until].map(|bound| bound.map(|time| local(time, zone))) {
        [Some(since), Some(until)] => format!("from {since} to before {until}"),
        [Some(since), None] => format!("from {since} on"),
        [None, Some(until)] => format!("before {until}"),
        [None, None] => "at any time".into(),
    };
    let key = key.map(|key| format!("of the key {key}"));
    [format!("{range} ({zone})")]
        .into_iter()
        .chain(key)
        .collect()
}
