//! Following one run from call to call.
//!
//! A call's input is that of the call before it, and then that call's reply, the results of its tools, and whatever
//! else was said. A run may have several such threads at once, such as those of an agent and of the model that names
//! its session.

use foldhash::{HashMap, HashSet};
use runlake_formats::rows::Flags;
use runlake_json::time::{MICROS_PER_HOUR, Time};

use super::cause::{Cause, Shares};
use super::context::{Context, ResultCost};
use super::load::{LoadedRun, ModelCall};
use super::savings::{LONG_CONTEXT, Savings};

/// How long providers keep a cache that is not used, unless they are paid for an hour.
const LIFETIME_MICROS: i64 = MICROS_PER_HOUR / 12;
/// Providers cache nothing shorter.
const SHORTEST_CACHE: f64 = 1024.0;
/// A thread that so many calls have passed by is over.
const OPEN_CALLS: usize = 16;
/// The usual bytes of a token of a tool's result, and the tokens that frame a result.
const BYTES_PER_TOKEN: f64 = 4.0;
const FRAME_TOKENS: f64 = 30.0;
/// A result has at most a token for each byte of its text, and these for an image.
const IMAGE_TOKENS: f64 = 2_000.0;

/// A call that had to send again what the cache had had.
#[derive(Clone, Copy)]
pub(super) struct Pause {
    pub(super) ended_at: Time,
    pub(super) micros: i64,
    pub(super) cost: f64,
}

/// What is found of one run.
#[derive(Default)]
pub(super) struct Findings {
    /// For each call, and for each tool.
    pub(super) shares: Vec<Shares>,
    pub(super) results: Vec<ResultCost>,
    pub(super) pauses: Vec<Pause>,
    /// The chosen calls that lost the cache without a pause.
    pub(super) rewrites: usize,
    /// The tokens of the prompt, added up over the chosen calls.
    pub(super) prompt_tokens: f64,
    pub(super) savings: Savings,
}

struct Thread {
    context: Context,
    /// The place of its latest call, and how much of that call's input the cache then had.
    last: usize,
    cached: f64,
    is_kept_an_hour: bool,
    /// It has had a call of its own, whose results the next one has.
    is_under_way: bool,
}

struct Walk<'a> {
    run: &'a LoadedRun,
    /// For each call, the tools that it asked for.
    asked: Vec<Vec<usize>>,
    /// The models of which some call read or wrote a cache.
    caching_models: HashSet<Option<&'a str>>,
    /// The latest comes last.
    threads: Vec<Thread>,
    found: Findings,
}

impl LoadedRun {
    /// What each of its calls bought. Those of one that is not chosen are nothing.
    pub fn shares(&self) -> Vec<Shares> {
        self.findings().shares
    }

    pub(super) fn findings(&self) -> Findings {
        let is_followed = self.id.is_some() && !self.is_sub_agent;
        let caching = self
            .calls
            .iter()
            .filter(|call| call.read + call.written > 0.0);
        let mut walk = Walk {
            run: self,
            asked: self.asked_tools(),
            caching_models: caching.map(|call| call.model.as_deref()).collect(),
            threads: Vec::new(),
            found: Findings {
                results: vec![ResultCost::default(); self.tools.len()],
                ..Findings::default()
            },
        };
        for (place, call) in self.calls.iter().enumerate() {
            let mut shares = Shares::default();
            let paid = call.paid;
            if self.is_sub_agent {
                shares[Cause::SubAgents] =
                    paid.fresh + paid.read + paid.written + paid.output + paid.other;
                walk.found.shares.push(shares);
                continue;
            }
            shares[Cause::Reasoning] = paid.output * call.reasoning / call.output.max(1.0);
            shares[Cause::Output] = paid.output - shares[Cause::Reasoning];
            shares[if call.has_searches {
                Cause::Searches
            } else {
                Cause::Other
            }] = paid.other;
            if is_followed && call.input > 0.0 && !call.flags.has(Flags::AGGREGATE) {
                walk.follow(place, &mut shares);
            } else {
                shares[Cause::Uncached] = paid.fresh;
                shares[Cause::Other] += paid.read + paid.written;
            }
            walk.found.shares.push(shares);
        }
        for thread in &mut walk.threads {
            thread.context.settle(&mut walk.found.results);
        }
        walk.found
    }

