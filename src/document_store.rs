//! The library's front door. Each method hands over to the module that does the work.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use datafusion::common::ScalarValue;
use futures::{StreamExt, TryStreamExt};

use crate::formats::Wanted;
use crate::id::Id;
use crate::ingest::{self, Target};
use crate::input::{Found, Input, discover};
use crate::query::{Engine, Session};
use crate::settings::Settings;
use crate::store::Store;
use crate::store::storage::{self, Local};
use crate::tables::timestamp_type;
use crate::{
    BatchStream, CompactSummary, EraseSummary, Error, ExportOptions, ExportedTable, IngestOptions, IngestSummary,
    RebuildOptions, RebuildSummary, Result, TimeRange, TypeOverride, UsageOptions, UsageTable, VerifySummary, export,
    output, usage,
};

/// A store of agent records, in a folder or under an `s3://` URL.
///
/// A handle is cheap to clone, and every call sees the latest commit. Methods that run SQL are
/// `async` and need a Tokio runtime. The others block while they work, on all cores.
#[derive(Debug, Clone)]
pub struct DocumentStore {
    pub(crate) store: Store,
    pub(crate) engine: Engine,
}

/// The documents to erase.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Erase<'a> {
    /// Those of a key.
    Key(&'a str),
    /// Those for which an SQL condition on `documents` holds.
    Where(&'a str),
}

impl DocumentStore {
    /// Opens the store at `location`, making one if there is none.
    pub fn open(location: impl AsRef<Path>) -> Result<Self> {
        let store = Self::at(location.as_ref())?;
        store.store.create()?;
        Ok(store)
    }

    /// Opens the store at `location` without writing anything.
    pub fn open_existing(location: impl AsRef<Path>) -> Result<Self> {
        let store = Self::at(location.as_ref())?;
        store.store.view()?;
        Ok(store)
    }

    /// An empty store that is deleted when its last handle and stream are dropped.
    pub fn temporary() -> Result<Self> {
        let store = Store::at(Arc::new(Local::temporary()?));
        store.create()?;
        Ok(Self { store, engine: Engine::default() })
    }

    /// A handle that has not looked at `location` yet.
    pub(crate) fn at(location: &Path) -> Result<Self> {
        Ok(Self { store: Store::at(storage::open(location)?), engine: Engine::default() })
    }

    /// Sets the memory that one query may use before it spills to disk. The default is 2 GiB.
    #[must_use]
    pub fn with_memory_limit(mut self, bytes: usize) -> Self {
        self.engine.memory_limit = bytes;
        self
    }

    /// Ingests files, folders, `s3://` URLs and exports. `-` is standard input.
    pub fn ingest(&self, paths: &[impl AsRef<Path>], options: &IngestOptions) -> Result<IngestSummary> {
        ingest::ingest(&self.store, discover(paths)?, options, Wanted::Everything, None)
    }

    /// Ingests all that `reader` yields, as if it were a file called `name`.
    pub fn ingest_reader(
        &self,
        name: &str,
        reader: impl Read + Send,
        options: &IngestOptions,
    ) -> Result<IngestSummary> {
        let found = Found { inputs: vec![Input::stream(name, reader)], ..Found::default() };
        ingest::ingest(&self.store, found, options, Wanted::Everything, None)
    }

    pub(crate) async fn session(&self) -> Result<Session> {
        let store = self.store.clone();
        self.engine.session(tokio::task::spawn_blocking(move || store.view()).await??).await
    }

    /// Runs a query in which `$1`, `$2` and so on stand for `parameters`.
    pub(crate) async fn run(&self, sql: &str, parameters: Vec<ScalarValue>) -> Result<BatchStream> {
        Ok(self.session().await?.run(sql, parameters).await?.portable())
    }

    /// Runs read-only SQL. Columns have the types that an export would give them.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> runlake::Result<()> {
    /// let store = runlake::DocumentStore::temporary()?;
    /// store.ingest_reader("notes", &br#"{"title": "a"} {"title": "b"}"#[..], &Default::default())?;
    /// let mut batches = store.sql("SELECT body->>'title' AS title FROM documents").await?;
    /// let mut rows = 0;
    /// while let Some(batch) = batches.next_batch().await? {
    ///     rows += batch.num_rows();
    /// }
    /// assert_eq!(rows, 2);
    /// # Ok(()) }
    /// ```
    pub async fn sql(&self, query: &str) -> Result<BatchStream> {
        self.run(query, Vec::new()).await
    }

    /// [`Self::sql`], with the whole result as one batch.
    pub async fn query(&self, query: &str) -> Result<RecordBatch> {
        self.sql(query).await?.into_batch().await
    }

    /// The record as it arrived, less credentials and dropped fields.
    pub fn get(&self, doc_id: &str) -> Result<Option<String>> {
        let Some(id) = Id::parse(doc_id) else { return Ok(None) };
        let (view, doc_id) = (self.store.view()?, id.to_string());
        for file in view.files_with(crate::tables::Table::Documents, [id])? {
            let source = view.source(&file)?;
            for group in source.row_groups() {
                let ids = source.row_group(group, Some(&["doc_id"]))?;
                if let Some(row) = texts(&ids, 0).position(|found| found == Some(&doc_id)) {
                    let record = source.row_group(group, Some(&["body", "raw"]))?.slice(row, 1);
                    return Ok(texts(&record, 1).chain(texts(&record, 0)).flatten().next().map(String::from));
                }
            }
        }
        Ok(None)
    }

    /// The `doc_id`, `title`, `summary`, `record_type` and `created_at` of a key's documents, in
    /// time order. Those without a time come last, as they arrived, and only if the range is `..`.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> runlake::Result<()> {
    /// let store = runlake::DocumentStore::temporary()?;
    /// let log = br#"{"key": "k", "timestamp": "2026-07-20"} {"key": "k", "timestamp": "2026-07-22"}"#;
    /// store.ingest_reader("log", &log[..], &Default::default())?;
    /// let since: chrono::DateTime<chrono::Utc> = "2026-07-21T00:00:00Z".parse().unwrap();
    /// assert_eq!(store.export_as_arrow("k", since..).await?.num_rows(), 1);
    /// assert_eq!(store.export_as_arrow("k", ..).await?.num_columns(), 5);
    /// # Ok(()) }
    /// ```
    pub async fn export_as_arrow(&self, key: &str, range: impl Into<TimeRange>) -> Result<RecordBatch> {
        self.export_as_arrow_stream(key, range).await?.into_batch().await
    }

    /// [`Self::export_as_arrow`], a batch at a time.
    pub async fn export_as_arrow_stream(&self, key: &str, range: impl Into<TimeRange>) -> Result<BatchStream> {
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

    /// The token and cost table.
    pub fn usage(&self, options: &UsageOptions) -> Result<UsageTable> {
        usage::usage(&self.store.view()?, options)
    }

    /// Makes the folder or `s3://` prefix `out` equal to the tables, rewriting only what changed.
    pub async fn export(&self, out: impl AsRef<Path>, options: &ExportOptions) -> Result<Vec<ExportedTable>> {
        export::export(self.store.view()?, &self.engine, out.as_ref(), options).await
    }

    /// Streams a query's batches through `transform` and writes the results as one Parquet file,
    /// which appears whole or not at all. Returns the number of rows written.
    ///
    /// If the query has no rows, `transform` gets one empty batch, so that the file has a schema.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> runlake::Result<()> {
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("titles.parquet");
    /// let store = runlake::DocumentStore::temporary()?;
    /// store.ingest_reader("notes", &br#"{"title": "a"}"#[..], &Default::default())?;
    /// let rows = store.reprocess("SELECT * FROM documents", path, |batch| Ok(batch.project(&[0, 5])?)).await?;
    /// assert_eq!(rows, 1);
    /// # Ok(()) }
    /// ```
    pub async fn reprocess(
        &self,
        query: &str,
        out: impl AsRef<Path>,
        mut transform: impl FnMut(RecordBatch) -> Result<RecordBatch> + Send + 'static,
    ) -> Result<usize> {
        let mut batches = self.sql(query).await?;
        let first = transform(batches.next_batch().await?.unwrap_or_else(|| RecordBatch::new_empty(batches.schema())))?;
        let schema = first.schema();
        let expected = schema.clone();
        let rest = batches.map(move |batch| Ok(transform(batch?)?.with_schema(expected.clone())?));
        let results = BatchStream::new(schema, futures::stream::iter([Ok(first)]).chain(rest));
        output::with_file(out.as_ref(), async |sink| output::write_parquet(results, sink).await).await
    }

    /// Derives every table again from `documents` with today's readers, settings and prices, and retries `rejects`.
    pub fn rebuild(&self, options: &RebuildOptions) -> Result<RebuildSummary> {
        ingest::rebuild(&self.store, options)
    }

    /// Whether some rows were derived with other readers or settings than today's.
    pub fn rebuild_is_due(&self) -> Result<bool> {
        let view = self.store.view()?;
        let today = view.settings()?.digest();
        Ok(view.state.meta.derived_with.iter().any(|digest| *digest != today))
    }

    /// Removes documents, and all that was derived from them, from every table and file, for good.
    pub async fn erase(&self, which: Erase<'_>) -> Result<EraseSummary> {
        self.erase_or_preview(which, false).await
    }

    /// What [`Self::erase`] would remove.
    pub async fn preview_erase(&self, which: Erase<'_>) -> Result<EraseSummary> {
        self.erase_or_preview(which, true).await
    }

    async fn erase_or_preview(&self, which: Erase<'_>, dry_run: bool) -> Result<EraseSummary> {
        let session = self.session().await?;
        let (condition, parameters) = match which {
            // Griptape's prompt events name no structure, but their context or their calls do.
            Erase::Key(key) => (
                "key = $1 OR (key IS NULL AND format = 'griptape' AND (ends_with(context, ' ' || $1) OR doc_id IN (SELECT doc_id FROM usage WHERE key = $1)))".into(),
                vec![key.into()],
            ),
            Erase::Where(condition) => (session.condition(condition)?, Vec::new()),
        };
        let batches =
            session.run(&format!("SELECT doc_id FROM documents WHERE {condition}"), parameters).await?.portable();
        let add = |mut ids: foldhash::HashSet<Id>, batch: RecordBatch| async move {
            ids.extend(texts(&batch, 0).flatten().filter_map(Id::parse));
            Ok(ids)
        };
        let target = Target {
            ids: batches.try_fold(Default::default(), add).await?,
            whole_keys: matches!(which, Erase::Key(_)),
        };
        let store = self.store.clone();
        tokio::task::spawn_blocking(move || ingest::erase(&store, &target, dry_run)).await?
    }

    /// Merges small files and removes dead ones. An ingest does this by itself when it is due.
    pub fn compact(&self) -> Result<CompactSummary> {
        self.store.compact(true)
    }

    /// Checks the log, and every file's checksums and row count.
    pub fn verify(&self) -> Result<VerifySummary> {
        self.store.verify()
    }

    /// Adds a record type, or changes the one of its name. The store keeps it; [`Self::rebuild`] applies it to old records.
    pub fn register_type(&self, custom: TypeOverride) -> Result<()> {
        self.change_settings(|settings| {
            match settings.types.iter_mut().find(|known| known.name == custom.name) {
                Some(known) => *known = custom.clone(),
                None => settings.types.push(custom.clone()),
            }
            settings.check()
        })
    }

    /// Saves `query` as a view, which SQL, exports and the server all see.
    pub async fn save_view(&self, name: &str, query: &str) -> Result<()> {
        export::check_name(name)?;
        let session = self.session().await?;
        // A view that is defined by its former self could never be planned again.
        session.context.deregister_table(name)?;
        session.plan(session.parse(query)?).await?;
        self.change_settings(|settings| {
            settings.views.insert(name.into(), query.into());
            Ok(())
        })
    }

    /// Removes a view that [`Self::save_view`] saved.
    pub fn drop_view(&self, name: &str) -> Result<()> {
        self.change_settings(|settings| match settings.views.remove(name) {
            Some(_) => Ok(()),
            None => Err(Error::not_found(format!(
                "there is no saved view `{name}`{}",
                crate::text::suggest(name, settings.views.keys())
            ))),
        })
    }

    fn change_settings(&self, change: impl Fn(&mut Settings) -> Result<()>) -> Result<()> {
        self.store.transact(|draft| change(&mut draft.meta().settings))
    }
}

/// The values of a column of plain strings.
pub(crate) fn texts(batch: &RecordBatch, column: usize) -> impl Iterator<Item = Option<&str>> {
    batch.columns().get(column).and_then(|column| column.as_string_opt::<i32>()).into_iter().flatten()
}

/// An SQL condition for a key and a range of `time_column`, and its parameters.
pub(crate) fn filter(key: Option<&str>, range: TimeRange, time_column: &str) -> (String, Vec<ScalarValue>) {
    let time = |time: chrono::DateTime<chrono::Utc>| {
        ScalarValue::Int64(Some(time.timestamp_micros())).cast_to(&timestamp_type()).ok()
    };
    let tests = [
        ("key =".into(), key.map(ScalarValue::from)),
        (format!("{time_column} >="), range.since.and_then(time)),
        (format!("{time_column} <"), range.until.and_then(time)),
    ];
    let (tests, parameters): (Vec<String>, _) =
        tests.into_iter().filter_map(|(test, value)| Some((test, value?))).unzip();
    (tests.iter().zip(1..).fold("true".into(), |all, (test, number)| format!("{all} AND {test} ${number}")), parameters)
}
