//! Where OpenCode and Kilo keep their sessions.

use super::database;
use crate::reader::{Agent, DatabaseReader};

pub(super) const AGENT: Agent = Agent {
    name: "OpenCode",
    // The rest of OpenCode's folder has its credentials and copies of the user's projects.
    folders: |environment| {
        let inside = [
            "opencode/storage/session",
            "opencode/storage/message",
            "opencode/storage/part",
        ];
        environment.paths("XDG_DATA_HOME", ".local/share", &inside)
    },
    private_files: &["auth.json", "mcp-auth.json", "opencode.json"],
    database: Some(database::READER),
    ..Agent::USUAL
};

/// Kilo's command line is built on OpenCode.
pub(super) const KILO: Agent = Agent {
    name: "Kilo",
    folders: |environment| {
        let inside = [
            "kilo/storage/session",
            "kilo/storage/message",
            "kilo/storage/part",
        ];
        environment.paths("XDG_DATA_HOME", ".local/share", &inside)
    },
    private_files: &["kilo.json"],
    database: Some(DatabaseReader {
        file_name: "kilo*.db",
        paths: |environment| environment.paths("XDG_DATA_HOME", ".local/share", &["kilo/kilo*.db"]),
        ..database::READER
    }),
    ..Agent::USUAL
};
