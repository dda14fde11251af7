//! The rates that apply to one model, for a person to check.

use std::collections::BTreeMap;

use runlake_formats::rows::Call;
use runlake_json::json::{Json, Parsed};
use runlake_store::settings::Rate;
use runlake_store::{Error, Result};

use super::listing::Listing;
use super::terms::{is_for, rates_of_parts};
use super::{Prices, names, stated};
use crate::wording::suggest;

/// The rates of a model.
#[derive(Debug, Clone, Default, serde::Serialize)]
#[non_exhaustive]
pub struct ModelPrices {
    /// The entry of the price data that the name matches, with the data's date; `None` if it is not listed.
    pub source: Option<String>,
    /// The list's rates, then those that providers state, then the user's own.
    pub rates: Vec<RateLine>,
}

/// One set of rates.
#[derive(Debug, Clone, Default, serde::Serialize)]
#[non_exhaustive]
pub struct RateLine {
    /// `list`, `stated` or `settings`.
    pub source: &'static str,
    /// The first UTC day on which they hold.
    pub from: Option<String>,
    /// The first on which they no longer do, for the user's own. A later line ends the others.
    pub until: Option<String>,
    /// What they hold for, such as `standard`, `batch` or `standard, above 200000`.
    pub applies_to: String,
    /// A multiple of the standard rates, in place of `usd`.
    pub factor: Option<f64>,
    /// Dollars for each unit, such as `input_mtok` for a million input tokens.
    pub usd: BTreeMap<String, f64>,
}

impl Prices<'_> {
    pub fn show(&self, provider: Option<&str>, model: &str) -> Result<ModelPrices> {
        let mut call = Call {
            provider: provider.map(Into::into),
            model: Some(model.into()),
            ..Call::default()
        };
        let terms = self.pricer().terms(&mut call);
        let listing = terms.listing.as_deref();
        let mut rates = Vec::new();
        if names::is_free(model) {
            rates.push(RateLine {
                source: "stated",
                applies_to: "a free model".into(),
                factor: Some(0.0),
                ..RateLine::default()
            });
        } else if let Some(listing) = listing {
            rates.extend(listed(listing));
            rates.extend(stated_lines(listing));
        }
        let is_own = |rate: &&Rate| {
            terms.own == Some(rate) || is_for(rate, &model.to_lowercase(), call.provider.as_deref())
        };
        rates.extend(
            self.rates
                .iter()
                .filter(is_own)
                .map(|rate| own_line(rate, listing)),
        );
        if !rates.is_empty() {
            return Ok(ModelPrices {
                source: listing.map(|listing| listing.source.to_string()),
                rates,
            });
        }
        let reason = if names::is_local(provider, model) {
            "is a local model, which has no list price; give it one under [[prices]] in the settings".into()
        } else {
            let lists = Vec::from_iter(self.data.iter().flat_map(|data| data.whole()));
            let known = lists
                .iter()
                .flat_map(|list| list.providers())
                .flat_map(|provider| provider.models());
            let advice = suggest(
                model,
                known
                    .map(|model| model.id())
                    .filter(|id| strsim::jaro_winkler(id, model) > 0.9),
            );
            format!(
                "has no price in the data of {}; `runlake prices update` fetches newer data{advice}",
                self.data[0].file.day()
            )
        };
        Err(Error::not_found(format!("`{model}` {reason}")))
    }
}

fn listed(listing: &Listing) -> Vec<RateLine> {
    let parsed = Parsed::new(listing.data.file.providers.trim());
    let with_id = |id: &str| {
        parsed
            .root()
            .items()
            .find(|provider| provider.get("id").is(id))
            .unwrap_or_default()
    };
    let own = with_id(&listing.provider);
    let others = own
        .get("fallback_model_providers")
        .items()
        .filter_map(|id| Some(with_id(&id.str()?)));
    let mut models = [own].into_iter().chain(others).flat_map(|provider| {
        provider
            .get("models")
            .items()
            .map(move |model| (provider, model))
    });
    let (provider, model) = models
        .find(|(_, model)| model.get("id").is(&listing.id))
        .unwrap_or_default();

    let mut lines = Vec::new();
    let prices = model.get("prices");
    for dated in prices.items().chain(prices.is_object().then_some(model)) {
        lines.extend(lines_of(dated, "standard".into()));
    }
    // The calculator leaves out the variants of a model that one provider takes from another.
    for variant in model
        .get("price_variants")
        .items()
        .filter(|_| provider.raw() == own.raw())
    {
        let tier: Vec<_> = variant
            .get("when")
            .entries()
            .filter_map(|(_, value)| value.str())
            .collect();
        lines.extend(lines_of(variant, tier.join(", ")));
    }
    lines
}

/// A line for the base rates of `entry`, and one for each long-context tier.
fn lines_of(entry: Json, mut applies_to: String) -> Vec<RateLine> {
    let constraint = entry.get("constraint");
    if let Some((start, end)) = constraint
        .get("start_time")
        .str()
        .zip(constraint.get("end_time").str())
    {
        applies_to += &format!(", {start} to {end}");
    }
    let mut by_start = BTreeMap::<i64, BTreeMap<String, f64>>::new();
    for (unit, price) in entry.get("prices").entries() {
        let tiers = price
            .get("tiers")
            .items()
            .map(|tier| (tier.get("start").count().unwrap_or(0), tier.get("price")));
        for (start, price) in tiers.chain([(0, price.get("base").or(price))]) {
            by_start
                .entry(start)
                .or_default()
                .extend(unit.str().map(String::from).zip(price.number()));
        }
    }
    let line = |(start, usd)| RateLine {
        source: "list",
        from: constraint.get("start_date").str().map(String::from),
        applies_to: if start > 0 {
            format!("{applies_to}, above {start}")
        } else {
            applies_to.clone()
        },
        usd,
        ..RateLine::default()
    };
    by_start.into_iter().map(line).collect()
}

fn stated_lines(listing: &Listing) -> Vec<RateLine> {
    let line = |applies_to: String, factor| RateLine {
        source: "stated",
        applies_to,
        factor: Some(factor),
        ..RateLine::default()
    };
    let mut lines = Vec::new();
    for tier in ["batch", "flex", "priority", "fast"] {
        let factor = stated::tier_factor(&listing.provider, &listing.id, tier);
        lines.extend(factor.map(|factor| line(format!("{tier}, if not listed"), factor)));
    }
    let geography = stated::geography_factor(&listing.provider, &listing.id, Some("us"));
    lines.extend((geography != 1.0).then(|| line("US-only inference".into(), geography)));
    lines
}

fn own_line(rate: &Rate, listing: Option<&Listing>) -> RateLine {
    let list = listing
        .and_then(|listing| listing.card(listing.data.today()))
        .map(|card| card.rates);
    let mut usd = BTreeMap::new();
    if let Some(parts) = rates_of_parts(rate, list) {
        let named = [
            ("input_mtok", parts.fresh),
            ("output_mtok", parts.answer),
            ("cache_read_mtok", parts.cache_read),
            ("cache_write_mtok", parts.cache_write),
            ("cache_write_1h_mtok", parts.cache_write_1h),
        ];
        usd.extend(named.map(|(unit, rate)| (unit.into(), (rate * 1e12).round() / 1e6)));
    }
    RateLine {
        source: "settings",
        from: rate.from.map(|day| day.to_string()),
        until: rate.until.map(|day| day.to_string()),
        applies_to: rate.like.as_ref().map_or_else(
            || rate.model.clone(),
            |like| format!("{}, like {like}", rate.model),
        ),
        factor: rate.factor,
        usd,
    }
}
