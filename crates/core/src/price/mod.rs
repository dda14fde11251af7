//! What a call costs: the list prices of Pydantic's `genai-prices`, under the user's own terms.

mod calculators;
mod data;
mod dollars;
mod listing;
mod names;
mod parts;
mod probe;
mod quote;
mod show;
mod stated;
mod terms;

use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use foldhash::HashMap;
pub use genai_prices::REMOTE_DATA_URL as PUBLISHED_URL;
use runlake_formats::rows::{Call, Flags, Money};
use runlake_formats::text::Text;
use runlake_json::time::Time;
use runlake_store::schema::Stored;
use runlake_store::settings::Rate;
use runlake_store::sync::lock;
use runlake_store::{Error, Result, View};

use self::data::Data;
pub use self::data::{Origin, built_in_day, parse_file};
use self::dollars::Dollars;
use self::listing::Listing;
use self::parts::Parts;
pub(crate) use self::probe::CacheRates;
use self::quote::Quote;
pub use self::show::{ModelPrices, RateLine};

/// By the provider and model that a record names.
type Listings = HashMap<(Option<Text>, Text), Option<Arc<Listing>>>;

/// The prices of one store. Threads each take a [`Pricer`] from it.
pub struct Prices<'a> {
    rates: &'a [Rate],
    /// The store's own data, if it has any, and the snapshot. The newer comes first, and the other serves what that lacks.
    data: Vec<Arc<Data>>,
    listings: Mutex<Listings>,
}

impl<'a> Prices<'a> {
    /// Fails if one of `rates` is like a model that is not listed.
    pub fn new(view: &View, rates: &'a [Rate]) -> Result<Self> {
        let mut data = Vec::from_iter(Data::stored(view)?);
        data.push(Data::snapshot()?);
        data.sort_by_key(|data| std::cmp::Reverse(data.file.date));
        let prices = Self {
            rates,
            data,
            listings: Mutex::default(),
        };
        for Rate { model, like, .. } in rates {
            if let Some(like) = like
                && prices.search(None, like).is_none()
            {
                return Err(Error::invalid(format!(
                    "the price of `{model}` is like `{like}`, which is not a listed model"
                )));
            }
        }
        Ok(prices)
    }

    pub fn pricer(&self) -> Pricer<'_> {
        Pricer {
            prices: self,
            listings: Listings::default(),
        }
    }

    /// Whether the price data or the settings have rates for `model`.
    pub(crate) fn has_rates_for(&self, model: &str) -> bool {
        let model = model.to_lowercase();
        let is_own = |rate: &Rate| {
            (rate.input.is_some() || rate.like.is_some()) && terms::is_for(rate, &model, None)
        };
        self.search(None, &model).is_some() || self.rates.iter().any(is_own)
    }

    /// The price data's own names for a model's provider and for the model. Claude on Bedrock has Anthropic's name.
    pub(crate) fn entry(&self, provider: Option<&str>, model: &str) -> Option<(Text, String)> {
        let listing = self.search(provider, model)?;
        let id = listing
            .at_maker
            .map_or(listing.id, |at_maker| at_maker.id.clone());
        Some((listing.provider, id))
    }

    fn search(&self, provider: Option<&str>, model: &str) -> Option<Listing> {
        let model = model.to_lowercase();
        let provider = provider.map(str::to_lowercase);
        if names::is_local(provider.as_deref(), &model) {
            return None;
        }
        let names = names::candidates(provider.as_deref(), &model);
        let mut listing = names
            .iter()
            .find_map(|name| self.data.iter().find_map(|data| Listing::find(data, name)))?;
        if let Some(name) = names::claude_on_bedrock(&listing.id) {
            listing.at_maker = self.search(Some("anthropic"), name).map(Arc::new);
        }
        Some(listing)
    }

    /// The time at which a call without one is priced.
    fn today(&self) -> Time {
        self.data[0].today()
    }
}

/// What holds for one call.
struct Terms<'a> {
    listing: Option<Arc<Listing>>,
    /// The user's rates or factor.
    own: Option<&'a Rate>,
    at: Time,
}

