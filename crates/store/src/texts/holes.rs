//! Cutting a document's `texts` out of its title, summary and body, and putting them back.
//!
//! Only what is seen to agree is cut, so the search decides how much is saved, and never what comes back.
//!
//! ```text
//! holes   for each: its column times 16 plus its spelling; the stored bytes since the column's last hole;
//!         its start in `texts`; its length there. All are LEB128 numbers.
//! ```

use std::fmt::Write;
use std::ops::Range;

use arrow::array::{Array, AsArray, RecordBatch, StringArray, StringBuilder};
use memchr::memmem;
use runlake_json::json::spelling::{Spelling, agreement, common_length, plain_length};

use super::{SEPARATOR, SHORTEST, array, check_length, lost, strings};
use crate::{Result, leb128};

pub(super) const COLUMNS: [&str; 3] = ["title", "summary", "body"];
/// How much of a text is looked for.
const ANCHOR: usize = 16;
/// How far into a text a stretch without escapes is looked for, to serve as the anchor.
const ANCHOR_REACH: usize = 48;
/// How many times over a body may be searched.
const PATIENCE: usize = 12;

pub(super) struct Hole {
    /// In the whole value.
    place: Range<usize>,
    /// In `texts`.
    text: Range<usize>,
    spelling: Spelling,
}

/// Keeps its buffers from one document to the next.
#[derive(Default)]
pub(super) struct Search {
    holes: Vec<Hole>,
    scratch: String,
    /// How many more bytes of this body may be searched.
    patience: usize,
}

impl Search {
    /// Where `body` quotes `texts`, in order and apart.
    pub(super) fn find(&mut self, body: &str, texts: &str) -> &[Hole] {
        self.holes.clear();
        self.patience = PATIENCE * body.len();
        let mut at = 0;
        let mut after = 0;
        while texts.len() - at >= SHORTEST && self.patience > 0 {
            // Messages mostly come in the order of the record.
            let mut found = self.next_hole(body, after, texts, at);
            if found.is_none() && after > 0 {
                found = self.next_hole(body, 0, texts, at);
            }
            at = match found {
                Some(hole) => {
                    after = hole.place.end;
                    let end = hole.text.end;
                    self.holes.push(hole);
                    end + 1
                }
                None => texts[at..]
                    .find(['\n', SEPARATOR])
                    .map_or(texts.len(), |end| at + end + 1),
            };
            at = texts.ceil_char_boundary(at);
        }
        self.holes.retain(|hole| hole.text.len() >= SHORTEST);
        self.holes.sort_unstable_by_key(|hole| hole.place.start);
        self.holes
            .dedup_by(|later, first| later.place.start < first.place.end);
        &self.holes
    }

    /// The first place from `after` on that quotes `texts` from about `at`.
    fn next_hole(&mut self, body: &str, after: usize, texts: &str, at: usize) -> Option<Hole> {
        let mut search = |anchor: &str| {
            let found = memmem::find(&body.as_bytes()[after..], anchor.as_bytes());
            self.patience = self
                .patience
                .saturating_sub(found.unwrap_or(body.len() - after));
            found
        };
        let (start, found) = match plain_anchor(&texts[at..]) {
            Some(start) => (at + start, search(&texts[at + start..][..ANCHOR])?),
            None => {
                let anchor = &texts[at..texts.ceil_char_boundary(at + ANCHOR)];
                let found = Spelling::ALL.into_iter().find_map(|spelling| {
                    self.scratch.clear();
                    spelling.write(anchor, &mut self.scratch).ok()?;
                    search(&self.scratch)
                });
                (at, found?)
            }
        };
        let place = after + found;
        let agreed = agreement(&texts[start..], &body[place..], &mut self.scratch);
        Some(Hole {
            place: place..place + agreed.json_bytes,
            text: start..start + agreed.text_bytes,
            spelling: agreed.spelling,
        })
    }
}

/// Where an anchor that has only one spelling begins, near the start of `text`.
fn plain_anchor(text: &str) -> Option<usize> {
    let near = &text[..text.floor_char_boundary(ANCHOR_REACH + ANCHOR)];
    let mut start = 0;
    while start + ANCHOR <= near.len() {
        let plain = plain_length(&near[start..], false);
        if plain >= ANCHOR {
            return Some(start);
        }
        start = near.ceil_char_boundary(start + plain + 1);
    }
    None
}

/// The piece of `texts` that a title holds, and the one that a summary does.
pub(super) fn excerpts(title: &str, summary: &str, texts: &str) -> [Option<Hole>; 2] {
    // A title may begin with who speaks.
    let said = title
        .find(':')
        .and_then(|colon| excerpt(title, colon + ": ".len(), texts));
    [
        said.or_else(|| excerpt(title, 0, texts)),
        excerpt(summary, 0, texts),
    ]
}

/// The part of `value` from `start` on that is a piece of `texts`.
fn excerpt(value: &str, start: usize, texts: &str) -> Option<Hole> {
    let rest = value.get(start..).filter(|rest| rest.len() >= SHORTEST)?;
    let anchor = &rest[..rest.floor_char_boundary(ANCHOR)];
    let trimmed = texts.trim_start();
    let found = if trimmed.starts_with(anchor) {
        texts.len() - trimmed.len()
    } else {
        memmem::find(texts.as_bytes(), anchor.as_bytes())?
    };
    let length = common_length(rest, &texts[found..]);
    Some(Hole {
        place: start..start + length,
        text: found..found + length,
        spelling: Spelling::default(),
    })
}

