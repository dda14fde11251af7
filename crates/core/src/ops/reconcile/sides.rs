//! What the bills have and what our calls have, added up for each day and model.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{NaiveDate, NaiveTime};
use foldhash::HashMap;
use rayon::prelude::*;
use runlake_formats::rows::Call;
use runlake_formats::text::{Text, counted};
use runlake_json::time::Time;
use runlake_store::schema::{Stored, Table};
use runlake_store::{Error, Result, View};

use super::ReconcileOptions;
use super::bill::Bill;
use super::line::Line;
use super::models::Model;
use crate::money::dollars;
use crate::ops::usage::{doubts, unread};
use crate::price::Prices;
use crate::sheet::is_total_word;
use crate::time::TimeRange;
use crate::wording::some_of;

/// What a row is for.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Item {
    Model(Model),
    /// All the models of a provider, or of any, on a day whose bill names none.
    AllModels(Option<Text>),
    /// A charge that is neither for tokens nor of one model.
    Charge(String),
}

/// Money is in billionths of a dollar, and lists are by [kind of token](super::line::TokenKind).
#[derive(Default)]
pub(super) struct Billed {
    /// Its lines with an amount. Each may have been rounded to the cent.
    pub(super) lines: usize,
    pub(super) for_tokens: i128,
    pub(super) for_other: i128,
    pub(super) by_kind: [i128; 4],
    /// What the lines with a list price have there, and what they came to.
    pub(super) listed: (i128, i128),
    pub(super) tokens: Option<[f64; 4]>,
}

/// As in [`Billed`].
#[derive(Default)]
pub(super) struct Ours {
    pub(super) calls: i64,
    pub(super) cost: i128,
    pub(super) by_kind: [i128; 4],
    /// Those of the calls that have a price.
    pub(super) tokens: [f64; 4],
    pub(super) unpriced: i64,
    pub(super) dearest: i128,
    /// The cost of the calls whose flags say that it may be too low, and too high.
    pub(super) may_be_low: i128,
    pub(super) may_be_high: i128,
    /// How the calls spell their model.
    pub(super) spellings: BTreeSet<Text>,
}

#[derive(Default)]
pub(super) struct Pair {
    pub(super) billed: Billed,
    pub(super) ours: Ours,
}

pub(super) struct Sides {
    pub(super) pairs: BTreeMap<(NaiveDate, Item), Pair>,
    /// Some line is for something else than tokens.
    pub(super) has_charges: bool,
    pub(super) notes: Vec<String>,
}

impl Billed {
    fn add(&mut self, line: &Line, is_charge: bool) {
        if let Some(amount) = line.amount {
            self.lines += 1;
            if is_charge {
                self.for_other += amount;
                return;
            }
            self.for_tokens += amount;
            if let Some(kind) = line.kind {
                self.by_kind[kind as usize] += amount;
            }
            if let Some(list_amount) = line.list_amount {
                self.listed = (self.listed.0 + list_amount, self.listed.1 + amount);
            }
        }
    }
}

impl Ours {
    fn new(call: &Call) -> Self {
        let cost = i128::from(call.cost_usd.unwrap_or_default().0);
        let [input, read, written, output] = [
            call.input_tokens,
            call.cache_read_tokens,
            call.cache_write_tokens,
            call.output_tokens,
        ]
        .map(|count| call.cost_usd.and(count).unwrap_or(0) as f64);
        let parts = [
            call.input_usd,
            call.cache_read_usd,
            call.cache_write_usd,
            call.output_usd,
        ];
        let (may_be_low, may_be_high) = doubts(call.flags);
        Self {
            calls: 1,
            cost,
            by_kind: parts.map(|part| part.unwrap_or_default().0.into()),
            tokens: [input - read - written, read, written, output],
            unpriced: call.cost_usd.is_none().into(),
            dearest: cost,
            may_be_low: if may_be_low { cost } else { 0 },
            may_be_high: if may_be_high { cost } else { 0 },
            spellings: BTreeSet::new(),
        }
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.calls += other.calls;
        self.cost += other.cost;
        for kind in 0..4 {
            self.by_kind[kind] += other.by_kind[kind];
            self.tokens[kind] += other.tokens[kind];
        }
        self.unpriced += other.unpriced;
        self.dearest = self.dearest.max(other.dearest);
        self.may_be_low += other.may_be_low;
        self.may_be_high += other.may_be_high;
        self.spellings.extend(other.spellings.iter().cloned());
    }

    pub(super) fn for_tokens(&self) -> i128 {
        self.by_kind.iter().sum()
    }
}

/// Our calls by their day, provider and model, as they spell those.
type Calls = HashMap<(Option<NaiveDate>, Option<Text>, Option<Text>), Ours>;

