//! The command `annotate`.

use std::path::Path;
use std::time::Duration;

use runlake_core::money::dollars;
use runlake_core::sheet::read_text;
use runlake_core::wording::some_of;
use runlake_formats::text::{counted, grouped};

use super::commands::Context;
use super::console::{note, progress};
use super::{Status, args};
use crate::{AnnotateOptions, AnnotateSummary, Result};

impl Context {
    pub(super) async fn annotate(&mut self, arguments: args::Annotate) -> Result<()> {
        let choices = arguments
            .choices
            .iter()
            .map(|choice| choice.trim().to_owned());
        let choices = Vec::from_iter(choices.filter(|choice| !choice.is_empty()));
        if let Some(file) = &arguments.values {
            return self.load_annotations(&arguments.name, file, &choices).await;
        }
        let prompt = read_text(&arguments.prompt.unwrap_or_default())?;
        let mut options = AnnotateOptions::new(
            arguments.endpoint.unwrap_or_default(),
            arguments.model.unwrap_or_default(),
            prompt,
        )
        .with_choices(choices)
        .with_max_text_bytes(arguments.max_text_bytes as usize)
        .with_max_output_tokens(arguments.max_output_tokens)
        .with_concurrency(arguments.concurrency.into())
        .with_timeout(Duration::from_secs(arguments.timeout.into()))
        .with_dry_run(arguments.dry_run)
        .with_progress(progress(false));
        options.condition = arguments.condition;
        options.budget = arguments.budget;
        let summary = self.store()?.annotate(&arguments.name, &options).await?;
        drop(options);
        self.console
            .summary(&summary, describe(&summary, arguments.dry_run))
            .await?;
        if let Some(failure) = &summary.first_failure {
            note(format_args!(
                "{} got no answer, such as {failure}",
                counted(summary.failed, "run")
            ));
            self.status = Status::SomeRejected;
        }
        if summary.is_over_budget {
            note(
                "stopped at the budget, which must cover a request that uses all of --max-output-tokens; \
                raise --budget, or lower that limit",
            );
            self.status = Status::OverBudget;
        }
        Ok(())
    }

    async fn load_annotations(
        &mut self,
        name: &str,
        file: &Path,
        choices: &[String],
    ) -> Result<()> {
        let summary = self.store()?.load_annotations(name, file, choices)?;
        let mut text = format!("stored {}", counted(summary.added, "answer"));
        if summary.empty > 0 {
            text += &format!(
                "\nskipped {} without a value",
                counted(summary.empty, "row")
            );
        }
        self.console.summary(&summary, text).await?;
        if choices.is_empty() && summary.added > 0 {
            note("note: these count as free text, which `prune` removes; with --choices they stay");
        }
        let unknown = &summary.unknown_runs;
        if !unknown.is_empty() {
            note(format_args!(
                "no run was found for {}: {}",
                counted(unknown.len(), "id"),
                some_of(unknown, unknown.len())
            ));
            self.status = Status::SomeRejected;
        }
        Ok(())
    }
}

fn describe(summary: &AnnotateSummary, is_dry_run: bool) -> String {
    let cost = summary.cost_usd.map_or("no known price".into(), |usd| {
        dollars((usd * 1e9).round() as i128, 4)
    });
    let tokens = format!(
        "{} tokens in, {} out, {cost}",
        grouped(summary.input_tokens),
        grouped(summary.output_tokens)
    );
    let mut text = if is_dry_run {
        format!(
            "would ask about {}: about {tokens}",
            counted(summary.asked, "run")
        )
    } else {
        format!("stored {}: {tokens}", counted(summary.added, "answer"))
    };
    let others = [
        (summary.shortened, "shortened in the middle"),
        (summary.known, "answered already"),
        (summary.skipped, "skipped as pruned or without a reply"),
    ];
    for (runs, what) in others.into_iter().filter(|(runs, _)| *runs > 0) {
        text += &format!("\n{} {what}", counted(runs, "run"));
    }
    text
}
