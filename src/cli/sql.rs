//! The command `sql`.

use std::io::{IsTerminal, Read};
use std::path::Path;

use runlake_core::source::{ByteStream, decode};
use runlake_core::wording::suggest;
use runlake_formats::text::counted;
use runlake_store::schema::Table;

use super::commands::{ALL_TABLES, Context, on_cluster};
use super::console::note;
use super::{args, prompt};
use crate::{DocumentStore, Error, Result, output, queries};

fn read(name: impl std::fmt::Display, reader: std::io::Result<ByteStream>) -> Result<String> {
    let mut text = String::new();
    reader
        .and_then(decode)
        .and_then(|mut reader| reader.read_to_string(&mut text))
        .map_err(|error| Error::io("read", name, error))?;
    Ok(text)
}

/// A file that is not there may be one of those that the command has.
fn query_in_file(file: &Path) -> Result<String> {
    match file
        .to_str()
        .and_then(queries::named)
        .filter(|_| !file.exists())
    {
        Some(query) => Ok(query.into()),
        None => read(
            file.display(),
            std::fs::File::open(file).map(|file| Box::new(file) as _),
        ),
    }
}

/// One word is no query, so it is the name of one.
fn query_in_argument(text: String) -> Result<String> {
    let is_word = !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || c == '_');
    match queries::named(&text) {
        Some(query) => Ok(query.into()),
        None if is_word => Err(Error::invalid(format!(
            "no query is called `{text}`{}",
            suggest(&text, queries::names())
        ))),
        None => Ok(text),
    }
}

impl Context {
    pub(super) async fn sql(
        &mut self,
        args::Sql {
            query,
            file,
            tables,
            output,
            from,
            cluster,
        }: args::Sql,
    ) -> Result<()> {
        // With `--from`, a store without records serves until it is known which tables the query reads.
        let store = if from.is_store() {
            self.store()?
        } else {
            self.store_for_planning(&from)?
        };
        let mut store = on_cluster(store, &cluster)?;
        for (name, file) in tables {
            store = store.with_table(&name, file)?;
        }
        for remark in store.table_notes() {
            note(format_args!("note: {remark}"));
        }
        let query = match (query, file) {
            (Some(query), _) => query_in_argument(query)?,
            (None, Some(file)) => query_in_file(&file)?,
            (None, None) if std::io::stdin().is_terminal() && output.is_none() => {
                let history = if from.is_store() {
                    store.history_file()
                } else {
                    store = self.with_records(store, &from, ALL_TABLES)?;
                    None
                };
                return prompt::run(store, history.as_deref(), &mut self.console).await;
            }
            (None, None) => read("standard input", Ok(Box::new(std::io::stdin())))?,
        };
        let Some(query) = store.engine.take_settings(&query)? else {
            return Ok(());
        };
        if !from.is_store() {
            // The notes on what was read come from the calls, so those are always built.
            let mut names = vec![Table::Usage.name()];
            names.extend(store.tables_read_by(query).await?);
            store = self.with_records(store, &from, &names)?;
        }
        let batches = store.session().await?.run(query, Vec::new()).await?;
        match output {
            Some(path) => note(format_args!(
                "wrote {} to {}",
                counted(output::write_file(batches, &path).await?, "row"),
                path.display()
            )),
            None => drop(self.console.table(batches).await?),
        }
        Ok(())
    }

    /// A store that runs queries as `empty` does, and has those `tables` of the files that `from` names.
    fn with_records(
        &mut self,
        empty: DocumentStore,
        from: &args::From,
        tables: &[&str],
    ) -> Result<DocumentStore> {
        let mut store = self.source(from, tables)?;
        store.engine = empty.engine;
        Ok(store)
    }
}
