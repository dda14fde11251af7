//! A temporary store over files, for a question that is asked once.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use runlake_core::ops::export::{DirectExport, Reading};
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
    CancellationToken, Error, ExportOptions, IngestOptions, IngestSummary, Progress, Result,
    UsageOptions, UsageTable,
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
    /// The store will answer queries, and will not be exported.
    #[doc(hidden)]
    pub is_for_queries: bool,
    /// The store is for this one export, and need not have what it can write there at once.
    #[doc(hidden)]
    pub export: Option<(PathBuf, ExportOptions)>,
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
        if let Some((out, _)) = &options.export
            && let Ok(place) = out.canonicalize()
            && paths
                .iter()
                .any(|path| path.as_ref().canonicalize().is_ok_and(|path| path == place))
        {
            return Err(Error::invalid(format!(
                "{} is the folder that is read, and with an export in it its logs would no longer be; choose another, which may lie inside it",
                out.display()
            )));
        }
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
        needs.every_id = needs.text() || !options.is_for_queries;
        let direct = match &options.export {
            Some((out, export)) if keeps_text && found.exports.is_empty() => {
                DirectExport::begin(&store.store.view()?, out, export)?
            }
            _ => None,
        };
        let reading = options.reading();
        let mut summary = ingest::build(&store.store, found, &reading, needs, direct.as_ref())?;
        if needs == Needs::ALL {
            prune::by_retention(&store.store)?;
        }
        summary.borrowed_settings = store.setting_names()?;
        store.reading = Some(Arc::new(Reading {
            logs: std::mem::take(&mut summary.logs),
            digests: std::mem::take(&mut summary.digests),
            has_failures: !summary.failures.is_empty(),
            documents: direct.map(DirectExport::finish).transpose()?.into(),
        }));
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
