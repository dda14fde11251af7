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

pub mod batches;
mod builders;
mod legacy;
pub mod live;
pub mod manifest;
pub mod money;
pub mod ops;
pub mod price;
mod progress;
mod rederive;
pub mod resolve;
pub mod sheet;
pub mod source;
mod spool;
pub mod text_table;
pub mod time;
pub mod time_zone;
pub mod wording;
pub mod write;

pub use crate::progress::Progress;
