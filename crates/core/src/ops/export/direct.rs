//! Writing the files of `documents` while the inputs are read, for an export that is made from files.
//!
//! A document is final as soon as it is known to be no repeat, and documents are nearly all of an export's bytes. So the
//! workers compress them in the form of the export, and no store ever has them. The files wait as scratch files in the
//! destination, since the export may still be refused. It puts them in their places along with the other tables.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Mutex;

use runlake_formats::id::Id;
use runlake_formats::rows::Document;
use runlake_store::portable::{RowGroup, Rows};
use runlake_store::schema::Table;
use runlake_store::storage::as_url;
use runlake_store::sync::lock;
use runlake_store::{Error, Result, View};

use super::destination::Destination;
use super::file::{BUFFER_BYTES, Buffers, OPEN_FILES, OpenFile};
use super::partition::Layout;
use super::plan::{Planned, Unit, UnitRows};
use super::{ExportOptions, Partitioning, plan};

use crate::write::chunk::DocumentWriter;

pub struct DirectExport {
    destination: Destination,
    layout: Layout,
    files: Mutex<Files>,
}

#[derive(Default)]
struct Files {
    buffers: Buffers,
    /// By partition.
    open: BTreeMap<String, OpenFile>,
    finished: Vec<Unit>,
}

impl DirectExport {
    /// Locks `out`. `None` if the export has no `documents`, or needs a store that has them. `view` has the settings.
    pub fn begin(view: &View, out: &Path, options: &ExportOptions) -> Result<Option<Self>> {
        let names = plan::names(view, options)?;
        let tables = Option::<Vec<Table>>::from_iter(names.iter().map(|name| Table::named(name)));
        // Views and queries may read the documents, and the export of one key narrows the label maps by them.
        let stands_alone = tables
            .as_ref()
            .is_some_and(|tables| tables.contains(&Table::Documents))
            && options.queries.is_empty()
            && options.key.is_none();
        // Logs come in any order of time, so by day too many files would be open. Those for a bucket cannot be closed.
        let can_wait = options.partition != Partitioning::Day && as_url(out).is_none();
        let table = Table::Documents;
        let layout = match plan::layout(table.name(), &table.schema(), options) {
            Ok(layout) if stands_alone && can_wait => layout,
            _ => return Ok(None),
        };
        // Before the folder is made, and any file is read.
        let schemas = tables
            .iter()
            .flatten()
            .map(|table| (table.name().into(), table.schema()));
        plan::check_columns(&Vec::from_iter(schemas), options)?;
        let mut destination = Destination::open(out, options.mode)?;
        destination.lock(view)?;
        Ok(Some(Self {
            destination,
            layout,
            files: Mutex::default(),
        }))
    }

    /// Writes the rest, once all inputs are read.
    pub(crate) fn finish(self) -> Result<WrittenDocuments> {
        self.write_buffers(0)?;
        let mut files = std::mem::take(&mut *lock(&self.files));
        for (partition, file) in files.open {
            files.finished.push(self.close(file, &partition)?);
        }
        Ok(WrittenDocuments {
            destination: self.destination,
            units: files.finished,
        })
    }

    /// Until they hold at most `bytes`.
    fn write_buffers(&self, bytes: usize) -> Result<()> {
        let Files {
            buffers,
            open,
            finished,
        } = &mut *lock(&self.files);
        let schema = &self.layout.schema;
        buffers.drain_to(bytes, |partition, all| {
            let mut file = open.remove(partition);
            let group = RowGroup::encode(schema, all)?;
            let mut done = OpenFile::append(&mut file, group, &*self.destination.storage, schema)?;
            if open.len() == OPEN_FILES {
                done = done.or(file.take());
            }
            open.extend(file.map(|file| (partition.into(), file)));
            if let Some(done) = done {
                finished.push(self.close(done, partition)?);
            }
            Ok(())
        })
    }

    fn close(&self, file: OpenFile, partition: &str) -> Result<Unit> {
        let (scratch, entry) = file.finish(partition)?;
        let failed = |error| Error::io("write", self.destination.storage.locate(""), error);
        let file = Mutex::new(Some(scratch.close().map_err(failed)?));
        Ok(Unit {
            // No later export has a unit of this name, so none keeps the file.
            name: Some(Id::random().to_string()),
            bytes: entry.bytes,
            is_compared: false,
            rows: UnitRows::Written { entry, file },
        })
    }
}

impl DocumentWriter for DirectExport {
    fn encode(&self, documents: &[Document]) -> Result<Vec<(String, Rows)>> {
        self.layout.divide(documents)
    }

    fn write(&self, partition: String, rows: Rows) -> Result<()> {
        lock(&self.files).buffers.add(partition, rows);
        self.write_buffers(BUFFER_BYTES)
    }
}

/// The files of `documents`, which go unless an export takes them. Until then their destination stays locked.
pub(crate) struct WrittenDocuments {
    destination: Destination,
    units: Vec<Unit>,
}

impl std::fmt::Debug for WrittenDocuments {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.destination.fmt(f)
    }
}

impl WrittenDocuments {
    /// Makes them the units of `documents`, and returns where they lie.
    pub(super) fn add_to(self, planned: &mut [Planned]) -> Destination {
        let mut tables = planned.iter_mut();
        if let Some(documents) = tables.find(|table| table.layout.name == Table::Documents.name()) {
            documents.units = self.units;
        }
        self.destination
    }
}
