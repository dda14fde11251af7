//! List prices, from `genai-prices`.
//!
//! Its calculator takes longer over a call than reading the call does. Below any long-context tier
//! a day's price is linear in the counts, so it is asked for that day's rates once, and those are used.

use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use genai_prices::{Calculator, PriceCalculation, PriceRequest, Usage, UsageKey};

use super::Parts;
use crate::sync::lock;
use crate::text::Text;
use crate::time::{MICROS_PER_DAY, Time};

/// The release of the price data, which a test holds to the lock file.
const DATA: &str = "genai-prices 0.2.1";
/// Inputs up to which a model's rates may stay the same, largest first.
const TIER_STARTS: [i64; 5] = [1 << 30, 256_000, 200_000, 128_000, 30_000];

/// What the name of a model on Bedrock starts with.
const BEDROCK_MAKERS: [&str; 8] = [
    "anthropic",
    "amazon",
    "meta",
    "mistral",
    "cohere",
    "deepseek",
    "openai",
    "qwen",
];

/// Where the price data has a model.
pub(super) struct Listing {
    /// The names to ask for it by.
    pub(super) provider: Text,
    model: String,
    pub(super) source: Text,
    /// The record names a provider that does not list the model.
    pub(super) assumed: bool,
    has_off_peak_hours: OnceLock<bool>,
    has_cache_rate: OnceLock<bool>,
    /// By UTC day.
    cards: Mutex<HashMap<i64, Option<Card>>>,
}

/// A day's standard rates.
#[derive(Clone, Copy)]
struct Card {
    for_each_call: f64,
    rates: Parts<f64>,
    largest_input: i64,
}

impl Listing {
    /// Listings are kept for the life of the process, since every thread of every commit needs the same few.
    pub(super) fn find(provider: Option<Text>, model: Text) -> Option<Arc<Self>> {
        type Found = HashMap<(Option<Text>, Text), Arc<Listing>>;
        static FOUND: LazyLock<Mutex<Found>> = LazyLock::new(Mutex::default);
        let key = (provider, model);
        let known = lock(&FOUND).get(&key).cloned();
        known.or_else(|| {
            let listing = Arc::new(Self::search(key.0.as_deref(), &key.1)?);
            Some(lock(&FOUND).entry(key).or_insert(listing).clone())
        })
    }

    fn search(provider: Option<&str>, model: &str) -> Option<Self> {
        let is_made_by = |maker| {
            model.starts_with(&format!("{maker}.")) || model.contains(&format!(".{maker}."))
        };
        let on_bedrock = model.starts_with("arn:aws") || BEDROCK_MAKERS.into_iter().any(is_made_by);
        // Gateways write `openai/gpt-4o`, and Google `models/gemini-2.5-pro`.
        let (route, bare) = model
            .split_once('/')
            .map_or((None, model), |(route, bare)| (Some(route), bare));
        // Some instrumentations take the maker off the name of a model on Bedrock.
        let with_makers = BEDROCK_MAKERS.map(|maker| format!("{maker}.{model}"));
        let with_makers = with_makers
            .iter()
            .filter(|_| provider == Some("aws"))
            .map(String::as_str);
        let named = [model, bare]
            .into_iter()
            .chain(with_makers)
            .filter_map(|name| Some((Some(provider?), name)));
        let implied = [
            (on_bedrock.then_some("aws"), model),
            (route, bare),
            (None, bare),
        ];
        let implied = implied
            .into_iter()
            .filter(|(implied, name)| implied.is_some() || (*name == bare && !on_bedrock));
        named.chain(implied).find_map(|(asked, name)| {
            let usage = Usage::new();
            let mut request =
                PriceRequest::new(name, &usage).with_timestamp(SystemTime::UNIX_EPOCH);
            request.provider_id = asked;
            let PriceCalculation {
                provider_id,
                model_id,
                ..
            } = Calculator::bundled().calculate(&request).ok()?;
            Some(Self {
                source: format!("{DATA}: {provider_id}/{model_id}").into(),
                provider: provider_id.into(),
                model: name.into(),
                assumed: provider.is_some() && asked != provider,
                has_off_peak_hours: OnceLock::new(),
                has_cache_rate: OnceLock::new(),
                cards: Mutex::default(),
            })
        })
    }

    /// The cost in dollars. For a tier that has no rate, that is the standard cost.
    pub(super) fn cost(
        &self,
        parts: Parts,
        web_searches: i64,
        at: Time,
        tier: Option<&str>,
    ) -> Option<f64> {
        let card = (tier.is_none() && web_searches == 0)
            .then(|| self.card(at))
            .flatten();
        match card.filter(|card| parts.input() <= card.largest_input) {
            Some(card) => Some(card.for_each_call + parts.cost_at(card.rates)),
            None => self.calculate(parts, web_searches, at, tier),
        }
    }

