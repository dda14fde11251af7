//! Filling `annotations`, by asking a model about each run or from answers that were made elsewhere.
//!
//! Each answer is committed as it comes, so an interrupted job loses only the requests in flight.

mod options;
mod question;
mod values;

use std::sync::Arc;

use foldhash::HashMap;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use runlake_core::batches::texts;
use runlake_core::ops::annotations;
use runlake_core::ops::dataset::conversations;
use runlake_core::ops::migrate::migrate;
use runlake_core::price::Prices;
use runlake_formats::id::Id;
use runlake_formats::rows::{Annotation, Call, Row};
use runlake_formats::text::Text;
use runlake_json::time::Time;
use runlake_store::View;

pub use self::options::{AnnotateOptions, AnnotateSummary};
use self::question::{Answer, Question, Tokens};
pub use self::values::LoadSummary;
use crate::document_store::annotated::runs_in_order;
use crate::model_server::Endpoint;
use crate::{DatasetOptions, DocumentStore, Error, Result};

const DEFAULT_BUDGET: f64 = 10.0;

/// Dollars for one token.
#[derive(Clone, Copy)]
struct Rates {
    input: f64,
    output: f64,
}

impl Rates {
    /// Those of `model` today, on the store's own terms.
    fn of_model(view: &View, model: &str) -> Result<Option<Self>> {
        const TOKENS: i64 = 10_000;
        let mut call = Call {
            model: Some(model.into()),
            created_at: Some(Time::now()),
            input_tokens: Some(TOKENS),
            output_tokens: Some(TOKENS),
            ..Call::default()
        };
        Prices::new(view, &view.settings()?.prices)?
            .pricer()
            .price(&mut call, std::iter::empty());
        let rates = call
            .input_usd
            .zip(call.output_usd)
            .map(|(input, output)| [input, output].map(|part| part.0 as f64 / 1e9 / TOKENS as f64));
        Ok(rates.map(|[input, output]| Self { input, output }))
    }

    fn cost(self, tokens: Tokens) -> f64 {
        self.input * tokens.input as f64 + self.output * tokens.output as f64
    }
}

struct Job<'a> {
    store: &'a DocumentStore,
    options: &'a AnnotateOptions,
    rates: Option<Rates>,
    /// The most that the requests in flight can cost.
    reserved: f64,
    summary: AnnotateSummary,
}

impl DocumentStore {
    /// Asks an OpenAI-compatible server about each run that has no current answer, and keeps the answers as the
    /// annotation `name`.
    pub async fn annotate(&self, name: &str, options: &AnnotateOptions) -> Result<AnnotateSummary> {
        values::check_name(name)?;
        if options.prompt.trim().is_empty() {
            return Err(Error::invalid("the prompt is empty"));
        }
        let endpoint = Endpoint::new(
            &options.endpoint,
            &["chat", "completions"],
            options.timeout,
            "RUNLAKE_ANNOTATE_API_KEY",
        )?;
        if !options.dry_run {
            let (store, progress) = (self.store.clone(), options.progress.clone());
            tokio::task::spawn_blocking(move || migrate(&store, &progress)).await??;
        }
        let (view, due, known) = self.runs_due(name, options).await?;
        let rates = Rates::of_model(&view, &options.model)?;
        let may_cost = !endpoint.is_on_this_machine() && !options.dry_run;
        if rates.is_none() && (may_cost || options.budget.is_some()) {
            return Err(Error::invalid(format!(
                "`{}` has no price, so no budget can be kept; give it one in the settings, which may be 0 for a server of your own",
                options.model
            )));
        }
        let summary = AnnotateSummary {
            known,
            cost_usd: rates.map(|_| 0.0),
            ..AnnotateSummary::default()
        };
        let job = Job {
            store: self,
            options,
            rates,
            reserved: 0.0,
            summary,
        };
        job.run(view, due, &endpoint).await
    }

