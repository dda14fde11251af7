//! Parsing a job's pieces, as many records at a time as fit in memory once their bundles are opened.

use runlake_formats::formats::json::Generic;
use runlake_formats::reader::{Format, MAX_RECORD_BYTES, holds_counts};

use super::identity::{HISTORY, Shape};
use super::jobs::{After, Piece};
use super::record::Parser;
use crate::source::{Cut, Span};

/// What is left of a job.
pub(super) struct Unparsed<'a> {
    pieces: &'a [Piece],
    /// Where to go on in the first piece.
    first_span: usize,
}

/// A piece, or a part of one, that was parsed.
pub(super) struct Stretch<'a> {
    pub(super) piece: &'a Piece,
    /// How many records and refusals the parser found in it.
    pub(super) found: usize,
    /// The format and the number of the lines that were passed over, if any were.
    pub(super) irrelevant: Option<(&'static str, u64)>,
    /// Its last record is yet to be finished.
    pub(super) is_pending: bool,
    pub(super) ends_piece: bool,
}

impl<'a> Unparsed<'a> {
    pub(super) fn new(pieces: &'a [Piece]) -> Self {
        Self {
            pieces,
            first_span: 0,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// Stops once the parts of bundles add up to more than `room` bytes.
    pub(super) fn parse<'p>(&mut self, parser: &mut Parser<'p>, room: usize) -> Vec<Stretch<'a>>
    where
        'a: 'p,
    {
        let blocks = self.pieces.iter().map(|piece| &piece.block);
        parser.reserve(
            blocks.clone().map(|block| block.spans.len()).sum(),
            blocks.map(|block| block.bytes.len()).sum(),
        );
        let mut stretches = Vec::new();
        while let [piece, later @ ..] = self.pieces
            && parser.unbundled <= room
        {
            let start = (self.first_span, parser.checkpoint());
            let mut may_skip = !parser.wants_all_lines;
            let stretch = loop {
                if let Some(stretch) = self.parse_piece(piece, parser, room, may_skip) {
                    break stretch;
                }
                self.first_span = start.0;
                parser.rewind(start.1);
                may_skip = false;
            };
            if stretch.ends_piece {
                self.pieces = later;
                self.first_span = 0;
            }
            stretches.push(stretch);
        }
        stretches
    }

    /// With `may_skip`, it passes over the lines that their format calls irrelevant. It gives up if a record
    /// follows that [needs those lines](needs_earlier_lines).
    fn parse_piece<'p>(
        &mut self,
        piece: &'a Piece,
        parser: &mut Parser<'p>,
        room: usize,
        may_skip: bool,
    ) -> Option<Stretch<'a>>
    where
        'a: 'p,
    {
        let spans = &piece.block.spans;
        // The next piece may begin with a record that needs the lines before it, so those are always parsed.
        let last_to_skip = match piece.after {
            After::More(_) => spans.len().saturating_sub(HISTORY),
            After::End(_) => spans.len(),
        };
        let first = parser.found.len();
        let mut irrelevant = None;
        let mut is_pending = false;
        parser.begin_piece();
        if let Some(reason) = &piece.not_json
            && self.first_span == 0
        {
            parser.refuse(reason.clone(), &[], 1);
        }
        while let Some(Span { range, line, cut }) = spans.get(self.first_span)
            && parser.unbundled <= room
        {
            self.first_span += 1;
            let bytes = &piece.block.bytes[range.clone()];
            let before = parser.found.len();
            if may_skip
                && self.first_span <= last_to_skip
                && *cut == Cut::Record
                && before > first
                && let Some(format) = parser.skip_if_irrelevant(bytes)
            {
                irrelevant.get_or_insert((format, 0)).1 += 1;
                continue;
            }
            match cut {
                Cut::Unfinished if piece.is_rereadable => is_pending = true,
                Cut::Oversized => {
                    let limit = MAX_RECORD_BYTES >> 20;
                    let reason = format!("larger than the limit of {limit} MiB for a record");
                    parser.refuse(reason, bytes, *line);
                }
                Cut::Record | Cut::Unfinished => parser.parse(bytes, *line),
            }
            if let Some((format, _)) = irrelevant
                && needs_earlier_lines(parser, before, format)
            {
                return None;
            }
        }
        Some(Stretch {
            piece,
            found: parser.found.len() - first,
            irrelevant,
            is_pending,
            ends_piece: self.first_span == spans.len(),
        })
    }
}

/// A record without an id of its own is known by the lines before it. This says whether one from `start` on may be
/// such a record and give a call, in a log of `format`.
fn needs_earlier_lines(parser: &Parser, start: usize, format: &str) -> bool {
    let mut records = parser.found[start..]
        .iter()
        .flat_map(|parsed| &parsed.outcome);
    records.any(|record| {
        let json = record.json(&parser.nodes);
        match record.format.name() {
            name if name == format => {
                record.marks.shape == Shape::Bare && holds_counts(json.get("message"))
            }
            // An agent's newest kinds of lines are of no known format.
            name if name == Generic.name() => holds_counts(json),
            _ => true,
        }
    })
}
