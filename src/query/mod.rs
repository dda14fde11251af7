//! Read-only SQL over one commit of a store.

mod memory;
mod objects;
pub(crate) mod portable;
mod provider;
mod rewrite;

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::config::Dialect;
use datafusion::common::{Column, ScalarValue};
use datafusion::datasource::ViewTable;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::{SQLOptions, SessionConfig, SessionContext};
use datafusion::sql::parser::Statement;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
pub(crate) use rewrite::expression;

use crate::store::View;
use crate::store::sealed::Files;
use crate::tables::Table;
use crate::text::suggest;
use crate::{Error, Result};

pub(crate) const CATALOG: &str = "runlake";

/// A query's result, a batch at a time. It reads one commit, however long it is kept.
pub struct BatchStream {
    schema: SchemaRef,
    batches: BoxStream<'static, Result<RecordBatch>>,
}

impl BatchStream {
    pub(crate) fn new(schema: SchemaRef, batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static) -> Self {
        Self { schema, batches: batches.boxed() }
    }

    pub(crate) fn of(batch: RecordBatch) -> Self {
        Self::new(batch.schema(), futures::stream::iter([Ok(batch)]))
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The next batch. [`Stream`] is implemented too.
    pub async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        self.batches.try_next().await
    }

    /// All the rows as one batch.
    pub async fn into_batch(self) -> Result<RecordBatch> {
        Ok(arrow::compute::concat_batches(&self.schema, &self.batches.try_collect::<Vec<_>>().await?)?)
    }

    /// The same rows, in types that every Parquet reader takes.
    pub(crate) fn portable(self) -> Self {
        let schema = portable::schema(&self.schema);
        Self::new(schema.clone(), self.batches.map(move |batch| portable::batch(&batch?, &schema)))
    }
}

impl Stream for BatchStream {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.batches.poll_next_unpin(context)
    }
}

/// How queries are run.
#[derive(Debug, Clone)]
pub(crate) struct Engine {
    /// What one query may use before it spills to disk or fails.
    pub(crate) memory_limit: usize,
    pub(crate) time_zone: String,
    #[cfg(feature = "cluster")]
    pub(crate) workers: Option<crate::cluster::Workers>,
}

impl Default for Engine {
    fn default() -> Self {
        Self {
            memory_limit: 2 << 30,
            time_zone: "UTC".into(),
            #[cfg(feature = "cluster")]
            workers: None,
        }
    }
}

impl Engine {
    pub(crate) fn is_distributed(&self) -> bool {
        #[cfg(feature = "cluster")]
        return self.workers.is_some();
        #[cfg(not(feature = "cluster"))]
        false
    }

    /// An environment in which only `files` can be read.
    pub(crate) fn runtime(&self, files: Arc<Files>) -> Result<Arc<RuntimeEnv>> {
        let builder = RuntimeEnvBuilder::new().with_object_store_registry(Arc::new(objects::StoreObjects(files)));
        // Without a bound, one merge of spilled runs takes the memory that the next one needs.
        let builder = builder.with_max_spill_merge_fan_in(8);
        Ok(builder.with_memory_pool(Arc::new(memory::DividedPool::new(self.memory_limit))).build_arc()?)
    }

    pub(crate) async fn session(&self, view: View) -> Result<Session> {
        let mut config =
            SessionConfig::new().with_default_catalog_and_schema(CATALOG, "public").with_information_schema(true);
        // A few batches of whole documents must fit in the limit at once.
        config = config.with_batch_size((self.memory_limit >> 18).clamp(256, 8192));
        let options = config.options_mut();
        options.sql_parser.dialect = Dialect::PostgreSQL;
        options.execution.time_zone = Some(self.time_zone.clone());
        options.execution.parquet.pushdown_filters = true;
        options.execution.parquet.reorder_filters = true;
        options.execution.parquet.enable_page_index = false;
        // The pool already keeps room for merging.
        options.execution.sort_spill_reservation_bytes = 0;
        let builder = SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(self.runtime(view.files.clone())?)
            .with_default_features();
        #[cfg(feature = "cluster")]
        let builder = match &self.workers {
            Some(workers) => workers.distribute(builder, &view)?,
            None => builder,
        };
        let (view, context) = (Arc::new(view), SessionContext::new_with_state(with_functions(builder)?));
        for table in Table::PUBLIC {
            context.register_table(
                table.name(),
                Arc::new(provider::StoreTable::new(view.clone(), table, &self.time_zone)),
            )?;
        }
        let mut session = Session { context, view, broken_views: BTreeMap::new() };
        session.add_views().await?;
        Ok(session)
    }
}

pub(crate) fn with_functions(builder: SessionStateBuilder) -> Result<SessionState> {
    let mut state = builder.build();
    datafusion_functions_json::register_all(&mut state)?;
    Ok(state)
}

pub(crate) struct Session {
    pub(crate) context: SessionContext,
    pub(crate) view: Arc<View>,
    /// Saved views that cannot be planned, with the reason. They fail only the queries that use them.
    broken_views: BTreeMap<String, Error>,
}

