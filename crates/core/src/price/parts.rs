//! The parts of a call that have rates of their own.

use runlake_formats::rows::Call;

/// A call's tokens, each in exactly one part; or, as `Parts<f64>`, the rate of each part.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Parts<T = i64> {
    /// Input that was neither read from a cache nor written to one.
    pub(super) fresh: T,
    pub(super) cache_read: T,
    /// Cache writes of the usual lifetime.
    pub(super) cache_write: T,
    pub(super) cache_write_1h: T,
    /// Output that is not reasoning.
    pub(super) answer: T,
    pub(super) reasoning: T,
}

impl<T> Parts<T> {
    /// The parts that `value` gives for the numbers 0 to 5, in the order of the fields.
    pub(super) fn from_fn(value: impl FnMut(usize) -> T) -> Self {
        let [
            fresh,
            cache_read,
            cache_write,
            cache_write_1h,
            answer,
            reasoning,
        ] = std::array::from_fn(value);
        Self {
            fresh,
            cache_read,
            cache_write,
            cache_write_1h,
            answer,
            reasoning,
        }
    }
}

impl Parts {
    /// `None` if the input is unknown, or smaller than the cache in it.
    pub(super) fn from_call(call: &Call) -> Option<Self> {
        let cache_read = call.cache_read_tokens.unwrap_or(0);
        let written = call.cache_write_tokens.unwrap_or(0);
        let cache_write_1h = call.cache_write_1h_tokens.unwrap_or(0).min(written);
        let output = call.output_tokens.unwrap_or(0);
        let reasoning = call.reasoning_tokens.unwrap_or(0).min(output);
        let fresh = call.input_tokens? - cache_read - written;
        (fresh >= 0).then_some(Self {
            fresh,
            cache_read,
            cache_write: written - cache_write_1h,
            cache_write_1h,
            answer: output - reasoning,
            reasoning,
        })
    }

    pub(super) fn input(self) -> i64 {
        self.fresh + self.cache_read + self.cache_write + self.cache_write_1h
    }
}
