//! One client's statements: sorting them, planning them afresh for each execution, and running them under a guard.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow_pg::datatypes::{arrow_schema_to_pg_fields, encode_recordbatch};
use datafusion::common::ParamValues;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{self, Set, Statement};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use pgwire::api::portal::Format;
use pgwire::api::results::{FieldInfo, QueryResponse, Response, Tag};
use pgwire::error::{PgWireError, PgWireResult};
use pgwire::messages::startup::SecretKey;
use tokio_util::sync::CancellationToken;

use super::settings::Settings;
use super::{Shared, refusal, reported};
use crate::query::{OrError, Session};
use crate::{BatchStream, Error};
use runlake_core::sync::lock;

/// A statement, sorted by what is done with it.
#[derive(Debug, Clone)]
pub(super) enum Command {
    Query(Box<Statement>),
    /// A query of the catalog alone, already rewritten.
    CatalogQuery(Box<Statement>),
    /// A setting and its value; no value for the default, and no name for all.
    Set(Option<String>, Option<String>),
    Show(String),
    Begin,
    End(&'static str),
    /// Nothing to do on a server that only reads, but for the tag to answer with.
    Accepted(&'static str),
}

impl Command {
    pub(super) fn of(statement: Statement) -> PgWireResult<Self> {
        let plain = |value: &ast::Expr| match value {
            ast::Expr::Value(value) => value
                .value
                .clone()
                .into_string()
                .or_else(|| Some(value.to_string())),
            other => Some(other.to_string())
                .filter(|word| !["default", "local"].contains(&&*word.to_lowercase())),
        };
        Ok(match statement {
            Statement::Set(Set::SingleAssignment {
                variable, values, ..
            }) => Self::Set(
                Some(variable.to_string()),
                values
                    .iter()
                    .map(plain)
                    .collect::<Option<Vec<_>>>()
                    .map(|values| values.join(", ")),
            ),
            Statement::Set(Set::SetTimeZone { value, .. }) => {
                Self::Set(Some("timezone".into()), plain(&value))
            }
            Statement::Set(Set::SetNames { charset_name, .. }) => {
                Self::Set(Some("client_encoding".into()), Some(charset_name.value))
            }
            Statement::Reset(ast::ResetStatement {
                reset: ast::Reset::ConfigurationParameter(name),
            }) => Self::Set(Some(name.to_string()), None),
            Statement::Reset(_) | Statement::Discard { .. } => Self::Set(None, None),
            Statement::ShowVariable { variable } => Self::Show(
                variable
                    .iter()
                    .map(|word| word.value.to_lowercase())
                    .collect::<Vec<_>>()
                    .join(" "),
            ),
            Statement::StartTransaction { .. } => Self::Begin,
            Statement::Commit { .. } => Self::End("COMMIT"),
            Statement::Rollback {
                savepoint: None, ..
            } => Self::End("ROLLBACK"),
            Statement::Rollback { .. } => Self::Accepted("ROLLBACK"),
            Statement::Savepoint { .. } => Self::Accepted("SAVEPOINT"),
            Statement::ReleaseSavepoint { .. } => Self::Accepted("RELEASE"),
            Statement::Set(Set::SetTransaction { .. }) => Self::Accepted("SET"),
            Statement::Deallocate { .. } => Self::Accepted("DEALLOCATE"),
            Statement::Query(_)
            | Statement::Explain { .. }
            | Statement::ShowTables { .. }
            | Statement::ShowColumns { .. } => Self::Query(statement.into()),
            Statement::Declare { .. } | Statement::Fetch { .. } => {
                return Err(refusal(
                    "0A000",
                    "cursors are not supported; results stream without one",
                ));
            }
            _ => {
                return Err(refusal(
                    "25006",
                    "this server is read-only: only queries are allowed",
                ));
            }
        })
    }
}

pub(super) struct Connection {
    pub(super) shared: Arc<Shared>,
    /// Set once the client has authenticated.
    key: OnceLock<(i32, SecretKey)>,
    settings: Mutex<Settings>,
    /// Cancels the statements that are running.
    running: Mutex<CancellationToken>,
}

/// Resolves when a statement is to stop.
type Guard = BoxFuture<'static, PgWireError>;

impl Connection {
    pub(super) fn new(shared: Arc<Shared>) -> Arc<Self> {
        Arc::new(Self {
            shared,
            key: OnceLock::new(),
            settings: Mutex::default(),
            running: Mutex::default(),
        })
    }

    /// Takes the settings among a client's start-up parameters.
    pub(super) fn configure(&self, parameters: &BTreeMap<String, String>) -> PgWireResult<()> {
        let options = parameters
            .get("options")
            .into_iter()
            .flat_map(|options| options.split_whitespace());
        let options = options.filter_map(|option| {
            option
                .trim_start_matches("-c")
                .trim_start_matches("--")
                .split_once('=')
        });
        let direct = parameters
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
            .filter(|(name, _)| Settings::is_known(name));
        direct
            .chain(options)
            .try_for_each(|(name, value)| lock(&self.settings).set(name, Some(value)))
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

    pub(super) fn parse(&self, sql: &str) -> PgWireResult<Vec<Command>> {
        self.key
            .get()
            .ok_or_else(|| refusal("28000", "not authenticated"))?;
        self.shared.catalog.parse(sql)
    }

    /// Plans a query against the latest commit. `None` for any other command.
    pub(super) async fn plan(
        &self,
        command: &Command,
    ) -> PgWireResult<Option<(Session, LogicalPlan)>> {
        let (Command::Query(statement) | Command::CatalogQuery(statement)) = command else {
            return Ok(None);
        };
        let mut store = self.shared.store.clone();
        let settings = lock(&self.settings).clone();
        store.engine.time_zone = settings.time_zone();
        let mut session = store.session().await.map_err(reported)?;
        self.shared
            .catalog
            .attach(
                &mut session,
                settings,
                matches!(command, Command::CatalogQuery(_)),
            )
            .await
            .map_err(reported)?;
        let plan = session
            .plan(datafusion::sql::parser::Statement::Statement(
                statement.clone(),
            ))
            .await
            .map_err(reported)?;
        Ok(Some((session, plan)))
    }

    fn guard(&self) -> Guard {
        let cancelled = lock(&self.running).clone().cancelled_owned();
        let timeout = lock(&self.settings).timeout(self.shared.statement_timeout);
        let deadline = timeout.map_or_else(
            || std::future::pending().boxed(),
            |timeout| tokio::time::sleep(timeout).boxed(),
        );
        Box::pin(async move {
            tokio::select! {
                () = cancelled => refusal("57014", "canceling statement due to user request"),
                () = deadline => refusal("57014", "canceling statement due to statement timeout"),
            }
        })
    }

    /// Runs a command. Its rows get the types of `described`, if the client was already told of any.
    pub(super) async fn execute(
        &self,
        command: &Command,
        parameters: Option<ParamValues>,
        described: Option<SchemaRef>,
        format: &Format,
    ) -> PgWireResult<Response> {
        let mut guard = self.guard();
        let start = async {
            let Some((session, plan)) = self.plan(command).await? else {
                return Ok(None);
            };
            let plan = parameters
                .into_iter()
                .try_fold(plan, LogicalPlan::with_param_values)
                .or_error()
                .map_err(reported)?;
            Ok::<_, PgWireError>(Some(session.execute(plan).await.map_err(reported)?))
        };
        let batches = tokio::select! {
            stop = &mut guard => return Err(stop),
            batches = start => batches?,
        };
        let batches = match (command, batches) {
            (_, Some(batches)) => batches,
            (Command::Show(name), _) => {
                let value: ArrayRef =
                    Arc::new(StringArray::from(vec![lock(&self.settings).get(name)?]));
                BatchStream::of(
                    RecordBatch::try_new(shown(name), vec![value])
                        .map_err(|error| reported(error.into()))?,
                )
            }
            (Command::Set(name, value), _) => {
                let mut settings = lock(&self.settings);
                match name {
                    Some(name) => settings.set(name, value.as_deref())?,
                    None => *settings = Settings::default(),
                }
                return Ok(Response::Execution(Tag::new("SET")));
            }
            (Command::Begin, _) => return Ok(Response::TransactionStart(Tag::new("BEGIN"))),
            (Command::End(tag), _) => return Ok(Response::TransactionEnd(Tag::new(tag))),
            (Command::Accepted(tag), _) => return Ok(Response::Execution(Tag::new(tag))),
            (Command::Query(_) | Command::CatalogQuery(_), None) => {
                return Err(reported(Error::internal("a query has no plan")));
            }
        };

        let schema = described.unwrap_or_else(|| wire_schema(&batches.schema()));
        let fields = Arc::new(fields(&schema, format)?);
        // The guard sits on the stream, which is where a query spends its time.
        let guarded = stream::try_unfold((batches, guard), |(mut batches, mut guard)| async move {
            let batch = tokio::select! {
                biased;
                stop = &mut guard => return Err(stop),
                batch = batches.next_batch() => batch.map_err(reported)?,
            };
            Ok(batch.map(|batch| (batch, (batches, guard))))
        });
        let columns = fields.clone();
        let rows = guarded.map(move |batch| {
            Ok::<_, PgWireError>(stream::iter(encode_recordbatch(
                columns.clone(),
                wire_batch(&batch?, &schema).map_err(reported)?,
            )))
        });
        Ok(Response::Query(QueryResponse::new(
            fields,
            rows.try_flatten(),
        )))
    }
}

/// The schema of the answer to `SHOW name`.
pub(super) fn shown(name: &str) -> SchemaRef {
    Arc::new(Schema::new(vec![Field::new(
        name.replace("transaction isolation level", "transaction_isolation"),
        DataType::Utf8,
        true,
    )]))
}

pub(super) fn fields(schema: &Schema, format: &Format) -> PgWireResult<Vec<FieldInfo>> {
    if matches!(format, Format::Individual(codes) if codes.len() != schema.fields().len()) {
        return Err(refusal(
            "08P01",
            "the number of result formats is not the number of columns",
        ));
    }
    arrow_schema_to_pg_fields(schema, format, None)
}

/// `schema` in types that the encoder has.
pub(super) fn wire_schema(schema: &Schema) -> SchemaRef {
    fn wire_type(data_type: &DataType) -> DataType {
        match data_type {
            DataType::Null | DataType::Utf8View | DataType::LargeUtf8 => DataType::Utf8,
            DataType::UInt64 => DataType::Int64,
            DataType::Dictionary(_, values) => wire_type(values),
            other => other.clone(),
        }
    }
    let fields = schema.fields().iter().map(|field| {
        Field::clone(field)
            .with_data_type(wire_type(field.data_type()))
            .with_nullable(true)
    });
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// `batch` in the types of `schema`. PostgreSQL text cannot hold NUL, and clients would cut it off there.
fn wire_batch(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, Error> {
    if batch.num_columns() != schema.fields().len() {
        return Err(Error::invalid(
            "the statement's columns have changed since it was prepared",
        ));
    }
    let options = arrow::compute::CastOptions {
        safe: false,
        ..Default::default()
    };
    let columns = batch
        .columns()
        .iter()
        .zip(schema.fields())
        .map(|(column, field)| {
            let column = arrow::compute::cast_with_options(column, field.data_type(), &options)?;
            Ok(
                match column
                    .as_string_opt::<i32>()
                    .filter(|texts| texts.value_data().contains(&0))
                {
                    Some(texts) => Arc::new(
                        texts
                            .iter()
                            .map(|text| Some(text?.replace('\0', "\u{fffd}")))
                            .collect::<StringArray>(),
                    ),
                    None => column,
                },
            )
        });
    Ok(RecordBatch::try_new(
        schema.clone(),
        columns.collect::<Result<_, Error>>()?,
    )?)
}
