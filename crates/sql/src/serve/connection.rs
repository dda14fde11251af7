//! One client: its settings, transaction and cursors, and what each command does to them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::sql::sqlparser::ast::Expr;
use futures::SinkExt;
use pgwire::api::Type;
use pgwire::api::portal::Format;
use pgwire::error::PgWireResult;
use pgwire::messages::PgWireBackendMessage as Message;
use pgwire::messages::extendedquery::PortalSuspended;
use pgwire::messages::response::{CommandComplete, TransactionStatus};
use pgwire::messages::startup::{ParameterStatus, SecretKey};
use runlake_store::View;
use runlake_store::sync::lock;
use tokio_util::sync::CancellationToken;

use super::command::{Command, Query};
use super::cursor::{self, Client, Cursor, Planner, description};
use super::encode::Heading;
use super::parameters::{self, Implied};
use super::settings::Settings;
use super::task::Task;
use super::{Shared, refusal, reported};

/// A prepared statement. It keeps no plan, since each execution is to see the latest commit.
#[derive(Clone)]
pub(super) struct Prepared {
    pub(super) command: Command,
    pub(super) parameters: Vec<Type>,
    /// Those of a query.
    headings: Option<Vec<Heading>>,
}

/// How a command is to be run.
pub(super) struct Execution<'a> {
    /// The portal of the extended protocol. The simple one has none, and gets each result described.
    pub(super) portal: Option<&'a str>,
    pub(super) parameters: Vec<Expr>,
    pub(super) format: &'a Format,
    pub(super) most_rows: usize,
}

/// A cursor, or a portal that has more rows. The two share their names.
struct Open {
    cursor: Cursor,
    is_binary: bool,
    /// It outlives its transaction.
    is_held: bool,
}

pub(super) struct Connection {
    pub(super) shared: Arc<Shared>,
    /// Set once the client has authenticated.
    key: OnceLock<(i32, SecretKey)>,
    pub(super) settings: Arc<Mutex<Settings>>,
    commit: Mutex<Option<View>>,
    open: Mutex<BTreeMap<String, Open>>,
    /// Cancels the statement that is running.
    running: Mutex<CancellationToken>,
}

impl Prepared {
    pub(super) fn unplanned(command: Command) -> Self {
        Self {
            command,
            parameters: Vec::new(),
            headings: None,
        }
    }
}

impl Connection {
    pub(super) fn new(shared: Arc<Shared>) -> Arc<Self> {
        Arc::new(Self {
            shared,
            key: OnceLock::new(),
            settings: Arc::default(),
            commit: Mutex::default(),
            open: Mutex::default(),
            running: Mutex::default(),
        })
    }

    pub(super) fn admit(self: &Arc<Self>, key: (i32, SecretKey)) {
        self.key.get_or_init(|| key);
        let mut connections = lock(&self.shared.connections);
        connections.retain(|connection| connection.strong_count() > 0);
        connections.push(Arc::downgrade(self));
    }

    /// Stops what the connection with `key` is running.
    pub(super) fn cancel(&self, key: &(i32, SecretKey)) {
        let connections = lock(&self.shared.connections);
        let has_key = |other: &Arc<Self>| {
            other
                .key
                .get()
                .is_some_and(|own| own.0 == key.0 && own.1.eq_value(&key.1))
        };
        if let Some(connection) = connections
            .iter()
            .filter_map(std::sync::Weak::upgrade)
            .find(has_key)
        {
            std::mem::take(&mut *lock(&connection.running)).cancel();
        }
    }

    pub(super) async fn parse(&self, sql: &str) -> PgWireResult<Vec<Command>> {
        self.key
            .get()
            .ok_or_else(|| refusal("28000", "not authenticated"))?;
        if sql.len() < 10_000 {
            return self.shared.catalog.parse(sql);
        }
        let shared = self.shared.clone();
        let sql = sql.to_string();
        let parsed = tokio::task::spawn_blocking(move || shared.catalog.parse(&sql));
        parsed.await.map_err(|error| reported(error.into()))?
    }

    fn planner(&self) -> Planner {
        Planner {
            shared: self.shared.clone(),
            settings: self.settings.clone(),
            commit: lock(&self.commit).clone(),
        }
    }

    fn timeout(&self) -> Option<std::time::Duration> {
        lock(&self.settings).timeout(self.shared.statement_timeout)
    }

