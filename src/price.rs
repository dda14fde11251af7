//! What a call costs: the user's own rates first, then the list prices of `genai-prices`.

use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use genai_prices::{Calculator, PriceCalculation, PriceRequest, Usage, UsageKey};

use crate::settings::Rate;
use crate::tables::{Call, Flags, Money};
use crate::text::Text;
use crate::time::Time;

/// The release of the price data, which a test holds to the lock file.
const DATA: &str = "genai-prices 0.2.1";
/// Noon on a day after every dated price: the time at which a call without one is priced.
const LATEST: Time = Time(7_258_161_600_000_000);
/// Providers that publish a discount of one half for batch calls.
const HALF_PRICE_BATCHES: [&str; 5] = ["openai", "anthropic", "google", "azure", "aws"];

/// Where the price data has a model.
struct Listing {
    /// The names to ask for it by.
    provider: Text,
    model: String,
    source: Text,
    /// The record names a provider that does not list the model.
    assumed: bool,
}

pub(crate) struct Pricer<'a> {
    rates: &'a [Rate],
    listings: HashMap<(Option<Text>, Text), Option<Listing>>,
}

impl<'a> Pricer<'a> {
    pub(crate) fn new(rates: &'a [Rate]) -> Self {
        Self { rates, listings: HashMap::default() }
    }

    /// Fills in the provider that the model's name implies, where the record names none.
    pub(crate) fn imply_provider(&mut self, call: &mut Call) {
        if call.provider.is_none() {
            call.provider = self.listing(call).map(|listing| listing.provider.clone());
        }
    }

    /// Sets the call's cost, price source and pricing flags. What is not known stays null.
    pub(crate) fn price(&mut self, call: &mut Call) {
        self.imply_provider(call);
        call.flags.set(Flags::PRICING, false);
        call.flags.set(Flags::NO_TIME, call.created_at.is_none());
        let mut flags = call.flags;
        let priced = call.input_tokens.and_then(|_| match self.own_rate(call) {
            Some(rate) => Some((own_cost(rate, call, &mut flags)?, format!("settings: {}", rate.model).into())),
            None => self
                .listing(call)
                .and_then(|listing| Some((list_cost(listing, call, &mut flags)?, listing.source.clone()))),
        });
        (call.cost_usd, call.price_source) =
            priced.and_then(|(usd, source)| Some((Money::from_usd(usd)?, source))).unzip();
        call.flags = flags;
    }

    /// Of the user's rates that hold, the one for the longest name and then the latest date.
    fn own_rate(&self, call: &Call) -> Option<&'a Rate> {
        let model = call.model.as_deref().filter(|_| !self.rates.is_empty())?.to_lowercase();
        let day = call.created_at.unwrap_or(LATEST).utc().date_naive();
        let holds = |rate: &&Rate| {
            let name = rate.model.to_lowercase();
            name.strip_suffix('*').map_or(model == name, |start| model.starts_with(start))
                && rate
                    .provider
                    .as_ref()
                    .is_none_or(|provider| call.provider.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(provider)))
                && rate.from.is_none_or(|from| from <= day)
                && rate.until.is_none_or(|until| day < until)
        };
        self.rates
            .iter()
            .filter(holds)
            .max_by_key(|rate| (!rate.model.ends_with('*'), rate.model.len(), rate.provider.is_some(), rate.from))
    }

    fn listing(&mut self, call: &Call) -> Option<&Listing> {
        let key = (call.provider.clone(), call.model.clone()?);
        self.listings.entry(key).or_insert_with_key(|(provider, model)| find(provider.as_deref(), model)).as_ref()
    }
}

