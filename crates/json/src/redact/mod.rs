//! Field overrides: which fields of a record are written.
//!
//! Credentials are left out unless a rule keeps them; any other field is written unless a rule
//! drops it. Edits are spliced into the text, so all else stays byte for byte as it arrived.

mod commands;
mod encoded;
mod names;
mod scan;
mod shape;
mod suspect;
#[cfg(test)]
mod tests;
mod values;
mod walk;
mod words;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use memchr::memmem::Finder;
use regex::bytes::Regex;

use self::names::is_credential;
use self::walk::Walk;
use crate::json::{Json, splice};

/// What stands in place of a credential.
pub const MARKER: &str = "[REDACTED]";
/// Raised whenever the rules find more credentials, so that stores say when `prune --credentials` is due.
pub const RULES_VERSION: i64 = 3;

/// A version of the rules. A document's id is a hash of what they leave of its record, so a store that was written
/// under the second can know its records again only by applying those. What they find must never change.
#[derive(Debug, Clone, Copy, PartialEq)]
#[doc(hidden)]
pub enum Rules {
    Second,
    Current,
}

impl Rules {
    /// The text of `record` without its credentials, unless it has none.
    pub fn clean(self, record: Json) -> Option<String> {
        let overrides = FieldOverrides::new();
        let edited = overrides.edit(record, self, false, 0, &mut BTreeSet::new());
        edited.map(|(text, _)| text)
    }
}

/// Fields to keep although they hold credentials, and fields to drop.
///
/// A rule names a field at any depth (`api_key`), or one place as a JSON pointer in which `*`
/// stands for any step (`/tasks/*/context`).
///
/// ```
/// # use runlake_json::redact::FieldOverrides;
/// let by_name = FieldOverrides::new().keep("api_key").drop("/id");
/// assert_eq!(by_name, FieldOverrides::from_iter([("api_key", true), ("/id", false)]));
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct FieldOverrides {
    rules: BTreeMap<String, bool>,
}

impl<S: Into<String>> FromIterator<(S, bool)> for FieldOverrides {
    fn from_iter<I: IntoIterator<Item = (S, bool)>>(rules: I) -> Self {
        Self {
            rules: rules
                .into_iter()
                .map(|(field, keep)| (field.into(), keep))
                .collect(),
        }
    }
}

impl FieldOverrides {
    /// No overrides: credentials are replaced and all else is written.
    pub const fn new() -> Self {
        Self {
            rules: BTreeMap::new(),
        }
    }