fn read_calls(
    view: &View,
    prices: &Prices,
    range: TimeRange,
    is_chosen: impl Fn(&Call) -> bool + Sync,
) -> Result<Calls> {
    let of_file = |file| {
        let mut calls = Calls::default();
        let mut pricer = prices.pricer();
        for batch in view.source(file)?.scan(None) {
            for mut call in Call::decode(&batch?)? {
                if !is_chosen(&call)
                    || (call.created_at.is_some() && !range.contains(call.created_at))
                {
                    continue;
                }
                if call.input_usd.is_none() {
                    pricer.add_cost_parts(&mut call);
                }
                let (day, ours) = (
                    call.created_at.map(|time| time.utc().date_naive()),
                    Ours::new(&call),
                );
                calls
                    .entry((day, call.provider, call.model))
                    .or_default()
                    .add(&ours);
            }
        }
        Ok(calls)
    };
    let files = view.state.files_of(Table::Usage).par_iter();
    let mut calls = Calls::default();
    for (key, ours) in files
        .map(of_file)
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .flatten()
    {
        calls.entry(key).or_default().add(&ours);
    }
    Ok(calls)
}

fn start(day: NaiveDate) -> Time {
    day.and_time(NaiveTime::MIN).and_utc().into()
}

/// The days that the bills of each provider cover.
struct Covered {
    spans: Vec<(Option<Text>, NaiveDate, NaiveDate)>,
    asked: TimeRange,
}

impl Covered {
    fn has(&self, provider: Option<&Text>, day: NaiveDate) -> bool {
        let own = || {
            self.spans
                .iter()
                .filter(|(own, ..)| own.is_none() || own.as_ref() == provider)
        };
        let is_asked = self.asked == TimeRange::default() || self.asked.contains(Some(start(day)));
        // Before and after the bills, only the range can ask for a day.
        let is_before = self.asked.since.is_some() && own().all(|(_, first, _)| day < *first);
        let is_after = self.asked.until.is_some() && own().all(|(.., last)| *last < day);
        let is_inside = own().any(|(_, first, last)| (*first..=*last).contains(&day));
        own().next().is_some() && is_asked && (is_before || is_inside || is_after)
    }
}

impl Sides {
    pub(super) fn new(
        view: &View,
        prices: &Prices,
        mut bills: Vec<Bill>,
        options: &ReconcileOptions,
        is_chosen: impl Fn(&str) -> bool + Sync,
    ) -> Result<Self> {
        let mut sides = Self {
            pairs: BTreeMap::new(),
            has_charges: false,
            notes: Vec::new(),
        };
        sides.notes = super::pages::join(&mut bills);
        let days = || {
            bills
                .iter()
                .filter(|bill| !bill.is_usage_report)
                .map(|bill| bill.days)
        };
        let Some((first, last)) = days()
            .map(|days| days.0)
            .min()
            .zip(days().map(|days| days.1).max())
        else {
            return Err(Error::invalid(
                "a usage report has tokens and no amounts; name the cost report too",
            ));
        };
        let range = TimeRange {
            since: options.range.since.or(Some(start(first).utc())),
            until: options
                .range
                .until
                .map_or(last, |until| until.date_naive())
                .succ_opt()
                .map(|day| start(day).utc()),
        };
        let is_of_key = |call: &Call| {
            options
                .key
                .as_deref()
                .is_none_or(|key| call.key.as_deref() == Some(key))
        };
        let calls = read_calls(view, prices, range, |call| {
            is_of_key(call) && is_chosen(&call.call_id)
        })?;

        let mut models = HashMap::default();
        for (_, provider, model) in calls.keys() {
            let find = || {
                Model::of_call(
                    prices,
                    provider.as_deref(),
                    model.as_deref().unwrap_or("(none)"),
                )
            };
            models
                .entry((provider.clone(), model.clone()))
                .or_insert_with(find);
        }
        let ours = Vec::from_iter(BTreeSet::from_iter(models.values().cloned()));
        let mut covered = Covered {
            spans: Vec::new(),
            asked: options.range,
        };
        for bill in bills.iter().filter(|bill| !bill.is_usage_report) {
            for provider in sides.add_bill(bill, prices, &ours, options.range) {
                covered.spans.push((provider, bill.days.0, bill.days.1));
            }
        }
        // Where both have them, a usage report's tokens are those of the cost report again.
        let with_tokens = BTreeSet::from_iter(
            sides
                .pairs
                .iter()
                .filter(|(_, pair)| pair.billed.tokens.is_some())
                .map(|(key, _)| key.clone()),
        );
        for bill in bills.iter().filter(|bill| bill.is_usage_report) {
            for (line, item) in items(bill, prices, &ours) {
                let key = (line.day, item);
                if let Some(pair) = sides
                    .pairs
                    .get_mut(&key)
                    .filter(|_| !with_tokens.contains(&key))
                {
                    add_tokens(&mut pair.billed, line);
                }
            }
        }
        sides.add_calls(calls, &models, &covered);
        if view.state.meta.unread > 0 {
            sides.notes.push(unread(view.state.meta.unread));
        }
        Ok(sides)
    }

