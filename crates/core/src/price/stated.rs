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

/// The same for inference that is kept in one country. Anthropic charges more for it from Claude 4.6 on.
pub(super) fn geography_factor(provider: &str, model: &str, geography: Option<&str>) -> f64 {
    if provider != "anthropic" || geography != Some("us") {
        return 1.0;
    }
    let mut numbers = model.split('-').filter_map(|word| word.parse::<u32>().ok());
    let version = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
    if version >= (4, 6) { 1.1 } else { 1.0 }
}

/// The searches that are billed. Before Gemini 3, a grounded prompt is one however many queries it ran.
pub(super) fn billed_searches(model: &str, searches: i64) -> i64 {
    let is_by_prompt = model.starts_with("gemini-1") || model.starts_with("gemini-2");
    if is_by_prompt {
        searches.min(1)
    } else {
        searches
    }
}
