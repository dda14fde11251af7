//! Finding the numbers in a value that look like token counts.

use std::cell::RefCell;

use runlake_json::json::{Json, may_have_members};
use smallvec::SmallVec;

use super::names::{CONVERSATION, Dictionary, Kind, LIMIT, USAGE, Words};
use super::{Rules, has_hint};
use crate::common::embedded::Embedded;

/// JSON in a string may have such a string itself, as Langfuse's metadata has.
const STRING_DEPTH: usize = 2;

thread_local! {
    static DICTIONARY: RefCell<Dictionary> = RefCell::default();
}

#[derive(Clone, Copy)]
pub(super) struct Count {
    pub(super) kind: Kind,
    pub(super) value: i64,
}

pub(super) type Counts = SmallVec<[Count; 16]>;

/// What is known of the value that is searched. The more that is, the more names are taken for counts.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    Anything,
    /// It holds a call.
    Call,
    /// It is the usage object of a call.
    Usage,
}

#[derive(Clone, Copy)]
pub(super) struct Search<'a> {
    rules: Rules<'a>,
    /// The addresses of the values that it passes over, in order.
    settled: &'a [usize],
    scope: Scope,
}

/// What the fields around a value say of it.
#[derive(Clone, Copy, Default)]
struct Place {
    parent: Words,
    is_inside_usage: bool,
    /// How many strings it is inside.
    strings: usize,
}

struct Walk<'a> {
    search: Search<'a>,
    dictionary: &'a mut Dictionary,
    counts: Counts,
    /// It stops once it has so many counts.
    wanted: usize,
    /// The steps to the count that it stopped at, the last one first.
    steps: Vec<String>,
}

impl<'a> Search<'a> {
    pub(super) fn new(rules: Rules<'a>, settled: &'a [usize], scope: Scope) -> Self {
        Self {
            rules,
            settled,
            scope,
        }
    }

    /// Those of a call, or else only the first.
    pub(super) fn counts(self, value: Json) -> Counts {
        self.walk(
            value,
            if self.scope == Scope::Anything {
                1
            } else {
                usize::MAX
            },
        )
        .0
    }

    /// A JSON pointer to the count at `place` among the [`Self::counts`] of `value`.
    pub(super) fn pointer(self, value: Json, place: usize) -> String {
        self.walk(value, place + 1).1.into_iter().rev().collect()
    }

    fn walk(self, value: Json, wanted: usize) -> (Counts, Vec<String>) {
        DICTIONARY.with_borrow_mut(|dictionary| {
            let mut walk = Walk {
                search: self,
                dictionary,
                counts: Counts::new(),
                wanted,
                steps: Vec::new(),
            };
            walk.container(
                value,
                Place {
                    is_inside_usage: self.scope == Scope::Usage,
                    ..Place::default()
                },
            );
            (walk.counts, walk.steps)
        })
    }
}

/// One step of a JSON pointer.
pub(super) fn step(name: &str) -> String {
    format!("/{}", name.replace('~', "~0").replace('/', "~1"))
}

/// Each of these methods returns whether the walk is to stop.
impl Walk<'_> {
    fn container(&mut self, value: Json, place: Place) -> bool {
        for (name, member) in value.entries() {
            if self.member(name, member, place) {
                return true;
            }
        }
        for (index, item) in value.items().enumerate() {
            let attribute = item.get("key");
            if attribute.is_string() && item.get("value").is_object() {
                let value = item.get("value").unwrapped();
                if self.member(attribute, value.get("values").or(value), place) {
                    return true;
                }
            } else if self.item(item, place) {
                self.steps.push(format!("/{index}"));
                return true;
            }
        }
        false
    }

    fn item(&mut self, item: Json, mut place: Place) -> bool {
        if item.is_string() {
            return !self.search.rules.skips_strings && self.string(item, place);
        }
        // Gemini and Bedrock say beside a count what it is of.
        if place.is_inside_usage
            && let Some(tag) = item.first_of(&["modality", "ttl"]).str()
        {
            place.parent = place.parent | self.dictionary.words(&tag);
        }
        !self.is_settled(item, place) && self.container(item, place)
    }

    #[inline(always)]
    fn member(&mut self, name: Json, value: Json, place: Place) -> bool {
        // Most members are ruled out by the start of their value, before their name is looked at.
        let is_candidate = match value.raw().as_bytes() {
            [b'{' | b'[', _, _, ..] | [b'1'..=b'9', ..] | [b'"', b'{' | b'[', ..] => true,
            [b'"', b'1'..=b'9', rest @ ..] => rest.len() <= 16,
            [b'"', text @ ..] => !self.search.rules.skips_strings && may_hold_counts(text),
            _ => false,
        };
        if !is_candidate || self.is_settled(value, place) {
            return false;
        }
        let name = name.str().unwrap_or_default();
        let stops = self.named(&name, value, place);
        if stops {
            self.steps.push(step(&name));
        }
        stops
    }

    fn named(&mut self, name: &str, value: Json, place: Place) -> bool {
        if self
            .search
            .rules
            .ignored_fields
            .iter()
            .any(|field| field == name)
        {
            return false;
        }
        let words = self.dictionary.words(name);
        if matches!(
            value.raw().as_bytes(),
            [b'1'..=b'9', ..] | [b'"', b'1'..=b'9', ..]
        ) {
            return self.number(words, value, place);
        }
        let rules = &self.search.rules;
        let is_skipped = (words.has(LIMIT) && !words.has(USAGE))
            || (rules.skips_conversation && words.has(CONVERSATION) && !place.is_inside_usage)
            || (rules.skips_strings && value.is_string() && !words.is_of_usage())
            || rules.restating_fields.contains(&name);
        let inner = Place {
            parent: words,
            is_inside_usage: place.is_inside_usage || words.is_of_usage(),
            ..place
        };
        match value {
            _ if is_skipped => false,
            _ if value.is_string() => self.string(value, inner),
            _ => self.container(value, inner),
        }
    }

    fn number(&mut self, words: Words, number: Json, place: Place) -> bool {
        let is_count = if self.search.scope != Scope::Anything {
            // The text of a reply may be JSON too, and the model's own fields are no counts.
            let is_in_reply = place.strings > 0 && !place.is_inside_usage && !words.has(USAGE);
            !is_in_reply && words.may_be_count(place.parent, place.is_inside_usage)
        } else {
            words.is_surely_count(place.parent)
        };
        if is_count && let Some(value) = number.whole_count() {
            self.counts.push(Count {
                kind: words.kind(place.parent),
                value,
            });
        }
        self.counts.len() == self.wanted
    }

    fn string(&mut self, string: Json, mut place: Place) -> bool {
        let text = &string.raw().as_bytes()[1..];
        if place.strings == STRING_DEPTH
            || !may_hold_counts(text)
            || !(place.is_inside_usage || has_hint(text))
        {
            return false;
        }
        place.strings += 1;
        self.container(Embedded::with_python(string).json(), place)
    }

    fn is_settled(&self, value: Json, place: Place) -> bool {
        place.strings == 0 && self.search.settled.binary_search(&value.address()).is_ok()
    }
}

/// `text` is a string as it is written, after its first quote. It may be a `repr` that was written as JSON.
fn may_hold_counts(text: &[u8]) -> bool {
    may_have_members(text.strip_prefix(b"\\\"").unwrap_or(text))
}
