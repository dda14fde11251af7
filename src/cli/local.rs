//! `--local`, which stands for the folders of the coding agents on this machine.

use std::path::PathBuf;

use indexmap::IndexSet;
use runlake_formats::formats::agents;

use super::console::note;
use crate::{Error, ErrorKind, Result};

/// `paths` and, if `local`, those of the coding agents, which it names. Only a watch wants those that are still empty.
pub(super) fn with_local(
    mut paths: Vec<PathBuf>,
    local: bool,
    watch: bool,
) -> Result<Vec<PathBuf>> {
    if !local {
        return Ok(paths);
    }
    for found in crate::agent_paths() {
        let is_empty = || {
            runlake_core::source::discover(&[&found.path])
                .is_err_and(|error| error.kind() == ErrorKind::NotFound)
        };
        if watch || !is_empty() {
            note(format_args!(
                "reading {}: {}",
                found.agent,
                found.path.display()
            ));
            paths.push(found.path);
        }
    }
    for found in crate::uncounted_agent_paths() {
        note(format_args!(
            "not counted, since runlake cannot read its sessions: {} ({})",
            found.agent,
            found.path.display()
        ));
    }
    if paths.is_empty() {
        return Err(Error::not_found(format!(
            "--local found no sessions of {}; name the folder that has your logs",
            agent_names("or")
        )));
    }
    Ok(paths)
}

/// If `error` is that there is no store, adds whose sessions `--local` would find.
pub(super) fn with_hint(error: Error) -> Error {
    if error.kind() != ErrorKind::NotFound {
        return error;
    }
    let agents = IndexSet::<_>::from_iter(crate::agent_paths().iter().map(|found| found.agent));
    if agents.is_empty() {
        return error;
    }
    Error::not_found(format!(
        "{error}\n`--local` would read your sessions of: {}",
        Vec::from_iter(agents).join(", ")
    ))
}

/// The agents that it looks for, with `conjunction` before the last.
pub(super) fn agent_names(conjunction: &str) -> String {
    let mut names = Vec::from_iter(agents().map(|agent| agent.name));
    let last = names.pop().unwrap_or_default();
    format!("{} {conjunction} {last}", names.join(", "))
}
