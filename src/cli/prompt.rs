//! The SQL prompt.

use std::path::Path;

use runlake_core::batches::texts;
use runlake_core::wording::printable;
use runlake_formats::text::counted;
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;
use rustyline::{CompletionType, Config, Context, Editor};

use super::console::{Console, note};
use crate::queries;
use crate::{DocumentStore, Error, Result};

const HELP: &str = "End a query with `;`.  \\d lists the tables and \\d NAME a table's columns, \\x shows rows whole, \\q quits.  Tab completes names.";

/// The names of the tables, views and columns.
struct Names(Vec<String>);

impl Names {
    async fn read(store: &DocumentStore) -> Result<Self> {
        let columns = "FROM information_schema.columns WHERE table_schema = 'public'";
        let names = store
            .query(&format!(
                "SELECT table_name {columns} UNION SELECT column_name {columns} ORDER BY 1"
            ))
            .await?;
        Ok(Self(
            texts(&names, 0)
                .flatten()
                .map(|name| printable(name).into())
                .collect(),
        ))
    }
}

impl Completer for Names {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let start = line[..cursor]
            .trim_end_matches(|c: char| c.is_alphanumeric() || c == '_')
            .len();
        let typed = line[start..cursor].to_lowercase();
        Ok((
            start,
            self.0
                .iter()
                .filter(|name| name.starts_with(&typed))
                .cloned()
                .collect(),
        ))
    }
}

impl rustyline::Helper for Names {}
impl rustyline::highlight::Highlighter for Names {}
impl rustyline::validate::Validator for Names {}
impl rustyline::hint::Hinter for Names {
    type Hint = String;
}

/// `history` is kept with the store, since queries can hold what the store holds.
pub(super) async fn run(
    mut store: DocumentStore,
    history: Option<&Path>,
    console: &mut Console,
) -> Result<()> {
    let config = Config::builder()
        .completion_type(CompletionType::List)
        .build();
    let mut editor =
        Editor::<Names, DefaultHistory>::with_config(config).map_err(Error::unavailable)?;
    editor.set_helper(Some(Names::read(&store).await?));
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
            ["\\x"] => {
                console.is_expanded = !console.is_expanded;
                note(if console.is_expanded {
                    "rows are shown whole"
                } else {
                    "rows are shown as a table"
                });
                query.clear();
                continue;
            }
            [name] if queries::named(name).is_some() => {
                (queries::named(name).unwrap_or_default(), vec![])
            }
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
