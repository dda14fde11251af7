//! Whether the counts in a record all follow from the figures that a reader took of it.

use runlake_json::json::Parsed;

use super::names::Kind;
use super::search::Count;
use crate::rows::{Flags, Sighting};

/// The place of the first of `counts` that neither is a figure of `sighting` nor adds up from those.
pub(super) fn first_unexplained(counts: &[Count], sighting: &Sighting) -> Option<usize> {
    let figures = Figures::new(sighting);
    if counts.iter().all(|count| figures.explains(*count)) {
        return None;
    }
    let mut left =
        Vec::from_iter((0..counts.len()).filter(|place| !figures.explains(counts[*place])));
    // A source may give one figure in several parts, such as Gemini's prompt and its tools' prompts.
    let shares = distinct_sum(counts.iter().filter(|count| count.kind == Kind::Share));
    for side in [Kind::Input, Kind::Output, Kind::CacheRead] {
        let is_part = |place: usize| counts[place].kind == side;
        let parts = left.iter().filter(|place| is_part(**place));
        let sum = distinct_sum(parts.clone().map(|place| &counts[*place]));
        let with_equals = parts.fold(0_i64, |sum, place| sum.saturating_add(counts[*place].value));
        let adds_up = |value| figures.explains(Count { kind: side, value });
        if adds_up(sum) || adds_up(sum + shares) || adds_up(with_equals) {
            left.retain(|place| !is_part(*place));
        }
    }
    left.first().copied()
}

/// A record may have one usage object twice.
fn distinct_sum<'c>(counts: impl Iterator<Item = &'c Count>) -> i64 {
    let mut values = Vec::from_iter(counts.map(|count| count.value));
    values.sort_unstable();
    values.dedup();
    values
        .into_iter()
        .fold(0, i64::saturating_add)
        .min(i64::MAX / 2)
}

struct Figures<'a> {
    sighting: &'a Sighting,
    input: i64,
    output: i64,
    read: i64,
    write: i64,
    hour_write: i64,
    reasoning: i64,
    /// The counts of audio, images and video, each with its name.
    media: Vec<(String, i64)>,
}

impl<'a> Figures<'a> {
    fn new(sighting: &'a Sighting) -> Self {
        let mut media = Vec::new();
        if let Some(other) = &sighting.other_counts {
            for (name, count) in Parsed::new(other).root().entries() {
                media.extend(name.str().map(String::from).zip(count.count()));
            }
        }
        Self {
            sighting,
            input: sighting.input.unwrap_or(0),
            output: sighting.output.unwrap_or(0),
            read: sighting.cache_read.unwrap_or(0),
            write: sighting.cache_write.unwrap_or(0),
            hour_write: sighting.cache_write_1h.unwrap_or(0),
            reasoning: sighting.reasoning.unwrap_or(0),
            media,
        }
    }

    fn media_of(&self, side: &str) -> i64 {
        let own = self.media.iter().filter(|(name, _)| name.starts_with(side));
        own.map(|(_, count)| count).sum()
    }

    #[inline]
    fn explains(&self, Count { kind, value }: Count) -> bool {
        let is_total = || {
            is_whole_less_parts(
                value,
                self.input + self.output,
                [self.read, self.write, self.reasoning],
            )
        };
        match kind {
            Kind::Input | Kind::Uncached => is_whole_less_parts(
                value,
                self.input,
                [self.read, self.write, self.media_of("input")],
            ),
            Kind::Output => is_whole_less_parts(
                value,
                self.output,
                [self.reasoning, self.media_of("output"), 0],
            ),
            // A total that is wrong has its own flag.
            Kind::Total => is_total() || self.sighting.flags.has(Flags::TOTAL_MISMATCH),
            Kind::CacheRead => value == self.read,
            // A reader sets the writes to zero where a source reports the same tokens as written and as read.
            Kind::CacheWrite if self.sighting.cache_write == Some(0) => value == self.read,
            Kind::CacheWrite => is_whole_less_parts(value, self.write, [self.hour_write, 0, 0]),
            Kind::UsualWrite => value <= self.write - self.hour_write,
            Kind::HourWrite => value == self.hour_write,
            Kind::Reasoning => value == self.reasoning,
            Kind::Other => self.media.iter().any(|(_, count)| *count == value),
            Kind::Share => value <= self.input.max(self.output),
            Kind::Searches => Some(value) == self.sighting.web_searches,
            Kind::Unknown => {
                [0, self.read + self.write].contains(&(self.input + self.output - value))
            }
        }
    }
}

/// Whether `value` is `whole`, with any of `parts` left out.
fn is_whole_less_parts(value: i64, whole: i64, [a, b, c]: [i64; 3]) -> bool {
    [0, a, b, c, a + b, a + c, b + c, a + b + c].contains(&(whole - value))
}
