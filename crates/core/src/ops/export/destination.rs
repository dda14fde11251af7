//! The folder or prefix that an export goes to.

use std::path::Path;
use std::sync::Arc;

use runlake_store::storage::{self, Guard, Local, Lock, Storage};
use runlake_store::{Error, Result};

use super::mode;

#[derive(Debug, Clone)]
pub(super) struct Destination {
    pub(super) storage: Arc<dyn Storage>,
    /// The same, if its files are not for the owner only.
    pub(super) with_mode: Option<Arc<Local>>,
    lock: Option<Arc<Guard>>,
}

impl Destination {
    /// Writes nothing yet.
    pub(super) fn open(out: &Path, asked_mode: Option<u32>) -> Result<Self> {
        let mode = mode::choose(out, asked_mode)?;
        let with_mode = mode.map(|mode| Arc::new(Local::with_mode(out.into(), mode)));
        let storage = match &with_mode {
            Some(local) => local.clone(),
            None => storage::open(out)?,
        };
        Ok(Self {
            storage,
            with_mode,
            lock: None,
        })
    }

    /// Keeps other exports out until it is dropped, and removes the scratch files of those that were killed.
    pub(super) fn lock(&mut self) -> Result<()> {
        if self.lock.is_some() {
            return Ok(());
        }
        let storage = &*self.storage;
        // Makes the folder, so that it can be locked.
        drop(storage.scratch()?);
        self.lock = storage.lock("", Lock::Exclusive).map(Arc::new);
        if self.lock.is_none() && storage.is_local() {
            return Err(Error::unavailable(format!(
                "cannot lock {} against another export; its disk has no file locks",
                storage.locate("")
            )));
        }
        for (name, _) in storage.list("")? {
            if Local::is_scratch(&name) {
                storage.delete(&name)?;
            }
        }
        Ok(())
    }
}
