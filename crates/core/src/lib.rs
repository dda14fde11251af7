//! The part of runlake that needs no SQL engine. Programs use the `runlake` crate; the items here
//! are public only so that it can, and may change in any release.
//!
//! ```text
//! source -> write (readers) -> resolve (price) -> store -> storage
//! ```
//!
//! [`ingest`], [`rebuild`], [`migrate`], [`prune`] and [`erase`] each drive that path.

#![warn(unreachable_pub)]
#![cfg_attr(
    not(test),
    warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)
)]
#![forbid(unsafe_code)]

mod builders;
pub mod erase;
pub mod error;
#[cfg(test)]
mod fault_tests;
pub mod id;
pub mod ingest;
pub mod inherit;
pub mod label;
mod leb128;
pub mod live;
pub mod manifest;
pub mod merge;
pub mod migrate;
pub mod price;
pub mod prices;
mod progress;
pub mod prune;
pub mod readers;
pub mod rebuild;
mod rederive;
pub mod resolve;
pub mod restore;
pub mod schema;
pub mod settings;
pub mod source;
pub mod storage;
pub mod store;
pub mod sync;
pub mod text;
pub mod time;
pub mod transcript;
pub mod verify;
pub mod write;

pub use error::{Error, ErrorKind, Result};
pub use progress::Progress;