pub struct Pricer<'a> {
    prices: &'a Prices<'a>,
    listings: Listings,
}

impl<'a> Pricer<'a> {
    /// Sets the call's provider, cost and its parts, price source and pricing flags. What is not known stays null.
    /// If one of the `earlier` rows was billed alike, its price stands.
    pub fn price<'c>(&mut self, call: &mut Call, mut earlier: impl Iterator<Item = &'c Call>) {
        let terms = self.terms(call);
        match earlier.find(|row| billed(row) == billed(call)) {
            Some(row) => {
                call.cost_usd = row.cost_usd;
                call.price_source = row.price_source.clone();
                call.flags.copy(Flags::PRICING, row.flags);
                set_cost_parts(call, cost_parts(row));
                terms.add_cost_parts(call);
            }
            None => {
                call.flags.set(Flags::PRICING, false);
                call.flags.set(Flags::NO_TIME, call.created_at.is_none());
                let mut flags = call.flags;
                let priced = terms.cost(call, &mut flags).and_then(|(dollars, source)| {
                    Some((Money::from_usd(dollars.sum())?, dollars, source))
                });
                set_cost_parts(
                    call,
                    priced
                        .as_ref()
                        .map(|(cost, dollars, _)| dollars.divide(*cost)),
                );
                (call.cost_usd, call.price_source) =
                    priced.map(|(cost, _, source)| (cost, source)).unzip();
                call.flags = flags;
            }
        }
        let may_hide_cache = call.cache_read_tokens.is_none() && call.cost_usd > Some(Money(0));
        call.flags.set(
            Flags::CACHE_UNKNOWN,
            may_hide_cache && terms.has_cache_rate(),
        );
    }

    /// Gives each call of `batch` to `change`, and returns them as they are then.
    pub(crate) fn change_calls(
        &mut self,
        batch: &RecordBatch,
        change: impl Fn(&mut Self, &mut Call),
    ) -> Result<RecordBatch> {
        let mut calls = Call::decode(batch)?;
        for call in &mut calls {
            change(self, call);
        }
        Call::batch(&Vec::from_iter(&calls))
    }

    /// Divides the cost of a call that an earlier format version priced.
    pub(crate) fn add_cost_parts(&mut self, call: &mut Call) {
        self.terms(call).add_cost_parts(call);
    }

    /// Also fills in the provider that the model's name implies, where the record names none.
    fn terms(&mut self, call: &mut Call) -> Terms<'a> {
        let at = call.created_at.unwrap_or(self.prices.today());
        let Some(model) = call.model.clone() else {
            return Terms {
                listing: None,
                own: None,
                at,
            };
        };
        let mut listing = self.listing(call.provider.clone(), model.clone());
        let mut own = None;
        if !self.prices.rates.is_empty() {
            let rates = self.prices.rates.iter();
            let model = model.to_lowercase();
            let day = at.utc().date_naive();
            let implied = listing.as_ref().map(|listing| listing.provider.clone());
            let like = terms::best(
                rates.clone().filter(|rate| rate.like.is_some()),
                &[&model],
                call.provider.as_deref().or(implied.as_deref()),
                day,
            );
            let like = like
                .and_then(|rate| rate.like.as_deref())
                .map(str::to_lowercase);
            if let Some(like) = &like {
                // The user's word makes the model listed, wherever it runs.
                let on_host = self
                    .listing(call.provider.clone(), like.as_str().into())
                    .filter(|listing| !listing.is_assumed);
                listing = on_host.or_else(|| self.listing(None, like.as_str().into()));
            }
            let provider = call
                .provider
                .as_deref()
                .or(listing.as_ref().map(|listing| &*listing.provider));
            let models = [&*model, like.as_deref().unwrap_or(&model)];
            own = terms::best(
                rates.filter(|rate| rate.input.is_some() || rate.factor.is_some()),
                &models,
                provider,
                day,
            );
        }
        if call.provider.is_none() {
            call.provider = listing.as_ref().map(|listing| listing.provider.clone());
        }
        Terms { listing, own, at }
    }

    fn listing(&mut self, provider: Option<Text>, model: Text) -> Option<Arc<Listing>> {
        let search = |(provider, model): &(Option<Text>, Text)| {
            self.prices.search(provider.as_deref(), model).map(Arc::new)
        };
        let shared = |key: &(Option<Text>, Text)| {
            let mut all = lock(&self.prices.listings);
            let listing = all.entry(key.clone()).or_insert_with_key(search);
            listing
                .as_ref()
                .map(|listing| Arc::new(listing.for_one_thread()))
        };
        self.listings
            .entry((provider, model))
            .or_insert_with_key(shared)
            .clone()
    }
}

