//! The part of runlake that needs no SQL engine. Programs use the `runlake` crate; the items here
//! are public only so that it can, and may change in any release.
//!
//! ```text
//! source -> write (readers) -> resolve (price) -> store -> storage
//! ```
//!
//! The operations in [`ops`] each drive that path.

#![warn(unreachable_pub)]
#![cfg_attr(
    not(test),
    warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)
)]
#![forbid(unsafe_code)]

mod builders;
pub mod error;
#[cfg(test)]
mod fault_tests;
pub mod id;
mod label_map;
mod leb128;
mod legacy;
pub mod live;
pub mod manifest;
pub mod ops;
pub mod price;
mod progress;
pub mod readers;
mod rederive;
pub mod resolve;
pub mod schema;
pub mod settings;
pub mod source;
pub mod storage;
pub mod store;
pub mod sync;
pub mod text;
pub mod time;
pub mod write;

pub use error::{Error, ErrorKind, Result};
pub use progress::Progress;
