//! A call's list price, in the steps that a user's own terms can change.

use runlake_formats::rows::{Call, Flags};
use runlake_json::json::Parsed;
use runlake_json::time::Time;

use super::dollars::Dollars;
use super::listing::{Listing, short_requests};
use super::names;
use super::parts::Parts;
use super::stated;

const MEDIA: [&str; 3] = ["audio", "image", "video"];

/// No Claude model has other rates for an input of up to this.
const SHORTEST_LONG_CLAUDE: i64 = 100_000;

/// Further counts, by the calculator's names for them.
type Units = Vec<(String, i64)>;

pub(super) struct Quote {
    /// The tokens at the standard rates.
    pub(super) standard: Dollars,
    /// How much of that is what audio, images and video cost above text.
    pub(super) media: Dollars,
    /// The tokens in the call's tier and geography; `None` if the tier has no known rate.
    pub(super) tokens: Option<Dollars>,
    /// Hosted searches.
    pub(super) fees: f64,
    pub(super) flags: Flags,
}

impl Quote {
    pub(super) fn new(listing: &Listing, call: &Call, parts: Parts, at: Time) -> Option<Self> {
        let other = Parsed::new(call.other_counts.as_deref().unwrap_or_default());
        let count = |name: &str| other.root().get(name).count().unwrap_or(0);
        let media = call
            .other_counts
            .as_ref()
            .map(|_| Media::new(count, parts))
            .unwrap_or_default();
        let searches = [
            (
                "web_searches",
                stated::billed_searches(&listing.id, call.web_searches.unwrap_or(0)),
            ),
            ("storage_searches", count("file_searches")),
        ];
        let searches: Units = searches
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
        let text = listing.text_dollars(parts, at, None, requests)?;
        if text.sum() == 0.0
            && listing.has_other_units(at)
            && listing.standard_cost(Parts::from_fn(|_| 1), at) == Some(0.0)
        {
            return None;
        }
        let above_text = |units: &Units, variant| {
            if units.is_empty() {
                return Some(0.0);
            }
            Some(cost(parts, units, variant)? - cost(parts, &[], variant)?)
        };
        let of_media = |variant| {
            Some(Dollars {
                input: above_text(&media.fresh, variant)?,
                cache_read: above_text(&media.read, variant)?,
                output: above_text(&media.output, variant)?,
                ..Dollars::default()
            })
        };
        let above_standard = of_media(None)?;
        let standard = text + above_standard;
        let mut flags = Flags::NONE;
        let mut tokens = match call.service_tier.as_deref() {
            None => Some(standard),
            Some(_) if standard.sum() == 0.0 => Some(standard),
            Some(tier) => match listing.variant(tier, at) {
                None => stated_factor(&listing.provider, &listing.id, tier, &mut flags)
                    .map(|factor| standard * factor),
                variant => listing
                    .text_dollars(parts, at, variant, requests)
                    .zip(of_media(variant))
                    .map(|(text, media)| text + media),
            },
        };
        // OpenAI charges far more for audio than for text, and for each call of a model that searches.
        let has_audio = count("input_audio_tokens") + count("output_audio_tokens") > 0;
        let lacks_rate = (has_audio && above_standard.sum() == 0.0)
            || (listing.id.contains("-search-") && searches.is_empty());
        if (&*listing.provider == "openai" && lacks_rate) || count("image_generations") > 0 {
            flags.add(Flags::CHARGE_NOT_PRICED);
        }
        let location = call.model.as_deref().and_then(names::vertex_location);
        let factor = stated::geography_factor(
            &listing.provider,
            &listing.id,
            call.inference_geo.as_deref().or(location),
        );
        if let Some(at_maker) = &listing.at_maker
            && !is_sum
            && parts.input() > SHORTEST_LONG_CLAUDE
        {
            let raise = at_maker.long_context_factor(parts, at)?
                / listing.long_context_factor(parts, at)?;
            // Input is raised more than output.
            let proportions = at_maker.text_dollars(parts, at, None, 1.0)?;
            tokens = tokens.map(|tokens| proportions.scaled_to(tokens.sum() * raise));
        }
        let long_writes = count("cache_write_12h_tokens").min(parts.cache_write);
        if let Some(tokens) = tokens
            .as_mut()
            .filter(|_| long_writes > 0 && standard.sum() > 0.0)
        {
            // Pricing all the input as one part gives that part's rate at this call's length.
            let none = Parts::default();
            let as_fresh = cost(
                Parts {
                    fresh: parts.input(),
                    ..none
                },
                &[],
                None,
            )?;
            let as_written = cost(
                Parts {
                    cache_write: parts.input(),
                    ..none
                },
                &[],
                None,
            )?;
            let extra = (stated::TWELVE_HOUR_WRITE * as_fresh - as_written) * long_writes as f64
                / parts.input() as f64;
            tokens.cache_write += extra * tokens.sum() / standard.sum();
        }
        Some(Self {
            standard,
            media: above_standard,
            tokens: tokens.map(|tokens| tokens * factor),
            fees: above_text(&searches, None)?,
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

/// The tokens of audio, images and video in each part of a call.
#[derive(Default)]
struct Media {
    fresh: Units,
    read: Units,
    output: Units,
}

impl Media {
    /// They are held within the call's own counts. Cache reads that its text cannot explain are of its media.
    fn new(count: impl Fn(&str) -> i64, parts: Parts) -> Self {
        let mut left = parts;
        let mut media = Self::default();
        for medium in MEDIA {
            let input = count(&format!("input_{medium}_tokens"));
            let read = count(&format!("cache_{medium}_read_tokens"))
                .max(input - left.fresh)
                .min(input)
                .min(left.cache_read);
            let own = (input - read).min(left.fresh);
            let output = count(&format!("output_{medium}_tokens")).min(left.answer);
            left.cache_read -= read;
            left.fresh -= own;
            left.answer -= output;
            for (units, input, read) in [(&mut media.fresh, own, 0), (&mut media.read, read, read)]
            {
                if input > 0 {
                    units.push((format!("input_{medium}_tokens"), input));
                    units.push((format!("cache_{medium}_read_tokens"), read));
                    units.push((format!("cache_{medium}_write_tokens"), 0));
                }
            }
            if output > 0 {
                media
                    .output
                    .push((format!("output_{medium}_tokens"), output));
                media
                    .output
                    .push((format!("output_{medium}_reasoning_tokens"), 0));
            }
        }
        media
    }
}
