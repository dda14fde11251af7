//! Filling one file of an export, and holding rows until there are enough for a row group.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};

use arrow::datatypes::SchemaRef;
use runlake_store::portable::{RowGroup, Rows, Writer};
use runlake_store::storage::{Scratch, Storage};
use runlake_store::{Error, Result};
use sha2::{Digest, Sha256};

use crate::manifest::{self, FileEntry};

/// A file is closed once it has this size.
const LARGEST_FILE: usize = 128 << 20;
/// The rows that one thread holds, over all partitions, before it writes the largest as a row group.
pub(super) const BUFFER_BYTES: usize = 32 << 20;
/// How many files are open at once.
pub(super) const OPEN_FILES: usize = 128;

/// Rows by partition, each lot with its size.
#[derive(Default)]
pub(super) struct Buffers(BTreeMap<String, (usize, Vec<Rows>)>);

impl Buffers {
    pub(super) fn add(&mut self, partition: String, rows: Rows) {
        let (bytes, all) = self.0.entry(partition).or_default();
        *bytes += rows.decoded_bytes().max(1);
        all.push(rows);
    }

    /// Flushes the largest until at most `bytes` are left.
    pub(super) fn drain_to(
        &mut self,
        bytes: usize,
        mut flush: impl FnMut(&str, &[Rows]) -> Result<()>,
    ) -> Result<()> {
        while self.0.values().map(|(bytes, _)| bytes).sum::<usize>() > bytes
            && let Some((partition, buffer)) =
                self.0.iter_mut().max_by_key(|(_, (bytes, _))| *bytes)
        {
            flush(partition, &std::mem::take(buffer).1)?;
        }
        Ok(())
    }
}

/// A scratch file, with the length and checksum of what is written to it.
struct Measured {
    scratch: Scratch,
    bytes: u64,
    hasher: Sha256,
    /// The destination, which the Parquet writer would not name in an error.
    place: String,
}

impl Write for Measured {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.scratch.write(bytes).map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("cannot write a file for {}: {error}", self.place),
            )
        })?;
        self.hasher.update(&bytes[..length]);
        self.bytes += length as u64;
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.scratch.flush()
    }
}

pub(super) struct OpenFile {
    writer: Writer<BufWriter<Measured>>,
    rows: u64,
}

impl OpenFile {
    pub(super) fn new(storage: &dyn Storage, schema: &SchemaRef) -> Result<Self> {
        let file = Measured {
            scratch: storage.scratch()?,
            bytes: 0,
            hasher: Sha256::new(),
            place: storage.locate(""),
        };
        Ok(Self {
            writer: Writer::new(BufWriter::with_capacity(256 << 10, file), schema)?,
            rows: 0,
        })
    }

    /// Appends `group` to the file that is `open`, or else to a new one. Returns the file if it is full then, and
    /// otherwise leaves it open.
    pub(super) fn append(
        open: &mut Option<Self>,
        group: RowGroup,
        storage: &dyn Storage,
        schema: &SchemaRef,
    ) -> Result<Option<Self>> {
        let file = match open {
            Some(file) => file,
            None => open.insert(Self::new(storage, schema)?),
        };
        file.rows += group.count() as u64;
        file.writer.append(group)?;
        Ok(open.take_if(|file| file.writer.bytes_written() >= LARGEST_FILE))
    }

    /// The file, and its entry in the manifest, which has no path and no sources yet.
    pub(super) fn finish(self, partition: &str) -> Result<(Scratch, FileEntry)> {
        let written = self.writer.finish()?.into_inner();
        let file = written.map_err(|error| Error::unavailable(error.error()))?;
        let entry = FileEntry {
            path: String::new(),
            partition: partition.into(),
            rows: self.rows,
            bytes: file.bytes,
            sha256: manifest::hex(file.hasher),
            sources: Vec::new(),
        };
        Ok((file.scratch, entry))
    }
}
