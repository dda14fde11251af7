//! Knowing a SQLite database by its files.

use std::path::{Path, PathBuf};

use runlake_formats::formats::agents;

pub(super) const MAGIC: &[u8] = b"SQLite format 3\0";

/// The write-ahead log of a SQLite database.
pub(super) fn journal(database: &Path) -> PathBuf {
    let mut path = database.as_os_str().to_owned();
    path.push("-wal");
    path.into()
}

/// Whose databases can be read, for a message, as in "OpenCode's".
pub(super) fn agents_with_databases() -> String {
    let with_databases = agents().filter(|agent| agent.database.is_some());
    Vec::from_iter(with_databases.map(|agent| format!("{}'s", agent.name))).join(" or ")
}
