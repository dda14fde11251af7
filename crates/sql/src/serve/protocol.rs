//! The simple and extended query protocols, on top of [`Connection`]. Rows stream in both.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{Sink, SinkExt};
use pgwire::api::auth::StartupHandler;
use pgwire::api::cancel::CancelHandler;
use pgwire::api::portal::{Format, Portal};
use pgwire::api::query::{ExtendedQueryHandler, SimpleQueryHandler, send_ready_for_query};
use pgwire::api::results::{FieldInfo, Response};
use pgwire::api::stmt::QueryParser;
use pgwire::api::store::{Entry, PortalStore};
use pgwire::api::{ClientInfo, ClientPortalStore, DEFAULT_NAME, PgWireServerHandlers, Type};
use pgwire::error::{PgWireError, PgWireResult};
use pgwire::messages::PgWireBackendMessage as Message;
use pgwire::messages::cancel::CancelRequest;
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{
    self, Bind, BindComplete, Close, CloseComplete, Describe, Execute, TARGET_TYPE_BYTE_STATEMENT,
};
use pgwire::messages::response::{EmptyQueryResponse, TransactionStatus};
use pgwire::messages::simplequery::Query;

use super::connection::{Connection, Execution, Prepared};
use super::cursor::description;
use super::{absent, auth, parameters, refusal, reported};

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

/// For the methods that only pgwire's own way of answering calls.
fn not_used() -> PgWireError {
    reported(runlake_store::Error::internal(
        "results are sent as they come",
    ))
}

impl Handlers {
    async fn execute<C>(
        &self,
        client: &mut C,
        prepared: &Prepared,
        execution: Execution<'_>,
    ) -> PgWireResult<()>
    where
        C: ClientInfo + Sink<Message> + Unpin + Send,
        PgWireError: From<C::Error>,
    {
        let mut status = client.transaction_status();
        let outcome = self
            .0
            .execute(
                prepared,
                execution,
                &mut status,
                &mut client.sink_map_err(PgWireError::from),
            )
            .await;
        client.set_transaction_status(status);
        if outcome.is_err() && status == TransactionStatus::Idle {
            self.0.end(false);
        }
        outcome
    }

    /// Outside a transaction, what came since the client was last told to go on is one.
    async fn be_ready<C>(&self, client: &mut C) -> PgWireResult<()>
    where
        C: ClientInfo + Sink<Message> + Unpin + Send + Sync,
        C::Error: Debug,
        PgWireError: From<C::Error>,
    {
        let status = client.transaction_status();
        if status == TransactionStatus::Idle {
            self.0.end(true);
        }
        self.0
            .report_zone(&mut client.sink_map_err(PgWireError::from))
            .await?;
        send_ready_for_query(client, status).await
    }
}

#[async_trait]
impl SimpleQueryHandler for Handlers {
    async fn on_query<C>(&self, client: &mut C, query: Query) -> PgWireResult<()>
    where
        C: ClientInfo + ClientPortalStore + Sink<Message> + Unpin + Send + Sync,
        C::Error: Debug,
        PgWireError: From<<C as Sink<Message>>::Error>,
    {
        let commands = self.0.parse(&query.query).await?;
        if commands.is_empty() {
            client
                .feed(Message::EmptyQueryResponse(EmptyQueryResponse::new()))
                .await?;
        }
        for command in commands {
            let execution = Execution {
                portal: None,
                parameters: Vec::new(),
                format: &Format::UnifiedText,
                most_rows: usize::MAX,
            };
            self.execute(client, &Prepared::unplanned(command), execution)
                .await?;
        }
        self.be_ready(client).await
    }

    async fn do_query<C>(&self, _: &mut C, _: &str) -> PgWireResult<Vec<Response>>
    where
        C: ClientInfo + Unpin + Send + Sync,
    {
        Err(not_used())
    }
}

#[async_trait]
impl QueryParser for Handlers {
    type Statement = Prepared;

    async fn parse_sql<C>(
        &self,
        _: &C,
        sql: &str,
        declared: &[Option<Type>],
    ) -> PgWireResult<Option<Prepared>>
    where
        C: ClientInfo + Unpin + Send + Sync,
    {
        let mut declared: Vec<_> = declared
            .iter()
            .map(|kind| kind.clone().filter(|kind| *kind != Type::UNKNOWN))
            .collect();
        let mut sql = sql;
        if let Some(arrays) = absent::type_lookup(sql) {
            sql = arrays;
            declared = vec![Some(Type::OID_ARRAY)];
        }
        let mut commands = self.0.parse(sql).await?;
        let Some(command) = commands.pop() else {
            return Ok(None);
        };
        if !commands.is_empty() {
            return Err(refusal(
                "42601",
                "cannot insert multiple commands into a prepared statement",
            ));
        }
        self.0.prepare(command, declared).await.map(Some)
    }

    fn get_parameter_types(&self, _: &Prepared) -> PgWireResult<Vec<Type>> {
        Err(not_used())
    }

    fn get_result_schema(&self, _: &Prepared, _: Option<&Format>) -> PgWireResult<Vec<FieldInfo>> {
        Err(not_used())
    }
}

#[async_trait]
impl ExtendedQueryHandler for Handlers {
    type Statement = Prepared;
    type QueryParser = Self;

    fn query_parser(&self) -> Arc<Self> {
        Arc::new(self.clone())
    }

