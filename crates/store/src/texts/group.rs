//! Documents on their way into one row group, with each of their pieces once.

use std::borrow::Cow;
use std::mem::take;

use arrow::array::RecordBatch;
use runlake_formats::facts::Findings;
use runlake_formats::rows::{Document, Quotes};
use runlake_json::json::Json;
use smallvec::SmallVec;

use super::cut::Cut;
use super::pieces::{PieceLists, fill_body, fill_text};
use super::{Layout, MARK};
use crate::schema::{Stored, Table, TextLists, Values};
use crate::{Encoded, FORMAT_VERSION, Result, Sizes};

/// A group that repeats itself grows to so many jobs' worth of distinct text. Each new group stores the histories of all
/// running conversations again, and reading one document unpacks all of its group.
const MOST_JOBS: usize = 8;
/// So few documents cannot show whether others will repeat them.
const FEW_DOCUMENTS: usize = 4;

/// A call with no history has up to three messages: the instructions, a prompt and the reply.
const SHORTEST_HISTORY: usize = 4;

#[derive(Default)]
pub struct Group {
    /// As they are stored. Those that were [cut](Self::cut) are here only once they are [kept](Self::keep).
    documents: Vec<Document<'static>>,
    pieces: TextLists,
    /// The length of the bodies without their pieces.
    own_bytes: usize,
    /// The length of the largest document with its pieces.
    largest: usize,
    /// The length of the pieces that are objects of JSON inside a string, in documents that have enough for a history.
    history_bytes: usize,
}

impl Group {
    /// With room for the pieces of one job. Room that is never written costs nothing, but each step of a growing list
    /// leaves memory behind that the allocator holds on to.
    pub fn for_job(sizes: &Sizes) -> Self {
        let mut group = Self::default();
        group.pieces.reserve(sizes.job_bytes * 2);
        group
    }

    /// Takes the pieces out of the next document, whose body is parsed as `json` and ends in `shared_end` bytes that
    /// others have too. The texts of `found`, which has the findings of this document alone, become quotes of it.
    pub fn cut(
        &mut self,
        document: &mut Document,
        json: Json,
        shared_end: usize,
        found: &mut Findings,
    ) {
        let body = take(&mut document.body);
        let mut cut = Cut::new(&body, json, shared_end);
        let mut texts = found.texts_mut();
        // The longest come first, so that the pieces which they make serve their previews too.
        texts.sort_by_key(|text| std::cmp::Reverse(text.own.as_ref().map_or(0, String::len)));
        let mut matches = SmallVec::<[_; 4]>::new();
        for text in &texts {
            matches.push(cut.find(text.own.as_deref().unwrap_or_default(), 0));
        }
        let in_summary = cut.find(&document.summary, 0);
        // A title may begin with who speaks.
        let said = document
            .title
            .find(": ")
            .map_or(0, |colon| colon + ": ".len());
        let in_title = cut.find(&document.title, said);

        for (text, matches) in texts.into_iter().zip(matches) {
            if let Some(own) = text.own
                && !matches.is_empty()
            {
                (*own, *text.quotes) = cut.quote(own, &matches);
                *text.row = Some(self.pieces.ends.len() as i64);
            }
        }
        for (text, quotes, matches) in [
            (&mut document.title, &mut document.title_quotes, in_title),
            (
                &mut document.summary,
                &mut document.summary_quotes,
                in_summary,
            ),
        ] {
            if !matches.is_empty() {
                let own;
                (own, *quotes) = cut.quote(text, &matches);
                *text = own.into();
            }
        }
        let pieces = cut.pieces;
        let cut_bytes: usize = pieces.iter().map(|piece| piece.len()).sum();
        let own_bytes = body.len() - cut_bytes + pieces.len();
        self.add_pieces(own_bytes, pieces.iter().map(|piece| &body[piece.clone()]));
        if pieces.is_empty() {
            document.body = body;
            return;
        }
        let mut own = String::with_capacity(own_bytes);
        let mut copied = 0;
        for piece in pieces {
            own.push_str(&body[copied..piece.start]);
            own.push(MARK);
            copied = piece.end;
        }
        own.push_str(&body[copied..]);
        document.body = own.into();
    }

