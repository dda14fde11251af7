//! The command `label`.

use runlake_core::wording::{printable, some_of};
use runlake_formats::text::counted;

use super::args;
use super::commands::Context;
use super::console::{note, progress};
use crate::{MapSummary, Result};

/// How many of the values that a map lacks are named.
const SHOWN_VALUES: usize = 20;

impl Context {
    pub(super) async fn label(&mut self, arguments: args::Label) -> Result<()> {
        let store = self.store()?;
        if let Some(name) = &arguments.unmap {
            return store.unmap_labels(name, &progress(false));
        }
        if let Some(file) = &arguments.map {
            let summary = store.map_labels(file, &progress(false))?;
            let text = format!(
                "{} of {} give {} to {}",
                counted(summary.values, "value"),
                summary.by,
                summary.labels.join(", "),
                counted(summary.covered_calls, "call")
            );
            self.console.summary(&summary, printable(&text)).await?;
            note_gaps(&summary);
            return Ok(());
        }
        let condition = arguments.condition.unwrap_or_default();
        let documents = store
            .set_labels(
                arguments.labels.into_iter().collect(),
                &condition,
                &progress(false),
            )
            .await?;
        self.console
            .summary(
                &serde_json::json!({ "documents": documents }),
                format_args!("labelled {}", counted(documents, "document")),
            )
            .await
    }
}

fn note_gaps(summary: &MapSummary) {
    let dropped = &summary.dropped_values;
    if !dropped.is_empty() {
        note(format_args!(
            "the earlier map by {} is replaced, which dropped {} of it ({})",
            summary.by,
            counted(dropped.len(), "value"),
            some_of(dropped, dropped.len())
        ));
    }
    if !summary.dropped_labels.is_empty() {
        note(format_args!(
            "the earlier map by {} also gave {}, which this one does not",
            summary.by,
            printable(&summary.dropped_labels.join(", "))
        ));
    }
    let mut uncovered: Vec<_> = summary.uncovered.iter().collect();
    uncovered.sort_by_key(|(_, calls)| std::cmp::Reverse(**calls));
    for (value, calls) in uncovered.iter().take(SHOWN_VALUES) {
        note(format_args!(
            "not in the map: {} ({})",
            printable(value),
            counted(calls, "call")
        ));
    }
    if uncovered.len() > SHOWN_VALUES {
        note(format_args!(
            "not in the map: {} more, which --format json lists",
            uncovered.len() - SHOWN_VALUES
        ));
    }
    if summary.calls_without_value > 0 {
        note(format_args!(
            "{} without any {}",
            counted(summary.calls_without_value, "call"),
            summary.by
        ));
    }
}
