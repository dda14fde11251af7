//! Carrying errors into DataFusion and out of it.

use datafusion::error::DataFusionError;
use runlake_store::{Error, ErrorKind, Result};

/// Why a statement was refused, as the source of its [`Error`].
#[derive(Debug)]
pub enum Refused {
    NotAQuery,
    NoSuchTable,
    /// PostgreSQL's SQLSTATE for it.
    With(&'static str),
}

impl std::fmt::Display for Refused {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::NotAQuery => "not a query",
            Self::NoSuchTable => "no such table",
            Self::With(code) => code,
        })
    }
}

impl std::error::Error for Refused {}

/// The `?` of a DataFusion call: neither error type is this crate's, so there can be no `From`.
pub trait OrError<T> {
    fn or_error(self) -> Result<T>;
}

impl<T> OrError<T> for Result<T, DataFusionError> {
    fn or_error(self) -> Result<T> {
        self.map_err(from_engine)
    }
}

pub fn from_engine(error: DataFusionError) -> Error {
    #[cfg(feature = "cluster")]
    if let Some(status) = runlake_store::error::cause::<tonic::Status>(&error) {
        let message = format!(
            "a worker refused the query or was lost: {}",
            status.message()
        );
        return Error::unavailable(message).with_source(error);
    }
    let mut message = error.strip_backtrace();
    // Of a failure to read a file's footer, the Parquet reader keeps only the words.
    if let Some((_, ours)) = message.split_once("Generic runlake error: ") {
        let kind = if ours.starts_with("the store is damaged") {
            ErrorKind::Damaged
        } else {
            ErrorKind::Unavailable
        };
        return Error::carried_by(error, kind, ours);
    }
    if matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)) {
        message += "; raise --memory-limit";
    }
    Error::carried_by(error, ErrorKind::Invalid, message)
}

pub fn to_engine(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