    /// Those of the next document, whose stored body has `own_bytes`.
    fn add_pieces<'p>(&mut self, own_bytes: usize, pieces: impl Iterator<Item = &'p str>) {
        let mut bytes = own_bytes;
        let mut objects = 0;
        let mut object_bytes = 0;
        for piece in pieces {
            self.pieces.push(piece);
            bytes += piece.len();
            if piece.starts_with(r#"{\""#) {
                objects += 1;
                object_bytes += piece.len();
            }
        }
        if objects >= SHORTEST_HISTORY {
            self.history_bytes += object_bytes;
        }
        self.pieces.end_list();
        self.own_bytes += own_bytes;
        self.largest = self.largest.max(bytes);
    }

    /// Takes the `documents` that it has cut, so that it can outlive their input.
    pub fn keep(&mut self, documents: Vec<Document>) {
        self.documents
            .extend(documents.into_iter().map(Document::into_owned));
    }

    /// The documents of a `stored` batch, which has all the columns of their [`Layout`].
    pub fn from_stored(stored: &RecordBatch) -> Result<Self> {
        Self::from_stored_with(stored, &[], |_| Ok(()))
    }

    /// The same, but `amend` gets each document among `rows`, which are in order, whole and may change it. No other
    /// table may quote those afterwards.
    pub fn from_stored_with(
        stored: &RecordBatch,
        rows: &[usize],
        mut amend: impl FnMut(&mut Document) -> Result<()>,
    ) -> Result<Self> {
        let lists = PieceLists::new(stored)?;
        let mut group = Self::default();
        let mut documents = Document::decode(stored)?;
        for (row, document) in documents.iter_mut().enumerate() {
            if rows.binary_search(&row).is_err() {
                group.add_pieces(document.body.len(), lists.of_row(row));
                continue;
            }
            make_whole(document, &Vec::from_iter(lists.of_row(row)))?;
            amend(document)?;
            group.add_pieces(document.body.len(), std::iter::empty());
        }
        group.keep(documents);
        Ok(group)
    }

    pub fn is_empty(&self) -> bool {
        self.documents.is_empty()
    }

    /// About what it takes before it is compressed.
    fn bytes(&self) -> usize {
        self.own_bytes + self.pieces.stored_bytes()
    }

    /// Whether the documents that come next are likely to have many of its pieces.
    pub fn expects_repeats(&self) -> bool {
        let whole = self.own_bytes + self.pieces.listed_bytes();
        let repeats_itself = whole >= self.bytes() / 2 * 3;
        let has_histories = self.history_bytes >= whole / 4;
        repeats_itself || has_histories || self.pieces.ends.len() < FEW_DOCUMENTS
    }

    /// Whether `next` should be part of it.
    pub fn has_room_for(&self, next: &Self, sizes: &Sizes) -> bool {
        // However long one conversation grows, a group holds several times as much as its history.
        let most = (MOST_JOBS * sizes.job_bytes).max(4 * self.largest);
        let are_small = self.bytes() + next.bytes() <= sizes.job_bytes;
        let is_small_addition = next.bytes() <= self.bytes() / 16;
        are_small
            || (self.bytes() < most
                && self.expects_repeats()
                && (is_small_addition || next.expects_repeats()))
    }

    pub fn append(&mut self, mut next: Self, sizes: &Sizes) {
        self.pieces.reserve((MOST_JOBS + 2) * sizes.job_bytes);
        self.documents.append(&mut next.documents);
        self.pieces.append(&next.pieces);
        self.own_bytes += next.own_bytes;
        self.largest = self.largest.max(next.largest);
        self.history_bytes += next.history_bytes;
    }

    pub fn encode(&self) -> Result<Encoded> {
        self.encode_with(&self.documents)
    }

    /// The same for the `documents` that it has cut and not kept.
    pub fn encode_with(&self, documents: &[Document]) -> Result<Encoded> {
        let mut columns = Document::encode(&Vec::from_iter(documents));
        columns.push(Values::Lists(&self.pieces));
        let schema = Layout::new(Table::Documents, FORMAT_VERSION).schema();
        let mut encoded = Encoded::new(Table::Documents, schema, &columns, documents.len())?;
        encoded.expects_repeats = self.expects_repeats();
        Ok(encoded)
    }
}

fn make_whole(document: &mut Document, pieces: &[&str]) -> Result<()> {
    let whole = |own: &str, quotes: Quotes| -> Result<Cow<'static, str>> {
        let mut text = String::new();
        fill_text(
            own,
            &quotes,
            |number| pieces.get(number).copied(),
            &mut text,
        )?;
        Ok(text.into())
    };
    document.title = whole(&document.title, take(&mut document.title_quotes))?;
    document.summary = whole(&document.summary, take(&mut document.summary_quotes))?;
    let mut body = String::new();
    fill_body(&document.body, pieces.iter().copied(), &mut body)?;
    document.body = body.into();
    Ok(())
}
