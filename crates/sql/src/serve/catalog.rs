//! `pg_catalog`, and the rewriting that clients' catalog queries need.
//!
//! The rewrites of datafusion-pg-catalog trade exactness for getting an answer: one turns subqueries
//! into NULL. So they are applied only to statements that read the catalog and nothing else.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use arrow::array::{AsArray, StringArray};
use arrow::datatypes::{DataType, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{MemorySchemaProvider, SchemaProvider, TableProvider};
use datafusion::common::ScalarValue;
use datafusion::error::DataFusionError;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarUDF, TableType, Volatility, create_udf};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::ast::{Statement, visit_relations};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion_pg_catalog::pg_catalog::context::EmptyContextProvider;
use datafusion_pg_catalog::pg_catalog::setup_pg_catalog;
use datafusion_pg_catalog::sql::PostgresCompatibilityParser;
use pgwire::error::{ErrorInfo, PgWireResult};
use runlake_store::schema::Table;
use runlake_store::sync::lock;
use runlake_store::{Error, Result};

use super::command::{Command, Query};
use super::settings::{SERVER_VERSION, Settings};
use super::{absent, refusal, reported};
use crate::error::{OrError, from_engine, to_engine};
use crate::query::script::statements;
use crate::query::{Session, add_information, check_size};
use crate::{CATALOG, SqlStore};

/// One for the whole server, so that a table has the same OID on every connection.
pub(super) struct Catalog {
    context: SessionContext,
    parser: PostgresCompatibilityParser,
    /// The built-in views, which never change.
    built_in: Vec<(&'static str, Arc<Described>)>,
}

impl Catalog {
    pub(super) async fn new(sql_store: &SqlStore) -> Result<Self> {
        let session = sql_store.session().await?;
        setup_pg_catalog(&session.context, CATALOG, EmptyContextProvider)
            .map_err(|error| from_engine(*error))?;
        let mut built_in = Vec::new();
        for (name, query) in sql_store.engine.built_in {
            built_in.push((*name, Described::new(&session.plan_view(query).await?)));
        }
        let catalog = Self {
            built_in,
            context: session.context.clone(),
            parser: PostgresCompatibilityParser::new(),
        };
        catalog.describe(&session).await?;
        Ok(catalog)
    }

    pub(super) fn parse(&self, sql: &str) -> PgWireResult<Vec<Command>> {
        statements(sql)
            .into_iter()
            .map(|statement| self.command(statement))
            .collect()
    }

    fn command(&self, sql: &str) -> PgWireResult<Command> {
        check_size(sql).map_err(reported)?;
        if let Some(command) = Command::from_words(sql)? {
            return Ok(command);
        }
        let syntax = |error| reported(from_engine(DataFusionError::from(error)));
        let only = |mut statements: Vec<Statement>| {
            statements
                .pop()
                .ok_or_else(|| refusal("42601", "the statement is empty"))
        };
        let rewritten = |sql: &str| {
            let mut statement = Box::new(only(self.parser.parse(sql).map_err(syntax)?)?);
            absent::leave_out(&mut statement);
            Ok(Query {
                statement,
                is_of_catalog: true,
            })
        };
        let mentions_catalog = sql.to_lowercase().contains("pg_")
            || sql.contains("::reg")
            || sql.to_lowercase().contains("regclass");
        let sort = |mut statement: Statement| {
            absent::settle_places(&mut statement, sql);
            if mentions_catalog && reads_only_catalog(&statement, sql) {
                return rewritten(&statement.to_string());
            }
            Ok(Query {
                statement: statement.into(),
                is_of_catalog: false,
            })
        };
        match Parser::parse_sql(&PostgreSqlDialect {}, sql) {
            Ok(statements) => match only(statements)? {
                // Some clients' queries are replaced whole, and known by their very words.
                query @ Statement::Query(_)
                    if mentions_catalog && reads_only_catalog(&query, sql) =>
                {
                    rewritten(sql).map(Command::Query)
                }
                other => Command::from_statement(other, sort),
            },
            Err(_) if mentions_catalog => rewritten(sql).map(Command::Query),
            Err(error) => Err(syntax(error)),
        }
    }

    /// Shows the catalog the tables and views of `session`, without keeping its commit alive.
    async fn describe(&self, session: &Session) -> Result<()> {
        let public = MemorySchemaProvider::new();
        for name in session.table_names() {
            let table = session
                .context
                .table_provider(name.as_str())
                .await
                .or_error()?;
            public
                .register_table(name, Described::new(&*table))
                .or_error()?;
        }
        for (name, view) in &self.built_in {
            if !public.table_exist(name) {
                public
                    .register_table(name.to_string(), view.clone())
                    .or_error()?;
            }
        }
        if let Some(catalog) = self.context.catalog(CATALOG) {
            catalog
                .register_schema("public", Arc::new(public))
                .or_error()?;
        }
        add_information(&self.context)
    }

