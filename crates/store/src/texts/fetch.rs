//! Fetching the texts of documents for the rows of other tables.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};

use super::{Layout, Numbering, lost};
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

/// Where the documents of a store lie.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Documents {
    /// Each file in order, with how many rows there are up to its end.
    files: Vec<(String, u64)>,
    numbering: Numbering,
}

/// Reads a row group at a time, and keeps the last one.
#[derive(Debug, Clone)]
pub struct Fetcher {
    files: Arc<dyn TextFiles>,
    documents: Arc<Documents>,
    /// The rows of the table that the batch has.
    last: Option<(Range<u64>, RecordBatch)>,
}

impl Fetcher {
    pub fn from_view(view: &View) -> Self {
        let mut rows = 0;
        let files = view.state.files_of(Table::Documents).iter().map(|file| {
            rows += file.rows;
            (file.name.clone(), rows)
        });
        let documents = Documents {
            files: files.collect(),
            numbering: view.state.meta.numbering.clone(),
        };
        Self::new(view.files.clone(), documents)
    }

    /// With the [`documents`](Self::documents) of another, as on a worker.
    pub fn new(files: Arc<dyn TextFiles>, documents: Documents) -> Self {
        Self {
            files,
            documents: documents.into(),
            last: None,
        }
    }

    pub fn documents(&self) -> &Documents {
        &self.documents
    }

    /// The row of the document that other tables know by `number`.
    pub(super) fn row_of(&self, number: u64) -> u64 {
        self.documents.numbering.row_of(number)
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
        let files = &self.documents.files;
        let place = files.partition_point(|(_, end)| *end <= row);
        let (name, _) = files.get(place).ok_or_else(lost)?;
        let file_start = files[..place].last().map_or(0, |(_, end)| *end);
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
