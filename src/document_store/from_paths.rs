//! A temporary store over files, for a question that is asked once.

use std::path::{Path, PathBuf};

use runlake_core::id::Id;
use runlake_core::resolve::{Edits, Wanted};
use runlake_core::settings::Settings;
use runlake_core::source::discover;
use runlake_core::{ingest, prune};

use super::DocumentStore;
use crate::{CancellationToken, IngestOptions, IngestSummary, Progress, Result};

/// How [`DocumentStore::from_paths`] reads.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct FromPathsOptions {
    /// A store, or a folder with a `settings.toml`, whose settings apply. It need not exist.
    pub settings_of: Option<PathBuf>,
    /// The only tables that will be read; with none, all. It is quicker with only `documents` and `usage`, and
    /// several times so with `usage` alone. Others may then be empty.
    pub tables: Vec<String>,
    /// Is told the bytes read.
    pub progress: Progress,
    /// Stops the reading, and all later work of the store.
    pub cancellation: CancellationToken,
}

impl FromPathsOptions {
    runlake_core::builders! {
        with_settings_of: settings_of = Some(impl Into<PathBuf>),
        with_tables: tables = [impl Into<String>],
        with_progress: progress = Progress,
        with_cancellation: cancellation = CancellationToken,
    }
}

impl DocumentStore {
    /// A [temporary](Self::temporary) store that holds what lies under `paths`, as `--from` makes. Blocks.
    ///
    /// ```
    /// use runlake::{DocumentStore, FromPathsOptions, UsageOptions};
    ///
    /// let options = FromPathsOptions::default().with_tables(["usage"]);
    /// let (store, summary) = DocumentStore::from_paths(&["sample_data"], &options)?;
    /// assert!(summary.failures.is_empty());
    /// println!("{}", store.usage(&UsageOptions::default().with_by(["month", "model"]))?);
    /// # Ok::<(), runlake::Error>(())
    /// ```
    pub fn from_paths(
        paths: &[impl AsRef<Path>],
        options: &FromPathsOptions,
    ) -> Result<(Self, IngestSummary)> {
        let found = discover(paths)?;
        let (settings, prices) = match &options.settings_of {
            Some(location) => Self::at(location)?.store.terms_if_any()?,
            None => (Settings::default(), None),
        };
        let store = Self::temporary()?.with_cancellation(options.cancellation.clone());
        store.store.transact(|draft| {
            draft.meta().store_id = id_of_paths(paths);
            draft.meta().settings = settings.clone();
            Edits::merging(prices.clone()).apply(draft)
        })?;
        let is_within = |tables: &[&str]| {
            !options.tables.is_empty()
                && options
                    .tables
                    .iter()
                    .all(|table| tables.contains(&table.as_str()))
        };
        let wanted = if is_within(&["usage"]) {
            Wanted::Calls
        } else if is_within(&["documents", "usage"]) && settings.retention == Default::default() {
            Wanted::Documents
        } else {
            Wanted::Everything
        };
        let reading = IngestOptions::default().with_progress(options.progress.clone());
        let summary = ingest::add(&store.store, found, &reading, wanted, None)?;
        if wanted == Wanted::Everything {
            prune::by_retention(&store.store)?;
        }
        Ok((store, summary))
    }
}

/// An export folder knows the same paths again by this, in any order and however they are spelled.
fn id_of_paths(paths: &[impl AsRef<Path>]) -> Id {
    let mut id = Id::default();
    for path in paths.iter().map(AsRef::as_ref) {
        let place = path.canonicalize().unwrap_or_else(|_| path.into());
        id = id.plus(Id::of(place.as_os_str().as_encoded_bytes()));
    }
    id
}
