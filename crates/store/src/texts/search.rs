//! Finding the places at which a body quotes a text.
//!
//! Only what is seen to agree counts, so the search decides how much is saved, and never what comes back.

use std::cell::LazyCell;
use std::ops::Range;

use memchr::memmem;
use runlake_json::json::quoting::agreement;
use runlake_json::json::spelling::{Spelling, plain_length};
use smallvec::{SmallVec, smallvec};

/// A shorter text costs less than saying where it is.
pub(super) const SHORTEST: usize = 24;
/// How much of a text is looked for.
const ANCHOR: usize = 16;
/// How far into a text a stretch without escapes is looked for, to serve as the anchor.
const ANCHOR_REACH: usize = 48;
/// How many times over a body may be searched for one text.
const PASSES: usize = 8;
/// How many pieces are tried before a search.
const FIRST_PIECES: usize = 4;
/// The commonest first.
const DEPTHS: [u8; 4] = [1, 2, 0, 3];
/// A text that was cut short ends in a few bytes of its own, such as an ellipsis and a bracket.
const OWN_END: usize = 4;

/// A part of a text, and the part of the body that quotes it.
#[derive(Clone)]
pub(super) struct Match {
    pub(super) text: Range<usize>,
    pub(super) body: Range<usize>,
    pub(super) depth: u8,
}

pub(super) type Matches = SmallVec<[Match; 1]>;

pub(super) struct Search<'b> {
    body: &'b str,
    /// How many more bytes may be looked at. It bounds the time for a body that has many texts or near misses.
    budget: usize,
    /// Texts mostly come in the order of the body, so each is first looked for from the last match on.
    last_start: usize,
}

impl<'b> Search<'b> {
    pub(super) fn new(body: &'b str) -> Self {
        Self {
            body,
            budget: 8 * PASSES * body.len(),
            last_start: 0,
        }
    }

    /// The matches of `text` from `start` on, in its order and apart. It is likely to begin where one of `pieces` does.
    pub(super) fn find(
        &mut self,
        text: &str,
        mut start: usize,
        pieces: &[Range<usize>],
    ) -> Matches {
        if let Some(found) = self.at_start_of_piece(text, start, pieces) {
            self.last_start = found.body.start;
            return smallvec![found];
        }
        let least_budget = self.budget.saturating_sub(PASSES * self.body.len());
        let mut matches = Matches::new();
        while text.len() - start >= SHORTEST && self.budget > least_budget {
            // Where a text is joined from several, a line feed stands between them.
            let end = match self.best_match(text, start) {
                Some(found) if found.text.len() >= SHORTEST => {
                    self.last_start = found.body.start;
                    let end = found.text.end;
                    matches.push(found);
                    end
                }
                _ => text[start..]
                    .find('\n')
                    .map_or(text.len(), |line| start + line),
            };
            start = text.ceil_char_boundary(end + 1);
        }
        matches
    }

    /// Most texts are one string of the record, or its start, and then need no search.
    fn at_start_of_piece(
        &self,
        text: &str,
        start: usize,
        pieces: &[Range<usize>],
    ) -> Option<Match> {
        let head = text
            .as_bytes()
            .get(start..start + SHORTEST)?
            .first_chunk::<4>()?;
        let begins_alike =
            |piece: &&Range<usize>| self.body.as_bytes()[piece.start..].first_chunk() == Some(head);
        for piece in pieces.iter().take(FIRST_PIECES).filter(begins_alike) {
            let agreed = agreement(&text[start..], &self.body[piece.start..], 1);
            if start + agreed.text_bytes + OWN_END >= text.len() && agreed.text_bytes >= SHORTEST {
                return Some(Match {
                    text: start..start + agreed.text_bytes,
                    body: piece.start..piece.start + agreed.json_bytes,
                    depth: 1,
                });
            }
        }
        None
    }

    /// The longest match that begins at about `start`.
    fn best_match(&mut self, text: &str, start: usize) -> Option<Match> {
        if let Some(offset) = plain_anchor(&text[start..]) {
            let start = start + offset;
            return self.best_with_anchor(&text[start..start + ANCHOR], text, start);
        }
        let anchor = &text[start..text.ceil_char_boundary(start + ANCHOR)];
        let mut spellings = Spelling::ALL;
        // A tool's arguments are mostly JSON that stands in the record as it is.
        if anchor.starts_with('{') {
            spellings.rotate_right(1);
        }
        let mut tried = SmallVec::<[String; 3]>::new();
        for spelling in spellings {
            let mut spelled = String::with_capacity(4 * ANCHOR);
            spelling.write(anchor, &mut spelled).ok()?;
            if !tried.contains(&spelled) {
                if let Some(found) = self.best_with_anchor(&spelled, text, start) {
                    return Some(found);
                }
                tried.push(spelled);
            }
        }
        None
    }

    fn best_with_anchor(&mut self, anchor: &str, text: &str, start: usize) -> Option<Match> {
        // A title and a summary mostly begin where the text before them did, and then need no search.
        let finder = LazyCell::new(|| memmem::Finder::new(anchor));
        let mut best: Option<Match> = None;
        let before = 0..self.body.len().min(self.last_start + anchor.len() - 1);
        for mut range in [self.last_start..self.body.len(), before] {
            while self.budget > 0 {
                let rest = &self.body.as_bytes()[range.clone()];
                let found = if rest.starts_with(anchor.as_bytes()) {
                    Some(0)
                } else {
                    finder.find(rest)
                };
                self.budget = self.budget.saturating_sub(found.unwrap_or(range.len()));
                let Some(found) = found else { break };
                let place = range.start + found;
                range.start = place + anchor.len();
                for depth in DEPTHS {
                    let agreed = agreement(&text[start..], &self.body[place..], depth);
                    self.budget = self.budget.saturating_sub(agreed.json_bytes);
                    let found = Match {
                        text: start..start + agreed.text_bytes,
                        body: place..place + agreed.json_bytes,
                        depth,
                    };
                    if found.text.end + OWN_END >= text.len() {
                        return Some(found);
                    }
                    if best
                        .as_ref()
                        .is_none_or(|best| best.text.end < found.text.end)
                    {
                        best = Some(found);
                    }
                }
            }
        }
        best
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
