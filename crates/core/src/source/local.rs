//! Where coding agents keep the sessions of this user.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// A folder or database of a coding agent.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct AgentPath {
    /// The agent's name, such as `Claude Code`.
    pub agent: &'static str,
    /// Where its sessions are.
    pub path: PathBuf,
}

/// The folders and databases in which Claude Code, Codex, Gemini CLI and OpenCode keep this user's
/// sessions, as far as they exist. Each agent's own variables are honoured, such as `CODEX_HOME`.
pub fn agent_paths() -> Vec<AgentPath> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let home = std::env::home_dir();
    // All four use the same folders below the home on every system.
    let root = |name, usual: &str| {
        variable(name)
            .map(PathBuf::from)
            .or(home.as_ref().map(|home| home.join(usual)))
    };
    let mut paths = Vec::new();
    let mut add = |agent, root: &Option<PathBuf>, inside: &[&str]| {
        let found = root
            .iter()
            .flat_map(|root| inside.iter().map(|name| root.join(name)));
        paths.extend(
            found
                .filter(|path| path.exists())
                .map(|path| AgentPath { agent, path }),
        );
    };
    add(
        "Claude Code",
        &root("CLAUDE_CONFIG_DIR", ".claude"),
        &["projects"],
    );
    if variable("CLAUDE_CONFIG_DIR").is_none() {
        add(
            "Claude Code",
            &root("XDG_CONFIG_HOME", ".config"),
            &["claude/projects"],
        );
    }
    add(
        "Codex",
        &root("CODEX_HOME", ".codex"),
        &["sessions", "archived_sessions"],
    );
    add("Gemini CLI", &root("GEMINI_CLI_HOME", ""), &[".gemini/tmp"]);
    // The rest of OpenCode's folder has its credentials and copies of the user's projects.
    let opencode = root("XDG_DATA_HOME", ".local/share").map(|data| data.join("opencode"));
    add(
        "OpenCode",
        &opencode,
        &["storage/session", "storage/message", "storage/part"],
    );
    if let Some(folder) = opencode {
        paths.extend(
            databases(&folder, variable("OPENCODE_DB"))
                .into_iter()
                .map(|path| AgentPath {
                    agent: "OpenCode",
                    path,
                }),
        );
    }
    paths
}

fn databases(folder: &Path, named: Option<OsString>) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let usual =
        entries.filter(|entry| super::names::is_database(&entry.file_name().to_string_lossy()));
    let mut paths: Vec<PathBuf> = usual
        .map(|entry| entry.path())
        .chain(named.map(|name| folder.join(name)))
        .filter(|path| path.is_file())
        .collect();
    paths.sort();
    paths.dedup();
    paths
}
