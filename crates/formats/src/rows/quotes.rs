//! Texts that a store keeps as quotes of their documents. Its module `texts` makes and reads them.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// A part of a text that lies in a piece of a document.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Quote {
    /// Where it belongs in what is left of the text.
    pub at: u32,
    /// The place of the piece among those of its document, and the bytes of that piece.
    pub piece: u32,
    pub start: u32,
    pub length: u32,
    /// How often those are escaped.
    pub depth: u8,
}

/// Most texts are one quote, which then takes no allocation.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<Quote>", into = "Vec<Quote>")]
pub struct Quotes(pub SmallVec<[Quote; 1]>);

impl From<Vec<Quote>> for Quotes {
    fn from(quotes: Vec<Quote>) -> Self {
        Self(quotes.into())
    }
}

impl From<Quotes> for Vec<Quote> {
    fn from(quotes: Quotes) -> Self {
        quotes.0.into_vec()
    }
}

impl Quotes {
    pub fn bytes(&self) -> usize {
        self.0.iter().map(|quote| quote.length as usize).sum()
    }
}

/// The three fields of a row that make up one of its texts.
pub struct StoredText<'r> {
    /// The text, less what `quotes` take from the document `row`.
    pub own: &'r mut Option<String>,
    pub row: &'r mut Option<i64>,
    pub quotes: &'r mut Quotes,
}

impl StoredText<'_> {
    pub(super) fn set(self, whole: Option<String>) {
        *self.own = whole;
        *self.row = None;
        *self.quotes = Quotes::default();
    }

    pub(super) fn swap(self, other: StoredText) {
        std::mem::swap(self.own, other.own);
        std::mem::swap(self.row, other.row);
        std::mem::swap(self.quotes, other.quotes);
    }
}
