//! What a call costs: the user's own rates first, then the list prices of `genai-prices`.

mod list;

use std::sync::Arc;

use foldhash::HashMap;
use list::Listing;

use crate::schema::{Call, Flags, Money};
use crate::settings::Rate;
use crate::text::Text;
use crate::time::Time;

/// Noon on a day after every dated price: the time at which a call without one is priced.
const LATEST: Time = Time(7_258_161_600_000_000);
/// Providers that publish a discount of one half for batch calls.
const HALF_PRICE_BATCHES: [&str; 5] = ["openai", "anthropic", "google", "azure", "aws"];

/// A call's tokens, each in exactly one part; or, as `Parts<f64>`, the rate of each part.
#[derive(Debug, Clone, Copy, Default)]
struct Parts<T = i64> {
    /// Input that was neither read from a cache nor written to one.
    fresh: T,
    cache_read: T,
    /// Cache writes of the usual lifetime.
    cache_write: T,
    cache_write_1h: T,
    /// Output that is not reasoning.
    answer: T,
    reasoning: T,
}

impl<T> Parts<T> {
    /// The parts that `value` gives for the numbers 0 to 5, in the order of the fields.
    fn from_fn(value: impl FnMut(usize) -> T) -> Self {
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
    fn of(call: &Call) -> Option<Self> {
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

    fn input(self) -> i64 {
        self.fresh + self.cache_read + self.cache_write + self.cache_write_1h
    }

    fn cost_at(self, rates: Parts<f64>) -> f64 {
        self.fresh as f64 * rates.fresh
            + self.cache_read as f64 * rates.cache_read
            + self.cache_write as f64 * rates.cache_write
            + self.cache_write_1h as f64 * rates.cache_write_1h
            + self.answer as f64 * rates.answer
            + self.reasoning as f64 * rates.reasoning
    }
}

pub struct Pricer<'a> {
    rates: &'a [Rate],
    listings: HashMap<(Option<Text>, Text), Option<Arc<Listing>>>,
}

impl<'a> Pricer<'a> {
    pub fn new(rates: &'a [Rate]) -> Self {
        Self {
            rates,
            listings: HashMap::default(),
        }
    }

    /// Sets the call's provider, cost, price source and pricing flags. What is not known stays null.
    /// If one of the `earlier` rows was billed alike, its price stands.
    pub fn price<'c>(&mut self, call: &mut Call, mut earlier: impl Iterator<Item = &'c Call>) {
        if call.provider.is_none() {
            call.provider = self.listing(call).map(|listing| listing.provider.clone());
        }
        match earlier.find(|row| billed(row) == billed(call)) {
            Some(row) => {
                call.cost_usd = row.cost_usd;
                call.price_source = row.price_source.clone();
                call.flags.copy(Flags::PRICING, row.flags);
            }
            None => self.price_anew(call),
        }
        let may_hide_cache = call.cache_read_tokens.is_none() && call.cost_usd.is_some();
        let is_unknown = may_hide_cache && self.has_cache_rate(call);
        call.flags.set(Flags::CACHE_UNKNOWN, is_unknown);
    }

    fn has_cache_rate(&mut self, call: &Call) -> bool {
        match self.own_rate(call) {
            Some(rate) => rate.cache_read.is_some_and(|cached| cached < rate.input),
            None => self.listing(call).is_some_and(Listing::has_cache_rate),
        }
    }

    fn price_anew(&mut self, call: &mut Call) {
        call.flags.set(Flags::PRICING, false);
        call.flags.set(Flags::NO_TIME, call.created_at.is_none());
        let mut flags = call.flags;
        let priced = Parts::of(call).and_then(|parts| match self.own_rate(call) {
            Some(rate) => Some((
                own_cost(rate, call, parts, &mut flags)?,
                format!("settings: {}", rate.model).into(),
            )),
            None => self.listing(call).and_then(|listing| {
                Some((
                    list_cost(listing, call, parts, &mut flags)?,
                    listing.source.clone(),
                ))
            }),
        });
        (call.cost_usd, call.price_source) = priced
            .and_then(|(usd, source)| Some((Money::from_usd(usd)?, source)))
            .unzip();
        call.flags = flags;
    }

