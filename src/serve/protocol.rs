//! The simple and extended query protocols, on top of [`Connection`].

use std::fmt::Debug;
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef, TimeUnit};
use arrow_pg::datatypes::df::deserialize_parameters_with_server_types;
use arrow_pg::datatypes::into_pg_type;
use async_trait::async_trait;
use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::{Expr, visit_expressions};
use futures::Sink;
use pgwire::api::auth::StartupHandler;
use pgwire::api::cancel::CancelHandler;
use pgwire::api::portal::{Format, Portal, PortalExecutionState};
use pgwire::api::query::{ExtendedQueryHandler, SimpleQueryHandler, send_query_response};
use pgwire::api::results::{FieldInfo, Response};
use pgwire::api::stmt::QueryParser;
use pgwire::api::store::{Entry, PortalStore};
use pgwire::api::{ClientInfo, ClientPortalStore, DEFAULT_NAME, PgWireServerHandlers, Type};
use pgwire::error::{PgWireError, PgWireResult};
use pgwire::messages::PgWireBackendMessage;
use pgwire::messages::cancel::CancelRequest;
use pgwire::messages::extendedquery::Execute;

use super::connection::{Command, Connection, fields, shown, wire_schema};
use super::{auth, refusal, reported};
use crate::query::OrError;
use runlake_core::schema::timestamp_type;

/// The most rows that one `Execute` gathers; a client that asks for more gets the rest on its next.
const FETCH_ROWS: i32 = 100_000;

#[derive(Clone)]
pub(super) struct Handlers(pub(super) Arc<Connection>);

impl PgWireServerHandlers for Handlers {
    fn simple_query_handler(&self) -> Arc<impl SimpleQueryHandler> {
        Arc::new(self.clone())
    }

    fn extended_query_handler(&self) -> Arc<impl ExtendedQueryHandler> {
        Arc::new(self.clone())
    }

    fn startup_handler(&self) -> Arc<impl StartupHandler> {
        Arc::new(auth::Startup::new(self.0.clone()))
    }

    fn cancel_handler(&self) -> Arc<impl CancelHandler> {
        Arc::new(self.clone())
    }
}

#[async_trait]
impl CancelHandler for Handlers {
    async fn on_cancel_request(&self, request: CancelRequest) {
        self.0.cancel(&(request.pid, request.secret_key));
    }
}

#[async_trait]
impl SimpleQueryHandler for Handlers {
    async fn do_query<C>(&self, _client: &mut C, query: &str) -> PgWireResult<Vec<Response>>
    where
        C: ClientInfo + Unpin + Send + Sync,
    {
        let mut responses = Vec::new();
        for command in self.0.parse(query)? {
            match self
                .0
                .execute(&command, None, None, &Format::UnifiedText)
                .await
            {
                Ok(response) => responses.push(response),
                Err(error) => {
                    return Ok(responses
                        .into_iter()
                        .chain([Response::Error(Box::new(error.into()))])
                        .collect());
                }
            }
        }
        Ok(if responses.is_empty() {
            vec![Response::EmptyQuery]
        } else {
            responses
        })
    }
}

/// A prepared statement. It keeps no plan, since each execution is to see the latest commit.
#[derive(Clone)]
pub(super) struct Prepared {
    command: Command,
    parameters: Vec<Type>,
    schema: Option<SchemaRef>,
}

/// The type that a parameter of a wire type will have.
fn arrow_type(wire: &Type) -> DataType {
    match *wire {
        Type::BOOL => DataType::Boolean,
        Type::INT2 | Type::INT4 | Type::INT8 | Type::OID => DataType::Int64,
        Type::FLOAT4 | Type::FLOAT8 | Type::NUMERIC => DataType::Float64,
        Type::DATE => DataType::Date32,
        Type::TIMESTAMP => DataType::Timestamp(TimeUnit::Microsecond, None),
        Type::TIMESTAMPTZ => timestamp_type(),
        Type::INTERVAL => DataType::Interval(arrow::datatypes::IntervalUnit::MonthDayNano),
        Type::BYTEA => DataType::Binary,
        Type::INT2_ARRAY | Type::INT4_ARRAY | Type::INT8_ARRAY | Type::OID_ARRAY => {
            DataType::new_list(DataType::Int64, true)
        }
        Type::FLOAT4_ARRAY | Type::FLOAT8_ARRAY => DataType::new_list(DataType::Float64, true),
        Type::TEXT_ARRAY | Type::VARCHAR_ARRAY => DataType::new_list(DataType::Utf8, true),
        _ => DataType::Utf8,
    }
}

/// The parameters that stand in `= ANY($1)`, for which DataFusion implies no list.
fn list_parameters(command: &Command) -> Vec<String> {
    let mut names = Vec::new();
    if let Command::Query(statement) = command {
        let _: ControlFlow<()> = visit_expressions(statement, |expr| {
            if let Expr::AnyOp { right, .. } | Expr::AllOp { right, .. } = expr {
                names.push(right.to_string());
            }
            ControlFlow::Continue(())
        });
    }
    names
}

