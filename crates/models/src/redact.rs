//! Field overrides: which fields of a record are written.
//!
//! Credentials are left out unless a rule keeps them; any other field is written unless a rule
//! drops it. Edits are spliced into the text, so all else stays byte for byte as it arrived.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use regex::Regex;

use crate::json::{Json, MAX_DEPTH, splice};

/// What stands in place of a credential.
pub const MARKER: &str = "[REDACTED]";
const QUOTED_MARKER: &str = "\"[REDACTED]\"";

/// Fields to keep although they hold credentials, and fields to drop.
///
/// A rule names a field at any depth (`api_key`), or one place as a JSON pointer in which `*`
/// stands for any step (`/tasks/*/context`).
///
/// ```
/// use runlake_models::FieldOverrides;
///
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
        self.edit(record, false, 0, matched)
    }

    /// The fields that the rules name, each with whether it is kept.
    pub fn rules(&self) -> impl Iterator<Item = (&str, bool)> {
        self.rules
            .iter()
            .map(|(field, keep)| (field.as_str(), *keep))
    }

    /// The same, but a field that is a credential goes altogether, so that whoever loads the record supplies their own.
    pub(crate) fn apply_omitting(&self, record: Json) -> Option<String> {
        self.edit(record, true, 0, &mut BTreeSet::new())
            .map(|(text, _)| text)
    }

    /// `depth` is that of the string which `record` was written in, if it was.
    fn edit<'r>(
        &'r self,
        record: Json,
        omit: bool,
        depth: usize,
        matched: &mut BTreeSet<&'r str>,
    ) -> Option<(String, u64)> {
        if self.rules.is_empty() && !may_hold_credentials(record) {
            return None;
        }
        let mut walk = Walk {
            rules: self,
            omit,
            depth,
            matched,
            path: Vec::new(),
            edits: Vec::new(),
            replaced: 0,
        };
        walk.value(record, false);
        walk.edits.sort_by_key(|(span, _)| span.start);
        (!walk.edits.is_empty()).then(|| (splice(record.raw(), &walk.edits), walk.replaced))
    }

    /// The same for bytes that are not valid JSON. Where a dropped field ends cannot be told, so all from its name on goes.
    #[doc(hidden)]
    pub fn apply_to_broken(&self, mut bytes: &[u8]) -> (Vec<u8>, u64) {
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
        while let Some(found) = PATTERNS
            .as_ref()
            .and_then(|patterns| patterns.broken.captures_at(bytes, at))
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
            if name.is_none_or(|name| {
                is_credential(&name, &text) && names(true).all(|kept| kept != name)
            }) {
                out.extend_from_slice(&bytes[kept..value.start()]);
                out.extend_from_slice(MARKER.as_bytes());
                kept = value.end();
                at = value.end();
                replaced += 1;
            }
        }
        out.extend_from_slice(&bytes[kept..]);
        (out, replaced)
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

struct Walk<'a, 'r> {
    rules: &'r FieldOverrides,
    matched: &'a mut BTreeSet<&'r str>,
    depth: usize,
    omit: bool,
    path: Vec<Cow<'a, str>>,
    edits: Vec<(Range<usize>, Cow<'static, str>)>,
    replaced: u64,
}

impl<'a> Walk<'a, '_> {
    fn value(&mut self, value: Json<'a>, kept: bool) {
        if value.is_string() {
            if !kept {
                self.inside_string(value);
            }
            return;
        }
        // OTLP attributes and HTTP headers name a field in a sibling: {"key": ..., "value": ...}.
        let pair_name = value
            .first_of(&["key", "name"])
            .str()
            .filter(|_| value.entries().count() == 2);
        let items = value
            .items()
            .enumerate()
            .map(|(i, item)| (i.to_string().into(), item.span().start, item));
        let entries = value
            .entries()
            .map(|(key, item)| (key.str().unwrap_or_default(), key.span().start, item));
        let mut members = items.chain(entries).peekable();
        let mut last_written = None;
        while let Some((step, start, member)) = members.next() {
            let name = pair_name
                .clone()
                .filter(|_| step == "value")
                .unwrap_or_else(|| step.clone());
            self.path.push(step);
            let rule = self.rules.rule(&self.path, &name, self.matched);
            let end = member.span().end;
            let omitted = self.omit
                && !kept
                && rule.is_none()
                && member.str().is_some_and(|text| is_credential(&name, &text));
            if rule == Some(false) || omitted {
                // One comma goes with the member: the one before it, unless nothing is written before it.
                let span = last_written
                    .map_or(start..members.peek().map_or(end, |next| next.1), |before| {
                        before..end
                    });
                self.edits.push((span, "".into()));
                last_written = last_written.map(|_| end);
            } else {
                let kept = kept || rule == Some(true);
                if kept || !self.credential(&name, member) {
                    self.value(member, kept);
                }
                last_written = Some(end);
            }
            self.path.pop();
        }
    }

