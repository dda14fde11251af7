//! Credentials on a command line, whether that is written for a shell or as a list of arguments.
//!
//! As in [`scan`](super::scan), the text is JSON's spelling of it, with any number of escapes before a quote.

use std::ops::Range;

use super::shape::{is_opaque, starts_word};

/// How a program is given a password.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Syntax {
    /// After this letter with no space, as in `-pPASSWORD`. After a space comes something else.
    Attached(u8),
    /// After this letter, with or without a space.
    Option(u8),
    /// The same, but only as the first option, since the later ones are another program's.
    FirstOption(u8),
    /// As `-u USER:PASSWORD`.
    UserAndPassword,
}

/// How the names of such programs begin. Long options such as `--password` are found by their own names.
pub(super) const PROGRAMS: [(&str, Syntax); 9] = [
    ("curl", Syntax::UserAndPassword),
    ("mysql", Syntax::Attached(b'p')),
    ("mariadb", Syntax::Attached(b'p')),
    ("sshpass", Syntax::FirstOption(b'p')),
    ("twine", Syntax::Option(b'p')),
    ("mongo", Syntax::Option(b'p')),
    ("redis-cli", Syntax::Option(b'a')),
    ("sqlcmd", Syntax::Option(b'P')),
    // Only after one of `WITH_LOGIN`.
    ("login", Syntax::Option(b'p')),
];
/// What comes before `login` in the commands that take `-p PASSWORD`.
const WITH_LOGIN: [&str; 10] = [
    "docker", "podman", "nerdctl", "buildah", "skopeo", "registry", "az", "acr", "oc", "cf",
];
/// What follows the name of an option in prose and in help texts, and the rest of `find`'s options that begin with `-p`.
#[rustfmt::skip]
const NOT_VALUES: [&str; 52] = [
    "and", "are", "arg", "argument", "arguments", "but", "can", "does", "flag", "flags", "for", "from", "has", "instead",
    "must", "not", "only", "option", "options", "param", "parameter", "required", "should", "str", "string", "switch",
    "text", "that", "the", "then", "value", "was", "when", "which", "will", "with", "pass", "passwd", "password",
    "passphrase", "token", "secret", "rint", "rint0", "rintf", "rune", "ath", "erm",
    "requires", "needs", "takes", "expects",
];
/// How far a command is followed. It keeps the search linear.
const LONGEST_COMMAND: usize = 4 << 10;
const LONGEST_VALUE: usize = 512;

fn is_quote(byte: u8) -> bool {
    byte == b'"' || byte == b'\''
}

fn escapes_at(text: &[u8], at: usize) -> usize {
    text[at..].iter().take_while(|byte| **byte == b'\\').count()
}

/// Where the text goes on after a quote at `at`, if there is one.
fn after_quote(text: &[u8], at: usize) -> Option<usize> {
    let quote = at + escapes_at(text, at);
    is_quote(*text.get(quote)?).then_some(quote + 1)
}

/// The words of a command that follow some word of it.
struct Words<'t> {
    text: &'t [u8],
    at: usize,
    /// They are the items of a list, so a quote and a comma do not end the command.
    is_list: bool,
    is_quoted: bool,
}

impl<'t> Words<'t> {
    fn after(text: &'t [u8], word: Range<usize>) -> Self {
        let begins_item = matches!(text[..word.start].last(), Some(b'"' | b'\'' | b'/'));
        let ends_item = after_quote(text, word.end).is_some_and(|at| text.get(at) == Some(&b','));
        Self {
            text: &text[..text.len().min(word.end + LONGEST_COMMAND)],
            at: word.end,
            is_list: begins_item && ends_item,
            is_quoted: begins_item && ends_item,
        }
    }