    /// Gives `session` the catalog's tables and functions or, for a catalog query, the catalog's own context.
    pub(super) async fn attach(
        &self,
        session: &mut Session,
        settings: &Arc<Mutex<Settings>>,
        catalog_only: bool,
    ) -> Result<()> {
        self.describe(session).await?;
        let shared = self.context.state();
        if catalog_only {
            session.context = SessionContext::new_with_state(
                SessionStateBuilder::new_from_existing(shared).build(),
            );
        } else {
            let own = session.context.state();
            let missing = shared
                .scalar_functions()
                .iter()
                .filter(|(name, _)| !own.scalar_functions().contains_key(*name));
            missing
                .for_each(|(_, function)| session.context.register_udf(ScalarUDF::clone(function)));
            if let Some((own, shared)) = session
                .context
                .catalog(CATALOG)
                .zip(self.context.catalog(CATALOG))
            {
                for name in ["pg_catalog", "information_schema"] {
                    if let Some(schema) = shared.schema(name) {
                        own.register_schema(name, schema).or_error()?;
                    }
                }
            }
        }
        add_server_functions(&session.context, settings);
        Ok(())
    }
}

/// The functions that tell of the server and the connection.
fn add_server_functions(context: &SessionContext, settings: &Arc<Mutex<Settings>>) {
    let version = format!(
        "PostgreSQL {SERVER_VERSION} (runlake {})",
        env!("CARGO_PKG_VERSION")
    );
    let constants: [(&str, ScalarValue); 4] = [
        ("version", version.into()),
        ("pg_is_in_recovery", false.into()),
        ("pg_my_temp_schema", 0_i32.into()),
        ("pg_advisory_unlock_all", "".into()),
    ];
    for (name, value) in constants {
        let kind = value.data_type();
        let give = move |_: &[ColumnarValue]| Ok(ColumnarValue::Scalar(value.clone()));
        context.register_udf(create_udf(
            name,
            Vec::new(),
            kind,
            Volatility::Stable,
            Arc::new(give),
        ));
    }
    // Both give the setting's value, and `set_config` changes it first.
    for (name, takes, volatility) in [
        ("current_setting", vec![DataType::Utf8], Volatility::Stable),
        (
            "set_config",
            vec![DataType::Utf8, DataType::Utf8, DataType::Boolean],
            Volatility::Volatile,
        ),
    ] {
        let settings = settings.clone();
        let setting = move |arguments: &[ColumnarValue]| {
            let arguments = ColumnarValue::values_to_arrays(arguments)?;
            let mut settings = lock(&settings);
            let mut values = Vec::new();
            for (row, name) in arguments[0].as_string::<i32>().iter().enumerate() {
                if let ([_, value, is_local], Some(name)) = (&arguments[..], name) {
                    let changed = settings.set(
                        name,
                        Some(value.as_string::<i32>().value(row)),
                        is_local.as_boolean().value(row),
                    );
                    changed.map_err(|error| {
                        to_engine(Error::invalid(ErrorInfo::from(error).message))
                    })?;
                }
                values.push(name.and_then(|name| settings.get(name).ok().map(String::from)));
            }
            Ok(ColumnarValue::Array(Arc::new(StringArray::from(values))))
        };
        context.register_udf(create_udf(
            name,
            takes,
            DataType::Utf8,
            volatility,
            Arc::new(setting),
        ));
    }
}

/// Whether the statement names the catalog, and no table that could be the store's.
fn reads_only_catalog(statement: &Statement, sql: &str) -> bool {
    let mut catalog = false;
    let mut other = false;
    let _: ControlFlow<()> = visit_relations(statement, |name| {
        let name = name.to_string().to_lowercase().replace('"', "");
        catalog |= name.starts_with("pg_");
        other |= name.starts_with("public.");
        other |= Table::named(name.rsplit('.').next().unwrap_or_default()).is_some();
        ControlFlow::Continue(())
    });
    let sql = sql.to_lowercase();
    !other
        && (catalog
            || sql.contains("pg_catalog.")
            || sql.contains("::reg")
            || sql.contains("as regclass"))
}

/// A table's columns and kind, without its rows.
#[derive(Debug)]
struct Described {
    schema: SchemaRef,
    table_type: TableType,
    definition: Option<String>,
}

impl Described {
    fn new(table: &dyn TableProvider) -> Arc<Self> {
        Arc::new(Self {
            schema: table.schema(),
            table_type: table.table_type(),
            definition: table.get_table_definition().map(String::from),
        })
    }
}

#[async_trait]
impl TableProvider for Described {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        self.table_type
    }

    fn get_table_definition(&self) -> Option<&str> {
        self.definition.as_deref()
    }

    async fn scan(
        &self,
        _: &dyn datafusion::catalog::Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>, DataFusionError> {
        let message =
            "one statement cannot read both the catalog and the store's data; query them apart";
        Err(to_engine(Error::invalid(message)))
    }
}
