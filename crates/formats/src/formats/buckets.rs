//! Usage as Langfuse has it, in an observation or in a span. Its keys are free, and are meant as buckets that do not overlap: `input` is what is
//! left once the cache is taken out. Not every sender keeps to that, so the total decides where it can.

use std::collections::BTreeMap;

use runlake_json::json::Json;

use crate::common::embedded::Embedded;
use crate::common::langchain::TIERS;
use crate::common::tokens::{Tokens, other_counts, sum};
use crate::formats::echoed::read_usage;
use crate::rows::Flags;
use crate::text::Text;

const MEDIA: [&str; 3] = ["audio", "image", "video"];

/// A key with one of these counts no tokens that were used, or none that another key lacks.
const OTHER_UNITS: [&str; 8] = [
    "cost",
    "limit",
    "budget",
    "characters",
    "seconds",
    "images",
    "requests",
    "cache_miss",
];

/// The sums of the keys of one usage object.
#[derive(Default)]
struct Buckets {
    /// Those that are neither cache nor reasoning.
    tokens: Tokens,
    /// The keys `input` and `output` alone.
    plain: [Option<i64>; 2],
    /// The cache reads, the cache writes and the reasoning that are said to lie outside the other buckets.
    apart: [i64; 3],
    media: BTreeMap<String, i64>,
    /// The total that the server makes up where the sender gave none.
    all_keys: i64,
}

/// The counts of a usage object in a provider's shape or in Langfuse's, and those that have rates of their own.
pub(super) fn read(usage: Json) -> (Tokens, Option<Text>) {
    let providers_own = [
        "prompt_tokens",
        "input_tokens_details",
        "cache_creation",
        "promptTokenCount",
        "prompt_token_count",
    ];
    if usage.first_of(&providers_own).exists() && !usage.get("input").exists() {
        return read_usage(usage);
    }
    let mut buckets = Buckets::default();
    let has_cached_content = usage.get("cached_content_token_count").is_some();
    // An older row has `input` and `output` beside the same counts under other names.
    let has_plain = usage.first_of(&["input", "output"]).is_some();
    for (name, value) in usage.entries() {
        let name = name.str().unwrap_or_default().to_ascii_lowercase();
        let is_repeat =
            has_plain && ["prompttokens", "completiontokens"].contains(&&*name.replace('_', ""));
        let inside = value.entries().filter_map(|(_, inner)| inner.count());
        if name != "total" && !name.contains("cost") {
            buckets.all_keys += value.count().unwrap_or(0) + inside.sum::<i64>();
        }
        if OTHER_UNITS.iter().any(|word| name.contains(word))
            || value.is_object()
            || !value.is_some()
            || name == "total"
        {
            continue;
        }
        if !is_repeat {
            buckets.add(&name, value, has_cached_content);
        }
    }
    let media = other_counts(
        buckets
            .media
            .iter()
            .map(|(name, count)| (&**name, Some(*count))),
    );
    let own_total = usage.first_of(&["totalTokens", "total_tokens"]).count();
    let total = usage
        .get("total")
        .count()
        .filter(|total| *total != buckets.all_keys);
    (buckets.settled(own_total.or(total)), media)
}

/// The service tier that the keys of `usage` show, or else the model's `parameters`.
pub(super) fn tier(usage: Json, parameters: Json) -> Option<String> {
    let is_on = |tier: &&str| usage.get(&format!("input_{tier}")).count() > Some(0);
    let named = || {
        Embedded::new(parameters)
            .json()
            .get("service_tier")
            .str()
            .map(String::from)
    };
    TIERS
        .into_iter()
        .find(is_on)
        .map(String::from)
        .or_else(named)
}

impl Buckets {
    fn add(&mut self, name: &str, value: Json, has_cached_content: bool) {
        let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
        let is_cache = has(&["cache", "ephemeral"]);
        let is_reasoning = has(&["reasoning", "thought"]);
        let is_input = has(&["input", "prompt"]);
        let is_output = has(&["output", "completion", "candidates"]);
        if !(is_cache || is_reasoning || is_input || is_output) {
            return;
        }
        let Some(count) = value.count() else {
            return self.tokens.flags.add(Flags::BAD_COUNT);
        };
        // The server copies the attributes of a span that it does not know, and takes them out of nothing.
        let is_inside = name.contains('.') || name == "prompt_cache_hit_tokens";
        let outside = if is_inside { 0 } else { count };
        let add = |slot: &mut Option<i64>| *slot = sum(*slot, Some(count));
        let medium = MEDIA.into_iter().find(|medium| name.contains(medium));
        if let Some(medium) = medium {
            let unit = match (is_cache, is_input) {
                (true, _) => format!("cache_{medium}_read_tokens"),
                (false, true) => format!("input_{medium}_tokens"),
                (false, false) => format!("output_{medium}_tokens"),
            };
            *self.media.entry(unit).or_default() += count;
        }
        if is_cache && has(&["creation", "write", "ephemeral"]) {
            add(&mut self.tokens.cache_write);
            self.apart[1] += outside;
            if has(&["1h"]) {
                add(&mut self.tokens.cache_write_1h);
            }
        } else if is_cache {
            let is_share = (has(&["modality"]) && has_cached_content)
                || (is_inside && (medium.is_some() || has(&["text"])));
            if !is_share {
                add(&mut self.tokens.cache_read);
                self.apart[0] += outside;
            }
        } else if is_reasoning {
            add(&mut self.tokens.reasoning);
            self.apart[2] += outside;
        } else if !is_inside {
            add(if is_input {
                &mut self.tokens.input
            } else {
                &mut self.tokens.output
            });
            match name {
                "input" => self.plain[0] = Some(count),
                "output" => self.plain[1] = Some(count),
                _ => {}
            }
        }
    }

    /// The first reading that gives the sender's own `total`, or else the one that the keys are meant in.
    fn settled(self, total: Option<i64>) -> Tokens {
        let Tokens { input, output, .. } = self.tokens;
        let [read, write, reasoning] = self.apart;
        let all_cache = sum(self.tokens.cache_read, self.tokens.cache_write).unwrap_or(0);
        let all_reasoning = self.tokens.reasoning.unwrap_or(0);
        let plus = |count: Option<i64>, more: i64| sum(count, Some(more).filter(|more| *more > 0));
        // LiteLLM takes the reads out of the input, and leaves the writes in.
        let inputs = [
            plus(input, read + write),
            plus(input, read),
            input,
            self.plain[0],
            plus(input, all_cache),
        ];
        let outputs = [
            plus(output, reasoning),
            output,
            self.plain[1],
            plus(output, all_reasoning),
        ];
        let mut readings = inputs
            .into_iter()
            .flat_map(|input| outputs.map(|output| (input, output)));
        let fits = |(input, output): &(Option<i64>, Option<i64>)| {
            input.unwrap_or(0) >= all_cache
                && output.unwrap_or(0) >= all_reasoning
                && total.is_none_or(|total| sum(*input, *output) == Some(total))
        };
        let found = readings.find(fits);
        let (input, output) = found.unwrap_or((inputs[0], outputs[0]));
        let mut tokens = Tokens {
            input,
            output,
            ..self.tokens
        };
        tokens.flags.set(Flags::TOTAL_MISMATCH, found.is_none());
        tokens
    }
}
