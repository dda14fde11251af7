//! Where coding agents keep the sessions of this user.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use runlake_formats::formats::agents;
use runlake_formats::reader::Environment;

use super::names::fits_pattern;

/// A folder or database of a coding agent.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct AgentPath {
    /// The agent's name, such as `Claude Code`.
    pub agent: &'static str,
    /// Where its sessions are.
    pub path: PathBuf,
}

/// The folders and databases in which the coding agents that runlake knows keep this user's sessions, as far as they
/// exist. Each agent's own variables are honoured, such as `CODEX_HOME`.
pub fn agent_paths() -> Vec<AgentPath> {
    let environment = Environment {
        home: std::env::home_dir(),
        variable: |name| std::env::var_os(name).filter(|value| !value.is_empty()),
    };
    let mut found = Vec::new();
    for agent in agents() {
        let mut paths = (agent.folders)(&environment);
        paths.retain(|folder| folder.exists());
        if let Some(database) = &agent.database {
            let patterns = (database.paths)(&environment);
            paths.extend(BTreeSet::from_iter(
                patterns.iter().flat_map(|pattern| files_fitting(pattern)),
            ));
        }
        found.extend(paths.into_iter().map(|path| AgentPath {
            agent: agent.name,
            path,
        }));
    }
    found
}

/// The files that `pattern` stands for. Its last step may have a `*`.
fn files_fitting(pattern: &Path) -> Vec<PathBuf> {
    let name = pattern.file_name().unwrap_or_default().to_string_lossy();
    let mut paths = vec![pattern.to_owned()];
    if let Some(Ok(entries)) = pattern.parent().map(Path::read_dir) {
        let fitting = entries
            .flatten()
            .filter(|entry| fits_pattern(&entry.file_name().to_string_lossy(), &name));
        paths.extend(fitting.map(|entry| entry.path()));
    }
    paths.retain(|path| path.is_file());
    paths
}