    /// Moves to the next word. `None` at the end of the command.
    fn skip_gap(&mut self) -> Option<()> {
        loop {
            if let Some(after) = after_quote(self.text, self.at) {
                self.is_quoted = !self.is_quoted;
                self.at = after;
                if self.text.get(after) == Some(&b',') && !self.is_list {
                    return None;
                }
                continue;
            }
            let escapes = escapes_at(self.text, self.at);
            match (escapes, *self.text.get(self.at + escapes)?) {
                // Each level of JSON doubles the escapes of a line's end. A line that is continued has more.
                (1.., b'n' | b'r') if escapes.is_power_of_two() && !self.is_list => return None,
                (0, b'\n') if !self.is_list => return None,
                (0, b',') if self.is_list && !self.is_quoted => {}
                (1.., b'n' | b'r' | b't') | (_, b' ' | b'\t' | b'\n') => {}
                _ => return Some(()),
            }
            self.at += escapes + 1;
        }
    }
}

impl Iterator for Words<'_> {
    type Item = Range<usize>;

    fn next(&mut self) -> Option<Range<usize>> {
        if self.text[..self.at].ends_with(b";") && !self.is_quoted {
            return None;
        }
        self.skip_gap()?;
        let start = self.at;
        self.at += escapes_at(self.text, start);
        let rest = self.text[self.at..].iter();
        self.at += rest
            .take_while(|byte| !b" \t\n\\\"'".contains(byte))
            .count();
        let ends_command = !self.is_quoted && b"|&;]".contains(&self.text[start]);
        (!ends_command).then_some(start..self.at)
    }
}

/// The password of the command whose program is named at `name`.
pub(super) fn password(
    text: &[u8],
    mut name: Range<usize>,
    syntax: Syntax,
) -> Option<Range<usize>> {
    if &text[name.clone()] == b"login" && !is_with_login(&text[..name.start]) {
        return None;
    }
    // As in `mysqldump` and `mariadb-admin`.
    let rest = text[name.end..].iter().take(12);
    name.end += rest
        .take_while(|byte| byte.is_ascii_lowercase() || **byte == b'-')
        .count();
    let mut words = Words::after(text, name.clone());
    if !words.is_list && text.get(name.end) != Some(&b' ') {
        return None;
    }
    while let Some(word) = words.next() {
        let Some(attached) = after_option(&text[word.clone()], syntax) else {
            if matches!(syntax, Syntax::FirstOption(_)) && &text[word] != b"-v" {
                return None;
            }
            continue;
        };
        let mut start = word.start + attached;
        if start == word.end && !matches!(syntax, Syntax::Attached(_)) {
            start = words.next()?.start;
        }
        if syntax == Syntax::UserAndPassword {
            let colon = start
                + text[start..words.at]
                    .iter()
                    .position(|byte| *byte == b':')?;
            // Some services take a key as the name of the user, with no password.
            if colon + 1 == words.at && is_opaque(&text[start..colon], 12) {
                return Some(start..colon);
            }
            start = colon + 1;
        }
        let value = value_at(text, start, words.is_quoted)?;
        // `docker run --name mongo -p 27017:27017` names a program too.
        let is_port = text[value.clone()].contains(&b':')
            && text[value.clone()]
                .iter()
                .all(|byte| byte.is_ascii_digit() || b":.".contains(byte));
        return (!is_port).then_some(value);
    }
    None
}

/// Whether the last word of `before` is one of [`WITH_LOGIN`].
fn is_with_login(before: &[u8]) -> bool {
    let gap = before
        .iter()
        .rev()
        .take_while(|byte| b" \\\"',".contains(byte));
    let before = &before[..before.len() - gap.count()];
    WITH_LOGIN.iter().any(|word| {
        before.ends_with(word.as_bytes()) && starts_word(before, before.len() - word.len())
    })
}

