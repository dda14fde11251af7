//! Which of a table's exported files stay, and which rows are written.
//!
//! A file holds what a tranche of the store's files brings to one partition. Those files never change, so while all
//! of them live it is up to date, whatever else its partition gains or loses.

use std::collections::{BTreeMap, BTreeSet};

use super::plan::Unit;
use crate::manifest::{Contents, FileEntry};

/// The size that a tranche gives its files on average. Changing one row writes about this much.
const FILE_BYTES: u64 = 32 << 20;
/// A smaller file is written again with the next rows of its partition, so that small ones do not pile up.
const SMALL_BYTES: u64 = 4 << 20;

/// The files to write from neighbouring units: for each partition, the places of the units that it gets.
pub(super) type Tranche = BTreeMap<String, Vec<usize>>;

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

/// The `old` files that stay, and the tranches that replace the others. `contents` are those of `units`.
pub(super) fn plan(
    old: Vec<FileEntry>,
    stale: &Stale,
    units: &[Unit],
    contents: &[Contents],
) -> (Vec<FileEntry>, Vec<Tranche>) {
    let live: BTreeSet<&String> = units.iter().filter_map(|unit| unit.name.as_ref()).collect();
    let is_intact = |file: &FileEntry| {
        !file.sources.is_empty() && file.sources.iter().all(|name| live.contains(name))
    };
    let mut kept = staying(old, stale, is_intact);

    // What each unit brings that no intact file holds.
    let intact = kept.iter().filter(|file| is_intact(file));
    let held: BTreeSet<_> = intact
        .flat_map(|file| file.sources.iter().map(|name| (&file.partition, name)))
        .collect();
    let unheld = |(unit, contents): (&Unit, &Contents)| {
        let is_held = |partition| {
            unit.name
                .as_ref()
                .is_some_and(|name| held.contains(&(partition, name)))
        };
        contents
            .keys()
            .filter(|partition| !is_held(partition))
            .cloned()
            .collect()
    };
    let unheld: Vec<BTreeSet<String>> = units.iter().zip(contents).map(unheld).collect();

    // These have the same rows as before, which merging or a rebuild has moved to other files.
    for file in kept.iter_mut().filter(|file| !is_intact(file)) {
        let sources = units
            .iter()
            .zip(&unheld)
            .filter(|(_, partitions)| partitions.contains(&file.partition));
        file.sources = sources.filter_map(|(unit, _)| unit.name.clone()).collect();
    }

    let stale = stale.all();
    let mut tranches = Vec::new();
    let mut tranche = Tranche::new();
    let mut bytes = 0;
    for (place, partitions) in unheld.iter().enumerate() {
        for partition in partitions.intersection(&stale) {
            tranche.entry(partition.clone()).or_default().push(place);
            bytes += units[place].bytes / contents[place].len() as u64;
        }
        let is_due = bytes >= FILE_BYTES * tranche.len() as u64 || place + 1 == units.len();
        if is_due && !tranche.is_empty() {
            tranches.push(std::mem::take(&mut tranche));
            bytes = 0;
        }
    }
    (kept, tranches)
}

/// Files with the same partition and sources stay or go together.
fn staying(
    old: Vec<FileEntry>,
    stale: &Stale,
    is_intact: impl Fn(&FileEntry) -> bool,
) -> Vec<FileEntry> {
    let mut groups = BTreeMap::<_, Vec<FileEntry>>::new();
    for file in old {
        groups
            .entry((file.partition.clone(), file.sources.clone()))
            .or_default()
            .push(file);
    }
    groups.retain(|(partition, _), files| {
        let is_large = files.iter().map(|file| file.bytes).sum::<u64>() >= SMALL_BYTES;
        let outlasts_changes = is_large && files.iter().all(&is_intact);
        !stale.spoiled.contains(partition)
            && (outlasts_changes || !stale.changed.contains(partition))
    });
    groups.into_values().flatten().collect()
}
