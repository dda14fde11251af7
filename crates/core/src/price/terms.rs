//! The user's own terms: which of the settings' prices hold for a call, and what they make of its cost.

use chrono::NaiveDate;
use runlake_formats::rows::{Call, Flags};
use runlake_store::settings::Rate;

use super::dollars::Dollars;
use super::parts::Parts;
use super::quote::{Quote, stated_factor};

const MILLION: f64 = 1e6;

/// `model` is in lower case.
pub(super) fn is_for(rate: &Rate, model: &str, provider: Option<&str>) -> bool {
    let name = rate.model.to_lowercase();
    let is_of_provider =
        |own: &String| provider.is_some_and(|provider| own.eq_ignore_ascii_case(provider));
    name.strip_suffix('*')
        .map_or(model == name, |start| model.starts_with(start))
        && rate.provider.as_ref().is_none_or(is_of_provider)
}

fn holds_on(rate: &Rate, day: NaiveDate) -> bool {
    rate.from.is_none_or(|from| from <= day) && rate.until.is_none_or(|until| day < until)
}

/// The rate of one token of each part. One that is not given keeps the proportion to the input rate that it has in `list`.
pub(super) fn rates_of_parts(rate: &Rate, list: Option<Parts<f64>>) -> Option<Parts<f64>> {
    let input = rate.input? / MILLION;
    let list = list.filter(|list| list.fresh > 0.0);
    let given = |rate: Option<f64>| rate.map(|rate| rate / MILLION);
    let in_proportion =
        |part: fn(Parts<f64>) -> f64| list.map(|list| input * part(list) / list.fresh);
    let cache_write = given(rate.cache_write)
        .or(in_proportion(|list| list.cache_write))
        .unwrap_or(input);
    Some(Parts {
        fresh: input,
        cache_read: given(rate.cache_read)
            .or(in_proportion(|list| list.cache_read))
            .unwrap_or(input),
        cache_write,
        cache_write_1h: given(rate.cache_write_1h)
            .or(in_proportion(|list| list.cache_write_1h))
            .unwrap_or(cache_write),
        answer: given(rate.output).or(in_proportion(|list| list.answer))?,
        reasoning: given(rate.output).or(in_proportion(|list| list.reasoning))?,
    })
}

/// The cost at the user's own `rate`. `list` is the call's list price, with the standard rates of its day.
pub(super) fn cost(
    rate: &Rate,
    call: &Call,
    parts: Parts,
    list: Option<(&Quote, Parts<f64>)>,
    flags: &mut Flags,
) -> Option<Dollars> {
    let rates = rates_of_parts(rate, list.map(|(_, rates)| rates))?;
    let list = list.filter(|(quote, rates)| quote.standard.sum() > 0.0 && rates.fresh > 0.0);
    let (media, fees) = list.map_or((Dollars::default(), 0.0), |(quote, list)| {
        let share = rates.fresh / list.fresh;
        (quote.media * share, share * quote.fees)
    });
    let tier_factor = match (call.service_tier.as_deref(), rate.batch_factor, list) {
        (Some("batch"), Some(factor), _) => factor,
        (_, _, Some((quote, _))) => {
            flags.add(quote.flags);
            quote.tokens?.sum() / quote.standard.sum()
        }
        (Some(tier), _, None) => stated_factor(
            call.provider.as_deref().unwrap_or_default(),
            "",
            tier,
            flags,
        )?,
        (None, _, None) => 1.0,
    };
    Some((Dollars::of_tokens(parts, rates) + media) * tier_factor + Dollars::of_other(fees))
}

/// Of the `rates` that hold, the one with an exact name, then the longest, then a provider, then the latest date.
pub(super) fn best<'r>(
    rates: impl Iterator<Item = &'r Rate>,
    models: &[&str],
    provider: Option<&str>,
    day: NaiveDate,
) -> Option<&'r Rate> {
    let holding = rates.filter(|rate| {
        holds_on(rate, day) && models.iter().any(|model| is_for(rate, model, provider))
    });
    holding.max_by_key(|rate| {
        (
            !rate.model.ends_with('*'),
            rate.model.len(),
            rate.provider.is_some(),
            rate.from,
        )
    })
}