    async fn on_bind<C>(&self, client: &mut C, message: Bind) -> PgWireResult<()>
    where
        C: ClientInfo + ClientPortalStore + Sink<Message> + Unpin + Send + Sync,
        C::PortalStore: PortalStore<Statement = Prepared>,
        C::Error: Debug,
        PgWireError: From<<C as Sink<Message>>::Error>,
    {
        let name = message.statement_name.as_deref().unwrap_or(DEFAULT_NAME);
        let portal = message.portal_name.as_deref().unwrap_or(DEFAULT_NAME);
        self.0.close(portal);
        match client.portal_store().get_statement(name) {
            Some(Entry::Value(statement)) => {
                let count = message.parameters.len();
                if count < statement.statement.parameters.len()
                    || ![0, 1, count].contains(&message.parameter_format_codes.len())
                {
                    return Err(refusal(
                        "08P01",
                        "the bind message does not have the statement's parameters",
                    ));
                }
                client
                    .portal_store()
                    .put_portal(Arc::new(Portal::try_new(&message, statement)?));
            }
            Some(Entry::Empty) => client.portal_store().put_empty_portal(portal),
            None => return Err(PgWireError::StatementNotFound(name.into())),
        }
        Ok(client
            .feed(Message::BindComplete(BindComplete::new()))
            .await?)
    }

    async fn on_describe<C>(&self, client: &mut C, message: Describe) -> PgWireResult<()>
    where
        C: ClientInfo + ClientPortalStore + Sink<Message> + Unpin + Send + Sync,
        C::PortalStore: PortalStore<Statement = Prepared>,
        C::Error: Debug,
        PgWireError: From<<C as Sink<Message>>::Error>,
    {
        let name = message.name.as_deref().unwrap_or(DEFAULT_NAME);
        let mut format = Format::UnifiedText;
        let headings = if message.target_type == TARGET_TYPE_BYTE_STATEMENT {
            let entry = client
                .portal_store()
                .get_statement(name)
                .ok_or_else(|| PgWireError::StatementNotFound(name.into()))?;
            let prepared = entry.value().map(|stored| &stored.statement);
            let kinds = prepared
                .iter()
                .flat_map(|prepared| &prepared.parameters)
                .map(Type::oid)
                .collect();
            client
                .feed(Message::ParameterDescription(ParameterDescription::new(
                    kinds,
                )))
                .await?;
            prepared.and_then(|prepared| self.0.headings(prepared))
        } else {
            match client.portal_store().get_portal(name) {
                Some(Entry::Value(portal)) => {
                    format = portal.result_column_format.clone();
                    self.0.headings(&portal.statement.statement)
                }
                Some(Entry::Empty) => None,
                None => Some(
                    self.0
                        .headings_of_cursor(name)
                        .ok_or_else(|| PgWireError::PortalNotFound(name.into()))?,
                ),
            }
        };
        let answer = headings.map_or(Ok(Message::NoData(NoData::new())), |headings| {
            description(&headings, &format)
        })?;
        Ok(client.feed(answer).await?)
    }

    async fn on_execute<C>(&self, client: &mut C, message: Execute) -> PgWireResult<()>
    where
        C: ClientInfo + ClientPortalStore + Sink<Message> + Unpin + Send + Sync,
        C::PortalStore: PortalStore<Statement = Prepared>,
        C::Error: Debug,
        PgWireError: From<<C as Sink<Message>>::Error>,
    {
        let name = message.name.as_deref().unwrap_or(DEFAULT_NAME);
        let portal = match client.portal_store().get_portal(name) {
            Some(Entry::Value(portal)) => portal,
            Some(Entry::Empty) => {
                return Ok(client
                    .feed(Message::EmptyQueryResponse(EmptyQueryResponse::new()))
                    .await?);
            }
            None => return Err(PgWireError::PortalNotFound(name.into())),
        };
        let prepared = &portal.statement.statement;
        let values = portal
            .parameters
            .iter()
            .zip(&prepared.parameters)
            .enumerate();
        let values = values.map(|(place, (bytes, kind))| {
            parameters::decode(
                bytes.as_deref(),
                kind,
                portal.parameter_format.is_binary(place),
            )
        });
        let execution = Execution {
            portal: Some(name),
            parameters: values.collect::<PgWireResult<_>>()?,
            format: &portal.result_column_format,
            most_rows: usize::try_from(message.max_rows)
                .ok()
                .filter(|rows| *rows > 0)
                .unwrap_or(usize::MAX),
        };
        self.execute(client, prepared, execution).await
    }

    async fn on_close<C>(&self, client: &mut C, message: Close) -> PgWireResult<()>
    where
        C: ClientInfo + ClientPortalStore + Sink<Message> + Unpin + Send + Sync,
        C::PortalStore: PortalStore<Statement = Prepared>,
        C::Error: Debug,
        PgWireError: From<<C as Sink<Message>>::Error>,
    {
        let name = message.name.as_deref().unwrap_or(DEFAULT_NAME);
        if message.target_type == TARGET_TYPE_BYTE_STATEMENT {
            client.portal_store().rm_statement(name);
        } else {
            client.portal_store().rm_portal(name);
            self.0.close(name);
        }
        Ok(client
            .feed(Message::CloseComplete(CloseComplete::new()))
            .await?)
    }

    async fn on_sync<C>(&self, client: &mut C, _: extendedquery::Sync) -> PgWireResult<()>
    where
        C: ClientInfo + ClientPortalStore + Sink<Message> + Unpin + Send + Sync,
        C::PortalStore: PortalStore<Statement = Prepared>,
        C::Error: Debug,
        PgWireError: From<<C as Sink<Message>>::Error>,
    {
        if client.transaction_status() == TransactionStatus::Idle {
            client.portal_store().clear_portals();
        }
        self.be_ready(client).await
    }

    async fn do_query<C>(&self, _: &mut C, _: &Portal<Prepared>, _: usize) -> PgWireResult<Response>
    where
        C: ClientInfo + Unpin + Send + Sync,
    {
        Err(not_used())
    }
}
