//! What a call would have cost with other counts or on other terms.

use runlake_formats::rows::Call;

use super::Pricer;

/// The tokens with which a rate is found out. They are below every long-context tier.
const TOKENS: i64 = 20_000;

/// What a token in the cache costs, as multiples of one that is not.
#[derive(Clone, Copy)]
pub(crate) struct CacheRates {
    pub(crate) read: f64,
    pub(crate) write: f64,
    pub(crate) hour_write: f64,
}

impl Pricer<'_> {
    /// In billionths of a dollar, for one token of uncached input, cache reads, cache writes, output, and cache writes
    /// for an hour. They are the standard rates of the model and provider of `call`, at its time.
    pub(crate) fn token_rates(&mut self, call: &Call) -> Option<[f64; 5]> {
        let mut priced = |cache_read_tokens, cache_write_tokens, cache_write_1h_tokens| {
            let mut probe = Call {
                provider: call.provider.clone(),
                model: call.model.clone(),
                created_at: call.created_at,
                input_tokens: Some(TOKENS),
                output_tokens: Some(TOKENS),
                cache_read_tokens,
                cache_write_tokens,
                cache_write_1h_tokens,
                ..Call::default()
            };
            self.price(&mut probe, std::iter::empty());
            probe
        };
        let all = Some(TOKENS);
        let fresh = priced(None, None, None);
        let parts = [
            fresh.input_usd?,
            priced(all, None, None).cache_read_usd?,
            priced(None, all, None).cache_write_usd?,
            fresh.output_usd?,
            priced(None, all, all).cache_write_usd?,
        ];
        Some(parts.map(|part| part.0 as f64 / TOKENS as f64))
    }

    /// Those of the model of `call`. Where it has none, a cache changes nothing.
    pub(crate) fn cache_rates(&mut self, call: &Call) -> CacheRates {
        let rates = self
            .token_rates(call)
            .filter(|[fresh, _, write, ..]| fresh * write > 0.0);
        let [fresh, read, write, _, hour_write] = rates.unwrap_or([1.0; 5]);
        CacheRates {
            read: read / fresh,
            write: write / fresh,
            hour_write: hour_write.max(write) / fresh,
        }
    }

    /// What the input and the output of a priced call would have cost without a cache, in billionths of a dollar.
    pub fn without_cache(&mut self, call: &Call) -> Option<[f64; 2]> {
        let mut cost = |call: &Call| {
            let mut call = call.clone();
            self.price(&mut call, std::iter::empty());
            Some(call.cost_usd?.0 as f64)
        };
        let stored = call.cost_usd?.0 as f64;
        let uncached = Call {
            cache_read_tokens: None,
            cache_write_tokens: None,
            cache_write_1h_tokens: None,
            ..call.clone()
        };
        let input = Call {
            output_tokens: Some(0),
            reasoning_tokens: None,
            web_searches: None,
            ..uncached.clone()
        };
        // The call may have been priced on other terms than today's.
        let scale = stored / cost(call).filter(|today| *today > 0.0)?;
        let [whole, input] = [cost(&uncached)?, cost(&input)?];
        Some([scale * input, scale * (whole - input)])
    }
}
