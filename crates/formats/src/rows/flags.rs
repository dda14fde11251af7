//! Why a `usage` row was corrected or is uncertain.

use std::fmt;

/// A set of flags, stored as their names joined by commas.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
)]
pub struct Flags(pub u32);

macro_rules! flags {
    ($($bit:literal $constant:ident $name:literal $meaning:literal;)*) => {
        impl Flags {
            $(#[doc = $meaning] pub const $constant: Self = Self(1 << $bit);)*
            /// Each flag with its name and meaning.
            pub const ALL: &[(Self, &str, &str)] = &[$((Self::$constant, $name, $meaning)),*];
        }
    };
}

// The bits are part of the stored format: `facts` payloads hold them.
flags! {
    0 CACHE_ADDED "cache_added" "The source left the cache out of its input count; it was added.";
    1 REASONING_ADDED "reasoning_added" "The source left reasoning out of its output count; it was added.";
    2 TOTAL_MISMATCH "total_mismatch" "The source's own total is not input plus output.";
    3 AGGREGATE "aggregate" "An agent span or a session's total, with nothing counted for it. It may cover several calls.";
    4 PARENT_EXCEEDS "parent_exceeds" "A span above this one reports more tokens than the calls below it add up to.";
    5 FORK_PARENT_MISSING "fork_parent_missing" "The thread's parent is not in the store, so this call may be a copy.";
    6 FROM_TOTALS "from_totals" "The counts are the difference of two running totals.";
    7 FALLBACK "fallback" "Another model served the reply. A declined attempt that gave output is a call of its own.";
    8 RUN_UNKNOWN "run_unknown" "Several runs were open at the time, so the call is credited to none.";
    9 BAD_COUNT "bad_count" "A count was missing, negative, absurd or not a number, so the total is a lower bound.";
    10 MODEL_GIVEN "model_given" "The model is the one given at ingest.";
    11 TIME_GIVEN "time_given" "The time is the one given at ingest.";
    12 NO_TIME "no_time" "The call has no time; any price is that of the price data's own date.";
    13 BATCH_DISCOUNT_ASSUMED "batch_discount_assumed" "No batch rate is known for the date; the provider's stated 50% discount was applied.";
    14 TIER_NOT_PRICED "tier_not_priced" "No rate is known for the service tier, so the call is unpriced.";
    15 PROVIDER_ASSUMED "provider_assumed" "The named provider has no rate for the model, so its maker's was used.";
    16 PAIRED "paired" "Several sources saw the call and share no id for it; they were matched by counts and by session, trace or log.";
    17 OUTPUT_PARTIAL "output_partial" "The output count is from the start of the stream, so the total is a lower bound.";
    18 OUTPUT_ESTIMATED "output_estimated" "The output count is what its session's total leaves over. The session's sum is exact.";
    19 CACHE_UNKNOWN "cache_unknown" "The model has a cache rate and the source gives no cache count. The cost is too high if the input includes cached tokens, and too low if it leaves them out.";
    20 TIER_RATE_ASSUMED "tier_rate_assumed" "The price data lacks the service tier on that date; the multiple that the provider states was applied.";
    21 REASONING_ASSUMED "reasoning_assumed" "Reasoning was added to an output count that, at that date, may have held it already.";
    22 UNREAD_COUNT "unread_count" "The record has a count that was not read, so the figures may be too low, or the cost too high.";
    23 INCLUSION_ASSUMED "inclusion_assumed" "Nothing shows whether the source left the cache out of the input, or reasoning out of the output. If it did, the total is too low.";
    24 CACHE_WRITE_UNKNOWN "cache_write_unknown" "The source never gives cache writes, which cost more than other input, so the cost is a lower bound.";
    25 CHARGE_NOT_PRICED "charge_not_priced" "The price data has no rate for its audio, its search or the image that it generated, so the cost is a lower bound.";
}

impl Flags {
    pub const NONE: Self = Self(0);
    /// The flags that pricing sets.
    pub const PRICING: Self = Self(
        Self::NO_TIME.0
            | Self::BATCH_DISCOUNT_ASSUMED.0
            | Self::TIER_NOT_PRICED.0
            | Self::TIER_RATE_ASSUMED.0
            | Self::PROVIDER_ASSUMED.0
            | Self::CHARGE_NOT_PRICED.0,
    );

    pub fn has(self, flags: Self) -> bool {
        self.0 & flags.0 != 0
    }

    pub fn set(&mut self, flags: Self, on: bool) {
        self.0 = if on {
            self.0 | flags.0
        } else {
            self.0 & !flags.0
        };
    }

    /// Adds those of `other`.
    pub fn add(&mut self, other: Self) {
        self.0 |= other.0;
    }

    /// Takes the flags in `which` from `other`.
    pub fn copy(&mut self, which: Self, other: Self) {
        self.0 = self.0 & !which.0 | other.0 & which.0;
    }

    pub fn parse(names: &str) -> Self {
        Self(
            Self::ALL
                .iter()
                .filter(|flag| names.split(',').any(|name| name == flag.1))
                .map(|flag| flag.0.0)
                .sum(),
        )
    }
}

impl fmt::Display for Flags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::NONE {
            return Ok(());
        }
        let names: Vec<_> = Self::ALL
            .iter()
            .filter(|flag| self.has(flag.0))
            .map(|flag| flag.1)
            .collect();
        f.write_str(&names.join(","))
    }
}
