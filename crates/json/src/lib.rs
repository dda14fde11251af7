//! What runlake does with a record before it knows its format: it parses the [`json`], reads a [`time`] in any
//! spelling, and can [`redact`] credentials. Programs use the `runlake` crate; the items here may change in any release.

#![warn(unreachable_pub)]
#![cfg_attr(
    not(test),
    warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)
)]
#![forbid(unsafe_code)]

pub mod json;
pub mod redact;
pub mod time;
