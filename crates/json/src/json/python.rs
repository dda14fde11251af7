//! Python's `repr` as JSON. Instrumentations write `str(response)` where they cannot serialise an object.
//!
//! | Python | JSON |
//! | --- | --- |
//! | `{'a': None}`, `Usage(a=None)`, `a=None b=1` | an object |
//! | `[1, 2]`, `(1, 2)` | a list |
//! | `<dict: 17 keys>`, `Role.USER`, `...` | `null` |
//!
//! An argument without a name is left out. A text that was cut short gives what it has before the cut.

use super::parse::MAX_DEPTH;

/// The JSON that `repr` stands for, if that is an object or a list.
pub fn from_python(repr: &str) -> Option<String> {
    let mut reader = Reader {
        rest: repr.trim(),
        json: String::new(),
    };
    // Pydantic's `str` has the fields of a model without its name or brackets.
    if reader.keyword().is_some() {
        reader.members(')', 0)?;
    } else {
        reader.value(0)?;
    }
    let is_whole = reader.rest.trim().is_empty() && reader.json.starts_with(['{', '[']);
    is_whole.then_some(reader.json)
}

/// Whether a text that begins with `start` may be JSON or a `repr` with members.
#[inline]
pub fn may_have_members(start: &[u8]) -> bool {
    if start.first().is_some_and(u8::is_ascii_digit) {
        return false;
    }
    let name_length = start.iter().take_while(|byte| is_of_name(**byte)).count();
    match start.get(name_length) {
        Some(b'{' | b'[') => name_length == 0,
        Some(b'(' | b'=') => name_length > 0,
        _ => false,
    }
}

/// It goes by a table, since the letters and digits of an id come in no order that a branch could foresee.
#[inline]
fn is_of_name(byte: u8) -> bool {
    const OF_NAME: [bool; 256] = {
        let mut table = [false; 256];
        let mut byte = 0_u8;
        while byte.is_ascii() {
            table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'.';
            byte += 1;
        }
        table
    };
    OF_NAME[usize::from(byte)]
}

struct Reader<'a> {
    rest: &'a str,
    json: String,
}

