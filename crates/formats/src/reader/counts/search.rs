//! Finding the numbers in a value that look like token counts.

use std::cell::RefCell;

use runlake_json::json::{Json, may_have_members};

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
    counts: &'a mut Vec<Count>,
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
    pub(super) fn find(self, value: Json, counts: &mut Vec<Count>) {
        self.walk(
            value,
            if self.scope == Scope::Anything {
                1
            } else {
                usize::MAX
            },
            counts,
        );
    }

    /// A JSON pointer to the count at `place` among those that it [finds](Self::find) in `value`.
    pub(super) fn pointer(self, value: Json, place: usize) -> String {
        self.walk(value, place + 1, &mut Vec::new())
            .into_iter()
            .rev()
            .collect()
    }

    fn walk(self, value: Json, wanted: usize, counts: &mut Vec<Count>) -> Vec<String> {
        counts.clear();
        DICTIONARY.with_borrow_mut(|dictionary| {
            let mut walk = Walk {
                search: self,
                dictionary,
                counts,
                wanted,
                steps: Vec::new(),
            };
            let place = Place {
                is_inside_usage: self.scope == Scope::Usage,
                ..Place::default()
            };
            if value.is_string() {
                walk.string(value, place);
            } else {
                walk.container(value, place);
            }
            walk.steps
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
        for (name, member) in value.raw_entries() {
            if self.member(name, member, place) {
                return true;
            }
        }
        for (index, item) in value.items().enumerate() {
            // OTLP's attributes, Jaeger's tags and the rows of Logs Insights are fields that are spelled out.
            let value = item.get("value");
            let name = if value.exists() {
                item.first_of(&["key", "name", "field"])
            } else {
                Json::default()
            };
            if let [b'"', name @ .., b'"'] = name.raw_bytes() {
                let value = value.unwrapped().or(value);
                if self.member(name, value.get("values").or(value), place) {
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
        if self.is_settled(item, place) {
            return false;
        }
        if item.is_string() {
            return !self.search.rules.skips_strings && self.string(item, place);
        }
        // Gemini and Bedrock say beside a count what it is of.
        if place.is_inside_usage
            && let [b'"', tag @ .., b'"'] = item.first_of(&["modality", "ttl"]).raw_bytes()
        {
            place.parent = place.parent | self.dictionary.words(tag);
        }
        self.container(item, place)
    }

    /// Most members are ruled out by the start of their value, before their name is looked at.
    #[inline(always)]
    fn member(&mut self, name: &[u8], value: Json, place: Place) -> bool {
        let rules = &self.search.rules;
        let stops = match value.raw_bytes() {
            [b'1'..=b'9', ..] => self.number(name, value, place),
            // A time or an id is longer than any count.
            [b'"', b'1'..=b'9', rest @ ..] if rest.len() <= 16 => self.number(name, value, place),
            [b'{' | b'[', _, _, ..] | [b'"', b'{' | b'[', ..] => self.holder(name, value, place),
            [b'"', text @ ..]
                if !rules.skips_strings && (rules.scans_prose || may_hold_counts(text)) =>
            {
                self.holder(name, value, place)
            }
            _ => false,
        };
        if stops {
            self.steps.push(step(&String::from_utf8_lossy(name)));
        }
        stops
    }

    /// An object, a list or a string.
    fn holder(&mut self, name: &[u8], value: Json, place: Place) -> bool {
        let words = self.dictionary.words(name);
        let rules = &self.search.rules;
        let is_skipped = (words.has(LIMIT) && !words.has(USAGE))
            || (rules.skips_conversation && words.has(CONVERSATION) && !place.is_inside_usage)
            || (rules.skips_strings && value.is_string() && !words.is_of_usage())
            || self.is_passed_over(name, value, place);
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

    #[inline(always)]
    fn is_passed_over(&self, name: &[u8], value: Json, place: Place) -> bool {
        let rules = &self.search.rules;
        rules
            .restating_fields
            .iter()
            .any(|field| field.as_bytes() == name)
            || rules
                .ignored_fields
                .iter()
                .any(|field| field.as_bytes() == name)
            || self.is_settled(value, place)
    }

    fn number(&mut self, name: &[u8], number: Json, place: Place) -> bool {
        let words = self.dictionary.words(name);
        let is_count = if self.search.scope != Scope::Anything {
            // The text of a reply may be JSON too, and the model's own fields are no counts.
            let is_in_reply = place.strings > 0 && !place.is_inside_usage && !words.has(USAGE);
            !is_in_reply && words.may_be_count(place.parent, place.is_inside_usage)
        } else {
            words.is_surely_count(place.parent)
        };
        if is_count
            && !self.is_passed_over(name, number, place)
            && let Some(value) = number.whole_count()
        {
            self.counts.push(Count {
                kind: words.kind(place.parent),
                value,
            });
        }
        self.counts.len() == self.wanted
    }

    fn string(&mut self, string: Json, mut place: Place) -> bool {
        let text = &string.raw_bytes()[1..];
        if place.strings == STRING_DEPTH || !(place.is_inside_usage || has_hint(text)) {
            return false;
        }
        place.strings += 1;
        let opened = may_hold_counts(text).then(|| Embedded::with_python(string));
        if let Some(opened) = opened.filter(|opened| !opened.json().is_string()) {
            return self.container(opened.json(), place);
        }
        // Beside a call, the string may be that very call's response.
        self.search.rules.scans_prose && self.search.scope == Scope::Anything && self.prose(text)
    }

    /// Finds `prompt_tokens=5` or `"inputTokens": 5` in a line of a log.
    fn prose(&mut self, text: &[u8]) -> bool {
        let is_of_name = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
        let is_filler = |byte: &&u8| b"\\\"' ".contains(byte);
        for mark in memchr::memchr2_iter(b'=', b':', text) {
            let end = mark - text[..mark].iter().rev().take_while(is_filler).count();
            let name = &text[end - text[..end].iter().rev().take_while(is_of_name).count()..end];
            let first = text[mark + 1..].iter().find(|byte| !is_filler(byte));
            if matches!(first, Some(b'1'..=b'9'))
                && self
                    .dictionary
                    .words(name)
                    .is_surely_count(Words::default())
                && !self
                    .search
                    .rules
                    .ignored_fields
                    .iter()
                    .any(|field| field.as_bytes() == name)
            {
                self.counts.push(Count {
                    kind: Kind::Unknown,
                    value: 0,
                });
                return true;
            }
        }
        false
    }

    #[inline(always)]
    fn is_settled(&self, value: Json, place: Place) -> bool {
        place.strings == 0 && self.search.settled.binary_search(&value.address()).is_ok()
    }
}

/// `text` is a string as it is written, after its first quote. It may be a `repr` that was written as JSON.
fn may_hold_counts(text: &[u8]) -> bool {
    may_have_members(text.strip_prefix(b"\\\"").unwrap_or(text))
}
