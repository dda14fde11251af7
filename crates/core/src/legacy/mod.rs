//! What is needed only for stores and exports that an older runlake wrote.
//!
//! Their ids cannot simply be replaced. A tombstone is a hash of a record that is gone, so a record has to be looked up
//! under its old id too, or what was erased would come back.

pub(crate) mod renumber;
pub(crate) mod second_rules;
pub(crate) mod v1_context;
pub(crate) mod v1_ids;
pub(crate) mod v1_log;
