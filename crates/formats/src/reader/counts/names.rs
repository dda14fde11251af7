//! What the name of a field says of a number in it.

use std::ops::BitOr;

use foldhash::HashMap;

/// A set of meanings that the words of a name have.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Words(u32);

pub(super) const TOKEN: Words = Words(1);
pub(super) const USAGE: Words = Words(1 << 1);
/// `tokens` or `token_count`, unlike `token`.
const MANY_TOKENS: Words = Words(1 << 2);
const INPUT: Words = Words(1 << 3);
const OUTPUT: Words = Words(1 << 4);
const TOTAL: Words = Words(1 << 5);
const CACHE: Words = Words(1 << 6);
const WRITE: Words = Words(1 << 7);
const UNCACHED: Words = Words(1 << 8);
const USUAL_LIFETIME: Words = Words(1 << 9);
const ONE_HOUR: Words = Words(1 << 10);
const OTHER_LIFETIME: Words = Words(1 << 11);
const REASONING: Words = Words(1 << 12);
const MEDIUM: Words = Words(1 << 13);
/// A share of the input or the output that has no rate of its own.
const SHARE: Words = Words(1 << 14);
const SEARCHES: Words = Words(1 << 15);
/// It and all inside it are limits, estimates or prices.
pub(super) const LIMIT: Words = Words(1 << 16);
/// It counts something else than tokens that were used.
const OTHER_UNIT: Words = Words(1 << 17);
/// The name has only one word.
const ALONE: Words = Words(1 << 18);
/// It holds what a user, a model or a tool wrote.
pub(super) const CONVERSATION: Words = Words(1 << 19);

/// LangChain names the tokens of a tier after it, and puts that name with their details.
const TIER: Words = Words(1 << 20);

/// After its last dot, it has a word that no usual name for cache writes has.
const UNUSUAL: Words = Words(1 << 21);

#[rustfmt::skip]
const WORDS_OF_WRITES: [&str; 14] = [
    "cache", "creation", "write", "written", "input", "prompt", "token", "tokens", "count", "num", "total", "priority",
    "flex", "ultrafast",
];

/// These mean the same wherever they stand in a name, as in `cachedinputtokens`.
#[rustfmt::skip]
const STEMS: [(Words, &[&str]); 15] = [
    (TOKEN, &["token", "evalcount"]),
    (MANY_TOKENS, &["tokens", "tokencount", "evalcount"]),
    (USAGE, &["usage"]),
    (INPUT, &["input", "prompt", "requesttokens"]),
    (OUTPUT, &["output", "completion", "candidates", "response", "generat", "evalcount"]),
    (TOTAL, &["total"]),
    (CACHE, &["cache"]),
    (WRITE, &["write", "written", "creat"]),
    (UNCACHED, &["uncached", "noncached", "nocache", "cachemiss"]),
    (REASONING, &["reasoning", "thought", "thinking"]),
    (MEDIUM, &["audio", "image", "video"]),
    (SHARE, &["prediction", "document"]),
    (TIER, &["over200k"]),
    (SEARCHES, &["websearch", "searchquer"]),
    (LIMIT, &["limit", "budget", "estimat", "remaining", "window", "price", "pricing", "cost", "latency", "threshold"]),
];

/// These mean something only as words of their own. `id` is also in `video`.
#[rustfmt::skip]
const WHOLE_WORDS: [(Words, &[&str]); 10] = [
    (INPUT, &["in", "tool"]),
    (OUTPUT, &["out"]),
    (TOTAL, &["used"]),
    (USUAL_LIFETIME, &["5m", "30m"]),
    (ONE_HOUR, &["1h", "1hr"]),
    (OTHER_LIFETIME, &["12h", "24h"]),
    (SHARE, &["text"]),
    (TIER, &["priority", "flex", "ultrafast"]),
    (LIMIT, &["max", "maximum", "min", "minimum", "quota"]),
    (OTHER_UNIT, &[
        "time", "timestamp", "at", "duration", "ms", "seconds", "ttft", "per", "rate", "ratio", "percent", "id", "index",
        "version", "requests", "turns", "uses", "images", "characters", "bytes", "size", "length", "context", "usd",
        "credits", "spend", "calls", "iterations",
    ]),
];

