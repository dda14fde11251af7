//! A result, which any number of readers take through the Arrow C stream interface.
//!
//! A small result is held whole. Of a large one the start is held; its first reader goes on from there, and later ones
//! run the query again on the same commit.

use std::sync::Mutex;
use std::thread::ThreadId;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::ffi::FFI_ArrowSchema;
use arrow::ffi_stream::FFI_ArrowArrayStream;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use runlake::{BatchStream, Query, Result};
use runlake_store::sync::{leave_to_parent, lock};

use crate::work::{Control, exception, runtime};

/// How much of a query's result is fetched at once.
const HELD_BYTES: usize = 16 << 20;
const FEW_ROWS: usize = 256;

/// A query that is under way, and the process whose threads run it.
#[derive(Default)]
struct Running(Option<(u32, BatchStream)>);

impl Running {
    fn new(stream: BatchStream) -> Self {
        Self(Some((std::process::id(), stream)))
    }

    fn take(&mut self) -> Option<BatchStream> {
        leave_to_parent(&mut self.0);
        self.0.take().map(|(_, stream)| stream)
    }
}

impl Drop for Running {
    /// Taking a deep plan apart needs as much stack as making it.
    fn drop(&mut self) {
        if let Some(stream) = self.take()
            && let Ok(runtime) = runtime()
        {
            runtime.spawn(async move { drop(stream) });
        }
    }
}

#[pyclass(frozen, module = "runlake._runlake")]
pub(crate) struct Rows {
    schema: SchemaRef,
    held: Vec<RecordBatch>,
    /// If there may be more than is held.
    query: Option<Query>,
    rest: Mutex<Running>,
}

/// The next batch. Small ones are joined, since a reader pays for each.
async fn next_batch(stream: &mut BatchStream) -> Result<Option<RecordBatch>> {
    let mut batches = Vec::new();
    let mut rows = 0;
    while rows < FEW_ROWS
        && let Some(batch) = stream.next_batch().await?
    {
        rows += batch.num_rows();
        batches.push(batch);
    }
    if batches.len() > 1 {
        return Ok(Some(arrow::compute::concat_batches(
            &stream.schema(),
            &batches,
        )?));
    }
    Ok(batches.pop())
}

/// Adds batches to `held` until it has `bytes` more. Returns whether the stream has ended.
async fn fetch(
    stream: &mut BatchStream,
    held: &mut Vec<RecordBatch>,
    mut bytes: usize,
) -> Result<bool> {
    while bytes > 0 {
        let Some(batch) = next_batch(stream).await? else {
            return Ok(true);
        };
        bytes = bytes.saturating_sub(batch.get_array_memory_size());
        held.push(batch);
    }
    Ok(false)
}

impl Rows {
    fn whole(schema: SchemaRef, held: Vec<RecordBatch>) -> Self {
        Self {
            schema,
            held,
            query: None,
            rest: Mutex::default(),
        }
    }

    pub(crate) fn from_batch(batch: RecordBatch) -> Self {
        Self::whole(batch.schema(), vec![batch])
    }

    pub(crate) async fn from_stream(mut stream: BatchStream) -> Result<Self> {
        let mut rows = Self::whole(stream.schema(), Vec::new());
        fetch(&mut stream, &mut rows.held, usize::MAX).await?;
        Ok(rows)
    }

    pub(crate) async fn from_query(query: Query) -> Result<Self> {
        let mut stream = query.run().await?;
        let mut rows = Self::whole(stream.schema(), Vec::new());
        if !fetch(&mut stream, &mut rows.held, HELD_BYTES).await? {
            rows.query = Some(query);
            rows.rest = Mutex::new(Running::new(stream));
        }
        Ok(rows)
    }

