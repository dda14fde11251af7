//! Storing each text once.
//!
//! An agent sends its whole history with every call, and a message is in its record, again in `messages`, and in part in
//! the title and the summary. So the long texts of a body are cut out as *pieces*, each distinct piece is kept once in
//! its row group, and all else only *quotes* them:
//!
//! ```text
//! documents    body              has a zero byte in the place of each piece
//!              pieces            the list of those, as the record spells them; the column's dictionary has each once
//!              title, summary    lack what title_quotes and summary_quotes take from the row's own pieces
//! messages     content           lacks what content_quotes takes from the pieces of the document content_row
//! tool_calls   arguments, command, result    likewise
//! ```
//!
//! A row that has none of the hidden values is whole as it is. A document keeps the number that its
//! [`Numbering`] gives it until all tables are derived again. A quote names a piece by its place
//! in its own document's list, so row groups can be merged and pruned without a change to the other tables.
//!
//! A [`Group`] brings rows into that form, with [`search`] and [`cut`]. An [`Assembler`] gives the columns back as users
//! see them.

mod assemble;
mod column;
mod cut;
mod fetch;
mod group;
mod layout;
mod numbering;
mod pieces;
mod search;
#[cfg(test)]
mod tests;
mod version2;

use arrow::array::{ArrayRef, RecordBatch};

pub use self::assemble::Assembler;
pub use self::fetch::{Documents, Fetcher, TextFiles};
pub use self::group::Group;
pub use self::layout::Layout;
pub use self::numbering::Numbering;
use crate::schema::texts_of;
use crate::{Error, ErrorKind, Result};

/// The column of `documents` that has the pieces.
pub(crate) const PIECES: &str = "pieces";
/// Stands in a body for a piece. Valid JSON has no such byte.
const MARK: char = '\0';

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
