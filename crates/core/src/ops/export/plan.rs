//! From the options of an export to the tables that it covers, and where their rows come from.

use std::sync::{Arc, Mutex};

use arrow::datatypes::{FieldRef, SchemaRef};
use runlake_store::parquet::Source;
use runlake_store::schema::{Table, timestamp_type};
use runlake_store::storage::{ClosedScratch, UnnamedFile};
use runlake_store::{DataFile, Error, Result, View, index};

use super::partition::Layout;
use super::{ExportOptions, Partitioning, Queries, delta};
use crate::batches::{portable, write_parquet};
use crate::manifest::{FileEntry, Selection};
use crate::time::TimeRange;
use crate::wording::suggest;

/// A table to export.
pub(super) struct Planned {
    pub(super) layout: Layout,
    pub(super) units: Vec<Unit>,
    pub(super) query: Option<String>,
}

/// A file that rows come from.
pub(super) struct Unit {
    /// A file of the store keeps its name for as long as its content. A query's result has none.
    pub(super) name: Option<String>,
    /// About what its rows take in an export.
    pub(super) bytes: u64,
    /// Whether to read its rows to see if they have changed. Those of a temporary store's texts are rather written again.
    pub(super) is_compared: bool,
    pub(super) rows: UnitRows,
}

pub(super) enum UnitRows {
    ToRead(Box<dyn Fn() -> Result<Source> + Send + Sync>),
    /// They are a file of the export already, which only has to be put in its place. That takes it.
    Written {
        entry: FileEntry,
        file: Mutex<Option<ClosedScratch>>,
    },
}

/// Whether `name` can name a view, and so a folder.
pub fn check_name(name: &str) -> Result<()> {
    let plain = name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.len() <= 63
        && name
            .bytes()
            .all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'_');
    match Table::named(name) {
        None if plain => Ok(()),
        None => Err(Error::invalid(format!(
            "`{name}` cannot name a table: use lower-case letters, digits and `_`, starting with a letter"
        ))),
        Some(_) => Err(Error::invalid(format!(
            "`{name}` is one of the store's own tables; choose another name"
        ))),
    }
}

fn asks_for_all(options: &ExportOptions) -> bool {
    options.tables.is_empty() && options.queries.is_empty()
}

/// The tables, views and queries that `options` ask for.
pub(super) fn names(view: &View, options: &ExportOptions) -> Result<Vec<String>> {
    let mut names = options.tables.clone();
    if asks_for_all(options) {
        // Its texts are all in `documents` already, and would double the export.
        let tables = Table::PUBLIC
            .into_iter()
            .filter(|table| *table != Table::ToolIo);
        names.extend(tables.map(|table| table.name().to_owned()));
        names.extend(view.settings()?.views.into_keys());
    }
    names.extend(options.queries.keys().cloned());
    Ok(names)
}

pub(super) async fn plan(
    view: &View,
    queries: Option<&dyn Queries>,
    options: &ExportOptions,
) -> Result<Vec<Planned>> {
    options.range.check()?;
    let names = names(view, options)?;
    options
        .queries
        .keys()
        .try_for_each(|name| check_name(name))?;

    let mut planned = Vec::<Planned>::new();
    let mut schemas = Vec::new();
    for name in names {
        if planned.iter().any(|table| table.layout.name == name) {
            continue;
        }
        let table = Table::named(&name);
        let mut result = match (queries, options.queries.get(&name), table) {
            (Some(queries), Some(query), _) => Some(queries.run(query).await?),
            (Some(queries), None, _) if table.is_none() || queries.reads_tables() => {
                Some(queries.read(&name).await?)
            }
            _ => None,
        };
        if options.delta {
            result = result.map(|batches| {
                let schema = delta::with_plain_names(&portable::schema(&batches.schema()));
                batches.with_schema(schema)
            });
        }
        let schema = match (&result, table) {
            (Some(batches), _) => portable::schema(&batches.schema()),
            (None, Some(table)) => table.schema(),
            (None, None) => {
                return Err(Error::internal(format!(
                    "`{name}` needs SQL to be exported"
                )));
            }
        };
        schemas.push((name.clone(), schema.clone()));
        let layout = match layout(&name, &schema, options) {
            Ok(layout) => layout,
            Err(_) if asks_for_all(options) => continue,
            Err(error) => return Err(error),
        };
        if options.delta {
            delta::check(&layout)?;
        }
        let units = match (result, table) {
            (Some(batches), _) => vec![spooled(batches).await?],
            (None, table) => table.map_or(Ok(Vec::new()), |table| {
                stored(view, table, &layout.selection)
            })?,
        };
        let query = options.queries.get(&name).cloned();
        planned.push(Planned {
            layout,
            units,
            query,
        });
    }
    check_columns(&schemas, options)?;
    Ok(planned)
}