#[async_trait]
impl QueryParser for Handlers {
    type Statement = Prepared;

    async fn parse_sql<C>(
        &self,
        _client: &C,
        sql: &str,
        declared: &[Option<Type>],
    ) -> PgWireResult<Option<Prepared>>
    where
        C: ClientInfo + Unpin + Send + Sync,
    {
        let mut commands = self.0.parse(sql)?;
        let Some(command) = commands.pop() else {
            return Ok(None);
        };
        if !commands.is_empty() {
            return Err(refusal(
                "42601",
                "cannot insert multiple commands into a prepared statement",
            ));
        }
        let Some((session, plan)) = self.0.plan(&command).await? else {
            let schema = if let Command::Show(name) = &command {
                Some(shown(name))
            } else {
                None
            };
            return Ok(Some(Prepared {
                command,
                parameters: Vec::new(),
                schema,
            }));
        };
        let implied = plan.get_parameter_types().or_error().map_err(reported)?;
        let count = implied
            .keys()
            .filter_map(|name| name.get(1..)?.parse::<u16>().ok())
            .max()
            .map_or(0, usize::from)
            .max(declared.len());
        let lists = list_parameters(&command);
        let parameter = |index: usize| {
            let name = format!("${}", index + 1);
            let implied = implied
                .get(&name)
                .and_then(|implied| into_pg_type(implied.as_ref()?).ok());
            let list = lists.contains(&name).then_some(Type::TEXT_ARRAY);
            let known = [declared.get(index).cloned().flatten(), list, implied];
            known
                .into_iter()
                .flatten()
                .find(|wire| *wire != Type::UNKNOWN)
                .unwrap_or(Type::TEXT)
        };
        let parameters: Vec<_> = (0..count).map(parameter).collect();
        // The columns' types are known only once the parameters' are, and all coercions are made.
        let nulls = parameters
            .iter()
            .map(|wire| ScalarValue::try_from(arrow_type(wire)))
            .collect::<Result<Vec<_>, _>>();
        let typed = nulls
            .and_then(|nulls| {
                session
                    .context
                    .state()
                    .optimize(&plan.with_param_values(nulls)?)
            })
            .or_error()
            .map_err(reported)?;
        Ok(Some(Prepared {
            command,
            parameters,
            schema: Some(wire_schema(typed.schema().as_arrow())),
        }))
    }

    fn get_parameter_types(&self, prepared: &Prepared) -> PgWireResult<Vec<Type>> {
        Ok(prepared.parameters.clone())
    }

    fn get_result_schema(
        &self,
        prepared: &Prepared,
        format: Option<&Format>,
    ) -> PgWireResult<Vec<FieldInfo>> {
        prepared.schema.as_ref().map_or(Ok(Vec::new()), |schema| {
            fields(schema, format.unwrap_or(&Format::UnifiedText))
        })
    }
}

#[async_trait]
impl ExtendedQueryHandler for Handlers {
    type Statement = Prepared;
    type QueryParser = Self;

    fn query_parser(&self) -> Arc<Self> {
        Arc::new(self.clone())
    }

    /// pgwire gathers all of a result before it sends any. When all rows are asked for, they stream instead.
    async fn on_execute<C>(&self, client: &mut C, mut message: Execute) -> PgWireResult<()>
    where
        C: ClientInfo + ClientPortalStore + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
        C::PortalStore: PortalStore<Statement = Prepared>,
        C::Error: Debug,
        PgWireError: From<<C as Sink<PgWireBackendMessage>>::Error>,
    {
        let portal = client
            .portal_store()
            .get_portal(message.name.as_deref().unwrap_or(DEFAULT_NAME));
        if let Some(Entry::Value(portal)) = portal.filter(|_| message.max_rows <= 0) {
            let state = portal.state();
            let mut state = state.lock().await;
            if portal.statement.statement.schema.is_some()
                && matches!(*state, PortalExecutionState::Initial)
            {
                *state = PortalExecutionState::Finished;
                if let Response::Query(rows) =
                    ExtendedQueryHandler::do_query(self, client, &portal, 0).await?
                {
                    return send_query_response(client, rows, false).await;
                }
            }
        }
        message.max_rows = message.max_rows.clamp(0, FETCH_ROWS);
        self._on_execute(client, message).await
    }

    async fn do_query<C>(
        &self,
        _client: &mut C,
        portal: &Portal<Prepared>,
        _max_rows: usize,
    ) -> PgWireResult<Response>
    where
        C: ClientInfo + Unpin + Send + Sync,
    {
        let Prepared {
            command,
            parameters,
            schema,
        } = &portal.statement.statement;
        let types: Vec<DataType> = parameters.iter().map(arrow_type).collect();
        let (wire, implied): (Vec<_>, Vec<_>) = parameters
            .iter()
            .map(Some)
            .zip(types.iter().map(Some))
            .unzip();
        let values = (!parameters.is_empty())
            .then(|| deserialize_parameters_with_server_types(portal, &implied, &wire))
            .transpose()?;
        self.0
            .execute(
                command,
                values,
                schema.clone(),
                &portal.result_column_format,
            )
            .await
    }
}
