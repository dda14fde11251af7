//! The table of calls in Copilot CLI's SQLite database. It has those of a session that crashed, too.

use std::collections::BTreeMap;
use std::io::{self, Cursor};
use std::sync::Arc;

use serde_json::{Map, Value};

use crate::id::Id;
use crate::reader::{Database, DatabaseLog, DatabaseReader};

/// The `type` of the records that its rows become.
pub(super) const ROW: &str = "assistant_usage_event";
const TABLE: &str = "assistant_usage_events";
/// Each version has only some of these.
const COLUMNS: [&str; 15] = [
    "id",
    "session_id",
    "turn_index",
    "agent_id",
    "model",
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
    "total_nano_aiu",
    "duration_ms",
    "initiator",
    "finish_reason",
    "created_at",
];

pub(super) const READER: DatabaseReader = DatabaseReader {
    file_name: "session-store.db",
    paths: |environment| environment.paths("COPILOT_HOME", ".copilot", &["session-store.db"]),
    // That of an older version has no calls.
    recognises: |database| {
        database.has_table(TABLE) || (database.has_table("sessions") && database.has_table("turns"))
    },
    logs,
};

/// One for each session. Its rows are small, so they are all read at once.
fn logs(database: Arc<dyn Database>) -> io::Result<Vec<DatabaseLog>> {
    if !database.has_table(TABLE) {
        return Ok(Vec::new());
    }
    let mut folders = BTreeMap::new();
    if database.has_table("sessions") {
        database.for_each_row("SELECT * FROM sessions", &[], &mut |row| {
            folders.insert(row.text("id")?, row.value("cwd"));
            Ok(())
        })?;
    }
    let mut sessions = BTreeMap::<String, String>::new();
    database.for_each_row(
        &format!("SELECT * FROM {TABLE} ORDER BY id"),
        &[],
        &mut |row| {
            let session = row.text("session_id")?;
            let mut record = Map::from_iter([("type".into(), ROW.into())]);
            record.extend(COLUMNS.map(|name| (name.into(), row.value(name))));
            record.insert(
                "cwd".into(),
                folders.get(&session).cloned().unwrap_or_default(),
            );
            record.retain(|_, value| !value.is_null());
            *sessions.entry(session).or_default() += &format!("{}\n", Value::Object(record));
            Ok(())
        },
    )?;
    let log = |(name, lines): (String, String)| DatabaseLog {
        name,
        fingerprint: Id::of(&lines),
        bytes: lines.len() as u64,
        open: Box::new(move || Ok(Box::new(Cursor::new(lines)))),
    };
    Ok(sessions.into_iter().map(log).collect())
}
