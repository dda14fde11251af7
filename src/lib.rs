//! A document store for the JSON that AI agents leave behind: envelopes in, SQL over them, Parquet out.
//!
//! [`DocumentStore`] is the way in. It ingests records of many formats, counts each model call once,
//! prices it, and answers SQL as Arrow batches.
//!
//! ```
//! use runlake::{DocumentStore, IngestOptions, UsageOptions};
//!
//! let response = r#"{"id": "chatcmpl-1", "object": "chat.completion", "created": 1784534400,
//!     "model": "gpt-4o", "usage": {"prompt_tokens": 1000, "completion_tokens": 100}}"#;
//! let store = DocumentStore::temporary()?;
//! store.ingest_reader("responses", response.as_bytes(), &IngestOptions::default())?;
//! store.ingest_reader("sent-again", response.as_bytes(), &IngestOptions::default())?;
//!
//! assert!(store.usage(&UsageOptions::default())?.to_string().contains("$0.0035"));
//! tokio::runtime::Runtime::new()?.block_on(async {
//!     assert_eq!(store.query("SELECT * FROM usage WHERE total_tokens = 1100").await?.num_rows(), 1);
//!     Ok::<_, runlake::Error>(())
//! })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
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
#![cfg_attr(
    not(test),
    warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)
)]
#![forbid(unsafe_code)]

mod annotate;
#[doc(hidden)]
pub mod cli;
mod document_store;
mod embed;
pub mod foundation_ai;
mod model_server;
mod output;
mod queries;
mod receive;
mod report;

/// The releases that appear in this crate's signatures.
pub use arrow;
/// The releases that appear in this crate's signatures.
pub use chrono;
/// The releases that appear in this crate's signatures.
pub use parquet;
pub use runlake_core::Progress;
pub use runlake_core::batches::BatchStream;
pub use runlake_core::manifest::Partitioning;
pub use runlake_core::ops::dataset::{
    Api, Conversation, Conversations, DatasetOptions, DatasetSummary,
};
pub use runlake_core::ops::erase::EraseSummary;
pub use runlake_core::ops::explain::{ExplainOptions, Explanation};
pub use runlake_core::ops::export::{ExportOptions, ExportedTable};
pub use runlake_core::ops::ingest::IngestOptions;
pub use runlake_core::ops::prices::PriceUpdateSummary;
pub use runlake_core::ops::prune::PruneSummary;
pub use runlake_core::ops::rebuild::{RebuildOptions, RebuildSummary, StoreTotals};
pub use runlake_core::ops::reconcile::{ReconcileOptions, Reconciliation};
pub use runlake_core::ops::restore::RestoreSummary;
pub use runlake_core::ops::transcript::{Step, Transcript};
pub use runlake_core::ops::usage::{UsageOptions, UsageTable};
pub use runlake_core::ops::verify::VerifySummary;
pub use runlake_core::price::{ModelPrices, RateLine};
pub use runlake_core::source::{AgentPath, Failure, agent_paths, uncounted_agent_paths};
pub use runlake_core::time::TimeRange;
pub use runlake_core::write::{
    FormatSummary, IngestSummary, MergedExport, RecordOption, Rejected, Unapplied,
};
pub use runlake_formats::reader::Unread;
pub use runlake_models::{FieldOverrides, TypeOverride, envelope, griptape, korchestrator};
pub use runlake_sql::Tls;
#[cfg(feature = "cluster")]
pub use runlake_sql::cluster::Workers;
pub use runlake_sql::query::Parameter;
pub use runlake_sql::serve::{ServeOptions, Server};
pub use runlake_store::{CompactSummary, Error, ErrorKind, Result};
pub use tokio_util::sync::CancellationToken;

pub use crate::annotate::{AnnotateOptions, AnnotateSummary, LoadSummary};
pub use crate::document_store::{
    DocumentStore, Erase, FromPathsOptions, MapSummary, PriceData, Prune, Purpose, Query,
};
pub use crate::embed::{EmbedOptions, EmbedSummary};
pub use crate::receive::{ReceiveOptions, Receiver};
pub use crate::report::ReportOptions;
