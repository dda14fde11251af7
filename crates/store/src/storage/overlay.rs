//! A storage as it would be after some changes, for a preview. The storage itself is only read.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::{Guard, Lock, Scratch, Storage, Temporary};
use crate::Result;

/// How much of the changes stays in memory. A preview leaves out `documents`, so this serves some gigabytes of input.
const MEMORY_BYTES: u64 = 256 << 20;

#[derive(Debug)]
pub(crate) struct Overlay {
    below: Arc<dyn Storage>,
    changes: Temporary,
}

impl Overlay {
    pub(crate) fn on(below: Arc<dyn Storage>) -> Self {
        Self {
            below,
            changes: Temporary::with_memory(MEMORY_BYTES),
        }
    }
}

impl Storage for Overlay {
    fn locate(&self, name: &str) -> String {
        self.below.locate(name)
    }

    fn is_local(&self) -> bool {
        self.below.is_local()
    }

    fn read(&self, name: &str, range: Option<Range<u64>>) -> Result<Option<Bytes>> {
        match self.changes.read(name, range.clone())? {
            Some(bytes) => Ok(Some(bytes)),
            None => self.below.read(name, range),
        }
    }

    fn write(&self, name: &str, parts: Vec<Bytes>) -> Result<()> {
        self.changes.write(name, parts)
    }

    fn settle(&self, _folder: &str) -> Result<()> {
        Ok(())
    }

    fn create(&self, name: &str, bytes: Bytes) -> Result<bool> {
        self.changes.create(name, bytes)
    }

    fn replace(&self, name: &str, bytes: Bytes, durable: bool) -> Result<()> {
        self.changes.replace(name, bytes, durable)
    }

    fn scratch(&self) -> Result<Scratch> {
        self.changes.scratch()
    }

    fn install(&self, name: &str, scratch: Scratch) -> Result<()> {
        self.changes.install(name, scratch)
    }

    /// Only the log is ever listed in a preview, and that has no changes.
    fn list(&self, folder: &str) -> Result<Vec<(String, u64)>> {
        self.below.list(folder)
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.changes.delete(name)
    }

    fn lock(&self, name: &str, lock: Lock) -> Option<Guard> {
        self.below.lock(name, lock)
    }
}
