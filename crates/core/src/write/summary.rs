//! What an ingest did.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use runlake_formats::reader::{ReadStats, Unread};
use runlake_formats::rows::Reject;
use runlake_models::FieldOverrides;
use runlake_store::settings::Settings;

use super::chunk::Chunk;
use super::{ReadLogs, Unapplied};
use crate::resolve::CallsByFormat;
use crate::source::Failure;

/// What a merge left behind in one export.
#[derive(Debug, Clone, Default, serde::Serialize)]
#[non_exhaustive]
pub struct MergedExport {
    /// Its folder or URL.
    pub location: String,
    /// Those of its settings and price data that this store does not have.
    pub settings_left: Vec<String>,
    /// The records that this store has, and that the export's store had erased.
    pub erased_there: u64,
    /// Those whose text and labels it had erased, keeping their usage.
    pub erased_keeping_usage: u64,
}

/// How many rejects a summary describes.
const SHOWN_REJECTS: usize = 10;
/// How many of the files that were passed over it names.
const SHOWN_FILES: usize = 10;

/// A record that could not be read. It prints as `file:line: reason`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rejected {
    /// The file or stream.
    pub source: String,
    /// The line that the record starts on, from 1.
    pub line: u64,
    /// Why it was refused.
    pub reason: String,
}

impl fmt::Display for Rejected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.source, self.line, self.reason)
    }
}

fn as_messages<S: serde::Serializer>(
    items: &[impl ToString],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(items.iter().map(ToString::to_string))
}

/// What the records of one format brought.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct FormatSummary {
    /// New records.
    pub records: u64,
    /// Rows that `usage` gained under the format. Negative if a better source took over calls that it had.
    pub calls: i64,
}

/// What an ingest did.
#[derive(Debug, Clone, Default, serde::Serialize)]
#[non_exhaustive]
pub struct IngestSummary {
    /// Records that the store did not have.
    pub new: u64,
    /// Records that it had.
    pub known: u64,
    /// Records that could not be read, and are in `rejects`. Those of a file count only the first time.
    pub rejected: u64,
    /// Records that were erased earlier and stay out.
    pub erased: u64,
    /// Rows that `usage` gained. A call that the store had from another source adds none.
    pub calls: i64,
    /// The new records and calls of each format.
    pub formats: BTreeMap<String, FormatSummary>,
    /// New records that hold what look like token counts, from which no reader took a call.
    pub unread: u64,
    /// The first of those.
    pub first_unread: Option<Unread>,
    /// The pointers of the settings, and the fields to keep or drop, that matched nothing.
    pub unmatched: Vec<String>,
    /// If metrics came with no log events or spans, how to have their senders send those.
    pub metrics_advice: Vec<&'static str>,
    /// Files and streams read, or found unchanged.
    pub files: u64,
    /// Files in a folder that are no logs, and stores or exports inside it.
    pub passed_over: u64,
    /// The first few of those, beginning with the ones that were judged by their content.
    pub first_passed_over: Vec<String>,
    /// The options that did not reach some records, since those were already stored.
    pub unapplied: Vec<Unapplied>,
    /// What was left behind in each export.
    pub exports: Vec<MergedExport>,
    /// For files that were read directly, the settings and price data that a store supplied.
    pub borrowed_settings: Vec<String>,
    /// Credentials that were replaced by a marker.
    pub credentials_replaced: u64,
    /// Files whose last record is unfinished, and will be read next time.
    pub pending: Vec<String>,
    /// The first few rejects.
    #[serde(serialize_with = "as_messages")]
    pub rejects: Vec<Rejected>,
    /// Files that could not be read. The others were still ingested.
    #[serde(serialize_with = "as_messages")]
    pub failures: Vec<Failure>,
}

impl IngestSummary {
    pub(crate) fn note_passed_over(&mut self, files: Vec<String>) {
        self.passed_over += files.len() as u64;
        let room = SHOWN_FILES - self.first_passed_over.len();
        self.first_passed_over.extend(files.into_iter().take(room));
    }

    pub(super) fn note_reject(&mut self, reject: &Reject) {
        self.rejected += 1;
        if self.rejects.len() < SHOWN_REJECTS {
            self.rejects.push(Rejected {
                source: reject.source.to_string(),
                line: reject.line as u64,
                reason: reject.reason.clone(),
            });
        }
    }
}

/// Adds up what the commits of one ingest brought.
#[derive(Default)]
pub(crate) struct Account {
    pub(crate) summary: IngestSummary,
    pub(crate) calls: CallsByFormat,
    pub(crate) stats: ReadStats,
    pub(crate) logs: ReadLogs,
    matched_fields: BTreeSet<String>,
}

impl Account {
    pub(crate) fn add(&mut self, chunks: Vec<Chunk>) {
        let all = &mut self.summary;
        for Chunk {
            summary,
            stats,
            matched_fields,
            passed_over,
            ..
        } in chunks
        {
            all.known += summary.known;
            all.rejected += summary.rejected;
            all.erased += summary.erased;
            all.files = all.files.saturating_sub(passed_over.len() as u64);
            all.note_passed_over(passed_over);

            all.credentials_replaced += summary.credentials_replaced;
            all.pending.extend(summary.pending);
            all.failures.extend(summary.failures);
            all.rejects.extend(
                summary
                    .rejects
                    .into_iter()
                    .take(SHOWN_REJECTS - all.rejects.len()),
            );
            self.stats.add(stats);
            self.matched_fields.extend(matched_fields);
        }
    }

    pub(crate) fn close(self, settings: &Settings, fields: &FieldOverrides) -> IngestSummary {
        let Self {
            mut summary,
            calls,
            stats,
            matched_fields,
            ..
        } = self;
        for (format, calls) in calls {
            summary.calls += calls;
            summary.formats.entry(format.to_string()).or_default().calls += calls;
        }
        for (format, records) in &stats.records {
            summary.new += records;
            summary
                .formats
                .entry(format.to_string())
                .or_default()
                .records = *records;
        }
        summary
            .formats
            .retain(|_, format| *format != FormatSummary::default());
        if summary.new > 0 {
            summary.unmatched = unmatched_pointers(settings, &stats);
            for (field, is_kept) in fields
                .rules()
                .filter(|(field, _)| !matched_fields.contains(*field))
            {
                summary.unmatched.push(format!(
                    "the field to {} `{field}`",
                    if is_kept { "keep" } else { "drop" }
                ));
            }
        }
        if !stats.has_events_or_spans {
            summary.metrics_advice.extend(stats.metrics_advice);
        }
        summary.unread = stats.unread;
        summary.first_unread = stats.first_unread.filter(|_| stats.unread > 0);
        summary
    }
}

/// The pointers that led to no value: of any label, and of the types that some record was of.
pub(crate) fn unmatched_pointers(settings: &Settings, stats: &ReadStats) -> Vec<String> {
    let of_labels = settings
        .labels
        .iter()
        .map(|(name, pointer)| (pointer, "label", name));
    let used_types = settings
        .types
        .iter()
        .filter(|custom| stats.used_types.contains(&custom.name));
    let of_types = used_types.flat_map(|custom| {
        custom
            .pointers()
            .map(|pointer| (pointer, "type", &custom.name))
    });
    of_labels
        .chain(of_types)
        .filter(|(pointer, ..)| !stats.used_pointers.contains(*pointer))
        .map(|(pointer, kind, name)| format!("the pointer `{pointer}` of the {kind} `{name}`"))
        .collect()
}
