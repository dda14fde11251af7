//! Where OpenClaw keeps pi's entries: in files, in a SQLite database, and in archives of either.
//!
//! The database also holds the agent's credentials, so only the three tables of transcripts are looked at.

use std::io::{self, Cursor, Read};
use std::path::PathBuf;
use std::sync::Arc;

use runlake_json::json::{Json, Parsed};
use serde_json::json;

use super::is_header;
use crate::id::Id;
use crate::reader::{
    Agent, Database, DatabaseLog, DatabaseReader, Environment, MAX_RECORD_BYTES, Member,
};

const DATABASE: &str = "openclaw-agent.sqlite";
/// Each row of these is a whole session as JSON lines, which may be compressed.
const ARCHIVES: [&str; 2] = [
    "session_transcript_archives",
    "session_transcript_cold_archives",
];
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xB5, 0x2F, 0xFD];
/// So many entries are fetched at a time.
const PAGE_ROWS: usize = 64;

pub(super) const AGENT: Agent = Agent {
    name: "OpenClaw",
    folders: |environment| in_each_agent(environment, "sessions"),
    private_files: &["auth-profiles.json", "auth-state.json", "openclaw.json"],
    // A trajectory has the calls of its session once more, and the list of sessions has their sums.
    is_beside_sessions: |steps| match steps {
        [.., "agents", _, "sessions", name] => {
            name.starts_with("sessions.json") || name.contains(".trajectory")
        }
        _ => false,
    },
    database: Some(DatabaseReader {
        file_name: DATABASE,
        paths: |environment| in_each_agent(environment, &format!("agent/{DATABASE}")),
        recognises: |database| {
            database.has_table("transcript_events") || database.has_table("auth_profile_store")
        },
        logs,
    }),
};

fn in_each_agent(environment: &Environment, inside: &str) -> Vec<PathBuf> {
    let mut roots = environment.paths("OPENCLAW_STATE_DIR", ".openclaw", &[""]);
    let home = (environment.variable)("OPENCLAW_HOME").map(PathBuf::from);
    roots.extend(home.map(|home| home.join(".openclaw")));
    // Its profiles, and the names that it had before.
    roots.extend(environment.in_home(&[".openclaw-*", ".clawdbot", ".moltbot", ".moldbot"]));
    roots
        .iter()
        .map(|root| root.join("agents/*").join(inside))
        .collect()
}

/// Only the path of a session's file tells it from one of pi's.
pub(super) fn has_written(source: &str) -> bool {
    let mut steps = source
        .rsplit(['/', '\\'])
        .skip_while(|step| *step != "sessions");
    source.ends_with(DATABASE) || steps.nth(2) == Some("agents")
}

/// A cold archive wraps each row of the database in a line.
pub(super) fn is_of_cold_archive(record: Json) -> bool {
    let has = |pointer| record.pointer(pointer).exists();
    match record.get("kind").raw().trim_matches('"') {
        "header" => has("/sessionId") && has("/generation"),
        "event" => has("/row/event_json"),
        "identity" | "active" | "index" | "fts" => has("/row") && record.entries().count() == 2,
        _ => false,
    }
}

pub(super) fn entries_in(line: Json) -> Vec<Member<'static>> {
    let entry = line.pointer("/row/event_json").str();
    Vec::from_iter(entry.map(|entry| Member::Text(entry.into())))
}

fn logs(database: Arc<dyn Database>) -> io::Result<Vec<DatabaseLog>> {
    let mut logs = Vec::new();
    if database.has_table("transcript_events") {
        add_sessions(&database, &mut logs)?;
    }
    for table in ARCHIVES
        .into_iter()
        .filter(|table| database.has_table(table))
    {
        let query = format!(
            "SELECT session_id, generation, archive_sha256, length(archive_blob) AS bytes FROM {table} WHERE bytes > 0"
        );
        database.for_each_row(&query, &[], &mut |row| {
            let key = [row.text("session_id")?, row.text("generation")?];
            let database = database.clone();
            logs.push(DatabaseLog {
                name: format!("{table}:{}", key.join(":")),
                fingerprint: Id::of(row.bytes("archive_sha256")),
                bytes: row.value("bytes").as_u64().unwrap_or(0),
                open: Box::new(move || open_archive(&*database, table, &key)),
            });
            Ok(())
        })?;
    }
    Ok(logs)
}