/// Fails if the options name a column that none of the `tables` has.
pub(super) fn check_columns(tables: &[(String, SchemaRef)], options: &ExportOptions) -> Result<()> {
    let mut columns = Vec::new();
    for (table, schema) in tables {
        for field in schema.fields() {
            columns.extend([field.name().clone(), format!("{table}.{}", field.name())]);
        }
    }
    let mut named = options.columns.iter().chain(&options.without);
    match named.find(|column| !columns.contains(column)) {
        Some(column) => Err(Error::invalid(format!(
            "no exported table has a column `{column}`{}",
            suggest(column, columns)
        ))),
        None => Ok(()),
    }
}

/// Fails if the options ask for something that the table does not have.
pub(super) fn layout(name: &str, schema: &SchemaRef, options: &ExportOptions) -> Result<Layout> {
    let lacks = |what: &str| Err(Error::invalid(format!("`{name}` has no {what}")));
    let is_time = |column: &&str| {
        schema
            .field_with_name(column)
            .is_ok_and(|field| *field.data_type() == timestamp_type())
    };
    let time_column = ["created_at", "started_at"].into_iter().find(is_time);
    if options.key.is_some() && schema.index_of("key").is_err() {
        return lacks("`key` column to filter by");
    }
    if options.range != TimeRange::default() && time_column.is_none() {
        return lacks("time to filter by");
    }
    let listed = |list: &[String], column: &str| {
        list.iter()
            .any(|entry| entry == column || entry.split_once('.') == Some((name, column)))
    };
    // A list whose entries all name other tables leaves this one whole.
    let chosen = options
        .columns
        .iter()
        .any(|entry| entry.split_once('.').is_none_or(|(table, _)| table == name));
    let is_kept = |column: &str| {
        (!chosen || listed(&options.columns, column)) && !listed(&options.without, column)
    };
    let kept: Vec<usize> = (0..schema.fields().len())
        .filter(|&index| is_kept(schema.field(index).name()))
        .collect();
    if kept.is_empty() {
        return lacks("column left to export");
    }
    let columns = (kept.len() < schema.fields().len()).then(|| {
        kept.iter()
            .map(|&index| schema.field(index).name().clone())
            .collect()
    });
    // Readers add the partition's name as a column, which must not hide one of the table's own.
    let is_namesake = |field: &FieldRef| match options.partition.column() {
        Some(name) if options.delta => field.name().eq_ignore_ascii_case(name),
        name => name == Some(field.name()),
    };
    let is_hidden = schema.fields().iter().any(is_namesake);
    let partition = if time_column.is_some() && !is_hidden {
        options.partition
    } else {
        Partitioning::None
    };
    let selection = Selection {
        partition: options.partition,
        key: options.key.clone(),
        range: options.range,
        columns,
    };
    Ok(Layout {
        name: name.into(),
        selection,
        schema: Arc::new(schema.project(&kept)?),
        time_column,
        partition,
    })
}

pub(super) fn stored(view: &View, table: Table, selection: &Selection) -> Result<Vec<Unit>> {
    let files = match &selection.key {
        Some(key) => view.files_with(table, [index::alias("key", key)])?,
        None => view.state.files_of(table).to_vec(),
    };
    let has_text = matches!(table, Table::Documents | Table::Messages | Table::ToolIo);
    let is_compared = !(has_text && view.files.storage.is_temporary());
    let view = Arc::new(view.clone());
    let unit = |file: DataFile| {
        let view = view.clone();
        Unit {
            name: Some(file.name.clone()),
            // A file may only quote its text, or hold it once for many rows.
            bytes: if has_text {
                file.size().max(file.text_bytes / 4)
            } else {
                file.size()
            },
            is_compared,
            rows: UnitRows::ToRead(Box::new(move || view.source(&file))),
        }
    };
    Ok(files
        .into_iter()
        .filter(|file| selection.range.overlaps(file.times))
        .map(unit)
        .collect())
}

/// A query's result in a temporary file, so that it can be read twice.
async fn spooled(batches: crate::batches::BatchStream) -> Result<Unit> {
    let file = Arc::new(UnnamedFile::new()?);
    write_parquet(batches, &mut &*file).await?;
    let size = file.length();
    let read = move |range| file.read(range);
    Ok(Unit {
        name: None,
        bytes: size,
        is_compared: true,
        rows: UnitRows::ToRead(Box::new(move || Source::ranged(size, read.clone()))),
    })
}
