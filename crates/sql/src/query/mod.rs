//! Read-only SQL over one commit of a store.

mod assemble;
mod attribute;
mod batch;
mod bounded;
mod distribute;
mod files;
pub(crate) mod information;
mod interrupt;
mod memory;
mod objects;
mod parameter;
mod provider;
pub(crate) mod script;
mod spill;
mod tables;
mod views;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::config::Dialect;
use datafusion::common::{Column, ScalarValue};
use datafusion::datasource::MemTable;
use datafusion::execution::disk_manager::DiskManagerBuilder;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SendableRecordBatchStream, SessionState, SessionStateBuilder};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::{DataFrame, SQLOptions, SessionConfig, SessionContext};
use datafusion::sql::parser::Statement;
use futures::StreamExt;
use runlake_core::batches::BatchStream;
use runlake_core::wording::suggest;
use runlake_store::schema::Table;
use runlake_store::sealed::Files;
use runlake_store::{Error, Result, View};
use tokio_util::sync::CancellationToken;

#[cfg(feature = "cluster")]
pub(crate) use self::assemble::AssembleExec;
pub(crate) use self::distribute::Distributor;
pub use self::parameter::{Parameter, filter};
use self::views::BuiltIn;
use crate::error::{OrError, Refused, from_engine, to_engine};
use crate::postgres::Names;
use crate::{CATALOG, postgres};

/// Planning a long query recurses deeply.
pub const STACK_BYTES: usize = 64 << 20;

/// How queries are run.
#[derive(Debug, Clone)]
pub struct Engine {
    /// What all of its queries together may use before they spill to disk or fail.
    memory: Arc<memory::DividedPool>,
    pub(crate) time_zone: String,
    /// The user's own files, by the names of their tables.
    tables: BTreeMap<String, Arc<MemTable>>,
    /// What was left out of those files, or left as text.
    pub table_notes: Vec<String>,
    pub(crate) built_in: BuiltIn,
    pub workers: Option<Arc<dyn Distributor>>,
}

impl Engine {
    /// `built_in` are the views that every store has, each with its query.
    pub fn new(built_in: BuiltIn) -> Self {
        Self {
            built_in,
            memory: Arc::new(memory::DividedPool::new(2 << 30)),
            table_notes: Vec::new(),
            time_zone: "UTC".into(),
            tables: BTreeMap::new(),
            workers: None,
        }
    }

    pub fn set_memory_limit(&mut self, bytes: usize) {
        self.memory = Arc::new(memory::DividedPool::new(bytes));
    }

    /// The state of a session that has every function.
    pub(crate) fn with_functions(&self, builder: SessionStateBuilder) -> Result<SessionState> {
        let mut state = builder.build();
        datafusion_functions_json::register_all(&mut state).or_error()?;
        postgres::register(&mut state)?;
        attribute::register(&mut state)?;
        bounded::register(&mut state, self.memory.limit / 4)?;
        Ok(state)
    }

    pub(crate) fn is_distributed(&self) -> bool {
        self.workers.is_some()
    }

    /// An environment in which only `files` can be read.
    pub(crate) fn runtime(&self, files: Arc<Files>) -> Result<Arc<RuntimeEnv>> {
        let builder = RuntimeEnvBuilder::new()
            .with_object_store_registry(Arc::new(objects::StoreObjects(files)));
        // Without a bound, one merge of spilled runs takes the memory that the next one needs.
        let spills = DiskManagerBuilder::default()
            .with_temp_file_factory(Arc::new(spill::Spills::default()))
            .with_max_spill_merge_fan_in(8);
        builder
            .with_disk_manager_builder(spills)
            .with_memory_pool(self.memory.clone())
            .build_arc()
            .or_error()
    }

