//! A call's list price, in the steps that a user's own terms can change.

use runlake_formats::rows::{Call, Flags};
use runlake_json::json::Parsed;
use runlake_json::time::Time;

use super::listing::{Listing, short_requests};
use super::names;
use super::parts::Parts;
use super::stated;

const MEDIA: [&str; 3] = ["audio", "image", "video"];

/// No Claude model has other rates for an input of up to this.
const SHORTEST_LONG_CLAUDE: i64 = 100_000;

/// In dollars.
pub(super) struct Quote {
    /// The tokens at the standard rates, as if all were text.
    pub(super) text: f64,
    /// The same with audio, images and video at their own rates.
    pub(super) standard: f64,
    /// The same in the call's tier and geography; `None` if the tier has no known rate.
    pub(super) tokens: Option<f64>,
    /// Hosted searches.
    pub(super) fees: f64,
    pub(super) flags: Flags,
}

impl Quote {
    pub(super) fn new(listing: &Listing, call: &Call, parts: Parts, at: Time) -> Option<Self> {
        let other = Parsed::new(call.other_counts.as_deref().unwrap_or_default());
        let count = |name: &str| other.root().get(name).count().unwrap_or(0);
        let media = if call.other_counts.is_some() {
            media(count, parts)
        } else {
            Vec::new()
        };
        let searches = [
            (
                "web_searches",
                stated::billed_searches(&listing.id, call.web_searches.unwrap_or(0)),
            ),
            ("storage_searches", count("file_searches")),
        ];
        let searches: Vec<(String, i64)> = searches
            .into_iter()
            .filter(|(_, count)| *count > 0)
            .map(|(name, count)| (name.into(), count))
            .collect();

        // The rate for a long context goes by one request, and an aggregate is the sum of several.
        let is_sum = call.flags.has(Flags::AGGREGATE);
        let requests = if is_sum { short_requests(parts) } else { 1.0 };
        let cost = |parts, units: &[(String, i64)], variant| {
            listing.cost_in_shares(parts, units, at, variant, requests)
        };
        let text = if is_sum {
            cost(parts, &[], None)?
        } else {
            listing.standard_cost(parts, at)?
        };
        if text == 0.0
            && listing.has_other_units(at)
            && listing.standard_cost(Parts::from_fn(|_| 1), at) == Some(0.0)
        {
            return None;
        }
        let with = |units: &[(String, i64)]| {
            if units.is_empty() {
                Some(text)
            } else {
                cost(parts, units, None)
            }
        };
        let standard = with(&media)?;
        let mut flags = Flags::NONE;
        let tokens = match call.service_tier.as_deref() {
            None => Some(standard),
            Some(_) if standard == 0.0 => Some(0.0),
            Some(tier) => match listing.variant(tier, at) {
                Some(variant) => cost(parts, &media, Some(variant)),
                None => stated_factor(&listing.provider, &listing.id, tier, &mut flags)
                    .map(|factor| factor * standard),
            },
        };
        // OpenAI charges far more for audio than for text, and for each call of a model that searches.
        let has_audio = count("input_audio_tokens") + count("output_audio_tokens") > 0;
        let lacks_rate = (has_audio && standard == text)
            || (listing.id.contains("-search-") && searches.is_empty());
        if (&*listing.provider == "openai" && lacks_rate) || count("image_generations") > 0 {
            flags.add(Flags::CHARGE_NOT_PRICED);
        }
        let location = call.model.as_deref().and_then(names::vertex_location);
        let mut factor = stated::geography_factor(
            &listing.provider,
            &listing.id,
            call.inference_geo.as_deref().or(location),
        );
        if let Some(at_maker) = &listing.at_maker
            && !is_sum
            && parts.input() > SHORTEST_LONG_CLAUDE
        {
            factor *= at_maker.long_context_factor(parts, at)?
                / listing.long_context_factor(parts, at)?;
        }
        let long_writes = count("cache_write_12h_tokens").min(parts.cache_write);
        if long_writes > 0 && standard > 0.0 {
            // Pricing all the input as one part gives that part's rate at this call's length.
            let as_fresh = cost(
                Parts {
                    fresh: parts.input(),
                    ..Parts::default()
                },
                &[],
                None,
            )?;
            let as_written = cost(
                Parts {
                    cache_write: parts.input(),
                    ..Parts::default()
                },
                &[],
                None,
            )?;
            let extra = (stated::TWELVE_HOUR_WRITE * as_fresh - as_written) * long_writes as f64
                / parts.input() as f64;
            factor *= 1.0 + extra / standard;
        }
        Some(Self {
            text,
            standard,
            tokens: tokens.map(|cost| cost * factor),
            fees: with(&searches)? - text,
            flags,
        })
    }
}

/// The factor of a tier that the data has no rates for, which is noted in `flags`.
pub(super) fn stated_factor(
    provider: &str,
    model: &str,
    tier: &str,
    flags: &mut Flags,
) -> Option<f64> {
    let factor = stated::tier_factor(provider, model, tier);
    flags.add(match factor {
        None => Flags::TIER_NOT_PRICED,
        Some(_) if tier == "batch" => Flags::BATCH_DISCOUNT_ASSUMED,
        Some(_) => Flags::TIER_RATE_ASSUMED,
    });
    factor
}

/// The tokens of each medium, held within the call's own counts. Cache reads that its text cannot explain are of its media.
fn media(count: impl Fn(&str) -> i64, parts: Parts) -> Vec<(String, i64)> {
    let inputs = MEDIA.map(|medium| count(&format!("input_{medium}_tokens")));
    let mut unread = parts.cache_read;
    let mut fresh = parts.fresh;
    let mut answer = parts.answer;
    let mut units = Vec::new();
    for (medium, input) in MEDIA.into_iter().zip(inputs) {
        let read = count(&format!("cache_{medium}_read_tokens"))
            .max(input - fresh)
            .min(input)
            .min(unread);
        let own = (input - read).min(fresh);
        let output = count(&format!("output_{medium}_tokens")).min(answer);
        unread -= read;
        fresh -= own;
        answer -= output;
        if read + own > 0 {
            units.push((format!("input_{medium}_tokens"), read + own));
            units.push((format!("cache_{medium}_read_tokens"), read));
            units.push((format!("cache_{medium}_write_tokens"), 0));
        }
        if output > 0 {
            units.push((format!("output_{medium}_tokens"), output));
            units.push((format!("output_{medium}_reasoning_tokens"), 0));
        }
    }
    units
}
