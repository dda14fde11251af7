//! Fetching the contents of messages from their documents.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch, StringArray, StringViewArray};
use arrow::buffer::OffsetBuffer;
use runlake_formats::rows::Message;

use super::{check_length, lost, strings};
use crate::schema::{Table, column};
use crate::{Result, View};

/// The files of `documents`. The reader of Parquet needs a [`ContentFetcher`] for `messages`, so it comes in as this.
pub trait TextFiles: std::fmt::Debug + Send + Sync {
    /// The column `texts` of the row group of `file` that has its `row`, with the number of that group's first row.
    fn group_with(&self, file: &str, row: u64) -> Result<Option<(u64, RecordBatch)>>;
}

/// Reads `texts` a row group at a time, and keeps the last one.
#[derive(Debug, Clone)]
pub struct ContentFetcher {
    files: Arc<dyn TextFiles>,
    /// Each file of `documents` in order, with how many rows there are up to its end.
    documents: Arc<[(String, u64)]>,
    /// The rows of the table that the texts are those of.
    last: Option<(Range<u64>, StringViewArray)>,
}

impl ContentFetcher {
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

    /// Gives each of `messages` its content.
    pub fn fill(&mut self, messages: &mut [Message]) -> Result<()> {
        let mut in_order = Vec::from_iter(messages);
        in_order.sort_by_key(|message| message.text_row);
        for message in in_order {
            if let Some(row) = message.text_row {
                message.content = Some(
                    self.text(row, message.text_start, message.text_length)?
                        .into(),
                );
            }
        }
        Ok(())
    }

    /// The whole column `content`, unless the stored one is.
    pub(super) fn of_batch(&mut self, stored: &RecordBatch) -> Result<Option<StringArray>> {
        let rows = column::<Option<i64>>(stored, "text_row")?;
        if rows.iter().all(Option::is_none) {
            return Ok(None);
        }
        let starts = column::<Option<i64>>(stored, "text_start")?;
        let lengths = column::<Option<i64>>(stored, "text_length")?;
        let own = strings(stored, "content")?;
        let length = |at: usize| own[at].map_or(lengths[at].unwrap_or(0) as usize, str::len);
        check_length((0..own.len()).map(length).sum())?;
        let offsets = OffsetBuffer::<i32>::from_lengths((0..own.len()).map(length));
        let mut bytes = vec![0; offsets[own.len()] as usize];
        // In this order no row group is read twice.
        let mut order = Vec::from_iter(0..own.len());
        order.sort_by_key(|at| rows[*at]);
        for at in order {
            let text = match (own[at], rows[at]) {
                (Some(own), _) => own,
                (None, Some(row)) => self.text(row, starts[at], lengths[at])?,
                (None, None) => continue,
            };
            bytes[offsets[at] as usize..][..text.len()].copy_from_slice(text.as_bytes());
        }
        let nulls = own
            .iter()
            .zip(&rows)
            .map(|(own, row)| own.is_some() || row.is_some());
        Ok(Some(StringArray::try_new(
            offsets,
            bytes.into(),
            Some(nulls.collect()),
        )?))
    }

    fn text(&mut self, row: i64, start: Option<i64>, length: Option<i64>) -> Result<&str> {
        let row = row as u64;
        let group = match self.last.take().filter(|(rows, _)| rows.contains(&row)) {
            Some(group) => group,
            None => self.group_with(row)?,
        };
        let (rows, texts) = self.last.insert(group);
        let texts = texts.value((row - rows.start) as usize);
        let text = || texts.get(start? as usize..)?.get(..length? as usize);
        text().ok_or_else(lost)
    }

    fn group_with(&self, row: u64) -> Result<(Range<u64>, StringViewArray)> {
        let place = self.documents.partition_point(|(_, end)| *end <= row);
        let (name, _) = self.documents.get(place).ok_or_else(lost)?;
        let file_start = self.documents[..place].last().map_or(0, |(_, end)| *end);
        let (group_start, batch) = self
            .files
            .group_with(name, row - file_start)?
            .ok_or_else(lost)?;
        let texts = super::array(&batch, "texts")?
            .as_string_view_opt()
            .ok_or_else(lost)?;
        let start = file_start + group_start;
        Ok((start..start + texts.len() as u64, texts.clone()))
    }
}
