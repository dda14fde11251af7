//! The command `usage`.

use std::path::Path;

use super::commands::Context;
use super::console::note;
use super::local::with_hint;
use super::{Status, args};
use crate::output::{self, TextFormat};
use crate::{BatchStream, DocumentStore, Error, Result, UsageTable};

/// How many of the rows that are over the budget are named.
const SHOWN_ROWS: usize = 20;

impl Context {
    pub(super) async fn usage(&mut self, mut arguments: args::Usage) -> Result<()> {
        arguments.from.paths.append(&mut arguments.files);
        let mut options = arguments
            .grouping
            .options(&["model"])
            .with_compare(arguments.compare)
            .with_split(arguments.split);
        options.as_model = arguments.as_model;
        let table = match &arguments.condition {
            None if arguments.from.is_store() => self
                .store()
                .and_then(|store| store.usage(&options))
                .map_err(with_hint)?,
            None => self.read(&arguments.from, |paths, reading| {
                DocumentStore::usage_from_paths(paths, &reading, &options)
            })?,
            Some(condition) => {
                let tables = Vec::from_iter(options.reads_runs().then_some("runs"));
                let store = self
                    .source_where(&arguments.from, &tables, Some(condition))
                    .await?;
                store.usage_where(condition, &options).await?
            }
        };
        let over = arguments
            .budget
            .map(|usd| table.over_budget(usd))
            .unwrap_or_default();
        let unknown = arguments
            .budget
            .map(|_| table.unknown_costs())
            .unwrap_or_default();
        if !over.is_empty() || !unknown.is_empty() {
            self.status = self.status.max(Status::OverBudget);
        }
        match (&arguments.output, self.console.format) {
            (Some(path), _) => write(&table, path).await?,
            (None, TextFormat::Table) => self
                .console
                .print(table.render(self.console.width().map(|width| width.max(160))))?,
            (None, _) => drop(
                self.console
                    .table(BatchStream::from_batch(table.to_batch()?))
                    .await?,
            ),
        }
        if options.compare {
            note(format_args!("calls {}", table.scope.join(", ")));
        }
        table.notes().into_iter().for_each(note);
        for reason in unknown {
            note(format_args!("the budget cannot be vouched for: {reason}"));
        }
        for row in over.iter().take(SHOWN_ROWS) {
            note(format_args!("over the budget: {row}"));
        }
        if over.len() > SHOWN_ROWS {
            note(format_args!(
                "over the budget: {} more",
                over.len() - SHOWN_ROWS
            ));
        }
        Ok(())
    }
}

async fn write(table: &UsageTable, path: &Path) -> Result<()> {
    if path
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("xlsx"))
    {
        let bytes = table.to_workbook()?;
        output::with_file(path, async |sink| {
            sink.write_all(&bytes)
                .map_err(|error| Error::io("write", path.display(), error))
        })
        .await?;
    } else {
        output::write_file(BatchStream::from_batch(table.to_batch()?), path).await?;
    }
    note(format_args!("wrote {}", path.display()));
    Ok(())
}
