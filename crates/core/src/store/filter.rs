//! A Bloom filter over a file of the index. A writer that runs for long mostly looks up ids that
//! are new, and would otherwise read a block of every run for each.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::Result;
use crate::id::Id;

/// Ten bits for each, which lets about one key in fifty through in vain.
const KEYS_PER_WORD: usize = 6;

#[derive(Debug, Default)]
pub(super) struct Filter {
    words: OnceLock<Vec<u64>>,
    /// The bytes that lookups have read without it.
    spent: AtomicU64,
}

/// A key is a hash already, so its own bits choose the word and the bits in it.
fn place(key: Id, words: usize) -> (usize, u64) {
    let hash = (key.bits() >> 32) as u64;
    let word = ((hash >> 32) * words as u64) >> 32;
    (
        word as usize,
        [0, 6, 12, 18]
            .iter()
            .fold(0, |bits, shift| bits | 1 << (hash >> shift & 63)),
    )
}

impl Filter {
    pub(super) fn is_built(&self) -> bool {
        self.words.get().is_some()
    }

    pub(super) fn may_hold(&self, key: Id) -> bool {
        self.words.get().is_none_or(|words| {
            let (word, bits) = place(key, words.len());
            words[word] & bits == bits
        })
    }

    pub(super) fn note_read(&self, bytes: usize) {
        self.spent.fetch_add(bytes as u64, Ordering::Relaxed);
    }

    /// Builds it, once lookups have read as much as building does: the file's `bytes`.
    pub(super) fn build_if_due(
        &self,
        bytes: u64,
        keys: impl FnOnce() -> Result<Vec<Id>>,
    ) -> Result<()> {
        if !self.is_built() && self.spent.load(Ordering::Relaxed) > bytes {
            let keys = keys()?;
            let mut words = vec![0; keys.len() / KEYS_PER_WORD + 1];
            for key in keys {
                let (word, bits) = place(key, words.len());
                words[word] |= bits;
            }
            self.words.set(words).ok();
        }
        Ok(())
    }
}
