//! A store's methods. Summaries go to Python as JSON.

use std::io::{Cursor, Read};
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, sync_channel};

use pyo3::prelude::*;
use runlake::{
    Api, DatasetOptions, DocumentStore, Error, FromPathsOptions, Parameter, Purpose, Result,
};
use runlake_core::source::discover;
use runlake_store::sync::with_own_threads;

use crate::conversations::Conversations;
use crate::options::{Export, Ingest, Range, Usage, Value};
use crate::rows::Rows;
use crate::work::{Control, exception};

/// The `source` of records that come from Python objects.
const SOURCE: &str = "python";

#[pyclass(frozen, module = "runlake._runlake")]
pub(crate) struct Store(DocumentStore);

fn json(summary: &impl serde::Serialize) -> Result<String> {
    serde_json::to_string(summary).map_err(Error::internal)
}

impl Store {
    fn with_limit(store: DocumentStore, memory_limit: Option<usize>) -> Self {
        Self(match memory_limit {
            Some(bytes) => store.with_memory_limit(bytes),
            None => store,
        })
    }

    fn controlled(&self) -> (DocumentStore, Control) {
        let control = Control::default();
        (
            self.0
                .clone()
                .with_cancellation(control.cancellation.clone()),
            control,
        )
    }

    fn for_ingest(
        &self,
        options: Ingest,
    ) -> PyResult<(DocumentStore, Control, runlake::IngestOptions)> {
        let (store, control) = self.controlled();
        let options = options.options().map_err(exception)?;
        let options = options.with_progress(control.progress());
        Ok((store, control, options))
    }
}

#[pymethods]
impl Store {
    /// With no location, a temporary store.
    #[new]
    fn new(
        py: Python,
        location: Option<PathBuf>,
        create: bool,
        memory_limit: Option<usize>,
    ) -> PyResult<Self> {
        let work = Control::default().block(move || match location {
            None => DocumentStore::temporary(),
            Some(location) if create => DocumentStore::open(location),
            Some(location) => DocumentStore::open_existing(location),
        });
        let store = work.map_err(exception)?.wait(py, None)?;
        Ok(Self::with_limit(store, memory_limit))
    }

    /// The name and the size of each file that `paths` lead to. `None` unless all are on a disk, and can be read again.
    #[staticmethod]
    fn file_sizes(py: Python, paths: Vec<PathBuf>) -> PyResult<Option<Vec<(String, u64)>>> {
        let work = Control::default().block(move || {
            if !paths.iter().all(|path| path.is_file() || path.is_dir()) {
                return Ok(None);
            }
            Ok(discover(&paths)?.file_sizes())
        });
        work.map_err(exception)?.wait(py, None)
    }

    /// A temporary store with only the `usage` of `paths`, and the summary.
    #[staticmethod]
    fn of_usage(
        py: Python,
        paths: Vec<PathBuf>,
        memory_limit: Option<usize>,
        progress: &Bound<PyAny>,
    ) -> PyResult<(Self, String)> {
        let control = Control::default();
        let mut options = FromPathsOptions::default()
            .with_tables(["usage"])
            .with_progress(control.progress())
            .with_cancellation(control.cancellation.clone());
        options.purpose = Purpose::Queries;
        let work = control.block(move || {
            let (store, summary) = DocumentStore::from_paths(&paths, &options)?;
            let store = store.with_cancellation(Default::default());
            Ok((Self::with_limit(store, memory_limit), json(&summary)?))
        });
        work.map_err(exception)?.wait(py, Some(progress))
    }

    /// Whether `query`, which may be the condition of a cost table, reads no other table than `usage`.
    fn reads_only_usage(&self, py: Python, query: String, is_condition: bool) -> PyResult<bool> {
        let store = self.0.clone();
        let work = Control::default().spawn(async move {
            let tables = if is_condition {
                store.tables_read_by_condition(&query).await?
            } else {
                store.tables_read_by(&query).await?
            };
            Ok(tables.iter().all(|table| *table == "usage"))
        });
        work.map_err(exception)?.wait(py, None)
    }

    fn location(&self) -> std::ffi::OsString {
        self.0.location().into()
    }

    fn ingest_paths(
        &self,
        py: Python,
        paths: Vec<PathBuf>,
        options: Ingest,
        progress: &Bound<PyAny>,
    ) -> PyResult<String> {
        let (store, control, options) = self.for_ingest(options)?;
        let work = control.block(move || json(&store.ingest(&paths, &options)?));
        work.map_err(exception)?.wait(py, Some(progress))
    }