impl Session {
    async fn add_views(&mut self) -> Result<()> {
        let mut waiting = self.view.settings()?.views;
        // A view may use another, so planning goes round until it gets no further.
        loop {
            let mut failed = BTreeMap::new();
            for (name, query) in &waiting {
                let plan = async { self.plan(self.parse(query)?).await }.await;
                let table = plan.map(|plan| Arc::new(ViewTable::new(plan, Some(query.clone()))));
                if let Err(error) = table.and_then(|table| Ok(self.context.register_table(name.as_str(), table)?)) {
                    failed.insert(name.clone(), error);
                }
            }
            if failed.is_empty() || failed.len() == waiting.len() {
                self.broken_views = failed;
                return Ok(());
            }
            waiting.retain(|name, _| failed.contains_key(name));
        }
    }

    pub(crate) fn table_names(&self) -> Vec<String> {
        let schema = self.context.catalog(CATALOG).and_then(|catalog| catalog.schema("public"));
        let mut names = schema.map(|schema| schema.table_names()).unwrap_or_default();
        names.sort();
        names
    }

    pub(crate) fn parse(&self, sql: &str) -> Result<Statement> {
        check_size(sql)?;
        Ok(self.context.state_ref().read().sql_to_statement(sql, &Dialect::PostgreSQL)?)
    }

    /// `text`, if it is one expression and nothing more.
    pub(crate) fn condition(&self, text: &str) -> Result<String> {
        check_size(text)?;
        Ok(self.context.state_ref().read().sql_to_expr(text, &Dialect::PostgreSQL)?.to_string())
    }

    /// Plans a statement, and refuses it unless it only reads.
    pub(crate) async fn plan(&self, mut statement: Statement) -> Result<LogicalPlan> {
        let read_only = || Error::invalid("the store is read-only in SQL: only queries are allowed");
        if matches!(statement, Statement::CopyTo(_) | Statement::CreateExternalTable(_)) {
            return Err(read_only());
        }
        if let Statement::Statement(statement) = &mut statement {
            rewrite::rewrite(statement);
        }
        let state = self.context.state();
        let tables = state.resolve_table_references(&statement)?;
        let plan = state.statement_to_plan(statement).await.map_err(|error| {
            let missing =
                |name: &&str| error.to_string().contains(&format!("table '{CATALOG}.public.{name}' not found"));
            match tables.iter().map(|table| table.table()).find(missing) {
                Some(name) => self.missing_table(name),
                None => error.into(),
            }
        })?;
        SQLOptions::new()
            .with_allow_ddl(false)
            .with_allow_dml(false)
            .with_allow_statements(false)
            .verify_plan(&plan)
            .map_err(|_| read_only())?;
        presentable(plan)
    }

    pub(crate) fn missing_table(&self, name: &str) -> Error {
        match self.broken_views.get(name) {
            Some(error) => Error::invalid(format!("the view `{name}` cannot be planned: {error}")),
            None => Error::invalid(format!("there is no table `{name}`{}", suggest(name, self.table_names()))),
        }
    }

    pub(crate) async fn execute(&self, plan: LogicalPlan) -> Result<BatchStream> {
        let batches = datafusion::dataframe::DataFrame::new(self.context.state(), plan).execute_stream().await?;
        // The stream holds the view, and so keeps its files on the disk.
        let view = self.view.clone();
        Ok(BatchStream::new(
            batches.schema(),
            batches.map(move |batch| batch.map_err(Error::from).inspect(|_| _ = &view)),
        ))
    }

    /// Runs a query in which `$1`, `$2` and so on stand for `parameters`.
    pub(crate) async fn run(&self, sql: &str, parameters: Vec<ScalarValue>) -> Result<BatchStream> {
        let plan = self.plan(self.parse(sql)?).await?;
        self.execute(if parameters.is_empty() { plan } else { plan.with_param_values(parameters)? }).await
    }
}

/// Planning recurses once for each operator in a chain, so the length of chains is bounded.
pub(crate) fn check_size(sql: &str) -> Result<()> {
    use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
    use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
    const MOST: usize = 10_000;
    let is_value = |token: &&Token| {
        matches!(
            token,
            Token::Whitespace(_)
                | Token::Comma
                | Token::Number(..)
                | Token::SingleQuotedString(_)
                | Token::Placeholder(_)
        )
    };
    let tokens = if sql.len() > MOST {
        Tokenizer::new(&PostgreSqlDialect {}, sql).tokenize().unwrap_or_default()
    } else {
        Vec::new()
    };
    if tokens.iter().filter(|token| !is_value(token)).count() > MOST {
        return Err(Error::invalid(format!("the query has more than the limit of {MOST} names and operators")));
    }
    Ok(())
}

/// Gives a result distinct column names, and JSON text in place of the union that `->` yields.
fn presentable(plan: LogicalPlan) -> Result<LogicalPlan> {
    let (mut names, mut columns, mut changed) = (Vec::<String>::new(), Vec::new(), false);
    for (qualifier, field) in plan.schema().iter() {
        let candidates =
            std::iter::once(field.name().clone()).chain((2..).map(|number| format!("{}_{number}", field.name())));
        let name = candidates.into_iter().find(|name| !names.contains(name)).unwrap_or_default();
        let mut column = Expr::Column(Column::from((qualifier, field)));
        let is_union = match field.data_type() {
            DataType::Dictionary(_, values) => matches!(**values, DataType::Union(..)),
            other => matches!(other, DataType::Union(..)),
        };
        if is_union {
            column = datafusion_functions_json::udfs::json_union_to_text_udf().call(vec![column]);
        }
        changed |= is_union || name != *field.name();
        columns.push(column.alias(&name));
        names.push(name);
    }
    Ok(if changed { LogicalPlanBuilder::from(plan).project(columns)?.build()? } else { plan })
}
