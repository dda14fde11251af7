//! Turning stored rows into those that users see.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::compute::cast;
use arrow::datatypes::Schema;
use runlake_formats::rows::Quotes;

use super::column::Column;
use super::pieces::{PieceLists, fill_body};
use super::{Fetcher, Layout, PIECES, lost, strings, version2};
use crate::Result;
use crate::schema::{Table, column};

/// About how much of the bodies is put together at once. A small row group can stand for gigabytes of them.
const SLICE_BYTES: usize = 8 << 20;

#[derive(Debug, Clone)]
pub struct Assembler {
    pub layout: Layout,
    /// There for the tables that quote `documents`.
    pub fetcher: Option<Fetcher>,
}

impl Assembler {
    /// `stored` in slices that are each small enough to be assembled into `columns`.
    pub fn slices(
        &self,
        stored: RecordBatch,
        columns: &[impl AsRef<str>],
    ) -> Result<Vec<RecordBatch>> {
        let has_bodies = columns.iter().any(|name| name.as_ref() == "body");
        if self.layout.table != Table::Documents || !has_bodies {
            return Ok(vec![stored]);
        }
        let mut slices = Vec::new();
        let mut start = 0;
        let mut bytes = 0;
        for (row, length) in self.body_lengths(&stored)?.into_iter().enumerate() {
            if bytes >= SLICE_BYTES {
                slices.push(stored.slice(start, row - start));
                start = row;
                bytes = 0;
            }
            bytes += length;
        }
        slices.push(stored.slice(start, stored.num_rows() - start));
        Ok(slices)
    }

    /// About how long each body is once it is whole.
    fn body_lengths(&self, stored: &RecordBatch) -> Result<Vec<usize>> {
        let length = |text: &Option<&str>| text.map_or(0, str::len);
        let mut lengths = Vec::from_iter(strings(stored, "body")?.iter().map(length));
        if self.layout.is_version_2 {
            for (length_so_far, tail) in lengths.iter_mut().zip(strings(stored, "tail")?) {
                *length_so_far += length(&tail);
            }
        } else {
            let lists = PieceLists::new(stored)?;
            for (row, length) in lengths.iter_mut().enumerate() {
                *length += lists.of_row(row).map(str::len).sum::<usize>();
            }
        }
        Ok(lengths)
    }

    /// `columns` of `stored`, which also has their [ingredients](Layout::ingredients).
    pub fn assemble(
        &mut self,
        stored: &RecordBatch,
        columns: &[impl AsRef<str>],
    ) -> Result<RecordBatch> {
        let layout = self.layout;
        let names = Vec::from_iter(columns.iter().map(AsRef::as_ref));
        let mut texts = names.clone();
        texts.retain(|name| !layout.ingredients(name).is_empty());
        let mut whole = match &mut self.fetcher {
            Some(fetcher) if layout.is_version_2 => {
                version2::contents(stored, &texts, layout, fetcher)?
            }
            Some(fetcher) => quoting_columns(stored, &texts, layout, fetcher)?,
            None if layout.is_version_2 => version2::document_columns(stored, &texts)?,
            None => self.document_columns(stored, &texts)?,
        };

        let schema = stored.schema();
        let mut fields = Vec::new();
        let mut arrays = Vec::new();
        for name in names {
            let place = schema.index_of(name)?;
            let field = schema.field(place);
            arrays.push(match whole.iter().position(|(other, _)| *other == name) {
                Some(found) => cast(&whole.swap_remove(found).1.finish()?, field.data_type())?,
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

    /// Those of the columns `names` of `documents` that are not whole as they are stored.
    fn document_columns<'n>(
        &self,
        stored: &RecordBatch,
        names: &[&'n str],
    ) -> Result<Vec<(&'n str, Column)>> {
        let mut columns = Vec::new();
        for &name in names {
            let lists = PieceLists::new(stored)?;
            if lists.is_empty() {
                break;
            }
            let own = strings(stored, name)?
                .into_iter()
                .map(Option::unwrap_or_default);
            let mut whole;
            if name == "body" {
                whole = Column::new(own.len(), self.body_lengths(stored)?.iter().sum());
                for (row, own) in own.enumerate() {
                    whole.set(row, |out| fill_body(own, lists.of_row(row), out))?;
                }
            } else {
                let quotes = column::<Quotes>(stored, self.layout.ingredients(name)[0])?;
                whole = Column::new(own.len(), 0);
                for (row, own) in own.enumerate() {
                    whole.set(row, |out| lists.fill_text(row, own, &quotes[row], out))?;
                }
            }
            columns.push((name, whole));
        }
        Ok(columns)
    }
}

/// A value that quotes a document.
struct Quoting<'b> {
    document: u64,
    column: usize,
    row: usize,
    own: &'b str,
    quotes: Quotes,
}

/// Those of the columns `names` that quote any document.
fn quoting_columns<'n>(
    stored: &RecordBatch,
    names: &[&'n str],
    layout: Layout,
    fetcher: &mut Fetcher,
) -> Result<Vec<(&'n str, Column)>> {
    let mut columns = Vec::new();
    let mut quoting = Vec::new();
    for &name in names {
        let [documents, quotes] = layout.ingredients(name) else {
            return Err(lost());
        };
        let documents = column::<Option<i64>>(stored, documents)?;
        if documents.iter().all(Option::is_none) {
            continue;
        }
        let quotes = column::<Quotes>(stored, quotes)?;
        let mut whole = Column::new(stored.num_rows(), quotes.iter().map(Quotes::bytes).sum());
        for (row, (own, quotes)) in strings(stored, name)?.into_iter().zip(quotes).enumerate() {
            match (own, documents[row]) {
                (None, _) => {}
                (Some(own), None) => whole.set(row, |out| {
                    out.push_str(own);
                    Ok(())
                })?,
                (Some(own), Some(document)) => quoting.push(Quoting {
                    document: fetcher.row_of(document as u64),
                    column: columns.len(),
                    row,
                    own,
                    quotes,
                }),
            }
        }
        columns.push((name, whole));
    }
    // In this order no row group is read twice.
    quoting.sort_by_key(|value| value.document);
    let mut rest = &quoting[..];
    while let Some(first) = rest.first() {
        let (rows, group) = fetcher.group_with(layout, PIECES, first.document)?;
        let lists = PieceLists::new(group)?;
        let in_group;
        (in_group, rest) = rest.split_at(rest.partition_point(|value| value.document < rows.end));
        for value in in_group {
            let document = (value.document - rows.start) as usize;
            let write = |out: &mut String| lists.fill_text(document, value.own, &value.quotes, out);
            columns[value.column].1.set(value.row, write)?;
        }
    }
    Ok(columns)
}
