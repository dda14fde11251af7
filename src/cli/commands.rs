//! One arm for each command.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use clap::CommandFactory;
use runlake_formats::text::{counted, grouped};

use super::args::{self, Cli, Command};
use super::console::{Console, note, progress};
use super::local::with_local;
use super::notes::{self, Reading};
use super::{Status, summaries};
use crate::{
    BatchStream, DocumentStore, EmbedOptions, Erase, Error, FromPathsOptions, IngestSummary, Prune,
    Purpose, RebuildOptions, Result, ServeOptions,
};

/// For a command that may read any table.
pub(super) const ALL_TABLES: &[&str] = &[];

pub(super) struct Context {
    pub(super) location: PathBuf,
    pub(super) memory_limit: usize,
    pub(super) console: Console,

    pub(super) status: Status,
    /// A signal cancels it, if the command winds down by itself.
    pub(super) stop: crate::CancellationToken,
}

impl Context {
    pub(super) async fn run(&mut self, command: Command) -> Result<()> {
        match command {
            Command::Ingest(arguments) => self.ingest(arguments).await,
            Command::Receive(arguments) => self.receive(arguments).await,
            Command::Sql(arguments) => self.sql(arguments).await,
            Command::Export(arguments) => self.export(arguments).await,
            Command::Dataset(arguments) => self.dataset(arguments).await,
            Command::Annotate(arguments) => self.annotate(arguments).await,
            Command::Restore { export } => self.restore(&export).await,
            Command::Embed(arguments) => self.embed(arguments).await,
            Command::Prices(command) => self.prices(command).await,
            Command::Usage(arguments) => self.usage(arguments).await,
            Command::Runs(arguments) => self.runs(arguments).await,
            Command::Show { run, full, from } => self.show(&run, full, &from),
            Command::Label(arguments) => self.label(arguments).await,
            Command::Get { doc_id } => {
                let record = DocumentStore::open_existing(&self.location)?.get(&doc_id)?;
                self.console.print(
                    record.ok_or_else(|| {
                        Error::not_found(format!("no document has the id `{doc_id}`"))
                    })? + "\n",
                )
            }
            Command::Explain(arguments) => self.explain(arguments).await,
            Command::Reconcile(arguments) => self.reconcile(arguments).await,
            Command::Report(arguments) => self.report(arguments).await,
            Command::Serve {
                listen,
                statement_timeout,
                tls,
            } => {
                let password = std::env::var("RUNLAKE_PASSWORD")
                    .ok()
                    .filter(|password| !password.is_empty());
                let mut options = ServeOptions::default()
                    .with_address(listen)
                    .with_statement_timeout(Duration::from_secs(statement_timeout.into()));
                options.password = password;
                options.tls = tls.files();
                let server = self.store()?.serve(&options).await?;
                let secret = if options.password.is_none() {
                    format!(":{}", server.password())
                } else {
                    String::new()
                };
                let query = if options.tls.is_some() {
                    "?sslmode=require"
                } else {
                    ""
                };
                self.console.print(format_args!(
                    "postgresql://runlake{secret}@{}/runlake{query}\n",
                    server.address()
                ))?;
                note("serving read-only; Ctrl-C stops");
                server.run().await;
                Ok(())
            }
            Command::View {
                name: Some(name),
                drop: true,
                ..
            } => self.store()?.drop_view(&name),
            Command::View {
                name: Some(name),
                query: Some(query),
                ..
            } => self.store()?.save_view(&name, &query).await,
            Command::View { name, .. } => {
                let mut views = self.store()?.views()?;
                views.retain(|view, _| name.as_ref().is_none_or(|name| name == view));
                let column = |texts: Vec<&String>| {
                    Arc::new(StringArray::from_iter_values(texts)) as ArrayRef
                };
                let listing = RecordBatch::try_from_iter([
                    ("name", column(views.keys().collect())),
                    ("query", column(views.values().collect())),
                ])?;
                self.console
                    .table(BatchStream::from_batch(listing))
                    .await
                    .map(drop)
            }
            Command::Rebuild { dry_run, since } => {
                let mut options = RebuildOptions::default()
                    .with_dry_run(dry_run)
                    .with_progress(progress(false));
                options.since = since;
                let summary = DocumentStore::open_existing(&self.location)?.rebuild(&options)?;
                self.console
                    .summary(&summary, summaries::rebuild(&summary))
                    .await?;
                notes::unmatched(&summary.unmatched);
                if summary.unread > 0 {
                    note(runlake_core::ops::usage::unread(summary.unread));
                }
                if dry_run {
                    note("dry run: nothing was changed");
                }
                Ok(())
            }
            Command::Search {
                text,
                endpoint,
                model,
                limit,
            } => {
                let nearest = self
                    .store()?
                    .search(
                        &text,
                        limit as usize,
                        &EmbedOptions::new(endpoint, model.unwrap_or_default()),
                    )
                    .await?;
                self.console
                    .table(BatchStream::from_batch(nearest))
                    .await
                    .map(drop)
            }
            Command::Erase {
                key,
                condition,
                erased_in,
                keep_usage,
                yes,
            } => {
                let which = match (&key, &erased_in) {
                    (Some(key), _) => Erase::Key(key),
                    (_, Some(export)) => Erase::ErasedIn(export),
                    _ => Erase::Where(condition.as_deref().unwrap_or("false")),
                };
                self.erase(which, keep_usage, yes).await
            }
            Command::Prune {
                condition: Some(condition),
                yes,
                ..
            } => self.prune_where(&condition, yes).await,
            Command::Prune {
                older_than, yes, ..
            } => {
                self.prune(
                    older_than.map_or(Prune::Credentials, Prune::TextBefore),
                    yes,
                )
                .await
            }
            Command::Compact => {
                let summary = self.store()?.compact()?;
                let text = format!(
                    "{} merged into {}; {} removed",
                    counted(summary.files_before, "file"),
                    grouped(summary.files_after),
                    counted(summary.files_removed, "dead file")
                );
                self.console.summary(&summary, text).await
            }
            Command::Verify => {
                let summary = DocumentStore::open_existing(&self.location)?.verify()?;
                let text = format!(
                    "ok: commit {}, {}, {}",
                    summary.commit,
                    counted(summary.files, "file"),
                    counted(summary.bytes, "byte")
                );
                self.console.summary(&summary, text).await
            }
            #[cfg(feature = "cluster")]
            Command::Worker {
                listen,
                tls,
                tls_ca,
            } => {
                let store = self.store()?;
                let peers = workers(&args::Cluster {
                    workers: Vec::new(),
                    tls_ca,
                })?;
                store
                    .work(listen, peers, tls.files().as_ref(), |address| {
                        drop(self.console.print(format_args!("{address}\n")))
                    })
                    .await
            }
            Command::Tables => self.console.print(runlake_store::schema::reference()),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "runlake", &mut script);
                self.console.print(String::from_utf8_lossy(&script))
            }
        }
    }

    /// The store, which must exist.
    pub(super) fn store(&self) -> Result<DocumentStore> {
        let store = DocumentStore::at(&self.location)?.with_memory_limit(self.memory_limit);
        note_what_is_due(&store)?;
        Ok(store)
    }

    /// The store or, with `--from`, a temporary one that has its settings and those `tables` of the files.
    pub(super) fn source(&mut self, from: &args::From, tables: &[&str]) -> Result<DocumentStore> {
        self.source_for(from, tables, Purpose::Queries)
    }

    /// The same, also with the tables that a `condition` on `usage` reads.
    pub(super) async fn source_where(
        &mut self,
        from: &args::From,
        tables: &[&str],
        condition: Option<&str>,
    ) -> Result<DocumentStore> {
        let mut tables = tables.to_vec();
        if let Some(condition) = condition.filter(|_| !from.is_store()) {
            let planner = self.store_for_planning(from)?;
            tables.extend(planner.tables_read_by_condition(condition).await?);
        }
        self.source(from, &tables)
    }

    pub(super) fn source_for(
        &mut self,
        from: &args::From,
        tables: &[&str],
        purpose: Purpose,
    ) -> Result<DocumentStore> {
        if from.is_store() {
            return self.store();
        }
        let read = |paths: &[PathBuf], mut options: FromPathsOptions| {
            options.purpose = purpose;
            DocumentStore::from_paths(paths, &options.with_tables(tables.iter().copied()))
        };
        Ok(self.read(from, read)?.with_memory_limit(self.memory_limit))
    }

    /// A store without records, which can tell the tables that a query of files will need.
    pub(super) fn store_for_planning(&self, from: &args::From) -> Result<DocumentStore> {
        let options = FromPathsOptions::default().with_settings_of(&self.location);
        Ok(DocumentStore::for_paths(&from.paths, &options)?.with_memory_limit(self.memory_limit))
    }

    /// What `read` makes of the files that `from` names, under the store's settings.
    pub(super) fn read<T>(
        &mut self,
        from: &args::From,
        read: impl FnOnce(&[PathBuf], FromPathsOptions) -> Result<(T, IngestSummary)>,
    ) -> Result<T> {
        let paths = with_local(from.paths.clone(), from.local, false)?;
        let options = FromPathsOptions::default()
            .with_settings_of(&self.location)
            .with_progress(progress(true));
        let (outcome, summary) = read(&paths, options)?;
        Reading::Direct.note_problems(&summary, &self.location);
        self.set_status(&summary);
        Ok(outcome)
    }

    pub(super) fn set_status(&mut self, summary: &IngestSummary) {
        self.status = if !summary.failures.is_empty() {
            Status::Failed
        } else if summary.rejected > 0 {
            Status::SomeRejected
        } else {
            Status::Done
        };
    }

    async fn embed(&mut self, arguments: args::Embed) -> Result<()> {
        let args::Embed {
            endpoint,
            model,
            query,
            batch_size,
            max_text_bytes,
            concurrency,
            timeout,
            dry_run,
        } = arguments;
        let batch_size = batch_size.into();
        let max_text_bytes = max_text_bytes as usize;
        let concurrency = concurrency.into();
        let timeout = Duration::from_secs(timeout.into());
        let summary = self
            .store()?
            .embed(&EmbedOptions {
                endpoint,
                model,
                query,
                batch_size,
                max_text_bytes,
                concurrency,
                timeout,
                dry_run,
                progress: progress(false),
            })
            .await?;
        if let Some(reason) = &summary.first_refusal {
            note(format_args!("the server refused a text: {reason}"));
            self.status = Status::SomeRejected;
        }
        self.console
            .summary(&summary, summaries::embed(&summary, dry_run))
            .await
    }
}

