//! What a call's dollars paid for.

use std::ops::{Add, Mul};

use runlake_formats::rows::Money;

use super::parts::Parts;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Dollars {
    /// Input that was neither read from a cache nor written to one.
    pub(super) input: f64,
    pub(super) cache_read: f64,
    pub(super) cache_write: f64,
    pub(super) output: f64,
    /// Searches, and what is charged for each request.
    pub(super) other: f64,
}

impl Dollars {
    pub(super) fn of_tokens(parts: Parts, rates: Parts<f64>) -> Self {
        Self {
            input: parts.fresh as f64 * rates.fresh,
            cache_read: parts.cache_read as f64 * rates.cache_read,
            cache_write: parts.cache_write as f64 * rates.cache_write
                + parts.cache_write_1h as f64 * rates.cache_write_1h,
            output: parts.answer as f64 * rates.answer + parts.reasoning as f64 * rates.reasoning,
            other: 0.0,
        }
    }

    pub(super) fn of_other(other: f64) -> Self {
        Self {
            other,
            ..Self::default()
        }
    }

    pub(super) fn sum(self) -> f64 {
        self.input + self.cache_read + self.cache_write + self.output + self.other
    }

    /// The same proportions of `total`.
    pub(super) fn scaled_to(self, total: f64) -> Self {
        if self.sum() > 0.0 {
            self * (total / self.sum())
        } else {
            Self::of_other(total)
        }
    }

    /// The same proportions of `cost`, in the order of the fields. They add up to it exactly.
    pub(super) fn divide(self, cost: Money) -> [Money; 5] {
        let Self {
            input,
            cache_read,
            cache_write,
            output,
            other,
        } = self.scaled_to(cost.0 as f64);
        let mut shares = [input, cache_read, cache_write, output, other]
            .map(|share| Money((share + 0.5).max(0.0) as i64));
        let rest = cost.0 - shares.iter().map(|share| share.0).sum::<i64>();
        // The largest takes what rounding has left, so that a part without tokens stays at nothing.
        if let Some(largest) = shares.iter_mut().max() {
            largest.0 += rest;
        }
        shares
    }
}

impl Add for Dollars {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self {
            input: self.input + more.input,
            cache_read: self.cache_read + more.cache_read,
            cache_write: self.cache_write + more.cache_write,
            output: self.output + more.output,
            other: self.other + more.other,
        }
    }
}

impl Mul<f64> for Dollars {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self {
            input: self.input * factor,
            cache_read: self.cache_read * factor,
            cache_write: self.cache_write * factor,
            output: self.output * factor,
            other: self.other * factor,
        }
    }
}
