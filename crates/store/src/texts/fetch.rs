//! Fetching the texts of documents for the rows of other tables.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;

use super::{Layout, lost};
use crate::schema::Table;
use crate::{Result, View};

/// The files of `documents`. The reader of Parquet needs a [`Fetcher`] for other tables, so it comes in as this.
pub trait TextFiles: std::fmt::Debug + Send + Sync {
    /// A `column` of the row group of `file` that has its `row`, with the number of that group's first row.
    fn group_with(
        &self,
        file: &str,
        layout: Layout,
        column: &str,
        row: u64,
    ) -> Result<Option<(u64, RecordBatch)>>;
}

/// Reads a row group at a time, and keeps the last one.
#[derive(Debug, Clone)]
pub struct Fetcher {
    files: Arc<dyn TextFiles>,
    /// Each file of `documents` in order, with how many rows there are up to its end.
    documents: Arc<[(String, u64)]>,
    /// The rows of the table that the batch has.
    last: Option<(Range<u64>, RecordBatch)>,
}

impl Fetcher {
    pub fn from_view(view: &View) -> Self {
        let mut rows = 0;
        let documents = view.state.files_of(Table::Documents).iter().map(|file| {
            rows += file.rows;
            (file.name.clone(), rows)
        });
        Self::new(view.files.clone(), documents.collect())
    }

    /// With the [`documents`](Self::documents) of another, as on a worker.
    pub fn new(files: Arc<dyn TextFiles>, documents: Arc<[(String, u64)]>) -> Self {
        Self {
            files,
            documents,
            last: None,
        }
    }

    pub fn documents(&self) -> &[(String, u64)] {
        &self.documents
    }

    /// The row group that has the document `row`, with the rows of the table that are in it. It has only `column`, which
    /// must be the same each time. `layout` is that of the asking table.
    pub(super) fn group_with(
        &mut self,
        layout: Layout,
        column: &str,
        row: u64,
    ) -> Result<&(Range<u64>, RecordBatch)> {
        if let Some(last) = self.last.take().filter(|(rows, _)| rows.contains(&row)) {
            return Ok(self.last.insert(last));
        }
        let place = self.documents.partition_point(|(_, end)| *end <= row);
        let (name, _) = self.documents.get(place).ok_or_else(lost)?;
        let file_start = self.documents[..place].last().map_or(0, |(_, end)| *end);
        let layout = Layout {
            table: Table::Documents,
            ..layout
        };
        let (group_start, batch) = self
            .files
            .group_with(name, layout, column, row - file_start)?
            .ok_or_else(lost)?;
        let start = file_start + group_start;
        Ok(self
            .last
            .insert((start..start + batch.num_rows() as u64, batch)))
    }
}