    /// Finds the types of a command's parameters and columns.
    pub(super) async fn prepare(
        &self,
        command: Command,
        declared: Vec<Option<Type>>,
    ) -> PgWireResult<Prepared> {
        let Some(mut query) = command.query().cloned() else {
            return Ok(Prepared::unplanned(command));
        };
        let planner = self.planner();
        let mut task = Task::start(
            &self.shared.room,
            self.timeout(),
            async move |results, _| {
                let session = planner.session(&query).await?;
                let mut implied = Implied::by_syntax(&query.statement);
                if implied.is_open(&declared)
                    && let Ok((plan, _)) = cursor::plan(&session, query.clone()).await
                {
                    implied.add_plan(&plan);
                }
                let kinds = implied.settle(&declared);
                let values: Vec<Expr> = kinds.iter().map(parameters::stand_in).collect();
                parameters::bind(&mut query.statement, &values);
                let (plan, names) = cursor::plan(&session, query).await?;
                let headings =
                    cursor::headings(session.analyzed(plan)?.schema().as_arrow(), &names);
                results.send(Ok((kinds, headings))).await.ok();
                Ok(())
            },
        )?;
        let cancelled = lock(&self.running).clone();
        let (parameters, headings) = task.next(&cancelled).await?;
        let headings = matches!(command, Command::Query(_)).then_some(headings);
        Ok(Prepared {
            command,
            parameters,
            headings,
        })
    }

    /// The columns of the rows that a statement gives, if it gives any.
    pub(super) fn headings(&self, prepared: &Prepared) -> Option<Vec<Heading>> {
        match &prepared.command {
            Command::Show(name) => Some(vec![Heading {
                name: Settings::shown_name(name),
                kind: Type::TEXT,
            }]),
            Command::Fetch {
                name, sends: true, ..
            } => self.headings_of_cursor(name),
            _ => prepared.headings.clone(),
        }
    }

    pub(super) fn headings_of_cursor(&self, name: &str) -> Option<Vec<Heading>> {
        Some(lock(&self.open).get(name)?.cursor.headings.clone())
    }

    pub(super) fn close(&self, name: &str) {
        lock(&self.open).remove(name);
    }

    /// Ends the transaction, which is an implicit one if no `BEGIN` came.
    pub(super) fn end(&self, commits: bool) {
        lock(&self.settings).end(commits);
        lock(&self.open).retain(|_, open| open.is_held);
        *lock(&self.commit) = None;
    }

    /// Tells the client of a new time zone, which it needs in order to show times.
    pub(super) async fn report_zone(&self, client: &mut Client<'_>) -> PgWireResult<()> {
        let Some(zone) = lock(&self.settings).unreported_zone() else {
            return Ok(());
        };
        client
            .feed(Message::ParameterStatus(ParameterStatus::new(
                "TimeZone".into(),
                zone,
            )))
            .await
    }

    /// Runs a command in a transaction that has `status`, and sends all of its answer.
    pub(super) async fn execute(
        &self,
        prepared: &Prepared,
        execution: Execution<'_>,
        status: &mut TransactionStatus,
        client: &mut Client<'_>,
    ) -> PgWireResult<()> {
        let cancelled = lock(&self.running).clone();
        let open = async |query: &Query| {
            let mut query = query.clone();
            parameters::bind(&mut query.statement, &execution.parameters);
            self.planner().open(query, &cancelled).await
        };
        let tag: String = match &prepared.command {
            Command::Query(query) => {
                let suspended = execution
                    .portal
                    .and_then(|name| lock(&self.open).remove(name));
                let mut cursor = match suspended {
                    Some(suspended) => self.resumed(suspended.cursor),
                    None => open(query).await?,
                };
                cursor.headings = prepared.headings.clone().unwrap_or(cursor.headings);
                let rows = self.send(&mut cursor, &execution, client).await?;
                if let Some(name) = execution.portal {
                    self.keep(
                        name,
                        Open {
                            cursor,
                            is_binary: false,
                            is_held: false,
                        },
                    );
                }
                if rows == execution.most_rows {
                    return client
                        .feed(Message::PortalSuspended(PortalSuspended::new()))
                        .await;
                }
                format!("SELECT {rows}")
            }
            Command::Copy(query, copy) => format!(
                "COPY {}",
                open(query).await?.copy(copy, client, &cancelled).await?
            ),
            Command::Declare {
                name,
                query,
                is_binary,
                is_held,
            } => {
                if self.headings_of_cursor(name).is_some() {
                    return Err(refusal(
                        "42P03",
                        format!("cursor \"{name}\" already exists"),
                    ));
                }
                self.keep(
                    name,
                    Open {
                        cursor: open(query).await?,
                        is_binary: *is_binary,
                        is_held: *is_held,
                    },
                );
                "DECLARE CURSOR".into()
            }
            Command::Fetch { name, rows, sends } => {
                let open = lock(&self.open)
                    .remove(name)
                    .ok_or_else(|| no_cursor(name))?;
                let mut cursor = self.resumed(open.cursor);
                let format = if open.is_binary && execution.portal.is_none() {
                    &Format::UnifiedBinary
                } else {
                    execution.format
                };
                let tag = if *sends {
                    format!(
                        "FETCH {}",
                        self.send(
                            &mut cursor,
                            &Execution {
                                format,
                                most_rows: *rows,
                                ..execution
                            },
                            client
                        )
                        .await?
                    )
                } else {
                    format!(
                        "MOVE {}",
                        cursor.fetch(*rows, None, client, &cancelled).await?
                    )
                };
                self.keep(name, Open { cursor, ..open });
                tag
            }
            Command::Show(name) => {
                let value: ArrayRef =
                    Arc::new(StringArray::from(vec![lock(&self.settings).get(name)?]));
                let batch = RecordBatch::try_from_iter([(Settings::shown_name(name), value)]);
                self.send(
                    &mut Cursor::from_batch(batch.map_err(|error| reported(error.into()))?),
                    &execution,
                    client,
                )
                .await?;
                "SHOW".into()
            }
            other => self.change(other, status).await?.into(),
        };
        client
            .feed(Message::CommandComplete(CommandComplete::new(tag)))
            .await
    }

