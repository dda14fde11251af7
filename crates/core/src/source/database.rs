//! The SQLite databases of coding agents, which are read while the agent writes to them. Each agent's format says
//! which rows make which records.

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use runlake_formats::formats::agents;
use runlake_formats::reader::{Database, DatabaseLog, DatabaseRow};
use runlake_store::sync::lock;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, Row, params_from_iter};
use serde_json::Value;

use super::sqlite::{agents_with_databases, journal};
use super::{Content, Input};

/// One input for each session of the database at `path`.
pub(crate) fn sessions<'a>(path: &Path, source: &str) -> io::Result<Vec<Input<'a>>> {
    let database = Sqlite::open(path).map_err(io::Error::other)?;
    let mut readers = agents().filter_map(|agent| agent.database.as_ref());
    let Some(reader) = readers.find(|reader| (reader.recognises)(&database)) else {
        return Err(io::Error::other(format!(
            "it is a SQLite database, but not {}",
            agents_with_databases()
        )));
    };
    let input = |log: DatabaseLog| Input {
        size: Some(log.bytes),
        fingerprint: Some(log.fingerprint.and(source).and(&log.name)),
        ..Input::once(source, Content::Rows(log.open))
    };
    let logs = (reader.logs)(Arc::new(database))?;
    Ok(logs.into_iter().map(input).collect())
}

struct Sqlite {
    connection: Mutex<Connection>,
    tables: Vec<String>,
}

impl Sqlite {
    fn open(path: &Path) -> rusqlite::Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let opened = Self::new(Connection::open_with_flags(path, flags)?);
        // Even a reader needs files beside the database, which a read-only folder cannot take.
        match url::Url::from_file_path(path) {
            Ok(url) if opened.is_err() && !journal(path).exists() => Self::new(
                Connection::open_with_flags(format!("{url}?immutable=1"), flags)?,
            ),
            _ => opened,
        }
    }

    fn new(connection: Connection) -> rusqlite::Result<Self> {
        let tables = connection
            .prepare("SELECT name FROM sqlite_schema WHERE type = 'table' AND rootpage > 0")?
            .query_map([], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        Ok(Self {
            connection: connection.into(),
            tables,
        })
    }
}

impl Database for Sqlite {
    fn has_table(&self, name: &str) -> bool {
        self.tables.iter().any(|table| table == name)
    }

    fn for_each_row(
        &self,
        query: &str,
        parameters: &[&str],
        take: &mut dyn FnMut(&dyn DatabaseRow) -> io::Result<()>,
    ) -> io::Result<()> {
        let connection = lock(&self.connection);
        let mut statement = connection.prepare_cached(query).map_err(io::Error::other)?;
        let mut rows = statement
            .query(params_from_iter(parameters))
            .map_err(io::Error::other)?;
        while let Some(row) = rows.next().map_err(io::Error::other)? {
            take(&SqliteRow(row))?;
        }
        Ok(())
    }
}

struct SqliteRow<'a>(&'a Row<'a>);

impl DatabaseRow for SqliteRow<'_> {
    fn value(&self, column: &str) -> Value {
        match self.0.get_ref(column) {
            Ok(ValueRef::Integer(number)) => number.into(),
            Ok(ValueRef::Text(text)) => String::from_utf8_lossy(text).into(),
            _ => Value::Null,
        }
    }

    fn text(&self, column: &str) -> io::Result<String> {
        self.0.get(column).map_err(io::Error::other)
    }

    fn bytes(&self, column: &str) -> &[u8] {
        match self.0.get_ref(column) {
            Ok(ValueRef::Text(bytes) | ValueRef::Blob(bytes)) => bytes,
            _ => &[],
        }
    }
}
