//! Deleting the files that an export no longer needs. Those that runlake did not write are never touched.

use std::collections::BTreeSet;

use runlake_store::storage::Storage;
use runlake_store::{Error, Result};

use super::partition::folder;
use super::write::is_our_file;

/// The partitions that the folder of `table` has, under any partitioning.
pub(super) fn all_partitions(storage: &dyn Storage, table: &str) -> Result<BTreeSet<String>> {
    let mut partitions = BTreeSet::from_iter(storage.folders(table)?);
    partitions.retain(|name| name.starts_with("month=") || name.starts_with("day="));
    partitions.insert(String::new());
    Ok(partitions)
}

/// Whether `name` stays inside its folder. Names come from files in the export, which anyone may have edited.
pub(super) fn is_safe(name: &str) -> bool {
    !name.contains(['/', '\\', '.'])
}

/// The paths of the files that runlake wrote in a partition.
pub(super) fn our_files(
    storage: &dyn Storage,
    table: &str,
    partition: &str,
) -> Result<Vec<String>> {
    let folder = folder(table, partition);
    let names = storage.list(&folder)?.into_iter().map(|(name, _)| name);
    let ours = names.filter(|name| is_our_file(table, name));
    Ok(ours.map(|name| format!("{folder}/{name}")).collect())
}

pub(super) fn tables_with_our_files(storage: &dyn Storage) -> Result<BTreeSet<String>> {
    let has_ours = |table: &String| {
        for partition in all_partitions(storage, table)? {
            if !our_files(storage, table, &partition)?.is_empty() {
                return Ok(true);
            }
        }
        Ok::<_, Error>(false)
    };
    // One that cannot be read is not ours, such as the `lost+found` of a disk.
    let folders = storage.folders("")?.into_iter();
    Ok(folders
        .filter(|table| has_ours(table).unwrap_or(false))
        .collect())
}

/// Deletes those in `partitions` that are not `needed`, and makes all that is left there durable.
pub(super) fn sweep(
    storage: &dyn Storage,
    table: &str,
    partitions: &BTreeSet<String>,
    needed: impl Fn(&str) -> bool,
) -> Result<()> {
    if partitions.is_empty() || !is_safe(table) {
        return Ok(());
    }
    for partition in partitions.iter().filter(|partition| is_safe(partition)) {
        for path in our_files(storage, table, partition)? {
            if !needed(&path) {
                storage.delete(&path)?;
            }
        }
        storage.settle(&folder(table, partition))?;
    }
    storage.settle(table)?;
    storage.settle("")
}