    /// The batches that a new reader starts with, and the stream of the others.
    fn start(&self, py: Python) -> PyResult<(Vec<RecordBatch>, Running)> {
        let rest = lock(&self.rest).take();
        match (self.query.clone(), rest) {
            (None, _) => Ok((self.held.clone(), Running::default())),
            (_, Some(rest)) => Ok((self.held.clone(), Running::new(rest))),
            (Some(query), None) => {
                let work =
                    Control::default().spawn(async move { query.run().await.map(Running::new) });
                Ok((Vec::new(), work.map_err(exception)?.wait(py, None)?))
            }
        }
    }
}

#[pymethods]
impl Rows {
    fn columns(&self) -> Vec<String> {
        self.schema
            .fields()
            .iter()
            .map(|field| field.name().clone())
            .collect()
    }

    /// The number of rows, if all are held.
    fn count(&self) -> Option<usize> {
        self.query
            .is_none()
            .then(|| self.held.iter().map(RecordBatch::num_rows).sum())
    }

    /// The first rows, as text.
    fn preview(&self, count: usize) -> PyResult<Vec<Vec<String>>> {
        let options = FormatOptions::default();
        let rows = self
            .held
            .iter()
            .flat_map(|batch| (0..batch.num_rows()).map(move |row| (batch, row)));
        let texts = rows.take(count).map(|(batch, row)| {
            let columns = batch.columns().iter();
            columns
                .map(|column| {
                    Ok(ArrayFormatter::try_new(column, &options)?
                        .value(row)
                        .to_string())
                })
                .collect()
        });
        texts.collect::<Result<_>>().map_err(exception)
    }

    /// The same rows, all held.
    fn collect(&self, py: Python, progress: &Bound<PyAny>) -> PyResult<Self> {
        let (held, mut rest) = self.start(py)?;
        let mut rows = Self::whole(self.schema.clone(), held);
        let Some(mut stream) = rest.take() else {
            return Ok(rows);
        };
        let work = Control::default().spawn(async move {
            fetch(&mut stream, &mut rows.held, usize::MAX).await?;
            Ok(rows)
        });
        work.map_err(exception)?.wait(py, Some(progress))
    }

    fn schema<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let schema =
            FFI_ArrowSchema::try_from(&*self.schema).map_err(|error| exception(error.into()))?;
        PyCapsule::new_with_value(py, schema, c"arrow_schema")
    }

    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let (held, rest) = self.start(py)?;
        let reader = Reader {
            schema: self.schema.clone(),
            held: held.into_iter(),
            rest,
            caller: std::thread::current().id(),
        };
        PyCapsule::new_with_value(
            py,
            FFI_ArrowArrayStream::new(Box::new(reader)),
            c"arrow_array_stream",
        )
    }
}

struct Reader {
    schema: SchemaRef,
    held: std::vec::IntoIter<RecordBatch>,
    rest: Running,
    /// Only this thread may take the GIL: a library's workers could wait for it while their caller holds it.
    caller: ThreadId,
}

impl Reader {
    fn fetch(&mut self, mut stream: BatchStream) -> Result<Option<RecordBatch>, String> {
        let work = Control::default()
            .spawn(async move { Ok((next_batch(&mut stream).await?, Running::new(stream))) });
        let work = work.map_err(|error| error.to_string())?;
        let (batch, rest) = if std::thread::current().id() == self.caller {
            Python::attach(|py| work.wait(py, None).map_err(|error| error.to_string()))?
        } else {
            work.join().map_err(|error| error.to_string())?
        };
        if batch.is_some() {
            self.rest = rest;
        }
        Ok(batch)
    }
}

impl Iterator for Reader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(batch) = self.held.next() {
            return Some(Ok(batch));
        }
        let is_open = self.rest.0.is_some();
        let outcome = match self.rest.take() {
            Some(stream) => self.fetch(stream),
            None if is_open => {
                Err("this reader was opened before a fork; read the result again".into())
            }
            None => Ok(None),
        };
        // The interface passes the message as a C string.
        outcome
            .map_err(|message| ArrowError::ExternalError(message.replace('\0', "").into()))
            .transpose()
    }
}

impl RecordBatchReader for Reader {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
