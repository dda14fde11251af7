//! What lets findings be divided into shards that are resolved apart.

use crate::id::Id;
use crate::schema::pack::Pack;

/// A row that can only bear on those that it shares a key with, directly or through others.
pub(super) trait Linked: Pack + Send + Sync {
    fn links(&self, add: impl FnMut(Id));
}