/// The last words of the fields that hold a conversation.
#[rustfmt::skip]
const CONVERSATION_ENDS: [&str; 18] = [
    "content", "contents", "text", "messages", "prompt", "prompts", "input", "inputs", "request", "instructions",
    "arguments", "args", "parameters", "params", "tools", "calls", "definitions", "schema",
];

/// What a number is a count of.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Input,
    /// All of the input that the cache had no part in.
    Uncached,
    Output,
    Total,
    CacheRead,
    CacheWrite,
    UsualWrite,
    HourWrite,
    Reasoning,
    /// Audio, images, video or writes of an unusual lifetime, which `other_counts` has.
    Other,
    Share,
    Searches,
    Unknown,
}

impl BitOr for Words {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Words {
    fn of_name(name: &str) -> Self {
        let words = split(name);
        let joined = words.concat();
        let mut found = Self::default();
        for (meaning, stems) in STEMS {
            if stems.iter().any(|stem| joined.contains(stem)) {
                found = found | meaning;
            }
        }
        for (meaning, known) in WHOLE_WORDS {
            if words.iter().any(|word| known.contains(&word.as_str())) {
                found = found | meaning;
            }
        }
        if words.len() == 1 {
            found = found | ALONE;
        }
        let last_part = split(name.rsplit('.').next().unwrap_or_default());
        if last_part
            .iter()
            .any(|word| !WORDS_OF_WRITES.contains(&word.as_str()))
        {
            found = found | UNUSUAL;
        }
        // OpenInference calls the request `input.value`.
        let last = words.iter().rfind(|word| *word != "value");
        if last.is_some_and(|last| CONVERSATION_ENDS.contains(&last.as_str()))
            && !found.is_of_usage()
        {
            found = found | CONVERSATION;
        }
        found
    }

    /// Whether it has any of `others`.
    pub(super) fn has(self, others: Self) -> bool {
        self.0 & others.0 != 0
    }

    pub(super) fn is_of_usage(self) -> bool {
        self.has(TOKEN | USAGE)
    }

    /// Whether a whole number under this name is a count of tokens. `parent` is the name of the object that it is in.
    pub(super) fn is_surely_count(self, parent: Self) -> bool {
        if self.has(LIMIT | OTHER_UNIT) {
            return false;
        }
        let is_short = self.has(ALONE) && parent.is_of_usage();
        (self.has(TOKEN) && self.has(INPUT | OUTPUT | TOTAL | CACHE | REASONING))
            || (self.has(MANY_TOKENS) && self.has(ALONE))
            || (self.has(INPUT | OUTPUT) && (is_short || self.has(USAGE)))
    }

    /// The same beside the counts of a call, where a name that nobody has met is likely to be one more.
    pub(super) fn may_be_count(self, parent: Self, is_inside_usage: bool) -> bool {
        let is_near_usage = is_inside_usage || self.has(MANY_TOKENS | USAGE);
        let is_other = self.has(LIMIT) || (self.has(OTHER_UNIT) && !self.has(SEARCHES));
        (is_near_usage && !is_other) || self.is_surely_count(parent)
    }