    /// Rules for the top-level object alone, as in Griptape's `serializable_overrides`: `true` keeps, `false` drops.
    pub fn top_level<'a>(rules: impl IntoIterator<Item = (&'a str, bool)>) -> Self {
        rules
            .into_iter()
            .map(|(field, keep)| {
                (
                    format!("/{}", field.replace('~', "~0").replace('/', "~1")),
                    keep,
                )
            })
            .collect()
    }

    /// Writes `field`, and all inside it, even if it holds credentials.
    #[must_use]
    pub fn keep(mut self, field: impl Into<String>) -> Self {
        self.rules.insert(field.into(), true);
        self
    }

    /// Leaves `field` out.
    #[must_use]
    pub fn drop(mut self, field: impl Into<String>) -> Self {
        self.rules.insert(field.into(), false);
        self
    }

    /// The record's text with the rules applied and how many credentials were replaced, or `None` if nothing changes.
    /// The rules that name one of its fields are added to `matched`.
    #[doc(hidden)]
    pub fn apply<'r>(
        &'r self,
        record: Json,
        matched: &mut BTreeSet<&'r str>,
    ) -> Option<(String, u64)> {
        self.edit(record, Rules::Current, false, 0, matched)
    }

    /// The fields that the rules name, each with whether it is kept.
    pub fn rules(&self) -> impl Iterator<Item = (&str, bool)> {
        self.rules
            .iter()
            .map(|(field, keep)| (field.as_str(), *keep))
    }

    /// The same, but a field that is a credential goes altogether, so that whoever loads the record supplies their own.
    #[doc(hidden)]
    pub fn apply_omitting(&self, record: Json) -> Option<String> {
        self.edit(record, Rules::Current, true, 0, &mut BTreeSet::new())
            .map(|(text, _)| text)
    }

    /// `depth` is that of the string which `record` was written in, if it was.
    fn edit<'r>(
        &'r self,
        record: Json,
        rules: Rules,
        omit: bool,
        depth: usize,
        matched: &mut BTreeSet<&'r str>,
    ) -> Option<(String, u64)> {
        if self.rules.is_empty() && !suspect::may_hold_credentials(record, rules) {
            return None;
        }
        let mut walk = Walk {
            overrides: self,
            rules,
            omit,
            depth,
            matched,
            path: Vec::new(),
            edits: Vec::new(),
            replaced: 0,
        };
        walk.value(record, false);
        walk.edits
            .sort_by_key(|(span, _)| (span.start, std::cmp::Reverse(span.end)));
        (!walk.edits.is_empty()).then(|| (splice(record.raw(), &walk.edits), walk.replaced))
    }

    /// The same for bytes that are not valid JSON. Where a dropped field ends cannot be told, so all from its name on goes.
    #[doc(hidden)]
    pub fn apply_to_broken(&self, mut bytes: &[u8], rules: Rules) -> (Vec<u8>, u64) {
        let names = |keep| {
            let rules = self.rules.iter().filter(move |rule| *rule.1 == keep);
            rules.map(|(field, _)| {
                field
                    .rsplit('/')
                    .find(|step| *step != "*" && step.parse::<u32>().is_err())
                    .unwrap_or_default()
            })
        };
        if let Some(end) = names(false)
            .filter_map(|name| Finder::new(&format!("{name}\"")).find(bytes))
            .min()
        {
            bytes = &bytes[..end];
        }
        let mut out = Vec::new();
        let mut kept = 0;
        let mut at = 0;
        let mut replaced = 0;
        while let Some(found) = BROKEN_FIELD
            .as_ref()
            .and_then(|field| field.captures_at(bytes, at))
        {
            let Some(value) = found.iter().flatten().last() else {
                break;
            };
            let name = found
                .name("name")
                .or(found.name("attribute"))
                .map(|name| String::from_utf8_lossy(name.as_bytes()));
            let text = String::from_utf8_lossy(value.as_bytes());
            at = value.start();
            if name.is_some_and(|name| {
                is_credential(&name, &text, rules) && names(true).all(|kept| kept != name)
            }) {
                out.extend_from_slice(&bytes[kept..value.start()]);
                out.extend_from_slice(MARKER.as_bytes());
                kept = value.end();
                at = value.end();
                replaced += 1;
            }
        }
        out.extend_from_slice(&bytes[kept..]);
        let secrets = scan::secrets(&out, rules);
        let mut clean = Vec::with_capacity(out.len());
        let mut kept = 0;
        for secret in &secrets {
            clean.extend_from_slice(&out[kept..secret.start]);
            clean.extend_from_slice(MARKER.as_bytes());
            kept = secret.end;
        }
        clean.extend_from_slice(&out[kept..]);
        (clean, replaced + secrets.len() as u64)
    }

    fn rule<'r>(
        &'r self,
        path: &[Cow<str>],
        name: &str,
        matched: &mut BTreeSet<&'r str>,
    ) -> Option<bool> {
        let matches = |field: &str| match field.strip_prefix('/') {
            Some(pointer) => {
                let steps = pointer
                    .split('/')
                    .map(|step| step.replace("~1", "/").replace("~0", "~"));
                steps.clone().count() == path.len()
                    && steps
                        .zip(path)
                        .all(|(step, actual)| step == "*" || step == *actual)
            }
            None => field == name,
        };
        self.rules
            .iter()
            .filter(|(field, _)| matches(field))
            .inspect(|(field, _)| _ = matched.insert(field))
            .map(|(_, keep)| *keep)
            .min()
    }
}

/// A field or an OTLP attribute in text that is not valid JSON. The last group is its value.
static BROKEN_FIELD: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let attribute = r#""key"\s*:\s*"(?<attribute>[^"]+)"\s*,\s*"value"\s*:\s*\{\s*"stringValue"\s*:\s*"((?:[^"\\]|\\.)+)"#;
    let field = r#"(?<name>[\w-]+)\\*["']\s*:\s*\[?\s*\\*["']((?:[^"'\\\n]|\\[^"])+)"#;
    Regex::new(&format!("(?-u){attribute}|{field}")).ok()
});