    /// Replaces `value` if `name` says that it is a credential.
    fn credential(&mut self, name: &str, value: Json<'a>) -> bool {
        let list = value
            .get("arrayValue")
            .get("values")
            .or(value)
            .items()
            .filter(|item| !item.is_number());
        let before = self.replaced;
        for item in std::iter::once(value)
            .chain(list)
            .map(|item| item.get("stringValue").or(item))
        {
            if item.name().is_some_and(|text| {
                is_credential(name, &text) && (item.is_string() || name.ends_with("word"))
            }) {
                self.edits.push((item.span(), QUOTED_MARKER.into()));
                self.replaced += 1;
            }
        }
        self.replaced > before
    }

    /// JSON that was written as a string, without its credentials.
    fn inside_json(&mut self, text: &str) -> Option<(String, u64)> {
        let kept = || self.rules.rules().filter(|(_, keep)| *keep);
        let rules = FieldOverrides::from_iter(kept());
        // Each string starts the parser's count anew, so the walk keeps its own. Past the limit, patterns take over.
        let depth = self.depth + self.path.len();
        if depth > MAX_DEPTH {
            let (clean, count) = rules.apply_to_broken(text.as_bytes());
            return (count > 0).then(|| (String::from_utf8_lossy(&clean).into(), count));
        }
        let parsed = crate::json::Parsed::new(text);
        let whole = Some(parsed.root()).filter(|root| root.raw().len() == text.len())?;
        let mut matched = BTreeSet::new();
        let edited = rules.edit(whole, false, depth, &mut matched);
        self.matched.extend(
            kept()
                .map(|(field, _)| field)
                .filter(|field| matched.contains(field)),
        );
        edited
    }

    /// Replaces passwords in URLs, and credentials in a configuration that was written as a string.
    fn inside_string(&mut self, string: Json<'a>) {
        let raw = string.raw();
        let start = string.span().start;
        let Some(patterns) = PATTERNS.as_ref() else {
            return;
        };
        if raw.starts_with("\"{\\\"")
            && let Some((clean, count)) = self.inside_json(&string.str().unwrap_or_default())
        {
            self.edits.push((
                string.span(),
                serde_json::Value::from(clean).to_string().into(),
            ));
            self.replaced += count;
            return;
        }
        if memchr::memchr2(b'@', b'=', raw.as_bytes()).is_none() {
            return;
        }
        for secret in patterns
            .url
            .captures_iter(raw)
            .filter_map(|found| found.iter().flatten().last())
        {
            self.edits
                .push((start + secret.start()..start + secret.end(), MARKER.into()));
            self.replaced += 1;
        }
    }
}

/// Endings of field names that hold credentials, in lower case and without separators.
const ENDINGS: [&str; 20] = [
    "apikey",
    "accesskey",
    "secretkey",
    "privatekey",
    "subscriptionkey",
    "accountkey",
    "masterkey",
    "secret",
    "password",
    "passwd",
    "passphrase",
    "authorization",
    "cookie",
    "connectionstring",
    "credential",
    "credentials",
    "apitoken",
    "accesstoken",
    "refreshtoken",
    "authtoken",
];

fn is_credential(name: &str, value: &str) -> bool {
    let name: String = name
        .chars()
        .filter(char::is_ascii_alphanumeric)
        .map(|c| c.to_ascii_lowercase())
        .collect();
    // Models speak of tokens too: a streamed `token` or an `eos_token` is short or has spaces or brackets.
    let opaque = || {
        value.len() >= 12
            && value
                .bytes()
                .all(|b| b.is_ascii_alphanumeric() || b"-_.=+/:~".contains(&b))
    };
    let wordlike =
        || name == "token" && value.bytes().all(|b| b.is_ascii_alphabetic()) && value.len() < 24;
    let is_token =
        || name.ends_with("token") && !name.ends_with("pagetoken") && opaque() && !wordlike();
    // Claude Code writes `"credential":"key"` for the kind that it used.
    let is_kind = name == "credential" && ["key", "oauth", "token", "none"].contains(&value);
    value != MARKER
        && !is_kind
        && (ENDINGS.iter().any(|ending| name.ends_with(ending)) || is_token())
}

/// A quick look that rules out nearly every record without walking it.
fn may_hold_credentials(record: Json) -> bool {
    static URL: LazyLock<[Finder; 2]> = LazyLock::new(|| [Finder::new("://"), Finder::new(":\\/")]);
    static LETTER: LazyLock<Finder> = LazyLock::new(|| Finder::new("\\u00"));
    let suspect = |(text, escaped): (&[u8], bool)| match text.last_chunk::<5>() {
        // A configuration written as a string, or a name with a letter written as an escape.
        Some(_)
            if escaped
                && (text.starts_with(b"\"{\\\"")
                    || (text.len() < 200 && LETTER.find(text).is_some())) =>
        {
            true
        }
        // Every OTLP attribute has one of these.
        Some(b"\"key\"") => false,
        Some(&[a, b, c, d, b'"']) => {
            matches!(
                &[a | 32, b | 32, c | 32, d | 32],
                [_, b'k', b'e', b'y']
                    | b"cret"
                    | b"word"
                    | b"sswd"
                    | b"rase"
                    | b"okie"
                    | b"tial"
                    | b"ials"
                    | b"oken"
            ) || [
                &b"ization\""[..],
                b"String\"",
                b"_string\"",
                b"IZATION\"",
                b"_STRING\"",
            ]
            .iter()
            .any(|end| d | 32 == end[end.len() - 2] | 32 && text.ends_with(end))
        }
        _ => false,
    };
    let has_url_secret = || {
        PATTERNS
            .as_ref()
            .is_some_and(|patterns| patterns.url.is_match(record.raw()))
    };
    record.spans().any(suspect)
        || (URL
            .iter()
            .any(|finder| finder.find(record.raw().as_bytes()).is_some())
            && has_url_secret())
}

