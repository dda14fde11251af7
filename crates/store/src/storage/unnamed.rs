//! Temporary files that have no name. The system frees them however the process ends, so no text stays behind.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Mutex;

use bytes::Bytes;

use crate::sync::lock;
use crate::{Error, Result};

/// A file in the temporary folder that only grows. Any number of threads may append to it and read it.
#[derive(Debug)]
pub struct UnnamedFile {
    file: File,
    length: Mutex<u64>,
}

fn failed(action: &str, error: io::Error) -> Error {
    let place = format!("a temporary file in {}", std::env::temp_dir().display());
    Error::io(action, place, error).with_kind(crate::ErrorKind::Unavailable)
}

impl UnnamedFile {
    pub fn new() -> Result<Self> {
        Ok(Self {
            file: tempfile::tempfile().map_err(|error| failed("create", error))?,
            length: Mutex::new(0),
        })
    }

    pub fn length(&self) -> u64 {
        *lock(&self.length)
    }

    /// Returns where `parts` lie in the file.
    pub fn append(&self, parts: &[impl AsRef<[u8]>]) -> Result<Range<u64>> {
        let mut length = lock(&self.length);
        let start = *length;
        let write = || {
            let mut file = &self.file;
            // A write that failed may have left the position anywhere.
            file.seek(SeekFrom::Start(start))?;
            for part in parts {
                file.write_all(part.as_ref())?;
            }
            file.stream_position()
        };
        *length = write().map_err(|error| failed("write", error))?;
        Ok(start..*length)
    }

    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.read_at(&mut bytes, range.start)
            .map_err(|error| failed("read", error))?;
        Ok(bytes.into())
    }

    /// The child of a fork shares the file's position with its parent, so a read must not move it.
    #[cfg(unix)]
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        std::os::unix::fs::FileExt::read_exact_at(&self.file, buffer, offset)
    }

    #[cfg(not(unix))]
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let _appending = lock(&self.length);
        let mut file = &self.file;
        file.seek(SeekFrom::Start(offset))?;
        io::Read::read_exact(&mut file, buffer)
    }
}

impl Write for &UnnamedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.append(&[bytes]).map_err(io::Error::other)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
