//! The keys by which findings bear on each other. Those that share none can be resolved apart.

use crate::id::Id;

#[derive(Clone, Copy)]
pub struct Link {
    /// The start of the key. Keys that are taken for one only bring more rows together.
    pub key: u64,
    /// The place of the row in its block.
    pub row: u32,
    /// Rows with one key belong together only if one of them seeks it.
    pub is_sought: bool,
}

/// Collects the links of one row after another.
#[derive(Default)]
pub(crate) struct Links {
    pub(super) all: Vec<Link>,
    /// For each row so far, whether it belongs with the one before it.
    pub(super) joins_previous: Vec<bool>,
    /// The same for this row.
    is_joined: bool,
    /// Where the links of this row begin in `all`.
    own_start: usize,
    /// Where those of the latest rows begin that all belong together.
    joined_start: usize,
}

/// So many earlier links are looked through for one that need not be repeated.
const LOOK_BACK: usize = 8;

impl Links {
    /// The row belongs with all others that seek or offer `key`.
    pub(crate) fn seek(&mut self, key: Id) {
        // Neighbours often share keys, such as the lines of one reply. A row that joins those before it need not
        // repeat a key that they have brought.
        let start = self
            .joined_start
            .max(self.own_start.saturating_sub(LOOK_BACK));
        let earlier = &self.all[start..self.own_start];
        if earlier
            .iter()
            .any(|link| link.key == key.prefix() && link.is_sought)
        {
            self.is_joined = true;
        } else {
            self.add(key, true);
        }
    }

    /// The row belongs with those that seek `key`, and mostly none does.
    pub(crate) fn offer(&mut self, key: Id) {
        self.add(key, false);
    }

    fn add(&mut self, key: Id, is_sought: bool) {
        self.all.push(Link {
            key: key.prefix(),
            row: self.joins_previous.len() as u32,
            is_sought,
        });
    }

    pub(super) fn end_row(&mut self) {
        let is_joined = std::mem::take(&mut self.is_joined);
        if !is_joined {
            self.joined_start = self.own_start;
        }
        self.own_start = self.all.len();
        self.joins_previous.push(is_joined);
    }
}