fn find(provider: Option<&str>, model: &str) -> Option<Listing> {
    let calculator = Calculator::bundled();
    let makers = ["anthropic.", "amazon.", "meta.", "mistral.", "cohere.", "deepseek.", "openai.", "qwen."];
    let on_bedrock = model.starts_with("arn:aws")
        || makers.iter().any(|maker| model.starts_with(maker) || model.contains(&format!(".{maker}")));
    // Gateways write `openai/gpt-4o`, and Google `models/gemini-2.5-pro`.
    let (route, bare) = model.split_once('/').map_or((None, model), |(route, bare)| (Some(route), bare));
    let named = provider.into_iter().flat_map(|provider| [(Some(provider), model), (Some(provider), bare)]);
    let implied = [(on_bedrock.then_some("aws"), model), (route, bare), (None, bare)];
    let implied = implied.into_iter().filter(|(implied, name)| implied.is_some() || (*name == bare && !on_bedrock));
    named.chain(implied).find_map(|(asked, name)| {
        let usage = Usage::new();
        let mut request = PriceRequest::new(name, &usage).with_timestamp(SystemTime::UNIX_EPOCH);
        request.provider_id = asked;
        let PriceCalculation { provider_id, model_id, .. } = calculator.calculate(&request).ok()?;
        let source = format!("{DATA}: {provider_id}/{model_id}").into();
        Some(Listing {
            provider: provider_id.into(),
            model: name.into(),
            source,
            assumed: provider.is_some() && asked != provider,
        })
    })
}

fn list_cost(listing: &Listing, call: &Call, flags: &mut Flags) -> Option<f64> {
    let counts = [
        ("input_tokens", call.input_tokens),
        ("output_tokens", call.output_tokens),
        ("cache_read_tokens", call.cache_read_tokens),
        ("cache_write_tokens", call.cache_write_tokens),
        ("cache_write_1h_tokens", call.cache_write_1h_tokens),
        ("output_reasoning_tokens", call.reasoning_tokens),
        ("web_searches", call.web_searches),
    ];
    let mut usage = Usage::new();
    for (key, count) in counts.into_iter().filter_map(|(key, count)| Some((key, count.filter(|&count| count > 0)?))) {
        usage.insert(UsageKey::from_static(key), count as f64);
    }
    let at =
        SystemTime::UNIX_EPOCH + Duration::from_micros(call.created_at.unwrap_or(LATEST).0.try_into().unwrap_or(0));
    let request = || PriceRequest::new(&listing.model, &usage).with_provider_id(&listing.provider).with_timestamp(at);
    let cost = |request: PriceRequest| Some(Calculator::bundled().calculate(&request).ok()?.total_price);
    let standard = cost(request())?;
    flags.set(Flags::PROVIDER_ASSUMED, listing.assumed);
    let Some(tier) = call.service_tier.as_deref() else { return Some(standard) };
    // Asked for a tier that it has no rate for, the calculator silently gives the standard price.
    let special =
        cost(request().with_price_context(if tier == "batch" { "processing" } else { "service_tier" }, tier))?;
    if special == standard && standard > 0.0 {
        without_tier_rate(standard, tier, Some(&listing.provider), flags)
    } else {
        Some(special)
    }
}

fn own_cost(rate: &Rate, call: &Call, flags: &mut Flags) -> Option<f64> {
    let counts = [
        call.input_tokens,
        call.output_tokens,
        call.cache_read_tokens,
        call.cache_write_tokens,
        call.cache_write_1h_tokens,
    ];
    let [input, output, read, write, hour] = counts.map(|count| count.unwrap_or(0) as f64);
    let write_rate = rate.cache_write.unwrap_or(rate.input);
    let parts = [
        (input - read - write, rate.input),
        (read, rate.cache_read.unwrap_or(rate.input)),
        (write - hour, write_rate),
        (hour, rate.cache_write_1h.unwrap_or(write_rate)),
        (output, rate.output),
    ];
    let standard =
        parts.iter().map(|(count, rate)| (*count >= 0.0).then(|| count * rate / 1e6)).sum::<Option<f64>>()?;
    match (call.service_tier.as_deref(), rate.batch_factor) {
        (None, _) => Some(standard),
        (Some("batch"), Some(factor)) => Some(standard * factor),
        (Some(tier), _) => without_tier_rate(standard, tier, call.provider.as_deref(), flags),
    }
}

fn without_tier_rate(standard: f64, tier: &str, provider: Option<&str>, flags: &mut Flags) -> Option<f64> {
    let halved = tier == "batch" && provider.is_some_and(|provider| HALF_PRICE_BATCHES.contains(&provider));
    flags.set(if halved { Flags::BATCH_DISCOUNT_ASSUMED } else { Flags::TIER_NOT_PRICED }, true);
    if halved { Some(standard / 2.0) } else { (tier != "batch").then_some(standard) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_price_source_names_the_locked_release() {
        let (name, version) = super::DATA.split_once(' ').unwrap();
        assert!(include_str!("../Cargo.lock").contains(&format!("name = \"{name}\"\nversion = \"{version}\"")));
    }
}
