//! Claude Desktop, which runs Claude Code with a settings folder of its own for each task.
//!
//! ```text
//! local-agent-mode-sessions/<organisation>/<account>/local_<task>/.claude/projects/<folder>/<session>.jsonl
//! local-agent-mode-sessions/<organisation>/<account>/local_<task>/audit.jsonl
//! ```
//!
//! The audit log has the same calls, with the output counts that their streams began with.

use runlake_json::json::Json;

use crate::reader::Agent;

const FOLDERS: [&str; 2] = ["local-agent-mode-sessions", "claude-code-sessions"];

pub(super) const AGENT: Agent = Agent {
    name: "Claude Desktop",
    folders: |environment| {
        let mut apps = environment.in_app_data(&["Claude*"]);
        // Windows keeps the data of a program from its store apart.
        let packaged = ["Packages/Claude_*/LocalCache/Roaming/Claude"];
        apps.extend(environment.paths("LOCALAPPDATA", "AppData/Local", &packaged));
        apps.iter()
            .flat_map(|app| FOLDERS.map(|name| app.join(name)))
            .collect()
    },
    // A task's folder also has its credentials, and the files that it was given and has made.
    is_beside_sessions: |steps| {
        // A user may well call a folder of transcripts by the second name.
        let is_in_app = |pair: &[&str]| {
            pair[1] == FOLDERS[0] || (pair[1] == FOLDERS[1] && pair[0].starts_with("Claude"))
        };
        let start = steps.windows(2).position(is_in_app);
        start.is_some_and(|start| {
            !steps[start..]
                .windows(2)
                .any(|pair| pair == [".claude", "projects"])
        })
    },
    ..Agent::USUAL
};

/// Such a line may name the task as its session, so its totals cannot be held against the transcript's calls.
pub(super) fn is_of_audit_log(line: Json) -> bool {
    line.first_of(&["_audit_timestamp", "_audit_hmac"]).exists()
}