struct Patterns {
    url: Regex,
    broken: regex::bytes::Regex,
}

/// In each pattern the last group that took part is the secret.
static PATTERNS: LazyLock<Option<Patterns>> = LazyLock::new(|| {
    let url = r#":\\?/\\?/[^\s"\\/:@]*:([^\s"\\/\[]+)@|[?&](?i:api[-_]?key|key|(?:access_)?token|password|sig)=([A-Za-z0-9_.%+=~-]{8,})"#;
    let attribute = r#""key"\s*:\s*"(?<attribute>[^"]+)"\s*,\s*"value"\s*:\s*\{\s*"stringValue"\s*:\s*"((?:[^"\\]|\\.)+)"#;
    let field = r#"(?<name>[\w-]+)\\*["']\s*:\s*\[?\s*\\*["']((?:[^"'\\\n]|\\[^"])+)"#;
    let header = r#"(?i:authorization: *(?:bearer|basic) +)([^\s"']+)"#;
    let broken =
        regex::bytes::Regex::new(&format!("(?-u){url}|{attribute}|{field}|{header}")).ok()?;
    Some(Patterns {
        url: Regex::new(url).ok()?,
        broken,
    })
});

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::Parsed;

    fn apply(rules: &FieldOverrides, text: &str) -> String {
        rules
            .apply(Parsed::new(text).root(), &mut BTreeSet::new())
            .map_or(text.into(), |(text, _)| text)
    }

    #[test]
    fn credentials_go_wherever_they_are() {
        let records = [
            r#"{"api_key": "S3CRET"}"#,
            r#"{"a":[{"headers":{"X-Api-Key":"S3CRET","Proxy-Authorization":["S3CRET"]}}]}"#,
            r#"{"env":{"GITHUB_TOKEN":"S3CRET-0123456789","DB_PASSWORD":"S3CRET","AUTHORIZATION":"S3CRET"}}"#,
            r#"{"base_url":"https://user:S3CRET@host/v1","dsn":"redis:\/\/:S3C@RET@host"}"#,
            r#"{"url":"https://host/v1?alt=sse&key=S3CRET-0123"}"#,
            r#"{"attributes":[{"key":"http.request.header.authorization","value":{"stringValue":"S3CRET"}}]}"#,
            r#"{"parameters":"{\"model\": \"m\", \"api_key\": \"S3CRET\"}"}"#,
        ];
        for record in records {
            let clean = apply(&FieldOverrides::new(), record);
            assert!(
                !clean.contains("S3C") && !clean.contains("RET@") && clean.contains(MARKER),
                "{clean}"
            );
            serde_json::from_str::<serde_json::Value>(&clean).unwrap();
            let (broken, _) =
                FieldOverrides::new().apply_to_broken(&record.as_bytes()[..record.len() - 1]);
            assert!(
                !String::from_utf8(broken).unwrap().contains("S3C"),
                "{record}"
            );
        }
    }

    #[test]
    fn counts_schemas_and_prose_stay() {
        let record = r#"{"max_tokens":5,"input_tokens":"7","token":"10 container","eos_token":"<|endoftext|>","api_key":null,
            "text":"my password: hunter2 at https://host:80/a@b","properties":{"password":{"type":"string"}},"key":"k"}"#;
        assert_eq!(apply(&FieldOverrides::new(), record), record);
    }

    #[test]
    fn rules_keep_and_drop() {
        let record = r#"{"a":1, "b":{"a":2,"password":"p"}, "c":[{"d":1,"e":2}]}"#;
        let with = |rules: &[(&str, bool)]| apply(&rules.iter().copied().collect(), record);
        assert_eq!(
            with(&[("a", false), ("password", true)]),
            r#"{"b":{"password":"p"}, "c":[{"d":1,"e":2}]}"#
        );
        assert_eq!(
            with(&[("/b", false), ("/c/*/e", false)]),
            r#"{"a":1, "c":[{"d":1}]}"#
        );
        assert_eq!(with(&[("a", false), ("b", false), ("c", false)]), "{}");
        assert_eq!(with(&[("b", false), ("c", false)]), r#"{"a":1}"#);
        let (broken, _) = FieldOverrides::new()
            .drop("prompt")
            .apply_to_broken(br#"{"a":1,"prompt":"private"#);
        assert_eq!(broken, br#"{"a":1,""#);
    }
}
