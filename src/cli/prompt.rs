//! The SQL prompt.

use std::path::Path;

use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use super::console::{Console, note};
use crate::{DocumentStore, Error, Result};
use runlake_core::text::counted;

const HELP: &str =
    "End a query with `;`.  \\d lists the tables, \\d NAME a table's columns, and \\q quits.";

/// `history` is kept with the store, since queries can hold what the store holds.
pub(super) async fn run(
    mut store: DocumentStore,
    history: Option<&Path>,
    console: &mut Console,
) -> Result<()> {
    let mut editor = DefaultEditor::new().map_err(Error::unavailable)?;
    if let Some(path) = history {
        editor.load_history(path).ok();
    }
    note(HELP);
    let mut query = String::new();
    loop {
        match editor.readline(if query.is_empty() {
            "runlake> "
        } else {
            "     ... "
        }) {
            Ok(line) => query += &format!("{line}\n"),
            Err(ReadlineError::Interrupted) => query.clear(),
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(Error::unavailable(error)),
        }
        let words: Vec<&str> = query
            .trim()
            .trim_end_matches(';')
            .split_whitespace()
            .collect();
        let (sql, parameters) = match words[..] {
            ["\\q" | ".quit" | "quit" | "exit"] => return Ok(()),
            ["\\d" | "\\dt" | ".tables"] => (
                "SELECT table_name AS name, table_type AS type FROM information_schema.tables WHERE table_schema = 'public' ORDER BY 1",
                vec![],
            ),
            ["\\d", table] => (
                "SELECT column_name AS name, data_type AS type FROM information_schema.columns WHERE table_name = $1 ORDER BY ordinal_position",
                vec![table.into()],
            ),
            [first, ..] if !first.starts_with('\\') && first != "help" => {
                match query.trim_end().ends_with(';') {
                    true => (query.as_str(), vec![]),
                    false => continue,
                }
            }
            _ => {
                if !words.is_empty() {
                    note(HELP);
                }
                query.clear();
                continue;
            }
        };
        editor.add_history_entry(query.trim()).ok();
        if let Some(path) = history {
            editor.append_history(path).ok();
        }
        let showing = async {
            let Some(sql) = store.engine.take_settings(sql)? else {
                return Ok(0);
            };
            console
                .table(store.session().await?.run(sql, parameters).await?)
                .await
        };
        tokio::select! {
            shown = showing => match shown {
                Ok(rows) => note(format_args!("({})", counted(rows, "row"))),
                Err(error) => note(format_args!("error: {error}")),
            },
            _ = tokio::signal::ctrl_c() => note("cancelled"),
        }
        query.clear();
    }
}
