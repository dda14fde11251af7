//! A temporary store over files, for a question that is asked once.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use runlake_core::ops::export::{DirectExport, check_apart};
use runlake_core::ops::usage::usage_from_inputs;
use runlake_core::ops::{ingest, prune};
use runlake_core::source::discover;
use runlake_formats::id::Id;
use runlake_formats::reader::Needs;
use runlake_formats::rows::Edits;
use runlake_store::schema::Table;
use runlake_store::settings::Settings;

use super::DocumentStore;
use crate::{
    CancellationToken, ExportOptions, IngestOptions, IngestSummary, Progress, Result, UsageOptions,
    UsageTable,
};

/// How [`DocumentStore::from_paths`] reads.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct FromPathsOptions {
    /// A store, or a folder with a `settings.toml`, whose settings apply. It need not exist.
    pub settings_of: Option<PathBuf>,
    /// The only tables that will be read; with none, all. It is quicker without `documents` or `messages`, and several
    /// times so with `usage` alone. Others may then be incomplete, and the store is not meant to take more records.
    pub tables: Vec<String>,
    #[doc(hidden)]
    pub purpose: Purpose,
    /// Is told the bytes read.
    pub progress: Progress,
    /// Stops the reading, and all later work of the store.
    pub cancellation: CancellationToken,
}

/// What a store from paths is for. One that serves a single purpose is made sooner.
#[doc(hidden)]
#[derive(Debug, Clone, Default)]
pub enum Purpose {
    #[default]
    Any,
    /// It will not be exported.
    Queries,
    /// It need not have what it can write at once to this folder, with these options.
    Export(PathBuf, Box<ExportOptions>),
}

impl FromPathsOptions {
    runlake_core::builders! {
        with_settings_of: settings_of = Some(impl Into<PathBuf>),
        with_tables: tables = [impl Into<String>],
        with_progress: progress = Progress,
        with_cancellation: cancellation = CancellationToken,
    }

    fn reading(&self) -> IngestOptions {
        IngestOptions::default().with_progress(self.progress.clone())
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
        let mut store = Self::for_paths(paths, options)?;
        let keeps_text = store.store.view()?.settings()?.retention == Default::default();
        let tables =
            Option::<Vec<Table>>::from_iter(options.tables.iter().map(|name| Table::named(name)));
        let mut needs = match tables {
            Some(tables) if !tables.is_empty() => ingest::needs_of(&tables),
            _ => Needs::ALL,
        };
        if needs.text() && !keeps_text {
            // Pruning works on whole documents, and reaches every table from there.
            needs = Needs::ALL;
        }
        // An export knows by the ids of all the records whether a log has lost any.
        needs.every_id = needs.text() || !matches!(options.purpose, Purpose::Queries);
        let mut direct = None;
        if let Purpose::Export(out, export) = &options.purpose {
            check_apart(&found.named_folders(), out)?;
            if keeps_text && found.exports.is_empty() {
                direct = DirectExport::begin(&store.store.view()?, out, export)?;
            }
        }
        let (mut summary, files) =
            ingest::build(&store.store, found, &options.reading(), needs, direct)?;
        if needs == Needs::ALL {
            prune::by_retention(&store.store)?;
        }
        summary.borrowed_settings = store.setting_names()?;
        store.from_files = Some(Arc::new(files));
        Ok((store, summary))
    }

    /// The token and cost table of what lies under `paths`, as `usage --from` prints. It is the quickest way to it,
    /// since it makes no table, and does not parse the lines that have no bearing on calls. The summary counts those
    /// as new, even if they are repeats. Blocks.
    ///
    /// ```
    /// use runlake::{DocumentStore, FromPathsOptions, UsageOptions};
    ///
    /// let by_model = UsageOptions::default().with_by(["model"]);
    /// let (table, summary) = DocumentStore::usage_from_paths(&["sample_data"], &FromPathsOptions::default(), &by_model)?;
    /// assert!(summary.calls > 0);
    /// println!("{table}");
    /// # Ok::<(), runlake::Error>(())
    /// ```
    pub fn usage_from_paths(
        paths: &[impl AsRef<Path>],
        options: &FromPathsOptions,
        usage: &UsageOptions,
    ) -> Result<(UsageTable, IngestSummary)> {
        if usage.reads_runs() {
            let (store, summary) =
                Self::from_paths(paths, &options.clone().with_tables(["usage", "runs"]))?;
            return Ok((store.usage(usage)?, summary));
        }
        let found = discover(paths)?;
        let store = Self::for_paths(paths, options)?;
        let (table, mut summary) =
            usage_from_inputs(&store.store, found, &options.reading(), usage)?;
        summary.borrowed_settings = store.setting_names()?;
        Ok((table, summary))
    }

    fn setting_names(&self) -> Result<Vec<String>> {
        let view = self.store.view()?;
        let mut names = view.settings()?.names_not_in(&Settings::default());
        names.extend(view.price_file()?.map(|file| file.name()));
        Ok(names)
    }

    /// An empty temporary store, with the settings and prices that `options` ask for.
    pub(crate) fn for_paths(
        paths: &[impl AsRef<Path>],
        options: &FromPathsOptions,
    ) -> Result<Self> {
        let (settings, prices) = match &options.settings_of {
            Some(location) => Self::at(location)?.store.terms_if_any()?,
            None => (Settings::default(), None),
        };
        let store = Self::temporary()?.with_cancellation(options.cancellation.clone());
        store.store.transact(|draft| {
            draft.meta().store_id = id_of_paths(paths);
            draft.meta().settings = settings.clone();
            draft.apply(Edits::merging(prices.clone()))
        })?;
        Ok(store)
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
