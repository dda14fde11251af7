//! OpenCode's SQLite database, which is read while OpenCode writes to it. It also holds credentials,
//! so only the tables of sessions are looked at.
//!
//! Rows change in place. So each session is an input of its own, with a fingerprint of its rows, and is
//! read again when that changes. Its records are the session, and then each message with its parts.

use std::collections::BTreeMap;
use std::io::{self, Cursor, Read};
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use crate::id::Id;
use crate::reader::{Database, DatabaseLog, DatabaseReader, DatabaseRow, Environment};

pub(super) const READER: DatabaseReader = DatabaseReader {
    file_name: "opencode*.db",
    paths,
    recognises,
    logs,
};

const SESSION_TABLES: [&str; 2] = ["session_v2", "session"];
/// Those of version 1 and of version 2. An upgraded database has both.
const MESSAGE_TABLES: [&str; 2] = ["message", "session_message"];
/// Each column with the name that `opencode export` gives it.
const SESSION_COLUMNS: [(&str, &str); 6] = [
    ("id", "id"),
    ("project_id", "projectID"),
    ("parent_id", "parentID"),
    ("directory", "directory"),
    ("title", "title"),
    ("version", "version"),
];

#[derive(Default)]
struct Session {
    /// Its own record, unless its row is gone.
    record: Option<Value>,
    fingerprint: Id,
    bytes: u64,
}

fn paths(environment: &Environment) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for folder in environment.paths("XDG_DATA_HOME", ".local/share", &["opencode"]) {
        paths.push(folder.join(READER.file_name));
        paths.extend((environment.variable)("OPENCODE_DB").map(|name| folder.join(name)));
    }
    paths
}

fn recognises(database: &dyn Database) -> bool {
    let has_any = |tables: [&str; 2]| tables.iter().any(|table| database.has_table(table));
    has_any(SESSION_TABLES) && has_any(MESSAGE_TABLES)
}

fn logs(database: Arc<dyn Database>) -> io::Result<Vec<DatabaseLog>> {
    let mut logs = Vec::new();
    for (id, session) in sessions(&*database)? {
        let database = database.clone();
        logs.push(DatabaseLog {
            name: id.clone(),
            fingerprint: session.fingerprint,
            bytes: session.bytes,
            open: Box::new(move || Ok(Box::new(Lines::new(database, id, session.record)?))),
        });
    }
    Ok(logs)
}

fn sessions(database: &dyn Database) -> io::Result<BTreeMap<String, Session>> {
    let mut sessions = BTreeMap::<String, Session>::new();
    for table in SESSION_TABLES
        .into_iter()
        .filter(|table| database.has_table(table))
    {
        database.for_each_row(&format!("SELECT * FROM {table}"), &[], &mut |row| {
            let named = SESSION_COLUMNS
                .iter()
                .map(|(name, field)| (field.to_string(), row.value(name)));
            let mut record: Map<_, _> = named.filter(|(_, value)| !value.is_null()).collect();
            let time =
                json!({"created": row.value("time_created"), "updated": row.value("time_updated")});
            record.insert("time".into(), time);
            if let Ok(mut revert) = serde_json::from_slice::<Map<_, _>>(row.bytes("revert")) {
                // The rest is a diff of the user's files.
                revert.retain(|name, _| name.ends_with("ID"));
                record.insert("revert".into(), revert.into());
            }
            let session = sessions.entry(row.text("id")?).or_default();
            let record = session.record.get_or_insert(record.into());
            session.fingerprint = Id::of(record.to_string());
            Ok(())
        })?;
    }
    // The length of a text is known without reading it.
    for table in MESSAGE_TABLES
        .into_iter()
        .chain(["part"])
        .filter(|table| database.has_table(table))
    {
        database.for_each_row(
            &format!(
                "SELECT session_id, id, time_updated, octet_length(data) AS bytes FROM {table}"
            ),
            &[],
            &mut |row| {
                let session = sessions.entry(row.text("session_id")?).or_default();
                let [updated, bytes] =
                    ["time_updated", "bytes"].map(|name| row.value(name).as_i64());
                let version = Id::of(table)
                    .and(row.value("id").to_string())
                    .and_numbers([updated, bytes]);
                session.fingerprint = session.fingerprint.plus(version);
                session.bytes += bytes.unwrap_or(0) as u64;
                Ok(())
            },
        )?;
    }
    Ok(sessions)
}

