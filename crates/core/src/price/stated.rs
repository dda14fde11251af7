//! Rates that providers state on their pages, and that the price data lacks.

/// What a tier's tokens cost, as a multiple of the standard rates. `model` is the data's id for it.
pub(super) fn tier_factor(provider: &str, model: &str, tier: &str) -> Option<f64> {
    match (tier, provider) {
        ("batch", "openai" | "anthropic" | "google" | "azure" | "aws")
        | ("flex", "openai" | "google" | "azure" | "aws") => Some(0.5),
        ("flex", "groq") => Some(1.0),
        ("priority", "google") if model.contains("gemini") => Some(1.8),
        ("fast", _) if model.ends_with("claude-opus-4-6") => Some(6.0),
        ("fast", _) if model.ends_with("claude-opus-5") => Some(2.0),
        _ => None,
    }
}

/// The same for inference that is kept in one country or region. Each host charges more for it from some model on.
pub(super) fn geography_factor(provider: &str, model: &str, geography: Option<&str>) -> f64 {
    let Some(geography) = geography else {
        return 1.0;
    };
    // A date is no part of the version.
    let words = model.split(['-', '.']).filter(|word| word.len() <= 2);
    let mut numbers = words.filter_map(|word| word.parse::<u32>().ok());
    let version = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
    let costs_more = match provider {
        "anthropic" => geography == "us" && version >= (4, 6),
        "google" if model.contains("claude") => version >= (4, 5),
        "google" if model.contains("gemini") => version >= (3, 5) || model.contains("3.1-flash"),
        "openai" => {
            geography == "gov"
                || (["us", "eu"].contains(&geography)
                    && model.starts_with("gpt-")
                    && version >= (5, 4))
        }
        _ => false,
    };
    if costs_more { 1.1 } else { 1.0 }
}

/// What OpenAI charges for a token that is written to the cache for twelve hours, as a multiple of the input rate.
pub(super) const TWELVE_HOUR_WRITE: f64 = 2.5;

/// The searches that are billed. Before Gemini 3, a grounded prompt is one however many queries it ran.
pub(super) fn billed_searches(model: &str, searches: i64) -> i64 {
    let is_by_prompt = model.starts_with("gemini-1") || model.starts_with("gemini-2");
    if is_by_prompt {
        searches.min(1)
    } else {
        searches
    }
}
