//! The typed records of runlake, for programs that write agent records
//! or exchange them with Python. It needs neither Arrow nor Tokio; `runlake` re-exports all of it.
//!
//! | module | holds |
//! | --- | --- |
//! | [`envelope`], [`korchestrator`] | versioned envelopes, byte for byte as korchestrator writes them |
//! | [`foundation_ai`] | session records |
//! | [`griptape`] | type-tagged objects, with [`FieldOverrides`] and [`TypeOverride`] |

#![warn(missing_docs, unreachable_pub)]
#![cfg_attr(
    not(test),
    warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)
)]
#![forbid(unsafe_code)]

pub mod envelope;
pub mod foundation_ai;
pub mod griptape;
pub mod korchestrator;
mod type_override;

// Shared with runlake's other crates, and no part of the public API.
#[doc(hidden)]
pub mod shapes;

pub use runlake_json::redact::FieldOverrides;
pub use type_override::TypeOverride;
