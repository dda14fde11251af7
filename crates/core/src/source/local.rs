//! Where coding agents keep the sessions of this user.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use runlake_formats::formats::{agents, uncounted};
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
    let environment = environment();
    let mut found = Vec::new();
    for agent in agents() {
        let mut paths = existing((agent.folders)(&environment), Path::exists);
        if let Some(database) = &agent.database {
            paths.extend(existing((database.paths)(&environment), Path::is_file));
        }
        found.extend(paths.into_iter().map(|path| AgentPath {
            agent: agent.name,
            path,
        }));
    }
    found
}

/// One folder of each coding agent that this user has, and whose sessions runlake cannot read.
pub fn uncounted_agent_paths() -> Vec<AgentPath> {
    let mut found = BTreeMap::new();
    for (agent, pattern) in uncounted::folders(&environment()) {
        if let Some(path) = existing(vec![pattern], Path::is_dir).into_iter().next() {
            found.entry(agent).or_insert(AgentPath { agent, path });
        }
    }
    found.into_values().collect()
}

fn environment() -> Environment {
    Environment {
        home: std::env::home_dir(),
        variable: |name| std::env::var_os(name).filter(|value| !value.is_empty()),
    }
}

/// The paths that `patterns` stand for and that are `wanted`, each once.
fn existing(patterns: Vec<PathBuf>, is_wanted: fn(&Path) -> bool) -> IndexSet<PathBuf> {
    let paths = patterns.iter().flat_map(|pattern| expand(pattern));
    paths.filter(|path| is_wanted(path)).collect()
}

/// The paths that `pattern` may stand for. Any of its steps may have a `*`.
fn expand(pattern: &Path) -> Vec<PathBuf> {
    let mut paths = vec![PathBuf::new()];
    for step in pattern {
        let Some(wildcard) = step.to_str().filter(|step| step.contains('*')) else {
            paths.iter_mut().for_each(|path| path.push(step));
            continue;
        };
        let entries = paths
            .iter()
            .filter_map(|folder| folder.read_dir().ok())
            .flatten()
            .flatten();
        let fitting =
            entries.filter(|entry| fits_pattern(&entry.file_name().to_string_lossy(), wildcard));
        paths = fitting.map(|entry| entry.path()).collect();
        paths.sort();
    }
    paths
}
