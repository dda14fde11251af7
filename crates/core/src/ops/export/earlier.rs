//! What earlier exports have left in a folder.

use std::collections::BTreeSet;

use runlake_formats::id::Id;
use runlake_store::storage::{JOURNAL, MANIFEST, Storage};
use runlake_store::{ErrorKind, Result};
use serde::de::DeserializeOwned;

use super::sweep::tables_with_our_files;
use crate::manifest::{self, Journal, Manifest, TableManifest};

pub(super) struct Earlier {
    /// That of the last export that ended.
    pub(super) manifest: Option<Manifest>,
    /// That of those that were interrupted since.
    pub(super) journal: Option<Journal>,
    /// As in the manifest.
    pub(super) forgotten: BTreeSet<String>,
}

impl Earlier {
    /// With `may_start_over`, a file that cannot be read counts as absent.
    pub(super) fn read(storage: &dyn Storage, may_start_over: bool) -> Result<Self> {
        let manifest: Option<Manifest> = read(storage, MANIFEST, may_start_over)?;
        let journal: Option<Journal> = read(storage, JOURNAL, may_start_over)?;
        let forgotten = match &manifest {
            Some(manifest) => manifest.forgotten.clone(),
            None => tables_with_our_files(storage)?,
        };
        Ok(Self {
            manifest,
            journal,
            forgotten,
        })
    }

    pub(super) fn table(&self, name: &str) -> Option<&TableManifest> {
        self.manifest.as_ref()?.tables.get(name)
    }

    /// Whether any of it came from another store than `origin`.
    pub(super) fn is_foreign(&self, origin: Id) -> bool {
        self.manifest
            .as_ref()
            .is_some_and(|manifest| manifest.origin != origin)
            || self
                .journal
                .as_ref()
                .is_some_and(|journal| journal.origin != origin)
    }

    /// `None` if the folder has no export yet.
    pub(super) fn is_delta(&self) -> Option<bool> {
        let finished = self.manifest.as_ref().map(|manifest| manifest.delta);
        finished.or(self.journal.as_ref().map(|journal| journal.delta))
    }
}

fn read<T: DeserializeOwned>(
    storage: &dyn Storage,
    name: &str,
    may_start_over: bool,
) -> Result<Option<T>> {
    match manifest::read(storage, name) {
        Err(error) if may_start_over && error.kind() == ErrorKind::Damaged => Ok(None),
        outcome => outcome,
    }
}
