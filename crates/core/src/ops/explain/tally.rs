//! The findings of many runs, added up.

use std::collections::{BTreeMap, BTreeSet};

use runlake_formats::rows::Flags;
use runlake_formats::text::Text;

use super::cause::{Cause, Shares};
use super::context::ResultCost;
use super::load::{LoadedRun, ToolUse};
use super::savings::{LONG_RESULT, Savings};
use super::walk::{Findings, Pause};

/// A tool call is repeated if one run makes it so often.
const REPEATS: usize = 3;

/// The three dearest of some things, each with its cost and its run.
pub(super) struct Dearest<'a, T>(pub(super) Vec<(f64, &'a LoadedRun, T)>);

impl<T> Default for Dearest<'_, T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'a, T> Dearest<'a, T> {
    const KEPT: usize = 3;

    fn add(&mut self, cost: f64, run: &'a LoadedRun, thing: T) {
        let place = self.0.partition_point(|(other, ..)| *other >= cost);
        if cost > 0.0 && place < Self::KEPT {
            self.0.insert(place, (cost, run, thing));
            self.0.truncate(Self::KEPT);
        }
    }

    fn merge(&mut self, other: Self) {
        for (cost, run, thing) in other.0 {
            self.add(cost, run, thing);
        }
    }
}

/// The results of one tool.
#[derive(Default)]
pub(super) struct ToolSums {
    pub(super) cost: f64,
    pub(super) results: usize,
    pub(super) tokens: f64,
    /// What was paid for their tokens beyond [`LONG_RESULT`].
    pub(super) beyond_limit: f64,
}

/// All are of the chosen calls.
#[derive(Default)]
pub(super) struct Tally<'a> {
    pub(super) cost: i128,
    pub(super) shares: Shares,
    pub(super) savings: Savings,
    pub(super) tools: BTreeMap<Text, ToolSums>,
    pub(super) calls: usize,
    pub(super) runs: usize,
    pub(super) sub_agents: usize,
    pub(super) unpriced: usize,
    pub(super) without_cache_count: usize,
    pub(super) pauses: usize,
    pub(super) rewrites: usize,
    /// The tokens of the prompt, added up over so many calls.
    pub(super) prompt_tokens: f64,
    pub(super) followed_calls: usize,
    pub(super) dearest_results: Dearest<'a, (&'a ToolUse, ResultCost)>,
    pub(super) dearest_pauses: Dearest<'a, Pause>,
    /// Each with how often it was made. Its cost is that of the results after the first.
    pub(super) dearest_repeats: Dearest<'a, (&'a ToolUse, usize)>,
    pub(super) dearest_sub_agents: Dearest<'a, ()>,
}

impl<'a> Tally<'a> {
    pub(super) fn new(runs: &'a [LoadedRun]) -> Self {
        let mut tally = Self::default();
        for run in runs {
            let found = run.findings();
            tally.add_calls(run, &found);
            tally.add_results(run, &found);
        }
        tally
    }

    fn add_calls(&mut self, run: &'a LoadedRun, found: &Findings) {
        let mut of_run = Shares::default();
        for (call, shares) in run
            .calls
            .iter()
            .zip(&found.shares)
            .filter(|(call, _)| call.is_chosen)
        {
            of_run.add(shares);
            self.cost += i128::from(call.cost.unwrap_or_default().0);
            self.calls += 1;
            self.followed_calls += usize::from(run.id.is_some() && !run.is_sub_agent);
            self.unpriced += usize::from(call.cost.is_none());
            self.without_cache_count += usize::from(call.flags.has(Flags::CACHE_UNKNOWN));
        }
        self.shares.add(&of_run);
        self.savings.add(&found.savings);
        self.runs += usize::from(run.id.is_some() && !run.is_sub_agent);
        self.sub_agents += usize::from(run.is_sub_agent);
        self.dearest_sub_agents
            .add(of_run[Cause::SubAgents], run, ());
        self.pauses += found.pauses.len();
        self.rewrites += found.rewrites;
        self.prompt_tokens += found.prompt_tokens;
        for pause in &found.pauses {
            self.dearest_pauses.add(pause.cost, run, *pause);
        }
    }

    fn add_results(&mut self, run: &'a LoadedRun, found: &Findings) {
        let mut alike = BTreeMap::<_, Vec<usize>>::new();
        for (place, (tool, result)) in run.tools.iter().zip(&found.results).enumerate() {
            if let Some(arguments) = tool.arguments {
                alike
                    .entry((arguments, &tool.name))
                    .or_default()
                    .push(place);
            }
            // Less than a billionth is what rounding has left of a result that no chosen call had.
            if result.all < 1.0 {
                continue;
            }
            let sums = self.tools.entry(tool.name.clone()).or_default();
            sums.cost += result.own;
            sums.results += 1;
            sums.tokens += result.tokens;
            sums.beyond_limit += result.all * (1.0 - LONG_RESULT / result.tokens).max(0.0);
            self.dearest_results.add(result.all, run, (tool, *result));
        }
        for places in alike.values().filter(|places| places.len() >= REPEATS) {
            let cost: f64 = places[1..]
                .iter()
                .map(|place| found.results[*place].all)
                .sum();
            self.dearest_repeats
                .add(cost.floor(), run, (&run.tools[places[0]], places.len()));
            // A test that is run again after a change is no waste, and its result has another length.
            let mut lengths = BTreeSet::new();
            for &place in places {
                if !lengths.insert(run.tools[place].result_bytes) {
                    self.savings.no_repeats += found.results[place].all;
                }
            }
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.cost += other.cost;
        self.shares.add(&other.shares);
        self.savings.add(&other.savings);
        for (name, more) in other.tools {
            let sums = self.tools.entry(name).or_default();
            sums.cost += more.cost;
            sums.results += more.results;
            sums.tokens += more.tokens;
            sums.beyond_limit += more.beyond_limit;
        }
        self.calls += other.calls;
        self.runs += other.runs;
        self.sub_agents += other.sub_agents;
        self.unpriced += other.unpriced;
        self.without_cache_count += other.without_cache_count;
        self.pauses += other.pauses;
        self.rewrites += other.rewrites;
        self.prompt_tokens += other.prompt_tokens;
        self.followed_calls += other.followed_calls;
        self.dearest_results.merge(other.dearest_results);
        self.dearest_pauses.merge(other.dearest_pauses);
        self.dearest_repeats.merge(other.dearest_repeats);
        self.dearest_sub_agents.merge(other.dearest_sub_agents);
    }
}
