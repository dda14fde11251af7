//! Checking that the log and the files are as they were written.

use std::sync::Arc;

use rayon::prelude::*;

use crate::index::Run;
use crate::log::{self, entry_name};
use crate::parquet::Source;
use crate::schema::Table;
use crate::sealed::Sealed;
use crate::{DataFile, Error, Result, Store, View};

impl Store {
    /// Reads every entry of the log and every live file. Returns what is wrong with them.
    pub fn check_files(&self, view: &View) -> Result<Vec<String>> {
        let storage = self.storage();
        let witnessed = log::witnessed(storage)?;
        let listed = log::versions(storage)?;
        let last = listed.iter().copied().chain(witnessed).max().unwrap_or(0);
        // The entries before the view's base may be deleted at any time.
        let needed = view.state.base..=last;
        let earlier = listed
            .into_iter()
            .filter(|version| *version < view.state.base);
        let entries = Vec::from_iter(earlier.chain(needed.clone().take(1 << 20)))
            .into_par_iter()
            .map(|version| {
                Ok(match log::read(storage, version) {
                    Ok(log::Slot::Free) if needed.contains(&version) => Some(Error::damaged(
                        storage.locate(&entry_name(version)),
                        "is missing",
                    )),
                    other => other.err(),
                })
            })
            .collect::<Result<Vec<_>>>()?;
        let files = view
            .state
            .files
            .par_iter()
            .map(|file| Ok(self.verify_file(file, view.state.format_version).err()))
            .collect::<Result<Vec<_>>>()?;
        self.files.check_cancellation()?;
        let problems: Vec<String> = entries
            .into_iter()
            .chain(files)
            .flatten()
            .map(|problem| problem.to_string())
            .collect();
        Ok(problems)
    }

    fn verify_file(&self, file: &DataFile, format_version: u32) -> Result<()> {
        self.files.check_cancellation()?;
        let sealed = Arc::new(Sealed::open(self.files.storage.clone(), &file.name)?);
        sealed.read_body()?;
        let rows = match file.table {
            Table::Index => Run::new(sealed.clone(), file.rows, format_version)
                .entries()?
                .len(),
            _ => Source::sealed(sealed.clone())?
                .scan(None)
                .map(|batch| Ok(batch?.num_rows()))
                .sum::<Result<_>>()?,
        };
        if rows as u64 == file.rows {
            Ok(())
        } else {
            Err(sealed.damaged(format!("has {rows} rows where the log says {}", file.rows)))
        }
    }
}