impl Terms<'_> {
    /// The cost in dollars, and its source.
    fn cost(&self, call: &Call, flags: &mut Flags) -> Option<(Dollars, Text)> {
        let parts = Parts::from_call(call)?;
        let listing = self.listing.as_deref();
        let quote = listing.and_then(|listing| Quote::new(listing, call, parts, self.at));
        let is_free = call.model.as_deref().is_some_and(names::is_free);
        if let Some(own) = self.own.filter(|own| own.input.is_some()) {
            let list = quote.as_ref().zip(
                listing
                    .and_then(|listing| listing.card(self.at))
                    .map(|card| card.rates),
            );
            return Some((
                terms::cost(own, call, parts, list, flags)?,
                format!("settings: {}", own.model).into(),
            ));
        }
        if is_free {
            return Some((Dollars::default(), "a free model".into()));
        }
        let (listing, quote) = listing.zip(quote)?;
        flags.add(quote.flags);
        flags.set(Flags::PROVIDER_ASSUMED, listing.is_assumed);
        let tokens = match self
            .own
            .and_then(|own| own.batch_factor)
            .filter(|_| call.service_tier.as_deref() == Some("batch"))
        {
            Some(factor) => {
                flags.set(Flags::BATCH_DISCOUNT_ASSUMED, false);
                flags.set(Flags::TIER_NOT_PRICED, false);
                quote.standard * factor
            }
            None => quote.tokens?,
        };
        let all = tokens + Dollars::of_other(quote.fees);
        Some(match self.own.and_then(|own| own.factor) {
            Some(factor) => (
                all * factor,
                format!("{}, times {factor} by the settings", listing.source).into(),
            ),
            None => (all, listing.source.clone()),
        })
    }

    /// A cost without parts is divided as today's cost would be. Without a rate today, all of it is `other_usd`.
    fn add_cost_parts(&self, call: &mut Call) {
        if let Some(cost) = call.cost_usd.filter(|_| cost_parts(call).is_none()) {
            let today = self
                .cost(call, &mut Flags::default())
                .map(|(dollars, _)| dollars);
            set_cost_parts(call, Some(today.unwrap_or_default().divide(cost)));
        }
    }

    fn has_cache_rate(&self) -> bool {
        match self.own.and_then(|own| own.cache_read.zip(own.input)) {
            Some((cached, input)) => cached < input,
            None => self.listing.as_deref().is_some_and(Listing::has_cache_rate),
        }
    }
}

fn cost_parts(call: &Call) -> Option<[Money; 5]> {
    Some([
        call.input_usd?,
        call.cache_read_usd?,
        call.cache_write_usd?,
        call.output_usd?,
        call.other_usd?,
    ])
}

fn set_cost_parts(call: &mut Call, parts: Option<[Money; 5]>) {
    [
        call.input_usd,
        call.cache_read_usd,
        call.cache_write_usd,
        call.output_usd,
        call.other_usd,
    ] = std::array::from_fn(|place| Some(parts?[place]));
}

/// All that a call's price depends on.
fn billed(call: &Call) -> impl PartialEq {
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
    let names = [
        &call.provider,
        &call.model,
        &call.service_tier,
        &call.inference_geo,
        &call.other_counts,
    ]
    .map(Option::as_deref);
    (
        counts,
        names,
        call.created_at,
        call.flags.has(Flags::AGGREGATE),
    )
}
