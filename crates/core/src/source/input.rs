//! One log to read, and how to tell whether it has changed.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use runlake_formats::id::Id;
use runlake_store::storage::Download;

use super::sqlite::{self, journal};
use super::{ByteStream, Condition};

pub struct Input<'a> {
    /// The name shown in `source`.
    pub source: String,
    /// Its size on disk, where known.
    pub(crate) size: Option<u64>,
    /// Changes whenever the content may have. `None` if that cannot be told.
    pub(crate) fingerprint: Option<Id>,
    pub(crate) content: Content<'a>,
    /// Is filled once the input has been read to its end.
    pub(crate) receipt: Option<Arc<OnceLock<Receipt>>>,
    pub(crate) condition: Condition,
}

pub(crate) type Opener = Box<dyn FnOnce() -> io::Result<ByteStream<'static>> + Send>;

pub(crate) enum Content<'a> {
    File(PathBuf, FileVersion),
    Object(Box<Download>),
    /// It is read as the inputs that [`sessions`](super::database::sessions) gives.
    Database(PathBuf),
    /// Lines of JSON that are made from rows.
    Rows(Opener),
    /// It may stay open and silent for any time.
    Pipe(Opener),
    Stream(ByteStream<'a>),
    /// Needs no decoding.
    Text(Vec<u8>),
}

/// What became of one input's records.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize)]
pub struct Receipt {
    /// The records that the store now has, whether or not it had them before.
    pub accepted: u64,
    pub rejected: u64,
    /// Why the first of those was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// A file as it was when it was found.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct FileVersion {
    pub(crate) identity: Id,
    pub(crate) size: u64,
    changed: Option<Duration>,
}

impl<'a> Input<'a> {
    pub fn stream(source: &str, reader: impl Read + Send + 'a) -> Self {
        Self::once(source, Content::Stream(Box::new(reader)))
    }

    pub fn pipe(
        source: &str,
        open: impl FnOnce() -> io::Result<ByteStream<'static>> + Send + 'static,
    ) -> Self {
        Self::once(source, Content::Pipe(Box::new(open)))
    }

    /// What can be read only once.
    pub(crate) fn once(source: &str, content: Content<'a>) -> Self {
        Self {
            source: source.into(),
            size: None,
            fingerprint: None,
            content,
            receipt: None,
            condition: Condition::Always,
        }
    }

    pub(crate) fn file(path: PathBuf, metadata: &Metadata) -> Self {
        let source = path.to_string_lossy().into_owned();
        if !metadata.is_file() {
            return Self::pipe(&source, || Ok(Box::new(File::open(path)?)));
        }
        let stamp = FileVersion::from_metadata(&path, metadata);
        let mut fingerprint = stamp.fingerprint(&path);
        let content = if is_database(&path) {
            // New rows wait in the journal.
            if let Ok(metadata) = journal(&path).metadata() {
                fingerprint = fingerprint
                    .zip(FileVersion::from_metadata(&path, &metadata).fingerprint(&path))
                    .map(|(a, b)| a.and_id(b));
            }
            Content::Database(path)
        } else {
            Content::File(path, stamp)
        };
        Self {
            size: Some(stamp.size),
            fingerprint,
            ..Self::once(&source, content)
        }
    }

    /// The same input once more, if it is a file.
    pub(crate) fn again(&self) -> Option<Self> {
        let Content::File(path, stamp) = &self.content else {
            return None;
        };
        Some(Self {
            source: self.source.clone(),
            content: Content::File(path.clone(), *stamp),
            receipt: None,
            ..*self
        })
    }

    /// A guess at the length of its records, if its size is known.
    pub(crate) fn expected_bytes(&self) -> Option<usize> {
        /// Logs shrink about so much.
        const PACKING: usize = 4;
        let packed_ends = [".gz", ".zst", ".zstd", ".parquet"];
        let is_packed = packed_ends.iter().any(|end| self.source.ends_with(end));
        let size = usize::try_from(self.size?).ok()?;
        size.checked_mul(if is_packed { PACKING } else { 1 })
    }

    /// It can be read again later, so an unfinished last record can wait.
    pub(crate) fn is_rereadable(&self) -> bool {
        matches!(
            self.content,
            Content::File(..) | Content::Object(_) | Content::Rows(_)
        )
    }
}

fn is_database(path: &Path) -> bool {
    let is_named_so = path.extension().is_some_and(|extension| {
        ["db", "sqlite", "sqlite3"]
            .iter()
            .any(|known| extension == *known)
    });
    let mut magic = [0; sqlite::MAGIC.len()];
    is_named_so
        && File::open(path)
            .and_then(|mut file| file.read_exact(&mut magic))
            .is_ok()
        && magic == sqlite::MAGIC
}

impl FileVersion {
    fn from_metadata(path: &Path, metadata: &Metadata) -> Self {
        Self {
            identity: identity(path, metadata),
            size: metadata.len(),
            changed: changed(metadata),
        }
    }
    fn fingerprint(&self, path: &Path) -> Option<Id> {
        let changed = self.changed?;
        // A file changed within this tick of the file system's clock could change again unseen.
        let tick = Duration::from_millis(if changed.subsec_nanos() == 0 {
            2_000
        } else {
            20
        });
        let is_settled = SystemTime::UNIX_EPOCH.elapsed().ok()? > changed + tick;
        let name = Id::of(path.as_os_str().as_encoded_bytes()).and_id(self.identity);
        is_settled.then(|| {
            name.and(self.size.to_le_bytes())
                .and(changed.as_nanos().to_le_bytes())
        })
    }
}

/// The same for every path that leads to one file.
pub(crate) fn identity(path: &Path, metadata: &Metadata) -> Id {
    #[cfg(unix)]
    if let inode @ 1.. = std::os::unix::fs::MetadataExt::ino(metadata) {
        return Id::of(inode.to_le_bytes())
            .and(std::os::unix::fs::MetadataExt::dev(metadata).to_le_bytes());
    }
    #[cfg(not(unix))]
    let _ = metadata;
    Id::of(
        path.canonicalize()
            .as_deref()
            .unwrap_or(path)
            .as_os_str()
            .as_encoded_bytes(),
    )
}

/// Unlike the time of the last write, that of the last change cannot be set back by a program.
#[cfg(unix)]
fn changed(metadata: &Metadata) -> Option<Duration> {
    use std::os::unix::fs::MetadataExt;
    Some(Duration::new(
        metadata.ctime().try_into().ok()?,
        metadata.ctime_nsec().try_into().ok()?,
    ))
}

#[cfg(not(unix))]
fn changed(metadata: &Metadata) -> Option<Duration> {
    metadata
        .modified()
        .ok()?
        .duration_since(SystemTime::UNIX_EPOCH)
        .ok()
}
