//! Where a coding agent keeps its sessions. A format only names the places, and the core looks at the disk.

use std::ffi::OsString;
use std::path::PathBuf;

use super::database::DatabaseReader;

/// A coding agent that `--local` looks for.
pub struct Agent {
    /// What messages call it, such as `Claude Code`.
    pub name: &'static str,
    /// The folders and files that may hold its sessions. The last step of a path may have one `*`. Name nothing above
    /// them, since an agent's own folder also has its credentials.
    pub paths: fn(&Environment) -> Vec<PathBuf>,
    /// The names of the credential and settings files that it keeps beside its logs. No folder's are ever read.
    pub private_files: &'static [&'static str],
    /// How to read its SQLite database, if it has one.
    pub database: Option<DatabaseReader>,
}

/// The home folder and the environment variables of this user.
pub struct Environment {
    pub home: Option<PathBuf>,
    /// The value of a variable, unless it is unset or empty.
    pub variable: fn(&str) -> Option<OsString>,
}

impl Environment {
    /// Each of `inside`, below the folder that `variable` names, or else below `usual` in the home folder.
    pub(crate) fn paths(&self, variable: &str, usual: &str, inside: &[&str]) -> Vec<PathBuf> {
        let root = match ((self.variable)(variable), &self.home) {
            (Some(named), _) => PathBuf::from(named),
            (None, Some(home)) => home.join(usual),
            (None, None) => return Vec::new(),
        };
        inside.iter().map(|name| root.join(name)).collect()
    }
}
