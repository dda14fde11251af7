//! Keeping a store current. Pipes, followed files and received requests all go through the write
//! path of an ingest, in groups of whatever has come since the last commit, while upkeep runs beside them.

pub mod request;
mod watch;
mod writer;

pub use watch::watch;
pub use writer::Writer;
