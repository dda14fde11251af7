//! The crate's one error type.

use std::fmt::{self, Display};

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use parquet::errors::ParquetError;

/// The result of any fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What the caller can do about an [`Error`]. Kinds are stable; the wording of messages is not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request is wrong: fix the argument, query or setting.
    Invalid,
    /// The named store, path or document does not exist.
    NotFound,
    /// A file of the store is damaged, missing or from a newer version.
    Damaged,
    /// The disk or network failed, or another process interfered. The store is intact; try again.
    Unavailable,
    /// A bug in runlake.
    Internal,
}

/// A failure, with a message meant for people.
#[derive(Debug, Clone)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// An error of your own, for callbacks such as the one [`reprocess`] takes.
    ///
    /// [`reprocess`]: crate::DocumentStore::reprocess
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        let message = message.to_string();
        Self { kind, message }
    }

    /// What the caller can do about it.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn not_found(message: impl Display) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    pub(crate) fn unavailable(message: impl Display) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    pub(crate) fn internal(message: impl Display) -> Self {
        Self::new(ErrorKind::Internal, format!("internal error: {message}"))
    }

    pub(crate) fn damaged(file: impl Display, problem: impl Display) -> Self {
        Self::new(ErrorKind::Damaged, format!("the store is damaged: {file} {problem}"))
    }

    /// An I/O failure while doing `action` ("read", "write") to `path`.
    pub(crate) fn io(action: &str, path: impl Display, error: &std::io::Error) -> Self {
        let kind = match error.kind() {
            std::io::ErrorKind::NotFound => ErrorKind::NotFound,
            _ => ErrorKind::Unavailable,
        };
        Self::new(kind, format!("cannot {action} {path}: {error}"))
    }
}

/// The error of type `E` that `error` carries up through another library.
fn cause<'e, E: std::error::Error + 'static>(error: &'e (dyn std::error::Error + 'static)) -> Option<&'e E> {
    std::iter::successors(Some(error), |error| error.source()).find_map(|error| error.downcast_ref())
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        cause(&error).cloned().unwrap_or_else(|| Self::invalid(error))
    }
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        cause(&error).cloned().unwrap_or_else(|| Self::unavailable(error))
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        #[cfg(feature = "cluster")]
        if let Some(status) = cause::<tonic::Status>(&error) {
            return Self::unavailable(format!("a worker refused the query or was lost: {}", status.message()));
        }
        let advice = match error.find_root() {
            DataFusionError::ResourcesExhausted(_) => "; raise --memory-limit",
            _ => "",
        };
        cause(&error).cloned().unwrap_or_else(|| Self::invalid(error.strip_backtrace() + advice))
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::internal(error)
    }
}
