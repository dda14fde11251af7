//! What lets findings be divided into shards that are resolved apart.

use runlake_formats::facts::spans::Span;
use runlake_formats::id::Id;
use runlake_formats::rows::{Sighting, TieKind};

use super::pack::Pack;

/// A row that can only bear on those that it shares a key with, directly or through others.
pub(super) trait Linked: Pack + Send + Sync {
    fn links(&self, add: impl FnMut(Id));
}

impl Linked for Span {
    fn links(&self, add: impl FnMut(Id)) {
        self.keys().for_each(add);
    }
}

impl Linked for Sighting {
    fn links(&self, mut add: impl FnMut(Id)) {
        add(self.id);
        self.join_keys().for_each(&mut add);
        for tie in &self.ties.0 {
            // A session's totals bear on all its buckets.
            if tie.kind == TieKind::Session {
                add(tie.scope);
            } else {
                self.buckets(tie).for_each(&mut add);
            }
        }
    }
}