    /// A row without its value for each run that is to be asked about, and the number of those that need not be.
    async fn runs_due(
        &self,
        name: &str,
        options: &AnnotateOptions,
    ) -> Result<(Arc<View>, Vec<Annotation>, u64)> {
        let session = self.session().await?;
        let stored = session
            .view
            .pick(|row: Annotation| (&*row.name == name).then(|| (row.id(), row.asked_hash)))?;
        let stored = HashMap::from_iter(stored);
        let question = Id::of(options.prompt.trim())
            .and(&options.model)
            .and(options.choices.join("\n"));
        let columns = "format, run_id, key, concat(calls, ' ', ended_at)";
        let query = runs_in_order(&session, columns, options.condition.as_deref())?;
        let mut batches = session.run(&query, Vec::new()).await?.portable();
        let (name, model) = (Text::from(name), Text::from(&*options.model));
        let (mut due, mut known) = (Vec::new(), 0);
        while let Some(batch) = batches.next_batch().await? {
            let [formats, ids, keys, reached] =
                [0, 1, 2, 3].map(|column| Vec::from_iter(texts(&batch, column)));
            for place in 0..batch.num_rows() {
                let row = Annotation {
                    run_id: ids[place].unwrap_or_default().into(),
                    format: formats[place].unwrap_or_default().into(),
                    name: name.clone(),
                    model: Some(model.clone()),
                    key: keys[place].map(Text::from),
                    is_choice: Some(!options.choices.is_empty()),
                    asked_hash: Some(question.and(reached[place].unwrap_or_default())),
                    ..Annotation::default()
                };
                // An answer that was loaded has no hash, and no model's replaces it.
                match stored.get(&row.id()) {
                    Some(hash) if hash.is_none() || *hash == row.asked_hash => known += 1,
                    _ => due.push(row),
                }
            }
        }
        Ok((session.view.clone(), due, known))
    }
}

impl Job<'_> {
    async fn run(
        mut self,
        view: Arc<View>,
        due: Vec<Annotation>,
        endpoint: &Endpoint,
    ) -> Result<AnnotateSummary> {
        let options = self.options;
        let total = due.len() as u64;
        let runs = Vec::from_iter(
            due.iter()
                .map(|row| (row.format.clone(), row.run_id.clone())),
        );
        let mut due = HashMap::from_iter(
            due.into_iter()
                .map(|row| ((row.format.to_string(), row.run_id.to_string()), row)),
        );
        let mut conversations = tokio::task::spawn_blocking(move || {
            conversations(&view, runs, &DatasetOptions::default())
        })
        .await??;
        let mut in_flight = FuturesUnordered::new();
        let mut failure = None;
        'runs: for conversation in &mut conversations {
            let conversation = conversation?;
            // The first conversation of a trace is its own, and the others are its sub-agents'.
            let Some(row) = due.remove(&(conversation.format.clone(), conversation.run_id.clone()))
            else {
                continue;
            };
            let question = Question::new(&conversation, options);
            let most = self.cost(question.most_tokens(options));
            while !options.dry_run
                && (in_flight.len() >= options.concurrency.max(1) || !self.can_afford(most))
            {
                let Some(done) = in_flight.next().await else {
                    self.summary.is_over_budget = true;
                    break 'runs;
                };
                if let Err(error) = self.take(done, total).await {
                    failure = Some(error);
                    break 'runs;
                }
            }
            self.summary.asked += 1;
            self.summary.shortened += u64::from(question.is_shortened);
            if options.dry_run {
                self.count(question.likely_tokens(options));
            } else {
                self.reserved += most;
                in_flight.push(async move { (row, most, question.ask(endpoint, options).await) });
            }
        }
        // Answers that are paid for are kept, even if another request has failed.
        while let Some(done) = in_flight.next().await {
            failure = failure.or(self.take(done, total).await.err());
        }
        let skipped = conversations.summary();
        self.summary.skipped = skipped.pruned + skipped.without_reply;
        failure.map_or(Ok(self.summary), Err)
    }

    fn cost(&self, tokens: Tokens) -> f64 {
        self.rates.map_or(0.0, |rates| rates.cost(tokens))
    }

    fn can_afford(&self, more: f64) -> bool {
        self.summary.cost_usd.unwrap_or(0.0) + self.reserved + more
            <= self.options.budget.unwrap_or(DEFAULT_BUDGET)
    }

    fn count(&mut self, tokens: Tokens) {
        self.summary.input_tokens += tokens.input;
        self.summary.output_tokens += tokens.output;
        self.summary.cost_usd = self.summary.cost_usd.map(|spent| spent + self.cost(tokens));
    }

    /// `reserved` is what was set aside for the answer, and `total` the runs of the job.
    async fn take(
        &mut self,
        (mut row, reserved, answer): (Annotation, f64, Result<Answer>),
        total: u64,
    ) -> Result<()> {
        self.reserved -= reserved;
        let answer = answer?;
        self.count(answer.tokens);
        match answer.value {
            Ok(value) => {
                (row.value, row.created_at) = (value, Some(Time::now()));
                let store = self.store.store.clone();
                self.summary.added +=
                    tokio::task::spawn_blocking(move || annotations::add(&store, vec![row]))
                        .await?? as u64;
            }
            Err(reason) => {
                self.summary.failed += 1;
                self.summary
                    .first_failure
                    .get_or_insert(format!("{}: {reason}", row.run_id));
            }
        }
        self.options
            .progress
            .report(self.summary.added + self.summary.failed, Some(total));
        Ok(())
    }
}
