//! Knowing a SQLite database by its files.

use std::path::{Path, PathBuf};

pub(super) const MAGIC: &[u8] = b"SQLite format 3\0";

/// The write-ahead log of a SQLite database.
pub(super) fn journal(database: &Path) -> PathBuf {
    let mut path = database.as_os_str().to_owned();
    path.push("-wal");
    path.into()
}
