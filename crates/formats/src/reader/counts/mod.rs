//! The net under all readers. Each number that looks like a token count is taken, known to repeat, or reported.
//!
//! 1. A reader makes a sighting of some part of a record, and calls `Output::account_for` with both. The [`search`]
//!    finds the counts in that part, and [`names`] says what each is a count of. One that the sighting does not
//!    [`explain`] flags it.
//! 2. For a part that only repeats other records, the reader calls `Output::pass_over`.
//! 3. Any count in the rest of the record is left over.
//!
//! A record with a count that is left over or unexplained is *unread*.

mod explain;
mod names;
mod search;

use std::sync::LazyLock;

use aho_corasick::packed::Searcher;
use runlake_json::json::Json;

pub(super) use self::search::Scope;
use self::search::{Count, Search};
use crate::rows::Sighting;

/// Whether there are counts of tokens anywhere in `value`.
pub fn holds_counts(value: Json) -> bool {
    let mut counts = Vec::new();
    if has_hint(value.raw_bytes()) {
        Search::new(Rules::default(), &[], Scope::Anything).find(value, &mut counts);
    }
    !counts.is_empty()
}

/// Whether `text` has any of the words without which it can hold no count.
pub(crate) fn has_hint(text: &[u8]) -> bool {
    static HINTS: LazyLock<Option<Searcher>> =
        LazyLock::new(|| Searcher::new(["oken", "OKEN", "usage", "Usage", "eval_count"]));
    // On a processor without vector instructions there is no searcher, and any text may have a hint.
    HINTS
        .as_ref()
        .is_none_or(|hints| hints.find(text).is_some())
}

/// Where a record's counts are not looked for.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rules<'a> {
    /// Fields such as `content` and `arguments` hold what a user, a model or a tool wrote.
    pub(super) skips_conversation: bool,
    /// A string is text, unless its name speaks of usage. Otherwise JSON or a Python `repr` in it is searched.
    pub(crate) skips_strings: bool,
    /// Any other string is searched too, as a line of a log.
    pub(super) scans_prose: bool,
    /// See [`Format::restating_fields`](super::Format::restating_fields).
    pub(super) restating_fields: &'static [&'static str],
    /// Those that the store's settings name.
    pub(super) ignored_fields: &'a [String],
}

/// What is known of the counts of the record that is being read.
#[derive(Default)]
pub(crate) struct Ledger<'a> {
    pub(crate) rules: Rules<'a>,
    /// The [addresses](Json::address) of the parts that need no further search, in order.
    settled: Vec<usize>,
    /// Those of the last search. The list serves every record.
    counts: Vec<Count>,
    /// A JSON pointer to the first count that is not accounted for.
    pub(super) unread: Option<String>,
}

impl<'a> Ledger<'a> {
    /// Makes it that of the next record, or of the next member of a bundle.
    pub(super) fn begin(&mut self, rules: Rules<'a>) {
        self.rules = rules;
        self.settled.clear();
    }

    pub(super) fn settle(&mut self, part: Json) {
        if part.exists() {
            let place = self
                .settled
                .partition_point(|other| *other < part.address());
            self.settled.insert(place, part.address());
        }
    }

    /// Returns whether `sighting` explains all the counts in `part` of `record`.
    pub(super) fn check(
        &mut self,
        record: Json,
        part: Json,
        scope: Scope,
        sighting: &Sighting,
    ) -> bool {
        let search = Search::new(self.rules, &self.settled, scope);
        search.find(part, &mut self.counts);
        let Some(place) = explain::first_unexplained(&self.counts, sighting) else {
            return true;
        };
        self.unread
            .get_or_insert_with(|| pointer_to(part, record) + &search.pointer(part, place));
        false
    }

    /// Looks for counts in the parts of `record` that its reader has said nothing of.
    pub(crate) fn close(&mut self, record: Json) {
        let is_settled = self.settled.binary_search(&record.address()).is_ok();
        // Where anything may be a count, the bytes rule most records out faster than a walk does.
        let lacks_hint = || !self.rules.skips_conversation && !has_hint(record.raw().as_bytes());
        if self.unread.is_some() || is_settled || lacks_hint() {
            return;
        }
        let search = Search::new(self.rules, &self.settled, Scope::Anything);
        search.find(record, &mut self.counts);
        if !self.counts.is_empty() {
            self.unread = Some(search.pointer(record, 0));
        }
    }
}

/// It is empty for a `part` of JSON that was inside a string.
fn pointer_to(part: Json, mut outer: Json) -> String {
    let mut pointer = String::new();
    let holds = |value: &Json| {
        (value.address()..value.address() + value.span().len()).contains(&part.address())
    };
    while outer.address() != part.address() {
        if let Some((name, value)) = outer.entries().find(|(_, value)| holds(value)) {
            pointer += &search::step(&name.str().unwrap_or_default());
            outer = value;
        } else if let Some((index, item)) = outer.items().enumerate().find(|(_, item)| holds(item))
        {
            pointer += &format!("/{index}");
            outer = item;
        } else {
            break;
        }
    }
    pointer
}
