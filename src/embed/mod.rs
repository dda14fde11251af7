//! Filling `embeddings`, and searching it.
//!
//! The query's rows are taken a window at a time. Rows that the table has are skipped, texts that
//! it has under another document are copied, and only the rest are sent. Each answer is committed
//! as it comes, so an interrupted run loses only the requests in flight.

mod client;

use std::time::Duration;

use arrow::array::{AsArray, RecordBatch};
use datafusion::common::ScalarValue;
use foldhash::HashSet;
use futures::StreamExt;
use indexmap::IndexMap;
use runlake_core::batches::texts;
use runlake_core::ops::embeddings::add_embeddings;
use runlake_core::ops::migrate::migrate;
use runlake_formats::id::Id;
use runlake_formats::rows::{Embedding, Row};
use runlake_formats::text::Text;
use runlake_store::schema::Table;

use self::client::Client;
use crate::{DocumentStore, Error, Progress, Result};

const DEFAULT_QUERY: &str = "SELECT doc_id, concat_ws(chr(10), title, summary) AS text FROM documents WHERE pruned_at IS NULL";
/// The most text in one request, which stays under OpenAI's 300,000 tokens whatever the text.
const REQUEST_BYTES: usize = 250_000;

/// Where and what to embed. The API key comes from `RUNLAKE_EMBED_API_KEY` or, for OpenAI's own host, `OPENAI_API_KEY`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct EmbedOptions {
    /// The server's base URL, ending in `/v1`.
    pub endpoint: String,
    /// The model's name.
    pub model: String,
    /// A query with the columns `doc_id` and `text`. By default, each document's title and summary.
    pub query: Option<String>,
    /// The most texts in one request; at most 2,048.
    pub batch_size: usize,
    /// A longer text is cut to this many bytes.
    pub max_text_bytes: usize,
    /// How many requests run at once.
    pub concurrency: usize,
    /// How long one request may take.
    pub timeout: Duration,
    /// Count the texts, and send and store nothing.
    pub dry_run: bool,
    /// Is told the rows of the query that are done.
    pub progress: Progress,
}

impl EmbedOptions {
    runlake_core::builders! {
        with_query: query = Some(impl Into<String>),
        with_batch_size: batch_size = usize,
        with_max_text_bytes: max_text_bytes = usize,
        with_concurrency: concurrency = usize,
        with_timeout: timeout = Duration,
        with_dry_run: dry_run = bool,
        with_progress: progress = Progress,
    }

    /// The defaults: 64 texts of up to 8,000 bytes in a request, four requests at once, a minute for each.
    pub fn new(endpoint: impl Into<String>, model: impl Into<String>) -> Self {
        let endpoint = endpoint.into();
        let model = model.into();
        let timeout = Duration::from_secs(60);
        Self {
            endpoint,
            model,
            query: None,
            batch_size: 64,
            max_text_bytes: 8_000,
            concurrency: 4,
            timeout,
            dry_run: false,
            progress: Progress::default(),
        }
    }
}

/// What [`embed`](DocumentStore::embed) did, or would do.
#[derive(Debug, Clone, Default, serde::Serialize)]
#[non_exhaustive]
pub struct EmbedSummary {
    /// Distinct texts sent.
    pub texts: u64,
    /// Their size.
    pub bytes: u64,
    /// Rows added to `embeddings`.
    pub added: u64,
    /// Rows that it had.
    pub known: u64,
    /// Rows without any text.
    pub empty: u64,
    /// Rows whose text was cut.
    pub truncated: u64,
    /// Texts that the server refused. The next run tries them again.
    pub refused: u64,
    /// The server's reason for the first of those.
    pub first_refusal: Option<String>,
}

struct Job<'a> {
    store: &'a DocumentStore,
    options: &'a EmbedOptions,
    client: Client,
    model: Text,
    /// The length of this model's vectors, once one is known.
    dimension: Option<usize>,
    /// Texts that were refused, or in a dry run counted, and are not to be sent again.
    settled: HashSet<Id>,
    summary: EmbedSummary,
}

impl DocumentStore {
    /// Fills `embeddings` from an OpenAI-compatible server, sending only the texts that it lacks.
    pub async fn embed(&self, options: &EmbedOptions) -> Result<EmbedSummary> {
        let client = Client::new(options)?;
        let dimension = self.dimension(&options.model).await?;
        let mut job = Job {
            store: self,
            options,
            client,
            model: options.model.as_str().into(),
            dimension,
            settled: HashSet::default(),
            summary: EmbedSummary::default(),
        };
        let total = options
            .query
            .is_none()
            .then(|| self.store.view().map(|view| view.count(Table::Documents)))
            .transpose()?;
        let mut batches = self
            .sql(options.query.as_deref().unwrap_or(DEFAULT_QUERY))
            .await?;
        let schema = batches.schema();
        let text = schema.index_of("text").ok().or_else(|| {
            schema
                .fields()
                .iter()
                .position(|field| field.name() != "doc_id")
                .filter(|_| schema.fields().len() == 2)
        });
        let columns = schema
            .index_of("doc_id")
            .ok()
            .zip(text)
            .filter(|(_, text)| {
                schema.field(*text).data_type() == &arrow::datatypes::DataType::Utf8
            });
        let (id, text) = columns.ok_or_else(|| Error::invalid("the query must give a `doc_id` and a `text` column, as in: SELECT doc_id, content AS text FROM messages"))?;
        let mut done = 0;
        while let Some(batch) = batches.next_batch().await? {
            job.window(&batch.project(&[id, text])?, |rows| {
                done += rows as u64;
                options.progress.report(done, total);
            })
            .await?;
        }
        Ok(job.summary)
    }