fn add_sessions(database: &Arc<dyn Database>, logs: &mut Vec<DatabaseLog>) -> io::Result<()> {
    // The length of a text is known without reading it. A compressed entry has none, and is never changed in place.
    let query = "SELECT session_id, count(*) AS entries, sum(seq + created_at % 1000003) AS times,
        coalesce(sum(octet_length(event_json)), 0) AS bytes FROM transcript_events GROUP BY session_id";
    database.for_each_row(query, &[], &mut |row| {
        let figures = ["entries", "times", "bytes"].map(|name| row.value(name).as_i64());
        let entries = Entries {
            database: database.clone(),
            session: row.text("session_id")?,
            last: None,
            page: Cursor::default(),
        };
        logs.push(DatabaseLog {
            name: entries.session.clone(),
            fingerprint: Id::default().and_numbers(figures),
            bytes: row.value("bytes").as_u64().unwrap_or(0).max(1),
            open: Box::new(move || Ok(Box::new(entries))),
        });
        Ok(())
    })
}

fn open_archive(
    database: &dyn Database,
    table: &str,
    [session, generation]: &[String; 2],
) -> io::Result<Box<dyn Read + Send>> {
    let mut blob = Vec::new();
    let query = format!("SELECT archive_blob FROM {table} WHERE session_id = ? AND generation = ?");
    database.for_each_row(&query, &[session, generation], &mut |row| {
        blob = row.bytes("archive_blob").into();
        Ok(())
    })?;
    if blob.starts_with(&ZSTD_MAGIC) {
        return Ok(Box::new(zstd::Decoder::new(Cursor::new(blob))?));
    }
    Ok(Box::new(Cursor::new(blob)))
}

/// The entries of one session as JSON lines.
struct Entries {
    database: Arc<dyn Database>,
    session: String,
    /// The number of the last one that was fetched.
    last: Option<i64>,
    page: Cursor<Vec<u8>>,
}

impl Entries {
    fn next_page(&mut self) -> io::Result<Vec<u8>> {
        let query = format!(
            "SELECT * FROM transcript_events WHERE session_id = ? AND seq > CAST(? AS integer) ORDER BY seq LIMIT {PAGE_ROWS}"
        );
        let after = self.last.unwrap_or(-1).to_string();
        let mut page = Vec::new();
        self.database.for_each_row(&query, &[&self.session, &after], &mut |row| {
            let mut entry = row.bytes("event_json").to_vec();
            if entry.is_empty() {
                let unpacked = zstd::Decoder::new(row.bytes("event_zstd"))?;
                unpacked.take(MAX_RECORD_BYTES as u64).read_to_end(&mut entry)?;
            }
            // Only the header names the session.
            if self.last.is_none() && !is_header(Parsed::new(&String::from_utf8_lossy(&entry)).root()) {
                let start = chrono::DateTime::from_timestamp_millis(row.value("created_at").as_i64().unwrap_or(0));
                let start = start.unwrap_or_default().to_rfc3339();
                let header = json!({"type": "session", "id": self.session, "timestamp": start, "cwd": ""});
                page.extend(format!("{header}\n").bytes());
            }
            page.extend(entry);
            page.push(b'\n');
            let number = row.value("seq").as_i64();
            self.last = Some(number.ok_or_else(|| io::Error::other("an entry has no number"))?);
            Ok(())
        })?;
        Ok(page)
    }
}

impl Read for Entries {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.page.position() == self.page.get_ref().len() as u64 {
            self.page = Cursor::new(self.next_page()?);
        }
        self.page.read(buffer)
    }
}
