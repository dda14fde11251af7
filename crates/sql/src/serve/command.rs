//! Sorting a statement by what is done with it.

use datafusion::sql::sqlparser::ast::{
    self, ContextModifier, CopyLegacyCsvOption, CopyLegacyOption, CopyOption, CopySource,
    CopyTarget, Ident, Set, Statement,
};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use pgwire::error::PgWireResult;

use super::encode::Copy;
use super::refusal;
use crate::query::script::setting;

#[derive(Debug, Clone)]
pub(super) struct Query {
    pub(super) statement: Box<Statement>,
    /// It reads the catalog alone, and is already rewritten.
    pub(super) is_of_catalog: bool,
}

#[derive(Debug, Clone)]
pub(super) enum Command {
    Query(Query),
    Copy(Query, Copy),
    Declare {
        name: String,
        query: Query,
        is_binary: bool,
        is_held: bool,
    },
    /// `FETCH`, or `MOVE` if the rows are not to be sent.
    Fetch {
        name: String,
        rows: usize,
        sends: bool,
    },
    /// One cursor, or all.
    Close(Option<String>),
    /// No value stands for the default.
    Set {
        name: String,
        value: Option<String>,
        is_local: bool,
    },
    ResetAll,
    DiscardAll,
    Show(String),
    /// `keeps_commit` if all statements of the transaction are to see the same commit.
    Begin {
        keeps_commit: bool,
    },
    SetTransaction {
        keeps_commit: bool,
    },
    End {
        commits: bool,
    },
    Savepoint(String),
    RollbackTo(String),
    /// Nothing to do on a server that only reads, but for the tag to answer with.
    Accepted(&'static str),
}

fn folded(name: &Ident) -> String {
    if name.quote_style.is_some() {
        name.value.clone()
    } else {
        name.value.to_lowercase()
    }
}

impl Command {
    /// The statements that the SQL parser lacks, or reads only in part.
    pub(super) fn from_words(sql: &str) -> PgWireResult<Option<Self>> {
        let tokens = Some(sql)
            .filter(|sql| sql.len() < 300)
            .and_then(|sql| Tokenizer::new(&PostgreSqlDialect {}, sql).tokenize().ok());
        let word = |token: Token| match token {
            Token::Whitespace(_) => None,
            Token::Word(word) => Some(folded(
                &word.into_ident(datafusion::sql::sqlparser::tokenizer::Span::empty()),
            )),
            other => Some(other.to_string()),
        };
        let words: Vec<String> = tokens.into_iter().flatten().filter_map(word).collect();
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        Ok(Some(match words[..] {
            [verb @ ("fetch" | "move"), ref direction @ .., name] => {
                let direction: Vec<&str> = direction
                    .iter()
                    .copied()
                    .filter(|word| !["forward", "from", "in"].contains(word))
                    .collect();
                let rows = match direction[..] {
                    [] | ["next"] => Some(1),
                    ["all"] => Some(usize::MAX),
                    [count] => count.parse().ok().filter(|count| *count > 0),
                    _ => None,
                };
                let rows = rows.ok_or_else(|| {
                    refusal(
                        "0A000",
                        "a cursor that does not move forward is not supported",
                    )
                })?;
                Self::Fetch {
                    name: name.into(),
                    rows,
                    sends: verb == "fetch",
                }
            }
            ["close", "all"] => Self::Close(None),
            ["close", name] => Self::Close(Some(name.into())),
            ["discard", "all"] => Self::DiscardAll,
            ["discard", _] => Self::Accepted("DISCARD"),
            ["unlisten", _] => Self::Accepted("UNLISTEN"),
            ["deallocate", ..] => Self::Accepted("DEALLOCATE"),
            ["reset", "all"] => Self::ResetAll,
            ["reset", "role"] | ["reset", "session", "authorization"] => Self::Accepted("RESET"),
            ["reset", ref name @ ..] => Self::Set {
                name: name.join(" "),
                value: None,
                is_local: false,
            },
            ["set", .., "role", "none" | "runlake"]
            | ["set", "session", "authorization", "default"] => Self::Accepted("SET"),
            ["abort", ..] => Self::End { commits: false },
            _ => return Ok(None),
        }))
    }

