//! Keeping a store current. Pipes, followed files and received requests all go through the write
//! path of an ingest, in groups of whatever has come since the last commit, while [`Upkeep`] runs beside them.

pub mod request;
mod upkeep;
mod watch;
mod writer;

pub(crate) use upkeep::Upkeep;
pub use watch::watch;
pub use writer::Writer;
