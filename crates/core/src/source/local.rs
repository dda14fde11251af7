//! Where coding agents keep the sessions of this user.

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
        for path in (agent.paths)(&environment).into_iter().flat_map(existing) {
            let path = AgentPath {
                agent: agent.name,
                path,
            };
            if !found.contains(&path) {
                found.push(path);
            }
        }
    }
    found
}

/// The paths that `pattern` stands for. Its last step may have a `*`.
fn existing(pattern: PathBuf) -> Vec<PathBuf> {
    if pattern.exists() {
        return vec![pattern];
    }
    let name = pattern.file_name().unwrap_or_default().to_string_lossy();
    let Some(Ok(entries)) = pattern.parent().map(Path::read_dir) else {
        return Vec::new();
    };
    let fitting = entries
        .flatten()
        .filter(|entry| fits_pattern(&entry.file_name().to_string_lossy(), &name));
    let mut paths = Vec::from_iter(
        fitting
            .map(|entry| entry.path())
            .filter(|path| path.exists()),
    );
    paths.sort();
    paths
}
