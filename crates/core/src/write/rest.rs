//! Parsing a job's pieces, as many records at a time as fit in memory once their bundles are opened.

use runlake_formats::reader::MAX_RECORD_BYTES;

use super::Log;
use super::pieces::Piece;
use super::record::Parser;
use crate::source::Cut;

/// What is left of a job.
pub(super) struct Rest<'a> {
    pub(super) pieces: &'a [Piece],
    /// Where to go on in the first piece, and the state of its log there if that is not its start.
    pub(super) first_span: usize,
    pub(super) log: Option<Log>,
}

/// A piece, or a part of one, that was parsed.
pub(super) struct Taken<'a> {
    pub(super) piece: &'a Piece,
    /// How many things the parser had found by its end.
    pub(super) end: usize,
    /// Its last record is yet to be finished.
    pub(super) is_pending: bool,
    /// It reaches the end of the piece.
    pub(super) is_whole: bool,
}

impl<'a> Rest<'a> {
    /// Stops once the parts of bundles add up to more than `room` bytes.
    pub(super) fn parse<'p>(&mut self, parser: &mut Parser<'p>, room: usize) -> Vec<Taken<'a>>
    where
        'a: 'p,
    {
        let mut taken = Vec::new();
        while let [piece, later @ ..] = self.pieces
            && parser.unbundled <= room
        {
            parser.wants_name = true;
            if let Some(reason) = piece.not_json.as_ref().filter(|_| self.first_span == 0) {
                parser.refuse(reason.clone(), &[], 1);
            }
            let mut is_pending = false;
            while let Some(span) = piece.block.spans.get(self.first_span)
                && parser.unbundled <= room
            {
                self.first_span += 1;
                let bytes = &piece.block.bytes[span.range.clone()];
                match span.cut {
                    Cut::Unfinished if piece.is_rereadable => is_pending = true,
                    Cut::Oversized => {
                        let limit = MAX_RECORD_BYTES >> 20;
                        let reason = format!("larger than the limit of {limit} MiB for a record");
                        parser.refuse(reason, bytes, span.line);
                    }
                    Cut::Record | Cut::Unfinished => parser.parse(bytes, span.line),
                }
            }
            let is_whole = self.first_span == piece.block.spans.len();
            taken.push(Taken {
                piece,
                end: parser.found.len(),
                is_pending,
                is_whole,
            });
            if is_whole {
                self.pieces = later;
                self.first_span = 0;
            }
        }
        taken
    }
}