impl<'a> Reader<'a> {
    fn word(&self) -> &'a str {
        let is_of_word = |byte: &u8| is_of_name(*byte) || matches!(byte, b'-' | b'+');
        &self.rest[..self.rest.bytes().take_while(is_of_word).count()]
    }

    /// The name, if `name=` comes next.
    fn keyword(&self) -> Option<&'a str> {
        let word = self.word();
        (!word.is_empty() && self.rest[word.len()..].starts_with('=')).then_some(word)
    }

    fn take(&mut self, expected: char) -> bool {
        let after = self.rest.trim_start().strip_prefix(expected);
        self.rest = after.unwrap_or(self.rest).trim_start();
        after.is_some()
    }

    /// Passes a separator, and returns whether something comes before `close`.
    fn has_more(&mut self, close: char) -> bool {
        self.take(',');
        !self.take(close) && !self.rest.is_empty()
    }

    fn value(&mut self, depth: usize) -> Option<()> {
        if depth >= MAX_DEPTH {
            return None;
        }
        if self.take('{') {
            return self.members('}', depth);
        }
        for (open, close) in [('[', ']'), ('(', ')')] {
            if self.take(open) {
                return self.items(close, depth);
            }
        }
        if self.take('<') {
            self.skip_description();
            return Some(());
        }
        let word = self.word();
        self.rest = &self.rest[word.len()..];
        match self.rest.chars().next() {
            Some('(') => {
                self.take('(');
                return self.members(')', depth);
            }
            Some(quote @ ('\'' | '"')) if ["", "b", "u"].contains(&word) => self.string(quote),
            // The word itself may be cut, and half a number is a wrong one.
            None => self.json.push_str("null"),
            Some(_) if word.is_empty() => return None,
            Some(_) => self.json.push_str(match word {
                "True" | "true" => "true",
                "False" | "false" => "false",
                _ if word.parse::<serde_json::Number>().is_ok() => word,
                _ => "null",
            }),
        }
        Some(())
    }

    fn items(&mut self, close: char, depth: usize) -> Option<()> {
        self.json.push('[');
        while self.has_more(close) {
            self.separate();
            self.value(depth + 1)?;
        }
        self.json.push(']');
        Some(())
    }

    /// The entries of a dict, or the arguments of a call.
    fn members(&mut self, close: char, depth: usize) -> Option<()> {
        self.json.push('{');
        while self.has_more(close) {
            let start = self.json.len();
            self.separate();
            let key_start = self.json.len();
            let has_key = match self.keyword() {
                Some(name) => {
                    self.rest = &self.rest[name.len() + 1..];
                    self.json.extend(["\"", name, "\""]);
                    true
                }
                None => {
                    self.value(depth + 1)?;
                    self.take(':')
                }
            };
            let is_named = has_key && self.json[key_start..].starts_with('"');
            if has_key {
                self.json.push(':');
                self.value(depth + 1)?;
            }
            if !is_named {
                self.json.truncate(start);
            }
        }
        self.json.push('}');
        Some(())
    }

    fn separate(&mut self) {
        if !self.json.ends_with(['{', '[']) {
            self.json.push(',');
        }
    }

    /// What follows a `<`, as in `<Role.USER: 'user'>`.
    fn skip_description(&mut self) {
        let mut open = 1;
        let closes = |(_, character): &(usize, char)| {
            open += i32::from(*character == '<') - i32::from(*character == '>');
            open == 0
        };
        let end = self.rest.char_indices().find(closes);
        self.rest = end.map_or("", |(at, _)| &self.rest[at + 1..]);
        self.json.push_str("null");
    }

    /// Escapes of code points stay as they are written. Only names and counts are taken from a `repr`.
    fn string(&mut self, quote: char) {
        let mut characters = self.rest[1..].chars();
        let mut text = String::new();
        while let Some(character) = characters.next().filter(|next| *next != quote) {
            match character {
                '\\' => match characters.next() {
                    Some('n') => text.push('\n'),
                    Some('t') => text.push('\t'),
                    Some(plain @ ('\\' | '\'' | '"')) => text.push(plain),
                    other => text.extend(['\\'].into_iter().chain(other)),
                },
                _ => text.push(character),
            }
        }
        self.rest = characters.as_str();
        self.json += &serde_json::Value::from(text).to_string();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RESPONSE: &str = r#"Response(
        text='it\'s "5"', role=<Role.USER: 'user'>, parts=(Part(1, a=b'x'),), kind=Kind.STOP,
        usage={'in': 62, 3: 4, 'rate': 1e-05, "ok": True, 'é': None}, data=<dict: <17> keys>,
    )"#;

    #[test]
    fn a_repr_gives_its_members() {
        let json = r#"{"text":"it's \"5\"","role":null,"parts":[{"a":"x"}],"kind":null,"usage":{"in":62,"rate":1e-05,"ok":true,"é":null},"data":null}"#;
        assert_eq!(from_python(RESPONSE).as_deref(), Some(json));
        assert_eq!(
            from_python("id='a' usage=Usage(n=5)").as_deref(),
            Some(r#"{"id":"a","usage":{"n":5}}"#)
        );
    }

    #[test]
    fn prose_is_no_repr() {
        let deep = "[".repeat(100_000);
        for text in ["", "Hello", "f(x) is odd!", "[1] See above.", "'a'", &deep] {
            assert_eq!(from_python(text), None, "{text}");
        }
    }

    #[test]
    fn a_cut_repr_gives_valid_json_and_no_half_number() {
        for (cut, _) in RESPONSE.char_indices().skip("Response(".len()) {
            let json = from_python(&RESPONSE[..cut]).unwrap();
            let value: serde_json::Value = serde_json::from_str(&json).unwrap();
            assert!(value["usage"]["in"].is_null() || value["usage"]["in"] == 62);
        }
    }
}