pub(super) fn note_what_is_due(store: &DocumentStore) -> Result<()> {
    let view = store.store.view()?;
    if view.state.format_version < runlake_store::FORMAT_VERSION {
        note(
            "note: an earlier runlake wrote this store, so newer columns such as those of tool_io are null; `runlake compact` migrates it and fills them",
        );
    } else if crate::document_store::needs_rebuild(&view)? {
        note(
            "note: settings or readers have changed since some rows were derived, so a rebuild is due; see `runlake rebuild --dry-run`",
        );
    }
    let hidden = view.hidden_settings()?;
    if !hidden.is_empty() {
        note(format_args!(
            "note: the store took settings from an export that are not in its settings.toml: {}. Write them there to keep or override them, or `export` and `restore` the store to have them written",
            runlake_core::wording::printable(&hidden.join(", "))
        ));
    }
    if view.has_unscanned() {
        note(
            "note: some records were stored under older credential rules, so `runlake prune --credentials` is due",
        );
    }
    Ok(())
}

#[cfg(feature = "cluster")]
fn workers(cluster: &args::Cluster) -> Result<crate::Workers> {
    crate::Workers::new(
        &cluster.workers,
        &std::env::var("RUNLAKE_CLUSTER_TOKEN").unwrap_or_default(),
        cluster.tls_ca.as_deref(),
    )
}

pub(super) fn on_cluster(store: DocumentStore, cluster: &args::Cluster) -> Result<DocumentStore> {
    if cluster.workers.is_empty() {
        return Ok(store);
    }
    #[cfg(feature = "cluster")]
    return Ok(store.with_workers(workers(cluster)?));
    #[cfg(not(feature = "cluster"))]
    Err(Error::invalid(
        "this runlake was built without the `cluster` feature; install it with `--features cluster`",
    ))
}
