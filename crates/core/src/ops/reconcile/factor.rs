//! The factor between a model's rates on the bill and its list prices.
//!
//! A bill with counts of tokens or with list prices shows it for each day. Otherwise it is a ratio of the two sides that
//! comes again, on other days, models or kinds of token. Calls that we never saw do not keep such a ratio.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use chrono::{NaiveDate, NaiveTime};
use runlake_formats::rows::Call;
use runlake_json::time::Time;

use super::line::HALF_A_CENT;
use super::sides::{Item, Pair, Sides};
use crate::price::{Pricer, Prices};

/// A steady ratio outside this is more likely a share of the calls than a rate.
const LIKELY: RangeInclusive<f64> = 0.3..=1.3;
/// A ratio that rounding can have moved by more than this shows nothing.
const LARGEST_ERROR: f64 = 0.025;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Evidence {
    Tokens,
    ListPrices,
    SteadyRatio,
}

#[derive(Clone, Copy)]
pub(super) struct Factor {
    /// Of the list's rates, and of ours, which have the user's own terms.
    pub(super) of_list: f64,
    pub(super) of_ours: f64,
    pub(super) evidence: Evidence,
}

/// For each day and item of which anything shows it.
pub(super) type Factors<'a> = BTreeMap<&'a (NaiveDate, Item), Factor>;

/// One day of one item, at list prices.
struct Day<'a> {
    key: &'a (NaiveDate, Item),
    pair: &'a Pair,
    /// What our calls come to, by kind of token.
    listed: [f64; 4],
    /// The standard rate of one token of each kind.
    rates: Option<[f64; 5]>,
}

/// `list` has the prices without the user's own terms.
pub(super) fn find<'a>(sides: &'a Sides, prices: &Prices, list: &Prices) -> Factors<'a> {
    let (mut own, mut list) = (prices.pricer(), list.pricer());
    let mut by_item = BTreeMap::<&Item, Vec<Day>>::new();
    for (key, pair) in sides
        .pairs
        .iter()
        .filter(|((_, item), _)| !matches!(item, Item::Charge(_)))
    {
        by_item
            .entry(&key.1)
            .or_default()
            .push(Day::new(key, pair, &mut own, &mut list));
    }
    let of_bill = steady(&Vec::from_iter(
        by_item.values().flatten().flat_map(Day::ratios),
    ));
    let mut factors = Factors::new();
    for days in by_item.values() {
        let inferred = inferred(days, of_bill).map(|factor| (factor, Evidence::SteadyRatio));
        // One day's cents may be too few to go by.
        let together = |ratio: fn(&Day<'a>) -> Option<Ratio>| {
            days.iter()
                .filter_map(ratio)
                .reduce(Ratio::plus)
                .and_then(Ratio::sure_factor)
        };
        let shown = [
            (
                Day::by_list_prices as fn(&Day<'a>) -> _,
                Evidence::ListPrices,
            ),
            (Day::by_tokens, Evidence::Tokens),
        ];
        let shown = shown.map(|(ratio, evidence)| (ratio, together(ratio), evidence));
        for day in days {
            let mut stated = shown.iter().filter_map(|(ratio, of_all_days, evidence)| {
                let of_all_days = (*of_all_days)?;
                let differs = |own: &Ratio| own.billed > 0.0 && !own.fits(of_all_days);
                Some((
                    ratio(day)
                        .filter(differs)
                        .map_or(of_all_days, Ratio::roundest),
                    *evidence,
                ))
            });
            if let Some((of_list, evidence)) = stated.next().or(inferred) {
                let ours = day.pair.ours.for_tokens() as f64;
                let own_terms = if ours > 0.0 {
                    ours / day.listed.iter().sum::<f64>()
                } else {
                    1.0
                };
                factors.insert(
                    day.key,
                    Factor {
                        of_list,
                        of_ours: of_list / own_terms,
                        evidence,
                    },
                );
            }
        }
    }
    factors
}

/// The factor of one item's `days`, by their ratios or by that of the whole bill.
fn inferred(days: &[Day], of_bill: Option<f64>) -> Option<f64> {
    let ratios = Vec::from_iter(days.iter().flat_map(Day::ratios));
    let fits = |factor: &f64| ratios.len() < 2 || ratios.iter().any(|ratio| ratio.fits(*factor));
    // A ratio that varies above the list price is of calls that we never saw. Below it, it may hide a discount.
    let is_above_list = ratios.len() > 1
        && 2 * ratios.iter().filter(|ratio| ratio.is_below(1.0)).count() < ratios.len();
    steady(&ratios)
        .or(of_bill.filter(fits))
        .or(is_above_list.then_some(1.0))
}

impl<'a> Day<'a> {
    fn new(
        key: &'a (NaiveDate, Item),
        pair: &'a Pair,
        own: &mut Pricer,
        list: &mut Pricer,
    ) -> Self {
        let mut probe = Call {
            created_at: Some(Time::from(key.0.and_time(NaiveTime::MIN).and_utc())),
            ..Call::default()
        };
        if let Item::Model(model) = &key.1 {
            probe.provider = model.provider.clone();
            probe.model = Some(
                pair.ours
                    .spellings
                    .first()
                    .cloned()
                    .unwrap_or(model.name.as_str().into()),
            );
        }
        let (own, rates) = (own.token_rates(&probe), list.token_rates(&probe));
        let listed = std::array::from_fn(|kind| {
            let terms = own
                .zip(rates)
                .map(|(own, list)| own[kind] / list[kind])
                .filter(|terms| terms.is_normal());
            pair.ours.by_kind[kind] as f64 / terms.unwrap_or(1.0)
        });
        Self {
            key,
            pair,
            listed,
            rates,
        }
    }

