//! Checking a whole store.

use rayon::prelude::*;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::log::{self, entry_name};
use super::parquet::Source;
use super::sealed::Sealed;
use super::{DataFile, Store};
use crate::schema::Table;
use crate::{Error, ErrorKind, Result};

/// What `verify` found in a store that is whole.
#[derive(Debug, Clone, Default, serde::Serialize)]
#[non_exhaustive]
pub struct VerifySummary {
    /// The number of the latest commit.
    pub commit: u64,
    /// Live files, all read to the end.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// The rows of each table.
    pub rows: BTreeMap<&'static str, u64>,
}

impl Store {
    /// Reads every entry of the log and every live file. The error names all that are damaged.
    pub fn verify(&self) -> Result<VerifySummary> {
        let view = self.view()?;
        let storage = self.storage();
        let mut listed = log::versions(storage)?;
        listed.sort_unstable();
        let entries = (1..=listed.last().copied().unwrap_or(0))
            .into_par_iter()
            .map(|version| {
                Ok(match log::read(storage, version) {
                    Ok(log::Slot::Free) => Some(Error::damaged(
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
            .map(|file| Ok(self.verify_file(file).err()))
            .collect::<Result<Vec<_>>>()?;
        self.files.check_cancellation()?;
        let problems: Vec<String> = entries
            .into_iter()
            .chain(files)
            .flatten()
            .map(|problem| problem.to_string())
            .collect();
        if !problems.is_empty() {
            return Err(Error::new(ErrorKind::Damaged, problems.join("\n")));
        }
        Ok(VerifySummary {
            commit: view.state.version,
            files: view.state.files.len() as u64,
            bytes: view.state.files.iter().map(DataFile::size).sum(),
            rows: Table::PUBLIC
                .into_iter()
                .map(|table| (table.name(), view.count(table)))
                .collect(),
        })
    }

    fn verify_file(&self, file: &DataFile) -> Result<()> {
        self.files.check_cancellation()?;
        let sealed = Arc::new(Sealed::open(self.files.storage.clone(), &file.name)?);
        let body = sealed.read_body()?;
        let rows = match file.table {
            Table::Index => body.len() / size_of::<u128>(),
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
