//! The methods that answer with Arrow batches.

use std::path::Path;

use arrow::array::RecordBatch;
use datafusion::common::ScalarValue;
use futures::StreamExt;
use runlake_core::batches::write_parquet;
use runlake_sql::SqlStore;
use runlake_sql::query::{Engine, Session, filter};
use runlake_store::View;

use super::DocumentStore;
use crate::{BatchStream, Parameter, Result, ServeOptions, Server, TimeRange, output};

impl DocumentStore {
    pub(super) fn sql_store(&self) -> SqlStore {
        SqlStore {
            store: self.store.clone(),
            engine: self.engine.clone(),
        }
    }

    pub(crate) async fn view(&self) -> Result<View> {
        self.sql_store().view().await
    }

    pub(crate) async fn session(&self) -> Result<Session> {
        self.sql_store().session().await
    }

    /// Starts listening for PostgreSQL clients.
    pub async fn serve(&self, options: &ServeOptions) -> Result<Server> {
        runlake_sql::serve::listen(self.sql_store(), options).await
    }

    /// Runs read-only SQL, which may follow a `SET TIME ZONE`. Columns have the types that an export would give them.
    ///
    /// ```
    /// let store = runlake::DocumentStore::temporary()?;
    /// store.ingest_reader("notes", &br#"{"title": "a"} {"title": "b"}"#[..], &Default::default())?;
    /// tokio::runtime::Runtime::new()?.block_on(async {
    ///     let mut batches = store.sql("SELECT body->>'title' AS title FROM documents").await?;
    ///     let mut rows = 0;
    ///     while let Some(batch) = batches.next_batch().await? {
    ///         rows += batch.num_rows();
    ///     }
    ///     assert_eq!(rows, 2);
    ///     Ok::<_, runlake::Error>(())
    /// })?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub async fn sql(&self, query: &str) -> Result<BatchStream> {
        self.run(query, Vec::new()).await
    }

    /// [`Self::sql`], with the whole result as one batch.
    pub async fn query(&self, query: &str) -> Result<RecordBatch> {
        self.sql(query).await?.into_batch().await
    }

    /// The `doc_id`, `title`, `summary`, `record_type` and `created_at` of a key's documents, in
    /// time order. Those without a time come last, as they arrived, and only if the range is `..`.
    ///
    /// ```
    /// let store = runlake::DocumentStore::temporary()?;
    /// let log = br#"{"key": "k", "timestamp": "2026-07-20"} {"key": "k", "timestamp": "2026-07-22"}"#;
    /// store.ingest_reader("log", &log[..], &Default::default())?;
    /// let since: chrono::DateTime<chrono::Utc> = "2026-07-21T00:00:00Z".parse().unwrap();
    /// tokio::runtime::Runtime::new()?.block_on(async {
    ///     assert_eq!(store.export_as_arrow("k", since..).await?.num_rows(), 1);
    ///     assert_eq!(store.export_as_arrow("k", ..).await?.num_columns(), 5);
    ///     Ok::<_, runlake::Error>(())
    /// })?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub async fn export_as_arrow(
        &self,
        key: &str,
        range: impl Into<TimeRange>,
    ) -> Result<RecordBatch> {
        self.export_as_arrow_stream(key, range)
            .await?
            .into_batch()
            .await
    }

    /// [`Self::export_as_arrow`], a batch at a time.
    pub async fn export_as_arrow_stream(
        &self,
        key: &str,
        range: impl Into<TimeRange>,
    ) -> Result<BatchStream> {
        let (filter, parameters) = filter(Some(key), range.into(), "created_at");
        let columns = "doc_id, title, summary, record_type, created_at";
        self.run(
            &format!(
                "SELECT {columns} FROM documents WHERE {filter} ORDER BY created_at, ingested_at, source, position"
            ),
            parameters,
        )
        .await
    }

    /// Streams a query's batches through `transform` and writes the results as one Parquet file,
    /// which appears whole or not at all. Returns the number of rows written.
    ///
    /// If the query has no rows, `transform` gets one empty batch, so that the file has a schema.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("titles.parquet");
    /// let store = runlake::DocumentStore::temporary()?;
    /// store.ingest_reader("notes", &br#"{"title": "a"}"#[..], &Default::default())?;
    /// tokio::runtime::Runtime::new()?.block_on(async {
    ///     let rows = store.reprocess("SELECT * FROM documents", path, |batch| Ok(batch.project(&[0, 5])?)).await?;
    ///     assert_eq!(rows, 1);
    ///     Ok::<_, runlake::Error>(())
    /// })?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub async fn reprocess(
        &self,
        query: &str,
        out: impl AsRef<Path>,
        mut transform: impl FnMut(RecordBatch) -> Result<RecordBatch> + Send + 'static,
    ) -> Result<usize> {
        let mut batches = self.sql(query).await?;
        let first = transform(
            batches
                .next_batch()
                .await?
                .unwrap_or_else(|| RecordBatch::new_empty(batches.schema())),
        )?;
        let schema = first.schema();
        let expected = schema.clone();
        let rest = batches.map(move |batch| Ok(transform(batch?)?.with_schema(expected.clone())?));
        let results = BatchStream::new(schema, futures::stream::iter([Ok(first)]).chain(rest));
        output::with_file(out.as_ref(), async |sink| {
            write_parquet(results, sink).await
        })
        .await
    }

    /// [`Self::sql`], in which `$1`, `$2` and so on stand for `parameters`. They are bound as
    /// values, and never become part of the query's text.
    ///
    /// ```
    /// let store = runlake::DocumentStore::temporary()?;
    /// store.ingest_reader("notes", &br#"{"title": "it's"}"#[..], &Default::default())?;
    /// tokio::runtime::Runtime::new()?.block_on(async {
    ///     let query = "SELECT * FROM documents WHERE title = $1 AND position < $2";
    ///     assert_eq!(store.query_with(query, ["it's".into(), 5.into()]).await?.num_rows(), 1);
    ///     Ok::<_, runlake::Error>(())
    /// })?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub async fn sql_with(
        &self,
        query: &str,
        parameters: impl IntoIterator<Item = Parameter>,
    ) -> Result<BatchStream> {
        self.prepare(query, parameters).await?.run().await
    }

    /// [`Self::sql_with`], with the whole result as one batch.
    pub async fn query_with(
        &self,
        query: &str,
        parameters: impl IntoIterator<Item = Parameter>,
    ) -> Result<RecordBatch> {
        self.sql_with(query, parameters).await?.into_batch().await
    }

    /// A query with its `parameters`, fixed to the latest commit so that it can be run many times.
    pub async fn prepare(
        &self,
        query: &str,
        parameters: impl IntoIterator<Item = Parameter>,
    ) -> Result<Query> {
        self.prepare_values(
            query,
            parameters.into_iter().map(Parameter::into_value).collect(),
        )
        .await
    }

    /// The names of the store's tables that `query` reads. The answer does not depend on any row.
    #[doc(hidden)]
    pub async fn tables_read_by(&self, query: &str) -> Result<Vec<&'static str>> {
        let mut engine = self.engine.clone();
        let query = engine.take_settings(query)?.unwrap_or(query);
        let session = engine.session(self.view().await?).await?;
        let tables = session.tables_read_by(query).await?;
        Ok(tables.iter().map(|table| table.name()).collect())
    }

    /// The same for a `condition` of [`Self::usage_where`].
    #[doc(hidden)]
    pub async fn tables_read_by_condition(&self, condition: &str) -> Result<Vec<&'static str>> {
        let condition = self.session().await?.condition(condition)?;
        self.tables_read_by(&format!("SELECT 1 FROM usage WHERE {condition}"))
            .await
    }

    async fn prepare_values(&self, sql: &str, parameters: Vec<ScalarValue>) -> Result<Query> {
        let mut engine = self.engine.clone();
        let sql = engine.take_settings(sql)?.unwrap_or(sql).into();
        Ok(Query {
            engine,
            view: self.view().await?,
            sql,
            parameters,
        })
    }

    pub(crate) async fn run(&self, sql: &str, parameters: Vec<ScalarValue>) -> Result<BatchStream> {
        self.prepare_values(sql, parameters).await?.run().await
    }
}

/// What [`DocumentStore::prepare`] gives. On a local disk, the files of its commit stay for as long as it does.
#[derive(Debug, Clone)]
pub struct Query {
    engine: Engine,
    view: View,
    sql: String,
    parameters: Vec<ScalarValue>,
}

impl Query {
    /// Runs it, on the same rows each time.
    pub async fn run(&self) -> Result<BatchStream> {
        let session = self.engine.session(self.view.clone()).await?;
        Ok(session
            .run(&self.sql, self.parameters.clone())
            .await?
            .portable())
    }
}
