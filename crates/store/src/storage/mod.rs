//! Named files in a folder or a bucket: the few operations that stores and exports are built on.

mod bucket;
mod clients;
mod download;
mod environment;
mod lease;
mod local;
mod odd_keys;
mod overlay;
mod profile;
mod scratch;
mod system;
mod temporary;
mod unnamed;

use std::fmt::Debug;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use rayon::prelude::*;

pub use self::bucket::Bucket;
pub use self::download::Download;
pub use self::local::{Local, Step};
pub(crate) use self::overlay::Overlay;
pub use self::scratch::{ClosedScratch, Scratch};
pub use self::temporary::Temporary;
pub use self::unnamed::UnnamedFile;
use crate::Result;
use crate::sync::PerProcess;

/// The file by which a folder is known to be a store.
pub const MARKER: &str = "RUNLAKE";
/// What that file starts with.
pub const MARKER_TEXT: &str = "This folder is a runlake store.";
/// The file by which a folder is known to be an export. Spark and Hive pass over such a name.
pub const MANIFEST: &str = "_runlake_manifest.json";
/// There only while an export replaces files, or after it was interrupted in that.
pub const JOURNAL: &str = "_runlake_unfinished";

/// How a file is locked.
#[derive(Clone, Copy, PartialEq)]
pub enum Lock {
    Shared,
    Exclusive,
    /// Exclusive, without waiting.
    Try,
}

/// A lock, which holds until this is dropped.
pub type Guard = Box<dyn Debug + Send + Sync>;

pub trait Storage: Debug + Send + Sync {
    /// The path or URL of `name`.
    fn locate(&self, name: &str) -> String;

    /// Whether every reader and writer is on this machine and shows itself by a lock.
    fn is_local(&self) -> bool;

    /// Whether it goes when this process is done with it.
    fn is_temporary(&self) -> bool {
        false
    }

    /// A file or a part of it, which may end early. `None` if there is no such file.
    fn read(&self, name: &str, range: Option<Range<u64>>) -> Result<Option<Bytes>>;

    /// Writes a file that nothing refers to yet. It is durable after [`Self::settle`].
    fn write(&self, name: &str, parts: Vec<Bytes>) -> Result<()>;

    /// Makes the files written to, or deleted from, `folder` durable.
    fn settle(&self, folder: &str) -> Result<()>;

    /// Writes a file durably and all at once, unless the name is taken. Returns whether this call wrote it.
    fn create(&self, name: &str, bytes: Bytes) -> Result<bool>;

    /// The same in one request. It may return false although this call wrote the file, if the answer to that was lost.
    fn try_create(&self, name: &str, bytes: Bytes) -> Result<bool> {
        self.create(name, bytes)
    }

    /// Writes or overwrites a file all at once. Unless `durable`, a power loss may undo or garble it.
    fn replace(&self, name: &str, bytes: Bytes, durable: bool) -> Result<()>;

    /// A new local file, to be filled and given to [`Self::install`].
    fn scratch(&self) -> Result<Scratch>;

    /// The same without a name, so that nothing stays of it if the process is killed.
    fn unnamed_scratch(&self) -> Result<Scratch> {
        self.scratch()
    }

    /// Makes `scratch` the content of `name`, all at once. It is durable after [`Self::settle`] of each folder above it.
    fn install(&self, name: &str, scratch: Scratch) -> Result<()>;

    /// The names and sizes of the files directly in `folder`, without the folder.
    fn list(&self, folder: &str) -> Result<Vec<(String, u64)>>;

    /// The names of the folders directly in `folder`. Only an export has any need of them.
    fn folders(&self, _folder: &str) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Gives a file that nothing refers to another name, which is durable after [`Self::settle`]. False if that cannot be done.
    fn rename(&self, _from: &str, _to: &str) -> Result<bool> {
        Ok(false)
    }

    /// Deletes a file, if it is there.
    fn delete(&self, name: &str) -> Result<()>;

    /// Locks a file or folder until the result is dropped. `None` if that cannot be done.
    fn lock(&self, name: &str, lock: Lock) -> Option<Guard>;
}

/// The URL, if `location` is one in a bucket.
pub fn as_url(location: &Path) -> Option<&str> {
    location.to_str().filter(|url| {
        ["s3://", "gs://", "az://"]
            .iter()
            .any(|scheme| url.starts_with(scheme))
    })
}

pub fn open(location: &Path) -> Result<Arc<dyn Storage>> {
    Ok(match as_url(location) {
        Some(url) => Arc::new(Bucket::open(url)?),
        None if location.to_string_lossy().contains("://") => {
            return Err(crate::Error::invalid(format!(
                "{} is neither a path nor an s3://, gs:// or az:// URL",
                location.display()
            )));
        }
        None => Arc::new(Local::new(location.into())),
    })
}

/// Runs `read` on each of `items`: in turn on a disk, and many at a time where each waits for a server.
pub(crate) fn read_each<I: Send, T: Send>(
    storage: &dyn Storage,
    items: Vec<I>,
    read: impl Fn(I) -> Result<T> + Send + Sync,
) -> Result<Vec<T>> {
    static WAITERS: PerProcess<rayon::ThreadPool> = PerProcess::new();
    if !storage.is_local()
        && items.len() > 1
        && let Ok(pool) = WAITERS.get(|| rayon::ThreadPoolBuilder::new().num_threads(16).build())
    {
        return pool.install(|| items.into_par_iter().with_max_len(1).map(read).collect());
    }
    items.into_iter().map(read).collect()
}