    pub async fn session(&self, view: View) -> Result<Session> {
        let mut config = SessionConfig::new().with_default_catalog_and_schema(CATALOG, "public");
        config = config.with_batch_size(batch::usual_rows(self.memory.limit));
        let options = config.options_mut();
        options.sql_parser.dialect = Dialect::PostgreSQL;
        options.sql_parser.parse_float_as_decimal = true;
        // As in PostgreSQL, `SELECT * FROM view` comes in the view's order.
        options.sql_parser.enable_subquery_sort_elimination = false;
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
        let view = Arc::new(view);
        let context = SessionContext::new_with_state(self.with_functions(builder)?);
        add_information(&context)?;
        for table in Table::PUBLIC {
            context
                .register_table(
                    table.name(),
                    Arc::new(provider::StoreTable::new(
                        view.clone(),
                        table,
                        &self.time_zone,
                    )),
                )
                .or_error()?;
        }
        for (name, table) in &self.tables {
            context
                .register_table(name.as_str(), table.clone())
                .or_error()?;
        }
        let mut session = Session {
            context,
            stop: view.files.cancellation.child_token(),
            view,
            workers: self.workers.clone(),
            memory_limit: self.memory.limit,
            broken_views: BTreeMap::new(),
            built_in: self.built_in.to_vec(),
        };
        session.add_saved_views().await?;
        Ok(session)
    }
}

/// Gives `context` an `information_schema` that describes its present schema `public`.
pub(crate) fn add_information(context: &SessionContext) -> Result<()> {
    if let Some(catalog) = context.catalog(CATALOG)
        && let Some(public) = catalog.schema("public")
    {
        catalog
            .register_schema(
                information::NAME,
                Arc::new(information::Information(public)),
            )
            .or_error()?;
    }
    Ok(())
}

pub struct Session {
    pub context: SessionContext,
    pub view: Arc<View>,
    /// Ends its queries.
    pub(crate) stop: CancellationToken,
    workers: Option<Arc<dyn Distributor>>,
    memory_limit: usize,
    /// Saved views that cannot be planned, with the reason. They fail only the queries that use them.
    broken_views: BTreeMap<String, Error>,
    built_in: Vec<(&'static str, &'static str)>,
}

impl Session {
    pub(crate) fn analyzed(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let state = self.context.state();
        state
            .analyzer()
            .execute_and_check(plan, state.config_options(), |_, _| {})
            .or_error()
    }

    pub(crate) fn table_names(&self) -> Vec<String> {
        let schema = self
            .context
            .catalog(CATALOG)
            .and_then(|catalog| catalog.schema("public"));
        let mut names = schema
            .map(|schema| schema.table_names())
            .unwrap_or_default();
        names.sort();
        names
    }

    pub fn parse(&self, sql: &str) -> Result<Statement> {
        check_size(sql)?;
        self.context
            .state_ref()
            .read()
            .sql_to_statement(sql, &Dialect::PostgreSQL)
            .or_error()
    }

    /// `text`, if it is one expression and nothing more.
    pub fn condition(&self, text: &str) -> Result<String> {
        check_size(text)?;
        Ok(self
            .context
            .state_ref()
            .read()
            .sql_to_expr(text, &Dialect::PostgreSQL)
            .or_error()?
            .to_string())
    }

    /// Plans a statement with the meaning that it has in PostgreSQL.
    pub async fn plan(&self, statement: Statement) -> Result<LogicalPlan> {
        Ok(self.plan_with_names(statement).await?.0)
    }

    pub(crate) async fn plan_with_names(
        &self,
        mut statement: Statement,
    ) -> Result<(LogicalPlan, Names)> {
        let mut inner = &mut statement;
        while let Statement::Explain(explain) = inner {
            inner = &mut explain.statement;
        }
        let names = match inner {
            Statement::Statement(statement) => postgres::rewrite(statement)?,
            _ => Names::default(),
        };
        let plan = self.plan_as_written(statement).await?;
        Ok((postgres::mend(plan)?, names))
    }