    async fn send(
        &self,
        cursor: &mut Cursor,
        execution: &Execution<'_>,
        client: &mut Client<'_>,
    ) -> PgWireResult<usize> {
        if execution.portal.is_none() {
            client
                .feed(description(&cursor.headings, execution.format)?)
                .await?;
        }
        let cancelled = lock(&self.running).clone();
        cursor
            .fetch(
                execution.most_rows,
                Some(execution.format),
                client,
                &cancelled,
            )
            .await
    }

    fn resumed(&self, cursor: Cursor) -> Cursor {
        if let Some(task) = &cursor.task {
            task.renew(self.timeout());
        }
        cursor
    }

    /// A cursor may wait for as long as the server lets a statement run.
    fn keep(&self, name: &str, open: Open) {
        if let Some(task) = &open.cursor.task {
            task.renew(Some(self.shared.statement_timeout).filter(|timeout| !timeout.is_zero()));
        }
        lock(&self.open).insert(name.into(), open);
    }

    /// Runs a command that gives no rows, and returns its tag.
    async fn change(
        &self,
        command: &Command,
        status: &mut TransactionStatus,
    ) -> PgWireResult<&'static str> {
        if let Command::Begin { keeps_commit: true }
        | Command::SetTransaction { keeps_commit: true } = command
        {
            let view = self.shared.sql_store.view().await.map_err(reported)?;
            lock(&self.commit).get_or_insert(view);
        }
        Ok(match command {
            Command::Set {
                name,
                value,
                is_local,
            } => {
                lock(&self.settings).set(name, value.as_deref(), *is_local)?;
                "SET"
            }
            Command::ResetAll => {
                lock(&self.settings).reset();
                "RESET"
            }
            Command::DiscardAll if *status != TransactionStatus::Idle => {
                return Err(refusal(
                    "25001",
                    "DISCARD ALL cannot run inside a transaction block",
                ));
            }
            Command::DiscardAll => {
                lock(&self.settings).reset();
                lock(&self.open).clear();
                "DISCARD ALL"
            }
            Command::Close(Some(name)) => {
                lock(&self.open)
                    .remove(name)
                    .ok_or_else(|| no_cursor(name))?;
                "CLOSE CURSOR"
            }
            Command::Close(None) => {
                lock(&self.open).clear();
                "CLOSE CURSOR ALL"
            }
            Command::Begin { .. } => {
                *status = status.to_in_transaction_state();
                "BEGIN"
            }
            Command::End { commits } => {
                let commits = *commits && *status != TransactionStatus::Error;
                self.end(commits);
                *status = TransactionStatus::Idle;
                if commits { "COMMIT" } else { "ROLLBACK" }
            }
            Command::Savepoint(name) => {
                lock(&self.settings).save(name);
                "SAVEPOINT"
            }
            Command::RollbackTo(name) => {
                lock(&self.settings).roll_back_to(name)?;
                *status = TransactionStatus::Transaction;
                "ROLLBACK"
            }
            Command::Accepted(tag) => tag,
            _ => "SET",
        })
    }
}

fn no_cursor(name: &str) -> pgwire::error::PgWireError {
    refusal("34000", format!("cursor \"{name}\" does not exist"))
}
