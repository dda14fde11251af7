//! Writing the files of a table.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufWriter, Write};
use std::sync::Mutex;

use rayon::prelude::*;
use runlake_store::join::Joiner;
use runlake_store::portable::{self, Rows};
use runlake_store::storage::{Scratch, Storage};
use runlake_store::sync::{cores, lock};
use runlake_store::{Error, Result};
use sha2::{Digest, Sha256};

use super::partition::{Layout, folder};
use super::plan::Unit;
use super::renewal::Tranche;
use crate::manifest::{self, COSTS, FileEntry};

/// A file is closed once it has this size.
const LARGEST_FILE: usize = 128 << 20;
/// The rows that one thread holds, over all partitions, before it writes the largest as a row group.
const BUFFER_BYTES: usize = 32 << 20;
/// How many files are open at once.
const OPEN_FILES: usize = 128;

/// The hidden table of costs is Parquet too, and must not be found by a reader that looks for all such files.
fn ending(table: &str) -> &'static str {
    if table == COSTS { ".costs" } else { ".parquet" }
}

pub(super) fn is_our_file(table: &str, name: &str) -> bool {
    name.strip_prefix("runlake-")
        .and_then(|name| name.strip_suffix(ending(table)))
        .is_some_and(|number| number.parse::<u32>().is_ok())
}

pub(super) struct TableWriter<'a> {
    layout: &'a Layout,
    storage: &'a dyn Storage,
    units: &'a [Unit],
    /// The paths that are in use. A new file takes the first that is free, and replaces what lies there at once.
    taken: Mutex<BTreeSet<String>>,
}

impl<'a> TableWriter<'a> {
    pub(super) fn new(
        layout: &'a Layout,
        storage: &'a dyn Storage,
        units: &'a [Unit],
        kept: &[FileEntry],
    ) -> Self {
        let taken = Mutex::new(kept.iter().map(|file| file.path.clone()).collect());
        Self {
            layout,
            storage,
            units,
            taken,
        }
    }

    pub(super) fn write(&self, tranches: &[Tranche]) -> Result<Vec<FileEntry>> {
        let at_once = tranches.len().clamp(1, cores());
        let write = |tranche: &Tranche| {
            let partitions = Vec::from_iter(tranche);
            let rounds = partitions.chunks(OPEN_FILES.div_ceil(at_once));
            let files: Result<Vec<_>> = rounds
                .map(|open| self.write_partitions(open, cores() / at_once))
                .collect();
            Ok(files?.concat())
        };
        let files: Result<Vec<_>> = tranches.par_iter().map(write).collect();
        Ok(files?.concat())
    }

    /// Each of `partitions` comes with the places of its units.
    fn write_partitions(
        &self,
        partitions: &[(&String, &Vec<usize>)],
        threads: usize,
    ) -> Result<Vec<FileEntry>> {
        let mut writers = BTreeMap::new();
        for &(partition, places) in partitions {
            let writer = Mutex::new(PartitionWriter::new(self, partition, places));
            writers.insert(partition.as_str(), (places, writer));
        }
        let places: BTreeSet<usize> = partitions
            .iter()
            .flat_map(|(_, places)| *places)
            .copied()
            .collect();
        let mut sources = Vec::new();
        for place in places {
            sources.push((place, (self.units[place].open)()?));
        }
        let groups = sources.iter().flat_map(|(place, source)| {
            source
                .row_groups()
                .map(move |group| (*place, source, group))
        });
        let groups = Vec::from_iter(groups);
        let flush = |partition: &str, all: &[Rows]| {
            let encoded = portable::encode(&self.layout.schema, all)?;
            lock(&writers[partition].1).append(&encoded, all.iter().map(Rows::count).sum())
        };
        // Each thread takes neighbouring groups, so that rows stay near their neighbours.
        groups
            .par_chunks(groups.len().div_ceil(threads).max(1))
            .try_for_each(|groups| {
                let mut buffers = Buffers::default();
                for (place, source, group) in groups {
                    let is_wanted = |partition: &str| {
                        writers
                            .get(partition)
                            .is_some_and(|(places, _)| places.contains(place))
                    };
                    self.layout
                        .for_each_rows(source, *group, is_wanted, |partition, rows| {
                            buffers.add(partition.into(), rows);
                            buffers.drain_to(BUFFER_BYTES, flush)
                        })?;
                }
                buffers.drain_to(0, flush)
            })?;
        let files: Result<Vec<_>> = writers
            .par_iter()
            .map(|(_, (_, writer))| lock(writer).finish())
            .collect();
        Ok(files?.concat())
    }