    /// `sort` finds out whether a query is one of the catalog.
    pub(super) fn from_statement(
        statement: Statement,
        sort: impl Fn(Statement) -> PgWireResult<Query>,
    ) -> PgWireResult<Self> {
        let keeps_commit = |statement: &dyn std::fmt::Display| {
            ["REPEATABLE", "SERIALIZABLE"]
                .iter()
                .any(|level| statement.to_string().contains(level))
        };
        let read_only = || {
            refusal(
                "25006",
                "this server is read-only: only queries are allowed",
            )
        };
        Ok(match statement {
            Statement::Set(set @ Set::SetTransaction { .. }) => Self::SetTransaction {
                keeps_commit: keeps_commit(&set),
            },
            Statement::Set(set) => {
                let (name, value) = setting(&set)
                    .ok_or_else(|| refusal("0A000", format!("{set} is not supported")))?;
                let is_local = matches!(
                    set,
                    Set::SingleAssignment {
                        scope: Some(ContextModifier::Local),
                        ..
                    } | Set::SetTimeZone { local: true, .. }
                );
                Self::Set {
                    name,
                    value,
                    is_local,
                }
            }
            Statement::ShowVariable { variable } => {
                Self::Show(variable.iter().map(folded).collect::<Vec<_>>().join(" "))
            }
            Statement::StartTransaction { .. } => Self::Begin {
                keeps_commit: keeps_commit(&statement),
            },
            Statement::Commit { .. } => Self::End { commits: true },
            Statement::Rollback {
                savepoint: None, ..
            } => Self::End { commits: false },
            Statement::Rollback {
                savepoint: Some(name),
                ..
            } => Self::RollbackTo(folded(&name)),
            Statement::Savepoint { name } => Self::Savepoint(folded(&name)),
            Statement::ReleaseSavepoint { .. } => Self::Accepted("RELEASE"),
            Statement::Query(_)
            | Statement::Explain { .. }
            | Statement::ShowTables { .. }
            | Statement::ShowColumns { .. } => Self::Query(sort(statement)?),
            Statement::Declare { mut stmts } => {
                let Some(ast::Declare {
                    names,
                    binary,
                    hold,
                    for_query: Some(query),
                    ..
                }) = stmts.pop()
                else {
                    return Err(read_only());
                };
                Self::Declare {
                    name: names.first().map(folded).unwrap_or_default(),
                    query: sort(Statement::Query(query))?,
                    is_binary: binary == Some(true),
                    is_held: hold == Some(true),
                }
            }
            Statement::Copy {
                source,
                to: true,
                target: CopyTarget::Stdout,
                options,
                legacy_options,
                ..
            } => Self::Copy(
                sort(Statement::Query(copied(source)?))?,
                copy_format(options, legacy_options)?,
            ),
            _ => return Err(read_only()),
        })
    }

    pub(super) fn query(&self) -> Option<&Query> {
        match self {
            Self::Query(query) | Self::Copy(query, _) | Self::Declare { query, .. } => Some(query),
            _ => None,
        }
    }
}

fn copied(source: CopySource) -> PgWireResult<Box<ast::Query>> {
    let (table, columns) = match source {
        CopySource::Query(query) => return Ok(query),
        CopySource::Table {
            table_name,
            columns,
        } => (table_name, columns),
    };
    let columns: Vec<String> = columns.iter().map(ToString::to_string).collect();
    let sql = format!(
        "SELECT {} FROM {table}",
        if columns.is_empty() {
            "*".into()
        } else {
            columns.join(", ")
        }
    );
    let query = Parser::new(&PostgreSqlDialect {})
        .try_with_sql(&sql)
        .and_then(|mut parser| parser.parse_query());
    query.map_err(|error| refusal("42601", error))
}

fn copy_format(mut options: Vec<CopyOption>, legacy: Vec<CopyLegacyOption>) -> PgWireResult<Copy> {
    let unsupported = |option: &dyn std::fmt::Display| {
        refusal(
            "0A000",
            format!("the option {option} of COPY is not supported"),
        )
    };
    for option in legacy {
        match option {
            CopyLegacyOption::Binary => options.push(CopyOption::Format("binary".into())),
            CopyLegacyOption::Delimiter(delimiter) => {
                options.push(CopyOption::Delimiter(delimiter))
            }
            CopyLegacyOption::Null(null) => options.push(CopyOption::Null(null)),
            CopyLegacyOption::Header => options.push(CopyOption::Header(true)),
            CopyLegacyOption::Csv(more)
                if more.iter().all(|more| *more == CopyLegacyCsvOption::Header) =>
            {
                options.push(CopyOption::Format("csv".into()));
                options.extend(more.first().map(|_| CopyOption::Header(true)));
            }
            other => return Err(unsupported(&other)),
        }
    }
    // The format sets the defaults of the others.
    options.sort_by_key(|option| !matches!(option, CopyOption::Format(_)));
    let mut copy = Copy::text();
    for option in options {
        match option {
            CopyOption::Format(name) if name.value.eq_ignore_ascii_case("text") => {}
            CopyOption::Format(name) if name.value.eq_ignore_ascii_case("csv") => {
                copy = Copy::csv()
            }
            CopyOption::Format(name) if name.value.eq_ignore_ascii_case("binary") => {
                copy.is_binary = true
            }
            CopyOption::Delimiter(delimiter) => copy.delimiter = delimiter,
            CopyOption::Null(null) => copy.null = null,
            CopyOption::Header(has_header) => copy.has_header = has_header,
            CopyOption::Encoding(name) if name.to_lowercase().starts_with("utf") => {}
            other => return Err(unsupported(&other)),
        }
    }
    Ok(copy)
}