    /// A tool that names no call is taken to be of the last one before it.
    fn asked_tools(&self) -> Vec<Vec<usize>> {
        let mut asked = vec![Vec::new(); self.calls.len()];
        if self.tools.is_empty() {
            return asked;
        }
        let places = HashMap::from_iter(
            self.calls
                .iter()
                .enumerate()
                .map(|(place, call)| (call.id, place)),
        );
        for (number, tool) in self.tools.iter().enumerate() {
            let named = tool.asked_by.and_then(|id| places.get(&id).copied());
            let by_time = || {
                self.calls
                    .partition_point(|call| call.at <= tool.at)
                    .checked_sub(1)
            };
            if let Some(place) = named.or_else(by_time) {
                asked[place].push(number);
            }
        }
        asked
    }
}

impl Walk<'_> {
    /// Adds what the input of the call at `place` cost to `shares`.
    fn follow(&mut self, place: usize, shares: &mut Shares) {
        let call = &self.run.calls[place];
        let mut thread = match self.continued_thread(place) {
            Some(number) => self.threads.remove(number),
            None => self.new_thread(place),
        };
        let before = &self.run.calls[thread.last];
        let resent = thread.context.length.min(call.input);
        if call.input < thread.context.length {
            thread
                .context
                .shrink_to(call.input, &mut self.found.results);
        } else if thread.is_under_way {
            self.add_results(&mut thread, call.input);
        }
        thread.context.length = call.input;
        thread.context.calls += usize::from(call.is_chosen);

        let idle = call
            .at
            .zip(before.at)
            .map_or(0, |(now, before)| now.0 - before.0);
        let lifetime = if thread.is_kept_an_hour {
            MICROS_PER_HOUR
        } else {
            LIFETIME_MICROS
        };
        let was_cached = thread.cached.min(resent);
        let is_lost = was_cached - call.read >= SHORTEST_CACHE;
        let has_expired = is_lost && idle >= lifetime;
        let uses_cache = self.caching_models.contains(&call.model.as_deref());

        // Where the stretch that was written ends, and the one at the full rate begins.
        let fresh_start = call.read + call.written;
        let rate = |paid: f64, tokens: f64| if tokens > 0.0 { paid / tokens } else { 0.0 };
        let read_rate = rate(call.paid.read, call.read);
        let write_rate = rate(call.paid.written, call.written);
        let fresh_rate = rate(call.paid.fresh, call.input - fresh_start);
        let lost_end = if is_lost { was_cached } else { call.read };
        let lost = Some(if has_expired {
            Cause::CacheExpired
        } else {
            Cause::CacheRewritten
        });
        // No compaction would shorten the prompt.
        let long_start = LONG_CONTEXT.max(thread.context.prompt + LONG_CONTEXT / 2.0);
        let stretches = [
            (0.0, call.read, read_rate, None),
            (call.read, lost_end.min(fresh_start), write_rate, lost),
            (lost_end.min(fresh_start), fresh_start, write_rate, None),
            (fresh_start, lost_end, fresh_rate, lost),
            (
                fresh_start.max(lost_end),
                resent,
                fresh_rate,
                Some(Cause::Uncached),
            ),
            // Even a run that caches well pays in full for what is new.
            (
                fresh_start.max(resent),
                call.input,
                fresh_rate,
                (!uses_cache).then_some(Cause::Uncached),
            ),
        ];
        for (start, end, rate, cause) in stretches {
            thread
                .context
                .charge(start..end, rate, cause, shares, &mut self.found.results);
            self.found.savings.short_contexts += (end - start.max(long_start)).max(0.0) * rate;
        }

        if call.is_chosen {
            let found = &mut self.found;
            found.prompt_tokens += thread.context.prompt;
            found.rewrites += usize::from(shares[Cause::CacheRewritten] > 0.0);
            if let Some(ended_at) = call.at.filter(|_| has_expired) {
                found.pauses.push(Pause {
                    ended_at,
                    micros: idle,
                    cost: shares[Cause::CacheExpired],
                });
            }
            let never_cached = if resent >= SHORTEST_CACHE {
                (resent - fresh_start.max(lost_end)).max(0.0)
            } else {
                0.0
            };
            found.savings.add_call(
                call,
                shares,
                never_cached * fresh_rate,
                idle,
                idle >= lifetime,
            );
        }
        // A provider that charges nothing for writes does not count them, and caches all that it is sent.
        let caches_all = uses_cache && call.written == 0.0 && call.cache_rates.write <= 1.0;
        thread.cached = if caches_all { call.input } else { fresh_start };
        if call.written > 0.0 {
            thread.is_kept_an_hour = call.writes_for_an_hour;
        }
        thread.last = place;
        thread.is_under_way = true;
        self.threads.push(thread);
    }

    /// The open thread that the call at `place` fits best.
    fn continued_thread(&mut self, place: usize) -> Option<usize> {
        while self.threads.len() > 1 && self.threads[0].last + OPEN_CALLS < place {
            self.threads
                .remove(0)
                .context
                .settle(&mut self.found.results);
        }
        let call = &self.run.calls[place];
        let latest_first = self.threads.iter().enumerate().rev();
        let distances = latest_first
            .filter_map(|(number, thread)| Some((self.distance(thread, call)?, number)));
        let (_, number) = distances.min_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(number)
    }

    /// How far `call` is from what would come next in `thread`, in tokens. `None` if it cannot be of that thread.
    fn distance(&self, thread: &Thread, call: &ModelCall) -> Option<f64> {
        let last = &self.run.calls[thread.last];
        let Context { prompt, length, .. } = thread.context;
        let expected = length + last.output + self.result_bytes(thread.last) / BYTES_PER_TOKEN;
        let of_length = (call.input - expected).abs();
        if last.model != call.model {
            return (of_length <= length / 5.0).then_some(of_length + call.input);
        }
        // An input shrinks a little when old thinking or results are dropped, and a lot when it is compacted.
        let is_compacted = call.input < (prompt + length) / 2.0;
        let is_side_call =
            length < 2.0 * SHORTEST_CACHE && call.input > 3.0 * expected + 2.0 * IMAGE_TOKENS;
        // To read less than the cache had says little, since a cache expires.
        let unread = thread.cached - call.read;
        let of_cache = if unread >= 0.0 { unread / 5.0 } else { -unread };
        (!is_compacted && !is_side_call).then_some(of_length + of_cache)
    }

    /// After a compaction the prompt is as it was, and the rest is a summary. Any other new thread is all prompt.
    fn new_thread(&self, place: usize) -> Thread {
        let call = &self.run.calls[place];
        let was_compacted = |thread: &&Thread| {
            self.run.calls[thread.last].model == call.model
                && (thread.context.prompt..thread.context.length).contains(&call.input)
        };
        match self.threads.iter().rfind(was_compacted) {
            Some(old) => Thread {
                context: Context::new(old.context.prompt, old.context.prompt),
                cached: old.cached.min(old.context.prompt),
                is_under_way: false,
                ..*old
            },
            None => Thread {
                context: Context::new(call.input, 0.0),
                last: place,
                cached: 0.0,
                is_kept_an_hour: false,
                is_under_way: false,
            },
        }
    }

    /// Those of the tools that the call at `place` asked for.
    fn result_bytes(&self, place: usize) -> f64 {
        let sizes = self.asked[place]
            .iter()
            .filter_map(|tool| self.run.tools[*tool].result_bytes);
        sizes.sum::<i64>() as f64
    }

    /// The results of the thread's last call are what the next `input` has beyond that call and its reply, as far as
    /// their bytes allow. They share those tokens by their bytes.
    fn add_results(&mut self, thread: &mut Thread, input: f64) {
        let asked = &self.asked[thread.last];
        if asked.is_empty() {
            return;
        }
        let bytes = |tool: &usize| self.run.tools[*tool].result_bytes.map(|bytes| bytes as f64);
        let all_bytes = self.result_bytes(thread.last);
        let frames = FRAME_TOKENS * asked.len() as f64;
        let growth = input - thread.context.length;
        let by_bytes = all_bytes / BYTES_PER_TOKEN;
        let beyond_reply = growth - self.run.calls[thread.last].output;
        let has_sizes = asked.iter().all(|tool| bytes(tool).is_some());
        let tokens = if has_sizes && beyond_reply > all_bytes + IMAGE_TOKENS * asked.len() as f64 {
            // Something else came with them, such as a long message of the user's.
            by_bytes + frames
        } else {
            // Not all of a reply is sent again, such as its reasoning.
            beyond_reply.max(by_bytes).min(growth)
        };
        thread.context.length = input - tokens;
        for tool in asked {
            let share = (bytes(tool).unwrap_or(0.0) + FRAME_TOKENS) / (all_bytes + frames);
            self.found.results[*tool].tokens = tokens * share;
            thread.context.add_result(*tool, tokens * share);
        }
    }
}