    fn by_list_prices(&self) -> Option<Ratio> {
        let (listed, billed) = self.pair.billed.listed;
        // Both sides are rounded.
        Ratio::new(billed, listed as f64, 2 * self.pair.billed.lines)
    }

    /// Sets the bill beside its own tokens, at the rates that our calls of that day have in their tiers and lengths.
    fn by_tokens(&self) -> Option<Ratio> {
        let Pair { billed, ours } = self.pair;
        let mut expected = 0.0;
        for (kind, tokens) in billed
            .tokens?
            .into_iter()
            .enumerate()
            .filter(|(_, tokens)| *tokens > 0.0)
        {
            let of_calls = (ours.tokens[kind] > 0.0).then(|| self.listed[kind] / ours.tokens[kind]);
            expected += tokens * of_calls.or(self.rates.map(|rates| rates[kind]))?;
        }
        Ratio::new(billed.for_tokens, expected, billed.lines)
    }

    /// The bill over our calls, as far as that is sure: for each kind of token if the bill has those, and else for all.
    fn ratios(&self) -> Vec<Ratio> {
        let Pair { billed, ours } = self.pair;
        let is_sure = |ratio: &Ratio| {
            ratio.billed > 0.0 && ratio.error() <= 2.0 * LARGEST_ERROR && ours.unpriced == 0
        };
        let mut ratios = Vec::new();
        if billed.by_kind.iter().sum::<i128>() == billed.for_tokens {
            ratios.extend(
                (0..4)
                    .filter_map(|kind| Ratio::new(billed.by_kind[kind], self.listed[kind], 1))
                    .map(Ratio::unless_exact)
                    .filter(is_sure),
            );
        }
        if ratios.is_empty() {
            ratios.extend(
                Ratio::new(billed.for_tokens, self.listed.iter().sum(), billed.lines)
                    .map(Ratio::unless_exact)
                    .filter(is_sure),
            );
        }
        ratios
    }
}

/// `billed` over `expected`.
#[derive(Clone, Copy)]
struct Ratio {
    billed: f64,
    expected: f64,
    /// How many amounts in it were rounded to the cent.
    rounded: usize,
}

impl Ratio {
    fn new(billed: i128, expected: f64, lines: usize) -> Option<Self> {
        let rounded = if billed % (2 * HALF_A_CENT) == 0 {
            lines
        } else {
            0
        };
        (expected > 0.0).then_some(Self {
            billed: billed as f64,
            expected,
            rounded,
        })
    }

    fn plus(self, other: Self) -> Self {
        Self {
            billed: self.billed + other.billed,
            expected: self.expected + other.expected,
            rounded: self.rounded + other.rounded,
        }
    }

    fn value(self) -> f64 {
        self.billed / self.expected
    }

    /// How far rounding is likely to have moved its value.
    fn error(self) -> f64 {
        HALF_A_CENT as f64 * (self.rounded as f64).sqrt() / self.expected + 0.0005
    }

    fn fits(self, factor: f64) -> bool {
        (self.value() - factor).abs() <= self.error()
    }

    fn is_below(self, factor: f64) -> bool {
        self.value() < factor && !self.fits(factor)
    }

    /// The roundest figure that it fits, since terms are agreed in whole or half per cents.
    fn roundest(self) -> f64 {
        let rounded =
            [10.0, 20.0, 100.0, 200.0].map(|steps| (self.value() * steps).round() / steps);
        let round = [1.0]
            .into_iter()
            .chain(rounded)
            .find(|factor| self.fits(*factor));
        round.unwrap_or(self.value())
    }

    /// The same, if rounding leaves little doubt of it.
    fn sure_factor(self) -> Option<f64> {
        (self.billed > 0.0 && self.error() <= LARGEST_ERROR).then(|| self.roundest())
    }

    /// Rounding does not land on a whole per cent of our own exact figure by chance.
    fn unless_exact(self) -> Self {
        let per_cent = 100.0 * self.value();
        let is_exact = (per_cent - per_cent.round()).abs() < 1e-6;
        Self {
            rounded: if is_exact { 0 } else { self.rounded },
            ..self
        }
    }
}

/// The factor that most of `ratios` fit, if those are several and a third of them. Few may lie below it, and of two
/// alike it is the lower, since calls that we never saw only raise a ratio.
fn steady(ratios: &[Ratio]) -> Option<f64> {
    let values = ratios.iter().map(|ratio| ratio.roundest());
    let mut candidates = Vec::from_iter(values.filter(|factor| LIKELY.contains(factor)));
    candidates.sort_by(|a, b| b.total_cmp(a));
    candidates.dedup();
    let fitting = |factor: f64| {
        ratios
            .iter()
            .copied()
            .filter(move |ratio| ratio.fits(factor))
    };
    let best = candidates
        .into_iter()
        .max_by_key(|factor| fitting(*factor).count())?;
    let count = fitting(best).count();
    let below = ratios.iter().filter(|ratio| ratio.is_below(best)).count();
    if count < 2 || 3 * count < ratios.len() || 2 * below > count {
        return None;
    }
    fitting(best).reduce(Ratio::plus)?.sure_factor()
}