    async fn dimension(&self, model: &str) -> Result<Option<usize>> {
        let one = self
            .run(
                "SELECT embedding FROM embeddings WHERE model = $1 LIMIT 1",
                vec![model.into()],
            )
            .await?
            .into_batch()
            .await?;
        Ok(one
            .column(0)
            .as_list_opt::<i32>()
            .and_then(|vectors| vectors.iter().next()?)
            .map(|vector| vector.len()))
    }

    /// The `limit` documents nearest to `question`: `doc_id`, `distance`, `key`, `title` and `summary`.
    /// If `options` names no model, the store's only one is used.
    pub async fn search(
        &self,
        question: &str,
        limit: usize,
        options: &EmbedOptions,
    ) -> Result<RecordBatch> {
        let stored = self
            .query("SELECT DISTINCT model FROM embeddings ORDER BY 1")
            .await?;
        let models: Vec<&str> = texts(&stored, 0).flatten().collect();
        let model = match models[..] {
            [] => {
                return Err(Error::not_found(
                    "the store has no embeddings; run `runlake embed` first",
                ));
            }
            [only] if options.model.is_empty() => only,
            _ if models.contains(&options.model.as_str()) => &options.model,
            _ => {
                return Err(Error::invalid(format!(
                    "name the model with --model: the store has embeddings of {}",
                    models.join(", ")
                )));
            }
        };
        let client = Client::new(&EmbedOptions {
            model: model.into(),
            ..options.clone()
        })?;
        let question =
            Some(question[..question.floor_char_boundary(options.max_text_bytes)].to_owned())
                .filter(|text| !text.trim().is_empty());
        let outcome = client
            .embed(&[question.ok_or_else(|| Error::invalid("the question is empty"))?])
            .await?
            .pop();
        let vector = outcome
            .unwrap_or(Ok(Vec::new()))
            .map_err(|reason| client.failure(&reason))?;
        check_vector(&client, &vector, &mut self.dimension(model).await?)?;
        let floats: Vec<ScalarValue> = vector.into_iter().map(ScalarValue::from).collect();
        let vector = ScalarValue::List(ScalarValue::new_list_nullable(
            &floats,
            &arrow::datatypes::DataType::Float32,
        ));
        let nearest = format!(
            "SELECT doc_id, min(cosine_distance(embedding, $2)) AS distance FROM embeddings WHERE model = $1 GROUP BY doc_id ORDER BY distance, doc_id LIMIT {limit}"
        );
        let query = format!(
            "SELECT doc_id, distance, key, title, summary FROM ({nearest}) AS nearest JOIN documents USING (doc_id) ORDER BY distance, doc_id"
        );
        self.run(&query, vec![model.into(), vector])
            .await?
            .into_batch()
            .await
    }
}

fn check_vector(client: &Client, vector: &[f32], dimension: &mut Option<usize>) -> Result<()> {
    let expected = *dimension.get_or_insert(vector.len());
    if vector.is_empty() || !vector.iter().all(|value| value.is_finite()) {
        return Err(client.failure("it returned a vector that is empty or not finite"));
    }
    if vector.len() != expected {
        return Err(client.failure(&format!(
            "it returned a vector of dimension {}, where this model's others have {expected}",
            vector.len()
        )));
    }
    Ok(())
}

