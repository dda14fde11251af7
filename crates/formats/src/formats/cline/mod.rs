//! Cline, which has two layouts: the [`sessions`] of its command line and SDK, and the [`tasks`] of its editor extension.
//! Roo Code and Kilo Code began as forks of the extension, and have the second.
//!
//! Either is one file that is written again as it grows, so a message can be stored in several versions.

#[cfg(feature = "scenes")]
pub mod scene;
mod sessions;
mod task_messages;
mod tasks;

use std::path::PathBuf;

use runlake_json::json::Json;

use crate::id::Id;
use crate::reader::{Agent, Environment, Format, LogState, Member, Output, RecordContext};

pub(super) struct Cline;

const AGENTS: [Agent; 3] = [
    Agent {
        name: "Cline",
        folders: |environment| {
            let mut paths = tasks_of("saoudrizwan.claude-dev", environment);
            let data = match (environment.variable)("CLINE_DATA_DIR") {
                Some(folder) => vec![folder.into()],
                None => environment.paths("CLINE_DIR", ".cline", &["data"]),
            };
            paths.extend(
                data.iter()
                    .flat_map(|data| [data.join("sessions"), data.join("tasks")]),
            );
            paths.extend((environment.variable)("CLINE_SESSION_DATA_DIR").map(PathBuf::from));
            paths
        },
        private_files: &["secrets.json", "providers.json", "cline_mcp_settings.json"],
        is_beside_sessions: tasks::is_beside,
        database: None,
    },
    Agent {
        name: "Roo Code",
        folders: |environment| tasks_of(tasks::ROO_CODE, environment),
        private_files: &["mcp_settings.json"],
        ..Agent::USUAL
    },
    Agent {
        name: "Kilo Code",
        folders: |environment| {
            let mut paths = tasks_of(tasks::KILO_CODE, environment);
            paths.extend(environment.in_home(&[".kilocode/cli/global/tasks"]));
            paths
        },
        ..Agent::USUAL
    },
];

/// The folders of an `extension`'s tasks in VS Code, in the editors that are built on it, and in their remote servers.
fn tasks_of(extension: &str, environment: &Environment) -> Vec<PathBuf> {
    let mut editors = environment.in_app_data(&["*"]);
    editors.extend(environment.in_home(&[".*-server/data", ".local/share/code-server"]));
    let inside = format!("User/globalStorage/{extension}/tasks");
    editors.iter().map(|editor| editor.join(&inside)).collect()
}

impl Format for Cline {
    fn name(&self) -> &'static str {
        "cline"
    }

    fn other_names(&self) -> &'static [&'static str] {
        &["roo_code", "kilo_code"]
    }

    fn has_fixed_fields(&self) -> bool {
        true
    }

    fn text_pointers(&self) -> &'static [&'static str] {
        &["/metadata", "/message/metadata", "/messages", "/team_name"]
    }

    fn recognises(&self, record: Json) -> bool {
        tasks::recognises(record) || sessions::recognises(record)
    }

    fn unbundle<'j>(&self, record: Json<'j>) -> Option<Result<Vec<Member<'j>>, String>> {
        sessions::unbundle(record)
    }

    fn follow(&self, record: Json, _doc_id: Id, log: &mut LogState) -> Option<RecordContext> {
        if tasks::recognises(record) {
            log.with("cline_task", |state: &mut tasks::State| {
                RecordContext::own(state.follow(record))
            })
        } else {
            log.with("cline_session", |state: &mut sessions::State| {
                RecordContext::own(state.follow(record))
            })
        }
    }

    fn read(&self, record: Json, output: &mut Output) {
        if tasks::recognises(record) {
            tasks::read(record, output);
            if output.wants_text() {
                task_messages::read(record, output);
            }
        } else {
            sessions::read(record, output);
        }
    }

    fn versions(&self, record: Json) -> Option<Id> {
        if tasks::recognises(record) {
            Some(tasks::versions(record))
        } else {
            sessions::versions(record)
        }
    }

    fn agents(&self) -> &'static [Agent] {
        &AGENTS
    }
}
