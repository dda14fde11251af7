//! Tests of the real binary and the public API, in one program so that DataFusion is linked once.
//! Those that need an outside program are ignored by default; `.ci/run` installs it and runs them.

#[macro_use]
mod support;
mod annotate;
mod buckets;

#[cfg(feature = "cluster")]
mod cluster;
mod corpus;
mod costs;
mod credentials;
mod customers;
mod dataset;
mod delta;
mod docs;
mod embed;
mod envelopes;
mod erase;
mod export;
mod export_from;
mod input;
mod labels;
mod library;
#[cfg(unix)]
mod live;
mod local;
mod prices;
mod prune;
mod python;
mod reprocess;
mod restore;
mod s3;
mod serve;
mod show;
mod silence;
mod sql;
mod store;
mod temporary;
mod upgrade;
mod usage;
