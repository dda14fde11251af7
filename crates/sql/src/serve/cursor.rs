//! Planning and running a query, and sending its rows.

use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use bytes::BytesMut;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::Statement;
use futures::{Sink, SinkExt};
use pgwire::api::portal::Format;
use pgwire::error::{PgWireError, PgWireResult};
use pgwire::messages::PgWireBackendMessage as Message;
use pgwire::messages::copy::{CopyData, CopyDone, CopyOutResponse};
use pgwire::messages::data::{DataRow, FieldDescription, RowDescription};
use runlake_store::sync::lock;
use runlake_store::{Error, Result, View};
use tokio_util::sync::CancellationToken;

use super::command::Query;
use super::encode::{self, Copy, Heading};
use super::settings::Settings;
use super::task::Task;
use super::{Shared, refusal, reported};
use crate::postgres::{Column, Datum, Names, supplement, types};
use crate::query::Session;

pub(super) type Client<'a> = dyn Sink<Message, Error = PgWireError> + Unpin + Send + 'a;

/// What a connection's queries are planned with.
#[derive(Clone)]
pub(super) struct Planner {
    pub(super) shared: Arc<Shared>,
    pub(super) settings: Arc<Mutex<Settings>>,
    /// The commit that its transaction keeps to.
    pub(super) commit: Option<View>,
}

impl Planner {
    pub(super) async fn session(&self, query: &Query) -> Result<Session> {
        let sql_store = &self.shared.sql_store;
        let mut engine = sql_store.engine.clone();
        engine.time_zone = lock(&self.settings).time_zone();
        let mut session = match &self.commit {
            Some(view) => engine.session(view.clone()).await?,
            None => engine.session(sql_store.view().await?).await?,
        };
        self.shared
            .catalog
            .attach(&mut session, &self.settings, query.is_of_catalog)
            .await?;
        Ok(session)
    }

    /// Starts `query`, and waits for its headings.
    pub(super) async fn open(
        self,
        query: Query,
        cancelled: &CancellationToken,
    ) -> PgWireResult<Cursor> {
        let timeout = lock(&self.settings).timeout(self.shared.statement_timeout);
        let room = self.shared.room.clone();
        let mut task = Task::start(&room, timeout, async move |results, stop| {
            let mut session = self.session(&query).await?;
            session.stop = stop;
            let (plan, names) = plan(&session, query).await?;
            let mut batches = session.execute(plan).await?;
            results
                .send(Ok(Progress::Planned(headings(&batches.schema(), &names))))
                .await
                .ok();
            while let Some(batch) = batches.next_batch().await? {
                results.send(Ok(Progress::Rows(batch))).await.ok();
            }
            results.send(Ok(Progress::Done)).await.ok();
            Ok(())
        })?;
        match task.next(cancelled).await? {
            Progress::Planned(headings) => Ok(Cursor {
                headings,
                task: Some(task),
                rest: None,
            }),
            _ => Err(reported(Error::internal("rows came before their headings"))),
        }
    }
}

pub(super) async fn plan(session: &Session, mut query: Query) -> Result<(LogicalPlan, Names)> {
    if !query.is_of_catalog {
        return session
            .plan_with_names(Statement::Statement(query.statement))
            .await;
    }
    supplement(&mut query.statement)?;
    Ok((
        session
            .plan_as_written(Statement::Statement(query.statement))
            .await?,
        Names::default(),
    ))
}

pub(super) fn headings(schema: &Schema, names: &Names) -> Vec<Heading> {
    let heading = |field: &Arc<arrow::datatypes::Field>| Heading {
        name: names.of(field.name()).into(),
        kind: types::of(field.data_type()),
    };
    schema.fields().iter().map(heading).collect()
}

fn check_formats(headings: &[Heading], format: &Format) -> PgWireResult<()> {
    if matches!(format, Format::Individual(codes) if codes.len() != headings.len()) {
        return Err(refusal(
            "08P01",
            "the number of result formats is not the number of columns",
        ));
    }
    Ok(())
}

pub(super) fn description(headings: &[Heading], format: &Format) -> PgWireResult<Message> {
    check_formats(headings, format)?;
    let field = |(place, Heading { name, kind }): (usize, &Heading)| {
        FieldDescription::new(
            name.replace('\0', ""),
            0,
            0,
            kind.oid(),
            -1,
            -1,
            format.is_binary(place).into(),
        )
    };
    Ok(Message::RowDescription(RowDescription::new(
        headings.iter().enumerate().map(field).collect(),
    )))
}

pub(super) enum Progress {
    Planned(Vec<Heading>),
    Rows(RecordBatch),
    Done,
}

