//! Storing each text once.
//!
//! A message's text is in its record, again in `messages`, and in part in the title and the summary. The store keeps
//! it only in the hidden column `texts` of its document:
//!
//! ```text
//! documents   texts   the contents of the record's messages, each followed by a zero byte but the last
//!             title, summary, body   with holes where they quote `texts`
//!             tail    an end of the body that many records share, such as a span's resource
//! messages    text_row, text_start, text_length   in place of `content`
//! ```
//!
//! A [`Separator`] brings rows into that form, and an [`Assembler`] gives the columns back as users see them. A row that
//! has none of the hidden values is whole as it is. `text_row` counts through the table, which holds because
//! documents are only added at its end, or else all tables are derived again.

mod contents;
mod holes;
mod separate;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::compute::cast;
use arrow::datatypes::Schema;

pub use self::contents::{ContentFetcher, TextFiles};
pub use self::separate::Separator;
use crate::schema::{Table, texts_of};
use crate::{Error, ErrorKind, Result};

/// A shorter text costs less than saying where it is.
const SHORTEST: usize = 24;
const SEPARATOR: char = '\0';

/// The hidden columns that `column` is assembled from.
pub fn ingredients(table: Table, column: &str) -> &'static [&'static str] {
    match (table, column) {
        (Table::Documents, "title" | "summary") => &["texts", "holes"],
        (Table::Documents, "body") => &["texts", "holes", "tail"],
        (Table::Messages, "content") => &["text_row", "text_start", "text_length"],
        _ => &[],
    }
}

/// `columns`, followed by the ingredients of each.
pub fn with_ingredients<'c>(table: Table, columns: &[&'c str]) -> Vec<&'c str> {
    let mut all = columns.to_vec();
    for ingredient in columns.iter().flat_map(|column| ingredients(table, column)) {
        if !all.contains(ingredient) {
            all.push(ingredient);
        }
    }
    all
}

/// Turns stored rows into those that users see.
#[derive(Debug, Clone)]
pub enum Assembler {
    Documents,
    Messages(ContentFetcher),
}

impl Assembler {
    pub fn table(&self) -> Table {
        match self {
            Self::Documents => Table::Documents,
            Self::Messages(_) => Table::Messages,
        }
    }

    /// `columns` of `stored`, which also has their [`ingredients`].
    pub fn assemble(
        &mut self,
        stored: &RecordBatch,
        columns: &[impl AsRef<str>],
    ) -> Result<RecordBatch> {
        let schema = stored.schema();
        let mut fields = Vec::new();
        let mut arrays = Vec::new();
        for name in columns.iter().map(AsRef::as_ref) {
            let place = schema.index_of(name)?;
            let whole = match self {
                _ if ingredients(self.table(), name).is_empty() => None,
                Self::Documents => holes::fill(stored, name)?,
                Self::Messages(contents) => contents.of_batch(stored)?,
            };
            let field = schema.field(place);
            arrays.push(match whole {
                Some(whole) => cast(&whole, field.data_type())?,
                None => stored.column(place).clone(),
            });
            fields.push(field.clone());
        }
        let options = RecordBatchOptions::new().with_row_count(Some(stored.num_rows()));
        Ok(RecordBatch::try_new_with_options(
            Arc::new(Schema::new(fields)),
            arrays,
            &options,
        )?)
    }
}

fn array<'b>(batch: &'b RecordBatch, name: &str) -> Result<&'b ArrayRef> {
    Ok(batch.column(batch.schema_ref().index_of(name)?))
}

fn strings<'b>(batch: &'b RecordBatch, name: &str) -> Result<Vec<Option<&'b str>>> {
    texts_of(array(batch, name)?).ok_or_else(lost)
}

/// Arrow counts the bytes of a column in 31 bits.
fn check_length(bytes: usize) -> Result<()> {
    i32::try_from(bytes)
        .map(drop)
        .map_err(|_| Error::invalid("the texts of one batch of rows exceed the limit of 2 GiB"))
}

fn lost() -> Error {
    Error::new(
        ErrorKind::Damaged,
        "a row refers to text that the store does not have",
    )
}
