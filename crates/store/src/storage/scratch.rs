//! Local files that are filled before they become one of a storage's.

use std::fs::File;
use std::io;
use std::ops::Range;

use tempfile::TempPath;

use super::system;

pub struct Scratch {
    pub file: File,
    /// Where it lies, if it has a name. That goes when this is dropped.
    pub(super) path: Option<TempPath>,
}

impl Scratch {
    /// The same file without its name, so that nothing stays of it if the process is killed. Installing it takes a copy.
    #[must_use]
    pub fn unnamed(self) -> Self {
        Self {
            file: self.file,
            path: None,
        }
    }

    /// Says that `range` is written for good. One that has a name is on the disk where it will stay, and can go there now.
    pub fn note_written(&self, range: Range<u64>) {
        if self.path.is_some() {
            system::start_writing(&self.file, range);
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
        Ok(Scratch {
            file: File::options().read(true).write(true).open(&self.0)?,
            path: Some(self.0),
        })
    }
}
