//! One model's list prices.
//!
//! The calculator takes longer over a call than reading the call does. Below any long-context tier
//! a day's price is linear in the counts, so it is asked for that day's rates once, and those are used.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use genai_prices::{Calculator, PriceRequest, Usage, UsageKey};
use runlake_formats::text::Text;
use runlake_json::time::{MICROS_PER_DAY, Time};
use runlake_store::sync::lock;

use super::data::Data;
use super::dollars::Dollars;
use super::names::{self, Name};
use super::parts::Parts;

/// Inputs up to which a model's rates may stay the same, largest first.
const TIER_STARTS: [i64; 5] = [1 << 30, 256_000, 200_000, 128_000, SHORT_INPUT];

/// No model has other rates for an input of up to this.
const SHORT_INPUT: i64 = 30_000;
/// The tokens with which a rate is found out. They are below every long-context tier.
const PROBE: i64 = 1024;

/// A name and a value by which the data chooses other rates than the standard ones.
pub(super) type Variant<'a> = (&'static str, &'a str);

/// Where the price data has a model.
pub(super) struct Listing {
    pub(super) data: Arc<Data>,
    calculator: Arc<Calculator>,
    /// The data's ids for the provider and the model.
    pub(super) provider: Text,
    pub(super) id: String,
    /// The name to ask for it by.
    name: String,
    pub(super) source: Text,
    /// The record names a provider that does not list the model.
    pub(super) is_assumed: bool,
    /// For Claude on Bedrock, the same model at Anthropic. The data has the rates for long contexts only there.
    pub(super) at_maker: Option<Arc<Self>>,
    measured: Arc<Measured>,
    /// The day and the card of the last call.
    last_card: Mutex<Option<(i64, Option<Card>)>>,
}

/// What the calculator has said of a listing.
#[derive(Default)]
struct Measured {
    has_off_peak_hours: OnceLock<bool>,
    has_cache_rate: OnceLock<bool>,
    /// By UTC day.
    cards: Mutex<HashMap<i64, Option<Card>>>,
}

/// The standard rates at one time.
#[derive(Clone, Copy)]
pub(super) struct Card {
    for_each_call: f64,
    /// For one token.
    pub(super) rates: Parts<f64>,
    largest_input: i64,
}

impl Listing {
    pub(super) fn find(data: &Arc<Data>, name: &Name) -> Option<Self> {
        let usage = Usage::new();
        let mut request =
            PriceRequest::new(&name.model, &usage).with_timestamp(SystemTime::UNIX_EPOCH);
        request.provider_id = name.provider.as_deref();
        let calculator = data.calculator_for(request.provider_id, &name.model)?;
        let found = calculator.calculate(&request).ok()?;
        // Many entries match by their start, and `gemini-3.8-flash-cyber` need not cost what `gemini-3.8-flash` does.
        if let Some(decoy) = names::with_unknown_words_replaced(&name.model, &found.model_id) {
            let mut probe =
                PriceRequest::new(&decoy, &usage).with_timestamp(SystemTime::UNIX_EPOCH);
            probe.provider_id = Some(&found.provider_id);
            if calculator
                .calculate(&probe)
                .is_ok_and(|other| other.model_id == found.model_id)
            {
                return None;
            }
        }
        Some(Self {
            source: format!(
                "{} of {}: {}/{}",
                data.file.source,
                data.file.day(),
                found.provider_id,
                found.model_id
            )
            .into(),
            data: data.clone(),
            calculator,
            provider: found.provider_id.into(),
            id: found.model_id,
            name: name.model.clone(),
            is_assumed: name.is_assumed,
            at_maker: None,
            measured: Arc::default(),
            last_card: Mutex::default(),
        })
    }

    /// A copy for one thread. Each call takes its names and its last card, which cores would otherwise contend for.
    pub(super) fn for_one_thread(&self) -> Self {
        Self {
            data: self.data.clone(),
            calculator: self.calculator.clone(),
            provider: Text::from(&*self.provider),
            id: self.id.clone(),
            name: self.name.clone(),
            source: Text::from(&*self.source),
            is_assumed: self.is_assumed,
            at_maker: self.at_maker.clone(),
            measured: self.measured.clone(),
            last_card: Mutex::default(),
        }
    }

    /// The cost in dollars of text at the standard rates.
    pub(super) fn standard_cost(&self, parts: Parts, at: Time) -> Option<f64> {
        self.text_dollars(parts, at, None, 1.0).map(Dollars::sum)
    }

