//! Token counts on their way from a source's convention to ours, in which input includes the cache
//! and output includes reasoning.

use std::collections::BTreeMap;

use runlake_json::json::Json;
use serde::{Deserialize, Serialize};

use crate::rows::{Flags, Sighting};
use crate::text::Text;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Tokens {
    pub(crate) input: Option<i64>,
    pub(crate) output: Option<i64>,
    pub(crate) cache_read: Option<i64>,
    pub(crate) cache_write: Option<i64>,
    pub(crate) cache_write_1h: Option<i64>,
    pub(crate) reasoning: Option<i64>,
    pub(crate) flags: Flags,
}

/// Where a record has each count. Any may be missing.
#[derive(Default)]
pub(crate) struct Counts<'a> {
    pub(crate) input: Json<'a>,
    pub(crate) output: Json<'a>,
    pub(crate) cache_read: Json<'a>,
    pub(crate) cache_write: Json<'a>,
    pub(crate) cache_write_1h: Json<'a>,
    pub(crate) reasoning: Json<'a>,
}

impl Counts<'_> {
    pub(crate) fn read(self) -> Tokens {
        let mut flags = Flags::NONE;
        // Embeddings have no output and Gemini leaves out a zero, but half a count is otherwise a gap.
        // Half of nothing is not: a flag would make a placeholder a call.
        let used = |value: Json| value.count().is_some_and(|count| count > 0);
        let lacks_input = !self.input.is_some() && used(self.output);
        let lacks_output = self.output.exists() && !self.output.is_some() && used(self.input);
        flags.set(Flags::BAD_COUNT, lacks_input || lacks_output);
        let mut count = |value: Json| {
            let count = value.count();
            if count.is_none() && value.is_some() {
                flags.set(Flags::BAD_COUNT, true);
            }
            count
        };
        Tokens {
            input: count(self.input),
            output: count(self.output),
            cache_read: count(self.cache_read),
            cache_write: count(self.cache_write),
            cache_write_1h: count(self.cache_write_1h),
            reasoning: count(self.reasoning),
            flags,
        }
    }
}

/// The value of `other_counts`: those of `counts` that are above zero.
pub(crate) fn other_counts<'n>(
    counts: impl IntoIterator<Item = (&'n str, Option<i64>)>,
) -> Option<Text> {
    let counts: BTreeMap<&str, i64> = counts
        .into_iter()
        .filter_map(|(name, count)| Some((name, count.filter(|count| *count > 0)?)))
        .collect();
    if counts.is_empty() {
        return None;
    }
    serde_json::to_string(&counts).ok().map(Text::from)
}

/// The sum of those counts that are known.
pub(crate) fn sum(a: Option<i64>, b: Option<i64>) -> Option<i64> {
    a.zip(b).map(|(a, b)| a + b).or(a).or(b)
}

impl Tokens {
    pub(crate) fn write_to(self, sighting: &mut Sighting) {
        sighting.input = self.input;
        sighting.output = self.output;
        sighting.cache_read = self.cache_read;
        sighting.cache_write = self.cache_write;
        sighting.cache_write_1h = self.cache_write_1h;
        sighting.reasoning = self.reasoning;
        sighting.flags.add(self.flags);
    }

    pub(crate) fn total(&self) -> Option<i64> {
        sum(self.input, self.output)
    }

    /// It has the flags of `self` alone.
    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            input: sum(self.input, other.input),
            output: sum(self.output, other.output),
            cache_read: sum(self.cache_read, other.cache_read),
            cache_write: sum(self.cache_write, other.cache_write),
            cache_write_1h: sum(self.cache_write_1h, other.cache_write_1h),
            reasoning: sum(self.reasoning, other.reasoning),
            flags: self.flags,
        }
    }

    /// Nothing was used, or nothing was reported.
    pub(crate) fn is_zero(&self) -> bool {
        self.total().unwrap_or(0) == 0 && !self.flags.has(Flags::BAD_COUNT)
    }

    /// For a source whose input count never includes the cache.
    pub(crate) fn with_cache_added(self) -> Self {
        Self {
            input: sum(self.input, sum(self.cache_read, self.cache_write)),
            ..self
        }
    }

    /// For a source whose output count never includes reasoning.
    pub(crate) fn with_reasoning_added(self) -> Self {
        Self {
            output: sum(self.output, self.reasoning),
            ..self
        }
    }

    /// For a call that wrote a reply. An input alone is then half its counts, unless the model only embeds.
    pub(crate) fn expecting_output(mut self, model: &str) -> Self {
        if self.input > Some(0) && self.output.is_none() && !model.contains("embed") {
            self.flags.add(Flags::BAD_COUNT);
        }
        self
    }

    /// For Gemini, whose thoughts some sources show only in their total.
    pub(crate) fn with_thoughts_of(mut self, total: Json) -> Self {
        let unexplained = total
            .count()
            .zip(self.total())
            .map(|(total, known)| total - known);
        if self.reasoning.is_none() && unexplained > Some(0) && unexplained != self.cache_read {
            self.reasoning = unexplained;
        }
        self
    }

    /// For Gemini behind another provider's shape, whose total then does not add up.
    pub(crate) fn with_hidden_thoughts(self, model: &str, total: Json) -> Self {
        if self.flags.has(Flags::TOTAL_MISMATCH) && model.contains("gemini") {
            self.with_thoughts_of(total).corrected(total)
        } else {
            self
        }
    }

    /// For a source that should include both: adds either where the counts, or the source's own total, prove it did not.
    pub(crate) fn corrected(mut self, total: Json) -> Self {
        let [input, output, reasoning] =
            [self.input, self.output, self.reasoning].map(|count| count.unwrap_or(0));
        let cache = sum(self.cache_read, self.cache_write).unwrap_or(0);
        let gap = total.count().map(|total| total - input - output);
        let explains =
            |part: i64| part > 0 && (gap == Some(part) || gap == Some(cache + reasoning));
        let add_cache = cache > input || explains(cache);
        if add_cache {
            self = self.with_cache_added();
            self.flags.set(Flags::CACHE_ADDED, true);
        }
        // A gap that the cache has just filled is not evidence about reasoning too.
        if reasoning > output || (explains(reasoning) && !(add_cache && gap == Some(cache))) {
            self = self.with_reasoning_added();
            self.flags.set(Flags::REASONING_ADDED, true);
        }
        self.checked(total)
    }

    /// Flags a disagreement with the source's own total, unless that total shares the fault just corrected.
    pub(crate) fn checked(mut self, total: Json) -> Self {
        let differs = total
            .count()
            .is_some_and(|total| Some(total) != self.total());
        let corrected =
            self.flags.has(Flags::CACHE_ADDED) || self.flags.has(Flags::REASONING_ADDED);
        self.flags.set(Flags::TOTAL_MISMATCH, differs && !corrected);
        self
    }
}
