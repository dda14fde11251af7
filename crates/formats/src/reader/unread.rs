//! The net under all readers: finding what look like token counts in a record that gave none.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::packed::Searcher;
use runlake_json::json::{Json, Parsed};

/// What a count is a count of.
const PARTS: [&str; 11] = [
    "input",
    "output",
    "prompt",
    "completion",
    "candidates",
    "response",
    "generat",
    "total",
    "cache",
    "reasoning",
    "used",
];
/// What makes a number a limit, an estimate, a rate or a time.
const NOT_USAGE: [&str; 12] = [
    "max",
    "limit",
    "budget",
    "estimat",
    "remaining",
    "window",
    "price",
    "cost",
    "persecond",
    "pertoken",
    "time",
    "latency",
];

/// Whether there are counts of tokens anywhere in `value`.
pub fn holds_counts(value: Json) -> bool {
    find(value, Json::default()).is_some()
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

/// A JSON pointer to the first count of tokens in `record`, outside its member `skipped`.
pub(crate) fn find(record: Json, skipped: Json) -> Option<String> {
    // Most records have no hint, and are not walked.
    if !skipped.exists() {
        return has_hint(record.raw().as_bytes()).then(|| search(record, "", true))?;
    }
    let others = || {
        record
            .entries()
            .filter(|(_, member)| member.span() != skipped.span())
    };
    // A member of a bundle that is read in place has its last fields outside its own text.
    let own = record.span();
    let text = record.raw().as_bytes();
    let mut is_hinted = if own.contains(&skipped.span().start) {
        let Range { start, end } = skipped.span();
        has_hint(&text[..start - own.start]) || has_hint(&text[end - own.start..])
    } else {
        has_hint(text)
    };
    for (_, member) in others() {
        is_hinted |= !own.contains(&member.span().start) && has_hint(member.raw().as_bytes());
    }
    is_hinted.then(|| search_members(others(), "", true))?
}

/// `parent` is the name of `value`. JSON inside a string is looked into, but only one level deep.
fn search(value: Json, parent: &str, opens_strings: bool) -> Option<String> {
    if value.is_string() {
        let text = (opens_strings && value.raw().starts_with("\"{")).then(|| value.str())??;
        return search(Parsed::new(&text).root(), parent, false);
    }
    // An OTLP attribute. What a span's input and output say of usage is its children's.
    if let Some(name) = value.get("key").str()
        && value.get("value").is_object()
    {
        let inner = value.get("value").entries().next()?.1;
        let holds_count = is_count(&name, "", inner)
            || (name.contains("usage") && search(inner, "usage", opens_strings).is_some());
        return holds_count.then(|| format!("/{name}"));
    }
    for (index, item) in value.items().enumerate() {
        if let Some(rest) = search(item, parent, opens_strings) {
            let is_attribute = item.get("key").is_string();
            return Some(if is_attribute {
                rest
            } else {
                format!("/{index}{rest}")
            });
        }
    }
    search_members(value.entries(), parent, opens_strings)
}

fn search_members<'j>(
    members: impl Iterator<Item = (Json<'j>, Json<'j>)>,
    parent: &str,
    opens_strings: bool,
) -> Option<String> {
    for (name, member) in members {
        let name = name.str()?;
        let opens_strings = opens_strings && (parent != "attributes" || name.contains("usage"));
        let is_limits = || {
            NOT_USAGE
                .iter()
                .any(|word| name.to_ascii_lowercase().contains(word) && *word != "time")
        };
        let rest = match is_count(&name, parent, member) {
            true => Some(String::new()),
            false => search(member, &name, opens_strings).filter(|_| !is_limits()),
        };
        if let Some(rest) = rest {
            return Some(format!(
                "/{}{rest}",
                name.replace('~', "~0").replace('/', "~1")
            ));
        }
    }
    None
}

fn is_count(name: &str, parent: &str, value: Json) -> bool {
    if value.raw().len() > 16
        || value
            .number()
            .is_none_or(|number| number < 1.0 || number.fract() != 0.0)
    {
        return false;
    }
    let plain = |name: &str| name.to_ascii_lowercase().replace(['_', '-', '.', ' '], "");
    let name = plain(name);
    if NOT_USAGE.iter().any(|word| name.contains(word)) {
        return false;
    }
    let is_short_part = matches!(
        &*name,
        "input" | "output" | "prompt" | "completion" | "in" | "out"
    );
    let parent = plain(parent);
    (name.contains("token") && PARTS.iter().any(|part| name.contains(part)))
        || matches!(
            &*name,
            "tokens"
                | "tokensin"
                | "tokensout"
                | "intokens"
                | "outtokens"
                | "promptevalcount"
                | "evalcount"
        )
        || (is_short_part && (parent.contains("token") || parent.contains("usage")))
}
