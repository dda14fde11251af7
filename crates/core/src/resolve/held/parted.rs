//! Entries that are parted by the start of their key, so that equal keys can be found a part at a time: on every core,
//! within its cache, and without the other parts in memory.

use rayon::prelude::*;
use runlake_store::Result;

use crate::spool::Spooled;

const PARTS: usize = 64;

/// The entries of one block, of `BYTES` each.
pub(super) struct Parted<const BYTES: usize> {
    pub(super) entries: Spooled,
    /// Where each part begins, and where the last one ends.
    bounds: Box<[u32; PARTS + 1]>,
}

impl<const BYTES: usize> Parted<BYTES> {
    /// Each entry comes with a hash that chooses its part. Those of one part keep their order.
    pub(super) fn new(all: impl Iterator<Item = (u64, [u8; BYTES])> + Clone) -> Self {
        let part_of = |hash: u64| (hash % PARTS as u64) as usize;
        let mut bounds = Box::new([0; PARTS + 1]);
        for (hash, _) in all.clone() {
            bounds[part_of(hash) + 1] += 1;
        }
        for part in 0..PARTS {
            bounds[part + 1] += bounds[part];
        }
        let mut next = *bounds;
        let mut entries = vec![[0; BYTES]; bounds[PARTS] as usize];
        for (hash, entry) in all {
            let place = &mut next[part_of(hash)];
            entries[*place as usize] = entry;
            *place += 1;
        }
        Self {
            entries: Spooled::InMemory(entries.into_flattened()),
            bounds,
        }
    }

    /// How many entries `part` has.
    pub(super) fn count(&self, part: usize) -> usize {
        (self.bounds[part + 1] - self.bounds[part]) as usize
    }

    pub(super) fn for_each(&self, part: usize, take: impl FnMut(&[u8; BYTES])) -> Result<()> {
        let start = self.bounds[part] as usize * BYTES;
        let bytes = self.entries.read(start..start + self.count(part) * BYTES)?;
        bytes.as_chunks().0.iter().for_each(take);
        Ok(())
    }
}

/// What `work` makes of each part.
pub(super) fn map_parts<R: Send>(
    work: impl Fn(usize) -> Result<R> + Send + Sync,
) -> Result<Vec<R>> {
    (0..PARTS).into_par_iter().map(work).collect()
}