    /// Plans a statement with DataFusion's meaning, and refuses it unless it only reads.
    pub(crate) async fn plan_as_written(&self, statement: Statement) -> Result<LogicalPlan> {
        let read_only = || {
            Error::invalid("the store is read-only in SQL: only queries are allowed")
                .with_source(Refused::NotAQuery)
        };
        if matches!(
            statement,
            Statement::CopyTo(_) | Statement::CreateExternalTable(_)
        ) {
            return Err(read_only());
        }
        let state = self.context.state();
        let tables = state.resolve_table_references(&statement).or_error()?;
        for table in &tables {
            Box::pin(self.add_built_in(table.table())).await?;
        }
        let plan = state.statement_to_plan(statement).await.map_err(|error| {
            let missing = |name: &&str| {
                error
                    .to_string()
                    .contains(&format!("table '{CATALOG}.public.{name}' not found"))
            };
            match tables.iter().map(|table| table.table()).find(missing) {
                Some(name) => self.missing_table(name),
                None => from_engine(error),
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
            None => Error::invalid(format!(
                "there is no table `{name}`{}",
                suggest(
                    name,
                    self.table_names()
                        .into_iter()
                        .chain(self.built_in_names().map(String::from))
                )
            ))
            .with_source(Refused::NoSuchTable),
        }
    }

    pub(crate) async fn execute(&self, plan: LogicalPlan) -> Result<BatchStream> {
        let mut state = self.context.state();
        let rows = batch::rows(&plan, &self.view, self.memory_limit);
        *state.config_mut() = state.config().clone().with_batch_size(rows);
        let stop = self.stop.child_token();
        // Operators run on other threads too, and must end when nobody wants their rows any more.
        let running = stop.clone().drop_guard();
        let distributed = match &self.workers {
            Some(workers) => {
                distribute::execute(&state, &plan, workers.clone(), &self.view).await?
            }
            None => None,
        };
        let batches = match distributed {
            Some(batches) => batches,
            None => execute_here(state, plan, &stop).await.or_error()?,
        };
        let schema = batches.schema();
        // The stream owns a view, which keeps the files of its commit on the disk while it is read.
        let start = (batches, running, self.view.clone());
        let rows = futures::stream::try_unfold(start, |(mut batches, running, view)| async move {
            let stop = running.token();
            let next = stop.run_until_cancelled(batches.next()).await;
            interrupt::check(stop).or_error()?;
            let batch = next.flatten().transpose().or_error()?;
            Ok(batch.map(|batch| (batch, (batches, running, view))))
        });
        Ok(BatchStream::new(schema, rows))
    }

    /// Runs a query in which `$1`, `$2` and so on stand for `parameters`.
    pub async fn run(&self, sql: &str, parameters: Vec<ScalarValue>) -> Result<BatchStream> {
        // Neither the text nor the parameters are logged: they can quote what the store holds.
        tracing::debug!(
            commit = self.view.state.version,
            parameters = parameters.len(),
            "running a query"
        );
        let plan = self.plan(self.parse(sql)?).await?;
        self.execute(if parameters.is_empty() {
            plan
        } else {
            plan.with_param_values(parameters).or_error()?
        })
        .await
    }
}

async fn execute_here(
    state: SessionState,
    plan: LogicalPlan,
    stop: &CancellationToken,
) -> datafusion::common::Result<SendableRecordBatchStream> {
    let query = DataFrame::new(state, plan);
    let context = Arc::new(query.task_ctx());
    let plan = interrupt::interruptible(query.create_physical_plan().await?, stop)?;
    datafusion::physical_plan::execute_stream(plan, context)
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
        Tokenizer::new(&PostgreSqlDialect {}, sql)
            .tokenize()
            .unwrap_or_default()
    } else {
        Vec::new()
    };
    if tokens.iter().filter(|token| !is_value(token)).count() > MOST {
        return Err(Error::invalid(format!(
            "the query has more than the limit of {MOST} names and operators"
        )));
    }
    Ok(())
}

/// Gives a result distinct column names, and JSON text in place of the union that `->` yields.
fn presentable(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut names = Vec::<String>::new();
    let mut columns = Vec::new();
    let mut changed = false;
    for (qualifier, field) in plan.schema().iter() {
        let candidates = std::iter::once(field.name().clone())
            .chain((2..).map(|number| format!("{}_{number}", field.name())));
        let name = candidates
            .into_iter()
            .find(|name| !names.contains(name))
            .unwrap_or_default();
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
    Ok(if changed {
        LogicalPlanBuilder::from(plan)
            .project(columns)
            .or_error()?
            .build()
            .or_error()?
    } else {
        plan
    })
}
