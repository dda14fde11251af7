//! Finding the partitions of an exported table that are not what the manifest says.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rayon::prelude::*;
use runlake_formats::id::Id;
use runlake_store::Result;
use runlake_store::storage::Storage;

use super::partition::{Layout, folder};
use crate::manifest::{Contents, FileEntry, TableManifest};

/// Those that have lost a file, or have one of another size. It reads no file.
pub(super) fn by_listing(
    storage: &dyn Storage,
    table: &str,
    files: &[FileEntry],
) -> Result<BTreeSet<String>> {
    let mut damaged = BTreeSet::new();
    for files in files.chunk_by(|a, b| a.partition == b.partition) {
        let folder = folder(table, &files[0].partition);
        let listed = storage.list(&folder)?.into_iter();
        let sizes =
            BTreeMap::from_iter(listed.map(|(name, bytes)| (format!("{folder}/{name}"), bytes)));
        if files
            .iter()
            .any(|file| sizes.get(&file.path) != Some(&file.bytes))
        {
            damaged.insert(files[0].partition.clone());
        }
    }
    Ok(damaged)
}

/// Those whose files fail their checksums, or do not hold the rows that `table` says. Some are known to be `damaged`.
pub(super) fn by_reading(
    storage: &Arc<dyn Storage>,
    layout: &Layout,
    table: &TableManifest,
    mut damaged: BTreeSet<String>,
) -> Result<BTreeSet<String>> {
    let files = Vec::from_iter(
        table
            .files
            .iter()
            .filter(|file| !damaged.contains(&file.partition)),
    );
    let sums = files
        .par_iter()
        .map(|file| sum_of_rows(storage, layout, file));
    // The files of a partition together hold what all sources bring, and some of them what the sources that they name do.
    let mut of_partitions = BTreeMap::<&String, Id>::new();
    let mut of_groups = BTreeMap::<(&String, &Vec<String>), Id>::new();
    for (file, sum) in files.iter().zip(sums.collect::<Result<Vec<_>>>()?) {
        let Some(sum) = sum else {
            damaged.insert(file.partition.clone());
            continue;
        };
        let totals = [
            of_partitions.entry(&file.partition).or_default(),
            of_groups
                .entry((&file.partition, &file.sources))
                .or_default(),
        ];
        for total in totals {
            *total = total.plus(sum);
        }
    }
    let all_sources = Vec::from_iter(table.sources.keys().cloned());
    let wholes = of_partitions
        .into_iter()
        .map(|(partition, sum)| ((partition, &all_sources), sum));
    let groups = of_groups
        .into_iter()
        .filter(|((_, sources), _)| !sources.is_empty());
    for ((partition, sources), sum) in wholes.chain(groups) {
        let brought = sources
            .iter()
            .filter_map(|name| table.sources.get(name)?.get(partition));
        if brought.copied().fold(Id::default(), Id::plus) != sum {
            damaged.insert(partition.clone());
        }
    }
    Ok(damaged)
}

/// `None` if the file cannot be vouched for.
fn sum_of_rows(
    storage: &Arc<dyn Storage>,
    layout: &Layout,
    file: &FileEntry,
) -> Result<Option<Id>> {
    let Some(source) = file.open(storage)? else {
        return Ok(None);
    };
    let rows: usize = source.row_groups().map(|group| source.rows(group)).sum();
    if rows as u64 != file.rows {
        return Ok(None);
    }
    layout.sum_of_exported(&source)
}

/// The partitions that have other sums in `a` than in `b`.
pub(super) fn differences(a: &Contents, b: &Contents) -> BTreeSet<String> {
    let all = a.keys().chain(b.keys());
    all.filter(|partition| a.get(*partition) != b.get(*partition))
        .cloned()
        .collect()
}
