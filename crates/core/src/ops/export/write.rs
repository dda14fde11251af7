//! Writing the files of a table.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use rayon::prelude::*;
use runlake_formats::id::Id;
use runlake_store::portable::{RowGroup, Rows};
use runlake_store::storage::{Scratch, Storage};
use runlake_store::sync::{cores, lock};
use runlake_store::{Error, Result};

use super::file::{BUFFER_BYTES, Buffers, OPEN_FILES, OpenFile};
use super::partition::{Layout, folder};
use super::plan::{Unit, UnitRows};
use super::renewal::Tranche;
use crate::manifest::{COSTS, Contents, FileEntry};

/// The hidden table of costs is Parquet too, and must not be found by a reader that looks for all such files.
fn ending(table: &str) -> &'static str {
    if table == COSTS { ".costs" } else { ".parquet" }
}

pub(super) fn is_our_file(table: &str, name: &str) -> bool {
    name.strip_prefix("runlake-")
        .and_then(|name| name.strip_suffix(ending(table)))
        .is_some_and(|stem| stem.parse::<u32>().is_ok() || Id::parse(stem).is_some())
}

/// How new files are named.
pub(super) enum Naming {
    /// By the first number whose path is not among these. The file replaces what lies there at once.
    FirstFree(Mutex<BTreeSet<String>>),
    /// No name is ever used twice.
    Random,
}

impl Naming {
    pub(super) fn first_free(kept: &[FileEntry]) -> Self {
        Self::FirstFree(Mutex::new(
            kept.iter().map(|file| file.path.clone()).collect(),
        ))
    }

    fn next_path(&self, table: &str, partition: &str) -> String {
        let path = |stem: String| {
            format!(
                "{}/runlake-{stem}{}",
                folder(table, partition),
                ending(table)
            )
        };
        match self {
            Self::FirstFree(taken) => {
                let mut taken = lock(taken);
                let mut paths = (0_u32..).map(|number| path(format!("{number:05}")));
                paths
                    .find(|path| taken.insert(path.clone()))
                    .unwrap_or_default()
            }
            Self::Random => path(Id::random().to_string()),
        }
    }
}

pub(super) struct TableWriter<'a> {
    layout: &'a Layout,
    storage: &'a dyn Storage,
    units: &'a [Unit],
    /// For each unit, what its rows have brought so far, if that is to be worked out.
    contents: Vec<Option<Mutex<Contents>>>,
    naming: Naming,
}

impl<'a> TableWriter<'a> {
    /// With `sums_contents`, it works out what the rows of the compared units bring while it writes them.
    pub(super) fn new(
        layout: &'a Layout,
        storage: &'a dyn Storage,
        units: &'a [Unit],
        naming: Naming,
        sums_contents: bool,
    ) -> Self {
        Self {
            layout,
            storage,
            units,
            contents: units
                .iter()
                .map(|unit| (sums_contents && unit.is_compared).then(Mutex::default))
                .collect(),
            naming,
        }
    }

    /// The places of the units whose contents it has worked out, each with those.
    pub(super) fn into_contents(self) -> impl Iterator<Item = (usize, Contents)> {
        let all = self.contents.into_iter().enumerate();
        all.filter_map(|(place, contents)| Some((place, std::mem::take(&mut *lock(&contents?)))))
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
            match &self.units[place].rows {
                UnitRows::ToRead(open) => sources.push((place, open()?)),
                UnitRows::Written { entry, file } => {
                    let file = lock(file)
                        .take()
                        .ok_or_else(|| Error::internal("a file is exported twice"))?;
                    let scratch = file
                        .open()
                        .map_err(|error| Error::io("write", self.storage.locate(""), error))?;
                    lock(&writers[entry.partition.as_str()].1).install(scratch, entry.clone())?;
                }
            }
        }
        let groups = sources.iter().flat_map(|(place, source)| {
            source
                .row_groups()
                .map(move |group| (*place, source, group))
        });
        let groups = Vec::from_iter(groups);
        let flush = |partition: &str, all: &[Rows]| {
            let group = RowGroup::encode(&self.layout.schema, all)?;
            lock(&writers[partition].1).append(group)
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
                    self.layout.for_each_rows(
                        source,
                        *group,
                        is_wanted,
                        self.contents[*place].as_ref(),
                        |partition, rows| {
                            buffers.add(partition.into(), rows);
                            buffers.drain_to(BUFFER_BYTES, flush)
                        },
                    )?;
                }
                buffers.drain_to(0, flush)
            })?;
        let files: Result<Vec<_>> = writers
            .par_iter()
            .map(|(_, (_, writer))| lock(writer).finish())
            .collect();
        Ok(files?.concat())
    }
}

/// The files of one tranche in one partition.
struct PartitionWriter<'a> {
    table: &'a TableWriter<'a>,
    partition: String,
    sources: Vec<String>,
    open: Option<OpenFile>,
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

    fn append(&mut self, group: RowGroup) -> Result<()> {
        let TableWriter {
            storage, layout, ..
        } = self.table;
        if let Some(full) = OpenFile::append(&mut self.open, group, *storage, &layout.schema)? {
            self.close(full)?;
        }
        Ok(())
    }

    fn close(&mut self, file: OpenFile) -> Result<()> {
        let (scratch, entry) = file.finish(&self.partition)?;
        self.install(scratch, entry)
    }

    /// Puts a finished file in its place.
    fn install(&mut self, scratch: Scratch, mut entry: FileEntry) -> Result<()> {
        entry.path = self
            .table
            .naming
            .next_path(&self.table.layout.name, &self.partition);
        entry.sources = self.sources.clone();
        self.table.storage.install(&entry.path, scratch)?;
        self.done.push(entry);
        Ok(())
    }

    fn finish(&mut self) -> Result<Vec<FileEntry>> {
        if let Some(file) = self.open.take() {
            self.close(file)?;
        }
        // An empty table still shows its schema.
        if self.done.is_empty() {
            self.close(OpenFile::new(
                self.table.storage,
                &self.table.layout.schema,
            )?)?;
        }
        Ok(std::mem::take(&mut self.done))
    }
}