/// A query that has begun.
pub(super) struct Cursor {
    pub(super) headings: Vec<Heading>,
    /// `None` once its last rows have come.
    pub(super) task: Option<Task<Progress>>,
    /// Rows that have come, and were not asked for yet.
    rest: Option<RecordBatch>,
}

impl Cursor {
    pub(super) fn from_batch(batch: RecordBatch) -> Self {
        Self {
            headings: headings(&batch.schema(), &Names::default()),
            task: None,
            rest: Some(batch),
        }
    }

    async fn next(
        &mut self,
        most: usize,
        cancelled: &CancellationToken,
    ) -> PgWireResult<Option<RecordBatch>> {
        if self.rest.is_none()
            && let Some(task) = &mut self.task
        {
            match task.next(cancelled).await? {
                Progress::Rows(batch) => self.rest = Some(batch),
                _ => self.task = None,
            }
        }
        let Some(batch) = self.rest.take() else {
            return Ok(None);
        };
        if batch.num_rows() > most {
            self.rest = Some(batch.slice(most, batch.num_rows() - most));
        }
        Ok(Some(batch.slice(0, batch.num_rows().min(most))))
    }

    /// Sends what `message` makes of each of the next `most` rows. Returns how many those were.
    async fn each_row(
        &mut self,
        most: usize,
        client: &mut Client<'_>,
        cancelled: &CancellationToken,
        mut message: impl FnMut(&[Datum], &[Heading]) -> PgWireResult<Option<Message>>,
    ) -> PgWireResult<usize> {
        let mut rows = 0;
        while rows < most
            && let Some(batch) = self.next(most - rows, cancelled).await?
        {
            if batch.num_columns() != self.headings.len() {
                return Err(encode::changed());
            }
            let columns: Vec<Column> = batch
                .columns()
                .iter()
                .map(Column::new)
                .collect::<Result<_>>()
                .map_err(reported)?;
            for row in 0..batch.num_rows() {
                let values: Vec<Datum> = columns
                    .iter()
                    .map(|column| column.at(row))
                    .collect::<Result<_>>()
                    .map_err(reported)?;
                if let Some(message) = message(&values, &self.headings)? {
                    client.feed(message).await?;
                }
                tokio::task::consume_budget().await;
            }
            rows += batch.num_rows();
        }
        Ok(rows)
    }

    /// Sends the next `most` rows, or without a `format` passes over them.
    pub(super) async fn fetch(
        &mut self,
        most: usize,
        format: Option<&Format>,
        client: &mut Client<'_>,
        cancelled: &CancellationToken,
    ) -> PgWireResult<usize> {
        format.map_or(Ok(()), |format| check_formats(&self.headings, format))?;
        let row = |values: &[Datum], headings: &[Heading]| {
            let Some(format) = format else {
                return Ok(None);
            };
            let mut data = BytesMut::with_capacity(16 * values.len());
            for (place, (value, heading)) in values.iter().zip(headings).enumerate() {
                encode::field(&mut data, value, &heading.kind, format.is_binary(place))?;
            }
            Ok(Some(Message::DataRow(DataRow::new(
                data,
                values.len() as i16,
            ))))
        };
        self.each_row(most, client, cancelled, row).await
    }

    pub(super) async fn copy(
        &mut self,
        copy: &Copy,
        client: &mut Client<'_>,
        cancelled: &CancellationToken,
    ) -> PgWireResult<usize> {
        let formats = vec![i16::from(copy.is_binary); self.headings.len()];
        client
            .feed(Message::CopyOutResponse(CopyOutResponse::new(
                copy.is_binary.into(),
                formats.len() as i16,
                formats,
            )))
            .await?;
        let mut data = copy.start(&self.headings)?;
        // Clients expect the binary start in one message with the first row.
        if !copy.is_binary && !data.is_empty() {
            client
                .feed(Message::CopyData(CopyData::new(data.split().freeze())))
                .await?;
        }
        let row = |values: &[Datum], headings: &[Heading]| {
            copy.row(&mut data, values, headings)?;
            Ok(Some(Message::CopyData(CopyData::new(
                data.split().freeze(),
            ))))
        };
        let rows = self.each_row(usize::MAX, client, cancelled, row).await?;
        if copy.is_binary {
            data.extend_from_slice(&(-1_i16).to_be_bytes());
        }
        if !data.is_empty() {
            client
                .feed(Message::CopyData(CopyData::new(data.freeze())))
                .await?;
        }
        client.feed(Message::CopyDone(CopyDone::new())).await?;
        Ok(rows)
    }
}
