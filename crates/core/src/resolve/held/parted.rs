//! Entries that are parted by the start of their key, so that equal keys can be found a part at a time: on every core,
//! and within its cache.

use rayon::prelude::*;

const PARTS: usize = 256;

/// The entries of one block.
pub(super) struct Parted<T> {
    entries: Vec<T>,
    /// Where each part begins, and where the last one ends.
    bounds: Box<[u32; PARTS + 1]>,
}

impl<T: Copy + Default + Sync> Parted<T> {
    /// Each entry comes with its part. Those of one part keep their order.
    pub(super) fn new(all: impl Iterator<Item = (u8, T)> + Clone) -> Self {
        let mut bounds = Box::new([0; PARTS + 1]);
        for (part, _) in all.clone() {
            bounds[usize::from(part) + 1] += 1;
        }
        for part in 0..PARTS {
            bounds[part + 1] += bounds[part];
        }
        let mut next = *bounds;
        let mut entries = vec![T::default(); bounds[PARTS] as usize];
        for (part, entry) in all {
            let place = &mut next[usize::from(part)];
            entries[*place as usize] = entry;
            *place += 1;
        }
        Self { entries, bounds }
    }

    pub(super) fn part(&self, part: usize) -> &[T] {
        &self.entries[self.bounds[part] as usize..self.bounds[part + 1] as usize]
    }

    pub(super) fn size(&self) -> usize {
        size_of_val(&self.entries[..])
    }
}

/// What `work` makes of each part.
pub(super) fn map_parts<R: Send>(work: impl Fn(usize) -> R + Send + Sync) -> Vec<R> {
    (0..PARTS).into_par_iter().map(work).collect()
}
