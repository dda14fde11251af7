//! The commands `explain`, `reconcile` and `report`.

use arrow::array::RecordBatch;
use runlake_core::time_zone::time_zone;

use super::args::{self, DEFAULT_STORE};
use super::commands::Context;
use super::console::note;
use crate::output::{self, TextFormat};
use crate::{BatchStream, Error, ExplainOptions, ReconcileOptions, ReportOptions, Result};

impl Context {
    pub(super) async fn explain(&mut self, arguments: args::Explain) -> Result<()> {
        let zone = time_zone(Some(&arguments.tz))?;
        let mut options = ExplainOptions::default()
            .with_range(arguments.filter.range(zone))
            .with_time_zone(arguments.tz);
        options.run = arguments.run;
        options.key = arguments.filter.key;
        let condition = arguments.condition.as_deref();
        let tables = ["usage", "runs", "tool_io"];
        let store = self
            .source_where(&arguments.from, &tables, condition)
            .await?;
        let explanation = match condition {
            Some(condition) => store.explain_where(condition, &options).await?,
            None => store.explain(&options)?,
        };
        // The advice is to be the last thing on the screen.
        explanation.notes().iter().for_each(note);
        self.print_answer(
            explanation.render(self.console.width()),
            explanation.to_batch()?,
        )
        .await
    }

    pub(super) async fn reconcile(&mut self, arguments: args::Reconcile) -> Result<()> {
        let mut options =
            ReconcileOptions::default().with_range(arguments.filter.range(chrono_tz::UTC));
        options.key = arguments.filter.key;
        let condition = arguments.condition.as_deref();
        let store = self
            .source_where(&arguments.from, &["usage"], condition)
            .await?;
        let reconciliation = match condition {
            Some(condition) => {
                store
                    .reconcile_where(&arguments.bills, condition, &options)
                    .await?
            }
            None => store.reconcile(&arguments.bills, &options)?,
        };
        self.print_answer(
            reconciliation.render(self.console.width()),
            reconciliation.to_batch()?,
        )
        .await?;
        reconciliation.notes().iter().for_each(note);
        Ok(())
    }

    /// Prints `text` for people, or `rows` in the format that was asked for.
    async fn print_answer(&mut self, text: String, rows: RecordBatch) -> Result<()> {
        match self.console.format {
            TextFormat::Table => self.console.print(text),
            _ => self
                .console
                .table(BatchStream::from_batch(rows))
                .await
                .map(drop),
        }
    }

    pub(super) async fn report(&mut self, arguments: args::Report) -> Result<()> {
        let args::Report {
            output,
            titles,
            from,
            grouping,
        } = arguments;
        let options = ReportOptions::from(&grouping.options(&[]))
            .with_titles(titles)
            .with_source_arguments(self.source_arguments(&from));
        let page = self
            .source(&from, crate::report::TABLES)?
            .report(options)
            .await?;
        output::with_file(&output, async |sink| {
            sink.write_all(page.as_bytes())
                .map_err(|error| Error::io("write", output.display(), error))
        })
        .await?;
        note(format_args!("wrote {}", output.display()));
        Ok(())
    }

    /// Those with which another command reads the same records.
    fn source_arguments(&self, from: &args::From) -> Vec<String> {
        let mut words = Vec::new();
        if self.location.as_os_str() != DEFAULT_STORE {
            words.extend(["--store".into(), self.location.display().to_string()]);
        }
        for path in &from.paths {
            words.extend(["--from".into(), path.display().to_string()]);
        }
        words.extend(from.local.then(|| "--local".into()));
        words
    }
}
