//! `pg_catalog`, and the rewriting that clients' catalog queries need.
//!
//! The rewrites of datafusion-pg-catalog trade exactness for getting an answer: one turns subqueries
//! into NULL. So they are applied only to statements that read the catalog and nothing else.

use std::ops::ControlFlow;
use std::sync::Arc;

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
use pgwire::error::PgWireResult;

use super::connection::Command;
use super::reported;
use super::settings::{SERVER_VERSION, Settings};
use crate::query::OrError;
use crate::query::{CATALOG, Session, check_size, from_engine, to_engine};
use crate::{DocumentStore, Error, Result};
use runlake_core::schema::Table;

/// One for the whole server, so that a table has the same OID on every connection.
pub(super) struct Catalog {
    context: SessionContext,
    parser: PostgresCompatibilityParser,
}

impl Catalog {
    pub(super) async fn new(store: &DocumentStore) -> Result<Self> {
        let session = store.session().await?;
        setup_pg_catalog(&session.context, CATALOG, EmptyContextProvider)
            .map_err(|error| from_engine(*error))?;
        let catalog = Self {
            context: session.context.clone(),
            parser: PostgresCompatibilityParser::new(),
        };
        catalog.describe(&session).await?;
        Ok(catalog)
    }

    pub(super) fn parse(&self, sql: &str) -> PgWireResult<Vec<Command>> {
        check_size(sql).map_err(reported)?;
        let syntax = |error| reported(from_engine(DataFusionError::from(error)));
        let plain = Parser::parse_sql(&PostgreSqlDialect {}, sql);
        let mentions_catalog = sql.to_lowercase().contains("pg_") || sql.contains("::reg");
        let is_catalog =
            |statement: &Statement| mentions_catalog && reads_only_catalog(statement, sql);
        // Some clients' queries parse only after the rewrite, which replaces them whole.
        let statements = match plain {
            Ok(statements) if !statements.iter().all(is_catalog) => statements
                .into_iter()
                .map(|statement| (statement, false))
                .collect(),
            Err(error) if !mentions_catalog => return Err(syntax(error)),
            _ => self
                .parser
                .parse(sql)
                .map_err(syntax)?
                .into_iter()
                .map(|statement| (statement, true))
                .collect::<Vec<_>>(),
        };
        let command = |(statement, rewritten)| match Command::of(statement)? {
            Command::Query(mut statement) if rewritten => {
                super::absent::leave_out(&mut statement);
                Ok(Command::CatalogQuery(statement))
            }
            other => Ok(other),
        };
        statements.into_iter().map(command).collect()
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
                .register_table(
                    name,
                    Arc::new(Described(table.schema(), table.table_type())),
                )
                .or_error()?;
        }
        if let Some(catalog) = self.context.catalog(CATALOG) {
            catalog
                .register_schema("public", Arc::new(public))
                .or_error()?;
        }
        Ok(())
    }

    /// Gives `session` the catalog's tables and functions or, for a catalog query, the catalog's own context.
    pub(super) async fn attach(
        &self,
        session: &mut Session,
        settings: Settings,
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
            let schemas = session.context.catalog(CATALOG).zip(
                self.context
                    .catalog(CATALOG)
                    .and_then(|catalog| catalog.schema("pg_catalog")),
            );
            if let Some((catalog, schema)) = schemas {
                catalog.register_schema("pg_catalog", schema).or_error()?;
            }
        }
        let version = format!(
            "PostgreSQL {SERVER_VERSION} (runlake {})",
            env!("CARGO_PKG_VERSION")
        );
        let version = move |_: &[ColumnarValue]| {
            Ok(ColumnarValue::Scalar(ScalarValue::from(version.as_str())))
        };
        let setting = move |arguments: &[ColumnarValue]| {
            let names = ColumnarValue::values_to_arrays(arguments)?.remove(0);
            Ok(ColumnarValue::Array(Arc::new(
                names
                    .as_string::<i32>()
                    .iter()
                    .map(|name| settings.get(name?).ok())
                    .collect::<StringArray>(),
            )))
        };
        session.context.register_udf(create_udf(
            "version",
            Vec::new(),
            DataType::Utf8,
            Volatility::Stable,
            Arc::new(version),
        ));
        session.context.register_udf(create_udf(
            "current_setting",
            vec![DataType::Utf8],
            DataType::Utf8,
            Volatility::Stable,
            Arc::new(setting),
        ));
        Ok(())
    }
}

/// Whether the statement names the catalog, and no table that could be the store's.
fn reads_only_catalog(statement: &Statement, sql: &str) -> bool {
    let mut catalog = false;
    let mut other = false;
    let _: ControlFlow<()> = visit_relations(statement, |name| {
        let name = name.to_string().to_lowercase().replace('"', "");
        catalog |= name.starts_with("pg_");
        other |= Table::named(name.rsplit('.').next().unwrap_or_default()).is_some();
        ControlFlow::Continue(())
    });
    !other && (catalog || sql.contains("pg_catalog.") || sql.contains("::reg"))
}

/// A table's columns and kind, without its rows.
#[derive(Debug)]
struct Described(SchemaRef, TableType);

#[async_trait]
impl TableProvider for Described {
    fn schema(&self) -> SchemaRef {
        self.0.clone()
    }

    fn table_type(&self) -> TableType {
        self.1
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