    /// Returns the providers that it is of. `None` stands for all.
    fn add_bill(
        &mut self,
        bill: &Bill,
        prices: &Prices,
        ours: &[Model],
        range: TimeRange,
    ) -> BTreeSet<Option<Text>> {
        let mut providers = BTreeSet::from_iter(bill.provider.map(|name| Some(name.into())));
        for (line, item) in items(bill, prices, ours) {
            match &item {
                Item::Model(Model {
                    provider: Some(provider),
                    ..
                }) => _ = providers.insert(Some(provider.clone())),
                Item::AllModels(provider) => _ = providers.insert(provider.clone()),
                Item::Model(_) | Item::Charge(_) => {}
            }
            if range != TimeRange::default() && !range.contains(Some(start(line.day))) {
                continue;
            }
            let is_charge = line.charge.is_some() || matches!(item, Item::Charge(_));
            self.has_charges |= is_charge;
            let billed = &mut self.pairs.entry((line.day, item)).or_default().billed;
            billed.add(line, is_charge);
            add_tokens(billed, line);
        }
        providers
    }

    fn add_calls(
        &mut self,
        calls: Calls,
        models: &HashMap<(Option<Text>, Option<Text>), Model>,
        covered: &Covered,
    ) {
        let billed = BTreeSet::from_iter(self.pairs.keys().map(|(_, item)| item.clone()));
        let (mut timeless, mut elsewhere) = (Ours::default(), Ours::default());
        let mut other_providers = BTreeSet::new();
        for ((day, provider, spelling), mut ours) in calls {
            let model = &models[&(provider, spelling.clone())];
            ours.spellings.extend(spelling);
            let Some(day) = day else {
                timeless.add(&ours);
                continue;
            };
            let own = Item::Model(model.clone());
            let wholes = [
                Item::AllModels(model.provider.clone()),
                Item::AllModels(None),
            ];
            let item = [own.clone()]
                .into_iter()
                .chain(wholes)
                .find(|item| self.pairs.contains_key(&(day, item.clone())));
            // A model that the price data lacks may have no provider.
            if item.is_some()
                || covered.has(model.provider.as_ref(), day)
                || (model.provider.is_none() && billed.contains(&own))
            {
                self.pairs
                    .entry((day, item.unwrap_or(own)))
                    .or_default()
                    .ours
                    .add(&ours);
            } else if covered
                .spans
                .iter()
                .all(|(provider, ..)| provider.is_some() && *provider != model.provider)
            {
                elsewhere.add(&ours);
                other_providers.insert(model.provider.as_deref().unwrap_or("no known provider"));
            }
        }
        let amount = |ours: &Ours| {
            format!(
                "{} ({})",
                counted(ours.calls, "call"),
                dollars(ours.cost, 2)
            )
        };
        if elsewhere.calls > 0 {
            let names = some_of(&other_providers, other_providers.len());
            self.notes.push(format!(
                "left out: {} of those days, whose providers are on no bill: {names}",
                amount(&elsewhere)
            ));
        }
        if timeless.calls > 0 {
            self.notes
                .push(format!("left out: {} without a time", amount(&timeless)));
        }
    }
}

fn add_tokens(billed: &mut Billed, line: &Line) {
    if let Some(tokens) = line.tokens {
        for (sum, more) in billed.tokens.get_or_insert_default().iter_mut().zip(tokens) {
            *sum += more;
        }
    }
}

/// Each line of `bill` with what it is for.
fn items<'b>(bill: &'b Bill, prices: &Prices, ours: &[Model]) -> Vec<(&'b Line, Item)> {
    let mut known = HashMap::default();
    let mut models = Vec::new();
    for line in &bill.lines {
        let host = line.host.or(bill.provider);
        let find = || Model::on_bill(prices, host, line.model.as_ref()?, ours);
        models.push(
            known
                .entry((host, &line.model))
                .or_insert_with(find)
                .clone(),
        );
    }
    let names_models = models.iter().any(Option::is_some);
    let item = |line: &Line, model| match (model, line.charge.as_ref().or(line.model.as_ref())) {
        (Some(model), _) => Item::Model(model),
        (None, Some(words)) if names_models || !is_total_word(words) => Item::Charge(words.clone()),
        (None, None) if names_models => Item::Charge("no model".into()),
        (None, _) => Item::AllModels(bill.provider.map(Text::from)),
    };
    bill.lines
        .iter()
        .zip(models)
        .map(|(line, model)| (line, item(line, model)))
        .collect()
}
