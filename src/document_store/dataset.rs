//! Runs as conversations.

use runlake_core::batches::texts;
use runlake_core::ops::dataset::conversations;
use runlake_formats::text::Text;
use runlake_store::sync::with_own_threads;

use super::DocumentStore;
use super::annotated::runs_in_order;
use crate::{Conversations, DatasetOptions, Result};

impl DocumentStore {
    /// The runs as whole conversations, in the shape of a model's API. Taking one from the iterator blocks.
    ///
    /// ```
    /// use runlake::{Api, DatasetOptions, DocumentStore, FromPathsOptions};
    ///
    /// let (store, _) = DocumentStore::from_paths(&["sample_data"], &FromPathsOptions::default())?;
    /// let options = DatasetOptions::default().with_api(Api::Anthropic).with_condition("outcome = 'completed'");
    /// let conversations = tokio::runtime::Runtime::new()?.block_on(store.conversations(&options))?;
    /// for conversation in conversations {
    ///     assert!(conversation?.to_json(false).contains(r#""role":"assistant""#));
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub async fn conversations(&self, options: &DatasetOptions) -> Result<Conversations> {
        let session = self.session().await?;
        let query = runs_in_order(&session, "format, run_id", options.condition.as_deref())?;
        let mut batches = session.run(&query, Vec::new()).await?.portable();
        let mut runs = Vec::new();
        while let Some(batch) = batches.next_batch().await? {
            let names = |column| texts(&batch, column).flatten().map(Text::from);
            runs.extend(names(0).zip(names(1)));
        }
        let (view, options) = (session.view.clone(), options.clone());
        tokio::task::spawn_blocking(move || {
            with_own_threads(|| conversations(&view, runs, &options))
        })
        .await?
    }
}
