//! Asking an OpenAI-compatible `/embeddings` endpoint for vectors.

use serde::Deserialize;
use serde_json::json;

use super::EmbedOptions;
use crate::model_server::Endpoint;
use crate::{Error, Result};

/// A text that any server takes.
pub(super) const PROBE: &str = "test";

/// A text's vector, or why the server refused the text.
pub(super) type Outcome = Result<Vec<f32>, String>;

#[derive(Clone)]
pub(super) struct Client {
    endpoint: Endpoint,
    model: String,
}

#[derive(Deserialize)]
struct Answer {
    data: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    /// Gemini leaves out a zero.
    index: Option<usize>,
    embedding: Vec<f32>,
}

impl Client {
    pub(super) fn new(options: &EmbedOptions) -> Result<Self> {
        Ok(Self {
            endpoint: Endpoint::new(
                &options.endpoint,
                &["embeddings"],
                options.timeout,
                "RUNLAKE_EMBED_API_KEY",
            )?,
            model: options.model.clone(),
        })
    }

    /// An outcome for each text. A batch that is refused is halved until the texts at fault stand alone.
    pub(super) async fn embed(&self, texts: &[String]) -> Result<Vec<Outcome>> {
        let mut outcomes = Vec::new();
        let mut waiting = vec![texts];
        while let Some(batch) = waiting.pop() {
            match self.request(batch).await? {
                Ok(vectors) => outcomes.extend(vectors.into_iter().map(Ok)),
                Err(reason) if batch.len() == 1 => outcomes.push(Err(reason)),
                Err(_) => waiting.extend([&batch[batch.len() / 2..], &batch[..batch.len() / 2]]),
            }
        }
        Ok(outcomes)
    }

    async fn request(&self, texts: &[String]) -> Result<Result<Vec<Vec<f32>>, String>> {
        // Floats are the default, and Voyage refuses to be asked for them.
        let request = json!({"model": self.model, "input": texts});
        let probe = json!({"model": self.model, "input": [PROBE]});
        let body = match self.endpoint.post(&request, &probe).await? {
            Ok(body) => body,
            Err(reason) => return Ok(Err(reason)),
        };
        let mut items = serde_json::from_slice::<Answer>(&body)
            .map_err(|error| {
                self.failure(&format!("its answer is not a list of embeddings: {error}"))
            })?
            .data;
        items.sort_by_key(|item| item.index);
        if !items
            .iter()
            .map(|item| item.index.unwrap_or(0))
            .eq(0..texts.len())
        {
            return Err(self.failure(&format!(
                "it returned a wrong count or wrong indexes: {} vectors for {} texts",
                items.len(),
                texts.len()
            )));
        }
        Ok(Ok(items.into_iter().map(|item| item.embedding).collect()))
    }

    pub(super) fn failure(&self, problem: &str) -> Error {
        self.endpoint.failure(problem)
    }
}
