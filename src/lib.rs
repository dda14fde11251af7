//! A document store for the JSON that AI agents leave behind: envelopes in, SQL over them, Parquet out.
//!
//! [`DocumentStore`] is the way in. It ingests records of many formats, counts each model call once,
//! prices it, and answers SQL as Arrow batches.
//!
//! ```
//! use runlake::{DocumentStore, IngestOptions, UsageOptions};
//!
//! # #[tokio::main] async fn main() -> runlake::Result<()> {
//! let response = r#"{"id": "chatcmpl-1", "object": "chat.completion", "created": 1784534400,
//!     "model": "gpt-4o", "usage": {"prompt_tokens": 1000, "completion_tokens": 100}}"#;
//! let store = DocumentStore::temporary()?;
//! store.ingest_reader("responses", response.as_bytes(), &IngestOptions::default())?;
//! store.ingest_reader("sent-again", response.as_bytes(), &IngestOptions::default())?;
//!
//! assert_eq!(store.query("SELECT * FROM usage WHERE total_tokens = 1100").await?.num_rows(), 1);
//! assert!(store.usage(&UsageOptions::default())?.to_string().contains("$0.0035"));
//! # Ok(()) }
//! ```
//!
//! Programs that write agent records, or exchange them with Python, have typed models:
//!
//! | module | holds |
//! | --- | --- |
//! | [`envelope`], [`korchestrator`] | versioned envelopes with migrations, byte for byte as korchestrator writes them |
//! | [`foundation_ai`] | session records, and [`MessageApi`](foundation_ai::MessageApi) to persist them |
//! | [`griptape`] | type-tagged objects, with [`FieldOverrides`] and [`TypeOverride`] |

#![warn(missing_docs, unreachable_pub)]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]
#![forbid(unsafe_code)]

#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cluster")]
mod cluster;
mod document_store;
mod embed;
pub mod envelope;
mod error;
mod export;
mod formats;
pub mod foundation_ai;
pub mod griptape;
mod id;
mod ingest;
mod input;
mod json;
pub mod korchestrator;
mod output;
mod parallel;
mod price;
mod query;
mod redact;
mod report;
mod serve;
mod settings;
mod store;
mod tables;
mod text;
mod time;
mod tls;
mod usage;

#[cfg(feature = "cluster")]
pub use cluster::Workers;
pub use document_store::{DocumentStore, Erase};
pub use embed::{EmbedOptions, EmbedSummary};
pub use error::{Error, ErrorKind, Result};
pub use export::{ExportOptions, ExportedTable, Partitioning};
pub use ingest::{EraseSummary, IngestOptions, IngestSummary, Progress, RebuildOptions, RebuildSummary, StoreTotals};
pub use query::BatchStream;
pub use redact::FieldOverrides;
pub use serve::{ServeOptions, Server};
pub use settings::TypeOverride;
pub use store::{CompactSummary, VerifySummary};
pub use time::TimeRange;
pub use tls::Tls;
pub use usage::{UsageOptions, UsageTable};
/// The releases that appear in this crate's signatures.
pub use {arrow, chrono, parquet};