    /// Of the user's rates that hold, the one for the longest name and then the latest date.
    fn own_rate(&self, call: &Call) -> Option<&'a Rate> {
        let model = call
            .model
            .as_deref()
            .filter(|_| !self.rates.is_empty())?
            .to_lowercase();
        let day = call.created_at.unwrap_or(LATEST).utc().date_naive();
        let holds = |rate: &&Rate| {
            let name = rate.model.to_lowercase();
            name.strip_suffix('*')
                .map_or(model == name, |start| model.starts_with(start))
                && rate.provider.as_ref().is_none_or(|provider| {
                    call.provider
                        .as_ref()
                        .is_some_and(|own| own.eq_ignore_ascii_case(provider))
                })
                && rate.from.is_none_or(|from| from <= day)
                && rate.until.is_none_or(|until| day < until)
        };
        self.rates.iter().filter(holds).max_by_key(|rate| {
            (
                !rate.model.ends_with('*'),
                rate.model.len(),
                rate.provider.is_some(),
                rate.from,
            )
        })
    }

    fn listing(&mut self, call: &Call) -> Option<&Listing> {
        let key = (call.provider.clone(), call.model.clone()?);
        self.listings
            .entry(key)
            .or_insert_with_key(|key| Listing::find(key.0.clone(), key.1.clone()))
            .as_deref()
    }
}

/// All that a call's price depends on.
fn billed(call: &Call) -> ([Option<i64>; 7], [Option<&str>; 3], Option<Time>) {
    // A count of zero costs what an unknown one does.
    let part = |count: Option<i64>| count.filter(|count| *count != 0);
    let counts = [
        call.input_tokens,
        part(call.output_tokens),
        part(call.cache_read_tokens),
        part(call.cache_write_tokens),
        part(call.cache_write_1h_tokens),
        part(call.reasoning_tokens),
        part(call.web_searches),
    ];
    let names = [&call.provider, &call.model, &call.service_tier].map(Option::as_deref);
    (counts, names, call.created_at)
}

fn list_cost(listing: &Listing, call: &Call, parts: Parts, flags: &mut Flags) -> Option<f64> {
    let cost = |tier| {
        listing.cost(
            parts,
            call.web_searches.unwrap_or(0),
            call.created_at.unwrap_or(LATEST),
            tier,
        )
    };
    let standard = cost(None)?;
    flags.set(Flags::PROVIDER_ASSUMED, listing.assumed);
    let Some(tier) = call.service_tier.as_deref() else {
        return Some(standard);
    };
    let special = cost(Some(tier))?;
    if (special - standard).abs() < standard * 1e-9 {
        without_tier_rate(standard, tier, Some(&listing.provider), flags)
    } else {
        Some(special)
    }
}

fn own_cost(rate: &Rate, call: &Call, parts: Parts, flags: &mut Flags) -> Option<f64> {
    let cache_write = rate.cache_write.unwrap_or(rate.input);
    let per_million = Parts {
        fresh: rate.input,
        cache_read: rate.cache_read.unwrap_or(rate.input),
        cache_write,
        cache_write_1h: rate.cache_write_1h.unwrap_or(cache_write),
        answer: rate.output,
        reasoning: rate.output,
    };
    let standard = parts.cost_at(per_million) / 1e6;
    match (call.service_tier.as_deref(), rate.batch_factor) {
        (None, _) => Some(standard),
        (Some("batch"), Some(factor)) => Some(standard * factor),
        (Some(tier), _) => without_tier_rate(standard, tier, call.provider.as_deref(), flags),
    }
}

fn without_tier_rate(
    standard: f64,
    tier: &str,
    provider: Option<&str>,
    flags: &mut Flags,
) -> Option<f64> {
    let halved =
        tier == "batch" && provider.is_some_and(|provider| HALF_PRICE_BATCHES.contains(&provider));
    flags.set(
        if halved {
            Flags::BATCH_DISCOUNT_ASSUMED
        } else {
            Flags::TIER_NOT_PRICED
        },
        true,
    );
    if halved {
        Some(standard / 2.0)
    } else {
        (tier != "batch").then_some(standard)
    }
}