    /// What each part of a text costs, if it is divided evenly among so many `requests`.
    pub(super) fn text_dollars(
        &self,
        parts: Parts,
        at: Time,
        variant: Option<Variant>,
        requests: f64,
    ) -> Option<Dollars> {
        let card = self.days_card(at).filter(|card| {
            variant.is_none() && requests == 1.0 && parts.input() <= card.largest_input
        });
        if let Some(card) = card {
            return Some(Dollars {
                other: card.for_each_call,
                ..Dollars::of_tokens(parts, card.rates)
            });
        }
        let cost = |parts| self.cost_in_shares(parts, &[], at, variant, requests);
        let other = cost(Parts::default())?;
        // A rate goes by the length of the whole input, so each is found by pricing all of that as one part.
        let input = parts.input();
        let dollars = |count: i64, all_alike: Parts| match count {
            0 => Some(0.0),
            _ => Some((cost(all_alike)? - other) * count as f64 / input as f64),
        };
        let none = Parts::default();
        let mut found = Dollars {
            input: dollars(
                parts.fresh,
                Parts {
                    fresh: input,
                    ..none
                },
            )?,
            cache_read: dollars(
                parts.cache_read,
                Parts {
                    cache_read: input,
                    ..none
                },
            )?,
            cache_write: dollars(
                parts.cache_write,
                Parts {
                    cache_write: input,
                    ..none
                },
            )? + dollars(
                parts.cache_write_1h,
                Parts {
                    cache_write_1h: input,
                    ..none
                },
            )?,
            output: 0.0,
            other,
        };
        let whole = cost(parts)?;
        if parts.answer + parts.reasoning > 0 {
            found.output = (whole - found.sum()).max(0.0);
        }
        Some(found.scaled_to(whole))
    }

    /// Whether input that is read from a cache costs less.
    pub(super) fn has_cache_rate(&self) -> bool {
        let is_cheaper = || {
            self.card(self.data.today())
                .is_some_and(|card| card.rates.cache_read < card.rates.fresh)
        };
        *self.measured.has_cache_rate.get_or_init(is_cheaper)
    }

    /// Whether it charges for seconds, characters or pages, which no call has counts of.
    pub(super) fn has_other_units(&self, at: Time) -> bool {
        let units = [
            "audio_seconds",
            "input_audio_seconds",
            "input_characters",
            "input_document_pages",
        ]
        .map(|unit| (unit.into(), PROBE));
        self.cost(Parts::default(), &units, at, None) != Some(0.0)
    }

    /// The variant that has the rates of `tier` at that time. The calculator gives the standard cost for one that it lacks.
    pub(super) fn variant<'t>(&self, tier: &'t str, at: Time) -> Option<Variant<'t>> {
        let probe = Parts::from_fn(|_| PROBE);
        let standard = self.standard_cost(probe, at)?;
        let variants: &[Variant] = match tier {
            "batch" => &[("processing", "batch")],
            // OpenAI has both words for one tier.
            "fast" => &[("speed", "fast"), ("service_tier", "fast")],
            "priority" if &*self.provider == "openai" => {
                &[("service_tier", "priority"), ("service_tier", "fast")]
            }
            _ => &[("service_tier", tier)],
        };
        let differs = |variant: &Variant| {
            self.cost(probe, &[], at, Some(*variant))
                .is_some_and(|cost| (cost - standard).abs() > standard * 1e-9)
        };
        variants.iter().copied().find(differs)
    }

    fn days_card(&self, at: Time) -> Option<Card> {
        let cost = |at| self.cost(Parts::from_fn(|_| 1), &[], at, None);
        // At the epoch no dated price hides one that depends on the time of day.
        let varies = || {
            let at_midnight = cost(Time(0));
            (1..48).any(|half| cost(Time(half * MICROS_PER_DAY / 48)) != at_midnight)
        };
        if *self.measured.has_off_peak_hours.get_or_init(varies) {
            return None;
        }
        let day = at.0.div_euclid(MICROS_PER_DAY);
        let mut last = lock(&self.last_card);
        if let Some((last_day, card)) = *last
            && last_day == day
        {
            return card;
        }
        let card = *lock(&self.measured.cards)
            .entry(day)
            .or_insert_with(|| self.measure(at));
        *last = Some((day, card));
        card
    }

    pub(super) fn card(&self, at: Time) -> Option<Card> {
        self.days_card(at).or_else(|| self.measure(at))
    }

    fn measure(&self, at: Time) -> Option<Card> {
        let cost = |parts| self.cost(parts, &[], at, None);
        let for_each_call = cost(Parts::default())?;
        let mut each = [0.0; 6];
        for (part, rate) in each.iter_mut().enumerate() {
            let alone = Parts::from_fn(|other| if other == part { PROBE } else { 0 });
            *rate = (cost(alone)? - for_each_call) / PROBE as f64;
        }
        let rates = Parts::from_fn(|part| each[part]);
        let holds = |&input: &i64| {
            let parts = Parts {
                fresh: input - 3_000,
                ..Parts::from_fn(|_| 1_000)
            };
            cost(parts).is_some_and(|cost| {
                (cost - for_each_call - Dollars::of_tokens(parts, rates).sum()).abs()
                    <= cost * 1e-13
            })
        };
        Some(Card {
            for_each_call,
            rates,
            largest_input: TIER_STARTS.into_iter().find(holds).unwrap_or(0),
        })
    }

    /// What a long context multiplies the cost of `parts` by.
    pub(super) fn long_context_factor(&self, parts: Parts, at: Time) -> Option<f64> {
        let short = self.cost_in_shares(parts, &[], at, None, short_requests(parts))?;
        Some(if short > 0.0 {
            self.cost(parts, &[], at, None)? / short
        } else {
            1.0
        })
    }

    /// The calculator's cost. `units` are further counts, by its names for them.
    pub(super) fn cost(
        &self,
        parts: Parts,
        units: &[(String, i64)],
        at: Time,
        variant: Option<Variant>,
    ) -> Option<f64> {
        self.cost_in_shares(parts, units, at, variant, 1.0)
    }

    /// The same for counts that are divided evenly among so many `requests`.
    pub(super) fn cost_in_shares(
        &self,
        parts: Parts,
        units: &[(String, i64)],
        at: Time,
        variant: Option<Variant>,
        requests: f64,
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
        ];
        let mut usage = Usage::new();
        for (key, count) in counts.into_iter().filter(|(_, count)| *count > 0) {
            usage.insert(UsageKey::from_static(key), count as f64 / requests);
        }
        for (key, count) in units {
            usage.insert(key.clone(), *count as f64 / requests);
        }
        let at = SystemTime::UNIX_EPOCH + Duration::from_micros(at.0.try_into().unwrap_or(0));
        let mut request = PriceRequest::new(&self.name, &usage)
            .with_provider_id(&self.provider)
            .with_timestamp(at);
        request.price_context.extend(variant);
        Some(self.calculator.calculate(&request).ok()?.total_price * requests)
    }
}

