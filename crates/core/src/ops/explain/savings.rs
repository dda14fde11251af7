//! What some changes would have saved. Each is worked out as if it were the only one, so they do not add up.

use runlake_json::time::MICROS_PER_HOUR;

use super::cause::{Cause, Shares};
use super::load::ModelCall;

/// The lengths that a context and a tool's result could have been held to, in tokens.
pub(super) const LONG_CONTEXT: f64 = 100_000.0;
pub(super) const LONG_RESULT: f64 = 2_000.0;

/// In billionths of a dollar.
#[derive(Clone, Copy, Default)]
pub(super) struct Savings {
    /// By reading what was sent again from a cache, and what the writes for that would have cost.
    pub(super) caching: f64,
    pub(super) first_writes: f64,
    pub(super) no_pauses: f64,
    /// By writing the cache for an hour, less what that costs more.
    pub(super) hour_cache: f64,
    pub(super) no_rewrites: f64,
    pub(super) short_contexts: f64,
    pub(super) no_repeats: f64,
}

impl Savings {
    /// `resent` is what `call` paid in full for input that it sent again and no cache had had. It came `idle`
    /// microseconds after the call before, which `is_late` for a cache.
    pub(super) fn add_call(
        &mut self,
        call: &ModelCall,
        shares: &Shares,
        resent: f64,
        idle: i64,
        is_late: bool,
    ) {
        let rates = call.cache_rates;
        if !is_late {
            self.caching += resent * (1.0 - rates.read);
            self.first_writes += (shares[Cause::Uncached] - resent).max(0.0) * (rates.write - 1.0);
        } else if rates.write <= 1.0 {
            // Such a provider caches without being asked.
            self.no_pauses += resent * (1.0 - rates.read);
        }

        let paid_rate = match call.written {
            0.0 => 1.0,
            _ if call.writes_for_an_hour => rates.hour_write,
            _ => rates.write,
        };
        let above_reads = 1.0 - rates.read / paid_rate;
        let expired = shares[Cause::CacheExpired];
        self.no_pauses += expired * above_reads;
        self.no_rewrites += shares[Cause::CacheRewritten] * above_reads;
        if call.written > 0.0 && rates.hour_write > paid_rate {
            let spared = if idle < MICROS_PER_HOUR { expired } else { 0.0 };
            let dearer = (call.paid.written - spared) * (rates.hour_write / paid_rate - 1.0);
            self.hour_cache += spared * above_reads - dearer;
        }
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.caching += other.caching;
        self.first_writes += other.first_writes;
        self.no_pauses += other.no_pauses;
        self.hour_cache += other.hour_cache;
        self.no_rewrites += other.no_rewrites;
        self.short_contexts += other.short_contexts;
        self.no_repeats += other.no_repeats;
    }
}
