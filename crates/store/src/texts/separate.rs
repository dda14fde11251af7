//! Bringing documents and their messages into the stored form.

use std::borrow::Cow;
use std::fmt::Write;
use std::mem::take;

use arrow::array::{BinaryBuilder, StringBuilder};
use runlake_formats::rows::{Document, Message};

use super::holes::{COLUMNS, Search, excerpts, take_out};
use super::{SEPARATOR, SHORTEST};
use crate::schema::{Stored, Table, Values};
use crate::{Encoded, Result};

/// Longer texts stay in their document, so as not to be held twice.
const LONGEST_COPY: usize = 1 << 20;

/// Takes the texts of each document as soon as it is read, while they are in the cache, and holds them as columns.
pub struct Separator {
    rows: i64,
    /// Those of [`COLUMNS`], without what is cut out. Here and in `texts`, a null stands for the document's own value.
    cut: [StringBuilder; 3],
    texts: StringBuilder,
    holes: BinaryBuilder,
    search: Search,
    /// The holes of one document.
    list: Vec<u8>,
}

impl Separator {
    /// With room for `rows` documents whose bodies have `bytes`.
    pub fn new(rows: usize, bytes: usize) -> Self {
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
    pub fn add<'m>(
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
        let Document {
            title,
            summary,
            body,
            tail,
            ..
        } = document;
        tail.take_if(|tail| !body.ends_with(&**tail));
        let own = &body[..body.len() - tail.as_ref().map_or(0, |tail| tail.len())];
        let quoted = texts.as_deref().unwrap_or_default();
        let [in_title, in_summary] = excerpts(title, summary, quoted);
        let holes = [
            in_title.as_slice(),
            in_summary.as_slice(),
            self.search.find(own, quoted),
        ];
        // Such a body is not copied: it lies in the input, which is held anyway.
        let stays = holes[2].is_empty() && tail.is_none();
        self.list.clear();
        for (column, value) in [title, summary, own].into_iter().enumerate() {
            let rest = &mut self.cut[column];
            if stays && COLUMNS[column] == "body" {
                rest.append_null();
            } else {
                take_out(value, holes[column], column, rest, &mut self.list);
                rest.append_value("");
            }
        }
        self.holes
            .append_option(Some(&self.list).filter(|list| !list.is_empty()));
        document.title = Cow::default();
        document.summary = Cow::default();
        if !stays {
            document.body = Cow::default();
        }
        document.texts = texts.take_if(|texts| texts.len() > LONGEST_COPY);
        self.texts.append_option(texts);
        self.rows += 1;
    }

    /// `documents` are all that were added, in that order.
    pub fn encode(mut self, documents: &[Document]) -> Result<Encoded> {
        let schema = Table::Documents.stored_schema();
        let builders = self.cut.iter_mut().chain([&mut self.texts]);
        let taken = Vec::from_iter(builders.map(StringBuilder::finish));
        let mut columns = Document::encode(&Vec::from_iter(documents));
        for (name, taken) in COLUMNS.into_iter().chain(["texts"]).zip(&taken) {
            if let Values::Texts(own) = &mut columns[schema.index_of(name)?] {
                for (own, taken) in own.iter_mut().zip(taken) {
                    *own = taken.or(*own);
                }
            }
        }
        columns[schema.index_of("holes")?] = Values::from(self.holes.finish());
        Encoded::new(Table::Documents, &columns, documents.len())
    }
}
