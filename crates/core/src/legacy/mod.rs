//! What is needed only for stores and exports that an older runlake wrote.
//!
//! Their ids cannot simply be replaced. A tombstone is a hash of a record that is gone, so a record has to be looked up
//! under its old id too, or what was erased would come back. An ingest does that in two steps, which only such stores
//! take: [`old_identity`] works out what each record was known by, and [`old_log`] asks the store for it.

pub(crate) mod old_identity;
pub(crate) mod old_log;
pub(crate) mod renumber;
mod second_rules;
pub(crate) mod v1_context;
pub(crate) mod v1_ids;
mod v1_log;
