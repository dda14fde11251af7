//! The command `export`.

use std::path::Path;
use std::time::Duration;

use runlake_formats::text::counted;

use super::commands::{Context, on_cluster};
use super::console::note;
use super::{args, summaries};
use crate::{DocumentStore, ErrorKind, ExportOptions, Purpose, Result};

impl Context {
    pub(super) async fn export(&mut self, arguments: args::Export) -> Result<()> {
        let args::Export {
            tables,
            out,
            partition,
            queries,
            columns,
            without,
            replace,
            verify,
            mode,
            delta,
            grace,
            watch,
            interval,
            filter,
            from,
            cluster,
        } = arguments;
        let mut options = ExportOptions::default()
            .with_tables(tables)
            .with_partition(partition.partitioning())
            .with_range(filter.range(chrono_tz::UTC))
            .with_columns(columns)
            .without_columns(without)
            .with_replace(replace)
            .with_verify(verify)
            .with_delta(delta);
        options.grace = grace;
        options.queries = queries.into_iter().collect();
        options.key = filter.key;
        options.mode = mode;
        let mut needed: Vec<&str> = options.tables.iter().map(String::as_str).collect();
        if !from.is_store() && !options.queries.is_empty() {
            let planner = self.store_for_planning(&from)?;
            needed.push("usage");
            for query in options.queries.values() {
                needed.extend(planner.tables_read_by(query).await?);
            }
        }
        // Workers can read only what a store has.
        let purpose = if cluster.workers.is_empty() {
            Purpose::Export(out.clone(), options.clone().into())
        } else {
            Purpose::Any
        };
        let store = self.source_for(&from, &needed, purpose)?;
        let store = on_cluster(store, &cluster)?;
        if watch {
            return self.watch_export(&store, &out, options, interval).await;
        }
        let tables = store.export(out, &options).await?;
        self.console
            .summary(&tables, summaries::export(&tables))
            .await
    }

    /// Exports at once, and then after each `interval` in which the store has changed, until it is stopped.
    async fn watch_export(
        &mut self,
        store: &DocumentStore,
        out: &Path,
        mut options: ExportOptions,
        interval: Duration,
    ) -> Result<()> {
        // The commit is read first, so that one which lands during an export is never taken for exported.
        let mut exported = store.view().await?.state.version;
        let tables = store.export(out, &options).await?;
        self.console
            .summary(&tables, summaries::export(&tables))
            .await?;
        note("watching the store for changes; Ctrl-C stops");
        // What was asked for once must not overrule another export later on.
        options = options.with_replace(false).with_verify(false);
        options.mode = None;
        while self
            .stop
            .run_until_cancelled(tokio::time::sleep(interval))
            .await
            .is_some()
        {
            match self.export_if_changed(store, out, &options, exported).await {
                Ok(commit) => exported = commit,
                Err(error) if error.kind() == ErrorKind::Unavailable => {
                    note(format_args!(
                        "note: the export failed and will be tried again: {error}"
                    ));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// The folder has the commit `exported`. Returns the one that it has now.
    async fn export_if_changed(
        &mut self,
        store: &DocumentStore,
        out: &Path,
        options: &ExportOptions,
        exported: u64,
    ) -> Result<u64> {
        let latest = store.view().await?.state.version;
        if latest != exported {
            let tables = store.export(out, options).await?;
            let files: u64 = tables.iter().map(|table| table.written).sum();
            let now = chrono::Utc::now().format("%FT%TZ");
            let line = format!(
                "{now} exported commit {latest}: wrote {}",
                counted(files, "file")
            );
            self.console.summary(&tables, line).await?;
        }
        Ok(latest)
    }
}
