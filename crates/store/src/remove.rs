//! Taking rows out of `documents`. Only the row groups that lose any are compressed again.

use arrow::array::BooleanArray;
use arrow::compute::filter_record_batch;

use foldhash::HashSet;
use rayon::prelude::*;
use runlake_formats::id::Id;

use crate::schema::{Table, column};
use crate::texts::Group;
use crate::{DataFile, Draft, Encoded, Result, index};

/// One row group afterwards.
struct Thinned {
    /// `None` if no row is left.
    rows: Option<Encoded>,
    /// Whether each of its former rows stays.
    stays: Vec<bool>,
}

impl Draft {
    /// Removes the documents `ids`, which no row of another table may quote any more. The index still has them.
    pub fn remove_documents(&mut self, ids: &HashSet<Id>) -> Result<()> {
        let holders = self.files_with(Table::Documents, ids.iter().copied())?;
        let mut removed = Vec::new();
        let mut first_row = 0;
        for file in self.state.files_of(Table::Documents).to_vec() {
            if holders.contains(&file) {
                let groups = self.thinned(&file, ids)?;
                let before = removed.len();
                let stays = groups.iter().flat_map(|group| &group.stays);
                removed.extend(
                    (first_row..)
                        .zip(stays)
                        .filter(|(_, stays)| !**stays)
                        .map(|(row, _)| row),
                );
                if removed.len() > before {
                    let left = Vec::from_iter(groups.into_iter().filter_map(|group| group.rows));
                    let new = (!left.is_empty())
                        .then(|| self.write(Table::Documents, file.parts, &left))
                        .transpose()?;
                    self.replace(std::slice::from_ref(&file), Vec::from_iter(new));
                    self.add_to_index([index::marker(Table::Documents, file.parts.0)]);
                }
            }
            first_row += file.rows;
        }
        self.meta().numbering = self.state.meta.numbering.without(&removed);
        Ok(())
    }

    fn thinned(&self, file: &DataFile, ids: &HashSet<Id>) -> Result<Vec<Thinned>> {
        let source = self.stored(file)?;
        let thin = |group| {
            self.files.check_cancellation()?;
            let own = column::<Id>(&source.row_group(group, Some(&["doc_id"]))?, "doc_id")?;
            let stays = Vec::from_iter(own.iter().map(|id| !ids.contains(id)));
            let rows = if !stays.contains(&false) {
                Some(Encoded::copied(file, &source, group)?)
            } else if stays.contains(&true) {
                let kept = filter_record_batch(
                    &source.row_group(group, None)?,
                    &BooleanArray::from(stays.clone()),
                )?;
                Some(Group::from_stored(&kept)?.encode()?)
            } else {
                None
            };
            Ok(Thinned { rows, stays })
        };
        source.row_groups().into_par_iter().map(thin).collect()
    }
}