impl Job<'_> {
    fn row(&self, doc_id: Id, text_hash: Id, embedding: Vec<f32>) -> Embedding {
        Embedding {
            doc_id,
            model: self.model.clone(),
            text_hash,
            embedding,
        }
    }

    /// The texts of `batch` that some document lacks a row for, by hash, each with those documents.
    fn missing<'b>(&mut self, batch: &'b RecordBatch) -> Result<IndexMap<Id, (&'b str, Vec<Id>)>> {
        let mut rows = IndexMap::new();
        for (doc_id, whole) in texts(batch, 0).zip(texts(batch, 1).map(Option::unwrap_or_default)) {
            let doc_id = doc_id
                .and_then(Id::parse)
                .ok_or_else(|| Error::invalid(format!("the query gave {doc_id:?} as a doc_id")))?;
            let text = &whole[..whole.floor_char_boundary(self.options.max_text_bytes)];
            self.summary.truncated += u64::from(text.len() < whole.len());
            if text.trim().is_empty() {
                self.summary.empty += 1;
            } else {
                rows.insert(
                    self.row(doc_id, Id::of(text), Vec::new()).id(),
                    (doc_id, text),
                );
            }
        }
        let known = self
            .store
            .store
            .view()?
            .present(Table::Embeddings, rows.keys().copied())?;
        self.summary.known += known.len() as u64;
        let mut missing = IndexMap::<Id, (&str, Vec<Id>)>::new();
        for (_, (doc_id, text)) in rows.into_iter().filter(|(id, _)| !known.contains(id)) {
            missing
                .entry(Id::of(text))
                .or_insert((text, Vec::new()))
                .1
                .push(doc_id);
        }
        Ok(missing)
    }

    async fn window(&mut self, batch: &RecordBatch, mut advance: impl FnMut(usize)) -> Result<()> {
        let mut missing = self.missing(batch)?;
        let keys: Vec<_> = missing
            .keys()
            .map(|hash| Embedding::text_key(&self.model, *hash))
            .collect();
        let mut copies = Vec::new();
        for stored in self.store.store.view()?.rows_with::<Embedding>(keys)? {
            let documents = missing.swap_remove(&stored.text_hash).unwrap_or_default().1;
            copies.extend(documents.into_iter().map(|doc_id| Embedding {
                doc_id,
                ..stored.clone()
            }));
        }
        self.commit(copies).await?;
        missing.retain(|hash, _| !self.settled.contains(hash));
        self.summary.texts += missing.len() as u64;
        self.summary.bytes += missing
            .values()
            .map(|(text, _)| text.len() as u64)
            .sum::<u64>();
        if self.options.dry_run {
            self.settled.extend(missing.keys());
            return Ok(());
        }
        advance(
            batch.num_rows()
                - missing
                    .values()
                    .map(|(_, documents)| documents.len())
                    .sum::<usize>(),
        );

        let mut requests = Vec::<Vec<String>>::new();
        let mut bytes = 0;
        for (text, _) in missing.values() {
            bytes += text.len();
            match requests.last_mut().filter(|texts| {
                texts.len() < self.options.batch_size.min(2_048) && bytes <= REQUEST_BYTES
            }) {
                Some(texts) => texts.push(text.to_string()),
                None => {
                    requests.push(vec![text.to_string()]);
                    bytes = text.len();
                }
            }
        }
        // Requests are tasks of their own, so that they go on while a commit is written.
        let client = self.client.clone();
        let send = move |texts: Vec<String>| {
            let client = client.clone();
            tokio::spawn(async move { (client.embed(&texts).await, texts) })
        };
        let mut answers = futures::stream::iter(requests)
            .map(send)
            .buffer_unordered(self.options.concurrency.max(1))
            .ready_chunks(self.options.concurrency.max(1));
        while let Some(ready) = answers.next().await {
            let mut rows = Vec::new();
            let mut failure = None;
            for answer in ready {
                let (outcomes, texts) = answer?;
                match async { self.accept(&texts, outcomes?, &missing).await }.await {
                    Ok(accepted) => rows.extend(accepted),
                    Err(error) => failure = failure.or(Some(error)),
                }
            }
            advance(rows.len());
            self.commit(rows).await?;
            if let Some(error) = failure {
                return Err(error);
            }
        }
        Ok(())
    }

    async fn accept(
        &mut self,
        texts: &[String],
        outcomes: Vec<client::Outcome>,
        missing: &IndexMap<Id, (&str, Vec<Id>)>,
    ) -> Result<Vec<Embedding>> {
        // A server that has taken nothing yet may be refusing the model, not the texts.
        if let (None, true, Some(Err(reason))) = (
            self.dimension,
            outcomes.iter().all(Result::is_err),
            outcomes.first(),
        ) {
            let probe = self
                .client
                .embed(&[client::PROBE.into()])
                .await?
                .pop()
                .and_then(Result::ok);
            check_vector(
                &self.client,
                &probe.ok_or_else(|| self.client.failure(reason))?,
                &mut self.dimension,
            )?;
        }
        let mut rows = Vec::new();
        for (hash, outcome) in texts.iter().map(Id::of).zip(outcomes) {
            match outcome {
                Ok(vector) => {
                    check_vector(&self.client, &vector, &mut self.dimension)?;
                    rows.extend(
                        missing
                            .get(&hash)
                            .into_iter()
                            .flat_map(|(_, documents)| documents)
                            .map(|doc_id| self.row(*doc_id, hash, vector.clone())),
                    );
                }
                Err(reason) => {
                    self.settled.insert(hash);
                    self.summary.refused += 1;
                    self.summary.first_refusal.get_or_insert(reason);
                }
            }
        }
        Ok(rows)
    }

    async fn commit(&mut self, rows: Vec<Embedding>) -> Result<()> {
        if rows.is_empty() || self.options.dry_run {
            return Ok(());
        }
        self.summary.added += rows.len() as u64;
        let store = self.store.store.clone();
        tokio::task::spawn_blocking(move || {
            migrate(&store, &Progress::default())?;
            add_embeddings(&store, rows)?;
            store.compact(false).map(drop)
        })
        .await?
    }
}
