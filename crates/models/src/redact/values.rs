//! Whether what follows the name of a credential in some text is one, or only code or prose that mentions it.

use std::ops::Range;

use super::commands;
use super::names::Name;

/// The length of the secret that `rest` starts with, if it is one. It follows `name` and what is `between` them.
pub(super) fn assigned(name: &[u8], kind: Name, between: &[u8], rest: &[u8]) -> Option<usize> {
    let is_quoted = matches!(between.last(), Some(b'"' | b'\''));
    let is_of_password = |byte: u8| {
        byte.is_ascii_graphic()
            && !b"\"'\\`".contains(&byte)
            && (is_quoted || !b";,&()[]{}".contains(&byte))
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
    let is_secret = !is_code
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

/// How far the next item of a list is from the end of one.
pub(super) fn to_next_item(rest: &[u8]) -> Option<usize> {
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
    // `aws configure set aws_secret_access_key VALUE`.
    let is_setting = spelled.contains(&b'_') && after.starts_with(b" ");
    if !is_option && !is_setting {
        return None;
    }
    let range = commands::value_of_option(text, name)?;
    let value = &text[range.clone()];
    let is_plain = value.iter().copied().all(is_of_token);
    let is_path = b"/~".contains(&value[0])
        || value
            .rsplit(|byte| *byte == b'.')
            .next()
            .is_some_and(|end| end.len() <= 4 && end.len() < value.len());
    let is_secret = match kind {
        _ if is_setting && !is_option => {
            is_plain
                && value.len() >= 20
                && is_random(value)
                && value.iter().any(u8::is_ascii_digit)
        }
        Name::Password => !spelled.starts_with(b"--no-") && !spelled.starts_with(b"--ask-"),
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

pub(super) fn run(bytes: &[u8], belongs: impl Fn(u8) -> bool) -> usize {
    bytes.iter().take_while(|byte| belongs(**byte)).count()
}

pub(super) fn is_of_token(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-.+/=~%".contains(&byte)
}

/// Whether a value is no name, path or word: it has digits among its letters, or looks random.
pub(super) fn is_opaque(value: &[u8], shortest: usize) -> bool {
    let is_mixed =
        value.iter().any(u8::is_ascii_digit) && value.iter().any(u8::is_ascii_alphabetic);
    // `config.oauth2_secret` and `SHA256_DIGEST` are code, and so is `Ed25519PrivateKey`.
    let is_identifier = || {
        let runs_of_digits = value
            .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
            .filter(|run| run[0].is_ascii_digit());
        runs_of_digits.count() == 1
            && !value.last().is_some_and(u8::is_ascii_digit)
            && value
                .iter()
                .all(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(byte))
    };
    value.len() >= shortest
        && ((is_mixed && !is_identifier()) || (value.len() >= 20 && is_random(value)))
}

/// Whether one stretch between separators is like no word: long, and with many digits or changes of case.
pub(super) fn is_random(value: &[u8]) -> bool {
    value
        .split(|byte| !byte.is_ascii_alphanumeric())
        .any(|word| {
            let digits = word.iter().filter(|byte| byte.is_ascii_digit()).count();
            let capitals = word.iter().filter(|byte| byte.is_ascii_uppercase()).count();
            word.len() >= 8
                && (4 * (digits + capitals) > word.len() || digits >= 3)
                && (digits > 0 || word.len() >= 16)
                || word.len() >= 32 && capitals == 0
        })
}
