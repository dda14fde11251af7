//! Choosing the pieces of a body, and having texts quote them.

use std::ops::Range;

use runlake_formats::rows::{Quote, Quotes};
use runlake_json::json::Json;
use runlake_json::json::quoting::agreement;
use smallvec::SmallVec;

use super::search::{Match, Matches, SHORTEST, Search};

/// A shorter string stays in the body, unless a text quotes it. Ids are shorter, and compress better among their keys.
const SHORTEST_PIECE: usize = 64;

type Pieces = SmallVec<[Range<usize>; 4]>;

/// One body while it is being cut. All texts are searched before any quotes it, since a search can add a piece.
pub(super) struct Cut<'b> {
    body: &'b str,
    search: Search<'b>,
    /// In order and apart.
    pub(super) pieces: Pieces,
}

impl<'b> Cut<'b> {
    /// `json` is the parsed `body`. Its last `shared_end` bytes are one piece.
    pub(super) fn new(body: &'b str, json: Json, shared_end: usize) -> Self {
        let own_end = body.floor_char_boundary(body.len().saturating_sub(shared_end));
        let mut pieces = Pieces::new();
        for string in json.long_strings(SHORTEST_PIECE) {
            match body[..own_end].get(string.clone()) {
                Some(text) if text.starts_with(['[', '{']) => {
                    add_objects(text, string.start, &mut pieces)
                }
                Some(_) => pieces.push(string),
                None => {}
            }
        }
        if own_end < body.len() {
            pieces.push(own_end..body.len());
        }
        Self {
            body,
            search: Search::new(body),
            pieces,
        }
    }

    /// Looks for `text` from its byte `start` on. A match that lies in no piece becomes one.
    pub(super) fn find(&mut self, text: &str, start: usize) -> Matches {
        let matches = self.search.find(text, start, &self.pieces);
        for found in &matches {
            let overlapping = self.overlapping(&found.body);
            if overlapping.is_empty() {
                self.pieces.insert(overlapping.start, found.body.clone());
            }
        }
        matches
    }

    /// The numbers of the pieces that share a byte with `range`.
    fn overlapping(&self, range: &Range<usize>) -> Range<usize> {
        let first = self
            .pieces
            .partition_point(|piece| piece.end <= range.start);
        let end = self.pieces.partition_point(|piece| piece.start < range.end);
        first..end
    }

    /// `text` without what its `matches` have in pieces, and the quotes that put that back.
    pub(super) fn quote(&self, text: &str, matches: &[Match]) -> (String, Quotes) {
        let mut own = String::new();
        let mut quotes = SmallVec::new();
        let mut copied = 0;
        for found in matches {
            // How far the match has been followed, in the text and in the body.
            let mut in_text = found.text.start;
            let mut in_body = found.body.start;
            for number in self.overlapping(&found.body) {
                let piece = &self.pieces[number];
                let part = piece.start.max(found.body.start)..piece.end.min(found.body.end);
                let Some(skipped) = self.text_length(found, &text[in_text..], in_body..part.start)
                else {
                    break;
                };
                let start = in_text + skipped;
                let Some(length) = self.text_length(found, &text[start..], part.clone()) else {
                    break;
                };
                in_text = start + length;
                in_body = part.end;
                if length >= SHORTEST {
                    own.push_str(&text[copied..start]);
                    copied = in_text;
                    quotes.push(Quote {
                        at: own.len() as u32,
                        piece: number as u32,
                        start: (part.start - piece.start) as u32,
                        length: part.len() as u32,
                        depth: found.depth,
                    });
                }
            }
        }
        own.push_str(&text[copied..]);
        (own, Quotes(quotes))
    }

    /// How much of `text` a `part` of a match stands for. `None` if the part ends inside an escape.
    fn text_length(&self, found: &Match, text: &str, part: Range<usize>) -> Option<usize> {
        if part == found.body {
            return Some(found.text.len());
        }
        let agreed = agreement(text, &self.body[part.clone()], found.depth);
        (agreed.json_bytes == part.len()).then_some(agreed.text_bytes)
    }
}

/// Cuts `text`, which is JSON inside a string and begins at `offset`, after each object of a list. A history then has
/// the same pieces in every call that repeats it. Any cut is a right one, so the text need not be parsed.
fn add_objects(text: &str, offset: usize, pieces: &mut Pieces) {
    let after_punctuation = |from: usize| {
        let rest = text[from..].trim_start_matches(['[', ']', '}', ',', ' ']);
        text.len() - rest.len()
    };
    let mut start = after_punctuation(0);
    for brace in memchr::memchr_iter(b'}', text.as_bytes()) {
        let end = brace + 1;
        let is_last_of_item = [",{", ", {", "]"]
            .iter()
            .any(|next| text[end..].starts_with(next));
        if is_last_of_item && end >= start + SHORTEST_PIECE {
            pieces.push(offset + start..offset + end);
            start = after_punctuation(end);
        }
    }
    if text.len() >= start + SHORTEST {
        pieces.push(offset + start..offset + text.len());
    }
}
