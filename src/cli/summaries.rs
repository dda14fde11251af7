//! What each command did, in words.

use runlake_core::money::dollars;
use runlake_core::text_table::Layout;
use runlake_core::wording::printable;
use runlake_formats::text::{counted, grouped};

use crate::{EmbedSummary, ExportedTable, IngestSummary, RebuildSummary, RestoreSummary};

/// A table whose first column is text and whose others are figures.
pub(super) fn aligned(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let rows: Vec<Vec<String>> =
        std::iter::once(headings.iter().map(|heading| heading.to_string()).collect())
            .chain(rows)
            .collect();
    let layout = Layout::new(
        &rows,
        (0..headings.len()).map(|column| column > 0).collect(),
        None,
    );
    let body: String = rows[1..].iter().map(|row| layout.line(row)).collect();
    format!(
        "{}{}{}",
        layout.line(&rows[0]),
        layout.rule(),
        body.trim_end()
    )
}

pub(super) fn ingest(summary: &IngestSummary) -> String {
    let IngestSummary {
        new,
        known,
        rejected,
        erased,
        files,
        passed_over,
        credentials_replaced,
        ..
    } = *summary;
    let extras = [
        (
            summary.pending.len() as u64,
            format!("{} pending", grouped(summary.pending.len())),
        ),
        (erased, format!("{} erased earlier", grouped(erased))),
        (
            credentials_replaced,
            format!("{} redacted", counted(credentials_replaced, "credential")),
        ),
    ];
    let extras: String = extras
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(_, words)| format!(", {words}"))
        .collect();
    let passed = if passed_over > 0 {
        format!(", {} passed over", grouped(passed_over))
    } else {
        String::new()
    };
    let mut text = format!(
        "{} new, {} already known, {} rejected{extras} ({} read{passed})",
        grouped(new),
        grouped(known),
        grouped(rejected),
        counted(files, "file")
    );
    for (format, brought) in &summary.formats {
        text += &format!(
            "\n  {format}: {}, {}",
            counted(brought.records, "record"),
            counted(brought.calls, "call")
        );
    }
    text
}

pub(super) fn restore(summary: &RestoreSummary) -> String {
    let mut text = format!(
        "restored {} and {} ({})",
        counted(summary.documents, "document"),
        counted(summary.calls, "call"),
        dollars(summary.cost_nanodollars.into(), 4)
    );
    if !summary.settings.is_empty() {
        text += &format!("\nsettings: {}", printable(&summary.settings.join(", ")));
    }
    if let Some(file) = &summary.settings_file {
        text += &format!("\nwrote {}", printable(file));
    }
    text
}

pub(super) fn export(tables: &[ExportedTable]) -> String {
    let row = |table: &ExportedTable| {
        vec![
            table.table.clone(),
            grouped(table.rows),
            grouped(table.files),
            grouped(table.written),
        ]
    };
    aligned(
        &["table", "rows", "files", "written"],
        tables.iter().map(row),
    )
}

pub(super) fn rebuild(RebuildSummary { before, after, .. }: &RebuildSummary) -> String {
    let row = |name: &str, before: i64, after: i64, show: &dyn Fn(i64) -> String| {
        let change = if after > before {
            format!("+{}", show(after - before))
        } else if after < before {
            show(after - before)
        } else {
            String::new()
        };
        vec![name.into(), show(before), show(after), change]
    };
    let rows = before
        .rows
        .iter()
        .zip(after.rows.values())
        .map(|((table, before), after)| {
            row(
                &format!("{table} rows"),
                *before as i64,
                *after as i64,
                &grouped,
            )
        });
    let sums = [
        row("tokens", before.total_tokens, after.total_tokens, &grouped),
        row(
            "cost",
            before.cost_nanodollars,
            after.cost_nanodollars,
            &|nanos| dollars(nanos.into(), 6),
        ),
        row(
            "unpriced calls",
            before.unpriced_calls,
            after.unpriced_calls,
            &grouped,
        ),
    ];
    aligned(&["", "before", "after", "change"], rows.chain(sums))
}

pub(super) fn embed(summary: &EmbedSummary, dry_run: bool) -> String {
    let EmbedSummary {
        texts,
        bytes,
        added,
        known,
        empty,
        truncated,
        refused,
        ..
    } = *summary;
    let sent = format!("{} ({})", counted(texts, "text"), counted(bytes, "byte"));
    let rest = format!(
        "{} already embedded, {} empty, {} cut short",
        grouped(known),
        grouped(empty),
        grouped(truncated)
    );
    if dry_run {
        format!("{sent} would be sent; {rest}")
    } else {
        format!(
            "{sent} sent, {} refused; {} added, {rest}",
            grouped(refused),
            counted(added, "row")
        )
    }
}
