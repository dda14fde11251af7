//! Tests of counting, input and storage that need no SQL engine.

mod accounting;
mod agents;
mod bills;
mod cases;
mod conversations;
mod cost_parts;
mod counting;
mod damage;
mod dataset;
mod erase;
mod explain;
mod faults;
mod growth;
mod identity;
mod irrelevant;
mod lake;
mod laws;
mod live;
mod log;
mod migration;
mod pipeline;
mod prices;
mod producers;
mod prune;
mod ranges;
#[allow(dead_code, reason = "the tests of the command share this file")]
mod records;
mod runs;
mod scopes;
mod services;
mod sources;
mod sums;
mod texts;
mod verify;

/// The command's own, which is also quicker.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
