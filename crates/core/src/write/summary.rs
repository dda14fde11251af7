//! What an ingest did.

use std::fmt;

use super::chunk::Chunk;
use crate::schema::Reject;
use crate::source::Failure;

/// How many rejects a summary describes.
const SHOWN_REJECTS: usize = 10;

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

/// What an ingest did.
#[derive(Debug, Clone, Default, serde::Serialize)]
#[non_exhaustive]
pub struct IngestSummary {
    /// Records that the store did not have.
    pub new: u64,
    /// Records that it had.
    pub known: u64,
    /// Records that could not be read, and are in `rejects`.
    pub rejected: u64,
    /// Records that were erased earlier and stay out.
    pub erased: u64,
    /// Files and streams read, or found unchanged.
    pub files: u64,
    /// Files in a folder that are not named like JSON, and stores or exports inside it.
    pub passed_over: u64,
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
    pub(super) fn note_rejects(&mut self, rejects: &[Reject]) {
        self.rejected += rejects.len() as u64;
        self.rejects
            .extend(rejects.iter().take(SHOWN_REJECTS).map(|reject| Rejected {
                source: reject.source.to_string(),
                line: reject.line as u64,
                reason: reject.reason.clone(),
            }));
    }

    /// Adds what a committed chunk brought.
    pub(super) fn absorb(&mut self, Chunk { ids, summary, .. }: Chunk) {
        self.new += ids.len() as u64;
        self.known += summary.known;
        self.rejected += summary.rejected;
        self.erased += summary.erased;
        self.credentials_replaced += summary.credentials_replaced;
        self.pending.extend(summary.pending);
        self.failures.extend(summary.failures);
        self.rejects.extend(
            summary
                .rejects
                .into_iter()
                .take(SHOWN_REJECTS - self.rejects.len()),
        );
    }
}
