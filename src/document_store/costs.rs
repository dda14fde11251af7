//! What the calls cost, what those dollars bought, and why a bill differs.

use std::path::Path;

use foldhash::HashSet;
use runlake_core::batches::texts;
use runlake_core::ops::explain::{Matching, explain};
use runlake_core::ops::reconcile::{Bills, reconcile};
use runlake_core::ops::usage;
use runlake_sql::query::Session;
use runlake_store::schema::Table;

use super::DocumentStore;
use super::annotated::rows_where;
use crate::{
    ExplainOptions, Explanation, ReconcileOptions, Reconciliation, Result, UsageOptions, UsageTable,
};

impl DocumentStore {
    /// The token and cost table. Blocks.
    pub fn usage(&self, options: &UsageOptions) -> Result<UsageTable> {
        usage::usage(&self.store.view()?, options)
    }

    /// [`Self::usage`], of the calls for which an SQL condition on the table `usage` holds.
    pub async fn usage_where(&self, condition: &str, options: &UsageOptions) -> Result<UsageTable> {
        let session = self.session().await?;
        let select = async |columns: String| {
            let query = format!(
                "SELECT {columns} FROM {}",
                rows_where(&session, Table::Usage, condition)?
            );
            session.run(&query, Vec::new()).await
        };
        usage::usage_where(&session.view, condition, options, select).await
    }

    /// What the dollars of some calls bought, in causes that add up to their cost. Blocks.
    ///
    /// ```
    /// use runlake::{DocumentStore, ExplainOptions, FromPathsOptions};
    ///
    /// let (store, _) = DocumentStore::from_paths(&["sample_data"], &FromPathsOptions::default())?;
    /// let explanation = store.explain(&ExplainOptions::default())?;
    /// assert!(explanation.to_string().contains("starting prompt"));
    /// # Ok::<(), runlake::Error>(())
    /// ```
    pub fn explain(&self, options: &ExplainOptions) -> Result<Explanation> {
        explain(&self.store.view()?, options, None)
    }

    /// [`Self::explain`], of the calls for which an SQL condition on the table `usage` holds.
    pub async fn explain_where(
        &self,
        condition: &str,
        options: &ExplainOptions,
    ) -> Result<Explanation> {
        let session = self.session().await?;
        let call_ids = matching_calls(&session, condition).await?;
        let (view, condition, options) =
            (session.view.clone(), condition.to_string(), options.clone());
        let work = move || {
            explain(
                &view,
                &options,
                Some(&Matching {
                    condition: &condition,
                    call_ids,
                }),
            )
        };
        tokio::task::spawn_blocking(work).await?
    }

    /// Sets the `bills` of providers, as JSON or CSV, beside the calls, and says why they differ. Blocks.
    pub fn reconcile(
        &self,
        bills: &[impl AsRef<Path>],
        options: &ReconcileOptions,
    ) -> Result<Reconciliation> {
        reconcile(&self.store.view()?, Bills::read(bills)?, options, |_| true)
    }

    /// [`Self::reconcile`], with only the calls for which an SQL condition on the table `usage` holds.
    pub async fn reconcile_where(
        &self,
        bills: &[impl AsRef<Path>],
        condition: &str,
        options: &ReconcileOptions,
    ) -> Result<Reconciliation> {
        let bills = Bills::read(bills)?;
        let session = self.session().await?;
        let call_ids = matching_calls(&session, condition).await?;
        let (view, options) = (session.view.clone(), options.clone());
        tokio::task::spawn_blocking(move || {
            reconcile(&view, bills, &options, |id| call_ids.contains(id))
        })
        .await?
    }
}

async fn matching_calls(session: &Session, condition: &str) -> Result<HashSet<String>> {
    let query = format!(
        "SELECT call_id FROM {}",
        rows_where(session, Table::Usage, condition)?
    );
    let mut batches = session.run(&query, Vec::new()).await?.portable();
    let mut call_ids = HashSet::default();
    while let Some(batch) = batches.next_batch().await? {
        call_ids.extend(texts(&batch, 0).flatten().map(String::from));
    }
    Ok(call_ids)
}
