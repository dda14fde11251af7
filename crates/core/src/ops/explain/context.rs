//! What the input of a call holds, from its first token to its last.
//!
//! ```text
//! | prompt | history | a result | history | a result | a result | history |
//! ```
//!
//! A provider reads the start of that from its cache, writes what follows, and takes the rest as it is. So each of those
//! rates is paid for one stretch of it.

use std::ops::Range;

use super::cause::{Cause, Shares};

/// What one tool's result has cost, in billionths of a dollar.
#[derive(Clone, Copy, Default)]
pub(super) struct ResultCost {
    pub(super) tokens: f64,
    /// The chosen calls that had it in their input.
    pub(super) calls: usize,
    /// What counts for the cause [`Cause::ToolResults`].
    pub(super) own: f64,
    /// With what counts for others, such as an expired cache.
    pub(super) all: f64,
}

/// A result in the context.
struct Carried {
    /// Its place among the run's tools.
    tool: usize,
    tokens: Range<f64>,
    /// The tokens of all the results before it.
    earlier: f64,
    /// How many chosen calls the context had had when it came.
    since_call: usize,
    /// What has been paid for each token of it and of all before it, as in [`ResultCost`]. That spares a call a visit
    /// to each result.
    own_rate: f64,
    all_rate: f64,
}

#[derive(Default)]
pub(super) struct Context {
    pub(super) prompt: f64,
    pub(super) length: f64,
    pub(super) calls: usize,
    results: Vec<Carried>,
}

impl Context {
    pub(super) fn new(prompt: f64, length: f64) -> Self {
        Self {
            prompt,
            length,
            ..Self::default()
        }
    }

    pub(super) fn add_result(&mut self, tool: usize, tokens: f64) {
        self.results.push(Carried {
            tool,
            tokens: self.length..self.length + tokens,
            earlier: self.results_before(self.length),
            since_call: self.calls,
            own_rate: 0.0,
            all_rate: 0.0,
        });
        self.length += tokens;
    }

    /// Nothing shows what an agent has dropped, so all after the prompt shrinks alike.
    pub(super) fn shrink_to(&mut self, length: f64, costs: &mut [ResultCost]) {
        self.settle(costs);
        let prompt = self.prompt.min(length);
        let factor = if length > prompt {
            (length - prompt) / (self.length - prompt)
        } else {
            0.0
        };
        let moved = |token: f64| prompt + (token - prompt) * factor;
        for result in &mut self.results {
            result.tokens = moved(result.tokens.start)..moved(result.tokens.end);
            result.earlier *= factor;
        }
        self.prompt = prompt;
        self.length = length;
    }

    /// Adds what was paid for some `tokens` to `cause` or, without one, to what those tokens are.
    pub(super) fn charge(
        &mut self,
        tokens: Range<f64>,
        rate: f64,
        cause: Option<Cause>,
        shares: &mut Shares,
        costs: &mut [ResultCost],
    ) {
        if tokens.is_empty() || rate == 0.0 {
            return;
        }
        let count = tokens.end - tokens.start;
        if let Some(cause) = cause {
            shares[cause] += count * rate;
        } else {
            let prompt = tokens.end.min(self.prompt) - tokens.start.min(self.prompt);
            let results = self.results_before(tokens.end) - self.results_before(tokens.start);
            shares[Cause::Prompt] += prompt * rate;
            shares[Cause::ToolResults] += results * rate;
            shares[Cause::History] += (count - prompt - results).max(0.0) * rate;
        }
        let own_rate = if cause.is_none() { rate } else { 0.0 };
        self.charge_results_before(tokens.end, own_rate, rate, costs);
        self.charge_results_before(tokens.start, -own_rate, -rate, costs);
    }

    /// How many results end by `token`, and how many tokens of the next one lie before it.
    fn find(&self, token: f64) -> (usize, f64) {
        let whole = self
            .results
            .partition_point(|result| result.tokens.end <= token);
        let part = self
            .results
            .get(whole)
            .map_or(0.0, |next| (token - next.tokens.start).max(0.0));
        (whole, part)
    }

    fn results_before(&self, token: f64) -> f64 {
        let (whole, part) = self.find(token);
        let last = self.results[..whole].last();
        part + last.map_or(0.0, |last| {
            last.earlier + last.tokens.end - last.tokens.start
        })
    }

    fn charge_results_before(
        &mut self,
        token: f64,
        own_rate: f64,
        all_rate: f64,
        costs: &mut [ResultCost],
    ) {
        let (whole, part) = self.find(token);
        if let Some(last) = self.results[..whole].last_mut() {
            last.own_rate += own_rate;
            last.all_rate += all_rate;
        }
        if let Some(next) = self.results.get(whole) {
            costs[next.tool].own += part * own_rate;
            costs[next.tool].all += part * all_rate;
        }
    }

    /// Brings the `costs` of its results up to date.
    pub(super) fn settle(&mut self, costs: &mut [ResultCost]) {
        let (mut own_rate, mut all_rate) = (0.0, 0.0);
        for result in self.results.iter_mut().rev() {
            own_rate += std::mem::take(&mut result.own_rate);
            all_rate += std::mem::take(&mut result.all_rate);
            let tokens = result.tokens.end - result.tokens.start;
            let cost = &mut costs[result.tool];
            cost.own += tokens * own_rate;
            cost.all += tokens * all_rate;
            cost.calls = self.calls - result.since_call;
        }
    }
}
