//! The folder or prefix that an export goes to.

use std::path::Path;
use std::sync::Arc;

use runlake_store::storage::{self, Bucket, Guard, Local, Lock, Storage};
use runlake_store::{Error, Result, View};

use super::mode;

#[derive(Debug, Clone)]
pub(super) struct Destination {
    pub(super) storage: Arc<dyn Storage>,
    /// The same, if its files are not for the owner only.
    pub(super) with_mode: Option<Arc<Local>>,
    /// Kept only so that the folder stays locked. A bucket's lease is a part of its `storage`.
    _guard: Option<Arc<Guard>>,
    is_locked: bool,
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
            _guard: None,
            is_locked: false,
        })
    }

    pub(super) fn is_locked(&self) -> bool {
        self.is_locked
    }

    /// Waits for other exports, and keeps them out until it is dropped. `view` can cancel the wait for a bucket.
    pub(super) fn lock(&mut self, view: &View) -> Result<()> {
        if self.is_locked {
            return Ok(());
        }
        if self.storage.is_local() {
            self.lock_folder()?;
        } else {
            let may_wait = || view.files.check_cancellation();
            self.storage = Arc::new(Bucket::leased(&self.storage.locate(""), may_wait)?);
        }
        self.is_locked = true;
        Ok(())
    }

    /// It also removes the scratch files of exports that were killed.
    fn lock_folder(&mut self) -> Result<()> {
        let storage = &*self.storage;
        // Makes the folder, so that it can be locked.
        drop(storage.scratch()?);
        let Some(guard) = storage.lock("", Lock::Exclusive) else {
            return Err(Error::unavailable(format!(
                "cannot lock {} against another export; its disk has no file locks",
                storage.locate("")
            )));
        };
        self._guard = Some(Arc::new(guard));
        for (name, _) in storage.list("")? {
            if Local::is_scratch(&name) {
                storage.delete(&name)?;
            }
        }
        Ok(())
    }
}
