//! Where a coding agent keeps its sessions. A format only names the places, and the core looks at the disk.

use std::path::PathBuf;

use super::database::DatabaseReader;
use super::environment::Environment;

/// A coding agent that `--local` looks for.
pub struct Agent {
    /// What messages call it, such as `Claude Code`.
    pub name: &'static str,
    /// The folders that may hold its sessions. Name nothing above them, since an agent's own folder also has its
    /// credentials. Any step of a path may have one `*`.
    pub folders: fn(&Environment) -> Vec<PathBuf>,
    /// The names of the credential and settings files that it keeps beside its logs. A search of any folder passes over
    /// files with these names.
    pub private_files: &'static [&'static str],
    /// Whether the steps of a file's path show that it lies among this agent's sessions and is none of them, such as a
    /// copy of the user's own files. A search of any folder passes over those too.
    pub is_beside_sessions: fn(&[&str]) -> bool,
    /// How to read its SQLite database, if it has one.
    pub database: Option<DatabaseReader>,
}

impl Agent {
    /// What an agent has for the fields that it needs no word on.
    pub const USUAL: Self = Self {
        name: "",
        folders: |_| Vec::new(),
        private_files: &[],
        is_beside_sessions: |_| false,
        database: None,
    };
}
