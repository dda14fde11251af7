//! Which of a table's exported files stay, and which rows are written.
//!
//! A file holds what a stretch of the store's files brings to one partition. Those files never change, so while all
//! of them live it is up to date, whatever else its partition gains or loses.

use std::collections::{BTreeMap, BTreeSet};

use runlake_core::manifest::{Contents, FileEntry};

use super::plan::Unit;

/// The size that a stretch gives its files on average. Changing one row writes about this much.
const FILE_BYTES: u64 = 32 << 20;
/// A smaller file is written again with the next rows of its partition, so that small ones do not pile up.
const SMALL_BYTES: u64 = 4 << 20;

/// The files to write from neighbouring units: for each partition, the places of the units that it gets.
pub(super) type Stretch = BTreeMap<String, Vec<usize>>;

/// The partitions whose files cannot all stay.
#[derive(Default)]
pub(super) struct Stale {
    /// Their rows have changed.
    pub(super) changed: BTreeSet<String>,
    /// Their files are not what the manifest says.
    pub(super) spoiled: BTreeSet<String>,
}

impl Stale {
    pub(super) fn all(&self) -> BTreeSet<String> {
        &self.changed | &self.spoiled
    }
}

/// The `old` files that stay, and the stretches that replace the others. `contents` are those of `units`.
pub(super) fn plan(
    old: Vec<FileEntry>,
    stale: &Stale,
    units: &[Unit],
    contents: &[Contents],
) -> (Vec<FileEntry>, Vec<Stretch>) {
    let live: BTreeSet<&String> = units.iter().filter_map(|unit| unit.name.as_ref()).collect();
    let is_intact = |file: &FileEntry| {
        !file.sources.is_empty() && file.sources.iter().all(|name| live.contains(name))
    };
    let mut groups = BTreeMap::<_, Vec<FileEntry>>::new();
    for file in old {
        groups
            .entry((file.partition.clone(), file.sources.clone()))
            .or_default()
            .push(file);
    }
    groups.retain(|(partition, _), files| {
        let is_large = files.iter().map(|file| file.bytes).sum::<u64>() >= SMALL_BYTES;
        let can_stay = is_large && files.iter().all(is_intact);
        !stale.spoiled.contains(partition) && (can_stay || !stale.changed.contains(partition))
    });
    let (mut kept, mut orphans): (Vec<_>, Vec<_>) =
        groups.into_values().flatten().partition(is_intact);
    let covered: BTreeSet<(&String, &String)> = kept
        .iter()
        .flat_map(|file| file.sources.iter().map(|name| (&file.partition, name)))
        .collect();

    let stale = stale.all();
    let mut unchanged = BTreeMap::<&String, Vec<String>>::new();
    let mut stretches = vec![Stretch::new()];
    let mut bytes = 0;
    for (place, (unit, contents)) in units.iter().zip(contents).enumerate() {
        let name = unit.name.clone().unwrap_or_default();
        let mut stretch = stretches.pop().unwrap_or_default();
        for partition in contents
            .keys()
            .filter(|partition| !covered.contains(&(*partition, &name)))
        {
            if stale.contains(partition) {
                stretch.entry(partition.clone()).or_default().push(place);
                bytes += unit.bytes / contents.len() as u64;
            } else {
                unchanged.entry(partition).or_default().push(name.clone());
            }
        }
        let is_full = bytes >= FILE_BYTES * stretch.len().max(1) as u64;
        stretches.push(stretch);
        if is_full {
            stretches.push(Stretch::new());
            bytes = 0;
        }
    }
    stretches.retain(|stretch| !stretch.is_empty());
    // Their rows are the same, in files that merging or a rebuild has made.
    for file in &mut orphans {
        file.sources = unchanged.get(&file.partition).cloned().unwrap_or_default();
    }
    kept.append(&mut orphans);
    (kept, stretches)
}
