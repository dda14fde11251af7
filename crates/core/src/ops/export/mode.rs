//! Who may read an export.

use std::collections::BTreeSet;
use std::path::Path;

use runlake_store::storage::{Local, MANIFEST, Storage, as_url};
use runlake_store::{Error, Result};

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
    let tables = manifest.tables.values().chain(&manifest.costs);
    let files = tables.flat_map(|table| &table.files);
    let mut paths: BTreeSet<&Path> = files
        .flat_map(|file| Path::new(&file.path).ancestors())
        .collect();
    // This folder stays when its files go, and a later export may fill it again.
    if Path::new(&folder.locate(COSTS)).is_dir() {
        paths.insert(Path::new(COSTS));
    }
    paths
        .into_iter()
        .filter_map(Path::to_str)
        .chain(["", MANIFEST])
        .try_for_each(|name| folder.permit(name))
}
