//! The coding agents that runlake cannot count. `--local` names those that it sees, so that nobody takes its total for all
//! that a machine has spent.

use std::path::PathBuf;

use crate::reader::Environment;

/// Each with the places in the home folder where it keeps sessions.
const IN_HOME: [(&str, &[&str]); 17] = [
    ("Aider", &[".aider"]),
    ("Amp", &[".local/share/amp"]),
    ("Antigravity", &[".gemini/antigravity*"]),
    ("Augment", &[".augment"]),
    ("Codebuff", &[".config/manicode"]),
    ("Continue", &[".continue"]),
    ("Crush", &[".local/share/crush"]),
    ("Cursor", &[".cursor"]),
    ("Droid", &[".factory"]),
    ("Goose", &[".local/share/goose"]),
    ("Grok", &[".grok"]),
    ("Hermes", &[".hermes"]),
    ("Junie", &[".junie"]),
    ("Kimi", &[".kimi*"]),
    ("Kiro", &[".kiro"]),
    ("Mistral Vibe", &[".vibe"]),
    ("Windsurf", &[".codeium/windsurf"]),
];
/// The same among the data of desktop programs.
const IN_APP_DATA: [(&str, &[&str]); 4] = [
    (
        "Copilot in the editor",
        &["*/User/globalStorage/github.copilot-chat"],
    ),
    ("Cursor", &["Cursor"]),
    ("Trae", &["Trae"]),
    ("Windsurf", &["Windsurf"]),
];

/// Each agent's name with a folder that shows it was used. Any step of a path may have one `*`.
pub fn folders(environment: &Environment) -> Vec<(&'static str, PathBuf)> {
    let in_home = IN_HOME.map(|(name, inside)| (name, environment.in_home(inside)));
    let in_app_data = IN_APP_DATA.map(|(name, inside)| (name, environment.in_app_data(inside)));
    let agents = in_home.into_iter().chain(in_app_data);
    agents
        .flat_map(|(name, paths)| paths.into_iter().map(move |path| (name, path)))
        .collect()
}
