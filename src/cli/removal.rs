//! `erase` and `prune`: a preview, or with `--yes` a receipt.

use runlake_core::wording::printable;
use runlake_formats::text::{counted, grouped};
use runlake_store::storage::as_url;

use super::commands::Context;
use super::summaries::aligned;
use crate::{DocumentStore, Erase, EraseSummary, Prune, PruneSummary, Result};

impl Context {
    pub(super) async fn erase(
        &mut self,
        which: Erase<'_>,
        keeps_usage: bool,
        confirmed: bool,
    ) -> Result<()> {
        let mut summary = self
            .store()?
            .erase_or_preview(which, keeps_usage, !confirmed)
            .await?;
        if confirmed {
            // A receipt may be filed, and must not keep what was erased.
            summary.sample.clear();
        }
        let mut lines = erased(&summary, confirmed);
        if lines.is_empty() {
            lines.push("No document matches; nothing is erased.".into());
        } else if confirmed {
            lines.extend(self.what_is_left());
        } else {
            lines.push(
                "Erased records cannot be ingested again, not even from their source files.".into(),
            );
            lines.push(
                "Nothing was erased. Run the command again with --yes to erase for good.".into(),
            );
        }
        self.console.summary(&summary, lines.join("\n")).await
    }

    pub(super) async fn prune(&mut self, what: Prune, confirmed: bool) -> Result<()> {
        let summary =
            DocumentStore::open_existing(&self.location)?.prune_or_preview(what, !confirmed)?;
        let is_due = matches!(what, Prune::Credentials) && !confirmed && self.is_unscanned()?;
        let if_nothing = match what {
            Prune::TextBefore(until) => format!(
                "No record from before {} UTC has its text; nothing is pruned.",
                until.format("%F %R")
            ),
            _ if is_due => {
                "No credential was found. Run the command again with --yes to record that.".into()
            }
            _ => "No credential was found; nothing is pruned.".into(),
        };
        self.report_pruning(&summary, confirmed, if_nothing).await
    }

    pub(super) async fn prune_where(&mut self, condition: &str, confirmed: bool) -> Result<()> {
        let summary = self
            .store()?
            .prune_or_preview_where(condition, !confirmed)
            .await?;
        let if_nothing = "No record that matches has its text; nothing is pruned.";
        self.report_pruning(&summary, confirmed, if_nothing.into())
            .await
    }

    async fn report_pruning(
        &mut self,
        summary: &PruneSummary,
        confirmed: bool,
        if_nothing: String,
    ) -> Result<()> {
        let mut lines = pruned(summary, confirmed);
        if lines.is_empty() {
            lines.push(if_nothing);
        } else if confirmed {
            lines.extend(self.what_is_left());
        } else {
            lines.push("The totals stay. Ingesting the source files again will not bring back what is pruned.".into());
            lines.push(
                "Nothing was pruned. Run the command again with --yes to prune for good.".into(),
            );
        }
        self.console.summary(summary, lines.join("\n")).await
    }

    fn is_unscanned(&self) -> Result<bool> {
        DocumentStore::at(&self.location)?.credential_prune_is_due()
    }

    fn what_is_left(&self) -> Vec<String> {
        let mut lines = vec!["Exports still hold it: run `runlake export` again for each. The source files are untouched.".into()];
        if as_url(&self.location).is_some() {
            lines.push("A versioned bucket keeps its own copies of deleted objects; remove those versions too.".into());
        }
        lines
    }
}

/// A table of the counts that are not zero, and the `sample`. No line if all are zero.
fn listing<'a>(
    heading: &str,
    counts: impl IntoIterator<Item = (&'a str, u64)>,
    sample: &[(String, String)],
) -> Vec<String> {
    let counts = counts.into_iter().filter(|(_, rows)| *rows > 0);
    let rows: Vec<_> = counts
        .map(|(table, rows)| vec![table.into(), grouped(rows)])
        .collect();
    if rows.is_empty() {
        return Vec::new();
    }
    let mut lines = vec![aligned(&["table", heading], rows)];
    if !sample.is_empty() {
        lines.push("The first documents:".into());
    }
    lines.extend(
        sample
            .iter()
            .map(|(key, title)| format!("  {}  {}", printable(key), printable(title))),
    );
    lines
}

fn erased(summary: &EraseSummary, done: bool) -> Vec<String> {
    let removed = summary.removed.iter().map(|(table, rows)| (*table, *rows));
    let counts = [("documents, only text and labels", summary.pruned)]
        .into_iter()
        .chain(removed)
        .chain([("label maps", summary.map_rows)]);
    let mut lines = listing(
        if done { "rows erased" } else { "rows to erase" },
        counts,
        &summary.sample,
    );
    if summary.staying > 0 {
        lines.push(format!(
            "The same keys have {} more, for which the condition does not hold.",
            counted(summary.staying, "document")
        ));
    }
    for (key, documents) in &summary.surviving_copies {
        let place = if key.is_empty() {
            "without a key".into()
        } else {
            format!("under the key {}", printable(key))
        };
        lines.push(format!(
            "Copies survive in {} {place}.",
            counted(documents, "document")
        ));
    }
    lines
}

fn pruned(summary: &PruneSummary, done: bool) -> Vec<String> {
    let counts = [
        ("documents", summary.documents),
        ("documents, for a new id", summary.new_ids),
        ("rejects", summary.rejects),
        ("embeddings", summary.embeddings),
        ("annotations", summary.annotations),
    ];
    listing(
        if done { "rows pruned" } else { "rows to prune" },
        counts,
        &summary.sample,
    )
}