    /// `chunks` yields JSON lines as bytes. It runs on the caller's thread, as its own sources may require.
    fn ingest_chunks(
        &self,
        py: Python,
        chunks: &Bound<PyAny>,
        options: Ingest,
        progress: &Bound<PyAny>,
    ) -> PyResult<String> {
        let (store, control, options) = self.for_ingest(options)?;
        let (sender, receiver) = sync_channel(2);
        let reader = Chunks {
            receiver,
            current: Cursor::default(),
        };
        let work = control.block(move || json(&store.ingest_reader(SOURCE, reader, &options)?));
        let work = work.map_err(exception)?;
        let feed = || -> PyResult<()> {
            for chunk in chunks.try_iter()? {
                let bytes = chunk?.extract::<&[u8]>()?.to_vec();
                if py.detach(|| sender.send(bytes)).is_err() {
                    break;
                }
                work.tick(py, Some(progress))?;
            }
            Ok(())
        };
        let fed = feed();
        drop(sender);
        // What an iterator gave before it failed may not be had again, so it is stored.
        let summary = work.wait(py, Some(progress));
        fed.and(summary)
    }

    fn sql(
        &self,
        py: Python,
        query: String,
        parameters: Vec<Option<Value>>,
        progress: &Bound<PyAny>,
    ) -> PyResult<Rows> {
        let store = self.0.clone();
        let parameters: Vec<Parameter> = parameters.into_iter().map(Parameter::from).collect();
        let work = Control::default()
            .spawn(async move { Rows::from_query(store.prepare(&query, parameters).await?).await });
        work.map_err(exception)?.wait(py, Some(progress))
    }

    /// The table, and its notes.
    fn usage(
        &self,
        py: Python,
        options: Usage,
        condition: Option<String>,
        progress: &Bound<PyAny>,
    ) -> PyResult<(Rows, Vec<String>)> {
        let (store, control) = self.controlled();
        let options = options.options().map_err(exception)?;
        let work = control.spawn(async move {
            let table = match condition {
                Some(condition) => store.usage_where(&condition, &options).await?,
                None => {
                    tokio::task::spawn_blocking(move || with_own_threads(|| store.usage(&options)))
                        .await??
                }
            };
            Ok((Rows::from_batch(table.to_batch()?), table.notes()))
        });
        work.map_err(exception)?.wait(py, Some(progress))
    }

    fn conversations(
        &self,
        py: Python,
        api: &str,
        condition: Option<String>,
        thinking: bool,
        harness: bool,
        progress: &Bound<PyAny>,
    ) -> PyResult<Conversations> {
        let (store, control) = self.controlled();
        let mut options = DatasetOptions::default()
            .with_api(api.parse::<Api>().map_err(exception)?)
            .with_thinking(thinking)
            .with_harness(harness);
        options.condition = condition;
        let work = control
            .spawn(async move { Ok(Conversations(store.conversations(&options).await?.into())) });
        work.map_err(exception)?.wait(py, Some(progress))
    }

    fn annotate(
        &self,
        py: Python,
        name: String,
        answers: Vec<(String, String)>,
        choices: Vec<String>,
    ) -> PyResult<String> {
        let (store, control) = self.controlled();
        let work = control.block(move || json(&store.add_annotations(&name, answers, &choices)?));
        work.map_err(exception)?.wait(py, None)
    }

    fn export(
        &self,
        py: Python,
        out: PathBuf,
        options: Export,
        progress: &Bound<PyAny>,
    ) -> PyResult<String> {
        let (store, control) = self.controlled();
        let options = options.options().map_err(exception)?;
        let work = control.spawn(async move { json(&store.export(out, &options).await?) });
        work.map_err(exception)?.wait(py, Some(progress))
    }

    fn export_as_arrow(
        &self,
        py: Python,
        key: String,
        range: Range,
        progress: &Bound<PyAny>,
    ) -> PyResult<Rows> {
        let (store, control) = self.controlled();
        let range = range.in_zone(None).map_err(exception)?;
        let work = control.spawn(async move {
            Rows::from_stream(store.export_as_arrow_stream(&key, range).await?).await
        });
        work.map_err(exception)?.wait(py, Some(progress))
    }
}

struct Chunks {
    receiver: Receiver<Vec<u8>>,
    current: Cursor<Vec<u8>>,
}

impl Read for Chunks {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        while self.current.position() == self.current.get_ref().len() as u64 {
            let Ok(chunk) = self.receiver.recv() else {
                return Ok(0);
            };
            self.current = Cursor::new(chunk);
        }
        self.current.read(buffer)
    }
}
