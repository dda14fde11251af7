//! What to ask of each run, and what came of it.

use std::time::Duration;

use crate::Progress;

/// Which model is asked what about each run. The API key comes from `RUNLAKE_ANNOTATE_API_KEY` or, for OpenAI's own host,
/// `OPENAI_API_KEY`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct AnnotateOptions {
    /// The server's base URL, ending in `/v1`.
    pub endpoint: String,
    /// The model's name.
    pub model: String,
    /// The question.
    pub prompt: String,
    /// The only answers that are stored; with none, any text is.
    pub choices: Vec<String>,
    /// Only the runs for which this SQL condition on the table `runs` holds.
    pub condition: Option<String>,
    /// No request begins that could take the spend past so many dollars. With none it is $10. Only a model on this machine may lack a price, and then has no limit.
    pub budget: Option<f64>,
    /// A longer run loses its middle.
    pub max_text_bytes: usize,
    /// The most tokens of an answer, with its reasoning.
    pub max_output_tokens: u32,
    /// How many requests run at once.
    pub concurrency: usize,
    /// How long one request may take.
    pub timeout: Duration,
    /// Count the runs, tokens and dollars, and send and store nothing.
    pub dry_run: bool,
    /// Is told the runs that are done.
    pub progress: Progress,
}

impl AnnotateOptions {
    runlake_core::builders! {
        with_choices: choices = [impl Into<String>],
        with_condition: condition = Some(impl Into<String>),
        with_budget: budget = Some(f64),
        with_max_text_bytes: max_text_bytes = usize,
        with_max_output_tokens: max_output_tokens = u32,
        with_concurrency: concurrency = usize,
        with_timeout: timeout = Duration,
        with_dry_run: dry_run = bool,
        with_progress: progress = Progress,
    }

    /// The defaults: 24,000 bytes of each run, answers of up to 2,000 tokens, four requests at once, two minutes for each.
    pub fn new(
        endpoint: impl Into<String>,
        model: impl Into<String>,
        prompt: impl Into<String>,
    ) -> Self {
        Self {
            endpoint: endpoint.into(),
            model: model.into(),
            prompt: prompt.into(),
            choices: Vec::new(),
            condition: None,
            budget: None,
            max_text_bytes: 24_000,
            max_output_tokens: 2_000,
            concurrency: 4,
            timeout: Duration::from_secs(120),
            dry_run: false,
            progress: Progress::default(),
        }
    }
}

/// What [`annotate`](crate::DocumentStore::annotate) did, or would do.
#[derive(Debug, Clone, Default, serde::Serialize)]
#[non_exhaustive]
pub struct AnnotateSummary {
    /// The runs that were asked about.
    pub asked: u64,
    /// The answers that were stored.
    pub added: u64,
    /// The runs that had a current answer.
    pub known: u64,
    /// The runs that are pruned or have no reply.
    pub skipped: u64,
    /// The runs that lost their middle.
    pub shortened: u64,
    /// The runs that the server refused, or whose answers were none of the choices. The next job tries them again.
    pub failed: u64,
    /// The first of those, and why.
    pub first_failure: Option<String>,
    /// The job stopped at its budget, with runs left to ask about.
    pub is_over_budget: bool,
    /// As the server counted them; in a dry run, an estimate.
    pub input_tokens: i64,
    /// The same.
    pub output_tokens: i64,
    /// At the store's prices; `None` if the model has no price.
    pub cost_usd: Option<f64>,
}
