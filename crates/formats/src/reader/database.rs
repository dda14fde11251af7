//! How a format turns the rows of a SQLite database into records. The core opens the file and runs the queries.

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;

use super::environment::Environment;
use crate::id::Id;

pub struct DatabaseReader {
    /// The name of such a file, with one `*`. In a folder, only files of that name are taken for databases.
    pub file_name: &'static str,
    /// The files that `--local` reads, if they exist. Any step of a path may have one `*`.
    pub paths: fn(&Environment) -> Vec<PathBuf>,
    /// Whether the database has this format's tables.
    pub recognises: fn(&dyn Database) -> bool,
    pub logs: fn(Arc<dyn Database>) -> io::Result<Vec<DatabaseLog>>,
}

/// A part of a database that is read as one log, such as a session. Rows change in place, so it is read again
/// whenever its fingerprint changes.
pub struct DatabaseLog {
    /// Unique in the database.
    pub name: String,
    pub fingerprint: Id,
    /// About how long its records are.
    pub bytes: u64,
    /// Gives its records as JSON lines.
    pub open: Box<dyn FnOnce() -> io::Result<JsonLines> + Send>,
}

type JsonLines = Box<dyn Read + Send>;

/// A database that is open for reading, while its program may write to it.
pub trait Database: Send + Sync {
    fn has_table(&self, name: &str) -> bool;

    /// Calls `take` with each row of `query`. Each query is a transaction of its own, so that the writer need not wait.
    fn for_each_row(
        &self,
        query: &str,
        parameters: &[&str],
        take: &mut dyn FnMut(&dyn DatabaseRow) -> io::Result<()>,
    ) -> io::Result<()>;
}

pub trait DatabaseRow {
    /// An integer or a text as JSON. Anything else is null, and so is a column that the table lacks.
    fn value(&self, column: &str) -> Value;

    /// The bytes of a text or a blob, or else none.
    fn bytes(&self, column: &str) -> &[u8];

    /// A text such as an id. Anything else is an error, since the rows that it should lead to would be lost.
    fn text(&self, column: &str) -> io::Result<String>;
}