/// If `word` is the option for a password, the length of that option.
fn after_option(word: &[u8], syntax: Syntax) -> Option<usize> {
    if let Syntax::Attached(letter) | Syntax::Option(letter) | Syntax::FirstOption(letter) = syntax
    {
        return word.starts_with(&[b'-', letter]).then_some(2);
    }
    let name = word.split_inclusive(|byte| *byte == b'=').next()?;
    if [&b"--user"[..], b"--proxy-user"].contains(&name.strip_suffix(b"=").unwrap_or(name)) {
        return Some(name.len());
    }
    // Options that take no value may come first, as in `-fsSLu`.
    let switches = word
        .strip_prefix(b"-")?
        .iter()
        .take_while(|letter| b"fsSLkviIgG".contains(letter));
    let letter = 1 + switches.count();
    matches!(word.get(letter), Some(b'u' | b'U')).then_some(letter + 1)
}

/// The value of the long option at `option`, after an equals sign or as the next word.
pub(super) fn value_of_option(text: &[u8], option: Range<usize>) -> Option<Range<usize>> {
    if text.get(option.end) == Some(&b'=') {
        return value_at(text, option.end + 1, false);
    }
    // A help text sets the description apart with more spaces.
    let mut words = Words::after(text, option.clone());
    if text[option.end..].starts_with(b"  ")
        || (!words.is_list && text.get(option.end) != Some(&b' '))
    {
        return None;
    }
    let start = words.next()?.start;
    // In `add_argument("--api-key", default=None)` no item follows.
    if words.is_list && !words.is_quoted {
        return None;
    }
    value_at(text, start, words.is_quoted)
}

/// What `echo` or `printf` pipes into the command that goes on at `at`, if that reads a password from its input.
pub(super) fn piped_into(text: &[u8], at: usize) -> Option<Range<usize>> {
    const NEAR: usize = 200;
    let from = at.saturating_sub(NEAR);
    let pipe = from + memchr::memrchr(b'|', &text[from..at])?;
    let from = pipe.saturating_sub(NEAR);
    let printers = ["echo -n ", "echo ", "printf %s ", "printf '%s' "];
    let ends = printers.iter().filter_map(|printer| {
        Some(from + memchr::memmem::rfind(&text[from..pipe], printer.as_bytes())? + printer.len())
    });
    let value = value_at(&text[..pipe], ends.max()?, false)?;
    let is_all = text[value.end..pipe]
        .iter()
        .all(|byte| b"\\\"' ".contains(byte));
    is_all.then_some(value)
}

/// The value that starts at `start` or with a quote there, unless it only stands for one, as a variable does.
pub(super) fn value_at(text: &[u8], start: usize, is_quoted: bool) -> Option<Range<usize>> {
    let opened = after_quote(text, start);
    let is_quoted = is_quoted || opened.is_some();
    let start = opened.unwrap_or(start);
    let mut end = start;
    while let Some(&byte) = text.get(end) {
        if end - start > LONGEST_VALUE {
            return None;
        }
        let escapes = escapes_at(text, end);
        match text[end + escapes..] {
            // A letter beyond ASCII, as Python writes it. The escapes of ASCII may be quotes.
            [b'u', a, b, c, d, ..]
                if escapes > 0
                    && [a, b, c, d].iter().all(u8::is_ascii_hexdigit)
                    && [a, b, c] >= *b"008" =>
            {
                end += escapes + 5
            }
            _ if escapes > 0 || is_quote(byte) || byte == b'\n' => break,
            _ if !is_quoted && b" \t`;|&)".contains(&byte) => break,
            _ => end += 1,
        }
    }
    let value = &text[start..end];
    let word = value
        .strip_suffix(b".")
        .or(value.strip_suffix(b","))
        .unwrap_or(value);
    // No shell expands what is in single quotes, and no variable's name has a sign such as `!`.
    let is_literal = text[..start].ends_with(b"'")
        && value.iter().any(|byte| b"!#@&^".contains(byte))
        && !value.contains(&b'{');
    let is_placeholder = value.len() < 3
        || (b" $%<>{}[](*-.,:`".contains(&value[0]) && !is_literal)
        || value.ends_with(b"/")
        || NOT_VALUES
            .iter()
            .any(|other| word.eq_ignore_ascii_case(other.as_bytes()));
    (!is_placeholder).then_some(start..end)
}