    /// Whether input that is read from a cache costs less.
    pub(super) fn has_cache_rate(&self) -> bool {
        *self.has_cache_rate.get_or_init(|| {
            let cost = |parts| self.calculate(parts, 0, super::LATEST, None);
            let cached = cost(Parts {
                cache_read: 1024,
                ..Parts::default()
            });
            cached.is_some()
                && cached
                    < cost(Parts {
                        fresh: 1024,
                        ..Parts::default()
                    })
        })
    }

    fn card(&self, at: Time) -> Option<Card> {
        let cost = |parts, at| self.calculate(parts, 0, at, None);
        let ones = Parts::from_fn(|_| 1);
        // At the epoch no dated price hides one that depends on the time of day.
        let varies = || {
            (1..48).any(|half| cost(ones, Time(half * MICROS_PER_DAY / 48)) != cost(ones, Time(0)))
        };
        if *self.has_off_peak_hours.get_or_init(varies) {
            return None;
        }
        *lock(&self.cards)
            .entry(at.0.div_euclid(MICROS_PER_DAY))
            .or_insert_with(|| {
                let for_each_call = cost(Parts::default(), at)?;
                let mut each = [0.0; 6];
                for (part, rate) in each.iter_mut().enumerate() {
                    let alone = Parts::from_fn(|other| if other == part { 1024 } else { 0 });
                    *rate = (cost(alone, at)? - for_each_call) / 1024.0;
                }
                let rates = Parts::from_fn(|part| each[part]);
                let holds = |&input: &i64| {
                    let parts = Parts {
                        fresh: input - 3_000,
                        ..Parts::from_fn(|_| 1_000)
                    };
                    cost(parts, at).is_some_and(|cost| {
                        (cost - for_each_call - parts.cost_at(rates)).abs() <= cost * 1e-13
                    })
                };
                Some(Card {
                    for_each_call,
                    rates,
                    largest_input: TIER_STARTS.into_iter().find(holds)?,
                })
            })
    }

    fn calculate(
        &self,
        parts: Parts,
        web_searches: i64,
        at: Time,
        tier: Option<&str>,
    ) -> Option<f64> {
        let counts = [
            ("input_tokens", parts.input()),
            ("output_tokens", parts.answer + parts.reasoning),
            ("cache_read_tokens", parts.cache_read),
            (
                "cache_write_tokens",
                parts.cache_write + parts.cache_write_1h,
            ),
            ("cache_write_1h_tokens", parts.cache_write_1h),
            ("output_reasoning_tokens", parts.reasoning),
            ("web_searches", web_searches),
        ];
        let mut usage = Usage::new();
        for (key, count) in counts.into_iter().filter(|(_, count)| *count > 0) {
            usage.insert(UsageKey::from_static(key), count as f64);
        }
        let at = SystemTime::UNIX_EPOCH + Duration::from_micros(at.0.try_into().unwrap_or(0));
        let mut request = PriceRequest::new(&self.model, &usage)
            .with_provider_id(&self.provider)
            .with_timestamp(at);
        if let Some(tier) = tier {
            request = request.with_price_context(
                if tier == "batch" {
                    "processing"
                } else {
                    "service_tier"
                },
                tier,
            );
        }
        Some(Calculator::bundled().calculate(&request).ok()?.total_price)
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn a_days_rates_give_what_the_calculator_does_for_every_model() {
        let mut random = StdRng::seed_from_u64(1);
        let mut carded = 0;
        for provider in Calculator::bundled().providers() {
            for listing in provider
                .models()
                .filter_map(|model| Listing::search(Some(provider.id()), model.id()))
            {
                let day = random.random_range(20_000..21_000) * MICROS_PER_DAY;
                for _ in 0..8 {
                    let at = Time(day + random.random_range(0..MICROS_PER_DAY));
                    let most = random.random_range(1..200_000);
                    let parts = Parts::from_fn(|_| {
                        random.random_range(0..most) * random.random_range(0..2)
                    });
                    let quick = listing.cost(parts, 0, at, None);
                    let exact = listing.calculate(parts, 0, at, None);
                    let close = quick.zip(exact).map_or(quick == exact, |(quick, exact)| {
                        (quick - exact).abs() < 1e-11
                    });
                    assert!(close, "{}: {quick:?} for {exact:?}", listing.source);
                }
                carded += usize::from(listing.card(Time(day)).is_some());
            }
        }
        assert!(carded > 1_000, "{carded}");
    }
}
