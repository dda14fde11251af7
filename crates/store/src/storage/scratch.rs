//! Local files that are filled before they become one of a storage's.

use std::fs::File;
use std::io::{self, Write};

use tempfile::TempPath;

use super::system;

/// The drive is given so much of a file at a time, while the rest is still being made.
const STRETCH_BYTES: u64 = 4 << 20;
/// Only so much of the end of a file stays in the system's cache, so that a large one reuses its own memory.
const CACHED_BYTES: u64 = 32 << 20;

pub struct Scratch {
    pub(super) file: File,
    /// Where it lies, if it has a name. That goes when this is dropped.
    pub(super) path: Option<TempPath>,
    is_in_place: bool,
    written: u64,
}

impl Write for Scratch {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.file.write(bytes)?;
        let whole_stretches = |bytes| bytes / STRETCH_BYTES * STRETCH_BYTES;
        let start = whole_stretches(self.written);
        self.written += length as u64;
        if self.is_in_place {
            let end = whole_stretches(self.written);
            system::start_writing(&self.file, start..end);
            system::release(
                &self.file,
                start.saturating_sub(CACHED_BYTES)..end.saturating_sub(CACHED_BYTES),
            );
        }
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Scratch {
    /// One that waits in the system's temporary folder.
    pub(super) fn elsewhere(file: File) -> Self {
        Self {
            file,
            path: None,
            is_in_place: false,
            written: 0,
        }
    }

    /// One that is on the disk where it will stay.
    pub(super) fn in_place(file: File, path: Option<TempPath>) -> Self {
        Self {
            file,
            path,
            is_in_place: true,
            written: 0,
        }
    }

    /// For one that has a name, and has to wait. A process can have only so many files open.
    pub fn close(self) -> io::Result<ClosedScratch> {
        // Only the handle that wrote it is sure to learn of a failure.
        system::sync(&self.file)?;
        let path = self.path.ok_or(io::ErrorKind::Unsupported)?;
        Ok(ClosedScratch(path))
    }
}

/// The file goes when this is dropped.
pub struct ClosedScratch(TempPath);

impl ClosedScratch {
    pub fn open(self) -> io::Result<Scratch> {
        let file = File::options().read(true).write(true).open(&self.0)?;
        Ok(Scratch::in_place(file, Some(self.0)))
    }
}