/// Writes `value` without `holes` to `rest`, and adds them to `list`.
pub(super) fn take_out(
    value: &str,
    holes: &[Hole],
    column: usize,
    rest: &mut impl Write,
    list: &mut Vec<u8>,
) {
    let mut kept = 0;
    for hole in holes {
        let kind = column << 4 | usize::from(hole.spelling.number());
        for number in [
            kind,
            hole.place.start - kept,
            hole.text.start,
            hole.text.len(),
        ] {
            leb128::put_number(list, number as u64);
        }
        _ = rest.write_str(&value[kept..hole.place.start]);
        kept = hole.place.end;
    }
    _ = rest.write_str(&value[kept..]);
}

/// The whole values of the column `name`, unless the stored ones are.
pub(super) fn fill(stored: &RecordBatch, name: &str) -> Result<Option<StringArray>> {
    let column = COLUMNS
        .iter()
        .position(|column| *column == name)
        .ok_or_else(lost)?;
    let holes = array(stored, "holes")?
        .as_binary_opt::<i32>()
        .ok_or_else(lost)?;
    let tails = match name {
        "body" => strings(stored, "tail")?,
        _ => vec![None; holes.len()],
    };
    if holes.null_count() == holes.len() && tails.iter().all(Option::is_none) {
        return Ok(None);
    }
    let values = strings(stored, name)?;
    let texts = strings(stored, "texts")?;
    let bytes = |all: &[Option<&str>]| all.iter().flatten().map(|text| text.len()).sum::<usize>();
    let quoted = if name == "body" {
        bytes(&texts) / 8 * 9
    } else {
        0
    };
    let mut whole =
        StringBuilder::with_capacity(values.len(), bytes(&values) + bytes(&tails) + quoted);
    for (row, holes) in holes.iter().enumerate() {
        let [value, texts, tail] =
            [values[row], texts[row], tails[row]].map(Option::unwrap_or_default);
        fill_value(value, column, holes.unwrap_or_default(), texts, &mut whole).ok_or_else(lost)?;
        check_length(whole.values_slice().len() + tail.len())?;
        whole.append_value(tail);
    }
    Ok(Some(whole.finish()))
}

fn fill_value(
    mut value: &str,
    column: usize,
    mut holes: &[u8],
    texts: &str,
    out: &mut impl Write,
) -> Option<()> {
    while !holes.is_empty() {
        let [kind, gap, start, length] = [(); 4].map(|()| take_number(&mut holes));
        if kind? >> 4 == column {
            let (before, after) = value.split_at_checked(gap?)?;
            out.write_str(before).ok()?;
            let text = texts.get(start?..)?.get(..length?)?;
            Spelling::from_number(kind? as u8).write(text, out).ok()?;
            value = after;
        }
    }
    out.write_str(value).ok()
}

fn take_number(bytes: &mut &[u8]) -> Option<usize> {
    leb128::take_number(bytes)?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{Rng, SeedableRng};

    use super::*;

    /// The length of the stored body, once it is seen to come back.
    fn stored_length(body: &str, texts: &str) -> usize {
        let mut stored = String::new();
        let mut holes = Vec::new();
        take_out(
            body,
            Search::default().find(body, texts),
            2,
            &mut stored,
            &mut holes,
        );
        let mut whole = String::new();
        fill_value(&stored, 2, &holes, texts, &mut whole).unwrap();
        assert_eq!(whole, body);
        stored.len()
    }

    fn quoted(text: &str) -> String {
        serde_json::to_string(text).unwrap()
    }

    /// As Python writes a string.
    fn in_ascii(text: &str) -> String {
        let unit = |unit: u16| match char::from_u32(unit.into()).filter(char::is_ascii) {
            Some(character) => character.to_string(),
            None => format!("\\u{unit:04x}"),
        };
        quoted(text).encode_utf16().map(unit).collect()
    }

    #[test]
    fn a_text_is_cut_out_however_its_producer_escapes_it() {
        let texts = [
            "Say \"why\",\n\tthen C:\\stop \u{1}. ",
            "潮汐表を見せて。\n",
            "Voilà la marée 🌊 ",
        ];
        for text in texts.map(|text| text.repeat(40)) {
            let spellings = [quoted, in_ascii];
            let twice = spellings
                .iter()
                .flat_map(|inner| spellings.map(|outer| outer(&inner(&text))));
            for body in twice.chain(spellings.map(|once| once(&text))) {
                assert!(stored_length(&body, &text) < 80, "{body}");
            }
        }
    }

    #[test]
    fn any_body_comes_back_byte_for_byte() {
        let pieces = [
            "the tide is rising ",
            "\"",
            "\\",
            "\n",
            "\0",
            "é",
            "🌊",
            "/",
            "<",
            "n",
            "u00e9",
            " ",
        ];
        let mut chance = StdRng::seed_from_u64(7);
        let mut saved = 0;
        for _ in 0..2_000 {
            let length = chance.random_range(0..60);
            let parts = Vec::from_iter((0..length).map(|_| *pieces.choose(&mut chance).unwrap()));
            let mut body = String::new();
            for some in parts.chunks(chance.random_range(5..40)).rev() {
                let text = some.concat();
                body += &match chance.random_range(0..5) {
                    0 => quoted(&text).replace('/', "\\/").replace('<', "\\u003c"),
                    1 => in_ascii(&text),
                    2 => quoted(&in_ascii(&text)),
                    3 => text,
                    _ => quoted(&text).repeat(2),
                };
            }
            saved += body.len() - stored_length(&body, &parts.concat());
        }
        assert!(saved > 20_000, "{saved}");
    }
}
