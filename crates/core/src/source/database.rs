//! OpenCode's SQLite database, which is read while OpenCode writes to it. It also holds credentials,
//! so only the tables of sessions are looked at.
//!
//! Rows change in place. So each session is an input of its own, with a fingerprint of its rows, and is
//! read again when that changes. Its records are the session, and then each message with its parts.

use std::collections::BTreeMap;
use std::io::{self, Cursor, Read};
use std::path::Path;
use std::sync::{Arc, Mutex};

use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, Row};
use serde_json::{Map, Value, json};

use super::{Content, Input};
use crate::id::Id;
use crate::sync::lock;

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

struct Database {
    connection: Mutex<Connection>,
    tables: Vec<String>,
}

#[derive(Default)]
struct Session {
    /// Its own record, unless its row is gone.
    record: Option<Value>,
    fingerprint: Id,
    bytes: u64,
}

/// One input for each session of the database at `path`.
pub(crate) fn sessions<'a>(path: &Path, source: &str) -> io::Result<Vec<Input<'a>>> {
    let database = Arc::new(Database::open(path).map_err(io::Error::other)?);
    if !SESSION_TABLES.iter().any(|table| database.has(table))
        || !MESSAGE_TABLES.iter().any(|table| database.has(table))
    {
        return Err(io::Error::other(
            "it is a SQLite database, but not OpenCode's",
        ));
    }
    let input = |(id, session): (String, Session)| {
        let database = database.clone();
        Input {
            size: Some(session.bytes),
            fingerprint: Some(session.fingerprint.and(source).and(&id)),
            ..Input::once(
                source,
                Content::Rows(Box::new(move || {
                    Ok(Box::new(
                        Lines::new(database, id, session.record).map_err(io::Error::other)?,
                    ))
                })),
            )
        }
    };
    Ok(database
        .sessions()
        .map_err(io::Error::other)?
        .into_iter()
        .map(input)
        .collect())
}

/// A column as JSON; null if the table lacks it.
fn column(row: &Row, name: &str) -> Value {
    match row.get_ref(name) {
        Ok(ValueRef::Integer(number)) => number.into(),
        Ok(ValueRef::Text(text)) => String::from_utf8_lossy(text).into(),
        _ => Value::Null,
    }
}

/// The row's `data`, after the fields of `own`. It lacks its closing brace.
fn opened(own: Value, row: &Row) -> Result<Vec<u8>, Vec<u8>> {
    let data = row
        .get_ref("data")
        .ok()
        .and_then(|data| data.as_bytes().ok())
        .unwrap_or_default()
        .trim_ascii();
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

impl Database {
    fn open(path: &Path) -> rusqlite::Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let opened = Self::of(Connection::open_with_flags(path, flags)?);
        // Even a reader needs files beside the database, which a read-only folder cannot take.
        match url::Url::from_file_path(path) {
            Ok(url) if opened.is_err() && !super::sqlite::journal(path).exists() => Self::of(
                Connection::open_with_flags(format!("{url}?immutable=1"), flags)?,
            ),
            _ => opened,
        }
    }

    fn of(connection: Connection) -> rusqlite::Result<Self> {
        let tables = connection
            .prepare("SELECT name FROM sqlite_schema WHERE type = 'table' AND rootpage > 0")?
            .query_map([], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        Ok(Self {
            connection: connection.into(),
            tables,
        })
    }

    fn has(&self, table: &str) -> bool {
        self.tables.iter().any(|name| name == table)
    }

    /// Each query is a transaction of its own, so that OpenCode's checkpoints need not wait.
    fn each(
        &self,
        query: &str,
        parameters: impl rusqlite::Params,
        mut take: impl FnMut(&Row) -> rusqlite::Result<()>,
    ) -> rusqlite::Result<()> {
        let connection = lock(&self.connection);
        let mut statement = connection.prepare_cached(query)?;
        let mut rows = statement.query(parameters)?;
        while let Some(row) = rows.next()? {
            take(row)?;
        }
        Ok(())
    }

    fn sessions(&self) -> rusqlite::Result<BTreeMap<String, Session>> {
        let mut sessions = BTreeMap::<String, Session>::new();
        for table in SESSION_TABLES.into_iter().filter(|table| self.has(table)) {
            self.each(&format!("SELECT * FROM {table}"), [], |row| {
                let named = SESSION_COLUMNS.iter().map(|(name, field)| (field.to_string(), column(row, name)));
                let mut record: Map<_, _> = named.filter(|(_, value)| !value.is_null()).collect();
                record.insert("time".into(), json!({"created": column(row, "time_created"), "updated": column(row, "time_updated")}));
                let session = sessions.entry(row.get("id")?).or_default();
                let record = session.record.get_or_insert(record.into());
                session.fingerprint = Id::of(record.to_string());
                Ok(())
            })?;
        }
        // The length of a text is known without reading it.
        for table in MESSAGE_TABLES
            .into_iter()
            .chain(["part"])
            .filter(|table| self.has(table))
        {
            self.each(
                &format!(
                    "SELECT session_id, id, time_updated, octet_length(data) AS bytes FROM {table}"
                ),
                [],
                |row| {
                    let session = sessions.entry(row.get(0)?).or_default();
                    let [updated, bytes] =
                        ["time_updated", "bytes"].map(|name| column(row, name).as_i64());
                    let version = Id::of(table)
                        .and(column(row, "id").to_string())
                        .and_numbers([updated, bytes]);
                    session.fingerprint = session.fingerprint.plus(version);
                    session.bytes += bytes.unwrap_or(0) as u64;
                    Ok(())
                },
            )?;
        }
        Ok(sessions)
    }
}

/// The records of one session.
struct Lines {
    database: Arc<Database>,
    session: String,
    /// What each message is told of its session. None of it changes.
    setting: Value,
    /// The table and id of each message that is yet to be read.
    messages: std::vec::IntoIter<(&'static str, String)>,
    line: Cursor<Vec<u8>>,
}

impl Lines {
    fn new(
        database: Arc<Database>,
        session: String,
        record: Option<Value>,
    ) -> rusqlite::Result<Self> {
        let mut messages = Vec::new();
        for table in MESSAGE_TABLES
            .into_iter()
            .filter(|table| database.has(table))
        {
            database.each(
                &format!("SELECT id FROM {table} WHERE session_id = ? ORDER BY time_created, id"),
                [&session],
                |row| {
                    messages.push((table, row.get(0)?));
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
    fn message(&self, table: &str, id: &str) -> rusqlite::Result<Vec<u8>> {
        let mut lines = Vec::new();
        let mut parts = Vec::new();
        if table == "message" && self.database.has("part") {
            self.database.each(
                "SELECT id, data FROM part WHERE message_id = ? ORDER BY id",
                [id],
                |row| {
                    match opened(json!({"id": column(row, "id"), "messageID": id}), row) {
                        Ok(part) => parts.push([part, b"}".into()].concat()),
                        Err(damaged) => lines.extend(damaged),
                    }
                    Ok(())
                },
            )?;
        }
        self.database.each(
            &format!("SELECT * FROM {table} WHERE id = ?"),
            [id],
            |row| {
                let mut own = json!({"id": id, "sessionID": self.session, "session": self.setting});
                if table != "message" {
                    own["type"] = column(row, "type");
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
            self.line = Cursor::new(self.message(table, &id).map_err(io::Error::other)?);
        }
        self.line.read(buffer)
    }
}
