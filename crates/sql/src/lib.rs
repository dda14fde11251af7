//! Read-only SQL over a store. This is the lowest crate that needs DataFusion. Programs use the `runlake` crate; the
//! items here are public only so that it can, and may change in any release.
//!
//! A [`SqlStore`] is a store with the [`Engine`](query::Engine) that runs its queries. Each
//! [`Session`](query::Session) of it reads one commit.
//!
//! | module | holds |
//! | --- | --- |
//! | [`query`] | the tables as DataFusion sees them, memory limits, and stopping a query |
//! | `postgres` | PostgreSQL's functions, operators and types |
//! | [`serve`] | PostgreSQL's wire protocol |
//! | `cluster` | running a query on several machines, with the feature of that name |

#![warn(unreachable_pub)]
#![cfg_attr(
    not(test),
    warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)
)]
#![forbid(unsafe_code)]

#[cfg(feature = "cluster")]
pub mod cluster;
pub mod error;
mod postgres;
pub mod query;
pub mod serve;
mod sql_store;
mod tls;

pub use self::sql_store::SqlStore;
pub use self::tls::Tls;

/// The name of the database, as clients see it.
const CATALOG: &str = "runlake";