    fn free_path(&self, partition: &str) -> String {
        let folder = folder(&self.layout.name, partition);
        let mut taken = lock(&self.taken);
        let ending = ending(&self.layout.name);
        let mut paths = (0_u32..).map(|number| format!("{folder}/runlake-{number:05}{ending}"));
        paths
            .find(|path| taken.insert(path.clone()))
            .unwrap_or_default()
    }
}

/// Rows by partition, each lot with its size.
#[derive(Default)]
struct Buffers(BTreeMap<String, (usize, Vec<Rows>)>);

impl Buffers {
    fn add(&mut self, partition: String, rows: Rows) {
        let (bytes, all) = self.0.entry(partition).or_default();
        *bytes += rows.decoded_bytes().max(1);
        all.push(rows);
    }

    /// Flushes the largest until at most `bytes` are left.
    fn drain_to(
        &mut self,
        bytes: usize,
        flush: impl Fn(&str, &[Rows]) -> Result<()>,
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
}

impl Write for Measured {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.scratch.file.write(bytes)?;
        self.hasher.update(&bytes[..length]);
        self.bytes += length as u64;
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.scratch.file.flush()
    }
}

/// The files of one tranche in one partition.
struct PartitionWriter<'a> {
    table: &'a TableWriter<'a>,
    partition: String,
    sources: Vec<String>,
    open: Option<(Joiner<BufWriter<Measured>>, usize)>,
    done: Vec<FileEntry>,
}

impl<'a> PartitionWriter<'a> {
    fn new(table: &'a TableWriter<'a>, partition: &str, places: &[usize]) -> Self {
        let name = |place: &usize| table.units[*place].name.clone().unwrap_or_default();
        Self {
            table,
            partition: partition.into(),
            sources: places.iter().map(name).collect(),
            open: None,
            done: Vec::new(),
        }
    }

    fn append(&mut self, encoded: &bytes::Bytes, rows: usize) -> Result<()> {
        let (joiner, rows) = match self.open.take() {
            Some((mut joiner, before)) => {
                joiner.append(encoded).map(|()| (joiner, before + rows))?
            }
            None => {
                let file = Measured {
                    scratch: self.table.storage.scratch()?,
                    bytes: 0,
                    hasher: Sha256::new(),
                };
                (
                    Joiner::new(BufWriter::with_capacity(256 << 10, file), encoded)?,
                    rows,
                )
            }
        };
        if joiner.bytes_written() >= LARGEST_FILE {
            return self.close(joiner, rows);
        }
        self.open = Some((joiner, rows));
        Ok(())
    }

    fn close(&mut self, joiner: Joiner<BufWriter<Measured>>, rows: usize) -> Result<()> {
        let storage = self.table.storage;
        let path = self.table.free_path(&self.partition);
        let written = joiner.finish()?.into_inner();
        let Measured {
            scratch,
            bytes,
            hasher,
        } = written
            .map_err(|error| Error::io("write", storage.locate(&path), error.into_error()))?;
        storage.install(&path, scratch)?;
        self.done.push(FileEntry {
            path,
            partition: self.partition.clone(),
            rows: rows as u64,
            bytes,
            sha256: manifest::hex(hasher),
            sources: self.sources.clone(),
        });
        Ok(())
    }

    fn finish(&mut self) -> Result<Vec<FileEntry>> {
        // An empty table still shows its schema.
        if self.open.is_none() && self.done.is_empty() {
            self.append(&portable::encode(&self.table.layout.schema, &[])?, 0)?;
        }
        if let Some((joiner, rows)) = self.open.take() {
            self.close(joiner, rows)?;
        }
        Ok(std::mem::take(&mut self.done))
    }
}
