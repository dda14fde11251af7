//! The formats that runlake reads, and the rows that it reads them into. Nothing here does I/O or builds Arrow arrays.
//! Programs use the `runlake` crate; the items here are public only so that it can, and may change in any release.
//!
//! | module | holds |
//! | --- | --- |
//! | [`formats`] | a folder for each format, and the list of them |
//! | [`reader`] | the [`Format`](reader::Format) trait, and the [`Output`](reader::Output) that a reader writes to |
//! | `common` | what several readers share, such as token arithmetic, chat messages and the nodes of a trace |
//! | [`rows`] | the row of each table, and how two candidates for one row merge |
//! | [`facts`] | rows that depend on other records, and the look-up that their rules need from a store |
//! | [`skeleton`] | what pruning keeps of a record |

#![warn(unreachable_pub)]
#![cfg_attr(
    not(test),
    warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)
)]
#![forbid(unsafe_code)]

mod common;
pub mod facts;
pub mod formats;
pub mod id;
pub mod label_map;
mod pack;
pub mod reader;
pub mod rows;
#[cfg(feature = "scenes")]
pub mod scenes;
pub mod skeleton;
pub mod text;
