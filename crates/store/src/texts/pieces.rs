//! The pieces of the documents of a row group, as they are read, and putting texts together from them.

use arrow::array::{Array, AsArray, RecordBatch, StringViewArray};
use arrow::buffer::OffsetBuffer;
use runlake_formats::rows::Quotes;
use runlake_json::json::quoting::unquote;

use super::{MARK, PIECES, array, lost};
use crate::Result;

pub(super) struct PieceLists<'b> {
    offsets: &'b OffsetBuffer<i32>,
    pieces: &'b StringViewArray,
}

impl<'b> PieceLists<'b> {
    pub(super) fn new(documents: &'b RecordBatch) -> Result<Self> {
        let lists = array(documents, PIECES)?.as_list_opt().ok_or_else(lost)?;
        Ok(Self {
            offsets: lists.offsets(),
            pieces: lists.values().as_string_view_opt().ok_or_else(lost)?,
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// Those of one document, in the order of its body.
    pub(super) fn of_row(&self, row: usize) -> impl Iterator<Item = &'b str> + Clone + use<'b> {
        let pieces = self.pieces;
        let places = self.offsets[row] as usize..self.offsets[row + 1] as usize;
        places.map(|place| pieces.value(place))
    }

    /// Appends `own` with what `quotes` take from the document `row`.
    pub(super) fn fill_text(
        &self,
        row: usize,
        own: &str,
        quotes: &Quotes,
        out: &mut String,
    ) -> Result<()> {
        let places = self.offsets[row] as usize..self.offsets[row + 1] as usize;
        let piece = |number| Some(self.pieces.value(places.clone().nth(number)?));
        fill_text(own, quotes, piece, out)
    }
}

/// Appends `own` with what `quotes` take from a document, whose pieces `piece` gives by their numbers.
pub(super) fn fill_text<'p>(
    own: &str,
    quotes: &Quotes,
    piece: impl Fn(usize) -> Option<&'p str>,
    out: &mut String,
) -> Result<()> {
    let mut copied = 0;
    for quote in &quotes.0 {
        out.push_str(own.get(copied..quote.at as usize).ok_or_else(lost)?);
        copied = quote.at as usize;
        let quoted = piece(quote.piece as usize).and_then(|piece| {
            piece
                .get(quote.start as usize..)?
                .get(..quote.length as usize)
        });
        unquote(quoted.ok_or_else(lost)?, quote.depth, out).ok_or_else(lost)?;
    }
    out.push_str(&own[copied..]);
    Ok(())
}

/// Appends a stored body with its `pieces` in their places.
pub(super) fn fill_body<'p>(
    mut stored: &str,
    pieces: impl Iterator<Item = &'p str>,
    out: &mut String,
) -> Result<()> {
    for piece in pieces {
        let mark = memchr::memchr(MARK as u8, stored.as_bytes()).ok_or_else(lost)?;
        out.push_str(&stored[..mark]);
        out.push_str(piece);
        stored = &stored[mark + 1..];
    }
    out.push_str(stored);
    Ok(())
}