/// So many requests could have `parts` among them without a long context. A power of two divides every count exactly.
pub(super) fn short_requests(parts: Parts) -> f64 {
    (parts
        .input()
        .unsigned_abs()
        .div_ceil(SHORT_INPUT.unsigned_abs()))
    .next_power_of_two() as f64
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn a_providers_own_calculator_finds_what_that_of_the_whole_list_does() {
        let data = Data::snapshot().unwrap();
        let whole = data.whole().unwrap();
        let usage = Usage::new();
        let mut found = 0;
        for provider in whole.providers() {
            for model in provider.models().map(|model| model.id()).take(30) {
                let routed = format!("{}/{model}", provider.id());
                let hosts = [
                    None,
                    Some(provider.id()),
                    Some("azure"),
                    Some("vertex"),
                    Some("nobody"),
                ];
                let names = hosts.map(|host| (host, model)).into_iter();
                for (host, model) in
                    names.chain([(Some("litellm"), &*routed), (Some("litellm"), model)])
                {
                    let mut request =
                        PriceRequest::new(model, &usage).with_timestamp(SystemTime::UNIX_EPOCH);
                    request.provider_id = host;
                    let ids = |calculator: &Calculator| {
                        let found = calculator.calculate(&request).ok()?;
                        Some((found.provider_id, found.model_id))
                    };
                    let own = data.calculator_for(host, model).and_then(|own| ids(&own));
                    assert_eq!(own, ids(&whole), "{host:?} {model}");
                    found += usize::from(own.is_some());
                }
            }
        }
        assert!(found > 1_000, "{found}");
    }

    #[test]
    fn a_days_rates_give_what_the_calculator_does_for_every_model() {
        let mut random = StdRng::seed_from_u64(1);
        let mut carded = 0;
        let data = Data::snapshot().unwrap();
        for provider in data.whole().unwrap().providers() {
            let name = |model: &str| Name {
                provider: Some(provider.id().into()),
                model: model.into(),
                is_assumed: false,
            };
            for listing in provider
                .models()
                .filter_map(|model| Listing::find(&data, &name(model.id())))
            {
                let day = random.random_range(20_000..21_000) * MICROS_PER_DAY;
                for _ in 0..8 {
                    let at = Time(day + random.random_range(0..MICROS_PER_DAY));
                    let most = random.random_range(1..200_000);
                    let parts = Parts::from_fn(|_| {
                        random.random_range(0..most) * random.random_range(0..2)
                    });
                    let quick = listing.standard_cost(parts, at);
                    let exact = listing.cost(parts, &[], at, None);
                    let close = quick.zip(exact).map_or(quick == exact, |(quick, exact)| {
                        (quick - exact).abs() < 1e-11
                    });
                    assert!(close, "{}: {quick:?} for {exact:?}", listing.source);
                }
                carded += usize::from(listing.days_card(Time(day)).is_some());
            }
        }
        assert!(carded > 1_000, "{carded}");
    }
}