/// The row's `data`, after the fields of `own`. It lacks its closing brace.
fn opened(own: Value, row: &dyn DatabaseRow) -> Result<Vec<u8>, Vec<u8>> {
    let data = row.bytes("data").trim_ascii();
    let mut line = own.to_string().into_bytes();
    line.pop();
    let is_object =
        data.starts_with(b"{") && serde_json::from_slice::<serde::de::IgnoredAny>(data).is_ok();
    if !is_object {
        line.extend(b",\"data\":");
        line.extend(data.iter().filter(|byte| **byte != b'\n'));
        line.extend(b" is no object}\n");
        return Err(line);
    }
    let fields = data[1..data.len() - 1].trim_ascii();
    if !fields.is_empty() {
        line.push(b',');
        line.extend(fields);
    }
    Ok(line)
}

/// The records of one session.
struct Lines {
    database: Arc<dyn Database>,
    session: String,
    /// What each message is told of its session. None of it changes.
    setting: Value,
    /// The table and id of each message that is yet to be read.
    messages: std::vec::IntoIter<(&'static str, String)>,
    line: Cursor<Vec<u8>>,
}

impl Lines {
    fn new(
        database: Arc<dyn Database>,
        session: String,
        record: Option<Value>,
    ) -> io::Result<Self> {
        let mut messages = Vec::new();
        for table in MESSAGE_TABLES
            .into_iter()
            .filter(|table| database.has_table(table))
        {
            database.for_each_row(
                &format!("SELECT id FROM {table} WHERE session_id = ? ORDER BY time_created, id"),
                &[&session],
                &mut |row| {
                    messages.push((table, row.text("id")?));
                    Ok(())
                },
            )?;
        }
        let line = record
            .as_ref()
            .map(|record| format!("{record}\n"))
            .unwrap_or_default();
        let record = record.unwrap_or_default();
        let setting = json!({"directory": record["directory"], "time": {"created": record["time"]["created"]}});
        Ok(Self {
            database,
            session,
            setting,
            messages: messages.into_iter(),
            line: Cursor::new(line.into()),
        })
    }

    /// A row that is not JSON gets a line of its own, and so becomes a reject.
    fn message(&self, table: &str, id: &str) -> io::Result<Vec<u8>> {
        let mut lines = Vec::new();
        let mut parts = Vec::new();
        if table == "message" && self.database.has_table("part") {
            self.database.for_each_row(
                "SELECT id, data FROM part WHERE message_id = ? ORDER BY id",
                &[id],
                &mut |row| {
                    match opened(json!({"id": row.value("id"), "messageID": id}), row) {
                        Ok(part) => parts.push([part, b"}".into()].concat()),
                        Err(damaged) => lines.extend(damaged),
                    }
                    Ok(())
                },
            )?;
        }
        self.database.for_each_row(
            &format!("SELECT * FROM {table} WHERE id = ?"),
            &[id],
            &mut |row| {
                let mut own = json!({"id": id, "sessionID": self.session, "session": self.setting});
                if table != "message" {
                    own["type"] = row.value("type");
                }
                match opened(own, row) {
                    Ok(message) if table == "message" => lines.extend(
                        [&message[..], b",\"parts\":[", &parts.join(&b','), b"]}\n"].concat(),
                    ),
                    Ok(message) => lines.extend([&message[..], b"}\n"].concat()),
                    Err(damaged) => lines.extend(damaged),
                }
                Ok(())
            },
        )?;
        Ok(lines)
    }
}

impl Read for Lines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.line.position() == self.line.get_ref().len() as u64
            && let Some((table, id)) = self.messages.next()
        {
            self.line = Cursor::new(self.message(table, &id)?);
        }
        self.line.read(buffer)
    }
}
