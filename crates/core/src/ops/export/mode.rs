//! Who may read an export.

use std::path::Path;

use runlake_store::storage::{Local, MANIFEST, Storage, as_url};
use runlake_store::{Error, Result};

use super::delta::LOG;
use super::sweep::{all_partitions, our_files};
use super::{partition, statements};
use crate::manifest::{self, COSTS, Manifest};

const OWNER_ONLY: u32 = 0o600;

/// The permissions that the files in `out` are to have, unless they are for the owner only.
pub(super) fn choose(out: &Path, asked: Option<u32>) -> Result<Option<u32>> {
    match asked {
        Some(_) if as_url(out).is_some() || !cfg!(unix) => Err(Error::invalid(
            "a mode applies only to a folder on a Unix system",
        )),
        Some(mode) if mode > 0o777 || mode & OWNER_ONLY != OWNER_ONLY => {
            Err(Error::invalid(format!(
                "the mode {mode:o} is not one that lets the owner read and write, such as 640 or 644"
            )))
        }
        Some(mode) => Ok(Some(mode & 0o666)),
        #[cfg(unix)]
        None => {
            let earlier = out.join(MANIFEST).metadata().ok();
            let mode = earlier.map(|metadata| {
                std::os::unix::fs::MetadataExt::mode(&metadata) & 0o666 | OWNER_ONLY
            });
            Ok(mode.filter(|mode| *mode != OWNER_ONLY))
        }
        #[cfg(not(unix))]
        None => Ok(None),
    }
}

/// Gives the files that earlier exports wrote, and their folders, the permissions of new ones.
pub(super) fn apply(folder: &Local) -> Result<()> {
    let manifest: Manifest = manifest::read(folder, MANIFEST)?.unwrap_or_default();
    let mut files = Vec::from([MANIFEST, statements::FILE].map(String::from));
    // The folder of costs stays when its files go, and a later export may fill it again.
    let mut folders = vec![String::new()];
    for table in folder.folders("")? {
        if table != COSTS && !manifest.tables.contains_key(&table) {
            continue;
        }
        for partition in all_partitions(folder, &table)? {
            files.extend(our_files(folder, &table, &partition)?);
            folders.push(partition::folder(&table, &partition));
        }
        if manifest.delta && table != COSTS {
            let log = format!("{table}/{LOG}");
            files.extend(
                folder
                    .list(&log)?
                    .into_iter()
                    .map(|(name, _)| format!("{log}/{name}")),
            );
            folders.push(log);
        }
    }
    folders
        .iter()
        .chain(&files)
        .try_for_each(|name| folder.permit(name))
}
