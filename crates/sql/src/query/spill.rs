//! Where sorts and groupings spill: files without a name, since DataFusion's own would outlive a killed process.

use std::io::{self, Write};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use datafusion::common::Result as EngineResult;
use datafusion::execution::spill_file::{SpillFile, SpillWriter, TempFileFactory};
use futures::Stream;
use runlake_store::storage::UnnamedFile;

use crate::error::to_engine;

/// The most that the spills of one query may hold at once, so that a runaway query does not fill a large disk.
const MOST_BYTES: u64 = 100 << 30;
const READ_BYTES: u64 = 128 << 10;

#[derive(Default)]
pub(super) struct Spills {
    bytes: Arc<AtomicU64>,
}

impl TempFileFactory for Spills {
    fn create_temp_file(&self, _purpose: &str) -> EngineResult<Arc<dyn SpillFile>> {
        Ok(Arc::new(Spill(Arc::new(CountedFile {
            file: UnnamedFile::new().map_err(to_engine)?,
            all_bytes: self.bytes.clone(),
        }))))
    }
}

struct CountedFile {
    file: UnnamedFile,
    all_bytes: Arc<AtomicU64>,
}

impl Drop for CountedFile {
    fn drop(&mut self) {
        self.all_bytes
            .fetch_sub(self.file.length(), Ordering::Relaxed);
    }
}

#[derive(Clone)]
struct Spill(Arc<CountedFile>);

impl SpillFile for Spill {
    fn size(&self) -> Option<u64> {
        Some(self.0.file.length())
    }

    fn read_stream(&self) -> EngineResult<Pin<Box<dyn Stream<Item = EngineResult<Bytes>> + Send>>> {
        let spill = self.clone();
        let mut offset = 0;
        // The length is asked for each time, since DataFusion reads some spills while it still appends to them.
        let blocks = futures::stream::poll_fn(move |_| {
            let file = &spill.0.file;
            let range = offset..file.length().min(offset + READ_BYTES);
            offset = range.end;
            std::task::Poll::Ready((!range.is_empty()).then(|| file.read(range).map_err(to_engine)))
        });
        Ok(Box::pin(blocks))
    }

    fn open_writer(&self) -> EngineResult<Box<dyn SpillWriter>> {
        Ok(Box::new(self.clone()))
    }
}

impl Write for Spill {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let CountedFile { file, all_bytes } = &*self.0;
        if all_bytes.load(Ordering::Relaxed) > MOST_BYTES {
            let limit = MOST_BYTES >> 30;
            return Err(io::Error::other(format!(
                "the query has spilled more than the limit of {limit} GiB"
            )));
        }
        file.append(&[bytes]).map_err(io::Error::other)?;
        all_bytes.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpillWriter for Spill {
    fn finish(&mut self) -> EngineResult<()> {
        Ok(())
    }
}
