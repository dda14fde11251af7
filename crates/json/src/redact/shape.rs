//! What a stretch of text looks like, apart from what names it.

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

pub(super) fn starts_word(text: &[u8], at: usize) -> bool {
    match text[..at] {
        [.., b'\\', b'n' | b'r' | b't'] | [.., b'\\', b'u', _, _, _, _] | [] => true,
        [.., last] => !last.is_ascii_alphanumeric() && !b"_-\\".contains(&last),
    }
}
