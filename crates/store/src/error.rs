//! The one error type of this crate and of all those that use it.

use std::fmt::{self, Display};
use std::sync::Arc;

use arrow::error::ArrowError;
use parquet::errors::ParquetError;
use runlake_formats::facts::FactError;
use runlake_models::envelope::EnvelopeError;
use runlake_models::griptape::ObjectError;

/// The result of any fallible call of runlake.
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
    /// The caller cancelled the work. The store is intact, with all that was committed.
    Cancelled,
    /// A bug in runlake.
    Internal,
}

/// A failure, with a message meant for people. [`source`](std::error::Error::source) gives the
/// failure of the system or library behind it, if there is one.
#[derive(Debug, Clone)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// An error of your own, for callbacks such as the one that `DocumentStore::reprocess` takes.
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        let message = message.to_string();
        Self {
            kind,
            message,
            source: None,
        }
    }

    /// The same error, with `source` as its cause.
    #[must_use]
    pub fn with_source(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.source = Some(Arc::new(source));
        self
    }

    /// The error of ours that `error` carries up through another library, or else a new one.
    #[doc(hidden)]
    pub fn carried_by(
        error: impl std::error::Error + Send + Sync + 'static,
        kind: ErrorKind,
        message: impl Display,
    ) -> Self {
        match cause::<Self>(&error) {
            Some(ours) => ours.clone(),
            None => Self::new(kind, message).with_source(error),
        }
    }

    pub(crate) fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// What the caller can do about it.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    #[doc(hidden)]
    pub fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    #[doc(hidden)]
    pub fn not_found(message: impl Display) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    #[doc(hidden)]
    pub fn unavailable(message: impl Display) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    #[doc(hidden)]
    pub fn internal(message: impl Display) -> Self {
        Self::new(ErrorKind::Internal, format!("internal error: {message}"))
    }

    pub(crate) fn damaged(file: impl Display, problem: impl Display) -> Self {
        Self::new(
            ErrorKind::Damaged,
            format!("the store is damaged: {file} {problem}"),
        )
    }

    /// An I/O failure while doing `action` ("read", "write") to `path`.
    #[doc(hidden)]
    pub fn io(action: &str, path: impl Display, error: std::io::Error) -> Self {
        let kind = match error.kind() {
            std::io::ErrorKind::NotFound => ErrorKind::NotFound,
            _ => ErrorKind::Unavailable,
        };
        Self::new(kind, format!("cannot {action} {path}: {error}")).with_source(error)
    }
}

/// The error of type `E` that `error` carries up through another library.
pub fn cause<'e, E: std::error::Error + 'static>(
    error: &'e (dyn std::error::Error + 'static),
) -> Option<&'e E> {
    std::iter::successors(Some(error), |error| error.source())
        .find_map(|error| error.downcast_ref())
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

impl From<EnvelopeError> for Error {
    fn from(error: EnvelopeError) -> Self {
        Self::invalid(&error).with_source(error)
    }
}

impl From<ObjectError> for Error {
    fn from(error: ObjectError) -> Self {
        Self::invalid(&error).with_source(error)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        let message = error.to_string();
        Self::carried_by(error, ErrorKind::Invalid, message)
    }
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        let message = error.to_string();
        Self::carried_by(error, ErrorKind::Unavailable, message)
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::internal(&error).with_source(error)
    }
}

impl From<FactError> for Error {
    fn from(error: FactError) -> Self {
        match error {
            FactError::Damaged(problem) => Self::new(
                ErrorKind::Damaged,
                format!("{problem}; `runlake rebuild` derives it again"),
            ),
            FactError::Other(error) => match error.downcast::<Self>() {
                Ok(ours) => *ours,
                Err(other) => Self::internal(other),
            },
        }
    }
}
