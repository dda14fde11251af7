//! Bringing documents and their messages into the stored form.

use std::fmt::Write;
use std::mem::take;

use arrow::array::{BinaryBuilder, StringBuilder};

use super::holes::{COLUMNS, Search, excerpts, take_out};
use super::{SEPARATOR, SHORTEST};
use crate::Result;
use crate::schema::{Document, Message, Stored, Table, Values};
use crate::store::Encoded;

/// Takes the texts of each document as soon as it is read, while they are in the cache, and holds them as columns.
pub(crate) struct Separator {
    rows: i64,
    /// Those of [`COLUMNS`], without what is cut out.
    cut: [StringBuilder; 3],
    texts: StringBuilder,
    holes: BinaryBuilder,
    search: Search,
    /// The holes of one document.
    list: Vec<u8>,
}

impl Separator {
    /// With room for `rows` documents whose bodies have `bytes`.
    pub(crate) fn new(rows: usize, bytes: usize) -> Self {
        Self {
            rows: 0,
            cut: [16 * rows, 16 * rows, bytes]
                .map(|bytes| StringBuilder::with_capacity(rows, bytes)),
            texts: StringBuilder::with_capacity(rows, bytes),
            holes: BinaryBuilder::with_capacity(rows, 16 * rows),
            search: Search::default(),
            list: Vec::new(),
        }
    }

    /// Takes the texts of the next document, and the contents of those of `messages` that are its own. These then
    /// count their rows from the first document that was added. One that comes from the store keeps its `texts`.
    pub(crate) fn add<'m>(
        &mut self,
        document: &mut Document,
        messages: impl Iterator<Item = &'m mut Message>,
    ) {
        let mut texts = take(&mut document.texts);
        for message in messages.filter(|message| message.doc_id == document.doc_id) {
            let Some(content) = message.content.take_if(|content| content.len() >= SHORTEST) else {
                continue;
            };
            message.text_row = Some(self.rows);
            message.text_start = Some(texts.as_ref().map_or(0, |texts| texts.len() + 1) as i64);
            message.text_length = Some(content.len() as i64);
            match &mut texts {
                Some(texts) => _ = write!(texts.to_mut(), "{SEPARATOR}{content}"),
                None => texts = Some(content.into()),
            }
        }
        let [title, summary, body] = [
            &mut document.title,
            &mut document.summary,
            &mut document.body,
        ]
        .map(take);
        document.tail.take_if(|tail| !body.ends_with(&**tail));
        let own = &body[..body.len() - document.tail.as_ref().map_or(0, |tail| tail.len())];

        let quoted = texts.as_deref().unwrap_or_default();
        let [in_title, in_summary] = excerpts(&title, &summary, quoted);
        let holes = [
            in_title.as_slice(),
            in_summary.as_slice(),
            self.search.find(own, quoted),
        ];
        self.list.clear();
        for (column, value) in [&title, &summary, own].into_iter().enumerate() {
            let rest = &mut self.cut[column];
            take_out(value, holes[column], column, rest, &mut self.list);
            rest.append_value("");
        }
        self.holes
            .append_option(Some(&self.list).filter(|list| !list.is_empty()));
        self.texts.append_option(texts);
        self.rows += 1;
    }

    /// `documents` are all that were added, in that order.
    pub(crate) fn encode(mut self, documents: &[Document]) -> Result<Encoded> {
        let schema = Table::Documents.stored_schema();
        let mut columns = Document::encode(&Vec::from_iter(documents));
        for (name, values) in COLUMNS
            .into_iter()
            .zip(&mut self.cut)
            .chain([("texts", &mut self.texts)])
        {
            columns[schema.index_of(name)?] = Values::from(values.finish());
        }
        columns[schema.index_of("holes")?] = Values::from(self.holes.finish());
        Encoded::new(Table::Documents, &columns, documents.len())
    }
}
