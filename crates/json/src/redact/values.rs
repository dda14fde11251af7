//! Whether what follows the name of a credential in some text is one, or only code or prose that mentions it.

use std::ops::Range;

use super::commands;
use super::names::Name;
use super::shape::{is_of_token, is_opaque, is_random, run};

/// How the options begin that name a password and take none.
const SWITCHES: [&str; 6] = [
    "--no-",
    "--ask-",
    "--skip-",
    "--disable",
    "--prompt-",
    "--reset-",
];

/// The length of the secret that `rest` starts with, if it is one. It follows `name` and what is `between` them.
pub(super) fn assigned(name: &[u8], kind: Name, between: &[u8], rest: &[u8]) -> Option<usize> {
    let is_quoted = matches!(between.last(), Some(b'"' | b'\''));
    let is_of_password = |byte: u8| {
        byte.is_ascii_graphic()
            && !b"\"'\\`".contains(&byte)
            && (is_quoted || !b";,&()[]{}".contains(&byte))
            && (byte != b'<' || between != b">")
    };
    let length = if kind == Name::Password {
        run(rest, is_of_password)
    } else {
        run(rest, is_of_token)
    };
    let (value, after) = rest.split_at(length);
    let is_code = matches!(after.first(), Some(b'(' | b'['))
        || value
            .first()
            .is_none_or(|first| b"$%<{[*/._".contains(first));
    let is_open_element = between == b">" && !after.starts_with(b"<");
    let is_secret = !is_code
        && !is_open_element
        && match kind {
            // As in a connection string, or in the environment.
            Name::Password if between == b"=" && name[0].is_ascii_uppercase() => {
                value.len() >= 4 && !value.eq_ignore_ascii_case(name)
            }
            Name::Password => is_opaque(value, if is_quoted { 6 } else { 8 }),
            Name::Certain => is_opaque(value, if is_quoted || between == b"=" { 8 } else { 12 }),
            Name::Possible => is_opaque(value, 12) && is_random(value),
        };
    is_secret.then_some(length)
}

/// How far the next item of a list is from the end of one. `between` leads from the list's name to its first item.
pub(super) fn to_next_item(rest: &[u8], between: &[u8]) -> Option<usize> {
    if between.contains(&b'-') {
        // In YAML, each item begins like the first.
        let start = between.strip_prefix(b":")?;
        let closing_quote =
            (0..8).find(|at| rest.get(*at..).is_some_and(|rest| rest.starts_with(start)))?;
        return Some(closing_quote + start.len());
    }
    if !between.contains(&b'[') {
        // A comma is also what parts one `name=value` from the next. Base64 has its equals signs at the end.
        let next = rest.strip_prefix(b",")?;
        let next = &next[..run(next, is_of_token)];
        let is_named = next
            .windows(2)
            .any(|pair| pair[0] == b'=' && pair[1] != b'=');
        return (!is_named).then_some(1);
    }
    let gap = run(rest, |byte| b"\\\"', ".contains(&byte));
    let is_comma = |byte: &&u8| **byte == b',';
    (rest[..gap].iter().filter(is_comma).count() == 1 && rest[gap - 1] != b'\\').then_some(gap)
}

/// The secret that a command gives to the option, variable or setting at `name`.
pub(super) fn argument(text: &[u8], name: Range<usize>, kind: Name) -> Option<Range<usize>> {
    let spelled = &text[name.clone()];
    let after = &text[name.end..];
    let is_capitals = !spelled.iter().any(u8::is_ascii_lowercase);
    // `PGPASSWORD='x'` in a shell, and `PASSWORD 'x'` in SQL.
    if kind == Name::Password && is_capitals {
        let is_quoted = [&b"='"[..], b"=\\\"", b" '"]
            .iter()
            .any(|start| after.starts_with(start));
        if is_quoted || (after.starts_with(b"=") && !after.starts_with(b"==")) {
            let value = commands::value_at(text, name.end + 1, false)?;
            let is_code = text[value.clone()].iter().any(|byte| b"([".contains(byte)) && !is_quoted;
            let is_literal = value.len() >= 4 && !text[value.clone()].eq_ignore_ascii_case(spelled);
            return (is_literal && !is_code && !b"/_".contains(&text[value.start]))
                .then_some(value);
        }
    }
    let is_option = spelled.starts_with(b"-");
    // `aws configure set aws_secret_access_key VALUE`, or a line of `.netrc`.
    let is_setting = after.starts_with(b" ") && !spelled.eq_ignore_ascii_case(b"pass");
    if !is_option && !is_setting {
        return None;
    }
    let start = name.start;
    let range = commands::value_of_option(text, name)?;
    let value = &text[range.clone()];
    let is_plain = value.iter().copied().all(is_of_token);
    let is_path = b"/~".contains(&value[0])
        || value
            .rsplit(|byte| *byte == b'.')
            .next()
            .is_some_and(|end| end.len() <= 4 && end.len() < value.len());
    let is_secret = match kind {
        // `ENV DB_PASSWORD VALUE` in a Dockerfile.
        Name::Password if !is_option && text[..start].ends_with(b"ENV ") => true,
        _ if is_setting && !is_option => {
            is_plain
                && value.len() >= 16
                && is_random(value)
                && value.iter().any(u8::is_ascii_digit)
        }
        Name::Password => !SWITCHES
            .iter()
            .any(|start| spelled.starts_with(start.as_bytes())),
        // `--secret` and `--credentials` are as often given the name of one, or a file.
        Name::Certain if spelled.ends_with(b"key") || spelled.ends_with(b"token") => {
            let is_variable = value
                .iter()
                .all(|byte| byte.is_ascii_uppercase() || *byte == b'_')
                && value.contains(&b'_');
            is_plain && value.len() >= 8 && !is_path && !is_variable
        }
        Name::Certain => is_plain && is_opaque(value, 8) && is_random(value) && !is_path,
        Name::Possible => is_plain && is_opaque(value, 12) && is_random(value),
    };
    is_secret.then_some(range)
}