    #[inline]
    pub(super) fn kind(self, parent: Self) -> Kind {
        let both = self | parent;
        match both {
            _ if both.has(SEARCHES) => Kind::Searches,
            _ if both.has(MEDIUM | OTHER_LIFETIME) => Kind::Other,
            _ if both.has(ONE_HOUR) => Kind::HourWrite,
            _ if both.has(USUAL_LIFETIME) => Kind::UsualWrite,
            _ if self.has(UNCACHED) => Kind::Uncached,
            _ if both.has(SHARE) || (self.has(TIER) && !self.has(CACHE | REASONING)) => Kind::Share,
            // It may be a new lifetime, which has all the writes of a call and another rate.
            _ if both.has(CACHE) && both.has(WRITE) && self.has(UNUSUAL) => Kind::Unknown,
            _ if both.has(CACHE) && both.has(WRITE) => Kind::CacheWrite,
            _ if both.has(CACHE) => Kind::CacheRead,
            _ if both.has(REASONING) => Kind::Reasoning,
            _ if self.has(INPUT) => Kind::Input,
            _ if self.has(OUTPUT) => Kind::Output,
            _ if self.has(TOTAL) => Kind::Total,
            _ => Kind::Unknown,
        }
    }
}

/// `cacheCreation1hTokens` and `cache.creation_1h_tokens` both give `cache`, `creation`, `1h` and `tokens`.
fn split(name: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut before = ' ';
    for character in name.chars() {
        let begins_word =
            before.is_lowercase() && (character.is_uppercase() || character.is_numeric());
        if begins_word || !character.is_alphanumeric() {
            words.push(String::new());
        }
        if let Some(word) = words.last_mut().filter(|_| character.is_alphanumeric()) {
            word.push(character.to_ascii_lowercase());
        }
        before = character;
    }
    words.retain(|word| !word.is_empty());
    words
}

/// The words of the names that have been met. A log has few names, and each needs judging only once.
pub(super) struct Dictionary {
    /// The latest name of each slot. This spares most names a hash of all their bytes.
    latest: Box<[Entry; Self::SLOTS]>,
    all: HashMap<Box<[u8]>, Words>,
}

#[derive(Default)]
struct Entry {
    ends: [u128; 2],
    name: Box<[u8]>,
    words: Words,
}

impl Default for Dictionary {
    fn default() -> Self {
        Self {
            latest: Box::new(std::array::from_fn(|_| Entry::default())),
            all: HashMap::default(),
        }
    }
}

/// The first and last bytes of `name`. Together with its length they are all of a name of up to 32 bytes.
#[inline(always)]
fn ends(name: &[u8]) -> [u128; 2] {
    if let Some((first, last)) = name.first_chunk().zip(name.last_chunk()) {
        [first, last].map(|end| u128::from_le_bytes(*end))
    } else if let Some((first, last)) = name.first_chunk().zip(name.last_chunk()) {
        [first, last].map(|end| u64::from_le_bytes(*end).into())
    } else if let Some((first, last)) = name.first_chunk().zip(name.last_chunk()) {
        [first, last].map(|end| u32::from_le_bytes(*end).into())
    } else {
        [
            name.iter()
                .fold(0, |bytes, byte| bytes << 8 | u128::from(*byte)),
            0,
        ]
    }
}

impl Dictionary {
    const SLOTS: usize = 256;
    /// Some maps are keyed by paths or ids, which never come again.
    const MOST_NAMES: usize = 4096;
    /// A longer key is no name of a field.
    const LONGEST_NAME: usize = 128;

    #[inline(always)]
    pub(super) fn words(&mut self, name: &[u8]) -> Words {
        let ends = ends(name);
        let mixed = (ends[0] as u64 ^ (ends[1] as u64).rotate_left(17))
            .wrapping_add(name.len() as u64)
            .wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let slot = (mixed >> 56) as usize;
        let entry = &self.latest[slot];
        if entry.ends == ends
            && entry.name.len() == name.len()
            && (name.len() <= 32 || *entry.name == *name)
        {
            return entry.words;
        }
        self.learn(name, slot)
    }

    #[cold]
    fn learn(&mut self, name: &[u8], slot: usize) -> Words {
        if name.len() > Self::LONGEST_NAME {
            return Words::default();
        }
        if self.all.len() >= Self::MOST_NAMES {
            self.all.clear();
        }
        let judge = || Words::of_name(&String::from_utf8_lossy(name));
        let words = *self.all.entry(name.into()).or_insert_with(judge);
        self.latest[slot] = Entry {
            ends: ends(name),
            name: name.into(),
            words,
        };
        words
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_in_any_spelling_have_their_kinds() {
        let kinds = [
            ("num_cached_tokens", Kind::CacheRead),
            ("cacheCreationEphemeral1hInputTokens", Kind::HourWrite),
            ("gen_ai.usage.reasoning.output_tokens", Kind::Reasoning),
            ("prompt_cache_miss_tokens", Kind::Uncached),
            ("prompt_eval_count", Kind::Input),
            ("COMPLETION_TOKENS", Kind::Output),
            ("input_video_tokens", Kind::Other),
            ("tokensUsed", Kind::Total),
        ];
        for (name, kind) in kinds {
            let words = Words::of_name(name);
            assert!(words.is_surely_count(Words::default()), "{name}");
            assert_eq!(words.kind(Words::default()), kind, "{name}");
        }
    }

    #[test]
    fn limits_and_other_units_are_no_counts_even_inside_usage() {
        for name in [
            "max_output_tokens",
            "time_to_first_token",
            "outputTokensPerSecond",
            "cost_in_usd_ticks",
            "token_id",
        ] {
            assert!(!Words::of_name(name).may_be_count(USAGE, true), "{name}");
        }
    }
}
