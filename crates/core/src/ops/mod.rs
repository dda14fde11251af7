//! What can be done to a store, with one module for each operation. They use the layers of this crate, and no layer
//! uses them.

pub mod annotations;
pub mod dataset;
pub mod embeddings;
pub mod erase;
pub mod explain;
pub mod export;
pub mod ingest;
pub mod inherit;
pub mod label;
pub mod merge;
pub mod migrate;
pub mod prices;
pub mod prune;
pub mod rebuild;
pub mod reconcile;
pub mod restore;
mod roots;
mod sink;
mod thread;
pub mod transcript;
pub(crate) mod upkeep;
pub mod usage;
pub mod verify;
