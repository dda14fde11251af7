//! A column of texts while it is assembled.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewBuilder};

use super::check_length;
use crate::Result;

/// The values of a column, which may be written in any order.
pub(super) struct Column {
    text: String,
    places: Vec<Option<Range<usize>>>,
}

impl Column {
    pub(super) fn new(rows: usize, bytes: usize) -> Self {
        Self {
            text: String::with_capacity(bytes),
            places: vec![None; rows],
        }
    }

    /// The value of `row` is what `write` appends.
    pub(super) fn set(
        &mut self,
        row: usize,
        write: impl FnOnce(&mut String) -> Result<()>,
    ) -> Result<()> {
        let start = self.text.len();
        write(&mut self.text)?;
        self.places[row] = Some(start..self.text.len());
        check_length(self.text.len())
    }

    pub(super) fn finish(self) -> Result<ArrayRef> {
        let mut views = StringViewBuilder::with_capacity(self.places.len());
        let block = views.append_block(self.text.into_bytes().into());
        for place in self.places {
            match place {
                Some(place) => {
                    views.try_append_view(block, place.start as u32, place.len() as u32)?
                }
                None => views.append_null(),
            }
        }
        Ok(Arc::new(views.finish()))
    }
}
